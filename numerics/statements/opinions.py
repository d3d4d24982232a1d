"""What the second route makes of some formulas at a point, with more effort until that is clear."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from flint import acb, arb

from resolvent.numerics.errors import ConvergenceError, NoValueError, UnsupportedError
from resolvent.numerics.statements.branches import Solver
from resolvent.numerics.statements.evaluation import LEVELS, Statement, is_infinite
from resolvent.numerics.statements.functions import Ball, inexact
from resolvent.numerics.statements.nodes import Node

# Agreement counts from this relative accuracy on.
SHARP = 1e-5
# An estimate contradicts only from this many of its radii away.
FAR = 1000


@dataclass(frozen=True)
class Look:
    """One level's values, or else why it has none."""

    values: tuple[Ball, ...] = ()
    is_estimate: bool = True
    has_trend: bool = False
    is_undefined: bool = False
    cause: str = ""


@dataclass(frozen=True)
class Opinion:
    status: Literal["agrees", "disagrees", "undefined", "unsettled"]
    values: tuple[Ball, ...] = ()
    cause: str = ""


def _needs_root(formula: Node) -> bool:
    """A `subs` finds its own."""
    if "subs" not in formula.heads:
        return "unknown" in formula.heads
    return any(map(_needs_root, formula.parts[formula.head == "subs" :]))


class SecondRoute:
    """`budget` is the work for all its looks together. `digits` are those of the statement's constants."""

    def __init__(self, statement: Statement, budget: float, digits: int = 0) -> None:
        self.statement, self.budget, self.digits = statement, budget, digits

    def looks(
        self,
        formulas: Sequence[Node],
        point: Callable[[], Mapping[str, Ball]],
        root: Mapping[str, Ball],
        first: int = 0,
    ) -> Iterator[Look]:
        """`point` gives the parameters at the current precision, and `root` picks the root to solve for."""
        for level in range(first, LEVELS):
            evaluation = Solver(self.statement, level, self.budget, self.digits)
            try:
                with evaluation.precision():
                    values = {**point(), **root}
                    if any(map(_needs_root, formulas)):
                        values = dict(evaluation.tested(values))
                    found = tuple(evaluation(formula, values) for formula in formulas)
                look = Look(found, evaluation.is_estimate, evaluation.has_trend)
            except UnsupportedError as error:
                yield Look(cause=str(error))
                return
            except (NoValueError, ConvergenceError) as error:
                is_undefined = isinstance(error, NoValueError)
                look = Look((), evaluation.is_estimate, evaluation.has_trend, is_undefined, str(error))
            self.budget -= evaluation.work
            yield look
            if self.budget <= 0 or (look.has_trend and level):
                return


def _agrees(value: Ball, claimed: Ball, resolution: Ball | None) -> bool:
    value = inexact(value)
    if not (value.is_finite() and claimed.is_finite()):
        return is_infinite(value) and bool(value == claimed.real)
    allowed = SHARP * (claimed.abs_upper() if not claimed.contains(0) else arb(1) / 100)
    if resolution is not None:
        allowed = allowed.min(resolution)
    return bool(value.rad() <= allowed and abs(value - claimed).lower() <= 10 * value.rad())


def _contradicts(value: Ball, before: Ball, claimed: Ball) -> bool:
    value, before = inexact(value), inexact(before)
    if not (value.is_finite() and claimed.is_finite()):
        return not _agrees(value, claimed, None)
    return bool(abs(value - claimed).lower() > FAR * (value.rad() + abs(value.mid() - before.mid()).upper()))


def settled(looks: Iterator[Look]) -> Iterator[tuple[Look, Look | None]]:
    """Each look with the one that bears it out: itself if nothing is estimated, else the one before."""
    before = None
    for look in looks:
        is_alike = before and (before.is_undefined, bool(before.values)) == (
            look.is_undefined,
            bool(look.values),
        )
        yield look, None if look.has_trend else look if not look.is_estimate else before if is_alike else None
        before = look


def opinion(looks: Iterator[Look], claimed: Sequence[acb], resolution: Ball | None = None) -> Opinion:
    """Whether the values are the claimed ones. Agreement needs radii below `resolution`, if that is given."""
    last = Opinion("unsettled")
    for look, support in settled(looks):
        if look.is_undefined and support:
            return Opinion("undefined", cause=look.cause)
        if not look.values:
            last = Opinion("unsettled", last.values, look.cause)
        elif all(_agrees(*pair, resolution) for pair in zip(look.values, claimed, strict=True)):
            return Opinion("agrees", look.values)
        elif support and any(map(_contradicts, look.values, support.values, claimed)):
            return Opinion("disagrees", look.values)
        elif all(_agrees(*pair, None) for pair in zip(look.values, claimed, strict=True)):
            last = Opinion(
                "unsettled", look.values, "it agrees on each side, but is too coarse to see their gap"
            )
        else:
            cause = (
                "its trend has not reached that limit" if look.has_trend else "its error is too large to tell"
            )
            last = Opinion("unsettled", look.values, cause)
    return last
