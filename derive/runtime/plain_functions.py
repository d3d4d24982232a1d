"""For plain modules, the special functions that differ from those of NumPy and SciPy."""

import numpy as np
from scipy import special

from resolvent.derive.runtime.arrays import Array


def _plain_atan2(y: Array, x: Array) -> Array:
    return np.where((y == 0) & (x == 0), np.nan, np.arctan2(y + 0.0, x))  # the sum turns -0 into 0


def _plain_lambertw(z: Array) -> Array:
    w = special.lambertw(z, tol=1e-10)
    return w if np.iscomplexobj(z) else np.where(np.imag(w) == 0, np.real(w), np.nan)


def _plain_binomial(n: Array, k: Array) -> Array:
    """For a whole k it is a polynomial in n, or 0 if k < 0."""
    flipped = np.where(k < 0, 0, (-1.0) ** k * special.binom(k - n - 1, k))
    return np.where((k == np.floor(k)) & ((n < 0) | (k < 0)), flipped, special.binom(n, k))
