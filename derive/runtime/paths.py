"""Following a root along a path, with steps that grow and shrink. The caller decides which to accept."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce

import numpy as np

from resolvent.derive.runtime.arrays import Value
from resolvent.derive.runtime.newton import _Equations, _full_step


@dataclass
class _Path:
    """Columns of x, one for each point, that are carried from a `level` down to a `goal`.

    Iterating gives the points still on their way, the level that each tries next, and a prediction of x.
    A point that is not accepted stays where it is, and its next step is shorter by the factor `retreat`.
    """

    x: Value
    level: Value
    goal: Value
    most_steps: int
    first: float
    shortest: float = 0
    longest: float = np.inf
    retreat: float = 0.5

    def __post_init__(self) -> None:
        self.slope = np.zeros_like(self.x)  # of log x over the last step
        self.stride = np.where(np.isnan(self.x).any(axis=0), 0.0, self.first)
        self.level, self.goal = self.level + 0 * self.stride, self.goal + 0 * self.stride

    def __iter__(self) -> Iterator[tuple[Value, Value, Value]]:
        for _ in range(self.most_steps):
            if not (at := np.flatnonzero((self.level > self.goal) & (self.stride > self.shortest))).size:
                return
            lower = np.maximum(self.level[at] - self.stride[at], self.goal[at])
            drop = lower - self.level[at]
            self.stride[at], self.trial = -drop * self.retreat, (at, lower, drop)
            yield at, lower, self.x.take(at, 1) * np.exp(self.slope.take(at, 1) * drop)

    def accept(self, x: Value, growth: Value, good: Value = ...) -> Value:
        """Move the points that are `good` to x, lengthen their steps by `growth`, and return them."""
        at, lower, drop = self.trial
        moved, x = at[good], np.reshape(x, (len(self.x), len(at)))[:, good]
        secant = np.log(x / self.x.take(moved, 1)) / drop[good]
        self.slope[:, moved] = np.where(np.isfinite(secant), secant, 0)
        self.x[:, moved], self.level[moved] = x, lower[good]
        self.stride[moved] = np.minimum(-drop * growth, self.longest)[good]
        return moved


def _corrected(equations: _Equations, x: Value, p: list[Value], noise: float) -> tuple[Value, Value, Value]:
    """A prediction after three Newton steps; whether it kept its branch; and how much a step may grow."""
    x, first = _full_step(equations, x, p)
    x, second = _full_step(equations, x, p)
    # A short first step and a much shorter second one show that this is still the same branch.
    good = (first < 0.2) & (second < first / 8 + noise)
    return _full_step(equations, x, p)[0], good, np.where(first < 0.05, 2, 1)


def _span(p: list[Value]) -> Value:
    """A bound on the scales that the parameters can make, and on their inverses."""
    return reduce(np.multiply, (np.maximum(np.abs(q), 1 / (np.abs(q) + (q == 0))) for q in p), np.float64(1))
