"""Proximal points of smooth convex functions, for every kind of number."""

from collections.abc import Callable

import numpy as np

from resolvent.derive.runtime.arrays import Value, _at
from resolvent.derive.runtime.effort import _IS_ROUGH
from resolvent.derive.runtime.kinds import _bare, _like, _rounded_value
from resolvent.derive.runtime.tracked import _size, _track, _Tracked


def _halfway(a: Value, b: Value) -> Value:
    """The float that has as many others between it and a as between it and b."""
    rank = sum(np.sign(x).astype(np.int64) * (np.abs(x).view(np.int64) // 2) for x in (a, b))
    return np.sign(rank) * np.abs(rank).view(np.float64)


def _float_proximal(
    slopes: Callable[..., Value], low: Value, high: Value, t: Value, x: Value, *values: Value
) -> Value:
    """The p in [low, high] with p + t·f'(p) = x, by Newton's method in a bracket. `slopes` gives f', f''."""
    shape = np.broadcast_shapes(*{np.shape(y) for y in (low, high, t, x, *values)})
    given = [np.broadcast_to(y, shape).ravel() if np.ndim(y) else y for y in (low, high, t, x, *values)]
    root = np.full(shape, np.nan).ravel()
    p, left = np.clip(given[3], given[0], given[1]) + np.zeros(root.shape), np.arange(root.size)
    a, b, last, before = given[0], given[1], np.inf, np.inf
    settled = 1e-5 if _IS_ROUGH.get() else 1e-9
    for taken in range(200):
        low, high, t, x, *rest = given
        slope, curvature = slopes(p, *rest)
        gap, rate = p - x + t * slope, 1 + t * curvature
        if not (is_finite := np.isfinite(gap + rate)).all():  # as at a pole on an end
            gap = np.where(
                np.isnan(gap) & (p == low), -np.inf, np.where(np.isnan(gap) & (p == high), np.inf, gap)
            )
            gap, rate = np.where(t == 0, p - x, gap), np.where(is_finite, rate, np.nan)
        # The gap rises at least as fast as p, so the root is no further away than the gap is large.
        far = np.clip(p - gap, a, b)
        a, b, new = np.minimum(p, far), np.maximum(p, far), p - gap / rate
        step = np.abs((new := np.clip(new, a, b)) - p)
        # Once the steps fall fast, the error after one is about its square.
        least = np.where(1e3 * step < last, settled, 2e-16) if taken else 2e-16
        going = (np.abs(gap) > 4e-16 * (np.abs(p) + np.abs(x))) & ~(step <= least * np.abs(p))
        going &= np.nextafter(a, b) < b if taken > 8 else a < b
        if (is_slow := going & ~(2 * step <= before)).any():
            middle = a / 2 + b / 2 if taken < 12 else np.inf
            new = np.where(is_slow, np.where(np.isfinite(middle), middle, _halfway(a, b)), new)
        p = np.where(np.isnan(new) & ~np.isnan(gap), p, new)
        before, last = last, np.where(is_slow, (b - a) / 2, step)
        if 2 * np.count_nonzero(going) <= going.size:
            root[left] = np.where(going, np.nan, p)
            if not going.any():
                break
            (p, a, b, last, before, left), given = (
                _at([p, a, b, last, before, left], going),
                _at(given, going),
            )
    return root.reshape(shape)[()]


@np.errstate(all="ignore")
def _proximal(
    slopes: Callable[..., Value], ends: list[Value], t: Value, x: Value, rest: list[Value]
) -> Value:
    """In more digits than float64 has, its root is polished. If it is tracked, the gap bounds its error."""
    given = [*ends, t, x, *rest]
    root = _like(given, _float_proximal(slopes, *(np.real(_rounded_value(y))[()] for y in given)))
    if isinstance(root, np.ndarray | float):
        return root
    tracked: list[Value] = _track(root, *given)
    p, low, high, t, x, *rest = (np.real(y) if np.iscomplexobj(y) else y for y in tracked)
    for taken in range(12):
        found: Value = _track(p, *slopes(p, *rest))
        slope, curvature = (np.where(t.value == 0, 0 * t, y) for y in found[1:])
        gap, rate = p - x + t * slope, 1 + t.value * curvature.value
        rate, is_solved = np.where(np.isfinite(rate), rate, 1), _size(gap.value) <= 4 * gap.error
        if (
            isinstance(p.value, np.ndarray | float)
            or np.all(is_solved | ~np.isfinite(gap.value))
            or taken == 11
        ):
            break
        new = p.value - gap.value / rate
        p = _Tracked(np.where(new < low.value, low.value, np.where(new > high.value, high.value, new)))
    error = (_size(gap.value) + gap.error) / np.where(is_solved, _size(rate), 1)
    return _Tracked(p.value, error) if isinstance(root, _Tracked) else _bare(p)
