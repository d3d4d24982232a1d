"""Formulas expanded as t falls to 0, with the conditions on the other parameters under which that is right.

This is Gruntz's method (On Computing Limits in a Symbolic Manipulation System, 1996). A formula is expanded
in powers of its fastest exponential ω, or else of t. The coefficients vary more slowly, and are expanded in
turn.
"""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from functools import lru_cache
from typing import Any, TypeVar

import sympy as sp
from sympy.polys.polyerrors import BasePolynomialError

from resolvent.derive.calculus.asymptotics.series import LOG, Series, T, constant
from resolvent.derive.calculus.asymptotics.signs import (
    NoExpansionError,
    ReferencePoint,
    Signs,
    TooShallowError,
    formula_of,
    is_zero,
    tidy,
)
from resolvent.derive.language import records
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.functions import Defined, unfold
from resolvent.derive.language.laws import StandardNormal
from resolvent.derive.language.steps import Step

DEPTHS = tuple(map(sp.Rational, ("1/8", "1", "2", "3", "5", "8", "13")))
_T = TypeVar("_T")
_Y = sp.Dummy(real=True)
# `reduce_expectations`. It is passed in, since some of its rules take limits.
Reduce = Callable[[sp.Expr, list[Step]], sp.Expr]


class FasterError(NoExpansionError):
    """The exponential of this argument outruns every power of ω."""


@lru_cache(maxsize=256)
def _derivative(f: sp.Expr, y: sp.Symbol, k: int) -> sp.Expr:
    """The k-th derivative over k!."""
    return sp.expand_mul(_derivative(f, y, k - 1).diff(y) / k) if k else f


def _spelled_out(node: sp.Function) -> sp.Expr:
    if isinstance(node, Defined):
        return node.definition()
    if (record := records.BY_CLASS.get(node.func)) is None or record.elementary is None:
        raise NoExpansionError
    return record.elementary(*node.args)


