"""Where a function of one real variable jumps, or is too steep. The records say where to look."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import sympy as sp
from flint import acb, arb, ctx

from resolvent.derive.backends.balls.evaluation import compile_balls
from resolvent.derive.language import records

_BITS = 1024
# The function is watched at 2^-_WIDE from a point, and at 2^-_NARROW.
_WIDE, _NARROW = 100, 200
# Of the zeros of one formula, so many nearest to 0 are examined, and about as many of the rest.
_NEAREST = 12
_RIGHT = np.union1d(np.arange(1, 257) / 16, 2.0 ** (np.arange(-60, 81) / 2))
_GRID = [*(-_RIGHT).tolist(), 0.0, *_RIGHT.tolist()]


class Roughness(NamedTuple):
    """Near `at` the function changes like the distance to this power: 0 at a jump, and -1 at a pole."""

    power: float
    at: float


def _in_balls(f: sp.Expr, x: sp.Symbol) -> Callable[[arb], acb]:
    compiled = compile_balls([f], [x])
    return lambda point: compiled([acb(point)])[0]


def _switches(f: sp.Expr) -> Iterator[sp.Expr]:
    """Formulas away from whose zeros f is smooth. Inner ones come first."""
    for node in sp.postorder_traversal(f):
        yield from records.switches(node)
        if record := records.BY_CLASS.get(type(node)):
            yield from record.poles(*node.args)
            yield from (node.args[0] - end for end in record.branch_points)
        elif node.is_Pow and not (node.exp.is_integer and node.exp.is_nonnegative):
            yield node.base


def _sign_changes(g: sp.Expr, x: sp.Symbol, grid: Sequence[arb]) -> list[arb]:
    value = _in_balls(g, x)

    def sign(point: arb) -> int | None:
        real = value(point).real
        return int(real > 0) - int(real < 0) if real.is_finite() else None

    def bisected(low: arb, high: arb) -> arb:
        start = sign(low)
        while high - low > arb(2) ** (-_NARROW - 30):
            middle = ((low + high) / 2).mid()
            low, high = (middle, high) if sign(middle) == start else (low, middle)
        return low

    # Where g has no value, the zero of an inner formula is already on the grid.
    signs = [(point, s) for point in sorted(grid) if (s := sign(point)) is not None]
    cells = sorted(((a, b) for (a, s), (b, t) in pairwise(signs) if s != t), key=lambda cell: abs(cell[0]))
    return [bisected(*cell) for cell in cells[:_NEAREST] + cells[_NEAREST :: 1 + len(cells) // _NEAREST]]


def _power(value: Callable[[arb], acb], point: arb) -> float:
    far, near = ([value(point + k * arb(2) ** -bits) for k in (-2, -1, 1, 2)] for bits in (_WIDE, _NARROW))
    if not all(ball.is_finite() for ball in far + near):
        return -1
    if max(ball.abs_lower() for ball in near) > 1.5 * max(ball.abs_upper() for ball in far):
        return -1
    wide, narrow = (max((b - a).abs_lower() for a, b in pairwise(balls)) for balls in (far, near))
    if narrow.is_zero():
        return 1
    if wide <= narrow:
        return 0
    return min(1, float((wide / narrow).log_base(2)) / (_NARROW - _WIDE))


def _special_points(f: sp.Expr, x: sp.Symbol) -> list[arb]:
    grid, points = [arb(point) for point in _GRID], list[arb]()
    for g in (g for g in dict.fromkeys(_switches(f)) if g.has(x)):
        # Between two zeros, however close, the slope changes its sign. So it does at a double zero.
        slope = g.diff(x).replace(sp.DiracDelta, lambda *_: sp.S.Zero)
        for formula in (slope, g):
            points += _sign_changes(formula, x, grid + points)
    return points


def holes(f: sp.Expr, x: sp.Symbol) -> set[float]:
    """Where f divides by zero. If f is continuous, its formula cancels there."""
    divisors = {power.base for power in f.atoms(sp.Pow) if power.exp.is_negative and power.base.has(x)}
    with ctx.workprec(_BITS):
        return {
            round(float(point), 12)
            for g in divisors
            for point in _special_points(1 / g, x)
            if abs(_in_balls(g, x)(point)) < arb(2) ** -_WIDE
        }


def continued(f: sp.Expr, x: sp.Symbol, points: Iterable[float]) -> list[float]:
    """f with no overflow on the way, or its limit where it has no value. NaN where it has neither."""
    value = _in_balls(f, x)

    def at(point: float) -> float:
        for bits in (_BITS // 8, _BITS):
            with ctx.workprec(bits):
                if (ball := value(arb(point))).is_finite() and ball.rad() < 2.0**-60 * (1 + abs(ball)):
                    return float(ball.real)
        with ctx.workprec(2 * _BITS):
            far, near = (value(point - h) + value(point + h) for h in (arb(2) ** -_WIDE, arb(2) ** -_NARROW))
            return float(near.real) / 2 if abs(far - near) < 2.0**-40 else np.nan

    return list(map(at, points))


def roughest(f: sp.Expr, x: sp.Symbol) -> Roughness | None:
    """The worst point of f, unless its slope is bounded near each. Its power is NaN where f is not real."""
    if not any(g.has(x) for g in _switches(f)):
        return None
    with ctx.workprec(_BITS):
        grid, points = [arb(point) for point in _GRID], _special_points(f, x)
        value = _in_balls(f, x)
        beside = [point + way * arb(2) ** -_WIDE for point in points for way in (-1, 1)]
        for point in sorted(beside + grid, key=abs):
            if not value(point).imag.contains(0):
                return Roughness(np.nan, round(float(point), 12) + 0.0)
        found = [Roughness(round(_power(value, p), 3), round(float(p), 12) + 0.0) for p in points]
    return min((r for r in found if r.power < 1), key=lambda r: (r.power, abs(r.at)), default=None)
