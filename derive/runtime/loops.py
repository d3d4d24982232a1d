"""Means round a closed path in the plane, by the trapezoid rule, which converges geometrically there."""

from contextvars import ContextVar

import numpy as np

from resolvent.derive.runtime.arrays import Value
from resolvent.derive.runtime.kinds import _bare, _each, _like, _per_point, _rounded_value, _rows
from resolvent.derive.runtime.quadrature import _Integrand
from resolvent.derive.runtime.sums import _digits, _stacked, _total
from resolvent.derive.runtime.tracked import _roundoff, _size, _Tracked
from resolvent.derive.runtime.wide import _OutOfReachError

# The first and the last number of nodes, and the most values of an integrand in one array.
_FEWEST_NODES, _MOST_LOOP_NODES, _LOOP_BLOCK = 256, 8192, 2**16
# Inside another such mean, one hands on its error whatever its arguments are.
_IS_IN_LOOP = ContextVar("is_in_loop", default=False)


def _aliased(samples: Value, size: Value) -> Value:
    """The error of the rule for each row, from the decay of its Fourier coefficients. inf if that is slow."""
    count = samples.shape[1]
    heights, orders = np.abs(np.fft.fft(samples)) / count, np.abs(np.fft.fftfreq(count))
    middle, tail = (heights[:, np.abs(orders - k) < 0.03].max(axis=1) + 1e-300 for k in (0.23, 0.48))
    # Where the coefficients have stopped falling, they are rounding noise.
    noise = np.where(tail <= 1e-13 * size + 1e-299, tail, np.inf)
    return np.where((tail < middle / 16) & (tail <= 1e-9 * size), 4 * tail * (tail / middle) ** 2, noise)


def _on_loop(f: _Integrand, arguments: list[Value], rows: Value, nodes: Value, cut: float) -> Value:
    """A row of values for each point. Those within `cut` of the ends are NaN."""
    # The offset keeps the nodes off 0 and ½, where the path crosses the axis.
    is_kept = np.abs(nodes - 0.5) <= 0.5 - cut
    x = _like(arguments, 3 * _FEWEST_NODES * nodes[is_kept] + 1) / (3 * _FEWEST_NODES)
    blocks = np.array_split(rows, -(-rows.size * nodes.size // _LOOP_BLOCK))
    parts = [f.value(x, *(_rows(p, k[:, None]) for p in arguments)) + np.zeros((len(k), 1)) for k in blocks]
    values = _stacked(parts, np.arange(rows.size))
    if not cut:
        return values
    return np.where(is_kept, _rows(values, (..., np.maximum(np.cumsum(is_kept) - 1, 0))), np.nan)


def _without_ends(samples: Value) -> tuple[Value, Value]:
    """With 0 for the values that are missing at both ends, and a bound on the mean of what was there."""
    is_known = np.isfinite(samples)
    samples, places = np.where(is_known, samples, 0), np.arange(samples.shape[1])
    # Near the ends the function falls faster than any power, and the solver gives up here and there.
    inside = np.abs(places / len(places) - 0.5) < 0.25
    beside = np.where(is_known[:, 1:-1], 0, np.abs(samples[:, 2:]) + np.abs(samples[:, :-2])).max(axis=1)
    return samples, np.where(is_known[:, inside].all(axis=1), beside / 16, np.nan)


def _round_the_loop(f: _Integrand, arguments: list[Value], count: int, cut: float) -> Value:
    """At so many points, with arguments that carry no bound. Each doubling keeps the earlier nodes."""
    roundoff, going = _roundoff(arguments[0]), np.arange(count)
    nodes = places = np.arange(_FEWEST_NODES) / _FEWEST_NODES
    samples, inherited = np.zeros((count, 0)), np.zeros(count)
    total, found, points = _like(arguments, np.zeros(count)), [], []
    while going.size:
        new = _on_loop(f, arguments, going, nodes, cut)
        is_known = np.isfinite(_rounded_value(new))
        total = total + _total(np.where(is_known, _bare(new), 0))
        inherited = inherited + np.where(is_known, getattr(new, "error", 0), 0).sum(axis=1)
        samples = np.hstack([samples, _rounded_value(new)])
        ordered = samples[:, np.argsort(places)]
        ordered, missing = _without_ends(ordered) if cut else (ordered, 0)
        size = np.abs(ordered).mean(axis=1)
        aliased = np.where(size == 0, 0, _aliased(ordered, size)) + missing
        enough = np.maximum(4 * roundoff * size, 1e-17 * _size(total) / places.size)
        is_done = ~(aliased > enough) | (places.size >= _MOST_LOOP_NODES)
        error = aliased + 6 * roundoff * size + inherited / places.size
        mean = np.where(np.isfinite(error), total / places.size, np.nan)
        found.append(_rows(_Tracked(mean, error), is_done))
        points.append(going[is_done])
        going, samples, inherited = going[~is_done], samples[~is_done], inherited[~is_done]
        total, nodes = _rows(total, ~is_done), places + 0.5 / places.size
        places = np.concatenate([places, nodes])
    return _stacked(found, np.argsort(np.concatenate(points)))


@np.errstate(all="ignore")
def _loop_mean(f: _Integrand, arguments: list[Value], cut: float = 0) -> Value:
    """The mean of an analytic function of period 1. Its error is estimated, as a bound would be too dear."""
    if _digits(arguments):
        raise _OutOfReachError
    shape = np.broadcast_shapes(*map(np.shape, arguments))
    count, given = int(np.prod(shape)), [_per_point(x, shape) for x in arguments]
    if not count:
        return arguments[0] * np.zeros(shape)
    is_bounded = _IS_IN_LOOP.get() or any(isinstance(x, _Tracked) for x in given)
    token = _IS_IN_LOOP.set(True)
    try:
        mean = _round_the_loop(f, [*map(_bare, given)], count, cut)
        errors = [getattr(x, "error", 0) for x in given]
        if any(
            np.any(e > 256 * _roundoff(_bare(x)) * _size(_bare(x)))
            for x, e in zip(given, errors, strict=True)
        ):
            moved = _round_the_loop(f, [_bare(x) + e for x, e in zip(given, errors, strict=True)], count, cut)
            mean = _Tracked(mean.value, mean.error + 2 * _size(moved.value - mean.value))
    finally:
        _IS_IN_LOOP.reset(token)
    return _each(lambda part: part.reshape(shape), mean if is_bounded else mean.value)


def _pinched_mean(f: _Integrand, arguments: list[Value]) -> Value:
    """The same for a function that fades at both ends, where the path runs into a branch point."""
    return _loop_mean(f, arguments, cut=1 / 16)
