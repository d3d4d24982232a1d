"""Intervals that NumPy formulas accept, and that enclose the real values of a formula."""

from functools import reduce
from itertools import product
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from resolvent.derive.runtime.arrays import Array


class _Interval(NDArrayOperatorsMixin):
    """NaN where the formula is nowhere real. A truth value is [0, 0], [1, 1] or [0, 1]."""

    def __init__(self, low: Array, high: Array) -> None:
        self.low, self.high = low, high

    def __array_ufunc__(self, function: Any, method: str, *operands: Any, **options: Any) -> Any:
        name, x, y = function.__name__, _interval(operands[0]), _interval(operands[-1])
        if name in ("equal", "not_equal"):
            same = (x <= y) & (x >= y)
            return same if name == "equal" else np.logical_not(same)
        function = {"bitwise_and": np.minimum, "bitwise_or": np.maximum}.get(name, function)
        corners = product(_turning_points(name, x), *[(y.low + 0.0, -(0.0 - y.high))] * (len(operands) - 1))
        values = [1.0 * function(*corner) for corner in corners]
        low, high = reduce(np.fmin, values), reduce(np.fmax, values)
        if name.startswith(("less", "greater", "bitwise", "logical")):
            return _Interval(low, high)
        unbounded = _has_pole(name, x, y, values) | np.isnan(low) & (name == "multiply") & (
            x.low + y.low < np.inf
        )
        low, high = np.minimum(low, 1.79e308), np.maximum(high, -1.79e308)
        return _Interval(
            np.where(unbounded, -np.inf, low - 4e-16 * np.abs(low)),
            np.where(unbounded, np.inf, high + 4e-16 * np.abs(high)),
        )

    def __array_function__(self, function: Any, types: Any, operands: Any, options: Any) -> Any:
        """Only np.where."""
        truth, x, y = map(_interval, operands)
        yes, no = np.where(truth.high > 0, 0, np.nan), np.where(truth.low < 1, 0, np.nan)
        return _Interval(np.fmin(x.low + yes, y.low + no), np.fmax(x.high + yes, y.high + no))


def _interval(x: Array) -> _Interval:
    return x if isinstance(x, _Interval) else _Interval(np.float64(1) * x, np.float64(1) * x)


def _turning_points(name: str, x: _Interval) -> list[Array]:
    """Between these the function is monotone, or nowhere real."""
    low, high, turns = x.low, x.high, list[Array]()
    if name in ("absolute", "cosh", "power", "sqrt", "log"):
        turns = [0.0]
    elif name in ("arcsin", "arccos", "arccosh", "arctanh", "log1p"):
        turns = [-1.0, 1.0]
    elif name in ("sin", "cos"):
        wide, phase = high - low > 7, np.pi / 2 * (name == "sin")
        low, high = np.where(wide, 0, low), np.where(wide, 7, high)
        first = np.ceil((low - phase) / np.pi) * np.pi + phase
        turns = [first, first + np.pi]
    return [low, high, *(np.clip(turn, low, high) for turn in turns)]


def _has_pole(name: str, x: _Interval, y: _Interval, values: list[Array]) -> Array:
    if name == "divide":
        return (y.low < 0) & (y.high > 0)
    if name == "power":
        return (x.low < 0) & (x.high >= 0) & (y.low < 0)
    return name == "tan" and (x.high - x.low > 3) | (values[0] > values[1])
