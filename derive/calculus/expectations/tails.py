"""Whether a mean exists under a law with tails heavier than normal, from the integrand's leading terms.

Quadrature cannot tell: with many degrees of freedom, exp(x) overtakes the density only where no node lies.
"""

from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache, reduce
from typing import NamedTuple

import sympy as sp
from sympy.core.function import AppliedUndef

from resolvent.derive.calculus.expectations.cases import Case, by_cases
from resolvent.derive.calculus.expectations.growth import EXPONENTIAL, growth
from resolvent.derive.language import records
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.forms import NoClosedForm, may_be_complex, multiply_out
from resolvent.derive.language.functions import unfold
from resolvent.derive.language.validity import Condition

# The distance from the origin, which tends to infinity.
_T = sp.Dummy("t", positive=True)
# The logarithm of a size, as the coefficients of t^d for each d > 0, of log t and of log log t.
Order = dict[sp.Expr, sp.Expr]
_POWER, _LOG = sp.S.Zero, sp.S.NegativeOne


class _Lead(NamedTuple):
    """The function over its size tends to `limit`, which may be 0. With None it only stays bounded."""

    limit: sp.Expr | None
    order: Order


def _combined(terms: Iterable[tuple[sp.Expr, Order]]) -> Order:
    """The order of a product, from each factor's exponent and order."""
    total: Order = {}
    for exponent, order in terms:
        for key, value in order.items():
            total[key] = total.get(key, sp.S.Zero) + exponent * value
    return total


class _Tail:
    """Leading terms in one case of the parameters' signs. Raises NoClosedForm where it finds none."""

    def __init__(self, case: Case, inner: frozenset[sp.Symbol] = frozenset()) -> None:
        # The variables of the means around the formula, on which no case can depend.
        self.case, self.inner = case, inner

    def sign(self, quantity: sp.Expr) -> int:
        if quantity.free_symbols & self.inner and not (quantity.is_positive or quantity.is_negative):
            raise NoClosedForm
        return 0 if quantity.is_zero else self.case.sign(quantity)

    def top(self, order: Order) -> tuple[sp.Expr | None, int]:
        """The fastest term of an order, and whether the size grows, falls or stays."""
        signs = ((key, self.sign(order[key])) for key in sorted(order, reverse=True))
        return next(((key, sign) for key, sign in signs if sign), (None, 0))

    def sharp(self, f: sp.Expr) -> tuple[sp.Expr, Order]:
        """A leading term that does not vanish."""
        limit, order = self.lead(f)
        if limit is None or (
            not self.sign(limit) if limit.free_symbols & self.inner else self.case.vanishes(limit)
        ):
            raise NoClosedForm
        return limit, order

    def unkinked(self, f: sp.Basic) -> sp.Basic:
        """f beyond its last kink, so that soft(t) - t cancels. A kink that cannot be placed stays."""
        if not f.has(_T) or f.is_Atom or isinstance(f, Expectation):
            return f
        parts = [self.unkinked(part) for part in f.args]

        def sign(g: sp.Expr) -> int:
            return self.sign(self.sharp(g)[0] if g.has(_T) else g)

        with suppress(NoClosedForm):
            if isinstance(f, sp.Max | sp.Min):
                way = 1 if isinstance(f, sp.Max) else -1
                return reduce(lambda best, other: best if way * sign(best - other) >= 0 else other, parts)
            if isinstance(f, sp.Abs):
                return sign(parts[0]) * parts[0]
            if isinstance(f, records.STEPS):
                return f.func(sign(parts[0]), *parts[1:])
            if isinstance(f, sp.DiracDelta) and sign(parts[0]):
                return sp.S.Zero
            if isinstance(f, sp.Rel):
                return f.func(sign(parts[0] - parts[1]), 0)
        return f.func(*parts)

    def lead(self, f: sp.Expr) -> _Lead:
        if not f.has(_T):
            return _Lead(f, {})
        try:
            return self._by_rule(f)
        except NoClosedForm:
            if (power := growth(f, _T)) in (None, EXPONENTIAL):
                raise
            return _Lead(None, {_POWER: power})

    def _by_rule(self, f: sp.Expr) -> _Lead:
        if f == _T:
            return _Lead(sp.S.One, {_POWER: sp.S.One})
        if f.is_Add:
            return reduce(self._sum, map(self.lead, sp.Add.make_args(multiply_out(f))))
        if f.is_Mul:
            limits, orders = zip(*map(self.lead, f.args), strict=True)
            return _Lead(None if None in limits else sp.Mul(*limits), _combined((1, x) for x in orders))
        if isinstance(f, sp.exp) or (f.is_Pow and f.exp.has(_T)):
            return self._exponential(f.exp * sp.log(f.base))
        if f.is_Pow:
            limit, order = self.lead(f.base) if f.exp.is_positive else self.sharp(f.base)
            return _Lead(None if limit is None else limit**f.exp, _combined([(f.exp, order)]))
        if isinstance(f, Expectation):
            return self._mean(f)
        if isinstance(f, sp.Piecewise):
            return self._largest([value for value, _ in f.args if value is not sp.nan])
        if isinstance(f, sp.Max | sp.Min | sp.re | sp.im | sp.conjugate):
            return self._largest(f.args)
        if isinstance(f, sp.Abs):
            limit, order = self.lead(f.args[0])
            return _Lead(None if limit is None else abs(limit), order)
        if isinstance(f, sp.sinh | sp.cosh | sp.sech):
            return self.lead(f.rewrite(sp.exp, deep=False))
        if not isinstance(f, sp.Function) or len(f.args) > 1:
            raise NoClosedForm
        return self._function(f)

    def _sum(self, left: _Lead, right: _Lead) -> _Lead:
        if larger := self.top(_combined([(1, left.order), (-1, right.order)]))[1]:
            return left if larger > 0 else right
        return _Lead(
            None if left.limit is None or right.limit is None else left.limit + right.limit, left.order
        )

    def _largest(self, parts: Iterable[sp.Expr]) -> _Lead:
        return _Lead(None, reduce(self._sum, map(self.lead, parts), _Lead(None, {})).order)

    def _exponential(self, exponent: sp.Expr) -> _Lead:
        factors, orders, is_sharp = [], [], True
        for term in sp.Add.make_args(multiply_out(exponent)):
            rate, varying = term.as_independent(_T, as_Add=False)
            base, degree = varying.as_base_exp()
            if base == _T and degree.is_number and degree > 0:
                is_sharp &= not may_be_complex(rate)
                orders.append({degree: sp.re(rate) if may_be_complex(rate) else rate})
                continue
            limit, order = self.lead(term)
            key, way = self.top(order)
            if way <= 0:
                is_sharp &= way < 0 or limit is not None
                factors.append(sp.exp(limit) if limit is not None and way == 0 else sp.S.One)
                continue
            is_sharp = False
            if key == _POWER and order[key].is_number and limit is not None and order.get(_LOG, 0) == 0:
                # The second term covers the lower ones, which are not known.
                orders.append({order[key]: limit, order[key] * 999 / 1000: sp.S.One})
            elif limit is None or self.sign(limit) >= 0:
                raise NoClosedForm
        return _Lead(sp.Mul(*factors) if is_sharp else None, _combined((1, x) for x in orders))

    def _function(self, f: sp.Function) -> _Lead:
        limit, order = self.sharp(u := f.args[0])
        key, way = self.top(order)
        if isinstance(f, sp.log | sp.asinh) and key is not None and (way > 0 or isinstance(f, sp.log)):
            rate = order[key] * (self.sign(limit) if isinstance(f, sp.asinh) else 1)
            return _Lead(rate, {_POWER: key}) if key > 0 else _Lead(rate if key == 0 else None, {_LOG: 1})
        end = limit if way == 0 else sp.S.Zero if way < 0 else self.sign(limit) * sp.oo
        if isinstance(f, sp.erfc) and end is sp.oo:
            return self.lead(sp.exp(-(u**2)) / (sp.sqrt(sp.pi) * u))
        if isinstance(value := f.func(end), sp.AccumBounds) or not value.is_finite:
            raise NoClosedForm
        return _Lead(value, {})

    def _mean(self, node: Expectation) -> _Lead:
        """An inner mean grows as its integrand does. It may fall more slowly, as the inner law does."""
        tail = _Tail(self.case, self.inner | set(node.variables))
        f = tail.unkinked(node.integrand)
        limit, order = tail.lead(f)
        if node.law.has(_T) or sp.Tuple(*order.values()).free_symbols & tail.inner:
            raise NoClosedForm
        if self.top(order)[1] < 0:
            return _Lead(None, {})
        if limit is not None and limit.has(*node.variables):
            is_signed = limit.is_positive or limit.is_negative
            limit = Expectation(limit, node.variables, node.law) if is_signed else None
        return _Lead(limit, order)


