"""Whether a mean exists under a law with tails heavier than normal, from the integrand's leading terms.

Quadrature cannot tell: with many degrees of freedom, exp(x) overtakes the density only where no node lies.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache, reduce
from typing import NamedTuple

import sympy as sp
from sympy.core.function import AppliedUndef

from resolvent.derive.calculus.expectations.cases import Case, by_cases
from resolvent.derive.calculus.expectations.growth import EXPONENTIAL, LIPSCHITZ, growth
from resolvent.derive.language import records
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.expectation import Expectation, outer_means
from resolvent.derive.language.forms import NoClosedForm, may_be_complex, multiply_out
from resolvent.derive.language.functions import log1p, loggamma, polygamma, unfold
from resolvent.derive.language.validity import Condition

# The distance from the origin, which tends to infinity.
_T = sp.Dummy("t", positive=True)
# The logarithm of a size, as the coefficients of t^d for each d > 0, of log t and of log log t.
Order = dict[sp.Expr, sp.Expr]
_POWER, _LOG = sp.S.Zero, sp.S.NegativeOne
# Functions that are no larger than a power of their argument, away from their poles.
_SLOW = (sp.log, log1p, sp.asinh, loggamma, polygamma, sp.re, sp.im)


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
            is_spent = isinstance(f, sp.DiracDelta) and sign(parts[0])
            return sp.S.Zero if is_spent else records.by_sign(f.func, parts, sign)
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
        if way < 0 and value == 0 and isinstance(f, records.SMOOTH):
            slope = f.func(x := sp.Dummy(real=True)).diff(x).subs(x, 0)
            return _Lead(slope * limit, order)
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

    def is_exponential_at_most(self, f: sp.Expr) -> bool:
        """True if some exp(c·t) is known to bound f, poles apart. It needs no leading term of the whole."""
        with suppress(NoClosedForm):
            return self.top({key: value for key, value in self.lead(f).order.items() if key > 1})[1] <= 0
        if isinstance(f, Expectation):
            # The mean of exp(z·t) over z is not exponential in t.
            rates = sp.Tuple(*(x.args[0].diff(_T) for x in f.atoms(*records.EXPONENTIALS)))
            inner = _Tail(self.case, self.inner | set(f.variables))
            return not rates.has(*f.variables) and inner.is_exponential_at_most(f.integrand)
        if f.is_Pow and not f.exp.has(_T):
            falls_fast = f.base.has(sp.exp, sp.erf, sp.erfc) or growth(f.base, _T) is None
            return self.is_exponential_at_most(f.base) and (f.exp.is_positive or not falls_fast)
        if f.is_Add or f.is_Mul or f.is_Piecewise or isinstance(f, (*LIPSCHITZ, *_SLOW)):
            return all(self.is_exponential_at_most(x.expr if f.is_Piecewise else x) for x in f.args)
        if f.is_Pow or isinstance(f, records.EXPONENTIALS):
            arguments = [f.exp * sp.log(f.base) / _T if f.is_Pow else f.args[0] / _T]
        else:
            arguments = [x for x in f.args if isinstance(x, sp.Expr)]
        with suppress(NoClosedForm):
            return isinstance(f, sp.DiracDelta) or all(
                self.top(self.lead(x).order)[1] <= 0 for x in arguments
            )
        return False


def _exponential_margin(f: sp.Basic, case: Case) -> sp.Expr:
    """1 where some exponential is known to bound f at +∞, and otherwise 0."""
    tail = _Tail(case)
    return sp.S.One if tail.is_exponential_at_most(tail.unkinked(f)) else sp.S.Zero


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
    f, found = unfold(node.integrand, primitives=True), []
    diverges = f"{node} diverges: its integrand grows too fast for the tails of the law"
    bound = f"any {'power' if tails.rate == 0 else 'exponential'} of {x}"
    unknown = f"Cannot tell whether {node} exists: the integrand may grow faster than {bound}"
    for side in (1, -1):
        far = f.xreplace({x: side * _T})
        try:
            found.append(Condition(by_cases(_margin, sp.Tuple(far, *tails)), sp.Gt, diverges))
        except NoClosedForm:
            margin = sp.S.Zero
            if tails.rate != 0:  # The closed form or the quadrature sees an exponential that diverges.
                with suppress(NoClosedForm):
                    margin = by_cases(_exponential_margin, far)
            if margin == 0:
                raise InputError(f"{unknown}.") from None
            found.append(Condition(margin, sp.Gt, unknown))
    return tuple(c for c in dict.fromkeys(found) if not c.margin.is_positive)


def _coefficients(f: sp.Basic, x: sp.Symbol) -> set[sp.Expr]:
    """The factors free of x on whose vanishing some part of f grows more slowly."""
    if not f.has(x):
        return set()
    if isinstance(f, sp.Expr) and f.is_polynomial(x):
        return {sp.Poly(f, x).LC()}
    terms = (term.as_independent(x, as_Add=False) for term in f.args if f.is_Add and term.has(x))
    sums = sp.sift(terms, lambda pair: pair[1]).values()
    own = {f.as_independent(x)[0]} if f.is_Mul else {sp.Add(*(c for c, _ in pairs)) for pairs in sums}
    return own.union(*(_coefficients(part, x) for part in f.args))


def derivative_conditions(node: Expectation, moved: Sequence[frozenset[sp.Symbol]]) -> list[Condition]:
    """The conditions for derivatives under a mean with power tails. Each moves one set of symbols.

    Where a coefficient of x passes through 0, the differentiated integrand degenerates and says nothing of
    the points nearby: E cos(t·x) is exp(-|t|) under Cauchy's law. A power of x must then dominate it.
    """
    x, tails = sp.Dummy(real=True), node.law.tails
    if tails is None or tails.rate != 0 or node.has(AppliedUndef):
        return []
    f, moving = unfold(node.integrand).xreplace({node.variables[0]: x}), frozenset[sp.Symbol]().union(*moved)
    scales = [c for c in sp.ordered(_coefficients(f, x)) if c.free_symbols & moving and not c.is_nonzero]
    if not scales:
        return []
    # With the law held still, the derivative of a mean is the mean of the derivative, jumps included.
    slope, powers = Expectation(f, x, node.law.func(sp.Dummy(positive=True))), []
    for symbols in reversed(moved):
        slope = sp.Add(*(sp.Dummy(real=True) * slope.diff(s) for s in symbols))
        powers += [
            growth(mean.integrand.replace(sp.DiracDelta, lambda *_: sp.Dummy(real=True)), mean.variables[0])
            for mean in outer_means(slope)
        ]
    is_bounded = None not in powers and EXPONENTIAL not in powers
    room = sp.Max(tails.power - 1 - sp.Max(0, *powers), 0) if is_bounded else sp.S.Zero
    breach = f"the tails of the law are too heavy to differentiate {node} where"
    return [Condition(sp.Abs(c) + room, sp.Gt, f"{breach} {c} = 0") for c in scales]
