"""The Stieltjes transform in any precision, carried from point to point of the upper half-plane."""

from typing import NamedTuple

import numpy as np
import sympy as sp
from flint import acb, arb, ctx

from resolvent.derive.backends.balls.block_paths import Stop, follow
from resolvent.derive.backends.balls.block_system import BlockSystem, Solution, log2, two_to
from resolvent.derive.backends.balls.dyson import Limit, RefusalError, diagonal
from resolvent.derive.backends.balls.stages import Evaluation, sharp
from resolvent.derive.kernel.pencil import Pencil
from resolvent.derive.kernel.stages import Kernel, is_costly
from resolvent.derive.language.errors import InputError, PrecisionError
from resolvent.derive.language.model import Point

# Coefficients that take a quadrature are computed to no more bits than this.
COSTLY_BITS = 192
# A band or an atom with less mass than this could escape the survey in float64.
LEAST_SHARE = 1e-7


class Visit(NamedTuple):
    z: acb
    root: Solution


class PreciseTransform:
    """`pencil` is that of H - i·I, and the outputs of `kernel` are its coefficients.

    The methods work at the precision of the context.
    """

    def __init__(self, pencil: Pencil, kernel: Kernel, point: Point) -> None:
        self._pencil, self._kernel, self._evaluation = pencil, kernel, Evaluation([kernel], point)
        self._systems: dict[int, BlockSystem] = {}
        self._blocks = pencil.inversions[0].diagonal
        limit = Limit(pencil, self._values(COSTLY_BITS), 64)
        whole = sum(limit.system.sizes[block] for block in self._blocks)
        share = min(float(abs(part.size * part.weight / whole)) for part in limit.system.parts)
        if share < LEAST_SHARE * (1 - 1e-9):
            raise InputError(
                f"a size or a weight is only {share:.3g} of the size of the matrix, and below "
                f"{LEAST_SHARE:g} its part of the spectrum could be missed. Make it larger, or leave it out."
            )
        with ctx.workprec(limit.working):
            try:
                if pencil.inversions[0].nested:
                    limit.root()
            except RefusalError as refusal:
                raise InputError(f"a matrix that is inverted {refusal}. Add a regulariser.") from None
            if (far := limit.far(pencil.inversions[0], -1j, limit.top)) is None:
                raise PrecisionError("the Stieltjes transform was not found far above the real axis.")
            self.far = Visit(acb(0, 1 + two_to(limit.top)), far.root)
        # A point with a long denominator, such as 1 + 1e-50, can lie that close to a threshold.
        numbers = sp.Tuple(*point.values(), *kernel.outputs.values()).atoms(sp.Rational)
        # No width or mass is less than 2^-finest, and no eigenvalue is more than 2^top.
        self.finest = limit.depth + 2 * sum(number.q.bit_length() for number in numbers)
        self.top = limit.top

    def _values(self, bits: int) -> dict[sp.Expr, acb]:
        bits = min(bits, COSTLY_BITS) if is_costly([self._kernel]) else bits
        with ctx.workprec(bits):
            balls = sharp(self._evaluation.values(0, bits), list(self._kernel.outputs.values()))
        # One that cannot be told from 0 is 0.
        balls = [acb(*(0 if x.contains(0) else x for x in (ball.real, ball.imag))) for ball in balls]
        return dict(zip(self._pencil.coefficients, balls, strict=True))

    @property
    def _system(self) -> BlockSystem:
        bits = 1 << (ctx.prec - 1).bit_length()
        if bits not in self._systems:
            with ctx.workprec(bits):
                self._systems[bits] = BlockSystem.of(self._pencil, self._values(bits))
        return self._systems[bits]

    def _lift(self, z: acb) -> dict[tuple[int, int], acb]:
        return diagonal(self._blocks, 1j - z, arb(1))

    def moved(self, start: Visit, z: acb) -> Visit:
        """The transform carried to z along a straight line, which may end on the real axis."""
        z, system = z.mid(), self._system
        if (start.z - z).contains(0):
            return start
        away = ((start.z - z) / abs(start.z - z)).mid()
        first = Stop.of(log2(start.z - z), start.root)
        *_, last = first, *follow(system, lambda t: self._lift(z + away * t), first, -ctx.prec, lands=True)
        if last.level > -np.inf:
            raise _lost(z)
        return Visit(z, last.root)

    def value(self, near: Visit, z: acb, bits: float) -> tuple[acb, arb, Visit]:
        """g(z) to so many bits of the size of its terms, and that size, for a z next to `near`."""
        system = self._system
        tries = (system.solve(near.root.x, self._lift(z), bits, 8, in_logs) for in_logs in (True, False))
        if (root := next(filter(None, tries), None)) is None:
            raise _lost(z)
        sizes = np.array([system.sizes[block] for block in self._blocks], object)
        g, scales = system.read(root.inverses, [(block, block) for block in self._blocks])
        return ((sizes * g).sum() / sizes.sum()).mid(), scales.sum(), Visit(z, root)


def _lost(z: acb) -> PrecisionError:
    return PrecisionError(f"the Stieltjes transform could not be followed down to {float(z.real):.12g}.")
