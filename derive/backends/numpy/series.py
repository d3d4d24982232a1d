"""Taylor series in a small scale, for formulas whose leading orders cancel there."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from math import gcd
from typing import Any

import sympy as sp
from flint import arb, arb_mat, arb_series, ctx

from resolvent.derive.backends.numpy.layout import bracketed
from resolvent.derive.backends.numpy.printer import Printer
from resolvent.derive.backends.numpy.source import Uses
from resolvent.derive.language.expectation import Expectation, outer_means
from resolvent.derive.language.functions import Defined
from resolvent.derive.language.laws import StandardNormal

_ORDER = 128
_BITS = 1024
_T, _U = sp.Dummy("t", positive=True), sp.Dummy("u", real=True)
_METHODS = (sp.exp, sp.log, sp.sin, sp.cos, sp.tan, sp.atan, sp.asin, sp.acos, sp.erf, sp.erfc)


class _NoSeriesError(Exception):
    """The formula is not analytic at 0, or not known to be."""


@dataclass(frozen=True)
class _Laurent:
    """t**lowest · Σ terms[n]·tⁿ, known as far as the terms go. The first term is not 0."""

    lowest: int
    terms: list[Any]

    def series(self, lowest: int = 0) -> Any:
        """Divided by t**lowest."""
        if self.lowest < lowest:
            raise _NoSeriesError
        terms = [0] * (self.lowest - lowest) + self.terms
        return arb_series(terms, prec=len(terms))


def _laurent(series: Any, lowest: int = 0) -> _Laurent:
    terms = series.coeffs()
    terms += [arb(0)] * (series.prec - len(terms))
    if not all(c.rel_accuracy_bits() > 80 or abs(c) < 1e-60 for c in terms):
        raise _NoSeriesError
    terms = [arb(0) if c.contains(0) else c for c in terms]
    first = next((n for n, c in enumerate(terms) if not c.is_zero()), None)
    if first is None:
        raise _NoSeriesError
    return _Laurent(lowest + first, terms[first:])


class _Expansion:
    """Expands formulas in one variable, and notes whether any sum lost its leading order."""

    def __init__(self) -> None:
        self.cancels = False
        self._known: dict[sp.Expr, _Laurent] = {}

    def __call__(self, node: sp.Expr) -> _Laurent:
        if node not in self._known:
            self._known[node] = self._expanded(node)
        return self._known[node]

    def _expanded(self, node: sp.Expr) -> _Laurent:
        if node in (_T, _U):
            return _laurent(arb_series([1], prec=_ORDER), 1)
        if node.is_Rational or node in (sp.pi, sp.E):
            value = arb(node.p) / node.q if node.is_Rational else arb.pi() if node is sp.pi else arb(1).exp()
            return _laurent(arb_series([value], prec=_ORDER))
        if node.is_Add:
            return self._sum([self(term) for term in node.args])
        if node.is_Mul:
            return _product([self(factor) for factor in node.args])
        if node.is_Pow and node.exp.is_Rational:
            base = self(node.base)
            lowest, unit = base.lowest * node.exp, base.series(base.lowest)
            if node.exp.is_Integer:
                return _laurent((unit if node.exp > 0 else 1 / unit) ** abs(node.exp.p), int(lowest))
            if lowest.is_Integer and base.terms[0] > 0 and not (base.lowest and node.has(_U)):
                return _laurent((unit.log() * node.exp.p / node.exp.q).exp(), int(lowest))
        if isinstance(node, Expectation):
            return self._mean(node)
        if isinstance(node, Defined):
            return self._quietly(node, node.definition())
        if isinstance(node, sp.tanh | sp.sinh | sp.cosh | sp.sech):
            return self._quietly(node, node.func(_U).rewrite(sp.exp).xreplace({_U: node.args[0]}))
        if isinstance(node, _METHODS):
            argument = self(node.args[0]).series()
            # A series at 0 says nothing of a step or a peak that is far from there.
            if node.has(_U) and not abs(argument[0]) < 4:
                raise _NoSeriesError
            return _laurent(getattr(argument, type(node).__name__)())
        raise _NoSeriesError

    def _quietly(self, call: sp.Expr, definition: sp.Expr) -> _Laurent:
        """What cancels in a function's definition does not cancel in its float64 version."""
        self(call.args[0])
        before, result = self.cancels, self(definition)
        self.cancels = before
        return result

    def _sum(self, terms: list[_Laurent]) -> _Laurent:
        if not terms:
            raise _NoSeriesError
        lowest = min(term.lowest for term in terms)
        total = _laurent(sum((term.series(lowest) for term in terms[1:]), terms[0].series(lowest)), lowest)
        self.cancels |= total.lowest > lowest
        return total

    def _mean(self, node: Expectation) -> _Laurent:
        """With u = tz the integrand is a sum of terms c(t)·g(u), and E uⁿ = (n - 1)!!·tⁿ for even n."""
        if not isinstance(node.law, StandardNormal) or len(node.variables) != 1:
            raise _NoSeriesError
        [z] = node.variables
        means = {inner: sp.Dummy() for inner in outer_means(node.integrand)}
        if any(z in inner.free_symbols for inner in means):
            raise _NoSeriesError
        integrand = node.integrand.xreplace(means).xreplace({z: _U / _T})
        calls = {call: sp.Dummy() for call in integrand.atoms(sp.Function)}
        terms = []
        for term in sp.Add.make_args(sp.expand(integrand.xreplace(calls))):
            c, g = term.xreplace({d: call for call, d in calls.items()}).as_independent(_U, as_Add=False)
            if g.free_symbols - {_U}:
                raise _NoSeriesError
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