class Expansion:
    """Call it on a formula for the series, to `depth` powers beyond the first.

    Unless `is_fine`, it drops decaying exponentials and knows only rational powers. That is quicker, and
    splits the domain less. It sets `missed` where a fine expansion could do better.
    """

    def __init__(self, signs: Signs, reduce: Reduce, depth: sp.Expr, is_fine: bool = False) -> None:
        self.signs, self.reduce, self.depth = signs, reduce, depth
        self.is_fine, self.missed = is_fine, False
        # The series in t of the symbols that move.
        self.known: dict[sp.Basic, Series] = {T: Series.of({1: 1})}
        # The expansion in powers of t, and log ω.
        self.base, self.log = self, LOG
        self._series: dict[sp.Basic, Series] = {}
        self._dominant: dict[sp.Expr, sp.Expr] = {}

    def moves(self, formula: sp.Basic) -> bool:
        return not formula.free_symbols.isdisjoint([LOG, *self.known])

    def _in_own_scale(self, formula: sp.Expr) -> tuple["Expansion", Series]:
        """The series in the fastest scale. A formula in log t has no t, so t can stand for -1/log t."""
        formula, scale = formula.xreplace({LOG: -1 / T}), self.base
        while True:
            try:
                return scale, scale(formula)
            except FasterError as error:
                (argument,) = error.args
                scale = copy(self.base)
                scale.log, scale._series = -self.side(constant(argument)) * argument, {}

    def limit(self, formula: sp.Expr) -> sp.Expr:
        while self.moves(formula):
            scale, series = self._in_own_scale(formula)
            formula, _ = scale.split(series)
        return formula

    def dominant(self, formula: sp.Expr) -> sp.Expr:
        """The constant factor of the leading term, which gives the sign for small t."""
        if not self.moves(formula):
            return formula
        if formula not in self._dominant:
            scale, series = self._in_own_scale(formula)
            series = scale.pruned(series)
            if not series.terms and series.order is not sp.oo and not is_zero(formula):
                raise TooShallowError
            self._dominant[formula] = self.dominant(next(iter(series.terms.values()), sp.S.Zero))
        return self._dominant[formula]

    def pruned(self, series: Series, below: sp.Expr = sp.oo) -> Series:
        """The series without its leading terms whose coefficients are 0. Powers from `below` on are kept."""
        terms = dict(series.terms)
        for p, c in series.terms.items():
            if p >= below:
                break
            terms[p] = c = tidy(c)
            if self.signs.of(c := self.dominant(c)):
                break
            if c != 0 and not is_zero(c.xreplace(self.signs.roots)):
                self.signs.need(c, "==")
            del terms[p]
        return Series(terms, series.order)

    def leading(self, series: Series, signed: bool = True) -> tuple[sp.Expr, Any, Series]:
        """c, p and r, with the series equal to c·ωᵖ·(1 + r) and c not zero."""
        series = self.pruned(series)
        if not series.terms:
            raise NoExpansionError if series.order is sp.oo else TooShallowError
        (p, c), *rest = series.terms.items()
        factor = self.dominant(c)
        self.signs.need(*((self.signs.of(factor) * factor, ">") if signed else (factor, "!=")))
        return c, p, Series(dict(rest), series.order).scaled(1 / c, -p)

    def side(self, series: Series) -> int:
        """The sign for small t."""
        series = self.pruned(series)
        if not series.terms and series.order is sp.oo:
            return 0
        return self.signs.of(self.dominant(self.leading(series)[0]))

    def split(self, series: Series) -> tuple[sp.Expr, Series]:
        """The coefficient of ω⁰ and the rest, or ±∞ if there is a negative power."""
        series = self.pruned(series, sp.S.Zero)
        if series.terms and series.valuation < 0:
            return self.side(series) * sp.oo, series
        if series.order <= 0:
            raise TooShallowError
        start = sp.Add(*(c for p, c in series.terms.items() if not p > 0))
        return tidy(start), Series({p: c for p, c in series.terms.items() if p > 0}, series.order)

    def negligible(self) -> Series | None:
        """The series of a term that decays faster than any power of ω, or None if it must be kept."""
        self.base.missed |= not self.is_fine
        return None if self.is_fine else Series({}, self.depth)

    def __call__(self, node: sp.Basic) -> Series:
        if node not in self._series:
            self._series[node] = self._expanded(node)
        return self._series[node]

    def _expanded(self, node: sp.Basic) -> Series:
        if node in self.known:
            return self.known[node] if self is self.base else constant(node)
        if not self.moves(node):
            if node.has(sp.I, sp.oo, -sp.oo, sp.zoo, sp.nan):
                raise NoExpansionError
            if not node.is_extended_real:
                self.signs.need(sp.Pow(node, 2, evaluate=False), ">=")  # that is, the node is real
            return constant(node)
        if node.is_Add or node.is_Mul:
            total, *rest = map(self, node.args)
            for part in rest:
                total = total + part if node.is_Add else total.times(part, self.depth)
            return total
        if node.is_Pow and node.exp.is_Rational:
            return self._power(self(node.base), node.exp)
        if node.is_Pow:
            self._positive(self(node.base))
            return self._exp(node.exp * sp.log(node.base))
        return self._applied(node)

    def _applied(self, node: sp.Basic) -> Series:
        match node:
            case sp.Piecewise():
                for value, condition in node.args:
                    if self._holds(condition):
                        return self(value)
            case sp.Max() | sp.Min():
                best, *others = map(self, node.args)
                for part in others:
                    gap = self.pruned(best - part)
                    way = self.side(gap) * (1 if node.func is sp.Max else -1) if gap.terms else 0
                    best = best if way > 0 else part if way < 0 else part + gap
                return best
            case sp.exp():
                return self._exp(node.args[0])
            case sp.log():
                c, p, rest = self._positive(self(node.args[0]))
                start = sp.log(c) + formula_of(p) * self.log
                return rest.into(lambda k: -sp.Rational((-1) ** k, k) if k else start, self.depth)
            case sp.Abs():
                series = self.pruned(self(node.args[0]))
                return series.scaled(self.side(series)) if series.terms else series
            case Expectation():
                return self._mean(node)
            case sp.Function():
                return self._function(node)
        raise NoExpansionError

    def _vanishes(self, value: sp.Expr) -> bool:
        """Whether a constant is 0. Unlike `side`, this does not split the domain by its sign."""
        if (series := self.pruned(constant(value))).terms:
            self.leading(series, signed=False)
        return not series.terms

    def _holds(self, condition: sp.Basic) -> bool:
        if condition.is_Relational:
            return bool(condition.func(self.side(self(condition.lhs - condition.rhs)), 0))
        if isinstance(condition, sp.And | sp.Or | sp.Not):
            return bool(condition.func(*map(self._holds, condition.args)))
        return bool(condition)

    def _positive(self, series: Series) -> tuple[sp.Expr, Any, Series]:
        if self.side(series) <= 0:
            raise NoExpansionError
        return self.leading(series)

    def _power(self, base: Series, exponent: sp.Rational) -> Series:
        if exponent.is_Integer and 0 < exponent <= 12:
            total = base
            for _ in range(exponent - 1):
                total = total.times(base, self.depth)
            return total
        base = self.pruned(base)
        if not base.terms and base.order is sp.oo and exponent > 0:
            return base
        c, p, rest = self.leading(base, signed=False) if exponent.is_Integer else self._positive(base)
        factor = c**exponent
        # A root of a square brings in an absolute value, whose sign is read. One under a mean has none.
        brought = sorted(factor.atoms(sp.Abs) - c.atoms(sp.Abs), key=sp.default_sort_key)
        factor = factor.xreplace({u: self.side(constant(u.args[0])) * u.args[0] for u in brought})
        return rest.into(lambda k: sp.binomial(exponent, k), self.depth).scaled(factor, p * exponent)

    def _exp(self, argument: sp.Expr) -> Series:
        start, rest = self.split(self(argument))
        if start.is_infinite:
            power = -start
        else:
            power = self.limit(start / self.log) if self.moves(start) else sp.S.Zero
        if power is sp.oo and (small := self.negligible()):
            return small
        if power in (sp.oo, -sp.oo):
            raise FasterError(argument)
        if not power.is_Rational and not self.is_fine:
            self.base.missed = True
            raise TooShallowError
        factor = sp.exp(tidy(start - power * self.log))
        return rest.into(lambda k: 1 / sp.factorial(k), self.depth).scaled(factor, self.signs.exponent(power))

    def _function(self, node: sp.Function) -> Series:
        if isinstance(node, records.STEPS):
            return constant(node.func(self.side(self(node.args[0])), *node.args[1:]))
        record, (*fixed, u) = records.BY_CLASS.get(node.func), node.args
        if record is None or not record.is_holomorphic or any(map(self.moves, fixed)):
            return self(_spelled_out(node))
        if record.has_poles and not (record.branch_points or record.recurrence):
            return self(_spelled_out(node))
        start, rest = self.split(self(u))
        if record.is_periodic:
            if start.is_infinite:
                return Series({}, sp.S.Zero)
        elif (end := self.limit(start)) in (sp.oo, -sp.oo):
            level = record.levels[end is sp.oo]
            if start.is_infinite and level is not None and (small := self.negligible()):
                return constant(sp.S(level)) + small
            if not record.asymptotic or end is -sp.oo:
                form = record.far_out(1 if end is sp.oo else -1, *node.args)
                return self(_spelled_out(node) if form is None else form)
            if start.is_infinite:
                leading, coefficient = record.asymptotic(*node.args)
                return self(sp.S(leading)) + self(1 / u).into(coefficient, self.depth)
        elif record.recurrence and any(map(self._vanishes, record.poles(*fixed, end))):
            return self(record.recurrence(*node.args))
        elif any(self.side(constant(margin)) <= 0 for margin in record.real_on.margins(end)):
            return self(_spelled_out(node))
        # SymPy does not know that expm1(0) is 0.
        taylor = unfold(node.func(*fixed, _Y), primitives=True) if start == 0 else node.func(*fixed, _Y)
        return rest.into(lambda k: _derivative(taylor, _Y, k).xreplace({_Y: start}), self.depth)

    def _inputs(self, node: sp.Basic, variables: Sequence[sp.Symbol]) -> Iterator[sp.Expr]:
        """The moving parts of an integrand, if each derivative in them is bounded by a polynomial."""
        if not node.has(*variables):
            yield from [node] * self.moves(node)
            return
        record = records.BY_CLASS.get(type(node))
        is_tame = (
            record and record.growth in ("bounded", "linear") and (record.is_smooth or not self.moves(node))
        )
        is_power = node.is_Pow and node.exp.is_Integer and node.exp > 0
        if not (node.is_Symbol or node.is_Add or node.is_Mul or is_power or is_tame):
            raise NoExpansionError
        for part in node.args:
            yield from self._inputs(part, variables)

    def _mean(self, node: Expectation) -> Series:
        """The series of a Gaussian mean, by Taylor's theorem under the mean and dominated convergence."""
        if not isinstance(node.law, StandardNormal):
            raise NoExpansionError
        names = {part: sp.Dummy(real=True) for part in self._inputs(node.integrand, node.variables)}
        parts = {y: self.split(self(part)) for part, y in names.items()}
        if any(self.limit(start) in (sp.oo, -sp.oo) for start, _ in parts.values()):
            raise NoExpansionError

        def taylor(f: sp.Expr, left: Sequence[sp.Symbol]) -> Series:
            if not left:
                return constant(unfold(self.reduce(Expectation(f, node.variables, node.law), [])))
            y, (start, rest) = left[0], parts[left[0]]
            return rest.into(
                lambda k: taylor(_derivative(f, y, k).xreplace({y: start}), left[1:]), self.depth
            )

        return taylor(node.integrand.xreplace(names), list(parts))


def deepened(
    attempt: Callable[[Expansion], _T], reference: ReferencePoint, reduce: Reduce, deepest: int
) -> _T | None:
    """The result with the cheapest expansion that is deep enough, if there is one."""
    for depth in (depth for depth in DEPTHS if depth <= deepest):
        for is_fine in (False, True):
            expansion = Expansion(Signs(reference), reduce, depth, is_fine)
            try:
                return attempt(expansion)
            except TooShallowError:
                if not expansion.missed:
                    break
            except (NoExpansionError, BasePolynomialError, NotImplementedError, RecursionError):
                return None
    return None
