"""Laurent series of a formula in one variable, in balls: T is positive, and U real."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import sympy as sp
from flint import arb, arb_series, ctx

from resolvent.derive.language.expectation import Expectation, outer_means
from resolvent.derive.language.functions import Defined
from resolvent.derive.language.laws import StandardNormal

ORDER = 128
_BITS = 1024
T, U = sp.Dummy("t", positive=True), sp.Dummy("u", real=True)
_METHODS = (sp.exp, sp.log, sp.sin, sp.cos, sp.tan, sp.atan, sp.asin, sp.acos, sp.erf, sp.erfc)


class NoSeriesError(Exception):
    """The formula is not analytic at 0, or not known to be."""


@dataclass(frozen=True)
class _Laurent:
    """t**lowest · Σ terms[n]·tⁿ, known as far as the terms go. The first term is not 0."""

    lowest: int
    terms: list[Any]

    def series(self, lowest: int = 0) -> Any:
        """Divided by t**lowest."""
        if self.lowest < lowest:
            raise NoSeriesError
        terms = [0] * (self.lowest - lowest) + self.terms
        return arb_series(terms, prec=len(terms))


def _laurent(series: Any, lowest: int = 0) -> _Laurent:
    terms = series.coeffs()
    terms += [arb(0)] * (series.prec - len(terms))
    if not all(c.rel_accuracy_bits() > 80 or abs(c) < 1e-60 for c in terms):
        raise NoSeriesError
    terms = [arb(0) if c.contains(0) else c for c in terms]
    first = next((n for n, c in enumerate(terms) if not c.is_zero()), None)
    if first is None:
        raise NoSeriesError
    return _Laurent(lowest + first, terms[first:])


class Expansion:
    """Expands formulas in one variable, and notes whether any sum lost its leading order."""

    def __init__(self) -> None:
        self.cancels = False
        self._known: dict[sp.Expr, _Laurent] = {}

    def __call__(self, node: sp.Expr) -> _Laurent:
        if node not in self._known:
            self._known[node] = self._expanded(node)
        return self._known[node]

    def _expanded(self, node: sp.Expr) -> _Laurent:
        if node in (T, U):
            return _laurent(arb_series([1], prec=ORDER), 1)
        if node.is_Rational or node in (sp.pi, sp.E):
            value = arb(node.p) / node.q if node.is_Rational else arb.pi() if node is sp.pi else arb(1).exp()
            return _laurent(arb_series([value], prec=ORDER))
        if node.is_Add:
            return self._sum([self(term) for term in node.args])
        if node.is_Mul:
            return _product([self(factor) for factor in node.args])
        if node.is_Pow and node.exp.is_Rational:
            base = self(node.base)
            lowest, unit = base.lowest * node.exp, base.series(base.lowest)
            if node.exp.is_Integer:
                return _laurent((unit if node.exp > 0 else 1 / unit) ** abs(node.exp.p), int(lowest))
            if lowest.is_Integer and base.terms[0] > 0 and not (base.lowest and node.has(U)):
                return _laurent((unit.log() * node.exp.p / node.exp.q).exp(), int(lowest))
        if isinstance(node, Expectation):
            return self._mean(node)
        if isinstance(node, Defined):
            return self._quietly(node, node.definition())
        if isinstance(node, sp.tanh | sp.sinh | sp.cosh | sp.sech):
            return self._quietly(node, node.func(U).rewrite(sp.exp).xreplace({U: node.args[0]}))
        if isinstance(node, _METHODS):
            argument = self(node.args[0]).series()
            # A series at 0 says nothing of a step or a peak that is far from there.
            if node.has(U) and not abs(argument[0]) < 4:
                raise NoSeriesError
            return _laurent(getattr(argument, type(node).__name__)())
        raise NoSeriesError

    def _quietly(self, call: sp.Expr, definition: sp.Expr) -> _Laurent:
        """What cancels in a function's definition does not cancel in its float64 version."""
        self(call.args[0])
        before, result = self.cancels, self(definition)
        self.cancels = before
        return result

    def _sum(self, terms: list[_Laurent]) -> _Laurent:
        if not terms:
            raise NoSeriesError
        lowest = min(term.lowest for term in terms)
        total = _laurent(sum((term.series(lowest) for term in terms[1:]), terms[0].series(lowest)), lowest)
        self.cancels |= total.lowest > lowest
        return total

    def _mean(self, node: Expectation) -> _Laurent:
        """With u = tz the integrand is a sum of terms c(t)·g(u), and E uⁿ = (n - 1)!!·tⁿ for even n."""
        if not isinstance(node.law, StandardNormal) or len(node.variables) != 1:
            raise NoSeriesError
        [z] = node.variables
        means = {inner: sp.Dummy() for inner in outer_means(node.integrand)}
        if any(z in inner.free_symbols for inner in means):
            raise NoSeriesError
        integrand = node.integrand.xreplace(means).xreplace({z: U / T})
        calls = {call: sp.Dummy() for call in integrand.atoms(sp.Function)}
        terms = []
        for term in sp.Add.make_args(sp.expand(integrand.xreplace(calls))):
            c, g = term.xreplace({d: call for call, d in calls.items()}).as_independent(U, as_Add=False)
            if g.free_symbols - {U}:
                raise NoSeriesError
            series, moment, moments = self(g).series(), arb(1), []
            for n in range(series.prec):
                moments.append(arb(0) if n % 2 else series[n] * moment)
                moment *= n if n % 2 else 1
            if not all(m.is_zero() for m in moments):
                factor = self(c.xreplace({d: inner for inner, d in means.items()}))
                terms.append(_product([factor, _laurent(arb_series(moments, prec=len(moments)))]))
        return self._sum(terms)


def _product(factors: list[_Laurent]) -> _Laurent:
    product = factors[0].series(factors[0].lowest)
    for factor in factors[1:]:
        product *= factor.series(factor.lowest)
    return _laurent(product, sum(factor.lowest for factor in factors))


@contextmanager
def series_precision() -> Iterator[None]:
    """Within the block, arb works to the order and with the bits that an Expansion needs."""
    before = ctx.prec, ctx.cap
    ctx.prec, ctx.cap = _BITS, ORDER
    try:
        yield
    finally:
        ctx.prec, ctx.cap = before
