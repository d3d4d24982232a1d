"""Which matrix is meant, and the model of its Stieltjes transform."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import sympy as sp

from resolvent.derive.calculus.matrices.abbreviations import abbreviated
from resolvent.derive.calculus.matrices.limits import Limits
from resolvent.derive.calculus.matrices.linearisation import linearise
from resolvent.derive.calculus.matrices.scaling import Growth, leading
from resolvent.derive.kernel.pencil import Pencil
from resolvent.derive.language import matrices as m
from resolvent.derive.language.domains import UPPER
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.matrix_kinds import Blocks
from resolvent.derive.language.model import Model, Parameter
from resolvent.derive.language.printing import text
from resolvent.derive.language.traces import covariances
from resolvent.reading.expressions import matrix_reader
from resolvent.reading.names import fresh_name, located
from resolvent.reading.objects import tree_of
from resolvent.reading.scope import Scope

ADVICE = 'Name it with --spectrum, as in --spectrum "X.T @ X".'


def read_matrix(model: Model, source: str) -> m.Matrix:
    """A name or an expression in the model's matrices."""
    symbols = [*(p.symbol for p in model.parameters), *(u.symbol for u in model.unknowns), *model.sizes]
    values = {**{symbol.name: symbol for symbol in symbols}, **model.definitions, **model.matrices}
    scope = Scope(values, frozenset(model.functions), frozenset(values))
    with located(model.origin, ", "), located("the matrix of the spectrum"):
        matrix = m.square(matrix_reader(scope).matrix(tree_of(source)), "a spectrum")
        if m.ANY in matrix.shape:
            raise InputError("the size of I is unknown. Write I(n).")
        return matrix


def require_symmetric(model: Model, matrix: m.Matrix, name: str) -> None:
    """Raises unless the matrix is real symmetric, with eigenvalues that stay bounded."""

    def growth(scalar: sp.Expr) -> Growth:
        # Only the symmetry matters here, so any real number of the right order does for a trace.
        return leading(scalar, model.sizes, lambda node: Growth(sp.Dummy(real=node.is_real), sp.S.One))

    # These commute with no other, and have rational roots.
    blocks = ((x, (sp.Matrix([[k + 2, 1], [1, 1]]) ** 2).tolist()) for k, x in enumerate(covariances(matrix)))
    examples = {
        x: Blocks(x.name, *x.shape, sp.Tuple(*(sp.Tuple(*row) for row in rows))) for x, rows in blocks
    }
    moved = matrix.xreplace(examples) + sp.I * m.Identity(matrix.shape[0])
    pencil, order = linearise(m.logdet(moved), growth, [])
    if order > 0:
        raise InputError(
            f"the eigenvalues of {name} grow like the size to the power {order}. Divide it by that power."
        )
    if pencil.inversions[0].shift != 1:
        raise InputError(
            f"{name} is not real symmetric, so its eigenvalues need not lie on a line. "
            "Take a symmetric form, such as A.T @ A, A + A.T, or sqrt(S) @ A @ sqrt(S) for S @ A."
        )


def _unshifted(matrix: m.Matrix) -> m.Matrix | None:
    """H, for H + c·I."""
    rest = [term for term in m.terms(matrix) if not isinstance(m.unscaled(term)[1], m.Identity)]
    if not 0 < len(rest) < len(m.terms(matrix)):
        return None
    # z·I - H is a resolvent of H too.
    if len(rest) == 1 and m.unscaled(rest[0])[0].could_extract_minus_sign():
        return -rest[0]
    return m.total(rest)


def centred(matrix: m.Matrix, values: Mapping[sp.Symbol, sp.Expr]) -> tuple[m.Matrix, float]:
    """H and c, for H + c·I. Beside a shift the formula of the transform can lose all its digits."""
    rest, shift = [], 0.0
    for term in m.terms(matrix):
        scalar, factor = m.unscaled(term)
        value = scalar.xreplace(values)
        if isinstance(factor, m.Identity) and value.is_algebraic and value.is_comparable:
            shift += float(value)
        else:
            rest.append(term)
    return (m.total(rest), shift) if rest and shift else (matrix, 0.0)


