"""Sums over whole numbers, finite or not, for every kind of number."""

from collections.abc import Callable
from decimal import getcontext
from fractions import Fraction
from functools import cache, partial
from math import comb, lcm, prod
from typing import Any, NamedTuple

import numpy as np

from resolvent.derive.runtime.arrays import Value
from resolvent.derive.runtime.effort import _smoothly
from resolvent.derive.runtime.kinds import _bare, _each, _like, _per_point, _rounded_value, _rows
from resolvent.derive.runtime.pairs import _Pair, _pair_sum
from resolvent.derive.runtime.quadrature import _MOST_DIGITS, _integral, _Integrand
from resolvent.derive.runtime.tracked import _roundoff, _size, _track, _Tracked
from resolvent.derive.runtime.wide import _OutOfReachError, _Wide

# The most terms of a series that are added one by one, and how many on each side of the last are blended.
_LONGEST_HEAD, _BLENDED = 1e7, 9
# The most terms times digits that a sum in decimals may have.
_MOST_DECIMALS = 1e6


def _digits(arguments: list[Value]) -> int:
    """The precision if they are decimals, and else 0."""
    return getcontext().prec * any(isinstance(_bare(x), _Wide) for x in arguments)


def _total(y: Value) -> Value:
    """The sum along the last axis, which for floats NumPy takes pairwise."""
    if isinstance(y, _Tracked):
        roundings = y.value.re.shape[-1] if isinstance(y.value, _Wide) else 10
        return _Tracked(_total(y.value), _total(y.error + roundings * _roundoff(y.value) * _size(y.value)))
    if isinstance(y, _Pair):
        return _pair_sum(y, lambda x: x.sum(axis=-1), lambda x: x[..., None])
    return _each(lambda part: np.asarray(part.sum(axis=-1)), y)


