"""The global minimum of a potential over intervals, closed ends included.

The contenders are the local minima. Every other point that was looked at is a witness: if one is lower than
all the contenders, the minimum is not attained.
"""

from collections.abc import Callable
from contextlib import nullcontext
from typing import NamedTuple

import numpy as np

from resolvent.derive.runtime.arrays import Value, _at, _point_count
from resolvent.derive.runtime.choice import _distinct, _Found, _Given, _pooled, _sole
from resolvent.derive.runtime.effort import _roughly, _searching
from resolvent.derive.runtime.linear import _as_matrices
from resolvent.derive.runtime.newton import _Equations
from resolvent.derive.runtime.real import _between, _Intervals
from resolvent.derive.runtime.scan import _crossings, _Line, _sampled, _samples
from resolvent.derive.runtime.starts import _cornered, _corners, _placed, _scattered

# Values of the potential that differ by less than this share of the size of its terms are tied.
_TIE, _ROUGH_TIE = 1e-13, 1e-7
_PLACES = 4096


class _Landscape(NamedTuple):
    """`potential(*x, *p)` gives its value and the size of its terms, and `gradient` the Hessian too."""

    potential: Callable[..., list[Value]]
    gradient: _Equations
    intervals: _Intervals
    closed: list[list[bool]]
    has_means: bool
    given: _Given | None = None


def _heights(land: _Landscape, x: Value, p: list[Value], is_rough: bool = False) -> Value:
    """Rows: the least and the most that the potential may be. NaN where the conditions fail."""
    if not x.size:
        return np.zeros((2, 0))
    is_rough &= land.has_means
    with _searching(), _roughly() if is_rough else nullcontext():
        value, size, _ = np.broadcast_arrays(*land.potential(*x, *p), x[0])
    slack = np.where(np.isinf(value), 0, (_ROUGH_TIE if is_rough else _TIE) * size)
    return np.where(land.given(*x, *p) if land.given else True, [value - slack, value + slack], np.nan)


def _gradients(land: _Landscape, x: Value, p: list[Value]) -> tuple[Value, Value]:
    """The gradients as columns, and a Hessian for each."""
    with _searching():
        gradient, hessian = land.gradient(*x, *p)
    both = _as_matrices([[*row, entry + 0 * x[0]] for row, entry in zip(hessian, gradient, strict=True)])
    return both[..., -1].T, both[..., :-1]


def _ends_at(intervals: _Intervals, x: Value, p: list[Value]) -> Value:
    """The low ends and the high ends, each in the shape of x."""
    return np.array([np.broadcast_arrays(*ends, x[0])[:2] for ends in intervals(*p)], float).swapaxes(0, 1)


def _is_firm(land: _Landscape, x: Value, p: list[Value]) -> Value:
    """Whether the potential rises on both sides as its Hessian says, which rounding on a plateau does not."""
    low, high = _ends_at(land.intervals, x, p)
    room = np.minimum(np.where(x == 0, 1, np.abs(x)), np.minimum(x - low, high - x))
    is_firm = ~room.any(axis=0)
    for share in (1e-5, 1e-2):
        if (left := np.flatnonzero(~is_firm)).size:
            both = np.tile(left, 2)
            step = share * room[:, both] * np.repeat([1, -1], left.size)
            gradient, hessian = _gradients(land, x[:, both] + step, _at(p, both))
            rise = np.where(step == 0, 0, gradient * step).sum(axis=0)
            square = step.T[:, :, None] * step.T[:, None, :]
            bend = np.where(square == 0, 0, square * hessian).sum(axis=(1, 2))
            is_firm[left] = ((rise > 0.05 * bend) & (rise < 2.5 * bend)).reshape(2, -1).all(axis=0)
    return is_firm