def _in_one_scale(node: sp.Expr) -> Iterator[tuple[sp.Expr, sp.Expr]]:
    """Each product of powers t of the symbols that the formula depends on alone, and the formula in t."""
    symbols = sorted(node.free_symbols, key=sp.default_sort_key)
    p = symbols[0]
    if len(symbols) == 1 and p.is_real:
        even = node.xreplace({p: -p}) == node
        for scale, value in [(abs(p) if even else p, _T), (sp.sqrt(p), _T**2)]:
            yield scale, node.xreplace({p: value})
        return
    if len(symbols) > 3 or not all(symbol.is_positive for symbol in symbols):
        return
    products = [*node.atoms(sp.Mul), *(a / b for s in node.atoms(sp.Add) for a, b in combinations(s.args, 2))]
    powers = [[product.as_powers_dict().get(s, sp.S.Zero) for s in symbols] for product in products]
    rows = [[sp.S(k) / row[0] for k in row] for row in powers if all(k and sp.S(k).is_Rational for k in row)]
    for row in sorted(set(map(tuple, rows)), key=lambda row: (-rows.count([*row]), row))[:2]:
        rest = sp.Mul(*(s**k for s, k in zip(symbols[1:], row[1:], strict=True)))
        formula = node.xreplace({p: _T / rest})
        if formula.free_symbols != {_T}:
            formula = formula.replace(lambda part: part.is_Add, sp.factor_terms)
        if formula.free_symbols == {_T}:
            for k in (1, -1, 2, -2):
                yield (p * rest) ** sp.Rational(1, k), formula.xreplace({_T: _T**k})


def _pade(c: list[Any], n: int) -> tuple[list[Any], list[Any]]:
    """P and Q of degree n with P/Q = Σ cₖ·xᵏ to order 2n. It reaches further than a divergent series does."""
    matrix = arb_mat([[c[n + i - j] for j in range(n)] for i in range(n)])
    q = [arb(1), *matrix.solve(arb_mat([[-c[n + i + 1]] for i in range(n)])).entries()]
    p = [sum(q[j] * c[k - j] for j in range(k + 1)) for k in range(n + 1)]
    return p, q


def _series_call(node: sp.Expr, printer: Printer) -> sp.Expr | None:
    for scale, formula in _in_one_scale(node):
        expand = _Expansion()
        try:
            series = expand(formula)
        except (_NoSeriesError, ValueError, ZeroDivisionError):
            continue
        step = gcd(*(n for n, c in enumerate(series.terms) if not c.is_zero())) or 1
        terms = series.terms[::step]
        if not expand.cancels or len(terms) < 16:
            continue
        order = min(len(terms) // 2 - 1, 30)
        try:
            exact = [*_pade(terms, order), *_pade(terms, order - 3)]
        except ZeroDivisionError:  # the series is that of a rational function of lower degree
            exact = [terms, [arb(1)], terms[:-4], [arb(1)]]
        if all(c.is_zero() or 1e-300 < abs(float(c)) < 1e300 for part in exact for c in part):
            name = f"_near_zero_{len(printer.series) + 1}"
            pade = [[repr(float(c)).replace("e+", "e") for c in part] for part in exact]
            body, use = bracketed("pade = [", pade, "]"), Uses()
            body.append(
                f"    return {use('_series_or_direct')}(scale, {series.lowest}, {step}, pade, direct)"
            )
            printer.series.append(use.function(name, ["scale", "direct"], body))
            return sp.Function(name, real=True)(scale, node)
    return None


def with_series(expression: sp.Expr, printer: Printer) -> sp.Expr:
    """Back each largest part that depends on one scale, and cancels as that vanishes, with its series.

    Only a guarded module can tell which of the two forms is better at a point.
    """
    if not printer.guarded or printer.complex_valued:
        return expression
    found = {}
    before = ctx.prec, ctx.cap
    ctx.prec, ctx.cap = _BITS, _ORDER
    try:
        walk = sp.preorder_traversal(expression, keys=True)
        for node in walk:
            wanted = (node.is_Add or isinstance(node, Expectation)) and node.free_symbols
            if wanted and node not in found and node.has(sp.Function):
                found[node] = _series_call(node, printer)
            if found.get(node) is not None or isinstance(node, Expectation):
                walk.skip()
    finally:
        ctx.prec, ctx.cap = before
    calls = {node: call for node, call in found.items() if call is not None}
    # Inside an integrand the direct form stays.
    return expression.xreplace({**{e: e for e in outer_means(expression)}, **calls})
