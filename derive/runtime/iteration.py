"""Where x <- F(x) leads, iterated as it is written.

Where the iteration creeps, N steps are taken at once, as x + (1 + J + ... + J^(N-1))·(F(x) - x) with J the
Jacobian of F. N doubles for as long as that linear model holds at the far end of the stride.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from resolvent.derive.runtime.arrays import Value, _at, _point_count
from resolvent.derive.runtime.linear import _as_matrices, _solve_linear
from resolvent.derive.runtime.newton import _Equations, _largest, _newton
from resolvent.derive.runtime.optimum import _ends_at
from resolvent.derive.runtime.real import _Intervals, _off_ends

_ARRIVED, _WANDERS, _CYCLES, _DIVERGES, _LEAVES, _HAS_NO_IMAGE = range(6)
# The steps that are always taken one by one, and the most evaluations.
_FIRST_STEPS, _MOST_STEPS = 24, 1500


def _mapped(update: _Equations, x: Value, p: list[Value]) -> tuple[Value, Value]:
    """F(x) as columns, and a Jacobian for each."""
    values, jacobian = update(*x, *p)
    both = _as_matrices([[*row, value + 0 * x[0]] for row, value in zip(jacobian, values, strict=True)])
    return both[..., -1].T, both[..., :-1]


def _continued(update: _Equations, intervals: _Intervals, x: Value, p: list[Value]) -> tuple[Value, Value]:
    """As `_mapped`. An end on which F has no value stays put if it attracts what is next to it."""
    image, jacobian = _mapped(update, x, p)
    if (lost := np.flatnonzero(np.isnan(image).any(axis=0))).size:
        low, high = _ends_at(intervals, x[:, lost], _at(p, lost))
        inward = (x[:, lost] == low) * 1 - (x[:, lost] == high)
        lost, inward = lost[inward.any(axis=0)], inward[:, inward.any(axis=0)]
    if lost.size:
        y, q = x[:, lost], _at(p, lost)
        gap = 1e-12 * inward * np.where(y == 0, 1, np.abs(y))
        (near, slopes), (far, _) = _mapped(update, y + gap, q), _mapped(update, y + 4 * gap, q)
        stays = np.where(inward, np.abs(near - y) < np.abs(gap), np.abs(near - far) <= 1e-11 * np.abs(near))
        image[:, lost] = np.where(stays.all(axis=0), np.where(inward, y, near), np.nan)
        jacobian[lost] = slopes
    return image, jacobian


def _twice(mapped: Callable[..., tuple[Value, Value]], x: Value, p: list[Value]) -> tuple[Value, Value]:
    middle, first = mapped(x, p)
    image, second = mapped(middle, p)
    return image, second @ first


def _applied(matrices: Value, x: Value) -> Value:
    return np.einsum("kij,jk->ik", matrices, x)


def _to_fixed_point(x: Value, image: Value, jacobian: Value) -> Value:
    """Newton's step, which is 0 exactly on a fixed point."""
    step = np.array(_solve_linear(np.moveaxis(np.eye(len(x)) - jacobian, 0, -1), image - x))
    return np.where((image == x).all(axis=0), 0, step)


def _geometric(jacobian: Value, level: Value) -> Value:
    """1 + J + ... + J^(N-1), for N = 2^level."""
    total, power = np.eye(jacobian.shape[1]) + 0 * jacobian, jacobian
    for k in range(level.max()):
        total, power = np.where((level > k)[:, None, None], total + total @ power, total), power @ power
    return total