def _pairwise(parts: Callable[[int], list[Value]], first: int, last: int) -> list[Value]:
    """The sums of the lists `parts(i)`, for i from first to last."""
    if first == last:
        return parts(first)
    halves = _pairwise(parts, first, middle := (first + last) // 2), _pairwise(parts, middle + 1, last)
    return [a + b for a, b in zip(*halves, strict=True)]


def _stacked(parts: list[Value], index: Value) -> Value:
    """Arrays of one kind, end to end, and then indexed."""
    if isinstance(parts[0], _Tracked):
        errors = [x.error + np.zeros(np.shape(x)) for x in parts]
        return _Tracked(_stacked([x.value for x in parts], index), _stacked(errors, index))
    if isinstance(parts[0], _Wide):
        re, im = (_stacked([part(x).re for x in parts], index) for part in (np.real, np.imag))
        return _Wide(re, im if any(map(np.iscomplexobj, parts)) else None)
    return np.concatenate(parts)[index]


@np.errstate(all="ignore")
def _finite_sums(terms: Callable[..., list[Value]], ends: list[Value], arguments: list[Value]) -> list[Value]:
    """The sum of each of `terms(k, *arguments)` between the ends, or NaN unless they are whole and near."""
    low, high = (np.real(_rounded_value(end)) for end in ends)
    shape = np.broadcast_shapes(low.shape, high.shape, *map(np.shape, arguments))
    is_whole = (low == np.floor(low)) & (high == np.floor(high)) & (np.abs(low) + np.abs(high) < 2**53)
    is_whole = is_whole & (high - low < _LONGEST_HEAD)
    counts = np.broadcast_to(np.where(is_whole, np.maximum(high - low + 1, 0), 0), shape).ravel()
    if _digits(arguments) * counts.max(initial=0) > _MOST_DECIMALS:
        raise _OutOfReachError
    low, *arguments = (_per_point(x, shape) for x in (low, *arguments))

    def block(points: Value, width: int, i: int) -> list[Value]:
        steps, index = np.arange(i * width, (i + 1) * width), (points, None)
        # The terms past a point's end are taken at that end, and then dropped.
        is_past = steps >= counts[index] if steps[-1] >= counts[points].min(initial=np.inf) else None
        k = _rows(low, index) + (steps if is_past is None else np.minimum(steps, counts[index] - 1))
        found = terms(k := _like(arguments, k), *(_rows(x, index) for x in arguments))
        zero = _like(arguments, np.zeros((len(points), width)))
        return [
            _total(
                y
                if is_past is None and np.shape(y) == np.shape(zero)
                else np.where(is_past is not None and is_past, zero, y)
            )
            for y in found
        ]

    # Points with about as many terms go together, in blocks that fit in the cache.
    order, parts, first = np.argsort(-counts, kind="stable"), list[Value](), 0
    while first < len(order) or not parts:
        longest = int(max(counts[order[first]], 1)) if len(order) else 1
        points = order[first : first + max(2**15 // longest, 8)]
        points = points[2 * counts[points] + 64 >= longest]
        blocks = -(-longest * max(len(points), 1) // 2**15)
        parts.append(_pairwise(partial(block, points, -(-longest // blocks)), 0, blocks - 1))
        first += len(points)
    sums = (_stacked([*columns], np.argsort(order).reshape(shape)) for columns in zip(*parts, strict=True))
    return [x if is_whole.all() else np.where(is_whole, x, np.nan) for x in sums]


class _Series(NamedTuple):
    """`term(k, *arguments)`, which must also take k between the whole numbers wherever it is smooth.

    `levels(k, *arguments)` gives three lists. The term has a kink or a pole where one of the first changes
    sign, and may be steep where one of the second does. It oscillates as fast as each of the third says.
    """

    term: Callable[..., Value]
    levels: Callable[..., tuple[list[Value], list[Value], list[Value]]]


@cache
def _places() -> Value:
    """Where a series is probed, counted from its first term."""
    return np.unique(np.rint([*range(1, 9), *1.25 ** np.arange(9, 125), *10.0 ** np.arange(14, 301, 4)]))


@cache
def _blend(m: int) -> tuple[list[int], int]:
    """Weights c, over a denominator, with Σ f(k) = ∫f + Σ cⱼ·(f(½ + j) - f(-½ - j)), from k = ½ and from 0.

    This is the formula of Euler and Maclaurin in central differences, to m terms: with δ = 2·sinh(D/2), the
    series of 1/D - 1/δ.
    """
    ratio = [Fraction((-1) ** n * comb(2 * n, n), 16**n * (2 * n + 1)) for n in range(m + 1)]
    inverse = [Fraction(1)]
    for n in range(1, m + 1):
        inverse.append(-sum((ratio[i] * inverse[n - i] for i in range(1, n + 1)), Fraction()))
    weights = [
        sum((inverse[n + 1] * (-1) ** (n - j) * comb(2 * n + 1, n - j) for n in range(j, m)), Fraction())
        for j in range(_BLENDED)
    ]
    scale = lcm(*(weight.denominator for weight in weights))
    return [int(weight * scale) for weight in weights], scale


def _last(flags: Value) -> Value:
    """In each row, the index of the last flag, or -1."""
    return np.where(flags.any(axis=1), flags.shape[1] - 1 - flags[:, ::-1].argmax(axis=1), -1)


def _features(series: _Series, before: Value, plain: list[Value]) -> tuple[Value, Value]:
    """The last probe before which anything happens, and the last before which a sum is unlike an integral."""
    places = _places()
    happens, is_rough = np.zeros((2, len(before), len(places) - 1), bool)
    kinks, steep, speeds = series.levels(before + places + 0.37, *plain)
    for i, level in enumerate([*kinks, *steep]):
        level = np.real(level) + np.zeros(len(places))
        turns = np.sign(level[..., 1:]) * np.sign(level[..., :-1]) < 0
        is_sharp = i < len(kinks) or np.abs(np.diff(level)) > 0.1 * np.diff(places)
        happens, is_rough = happens | turns, is_rough | turns & is_sharp & (places[1:] < 1e16)
    for speed in speeds:
        is_rough = is_rough | ~(np.abs(speed + 0 * places) < 0.5)[..., 1:]
    return _last(happens) + 1, _last(is_rough) + 1


def _remainder(masses: Value, noise: Value, last: Value) -> tuple[Value, Value]:
    """The integral beyond that probe, if k·f(k) is a power of k there; and how far it is from being one."""
    index = last[:, None] - np.arange(3)
    near, places = np.take_along_axis(masses, index, 1), _places()[index]
    rates = np.log(near[:, 1:] / near[:, :-1]) / np.log(places[:, :-1] / places[:, 1:])
    remainder, other = (near[:, :1] / np.where(np.real(rates) > 1e-4, rates, np.nan)).T
    rounding = (np.take_along_axis(noise, index, 1).max(axis=1) + 4e-16) * (1 + 0.25 / np.abs(rates[:, 0]))
    return remainder, 30 * np.abs(remainder - other) + rounding * np.abs(remainder)


def _tail(series: _Series, before: Value, start: Value, end: Value, arguments: list[Value]) -> Value:
    """The integral of the term between two places, in the logarithm of the place."""

    def weighted(t: Value, *rest: Value) -> Value:
        place = rest[-2] * np.exp(t * rest[-1])
        return series.term(rest[-3] + place, *rest[2:-3]) * place * rest[-1]

    def levels(t: Value, *rest: Value) -> list[Value]:
        kinks, steep, _ = series.levels(rest[-3] + rest[-2] * np.exp(t * rest[-1]), *rest[2:-3])
        return [level + 0 * t for level in (*kinks, *steep)]

    one = _like(arguments, np.float64(1))
    chart = [_like(arguments, x) for x in (before, start, np.log(end / start))]
    f = _Integrand(weighted, lambda *rest: [[0, 2 / rest[-1]]], levels)
    # The quadrature asks for 1 and π, but these terms have their own.
    return _integral(f, [one, one, *arguments, *chart], 0, 1)


def _head(series: _Series, before: Value, count: Value, arguments: list[Value]) -> Value:
    ends = [before + 1, before + count]
    return _finite_sums(lambda *given: [series.term(*given)], ends, arguments)[0]


def _joint(series: _Series, middle: Value, arguments: list[Value]) -> tuple[Value, Value]:
    """What the sum beyond a place between two terms has over the integral, and the error of that."""
    steps, columns = np.arange(_BLENDED) + 0.5, [_rows(x, (..., None)) for x in arguments]
    after, before = (series.term(_like(arguments, middle[:, None] + x), *columns) for x in (steps, -steps))
    found = []
    for weights, scale in (_blend(_BLENDED), _blend(_BLENDED - 1)):
        # Each weight is two floats, which is enough for any kind of number beside the error of the formula.
        high = np.array([weight / scale for weight in weights])
        low = [float(Fraction(weight, scale) - Fraction(x)) for weight, x in zip(weights, high, strict=True)]
        found.append(_total((after - before) * (_like(arguments, high) + np.array(low))))
    return found[0], np.abs(_rounded_value(found[0] - found[1]))


def _series_block(series: _Series, low: Value, arguments: list[Value]) -> Value:
    places, before, columns = _places(), low - 1, [_rows(x, (..., None)) for x in arguments]
    wide = any(isinstance(_bare(x), _Wide | _Pair) for x in arguments)
    (probes,) = _track(series.term(_like(arguments, before[:, None] + places), *columns))
    terms, noise = (
        _rounded_value(x) + np.zeros((len(low), len(places))) for x in (probes.value, probes.error)
    )
    masses, is_known = terms * places, np.isfinite(terms) & (np.abs(noise) <= np.abs(terms) / 2 + 1e-300)
    size = np.where(is_known, np.abs(masses), 0).max(axis=1)
    small = (1e-23 if wide else 1e-18) * size
    heavy, is_normal = (
        _last(is_known & (np.abs(masses) > small[:, None])),
        is_known & (np.abs(terms) > 1e-290),
    )
    happens, rough = _features(series, before[:, None], [_rounded_value(x) for x in columns])
    # A power that still counts where float64 gives out is followed to infinity.
    last, following = _last(is_normal), np.minimum(np.maximum(heavy + 1, happens), len(places) - 1)
    goes_on = (heavy >= last) & (places[last] > 1e13) & (last >= 0)
    remainder, doubt = (np.where(goes_on, x, 0) for x in _remainder(masses, np.abs(noise / terms), last))
    fails = np.where(
        goes_on, happens > last - 2, ~is_known[np.arange(len(low)), heavy + 1 - (heavy + 1 == len(places))]
    )
    end = places[np.where(goes_on, last, following)]
    count = np.maximum(places[rough] + 4 * _BLENDED, 256 if wide else 64)
    for _ in range(4):
        count = np.where(end < 2 * count + 1000, end, count)
        fails |= count > _LONGEST_HEAD
        has_tail = (count < end) & ~fails
        joint, miss = _joint(series, before + count + 0.5, arguments) if has_tail.any() else (0, 0)
        if not (is_early := has_tail & ~(miss <= (1e-21 if wide else 1e-16) * size)).any():
            break
        count = np.where(is_early, 4 * count, count)
    total = _head(series, before, np.where(fails := fails | is_early, 0, count), arguments)
    if (points := np.flatnonzero(has_tail := has_tail & ~fails)).size:
        tail = _tail(
            series, before[points], count[points] + 0.5, end[points], [_rows(x, points) for x in arguments]
        )
        total = np.where(has_tail, total + joint + _rows(tail, np.cumsum(has_tail) - 1) + remainder, total)
    error = np.where(has_tail, miss, 0) + doubt + 10 * small
    total = np.where(fails | ~(doubt <= 1e-12 * (size + np.abs(_rounded_value(total)))), np.nan, total)
    if not isinstance(total, _Tracked):
        return total
    is_zero = np.all((probes.value == 0) & (probes.error == 0) & (terms == 0), axis=-1)
    return _Tracked(total.value, total.error + np.where(fails, np.nan, error + np.where(is_zero, 0, 1e-310)))


@np.errstate(all="ignore")
@_smoothly()
def _infinite_sum(series: _Series, low: Value, arguments: list[Value]) -> Value:
    """The terms from `low` on: the first one by one, the rest as an integral. NaN unless it settles."""
    if _digits(arguments) > _MOST_DIGITS:
        raise _OutOfReachError
    shape = np.broadcast_shapes(np.shape(low), *map(np.shape, arguments))
    low = np.broadcast_to(np.real(_rounded_value(low)), shape).ravel()
    arguments, points = [_per_point(x, shape) for x in arguments], np.arange(prod(shape))
    blocks: Any = np.array_split(points, len(points) // 256 + 1)
    parts = [_series_block(series, low[block], [_rows(x, block) for x in arguments]) for block in blocks]
    return _stacked(parts, points.reshape(shape))
