"""A quick way to positive roots: Newton's method in log variables, first in float32 and then in float64.

A point that it does not settle is left to the careful solver, so it never decides that there is no root.
"""

import math
from collections.abc import Callable
from functools import reduce
from typing import TypeAlias

import numpy as np

from resolvent.derive.runtime.arrays import Array
from resolvent.derive.runtime.linear import _solve_linear
from resolvent.derive.runtime.newton import _at

# (*unknowns, *constants) -> (the ratios of the sides, weights, weights × ∂ log ratio/∂ log unknown)
_Linearised: TypeAlias = Callable[..., tuple[list[Array], list[Array], list[list[Array]]]]
# The longest step, in e-folds; and the last, after which the error is its square.
_REACH, _LAST_STEP = 6.0, 2e-8


def _longest(steps: list[Array]) -> Array:
    return reduce(np.maximum, map(np.abs, steps))


def _far_step(linearised: _Linearised, x: list[Array], c: list[Array]) -> tuple[list[Array], Array]:
    """The next iterate, and the length of the undamped step to it."""
    ratios, weights, jacobian = linearised(*x, *c)
    steps = _solve_linear(jacobian, [w * np.log(r) for w, r in zip(weights, ratios, strict=True)])
    length = _longest(steps)
    damping = -_REACH / np.maximum(length, _REACH)
    return [xi * np.exp(damping * step) for xi, step in zip(x, steps, strict=True)], length


def _near_step(linearised: _Linearised, x: list[Array], c: list[Array]) -> tuple[list[Array], list[Array]]:
    """The same without a logarithm. Also the steps and the residuals, which must all be small at a root."""
    ratios, weights, jacobian = linearised(*x, *c)
    gaps = [r - 1 for r in ratios]
    steps = _solve_linear(jacobian, [w * gap for w, gap in zip(weights, gaps, strict=True)])
    return [xi - xi * step for xi, step in zip(x, steps, strict=True)], [*steps, sum(gaps[1:], gaps[0])]


def _one_root(linearised: _Linearised, count: int, c: list[Array]) -> list[Array] | None:
    """For a single point, on scalars, whose arithmetic is far quicker than that of short arrays."""
    x, c = [np.float64(1)] * count, [np.ravel(value)[0] for value in c]
    for _ in range(30):
        ratios, weights, jacobian = linearised(*x, *c)
        if not all(0 < r < np.inf for r in ratios):
            break
        steps = _solve_linear(jacobian, [w * math.log(r) for w, r in zip(weights, ratios, strict=True)])
        if not (length := sum(map(abs, steps))) < np.inf:
            break
        x = [
            xi + xi * math.expm1(-step * _REACH / max(length, _REACH))
            for xi, step in zip(x, steps, strict=True)
        ]
        if length + abs(math.prod(ratios) - 1) < _LAST_STEP:
            return [np.array([xi]) for xi in x]
    return None


def _positive_root(
    linearised: _Linearised,
    constants: Callable[..., list[Array]],
    count: int,
    p: list[Array],
    careful: Callable[[list[Array]], list[Array]],
) -> list[Array]:
    """The positive root. `careful(p)` is called for the points that remain."""
    c, size = constants(*p), max([1, *map(np.size, p)])
    if size == 1:
        return _one_root(linearised, count, c) or careful(p)
    rough = [np.asarray(value, np.float32) for value in c]
    x: list[Array] = [np.float32(1)] * count
    for _ in range(12):
        x, length = _far_step(linearised, x, rough)
        if 8 * np.count_nonzero(length > 0.05) < size:
            break
    x = _near_step(linearised, [np.broadcast_to(xi, size).astype(float) for xi in x], c)[0]
    root, changes = _near_step(linearised, x, c)
    left = np.flatnonzero(~((_longest(changes) < _LAST_STEP) & (reduce(np.minimum, root) > 0)))
    x, c = [np.where((xi > 0) & (xi < np.inf), xi, 1.0) for xi in _at(root, left)], _at(c, left)
    for _ in range(10):
        if not left.size:
            return root
        x = _far_step(linearised, x, c)[0]
        found, changes = _near_step(linearised, x, c)
        going = ~(_longest(changes) < _LAST_STEP)
        for values, new in zip(root, found, strict=True):
            values[left] = new
        left, x, c = left[going], _at(x, going), _at(c, going)
    if left.size:
        for values, new in zip(root, careful(_at(p, left)), strict=True):
            values[left] = new
    return root