def _margin(problem: sp.Basic, case: Case) -> sp.Expr:
    """For the tail at +∞ of f·t^(-power)·exp(-rate·t)."""
    (f, rate, power), tail = problem.args, _Tail(case)
    limit, order = tail.lead(tail.unkinked(f))
    excess = _combined([(1, order), (-1, {sp.S.One: rate, _POWER: power - 1})])
    key, way = tail.top({key: value for key, value in excess.items() if key > 0})
    margin = -excess[_POWER] if key is None else sp.Integer(-way)
    if margin.is_positive:
        return sp.S.One
    if limit is not None and not case.vanishes(limit) and sp.S(order.get(_LOG, 0)).is_nonnegative:
        return margin
    if key is not None:
        raise NoClosedForm
    return sp.S.One  # Only a bound is known, but it is a power. Quadrature sees a power that diverges.


def plainly_converges(node: Expectation) -> bool:
    """Whether the integrand has no singularity, and is below a power that the law's tails can bear."""
    tails, bound = node.law.tails, growth(unfold(node.integrand), node.variables[0])
    if tails is None or bound in (None, EXPONENTIAL) or node.has(AppliedUndef):
        return False
    return bool(bound == 0 or tails.rate != 0 or (tails.power - 1 - bound).is_positive)


@lru_cache(maxsize=1024)
def convergence_conditions(node: Expectation) -> tuple[Condition, ...]:
    """The conditions without which the mean diverges in a tail. Raises InputError if they cannot be found."""
    x, tails = node.variables[0], node.law.tails
    if tails is None or node.has(AppliedUndef) or plainly_converges(node):
        return ()
    f, margins = unfold(node.integrand, primitives=True), []
    for side in (1, -1):
        try:
            margins.append(by_cases(_margin, sp.Tuple(f.xreplace({x: side * _T}), *tails)))
        except NoClosedForm:
            if tails.rate == 0:
                raise InputError(
                    f"Cannot tell whether {node} exists: the integrand may grow faster than any power of {x}."
                ) from None
    breach = f"{node} diverges: its integrand grows too fast for the tails of the law"
    return tuple(Condition(m, sp.Gt, breach) for m in dict.fromkeys(margins) if not m.is_positive)
