"""Newton's method at many points at once. Each caller supplies its own step and tolerance."""

from collections.abc import Callable
from functools import reduce
from typing import TypeAlias

import numpy as np

from resolvent.derive.runtime.arrays import Value, _at
from resolvent.derive.runtime.linear import _solve_linear

# (*unknowns, *parameters) -> (residuals, Jacobian)
_Equations: TypeAlias = Callable[..., tuple[list[Value], list[list[Value]]]]
# A relative step below this can be rounding alone.
_NOISE = 1e-6
# After a relative step below this, the error is its square.
_SETTLED = 1e-9


def _newton(
    step: Callable[..., tuple[Value, Value]],
    x: Value,
    p: list[Value],
    most_steps: int,
    settled: float = _SETTLED,
    noise: float = 0,
    least_steps: int = 1,
) -> Value:
    """The root from x, NaN where it does not converge. x holds an array, or a scalar, for each unknown.

    `step(x, p)` gives the next iterate and the relative size of the step, which is NaN to give a point up.
    A point has converged after a step below `settled`, or one below `noise` that did not shrink.
    """
    root = np.full((len(x), *x[0].shape), np.nan, x[0].dtype)
    left, previous = np.arange(x[0].size), np.inf
    for taken in range(1, most_steps + 1):
        x, size = step(x, p)
        going = (size >= settled) & ((size >= noise) | (size < previous))
        if taken >= least_steps and not (going.all() if going.ndim else going):
            if not going.ndim:
                return root if np.isnan(size) else x
            # Indices are far quicker than an irregular mask.
            done, going = np.flatnonzero(~going & ~np.isnan(size)), np.flatnonzero(going)
            root[:, left[done]] = _at(x, done)
            if not going.size:
                break
            left, size, x, p = left[going], size[going], _at(x, going), _at(p, going)
        previous = size
    return root


def _correction(residuals: list[Value], jacobian: list[list[Value]]) -> list[Value]:
    """What Newton's method subtracts. An infinite slope gives NaN, which must not pass for a step of 0."""
    lost = 0 * sum(entry for row in jacobian for entry in row)
    return [d + lost for d in _solve_linear(jacobian, residuals)]


def _full_step(equations: _Equations, x: Value, p: list[Value]) -> tuple[list[Value], Value]:
    """The next iterate with no damping, and the relative size of the step to it."""
    dx = _correction(*equations(*x, *p))
    return [*map(np.subtract, x, dx)], _largest(dx, x)


def _largest(steps: Value, scales: Value) -> Value:
    """max |step|/scale over the unknowns, with 0/0 as 0."""
    return reduce(np.maximum, (np.abs(s) / (np.abs(w) + 5e-324) for s, w in zip(steps, scales, strict=True)))


def _retry(root: Value, solve: Callable[..., Value], *lists: Value) -> bool:
    """Fill in `solve(*lists)` at the points that have no root yet. True once all have one."""
    if not np.count_nonzero(missing := np.isnan(root[0])):
        return True
    root[:, missing] = solve(*(_at(arrays, missing) for arrays in lists))
    return not np.isnan(root[0]).any()
