"""Adaptive integration in balls, over an interval or the whole line.

Every cell carries an enclosure of its integral, so no peak or kink can hide. The cell with the widest one is
refined next: by Arb's Gauss rule where the integrand is holomorphic around it, and otherwise by halving.
"""

import heapq
from collections import Counter
from collections.abc import Callable
from itertools import count, pairwise
from typing import NamedTuple, Protocol

from flint import acb, arb, ctx

from resolvent.derive.backends.balls.panels import blurred
from resolvent.derive.language import work
from resolvent.derive.language.arithmetic import INF, NAN, ZERO, Ball, narrowed, union
from resolvent.derive.language.errors import PrecisionError, UndefinedError

GUARD_BITS = 24
# Beyond this point the decay of an integrand is taken to have shown itself.
_HORIZON = arb(2) ** 128
# More narrow cells of one width than this, beside a singular point, are oscillations that pile up.
_CROWD = 128
# Off centre, so that a sample does not sit on a peak or pole at a round number.
_PROBES = (arb(0.381966011), arb(0.707106781))


class Integrand(Protocol):
    # Whether each value is itself an integral.
    nested: bool

    def __call__(self, x: arb) -> Ball:
        """Encloses the values on a real ball."""

    def continuation(self, x: arb) -> Callable[[acb], Ball] | None:
        """Encloses, on complex boxes, the holomorphic continuation from the real ball x."""

    def tail(self, start: arb) -> Ball:
        """Encloses the integral from `start` away from the origin, or is NaN."""


class Exhausted(PrecisionError):
    """Enclosures took too many cells. They cannot tell why."""

    def __init__(self) -> None:
        super().__init__("its integrand could not be enclosed")


class Rescue(NamedTuple):
    """An estimate, or None if that fails. It is tried where no proof is to be had within `allowance`."""

    estimate: Callable[[], Ball | None]
    allowance: float


def _error(value: Ball) -> arb:
    return value.rad() if value.is_finite() else INF


def _bits(x: arb) -> int:
    """About log₂ of an exact positive number."""
    mantissa, exponent = x.man_exp()
    return int(exponent + mantissa.bit_length())


