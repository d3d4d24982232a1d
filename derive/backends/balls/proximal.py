"""The proximal point in balls: the root of F(p) = p + t·f′(p) - x, whose slope is at least 1."""

import operator
from collections.abc import Callable, Sequence

from flint import arb, ctx

from resolvent.derive.backends.balls.columns import Columns
from resolvent.derive.backends.balls.program import Averaging, Program
from resolvent.derive.language import work
from resolvent.derive.language.arithmetic import NAN, ONE, ZERO, Ball, narrowed, real
from resolvent.derive.language.proximal import Penalty

# From p, balls for F(p) and F′(p).
Equation = Callable[[arb], tuple[arb, arb]]


class ProximalPoint:
    """An operation on t, x and the values of the penalty's symbols. It proves its radius."""

    def __init__(self, penalty: Penalty, average: Averaging) -> None:
        formulas = [penalty.slope, penalty.curvature, penalty.low, penalty.high]
        self.program = Columns(Program(formulas, [*penalty.symbols, penalty.variable], average), 1)
        # Along a column, Newton's method starts on the tangent at the last point: x, p and F′ there.
        self.last = ZERO, ZERO, ONE
        self.fixed: tuple[int, list[Ball], list[Ball]] = 0, [], []

    def __call__(self, *operands: Ball) -> Ball:
        t, x, *values = map(real, operands)
        if not sum(values, t + x).is_finite() or t < 0:
            return NAN
        loaded = self._loaded(values)
        low, high = (narrowed(loaded[i]) for i in self.program.program.results[2:])

        def equation(p: arb) -> tuple[arb, arb]:
            slope, curvature, *_ = self.program.at(loaded, p)
            if type(slope) is not arb or type(curvature) is not arb:
                return NAN, NAN
            return p + t * slope - x, ONE + t * curvature

        before, p, rise = self.last
        start = (p + (x - before) / rise).mid() if abs(x - before) < 4 * (1 + abs(p)).min(rise * 4) else ZERO
        p, residual, rise = _newton(equation, start, low.upper(), high.lower())
        if rise.is_finite() and rise > 0:
            self.last = x.mid(), p, rise.mid()
        return _enclosure(equation, p, residual, rise, low, high)

    def _loaded(self, values: list[Ball]) -> list[Ball]:
        """Along a column the values are mostly the same objects."""
        precision, known, loaded = self.fixed
        if precision != ctx.prec or any(map(operator.is_not, values, known)):
            self.fixed = _, _, loaded = ctx.prec, values, self.program.load(values)
        return list(loaded)


def _between(a: arb, b: arb, ends: Sequence[arb]) -> arb:
    """A point of (a, b) that halves it, in orders of magnitude where it spans many from an end or from 0."""
    if a < 0 < b:
        return ZERO
    if not (a.is_finite() and b.is_finite()):
        near, side = (a, 1) if a.is_finite() else (b, -1)
        return (near + side * (1 + near * near)).mid()
    for end in (*ends, ZERO):
        near, far = sorted((abs(a - end).mid(), abs(b - end).mid()))
        if end.is_finite() and far > 4 * near:
            distance = (near * far).sqrt() if near > 0 else (far * far / 4).min(far / 2).min(ONE)
            if a < (point := (end + distance if end <= a else end - distance).mid()) < b:
                return point
    return ((a + b) / 2).mid()


def _newton(equation: Equation, p: arb, low: arb, high: arb) -> tuple[arb, arb, arb]:
    """Newton's method, kept in a bracket. Gives its last point at which F was finite, with F and F′ there."""
    a, b, stride, best = low, high, arb.pos_inf(), (NAN, NAN, NAN)
    p, tiny = p if a < p < b else _between(a, b, (low, high)), arb((1, 4 - ctx.prec))
    for _ in range(4 * ctx.prec):
        work.spend(5e-6)
        residual, rise = equation(p)
        if residual.is_finite():
            best, step = (p, residual, rise), (residual / rise).mid()
            if residual.contains(ZERO) or (rise.is_finite() and abs(step) < tiny * abs(p)):
                break
            is_above, moved = residual > ZERO, (p - step).mid()
        else:  # It has overflowed, beyond the root.
            is_above, moved, step = (p > best[0] if best[0].is_finite() else p > 0), NAN, NAN
        a, b = (a, p) if is_above else (p, b)
        if not (a < moved < b and abs(step) < stride):
            moved = _between(a, b, (low, high))
            if not a < moved < b:
                break
        p, stride = moved, abs(moved - p) * 0.75
    return best


def _enclosure(equation: Equation, p: arb, residual: arb, rise: arb, low: arb, high: arb) -> arb:
    """The root is within |F(p)| of p. Where F is steep, its signs on either side show that it is nearer."""
    if not residual.is_finite():
        return NAN
    radius = residual.abs_upper()
    if rise > 16:
        for factor in (2, 32):
            near = (factor * radius / rise.mid() + abs(p) * arb((1, 4 - ctx.prec))).upper()
            if (p - near <= low or equation(p - near)[0] < 0) and (
                p + near >= high or equation(p + near)[0] > 0
            ):
                return p + arb(0, near)
    return p + arb(0, radius)
