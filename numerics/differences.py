"""Derivatives by central differences, good to about mpmath's working precision.

The function is called at a higher precision and must honour it, so differences can be nested, and can
go through a quadrature or a root that is solved again at every node.
"""

from collections.abc import Callable, Sequence
from itertools import product
from math import comb, prod
from typing import Any

from mpmath import mp

Scalar = Callable[[Sequence[Any]], Any]


def derivative(f: Scalar, point: Sequence[Any], orders: Sequence[int]) -> Any:
    """The mixed partial derivative of `f` at `point`, of order orders[i] in its i-th argument."""
    # A relative step h errs by h², and each order cancels as many bits as 1/h has.
    bits = mp.prec // 2 + 4
    exponents = [(mp.mag(x) if x else 0) - bits for x in point]
    with mp.extraprec(8 + sum(order * max(bits, -e) for order, e in zip(orders, exponents, strict=True))):
        total = mp.zero
        for node in product(*(range(order + 1) for order in orders)):
            axes = list(zip(point, orders, node, exponents, strict=True))
            weight = prod((-1) ** k * comb(order, k) for _, order, k, _ in axes)
            total += weight * f([x + mp.ldexp(order - 2 * k, e - 1) for x, order, k, e in axes])
        return total * mp.ldexp(1, -sum(order * e for order, e in zip(orders, exponents, strict=True)))


def gradient(f: Scalar, point: Sequence[Any]) -> list[Any]:
    axes = range(len(point))
    return [derivative(f, point, [int(i == j) for j in axes]) for i in axes]
