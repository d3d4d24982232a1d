"""Gaussian means of smooth functions of one projection, E wᵖ g(μ + c·w), for many μ, with estimated errors.

The trapezoid rule converges geometrically on them. Its nodes lie on one lattice whatever μ is, so each value
of g serves every μ within reach. With d = (μ - μ₀)/c, and nodes wₖ = k·h measured from μ₀, the sum is
exp(-d²/2)·Σ φ(wₖ)·(wₖ - d)ᵖ·g(μ₀ + c·wₖ)·exp(d·h)ᵏ, which takes one polynomial for all μ near μ₀.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import ceil, comb, log, pi, sqrt
from operator import mul
from typing import Any

from flint import acb_poly, arb, arb_poly

from resolvent.derive.backends.balls.columns import Column
from resolvent.derive.backends.balls.panels import Unresolved, blurred
from resolvent.derive.backends.balls.tanh_sinh import NEGLIGIBLE
from resolvent.derive.backends.balls.watching import Sight, is_unseen, sign_change
from resolvent.derive.language import work
from resolvent.derive.language.arithmetic import ZERO, Ball

# Past this many nodes an adaptive rule is quicker.
MAX_NODES = 4000
# Where, in standard deviations, the integrand must not have risen again.
_FAR = [arb(side * x) for x in (32, 64, 256, 4096) for side in (1, -1)]


@dataclass
class _Block:
    """The rule round one centre: for each mean and each power of w, polynomials on even and odd nodes."""

    centre: arb
    level: int
    bits: int
    h: arb
    first: int
    polynomials: list[list[tuple[Any, Any]]]
    # For each mean: that of the modulus, and a bound on the terms left out.
    sizes: list[arb]
    rests: list[arb]


class Sharp(Unresolved):
    """A profile has a kink, or a step that would take too many nodes."""

    def __init__(self) -> None:
        super().__init__("its integrand has a step that is too sharp")


class Convolution:
    """`g` gives the columns of the profiles and then of their watches. A mean is a profile and a power."""

    def __init__(
        self,
        g: Callable[[Column], list[Column]],
        sights: Sequence[Sight],
        means: Sequence[tuple[int, int]],
        c: arb,
    ) -> None:
        self.g, self.sights, self.means, self.c = g, sights, means, c
        # Centres lie at multiples of this power of two, which is between |c| and 2|c|.
        mantissa, exponent = c.mid().man_exp()
        self.unit = arb((1, int(exponent + mantissa.bit_length())))
        self.rows: dict[tuple[int, int], tuple[Ball, ...]] = {}
        self.blocks: dict[int, _Block | None] = {}
        self.weights: dict[tuple[int, int], list[Column]] = {}

    def __call__(self, mu: arb, bits: int) -> list[Ball] | None:
        """None if μ is too uncertain for the lattice, or the mass lies too far from it."""
        if not ((abs(mu) + abs(self.c)) / abs(self.c)).rad() < 2**-20:
            return None
        index = int((mu / self.unit + 0.5).mid().floor().unique_fmpz())
        block = self.blocks.get(index)
        if index not in self.blocks or (block is not None and block.bits < bits):
            # The Gaussian alone needs this step, on every second node.
            step = pi * sqrt(2 / (bits * log(2) + 4))
            level = max(ceil(log(2 * float(self.unit / abs(self.c)) / step, 2)), block.level if block else 0)
            block = self.blocks[index] = self._block(index, level, bits + 4)
        while block is not None:
            if (values := self._sums(block, mu, bits)) is not None:
                return values
            block = self.blocks[index] = self._block(index, block.level + 1, block.bits)
        return None

    def _sums(self, block: _Block, mu: arb, bits: int) -> list[Ball] | None:
        d = (mu - block.centre) / self.c
        r, scale = (d * block.h).exp(), (d * (block.first * block.h - d / 2)).exp()
        square, tolerance, found = r * r, arb((1, -bits)), []
        for parts, size, rest in zip(block.polynomials, block.sizes, block.rests, strict=True):
            p, even, odd = len(parts) - 1, ZERO, ZERO
            for i, (on_even, on_odd) in enumerate(parts):
                factor = comb(p, i) * (-d) ** (p - i) * scale if i < p else scale
                even, odd = even + factor * on_even(square), odd + factor * r * on_odd(square)
            work.spend(len(parts) * (5e-6 - block.first * 1.2e-7))
            if (gap := (even - odd).abs_lower()) > size * tolerance + NEGLIGIBLE:
                return None
            found.append(blurred(even + odd, gap + rest))
        return found

    def _columns(self, middle: int, reach: int, level: int) -> list[Column]:
        """At the points unit·k/2^level, for k within `reach` of `middle`."""
        keys = []
        for k in range(middle - reach, middle + reach + 1):
            twos = min(level, (k & -k).bit_length() - 1) if k else level
            keys.append((k >> twos, level - twos))
        if new := [key for key in keys if key not in self.rows]:
            columns = self.g([arb((k, -depth)) * self.unit for k, depth in new])
            self.rows.update(zip(new, zip(*columns, strict=True), strict=True))
        return list(map(list, zip(*map(self.rows.__getitem__, keys), strict=True)))

    def _weights(self, reach: int, level: int, h: arb) -> list[Column]:
        """φ(w)·wᵖ·|h| at the nodes, for each power."""
        if (reach, level) not in self.weights:
            nodes, scale = [k * h for k in range(-reach, reach + 1)], abs(h) / (2 * arb.pi()).sqrt()
            self.weights[reach, level] = found = [[(w * w / -2).exp() * scale for w in nodes]]
            for _ in range(max(p for _, p in self.means)):
                found.append(list(map(mul, found[-1], nodes)))
        return self.weights[reach, level]

    def _block(self, index: int, level: int, bits: int) -> _Block | None:
        span, count = ceil(sqrt(2 * bits * log(2))) + 3, 1 + max(profile for profile, _ in self.means)
        widest = 2 * span + 16
        while True:
            h = self.unit / self.c / 2**level
            if 2 * (reach := ceil(span / abs(float(h)))) > MAX_NODES:
                raise Sharp
            columns = self._columns(index << level, reach, level)
            work.spend(reach * (3e-6 + 1e-6 * len(columns) + 1e-6 * sum(p + 1 for _, p in self.means)))
            watched = list(zip(self.sights, columns[count:], strict=True))
            if any(sight is Sight.KINK and sign_change(column) for sight, column in watched):
                raise Sharp
            if any(is_unseen(sight, column) for sight, column in watched):
                level += 1
                continue
            weights = self._weights(reach, level, h)
            terms = [[list(map(mul, w, columns[i])) for w in weights[: p + 1]] for i, p in self.means]
            sizes = [sum(map(abs, parts[0]), ZERO).upper() for parts in terms]
            if not sum(sizes, ZERO).is_finite():
                return None
            # Moving the centre by up to one deviation raises the outermost terms by this much.
            tilt = arb(span).exp() / abs(h)
            ends = [
                sum(map(abs, parts[0][:2] + parts[0][-2:]), ZERO) * (span + 1) ** (len(parts) - 1)
                for parts in terms
            ]
            rests = [(end * tilt).upper() for end in ends]
            if all(
                rest <= size * arb((1, -bits)) + NEGLIGIBLE for rest, size in zip(rests, sizes, strict=True)
            ):
                break
            if (span := span + 2 + span // 4) > widest:
                return None
        centre = index * self.unit
        if bits > 24 and not self._stays_down(centre, span, sizes, bits):
            return None
        kinds = [arb_poly if type(sum(parts[0], ZERO)) is arb else acb_poly for parts in terms]
        polynomials = [
            [(f(x[::2]), f(x[1::2])) for x in parts] for f, parts in zip(kinds, terms, strict=True)
        ]
        return _Block(centre, level, bits, h, -reach, polynomials, sizes, rests)

    def _stays_down(self, centre: arb, span: int, sizes: list[arb], bits: int) -> bool:
        far = [w for w in _FAR if abs(w) > span]
        columns = self.g([centre + self.c * w for w in far])
        weights = [(abs(w) - w * w / 2).exp() * arb((1, bits)) for w in far]
        return not any(
            x.abs_lower() > size + NEGLIGIBLE
            for (profile, _), size in zip(self.means, sizes, strict=True)
            for x in map(mul, weights, columns[profile])
        )
