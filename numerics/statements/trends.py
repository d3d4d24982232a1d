"""Where a formula is heading as one name nears a point. A trend can bear a limit out, and never refute it."""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import TYPE_CHECKING

from flint import arb, ctx, fmpq

from resolvent.numerics.errors import ConvergenceError, NoValueError
from resolvent.numerics.statements.functions import Ball, inexact
from resolvent.numerics.statements.nodes import Node
from resolvent.numerics.statements.slopes import widened

if TYPE_CHECKING:
    from resolvent.numerics.statements.evaluation import Evaluation

# Distances of about 2^-depth. A ball's exponent has no bound, so a logarithm can be followed very far.
_NEAR = (6, 12, 24, 48, 96, 192, 384)
_FAR = tuple(2**2**k for k in range(4, 12))
_WITH_MEANS = (2, 4, 6, 9, 13, 18, 24, 32)
MAX_BITS = 8192


def _values(
    evaluation: "Evaluation",
    body: Node,
    values: Mapping[str, Ball],
    name: str,
    point: Ball,
    side: int,
    follows: bool,
) -> Iterator[Ball]:
    """The values on the way to the point, for as long as they keep their digits."""
    has_means = "mean" in body.heads or (follows and evaluation.statement.has_means)
    is_whole = evaluation.statement.ranges[name].kind == "integer"
    is_far = not inexact(point).is_finite()

    def at(depth: int) -> Mapping[str, Ball]:
        # Not round, since sin(π/x) is constant on round numbers.
        large = (2**depth + depth % 7 if depth < 2**10 else arb((1, depth))) * fmpq(
            1 if is_whole else 1009, 1 if is_whole else 997
        )
        return {**values, name: -side * large if is_far else point + side / large}

    trail: list[tuple[int, list[Ball]]] = []

    def solved(depth: int) -> Mapping[str, Ball]:
        """Each unknown is followed as a power of the distance, in steps that lengthen."""
        if not trail:
            trail.append((0, [inexact(values[u]) for u in evaluation.statement.unknowns]))
        while True:
            (before, old), (last, new) = trail[max(0, len(trail) - 2)], trail[-1]
            ahead = min(depth, last + 1 + last // 4)
            share = fmpq(ahead - last, last - before) if last > before > 0 else 0
            guess = [
                b * abs(b / a) ** arb(share) if not a.contains(0) else b
                for a, b in zip(old, new, strict=True)
            ]
            found = evaluation.solved(at(ahead), guess)
            if ahead > last:
                trail.append((ahead, [inexact(found[u]) for u in evaluation.statement.unknowns]))
            if ahead == depth:
                return found

    bits = ctx.prec
    for depth in _WITH_MEANS if has_means else _NEAR[:5] if follows else (*_NEAR, *_FAR):
        bits = max(bits, 4 * depth + 128 if depth in _NEAR else 2 * depth.bit_length() + 128)
        while True:
            try:
                with ctx.workprec(bits):
                    value = inexact(evaluation(body, solved(depth) if follows else at(depth)))
                if value.rel_accuracy_bits() > (14 if has_means else 50) or value.rad() < (
                    1e-9 if has_means else 1e-30
                ):
                    yield value
                    break
            except NoValueError:
                break
            except ConvergenceError:
                pass
            if has_means or bits >= MAX_BITS or evaluation.work > evaluation.budget:
                return
            bits *= 4


def trend(
    evaluation: "Evaluation",
    body: Node,
    values: Mapping[str, Ball],
    name: str,
    point: Ball,
    side: int,
    follows: bool,
) -> Ball:
    """A ball for the limit, which may be ±inf. With `follows`, the unknowns move too."""
    found = list(_values(evaluation, body, values, name, point, side, follows))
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
