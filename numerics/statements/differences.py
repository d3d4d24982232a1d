"""Gradients and Jacobians in a matrix, by central differences in each entry."""

from collections.abc import Callable
from typing import Any

import numpy as np

from resolvent.numerics.ensembles import Array
from resolvent.numerics.errors import UnsupportedError

# The work that one derivative may take, in units of about a second.
MOST_WORK = 3.0


def _as_matrices(value: Any) -> Array:
    """Draws lie along a first axis, and a 1 × 1 matrix may come as a scalar."""
    return np.asarray(value if np.ndim(value) > 1 else np.asarray(value)[..., None, None])


def by_entries(
    f: Callable[[Array], Any], at: Any, step: float, is_symmetric: bool, is_gradient: bool, work: Array
) -> Array:
    """The gradient of a scalar f, or the Jacobian of a column in a vector. `work` grows as f is called.

    A symmetric matrix moves along (E + Eᵀ)/2 for each matrix unit E, which gives the symmetric gradient.
    """
    at = _as_matrices(at)
    rows, columns = at.shape[-2:]
    largest = np.abs(at).max(axis=(-2, -1), keepdims=True)
    h, before = step * np.where(largest > 0, largest, 1), work.sum()
    slopes: dict[tuple[int, int], Array] = {}
    for i, j in np.ndindex(rows, columns):
        if is_symmetric and j < i:
            slopes[i, j] = slopes[j, i]
            continue
        unit = np.zeros((rows, columns))
        unit[i, j] = 1
        move = h * ((unit + unit.T) / 2 if is_symmetric else unit)
        slopes[i, j] = (_as_matrices(f(at + move)) - _as_matrices(f(at - move))) / (2 * h)
        if len(slopes) == 1 and (work.sum() - before) * rows * columns > MOST_WORK:
            raise UnsupportedError(f"differences in each of {rows * columns:,} entries are too costly")
    found = np.concatenate(list(slopes.values()), axis=-1)
    return found.reshape(*found.shape[:-2], rows, columns) if is_gradient else found
