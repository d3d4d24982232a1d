"""A real root of equations with means, in as few evaluations as possible, and most of them rough."""

from collections.abc import Callable
from functools import partial

import numpy as np

from resolvent.derive.runtime.arrays import Value, _at
from resolvent.derive.runtime.effort import _roughly, _searching
from resolvent.derive.runtime.newton import _Equations, _retry
from resolvent.derive.runtime.real import _damped_root, _first_point, _Intervals, _iterated, _root_at_an_end


def _root_with_means(
    equations: _Equations,
    intervals: _Intervals,
    closed: list[list[bool]],
    p: list[Value],
    start: list[Value] | None = None,
    update: Callable[..., list[Value]] | None = None,
    is_searched: bool = False,
) -> Value:
    """As `_real_root`. If the domain `is_searched` afterwards, the points that fail are left to that."""
    x = _first_point(intervals, start, p)
    descend = partial(_damped_root, equations, intervals, closed, 0.5 if start else 2, most_steps=60)

    def from_here(x: Value, p: list[Value]) -> Value:
        with _roughly():
            near = descend(x, p, settled=1e-4)
        root, found = near.copy(), np.flatnonzero(~np.isnan(near[0]))
        if found.size:
            root[:, found] = descend(near[:, found], _at(p, found), settled=5e-8, most_steps=4)
            # Where the rough means were far out, they may have led to another root.
            strayed = found[~(np.abs(root - near) <= 1e-3 * np.abs(near)).all(axis=0)[found]]
            if strayed.size:
                root[:, strayed] = descend(_at(x, strayed), _at(p, strayed))
        return root

    def after_iterating(x: Value, p: list[Value]) -> Value:
        assert update
        with _roughly(), _searching():
            x = _iterated(update, intervals, x, p, steps=64)
        return from_here(x, p)

    root = from_here(x, p)
    if not is_searched and not (update and _retry(root, after_iterating, x, p)):
        with _searching():
            _retry(root, partial(_root_at_an_end, equations, intervals, closed), x, p)
    return root


def _together(parts: list[Value]) -> Value:
    """The unknowns as one root, which is NaN where any of them is."""
    root = np.array(parts)
    return np.where(np.isnan(root).any(axis=0), np.nan, root)
