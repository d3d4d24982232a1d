"""The search for the roots of several unknowns, or of complex ones, from many starts."""

from collections.abc import Callable
from functools import reduce
from itertools import islice, product

import numpy as np

from resolvent.derive.runtime.arrays import Value, _at, _point_count
from resolvent.derive.runtime.choice import _as_found, _distinct, _Found, _pooled
from resolvent.derive.runtime.continuation import _polished
from resolvent.derive.runtime.effort import _roughly, _searching
from resolvent.derive.runtime.linear import _as_matrices
from resolvent.derive.runtime.newton import _NOISE, _correction, _Equations, _largest, _newton
from resolvent.derive.runtime.real import (
    _advanced,
    _aim,
    _Intervals,
    _keeping_zeros,
    _off_ends,
    _root_at_an_end,
    _unit,
)

# The longest step of a search, in units; the most steps from one start; and the starts in a block.
_STRIDE, _STRIDES, _STARTS_AT_ONCE = 3, 56, 16384
# The starts on each closed end; the most rounds of further starts; and the roots after which none follows.
_ON_AN_END, _ROUNDS, _ENOUGH_ROOTS = 8, 4, 100


def _scattered(k: Value, i: int, size: int) -> tuple[Value, Value]:
    """For unknown i of start k, a distance and a share in [0, 1): a Kronecker sequence, over many scales."""
    ratio = reduce(lambda r, _: (1 + r) ** (1 / (2 * size + 1)), range(30), 2.0)
    u, v = ((0.5 + k * ratio ** -(2 * i + j)) % 1 for j in (1, 2))
    return 2.0 ** (np.array([2, 4, 10, 30])[k % 4] * (2 * u - 1)), v


def _placed(intervals: _Intervals, k: Value, p: list[Value]) -> list[Value]:
    """Start k, inside the intervals."""
    x, ends = [], intervals(*p)
    for i, (low, high) in enumerate(ends):
        distance, share = _at(_scattered(np.arange(k.max() + 1), i, len(ends)), k)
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


def _on_faces(intervals: _Intervals, faces: Value, k: Value, p: list[Value]) -> list[Value]:
    """Start k with one unknown on a closed end. Each row of `faces` is an unknown and a side."""
    number, face = np.divmod(k, len(faces))
    (unknown, side), rows = faces[face].T, zip(_placed(intervals, number, p), intervals(*p), strict=True)
    return [np.where(unknown == i, np.choose(side, ends), x) for i, (x, ends) in enumerate(rows)]


def _midway(found: _Found, known: Value) -> _Found:
    """Starts between each new root and those before it. The first `known` roots of each point are old."""
    order = np.argsort(found[0], kind="stable")
    owner, x = found[0][order], found[1][:, order]
    rank = np.arange(len(owner)) - np.searchsorted(owner, owner)
    new, back = np.nonzero((rank >= known[owner])[:, None] & (rank[:, None] > np.arange(6)))
    return owner[new], x[:, new] / 2 + x[:, new - back - 1] / 2


def _merged(equations: _Equations, found: _Found, p: list[Value]) -> _Found:
    """Each root once, although an unknown that is 0 by symmetry comes out as different rounding each time.

    A faint unknown counts as 0 if the Jacobian is the same there, which leaves no room for two roots.
    """
    owner, x = found = _distinct(found)
    keys = np.where(np.abs(x) < 1e-13 * np.abs(x).max(axis=0), 0, x)
    faint = np.flatnonzero((keys != x).any(axis=0) & (np.bincount(owner)[owner] > 1))
    if not faint.size:
        return found
    with _searching():
        here, there = (
            np.linalg.det(_as_matrices(equations(*y[:, faint], *_at(p, owner[faint]))[1])) for y in (x, keys)
        )
    keys[:, faint] = np.where(np.abs(here - there) < 1e-6 * np.abs(here), keys[:, faint], x[:, faint])
    owner, both = _distinct((owner, np.vstack([x, keys])), len(x))
    return owner, both[: len(x)]


def _from_each_start(solve: Callable[..., Value], starts: int, p: list[Value], most: int = 8192) -> _Found:
    """The roots that `solve(k, owner)` reaches from each start k at each point, for `most` at a time."""
    total, parts = _point_count(p) * starts, []
    for first in range(0, total, most):
        owner, k = np.divmod(np.arange(first, min(first + most, total)), starts)
        index, roots = _as_found(solve(k, owner))
        parts.append((owner[index], roots))
    return _pooled(parts)


def _has_left(
    equations: _Equations, intervals: _Intervals, x: Value, steps: Value, growth: Value, p: list[Value]
) -> Value:
    """Whether one unknown will run to an end for good, given Newton's last steps in units and their growth.

    They must grow by the same power law as far as the search could go. A term that is hidden at x, and
    would make a root on the way, breaks that law at the far point.
    """
    ends, length, leap = intervals(*p), np.abs(steps).max(axis=0), _STRIDE * _STRIDES
    runs, far = np.abs(steps) > length / 10, []
    for xi, step, is_running, (low, high) in zip(x, steps, runs, ends, strict=True):
        ahead, behind = np.where(step < 0, low, high), np.where(step < 0, high, low)
        near_end = np.where(
            np.isinf(ahead), (xi - behind) * np.exp(leap), ahead + (xi - ahead) / np.exp(leap)
        )
        far.append(np.where(is_running, near_end, xi))
    dx = _correction(*equations(*far, *p))
    there = np.array([-d / _unit(xi, *end) for d, xi, end in zip(dx, far, ends, strict=True)])
    scale = np.exp(-(leap + _STRIDE) * np.round(np.log(growth) / _STRIDE))
    return (runs.sum(axis=0) == 1) & (np.abs(there * scale - runs * steps).max(axis=0) < length / 2)