class Quadrature:
    """One integral, to `bits` bits of the integral of the modulus or to the width of the integrand's balls.

    With `sharp` parameters a divergence or too much work is an error. With wide ones, it is a wide result.
    `regular` says that the integrand is known to have no singular point.
    """

    def __init__(self, f: Integrand, bits: int, sharp: bool, regular: bool) -> None:
        self.f, self.bits, self.sharp, self.regular = f, bits, sharp, regular
        self.precision = bits + GUARD_BITS
        self.cells: list[tuple[arb, int, arb, arb, Ball]] = []
        self.order = count()
        self.total: Ball = ZERO
        self.tolerance = ZERO
        self.ends = (-INF, INF)
        self.proved_tail: dict[bool, bool] = {}
        # For each tail and each singular cell, whether its mass was bounded or only estimated.
        self.bounds: list[bool] = []
        self.crowds: Counter[int] = Counter()
        self.octaves: dict[tuple[int, int], Ball] = {}

    def integrate(self, points: list[arb], limit: int, rescue: Rescue | None = None) -> Ball:
        """The integral over the span of `points`, which are exact, refining at most `limit` cells."""
        self.ends = (points[0], points[-1])
        start = work.done() if rescue else 0.0
        with ctx.workprec(self.precision):
            for a, b in pairwise(points):
                self._push(a, b)
            for turn in range(limit):
                if (
                    rescue
                    and turn % 16 == 0
                    and (not all(self.bounds) or work.done() - start > rescue.allowance)
                ):
                    if (value := rescue.estimate()) is not None:
                        self.bounds.append(False)
                        return value
                    rescue = None
                if not self.total.is_finite():
                    return NAN
                if not self.cells or -self.cells[0][0] <= self.tolerance:
                    break
                _, _, a, b, enclosure = heapq.heappop(self.cells)
                if a.is_finite() and b.is_finite():
                    with ctx.workprec(self._precision_on(a, b)):
                        self._refine(a, b, enclosure)
                else:
                    self._extend(a, b, enclosure)
            else:
                if self.sharp:
                    raise Exhausted
            return sum((cell[-1] for cell in self.cells), self.total)

    def _precision_on(self, a: arb, b: arb) -> int:
        """Removable singularities at 0, as in (1 - cos z)/z², cancel more the closer they are."""
        return self.precision + 3 * max(0, -_bits(max(a.abs_upper(), b.abs_upper())) - 4)

    def _push(self, a: arb, b: arb) -> None:
        if a.is_finite() and b.is_finite():
            enclosure = self.f(union(a, b)) * (b - a)
        else:
            enclosure = self._tail(a if a.is_finite() else b)
        # Of the cells without a bound the newest comes first, so that a divergence is found at once.
        heapq.heappush(self.cells, (-_error(enclosure), -next(self.order), a, b, enclosure))

    def _refine(self, a: arb, b: arb, enclosure: Ball) -> None:
        width = b - a
        samples = (self.f((a + probe * width).mid()) for probe in _PROBES)
        sample = next((value for value in samples if value.is_finite()), None)
        # The digits of the cell's ends, or of the parameters, have run out.
        floor = max(a.abs_upper(), b.abs_upper(), arb(2) ** -self.precision) * arb(2) ** (8 - self.precision)
        if width < floor or (sample is None and (width < 2**-16 or not self.sharp)):
            # Beside a removable singularity an enclosure can be finite and yet useless.
            useless = (
                not self.regular and sample is not None and enclosure.rad() > abs(sample) * width * 2**16
            )
            if not enclosure.is_finite() or (useless and sample != 0):
                enclosure = self._singular(a, b)
            self.total += enclosure
            return
        if sample is not None and enclosure.is_finite():
            self._loosen(sample * width)
            # Halving cannot narrow the enclosure below the spread at a single point.
            if enclosure.rad() <= max(self.tolerance, (2 * sample.rad() * width).upper()):
                self.total += enclosure
                return
            value = self._gauss(a, b, enclosure)
            if value is not None:
                self.total += value
                self._loosen(value)
                self._count(a, b)
                return
        middle = ((a + b) / 2).mid()
        self._push(a, middle)
        self._push(middle, b)

    def _count(self, a: arb, b: arb) -> None:
        if self.sharp and not self.regular and b - a < 2**-16:
            level = _bits((b - a).mid())
            self.crowds[level] += 1
            if self.crowds[level] > _CROWD:
                raise Exhausted

    def _loosen(self, part: Ball) -> None:
        needed = part.abs_lower() * arb(2) ** -(self.bits + 8) + part.rad() / 32
        self.tolerance = max(self.tolerance, needed.upper())

    def _gauss(self, a: arb, b: arb, enclosure: Ball) -> Ball | None:
        """Arb picks the degree from the size of the integrand on ellipses. None if no degree will do."""
        continued = self.f.continuation(union(a, b))
        if continued is None:
            return None
        calls, precision = 0, ctx.prec
        if self.f.nested and self.tolerance > 0:
            # An inner integral needs only the digits that this cell adds to the total.
            precision = min(precision, max(16, _bits(enclosure.abs_upper()) - _bits(self.tolerance) + 4))
        failures: list[BaseException] = []

        def callback(x: acb, analytic: bool) -> acb:
            nonlocal calls
            calls += not analytic
            # An exception cannot pass through Arb's C code.
            try:
                if failures or analytic:
                    return acb(NAN if failures else continued(x))
                if not self.f.nested:
                    return acb(self.f(x.real))
                with ctx.workprec(precision):
                    return acb(self.f(x.real))
            except BaseException as failure:
                failures.append(failure)
                return acb(NAN)

        value = acb.integral(
            callback,
            a,
            b,
            abs_tol=self.tolerance,
            rel_tol=arb(2) ** -self.precision,
            deg_limit=self.bits // 3 + 16,
            depth_limit=1,
        )
        if failures:
            raise failures[0]
        # The first call is for Arb's own enclosure of the cell, and any others are nodes.
        if calls < 2 or not value.is_finite():
            return None
        return value.real if type(enclosure) is arb else narrowed(value)

    def _singular(self, a: arb, b: arb) -> Ball:
        """Estimates the integral over an unbounded cell from the power law beside it."""
        near = (b - a) * 16
        if self.regular or near > 2**-24:
            return NAN
        total: Ball = ZERO
        for edge, side in ((a, -1), (b, 1)):
            if not self.ends[0] < edge + side * near * 2**19 < self.ends[1]:
                continue
            # The mass within distance d goes like d^order, once d is large beside the cell.
            inner, middle, outer = (self._mass(edge, side * near * 2**k) for k in (0, 10, 18))
            if not (inner.is_finite() and middle.is_finite() and outer.is_finite()):
                return NAN
            if inner.is_zero():
                continue
            order = (outer.abs_upper() / middle.abs_upper()).log() / arb(2**8).log()
            if not order > 0.03:
                if not (self.sharp and inner != 0):
                    return NAN
                if order < 5e-4:
                    raise UndefinedError("its integrand has a singularity that is not integrable")
                raise PrecisionError("its integrand has a singularity that is barely integrable, if at all")
            total += blurred(0 * inner, 4 * inner.abs_upper() / order.min(arb(1)))
        self.bounds.append(False)
        return total

    def _mass(self, origin: arb, distance: arb) -> Ball:
        """About the integral of the modulus over the next octave; several points, in case f oscillates."""
        values = [self.f((origin + distance * (1 + arb(k) / 8)).mid()) for k in range(8)]
        if not all(value.is_finite() for value in values):
            return NAN
        return max(values, key=lambda value: value.abs_upper()) * abs(distance)

    def _extend(self, a: arb, b: arb, enclosure: Ball) -> None:
        start = a if a.is_finite() else b
        if abs(start) >= _HORIZON:
            if self.sharp and enclosure.is_finite() and enclosure.rad() > arb(2) ** -(2**20):
                raise PrecisionError("its integrand decays too slowly")
            self.total += enclosure
        else:
            self._push(a, 2 * start)
            self._push(2 * start, b)

    def _tail(self, start: arb) -> Ball:
        right = bool(start > 0)
        if right not in self.proved_tail:
            self.proved_tail[right] = self.f.tail(start.sgn() * _HORIZON).is_finite()
            if not self.proved_tail[right]:
                self._require_decay(start.sgn() * _HORIZON)
        self.bounds.append(self.proved_tail[right])
        if self.proved_tail[right]:
            return self.f.tail(start)
        return sum((self._octave(start * 2**k) for k in range(6)), ZERO)

    def _require_decay(self, far: arb) -> None:
        # Growth that just cancels the density shows only with the digits of far².
        for precision in (32, self.precision + 300):
            with ctx.workprec(precision):
                nearer, further = self._mass(ZERO, far), self._mass(ZERO, far * 256)
            if further.abs_upper() < nearer.abs_upper() / 4:
                return
        if further.is_finite() and further.abs_lower() > nearer.abs_upper() / 2:
            if self.sharp:
                raise UndefinedError("its integrand outgrows the density")
            self.total = NAN
        elif self.sharp and (further.contains(0) or not further.is_finite()):
            # Values too large for a ball: look nearer in, for growth like exp(x²) or faster.
            sizes = [self.f(far.sgn() * 2**k).abs_lower() for k in range(2, 40)]
            sizes = [size for size in sizes if size.is_finite() and size > 0][-3:]
            if len(sizes) == 3 and sizes[2] > 2**64 and sizes[2] > sizes[1] ** 3 > sizes[0] ** 9:
                raise UndefinedError("its integrand outgrows the density")

    def _octave(self, start: arb) -> Ball:
        """Estimates the integral from `start` to twice that."""
        key = start.man_exp()
        if key not in self.octaves:
            size = self.f(union(start, 2 * start)) * start
            if not size.abs_upper() < 1:
                size = self._mass(ZERO, start)
            self.octaves[key] = blurred(0 * size, 4 * size.abs_upper()) if size.is_finite() else NAN
        return self.octaves[key]
