"""Arrays of decimals that NumPy formulas accept, for the points where float64 is not enough."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from decimal import MAX_EMAX, MIN_EMIN, Context, Decimal, getcontext, localcontext
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from resolvent.derive.runtime.arrays import Array
from resolvent.derive.runtime.decimals import (
    _decimal_arctan2,
    _decimal_erf,
    _decimal_erfcx,
    _decimal_exp,
    _decimal_log,
    _decimal_pi,
    _decimal_sin,
)


class _OutOfReachError(ArithmeticError):
    """A step cannot be taken at the present precision, nor at any higher one."""


def _precision(digits: int) -> AbstractContextManager[Context]:
    """The context for _Wide: a range far beyond float64, and NaN in place of exceptions."""
    return localcontext(Context(prec=digits, Emin=MIN_EMIN, Emax=MAX_EMAX, traps=[]))


class _Wide(NDArrayOperatorsMixin):
    """An array of decimals, at the precision of the context. It is real if `im` is None."""

    def __init__(self, re: Array, im: Array = None) -> None:
        self.re: Array = np.asarray(re, dtype=object)
        self.im: Array = None
        if im is not None:
            self.re, self.im = np.broadcast_arrays(self.re, np.asarray(im, dtype=object))

    def __getitem__(self, index: Any) -> "_Wide":
        return _Wide(self.re[index], None if self.im is None else self.im[index])

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:
        if not all(isinstance(x, _Wide | np.ndarray | np.generic | int | float | complex) for x in operands):
            return NotImplemented
        return _wide_function(ufunc.__name__, *map(_widen, operands))

    def __array_function__(self, function: Any, types: Any, operands: Any, options: Any) -> Any:
        if not set(types) <= {_Wide, np.ndarray}:
            return NotImplemented
        if function is np.where:
            x, y = map(_widen, operands[1:])
            real = x.im is None and y.im is None
            im = None if real else np.where(operands[0], np.imag(x).re, np.imag(y).re)
            return _Wide(np.where(operands[0], x.re, y.re), im)
        if function is np.iscomplexobj:
            return self.im is not None
        if function is np.shape:
            return self.re.shape
        if function in (np.sum, np.broadcast_to):
            return _Wide(
                *(function(x, *operands[1:], **options) for x in (self.re, self.im) if x is not None)
            )
        return _wide_function(function.__name__, self)


def _widen(x: Array) -> Array:
    """Exactly the same numbers, as decimals."""
    if isinstance(x, _Wide):
        return x
    if np.iscomplexobj(x):
        return _Wide(_widen(np.real(x)).re, _widen(np.imag(x)).re)
    return _Wide(np.frompyfunc(Decimal, 1, 1)(np.asarray(x).astype(object)))


def _narrow(x: Array) -> Array:
    """The nearest float64 or complex128 numbers."""
    if not isinstance(x, _Wide):
        return np.asarray(x) * 1.0
    if x.im is None:
        return x.re.astype(float)
    return np.stack([x.re, x.im], axis=-1).astype(float).view(complex)[..., 0]


def _wide_pi() -> Array:
    return _Wide(_decimal_pi(getcontext().prec))


def _wide_function(name: str, *operands: Array) -> Array:
    """The NumPy or SciPy function of this name."""
    real = all(x.im is None for x in operands)
    parts = [x.re for x in operands]
    if real and name in ("add", "subtract", "multiply", "divide", "negative", "positive", "absolute"):
        return _Wide(getattr(np, name)(*parts, dtype=object))
    if real and name in ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal"):
        return getattr(np, name)(*parts)
    if not real and name in _WIDE_COMPLEX:
        return _WIDE_COMPLEX[name](*operands)
    # Near 0 the textbook formulas of these cancel as many digits as x has leading zeros.
    linear = name in ("expm1", "log1p", "sinh", "tanh", "arcsinh", "arctanh")
    digits = getcontext().prec
    zeros = -min((x.adjusted() for x in np.abs(operands[0]).re.flat), default=0) if linear else 0
    getcontext().prec += 5 + min(max(zeros, 0), digits)
    try:
        if real and name in _WIDE_REAL:
            return _Wide(np.frompyfunc(_WIDE_REAL[name], len(parts), 1)(*parts))
        value = _WIDE_FORMULAS[name](*operands)
    finally:
        getcontext().prec = digits
    if linear:
        return np.where(np.abs(operands[0]) < _Wide(Decimal(10) ** -digits), operands[0], value)
    return value


def _complex(re: Array, im: Array) -> Array:
    return _Wide(re.re, im.re)


def _complex_divide(x: Array, y: Array) -> Array:
    product, norm = x * np.conj(y), np.real(y * np.conj(y))
    quotient = _complex(np.real(product) / norm, np.imag(product) / norm)
    return np.where(norm == 0, np.abs(x) / norm, quotient)


def _complex_sqrt(z: Array) -> Array:
    x, y = np.real(z), np.imag(z)
    large = np.sqrt((np.abs(z) + np.abs(x)) / 2)
    small = np.where(y == 0, 0, np.abs(y) / (2 * large))
    return _complex(np.where(x < 0, small, large), np.where(x < 0, large, small) * np.where(y < 0, -1, 1))


def _complex_power(z: Array, exponent: Array) -> Array:
    n = _narrow(exponent)
    if n.ndim or n.imag or n.real % 1 or abs(n) > 64 or exponent != n:
        return np.where((z == 0) & (np.real(exponent) > 0), 0, np.exp(exponent * np.log(z + 0j)))
    power = 0 * z + 1
    for _ in range(int(abs(n))):
        power = power * z
    return 1 / power if n.real < 0 else power


def _complex_series(term: Array, ratio: Callable[[int], Array]) -> Array:
    """t₀ + t₁ + ..., with tₙ = ratio(n)·tₙ₋₁, until the terms no longer count."""
    total, n, small = term, 1, _Wide(Decimal(10) ** -getcontext().prec)
    while np.any(np.abs(term) > small * np.abs(total)):
        term = term * ratio(n)
        total, n = total + term, n + 1
    return total


def _complex_erfcx(z: Array) -> Array:
    digits, left = getcontext().prec, np.real(z) < 0
    far = np.abs(z) ** 2 > 3 * digits
    w, x = np.where(far, np.where(left, -z, z), np.nan), np.where(far, 0, z)
    # The asymptotic series gets as far as exp(-|z|²). Nearer 0, Taylor's cancels as much.
    inverse = 1 / (2 * w * w)
    outer = _complex_series(1 / w, lambda n: (1 - 2 * n) * inverse) / np.sqrt(_wide_pi())
    with _precision(digits + 5 + int(np.nanmax(np.abs(_narrow(x)), initial=0) ** 2 / 2)):
        square = x * x
        odd = _complex_series(2 * x, lambda n: square * (2 / _widen(2 * n + 1)))
        inner = np.exp(square) - odd / np.sqrt(_wide_pi())
    return np.where(far, np.where(left, 2 * np.exp(z * z) - outer, outer), inner)


def _complex_erfc(z: Array) -> Array:
    left = np.real(z) < 0
    right = np.exp(-z * z) * _complex_erfcx(np.where(left, -z, z))
    return np.where(left, 2 - right, right)


def _complex_erf(z: Array) -> Array:
    near = np.abs(z) < 1
    x = np.where(near, z, 0)
    series = _complex_series(2 * x, lambda n: -x * x * (2 * n - 1) / (n * (2 * n + 1)))
    return np.where(near, series / np.sqrt(_wide_pi()), 1 - _complex_erfc(z))


def _odd(right_half: Callable[[Array], Array]) -> Callable[[Array], Array]:
    """An odd function, from a formula that is stable for Re z ≥ 0."""

    def function(z: Array) -> Array:
        sign = np.where(np.real(z) < 0, -1, 1)
        return sign * right_half(sign * z)

    return function


_WIDE_REAL: dict[str, Callable[..., Decimal]] = {
    "sqrt": Decimal.sqrt,
    "exp": _decimal_exp,
    "log": _decimal_log,
    "power": lambda x, y: x**y if y else Decimal(1),
    "sign": lambda x: x.compare(0),
    "sin": _decimal_sin,
    "cos": lambda x: _decimal_sin(x, 1),
    "arctan": lambda x: _decimal_arctan2(x, Decimal(1)),
    "arctan2": _decimal_arctan2,
    "arcsin": lambda x: _decimal_arctan2(x, ((1 - x) * (1 + x)).sqrt()),
    "arccos": lambda x: _decimal_arctan2(((1 - x) * (1 + x)).sqrt(), x),
    "erf": _decimal_erf,
    "erfcx": _decimal_erfcx,
    "erfc": lambda x: _decimal_erfcx(x) * _decimal_exp(-x * x) if x > 0 else 1 - _decimal_erf(x),
}

_WIDE_COMPLEX: dict[str, Callable[..., Array]] = {
    "add": lambda x, y: _complex(np.real(x) + np.real(y), np.imag(x) + np.imag(y)),
    "subtract": lambda x, y: _complex(np.real(x) - np.real(y), np.imag(x) - np.imag(y)),
    "multiply": lambda x, y: _complex(
        np.real(x) * np.real(y) - np.imag(x) * np.imag(y), np.real(x) * np.imag(y) + np.imag(x) * np.real(y)
    ),
    "divide": _complex_divide,
    "negative": lambda z: 0 - z,
    "positive": lambda z: z,
    "absolute": lambda z: np.sqrt(np.real(z) * np.real(z) + np.imag(z) * np.imag(z)),
    "equal": lambda x, y: np.abs(x - y) == 0,
    "not_equal": lambda x, y: np.abs(x - y) != 0,
    "real": lambda z: _Wide(z.re),
    "imag": lambda z: _Wide(z.im),
    "conjugate": lambda z: _Wide(z.re, -z.im),
}

_WIDE_FORMULAS: dict[str, Callable[..., Array]] = {
    "real": lambda x: x,
    "imag": lambda x: _widen(np.zeros(x.re.shape)),
    "conjugate": lambda x: x,
    "angle": lambda z: np.arctan2(np.imag(z), np.real(z)),
    "isfinite": lambda z: np.abs(z) < np.inf,
    "sign": lambda z: np.where(z == 0, 0, z / np.abs(z)),
    "heaviside": lambda x, middle: np.where(x == 0, middle, (1 + np.sign(x)) / 2),
    "maximum": lambda x, y: np.where((x > y) | np.not_equal(x, x), x, y),
    "minimum": lambda x, y: np.where((x < y) | np.not_equal(x, x), x, y),
    "sqrt": _complex_sqrt,
    "power": _complex_power,
    "exp": lambda z: np.exp(np.real(z)) * _complex(np.cos(np.imag(z)), np.sin(np.imag(z))),
    "log": lambda z: _complex(np.log(np.abs(z)), np.angle(z)),
    "expm1": lambda z: np.exp(z) - 1,
    "log1p": lambda z: np.log(1 + z),
    "logaddexp": lambda x, y: np.maximum(x, y) + np.log1p(np.exp(-np.abs(x - y))),
    "expit": lambda z: 1 / (1 + np.exp(-z)),
    "erf": _complex_erf,
    "erfc": _complex_erfc,
    "erfcx": _complex_erfcx,
    "ndtr": lambda x: _wide_function("erfc", -x / np.sqrt(_widen(2))) / 2,
    "sinh": lambda z: (np.exp(z) - np.exp(-z)) / 2,
    "cosh": lambda z: (np.exp(z) + np.exp(-z)) / 2,
    "tanh": _odd(lambda z: 2 / (1 + np.exp(-2 * z)) - 1),
    "sin": lambda z: -1j * np.sinh(1j * z),
    "cos": lambda z: np.cosh(1j * z),
    "tan": lambda z: np.sin(z) / np.cos(z),
    "arcsinh": _odd(lambda z: np.log(z + np.sqrt(z * z + 1))),
    "arccosh": lambda z: 2 * np.log(np.sqrt((z + 1) / 2) + np.sqrt((z - 1) / 2)),
    "arctanh": lambda z: (np.log(1 + z) - np.log(1 - z)) / 2,
    "arcsin": lambda z: -1j * np.arcsinh(1j * z),
    "arccos": lambda z: _wide_pi() / 2 - np.arcsin(z),
    "arctan": lambda z: -1j * np.arctanh(1j * z),
}
