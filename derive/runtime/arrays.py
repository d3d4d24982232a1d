"""The arrays that formulas work on, with one value for each point."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

# For the solvers of plain modules. Every module defines its own Array, in place of this.
Array: TypeAlias = NDArray[Any]
# An Array, or the same points in one of the runtime's own kinds of number, which formulas also take.
Value: TypeAlias = Any
_Reals: TypeAlias = NDArray[np.float64]
_Complexes: TypeAlias = NDArray[np.complex128]


def _at(arrays: Value, where: Value) -> list[Value]:
    return [array[where] if np.ndim(array) else array for array in arrays]


def _point_count(p: list[Value]) -> int:
    return max([1, *map(np.size, p)])
