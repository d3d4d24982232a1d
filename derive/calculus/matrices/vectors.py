"""Gaussian vectors, averaged out of a scalar before its limit is taken.

Every matrix is split into a bulk, which holds no vector, and terms of rank one. A trace is then a formula in
inner products. Each is its mean plus a fluctuation: u.T @ A @ u has the mean variance·tr(A), and u.T @ A @ v
has the mean 0. The fluctuations stay in the formula, so that their orders can be compared with the rest.
"""

from collections.abc import Callable, Iterable
from itertools import accumulate
from typing import Any, NamedTuple, TypeAlias

import sympy as sp

from resolvent.derive.calculus.matrices.chains import chain, factored, flattened, is_symmetric, turned
from resolvent.derive.calculus.matrices.positivity import (
    has_nonnegative_spectrum,
    is_definite,
    is_semidefinite,
)
from resolvent.derive.calculus.matrices.scaling import Growth
from resolvent.derive.language import matrices as m
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.forms import may_be_complex
from resolvent.derive.language.matrix_kinds import Covariance, Gaussian
from resolvent.derive.language.matrix_walker import Walker
from resolvent.derive.language.printing import text
from resolvent.derive.language.steps import Step, equal
from resolvent.derive.language.traces import MeanTrace
from resolvent.derive.language.validity import Condition

MOST_TERMS = 400
_KNOWN = (
    m.Named,
    m.Identity,
    m.Zero,
    m.Scaled,
    m.Transposed,
    m.MatrixSum,
    m.MatrixProduct,
    m.Stack,
    m.Inverse,
)
_KNOWN += (m.PseudoInverse, m.SquareRoot, m.Entrywise, m.Spectral, m.Slope)  # type: ignore[assignment]
_FUNCTIONALS = (m.Trace, m.Determinant, m.LogDeterminant)

# Σ A @ u, as pairs (u, A). On a side of fixed size it is the index of a unit vector instead.
Column: TypeAlias = tuple[tuple[Gaussian, m.Matrix], ...] | int


class FluctuationError(InputError):
    """A scalar stays random as the sizes grow."""


class Fluctuation(m.Functional):
    """(u.T @ A @ v): that form, less its mean over the vectors."""

    label = "fluctuation"

    @property
    def vectors(self) -> tuple[Gaussian, Gaussian]:
        return self.matrix.args[0].matrix, self.matrix.args[-1]

    @property
    def between(self) -> m.Matrix:
        return m.product(self.matrix.args[1:-1] or [m.Identity(self.vectors[0].shape[0])])


class _Dyad(NamedTuple):
    """scalar·left @ right.T"""

    scalar: sp.Expr
    left: Column
    right: Column


class _Split(NamedTuple):
    bulk: m.Matrix | None
    dyads: tuple[_Dyad, ...] = ()

    @property
    def T(self) -> "_Split":
        return _Split(self.bulk and turned(self.bulk), tuple(_Dyad(c, b, a) for c, a, b in self.dyads))


def is_vector(leaf: sp.Basic) -> bool:
    """Whether it is a Gaussian matrix with one side that grows and one that is fixed."""
    return isinstance(leaf, Gaussian) and sum(side.is_Integer for side in leaf.shape) == 1


def holds_vectors(formula: sp.Basic) -> bool:
    return any(map(is_vector, formula.atoms(Gaussian)))


def _mapped(column: Column, function: Callable[[m.Matrix], m.Matrix]) -> Column:
    assert not isinstance(column, int)
    return tuple((u, function(a)) for u, a in column)


def _times(matrix: m.Matrix, column: Column) -> Column:
    return _mapped(column, lambda a: chain([matrix, a]))


def _total(terms: list[m.Matrix]) -> m.Matrix:
    """Stacks of vectors are added block by block, which gives back the stacks that were written."""
    stacks = [
        m.stack([[x if isinstance(x, m.Zero) else c * x for x in row] for row in term.args])
        for c, term in map(m.unscaled, terms)
        if isinstance(term, m.Stack)
    ]
    if len(stacks) < len(terms) or len({(*x.heights, *x.widths, len(x.heights)) for x in stacks}) > 1:
        return m.total(terms)

    def block(parts: tuple[m.Matrix, ...]) -> m.Matrix:
        return m.total([part for part in parts if not isinstance(part, m.Zero)] or parts[:1])

    return m.stack(
        [[*map(block, zip(*rows, strict=True))] for rows in zip(*(x.args for x in stacks), strict=True)]
    )


