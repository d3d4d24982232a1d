"""Intervals that NumPy formulas accept, and that enclose the real values of a formula."""

from functools import reduce
from itertools import product
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from resolvent.derive.runtime.arrays import Value
from resolvent.derive.runtime.functions import _rule


class _Interval(NDArrayOperatorsMixin):
    """NaN where the formula is nowhere real. A truth value is [0, 0], [1, 1] or [0, 1]."""

    def __init__(self, low: Value, high: Value) -> None:
        self.low, self.high = low, high

    def __array_ufunc__(self, function: Any, method: str, *operands: Any, **options: Any) -> Any:
        name, x, y = function.__name__, _interval(operands[0]), _interval(operands[-1])
        if name in ("equal", "not_equal"):
            same = (x <= y) & (x >= y)
            return same if name == "equal" else np.logical_not(same)
        function = {"bitwise_and": np.minimum, "bitwise_or": np.maximum}.get(name, function)
        is_truth = name.startswith(("less", "greater", "bitwise", "logical"))
        ends = [[x.low, x.high], [y.low + 0.0, -(0.0 - y.high)]][: len(operands)]
        if not is_truth and (rule := _rule(function)).turns:
            ends[0] += rule.turns(x.low, x.high, *(end[0] for end in ends[1:]))
        corners = list(product(*ends))
        values = [1.0 * function(*corner) for corner in corners]
        if hasattr(function, "rule") and rule.lost:
            pairs = [(f, 1.2e-16 * rule.lost(f, *corner)) for f, corner in zip(values, corners, strict=True)]
            values = [f + side * np.nan_to_num(slack, posinf=0) for f, slack in pairs for side in (-1, 1)]
        low, high = reduce(np.fmin, values), reduce(np.fmax, values)
        if is_truth:
            return _Interval(low, high)
        unbounded = rule.crosses_pole(x.low, x.high) if rule.crosses_pole else _has_pole(name, x, y, low)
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


def _interval(x: Value) -> _Interval:
    return x if isinstance(x, _Interval) else _Interval(np.float64(1) * x, np.float64(1) * x)


def _has_pole(name: str, x: _Interval, y: _Interval, low: Value) -> Value:
    if name == "divide":
        return (y.low < 0) & (y.high > 0)
    if name == "power":
        return (x.low < 0) & (x.high >= 0) & (y.low < 0)
    return name == "multiply" and np.isnan(low) & (x.low + y.low < np.inf)
