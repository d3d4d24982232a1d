"""The search of one real unknown's interval for every root.

A cell between two samples is split until intervals show that the residual has no zero in it, or is monotone.
Where they cannot, as with a mean, it is split until the values and slopes at its ends give no sign of more.
"""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import numpy as np

from resolvent.derive.runtime.arrays import Value, _at, _point_count
from resolvent.derive.runtime.choice import _as_found, _Found, _pooled
from resolvent.derive.runtime.effort import _searching
from resolvent.derive.runtime.intervals import _Interval, _interval
from resolvent.derive.runtime.real import _between, _Intervals, _off_ends

_MOST_SPLITS = 900


class _Line(NamedTuple):
    """One equation, in the unknown at this position. `whole(x, *p)` gives all the unknowns from it.

    `residual(x, *p)` gives its value and slope. Then come, if it `takes_intervals`, the formulas whose zeros
    are its jumps, and otherwise the size of its terms.
    """

    residual: Callable[..., list[Value]]
    takes_intervals: bool
    position: int
    whole: Callable[..., list[Value]]


def _samples(line: _Line, x: Value, p: list[Value]) -> Value:
    """Rows: x, the value, the slope, and the sign, which is 0 where it is lost in rounding."""
    if line.takes_intervals:
        value, slope, *_ = map(_interval, line.residual(_Interval(x, x), *p))
        low, high, rate = value.low, value.high, slope.low
    else:
        with _searching():
            middle, rate, size = line.residual(x, *p)
        low, high = middle - 1e-13 * size, middle + 1e-13 * size
    sign = np.where(low > 0, 1, np.where(high < 0, -1, np.where(high - low < np.inf, 0, np.nan)))
    return np.array(np.broadcast_arrays(x, low / 2 + high / 2, rate, sign))


def _enclosed(line: _Line, low: Value, high: Value, p: list[Value]) -> tuple[Value, Value, Value]:
    """Whether the residual has no zero in each cell, whether it is monotone there, and its steepest slope."""
    value, slope, *switches = map(_interval, line.residual(_Interval(low, high), *p))
    unbroken = reduce(np.logical_and, (s.low * np.sign(s.high) > 0 for s in switches), np.True_)
    steepest = np.where(unbroken, np.maximum(-slope.low, slope.high), np.inf)
    is_monotone = ((slope.low > 0) | (slope.high < 0)) & (steepest < np.inf)
    return ~((value.low <= 0) & (value.high >= 0)), is_monotone, steepest


def _is_suspect(line: _Line, left: Value, right: Value) -> Value:
    """Whether the ends of a cell hint at more roots than their signs show."""
    (a, fa, da, sa), (b, fb, db, sb) = left, right
    if line.takes_intervals:
        return (sa == sb) & (sa * da < 0) & (sb * db > 0)
    # How far the tangents stray from the chord, as the residual is and in logarithms.
    slopes, values = np.array([da, db]), np.array([fa, fb])
    bend = np.abs(slopes * (b - a) - (fb - fa)).max(axis=0)
    log_bend = np.abs(slopes * [a, b] / values * np.log(b / a) - np.log(fb / fa)).max(axis=0)
    is_clear = (sa == sb) & ((sa == 0) | (np.abs(values).min(axis=0) > 2 * bend) | (log_bend < 0.3))
    # For a power of the distance from any place, such as an end, value/slope is straight.
    reach_a, reach_b = values / slopes
    growth = (b - a) / (reach_b - reach_a) * np.log(reach_b / reach_a)
    is_clear |= (sa == sb) & (np.abs(growth - np.log(fb / fa)) < 0.1)
    return np.isfinite(bend + sa + sb) & (a * b != 0) & ~(is_clear | (bend < np.abs(fb - fa) / 8))


def _grid(line: _Line, low: Value, high: Value) -> tuple[Value, Value]:
    """The first samples: for each its point, and its place."""
    octaves = [0, 2, 6, 20, 70, 300, 1000] if line.takes_intervals else [0, 1, 2, 4, 7, 12, 24, 44]
    steps = np.array([0, *(2.0 ** (sign * k) for k in octaves for sign in (1, -1))])
    low, high = low[:, None], high[:, None]
    parts = [steps + 0 * high.clip(0, 1), -steps + 0 * high.clip(0, 1), low + steps, high - steps]
    x = np.sort(np.hstack([*parts, low + (high - low) * np.arange(1, 6) / 6]), axis=1) + 0.0
    kept = np.isfinite(x) & (x >= low) & (x <= high) & (np.diff(x, axis=1, prepend=-np.inf) != 0)
    return np.nonzero(kept)[0], x[kept]


def _sampled(line: _Line, low: Value, high: Value, p: list[Value]) -> tuple[Value, Value]:
    """Samples between which the residual has at most one root, in order, and the point of each."""
    owner, x = _grid(line, low, high)
    owners, found = [owner], [_samples(line, x, _at(p, owner))]
    cells = np.flatnonzero(owner[1:] == owner[:-1])
    owner, left, right, splits = owner[cells], found[0][:, cells], found[0][:, cells + 1], np.zeros(len(low))
    for _ in range(100 if line.takes_intervals else 14):
        a, b, middle = left[0], right[0], _between(left[0], right[0])
        split = _is_suspect(line, left, right)
        if line.takes_intervals:
            is_empty, is_monotone, steepest = _enclosed(line, a, b, _at(p, owner))
            is_far = (left[3] == right[3]) & (np.abs(left[1] + right[1]) > 2 * steepest * (b - a))
            split |= (np.abs(np.log2(np.abs(middle))) < 70) & ((left[3] != 0) | (right[3] != 0))
            split &= ~(is_empty | is_monotone & np.isfinite(left[3] + right[3]) | is_far)
        split &= (a < middle) & (middle < b) & (splits[owner] < _MOST_SPLITS)
        if not split.any():
            break
        owners.append(owner := owner[split])
        found.append(_samples(line, middle[split], _at(p, owner)))
        splits += np.bincount(owner, minlength=len(low))
        left, right = np.hstack([left[:, split], found[-1]]), np.hstack([found[-1], right[:, split]])
        owner = np.tile(owner, 2)
    owner, samples = np.concatenate(owners), np.hstack(found)
    order = np.lexsort([samples[0], owner])
    return owner[order], samples[:, order]


