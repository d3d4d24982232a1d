"""Means round a closed path in balls, by the trapezoid rule. Its error is estimated from its convergence."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any

import sympy as sp
from flint import acb, arb, ctx, fmpq

from resolvent.derive.backends.balls.means import Mean, are_sharp
from resolvent.derive.backends.balls.program import Averaging, Program
from resolvent.derive.language.arithmetic import NAN, Ball, narrowed
from resolvent.derive.language.errors import PrecisionError
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.functions import unfold
from resolvent.derive.language.laws import Pinched

FEWEST_NODES, MOST_NODES = 256, 2**16
# It keeps the nodes off 0 and ½, where the path crosses the axis.
OFFSET = fmpq(1, 3 * FEWEST_NODES)
# The rule does without at most so many bits of the working precision, since each doubling is dear.
SPARED_BITS = 46
# While a path is walked, the latest roots of each system (see neighbours.py).
ON_PATH: ContextVar[dict[Any, list[Any]] | None] = ContextVar("on_path", default=None)


class Trapezoid:
    def __init__(
        self, nodes: Sequence[Expectation], symbols: Sequence[sp.Symbol], average: Averaging
    ) -> None:
        self.programs = [Program([unfold(x.integrand)], [*symbols, *x.variables], average) for x in nodes]
        self.fades = isinstance(nodes[0].law, Pinched)

    def __call__(self, fixed: Sequence[Ball], bits: int) -> list[Ball]:
        token = ON_PATH.set(ON_PATH.get() or {})
        try:
            return [self._mean(program, fixed, bits) for program in self.programs]
        finally:
            ON_PATH.reset(token)

    def _sampled(
        self, program: Program, fixed: Sequence[Ball], places: list[fmpq], tolerance: arb
    ) -> dict[fmpq, acb]:
        """From the middle outwards, and if the integrand fades, only until nothing is left of it."""
        found = dict.fromkeys(places, acb(0))
        for side in (
            [x for x in places[::-1] if 2 * (x + OFFSET) < 1],
            [x for x in places if 2 * (x + OFFSET) > 1],
        ):
            peak = arb(0)
            for x in side:
                found[x] = program([*fixed, arb(x + OFFSET)])[0]
                peak = peak.max(height := found[x].abs_upper())
                if self.fades and 4 * min(x, 1 - x) < 1 and height <= tolerance * peak / 256:
                    break
        return found

    def _mean(self, program: Program, fixed: Sequence[Ball], bits: int) -> Ball:
        tolerance, count, values = (
            arb(2) ** (min(SPARED_BITS, 3 * bits // 8) - bits),
            FEWEST_NODES,
            dict[fmpq, acb](),
        )
        while count <= MOST_NODES:
            places = [fmpq(k, count) for k in range(count)]
            values |= self._sampled(program, fixed, [x for x in places if x not in values], tolerance)
            mean, half, quarter = (
                sum((values[x] for x in places[::k]), acb(0)) * k / count for k in (1, 2, 4)
            )
            if not mean.is_finite():
                return NAN
            size = sum(value.abs_upper() for value in values.values()) / count
            change, before = ((a.mid() - b.mid()).abs_upper() for a, b in ((mean, half), (half, quarter)))
            # A doubling squares the error, or raises it to the power 2^(2/3) if the integrand fades.
            error = change * (change / before).min(1) ** 1.5 if before > 0 else change
            if before <= size / 100 + mean.rad() and error <= tolerance * size + mean.rad():
                radius = arb(0, (error + tolerance * size * self.fades).upper())
                return narrowed(mean + acb(radius, radius))
            count *= 2
        raise PrecisionError(f"its path needs more than {MOST_NODES:,} nodes")


class LoopMean(Mean):
    method, is_estimate = Trapezoid, True

    def __str__(self) -> str:
        return "Cauchy's integral round the spectrum"

    def _value(self, parameters: Sequence[Ball], sampled: Callable[[int], Ball]) -> tuple[Ball, bool]:
        return (sampled(ctx.prec) if are_sharp(parameters) else NAN), False
