"""A root of a block equation, followed while a term t on the diagonal of its pencil falls."""

from collections.abc import Callable, Iterator
from math import prod
from typing import NamedTuple

import numpy as np
from flint import acb, arb, ctx

from resolvent.derive.backends.balls.block_system import (
    Array,
    BlockSystem,
    Lift,
    Solution,
    determinant_of,
    log2,
    middles,
    moduli,
    two_to,
)

PATH_BITS, NEWTON_STEPS, MOST_STEPS, SERIES_TERMS = 24, 6, 600, 8
# The shortest step, in binary orders, and the share by which a step may miss its forecast.
SHORTEST, SURPRISE = 2.0**-12, 0.3


class Stop(NamedTuple):
    """The root at t = 2^level, and the determinant of each part's matrix there."""

    level: float
    root: Solution
    determinants: list[acb]

    @classmethod
    def of(cls, level: float, root: Solution) -> "Stop":
        return cls(level, root, [*map(determinant_of, root.matrices)])

    @property
    def watched(self) -> Array:
        """Two roots about to meet differ little, but the determinants of their Jacobians are opposite."""
        return np.array([*self.root.x, self.root.determinant, *self.determinants], object)

    @property
    def scales(self) -> Array:
        return np.array([*self.root.scales, *moduli(self.watched[len(self.root.x) :])], object)

    def logs_over(self, other: "Stop") -> Array:
        """The logarithms of the ratios. Only an unknown that is not lost in cancellation keeps its phase."""
        logs = np.log(self.scales / other.scales)
        for k, (new, old) in enumerate(zip(self.root.x, other.root.x, strict=True)):
            if 8 * abs(new) > self.root.scales[k] and 8 * abs(old) > other.root.scales[k]:
                logs[k] = (new / old).log()
        return np.asarray(middles(logs))

    def distance(self, other: Array) -> float:
        return float(max(moduli((self.watched - other) / self.scales)))


def _in_series(stops: list[Stop], guess: Array) -> Array:
    """The unknowns as a Laurent polynomial in the largest of them, which is taken from the guess.

    Where they diverge together, differences between them matter that powers of t do not keep.
    """
    k = int(np.argmax(moduli(stops[-1].root.x)))
    nodes, at = [1 / stop.root.x[k] for stop in stops], 1 / guess[k]
    weights = [prod((at - b) / (a - b) for b in nodes if b is not a) * a / at for a in nodes]
    return np.asarray(middles(sum(stop.root.x * w for stop, w in zip(stops, weights, strict=True))))


def follow(
    system: BlockSystem,
    lift: Callable[[arb], Lift],
    here: Stop,
    goal: float,
    is_right: Callable[[Solution], bool] | None = None,
    lands: bool = False,
) -> Iterator[Stop]:
    """Stops down to the level `goal`, or until it is stuck. One that `lands` ends at t = 0 if it can.

    Each is forecast by powers of t, and must be near its forecast. With `is_right` that test decides instead,
    and each root is sharp enough for an equation that degenerates there.
    """
    powers, stride, growth = np.full(len(here.watched), acb(0), object), 0.25, 4.0
    past, prefers_series = [here], False
    for _ in range(MOST_STEPS):
        level = max(here.level - stride, goal)
        if not level < here.level or stride < SHORTEST:
            return
        stride = here.level - level
        guess = middles(here.watched * np.exp(powers * (arb(here.level) - level)))
        # The nearer the Jacobian is to singular, the nearer is another root.
        bits = max(-2 * log2(here.root.determinant), 0, -1.5 * level if is_right else 0)
        bits = min(PATH_BITS + bits, ctx.prec / 2)
        x, root = guess[: len(system.cells)], None
        for in_series in (prefers_series, not prefers_series)[: 1 + (len(x) > 1)]:
            start = _in_series(past[-SERIES_TERMS:], x) if in_series and len(past) > 1 else x
            if root := system.solve(start, lift(two_to(level)), bits, NEWTON_STEPS, not in_series):
                prefers_series = in_series
                break
        there = root and Stop.of(level, root)
        miss = there.distance(guess) if there else np.inf
        if not there or not (is_right(there.root) if is_right else miss < SURPRISE):
            stride, growth = stride / 4, 1.0
            continue
        is_level = there.distance(here.watched) < 0.02 * min(1, stride)
        powers = there.logs_over(here) / (arb(here.level) - level)
        past.append(here := there)
        yield here
        stride, growth = stride * (growth if miss < SURPRISE / 4 else 1.1), min(4, growth + 1)
        if lands and is_level:
            root = system.solve(here.root.x, lift(arb(0)), bits, NEWTON_STEPS, not prefers_series)
            if root and (end := Stop.of(-np.inf, root)).distance(here.watched) < 0.1:
                yield end
                return
