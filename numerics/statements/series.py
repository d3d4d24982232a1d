"""Sums in float64. An endless one is faded out smoothly, and an integral stands for what was faded."""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from resolvent.numerics.errors import ConvergenceError
from resolvent.numerics.panels import column, gauss_rule
from resolvent.numerics.statements.functions import PRIMITIVES

# The terms at these indices, which run along a first axis.
Terms = Callable[[Any], Any]

CHUNK, MAX_TERMS = 2**16, 2e7
# The logarithms of the indices at which the integral is cut, over the index at which the fading ends.
_LOGARITHMS = np.array([*np.arange(0, 16, 0.5), *range(16, 40, 2), *range(40, 231, 10)])


def finite_sum(terms: Terms, low: Any, high: Any, batch: tuple[int, ...], chunk: int) -> tuple[Any, Any]:
    """The sum, and that of the moduli."""
    count = np.max(high - low) + 1
    if not count * prod(batch) <= MAX_TERMS:
        raise ConvergenceError("the sum has too many terms")
    total = mass = np.zeros(batch)
    stride = max(1, chunk // max(1, prod(batch)))
    for first in range(0, int(count), stride):
        k = low + column(np.arange(first, min(first + stride, count)), batch)
        found = np.where(k <= high, terms(k), 0)
        total, mass = total + found.sum(axis=0), mass + np.abs(found).sum(axis=0)
    return total, mass


def _kept(share: Any) -> Any:
    """A smooth step down, which is within 1e-17 of 1 before 0.2 and of 0 after 1."""
    return PRIMITIVES["erfc"].array((share - 0.6) * 15) / 2


def endless_sum(terms: Terms, low: Any, batch: tuple[int, ...], level: int) -> tuple[Any, Any]:
    """By Poisson's formula, faded terms sum to their integral if they are smooth, and to 0 if they swing."""
    count = 64 * 4**level

    def at(steps: Any) -> Any:
        return np.broadcast_to(terms(low + column(steps, batch)), (len(steps), *batch))

    def weighted(found: Any, weights: Any) -> Any:
        return found * column(weights, batch)

    near = at(k := np.arange(count + 0.0))
    late = near[count // 2 :]
    is_steady = (late.real * late.real[-1] >= 0).all(axis=0) & (late.imag * late.imag[-1] >= 0).all(axis=0)
    near = weighted(near, _kept(k / count))
    total, mass = near.sum(axis=0), np.abs(near).sum(axis=0)
    if not is_steady.all():
        far = np.abs(at(np.arange(8) + 1e12)).max(axis=0)
        if np.any(~is_steady & ~(far < np.abs(late).max(axis=0) / 2)):
            raise ConvergenceError("the terms of the sum do not die out")
    if is_steady.any():
        u, weights = gauss_rule(np.array([*np.linspace(-1.7, 0, 8)[:-1], *_LOGARITHMS]), 12 + 6 * level)
        x = count * np.exp(u)
        rest = np.where(is_steady, weighted(at(x), weights * x * (1 - _kept(x / count))), 0)
        total, mass = total + rest.sum(axis=0), mass + np.abs(rest).sum(axis=0)
        if np.any(np.abs(rest[u > 150]).sum(axis=0) > 1e-9 * mass):
            raise ConvergenceError("the sum converges too slowly, if at all")
    if not np.any(mass):
        raise ConvergenceError("no term of the sum was seen that is not 0")
    return total, mass
