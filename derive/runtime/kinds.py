"""Code that serves every kind of number alike: floats, pairs and decimals, with or without a bound."""

from collections.abc import Callable

import numpy as np

from resolvent.derive.runtime.arrays import Value
from resolvent.derive.runtime.pairs import _Pair, _pair
from resolvent.derive.runtime.tracked import _Tracked
from resolvent.derive.runtime.wide import _narrow, _Wide, _widen


def _each(function: Callable[[Value], Value], x: Value) -> Value:
    """Apply a function of plain arrays to every array that x is made of."""
    if isinstance(x, _Tracked):
        return _Tracked(_each(function, x.value), _each(function, x.error))
    if isinstance(x, _Wide):
        return _Wide(function(x.re), None if x.im is None else function(x.im))
    return x.each(function) if isinstance(x, _Pair) else function(np.asarray(x))


def _rows(x: Value, index: Value) -> Value:
    return _each(lambda part: part[index] if part.ndim else part, x)


def _per_point(x: Value, shape: tuple[int, ...]) -> Value:
    """With one value for each point, unless it has one for them all."""
    return _each(lambda part: np.broadcast_to(part, shape).ravel() if part.ndim else part, x)


def _bare(x: Value) -> Value:
    """Without its bound."""
    return x.value if isinstance(x, _Tracked) else x


def _rounded_value(x: Value) -> Value:
    return _narrow(x.value if isinstance(x, _Tracked) else x)


def _like(others: list[Value], x: Value) -> Value:
    """Floats, exactly, as the widest kind of number among the others."""
    kinds = {type(_bare(other)) for other in others}
    x = _widen(x) if _Wide in kinds else _pair(x) if _Pair in kinds else x
    return _Tracked(x) if any(isinstance(other, _Tracked) for other in others) else x
