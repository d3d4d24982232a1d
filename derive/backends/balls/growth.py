"""Proved bounds on an integrand far from the origin, read off its expression."""

from collections.abc import Sequence
from functools import reduce
from math import ceil, floor
from typing import Any, NamedTuple

import sympy as sp
from flint import acb, arb
from sympy.logic.boolalg import Boolean

from resolvent.derive.backends.balls.enclosures import Centred, Midpoint
from resolvent.derive.backends.balls.program import Step
from resolvent.derive.language import arithmetic, functions, records
from resolvent.derive.language.arithmetic import (
    HALF,
    INF,
    NAN,
    ONE,
    UNIT,
    ZERO,
    Ball,
    multiply,
    narrowed,
    union,
)
from resolvent.derive.language.expectation import Expectation


class Growth(NamedTuple):
    """For every t ≥ edge the function lies in factor · t^degree · exp(rate · t²), with exact exponents."""

    factor: Ball
    degree: arb = ZERO
    rate: arb = ZERO


_UNKNOWN = Growth(NAN)
# Each is within 1 of the larger of these two multiples of its argument: log cosh below it, the others above.
_RAMPS = {
    functions.softplus: (0, 1),
    functions.mills_gap: (0, 1),
    functions.inverse_mills: (0, -1),
    functions.log_cosh: (1, -1),
}


def _rounded(factor: Ball, degree: arb, rate: arb) -> Growth:
    if degree.is_exact() and rate.is_exact():
        return Growth(factor, degree, rate)
    return Growth(multiply(factor, UNIT), degree.upper(), rate.upper())


def _factor_at(f: Growth, degree: arb, rate: arb, edge: arb) -> Ball:
    """The factor when f is written with exponents that are at least its own."""
    if f.degree == degree and f.rate == rate:
        return f.factor
    largest = edge ** (f.degree - degree) * ((f.rate - rate) * edge**2).exp()
    return multiply(f.factor, union(ZERO, largest.upper()))


def _combined(operation: Any, terms: Sequence[Growth], edge: arb) -> Growth:
    """The growth of an operation that commutes with scaling by a positive number."""
    degree, rate = max(f.degree for f in terms), max(f.rate for f in terms)
    return Growth(reduce(operation, [_factor_at(f, degree, rate, edge) for f in terms]), degree, rate)


def _sum(f: Growth, g: Growth, edge: arb) -> Growth:
    return _combined(arithmetic.add, [f, g], edge)


def _product(f: Growth, g: Growth) -> Growth:
    return _rounded(multiply(f.factor, g.factor), f.degree + g.degree, f.rate + g.rate)


def _is_bounded(f: Growth) -> bool:
    return bool(f.factor.is_zero() or (f.degree <= 0 and f.rate <= 0))


def _exponential(f: Growth, edge: arb) -> Growth:
    if not f.factor.is_finite():
        return _UNKNOWN
    phase = UNIT if type(f.factor) is arb else acb(arb(0, 1), arb(0, 1))
    top = f.factor.real.upper()
    if top <= 0:
        steep = f.degree >= 2 and f.rate >= 0
        return Growth(phase, ZERO, top if steep else ZERO)
    if f.degree > 2 or f.rate > 0:
        return _UNKNOWN
    return Growth(phase, ZERO, (top * edge ** (f.degree - 2)).upper())


def _logarithm(f: Growth, edge: arb) -> Growth:
    if not f.rate.is_zero():
        return _UNKNOWN
    # 0 ≤ log t ≤ t
    return _sum(Growth(arithmetic.log(f.factor)), Growth(f.degree * UNIT, ONE), edge)


def _grown(step: Step, operands: Sequence[Any], edge: arb) -> Any:
    kind, f = step.kind, operands[0]
    if kind is Centred:
        return f
    if kind is Midpoint:
        return _UNKNOWN
    if kind is sp.Add:
        return _sum(f, operands[1], edge)
    if kind is sp.Mul:
        return _product(f, operands[1])
    if kind is sp.Piecewise:
        return _combined(union, operands[::2], edge) if operands[-1] is True else _UNKNOWN
    if issubclass(kind, Boolean):
        return None
    if kind is sp.Pow:
        g = operands[1]
        if g.degree.is_zero() and g.rate.is_zero() and type(g.factor) is arb and g.factor.is_finite():
            return _rounded(arithmetic.power(f.factor, g.factor), f.degree * g.factor, f.rate * g.factor)
        return _exponential(_product(g, _logarithm(f, edge)), edge)
    if kind in (sp.Abs, sp.re, sp.im, sp.conjugate):
        return f._replace(factor=step.operation(f.factor))
    if kind in (sp.Max, sp.Min):
        return _combined(step.operation, operands, edge)
    if kind is not Expectation and all(map(_is_bounded, operands)):
        return Growth(narrowed(step.operation(*(_factor_at(g, ZERO, ZERO, edge) for g in operands))))
    if kind is sp.exp:
        return _exponential(f, edge)
    if kind is functions.expm1:
        return _sum(_exponential(f, edge), Growth(-ONE), edge)
    if kind in (sp.sinh, sp.cosh):
        both = _sum(_exponential(f, edge), _exponential(f._replace(factor=-f.factor), edge), edge)
        return _product(both, Growth(arb(0, 1)))
    if kind is sp.log:
        return _logarithm(f, edge)
    if kind is functions.log1p:
        return _logarithm(_sum(f, Growth(ONE), edge), edge)
    if not all(type(g.factor) is arb and g.factor.is_finite() for g in operands):
        return _UNKNOWN
    if kind is sp.sech and f.degree >= 2 and f.factor != 0:
        return _product(Growth(arb(2)), _exponential(f._replace(factor=-abs(f.factor)), edge))
    if kind in records.BOUNDED:
        values = records.BY_CLASS[kind].values
        return Growth(union(arb(floor(float(values.low))), arb(ceil(float(values.high)))))
    if kind in _RAMPS:
        ramp = arithmetic.maximum(*(side * f.factor for side in _RAMPS[kind]))
        return _sum(f._replace(factor=ramp), Growth(-UNIT if kind is functions.log_cosh else UNIT), edge)
    if kind is functions.log_normal_cdf:
        # 0 ≤ -log Φ(x) ≤ (y + 1)²/2 + 1, with y = max(-x, 0)
        shifted = _sum(f._replace(factor=arithmetic.maximum(-f.factor, ZERO)), Growth(ONE), edge)
        bound = _sum(_product(shifted, shifted), Growth(arb(2)), edge)
        return _product(bound, Growth(union(-HALF, ZERO)))
    if kind is sp.asinh:
        return _product(f, Growth(UNIT))
    return _UNKNOWN


def gaussian_tail(
    steps: Sequence[Step], values: Sequence[Any], variable: int, result: int, start: arb
) -> Ball:
    """Encloses the integral of slot `result` from `start`, of modulus at least 1, away from the origin.

    `steps` are those that depend on `variable`, and `values` holds the other slots. NaN means no bound.
    """
    edge = abs(start)
    slots: list[Any] = [Growth(value) if type(value) in (arb, acb) else value for value in values]
    slots[variable] = Growth(start.sgn(), ONE)
    for step in steps:
        slots[step.slot] = _grown(step, [slots[i] for i in step.operands], edge)
    factor, degree, rate = slots[result]
    # Past the edge the logarithm of t^degree · exp(rate · t²) falls at least this fast.
    slope = -2 * rate * edge - degree.max(ZERO) / edge
    if not (slope > 0 and slope < INF and factor.is_finite()):
        return NAN
    return factor * union(ZERO, (edge**degree * (rate * edge**2).exp() / slope).upper())
