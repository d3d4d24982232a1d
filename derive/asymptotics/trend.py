"""Where values along an approach are heading. This is evidence, not proof, and never shows divergence."""

from collections.abc import Sequence
from itertools import pairwise

from flint import acb, arb, ctx

from resolvent.derive.asymptotics.approach import Sample


def heading(samples: Sequence[Sample]) -> acb | None:
    """A ball for the limit, if the values have stopped moving or converge at least like a steady power.

    Each sample is twice as deep as the last, so under a power law each step gains twice as many digits.
    """
    if len(samples) < 3:
        return None
    with ctx.workprec(4096):
        values = [sample.value for sample in samples[-4:]]
        steps = [b - a for a, b in pairwise(values)]
        gains = [(a.abs_upper() / b.abs_upper()).log() for a, b in pairwise(steps)]
        is_steady = len(gains) == 2 and gains[0] > 0 and gains[1] > 1.6 * gains[0] and gains[1] > 7
        if not (is_steady or steps[-1].contains(0)):
            return None
        width = arb(0, steps[-1].abs_upper())
        is_real = all(value.imag.contains(0) for value in values)
        return acb(values[-1].real + width) if is_real else values[-1] + acb(width, width)
