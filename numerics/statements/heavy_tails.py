"""Whether draws look as if they had a mean and a variance."""

from enum import IntEnum

import numpy as np

from resolvent.numerics.ensembles import Array
from resolvent.numerics.statements.nodes import Node

# No draw of a light tail is this many times the typical deviation.
FAR_OUT = 10
# Hill's estimate of the tail index must clear 1 or 2 by this many of its own standard errors.
CLEARANCE = 2.5
# A variance that rests on fewer draws than this, in effect, may well be too small.
STEADY_DRAWS = 12
_POLYNOMIAL = {
    "number",
    "constant",
    "add",
    "mul",
    "matrix",
    "transpose",
    "tr",
    "det",
    "norm",
    "stack",
    "diag",
}
_POLYNOMIAL |= {"kron", "hadamard", "vec", "average", "gradient", "jacobian", "diff"}


class Tail(IntEnum):
    """From the best to the worst. Only the first two have a standard error."""

    LIGHT, UNSTEADY, RARE, NO_VARIANCE, NO_MEAN = range(5)

    @property
    def words(self) -> str:
        return (
            "",
            "a few large draws make up most of the variance",
            "too few draws differ from the rest",
            "the draws have too heavy a tail for a standard error",
            "the draws have so heavy a tail that their mean may not exist",
        )[self]


def is_polynomial(mean: Node) -> bool:
    """Whether its body is a polynomial in random matrices, or the norm of one. Then it has every moment."""

    def is_fixed(node: Node) -> bool:
        return not any(x.head == "matrix" and x.data[0] in ("gaussian", "wigner") for x in node.walk())

    def is_whole_power(node: Node) -> bool:
        return node.head == "power" and node.parts[1].head == "number" and node.parts[1].data >= 0

    return all(x.head in _POLYNOMIAL or is_whole_power(x) or is_fixed(x) for x in mean.walk(is_fixed))


class Deviations:
    """For each draw, the largest distance of an entry from its centre, in units of what is typical of it."""

    def __init__(self) -> None:
        self._sizes: list[Array] = []
        self._centre = self._unit = np.zeros(0)

    def add(self, draws: Array) -> None:
        rows = draws.reshape(len(draws), -1)
        if not self._sizes:
            first = rows[:200]
            self._centre = np.median(first.real, axis=0)
            if np.iscomplexobj(first):
                self._centre = self._centre + 1j * np.median(first.imag, axis=0)
            # Rounding has no tail to speak of.
            floor = 1e-6 * np.median(np.abs(first).max(axis=1)) + 1e-100
            self._unit = np.median(np.abs(first - self._centre), axis=0) + floor
        self._sizes.append((np.abs(rows - self._centre) / self._unit).max(axis=1))

    def tail(self, has_moments: bool, has_jumps: bool) -> Tail:
        sizes = np.sort(np.concatenate(self._sizes))[::-1]
        if has_jumps and np.count_nonzero(sizes > 1e-3) < 3 * STEADY_DRAWS:
            return Tail.RARE
        if sizes[0] < FAR_OUT:
            return Tail.LIGHT
        count = min(round(len(sizes) ** 0.5), np.count_nonzero(sizes > 1e-3) - 1)
        if count > 0:
            # Hill's estimate of 1/a, where the chance of a deviation beyond x falls as 1/x^a.
            heaviness = np.log(sizes[:count] / sizes[count]).mean() * (1 + CLEARANCE / count**0.5)
            if heaviness > 1 / 2:
                return Tail.UNSTEADY if has_moments else Tail.NO_MEAN if heaviness > 1 else Tail.NO_VARIANCE
        squares = (sizes / sizes[0]) ** 2
        return Tail.LIGHT if squares.sum() ** 2 > STEADY_DRAWS * (squares**2).sum() else Tail.UNSTEADY
