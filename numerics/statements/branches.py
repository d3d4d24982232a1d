"""Roots that the second route finds by itself: from many starts, or down from i∞."""

from collections.abc import Iterator, Mapping
from random import Random

from flint import acb, arb, ctx
from mpmath import mp

from resolvent.numerics.errors import ConvergenceError, NoValueError
from resolvent.numerics.roots import Residuals, Vector, continue_from_infinity, polish
from resolvent.numerics.statements.evaluation import Evaluation, Values
from resolvent.numerics.statements.functions import Ball, inexact
from resolvent.numerics.statements.nodes import Node
from resolvent.numerics.statements.quadratures import from_mp, to_mp
from resolvent.numerics.statements.solving import FLOAT_ROOT_BITS, in_mpmath

STARTS = 30


def is_inside(evaluation: Evaluation, name: str, values: Values) -> bool:
    """Whether the value may lie in its domain. One that cannot be told from an open end does not."""
    span, x = evaluation.statement.ranges[name], inexact(values[name])
    if span.kind in ("upper", "complex"):
        return span.kind == "complex" or bool(x.imag > 0)
    room = evaluation.room(name, {**values, name: x.real})
    ends = ((room[1], span.high_closed), (room[-1], span.low_closed))
    return bool(x.imag.contains(0)) and all(not far < 0 if closed else far > 0 for far, closed in ends)


def _residuals(evaluation: Evaluation, values: Values) -> Residuals:
    names = evaluation.statement.unknowns
    return in_mpmath(lambda x: evaluation.residuals({**values, **dict(zip(names, x, strict=True))}))


def searched(
    evaluation: Evaluation, values: Values, starts: Mapping[str, Node], rng: Random
) -> Iterator[list[Ball]]:
    """Rough roots in the domains, with repeats: from the author's starts, and else from random ones."""
    names, residuals = evaluation.statement.unknowns, _residuals(evaluation, values)

    def start(name: str) -> Ball:
        span, size = evaluation.statement.ranges[name], arb(rng.gauss(0, 3)).exp()
        if name in starts:
            return evaluation(starts[name], values)
        if span.kind in ("upper", "complex"):
            return size * acb(rng.random() * (1 if span.kind == "upper" else 2)).exp_pi_i()
        low, high = (inexact(evaluation(end, values)) for end in (span.low, span.high))
        if not low.is_finite():
            return high - size if high.is_finite() else rng.choice((-1, 1)) * size
        return low + (high - low) / (1 + size) if high.is_finite() else low + size

    def admissible(x: Vector) -> bool:
        there = {**values, **dict(zip(names, map(from_mp, x), strict=True))}
        return all(is_inside(evaluation, name, there) for name in names)

    for _ in range(STARTS):
        try:
            with mp.workprec(FLOAT_ROOT_BITS):
                root = polish(residuals, [to_mp(start(name)) for name in names], admissible, 30)
        except (ConvergenceError, NoValueError):
            if evaluation.work > evaluation.budget:
                return
        else:
            yield [from_mp(x) for x in root]


def descended(evaluation: Evaluation, values: Values, z: str) -> list[Ball]:
    """The root that decays like -c/z at i∞, followed down to z."""
    with mp.workprec(FLOAT_ROOT_BITS if evaluation.statement.has_means else min(ctx.prec, 64)):
        sizes = [abs(to_mp(x)) for x in values.values() if x != 0]
        height = 100 * mp.fprod(1 + max(x, min(1 / x, 100)) for x in sizes)
        root = continue_from_infinity(
            lambda w, x: _residuals(evaluation, {**values, z: from_mp(w)})(x),
            len(evaluation.statement.unknowns),
            to_mp(acb(values[z])),
            height,
        )
    return [from_mp(x) for x in root]
