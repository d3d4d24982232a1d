"""Adaptive tanh-sinh quadrature at mpmath's working precision, over an interval or a law.

`mpmath.quad` stops at an absolute tolerance, extrapolates its error and never subdivides. Here the
tolerance is relative to ∫|f|, the error is the whole change made by the last halving of the step, and
missing the tolerance raises. The one exception is an integrand that cancels: its own rounding is measured,
and shows in the error returned.
"""

from collections.abc import Callable, Iterable
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

from mpmath import mp

from resolvent.numerics.errors import ConvergenceError

Integrand = Callable[[Any], Any]

GUARD_DIGITS = 6
MAX_REFINEMENTS = 400
# Beyond this many standard deviations, an integrand that still matters is taken to diverge.
NORMAL_REACH = 200


class Integral(NamedTuple):
    value: Any
    error: Any


@lru_cache(maxsize=256)
def _nodes(level: int, precision: int) -> list[tuple[Any, Any]]:
    """(distance from either end of [0, 1], weight) of the nodes that step 2^-level adds."""
    nodes: list[tuple[Any, Any]] = []
    k, stride = (0, 1) if level == 0 else (1, 2)
    while True:
        t = mp.ldexp(k, -level)
        gap = 1 / (1 + mp.exp(mp.pi * mp.sinh(t)))
        # Twice the precision, so that an inverse square root at 0 is integrated in full.
        if mp.mag(gap) < -2 * precision:
            return nodes
        nodes.append((gap, mp.pi * mp.cosh(t) * gap * (1 - gap) / (1 if k else 2)))
        k += stride


class _Panel:
    def __init__(self, f: Integrand, low: Any, high: Any) -> None:
        self.f, self.low, self.high = f, low, high
        self.level, self.value, self.mass, self.error = -1, mp.zero, mp.zero, mp.zero
        self.is_noise = False
        for _ in range(3):
            self.refine()

    def refine(self) -> None:
        self.level += 1
        width = self.high - self.low
        terms, cut_off = [], mp.zero
        for end, inward in ((self.low, width), (self.high, -width)):
            term = mp.zero
            for gap, weight in _nodes(self.level, mp.prec):
                x = end + inward * gap
                if x == end:
                    break
                terms.append(term := weight * self.f(x))
            cut_off += abs(term)
        step = mp.ldexp(width, -self.level)
        value = self.value / 2 + step * mp.fsum(terms)
        if not mp.isfinite(value):
            raise ConvergenceError("the integrand is not finite")
        self.error = abs(value - self.value) + step * cut_off
        self.value, self.mass = value, self.mass / 2 + step * mp.fsum(terms, absolute=True)

    def rounding(self) -> Any:
        """How far the integrand's own rounding can move the value, from a few more precise evaluations."""
        probes = mp.linspace(self.low, self.high, 13)[1:-1]
        values = [self.f(x) for x in probes]
        with mp.extradps(15):
            return (self.high - self.low) * max(
                abs(self.f(x) - y) for x, y in zip(probes, values, strict=True)
            )


def _converge(panels: list[_Panel], tolerance: Any) -> Integral:
    """Refine the worst panel, in place, until the errors sum to `tolerance` times ∫|f|."""
    deepest = mp.dps.bit_length() + 1
    for _ in range(MAX_REFINEMENTS):
        error, mass = mp.fsum(p.error for p in panels), mp.fsum(p.mass for p in panels)
        noise = mp.fsum(p.error for p in panels if p.is_noise)
        if error <= tolerance * mass + 2 * noise:
            return Integral(mp.fsum(p.value for p in panels), error + mp.eps * mass)
        worst = max((p for p in panels if not p.is_noise), key=lambda panel: panel.error)
        if worst.level < deepest:
            worst.refine()
        elif worst.error <= (rounding := worst.rounding()):
            worst.error, worst.is_noise = rounding, True
        else:
            middle = (worst.low + worst.high) / 2
            panels.remove(worst)
            panels += [_Panel(worst.f, worst.low, middle), _Panel(worst.f, middle, worst.high)]
    raise ConvergenceError("the quadrature did not converge; the integral may diverge")


