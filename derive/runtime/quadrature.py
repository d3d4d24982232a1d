"""Integrals by quadrature, for arguments of any kind of number, of which the first two are 1 and π."""

from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from decimal import Decimal, getcontext
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from resolvent.derive.runtime.arrays import Value
from resolvent.derive.runtime.effort import _IS_SEARCHING, _smoothly
from resolvent.derive.runtime.guard import _guarded
from resolvent.derive.runtime.kinds import _bare, _each, _like, _per_point, _rows
from resolvent.derive.runtime.pairs import _PAIR_PI, _nearest, _Pair, _pair
from resolvent.derive.runtime.panels import _adaptive, _cast, _kind, _totals
from resolvent.derive.runtime.tracked import _roundoff, _size, _track, _Tracked
from resolvent.derive.runtime.wide import _narrow, _OutOfReachError, _Wide

# The most decimal digits that a quadrature is run with.
_MOST_DIGITS = 128
# Where this is false, it is not run in decimals at all.
_TAKES_DECIMALS = ContextVar("takes_decimals", default=True)
# An integrand that has no value at any of these places is not worth a quadrature.
_PROBES = (0.17, 0.59, 0.93)


class _Integrand(NamedTuple):
    """`value(x, *arguments)`, and what quadrature must know about it.

    `breakpoints(*arguments)` lists [place, width] wherever it changes quickly. A kink has width 0, and a
    complex place is a pole that far from the axis. `levels(x, *arguments)` lists functions whose zeros are
    further breakpoints, to be found numerically.
    """

    value: Callable[..., Value]
    breakpoints: Callable[..., list[list[Value]]]
    levels: Callable[..., list[Value]] | None = None
    is_even: bool = False
    # Where this function of the arguments is 0, the value does not depend on x.
    scale: Callable[..., Value] | None = None


def _at_root(mean: Callable[..., Value], radicand: Callable[..., Value], arguments: list[Value]) -> Value:
    """mean(*arguments, √radicand). Where the radicand has cancelled, its error is tried on the mean."""
    square = radicand(*arguments)  # adding 0 below turns -0, which would make a width negative, into 0
    if not isinstance(square, _Tracked):
        return mean(*arguments, np.sqrt(square + 0))
    value = np.where(square.value + square.error >= 0, np.maximum(square.value, 0) + 0, np.nan)
    cancelled = square.error > 16 * _roundoff(value) * value
    central: Value = _Tracked(value, np.where(cancelled, 0, square.error))
    result = mean(*arguments, np.sqrt(central))
    if not np.any(cancelled):
        return result
    upper: Value = _Tracked(value + square.error)
    moved = mean(*arguments, np.sqrt(upper))
    return _Tracked(result.value, result.error + 2 * _size(moved.value - result.value))


def _parts(x: Value) -> list[Value]:
    """The real arrays that x is made of."""
    if isinstance(x, _Tracked):
        return _parts(x.value) + _parts(x.error)
    if isinstance(x, _Wide):
        return [x.re] if x.im is None else [x.re, x.im]
    return [np.real(x), np.imag(x)] if np.iscomplexobj(x) else [_each(np.asarray, x)]


@np.errstate(all="ignore")
@_smoothly()
def _integral(f: _Integrand, arguments: list[Value], low: float, high: float) -> Value:
    """∫f over [0, 1], [-1, 1] or the line, once for each distinct point, or NaN if it fails."""
    shape = np.broadcast_shapes(*map(np.shape, arguments))
    arguments = [_per_point(x, shape) for x in arguments]
    parts = [part for x in arguments for part in _parts(x) if np.ndim(part)]
    columns = [w.tolist() for x in parts for w in ((x.hi, x.lo) if isinstance(x, _Pair) else (x,))] or [[0]]
    seen: dict[Any, int] = {}
    same = np.array([seen.setdefault(key, i) for i, key in enumerate(zip(*columns, strict=True))], dtype=int)
    distinct, inverse = np.unique(same, return_inverse=True)
    if not distinct.size:
        return arguments[0] * np.zeros(shape)
    arguments = [_rows(x, distinct) for x in arguments]
    if any(isinstance(_bare(x), _Wide | _Pair) for x in arguments):
        probes = f.value(_like(arguments, np.array(_PROBES)), *(_rows(x, (..., None)) for x in arguments))
        if not np.any(np.isfinite(_bare(probes))):
            return arguments[0] * np.full(shape, np.nan)
    integrate = partial(_integrate, f, high == np.inf, low < 0 and not f.is_even)
    result, _ = integrate(arguments)
    if not any(isinstance(x, _Tracked) for x in arguments):
        result = result.value
    if isinstance(result, np.ndarray):
        # Rounding noise can pass for a rough integrand, and a step on the way can overflow.
        failed = np.flatnonzero(~np.isfinite(result) & np.isfinite(sum(arguments)))
        failed = failed[~_is_nowhere_defined(f, [_rows(x, failed) for x in arguments], failed.size)]
        is_lenient = _IS_SEARCHING.get()
        for one, pi in ((np.float64(1), np.float64(np.pi)), (_pair(1), _PAIR_PI)):
            with suppress(NotImplementedError):
                if failed.size:
                    retry, size = integrate(
                        _track(one, pi, *(_like([one], _rows(x, failed)) for x in arguments[2:]))
                    )
                    is_good = retry.error <= (1e-2 if is_lenient else 1e-10) * size
                    result[failed] = np.where(is_good, _nearest(retry.value), np.nan)
                    failed = failed[~np.isfinite(result[failed]) & (retry.error != np.inf)]
        if failed.size and not is_lenient:
            inputs = [_rows(x, failed) for x in arguments[2:]]
            result[failed] = _guarded(lambda *exact: integrate(list(exact))[:1], inputs)[0][0]
    return _each(lambda part: part[inverse].reshape(shape), 2 * result if f.is_even else result)


