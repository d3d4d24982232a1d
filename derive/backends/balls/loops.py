"""Means round a closed path in balls, by the trapezoid rule. Its error is estimated from its convergence."""

from collections.abc import Callable, Sequence

import sympy as sp
from flint import acb, arb, ctx, fmpq

from resolvent.derive.backends.balls.means import Mean, are_sharp
from resolvent.derive.backends.balls.program import Averaging, Program
from resolvent.derive.language.arithmetic import NAN, Ball, narrowed
from resolvent.derive.language.errors import PrecisionError
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.functions import unfold
from resolvent.derive.language.laws import Pinched

FEWEST_NODES, MOST_NODES = 32, 2**16
# The bits of the working precision that the rule leaves to cancellation.
SPARED_BITS = 16


class Trapezoid:
    def __init__(
        self, nodes: Sequence[Expectation], symbols: Sequence[sp.Symbol], average: Averaging
    ) -> None:
        self.programs = [Program([unfold(x.integrand)], [*symbols, *x.variables], average) for x in nodes]
        self.fades = isinstance(nodes[0].law, Pinched)

    def __call__(self, fixed: Sequence[Ball], bits: int) -> list[Ball]:
        return [self._mean(program, fixed, bits) for program in self.programs]

    def _mean(self, program: Program, fixed: Sequence[Ball], bits: int) -> Ball:
        total, size, tolerance = acb(0), arb(0), arb(2) ** (SPARED_BITS - bits)
        count, mean, change = FEWEST_NODES, NAN, arb("nan")
        while count <= MOST_NODES:
            # The offset keeps the nodes off 0 and ½, where the path crosses the axis.
            steps = range(count) if count == FEWEST_NODES else range(1, count, 2)
            places = [fmpq(k, count) + fmpq(1, 3 * FEWEST_NODES) for k in steps]
            places = [x - 1 if x > 1 else x for x in places]
            for side in (
                sorted((x for x in places if 2 * x < 1), reverse=True),
                sorted(x for x in places if 2 * x > 1),
            ):
                peak = arb(0)
                for x in side:
                    value = program([*fixed, arb(x)])[0]
                    total, size, peak = total + value, size + value.abs_upper(), peak.max(value.abs_upper())
                    # From the middle outwards, until nothing is left so near the branch point.
                    if (
                        self.fades
                        and min(x, 1 - x) < fmpq(1, 4)
                        and value.abs_upper() <= tolerance * peak / 256
                    ):
                        break
            if not total.is_finite():
                return NAN
            last, mean = mean, total / count
            before, change = change, (mean.mid() - acb(last).mid()).abs_upper()
            # Each doubling at least squares the factor by which the one before cut the error.
            error = change * (change / before).min(1) if before > 0 else change
            if before < size / count / 100 and error <= tolerance * size / count + mean.rad():
                radius = arb(0, (error + tolerance * size / count * self.fades).upper())
                return narrowed(mean + acb(radius, radius))
            count *= 2
        raise PrecisionError(f"its path needs more than {MOST_NODES:,} nodes")


class LoopMean(Mean):
    method, is_estimate = Trapezoid, True

    def __str__(self) -> str:
        return "Cauchy's integral round the spectrum"

    def _value(self, parameters: Sequence[Ball], sampled: Callable[[int], Ball]) -> tuple[Ball, bool]:
        return (sampled(ctx.prec) if are_sharp(parameters) else NAN), False
