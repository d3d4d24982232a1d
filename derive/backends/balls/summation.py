"""Sums over a lattice: term by term, which is certified, or by Euler and Maclaurin, which is an estimate.

Where f is smooth on the scale of 1, the sum from N on is the integral from N - ½ plus (1/D - 1/δ) f(N - ½).
Here δ is the central difference and D = 2·asinh(δ/2) the derivative. The integral is taken in log k, so a
slow tail or a far crossover costs little. Round a place where f is not so smooth, terms are added one by one.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from math import ceil, comb, log, sqrt
from operator import add, mul, sub

import sympy as sp
from flint import arb, ctx, fmpq, fmpq_poly

from resolvent.derive.backends.balls.adaptive import ROUGH_BITS, Sample, Stuck, Undecayed, integrate
from resolvent.derive.backends.balls.columns import Column
from resolvent.derive.backends.balls.estimates import Integrands, layers
from resolvent.derive.backends.balls.means import is_steering
from resolvent.derive.backends.balls.panels import Unresolved, blurred
from resolvent.derive.backends.balls.program import Averaging, Program
from resolvent.derive.backends.balls.watching import Sight
from resolvent.derive.language import work
from resolvent.derive.language.arithmetic import NAN, ZERO, Ball
from resolvent.derive.language.errors import UndefinedError
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.rigour import approximation

# Up to so many terms are always added one by one, and up to so many if nothing else serves.
DIRECT_TERMS, MAX_TERMS = 10**6, 10**7
_CHUNK, _MAX_SPLITS, _MAX_WINDOW = 2000, 24, 2**15
# The tail is followed to log k = 2^_OCTAVES.
_OCTAVES = 22


class _Rough(Exception):
    """The terms are not smooth on the scale of 1 near this k."""

    def __init__(self, place: int) -> None:
        self.place = place


@lru_cache(maxsize=16)
def _corrections(count: int) -> list[fmpq]:
    """The coefficients of δ, δ³, ... in 1/D - 1/δ."""
    ratio = [fmpq((-1) ** j * comb(2 * j, j), 16**j * (2 * j + 1)) for j in range(count + 1)]
    inverse, known = fmpq_poly([1]), 1
    while known <= count:
        known *= 2
        inverse = inverse.mul_low(2 - fmpq_poly(ratio).mul_low(inverse, known), known)
    return list(inverse.coeffs()[1 : count + 1])


def _correction(values: Column) -> tuple[Ball, arb]:
    """At the middle of an even number of consecutive terms, and an estimate of its error."""
    parts, differences = [], list(map(sub, values[1:], values))
    work.spend(len(values) ** 2 * 1e-7 * (1 + ctx.prec / 500))
    for coefficient in _corrections(len(values) // 2):
        parts.append(differences[len(differences) // 2] * coefficient)
        for _ in range(2):
            differences = list(map(sub, differences[1:], differences))
    return sum(parts, ZERO), 4 * (parts[-1].abs_lower() + parts[-2].abs_lower())


def _whole(end: Ball) -> int | None:
    """None if its ball does not tell which whole number it is."""
    if end.is_finite() and not end.contains_integer():
        raise UndefinedError("its ends must be whole numbers")
    return None if (number := end.unique_fmpz()) is None else int(number)


class _Terms:
    """The terms of several sums at one point."""

    def __init__(self, integrands: Integrands, fixed: Sequence[Ball], bits: int) -> None:
        self.integrands, self.fixed, self.bits = integrands, fixed, bits
        self.sample = integrands.at(fixed)
        self.splits = 0

    def columns(self, ks: Sequence[int]) -> list[Column]:
        work.spend(len(ks) * 3e-7 * (1 + self.integrands.count))
        return self.sample(list(map(arb, ks)), [], self.bits).columns

    def direct(self, low: int, high: int) -> list[Ball]:
        totals = [ZERO] * self.integrands.count
        for start in range(low, high + 1, _CHUNK):
            totals = list(map(sum, self.columns(range(start, min(start + _CHUNK, high + 1))), totals))
        return totals

    def accelerated(self, low: int, high: int | None, edge: int) -> list[Ball]:
        """With `edge` terms at each end added one by one."""
        if high is not None and high - low < 4 * edge:
            return self.direct(low, high)
        try:
            return self._euler_maclaurin(low, high, edge)
        except _Rough as rough:
            self.splits += 1
            if self.splits > _MAX_SPLITS or edge > DIRECT_TERMS // 16:
                raise Unresolved(f"its terms vary too quickly, as far out as k = {rough.place:,}") from None
            # What is rough just past the first terms may go on for long.
            edge *= 4 if rough.place < low + 4 * edge else 1
            parts = self.accelerated(rough.place + 1, high, edge), self.accelerated(low, rough.place, edge)
            return list(map(add, *parts))

    def _euler_maclaurin(self, low: int, high: int | None, edge: int) -> list[Ball]:
        start, stop, reach = low + edge, None if high is None else high + 1 - edge, self.bits // 4 + 4
        totals = self.direct(low, start - 1)
        if high is not None:
            totals = list(map(add, totals, self.direct(high + 1 - edge, high)))
        if not sum(totals, ZERO).is_finite():
            return [NAN] * len(totals)
        tails = self._integrals(start, stop, edge, [total.abs_lower() for total in totals])
        are_real = [type(total) is arb for total in totals]
        for place, sign in [(start, 1)] if stop is None else [(start, 1), (stop, -1)]:
            for i, column in enumerate(self.columns(range(place - reach, place + reach))):
                value, error = _correction(column)
                are_real[i] &= type(value) is arb
                size = sum(map(abs, column), abs(totals[i]) + abs(tails[i]))
                if not error <= size.upper() * arb((1, -self.bits)):
                    raise _Rough(place)
                totals[i] += blurred(sign * value, error)
        # A power of a negative number is complex between the whole numbers.
        tails = [
            x.real if real and x.imag.contains(0) else x for x, real in zip(tails, are_real, strict=True)
        ]
        return list(map(add, totals, tails))

    def _integrals(self, start: int, stop: int | None, edge: int, floors: list[arb]) -> list[Ball]:
        """From start - ½ to stop - ½, with k = start - ½ + scale·(exp(u) - 1)."""
        points, scale = [arb(0), *(arb(2**j) for j in range(_OCTAVES + 1))], arb(edge)
        if stop is not None:
            last = arb(ceil(log((stop - start) // edge)))
            points, scale = [*(u for u in points if u < last), last], (stop - start) / last.expm1()
        origin = arb(start) - 0.5 - scale

        def f(nodes: list[arb], bits: int) -> Sample:
            density = [scale * u.exp() for u in nodes]
            places = [origin + x for x in density]
            work.spend(len(nodes) * 1e-6)
            if len(nodes) > 1 and abs(places[-1] - places[0]) < len(nodes) // 2:
                raise _Rough(int(places[len(nodes) // 2].mid().floor().unique_fmpz()))
            sample = self.sample(places, density, bits)
            return self._again(sample, places, bits) if _cancels(sample, floors, bits) else sample

        bulk, tails = (points[:2], [points[1:]]) if stop is None else (points, [])
        try:
            return integrate(f, bulk, tails, self.bits, floors)
        except Undecayed as error:
            if error.grows:
                raise UndefinedError("it diverges, since its terms fall no faster than about 1/k") from None
            raise Unresolved("it diverges, or converges too slowly to settle") from None
        except Stuck as error:
            place = (origin + scale * error.place.exp()).str(4, radius=False)
            raise Unresolved(f"it does not settle: its term {error} near k = {place}") from None

    def _again(self, sample: Sample, places: Column, bits: int) -> Sample:
        """With the digits that a difference such as 1/k - log(1 + 1/k) loses, at the parameters' centres."""
        lost = max(x.abs_upper() for x in places).log() * 6
        blur = sum((x.rad() / x.abs_upper() for x in self.fixed if not x.is_exact()), ZERO) * 256
        with ctx.workprec(ctx.prec + 64 * ceil(min(float(lost), 2**13) / 64)):
            again = self.integrands.at([x.mid() for x in self.fixed])([x.mid() for x in places], [], bits)
        columns = [[blurred(x, x.abs_upper() * blur) for x in column] for column in again.columns]
        return Sample(columns, sample.density, again.watched)

    def windowed(self, low: int) -> list[Ball]:
        """Terms that oscillate, cut off ever later and so smoothly that the waves beyond cancel."""
        self._require_fall(low)
        width, before, terms = 2 * self.bits, None, self.columns([])
        while width <= max(_MAX_WINDOW, 4 * self.bits):
            more = self.columns(range(low + len(terms[0]), low + 2 * width))
            terms, window = list(map(add, terms, more)), _window(width, self.bits, ctx.prec)
            totals = [sum(map(mul, column, window), ZERO) for column in terms]
            gaps = [(x - y).abs_lower() for x, y in zip(totals, before or totals, strict=True)]
            sizes = [sum(map(abs, column), ZERO).upper() * arb((1, -self.bits)) for column in terms]
            if before and not any(gap > size for gap, size in zip(gaps, sizes, strict=True)):
                return list(map(blurred, totals, map(add, gaps, sizes)))
            before, width = totals, 2 * width
        raise Unresolved("it does not settle: its terms oscillate, and yet do not cancel")

    def _require_fall(self, low: int) -> None:
        """A window would give a number for 1 - 1 + 1 - ... too."""
        with ctx.workprec(ctx.prec + 1100):
            sample = self.integrands.at([x.mid() for x in self.fixed])
            near, far = (
                sample([arb(low + 2**j + i) for i in range(16)], [], ROUGH_BITS).columns for j in (128, 1024)
            )
        for nearer, further in zip(near, far, strict=True):
            before, after = sum(map(abs, nearer), ZERO), sum(map(abs, further), ZERO)
            if after > 0 and after > before / 4:
                raise UndefinedError("it diverges, since its terms do not tend to 0")


