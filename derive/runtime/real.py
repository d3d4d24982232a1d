"""Roots in real unknowns, which every step keeps inside their intervals."""

from collections.abc import Callable, Iterator
from functools import partial, reduce
from itertools import chain, compress
from typing import TypeAlias

import numpy as np

from resolvent.derive.runtime.arrays import Value, _at, _point_count
from resolvent.derive.runtime.linear import _solve_linear
from resolvent.derive.runtime.newton import (
    _NOISE,
    _SETTLED,
    _correction,
    _Equations,
    _largest,
    _newton,
    _retry,
)

# (*parameters) -> [low, high] for each unknown
_Intervals: TypeAlias = Callable[..., list[list[Value]]]
# A root at an end may be a multiple one, where the error is as large as the last step.
_LAST_DIGIT = 1e-15


def _unit(x: Value, low: Value, high: Value) -> Value:
    """The length of a unit step at x, in the coordinate that maps the interval to the line."""
    if np.isinf(high).all():
        return 1 + np.abs(x) if np.isinf(low).all() else x - low
    return 1 / (1 / (x - low) + 1 / (high - x))


def _moved(x: Value, step: Value, low: Value, high: Value) -> Value:
    """x after a step in that coordinate: the logarithm on a half-line, the logit on a segment."""
    unit = _unit(x, low, high)
    if np.isinf(high).all():
        return x + unit * (step if np.isinf(low).all() else np.expm1(step))
    growth = np.expm1(step)
    return x + unit * growth / (1 + growth * unit / (high - x))


def _keeping_zeros(x: Value, residuals: Value, jacobian: Value) -> list[Value]:
    """What Newton's method subtracts. An unknown stays at 0 if an equation that holds there pins it.

    Its step is then rounding from the other equations, which at an end would pass for a long one.
    """
    dx = _correction(residuals, jacobian)
    for i in (i for i in range(len(x)) if len(x) > 1 and not np.all(x[i])):
        for residual, row in zip(residuals, jacobian, strict=True):
            if np.any(holds := (x[i] == 0) & (residual == 0)):
                others = sum(np.abs(entry) for k, entry in enumerate(row) if k != i)
                dx[i] = np.where(holds & (others < 1e-10 * np.abs(row[i])), 0 * dx[i], dx[i])
    return dx


def _landing(dx: Value, x: Value, end: Value, scale: Value) -> tuple[Value, Value]:
    """Newton's step, and whether it aims at a closed end from close by. Then it is taken as it is."""
    gap, miss = np.abs(x - end), np.abs(x - dx - end)
    is_exact = miss <= 1e-6 * gap + 2e-14 * np.abs(end)
    lands = (gap < 0.03 * scale) & (is_exact | (miss < np.where(gap == 0, 0.03 * scale, 0.1 * gap)))
    return np.where(lands & is_exact, x - end, dx), lands


def _aim(
    dx: list[Value], x: Value, ends: list[list[Value]], closed: list[list[bool]]
) -> tuple[list[Value], Value, Value]:
    """The units at x, the length of Newton's step in them, and its size as a test of convergence.

    An unknown that lands on a closed end has an infinite unit, and its entry of dx may be changed.
    """
    units = [_unit(xi, *end) for xi, end in zip(x, ends, strict=True)]
    excess: Value = 0.0
    for i, (low, high) in enumerate(ends):
        for end in compress((low, high), closed[i]):
            dx[i], lands = _landing(dx[i], x[i], end, np.minimum(high - low, 1 + np.abs(end)))
            units[i] = np.where(lands, np.inf, units[i])
            is_stuck = (x[i] == end) & (np.clip(x[i] - dx[i], low, high) == end)
            excess = np.maximum(excess, np.where(is_stuck, _largest([dx[i]], [end]), 0))
    length, relative = _largest(dx, units), _largest(dx, x)
    # Close to an end, a step below the spacing of floats is the best there is.
    size = np.maximum(length, relative)
    size[(relative < 2e-16) & (length < 0.1)] = 0
    size[np.isinf(length) | (excess > 1e3 * length)] = np.nan
    return units, length, size


def _advanced(x: Value, dx: Value, units: Value, damping: Value, ends: list[list[Value]]) -> list[Value]:
    moved = []
    for xi, d, unit, end in zip(x, dx, units, ends, strict=True):
        moved.append(_moved(xi, -damping * d / unit, *end))
        if (lands := np.isinf(unit)).any():
            moved[-1] = np.where(lands, np.clip(xi - damping * d, *end), moved[-1])
    return moved


