"""Positivity on a bounded box, by bisection in ball arithmetic."""

from collections import deque

import sympy as sp
from flint import acb, arb, ctx

from resolvent.derive.backends.balls.evaluation import compile_balls, to_ball
from resolvent.derive.language.arithmetic import union
from resolvent.derive.language.errors import InputError, PrecisionError
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.records import KINKED
from resolvent.derive.language.rigour import rigour
from resolvent.derive.language.traces import MeanTrace
from resolvent.derive.proofs.sign_rules import Region


def _is_real(ball: acb) -> bool:
    return bool(ball.is_finite() and ball.imag.is_zero())


def boxes_needed(e: sp.Expr, region: Region) -> int | None:
    """How many boxes it took to certify e > 0 on the closure of the region, if that succeeded."""
    xs = sorted(e.free_symbols, key=str)
    ends = [(region[x].low, region[x].high) for x in xs]
    if len(xs) > 4 or any(end.is_infinite or end.free_symbols for pair in ends for end in pair):
        return None
    # A ball would be that of one covariance.
    if sp.Tuple(e, *ends).has(MeanTrace):
        return None
    facts = [f for f, _ in region.facts if f.free_symbols <= set(xs) and not f.has(MeanTrace)]
    try:
        with ctx.workprec(128), rigour() as record:
            box = [(to_ball(low).real.lower(), to_ball(high).real.upper()) for low, high in ends]
            count = _bisect(e, xs, facts, box)
    except (InputError, PrecisionError):
        return None
    return count if record.certified else None


def _bisect(
    e: sp.Expr, xs: list[sp.Symbol], facts: list[sp.Expr], whole: list[tuple[arb, arb]]
) -> int | None:
    values = compile_balls([e, *facts], xs)
    slopes = None if e.has(*KINKED, Expectation) else compile_balls([e.diff(x) for x in xs], xs)
    pending = deque([(whole, 0)])
    for count in range(1, 200 if e.has(Expectation) else 6000):
        box, level = pending.pop()
        balls = [acb(union(*side)) for side in box]
        value, *margins = values(balls)
        settled = (_is_real(value) and value.real > 0) or any(_is_real(m) and m.real < 0 for m in margins)
        if not settled:
            centre = [ball.mid() for ball in balls]
            middle, *margins = values(centre)
            if not xs or level > 45 * len(xs) or (not middle.real > 0 and all(m.real >= 0 for m in margins)):
                return None
            if slopes and _is_real(value):
                # The mean-value form: its excess width is quadratic in the box's.
                mean = sum(
                    (s * (b - c) for s, b, c in zip(slopes(balls), balls, centre, strict=True)), middle
                )
                settled = _is_real(mean) and mean.real > 0
        if not settled:
            i = level % len(xs)
            low, high = box[i]
            cut = ((low + high) / 2).mid()
            pending += [([*box[:i], half, *box[i + 1 :]], level + 1) for half in ((low, cut), (cut, high))]
        if not pending:
            return count
    return None
