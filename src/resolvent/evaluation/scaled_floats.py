"""A formula in double-double numbers that carry their own exponent, for when a step overflows float64."""

from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from resolvent.derive.runtime.pairs import _PAIR_LOG2, _pair
from resolvent.numerics.statements.arrays import Arrays
from resolvent.numerics.statements.nodes import Node

# Functions that are level far out, and steps whose value 0 is no underflow.
_LEVEL = ("tanh", "atan", "erf", "sign", "heaviside")
_EXACT = (*_LEVEL, "max", "relation", "piecewise")


class _Scaled(NamedTuple):
    """mantissa·2^exponent. The mantissa is NaN where the number is unknown."""

    mantissa: Any
    exponent: Any

    def plain(self, less: Any = 0) -> Any:
        """The number over 2^less, as a pair."""
        shift = np.fmin(np.fmax(self.exponent - less, -3000), 3000).astype(np.intc)
        return self.mantissa.each(lambda word: np.ldexp(word, shift))


def _scaled(value: Any, exponent: Any = 0.0) -> _Scaled:
    head, shift = np.frexp(_pair(value).hi)
    mantissa = _pair(value).each(lambda word: np.ldexp(word, -shift))
    return _Scaled(mantissa, np.where(head == 0, -1e30, exponent + shift))


def _add(x: _Scaled, y: _Scaled) -> _Scaled:
    top = np.maximum(x.exponent, y.exponent)
    return _scaled(x.plain(top) + y.plain(top), top)


def _exp(x: Any) -> _Scaled:
    n = np.rint(x.hi / np.log(2))
    value = np.exp(np.where(x.hi < 1e9, x - n * _PAIR_LOG2, np.nan))
    return _scaled(np.where(x.hi < -1e15, 0, value), n)


def _step(node: Node, parts: list[_Scaled]) -> _Scaled:
    x, name = parts[0], node.data if node.head == "call" else node.head
    match name:
        case "add":
            return reduce(_add, parts)
        case "mul":
            return reduce(lambda a, b: _scaled(a.mantissa * b.mantissa, a.exponent + b.exponent), parts)
        case "inverse":
            return _scaled(1 / x.mantissa, -x.exponent)
        case "abs":
            return _Scaled(abs(x.mantissa), x.exponent)
        case "power":
            power: Any = np.where(abs(parts[1].plain()) < 500, parts[1].plain(), np.nan)
            whole = np.floor((exponent := power * x.exponent).hi)
            rest = 2 ** (exponent - whole) if np.any(exponent != whole) else 1
            return _scaled(np.where(x.mantissa == 0, 0.0**power.hi, x.mantissa**power * rest), whole)
        case "exp":
            return _exp(x.plain())
        case "log":
            shift = np.where(abs(x.exponent) < 900, 0, x.exponent)
            return _scaled(np.log(x.plain(shift)) + shift * _PAIR_LOG2)
        case "cosh" | "sinh" | "sech":
            # With s = exp(-|x|), 2·cosh = (1 + s²)/s and 2·|sinh| = (1 - s²)/s.
            small, size = _exp(-abs(x.plain())), abs(x.plain())
            top = -np.expm1(-2 * size) * np.sign(x.mantissa) if name == "sinh" else 1 + small.plain() ** 2
            if name == "sech":
                return _scaled(small.mantissa / top, small.exponent + 1)
            return _scaled(top / small.mantissa, -small.exponent - 1)
    # Any other step is taken in float64, and is trusted where nothing on either side of it is out of range.
    value = Arrays().operation(node)(*(part.plain().hi for part in parts)) * 1.0
    is_known = np.isfinite(value) & (np.imag(value) == 0) & ((name in _EXACT) | (abs(value) > 1e-300))
    for part in parts:
        is_known &= (part.mantissa == 0) | (part.exponent > -1000) & (
            (part.exponent < 1000) | (name in _LEVEL)
        )
    return _scaled(np.where(is_known, np.real(value), np.nan))


@np.errstate(all="ignore")
def without_overflow(formula: Node, x: NDArray[np.float64]) -> NDArray[np.float64]:
    """The values of a real formula in x, or NaN where any step is out of reach."""
    known: dict[Node, _Scaled] = {}

    def value(node: Node) -> _Scaled:
        if node not in known:
            parts = [value(part) for part in node.parts]
            known[node] = _step(node, parts) if parts else _scaled(Arrays().formula(node)({"x": x}))
        return known[node]

    return np.asarray(value(formula).plain().hi + 0 * sum(part.mantissa.hi for part in known.values()))
