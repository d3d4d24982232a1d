"""Points of a domain that look for lost digits, and a search that closes in on the worst of them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import sympy as sp

from resolvent.derive.backends.stability.rounding import Rounding, UnmeasurableError
from resolvent.derive.language.model import Parameter

# One row for each parameter, and one column for each point.
Points = Any

_SIZE = 1500
_ENDS = np.array([5e-324, 1e-310, 1e-300, 1e-160, 1e160, 1e300, 1e308, 1.7e308])
_DECADES = np.array([0.3, 1, 1, 3, 3, 12, 12, 40, 308])
# The search keeps this many lines of descent for each measure, so that one peak does not hide another.
_ISLANDS, _CHILDREN, _GENERATIONS = 10, 6, 16


def is_within(points: Points, factor: float) -> Any:
    """Where each number of a point is 0, or within this factor of 1."""
    sizes = np.abs(points)
    return ((sizes == 0) | ((sizes <= factor) & (sizes * factor >= 1))).all(axis=0)


class Cloud:
    """`points` covers every magnitude, the constants' neighbourhoods, and values that are nearly equal."""

    def __init__(
        self,
        parameters: Sequence[Parameter],
        named: Mapping[sp.Symbol, sp.Expr],
        formulas: Iterable[sp.Basic],
    ) -> None:
        self.parameters, self.named = parameters, named
        self._rng = np.random.default_rng(0)
        whole = sp.Tuple(*formulas, *named.values(), *(c for p in parameters for c in p.conditions))
        constants = {
            abs(float(x)) for x in whole.atoms(sp.Rational, sp.NumberSymbol) if 1e-300 < abs(x) < 1e300
        }
        self._anchors = np.array(sorted(constants | {1 / c for c in constants} | {1.0}))
        self.points = self.inside(np.hstack([self._drawn() for _ in range(8)]))[:, :_SIZE]
        if self.points.shape[1] < _SIZE // 10:
            raise UnmeasurableError

    def at(self, points: Points) -> Rounding:
        return Rounding({p.symbol: row for p, row in zip(self.parameters, points, strict=True)}, self.named)

    def _admitted(self, points: Points) -> Any:
        """An equation among the parameters is not asked for, since no drawn point would meet it."""
        rounding, admitted = self.at(points), np.isfinite(points).all(axis=0)
        for condition in (c for p in self.parameters for c in p.conditions if not isinstance(c, sp.Eq)):
            admitted &= rounding.value(condition)
        return admitted

    def inside(self, points: Points) -> Points:
        return points[:, self._admitted(points)]

    def _signed(self, sizes: Any) -> Any:
        return sizes * self._rng.choice([-1, 1], sizes.shape)

    def _drawn(self) -> Points:
        rng, rows = self._rng, list[Any]()
        for parameter in self.parameters:
            size = 10 ** (rng.choice(_DECADES, _SIZE) * rng.uniform(-1, 1, _SIZE))
            near = 1 + self._signed(10 ** rng.uniform(-17, 0, _SIZE)) * (rng.random(_SIZE) < 0.8)
            other = (
                np.abs(np.array(rows)[rng.integers(len(rows), size=_SIZE), np.arange(_SIZE)])
                if rows
                else size
            )
            kinds = [size, rng.choice(self._anchors, _SIZE) * near, other * near, near / other]
            kinds += [rng.choice(_ENDS, _SIZE), 0 * size]
            size = np.choose(rng.choice(6, _SIZE, p=[0.56, 0.2, 0.1, 0.04, 0.07, 0.03]), kinds)
            x = parameter.symbol
            row = size if x.is_nonnegative else -size if x.is_nonpositive else self._signed(size)
            ends = [
                end
                for end in (parameter.domain.low, parameter.domain.high)
                if end.is_comparable and end.is_finite
            ]
            for end in filter(None, ends):
                beside = float(end) + self._signed(np.minimum(size, 1 / size)) * max(1, abs(float(end)))
                row = np.where(rng.random(_SIZE) < 0.3, beside, row)
            rows.append(row)
        # Several numbers that are nearly equal make a spread or a determinant cancel.
        spread = rng.normal(size=(len(rows), _SIZE)) * 10 ** rng.uniform(-12, -1, _SIZE)
        is_together = (rng.random(_SIZE) < 0.05) & (len(rows) > 2)
        return self._whole(np.where(is_together, rows[0] * (1 + spread), rows))

    def _whole(self, points: Points) -> Points:
        return np.where([[p.domain.kind == "integer"] for p in self.parameters], np.round(points), points)

    def peaks(self, measures: Callable[[Rounding], Sequence[Any]]) -> Points:
        """The points at which each measure is largest, as far as a search by random steps can tell."""
        rng, count = self._rng, self.points.shape[1] // _ISLANDS * _ISLANDS

        def heights(points: Points) -> Any:
            found = np.array([np.broadcast_to(x, points.shape[1]) for x in measures(self.at(points))])
            return np.where(self._admitted(points) & ~np.isnan(found), found, -1)

        first = heights(self.points[:, :count])
        islands = first.reshape(len(first), _ISLANDS, -1)
        best = (islands.argmax(axis=2) + np.arange(_ISLANDS) * islands.shape[2]).ravel()
        points, height, lines = self.points[:, best], islands.max(axis=2).ravel(), np.arange(len(best))
        steps = np.full(len(best), 0.3)
        for _ in range(_GENERATIONS):
            tried = steps[:, None] * 10 ** rng.uniform(-2, 1, (len(best), _CHILDREN))
            tried[:, 0] = 10 ** rng.uniform(-3, 1.5, len(best))
            moves = rng.normal(size=(len(points), *tried.shape))
            # A ridge often runs along one coordinate, or along all of them together.
            moves = np.where(
                rng.random(tried.shape) < 0.15, moves[0], moves * (rng.random(moves.shape) < 0.7)
            )
            children = self._whole((points[:, :, None] * np.exp(tried * moves)).reshape(len(points), -1))
            own = heights(children).reshape(len(first), len(best), _CHILDREN)[lines // _ISLANDS, lines]
            winner = own.argmax(axis=1)
            gains = own[lines, winner] > height * 1.01
            points = np.where(gains, children[:, lines * _CHILDREN + winner], points)
            height = np.where(gains, own[lines, winner], height)
            steps = np.where(gains, tried[lines, winner], steps / 3)
        return points

    def extend(self, points: Points) -> None:
        self.points = self._rng.permutation(np.hstack([self.points, self.inside(points)]), axis=1)
