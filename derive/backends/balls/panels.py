"""Integration over the line from point values, for Gaussian integrands whose kinks and scales are known.

The error of a panel is estimated by the gap between two Gauss rules, so nothing here is certified.
"""

import heapq
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import pairwise
from operator import mul
from typing import NamedTuple

from flint import acb, arb, ctx, fmpz_poly

from resolvent.derive.language.arithmetic import NAN, ZERO, Ball
from resolvent.derive.language.errors import PrecisionError

MAX_PANELS = 600
_BREAKPOINTS = (3, 6, 9, 12, 16, 24, 32, 48, 64, 128, 256, 1024)
# Cells beyond this point are first sized up from three values, with a wide margin.
_BULK = 9
_MARGIN = 2**16


class Unresolved(PrecisionError):
    """Point values do not settle the integral."""


class Feature(NamedTuple):
    """The integrand changes within `width` of `place`. A kink has no width."""

    place: arb
    width: arb


class Panel(NamedTuple):
    a: arb
    b: arb
    error: arb
    nodes: Sequence[arb] = ()
    terms: Sequence[Ball] = ()


def blurred(value: Ball, error: arb) -> Ball:
    ball = arb(0, error.abs_upper())
    return value + (ball if type(value) is arb else acb(ball, ball))


@lru_cache(maxsize=32)
def gauss(degree: int, precision: int) -> tuple[tuple[arb, ...], tuple[arb, ...]]:
    with ctx.workprec(precision):
        pairs = [arb.legendre_p_root(degree, k, weight=True) for k in range(degree)]
    return tuple(x for x, _ in pairs), tuple(weight for _, weight in pairs)


@lru_cache(maxsize=32)
def hermite(degree: int, precision: int) -> list[tuple[arb, arb]]:
    """The nodes and weights of Gauss's rule for the standard normal law."""
    x = fmpz_poly([0, 1])
    before, last = fmpz_poly([1]), x
    for k in range(1, degree):
        before, last = last, x * last - k * before
    with ctx.workprec(precision + 4 * degree):
        roots = [root.real for root, _ in last.complex_roots()]
        return [(root, arb.fac_ui(degree) / (degree * before(root)) ** 2) for root in roots]


def _points(features: Sequence[Feature]) -> list[arb]:
    points = [ZERO, *(arb(side * x) for x in _BREAKPOINTS for side in (1, -1))]
    for place, width in features:
        if abs(place.mid()) < _BREAKPOINTS[-1] and not width > 1:
            points.append(place.mid())
            step = width.abs_upper().max(place.rad())
            while 0 < step < 0.5 and width > 0:
                points += [(place + side * 2 * step).mid() for side in (1, -1)]
                step = (4 * step).mid()
    points.sort()
    return points[:1] + [b for a, b in pairwise(points) if a != b]


def _sized(f: Callable[[arb], Ball], a: arb, b: arb) -> Panel:
    values = [f((a + (b - a) * part).mid()) for part in (2.0**-30, 0.47, 1 - 2.0**-30)]
    size = sum((value.abs_upper() for value in values), ZERO)
    return Panel(a, b, (size * (b - a) * _MARGIN).upper())


def _integrated(f: Callable[[arb], Ball], a: arb, b: arb, degree: int) -> Panel:
    centre, half, sums = (a + b) / 2, (b - a) / 2, []
    for order in (degree, degree + degree // 4):
        roots, weights = gauss(order, ctx.prec)
        nodes = [centre + half * root for root in roots]
        terms = [half * term for term in map(mul, weights, map(f, nodes))]
        sums.append(sum(terms, ZERO))
    return Panel(a, b, (4 * abs(sums[0].mid() - sums[1].mid())).upper(), nodes, terms)


def panels(
    f: Callable[[arb], Ball], features: Sequence[Feature], bits: int, horizon: int
) -> tuple[list[Panel], arb]:
    """Panels whose terms sum to ∫ f, and the error of that sum. Beyond `horizon`, f is only sized up."""
    degree = bits // 6 + 6
    heap: list[tuple[arb, arb, Panel]] = []
    done: list[Panel] = []
    tolerance = ZERO

    def push(panel: Panel) -> None:
        nonlocal tolerance
        total = sum(panel.terms, ZERO)
        if not (panel.error.is_finite() and total.is_finite()):
            raise Unresolved("its integrand is not finite everywhere")
        known = (abs(total.mid()) - panel.error).max(ZERO)
        tolerance = max(tolerance, (known * arb(2) ** -bits + total.rad()).upper())
        if min(abs(panel.a), abs(panel.b)) >= horizon:
            done.append(panel)
        else:
            heapq.heappush(heap, (-panel.error, panel.a, panel))

    for a, b in pairwise(_points(features)):
        push(_sized(f, a, b) if a >= _BULK or b <= -_BULK else _integrated(f, a, b, degree))
    while heap and -heap[0][0] > 8 * tolerance:
        if len(heap) > MAX_PANELS:
            raise Unresolved(f"its integrand was not resolved in {MAX_PANELS} intervals")
        a, b, _, nodes, _ = heapq.heappop(heap)[2]
        for low, high in pairwise([a, ((a + b) / 2).mid(), b] if nodes else [a, b]):
            push(_integrated(f, low, high, degree))
    edge = _BREAKPOINTS[-1]
    if any(f(arb(side * 2**12 * edge)).abs_lower() > arb(2) ** -(edge**2 // 8) for side in (1, -1)):
        raise Unresolved("its integrand does not decay like a Gaussian")
    done += [panel for _, _, panel in heap]
    error = sum((panel.error for panel in done), ZERO)
    for place, width in features:
        if not width > place.rad() and place.rad() > 0:
            # A jump lies anywhere in its ball.
            near = 4 * place.rad() + abs(place.mid()) * arb(2) ** (4 - ctx.prec)
            error += 4 * near * sum(f((place + side * near).mid()).abs_upper() for side in (1, -1))
    return [panel for panel in done if panel.nodes], error if error.is_finite() else NAN