def _factored_total(terms: list[m.Matrix]) -> m.Matrix:
    """With a factor that all terms share in front, where a threshold can see that it is 0."""
    scalars, bare = zip(*map(factored, terms), strict=True)
    shared = set.intersection(*({*sp.Mul.make_args(scalar)} for scalar in scalars))
    common = sp.Mul(*(x for x in shared if not x.is_nonzero and not x.has(m.Size)))
    if common == 1:
        return _total(terms)
    return m.scaled(common, _total([c / common * x for c, x in zip(scalars, bare, strict=True)]))


def _merged(dyads: Iterable[_Dyad]) -> tuple[_Dyad, ...]:
    """Columns at one index are added up, so that a sum gives one trace for each vector in it."""
    groups: dict[object, list[_Dyad]] = {}
    for dyad in dyads:
        is_column = isinstance(dyad.right, int) and not isinstance(dyad.left, int)
        is_plain = not dyad.scalar.has(m.Functional)
        groups.setdefault(dyad.right if is_column and is_plain else dyad[1:], []).append(dyad)
    found = []
    for key, group in groups.items():
        if not isinstance(key, int) or len(group) == 1:
            found.append(group[0]._replace(scalar=sp.Add(*(dyad.scalar for dyad in group))))
            continue
        parts: dict[Gaussian, list[m.Matrix]] = {}
        for c, column, _ in group:
            assert not isinstance(column, int)
            for u, a in column:
                parts.setdefault(u, []).append(c * a)
        found.append(_Dyad(sp.S.One, tuple((u, _factored_total(terms)) for u, terms in parts.items()), key))
    if len(found) > MOST_TERMS:
        raise InputError(f"the vectors make more than {MOST_TERMS} terms of rank one. Split the formula.")
    return tuple(dyad for dyad in found if dyad.scalar != 0)


def _sum(parts: Iterable[_Split]) -> _Split:
    bulks, dyads = zip(*parts, strict=True)
    present = [bulk for bulk in bulks if bulk is not None]
    columns = _Split(m.total(present) if present else None, _merged(sum(dyads, ()))).T
    return columns._replace(dyads=_merged(columns.dyads)).T


def _mean(u: Gaussian, between: m.Matrix) -> sp.Expr:
    return u.variance * (u.shape[0] if isinstance(between, m.Identity) else m.Trace(between))


def _inner(left: Column, right: Column) -> sp.Expr:
    if isinstance(left, int) or isinstance(right, int):
        return sp.S(int(left == right))
    terms = []
    for u, a in left:
        for v, b in right:
            c, between = factored(chain([turned(a), b]))
            if u == v:
                terms.append(c * _mean(u, between))
            ordered = [u.T, between, v] if u.name <= v.name else [v.T, turned(between), u]
            terms.append(c * Fluctuation(chain(ordered)))
    return sp.Add(*terms)


def _product(a: _Split, b: _Split) -> _Split:
    dyads = [_Dyad(c * k * _inner(y, z), x, w) for c, x, y in a.dyads for k, z, w in b.dyads]
    if a.bulk is not None:
        dyads += [_Dyad(c, _times(a.bulk, x), y) for c, x, y in b.dyads]
    if b.bulk is not None:
        dyads += [_Dyad(c, x, _times(turned(b.bulk), y)) for c, x, y in a.dyads]
    return _sum([_Split(a.bulk and b.bulk and a.bulk @ b.bulk, tuple(dyads))])


def _entries(split: _Split, order: int) -> sp.Matrix:
    """A matrix of fixed size."""
    entries = sp.zeros(order)
    for c, i, j in split.dyads:
        entries[i, j] += c
    return entries


