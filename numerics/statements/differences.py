"""Derivatives of formulas on finite matrices, by central differences."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from resolvent.numerics.ensembles import Array
from resolvent.numerics.errors import UnsupportedError

# The weights of f(x + kh) - f(x - kh) for k = 1, 2, ..., by the order of the error.
_WEIGHTS = {2: (1 / 2,), 6: (3 / 4, -3 / 20, 1 / 60)}


class Stencil(NamedTuple):
    """`step` is relative. One derivative in a matrix may take `most_work`, in units of about a second."""

    step: float
    order: int = 2
    most_work: float = 3.0

    def slope(self, f: Callable[[Any], Any], scale: Any) -> Any:
        """The derivative of f at 0."""
        h = self.step * scale
        return sum(w * (f(k * h) - f(-k * h)) for k, w in enumerate(_WEIGHTS[self.order], 1)) / h


def _as_matrices(value: Any) -> Array:
    """Draws lie along a first axis, and a 1 × 1 matrix may come as a scalar."""
    return np.asarray(value if np.ndim(value) > 1 else np.asarray(value)[..., None, None])


def by_entries(
    f: Callable[[Array], Any], at: Any, stencil: Stencil, is_symmetric: bool, is_gradient: bool, work: Array
) -> Array:
    """The gradient of a scalar f, or the Jacobian of a column in a vector. `work` grows as f is called.

    A symmetric matrix moves along (E + Eᵀ)/2 for each matrix unit E, which gives the symmetric gradient.
    """
    at = _as_matrices(at)
    rows, columns = at.shape[-2:]
    largest = np.abs(at).max(axis=(-2, -1), keepdims=True)
    scale, before = np.where(largest > 0, largest, 1), work.sum()
    slopes: dict[tuple[int, int], Array] = {}

    def along(move: Array, h: Array) -> Array:
        return _as_matrices(f(at + h * move))

    for i, j in np.ndindex(rows, columns):
        if is_symmetric and j < i:
            slopes[i, j] = slopes[j, i]
            continue
        unit = np.zeros((rows, columns))
        unit[i, j] = 1
        move = (unit + unit.T) / 2 if is_symmetric else unit
        slopes[i, j] = stencil.slope(partial(along, move), scale)
        if len(slopes) == 1 and (work.sum() - before) * rows * columns > stencil.most_work:
            raise UnsupportedError(f"differences in each of {rows * columns:,} entries are too costly")
    found = np.concatenate(list(slopes.values()), axis=-1)
    return found.reshape(*found.shape[:-2], rows, columns) if is_gradient else found
