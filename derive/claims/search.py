"""The search for a point at which a comparison of scalars fails."""

import math
import re
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import sympy as sp

from resolvent.derive import records
from resolvent.derive.claims.finding import Finding
from resolvent.derive.claims.landmarks import Landmarks, decimal, rounded
from resolvent.derive.claims.question import Question
from resolvent.derive.claims.readings import Reader, Reading
from resolvent.derive.claims.valleys import across_thresholds, exact_floors, floor_of, rim, valleys
from resolvent.derive.errors import TimeLimitError
from resolvent.derive.kernel import formulas
from resolvent.derive.model import Point
from resolvent.derive.points import describe, digits_of
from resolvent.derive.precise.stages import written
from resolvent.derive.precise.values import settle
from resolvent.time_limit import time_limit

_SIMPLE = tuple(map(sp.Rational, ("1", "2", "0", "-1", "0.5", "3", "-2", "0.1", "10", "-0.5")))
# Fewer points than this confirm nothing, unless the domain has no more.
LEAST_POINTS = 4


def typed(value: sp.Expr) -> str:
    """A decimal, to 30 digits if it does not end."""
    text = written(value)
    if "/" in text or not all(part.is_Rational or part.is_infinite for part in value.as_real_imag()):
        real, imag = (sp.Rational(str(part.evalf(30))) for part in value.as_real_imag())
        return written(real + sp.I * imag)
    return text


def _pin(value: sp.Expr) -> str:
    return re.sub(r"\bE\b", "exp(1)", written(value))