class _Splitting(Walker[_Split]):
    """Of matrices whose scalars are averaged already."""

    task = "a limit with random vectors"

    def _is_bulk(self, node: sp.Basic) -> bool:
        if isinstance(node, m.Matrix) and any(side.is_Integer for side in node.shape):
            return False
        return all(self._is_bulk(part) for part in node.args if isinstance(part, m.Matrix | sp.Tuple))

    def rule(self, node: m.Matrix) -> _Split:
        if self._is_bulk(node) and isinstance(node, _KNOWN):
            return _Split(node)
        match node:
            case m.Named():
                return self._named(node)
            case m.Zero():
                return _Split(None)
            case m.Identity():
                return _Split(None, tuple(_Dyad(sp.S.One, k, k) for k in range(node.shape[0])))
            case m.Scaled():
                bulk, dyads = self(node.matrix)
                scaled = tuple(dyad._replace(scalar=node.scalar * dyad.scalar) for dyad in dyads)
                return _Split(bulk and node.scalar * bulk, scaled)
            case m.Transposed():
                return self(node.matrix).T
            case m.MatrixSum():
                return _sum(map(self, node.args))
            case m.MatrixProduct():
                result = self(node.args[-1])
                for factor in reversed(node.args[:-1]):
                    result = _product(self(factor), result)
                return result
            case m.Stack():
                return self._stack(node)
            case m.Inverse():
                return self._inverse(node.matrix)
        if isinstance(node, _KNOWN):
            raise InputError(
                f"{node.label} of a matrix that holds a vector has no derived limit, as in {text(node)}. "
                "Vectors may be added, multiplied, stacked and put under inv."
            )
        return super().rule(node)

    def _named(self, node: m.Named) -> _Split:
        if not is_vector(node):
            raise InputError(
                f"{m.described(node)} has a fixed size, and a limit needs every size to grow. "
                "Only a gaussian matrix may have one fixed side, as a vector has."
            )
        count, size = sorted(node.shape, key=lambda side: not side.is_Integer)
        names = [f"{node.name}[{k + 1}]" if count > 1 else node.name for k in range(count)]
        units = (((Gaussian(name, size, 1, *node.args[3:]), m.Identity(size)),) for name in names)
        columns = _Split(None, tuple(_Dyad(sp.S.One, unit, k) for k, unit in enumerate(units)))
        return columns if node.shape[1].is_Integer else columns.T

    def _stack(self, node: m.Stack) -> _Split:
        def placed(column: Column, k: int, sizes: list[sp.Expr]) -> Column:
            if isinstance(column, int):
                return column + int([0, *accumulate(sizes)][k])
            if len(sizes) == 1:
                return column
            return _mapped(column, lambda a: padded(a, k, sizes))

        def padded(a: m.Matrix, k: int, sizes: list[sp.Expr]) -> m.Matrix:
            scalar, bare = factored(a)
            rows = [[bare if i == k else m.Zero(size, a.shape[1])] for i, size in enumerate(sizes)]
            return m.scaled(scalar, m.stack(rows))

        if any(len({size.is_Integer for size in sizes}) > 1 for sizes in (node.heights, node.widths)):
            raise InputError(
                f"{text(node)} joins blocks of fixed size to blocks that grow, which has no derived limit. "
                "For one more row x.T of X, write X.T @ X + x @ x.T."
            )
        cells = [[self(block) for block in row] for row in node.args]
        bulk = None
        if any(cell.bulk is not None for row in cells for cell in row):
            bulk = m.stack([[self(x).bulk or m.Zero(*x.shape) for x in row] for row in node.args])
        dyads = (
            _Dyad(c, placed(x, i, node.heights), placed(y, j, node.widths))
            for i, row in enumerate(cells)
            for j, cell in enumerate(row)
            for c, x, y in cell.dyads
        )
        return _sum([_Split(bulk, tuple(dyads))])

    def _inverse(self, matrix: m.Matrix) -> _Split:
        """By Woodbury's identity."""
        (bulk, dyads), order = self(matrix), matrix.shape[0]
        if order.is_Integer:
            inverse = _inverted(_entries(self(matrix), order), matrix)
            return _Split(None, tuple(_Dyad(c, *place) for place, c in inverse.todok().items()))
        if bulk is None:
            raise InputError(f"{text(matrix)} has a fixed rank, so it has no inverse.")
        resolvent = bulk if isinstance(bulk, m.Identity) else m.Inverse(bulk)
        lefts = [_times(resolvent, dyad.left) for dyad in dyads]
        rights = [_times(turned(resolvent), dyad.right) for dyad in dyads]
        count = len(dyads)
        core = sp.Matrix(count, count, lambda i, j: dyads[j].scalar * _inner(dyads[i].right, lefts[j]))
        weights = _inverted(sp.eye(count) + core, matrix).todok().items()
        return _Split(
            resolvent, tuple(_Dyad(-dyads[i].scalar * c, lefts[i], rights[j]) for (i, j), c in weights)
        )

    def functional(self, node: m.Functional) -> sp.Expr:
        if self._is_bulk(node.matrix):
            return node
        (bulk, dyads), order = self(node.matrix), node.matrix.shape[0]
        if isinstance(node, m.Trace):
            return sp.Add(0 if bulk is None else m.Trace(bulk), *(c * _inner(y, x) for c, x, y in dyads))
        if isinstance(node, m.Determinant) and order.is_Integer:
            return _entries(self(node.matrix), order).det(method="berkowitz")
        raise InputError(
            f"{node.label} of a matrix that holds a vector has no derived limit. "
            "Write det(A + u @ v.T) as det(A)*(1 + v.T @ inv(A) @ u)."
        )


