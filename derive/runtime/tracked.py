"""Numbers that carry a running bound on their rounding error through NumPy formulas."""

from collections.abc import Callable
from decimal import Decimal, Underflow, getcontext
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from resolvent.derive.runtime.arrays import Array
from resolvent.derive.runtime.wide import _narrow, _Wide, _widen


class _Tracked(NDArrayOperatorsMixin):
    """A float or _Wide array with a bound on its absolute error, which is NaN if there is none.

    For a truth value, `error` marks where rounding could have changed it.
    """

    def __init__(self, value: Array, error: Array = 0.0) -> None:
        self.value, self.error = value, error

    def __array_ufunc__(self, function: Any, method: str, *operands: Any, **options: Any) -> Any:
        name = function.__name__
        if name in ("bitwise_and", "bitwise_or", "logical_not"):
            truths = [x if isinstance(x, _Tracked) else _Tracked(x, False) for x in operands]
            return _Tracked(function(*(x.value for x in truths)), truths[0].error | truths[-1].error)
        if name == "power" and isinstance(operands[1], int) and operands[1] == 2:
            return operands[0] * operands[0]
        if name == "multiply" and isinstance(operands[0], int) and operands[0] == 2 and not _is_wide(self):
            # Doubling a float is exact, so a whole exponent stays whole.
            return _Tracked(2 * self.value, np.where(np.isinf(2 * self.value), np.inf, 2 * self.error))
        tracked = _track(*operands)
        x, y = tracked[0], tracked[-1]
        value = function(*(operand.value for operand in tracked))
        if name in ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal"):
            slack = x.error + y.error
            return _Tracked(value, np.logical_not((slack == 0) | (np.abs(x.value - y.value) > slack)))
        if name in ("negative", "positive", "absolute", "conjugate", "real", "imag"):
            rounded = name == "absolute" and np.iscomplexobj(x.value)
            return _Tracked(value, x.error + 2 * _roundoff(value) * value if rounded else x.error)
        if name in ("maximum", "minimum"):
            clear = np.abs(x.value - y.value) > x.error + y.error
            chosen = np.where(value == x.value, x.error, y.error)
            return _Tracked(value, np.where(clear, chosen, x.error + y.error))
        if name in ("sign", "heaviside") and not np.iscomplexobj(value):
            return _Tracked(value, np.where((x.error == 0) | (np.abs(x.value) > x.error), 0.0, 2.0))
        if isinstance(value, _Wide) and getcontext().prec > 700 and _absorbs(name, value, tracked):
            getcontext().flags[Underflow] = True  # the guard must not trust what follows without a bound
        if _is_wide(value) and name in _POLES:
            value = np.where(_POLES[name](x.value, y.value), np.nan, value)
        error = _rounding_error(function, value, tracked)
        if _is_wide(value) and not np.iscomplexobj(value):
            error = _beyond_decimals(name, value, error, tracked)
        return _Tracked(value, error)

    def __array_function__(self, function: Any, types: Any, operands: Any, options: Any) -> Any:
        if function is np.where:
            (truth,), (x, y) = _track(operands[0]), _track(*operands[1:])
            error = np.where(truth.value, x.error, y.error)
            if np.any(truth.error):
                error = np.where(truth.error, x.error + y.error + np.abs(x.value - y.value), error)
            return _Tracked(np.where(truth.value, x.value, y.value), error)
        if function in (np.shape, np.iscomplexobj):
            return function(self.value)
        return self.__array_ufunc__(function, "__call__", *operands)


def _is_wide(x: Array) -> bool:
    return isinstance(getattr(x, "value", x), _Wide)


def _track(*operands: Array) -> list[_Tracked]:
    """The operands as _Tracked of one type. Plain numbers are exact, unless float64 cannot hold them."""
    wide = any(map(_is_wide, operands))
    tracked = []
    for x in operands:
        if isinstance(x, int) and not wide:
            x = _Tracked(np.float64(Decimal(x)), float(abs(x) > 2**53 and Decimal(abs(x)) / 2**53))
        x = x if isinstance(x, _Tracked) else _Tracked(x)
        tracked.append(_Tracked(_widen(x.value), _widen(x.error)) if wide else x)
    return tracked


def _roundoff(like: Array) -> Array:
    """The relative error of one rounding."""
    if isinstance(like, _Wide):
        return _Wide(Decimal(10) ** (1 - getcontext().prec))
    return np.finfo(np.result_type(like, 1.0)).eps / 2


