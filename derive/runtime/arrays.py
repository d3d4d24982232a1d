"""The arrays that formulas work on, with one value for each point."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

# One value for each point of a block.
Array: TypeAlias = Any
_Reals: TypeAlias = NDArray[np.float64]
_Complexes: TypeAlias = NDArray[np.complex128]


def _at(arrays: Array, where: Array) -> list[Array]:
    return [array[where] if np.ndim(array) else array for array in arrays]


def _point_count(p: list[Array]) -> int:
    return max([1, *map(np.size, p)])
