"""A derivative by differences, from each side apart, so that a kink shows."""

from collections.abc import Callable, Sequence
from functools import cache
from math import factorial, prod

from flint import acb, arb, fmpq, fmpq_mat

from resolvent.numerics.errors import ConvergenceError, NoValueError
from resolvent.numerics.statements.functions import Ball, inexact


@cache
def _weights(nodes: tuple[int, ...]) -> fmpq_mat:
    """Row k gives the k-th Taylor coefficient at 0 of the polynomial through these nodes."""
    return fmpq_mat([[x**k for k in range(len(nodes))] for x in nodes]).inv()


def widened(value: Ball, error: Ball) -> Ball:
    radius = arb(0, abs(inexact(error)).upper())
    return value + acb(radius, radius) if type(value) is acb else inexact(value) + radius


def extrapolated(known: Sequence[tuple[Ball, Ball]], x: Ball) -> Ball:
    """The middle of the value at x of the polynomial through these points."""
    terms = (y * prod((x - b) / (a - b) for b, _ in known if b is not a) for a, y in known)
    return inexact(sum(terms)).mid()


def _estimate(f: Callable[[int], Ball], nodes: tuple[int, ...], order: int, fewer: int) -> Ball:
    """Its error is taken from the estimate without the last `fewer` nodes."""

    def through(nodes: tuple[int, ...]) -> Ball:
        return sum((_weights(nodes)[order, i] * f(k) for i, k in enumerate(nodes)), fmpq(0))

    best = through(nodes)
    return widened(best, 8 * (best - through(nodes[:-fewer])))


def derivative(
    f: Callable[[Ball], Ball], x: Ball, order: int, step: fmpq, spare: int, sides: Sequence[int]
) -> Ball:
    """The derivative, from `order + spare` steps to each side on which f has values."""
    reach, values = order + spare, {0: f(x)}
    for side in sides:
        try:
            values |= {side * k: f(x + side * k * step) for k in range(1, reach + 1)}
        except NoValueError:
            continue
    one_sided = [tuple(range(0, side * (reach + 1), side)) for side in sides if side in values]
    if not one_sided:
        raise ConvergenceError("there is no value on either side of the point")
    for k in range(1, order + 1):
        found = [_estimate(values.__getitem__, nodes, k, 1) for nodes in one_sided]
        first, last = found[0], found[-1]
        if abs(first - last).lower() > 1000 * (first.rad() + last.rad()):
            raise NoValueError("the derivatives from the two sides differ")
    best = acb(first).union(acb(last)) if acb in (type(first), type(last)) else first.union(last)
    # A slope that cannot be told from 0 is smooth too, if its error is just that of the values.
    noise = max(inexact(value).rad() for value in values.values())
    if len(found) == 2 and best.rad() < (best.abs_upper() / 100).max(1000 * noise):
        central = _estimate(values.__getitem__, tuple(sorted(values, key=abs)), order, 2)
        if (
            central.rad() < best.rad()
            and acb(central).overlaps(acb(first))
            and acb(central).overlaps(acb(last))
        ):
            best = central
    return best * factorial(order) / step**order
