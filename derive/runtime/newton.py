"""Newton's method for real unknowns, which it keeps inside their intervals."""

from collections.abc import Callable, Iterator
from functools import reduce
from typing import TypeAlias

import numpy as np

from resolvent.derive.runtime.arrays import Array
from resolvent.derive.runtime.linear import _solve_linear

# (*unknowns, *parameters) -> (residuals, Jacobian)
_Equations: TypeAlias = Callable[..., tuple[list[Array], list[list[Array]]]]
# (*parameters) -> [low, high] for each unknown
_Intervals: TypeAlias = Callable[..., list[list[Array]]]


def _largest(steps: list[Array], scales: list[Array]) -> Array:
    """max |step|/scale over the unknowns, with 0/0 as 0."""
    return reduce(np.maximum, (np.abs(s) / (np.abs(w) + 5e-324) for s, w in zip(steps, scales, strict=True)))


def _settled(size: Array, previous: Array) -> Array:
    """After a relative step of 1e-9 the error is its square. A step that stops shrinking is noise."""
    return (size < 1e-9) | ((size < 1e-6) & (size >= previous))


def _at(arrays: list[Array], where: Array) -> list[Array]:
    return [array[where] if np.ndim(array) else array for array in arrays]


def _point_count(p: list[Array]) -> int:
    return max([1, *map(np.size, p)])


def _unit(x: Array, low: Array, high: Array) -> Array:
    """The length of a unit step at x, in the coordinate that maps the interval to the line."""
    if np.isinf(high).all():
        return 1 + np.abs(x) if np.isinf(low).all() else x - low
    return 1 / (1 / (x - low) + 1 / (high - x))


def _moved(x: Array, step: Array, low: Array, high: Array) -> Array:
    """x after a step in that coordinate: the logarithm on a half-line, the logit on a segment."""
    unit = _unit(x, low, high)
    if np.isinf(high).all():
        return x + unit * (step if np.isinf(low).all() else np.expm1(step))
    growth = np.expm1(step)
    return x + unit * growth / (1 + growth * unit / (high - x))


def _step(residuals: list[Array], jacobian: list[list[Array]]) -> list[Array]:
    """Newton's step. Where a slope is infinite there is none, and it must not pass for one of length 0."""
    lost = 0 * sum(entry for row in jacobian for entry in row)
    return [d + lost for d in _solve_linear(jacobian, residuals)]


def _newton(
    equations: _Equations, intervals: _Intervals, x: list[Array], p: list[Array], reach: float, descend: bool
) -> list[Array]:
    """The root from x, or NaN. Steps are at most `reach` units, and with `descend` must make progress."""
    root = [np.full(len(x[0]), np.nan) for _ in x]
    active = np.arange(len(x[0]))
    previous: Array = np.inf
    for _ in range(int(30 + 80 / reach)):
        residuals, jacobian = equations(*x, *p)
        dx, ends = _step(residuals, jacobian), intervals(*p)
        units = [_unit(xi, *end) for xi, end in zip(x, ends, strict=True)]
        length = _largest(dx, units)
        relative = _largest(dx, x)
        # Close to an end, a step below the spacing of floats is the best there is.
        size = np.where((relative < 2e-16) & (length < 0.1), 0, np.maximum(length, relative))
        damping = np.minimum(1, reach / length)
        for _ in range(12 if descend else 1):
            moved = [
                _moved(xi, -damping * d / w, *end) for xi, d, w, end in zip(x, dx, units, ends, strict=True)
            ]
            if not descend:
                break
            # Progress: the same Jacobian asks for a shorter step from the new point.
            worse = ~(_largest(_solve_linear(jacobian, equations(*moved, *p)[0]), units) <= length)
            worse &= size > 1e-6
            if not worse.any():
                break
            damping = np.where(worse, damping / 3, damping)
        else:
            size[worse] = length[worse] = np.nan
        done = _settled(size, previous)
        going = ~done & np.isfinite(length)
        x, previous = moved, size
        if not going.all():
            for values, xi in zip(root, x, strict=True):
                values[active[done]] = xi[done]
            if not going.any():
                break
            active, previous, x, p = active[going], size[going], _at(x, going), _at(p, going)
    return root


