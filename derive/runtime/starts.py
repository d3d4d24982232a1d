"""The search for the roots of several unknowns, or of complex ones, from many starts."""

from collections.abc import Callable
from functools import reduce
from itertools import islice, product

import numpy as np

from resolvent.derive.runtime.arrays import Value, _at, _point_count
from resolvent.derive.runtime.choice import _as_found, _distinct, _Found, _pooled
from resolvent.derive.runtime.continuation import _polished
from resolvent.derive.runtime.effort import _roughly, _searching
from resolvent.derive.runtime.newton import _NOISE, _Equations, _largest, _newton
from resolvent.derive.runtime.real import _free_step, _Intervals, _off_ends, _root_at_an_end


def _scattered(k: Value, i: int, size: int) -> tuple[Value, Value]:
    """For unknown i of start k, a distance and a share in [0, 1): a Kronecker sequence, over many scales."""
    ratio = reduce(lambda r, _: (1 + r) ** (1 / (2 * size + 1)), range(30), 2.0)
    u, v = ((0.5 + k * ratio ** -(2 * i + j)) % 1 for j in (1, 2))
    return 2.0 ** (np.array([2, 4, 10, 30])[k % 4] * (2 * u - 1)), v


def _placed(intervals: _Intervals, k: Value, p: list[Value]) -> list[Value]:
    """Start k, inside the intervals."""
    x, ends = [], intervals(*p)
    for i, (low, high) in enumerate(ends):
        distance, share = _scattered(k, i, len(ends))
        one_sided = np.where(np.isinf(low), high - distance, low + distance)
        free = np.where(np.isinf(low) & np.isinf(high), np.where(share < 0.5, 1, -1) * distance, one_sided)
        x.append(np.where(np.isinf(high - low), free, (low + high * distance) / (1 + distance)))
    return x


def _corners(closed: list[list[bool]], most: int) -> Value:
    """Rows of sides: each unknown is on a closed low end, 0, or a closed high end, 1; or inside, 2."""
    sides = [[side for side in (0, 1) if ends[side]] + [2] for ends in closed]
    return np.array(list(islice(product(*sides), most)))


def _cornered(intervals: _Intervals, corners: Value, p: list[Value]) -> list[Value]:
    rows = zip(corners.T, intervals(*p), _placed(intervals, 0 * corners[:, 0], p), strict=True)
    return [np.choose(side, [*ends, middle]) for side, ends, middle in rows]


def _from_each_start(solve: Callable[..., Value], starts: int, p: list[Value]) -> _Found:
    """The roots that `solve(k, p)` reaches from each start k, at each point."""
    total, parts = _point_count(p) * starts, []
    for first in range(0, total, 8192):
        owner, k = np.divmod(np.arange(first, min(first + 8192, total)), starts)
        index, roots = _as_found(solve(k, _at(p, owner)))
        parts.append((owner[index], roots))
    return _pooled(parts)


def _roots_from_starts(
    equations: _Equations,
    intervals: _Intervals,
    closed: list[list[bool]],
    starts: int,
    has_means: bool,
    p: list[Value],
    root: Value,
) -> _Found:
    """Every root that is found. `root` is one of them, unless it is NaN."""
    n, corners, root = len(root), _corners(closed, starts), _off_ends(root, intervals(*p), closed, 1e-13)

    def step(x: Value, p: list[Value]) -> tuple[list[Value], Value]:
        known, (moved, size) = p[:n], _free_step(equations, intervals, closed, 3, x, p[n:])
        before, after = (_largest([*map(np.subtract, y, known)], known) for y in (x, moved))
        # A start is given up once it closes in on the known root as fast as Newton's method does at the end.
        return moved, np.where((after < 0.02) & (after < before / 8), np.nan, size)

    def inside(k: Value, p: list[Value]) -> Value:
        x = _placed(intervals, k, p[n:])
        if has_means:
            with _searching(), _roughly():
                x = _newton(step, x, p, most_steps=20, settled=1e-5)
        found = np.full((n, len(k)), np.nan)
        if (left := np.flatnonzero(~np.isnan(x[0]))).size:
            found[:, left] = _newton(step, _at(x, left), _at(p, left), 8 if has_means else 56, noise=_NOISE)
        return _off_ends(found, intervals(*p[n:]), closed, 1e-13)

    def on_ends(k: Value, p: list[Value]) -> Value:
        found = _root_at_an_end(equations, intervals, closed, _cornered(intervals, corners[k], p), p)
        return _off_ends(found, intervals(*p), closed, 1e-13)

    parts = [_as_found(root), _from_each_start(inside, starts, [*root, *p])]
    if len(corners) > 1:
        parts.append(_from_each_start(on_ends, len(corners), p))
    return _distinct(_pooled(parts))


def _complex_roots(
    equations: _Equations,
    admissible: Callable[..., Value],
    upper: list[bool],
    starts: int,
    p: list[Value],
    root: Value,
) -> _Found:
    """Every root that is found. `root` is one of them, unless it is NaN."""

    def above(x: Value, p: list[Value]) -> Value:
        """With real parameters, what rounding leaves next to the real axis is on it."""
        is_real = reduce(np.logical_and, (np.imag(q) == 0 for q in p), np.True_)
        is_flat = x[upper].imag < np.where(is_real, 1e-9, -1) * np.abs(x[upper])
        return np.where(is_flat.any(axis=0), np.nan, x)

    def solve(k: Value, p: list[Value]) -> Value:
        polar = (_scattered(k, i, len(root)) for i in range(len(root)))
        x = [r * np.exp(1j * np.pi * share * (2 - u)) for (r, share), u in zip(polar, upper, strict=True)]
        return above(_polished(equations, admissible, x, p), p)

    return _distinct(_pooled([_as_found(above(root, p)), _from_each_start(solve, starts, p)]))
