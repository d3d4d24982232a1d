"""Formulas on finite matrices in float64: with the real nonlinearity, and no pencil."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import reduce
from itertools import accumulate
from typing import Any

import numpy as np
from flint import acb, arb, fmpq

from resolvent.numerics import ensembles
from resolvent.numerics.covariances import Joint, quantiles
from resolvent.numerics.ensembles import Array
from resolvent.numerics.errors import ConvergenceError, NoValueError, UnsupportedError
from resolvent.numerics.statements.arrays import Arrays, Formula, hoisted
from resolvent.numerics.statements.differences import Stencil, by_entries
from resolvent.numerics.statements.evaluation import Evaluation, Statement
from resolvent.numerics.statements.functions import Ball, inexact
from resolvent.numerics.statements.integrands import carried_out, depth, standardised
from resolvent.numerics.statements.laws import Atom, Source
from resolvent.numerics.statements.nodes import FUNCTIONALS, NAN, Node, as_node
from resolvent.numerics.statements.proportions import value_of, weights_of
from resolvent.numerics.statements.quadratures import to_float

# Work is counted and not timed, so that a seed fixes the result. Its unit is about a second.
NODE_WORK, ENTRY_WORK, PRODUCT_WORK = 2e-5, 5e-9, 6e-11
# In products of matrices.
COSTS = {"inverse": 5, "power": 4, "logdet": 15, "pinv": 25, "spectral": 15}
# A matrix whose condition number is above this is taken to be singular.
SINGULAR = 1e14
# A singular value below this share of the largest is the rounding of a zero.
NEGLIGIBLE = 1e-12
# At given matrices: the error that needs no finer differences, and the work of one derivative.
FINE, STENCIL_WORK = 1e-9, 0.4
SLOPES = ("diff", "gradient", "jacobian")
_OF_MATRICES = frozenset({"matrix", "identity", "zero", "stack", "entrywise", "spectral", *FUNCTIONALS})


class Setting:
    """What all the samples at one point share: the scalars that hold no matrix and no size."""

    def __init__(
        self,
        statement: Statement,
        point: Mapping[str, complex],
        sizes: Collection[str] = (),
        subject: Node = NAN,
    ) -> None:
        """`point` has the parameters, and the unknowns near their root."""
        self.statement, self.sizes = statement, frozenset(sizes)
        self.point = {name: z if (z := complex(x)).imag else z.real for name, x in point.items()}
        # The relative step that balances truncation against rounding.
        self.step = 1e-15 ** (1 / (2 + _order(subject)))
        self.has_slopes = _order(subject) > 0
        self.setters: Collection[str] = ()
        self._numbers: dict[tuple[Any, ...], Any] = {}
        self._formulas: dict[Node, tuple[Formula, dict[str, Node]]] = {}
        self._on_atoms: dict[tuple[Node, tuple[int, ...]], tuple[Node, dict[str, Node]]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_formulas": {}, "_on_atoms": {}}

    def is_fixed(self, node: Node) -> bool:
        return node.heads.isdisjoint(_OF_MATRICES) and node.free.isdisjoint(self.sizes)

    def number(self, node: Node, moved: Mapping[str, Any] | None = None) -> Any:
        moved = moved or {}
        if (key := (node, *moved.items())) not in self._numbers:
            evaluation = Evaluation(self.statement, 0, 1e7)
            with evaluation.precision():
                values = {name: _exact(x) for name, x in {**self.point, **moved}.items()}
                # A system that holds matrices is itself what a simulation checks.
                is_solvable = all(map(self.is_fixed, self.statement.residuals))
                if "unknown" in node.heads and self.statement.unknowns and (moved or is_solvable):
                    values = dict(evaluation.solved(values))
                value = evaluation(node, values)
            self._numbers[key] = value if isinstance(value, bool) else to_float(value)
        return self._numbers[key]

    def formula(self, node: Node) -> tuple[Formula, dict[str, Node]]:
        """The body of an integral or a function as a callable, and the parts that a sample must supply."""
        if node not in self._formulas:
            bound = set(node.data[0] if node.head in ("entrywise", "spectral") else ())
            body, parts = hoisted(carried_out(node.parts[0], bound) if bound else node, bound)
            arrays = Arrays(depth(body))
            arrays.level = 1
            self._formulas[node] = arrays.formula(body), parts
        return self._formulas[node]

    def at_eigenvalue(self, node: Node, place: float, sides: tuple[int, ...], sample: "Sample") -> Any:
        """The function of a `spectral` in balls, or else its limit from these sides. NaN if it has none."""
        if (node, sides) not in self._on_atoms:
            (x,), atom = node.data[0], Atom(as_node(0), sides)
            body, parts = hoisted(carried_out(node.parts[0], {x}), {x})
            body = body.substituted({x: Node("name", x) + atom.offset})
            self._on_atoms[node, sides] = Node("add", atom, (body,)), parts
        body, parts = self._on_atoms[node, sides]
        try:
            return self.number(body, {node.data[0][0]: place} | {k: sample(x) for k, x in parts.items()})
        except (NoValueError, ConvergenceError):
            return np.nan


def _exact(x: complex) -> Ball:
    return acb(x) if x.imag else fmpq(*float(x.real).as_integer_ratio()) if np.isfinite(x) else arb(x.real)


def _order(node: Node) -> int:
    """How deeply derivatives of matrices are nested."""
    if node.heads.isdisjoint(SLOPES) or node.heads.isdisjoint(_OF_MATRICES):
        return 0
    return (node.head in SLOPES) + max(map(_order, node.parts))


class Sample:
    """One draw of every matrix that is not `given`. The draw stays the same when a parameter is moved."""

    def __init__(self, setting: Setting, sizes: Mapping[str, int], rng: np.random.Generator) -> None:
        self.setting, self.sizes, self.rng = setting, sizes, rng
        self.given: Mapping[str, Array] = {}
        # From a diagonal's name and order, where its values end. By default its weights say so exactly.
        self.ends: Callable[[str, int], Sequence[float]] | None = None
        # The covariances that have values, and the shift at which their eigenvalues are thinned.
        self.joints: Mapping[str, Joint] = {}
        self.shift = 0.5
        # Each term of a sum, and each entry that is given, errs by about this share.
        self.jitter = 0.0
        self.stencil = Stencil(setting.step)
        self.refuses_singular = False
        # By the power of the scale that it grows with.
        self.work = np.zeros(4)
        self._noise: dict[str, Array | None] = {}
        self._known: dict[Node, Any] = {}
        self._moved: dict[str, Any] = {}

    def __call__(self, node: Node) -> Any:
        if node not in self._known:
            is_fixed = self.setting.is_fixed(node)
            self._known[node] = value = (
                self.setting.number(node, self._moved) if is_fixed else self._built(node)
            )
            self.work[0] += NODE_WORK * (not is_fixed)
            self.work[2] += ENTRY_WORK * np.size(value) * (4 if node.head in ("matrix", "entrywise") else 0.5)
        return self._known[node]

    def _count(self, size: Node) -> int:
        return round(float(self(size)))

    def _shaken(self, value: Any) -> Any:
        return value * (1 + self.jitter * self.rng.standard_normal(np.shape(value))) if self.jitter else value

    def _charged(self, operation: str, matrix: Array) -> Array:
        self.work[3] += PRODUCT_WORK * COSTS[operation] * len(matrix) ** 3 * (1 + 2 * np.iscomplexobj(matrix))
        return matrix

    def _regular(self, matrix: Array) -> Array:
        if self.refuses_singular and not np.linalg.cond(matrix) < SINGULAR:
            raise NoValueError("a matrix is singular")
        return matrix

    def _times(self, left: Any, right: Any) -> Any:
        if np.ndim(left) < 2 or np.ndim(right) < 2 or left.shape[1] != right.shape[0]:
            return left * right
        result = left @ right
        self.work[3] += PRODUCT_WORK * left.size * right.shape[1] * (1 + 3 * np.iscomplexobj(result))
        return result

    def _inverse(self, x: Any) -> Any:
        if np.ndim(x) < 2:
            return np.divide(1.0, x)
        return np.linalg.inv(self._charged("inverse", self._regular(x)))

    def _pseudoinverse(self, matrix: Array) -> Array:
        self.work[3] += PRODUCT_WORK * COSTS["pinv"] * matrix.size * min(matrix.shape)
        return np.linalg.pinv(matrix, NEGLIGIBLE)

    def _power(self, base: Array, exponent: float) -> Any:
        if exponent % 1:
            base, exponent = ensembles.principal_root(self._charged("power", base)), 2 * exponent
        factor = self._inverse(base) if exponent < 0 else base
        return reduce(self._times, [factor] * round(abs(exponent)) or [np.eye(len(base))])

    def _slope(self, name: str, body: Node) -> Any:
        if name in self.setting.setters:
            raise UnsupportedError(f"{name} sets a size, so finite matrices have no derivative in it")
        if name in self.setting.statement.unknowns:
            raise UnsupportedError("finite matrices are not differentiated in an unknown")
        moved, known = self._moved, self._known
        x = moved.get(name, self.setting.point[name])

        def at(h: float) -> Any:
            self._moved, self._known = moved | {name: x + h}, {}
            return self._shaken(self(body))

        slope = self.stencil.slope(at, abs(x) or 1)
        self._moved, self._known = moved, known
        return slope

    def _in_a_matrix(self, node: Node) -> Array:
        (body, variable), given, known = node.parts, self.given, self._known
        label, name = variable.data

        def at(value: Array) -> Any:
            self.given, self._known = {**given, name: value}, {}
            # Shaken, so that a slope which is lost in the rounding of the value shows as an error.
            return self._shaken(self(body))

        is_symmetric, is_gradient = ensembles.kind_named(label).is_symmetric, node.head == "gradient"
        try:
            # Unshaken, so that a mean is sampled once at each place.
            centre = given[name] if name in given else self(variable)
            return by_entries(at, centre, self.stencil, is_symmetric, is_gradient, self.work)
        finally:
            self.given, self._known = given, known

    def _covariance(self, name: str, value: Node, rows: int) -> Array:
        if value.head == "given":
            joint = self.joints.get(name) or Joint({name: value.data})
            return joint.at(name, rows, self.shift)
        if name not in self._noise:
            self._noise[name] = np.diag(quantiles(Source(value, self).draw, rows, self.rng))
        return np.asarray(self._noise[name])

    def _named(self, node: Node) -> Any:
        (label, name), (rows, columns) = node.data, map(self._count, node.parts[:2])
        if name in self.given:
            return self.given[name]
        if value := value_of(node):
            return self._covariance(name, value, rows)
        kind = ensembles.kind_named(label)
        if not kind.build:
            raise UnsupportedError(f"{name} is an arbitrary matrix, which has no law to draw from")
        if name not in self._noise:
            self._noise[name] = kind.noise(self.rng, (rows, columns))
        weights = [self(weight) for weight in weights_of(node)[:-1]]
        ends = (
            self.ends(name, rows) if self.ends and weights else [rows * w + 0.5 for w in accumulate(weights)]
        )
        return kind.build(
            ensembles.Ingredients(rows, list(map(self, node.parts[2:])), self._noise[name], ends)
        )

    def _supplied(self, node: Node, entries: Mapping[str, Array]) -> Any:
        formula, parts = self.setting.formula(node)
        if any(part.free & set(node.data[0]) for part in node.walk() if part.head in FUNCTIONALS):
            raise UnsupportedError("a trace holds a variable that has no value")
        return formula({**entries, **{name: np.asarray(self(part)) for name, part in parts.items()}})

    def _spectral(self, node: Node) -> Any:
        matrix = self(node.parts[1])
        spectrum, basis, inverse = ensembles.diagonalised(self._charged("spectral", np.atleast_2d(matrix)))
        values = self._supplied(node, {node.data[0][0]: spectrum}) + np.zeros(len(spectrum))
        if np.isrealobj(spectrum):
            for place in np.unique(spectrum[~np.isfinite(values)]):
                sides = (1,) if place == 0 == spectrum.min() else (1, -1)
                limit = self.setting.at_eigenvalue(node, float(place), sides, self)
                values = np.where(spectrum == place, limit, values)
        return ((basis * values) @ inverse).reshape(np.shape(matrix))

    def _built(self, node: Node) -> Any:
        match node.head:
            case "name":
                return float(self.sizes[node.data])
            case "matrix":
                return self._shaken(self._named(node))
            case "identity" | "zero":
                return np.eye(self._count(node.parts[0]), self._count(node.parts[-1])) * (
                    node.head == "identity"
                )
            case "diff":
                return self._slope(node.data, node.parts[0])
            case "mean":
                return self(standardised(node))
            case "integral":
                return self._supplied(node, {})
            case "entrywise":
                entries = self(node.parts[1])
                return np.broadcast_to(
                    self._supplied(node, {node.data[0][0]: entries}) + 0.0, np.shape(entries)
                )
            case "spectral":
                return self._spectral(node)
            case "terms" | "series" if all(np.isfinite(self(end)) for end in node.parts[1:]):
                low, high = map(self._count, node.parts[1:])
                terms = (
                    node.parts[0].substituted({node.data[0][0]: as_node(k)}) for k in range(low, high + 1)
                )
                return sum(map(self, terms), 0.0)
            case "gradient" | "jacobian":
                return self._in_a_matrix(node)
            case "average":
                raise UnsupportedError(f"the checkers take no {node.head}")
            case "piecewise":
                pieces = zip(node.parts[::2], node.parts[1::2], strict=True)
                return next((self(value) for value, test in pieces if self(test)), np.nan)
            case "limit" | "O":
                raise UnsupportedError("finite matrices take no limit in a parameter")
        return self._operation(node, [self(part) for part in node.parts])

    def _operation(self, node: Node, parts: list[Any]) -> Any:
        first = parts[0]
        match node.head:
            case "add":
                # Beside a matrix, a number is that multiple of I.
                shape = max(map(np.shape, parts))
                terms = (x * np.eye(*shape) if shape and not np.ndim(x) else x for x in parts)
                return reduce(np.add, map(self._shaken, terms))
            case "mul":
                return reduce(self._times, parts)
            case "inverse":
                return self._inverse(first)
            case "power" if np.ndim(first):
                return self._power(*parts)
            case "transpose":
                return np.transpose(first)
            case "tr":
                return np.trace(np.atleast_2d(first))
            case "norm":
                return np.linalg.norm(first)
            case "pinv":
                return self._pseudoinverse(np.atleast_2d(first))
            case "kron":
                return np.kron(*map(np.atleast_2d, parts))
            case "hadamard":
                return np.multiply(*parts)
            case "vec":
                return np.reshape(first, (-1, 1), order="F")
            case "diag":
                square = np.atleast_2d(first)
                return np.diag(square.ravel()) if 1 in square.shape else square.diagonal()[:, None]
            case "det":
                return np.linalg.det(np.atleast_2d(first))
            case "logdet":
                return ensembles.log_determinant(self._charged("logdet", self._regular(np.atleast_2d(first))))
            case "stack":
                rows, columns = node.data
                return np.block([parts[i * columns : (i + 1) * columns] for i in range(rows)])
        return Arrays().operation(node)(*parts)


def _shaken_runs(
    setting: Setting,
    sides: Sequence[Node],
    sizes: Mapping[str, int],
    given: Mapping[str, Array],
    stencil: Stencil,
) -> tuple[Array, Array]:
    """The entries of each side, and its error, which shows when the inputs and the step are shaken."""
    runs = []
    with np.errstate(all="ignore"):
        for k, stretch in enumerate((1, 1, 1.3, 0.6)):
            sample = Sample(setting, sizes, np.random.default_rng(k))
            sample.given, sample.jitter, sample.refuses_singular = given, 1e-15 * bool(k), not k
            sample.stencil = stencil._replace(step=stencil.step * stretch)
            try:
                values = [sample(side) for side in sides]
            except (np.linalg.LinAlgError, NoValueError):
                raise ConvergenceError("a matrix is singular to float64") from None
            shape = max(map(np.shape, values))
            runs.append([x * np.eye(*shape) if shape and not np.ndim(x) else x for x in values])
    exact, *shaken = np.reshape(runs, (4, len(sides), -1))
    errors = 100 * np.abs(shaken - exact).max(axis=(0, 2))
    truncation = 1e3 * stencil.step**2 * (setting.has_slopes and stencil.order == 2)
    errors += max(truncation, 1e-13) * np.abs(exact).max(axis=1)
    if not np.isfinite(errors).all():
        raise ConvergenceError("a side is beyond float64")
    return exact, errors


def on_matrices(
    setting: Setting, sides: Sequence[Node], sizes: Mapping[str, int], given: Mapping[str, Array]
) -> list[list[Ball]]:
    """The entries of each side at given matrices. Derivatives are taken by the stencil that errs least."""
    exact, errors = _shaken_runs(setting, sides, sizes, given, Stencil(setting.step, 2, STENCIL_WORK))
    for shrink in (4, 32) if setting.has_slopes else ():
        if errors.max() > FINE:
            finer = Stencil(1e-15 ** (1 / (6 + max(map(_order, sides)))) / shrink, 6, STENCIL_WORK)
            with suppress(UnsupportedError, ConvergenceError):
                found = _shaken_runs(setting, sides, sizes, given, finer)
                exact, errors = found if found[1].max() < errors.max() else (exact, errors)
    return [
        [inexact(_exact(complex(x))) + (acb(arb(0, e), arb(0, e)) if x.imag else arb(0, e)) for x in side]
        for side, e in zip(exact, map(float, errors), strict=True)
    ]