def _is_broken(left: Value, right: Value) -> Value:
    """Whether the potential has a pole, a jump or the edge of its domain between two samples."""
    (a, fa, da, sa, under_a, over_a), (b, fb, db, sb, under_b, over_b) = left, right
    goes_back = (sa == sb) & np.where(sa > 0, over_b < under_a, (sa < 0) & (under_b > over_a))
    is_funnel = (sa < 0) & (sb > 0) & (da < 0) & (db < 0) & (np.minimum(-fa, fb) * (b - a) > over_a - under_a)
    has_edge = (np.isnan(under_a) != np.isnan(under_b)) & (b - a > 1e-6 * np.abs(a)) & (a * b != 0)
    return (goes_back | is_funnel | has_edge) & (np.abs(np.log(np.abs(a + b))) < 21)


def _closing_in(line: _Line, land: _Landscape, owner: Value, samples: Value, p: list[Value]) -> _Found:
    """The samples in order, with more round each place where the potential is broken."""
    samples = np.vstack([samples, _heights(land, samples[:1], _at(p, owner), is_rough=True)])
    parts, cells = [(owner, samples)], np.flatnonzero(owner[1:] == owner[:-1])
    owner, left, right = owner[cells], samples[:, cells], samples[:, cells + 1]
    for _ in range(56):
        middle = _between(left[0], right[0])
        split = _is_broken(left, right) & (left[0] < middle) & (middle < right[0])
        if not 0 < np.count_nonzero(split) <= 32 * _point_count(p):
            break
        owner, middle, near = owner[split], middle[split], _at(p, owner[split])
        parts.append(
            (
                owner,
                np.vstack([_samples(line, middle, near), _heights(land, middle[None], near, is_rough=True)]),
            )
        )
        left, right = np.hstack([left[:, split], parts[-1][1]]), np.hstack([parts[-1][1], right[:, split]])
        owner = np.tile(owner, 2)
    owner, samples = _pooled(parts)
    order = np.lexsort([samples[0], owner])
    return owner[order], samples[:4, order]


def _rises_from(end: Value, inward: int, owner: Value, samples: Value, has_means: bool) -> Value:
    """Whether the first clear slope next to an end where it vanishes is uphill.

    With a mean it must also grow like the distance. If it grows faster, rounding may hide a minimum.
    """
    clear = np.flatnonzero(np.abs(samples[3]) == 1)[::inward]
    points, first = np.unique(owner[clear], return_index=True)
    (x, value, slope, sign), rises = samples[:, clear[first]], np.ones(len(end), bool)
    rises[points] = (inward * sign > 0) & ~(has_means & (slope * (x - end[points]) / value > 1.3))
    return rises


def _at_jumps(line: _Line, owner: Value, samples: Value, roots: _Found, p: list[Value]) -> _Found:
    """The floats on both sides of each place where the slope turns upward with no root, as in a sum."""
    cells = np.flatnonzero((owner[1:] == owner[:-1]) & (samples[3, :-1] < 0) & (samples[3, 1:] > 0))
    at, a, b = owner[cells], samples[0, cells], samples[0, cells + 1]
    has_root = ((at[:, None] == roots[0]) & (a[:, None] <= roots[1]) & (roots[1] <= b[:, None])).any(axis=1)
    at, a, b = _at([at, a, b], ~has_root)
    for _ in range(80):
        middle = _between(a, b)
        if not ((a < middle) & (middle < b)).any():
            break
        is_falling = _samples(line, middle, _at(p, at))[3] < 0
        a, b = np.where(is_falling, middle, a), np.where(is_falling, b, middle)
    return np.tile(at, 2), np.append(a, b)[None]


