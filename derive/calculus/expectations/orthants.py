"""Closed forms for a polynomial times at most two steps, under a normal law of any dimension.

Kinks, sigmoids, Gaussian bumps and deltas are all built from S(x) = E sign(x + noise) and its derivatives.
Stein's identity trades the polynomial for more derivatives, which leaves the orthant probability of two
normals and the derivatives of their density. Without steps, this is Isserlis' theorem.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import sympy as sp

from resolvent.derive.calculus.expectations.cases import Case, Magnitude, by_cases
from resolvent.derive.calculus.expectations.gaussian import MAX_DEGREE, SIGMOIDS
from resolvent.derive.language.cholesky import root
from resolvent.derive.language.errors import DivergenceError
from resolvent.derive.language.forms import (
    NoClosedForm,
    factored,
    may_be_complex,
    multiply_out,
    split_constant,
    tidy,
)
from resolvent.derive.language.linear import moments

# The arcsine of the correlation of two steps, and the root of the determinant of their covariance.
ANGLE, AREA = sp.Symbol("#angle"), sp.Symbol("#area", positive=True)


class Edge(NamedTuple):
    """The derivative of this order of S, at `form`, with `noise` for the variance of the noise."""

    form: sp.Expr
    noise: sp.Expr
    order: int


def orthant_mean(
    f: sp.Expr, variables: Sequence[sp.Symbol], mean: Sequence[sp.Expr], covariance: sp.Matrix
) -> sp.Expr:
    """E f. Raises NoClosedForm unless each term has at most two steps, both at the mean."""
    variances = {x: Magnitude(x.name, nonnegative=True) for x in covariance.diagonal() if x.is_Symbol}
    variances = {x: size for x, size in variances.items() if not x.is_nonnegative}
    # The variables are set apart from those of any enclosing expectation.
    fresh = [sp.Dummy(real=True) for _ in variables]
    f = f.xreplace(dict(zip(variables, fresh, strict=True)))
    problem = sp.Tuple(f, sp.Tuple(*mean), sp.ImmutableMatrix(covariance)).xreplace(variances)
    value = by_cases(lambda given, case: _Vector(fresh, given[1], given[2], case).mean_of(given[0]), problem)
    return value.xreplace({size: x for x, size in variances.items()})


class _Vector:
    """A normal vector, within one case of the parameters' signs."""

    def __init__(
        self, variables: Sequence[sp.Symbol], mean: Sequence[sp.Expr], covariance: sp.Matrix, case: Case
    ) -> None:
        self.variables, self.mean, self.covariance, self.case = variables, mean, covariance, case
        self.edges: dict[Edge, sp.Symbol] = {}

    def mean_of(self, f: sp.Expr) -> sp.Expr:
        f = self._polynomial(f)
        edges = {symbol: edge for edge, symbol in self.edges.items()}
        totals: dict[tuple[sp.Expr, ...], sp.Expr] = defaultdict(lambda: sp.S.Zero)
        for term in sp.Add.make_args(multiply_out(f)):
            constant, varying = split_constant(term, *self.variables, *edges)
            powers = varying.as_powers_dict()
            present = []
            for symbol, edge in edges.items():
                power = int(powers.get(symbol, 0))
                present += [edge] * (power % 2 if edge.noise == 0 and edge.order == 0 else power)
            degrees = tuple(int(powers.get(x, 0)) for x in self.variables)
            if len(present) > 2 or sum(degrees) > MAX_DEGREE:
                raise NoClosedForm
            spread = self._moments([edge.form for edge in present])[1]
            spread += sp.diag(*(edge.noise for edge in present))
            pair = (spread[0, 0], spread[1, 1], spread[0, 1]) if len(present) == 2 else ()
            hard = all(edge.noise == 0 for edge in present)
            totals[(*pair, hard) if pair else ()] += constant * self._stein(degrees, present, spread)
        plain = totals.pop((), sp.S.Zero)
        if len(totals) == 1:
            ((pair, total),) = totals.items()
            return _in_correlation(total + plain, *pair)
        return sp.Add(tidy(plain), *(_in_correlation(total, *pair) for pair, total in totals.items()))

    def _moments(self, forms: Sequence[sp.Expr]) -> tuple[list[sp.Expr], sp.Matrix]:
        return moments(forms, self.variables, self.mean, self.covariance)

    def _polynomial(self, f: sp.Expr) -> sp.Expr:
        """f as a polynomial in the variables and in symbols for the edges."""
        if f.is_Atom or f.free_symbols.isdisjoint(self.variables):
            return f
        if f.is_Add or f.is_Mul or (f.is_Pow and f.exp.is_Integer and f.exp > 0):
            return f.func(*map(self._polynomial, f.args))
        x, zero = f.args[0], sp.S.Zero
        if isinstance(f, sp.Max | sp.Min) and len(f.args) == 2:
            gap, way = f.args[1] - x, 1 if isinstance(f, sp.Max) else -1
            return x + gap * (1 + way * self._edge(gap, zero, 0)) / 2
        if isinstance(f, sp.Abs | sp.sign):
            return (x if isinstance(f, sp.Abs) else 1) * self._edge(x, zero, 0)
        if isinstance(f, sp.Heaviside) and f.args[1] == sp.S.Half:
            return (1 + self._edge(x, zero, 0)) / 2
        if isinstance(f, sp.DiracDelta):
            return self._edge(x, zero, 1 + int(sum(f.args[1:]))) / 2
        if f.func in SIGMOIDS:
            level, height, rate = SIGMOIDS[f.func]
            return level + height * self._edge(x, 1 / rate**2, 0)
        if isinstance(f, sp.exp):
            rate, square = split_constant(factored(-x), *self.variables)
            if square.is_Pow and square.exp == 2 and rate.is_nonnegative:
                return sp.sqrt(sp.pi / 2) * self._edge(root(2 * rate) * square.base, sp.S.One, 1)
        raise NoClosedForm

    def _edge(self, form: sp.Expr, noise: sp.Expr, order: int) -> sp.Expr:
        if may_be_complex(form) or not form.is_polynomial(*self.variables):
            raise NoClosedForm
        if any(form.diff(x).has(*self.variables) for x in self.variables):
            raise NoClosedForm
        (centre,), (variance,) = self._moments([form])
        if centre != 0:
            raise NoClosedForm
        weight = sp.S.One
        if noise == 0:
            if self.case.vanishes(variance):
                if order:
                    raise DivergenceError(f"The expectation diverges: DiracDelta({form}) is taken at 0.")
                return sp.S.Zero
            scale, form = split_constant(sp.factor_terms(form), *self.variables)
            weight = self.case.sign(scale) / scale**order
        return weight * self.edges.setdefault(Edge(form, noise, order), sp.Dummy())

    def _stein(self, degrees: tuple[int, ...], edges: Sequence[Edge], spread: sp.Matrix) -> sp.Expr:
        """E xᵢ·g = meanᵢ·E g + Σⱼ covarianceᵢⱼ·E ∂ⱼg, until no power is left."""
        size = len(degrees)
        joint = self._moments([*self.variables, *(edge.form for edge in edges)])[1]

        @cache
        def mean(index: tuple[int, ...]) -> sp.Expr:
            """The index holds the powers of the variables, then the orders of the edges."""
            i = next((i for i in range(size) if index[i]), None)
            if i is None:
                return _at_centre(index[size:], spread)
            lower = _moved(index, i, -1)
            total = self.mean[i] * mean(lower) if self.mean[i] != 0 else sp.S.Zero
            for j, power in enumerate(lower):
                if joint[i, j] != 0 and j >= size:
                    total += joint[i, j] * mean(_moved(lower, j, 1))
                elif joint[i, j] != 0 and power:
                    total += joint[i, j] * power * mean(_moved(lower, j, -1))
            return multiply_out(total)

        return mean((*degrees, *(edge.order for edge in edges)))