def _free_step(
    equations: _Equations,
    intervals: _Intervals,
    closed: list[list[bool]],
    reach: float,
    x: Value,
    p: list[Value],
) -> tuple[list[Value], Value]:
    """Newton's step, cut to `reach` units, and its size."""
    dx, ends = _keeping_zeros(x, *equations(*x, *p)), intervals(*p)
    units, length, size = _aim(dx, x, ends, closed)
    return _advanced(x, dx, units, np.minimum(1, reach / length), ends), size


def _damped_root(
    equations: _Equations,
    intervals: _Intervals,
    closed: list[list[bool]],
    reach: float,
    x: Value,
    p: list[Value],
    settled: float = _SETTLED,
    most_steps: int = 0,
) -> Value:
    """The root from x, or NaN. Steps are at most `reach` units, and must make progress.

    Given `most_steps`, it also gives up sooner on a step that makes none.
    """
    n = len(x)

    def evaluated(x: Value, p: list[Value]) -> Value:
        """Rows: x, the residuals and the Jacobian. The trial of one step thus serves the next."""
        residuals, jacobian = equations(*x, *p)
        return np.array(np.broadcast_arrays(*x, *residuals, *chain(*jacobian)))

    def step(state: Value, p: list[Value]) -> tuple[Value, Value]:
        state = np.asarray(state)
        x, jacobian = state[:n], state[2 * n :].reshape(n, n, -1)
        dx, ends = _keeping_zeros(x, state[n : 2 * n], jacobian), intervals(*p)
        units, length, size = _aim(dx, x, ends, closed)
        new, left, damping = state.copy(), np.flatnonzero(size >= settled), np.minimum(1, reach / length)
        new[:n] = _advanced(x, dx, units, damping, ends)
        for _ in range(4 if most_steps else 12):
            if not left.size:
                break
            at = slice(None) if left.size == size.size else left  # which copies nothing
            new[:, at] = trial = evaluated(_at(new[:n], at), _at(p, at))
            # Progress: the same Jacobian asks for a shorter step from the new point.
            again = _largest(
                _solve_linear([_at(row, at) for row in jacobian], trial[n : 2 * n]), _at(units, at)
            )
            left = left[~(again <= np.maximum(length[at], _NOISE)) & (size[at] > _NOISE)]
            if left.size:
                damping[left] /= 3
                new[:n, left] = np.array(_advanced(x, dx, units, damping, ends))[:, left]
        size[left] = np.nan
        return new, size

    return _newton(step, evaluated(x, p), p, most_steps or int(30 + 80 / reach), settled, _NOISE)[:n]


def _root_at_an_end(
    equations: _Equations, intervals: _Intervals, closed: list[list[bool]], x: Value, p: list[Value]
) -> Value:
    """A root at a closed end, or so near an end that it rounds to it, or NaN."""

    def step(x: Value, p: list[Value]) -> tuple[list[Value], Value]:
        residuals, jacobian = equations(*x, *p)
        exact = reduce(np.logical_and, (residual == 0 for residual in residuals))
        dx = [np.where(exact, 0, d) for d in _keeping_zeros(x, residuals, jacobian)]
        moved = [np.clip(xi - d, *end) for xi, d, end in zip(x, dx, intervals(*p), strict=True)]
        size, is_held = _largest(dx, moved), np.equal(moved, x).all(axis=0)
        return moved, np.where(is_held & (size >= _LAST_DIGIT), np.nan, size)

    root = _newton(step, x, p, most_steps=60, settled=_LAST_DIGIT)
    for xi, ends, flags in zip(root, intervals(*p), closed, strict=True):
        for end, is_closed in zip(ends, flags, strict=True):
            # Floats are dense near 0, so a root that reaches an open end there is not inside.
            root[:, (end == 0) & (np.abs(xi) <= 1e-300) & (not is_closed)] = np.nan
    return root


def _off_ends(root: Value, ends: list[list[Value]], closed: list[list[bool]], margin: float) -> Value:
    """NaN within a relative margin of an open end: rounding can pass a root on it for one just inside."""
    is_on = np.False_
    for x, pair, flags in zip(root, ends, closed, strict=True):
        for end in (end for end, is_closed in zip(pair, flags, strict=True) if not is_closed):
            is_on = is_on | (np.abs(x - end) < margin * np.abs(end))
    return np.where(is_on, np.nan, root)


