"""Places where a potential may be lowest, by splitting the boxes on which intervals allow it to be lowest.

A well that is too narrow for any sample to meet still lowers the bound of each box that holds it.
"""

from collections.abc import Callable

import numpy as np

from resolvent.derive.runtime.arrays import Value, _at
from resolvent.derive.runtime.intervals import _Interval, _interval

# The boxes split in a round; the rounds for each unknown, and in all; and how far out the boxes reach.
_BOXES, _HALVINGS, _MOST_ROUNDS, _HORIZON = 16, 24, 96, 1e8


def _wells(potential: Callable[..., list[Value]], ends: Value, p: list[Value]) -> Value:
    """The middles of the boxes, by unknown, point and box. `ends` is by side, unknown and point."""
    _, size, count = ends.shape
    rounds, rows = min(_HALVINGS * size, _MOST_ROUNDS), np.arange(count)[:, None]
    # Boxes are halved in asinh x, along each unknown in turn. An infinite bound marks a free place.
    boxes = np.zeros((2, size, count, (rounds + 1) * _BOXES))
    boxes += np.arcsinh(np.clip(ends, -_HORIZON, _HORIZON))[..., None]
    bounds, depths = np.full(boxes.shape[2:], np.inf), np.zeros(boxes.shape[2:], int)
    bounds[:, 0], given = 0, _at(p, np.repeat(np.arange(count), 2 * _BOXES))
    for used in range(_BOXES, bounds.shape[1], _BOXES):
        lowest = np.argpartition(bounds[:, :used], _BOXES - 1)[:, :_BOXES]
        both = np.hstack([lowest, used + np.arange(_BOXES) + 0 * lowest])
        (low, high), depth = boxes[:, :, rows, lowest], depths[rows, lowest]
        is_cut, middle = depth % size == np.arange(size)[:, None, None], (low + high) / 2
        halves = [low, np.where(is_cut, middle, high)], [np.where(is_cut, middle, low), high]
        boxes[:, :, rows, both] = new = np.concatenate(halves, axis=-1)
        x = map(_Interval, *np.sinh(new).reshape(2, size, -1))
        bound = _interval(potential(*x, *given)[0]).low.reshape(count, -1)
        is_box = np.tile(bounds[rows, lowest] < np.inf, 2) & ~np.isnan(bound)
        bounds[rows, both], depths[rows, both] = np.where(is_box, bound, np.inf), np.tile(depth + 1, 2)
    return np.clip(np.sinh(boxes.mean(axis=0)), *ends[..., None])
