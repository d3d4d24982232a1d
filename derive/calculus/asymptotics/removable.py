"""The limit at a removable singularity: one finite value, however the singularity is reached."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import sympy as sp
from sympy.core.evalf import PrecisionExhausted

from resolvent.derive.calculus.asymptotics.expansion import Expansion, Reduce, deepened
from resolvent.derive.calculus.asymptotics.series import T
from resolvent.derive.calculus.asymptotics.signs import Need, NoExpansionError, is_zero
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.substitution import settle

MAX_CASES = 12

# Values of the parameters. A mean may have one too, to try another sign than was guessed for it.
Parameters = Mapping[sp.Expr, sp.Expr]


def _sampled(mean: Expectation) -> sp.Expr:
    """The integrand at one generic point of (0, 1) for each variable."""
    point = {z: sp.Rational(sp.prime(18 + k), 127) for k, z in enumerate(mean.variables)}
    return settle(mean.integrand, point)


class _Reference(NamedTuple):
    """Signs by SymPy's numerics. Quadrature needs these limits, so a mean is guessed from its integrand."""

    values: Parameters

    def settle(self, expression: sp.Expr) -> sp.Expr:
        return settle(expression, self.values)

    def sign(self, expression: sp.Expr) -> int | None:
        expression = expression.xreplace({y: value for y, value in self.values.items() if not y.is_Symbol})
        exact = self.settle(expression.replace(lambda node: isinstance(node, Expectation), _sampled))
        try:
            number = exact.evalf(15, maxn=150, strict=True)
        except PrecisionExhausted:
            return 0
        return int(sp.sign(number)) if number.is_Number and number.is_finite else None


def _is_real(expansion: Expansion, formula: sp.Expr) -> bool:
    """Whether each logarithm and root is of a nonnegative number for small t."""
    roots = (p for p in formula.atoms(sp.Pow) if not p.exp.is_integer)
    bases = sorted({node.args[0] for node in (*roots, *formula.atoms(sp.log))}, key=sp.count_ops)
    return all(expansion.side(expansion(base)) >= 0 for base in bases if base.has(T))


def _agreed(ways: Sequence[Sequence[sp.Expr]], expansion: Expansion) -> tuple[sp.Expr, list[Need]]:
    limits: list[sp.Expr] = []
    for sides in ways:
        real = [side for side in sides if not side.has(sp.I) and _is_real(expansion, side)]
        if not real:
            raise NoExpansionError
        limits += map(expansion.limit, real)
    first = limits[0]
    is_one = not any(x.is_infinite for x in limits) and all(is_zero(x - first) for x in limits)
    return first if is_one else sp.nan, list(expansion.signs.needs)


def _beyond(need: Need, point: Parameters) -> Iterator[Parameters]:
    """Points at which the formula of a need is 0, and points on either side of them."""
    for y in (*sp.ordered(need.formula.free_symbols), *sp.ordered(need.formula.atoms(Expectation))):
        u = y if y.is_Symbol else sp.Dummy(real=True)
        line = sp.numer(sp.together(need.formula.xreplace({**point, y: u})))
        roots = sp.Poly(line, u).ground_roots() if line.is_polynomial(u) and line.has(u) else [sp.S.Zero]
        for value in (root + sp.Rational(k, 7) for root in roots for k in (0, -1, 1)):
            if sp.Eq(y, value) is not sp.false:
                yield {**point, y: value}


def _generic(y: sp.Symbol, index: int) -> sp.Expr:
    size = sp.prime(index + 3) if y.is_integer else sp.Rational(sp.prime(index + 30), 83)
    return sp.S(-size if y.is_nonpositive else size)


def _is_settled(where: sp.Basic, point: Parameters) -> bool:
    try:
        return where.xreplace(point) is sp.true
    except TypeError:  # A pole of the condition, which SymPy cannot compare with 0.
        return True


def common_limit(ways: Sequence[Sequence[sp.Expr]], reduce: Reduce, search: bool) -> sp.Expr:
    """The limit as T falls to 0, in cases over the parameters. It is NaN unless all the ways agree.

    A way is a formula for each side of the singularity, and only its real sides count. If there is no limit
    at the first values of the parameters that are tried, others are tried only with `search`.
    """
    whole = sp.Tuple(*(side for sides in ways for side in sides))
    if whole.has(sp.nan, sp.zoo):
        return sp.nan
    # A limit that asks for no sign of a real parameter holds for its complex values too.
    unreal = [y for y in sp.ordered(whole.free_symbols) if not y.is_real]
    is_holomorphic = not whole.has(sp.Abs, sp.re, sp.im, sp.arg, sp.conjugate, sp.sign)
    twins = {y: sp.Dummy(real=True) for y in unreal} if is_holomorphic else {}
    if is_holomorphic and not any(node.has(T) for node in whole.atoms(sp.log)) and whole.has(sp.I):
        twins[sp.I] = sp.Dummy(real=True)
    ways = [[side.xreplace(twins) for side in sides] for sides in ways]
    symbols = sp.ordered(whole.xreplace(twins).free_symbols - {T})
    points: list[Parameters] = [{y: _generic(y, index) for index, y in enumerate(symbols)}]
    cases: list[tuple[sp.Expr, sp.Basic]] = []
    for point in points:
        if len(cases) >= MAX_CASES or any(_is_settled(where, point) for _, where in cases):
            continue
        found = deepened(partial(_agreed, ways), _Reference(point), reduce, 8)
        if found is None or any(">" in n.relation and n.formula.has(*twins.values()) for n in found[1]):
            continue
        limit, needs = found
        cases.append((limit, sp.And(*(sp.Rel(need.formula, 0, need.relation) for need in needs))))
        if search or limit is not sp.nan:
            points += (other for need in needs for other in _beyond(need, point))
    finite = [case for case in cases if case[0] is not sp.nan]
    return sp.Piecewise(*finite, (sp.nan, True)).xreplace({twin: y for y, twin in twins.items()})