def _is_nowhere_defined(f: _Integrand, arguments: list[Value], count: int) -> Value:
    """The points where f has no value at a few places, as with 1/√q at q = 0, and the range is not why."""

    def is_undefined(points: Value) -> Value:
        values = f.value(np.array(_PROBES), *(_rows(x, points[:, None]) for x in arguments))
        return ~np.isfinite(values + np.zeros((len(points), 3))).any(axis=1)

    found = is_undefined(np.arange(count)) if count else np.zeros(0, bool)
    for i in np.flatnonzero(found):
        events: dict[str, int] = {}
        with np.errstate(all="call", call=events.setdefault):
            is_undefined(np.array([i]))
        found[i] = next(iter(events), "") not in ("overflow", "underflow")
    return found


def _integrate(f: _Integrand, tails: bool, both_sides: bool, arguments: list[Value]) -> Any:
    """∫f as _Tracked, and ∫|f|. The error is inf if the panels never passed their checks."""
    tracked = any(isinstance(x, _Tracked) for x in arguments)
    arguments = _track(*arguments)
    like = sum(x.value for x in arguments)
    wide, count = isinstance(like, _Wide), max(np.shape(like), default=1)
    kind = _kind(_parts(like)[0])
    digits = getcontext().prec if wide else 19 if kind is _Pair else 16
    if wide and (digits > _MOST_DIGITS or not _TAKES_DECIMALS.get()):
        raise _OutOfReachError
    number: Any = _Wide if wide else lambda x: x
    bounded, complex_valued = tracked or wide, False
    # Without a bound on rounding, noise would be split for ever.
    limit = 400 if wide else 2**15 if tracked else 80

    def sample(owner: Value, x: Value) -> tuple[list[Value], Value]:
        nonlocal complex_valued
        rows, nodes = [_rows(p, owner[:, None]) for p in arguments], number(x)
        if bounded:
            (result,) = _track(f.value(_Tracked(nodes, 2 * _roundoff(nodes) * _size(nodes)), *rows))
        else:
            result = _Tracked(f.value(nodes, *(p.value for p in rows)))
        complex_valued = np.iscomplexobj(result.value)
        return _parts(result.value), _parts(result.error)[0] if bounded else None

    places = [_track(arguments[0], *pair)[1:] for pair in f.breakpoints(*arguments)]
    # Tails are a normal's, whose density is below the range of float64 beyond 38.
    half = ([0, 4, 8, 13, 38, 1e4] if wide else [0, 3.5, 9, 38]) if tails else [0, 1]
    grid = np.array([-x for x in half[:0:-1]] + half if both_sides else half, float)
    edges, kinks, lost = _edges(places, grid, count, kind, tails)
    if f.levels:
        plain = [_each(lambda p: p.reshape(-1, 1), _narrow(x.value)) for x in arguments]
        zeros = _zeros(f.levels, plain, _nearest(edges).astype(float))
        edges = _sorted(np.hstack([edges, _cast(zeros, kind)]))
    values, totals = _cast(np.zeros((count, 2)), kind), np.zeros((count, 7), object if wide else float)
    slack, singular = np.zeros(count, totals.dtype), np.zeros(count, bool)
    for points in np.array_split(np.arange(count), count // 512 + 1):
        owner, a, b, integrals, sums = _adaptive(sample, digits, limit, edges, points)
        values[points] = _totals(owner, integrals, count)[points]
        totals += _totals(owner, sums, count)
        spikes = b - a < abs(a) * _cast(1e-25, kind)
        singular[points] = _totals(owner, sums[:, 0] * spikes, count)[points] * 10**4 > totals[points, 0]
        for place, error in kinks if bounded else ():  # a misplaced jump moves mass
            height = np.where(a == place[owner], sums[:, 5], 0) + np.where(b == place[owner], sums[:, 6], 0)
            slack += _totals(owner, np.where(height == 0, 0, height * error[owner]), count)
        if tails:  # what lies beyond the outermost edges must be negligible
            left = np.where(a == edges[owner, 0], sums[:, 5] * _size(a), 0)
            right = np.where(b == edges[owner, -1], sums[:, 6] * _nearest(b), 0)
            totals[:, 2] += _totals(owner, left + right, count)
    re, im, size, noise, truncation = map(number, [values[:, 0], values[:, 1], *totals.T[:3]])
    value = np.where(lost, np.nan, re + 1j * im if complex_valued else re)
    failed = truncation > (1e-11 if bounded else 3e-13) * size + 100 * noise + (0 if wide else 1e-307)
    if wide and np.all(failed | singular | lost):
        raise _OutOfReachError  # it diverges, and more digits would only take longer to say so
    # Where the checks pass they overstate the error of a Gauss rule, which has twice their order.
    error = noise + number(slack) + 4 * _roundoff(re) * size + truncation / 8
    if not wide:
        # Past a kink beyond the grid, an integrand of moderate size leaves only underflow. That is 0.
        is_zero = (size == 0) & (noise <= np.where(_size(edges).max(axis=1) > grid[-1], 1e-310, 0))
        error = np.where(bounded & is_zero, slack, error + 1e-310)
    value = np.where(failed | singular, np.nan, value)
    return _Tracked(value, np.where(failed, np.inf, error)), size


def _sorted(edges: Value) -> Value:
    if isinstance(edges, _Pair):
        return edges[np.arange(len(edges.hi))[:, None], np.lexsort((edges.lo, edges.hi))]
    return np.sort(edges, axis=1)


def _edges(places: list[list[_Tracked]], grid: Value, count: int, kind: type, tails: bool) -> Any:
    """Each point's sorted panel edges, the kinks with their errors, and where the mass is out of range."""
    edges, kinks, lost = [_cast(np.tile(grid, (count, 1)), kind)], [], np.zeros(count, dtype=bool)
    unbounded, reach = tails and kind is Decimal, np.full((count, 1), grid[-1])
    for place, width in places:
        centre, error = (
            _each(lambda p: np.broadcast_to(p, count), _parts(x)[0]) for x in (place.value, place.error)
        )
        near = _nearest(centre).astype(float)
        scale = np.abs(np.imag(_narrow(place.value))) + np.abs(_narrow(width.value)) + np.zeros(count)
        lost |= (np.real(_narrow(width.value)) < 0) & ~(np.abs(near) < (1e15 if unbounded else 30))
        usable = np.abs(near) < 1e15
        centre = np.where(usable, centre, _cast(0.0, kind))
        inside = usable if tails else (grid[0] < near) & (near < grid[-1])
        kinks.append((centre, np.where(inside & (scale == 0), error, 0)))
        # Panels grow fourfold away from a breakpoint, until they are as wide as the grid's.
        steps = scale[:, None] * [0, -2, 2, -8, 8, -32, 32]
        steps = np.where(np.abs(steps) < (3 if tails else 0.3), steps, 0)
        if unbounded:
            steps = np.hstack([steps, np.where(np.abs(near)[:, None] > grid[-1] - 40, [-40.0, 40.0], 0)])
        elif tails and (is_beyond := (scale == 0) & (grid[-1] <= np.abs(near)) & (np.abs(near) < 1e3)).any():
            # A kink beyond the grid may switch mass on there, so the panels go on past it.
            steps[is_beyond, -1] = near[is_beyond] / 4
            reach = np.maximum(reach, np.where(is_beyond, np.abs(near) * 1.25, 0)[:, None])
        edges.append(centre[:, None] + _cast(steps, kind))
    ordered = _sorted(np.hstack(edges))
    high = _cast(np.inf if unbounded else reach, kind)
    return np.minimum(np.maximum(ordered, -high if grid[0] else _cast(0.0, kind)), high), kinks, lost


def _zeros(levels: Callable[..., Any], arguments: list[Value], edges: Value) -> Value:
    """Where the levels change sign between the edges, by bisection. Rows are padded with their first edge."""
    x = (edges[:, :-1, None] + np.diff(edges)[:, :, None] * np.linspace(0, 1, 17)).reshape(len(edges), -1)
    found = [edges[:, :1]]
    for k, level in enumerate(levels(x, *arguments)):
        positive = np.real(level) > 0
        row, column = np.nonzero(positive[:, 1:] != positive[:, :-1])
        a, b = x[row, column], x[row, column + 1]
        rows = [np.broadcast_to(p, (len(x), 1))[row, 0] for p in arguments]
        for _ in range(56 if row.size else 0):
            middle = (a + b) / 2
            left = (np.real(levels(middle, *rows)[k]) > 0) == positive[row, column]
            a, b = np.where(left, middle, a), np.where(left, b, middle)
        rank = np.arange(len(row)) - np.searchsorted(row, row)
        found.append(np.repeat(edges[:, :1], rank.max(initial=0) + 1, axis=1))
        found[-1][row, rank] = b
    return np.hstack(found)
