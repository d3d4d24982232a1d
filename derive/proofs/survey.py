"""The readings of a question that have been taken so far, within a budget of work."""

import math
from collections.abc import Iterable
from contextlib import suppress

import sympy as sp

from resolvent.derive.language import work
from resolvent.derive.language.errors import WorkLimitError
from resolvent.derive.language.model import Point
from resolvent.derive.language.time_limit import work_limit
from resolvent.derive.proofs.finding import Checkpoint
from resolvent.derive.proofs.question import Question
from resolvent.derive.proofs.readings import Reader, Reading, is_moderate
from resolvent.derive.proofs.special_points import Candidates

# What drawing and keeping a point takes, besides its evaluation.
POINT_WORK = 7e-4
# How many points with values go to the second route.
CHECKPOINTS = 10
# After this many points of which the formulas say nothing, little more is spent on finding a witness.
MOST_UNDERIVED = 5


class Survey:
    """`scale` multiplies the work of each step. `deadline` is a value of `work.done`."""

    def __init__(self, question: Question, seed: int, scale: int = 1) -> None:
        self.question, self.scale, self.deadline = question, scale, math.inf
        self.reader, self.candidates = Reader(question), Candidates(question, seed)
        self.is_costly = self.reader.has_quadrature or bool(question.kernel.systems)
        self.readings: dict[tuple[sp.Expr, ...], Reading] = {}
        self.has_failed = False

    @property
    def left(self) -> float:
        return self.deadline - work.done()

    def key(self, point: Point) -> tuple[sp.Expr, ...]:
        return tuple(point[p.name] for p in self.question.parameters)

    def keep(self, reading: Reading) -> Reading:
        self.readings[self.key(reading.point)] = reading
        self.has_failed |= reading.status == "fails"
        is_last = reading.status == "underived" and len(self.having("underived")) == MOST_UNDERIVED
        if is_last and self.is_costly:
            self.deadline = min(self.deadline, work.done() + 0.5 * self.scale)
        return reading

    def read(self, point: Point) -> Reading:
        if reading := self.readings.get(self.key(point)):
            return reading
        work.spend(POINT_WORK)
        is_first = not any(r.status == "holds" for r in self.readings.values())
        patience = 20 if is_first else 3 if self.is_costly else 1
        try:
            with work_limit(patience * self.scale):
                reading = self.reader.read(point)
        except WorkLimitError:
            reading = Reading(point, "blurred", cause="The evaluation takes too much work.")
        return self.keep(reading)

    def probe(self, point: Point) -> Reading | None:
        return self.read(point) if self.candidates.admits(point) else None

    def having(self, *statuses: str) -> list[Reading]:
        return [reading for reading in self.readings.values() if reading.status in statuses]

    def agreeing(self, pin: Point, *statuses: str) -> list[Reading]:
        """The readings at the pinned values, of these statuses or else of any."""
        readings = self.having(*statuses) if statuses else self.readings.values()
        return [r for r in readings if all(r.point[n] == v for n, v in pin.items())]

    def sweep(self, points: Iterable[Point], allowance: float, enough: float = math.inf) -> None:
        """Read points until one fails, or `enough` hold."""
        end = work.done() + allowance * self.scale
        if self.has_failed or self.left <= 0:
            return
        with suppress(WorkLimitError), work_limit(self.left):
            for point in points:
                enough -= self.read(point).status == "holds"
                if self.has_failed or enough <= 0 or work.done() > min(end, self.deadline):
                    return

    def _varied(self, readings: Iterable[Reading]) -> list[Reading]:
        """The first reading on each kink and the first on each side of it, among the moderate ones."""
        seen: set[object] = set()
        chosen: list[Reading] = []
        for reading in (r for r in readings if is_moderate(r.point, 1e4) or self.candidates.at_end(r.point)):
            signs = {None, *enumerate((*self.candidates.sides(reading.point), *reading.switches))}
            if len(chosen) < CHECKPOINTS and not signs <= seen:
                seen |= signs
                chosen.append(reading)
        return chosen

    def checkpoints(self, is_proved: bool = False) -> tuple[Checkpoint, ...]:
        """The points for the second route. After a proof, only those outside its formulas are open."""
        held = self.having("holds")
        chosen = self._varied(held) or held[:1]
        if is_proved:
            chosen += self.having("underived")
        else:
            chosen += [r for r in self.having("tied") if is_moderate(r.point)][:1]
            chosen += [r for r in self.readings.values() if r.is_open]
            undefined = self.having("undefined")
            chosen += {id(r): r for r in (*self._varied(undefined), *undefined)}.values()
        return tuple(r.checkpoint(self.question) for r in chosen)