def _searching_step(
    equations: _Equations, intervals: _Intervals, closed: list[list[bool]], state: Value, p: list[Value]
) -> tuple[list[Value], Value]:
    """As `_free_step`, but it gives up a start that can find nothing new. `p` begins with the known root.

    The state is the unknowns and then the length of the step to them, or NaN if no end is to be probed.
    """
    *x, previous = state
    known, p = p[: len(x)], p[len(x) :]
    dx, ends = _keeping_zeros(x, *equations(*x, *p)), intervals(*p)
    units, length, size = _aim(dx, x, ends, closed)
    moved = _advanced(x, dx, units, np.minimum(1, _STRIDE / length), ends)
    # It closes in on the known root as fast as Newton's method does at the end.
    if (near := np.flatnonzero(np.abs(moved[0] - known[0]) <= 0.02 * np.abs(known[0]))).size:
        root = _at(known, near)
        before, after = (_largest([*map(np.subtract, _at(y, near), root)], root) for y in (x, moved))
        size[near[(after < 0.02) & (after < before / 8)]] = np.nan
    following = length + 0 * previous
    if (out := np.flatnonzero(length > 10 * np.maximum(previous, 10))).size:
        steps = -np.array([*map(np.divide, _at(dx, out), _at(units, out))])
        growth = length[out] / previous[out]
        size[out[_has_left(equations, intervals, _at(moved, out), steps, growth, _at(p, out))]] = np.nan
        following[out[length[out] > 1e5]] = np.nan  # by now another probe would say the same
    return [*moved, following], size


def _roots_from_starts(
    equations: _Equations,
    intervals: _Intervals,
    closed: list[list[bool]],
    starts: int,
    has_means: bool,
    p: list[Value],
    root: Value,
) -> _Found:
    """Every root that is found. `root` is one of them, unless it is NaN.

    Where there are several, rounds of further starts follow until one adds nothing.
    """
    faces, count = np.argwhere(closed), _point_count(p)
    n, corners, root = len(root), _corners(closed, starts), _off_ends(root, intervals(*p), closed, 1e-13)

    def step(state: Value, owners: list[Value]) -> tuple[Value, Value]:
        """In blocks that stay in cache, and stay full as the starts thin out."""
        moved, size = np.empty((n + 1, len(state[0]))), np.empty(len(state[0]))
        for block in (
            slice(first, first + _STARTS_AT_ONCE) for first in range(0, len(size), _STARTS_AT_ONCE)
        ):
            given = _at([*root, *p], owners[0][block])
            moved[:, block], size[block] = _searching_step(
                equations, intervals, closed, _at(state, block), given
            )
        return moved, size

    def solved(x: Value, owner: Value) -> Value:
        # Means are dear far out, so no end is probed.
        state = [*x, np.full(len(owner), np.nan if has_means else 1e300)]
        if has_means:
            with _searching(), _roughly():
                state = _newton(step, state, [owner], most_steps=20, settled=1e-5)
        found = np.full((n, len(owner)), np.nan)
        if (left := np.flatnonzero(~np.isnan(state[0]))).size:
            most = 8 if has_means else _STRIDES
            found[:, left] = _newton(step, _at(state, left), [owner[left]], most, noise=_NOISE)[:n]
        return _off_ends(found, intervals(*_at(p, owner)), closed, 1e-13)

    def from_starts(points: Value, first: int, last: int) -> _Found:
        """Those of these rounds, inside and on the closed ends."""
        on_faces = min(_ON_AN_END * len(faces), 48)

        def solve(k: Value, index: Value) -> Value:
            turn, k = np.divmod(k, starts + on_faces)
            turn, q = first + turn, _at(p, points[index])
            x = _placed(intervals, turn * starts + k, q)
            if on_faces:
                x = [
                    *np.where(
                        k < starts, x, _on_faces(intervals, faces, turn * on_faces + abs(k - starts), q)
                    )
                ]
            return solved(x, points[index])

        index, roots = _from_each_start(solve, (last - first) * (starts + on_faces), [points], 2**17)
        return points[index], roots

    def on_ends(k: Value, owner: Value) -> Value:
        q = _at(p, owner)
        found = _root_at_an_end(equations, intervals, closed, _cornered(intervals, corners[k], q), q)
        return _off_ends(found, intervals(*q), closed, 1e-13)

    parts, known = [_as_found(root), from_starts(np.arange(count), 0, 1)], np.ones(count, int)
    if len(corners) > 1:
        parts.append(_from_each_start(on_ends, len(corners), p))
    found = _merged(equations, _pooled(parts), p)
    for turn in range(_ROUNDS):
        sizes = np.bincount(found[0], minlength=count)
        if not (goes_on := (sizes > known) & (sizes < _ENOUGH_ROOTS)).any():
            break
        owner, x = _midway(found, np.where(goes_on, known, sizes))
        index, between = _as_found(solved(x, owner))
        further = from_starts(np.flatnonzero(goes_on), 2**turn, 2 ** (turn + 1))
        found = _merged(equations, _pooled([found, (owner[index], between), further]), p)
        known = np.maximum(sizes, 1)
    return found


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

    def solve(k: Value, owner: Value) -> Value:
        polar = (_scattered(k, i, len(root)) for i in range(len(root)))
        x = [r * np.exp(1j * np.pi * share * (2 - u)) for (r, share), u in zip(polar, upper, strict=True)]
        q = _at(p, owner)
        return above(_polished(equations, admissible, x, q), q)

    return _distinct(_pooled([_as_found(above(root, p)), _from_each_start(solve, starts, p)]))
