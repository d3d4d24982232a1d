"""The type that formulas work on."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

# One value for each point of a block.
Array: TypeAlias = Any
_Reals: TypeAlias = NDArray[np.float64]
_Complexes: TypeAlias = NDArray[np.complex128]