def _along_line(
    line: _Line, kinks: Callable[..., list[Value]] | None, land: _Landscape, p: list[Value]
) -> tuple[_Found, _Found]:
    """The contenders and the witnesses in one unknown. `kinks(*p)` lists where the slope may jump."""
    points = np.arange(_point_count(p))
    (low,), (high,) = _ends_at(land.intervals, points[None], p)
    owner, samples = _closing_in(line, land, *_sampled(line, low, high, p), p)
    at, x = _crossings(line, owner, samples, [False, False], p, points + np.nan)
    at, x = _at([at, x], np.isfinite(x))
    is_firm = _is_firm(land, x[None], _at(p, at))
    contenders = [(at[is_firm], x[None, is_firm])]
    for end, inward, is_closed in zip((low, high), (1, -1), land.closed[0], strict=True):
        if is_closed:
            sign = inward * _samples(line, end, p)[3]
            stays = ~(sign < 0) & ((sign > 0) | _rises_from(end, inward, owner, samples, land.has_means))
            contenders.insert(0, (points[stays], end[None, stays]))
    for kink in (place + 0.0 * points for place in (kinks(*p) if kinks else ())):
        contenders.insert(0, (points[(low < kink) & (kink < high)], kink[None, (low < kink) & (kink < high)]))
    jumps = [_at_jumps(line, owner, samples, (at, x), p)] if land.has_means and not kinks else []
    return _pooled(contenders), _pooled([(owner, samples[:1]), (at, x[None]), *jumps, *contenders])


def _downhill(land: _Landscape, x: Value, p: list[Value]) -> tuple[Value, Value]:
    """Where Newton's method ends if it may only go down, and whether it has come to rest there."""
    is_closed, n = np.array(land.closed).T[:, :, None], len(x)
    heights, at_rest = _heights(land, x, p, is_rough=True), np.zeros(x.shape[1], bool)
    going = np.flatnonzero(np.isfinite(heights[0]))
    for _ in range(80):
        if not going.size:
            break
        y, q = x[:, going], _at(p, going)
        (low, high), (gradient, hessian) = _ends_at(land.intervals, y, q), _gradients(land, y, q)
        gaps = np.where(is_closed, np.inf, [y - low, high - y])
        is_held = is_closed[0] & (y == low) & (gradient >= 0) | is_closed[1] & (y == high) & (gradient <= 0)
        unit = np.where(is_held, 0, np.minimum(gaps.min(axis=0), np.minimum(1 + np.abs(y), high - low)))
        square = unit.T[:, :, None] * unit.T[:, None, :]
        hessian, gradient = np.where(square == 0, 0, square * hessian), np.where(is_held, 0, unit * gradient)
        is_sound = np.isfinite(hessian.sum(axis=(1, 2)) + gradient.sum(axis=0))
        # With a unit diagonal, an unknown that hardly matters keeps its digits.
        scale = np.sqrt(np.maximum(np.abs(np.diagonal(hessian, 0, 1, 2)), np.abs(gradient.T)))
        scale = np.where(is_sound[:, None] & (scale > 0), scale, 1)
        hessian = hessian / scale[:, :, None] / scale[:, None, :] + is_held.T[:, None] * np.eye(n)
        bends, axes = np.linalg.eigh(np.where(is_sound[:, None, None], hessian, np.eye(n)))
        along = -np.einsum("kij,ki->kj", axes, gradient.T / scale)
        along /= np.maximum(np.abs(bends), 1e-14)
        # A saddle is left along the axis that bends down.
        is_saddle = (bends[:, 0] < -1e-9) & (np.abs(along / scale).max(axis=1) < 1e-6)
        along[is_saddle, 0] = scale[is_saddle].min(axis=1, initial=np.inf) / 8
        step: Value = (np.einsum("kij,kj->ki", axes, along) / scale).T * ~is_held
        length = np.abs(step).max(axis=0)
        is_last = (np.abs(step * unit) <= 1e-10 * np.abs(y) + 1e-17 * unit).all(axis=0) & (length < 0.1)
        step = step / np.maximum(1, length / 3)
        left: Value = np.flatnonzero(is_sound)
        for _ in range(24):
            move = unit * step
            # Towards an open end a step covers a share of the way.
            gap = np.where(move < 0, gaps[0], gaps[1])
            trial = np.clip(
                y + move / (1 + (move / gap) ** 4) ** 0.25 * (1 - 0.05 * (abs(move) > gap / 2)), low, high
            )
            new = _heights(land, trial[:, left], _at(q, left), is_rough=True)
            is_lower = (new[0] <= heights[1, going[left]]) | is_last[left] & np.isfinite(new[0])
            better = left[is_lower]
            x[:, going[better]], heights[:, going[better]] = trial[:, better], new[:, is_lower]
            left = left[~is_lower]
            step /= 3
            if not left.size:
                break
        at_rest[going] = is_sound & (is_last | (length < 1e-7))
        is_sound[left] = False
        going = going[is_sound & ~is_last & np.isfinite(heights[0, going])]
    return x, at_rest


