"""The real points at which the Stieltjes transform g is not analytic, to all the digits of float64.

Near such a point x, g is a + c·(z - x)^β: β is -1 at an atom, 1/2 at a soft edge, and between -1 and 0 where
the density diverges. So g'/g'' vanishes like z - x, and Newton's method on it closes in on x. The mass there
is the limit of |(z - x)²·g'|. Beside a density like x^(-6/7), 16 digits of it take |z - x| < 1e-112.
"""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from itertools import pairwise
from typing import NamedTuple

from flint import acb, arb, ctx

from resolvent.derive.backends.balls.block_system import log2, two_to
from resolvent.derive.language.errors import PrecisionError
from resolvent.evaluation.spectra.transform import PreciseTransform, Visit

# Positions and masses are settled to this many bits, and differences are taken this many below the height.
BITS, STENCIL_BITS = 64, 36
MOST_STEPS, MOST_SETBACKS, MOST_HIDDEN_EDGES = 400, 6, 20


class Singularity(NamedTuple):
    """`before` and `after` say whether there is a density at `reach` to its left and to its right."""

    position: arb
    reach: arb
    mass: float
    before: bool
    after: bool


def _too_fine(x: arb) -> PrecisionError:
    return PrecisionError(
        f"the spectrum has a band, a gap or a peak at {float(x):.12g} that is too narrow for float64. "
        "Set the term that makes it to 0, or make that term larger."
    )


def _hides_more(views: list[tuple[float, arb]], is_atom: bool) -> bool:
    """Whether β and the mass, as they seemed from further off, tell of more beside this point."""
    power, mass = views[-1]
    if not is_atom:
        return views[0][0] < min(0, power - 0.2)
    # A density that adds to the mass also moves β off -1.
    return any(
        abs(seen - mass) > (1e4 * abs(beta + 1) + 1e-10) * mass or not -1.01 < beta < 0
        for beta, seen in views
    )


