"""A real root of equations with means, in as few evaluations as possible, and most of them rough."""

from collections.abc import Callable
from functools import partial

import numpy as np

from resolvent.derive.runtime.arrays import Value, _at
from resolvent.derive.runtime.effort import _on_grids, _roughly, _searching
from resolvent.derive.runtime.linear import _as_matrices, _solve_linear
from resolvent.derive.runtime.newton import _Equations, _retry
from resolvent.derive.runtime.real import (
    _damped_root,
    _first_point,
    _Intervals,
    _iterated,
    _moved,
    _root_at_an_end,
    _unit,
)


def _least_squares(equations: _Equations, intervals: _Intervals, x: Value, p: list[Value]) -> Value:
    """x after steps of Levenberg and Marquardt, which get round a singular Jacobian that stops Newton's."""

    def linearised(x: Value) -> Value:
        """For each point, the Jacobian in the units of the intervals, and then a column of residuals."""
        residuals, jacobian = equations(*x, *p)
        units = [_unit(xi, *end) for xi, end in zip(x, ends, strict=True)]
        rows = zip(jacobian, residuals, strict=True)
        return _as_matrices([[*map(np.multiply, row, units), residual] for row, residual in rows])

    ends, x = intervals(*p), np.array(x)
    here, damping = linearised(x), np.ones(x.shape[1])
    weights = 1 / np.abs(here[..., :-1]).max(axis=2, keepdims=True)
    for _ in range(40):
        a = here * weights
        normal = np.moveaxis(a[..., :-1].swapaxes(1, 2) @ a, 0, -1)
        step = np.array(_solve_linear(normal[:, :-1] + np.eye(len(x))[..., None] * damping, normal[:, -1]))
        length = np.abs(step).max(axis=0)
        if not (length > 1e-3).any():
            break
        trial = np.array(
            [
                _moved(*args, *end)
                for *args, end in zip(x, -step / np.maximum(1, 2 * length), ends, strict=True)
            ]
        )
        there = linearised(trial)
        is_better = ((there * weights)[..., -1] ** 2).sum(axis=1) < (a[..., -1] ** 2).sum(axis=1)
        x, here = np.where(is_better, trial, x), np.where(is_better[:, None, None], there, here)
        damping = np.where(is_better, damping / 5, damping * 4)
    return x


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
        # With no root, Newton's method runs off to ever steeper integrands. Only a steep start may go there.
        with _roughly(), _on_grids():
            near = descend(x, p, settled=1e-4)
            if (steep := np.flatnonzero(np.isnan(near[0]))).size:
                steep = steep[np.isnan(sum(equations(*_at(x, steep), *_at(p, steep))[0]) + 0 * steep)]
        if steep.size:
            with _roughly():
                near[:, steep] = descend(_at(x, steep), _at(p, steep), settled=1e-4)
        root, found = near.copy(), np.flatnonzero(~np.isnan(near[0]))
        if found.size:
            root[:, found] = descend(near[:, found], _at(p, found), settled=5e-8, most_steps=4)
            # Where the rough means were far out, they may have led to another root.
            strayed = found[~(np.abs(root - near) <= 1e-3 * np.abs(near)).all(axis=0)[found]]
            if strayed.size:
                root[:, strayed] = descend(_at(x, strayed), _at(p, strayed))
        return root

    def after(approach: Callable[..., Value], x: Value, p: list[Value]) -> Value:
        with _roughly(), _searching():
            x = approach(intervals, x, p)
        return from_here(x, p)

    root = from_here(x, p)
    if is_searched:
        return root
    if not start:
        _retry(root, descend, x, p)
    if update:
        _retry(root, partial(after, partial(_iterated, update, steps=64)), x, p)
    if len(x) > 1:
        _retry(root, partial(after, partial(_least_squares, equations)), x, p)
    with _searching(), _on_grids():
        _retry(root, partial(_root_at_an_end, equations, intervals, closed), x, p)
    return root


def _together(parts: list[Value]) -> Value:
    """The unknowns as one root, which is NaN where any of them is."""
    root = np.array(parts)
    return np.where(np.isnan(root).any(axis=0), np.nan, root)