def _inverted(entries: sp.Matrix, matrix: m.Matrix) -> sp.Matrix:
    if entries.rows > 4:
        raise InputError(f"the inverse of {text(matrix)} holds more than 4 terms of rank one.")
    if (determinant := entries.det(method="berkowitz")) == 0:
        raise InputError(f"{text(matrix)} is singular.")
    return (entries.adjugate() if entries.rows > 1 else sp.eye(entries.rows)) / determinant


def averaged(formula: sp.Expr, steps: list[Step]) -> sp.Expr:
    """The formula in traces that hold no vector, and in fluctuations."""
    splitting, shown = _Splitting(), {}

    def rewritten(node: m.Functional) -> sp.Expr:
        scalar, matrix = m.unscaled(node.matrix)
        if isinstance(node, m.Trace) and scalar != 1 and holds_vectors(matrix):
            return scalar * rewritten(m.Trace(matrix))
        if (value := splitting.functional(node)) != node and not matrix.has(m.Functional):
            shown[node] = value
        return value

    result = formula.replace(lambda node: isinstance(node, _FUNCTIONALS), rewritten)
    if result != formula:
        steps.append(_step(shown))
    return result


class _Norm(m.Functional):
    """Only for display."""

    label = "norm"

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        return rf"\left\|{printer._print(self.matrix)}\right\|" + f"^{{{exp}}}" * bool(exp)


def _as_written(node: m.Functional) -> sp.Basic:
    first, *rest = m.factors(node.matrix)
    if isinstance(node, m.Trace) and rest and first == m.product(rest).T:
        return _Norm(first.matrix) ** 2
    return node.matrix if node.matrix.shape == (1, 1) else node


def _step(values: dict[m.Functional, sp.Expr]) -> Step:
    small = dict.fromkeys(sp.Tuple(*values.values()).atoms(Fluctuation), sp.S.Zero)
    reason = "For a Gaussian vector u, u.T @ A @ u tends to its mean: the variance of an entry times tr(A)."
    reason += " A form in two independent vectors is of lower order." * any(
        len({*x.vectors}) > 1 for x in small
    )
    means = ((_as_written(node), value.xreplace(small)) for node, value in values.items())
    return Step(reason, tuple(equal(node, mean) for node, mean in means if not mean.has(sp.zoo, sp.nan)))


def _is_normal(matrix: m.Matrix) -> bool:
    """Whether the spectrum tells the norm of the inverse, as it does for a symmetric matrix."""
    terms = (factored(term) for term in m.terms(flattened(matrix, _with_projections)))
    rest = [(c, term) for c, term in terms if not isinstance(term, m.Identity)]
    if not m.is_random(matrix) or (len(rest) == 1 and has_nonnegative_spectrum(rest[0][1])):
        return True
    whole = m.total([c * term for c, term in rest])
    return is_symmetric(whole) and _conjugated(whole) == whole


def _with_projections(matrix: m.Matrix) -> m.Matrix:
    """A flat product with a symmetric letter for each A @ pinv(A)."""
    scalar, bare = m.unscaled(matrix)
    word: list[m.Matrix] = []
    for factor in m.factors(bare):
        own = [*m.factors(factor.matrix)] if isinstance(factor, m.PseudoInverse) else []
        if own and word[-len(own) :] == own:
            word[-len(own) :] = [Covariance(text(factor), own[0].shape[0], own[0].shape[0])]
        else:
            word.append(factor)
    return m.scaled(scalar, m.product(word))


def _conjugated(matrix: m.Matrix) -> m.Matrix:
    result: m.Matrix = matrix.replace(
        lambda node: isinstance(node, m.Scaled) and may_be_complex(node.scalar),
        lambda node: sp.conjugate(node.scalar) * node.matrix,
    )
    return result


def _may_have_poles(node: m.Spectral) -> bool:
    x = sp.Dummy(nonnegative=True) if is_semidefinite(node.matrix) else sp.Dummy(real=True)
    value = node.function(x)
    divisors = [power.base for power in value.atoms(sp.Pow) if not power.exp.is_nonnegative]
    return any(base.has(x) and not base.is_nonzero for base in divisors) or value.has(sp.tan, sp.gamma)