def obvious_matrix(model: Model) -> tuple[m.Matrix, str]:
    """The matrix of the only resolvent in the outputs, or else the only symmetric random one with a name."""
    names = {matrix: name for name, matrix in model.matrices.items()}
    inverses = sp.Tuple(*model.outputs.values()).atoms(m.Inverse)
    resolved = {h for inverse in inverses if (h := _unshifted(inverse.matrix)) is not None}
    choices: list[str] = []
    for group in (resolved, {h for h in names if not isinstance(h, m.Named)}, set(names)):
        found = {}
        for matrix in group:
            with suppress(InputError):
                if m.is_random(matrix):
                    require_symmetric(model, matrix, "")
                    found[names.get(matrix) or abbreviated([text(matrix)], model.matrices)[0]] = matrix
        if len(found) == 1 and (not choices or set(found) <= set(choices)):
            name, matrix = found.popitem()
            return matrix, name
        choices = choices or sorted(found)
    listing = f" It could be {' or '.join(choices)}." * bool(choices)
    raise InputError(
        f"{model.origin or model.name}: it is not clear whose spectrum is wanted.{listing} {ADVICE}"
    )


def needed_for(model: Model, matrix: m.Matrix) -> Model:
    """The model without outputs, and with only the parameters, sizes and unknowns that the matrix needs."""
    sizes = {size: value for size, value in model.sizes.items() if matrix.has(size)}
    used = sp.Tuple(matrix, *sizes.values(), *model.spectra_in(matrix))
    if used.has(*(unknown.symbol for unknown in model.unknowns)):
        return replace(model, outputs={})
    # A domain or a default may call on further parameters.
    for _ in model.parameters:
        for p in model.parameters:
            if used.has(p.symbol):
                used = sp.Tuple(*{*used, p.domain.low, p.domain.high, p.default or sp.S.Zero, *p.given})
    return replace(
        model,
        parameters=tuple(p for p in model.parameters if used.has(p.symbol)),
        unknowns=(),
        potential=None,
        equations=(),
        definitions={},
        outputs={},
        sizes=sizes,
    )


def stieltjes_model(model: Model, matrix: m.Matrix) -> Model:
    """Its last parameter is z, and its one output is tr(inv(H - z·I))/size."""
    taken = {*(p.name for p in model.parameters), *(u.name for u in model.unknowns), *model.definitions}
    z_name, g_name = fresh_name("z0", taken), fresh_name("g0", taken)
    z, size = UPPER.symbol(z_name), matrix.shape[0]
    transform = m.tr(m.inv(matrix - z * m.Identity(size))) / size
    return replace(model, parameters=(*model.parameters, Parameter(z, UPPER)), outputs={g_name: transform})


def pencil_model(model: Model, matrix: m.Matrix) -> tuple[Pencil, Model]:
    """The pencil of H - i·I, and the model whose outputs are its `coefficients`."""
    limits, traces = Limits(model.sizes, [], []), {}
    size = min(matrix.shape[0].atoms(m.Size), key=str)

    def growth(scalar: sp.Expr) -> Growth:
        found = limits.leading(scalar)
        if not scalar.has(m.Functional) or found.coefficient == 0:
            return found
        symbol = sp.Dummy(real=scalar.is_real)
        traces[symbol] = scalar * (model.sizes[size] / size) ** found.order
        return Growth(symbol, found.order)

    pencil, _ = linearise(m.logdet(matrix - sp.I * m.Identity(matrix.shape[0])), growth, [])
    outputs = {f"coefficient{k}": c.xreplace(traces) for k, c in enumerate(pencil.coefficients)}
    return pencil, replace(model, outputs=outputs)