def _best_of_many(wells: Callable[..., Value] | None, land: _Landscape, p: list[Value]) -> Value:
    """At each point the lowest of many places, which may lie in a well that no start leads to."""
    count, size = _point_count(p), len(land.closed)
    shares = np.array([_scattered(np.arange(_PLACES), i, size)[1] for i in range(size)])[:, None]
    ends = _ends_at(land.intervals, np.zeros((size, count)), p)
    (low, high), far = ends[..., None], shares / (1 - shares)
    x = np.where(np.isinf(low), np.where(np.isinf(high), far - 1 / far, high - far), low + far)
    x = np.where(np.isinf(high - low), x, low + (high - low) * shares)
    if wells:
        x = np.concatenate([x, wells(land.potential, ends, p)], axis=-1)
    heights = _heights(land, x.reshape(size, -1), _at(p, np.repeat(np.arange(count), x.shape[-1])))[1]
    return x[
        :, np.arange(count), np.where(np.isnan(heights), np.inf, heights).reshape(count, -1).argmin(axis=1)
    ]


def _off_flat_faces(land: _Landscape, starts: _Found, ends: Value, p: list[Value]) -> _Found:
    """Further starts where many descents tie, as on a flat face: the lowest places just inside the faces."""
    (owner, x), lowest = starts, np.full(_point_count(p), np.inf)
    under, over = _heights(land, ends, _at(p, owner), is_rough=True)
    np.fmin.at(lowest, owner, over)
    tied, _ = _distinct((owner[under <= lowest[owner]], ends[:, under <= lowest[owner]].round(6)))
    is_flat = (np.bincount(tied, minlength=len(lowest)) > 2)[owner] & np.any(land.closed)
    owner, x = owner[is_flat], x[:, is_flat]
    if not owner.size:
        return owner, x

    def narrowed(*p: Value) -> list[list[Value]]:
        margins = [1e-3 * np.minimum(1, high - low) for low, high in land.intervals(*p)]
        return [[a + d, b - d] for (a, b), d in zip(land.intervals(*p), margins, strict=True)]

    inner = land._replace(intervals=narrowed, closed=[[True, True]] * len(x))
    x = np.clip(x, *_ends_at(narrowed, x, _at(p, owner)))
    return _distinct((owner, _downhill(inner, x, _at(p, owner))[0]))


