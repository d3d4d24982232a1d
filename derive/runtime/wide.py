"""Arrays of decimals that NumPy formulas accept, for the points where float64 is not enough."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from decimal import MAX_EMAX, MIN_EMIN, Context, Decimal, getcontext, localcontext
from numbers import Number
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from resolvent.derive.runtime.arrays import Value
from resolvent.derive.runtime.functions import _rule
from resolvent.derive.runtime.pairs import _nearest


class _OutOfReachError(ArithmeticError):
    """A step cannot be taken at the present precision, nor at any higher one."""


def _precision(digits: int) -> AbstractContextManager[Context]:
    """The context for _Wide: a range far beyond float64, and NaN in place of exceptions."""
    return localcontext(Context(prec=digits, Emin=MIN_EMIN, Emax=MAX_EMAX, traps=[]))


class _Wide(NDArrayOperatorsMixin):
    """An array of decimals, at the precision of the context. It is real if `im` is None."""

    def __init__(self, re: Value, im: Value = None) -> None:
        self.re: Value = np.asarray(re, dtype=object)
        self.im: Value = None
        if im is not None:
            self.re, self.im = np.broadcast_arrays(self.re, np.asarray(im, dtype=object))

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:
        if not all(isinstance(x, _Wide | np.ndarray | np.generic | Number) for x in operands):
            return NotImplemented
        return _wide_function(ufunc, *map(_widen, operands))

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
        return _wide_function(function, self)


def _widen(x: Value) -> Value:
    """Exactly the same numbers, as decimals."""
    if isinstance(x, _Wide):
        return x
    if np.iscomplexobj(x):
        return _Wide(_widen(np.real(x)).re, _widen(np.imag(x)).re)
    return _Wide(np.frompyfunc(Decimal, 1, 1)(np.asarray(x).astype(object)))


def _narrow(x: Value) -> Value:
    """The nearest float64 or complex128 numbers."""
    if not isinstance(x, _Wide):
        return np.asarray(_nearest(x)) * 1.0
    if x.im is None:
        return x.re.astype(float)
    return np.stack([x.re, x.im], axis=-1).astype(float).view(complex)[..., 0]


def _wide_function(function: Any, *operands: Value) -> Value:
    name, real = function.__name__, all(x.im is None for x in operands)
    parts = [x.re for x in operands]
    if real and name in ("add", "subtract", "multiply", "divide", "negative", "positive", "absolute"):
        return _Wide(getattr(np, name)(*parts, dtype=object))
    if real and name in ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal"):
        return getattr(np, name)(*parts)
    if not real and name in _WIDE_COMPLEX and (value := _WIDE_COMPLEX[name](*operands)) is not None:
        return value
    rule, digits = _rule(function), getcontext().prec
    sized = operands if rule.is_linear or rule.magnifies else ()
    sizes = [x.adjusted() for operand in sized for x in np.abs(operand).re.flat]
    lost = min(-min([0, *sizes]), digits) if rule.is_linear else min(max([0, *sizes]), 999)
    getcontext().prec += 5 + lost
    try:
        if real and rule.real:
            return _Wide(np.frompyfunc(rule.real, len(parts), 1)(*parts))
        if (formula := rule.wide or rule.off_line) is None:
            raise NotImplementedError(f"the runtime has no {name} for these decimals")
        value = formula(*operands)
    finally:
        getcontext().prec = digits
    is_tiny = rule.is_linear and np.abs(operands[0]) < Decimal(10) ** -digits
    return np.where(is_tiny, operands[0], value) if rule.is_linear else value


def _complex(re: Value, im: Value) -> Value:
    return _Wide(re.re, im.re)


def _complex_divide(x: Value, y: Value) -> Value:
    product, norm = x * np.conj(y), np.real(y * np.conj(y))
    quotient = _complex(np.real(product) / norm, np.imag(product) / norm)
    return np.where(norm == 0, np.abs(x) / norm, quotient)


def _is_small_integer(exponent: Value) -> bool:
    n = _narrow(exponent)
    return not (n.ndim or n.imag or n.real % 1 or abs(n) > 64 or exponent != n)


def _integer_power(z: Value, n: int) -> Value:
    power = 0 * z + 1
    for _ in range(abs(n)):
        power = power * z
    return 1 / power if n < 0 else power


_WIDE_COMPLEX: dict[str, Callable[..., Value]] = {
    "add": lambda x, y: _complex(np.real(x) + np.real(y), np.imag(x) + np.imag(y)),
    "subtract": lambda x, y: _complex(np.real(x) - np.real(y), np.imag(x) - np.imag(y)),
    "multiply": lambda x, y: _complex(
        np.real(x) * np.real(y) - np.imag(x) * np.imag(y), np.real(x) * np.imag(y) + np.imag(x) * np.real(y)
    ),
    "divide": _complex_divide,
    "power": lambda z, y: _integer_power(z, int(np.real(_narrow(y)))) if _is_small_integer(y) else None,
    "negative": lambda z: 0 - z,
    "positive": lambda z: z,
    "absolute": lambda z: np.sqrt(np.real(z) * np.real(z) + np.imag(z) * np.imag(z)),
    "equal": lambda x, y: np.abs(x - y) == 0,
    "not_equal": lambda x, y: np.abs(x - y) != 0,
    "real": lambda z: _Wide(z.re),
    "imag": lambda z: _Wide(z.im),
    "conjugate": lambda z: _Wide(z.re, -z.im),
}
