"""Ends at which an equation grows like a logarithm, as the slope of an entropy does.

A root there can be nearer to the end than any float. So near such a wall the equation is replaced by one with
the same zeros, gap = gap·exp(-step/gap), where the step is Newton's. That is exact for a logarithm.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import sympy as sp

from resolvent.derive.language.calls import COSTLY
from resolvent.derive.language.functions import unfold
from resolvent.reading.axes import Array

# As shares of the size of the end, or of 1: where the replacement begins, and the widest gap it asks for.
NEAR, FAR = 1e-5, 1e-2


class Wall(NamedTuple):
    position: int
    inward: int
    end: float

    def gap(self, x: Array) -> Array:
        return self.inward * (x[:, self.position] - self.end)

    def off(self, x: Array, least: Array | float = 0) -> Array:
        """x, at least this far from the wall, and never on it."""
        gap, moved = np.maximum(least, max(1e-30, 2 * np.spacing(abs(self.end)))), x.copy()
        moved[:, self.position] = np.where(
            self.gap(x) < gap, self.end + self.inward * gap, x[:, self.position]
        )
        return moved

    @property
    def unit(self) -> float:
        return abs(self.end) or 1


def possible_walls(
    residuals: Sequence[sp.Expr], symbols: Sequence[sp.Symbol], ends: Mapping[tuple[int, int], float]
) -> list[Wall]:
    """The ends at which a logarithm in an unknown's own equation has no finite value."""
    walls = []
    for (i, inward), end in ends.items():
        plain = residuals[i].xreplace({node: sp.Dummy() for node in residuals[i].atoms(*COSTLY)})
        logs = unfold(plain, primitives=True).atoms(sp.log, sp.atanh)
        there = sp.Tuple(*logs).xreplace({symbols[i]: sp.Rational(repr(end))})
        walls += [Wall(i, inward, end)] * there.has(sp.zoo, sp.oo, -sp.oo, sp.nan)
    return walls


def against(walls: Sequence[Wall], slopes: Callable[[Array, Array], Array], x: Array) -> dict[Wall, Array]:
    """The rows of x at which each wall's logarithm rules its equation. `slopes(x, rows)` gives Jacobians."""
    found, inside = {}, x
    for wall in walls:
        inside = wall.off(inside)
    for wall in walls:
        if (rows := np.flatnonzero(wall.gap(x) < NEAR * wall.unit)).size:
            both = np.vstack([inside[rows], wall.off(inside[rows], 4 * wall.gap(inside[rows]))])
            strength = slopes(both, np.tile(rows, 2))[:, wall.position, wall.position] * wall.gap(both)
            if (rows := rows[np.abs(strength[rows.size :] / strength[: rows.size] - 1) < 0.3]).size:
                found[wall] = rows
    return found


def soften(
    wall: Wall, rows: Array, x: Array, residuals: Array, slopes: Array, hessians: Array | None
) -> None:
    """Replaces the equation in these rows, which was evaluated off the wall. Its slope stays moderate."""
    i, gap = wall.position, wall.gap(wall.off(x[rows]))
    growth = np.exp(-wall.inward * residuals[rows, i] / slopes[rows, i, i] / gap)
    wanted, share = np.minimum(gap * growth, FAR * wall.unit), (gap / (NEAR * wall.unit))[:, None]
    slopes[rows, i] *= share
    residuals[rows, i] = slopes[rows, i, i] * wall.inward * (wall.gap(x[rows]) - wanted)
    if hessians is not None:
        hessians[rows, i] *= np.sqrt(share)
        hessians[rows, :, i] *= np.sqrt(share)
