"""Numbers that carry a running bound on their rounding error through NumPy formulas."""

from decimal import Decimal, Underflow, getcontext
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from resolvent.derive.runtime.arrays import Value
from resolvent.derive.runtime.functions import _rule
from resolvent.derive.runtime.pairs import _PAIR_ROUNDOFF, _nearest, _Pair
from resolvent.derive.runtime.wide import _narrow, _Wide, _widen


class _Tracked(NDArrayOperatorsMixin):
    """A float, _Pair or _Wide array with a bound on its absolute error, which is NaN if there is none.

    For a truth value, `error` marks where rounding could have changed it.
    """

    def __init__(self, value: Value, error: Value = 0.0) -> None:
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
            return _Tracked(value, np.logical_not((slack == 0) | (_size(x.value - y.value) > slack)))
        if name in ("negative", "positive", "absolute", "conjugate", "real", "imag"):
            rounded = name == "absolute" and np.iscomplexobj(x.value)
            return _Tracked(value, x.error + 2 * _roundoff(value) * _nearest(value) if rounded else x.error)
        if name in ("maximum", "minimum"):
            clear = _size(x.value - y.value) > x.error + y.error
            chosen = np.where(value == x.value, x.error, y.error)
            return _Tracked(value, np.where(clear, chosen, x.error + y.error))
        if name in ("sign", "heaviside") and not np.iscomplexobj(value):
            return _Tracked(value, np.where((x.error == 0) | (_size(x.value) > x.error), 0.0, 2.0))
        if isinstance(value, _Wide) and getcontext().prec > 700 and _absorbs(function, value, tracked):
            getcontext().flags[Underflow] = True  # the guard must not trust what follows without a bound
        if _is_wide(value) and (pole := _rule(function).pole):
            value = np.where(pole(*(operand.value for operand in tracked)), np.nan, value)
        error = _rounding_error(function, value, tracked)
        if _is_wide(value) and not np.iscomplexobj(value):
            error = _beyond_decimals(function, value, error, tracked)
        return _Tracked(value, error)

    def __array_function__(self, function: Any, types: Any, operands: Any, options: Any) -> Any:
        if function is np.where:
            (truth,), (x, y) = _track(operands[0]), _track(*operands[1:])
            error = np.where(truth.value, x.error, y.error)
            if np.any(truth.error):
                error = np.where(truth.error, x.error + y.error + _size(x.value - y.value), error)
            return _Tracked(np.where(truth.value, x.value, y.value), error)
        if function in (np.shape, np.iscomplexobj):
            return function(self.value)
        return self.__array_ufunc__(function, "__call__", *operands)


def _is_wide(x: Value) -> bool:
    return isinstance(getattr(x, "value", x), _Wide)


def _track(*operands: Value) -> list[_Tracked]:
    """The operands as _Tracked of one type. Plain numbers are exact, unless float64 cannot hold them."""
    wide = _Wide in [type(getattr(x, "value", x)) for x in operands]
    tracked = []
    for x in operands:
        if isinstance(x, int) and not wide:
            is_long = abs(x) > 2**53
            x = _Tracked(np.float64(Decimal(x) if is_long else x), float(is_long and Decimal(abs(x)) / 2**53))
        x = x if isinstance(x, _Tracked) else _Tracked(x)
        tracked.append(_Tracked(_widen(x.value), _widen(x.error)) if wide else x)
    return tracked


def _size(x: Value) -> Value:
    """|x|, as the kind of number that bounds its error: for pairs that is float64."""
    return np.abs(x.hi if isinstance(x, _Pair) else x)


def _roundoff(like: Value) -> Value:
    """The relative error of one rounding."""
    if isinstance(like, _Wide):
        return _Wide(Decimal(10) ** (1 - getcontext().prec))
    return _PAIR_ROUNDOFF if isinstance(like, _Pair) else 2.0**-53


def _rounding_error(function: Any, value: Value, operands: list[_Tracked]) -> Value:
    """What an operation inherits from its operands, and what it adds."""
    name, size = function.__name__, _size(value)
    x, y = operands[0], operands[-1]
    if name in ("add", "subtract"):
        return x.error + y.error + _roundoff(value) * size
    roundings: Value = 3 if np.iscomplexobj(value) else 1
    if name == "multiply":
        error = (_size(x.value) + x.error) * y.error + _size(y.value) * x.error
    elif name == "divide":
        error = (x.error + size * y.error) / np.maximum(_size(y.value) - y.error, 0)
    else:
        error = sum(_inherited(function, value, operands, k) for k in range(len(operands)))
        rule = _rule(function)
        roundings *= rule.roundings
        if rule.lost:
            error = error + _roundoff(value) * _nearest(rule.lost(value, *(z.value for z in operands)))
    error = error + roundings * _roundoff(value) * size
    small, least = (1e-290, 1e-321) if isinstance(value, _Pair) else (1e-300, 2e-323)
    if not isinstance(value, _Wide) and np.count_nonzero(tiny := size < small):
        # Underflow loses up to the smallest number. Only an operand that is exactly 0 rules it out.
        exact = (x.value == 0) & (x.error == 0) | (y.value == 0) & (y.error == 0) & (name != "logaddexp")
        error = error + np.where(tiny & np.logical_not(exact | (name == "log")), least, 0)
    return error


