"""Fixed float64 rules for many integrals at once. The nodes run along a new first axis.

No rule estimates its error: the caller compares two levels.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

# Zeros that are kept of one function. More of them show as slow convergence.
MAX_ZEROS = 8


def column(entries: Array, batch: tuple[int, ...]) -> Array:
    return entries.reshape(-1, *[1] * len(batch))


@cache
def _tanh_sinh(level: int) -> tuple[Array, Array]:
    """Nodes and weights on [0, 1]."""
    count = 36 * 2**level
    t, step = np.linspace(-3.1, 3.1, 2 * count + 1, retstep=True)
    u = np.pi * np.sinh(t)
    return 1 / (1 + np.exp(-u)), step * np.pi * np.cosh(t) / (2 + 2 * np.cosh(u))


@cache
def _gauss(order: int) -> tuple[Array, Array]:
    nodes, weights = np.polynomial.legendre.leggauss(order)
    return (nodes + 1) / 2, weights / 2


def panel_rule(edges: Array, level: int) -> tuple[Array, Array]:
    """Tanh-sinh nodes and weights between neighbouring `edges`, which need not be sorted or distinct."""
    return _on_panels(edges, _tanh_sinh(level))


def gauss_rule(edges: Array, order: int) -> tuple[Array, Array]:
    """The same with far fewer nodes, for an integrand that is smooth up to the edges."""
    return _on_panels(edges, _gauss(order))


def _on_panels(edges: Array, rule: tuple[Array, Array]) -> tuple[Array, Array]:
    edges = np.sort(edges, axis=0)
    batch, widths = edges.shape[1:], np.diff(edges, axis=0)
    used = widths.reshape(len(widths), -1).max(axis=1) > 1e-14
    lows, widths = edges[:-1][used, None], widths[used, None]
    nodes, weights = (column(part, batch) for part in rule)
    return (lows + widths * nodes).reshape(-1, *batch), (widths * weights).reshape(-1, *batch)


def zeros(f: Callable[[Array], Array], grid: Array, batch: tuple[int, ...]) -> Array:
    """Where `f` changes sign on `grid`, for each member of the batch; padded with the grid's first point."""
    values = np.broadcast_to(np.real(f(column(grid, batch))), (len(grid), *batch))
    changes = ((values[:-1] > 0) != (values[1:] > 0)) & ~np.isnan(values[:-1] - values[1:])
    count = min(int(changes.sum(axis=0).max()), MAX_ZEROS)
    cells = np.argsort(~changes, axis=0, kind="stable")[:count]
    found = np.take_along_axis(changes, cells, 0)
    low, high = grid[cells], grid[cells + 1]
    left, right = np.take_along_axis(values, cells, 0), np.take_along_axis(values, cells + 1, 0)
    root = low + (high - low) * left / (left - right)
    # The chord is exact for a straight line, which is the usual case.
    if not (np.abs(f(root)) <= 1e-14 * np.abs(left - right))[found].all():
        for _ in range(52):
            root = (low + high) / 2
            stays = (np.real(f(root)) > 0) == (left > 0)
            low, high = np.where(stays, root, low), np.where(stays, high, root)
    return np.where(found, root, grid[0])
