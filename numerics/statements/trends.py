"""A limit estimated from values on the way to it. This can confirm a limit, and never refute one."""

from collections.abc import Callable, Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

from flint import arb, ctx, fmpq

from resolvent.numerics.errors import ConvergenceError, NoValueError
from resolvent.numerics.statements.functions import Ball, inexact
from resolvent.numerics.statements.slopes import widened

Values = Mapping[str, Ball]

# Distances of about 2^-depth. A ball's exponent has no bound, so a logarithm can be followed very far.
_NEAR = (6, 12, 24, 48, 96, 192, 384)
_FAR = tuple(2**2**k for k in range(4, 12))
_WITH_MEANS = (2, 4, 6, 9, 13, 18, 24, 32)
MAX_BITS = 8192


class Path(NamedTuple):
    """`name` tends to `point`, with the other names as in `values`."""

    formula: Callable[[Values], Ball]
    values: Values
    name: str
    point: Ball
    is_whole: bool
    has_means: bool
    # The unknowns that move with it, and a solver that finds them again from a guess.
    unknowns: tuple[str, ...]
    solve: Callable[[Values, list[Ball]], Values]
    is_out_of_work: Callable[[], bool]


def _values(path: Path, side: int) -> Iterator[Ball]:
    """The values on the way to the point, for as long as they keep their digits."""
    values, point, has_means = path.values, path.point, path.has_means
    is_far = not inexact(point).is_finite()

    def at(depth: int) -> Values:
        # Not round, since sin(π/x) is constant on round numbers.
        large = (2**depth + depth % 7 if depth < 2**10 else arb((1, depth))) * fmpq(
            997 if path.is_whole else 1009, 997
        )
        return {**values, path.name: -side * large if is_far else point + side / large}

    trail: list[tuple[int, list[Ball]]] = []

    def solved(depth: int) -> Values:
        """Each unknown is followed as a power of the distance, in steps that lengthen."""
        if not trail:
            trail.append((0, [inexact(values[u]) for u in path.unknowns]))
        while True:
            (before, old), (last, new) = trail[max(0, len(trail) - 2)], trail[-1]
            ahead = min(depth, last + 1 + last // 4)
            share = fmpq(ahead - last, last - before) if last > before > 0 else 0
            guess = [
                b * abs(b / a) ** arb(share) if not a.contains(0) else b
                for a, b in zip(old, new, strict=True)
            ]
            found = path.solve(at(ahead), guess)
            if ahead > last:
                trail.append((ahead, [inexact(found[u]) for u in path.unknowns]))
            if ahead == depth:
                return found

    bits, (least_bits, widest) = ctx.prec, (14, 1e-9) if has_means else (50, 1e-30)
    for depth in _WITH_MEANS if has_means else _NEAR[:5] if path.unknowns else (*_NEAR, *_FAR):
        bits = max(bits, 4 * depth + 128 if depth in _NEAR else 2 * depth.bit_length() + 128)
        while True:
            try:
                with ctx.workprec(bits):
                    value = inexact(path.formula(solved(depth) if path.unknowns else at(depth)))
                if value.rel_accuracy_bits() > least_bits or value.rad() < widest:
                    yield value
                    break
            except NoValueError:
                break
            except ConvergenceError:
                pass
            if has_means or bits >= MAX_BITS or path.is_out_of_work():
                return
            bits *= 4


def trend(path: Path, side: int) -> Ball:
    """A ball for the limit from above (side 1) or below (-1), which may be ±inf."""
    found = list(_values(path, side))
    if len(found) < 3:
        raise ConvergenceError("too few digits survive on the way to the limit")
    first, second, third = found[-3:]
    if (
        type(third) is arb
        and first * third > 0
        and all(abs(b) > 1.3 * abs(a) for a, b in pairwise(found[-3:]))
    ):
        return arb("inf") * third.sgn()
    if abs(third - second).lower() > abs(second - first).upper() / 2:
        raise ConvergenceError("the values on the way to the limit do not settle")
    # Rounding can spoil the last values, so the closest pair of the last few counts.
    estimates = [widened(b, 2 * abs(b - a).upper()) for a, b in pairwise(found[-4:])]
    return min((x for x in estimates if (x - third).contains(0)), key=lambda x: x.rad())