def _bracketed(line: _Line, left: Value, right: Value, p: list[Value]) -> Value:
    """The root between samples of opposite sign, by Newton's method or bisection. NaN at a pole or a jump."""
    here, way = np.where(np.abs(left[1]) < np.abs(right[1]), left, right), right[3]
    a, b, stride = left[0].copy(), right[0].copy(), right[0] - left[0]
    root, going = np.full(len(a), np.nan), np.arange(len(a))
    for _ in range(100):
        x, value, slope, sign = here
        new, middle = x - value / slope, _between(a, b)
        step, is_inside = (
            np.abs(new - x),
            (a <= new) & (new <= b) & (slope * way > 0) & (slope * way < np.inf),
        )
        is_last = ~((a < middle) & (middle < b)) | np.isnan(sign)
        is_near = (
            (step <= np.where(is_last, 1e-9, 1e-14) * np.abs(x)) & (slope * way > 0) & np.isfinite(slope)
        )
        is_root = (sign == 0) | is_near & (is_inside | is_last)
        root[going[is_root]] = np.where(is_inside, new, x)[is_root]
        new = np.where(is_inside & (step > 0) & (step < stride / 2), new, middle)
        going, a, b, way, new, stride = _at([going, a, b, way, new, np.abs(new - x)], ~is_root & ~is_last)
        if not going.size:
            break
        here = _samples(line, new, _at(p, going))
        a, b = np.where(here[3] == way, a, new), np.where(here[3] == way, new, b)
    return root


def _crossings(
    line: _Line, owner: Value, samples: Value, closed: list[bool], p: list[Value], known: Value
) -> tuple[Value, Value]:
    """The roots other than the known ones, and the point of each."""
    x, sign, joined = samples[0], samples[3], owner[1:] == owner[:-1]
    slack = 1e-9 * np.abs(known)

    def holds_known(first: Value, last: Value) -> Value:
        return (x[first] <= (known + slack)[owner[first]]) & ((known - slack)[owner[last]] <= x[last])

    cells = np.flatnonzero(joined & (sign[1:] * sign[:-1] < 0))
    cells = cells[~holds_known(cells, cells + 1)]
    crossed = (
        _bracketed(line, samples[:, cells], samples[:, cells + 1], _at(p, owner[cells])) if cells.size else []
    )
    # A run of samples that are lost in rounding is one root, or many if it is wide.
    goes_on = joined & (sign[1:] == 0) & (sign[:-1] == 0)
    first = np.flatnonzero((sign == 0) & ~np.append(False, goes_on))
    last = np.flatnonzero((sign == 0) & ~np.append(goes_on, False))
    has_before, has_after = np.append(False, joined)[first], np.append(joined, False)[last]
    is_known = holds_known(first - has_before, last + has_after)
    # It may also fade towards an end that is not in the domain.
    counts = (has_before | closed[0]) & (has_after | closed[1])
    is_wide = (counts | is_known) & (x[last] - x[first] > 1e-3 * np.maximum(1, np.abs(x[first])))
    new = counts & ~is_known
    places = [crossed, np.clip(0, x[first], x[last])[new], _between(x[first], x[last])[is_wide]]
    return owner[np.concatenate([cells, first[new], first[is_wide]])], np.concatenate(places)


def _roots_on_line(
    line: _Line, intervals: _Intervals, closed: list[list[bool]], p: list[Value], root: Value
) -> _Found:
    """Every root. `root` is one of them, unless it is NaN."""
    count, root = _point_count(p), _off_ends(root, intervals(*p), closed, 1e-6)
    ends = [np.broadcast_to(end, count) * 1.0 for end in intervals(*p)[line.position]]
    if line.takes_intervals:
        # Newton's method can come to rest short of a root that is large beside the bends of its equation.
        value, slope, *_ = line.residual(x := root[line.position], *p)
        if (loose := np.flatnonzero(np.abs(value) > 1e-13 * np.abs(slope * x))).size:
            root[:, loose[np.abs(_samples(line, x[loose], _at(p, loose))[3]) == 1]] = np.nan
    known, parts = root[line.position], [_as_found(root)]
    is_settled = ~np.isnan(known) & line.takes_intervals
    if is_settled.any():
        is_settled &= _enclosed(line, ends[0], ends[1], p)[1]
    left = np.flatnonzero(~is_settled)
    for first in range(0, len(left), 512):
        part = left[first : first + 512]
        sampled = _sampled(line, ends[0][part], ends[1][part], _at(p, part))
        owner, x = _crossings(line, *sampled, closed[line.position], _at(p, part), known[part])
        owner = part[owner]
        found, inside = np.broadcast_arrays(x, *line.whole(x, *_at(p, owner)))[1:], np.isfinite(x)
        for value, (low, high), (at_low, at_high) in zip(
            found, intervals(*_at(p, owner)), closed, strict=True
        ):
            inside &= ((value > low) | at_low & (value == low)) & ((value < high) | at_high & (value == high))
        parts.append((owner[inside], np.array(_at(found, inside))))
    return _pooled(parts)
