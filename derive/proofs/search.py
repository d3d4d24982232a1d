"""The search for a point at which a comparison of scalars fails."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product
from operator import attrgetter

import sympy as sp
from flint import ctx

from resolvent.derive.backends.balls.stages import Evaluation, written
from resolvent.derive.kernel.stages import Assignment, formulas, moving_stages
from resolvent.derive.language import records, work
from resolvent.derive.language.calls import COSTLY, Solved
from resolvent.derive.language.errors import WorkLimitError
from resolvent.derive.language.model import Point
from resolvent.derive.language.points import describe, pins_for, short
from resolvent.derive.language.substitution import settle
from resolvent.derive.language.sums import Lattice
from resolvent.derive.language.time_limit import work_limit
from resolvent.derive.proofs.conclusions import LEAST_POINTS, refutation, summary
from resolvent.derive.proofs.finding import Finding
from resolvent.derive.proofs.local_search import (
    across_integers,
    across_thresholds,
    complex_zero,
    exact_minimisers,
    golden_section,
    local_minima,
    neighbours,
    toward_the_edge,
)
from resolvent.derive.proofs.question import Question
from resolvent.derive.proofs.readings import Reading, is_moderate
from resolvent.derive.proofs.scan import scan
from resolvent.derive.proofs.special_points import decimal, rounded, to_12_places
from resolvent.derive.proofs.survey import Survey

_SIMPLE = tuple(map(sp.Rational, ("1", "2", "0", "-1", "0.5", "3", "-2", "0.1", "10", "-0.5")))
_CUT_SHORT = Finding("undecided", "The work ran out before the whole domain was seen. Raise --timeout.")


class Search(Survey):
    """Three searches. Each adds to the points already tried, and does at most `allowance` of work."""

    def __init__(self, question: Question, seed: int, pinned: Sequence[Point], scale: int = 1) -> None:
        super().__init__(question, seed, scale)
        self.pins = pins_for(question.parameters, [{n: sp.S(x) for n, x in pin.items()} for pin in pinned])
        # The factor on the allowances of the sweeps.
        self.slow = 5 if self.is_costly else 1
        if any(
            system.potential is not None and system.potential.has(Solved)
            for system in question.kernel.systems
        ):
            self.slow = 1  # Each point is a search of its own, so that even a few take long.
        self.doubt = ""

    def spot_check(self, allowance: float) -> Finding:
        """A few moderate points."""
        return self._run(allowance, lambda pin: self.sweep(self.candidates.drawn(32, pin, 1, 2), 6, 2), False)

    def check_edges(self, allowance: float) -> Finding:
        """Where a proof may not reach: the kinks, the closed ends, and each region of a limit's formulas."""
        return self._run(allowance, self._edges, False)

    def broad(self, allowance: float) -> Finding:
        """A few points of all magnitudes, where many questions share the work."""
        return self._run(allowance, self._wide, False)

    def thorough(self, allowance: float) -> Finding:
        """Every kind of candidate point, then local searches from the tightest ones."""
        return self._run(allowance, self._all, True)

    def _run(self, allowance: float, step: Callable[[Point], Finding | None], is_final: bool) -> Finding:
        self.deadline = work.done() + allowance
        for pin in self.pins:
            found = None
            if len(pin) < len(self.question.parameters):
                found = step(pin)
            elif self.candidates.admits(pin):
                self.read(pin)
                if is_final:
                    self.deepen(pin)
            if failures := self.having("fails"):
                return refutation(self.question, self.simplified(failures[0], pin))
            if found:
                return found if found.checkpoints else replace(found, checkpoints=self.checkpoints())
        return summary(self, any(self.pins), is_final)

    def bases(self, pin: Point) -> list[Point]:
        """The points read so far, from which to vary one parameter. Those that hold come first."""
        return [r.point for r in sorted(self.agreeing(pin), key=lambda r: r.status != "holds")]

    def _edges(self, pin: Point) -> None:
        kernel = self.question.kernel
        for base in self.bases(pin)[:1]:
            self.sweep(self.candidates.edges(base, pin), 0.3 * self.slow)
            if kernel.has_blocks or any(system.regulated for system in kernel.systems):
                self.sweep(self.candidates.drawn(8, pin, 1, 2), 0.5)
                self.sweep(self.candidates.drawn(24, pin, 3, 2), 1)

    def _wide(self, pin: Point) -> None:
        self.sweep(self.candidates.drawn(8 * self.scale, pin, 2, 2), 1)
        self.sweep(self.candidates.drawn(8 * self.scale, pin, 4, 2), 1)

    def _all(self, pin: Point) -> Finding | None:
        candidates, scale, slow, operator = self.candidates, self.scale, self.slow, self.question.operator
        self.sweep(candidates.drawn(32, pin, 1, 2), 6, LEAST_POINTS)
        bases = self.bases(pin)
        for base in bases[:1]:
            self.sweep(candidates.edges(base, pin), 0.3 * slow)
            self.sweep(candidates.extremes(base, pin, 6 if self.reader.has_quadrature else 18), 2 * slow)
            self.sweep(self.edge_of_roots(pin), 0.6 * slow)
            if self.left <= 0:
                return _CUT_SHORT
            self.sweep(candidates.plain(base, pin), 0.4 * slow)
            self.sweep(candidates.integers(base, pin), 0.4 * slow)
            self.sweep(candidates.common_zeros(base, pin) if operator != "=" else (), 1)
        if not self.is_costly:
            self.sweep((p for base in bases[:1] for p in self.scanned(base, pin)), 1)
            if self.left <= 0:
                return _CUT_SHORT
        self.sweep((p for base in bases[: 3 * scale] for p in candidates.special(base, pin)), 0.7 * slow)
        self.sweep(candidates.drawn(40 * scale, pin, 3, 6), 0.3 * slow)
        self.sweep(candidates.drawn(60 * scale, pin, 12), 0.3 * slow)
        if not self.is_costly:
            self.sweep(candidates.drawn(24 * scale, pin, 40), 0.15)
        far = (p for base in bases[:1] for p in candidates.far(base, {**self.solved_for(base), **pin}))
        self.sweep(far, 0.3 * slow)
        self.sweep(across_thresholds(self.agreeing(pin), self.probe), 1.5 * slow)
        if operator in ("<", "<="):
            self.sweep(self.descents(pin), 0.7 * slow)
        self.deepen(pin)
        if self.has_failed:
            return None
        for point, gap in candidates.on_jumps(bases[0], pin) if bases else ():
            is_level = abs(gap) < 1e-9
            if not {"=": is_level, "!=": not is_level, "<": gap.real > 1e-9}.get(operator, gap.real > -1e-9):
                return Finding("undecided", f"It seems to fail on the jump next to {describe(point)}.")
        if operator == "=":
            return None
        if operator == "!=" and (found := self.crossing(pin)):
            return found
        if touch := self.touching(pin) or self.touching_off_the_axis(pin):
            self.doubt = f"The sides meet, or nearly, at {describe(touch.point)}."
        return Finding("undecided", self.doubt) if self.doubt else None

    def solved_for(self, base: Point) -> Point:
        """The values of the parameters on which a root or a quadrature depends."""
        kernel = self.question.kernel
        means = sp.Tuple(*sp.Tuple(*formulas(kernel)).atoms(*COSTLY)).free_symbols
        return {
            p.name: base[p.name]
            for p in kernel.parameters
            if p.symbol in means
            or not all(isinstance(s, Assignment) for s in moving_stages(kernel, p.symbol))
        }

    def edge_of_roots(self, pin: Point) -> Iterator[Point]:
        """Points ever nearer the edge of the region that has a root, while the gap keeps closing."""
        real = [r for r in self.agreeing(pin) if all(v.is_Rational for v in r.point.values())]
        held, rootless = ([r for r in real if r.status == status] for status in ("holds", "undefined"))
        if not (self.question.kernel.systems and held and rootless) or self.question.operator == "=":
            return
        whole = {p.name for p in self.question.parameters if p.domain.kind == "integer"}
        outside = {**rootless[0].point, **{name: held[0].point[name] for name in whole}}
        # The doubt stays only if the work runs out on the way.
        gaps, doubt = [abs(held[0].gap)], self.doubt
        for reading in toward_the_edge(held[0], outside, self.probe):
            gaps.append(abs(reading.gap))
            if len(gaps) > 8 and gaps[-1] > 0.9 * gaps[-4]:
                break
            if gaps[-1] < 0.1 * gaps[0] and 0 not in self.question.stated.sides:
                self.doubt = f"The gap between the sides closes towards {describe(reading.point)}."
            yield reading.point
        self.doubt = doubt

    def scanned(self, base: Point, pin: Point) -> Iterator[Point]:
        for p in self.candidates.free(pin):
            hints, is_tight = scan(self.candidates, p, base, self.question.operator == "=")
            yield from filter(self.candidates.admits, hints)
            if is_tight and self.question.operator != "=":
                self.doubt = f"The gap between the sides keeps closing as {p.name} grows, and may close."

    def deepen(self, pin: Point) -> None:
        """Read again, at far higher precision, a few points at which the sides could not be told apart."""
        level = [r for r in self.agreeing(pin, "holds") if r.sides[0].overlaps(r.sides[1])]
        if self.reader.has_quadrature or self.has_failed or self.left <= 0:
            return
        with suppress(WorkLimitError), work_limit(min(self.left, 2 * self.scale)):
            for first in level[: 3 * self.scale]:
                if (deep := self.reader.read(first.point, deep=True)).status in ("holds", "fails"):
                    self.keep(deep)

    def touching(self, pin: Point) -> Reading | None:
        """A point at which the gap sinks towards 0 between points at which it does not."""
        free = {p.name: p.symbol for p in self.candidates.free(pin) if p.domain.kind == "real"}
        whole = [p.name for p in self.candidates.free(pin) if p.domain.kind == "integer"]
        held, ties = self.agreeing(pin, "holds"), self.agreeing(pin, "tied")
        for tie in sorted(ties, key=lambda r: max(map(abs, r.point.values()), default=0))[:4]:
            near = [self.probe({**tie.point, n: tie.point[n] + k}) for n in whole for k in (1, -1, 2, -2)]
            near += [r for name in free for r in neighbours(tie, name, self.probe)]
            if any(r and r.status == "holds" and abs(r.slack) > 1e-20 for r in near):
                return tie
        for bracket in local_minima(held, list(free))[: 3 * self.scale]:
            if self.left < 0:
                return bracket.bottom if self.question.operator != "<=" else None
            bottom, is_level = golden_section(bracket, self.probe)
            if bottom.status == "fails":
                return bottom
            if self.question.operator == "<=":
                continue
            # With more parameters, the least gap along one of them can be the error in another.
            around = neighbours(bottom, bracket.name, self.probe) if len(free) > 1 else []
            if is_level and not abs(bottom.gap) < 1e-8 * min((abs(r.gap) for r in around), default=0):
                continue
            others = {symbol: bottom.point[name] for name, symbol in free.items() if name != bracket.name}
            gap = settle(self.candidates.gap, others)
            exact = exact_minimisers(gap, free[bracket.name], bottom.point[bracket.name])
            for reading in [self.probe({**bottom.point, bracket.name: x}) for x in exact]:
                if reading and reading.status == "fails":
                    return reading
                if not reading or reading.status in ("outside", "undefined"):
                    break  # the claim leaves this point out
            else:
                return bottom
        return None

    def touching_off_the_axis(self, pin: Point) -> Reading | None:
        """A zero of the gap in a complex parameter. For <=, only a failure beside one counts."""
        held = [r for r in self.agreeing(pin, "holds") if is_moderate(r.point)]
        for name in (p.name for p in self.candidates.free(pin) if p.domain.is_complex):
            starts = sorted((r for r in held if not r.point[name].is_real), key=lambda r: abs(r.gap))
            for start in starts[: 3 * self.scale]:
                if self.left < 0:
                    self.doubt = _CUT_SHORT.evidence
                    return None
                near = complex_zero(start, name, self.probe)
                if self.has_failed:
                    return self.having("fails")[0]
                if near is None or self.question.operator == "<=":
                    continue
                # The zero may be a short decimal, and the claim may leave it out.
                plain = self.probe({**near.point, name: to_12_places(near.point[name])})
                is_inside = plain and plain.status not in ("outside", "undefined")
                if is_inside and not self.is_near_a_pole(near.point):
                    return near
        return None

    def descents(self, pin: Point) -> Iterator[Point]:
        """Compass searches on the slack, from the tightest moderate points and the tightest of all."""
        held = [r for r in self.agreeing(pin, "holds") if math.isfinite(r.gap)]
        moderate = [r for r in held if all(0.01 < abs(v) < 100 for v in r.point.values())]
        slack, gap = attrgetter("slack"), attrgetter("gap")
        for rank in range(3 * self.scale):
            for pool, measure in ((moderate, slack), (moderate, gap), (held, slack)):
                ranked = sorted((r for r in pool if r.slack > 1e-30), key=measure)
                for start in ranked[rank * rank :][:1]:
                    yield from self._descent(start, measure, pin)

    def _descent(self, best: Reading, measure: Callable[[Reading], float], pin: Point) -> Iterator[Point]:
        """The points of one compass search, and then short decimals near the best of them."""
        free = [p for p in self.candidates.free(pin) if not p.domain.is_complex]
        step = 0.5
        for _ in range(40):
            before = best
            for p, sign in product(free, (1, -1)):
                if not abs(x := float(best.point[p.name])) < 1e100:
                    continue
                x += sign * step * (abs(x) or 1)
                value = sp.Integer(round(x) + sign) if p.domain.kind == "integer" else decimal(x, 12)
                if point := self.candidates.repaired({**best.point, p.name: value}, pin):
                    yield point
                    if (trial := self.read(point)).status == "holds" and measure(trial) < measure(best):
                        best = trial
            step = step / 4 if best is before else min(1.5 * step, 0.9)
            if step < 1e-7:
                break
        for digits in (1, 2, 3, 5):
            near = {name: v if name in pin else rounded(v, digits) for name, v in best.point.items()}
            if self.candidates.admits(near):
                yield near

    def simplified(self, witness: Reading, pin: Point) -> Reading:
        end = work.done() + 2
        for name in [name for name in witness.point if name not in pin]:
            value = witness.point[name]
            simple = [*_SIMPLE, *([] if value.is_extended_real else [sp.I, 1 + sp.I, sp.I - 1, -sp.I])]
            for candidate in [*simple, *(rounded(value, digits) for digits in (1, 2, 3, 5, 8))]:
                if candidate == value or work.done() > end:
                    break
                if (trial := self.probe({**witness.point, name: candidate})) and trial.status == "fails":
                    witness = trial
                    break
        return witness

    def is_near_a_pole(self, point: Point) -> bool:
        """Whether a divisor all but vanishes, so that the claim may leave out the zero next to this point."""
        kernel = self.question.kernel
        given = [c for p in kernel.parameters for c in p.given]
        powers = sp.Tuple(*formulas(kernel), *given).atoms(sp.Pow)
        divisors = [power.base for power in powers if power.exp.is_negative]
        divisors += [c.lhs - c.rhs for c in given if c.rel_op == "!="]
        divisors += [margin for margin, relation in self.question.conditions if relation == "!="]
        for branch in Evaluation([kernel], point).branches(256):
            values = branch.values(0, 256)
            with ctx.workprec(256):
                balls = values.enclose([x for x in divisors if x.free_symbols <= set(values.balls)])
            if any(not abs(ball) > 1e-15 for ball in balls):
                return True
        return False

    def may_jump(self) -> bool:
        kernel = self.question.kernel
        whole = sp.Tuple(*formulas(kernel))
        has_ends = any(law.free_symbols for law in whole.atoms(Lattice))
        is_picked = any(system.select or system.given for system in kernel.systems)
        return has_ends or is_picked or bool(whole.has(*records.JUMPING, sp.Piecewise, Solved))

    def crossing(self, pin: Point) -> Finding | None:
        """For !=, a zero between two points at which the real difference has opposite signs."""
        real = [r for r in self.agreeing(pin, "holds") if all(side.imag.contains(0) for side in r.sides)]
        real = [r for r in real if all(v.is_Rational for v in r.point.values())]
        real.sort(key=lambda r: max((abs(v) for v in r.point.values()), default=0))
        below, above = ([r for r in real if sign * r.slack > 0][:3] for sign in (-1, 1))
        free = self.candidates.free(pin)
        if any(p.domain.kind == "integer" for p in free):
            if len(free) == 1:
                self.sweep(across_integers(real, free[0].name, self.probe), math.inf)
                if self.left > 0:
                    return None
            cause = "The sides come in both orders, and may meet at integers that were not tried."
            return Finding("undecided", cause) if below and above else None
        doubt = None
        for low, high in product(below, above):
            start = min(-low.gap, high.gap)
            for _ in range(120):
                point = {name: (v + high.point[name]) / 2 for name, v in low.point.items()}
                if self.left < 0:
                    return Finding("undecided", "The difference of the sides takes both signs.")
                if not (middle := self.probe(point)):
                    break
                if middle.status == "fails":
                    return refutation(self.question, middle)
                if middle.status != "holds" or not all(side.imag.contains(0) for side in middle.sides):
                    break
                low, high = (middle, high) if middle.slack < 0 else (low, middle)
            else:
                if high.gap - low.gap < 1e-20 * start:
                    evidence = f"The difference of the sides changes sign at {describe(low.point)}"
                    if self.may_jump():
                        doubt = Finding("undecided", f"{evidence}, where it may vanish or jump.")
                        continue
                    if self.is_near_a_pole(low.point):
                        continue
                    found = refutation(self.question, replace(low, slack=0.0))
                    at = {n: written(short(v, 30)) for n, v in low.point.items()}
                    pins = {name: written(value) for name, value in pin.items()}
                    evidence += ", with no jump or pole, so they are equal there."
                    return replace(found, evidence=evidence, counterexample=at, pins=pins)
        return doubt