def integrate(f: Integrand, edges: Iterable[Any]) -> Integral:
    """∫f between the least and the greatest of `edges`. Put an edge at each kink, jump or narrow peak."""
    tolerance = +mp.eps
    with mp.extradps(GUARD_DIGITS):
        return _converge([_Panel(f, *ends) for ends in pairwise(sorted(set(map(mp.mpf, edges))))], tolerance)


def normal_mean(f: Integrand, breakpoints: Iterable[Any] = ()) -> Integral:
    """E f(z) for a standard normal z. The range grows until the tails are negligible."""
    tolerance = +mp.eps
    reach = int((5 * mp.dps) ** 0.5) + 3
    with mp.extradps(GUARD_DIGITS):
        height = 1 / mp.sqrt(2 * mp.pi)

        def weighted(z: Any) -> Any:
            return f(z) * mp.exp(-z * z / 2) * height

        inner = {mp.zero, *(mp.mpf(z) for z in breakpoints if abs(z) < NORMAL_REACH)}
        ends = [min(-reach, min(inner) - 4), max(reach, max(inner) + 4)]
        panels = [_Panel(weighted, *pair) for pair in pairwise(sorted(map(mp.mpf, {*inner, *ends})))]
        while max(map(abs, ends)) <= NORMAL_REACH + 4:
            integral = _converge(panels, tolerance)
            tails = [abs(weighted(mp.mpf(end))) for end in ends]
            if max(tails) <= integral.error + tolerance * mp.fsum(p.mass for p in panels):
                return Integral(integral.value, integral.error + sum(tails))
            side = tails.index(max(tails))
            further = ends[side] + (reach if side else -reach)
            panels.append(_Panel(weighted, *sorted(map(mp.mpf, (ends[side], further)))))
            ends[side] = further
    raise ConvergenceError("the integrand outgrows the normal density")


def marchenko_pastur_mean(f: Integrand, ratio: Any, breakpoints: Iterable[Any] = ()) -> Integral:
    """E f(s) under the law of mean 1, with its atom of mass 1 - 1/ratio at 0 when ratio > 1."""
    with mp.extradps(GUARD_DIGITS):
        ratio = mp.mpf(ratio)
        root = mp.sqrt(ratio)
        low, high, width = ((1 - ratio) / (1 + root)) ** 2, (1 + root) ** 2, 4 * root
        angles = [2 * mp.asin(mp.sqrt((s - low) / width)) for s in breakpoints if low < s < high]
        edges = [0, *angles, +mp.pi]
        atom = (ratio - 1) / ratio * f(mp.zero) if ratio > 1 else 0

    def weighted(angle: Any) -> Any:
        # s = low + width·sin²(θ/2) turns the density into 2 sin²θ/(π s).
        cos, sin = mp.cos_sin(angle / 2)
        s = low + width * sin**2
        return f(s) * 8 * (sin * cos) ** 2 / (mp.pi * s)

    bulk = integrate(weighted, edges)
    value = bulk.value + atom
    return Integral(value, bulk.error + mp.eps * (abs(atom) + abs(value)))


def sign_changes(f: Integrand, grid: Iterable[Any]) -> list[Any]:
    """The zeros of the real part of `f` that neighbouring points of `grid` bracket."""

    def sign(x: Any) -> Any:
        try:
            return mp.sign(mp.re(f(x)))
        except ZeroDivisionError:
            return 0

    zeros = []
    with mp.extradps(GUARD_DIGITS):
        for (low, left), (high, right) in pairwise((x, sign(x)) for x in map(mp.mpf, grid)):
            if left == right:
                continue
            if left * right == 0:
                zeros.append(high if left else low)
                continue
            for _ in range(mp.prec):
                middle = (low + high) / 2
                low, high = (middle, high) if sign(middle) == left else (low, middle)
            zeros.append(high)
    return zeros