def _cancels(sample: Sample, floors: Sequence[arb], bits: int) -> bool:
    """Whether values that count have lost the bits that they need."""
    for column, floor in zip(sample.columns, floors, strict=True):
        for x in (
            column[-1] * sample.density[-1],
            column[len(column) // 2] * sample.density[len(column) // 2],
        ):
            if (
                x.is_finite()
                and x.rel_accuracy_bits() < bits - 16 * (bits > 32)
                and x.rad() > floor * arb((1, -ctx.prec))
            ):
                return True
    return False


@lru_cache(maxsize=16)
def _window(width: int, bits: int, precision: int) -> list[arb]:
    """It falls from 1 to 0 over twice the width."""
    work.spend(width * 2e-5 * (1 + precision / 500) ** 2)
    steepness = arb(sqrt((bits + 8) * log(2))) / width
    return [(steepness * (j - width)).erfc() / 2 for j in range(2 * width)]


class Summation:
    """Sums over one lattice, as functions of the balls of `symbols`."""

    def __init__(
        self, nodes: Sequence[Expectation], symbols: Sequence[sp.Symbol], average: Averaging
    ) -> None:
        parts = [layers(node) for node in nodes]
        self.integrands = Integrands(parts, symbols, average)
        self.ends = Program(nodes[0].law.support, symbols, average)
        self.is_plain = not any(part.inner for part in parts)
        k, terms = parts[0].variable, sp.Tuple(*(part.integrand for part in parts))
        powers = ((x.base, x.exp) for x in terms.atoms(sp.Pow, sp.exp) if x.exp.has(k))
        # The terms oscillate if one of these is negative or complex.
        phases = [x for base, power in powers for x in (base, power**2)]
        self.phases = Program([x for x in phases if x.free_symbols <= {*symbols, k}], [*symbols, k], average)

    def __call__(self, fixed: Sequence[Ball], bits: int) -> list[Ball]:
        first, last = self.ends(fixed)
        low, is_endless = _whole(first), bool(last.real == arb.pos_inf())
        high = None if is_endless else _whole(last)
        if low is None or (high is None and not is_endless):
            return [NAN] * self.integrands.count
        terms, edge = _Terms(self.integrands, fixed, bits), max(64, bits)
        with approximation() as step:
            step.is_proved = is_steering()
            if high is None:
                return self._endless(terms, low, edge)
            if high - low >= DIRECT_TERMS:
                try:
                    return terms.accelerated(low, high, edge)
                except Unresolved as error:
                    if high - low >= MAX_TERMS:
                        raise Unresolved(
                            f"it has more than {MAX_TERMS:,} terms to add, and {error}"
                        ) from None
            step.is_proved |= self.is_plain
            return terms.direct(low, high)

    def _endless(self, terms: _Terms, low: int, edge: int) -> list[Ball]:
        phases = self.phases([*terms.fixed, arb(abs(low) + 10**6) / 3])
        if Sight.WAVE not in self.integrands.sights and all(not (x.imag != 0 or x.real < 0) for x in phases):
            return terms.accelerated(low, None, edge)
        try:
            return terms.windowed(low)
        except Unresolved:
            # The size of terms that oscillate does not show that their sum diverges.
            with suppress(Unresolved, UndefinedError):
                return terms.accelerated(low, None, edge)
            raise