def _moved(index: tuple[int, ...], place: int, step: int) -> tuple[int, ...]:
    return (*index[:place], index[place] + step, *index[place + 1 :])


def _at_centre(orders: tuple[int, ...], spread: sp.Matrix) -> sp.Expr:
    """E Π sign⁽ᵏ⁾(Xᵢ), for at most two centred normals of covariance `spread`."""
    if sum(orders) % 2 != len(orders) % 2:
        return sp.S.Zero
    if not orders:
        return sp.S.One
    if len(orders) == 1:
        n = orders[0] // 2
        return sp.sqrt(2 / sp.pi) * sp.factorial2(2 * n - 1) / (-spread[0, 0]) ** n / sp.sqrt(spread[0, 0])
    if orders == (0, 0):
        # Price's theorem: the derivative in the correlation is 4 times the density at 0.
        return 2 * ANGLE / sp.pi
    first = 0 if orders[0] else 1
    unit = _unit_pair(orders[first], orders[1 - first])
    return unit(spread[first, first], spread[0, 1])


@cache
def _unit_pair(k: int, n: int) -> sp.Lambda:
    """The derivatives in the means x and y of E sign′(X)·sign(Y), by the variance of X and the covariance."""
    x, y, c = sp.symbols("x y c", real=True, cls=sp.Dummy)
    p = sp.Dummy(positive=True)
    given = sp.erf((p * y - c * x) / (sp.sqrt(2 * p) * AREA))
    value = sp.sqrt(2 / (sp.pi * p)) * sp.exp(-(x**2) / (2 * p)) * given
    return sp.Lambda((p, c), sp.expand(value.diff(y, n).subs(y, 0).diff(x, k - 1).subs(x, 0)))


def _in_correlation(total: sp.Expr, p: sp.Expr, q: sp.Expr, c: sp.Expr, hard: bool) -> sp.Expr:
    """Write out ANGLE and AREA. The poles at correlation ±1 cancel, unless the mean has them too."""
    determinant = factored(p * q - c**2)
    if determinant == 0:
        raise NoClosedForm
    parts: dict[sp.Expr, sp.Expr] = defaultdict(lambda: sp.S.Zero)
    for term in sp.Add.make_args(multiply_out(total)):
        constant, varying = split_constant(term, ANGLE, AREA)
        if varying.has(AREA):
            constant, varying = constant * determinant ** ((varying.as_base_exp()[1] - 1) / 2), AREA
        parts[varying] += constant
    correlation = factored(c / sp.sqrt(factored(p)) / sp.sqrt(factored(q)))
    if hard and not correlation.is_number and sp.count_ops(correlation) > 1:
        correlation = sp.Max(-1, sp.Min(1, correlation))  # Rounding can push it past ±1.
    slope, rest, angle = tidy(parts[ANGLE]), tidy(parts[sp.S.One]), sp.asin(correlation)
    for way in (1, -1):
        if rest != 0 and tidy(rest - way * slope * sp.pi / 2) == 0:
            slope, rest, angle = way * slope, sp.S.Zero, sp.acos(-way * correlation)
    weight, area = factored(parts[AREA]), root(determinant, signed=False, clamped=hard)
    for radical in sp.Mul.make_args(area):
        if radical.is_Pow and radical.exp == sp.S.Half and radical.base.is_Add:
            for _ in range(sum(x.is_Pow and x.exp.is_negative for x in sp.Mul.make_args(weight))):
                other = factored(weight * radical.base)
                if sp.count_ops(sp.denom(other)) < sp.count_ops(sp.denom(weight)):
                    weight, area = other, area / radical.base
    return rest + slope * angle + weight * area