def _rounding_error(function: Any, value: Array, operands: list[_Tracked]) -> Array:
    """What an operation inherits from its operands, and what it adds."""
    name, size = function.__name__, np.abs(value)
    x, y = operands[0], operands[-1]
    roundings: Array = 3 if np.iscomplexobj(value) else 1
    if name in ("add", "subtract"):
        return x.error + y.error + _roundoff(value) * size
    if name == "multiply":
        error = (np.abs(x.value) + x.error) * y.error + np.abs(y.value) * x.error
    elif name == "divide":
        error = (x.error + size * y.error) / np.maximum(np.abs(y.value) - y.error, 0)
    else:
        error = sum(_inherited(function, value, operands, k) for k in range(len(operands)))
        roundings *= 2 if name in ("sqrt", "power", "exp", "log") else 4
        if name in ("erfc", "erfcx", "ndtr"):  # these round x² before they take exp(±x²)
            tail = np.real(x.value) > 0 if name == "erfc" else np.real(x.value) < 0
            roundings = 2 * roundings + np.where(tail, 2 * np.abs(x.value) ** 2, 0)
        if name in ("erf", "erfc", "erfcx", "ndtr") and np.iscomplexobj(value):
            roundings = roundings + 200  # SciPy's Faddeeva function is good to about 14 digits
        elif name == "power" and np.iscomplexobj(value):
            roundings = roundings + np.abs(y.value) * (2 + np.abs(np.log(np.abs(x.value) + (x.value == 0))))
        elif name == "logaddexp":  # max(x, y) + log1p(exp(-|x - y|)) may cancel
            size = size + np.abs(value - np.maximum(x.value, y.value)) * np.abs(x.value - y.value)
            size = size + np.abs(np.maximum(x.value, y.value))
        elif name == "log1p" and np.iscomplexobj(value):  # NumPy takes log(1 + z)
            size = size + 1
    error = error + roundings * _roundoff(value) * size
    if not isinstance(value, _Wide) and (tiny := size < 1e-300).any():
        # Underflow loses up to the smallest number. Only an operand that is exactly 0 rules it out.
        exact = (x.value == 0) & (x.error == 0) | (y.value == 0) & (y.error == 0) & (name != "logaddexp")
        error = error + np.where(tiny & np.logical_not(exact | (name == "log")), 2e-323, 0)
    return error


def _beyond_decimals(name: str, value: Array, error: Array, operands: list[_Tracked]) -> Array:
    """The error where even decimals overflow. An infinity with no error is a number too large to matter."""
    if np.all((np.abs(value) < np.inf) & (value != 0) & np.isfinite(error)):
        return error
    large, least = _Wide(Decimal("1e1000000000000")), _Wide(Decimal("1e-100000000000000"))
    overflows, is_sure = np.abs(value) == np.inf, np.isfinite(value) | (np.abs(value) == np.inf)
    for k, x in enumerate(operands):
        size = np.abs(x.value)
        margin = np.minimum(size, np.abs(size - 1)) if name == "power" and k == 0 else size
        is_clear = (2 * x.error < margin) & (size * (1000 if name == "power" and k else large) > 1)
        is_moderate = (size + x.error < large) & (is_clear | (name in ("add", "subtract")))
        overflows = overflows | (size == np.inf)
        is_sure = is_sure & np.where(size == np.inf, x.error == 0, is_moderate)
    if name in ("log", "log1p", "arcsinh", "arccosh"):  # these would bring it back into range
        is_sure = np.False_
    bound = np.where(np.isfinite(value), least + _roundoff(value) * np.abs(value), 0)
    # Only an operand that is 0 makes a product or a power exactly 0.
    fades = (value == 0) & (operands[0].value != 0) & (operands[-1].value != 0) & (name in _FADING)
    return np.where(overflows, np.where(is_sure, bound, np.nan), np.where(fades, error + least, error))


def _inherited(function: Any, value: Array, operands: list[_Tracked], k: int) -> Array:
    """How far the error of operand k can move the value."""
    name, values = function.__name__, [x.value for x in operands]
    x, error = values[k], operands[k].error
    moved: Array = 0.0
    if np.any(inexact := error != 0):
        moved = np.where(inexact, np.abs(_SLOPES[name][k](value, *values)) * error, 0)
        # First order is no guide to a large error, so there the function is tried at both ends.
        power = np.maximum(np.abs(values[1]), 1) if name == "power" and k == 0 else 1
        if np.any(large := 1e6 * error * power > np.minimum(np.abs(x), 1)):
            for end in (x - error, x + error):
                moved = moved + np.where(
                    large, np.abs(function(*values[:k], end, *values[k + 1 :]) - value), 0
                )
    if name == "power" and k == 1:  # the sign of (-1)**n is lost with the last digit of n
        return np.where((np.real(values[0]) < 0) & (4 * error > 1), np.nan, moved)
    if name == "arctan2" and k == 0:
        return np.where((values[1] < 0) & (np.abs(x) < error), np.nan, moved)
    if k or not np.iscomplexobj(x) or (name == "power" and not np.any(_fraction(values[1]))):
        return moved
    if name in ("arcsinh", "arctan"):
        x = 1j * x
    if name in ("sqrt", "log", "power", "angle", "log1p", "arccosh"):
        cut = np.real(x) < {"log1p": -1, "arccosh": 1}.get(name, 0)
    else:
        cut = (np.abs(x) > 1) & name.startswith("arc")
    return np.where(cut & (np.abs(np.imag(x)) <= error), np.nan, moved)  # either side of a branch cut