def _beyond_decimals(function: Any, value: Value, error: Value, operands: list[_Tracked]) -> Value:
    """The error where even decimals overflow. An infinity with no error is a number too large to matter."""
    if np.all((np.abs(value) < np.inf) & (value != 0) & np.isfinite(error)):
        return error
    name, rule = function.__name__, _rule(function)
    large, least = _Wide(Decimal("1e1000000000000")), _Wide(Decimal("1e-100000000000000"))
    overflows, is_sure = np.abs(value) == np.inf, np.isfinite(value) | (np.abs(value) == np.inf)
    for k, x in enumerate(operands):
        size = np.abs(x.value)
        margin = np.minimum(size, np.abs(size - 1)) if name == "power" and k == 0 else size
        is_clear = (2 * x.error < margin) & (size * (1000 if name == "power" and k else large) > 1)
        is_moderate = (size + x.error < large) & (is_clear | (name in ("add", "subtract")))
        overflows = overflows | (size == np.inf)
        is_sure = is_sure & np.where(size == np.inf, x.error == 0, is_moderate)
    if rule.compresses:
        is_sure = np.False_
    bound = np.where(np.isfinite(value), least + _roundoff(value) * np.abs(value), 0)
    # Only an operand that is 0 makes a product or a power exactly 0.
    fades = (value == 0) & (operands[0].value != 0) & (operands[-1].value != 0) & rule.fades
    return np.where(overflows, np.where(is_sure, bound, np.nan), np.where(fades, error + least, error))


def _inherited(function: Any, value: Value, operands: list[_Tracked], k: int) -> Value:
    """How far the error of operand k can move the value."""
    name, rule, values = function.__name__, _rule(function), [x.value for x in operands]
    x, error = values[k], operands[k].error
    moved: Value = 0.0
    if np.count_nonzero(inexact := error != 0):
        power = np.maximum(_size(values[1]), 1) if name == "power" and k == 0 else 1
        # Some slopes hardly change when pairs are rounded, which saves their arithmetic.
        is_tame = name in ("sqrt", "log") or (name == "power" and not k and np.all(power < 99))
        slope = rule.slopes[k](*(_nearest(y) if is_tame else y for y in (value, *values)))
        moved = np.where(inexact, _size(slope) * error, 0)
        # First order is no guide to a large error, so there the function is tried at both ends.
        if np.count_nonzero(large := 1e6 * error * power > np.minimum(_size(x), 1)):
            for end in (x - error, x + error):
                moved = moved + np.where(
                    large, _size(function(*values[:k], end, *values[k + 1 :]) - value), 0
                )
    if name == "power" and k == 1:  # the sign of (-1)**n is lost with the last digit of n
        return np.where((np.real(values[0]) < 0) & (4 * error > 1), np.nan, moved)
    if name == "arctan2" and k == 0:
        return np.where((values[1] < 0) & (np.abs(x) < error), np.nan, moved)
    if k or not (rule.cut and np.iscomplexobj(x)) or (name == "power" and not np.any(_fraction(values[1]))):
        return moved
    return np.where(rule.cut(x) <= error, np.nan, moved)  # either side of a branch cut


def _absorbs(function: Any, value: Value, operands: list[_Tracked]) -> bool:
    """Whether an operand leaves no trace in 700 digits of the value, as in 1 + exp(-2000) or tanh(1000)."""
    if function.__name__ == "divide":  # So it is with a divisor that is only rounding, which may give 0/0.
        return bool(np.any((operands[1].value != 0) & (np.abs(operands[1].value) <= operands[1].error)))
    if function.__name__ in ("multiply", "power", "arctan2"):
        return False
    for k, x in enumerate(operands):
        slope = _rule(function).slopes[k](value, *(y.value for y in operands))
        trace = np.abs(slope * x.value) / np.abs(value)
        if np.any((np.abs(x.value) > x.error) & (trace < _Wide(Decimal("1e-700")))):
            return True
    return False


def _fraction(x: Value) -> Value:
    x = _narrow(x)
    return x - np.round(x)