class _Search:
    def __init__(self, question: Question, seed: int, scale: int, deadline: float) -> None:
        self.question, self.scale, self.deadline = question, scale, deadline
        self.reader, self.landmarks = Reader(question), Landmarks(question, seed)
        self.is_costly = self.reader.has_quadrature or self.reader.has_system
        self.readings: dict[tuple[sp.Expr, ...], Reading] = {}

    def read(self, point: Point) -> Reading:
        key = tuple(point[p.name] for p in self.question.parameters)
        if key not in self.readings:
            left = self.deadline - time.monotonic()
            patience = max(1, self.scale) * (3 if self.is_costly else 1) if self.having("holds") else left / 2
            try:
                with time_limit(max(0.05, min(left, patience if point else left)), "One point"):
                    self.readings[key] = self.reader.read(point)
            except TimeLimitError:
                self.readings[key] = Reading(point, "unknown", cause="The evaluation ran out of time.")
        return self.readings[key]

    def probe(self, point: Point) -> Reading | None:
        return self.read(point) if self.landmarks.repaired(point, point) else None

    def having(self, status: str) -> list[Reading]:
        return [reading for reading in self.readings.values() if reading.status == status]

    def sweep(self, points: Iterable[Point], seconds: float, enough: float = math.inf) -> None:
        """Read points until one fails. The seconds are CPU time, so that load does not thin the search."""
        end = time.process_time() + seconds * max(1, self.scale)
        left = self.deadline - time.monotonic()
        if self.having("fails") or left <= 0:
            return
        with suppress(TimeLimitError), time_limit(left, "The search"):
            for point in points:
                status = self.read(point).status
                enough -= status == "holds"
                if status == "fails" or enough <= 0 or time.process_time() > end:
                    return

    def explore(self, pin: Point) -> None:
        marks, scale, slow = self.landmarks, self.scale, 5 if self.is_costly else 1
        if all(p.name in pin for p in self.question.parameters):
            self.sweep([] if marks.repaired(pin, pin) is None else [pin], math.inf)
            return
        self.sweep(marks.drawn(32, pin, 1, 2), 6, LEAST_POINTS + 2 if scale else 2)
        if not scale:
            return
        bases = [r.point for r in self.readings.values() if all(r.point[n] == v for n, v in pin.items())]
        bases.sort(key=lambda point: self.read(point).status != "holds")
        for base in bases[:1]:
            self.sweep(marks.plain(base, pin), 0.4 * slow)
        self.sweep((p for base in bases[: 3 * scale] for p in marks.special(base, pin)), 0.7 * slow)
        self.sweep(marks.drawn(40 * scale, pin, 3, 6), 0.3 * slow)
        self.sweep(marks.drawn(60 * scale, pin, 12), 0.3 * slow)
        if not self.is_costly:
            self.sweep(marks.drawn(24 * scale, pin, 40), 0.15)
            self.sweep((p for base in bases[:1] for p in marks.far(base, pin)), 0.3)
        self.sweep(across_thresholds(self.agreeing(pin), self.probe), 1.5 * slow)
        if self.question.operator in ("<", "<="):
            self.sweep(self.descents(pin), 0.7 * slow)

    def agreeing(self, pin: Point) -> list[Reading]:
        return [r for r in self.readings.values() if all(r.point[n] == v for n, v in pin.items())]

    def deepen(self, pin: Point) -> None:
        """Read again, at far higher precision, a few points at which the sides could not be told apart."""
        level = [r for r in self.agreeing(pin) if r.status == "holds" and r.sides[0].overlaps(r.sides[1])]
        left = min(self.deadline - time.monotonic(), 2 * self.scale)
        if self.reader.has_quadrature or self.having("fails") or left <= 0:
            return
        with suppress(TimeLimitError), time_limit(left, "The deep reading"):
            for first in level[: 3 * self.scale]:
                if (deep := self.reader.read(first.point, deep=True)).status in ("holds", "fails"):
                    self.readings[tuple(first.point[p.name] for p in self.question.parameters)] = deep

    def touching(self, pin: Point) -> Reading | None:
        """A point at which the gap sinks towards 0 between points at which it does not."""
        free = {
            p.name: p.symbol
            for p in self.question.parameters
            if p.name not in pin and not p.domain.is_complex and p.domain.kind != "integer"
        }
        readings = self.agreeing(pin)
        ties = [r for r in readings if r.status == "tied"]
        for tie in sorted(ties, key=lambda r: max(map(abs, r.point.values()), default=0))[:4]:
            if any(abs(r.slack) > 1e-20 for name in free for r in rim(tie, name, self.probe)):
                return tie
        for valley in valleys([r for r in readings if r.status == "holds"], list(free))[: 3 * self.scale]:
            if time.monotonic() > self.deadline:
                return valley.bottom if self.question.operator != "<=" else None
            bottom, is_level = floor_of(valley, self.probe)
            if bottom.status == "fails":
                return bottom
            if self.question.operator == "<=":
                continue
            # With more parameters, the floor along one of them can be the error in another.
            around = [abs(r.gap) for r in rim(bottom, valley.name, self.probe)] if len(free) > 1 else []
            if is_level and not abs(bottom.gap) < 1e-8 * min(around, default=0):
                continue
            others = {symbol: bottom.point[name] for name, symbol in free.items() if name != valley.name}
            gap = settle(self.landmarks.gap, others)
            exact = exact_floors(gap, free[valley.name], bottom.point[valley.name])
            for reading in [self.probe({**bottom.point, valley.name: x}) for x in exact]:
                if reading and reading.status == "fails":
                    return reading
                if not reading or reading.status in ("outside", "undefined"):
                    break  # the claim leaves this point out
            else:
                return bottom
        return None

    def descents(self, pin: Point) -> Iterator[Point]:
        """Compass searches on the slack, from the tightest moderate points and the tightest of all."""
        held = [r for r in self.having("holds") if math.isfinite(r.gap)]
        held = [r for r in held if all(r.point[n] == v for n, v in pin.items())]
        moderate = [r for r in held if all(0.01 < abs(v) < 100 for v in r.point.values())]
        free = [p for p in self.question.parameters if p.name not in pin and not p.domain.is_complex]
        for rank in range(3 * self.scale):
            for pool, measure in ((moderate, "slack"), (moderate, "gap"), (held, "slack")):
                ranked = sorted((r for r in pool if r.slack > 1e-30), key=lambda r: getattr(r, measure))
                for best in ranked[rank * rank :][:1]:
                    step = 0.5
                    for _ in range(40):
                        before = best
                        for p, sign in ((p, sign) for p in free for sign in (1, -1)):
                            x = float(best.point[p.name])
                            if not abs(x) < 1e100:
                                continue
                            x += sign * step * (abs(x) or 1)
                            value = (
                                sp.Integer(round(x) + sign) if p.domain.kind == "integer" else decimal(x, 12)
                            )
                            if point := self.landmarks.repaired({**best.point, p.name: value}, pin):
                                yield point
                                trial = self.read(point)
                                if trial.status == "holds" and getattr(trial, measure) < getattr(
                                    best, measure
                                ):
                                    best = trial
                        step = step / 4 if best is before else min(1.5 * step, 0.9)
                        if step < 1e-7:
                            break
                    yield from self.roundings(best.point, pin)

    def roundings(self, point: Point, pin: Point) -> Iterator[Point]:
        for digits in (1, 2, 3, 5):
            short = {name: v if name in pin else rounded(v, digits) for name, v in point.items()}
            if found := self.landmarks.repaired(short, short):
                yield found

    def simplified(self, witness: Reading, pin: Point) -> Reading:
        end = min(self.deadline, time.monotonic() + 2)
        for name in [name for name in witness.point if name not in pin]:
            value = witness.point[name]
            simple = [*_SIMPLE, *([] if value.is_extended_real else [sp.I, 1 + sp.I, sp.I - 1, -sp.I])]
            for candidate in [*simple, *(rounded(value, digits) for digits in (1, 2, 3, 5, 8))]:
                if candidate == value or time.monotonic() > end:
                    break
                point = {**witness.point, name: candidate}
                if self.landmarks.repaired(point, point) and (trial := self.read(point)).status == "fails":
                    witness = trial
                    break
        return witness

    def refuted(self, witness: Reading) -> Finding:
        lhs, rhs = witness.texts()[:: -1 if self.question.is_swapped else 1]
        at = {name: typed(value) for name, value in witness.point.items()}
        pins = {name: _pin(value) for name, value in witness.point.items()}
        where = "At " + ", ".join(f"{n} = {v}" for n, v in pins.items()) + " the" if at else "The"
        how = (
            "Ball arithmetic certifies this."
            if witness.certified
            else "Two working precisions agree on this."
        )
        told = (
            f"sides are exactly equal, with the value {lhs}."
            if witness.is_equal
            else f"left side is {lhs} and the right side is {rhs}. {how}"
        )
        return Finding("refuted", f"{where} {told}", counterexample=at, sides=(lhs, rhs), pins=pins)

    def crossing(self, pin: Point) -> Finding | None:
        """For !=, a zero between two points at which the real difference has opposite signs."""
        real = [r for r in self.having("holds") if all(side.imag.contains(0) for side in r.sides)]
        real = [r for r in real if all(v.is_Rational for v in r.point.values())]
        real.sort(key=lambda r: max((abs(v) for v in r.point.values()), default=0))
        if any(p.domain.kind == "integer" and p.name not in pin for p in self.question.parameters):
            return None
        below, above = ([r for r in real if sign * r.slack > 0][:3] for sign in (-1, 1))
        doubt = None
        for low, high in ((a, b) for a in below for b in above):
            start = min(-low.gap, high.gap)
            for _ in range(120):
                point = {name: (v + high.point[name]) / 2 for name, v in low.point.items()}
                if time.monotonic() > self.deadline:
                    return Finding("undecided", "The difference of the sides takes both signs.")
                if not self.landmarks.repaired(point, point):
                    break
                if (middle := self.read(point)).status == "fails":
                    return self.refuted(middle)
                if middle.status != "holds" or not all(side.imag.contains(0) for side in middle.sides):
                    break
                low, high = (middle, high) if middle.slack < 0 else (low, middle)
            else:
                if high.gap - low.gap < 1e-20 * start:
                    evidence = f"The difference of the sides changes sign at {describe(low.point)}"
                    if sp.Tuple(*formulas(self.question.kernel)).has(*records.JUMPING, sp.Piecewise):
                        doubt = Finding("undecided", f"{evidence}, where it may vanish or jump.")
                        continue
                    found = self.refuted(replace(low, slack=0.0))
                    at = {n: written(sp.Rational(str(v.evalf(30)))) for n, v in low.point.items()}
                    pins = {name: written(value) for name, value in pin.items()}
                    evidence += ", with no jump or pole, so they are equal there."
                    return replace(found, evidence=evidence, counterexample=at, pins=pins)
        return doubt

    def summary(self, is_pinned: bool) -> Finding:
        held, counts = self.having("holds"), Counter(r.status for r in self.readings.values())
        failed = self.having("unknown") + self.having("tied") + self.having("undefined")
        if not held and not failed:
            if time.monotonic() >= self.deadline:
                return Finding("undecided", "The time ran out before any point was evaluated.")
            which = "agrees with the pinned values and meets" if is_pinned else "meets"
            return Finding("undecided", f"No point was found that {which} the claim's conditions.")
        for tie in self.having("tied"):
            if all(v == 0 or 0.1 <= abs(v) <= 4 for v in tie.point.values()):
                where = f" at {describe(tie.point)}" if tie.point else ""
                return Finding(
                    "undecided", f"The sides agree to {tie.digits} digits{where}, and may be equal."
                )
        is_thin = (failed and len(held) < LEAST_POINTS) or counts["unknown"] > len(held)
        if not held or (self.scale and is_thin):
            cause = (
                f"It could be evaluated at {len(held)} of {len(held) + len(failed)} points. {failed[0].cause}"
            )
            return Finding("undecided", cause)
        if self.scale and len(held) < LEAST_POINTS and time.monotonic() >= self.deadline and held[0].point:
            return Finding("undecided", f"The time ran out with only {len(held)} of the points evaluated.")
        first = held[0]
        if not first.point and self.question.operator != "=" and first.certified:
            lhs, rhs = first.texts()[:: -1 if self.question.is_swapped else 1]
            if not first.sides[0].overlaps(first.sides[1]):
                return Finding("proved", f"The sides are {lhs} and {rhs}, in disjoint certified balls.")
        digits = sorted(r.digits for r in held)
        typical = digits[len(digits) // 2]
        is_level = all(r.sides[0].overlaps(r.sides[1]) for r in held)
        if self.scale and is_level and digits[-1] < digits_of(self.question.stated.sides) + 3:
            return Finding(
                "undecided",
                f"The sides agree to {typical} digits, too few to see every constant in the claim.",
            )
        evidence = (
            "The sides agree to" if self.question.operator == "=" else "It holds, with the sides known to"
        )
        evidence += f" {typical} digits" + f" ({digits[0]} at worst)" * (digits[0] < 0.8 * typical)
        evidence += f"{',' * (self.question.operator != '=')} at {len(held)} point{'s' * (len(held) > 1)}."
        if counts["undefined"]:
            evidence += f" It is undefined at {counts['undefined']} more."
        if unsettled := counts["unknown"] + counts["tied"]:
            evidence += f" Another {unsettled} could not be settled."
        if not all(r.certified for r in held):
            evidence += " Some error bounds are estimates."
        return Finding("confirmed", evidence)


def search(question: Question, seed: int, pinned: Sequence[Point], scale: int, deadline: float) -> Finding:
    """Scale 0 is a look at a few moderate points, 1 the full search, and more a longer one."""
    state = _Search(question, seed, scale, deadline)
    names = [p.name for p in question.parameters]
    pins = [{name: sp.S(pin[name]) for name in names if name in pin} for pin in pinned] or [{}]
    for pin in {tuple(pin.items()): pin for pin in pins}.values():
        state.explore(pin)
        touch = None
        if scale and question.operator in ("=", "<="):
            state.deepen(pin)
        is_open = question.operator == "!=" and scale and len(pin) < len(names) and not state.having("fails")
        if is_open and (found := state.crossing(pin)):
            return found
        if scale and question.operator != "=" and not state.having("fails"):
            touch = state.touching(pin)
        if failures := state.having("fails"):
            return state.refuted(state.simplified(failures[0], pin))
        if touch:
            return Finding("undecided", f"The sides meet, or nearly, at {describe(touch.point)}.")
    return state.summary(any(pins))
