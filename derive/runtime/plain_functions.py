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


def _bell(x: Array) -> Array:
    """exp(-x²/2). The square of the head is exact, so the tail keeps its digits."""
    x = np.minimum(np.abs(x), 40)
    head = np.rint(x * 2**20) / 2**20
    return np.asarray(np.exp(-head * head / 2) * np.exp((head - x) * (head + x) / 2))


def _plain_log_ndtr(x: Array) -> Array:
    """log Φ(x)."""
    scaled = special.erfcx(np.abs(x) * np.sqrt(0.5)) / 2
    return np.asarray(np.where(x > 0, np.log1p(-_bell(x) * scaled), np.log(scaled) - x / 2 * x))


def _plain_inverse_mills(x: Array) -> Array:
    """φ(x)/Φ(x)."""
    scaled, bell = special.erfcx(np.abs(x) * np.sqrt(0.5)) / 2, _bell(x)
    return np.asarray(np.where(x > 0, bell / (1 - bell * scaled), 1 / scaled) / np.sqrt(2 * np.pi))


def _plain_mills_gap(x: Array) -> Array:
    """x + φ(x)/Φ(x). Left of 0 it is φ/Φ times E(z²/(z² + x²)), which the trapezoidal rule gives."""
    ratio, t, step = _plain_inverse_mills(x), np.clip(-x, 1e-20, 1e20), 0.625
    square, near = t * t, np.minimum(t, 10)
    total = sum(np.exp(-a / 2) * a / (a + square) for a in (step * np.arange(15, 0, -1)) ** 2)
    poles = np.sqrt(2 * np.pi) * near * np.exp(near * near / 2) / np.expm1(2 * np.pi / step * near)
    left = ratio * (total * step * np.sqrt(2 / np.pi) + np.where(t < 10, poles, 0))
    return np.where(x >= 0, x + ratio, np.where(t < 1e20, left, -1 / np.minimum(x, -1)))


def _plain_log_cosh(x: Array, straight: int = 50) -> Array:
    """log cosh x, which is a straight line to the last digit beyond |x| = `straight`."""
    near = np.minimum(np.abs(x), straight)
    value: Array = np.log1p(2 * np.sinh(near / 2) ** 2) + (np.abs(x) - near)
    return value
