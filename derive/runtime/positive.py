"""A quick way to positive roots: Newton's method in log variables, first in float32 and then in float64.

A point that it does not settle is left to the careful solver, so it never decides that there is no root.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import TypeAlias

import numpy as np

from resolvent.derive.runtime.arrays import Value, _at, _point_count
from resolvent.derive.runtime.linear import _solve_linear
from resolvent.derive.runtime.newton import _NOISE, _newton, _retry

# (*unknowns, *constants) -> (the ratios of the sides, weights, weights × ∂ log ratio/∂ log unknown)
_Linearised: TypeAlias = Callable[..., tuple[list[Value], list[Value], list[list[Value]]]]
# The longest step, in e-folds; and the last, after which the error is its square.
_REACH, _LAST_STEP = 6.0, 2e-8


def _longest(steps: list[Value]) -> Value:
    return reduce(np.maximum, map(abs, steps))


def _far_step(linearised: _Linearised, x: list[Value], c: list[Value]) -> tuple[list[Value], Value]:
    """The next iterate, and the length of the undamped step to it."""
    ratios, weights, jacobian = linearised(*x, *c)
    steps = _solve_linear(jacobian, [w * np.log(r) for w, r in zip(weights, ratios, strict=True)])
    larger: Value = np.maximum if np.ndim(steps[0]) else max  # which is far quicker on scalars
    length = reduce(larger, map(abs, steps))
    damping = -_REACH / larger(length, _REACH)
    return [xi * np.exp(damping * step) for xi, step in zip(x, steps, strict=True)], length


def _near_step(linearised: _Linearised, x: list[Value], c: list[Value]) -> tuple[list[Value], list[Value]]:
    """The same without a logarithm. Also the steps and the residuals, which must all be small at a root."""
    ratios, weights, jacobian = linearised(*x, *c)
    gaps = [r - 1 for r in ratios]
    steps = _solve_linear(jacobian, [w * gap for w, gap in zip(weights, gaps, strict=True)])
    return [xi - xi * step for xi, step in zip(x, steps, strict=True)], [*steps, sum(gaps[1:], gaps[0])]


def _double_step(linearised: _Linearised, x: list[Value], c: list[Value]) -> tuple[Value, Value]:
    """A far step, and then a near one if that ends at a root."""
    x = _far_step(linearised, x, c)[0]
    root, changes = _near_step(linearised, x, c)
    return np.where((size := _longest(changes)) < _LAST_STEP, root, x), size


def _positive_root(
    linearised: _Linearised,
    constants: Callable[..., list[Value]],
    count: int,
    p: list[Value],
    careful: Callable[[list[Value]], Value],
) -> Value:
    """The positive root. `careful(p)` is called for the points that remain."""
    if (points := _point_count(p)) == 1:
        # Arithmetic is far quicker on scalars than on short arrays.
        c = constants(*(q.flat[0] for q in p))
        x = _newton(partial(_far_step, linearised), [np.float64(1)] * count, c, most_steps=30, settled=_NOISE)
        root, changes = _near_step(linearised, x, c)
        return np.array(root)[:, None] if sum(map(abs, changes)) < _LAST_STEP else careful(p)
    # The start, in float32, is good enough once seven points in eight are close.
    c, x = constants(*p), [np.float32(1)] * count
    rough = [np.asarray(value, np.float32) for value in c]
    for _ in range(12):
        x, length = _far_step(linearised, x, rough)
        if 8 * np.count_nonzero(length > 0.05) < points:
            break
    x = _near_step(linearised, [np.broadcast_to(xi, points).astype(float) for xi in x], c)[0]
    root, changes = _near_step(linearised, x, c)
    if (left := np.flatnonzero(~((_longest(changes) < _LAST_STEP) & (reduce(np.minimum, root) > 0)))).size:
        x, c = [np.where((xi > 0) & (xi < np.inf), xi, 1.0) for xi in _at(root, left)], _at(c, left)
        found = _newton(partial(_double_step, linearised), x, c, most_steps=10, settled=_LAST_STEP)
        _retry(found, careful, _at(p, left))
        for values, new in zip(root, found, strict=True):
            values[left] = new
    return root
