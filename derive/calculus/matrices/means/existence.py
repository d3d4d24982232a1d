"""Whether the form of a mean shows that it exists at one point. No number of draws can show that.

`Degree` asks this for all sizes at once, and so allows no pole.
"""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import sympy as sp

from resolvent.derive.calculus.matrices.chains import factored, is_symmetric, turned
from resolvent.derive.calculus.matrices.means.poles import (
    Bound,
    Poles,
    bare_factors,
    gram_parts,
    has_real_values,
    product_of,
)
from resolvent.derive.calculus.matrices.means.valued import Valued, least_eigenvalue
from resolvent.derive.calculus.matrices.positivity import (
    is_nonnegative,
    is_real,
    is_semidefinite,
    with_signs,
)
from resolvent.derive.calculus.matrices.variation import differentiated
from resolvent.derive.language import matrices as m
from resolvent.derive.language import records, tensors
from resolvent.derive.language.errors import BeyondMethod
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.laws import StandardNormal
from resolvent.derive.language.matrix_kinds import Independent
from resolvent.derive.language.matrix_operators import MatrixSeries, Mean, Power
from resolvent.derive.language.model import Point
from resolvent.derive.language.printing import text
from resolvent.derive.language.sums import Series

_SUMS = (sp.Add, sp.Tuple, m.MatrixSum, m.Stack, m.Trace, m.Transposed, sp.re, sp.im, sp.conjugate, sp.Abs)
# No function whose record calls it bounded is larger.
_LARGEST = 4.0


class UnknownMeanError(BeyondMethod):
    """Its words name the mean."""