def _middle(low: Value, high: Value) -> Value:
    if np.isinf(high).all():
        return 1.0 if np.isinf(low).all() else low + np.maximum(1, np.abs(low))
    return high - np.maximum(1, np.abs(high)) if np.isinf(low).all() else (low + high) / 2


def _between(a: Value, b: Value) -> Value:
    """The middle, taken in magnitude where the ends differ by much."""
    apart = (np.sign(a) == np.sign(b)) & ((a / b < 0.25) | (a / b > 4))
    return np.where(apart, np.sign(a) * np.sqrt(np.abs(a)) * np.sqrt(np.abs(b)), a / 2 + b / 2)


def _spread(x: Value, ends: list[list[Value]]) -> Iterator[list[Value]]:
    """Starts around x, further and further out, with the unknowns together and then apart."""
    for distance in (0, 1.5, 4, 9, 20, 35):
        for turn in range(1 if distance == 0 else 2 if len(x) == 1 else 6):
            steps = [distance * np.cos(np.pi * turn + (turn > 1) * turn * (i + 0.3)) for i in range(len(x))]
            yield [
                xi + np.sinh(step)
                if np.isinf(end[0]).all() & np.isinf(end[1]).all()
                else _moved(xi, step, *end)
                for xi, step, end in zip(x, steps, ends, strict=True)
            ]


def _iterated(
    update: Callable[..., list[Value]], intervals: _Intervals, x: Value, p: list[Value], steps: int = 200
) -> Value:
    """x after damped iteration of the equations as they are written, kept inside the intervals."""
    ends = intervals(*p)
    for _ in range(steps):
        x = [(xi + np.clip(new, *end)) / 2 for xi, new, end in zip(x, update(*x, *p), ends, strict=True)]
    return x


def _first_point(intervals: _Intervals, start: list[Value] | None, p: list[Value]) -> list[Value]:
    middle = [np.full(_point_count(p), _middle(*end), float) for end in intervals(*p)]
    return [np.where(np.isnan(s), m, s) for s, m in zip(start, middle, strict=True)] if start else middle


def _real_root(
    equations: _Equations,
    intervals: _Intervals,
    closed: list[list[bool]],
    p: list[Value],
    start: list[Value] | None = None,
    update: Callable[..., list[Value]] | None = None,
) -> Value:
    """The root reached from `start`, or with no start the root in the intervals; NaN if none is found."""
    x, ends = _first_point(intervals, start, p), intervals(*p)
    descend = partial(_damped_root, equations, intervals, closed, 0.5 if start else 3)
    to_an_end = partial(_root_at_an_end, equations, intervals, closed)
    freely = partial(
        _newton, partial(_free_step, equations, intervals, closed, 6), most_steps=43, noise=_NOISE
    )
    root = (descend if start else freely)(x, p)
    if not (missing := np.isnan(root[0])).any():
        return root
    if update:
        iterated: Value = np.array(x)
        iterated[:, missing] = _iterated(update, intervals, _at(x, missing), _at(p, missing))
        x = iterated if start else x
        _retry(root, descend, iterated, p)
    if not start and any(map(any, closed)):
        _retry(root, to_an_end, x, p)
    if start or not any(_retry(root, descend, other, p) for other in _spread(x, ends)):
        _retry(root, to_an_end, x, p)
    return root


def _or_bisected(equations: _Equations, intervals: _Intervals, root: Value, p: list[Value]) -> Value:
    """The only root of one equation. Where Newton's method has not found it, bisection is tried."""

    def bisected(p: list[Value]) -> Value:
        ((low, high),), zeros = intervals(*p), np.zeros(_point_count(p))
        a, b = np.maximum(low, -1e300) + zeros, np.minimum(high, 1e300) + zeros
        way = np.where((equations(a, *p)[0][0] < 0) | (equations(b, *p)[0][0] > 0), 1, -1)
        for _ in range(68):
            x = np.where(
                np.sign(a) * np.sign(b) < 0, 0, _between(a + 1e-300 * (a == 0), b - 1e-300 * (b == 0))
            )
            value = way * equations(x, *p)[0][0]
            a, b = np.where(value > 0, a, x), np.where(value >= 0, x, b)
        (step,) = _correction(*equations(a, *p))
        return np.where((np.abs(step) <= 1e-15 * np.abs(a)) & (low < a) & (a < high), a, np.nan)

    _retry(root, bisected, p)
    return root
