"""Double-exponential rules between cuts. They converge as fast with a cusp or a singularity at a cut.

The error is estimated by the gap between two rules, so nothing here is certified.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import pairwise
from math import asinh, ceil, log
from operator import mul

from flint import arb, ctx

from resolvent.derive.backends.balls.panels import Unresolved, blurred
from resolvent.derive.language.arithmetic import ZERO, Ball

# The values at some nodes. Their weights say how much each matters.
Sampler = Callable[[list[arb], list[arb]], list[Ball]]

# The first rule has this many nodes for each unit of t. Its ends are at most at ±MAX_REACH.
FIRST, MAX_REACH = 4, 9
# A Gaussian tail this far out is not resolved.
NEGLIGIBLE = arb((1, -(2**16)))


@lru_cache(maxsize=2**16)
def _node(t: float, is_finite: bool, precision: int) -> tuple[arb, arb]:
    """The distance from the nearer end of [0, 1], or from the end of a half-line, and its derivative."""
    s = arb(t)
    if not is_finite:
        distance = (s - (-s).exp()).exp()
        return distance.mid(), (distance * (1 + (-s).exp())).mid()
    distance = 1 / (1 + (arb.pi() * abs(s).sinh()).exp())
    return distance.mid(), (arb.pi() * s.cosh() * distance * (1 - distance)).mid()


@lru_cache(maxsize=2**10)
def _nodes(indices: range, density: int, is_finite: bool, precision: int) -> list[tuple[bool, arb, arb]]:
    return [(k > 0, *_node(k / density, is_finite, precision)) for k in indices]


class _Piece:
    """The rule between two cuts, of which one may be infinite."""

    def __init__(self, f: Sampler, a: arb, b: arb, depth: int) -> None:
        self.f, self.a, self.b, self.is_finite = f, a, b, a.is_finite() and b.is_finite()
        self.density, self.lost = FIRST, ZERO
        reach = ceil(FIRST * (asinh(depth * log(2) / 3.14) if self.is_finite else log(depth * log(2))))
        self.ends = [-reach, reach if self.is_finite else ceil(FIRST * log(2 * depth * log(2)) / 2)]
        self.terms = self._terms(range(self.ends[0], self.ends[1] + 1))
        # Beside a singular end the digits of the parameters run out.
        for side, step in ((0, 1), (-1, -1)):
            while len(self.terms) > 2 * FIRST and not self.terms[side].is_finite():
                del self.terms[side]
                self.ends[side] += step

    def _terms(self, indices: range) -> list[Ball]:
        a, b, rule = self.a, self.b, _nodes(indices, self.density, self.is_finite, ctx.prec)
        if self.is_finite:
            width = b - a
            nodes = [b - width * d if is_right else a + width * d for is_right, d, _ in rule]
            weights = [width * weight for *_, weight in rule]
        else:
            nodes = [a + d for _, d, _ in rule] if a.is_finite() else [b - d for _, d, _ in rule]
            weights = [weight for *_, weight in rule]
        return list(map(mul, weights, self.f(nodes, weights)))

    def extend(self, tolerance: arb) -> None:
        """Outwards, until the terms are negligible and falling."""
        for side, step in ((0, -1), (-1, 1)):
            while abs(last := self.terms[side]) > tolerance.min(abs(self.terms[side - step]).upper()):
                k = self.ends[side] + step
                if abs(k) > FIRST * MAX_REACH or not (term := self._terms(range(k, k + 1))[0]).is_finite():
                    if not abs(last) < abs(self.terms[side - step]) / 4:
                        raise Unresolved("its integrand is too singular, or does not decay")
                    break
                self.terms.insert(len(self.terms) if side else 0, term)
                self.ends[side] = k
            self.lost += self.terms[side].abs_upper()

    def integral(self, tolerance: arb, halvings: int) -> Ball:
        total = sum(self.terms, ZERO)
        for _ in range(halvings):
            before, self.density = total / self.density, 2 * self.density
            self.ends = [2 * end for end in self.ends]
            total += sum(self._terms(range(self.ends[0] + 1, self.ends[1], 2)), ZERO)
            if not (value := total / self.density).is_finite():
                break
            gap = abs(value.mid() - before.mid()).upper()
            if total.abs_upper() < NEGLIGIBLE and not total.is_zero():
                return blurred(value, NEGLIGIBLE)
            if gap <= (tolerance + self.lost + 2 * value.rad()).upper():
                return blurred(value, 2 * (gap + self.lost))
        raise Unresolved("its integrand was not resolved")


def integrate(f: Sampler, cuts: Sequence[arb], bits: int, depth: int) -> Ball:
    """The integral, to `bits` bits of that of |f|. Nodes come within 2^-depth of each cut, or nearer."""
    pieces = [_Piece(f, a, b, depth) for a, b in pairwise(cuts)]
    mass = sum((sum(map(abs, piece.terms), ZERO) for piece in pieces), ZERO) / FIRST
    if not mass.is_finite():
        raise Unresolved("its integrand is not finite everywhere")
    for piece in pieces:
        piece.extend((mass * arb(2) ** -(bits + 4) + NEGLIGIBLE).upper())
    mass = sum((sum(map(abs, piece.terms), ZERO) for piece in pieces), ZERO) / FIRST
    tolerance = (mass * arb(2) ** -bits + NEGLIGIBLE).upper()
    return sum((piece.integral(tolerance, depth.bit_length()) for piece in pieces), ZERO)