class RealAxis:
    """The transform on and near the real axis, at whatever precision each distance from it needs."""

    def __init__(self, transform: PreciseTransform) -> None:
        self._g = transform

    def _depth(self, distance: arb) -> int:
        return max(0, int(self._g.top - log2(distance)))

    def _precision(self, distance: arb) -> AbstractContextManager[None]:
        """Enough for work at this distance from a singularity."""
        manager: AbstractContextManager[None] = ctx.workprec(320 + 4 * self._depth(distance))
        return manager

    def value(self, z: complex) -> complex:
        with self._precision(arb(z.imag)):
            there = self._g.moved(self._g.far, acb(z))
            return complex(self._g.value(there, there.z, BITS)[0])

    def _is_inside(self, start: Visit, x: arb, distance: arb) -> bool:
        """Whether there is a density at x, which is about so far from any singularity."""
        bits = 2 * (BITS + self._depth(distance))
        with self._precision(distance):
            there = self._g.moved(start, acb(x))
            g, size, _ = self._g.value(there, there.z, bits + 32)
            return bool(abs(g.imag) > two_to(-bits) * (size + two_to(-self._g.top)))

    def _offset(self, here: Visit) -> tuple[acb, float, arb]:
        """z - x, β, and |(z - x)²·g'|, as they seem from here."""
        step, values = acb(0, here.z.imag * two_to(-STENCIL_BITS - 1)), []
        z, bits = here.z, 3 * STENCIL_BITS + BITS + 16 + self._depth(here.z.imag) / 2
        for k in (-3, -1, 1, 3):
            value, _, here = self._g.value(here, (z + k * step).mid(), bits)
            values.append(value)
        a, b, c, d = values
        first, second = (c - b) / (2 * step), (a - b - c + d) / (8 * step**2)
        third = (d - 3 * c + 3 * b - a) / (8 * step**3)
        slope = (1 - first * third / second**2).mid()
        offset = (first / second / slope).mid()
        return offset, float((1 + 1 / slope).real), abs(offset**2 * first).mid()

    def _closed_in(self, centre: arb, height: arb, radius: arb) -> Singularity | None:
        """The singularity within the radius, if any. Among several it may be just a point between them."""
        least = two_to(-self._g.finest)
        with self._precision(height):
            here = self._g.moved(self._g.far, acb(centre, height))
        nearest, mass, setbacks = arb("inf"), arb(0), 0
        views: list[tuple[float, arb]] = []
        for _ in range(MOST_STEPS):
            with self._precision(here.z.imag * two_to(-BITS)):
                before, (offset, power, mass) = mass, self._offset(here)
                target, distance = here.z - offset, abs(offset).mid()
                x = target.real.mid()
                if not views and not abs(target - centre) < radius:
                    return None
                views.append((power, mass))
                setbacks += not distance < nearest / 2
                if setbacks > MOST_SETBACKS or not abs(target - centre) < radius:
                    break
                nearest = min(nearest, distance)
                if distance > 4 * here.z.imag:
                    here = self._g.moved(here, acb(x, distance))
                is_atom = abs(mass - before) < two_to(-BITS) * mass
                is_placed = distance < two_to(-BITS) * abs(x)
                if (power > 0.1 and is_placed) or (
                    (is_atom or mass < least) and distance < least and (is_placed or abs(x) < distance)
                ):
                    if _hides_more(views, is_atom):
                        raise _too_fine(x)
                    x = x if is_placed else arb(0)
                    sides = (self._is_inside(here, x + side * distance, distance) for side in (-1, 1))
                    return Singularity(x, distance, float(mass) * is_atom, *sides)
                lower = min(max(4 * abs(target.imag).mid(), distance * two_to(-BITS)), distance / 4)
                here = self._g.moved(here, acb(x, lower))
        if views[0][0] < 0 or not setbacks:
            raise _too_fine(centre)
        x = here.z.real
        return Singularity(x, arb(0), 0, *[self._is_inside(here, x, here.z.imag)] * 2)

    def _edge_between(self, left: Singularity, right: Singularity) -> Singularity:
        """Bisection in the logarithm of the distance from the nearer of the two."""
        half = ((right.position - left.position) / 2).mid()
        is_left = self._is_inside(self._g.far, left.position + half, half) != left.after
        end, side, state = (left, 1, left.after) if is_left else (right, -1, right.before)
        near, far = max(end.reach, two_to(-self._g.finest)), half
        while far > near * (1 + two_to(-12)):
            middle = (near * far).sqrt().mid()
            is_same = self._is_inside(self._g.far, end.position + side * middle, middle) == state
            near, far = (middle, far) if is_same else (near, middle)
        found = self._closed_in(end.position + side * far, (far * two_to(-11)).mid(), far / 2)
        if found is None or found.before == found.after:
            raise _too_fine(end.position)
        return found

    def points(self, spots: Iterable[tuple[float, float, float]], bound: float) -> list[Singularity]:
        """The singularities in increasing order, from the centre, width and radius of each suspected spot."""
        found = [Singularity(arb(side * bound), arb(0), 0, False, False) for side in (-1, 1)]
        for centre, width, radius in spots:
            point = self._closed_in(arb(centre), arb(min(width, radius / 4)), arb(radius))
            if point and not any(abs(point.position - p.position) <= point.reach + p.reach for p in found):
                found.append(point)
        with self._precision(two_to(-self._g.finest)):
            for _ in range(MOST_HIDDEN_EDGES):
                found.sort(key=lambda point: point.position)
                odd = [(left, right) for left, right in pairwise(found) if left.after != right.before]
                if not odd:
                    break
                found.append(self._edge_between(*odd[0]))
            else:
                raise _too_fine(odd[0][0].position)
        found = [point for point in found if point.mass or point.before != point.after]
        for left, right in pairwise(found):
            if float(left.position) == float(right.position):
                raise _too_fine(left.position)
        return found
