"""A sum that cancels as one of its parts vanishes, as a polynomial there."""

from collections.abc import Iterator
from fractions import Fraction
from itertools import chain
from math import gcd
from typing import Any

import sympy as sp

from resolvent.derive.backends.laurent import ORDER, Expansion, NoSeriesError, T, U, series_precision
from resolvent.derive.language.forms import at_zeros, defined_where, factored, is_undefined

_RADII = [sp.Rational(1, 2**k) for k in range(-1, 6)]
_MOST_TERMS = 18


def _scales(total: sp.Expr) -> Iterator[tuple[sp.Expr, sp.Expr]]:
    """Each small quantity that the sum depends on alone, and the sum in it."""
    arguments = [call.args[0] for call in sp.ordered(total.atoms(sp.Function))]
    bases = [power.base for power in sp.ordered(total.atoms(sp.Pow))]
    parts = dict.fromkeys(chain(sp.ordered(total.free_symbols), arguments, bases))
    x = min(total.free_symbols, key=sp.default_sort_key)
    for scale in dict.fromkeys(s for part in parts for s in (part, 1 / part, part - 1)):
        if not (scale.has(x) and scale.is_rational_function() and scale.free_symbols == total.free_symbols):
            continue
        t = T if scale.is_nonnegative else U
        line = sp.Poly(sp.numer(sp.together(scale - t)), x)
        if line.degree() == 1:
            formula = total.xreplace({x: -line.nth(0) / line.nth(1)})
            formula = formula.replace(lambda node: node.is_Add and node.is_rational_function(), sp.cancel)
            if formula.free_symbols == {t}:
                yield scale, formula
                if any(x.base == t and x.exp.is_Rational and x.exp.q == 2 for x in formula.atoms(sp.Pow)):
                    yield sp.sqrt(scale), formula.xreplace({t: T**2})


def _number(ball: Any) -> sp.Expr:
    mantissa, exponent = map(int, ball.mid().man_exp())
    exact = mantissa * Fraction(2) ** exponent
    near = exact.limit_denominator(10**30)
    return sp.Rational(near if abs(near - exact) * 10**90 <= abs(exact) else float(exact))


def _expansions(total: sp.Expr) -> Iterator[tuple[sp.Expr, sp.Expr, int, list[sp.Expr]]]:
    for scale, formula in _scales(total):
        expand = Expansion()
        try:
            with series_precision():
                series = expand(formula)
        except (NoSeriesError, ValueError, ZeroDivisionError):
            continue
        if expand.cancels and len(series.terms) > ORDER // 2 and all(abs(c) < 1e200 for c in series.terms):
            yield scale, formula, series.lowest, [*map(_number, series.terms)]


def near_zero(total: sp.Expr) -> Iterator[tuple[sp.Expr, sp.Expr]]:
    """Margins, each with a polynomial that is within a rounding of the sum where the margin is positive."""
    for scale, formula, lowest, terms in _expansions(total):
        step = gcd(*(n for n, c in enumerate(terms) if c)) or 1
        sizes = [abs(float(c)) for c in terms]
        at_zero = at_zeros(formula.xreplace({T: sp.S.Zero, U: sp.S.Zero}))
        for radius in _RADII:
            count = max(n for n, c in enumerate(sizes) if c * float(radius) ** n > sizes[0] / 2**56) + 1
            if count > min(_MOST_TERMS * step, len(terms) - 8):
                continue
            polynomial = sp.S.Zero
            for c in reversed(terms[:count:step]):
                polynomial = c + scale**step * polynomial
            near = scale**lowest * polynomial
            if is_undefined(at_zero) and lowest >= 0 and not sp.numer(factored(scale)).is_nonzero:
                near = defined_where(near, sp.Ne(scale, 0))
            yield radius - abs(scale), near