class _Bounds(Poles):
    """Bounds from above."""

    def _exponential(self, exponent: sp.Expr) -> Bound:
        found = Bound()
        for term in sp.Add.make_args(sp.expand_mul(exponent)):
            if not self.moves(term) or is_nonnegative(-term) or has_real_values(term / sp.I):
                continue
            if (degree := self.settled(self(term)).degree) < 2:
                found *= Bound(degree and math.inf)
                continue
            # A quadratic form, against the exponent of the density.
            moving, fixed = sp.sift(sp.Mul.make_args(term), self.moves, binary=True)
            if moving[1:] or not isinstance(moving[0], m.Trace):
                raise BeyondMethod
            scalar, factors = factored(moving[0].matrix)[0], bare_factors(moving[0].matrix)
            first, middle, last = factors[0], factors[1:-1], factors[-1]
            x = last if last in self.variables else first
            if x not in self.variables or turned(first) != last or self.moves(sp.Tuple(scalar, *middle)):
                raise BeyondMethod
            form = self.value(sp.Mul(scalar, *fixed)) * (
                self.value(m.product(middle)) if middle else np.eye(1)
            )
            steepest = max(-least_eigenvalue(-form), 0)
            found *= Bound(math.inf, 2 * (1 + x.is_symmetric) * self.value(x.variance) * steepest)
        return found

    def _chain(self, factors: list[m.Matrix]) -> Bound:
        """An inverse cancels its matrix beside it, and that of M.T @ M is halved by each M beside it."""
        for k, x in enumerate(factors):
            if isinstance(x, m.Inverse | m.PseudoInverse) and self.moves(x):
                before, after, (scalar, bare) = factors[:k], factors[k + 1 :], factored(x.matrix)
                own, (middle, half) = bare_factors(bare), gram_parts(bare)
                if before[-len(own) :] == own:
                    return self.reciprocal(scalar) * self._chain(before[: -len(own)]) * self._chain(after)
                if after[: len(own)] == own:
                    return self.reciprocal(scalar) * self._chain(before) * self._chain(after[len(own) :])
                if half and not middle and not self.moves(scalar):
                    left, right = before[-len(half) :] == half, after[: len(half)] == own[: len(half)]
                    rest = before[: len(before) - left * len(half)], after[right * len(half) :]
                    return self(x) ** (1 - (left + right) / 2) * product_of(map(self._chain, rest))
        return product_of(map(self, factors))

    def _logarithm(self, node: sp.Basic) -> Bound:
        """It has every moment if its argument and the inverse have any, as a polynomial does."""
        size = self.settled(self(node))
        try:
            low = self.settled(self.inverse(node) if isinstance(node, m.Matrix) else self.reciprocal(node))
        except BeyondMethod:
            inside = node.args[0] if isinstance(node, sp.Abs) else node
            kinks = (sp.Function, sp.Max, sp.Min, m.Determinant, m.Mapped, m.SquareRoot, m.PseudoInverse)
            parts = (x for x in sp.preorder_traversal(inside) if self.moves(x))
            if any(isinstance(x, kinks) or (x.is_Pow and not x.exp.is_integer) for x in parts):
                raise
            return Bound(math.inf)
        return Bound(min(1, degree) if (degree := max(size.degree, low.degree)) < math.inf else math.inf)

    def _function(self, node: sp.Expr) -> Bound:
        record, name = records.BY_CLASS.get(type(node)), type(node).__name__
        if name in ("log", "log1p"):
            return self._logarithm(node.args[0] + int(name == "log1p"))
        if record and record.growth == "exponential":
            signs = (1, -1) if name in ("sinh", "cosh") else (1,)
            return self._largest([self._exponential(sign * node.args[0]) for sign in signs])
        if name in ("sin", "cos"):
            return self._largest([self._exponential(sign * sp.I * node.args[0]) for sign in (1, -1)])
        if record and all(map(has_real_values, node.args)):
            if record.growth == "bounded" or np.isfinite(self.extent(node)).all():
                return Bound()
            if power := {"log_normal_cdf": 2, "asin": 1, "acos": 1}.get(name, record.growth == "linear"):
                return self._largest([Bound(), *map(self, node.args)]) ** power
        raise BeyondMethod

    def _mapped(self, node: m.Mapped) -> Bound:
        is_spectral = isinstance(node, m.Spectral)
        if not is_real(node.matrix) or (is_spectral and not is_symmetric(node.matrix)):
            raise BeyondMethod
        x = sp.Dummy(real=True, nonnegative=(is_spectral and is_semidefinite(node.matrix)) or None)
        self.known[x], self.scalars[x] = self.settled(self(node.matrix)), node.matrix if is_spectral else None
        return self(node.function(x))

    def rule(self, node: sp.Basic) -> Bound:
        match node:
            case _ if not self.moves(node):
                return Bound()
            case m.Matrix() if not isinstance(node, Mean) and (key := self._norm(node)):
                return Bound(norms={key: 1})
            case Mean():
                inside = _Bounds({*self.variables, *node.variables}, self.value)
                inside.scalars, inside.known = dict(self.scalars), {x: self(x) for x in self.scalars}
                return inside.settled(inside(node.body))
            case Expectation() if isinstance(node.law, StandardNormal):
                self.known |= dict.fromkeys(node.variables, Bound(1))
                self.scalars |= dict.fromkeys(node.variables)
                return self(node.integrand)
            case _ if isinstance(node, _SUMS):
                return self._largest([*map(self, node.args)])
            case m.MatrixProduct() | m.Scaled():
                # Term by term, so that the pole of one can cancel against the matrix.
                terms, rest = sp.Add.make_args(factored(node)[0]), self._chain(bare_factors(node))
                return self._largest([self(term) * rest for term in terms])
            case _ if isinstance(node, (sp.Mul, *tensors.TENSORS)):
                return product_of(map(self, node.args))
            case sp.Piecewise():
                return self._largest([self(piece.expr) for piece in node.args])
            case Series() | MatrixSeries() if all(end.is_Integer for end in node.args[-2:]):
                ks = range(node.args[-2], node.args[-1] + 1)
                terms = (node.args[0].xreplace({node.variable: sp.S(k)}) for k in ks)
                return self._largest([Bound(), *map(self, terms)])
            case m.Determinant() if isinstance(node.matrix, m.Inverse):
                return self.reciprocal(m.Determinant(node.matrix.matrix))
            case m.Determinant():
                return self(node.matrix) ** int(node.matrix.shape[0])
            case m.LogDeterminant():
                return self._logarithm(node.matrix)
            case m.Inverse() | m.PseudoInverse():
                return self.inverse(node.matrix, isinstance(node, m.PseudoInverse))
            case m.SquareRoot() if is_real(node.matrix) and is_symmetric(node.matrix):
                return self(node.matrix) ** 0.5
            case Power() if node.exponent.is_Integer:
                return (self if node.exponent >= 0 else self.inverse)(node.matrix) ** abs(int(node.exponent))
            case m.Mapped():
                return self._mapped(node)
            case sp.Pow() if not self.moves(node.exp):
                k = float(self.value(node.exp).real)
                return (self if k >= 0 else self.reciprocal)(node.base) ** abs(k)
            case sp.Pow() if not self.moves(node.base):
                return self._exponential(node.exp * sp.log(node.base))
            case sp.Function() | sp.Max() | sp.Min():
                return self._function(node)
        raise BeyondMethod

    def extent(self, node: sp.Basic) -> tuple[float, float]:
        """The least and the greatest value of a real scalar. Either may be infinite."""
        if isinstance(node, sp.Expr) and has_real_values(node):
            if node.is_number and not node.has(m.Matrix):
                return float(node), float(node)
            if isinstance(node, records.BOUNDED):
                return -_LARGEST, _LARGEST
            if isinstance(node, sp.Add | sp.Min | sp.Max):
                join: Any = sum if node.is_Add else min if isinstance(node, sp.Min) else max
                low, high = map(join, zip(*map(self.extent, node.args), strict=True))
                return low, high
            if node.is_Mul and np.isfinite(ends := [*map(self.extent, node.args)]).all():
                return -(largest := float(np.abs(ends).max(axis=1).prod())), largest
            if is_nonnegative(node) or (node.is_Pow and self.extent(node.base)[0] >= 0):
                return 0, math.inf
            if node.is_Mul and all(low >= 0 or high <= 0 for low, high in ends):
                return (-math.inf, 0) if sum(low < 0 for low, _ in ends) % 2 else (0, math.inf)
        return -math.inf, math.inf


