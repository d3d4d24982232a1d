"""The search for a second root of several unknowns, or of complex ones, from many starts."""

from collections.abc import Callable
from functools import reduce
from itertools import islice, product

import numpy as np

from resolvent.derive.runtime.arrays import Value, _at, _point_count
from resolvent.derive.runtime.continuation import _polished
from resolvent.derive.runtime.newton import _Equations
from resolvent.derive.runtime.real import _damped_root, _Intervals, _off_ends, _root_at_an_end


def _scattered(k: Value, i: int, size: int) -> tuple[Value, Value]:
    """For unknown i of start k, a distance and a share in [0, 1): a Kronecker sequence, over many scales."""
    ratio = reduce(lambda r, _: (1 + r) ** (1 / (2 * size + 1)), range(30), 2.0)
    u, v = ((0.5 + k * ratio ** -(2 * i + j)) % 1 for j in (1, 2))
    return 2.0 ** (np.array([2, 4, 10, 30])[k % 4] * (2 * u - 1)), v


def _sole_from(solve: Callable[..., Value], starts: int, p: list[Value], root: Value) -> tuple[Value, Value]:
    """The only root, which `root` is unless it is NaN; and the points that have several, where it is NaN.

    `solve(k, p)` gives the root that is reached from start k.
    """
    count, several = _point_count(p), np.zeros(_point_count(p), bool)
    for first in range(0, count * starts, 16384):
        owner, k = np.divmod(np.arange(first, min(first + 16384, count * starts)), starts)
        found = solve(k, _at(p, owner))
        is_new = np.isnan(root[0][owner]) & ~np.isnan(found[0])
        root[:, owner[is_new]] = found[:, is_new]
        several[owner[(np.abs(root[:, owner] - found) > 1e-5 * np.abs(found) + 1e-100).any(axis=0)]] = True
    return np.where(several, np.nan, root), several


def _sole_real(
    equations: _Equations,
    intervals: _Intervals,
    closed: list[list[bool]],
    starts: int,
    p: list[Value],
    root: Value,
) -> tuple[Value, Value]:
    def placed(k: Value, p: list[Value]) -> list[Value]:
        x = []
        for i, (low, high) in enumerate(intervals(*p)):
            distance, share = _scattered(k, i, len(root))
            one_sided = np.where(np.isinf(low), high - distance, low + distance)
            free = np.where(
                np.isinf(low) & np.isinf(high), np.where(share < 0.5, 1, -1) * distance, one_sided
            )
            x.append(np.where(np.isinf(high - low), free, (low + high * distance) / (1 + distance)))
        return x

    def inside(k: Value, p: list[Value]) -> Value:
        found = _damped_root(equations, intervals, placed(k, p), p, 3, descend=False)
        return _off_ends(found, intervals(*p), closed, 1e-13)

    # Each unknown starts on an end that can hold a root, or inside.
    sides = [[side for side in (0, 1) if ends[side]] + [2] for ends in closed]
    corners = np.array(list(islice(product(*sides), starts)))

    def on_ends(k: Value, p: list[Value]) -> Value:
        rows = zip(corners[k].T, intervals(*p), placed(0 * k, p), strict=True)
        x = [np.choose(side, [*ends, middle]) for side, ends, middle in rows]
        return _off_ends(_root_at_an_end(equations, intervals, closed, x, p), intervals(*p), closed, 1e-13)

    root, several = _sole_from(inside, starts, p, _off_ends(root, intervals(*p), closed, 1e-13))
    if len(corners) > 1:
        root, more = _sole_from(on_ends, len(corners), p, root)
        several |= more
    return np.where(several, np.nan, root), several


def _sole_complex(
    equations: _Equations,
    admissible: Callable[..., Value],
    upper: list[bool],
    starts: int,
    p: list[Value],
    root: Value,
) -> tuple[Value, Value]:
    def above(x: Value, p: list[Value]) -> Value:
        """With real parameters, what rounding leaves next to the real axis is on it."""
        is_real = reduce(np.logical_and, (np.imag(q) == 0 for q in p), np.True_)
        is_flat = x[upper].imag < np.where(is_real, 1e-9, -1) * np.abs(x[upper])
        return np.where(is_flat.any(axis=0), np.nan, x)

    def solve(k: Value, p: list[Value]) -> Value:
        polar = (_scattered(k, i, len(root)) for i in range(len(root)))
        x = [r * np.exp(1j * np.pi * share * (2 - u)) for (r, share), u in zip(polar, upper, strict=True)]
        return above(_polished(equations, admissible, x, p), p)

    return _sole_from(solve, starts, p, above(root, p))