def _from_all_sides(
    starts: int, wells: Callable[..., Value] | None, land: _Landscape, p: list[Value]
) -> tuple[_Found, _Found]:
    """The contenders and the witnesses in several unknowns, by descent from many starts and the corners."""
    corners, points = _corners(land.closed, starts), np.arange(_point_count(p))
    inside, on_ends = np.repeat(points, starts), np.repeat(points, len(corners))
    first = _placed(land.intervals, np.tile(np.arange(starts), len(points)), _at(p, inside))
    second = _cornered(land.intervals, np.tile(corners, (len(points), 1)), _at(p, on_ends))
    parts = [(on_ends, np.array(second, float)), (inside, np.array(first))]
    owner, begun = _pooled(parts if land.has_means else [*parts, (points, _best_of_many(wells, land, p))])
    x, at_rest = _downhill(land, begun, _at(p, owner))
    if (more := _off_flat_faces(land, (owner, begun), x, p))[0].size:
        y, is_still = _downhill(land, more[1], _at(p, more[0]))
        (owner, x), at_rest = _pooled([(owner, x), (more[0], y)]), np.append(at_rest, is_still)
    # What is left of an unknown that went to 0.
    low, high = _ends_at(land.intervals, x, _at(p, owner))
    x[at_rest & (np.abs(x) < 1e-16) & (low < 0) & (high > 0)] = 0
    is_faint = at_rest & (x != 0) & (np.abs(x) < 1e-13) & ((low == 0) | (high == 0)) & np.any(land.closed)
    for i in np.flatnonzero(is_faint.any(axis=1)):
        y = x[:, is_faint[i]] * (np.arange(len(x)) != i)[:, None]
        is_root = _gradients(land, y, _at(p, owner[is_faint[i]]))[0][i] == 0
        x[i, np.flatnonzero(is_faint[i])[is_root & land.closed[i][int(high[i, 0] == 0)]]] = 0
    at, minima = _distinct((owner[at_rest], x[:, at_rest]))
    is_firm = _is_firm(land, minima, _at(p, at))
    return (at[is_firm], minima[:, is_firm]), (owner, x)


def _lowest(explore: Callable[..., tuple[_Found, _Found]], land: _Landscape, p: list[Value]) -> list[_Found]:
    """The contenders that are tied for the lowest, and the lowest witnesses if those are lower still."""
    (owner, x), (at, seen) = explore(land, p)
    least, most = _heights(land, x, _at(p, owner))
    best, lowest, floor = np.full((3, _point_count(p)), np.inf)
    np.fmin.at(best, owner, np.where(np.isfinite(most), most, np.nan))
    np.fmin.at(floor, owner, np.where(np.isfinite(most), least, np.nan))
    under, over = _heights(land, seen, _at(p, at), is_rough=True)
    if land.has_means:
        # A witness that is not clearly higher is looked at closely. One that then has no value is dropped.
        close = np.flatnonzero(under < floor[at])
        under[close], over[close] = _heights(land, seen[:, close], _at(p, at[close]))
    np.fmin.at(lowest, at, over)
    is_tied = np.isfinite(most) & (least <= best[owner])
    owner, x = _distinct((owner[is_tied], x[:, is_tied]))
    # Of two that are tied, one from which the potential falls towards the other is no minimum.
    order = np.argsort(owner, kind="stable")
    owner, x = owner[order], x[:, order]
    if (pairs := np.flatnonzero(owner[1:] == owner[:-1])).size:
        here, there = np.append(pairs, pairs + 1), np.append(pairs + 1, pairs)
        step = (x[:, there] - x[:, here]) / 64
        rise = (_gradients(land, x[:, here] + step, _at(p, owner[here]))[0] * step).sum(axis=0).reshape(2, -1)
        falls = here[((rise < 0) & (rise[::-1] > 0)).ravel()]
        owner, x = np.delete(owner, falls), np.delete(x, falls, axis=1)
    is_lower = (under <= lowest[at]) & (over < floor[at])
    return [(owner, x), (at[is_lower], seen[:, is_lower])]


def _minimum(
    explore: Callable[..., tuple[_Found, _Found]], land: _Landscape, p: list[Value]
) -> tuple[Value, Value]:
    """The minimiser, or NaN if the minimum is not attained or is tied; and the points where it is tied."""
    parts = []
    for points in np.array_split(np.arange(_point_count(p)), _point_count(p) // 512 + 1):
        (owner, x), (beaten, _) = _lowest(explore, land, _at(p, points))
        stands = ~np.isin(owner, beaten)
        parts.append((points[owner[stands]], x[:, stands]))
    return _sole(_pooled(parts), p)