class Vectors:
    """The vectors of one limit. A fluctuation is a normal variable times a power of the size."""

    # Set where ranks have shown that the Gram matrices are invertible.
    has_inverses = False

    def __init__(
        self,
        leading: Callable[[sp.Expr], Growth],
        order: Callable[[m.Matrix], sp.Rational],
        steps: list[Step],
        require: Callable[[Condition, bool], None],
    ) -> None:
        self._leading, self._order, self._steps, self._require = leading, order, steps, require
        self._forms: dict[Fluctuation, Growth] = {}
        # The inverses and functions whose existence some trace has to show, and whether it holds them twice.
        self._traced: set[tuple[m.Matrix, bool]] = set()

    def averaged(self, formula: sp.Expr) -> sp.Expr:
        if holds_vectors(formula):
            formula = averaged(formula, self._steps)
            for trace in formula.atoms(m.Trace):
                for part in trace.atoms(m.Inverse, m.Spectral):
                    self._traced |= {(part, False), (part, trace.count(part) > 1)}
        return formula

    def fluctuation(self, form: Fluctuation) -> Growth:
        """The variance of u.T @ A @ v is that of an entry of u, times that of one of v, times tr(A.T @ A)."""
        if form not in self._forms:
            (u, v), between = form.vectors, form.between
            order = self._leading(u.variance * v.variance).order + 1
            square = between if u == v else turned(between) @ between
            order += (2 if u == v else 1) * self._order(square)
            self._forms[form] = Growth(sp.Dummy("fluctuation", real=True), order / 2)
            for part in sp.ordered(form.atoms(m.Inverse, m.Spectral)):
                self._bounded(part, form.count(part) > 1)
        return self._forms[form]

    def _bounded(self, part: m.Inverse | m.Spectral, is_repeated: bool) -> None:
        """Require a trace that has no limit where the part is too large for a form in it to settle.

        The trace of the inverse of G + I/2 has a limit, though its norm has none. Only that of a symmetric
        matrix tells. On the edge of a spectrum it is finite, but that of the square is not.
        """
        is_gram = isinstance(part, m.Inverse) and (part.has(m.PseudoInverse) or is_semidefinite(part.matrix))
        if is_gram and self.has_inverses:
            return
        if isinstance(part, m.Inverse) and not _is_normal(part.matrix):
            witness = m.Trace(_conjugated(part).T @ part)
        elif (part, is_repeated) in self._traced or (
            isinstance(part, m.Spectral) and not _may_have_poles(part)
        ):
            return
        elif isinstance(part, m.Inverse) and is_definite(part.matrix):
            # It is bounded, unless the multiple of I is of lower order, which its trace tells.
            self._leading(m.Trace(part))
            return
        else:
            witness = m.Trace(part @ part if is_repeated else part)
        value = self._leading(witness).coefficient
        breach = f"{text(part)} is unbounded, so a form in vectors that holds it stays random"
        self._require(Condition(sp.denom(sp.together(value)), sp.Ne, breach, True, True), False)
        if value.has(sp.Dummy, MeanTrace):
            # This holds wherever the trace has a value, and keeps the equations that tell.
            self._require(
                Condition(sp.Add(1, sp.Abs(value), evaluate=False), sp.Ne, breach, True, True), True
            )

    def check_divisors(self, formula: sp.Expr, growth: Growth, leading: Callable[[sp.Expr], sp.Expr]) -> None:
        """A divisor that tends to 0 magnifies fluctuations, even in a term that is dropped or cancels."""
        factors = (x.as_base_exp() for x in sp.Mul.make_args(growth.coefficient) if growth.order >= 0)
        poles = {base for base, power in factors if power.is_negative}
        symbols = [found.coefficient for found in self._forms.values()]
        for power in sp.ordered(formula.atoms(sp.Pow)):
            if power.base.has(Fluctuation) and not power.exp.is_nonnegative:
                divisor = leading(power.base)
                if divisor not in poles and not divisor.has(*symbols):
                    form = next(sp.ordered(power.base.atoms(Fluctuation)))
                    breach = (
                        f"a divisor that holds {text(form.matrix)} tends to 0, as it does where terms of "
                        "rank one make a matrix singular, so there is no deterministic limit"
                    )
                    self._require(Condition(divisor, sp.Ne, breach, True, True), False)

    def settled(self, growth: Growth, jumps: list[Condition]) -> Growth:
        """The growth without fluctuations. Raises unless they vanish. They miss every one of the jumps."""
        symbols = {found.coefficient: form for form, found in self._forms.items()}
        leaders = [form for symbol, form in symbols.items() if growth.coefficient.has(symbol)]
        if leaders and growth.order >= 0:
            raise FluctuationError(
                f"{text(leaders[0].matrix)} fluctuates about its mean, and here that does not vanish as the "
                "sizes grow, so there is no deterministic limit. Take the mean yourself: over a test point x "
                "with covariance S, (x.T @ w)^2 has the mean w.T @ S @ w."
            )
        jumps[:] = [jump for jump in jumps if not jump.margin.has(*symbols)]
        return Growth(sp.S.Zero, growth.order / 2) if leaders else growth