def _orbit(
    mapped: Callable[..., tuple[Value, Value]], intervals: _Intervals, x: Value, p: list[Value]
) -> tuple[Value, Value]:
    """The last iterate at each point, and how the iteration ended."""
    last, ending, going = x.copy(), np.full(x.shape[1], _WANDERS), np.arange(x.shape[1])
    (image, jacobian), level, saved, span = mapped(x, p), 0 * going, x + np.nan, np.abs(x)
    for count in range(1, _MOST_STEPS):
        (low, high), move = _ends_at(intervals, x, p), image - x
        # An unknown that stands exactly still is not moved by the others' repulsion.
        slopes = np.where((move == 0).T[:, :, None] & (x == 0).T[:, None, :], 0, jacobian)
        is_smooth: Value = np.isfinite(slopes).all(axis=(1, 2))
        slopes = np.where(is_smooth[:, None, None], slopes, 0)
        rates = slopes[:, 0] if len(x) == 1 else np.linalg.eigvals(slopes)
        radius, span = np.abs(rates).max(axis=1), np.maximum(span, np.abs(x))
        is_still = (np.abs(move) <= 4.5e-16 * np.abs(x)).all(axis=0)
        is_near = np.abs(_to_fixed_point(x, image, slopes)) <= 1e-10 * np.abs(x) + 1e-15 * span
        slack = 1e-14 * np.abs(image)
        verdicts = {
            _DIVERGES: (np.abs(image) > 1e150).any(axis=0)
            | is_still & (radius == 1) & (count > 1) & (np.abs(x) > 1e14).any(axis=0),
            _HAS_NO_IMAGE: np.isnan(image).any(axis=0),
            _LEAVES: ~((image >= low - slack) & (image <= high + slack)).all(axis=0),
            _ARRIVED: is_still | is_near.all(axis=0) & is_smooth & (radius < 1),
            _CYCLES: (
                np.abs(image - saved)
                <= 1e-9 * np.abs(move) + 1e-14 * np.abs(x) * (np.abs(move) < 1e-12 * np.abs(x))
            ).all(axis=0),
        }
        ending[going] = np.select([*verdicts.values()], [*verdicts], _WANDERS)
        last[:, going], goes = np.where(ending[going] == _LEAVES, image, x), ending[going] == _WANDERS
        if not goes.any():
            break
        saved = x if count & (count - 1) == 0 else saved
        # A slow oscillation has a linear model only once it is small.
        swings = ((np.abs(rates) > 0.9) & (np.abs(rates - 1) > 0.2)).any(axis=1)
        is_small = _largest(move, np.maximum(np.abs(x), 1e-3 * span)) ** 2 < 0.003 * (1 - radius)
        level = np.where(is_smooth & (count > _FIRST_STEPS) & (is_small | ~swings), level, 0)
        going, level, slopes, jacobian, p = *_at([going, level, slopes, jacobian], goes), _at(p, goes)
        x, image, move, saved, span, low, high = (
            a[:, goes] for a in (x, image, move, saved, span, low, high)
        )
        total = _geometric(slopes, level)
        stride, scale = _applied(total, move), np.maximum(np.abs(x), 1e-3 * span)
        is_plain = (level == 0) | ~(_largest(stride, scale) <= 0.25)
        trial = np.clip(np.where(is_plain, image, x + stride), low, high)
        beyond, bent = mapped(trial, p)
        miss = beyond - image - _applied(slopes, trial - x)
        miss = np.where(np.abs(miss) < 4.5e-16 * np.abs(x), 0, miss)
        errors = [_largest(_applied(total, e), scale) for e in (miss, _applied(bent - jacobian, stride) / 2)]
        holds = ~is_plain & (np.maximum(*errors) <= 0.03 * _largest(stride, scale))
        level = np.where(holds | (level == 0), np.minimum(level + 1, 60), level - 1)
        taken = holds | is_plain
        x, image = np.where(taken, trial, x), np.where(taken, beyond, image)
        jacobian = np.where(taken[:, None, None], bent, jacobian)
    return last, ending


def _iterated_root(
    update: _Equations, intervals: _Intervals, closed: list[list[bool]], start: list[Value], p: list[Value]
) -> tuple[Value, Value]:
    """As `_orbit`, with the limits polished. One that is an open end has left the domain."""
    first = np.array([np.full(_point_count(p), value, float) for value in start])
    mapped = partial(_continued, update, intervals)
    x, ending = _orbit(mapped, intervals, first, p)
    if (left := np.flatnonzero(ending == _WANDERS)).size:
        # Every other step of a slow oscillation creeps.
        y, q = x[:, left], _at(p, left)
        image, jacobian = mapped(y, q)
        rates = np.linalg.eigvals(np.nan_to_num(jacobian, posinf=0, neginf=0))
        left = left[(np.abs(rates + 1) < 0.1).any(axis=1) & (_largest(image - y, y) < 0.2)]
    if left.size:
        y, second = _orbit(partial(_twice, mapped), intervals, x[:, left], _at(p, left))
        swing = _largest(mapped(y, _at(p, left))[0] - y, np.maximum(np.abs(y), np.abs(x[:, left])))
        verdict = np.select([swing < 1e-8, swing > 1e-4], [_ARRIVED, _CYCLES], _WANDERS)
        x[:, left] = np.where(second == _ARRIVED, y, x[:, left])
        ending[left] = np.where(second == _ARRIVED, verdict, _WANDERS)

    def step(y: Value, p: list[Value]) -> tuple[Value, Value]:
        y = np.array(y)
        dy = _to_fixed_point(y, *mapped(y, p))
        return np.clip(y + dy, *_ends_at(intervals, y, p)), _largest(dy, y)

    if (left := np.flatnonzero(ending == _ARRIVED)).size:
        y, q = x[:, left], _at(p, left)
        polished = _newton(step, y, q, most_steps=12, settled=1e-12, noise=1e-6)
        reach = 1e-6 * np.maximum(np.abs(y), np.abs(first[:, left]))
        is_polished = (np.abs(polished - y) <= reach).all(axis=0)
        y = np.where(is_polished, polished, y)
        # Near a multiple root at 0 rounding stops the iteration early, and Newton's method is slow.
        is_slow = ~is_polished | (y == x[:, left]).all(axis=0)
        zeroed = np.where(is_slow & (np.abs(y) < reach), 0, y)
        if (zeroed != y).any():
            image, jacobian = mapped(zeroed, q)
            repels = np.diagonal(jacobian, 0, 1, 2).T > 1 + 1e-15
            y = np.where((image == 0) & (zeroed == 0) & ~repels, 0, y)
        ends = intervals(*q)
        is_out = np.isnan(_off_ends(y, ends, closed, 1e-13)[0])
        for value, pair, flags in zip(y, ends, closed, strict=True):
            is_out |= (value == 0) & ((pair[0] == 0) & (not flags[0]) | (pair[1] == 0) & (not flags[1]))
        x[:, left], ending[left[is_out]] = y, _LEAVES
    return x, ending


def _limit_of_iteration(
    update: _Equations, intervals: _Intervals, closed: list[list[bool]], start: list[Value], p: list[Value]
) -> Value:
    """The fixed point that the iteration tends to, or NaN."""
    x, ending = _iterated_root(update, intervals, closed, start, p)
    return np.where(ending == _ARRIVED, x, np.nan)