def _means(node: sp.Basic, outer: frozenset[m.Named]) -> Iterator[tuple[Mean, frozenset[m.Named]]]:
    """Each mean, with its own random matrices and those of the means around it."""
    if isinstance(node, Mean):
        yield node, (outer := outer | set(node.variables))
    for part in (part for part in node.args if part.has(Mean)):
        yield from _means(part, outer)


def _without_zeros(*terms: m.Matrix) -> m.Matrix:
    return m.total([term for term in terms if m.unscaled(term)[0] != 0] or terms[:1])


def _span(formula: sp.Basic, point: Point, matrices: Mapping[str, Any]) -> float:
    span = 0.0
    for mean, variables in dict.fromkeys(_means(formula, frozenset())):
        values = {x: sp.S(point[x.name]) for x in mean.free_symbols if x.name in point}
        bounds, weight = _Bounds((x.xreplace(values) for x in variables), Valued(matrices)), 1.0
        with suppress(BeyondMethod):
            body = differentiated(mean.body).xreplace(values).replace(m.MatrixSum, _without_zeros)
            if not any(
                bounds.moves(x.variance) or bounds.value(x.variance).real < 0 for x in bounds.variables
            ):
                weight = bounds.settled(bounds(body)).weight
        if weight > 1 - 1e-9:
            named = text(mean) if len(text(mean)) <= 80 else f"{text(mean)[:77]}..."
            raise UnknownMeanError(f"{named} is not known to exist there, and draws cannot show that it does")
        low, high = bounds.extent(body)
        span = max(span, high - low)
    return span


def require_existence(
    stated: sp.Basic, unclosed: sp.Basic, point: Point, matrices: Mapping[str, Any]
) -> float:
    """The length of an interval that holds the draws of any one stated mean, which may be infinite.

    Raises UnknownMeanError unless the means are shown to exist: as stated, or those that the closed forms
    have left `unclosed`. The point holds the sizes too.
    """
    with suppress(UnknownMeanError):
        return _span(stated, point, matrices)
    _span(unclosed, point, matrices)
    return math.inf


def _is_inverted(x: m.Named, formula: sp.Basic) -> bool:
    """Whether x = 0 is a pole or a jump of something under a mean."""
    powers = (power.base for power in formula.atoms(sp.Pow) if power.exp.is_negative)
    matrices = (node.matrix for node in formula.atoms(m.Inverse, m.PseudoInverse, m.LogDeterminant))
    return any(_vanishes_with(x, part) for part in (*powers, *matrices))


def _vanishes_with(x: m.Named, node: sp.Basic) -> bool:
    if isinstance(node, sp.Add | m.MatrixSum):
        return all(_vanishes_with(x, part) for part in node.args)
    is_product = isinstance(
        node, sp.Mul | m.MatrixProduct | m.Scaled | m.Transposed | m.Trace | m.Determinant
    )
    return node == x or (is_product and any(_vanishes_with(x, part) for part in node.args))


def variance_conditions(formula: sp.Basic) -> list[sp.Rel]:
    """That the variances under its means are nonnegative, or positive if their matrix is inverted."""
    means = sp.Tuple(*formula.atoms(Mean))
    drawn = {x for mean in means for x in mean.variables if isinstance(x, Independent)}
    signed = [x for x in sp.ordered(drawn) if not x.variance.has(*drawn)]
    strict = [x.variance for x in signed if not with_signs(x.variance).is_positive and _is_inverted(x, means)]
    weak = [x.variance for x in signed if not is_nonnegative(x.variance) and x.variance not in strict]
    pairs = (*((sp.Gt, v) for v in strict), *((sp.Ge, v) for v in weak))
    return [relation(variance, 0, evaluate=False) for relation, variance in dict.fromkeys(pairs)]