def _newton_to_an_end(
    equations: _Equations, intervals: _Intervals, closed: list[list[bool]], x: list[Array], p: list[Array]
) -> list[Array]:
    """A root at a closed end, or so near an end that it rounds to it, or NaN."""
    ends = intervals(*p)
    for _ in range(60):
        residuals, jacobian = equations(*x, *p)
        exact = reduce(np.logical_and, (residual == 0 for residual in residuals))
        dx = [np.where(exact, 0, d) for d in _step(residuals, jacobian)]
        before, x = x, [np.clip(xi - d, *end) for xi, d, end in zip(x, dx, ends, strict=True)]
        if not np.any(_largest([*map(np.subtract, x, before)], x) > 2e-16):
            break
    good = _largest(dx, x) < 1e-15
    for xi, end, is_closed in zip(x, ends, closed, strict=True):
        for value, allowed in zip(end, is_closed, strict=True):
            # Floats are dense near 0, so a root that reaches an open end there is not inside.
            good &= allowed | (value != 0) | (np.abs(xi) > 1e-300)
    return [np.where(good, xi, np.nan) for xi in x]


def _off_ends(
    root: list[Array], ends: list[list[Array]], closed: list[list[bool]], margin: float
) -> list[Array]:
    """NaN within a relative margin of an open end: rounding can pass a root on it for one just inside."""
    is_on = np.False_
    for x, pair, flags in zip(root, ends, closed, strict=True):
        for end in (end for end, is_closed in zip(pair, flags, strict=True) if not is_closed):
            is_on = is_on | (np.abs(x - end) < margin * np.abs(end))
    return [np.where(is_on, np.nan, x) for x in root]


def _middle(low: Array, high: Array) -> Array:
    if np.isinf(high).all():
        return 1.0 if np.isinf(low).all() else low + np.maximum(1, np.abs(low))
    return high - np.maximum(1, np.abs(high)) if np.isinf(low).all() else (low + high) / 2


def _spread(x: list[Array], ends: list[list[Array]]) -> Iterator[list[Array]]:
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
    update: Callable[..., list[Array]], intervals: _Intervals, x: list[Array], p: list[Array]
) -> list[Array]:
    """x after damped iteration of the equations as they are written, kept inside the intervals."""
    ends = intervals(*p)
    for _ in range(200):
        x = [(xi + np.clip(new, *end)) / 2 for xi, new, end in zip(x, update(*x, *p), ends, strict=True)]
    return x


def _retry(root: list[Array], attempt: Callable[..., list[Array]], x: list[Array], p: list[Array]) -> bool:
    """Run `attempt(x, p)` on the points that have no root yet. True once all have one."""
    missing = np.isnan(root[0])
    for values, found in zip(root, attempt(_at(x, missing), _at(p, missing)), strict=True):
        values[missing] = found
    return not np.isnan(root[0]).any()


def _real_root(
    equations: _Equations,
    intervals: _Intervals,
    closed: list[list[bool]],
    p: list[Array],
    start: list[Array] | None = None,
    update: Callable[..., list[Array]] | None = None,
) -> list[Array]:
    """The root reached from `start`, or with no start the root in the intervals; NaN if none is found."""
    ends = intervals(*p)
    middle = [np.full(_point_count(p), _middle(*end), float) for end in ends]
    x = [np.where(np.isnan(s), m, s) for s, m in zip(start, middle, strict=True)] if start else middle
    reach = 0.5 if start else 6.0

    def descend(x: list[Array], p: list[Array]) -> list[Array]:
        return _newton(equations, intervals, x, p, min(reach, 3), descend=True)

    def to_an_end(x: list[Array], p: list[Array]) -> list[Array]:
        return _newton_to_an_end(equations, intervals, closed, x, p)

    root = _newton(equations, intervals, x, p, reach, descend=bool(start))
    if not np.isnan(root[0]).any():
        return root
    if update:
        missing = np.isnan(root[0])
        iterated = [xi.copy() for xi in x]
        for values, new in zip(
            iterated, _iterated(update, intervals, _at(x, missing), _at(p, missing)), strict=True
        ):
            values[missing] = new
        x = iterated if start else x
        if _retry(root, descend, iterated, p):
            return root
    if not start and any(map(any, closed)) and _retry(root, to_an_end, x, p):
        return root
    if start or not any(_retry(root, descend, other, p) for other in _spread(x, ends)):
        _retry(root, to_an_end, x, p)
    return root
