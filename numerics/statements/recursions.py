"""A recursion run as written. Balls would swell at every step, so a second, displaced run gives the error."""

from collections.abc import Callable, Sequence
from random import Random

from flint import fmpq

from resolvent.numerics.statements.functions import Ball, inexact
from resolvent.numerics.statements.slopes import widened


def _radius(x: Ball) -> Ball:
    return inexact(x).rad() if type(x) is not fmpq else fmpq(0)


def _displaced(states: Sequence[Ball], signs: Sequence[float]) -> list[Ball]:
    """Each state moved by that multiple of its radius, and made exact."""
    return [
        x if type(x) is fmpq else (x.mid() + k * x.rad()).mid() for x, k in zip(states, signs, strict=True)
    ]


def last_states(step: Callable[[Sequence[Ball]], list[Ball]], states: list[Ball], count: int) -> list[Ball]:
    rng, other, has_moved = Random(0), states, False
    signs = [rng.choice((1, -1)) * rng.uniform(1, 2) for _ in states]
    for _ in range(count):
        before, is_exact = _displaced(states, [0] * len(states)), other is states
        is_exact &= all(_radius(x) == 0 for x in states)
        states = step(before)
        other = states if is_exact else step(_displaced(other, signs))
        is_still = all(abs(inexact(x - y)).contains(0) for x, y in zip(states, before, strict=True))
        # It has come to rest. One that never moved may be about to leave a repelling point.
        if is_still and (has_moved or (is_exact and all(_radius(x) == 0 for x in states))):
            return [_between(x, y, count) for x, y in zip(states, other, strict=True)]
        has_moved = not is_still
    return [_between(x, y, 1) for x, y in zip(states, other, strict=True)]


def _between(x: Ball, other: Ball, drifts: int) -> Ball:
    return x if x is other and _radius(x) == 0 else widened(x, 4 * abs(x - other) + drifts * _radius(x))