def _absorbs(name: str, value: Array, operands: list[_Tracked]) -> bool:
    """Whether an operand leaves no trace in 700 digits of the value, as in 1 + exp(-2000) or tanh(1000)."""
    if name in ("multiply", "divide", "power", "arctan2"):
        return False
    for k, x in enumerate(operands):
        slope = _SLOPES[name][k](value, *(y.value for y in operands)) if name in _SLOPES else 1
        trace = np.abs(slope * x.value) / np.abs(value)
        if np.any((np.abs(x.value) > x.error) & (trace < _Wide(Decimal("1e-700")))):
            return True
    return False


def _log_of_base(x: Array) -> Array:
    """A negative real base has a power only at a whole exponent, which rounding has left whole."""
    return np.log(x if np.iscomplexobj(x) else np.abs(x))


def _fraction(x: Array) -> Array:
    x = _narrow(x)
    return x - np.round(x)


_FADING = ("multiply", "divide", "power", "exp", "expit", "erfc", "ndtr", "logaddexp")
# Where a function has no value, although arithmetic gives it an infinite one.
_POLES: dict[str, Callable[[Array, Array], Array]] = {
    "divide": lambda x, y: y == 0,
    "power": lambda x, y: (x == 0) & (np.real(y) < 0),
    "log": lambda x, y: x == 0,
    "log1p": lambda x, y: x == -1,
    "arctanh": lambda x, y: x * x == 1,
}

# A bound on the derivative of f with respect to each operand, from f and the operands.
_SLOPES: dict[str, list[Callable[..., Array]]] = {
    "power": [lambda f, x, y: y * x ** (y - 1), lambda f, x, y: np.where(f == 0, 0, f * _log_of_base(x))],
    "sqrt": [lambda f, x: 0.5 / f],
    "log1p": [lambda f, x: 1 / (1 + x)],
    "logaddexp": [lambda f, x, y: np.exp(x - f), lambda f, x, y: np.exp(y - f)],
    "arctan2": [
        lambda f, y, x: np.cos(f) / (np.abs(x) + np.abs(y)) * 2,
        lambda f, y, x: 2 * np.sin(f) / (np.abs(x) + np.abs(y)),
    ],
    "exp": [lambda f, x: f],
    "expm1": [lambda f, x: f + 1],
    "expit": [lambda f, x: f * (1 - f)],
    "sin": [lambda f, x: np.sqrt(np.abs(1 - f * f))],
    "cos": [lambda f, x: np.sqrt(np.abs(1 - f * f))],
    "tan": [lambda f, x: 1 + f * f],
    "sinh": [lambda f, x: 1 + np.abs(f)],
    "cosh": [lambda f, x: np.sqrt(np.abs(f - 1)) * np.sqrt(np.abs(f + 1))],
    "tanh": [lambda f, x: 1 - f * f],
    "arctan": [lambda f, x: 1 / (1 + x * x)],
    "arctanh": [lambda f, x: 1 / ((1 - x) * (1 + x))],
    "arcsinh": [lambda f, x: 1 / np.cosh(f)],
    "ndtr": [lambda f, x: 0.4 * np.exp(-x * x / 2)],
    "erfcx": [
        lambda f, x: (
            np.abs(2 * x * f - 2 / np.sqrt(np.pi)) + 1e-13 * (1 + np.abs(x * f))
            if np.iscomplexobj(x)
            else 2 * f * np.where(x > 0, 1 / (1 + x), 1 - x)
        )
    ],
    **{name: [lambda f, x: 1.13 * np.exp(-x * x)] for name in ("erf", "erfc")},
    **{name: [lambda f, x: 1 / x] for name in ("log", "angle", "sign")},
    **{
        name: [lambda f, x: 1 / np.sqrt(np.abs(1 - x)) / np.sqrt(np.abs(1 + x))]
        for name in ("arcsin", "arccos", "arccosh")
    },
}
