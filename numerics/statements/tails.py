"""Arithmetic on arrays for the far tails, where float64 overflows, underflows or rounds to 1."""

from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from resolvent.numerics.statements.functions import PRIMITIVES
from resolvent.numerics.statements.nodes import Node


class Tail(NamedTuple):
    """The number level + factor·exp(exponent). With the level apart, 1 - erf(x) keeps its digits."""

    level: Any
    factor: Any = 0.0
    exponent: Any = 0.0


def _gathered(level: Any, *terms: tuple[Any, Any], add: Callable[..., Any] = lambda *x: sum(x)) -> Tail:
    exponents = [np.where(factor == 0, -np.inf, exponent) for factor, exponent in terms]
    top = reduce(np.maximum, exponents)
    top = np.where(top == -np.inf, 0.0, top)
    return Tail(level, add(*(t[0] * np.exp(e - top) for t, e in zip(terms, exponents, strict=True))), top)


def _whole(x: Tail) -> tuple[Any, Any]:
    """Its sign, and the logarithm of its size."""
    _, factor, exponent = _gathered(0.0, (x.level, 0.0), x[1:])
    return np.sign(factor), np.log(np.abs(factor)) + exponent


def plain(x: Any) -> Any:
    if not isinstance(x, Tail):
        return x
    return x.level + np.where(x.factor == 0, 0.0, x.factor * np.exp(x.exponent))


def _times(x: Tail, y: Tail) -> Tail:
    return _gathered(
        x.level * y.level,
        (x.level * y.factor, y.exponent),
        (y.level * x.factor, x.exponent),
        (x.factor * y.factor, x.exponent + y.exponent),
    )


def _power(x: Tail, power: Any) -> Tail:
    sign, size = _whole(x)
    return Tail(0.0, sign**power, np.where(sign == 0, 0.0, size * power))


def _log(x: Tail) -> Any:
    sign, size = _whole(x)
    return size + np.emath.log(np.where(sign < 0, -1.0, 1.0))


def _erfc(x: Any) -> Tail:
    return Tail(2.0 * (x < 0), np.where(x < 0, -1, 1) * PRIMITIVES["erfcx"].array(np.abs(x)), -x * x)


def _sigmoid(x: Any) -> Tail:
    return Tail(1.0 * (x > 0), np.where(x > 0, -1, 1) / (1 + np.exp(-np.abs(x))), -np.abs(x))


def _affine(shift: float, scale: float, x: Tail) -> Tail:
    return Tail(shift + scale * x.level, scale * x.factor, x.exponent)


def _gamma(x: Any) -> Tail:
    large = x > 100
    size = PRIMITIVES["loggamma"].array(np.where(large, x, 1.0))
    return Tail(0.0, np.where(large, 1.0, PRIMITIVES["Gamma"].array(x)), size)


def _softplus(x: Any) -> Tail:
    small = np.exp(-np.abs(x))
    return Tail(np.maximum(x, 0), np.where(small > 1e-17, np.log1p(small) / small, 1.0), -np.abs(x))


# Of a real array.
_FUNCTIONS: dict[str, Callable[[Any], Tail]] = {
    "exp": lambda x: Tail(0.0, 1.0, x),
    "expm1": lambda x: Tail(np.where(np.abs(x) > 1, -1.0, np.expm1(x)), 1.0 * (np.abs(x) > 1), x),
    "cosh": lambda x: Tail(0.0, (1 + np.exp(-2 * np.abs(x))) / 2, np.abs(x)),
    "sinh": lambda x: Tail(0.0, -np.sign(x) * np.expm1(-2 * np.abs(x)) / 2, np.abs(x)),
    "sech": lambda x: Tail(0.0, 2 / (1 + np.exp(-2 * np.abs(x))), -np.abs(x)),
    "tanh": lambda x: _affine(-1, 2, _sigmoid(2 * x)),
    "sigmoid": _sigmoid,
    "softplus": _softplus,
    "erfc": _erfc,
    "erf": lambda x: _affine(1, -1, _erfc(x)),
    "Gamma": _gamma,
}


def has_tails(node: Node) -> bool:
    return node.data in _FUNCTIONS if node.head == "call" else _is_exponential(node)


def _is_exponential(node: Node) -> bool:
    return node.head == "power" and node.parts[1].head != "number"


def applied(node: Node, operation: Callable[..., Any], operands: list[Any]) -> Any:
    """The node's value. `operation` is its form in float64, which serves where nothing here does."""
    is_real = not any(np.iscomplexobj(part) for x in operands for part in (x if type(x) is Tail else [x]))
    if is_real and node.head == "call" and node.data in _FUNCTIONS:
        return _FUNCTIONS[node.data](plain(operands[0]))
    if is_real and (Tail in map(type, operands) or _is_exponential(node)):
        first, *_ = tails = [x if type(x) is Tail else Tail(x) for x in operands]
        match node.head:
            case "add":
                return _gathered(sum(x.level for x in tails), *(x[1:] for x in tails), add=operation)
            case "mul":
                return reduce(_times, tails)
            case "inverse":
                return _power(first, -1.0)
            case "power" if node.parts[1].head == "number" and node.parts[1].data in range(2, 5):
                return reduce(_times, [first] * int(node.parts[1].data))
            case "power":
                return _power(first, plain(operands[1]))
            case "call" if node.data in ("log", "log1p"):
                return _log(_affine(node.data == "log1p", 1, first))
    return operation(*map(plain, operands))
