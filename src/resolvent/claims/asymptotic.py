"""The verdict on a comparison with limits or a remainder.

The limits are derived at one point, and hold in a region round it, where the claim becomes one about scalars.
The rest of the domain is then covered likewise. Where that fails, more points are read one by one.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import sympy as sp

from resolvent.claims.covariances import for_every_covariance
from resolvent.claims.effort import Effort
from resolvent.claims.pointwise_limits import Seen, Trials
from resolvent.claims.scalar import decide_question, needed
from resolvent.derive.backends.systems.uniqueness import proof_of_uniqueness
from resolvent.derive.calculus.asymptotics.signs import Need
from resolvent.derive.kernel.stages import formulas
from resolvent.derive.language import records, work
from resolvent.derive.language.claims import Link, plainly
from resolvent.derive.language.model import Model, Point
from resolvent.derive.language.points import describe, digits_of, short
from resolvent.derive.language.printing import text
from resolvent.derive.language.steps import Step
from resolvent.derive.proofs import equalities, inequalities
from resolvent.derive.proofs.closed_part import loosened
from resolvent.derive.proofs.conclusions import LEAST_POINTS, pinned, typed
from resolvent.derive.proofs.finding import Finding
from resolvent.derive.proofs.readings import is_moderate
from resolvent.derive.proofs.search import Search

MAX_REGIONS = 12
# Fewer than this confirm nothing, unless no other point is left to try.
FEWEST_PATHS = 12


def _where(region: Sequence[Need]) -> str:
    """The region in words, with `x != 0 and x >= 0` as `x > 0`."""
    apart = {sign * need.formula for need in region if need.relation == "!=" for sign in (1, -1)}
    needs = [Need(f, ">") if relation == ">=" and f in apart else Need(f, relation) for f, relation in region]
    signed = {sign * need.formula for need in needs if need.relation == ">" for sign in (1, -1)}
    told = [plainly(need.shown()) for need in needs if need.relation != "!=" or need.formula not in signed]
    return f" where {' and '.join(told)}" * bool(told)


class _Limits(Trials):
    def __init__(self, model: Model, link: Link, given: Sequence[sp.Rel], effort: Effort) -> None:
        super().__init__(model, link, given, effort)
        self.count = itertools.count(1)
        self.expansions: dict[str, None] = {}

    def told(self, seen: Seen) -> str:
        values = " and ".join(text(limit.value) for limit in seen.limits)
        what = "the remainder over its gauge tends to" if self.is_remainder else "the limit is"
        return f"{what} {values if len(values) < 160 else 'as in the steps'}"

    def steps(self, seen: Seen) -> tuple[Step, ...]:
        return (*self.whole.derivation.steps[:-1], *(step for limit in seen.limits for step in limit.steps))

    def _breach(self, need: Need, region: Sequence[Need]) -> Point | bool:
        """A point of the region at which the need is not met, or else whether it is proved to be met."""
        operator = {">": "<", ">=": "<=", "!=": "!=", "==": "="}[need.relation]
        question = self.reduced({"lhs": sp.S.Zero, "rhs": need.formula}, operator, region)
        question = replace(question, stated=Link(sp.S.Zero, operator, need.formula))
        search = Search(question, self.effort.seed, self.effort.pinned)
        prove = (equalities if operator == "=" else inequalities).prove
        found = search.thorough(0.15)
        if found.verdict != "refuted" and self.effort.attempt(lambda: prove(question), 0.3, 6):
            return True
        found = found if found.verdict == "refuted" else search.thorough(min(1, 0.1 * self.effort.left))
        return dict(found.checkpoints[0].point) if found.verdict == "refuted" else False

    def _within(self, seen: Seen, region: Sequence[Need]) -> Finding:
        """Where the formulas of this point hold."""
        sides = self.sides(limit.value for limit in seen.limits)
        infinite = any(p.domain.infinite_values for p in self.parameters)
        is_plain = self.is_remainder or (not infinite and {sp.oo, -sp.oo} & {*sides.values()})
        if is_plain and not any(c.is_shortcut for c in self.whole.kernel.conditions):
            found = Finding("proved" if seen.reading.status == "holds" else "undecided", seen.reading.cause)
        else:
            sides = {"lhs": sp.S.Zero} if self.is_remainder else sides
            question = self.reduced(sides, self.whole.operator, region)
            found = decide_question(question, self.effort.share(0.5), [seen.reading.point])
        for checkpoint in found.checkpoints:
            if found.verdict == "refuted" or checkpoint.is_open:
                self.read({**seen.reading.point, **checkpoint.point}, seen.choice)
        return found

    def regions(self, seen: Seen, assumed: Sequence[Need] = ()) -> Iterator[Finding | None]:
        """A finding for each region within the assumptions, and None for a part that is not covered."""
        is_general = seen.limits and not any(limit.is_pointwise for limit in seen.limits)
        if not is_general or next(self.count) > MAX_REGIONS * len(self.choices) or self.effort.left < 1:
            yield None
            return
        needs = [
            n for n in dict.fromkeys(n for limit in seen.limits for n in limit.needs) if n not in assumed
        ]
        region, others = list(assumed), []
        for need in needs:
            if (breach := self._breach(need, region)) is not True:
                others.append((breach, [*region, need.negated()]))
                region.append(need)
        found = self._within(seen, region)
        where = _where(region)
        self.expansions[self.told(seen) + (where if len(where) < 100 else " in one region")] = None
        yield replace(found, steps=(*self.steps(seen), *found.steps))
        for breach, outside in others:
            if breach is False or self.having("fails"):
                yield None
            else:
                yield from self.regions(self.read({**seen.reading.point, **breach}, seen.choice), outside)

    def simplified(self, seen: Seen) -> Seen:
        """The same failure, at small whole numbers where it can be had there."""
        end, pinned_names = work.done() + self.effort.scale, {name for pin in self.pins() for name in pin}
        for name in (name for name in self.free(seen.reading.point) if name not in pinned_names):
            for value in map(sp.Integer, (1, 2, 0, -1)):
                point = {**seen.reading.point, name: value}
                if value == seen.reading.point[name] or work.done() > min(end, self.effort.deadline - 2):
                    break
                trial = self.read(point, seen.choice) if self.candidates.repaired(point, point) else None
                if trial and trial.reading.status == "fails":
                    seen = trial
                    break
        return seen

    def refuted(self, seen: Seen) -> Finding:
        point = self.free(seen.reading.point)
        pins = {name: pinned(value) for name, value in point.items()}
        where = "At " + ", ".join(f"{n} = {v}" for n, v in pins.items()) + " the" if pins else "The"
        sides = None
        if self.is_remainder:
            told = "remainder is of a larger order than is claimed"
        else:
            lhs, rhs = seen.reading.texts()[:: -1 if self.whole.is_swapped else 1]
            told, sides = f"left side is {lhs} and the right side is {rhs}", (lhs, rhs)
        if len(self.choices) > 1:
            told += f", from {' and '.join('above' if way.side > 0 else 'below' for way in seen.choice)}"
        how = f"The values converge steadily, down to a distance of 1e-{seen.depth} from the limit."
        evidence = f"{where} {told}. {f'By expansion, {self.told(seen)}.' if seen.limits else how}"
        at = {name: typed(value) for name, value in point.items()}
        return Finding(
            "refuted", evidence, self.steps(seen), at, sides, pins, checkpoints=(self.checkpoint(seen),)
        )

    def doubt(self) -> str:
        for reading in self.open():
            point = self.free(reading.point)
            return f"It could not be settled{f' at {describe(point)}' * bool(point)}. {reading.cause}"
        if not self.having("holds"):
            causes = [seen.reading.cause for seen in self.seen.values() if seen.reading.cause]
            return causes[0] if causes else "No point was found from which the limit can be approached."
        return ""

    def summary(self, is_complete: bool) -> Finding:
        held = self.having("holds")
        if not is_complete and len(held) < (LEAST_POINTS if self.is_slow else FEWEST_PATHS):
            reason = f"The work ran out after only {len(held)} approaches to the limit. Raise --timeout."
            return Finding("undecided", reason)
        inside = sp.Tuple(*(formula for kernel in self.inner for formula in formulas(kernel)))
        waves = sp.Tuple(*inside.atoms(*records.PERIODIC)).free_symbols
        unpinned = {p.symbol for p in self.parameters if not all(p.name in pin for pin in self.pins())}
        if self.whole.operator != "=" and waves & unpinned - {node.args[1] for node in self.nodes}:
            return Finding(
                "undecided", f"It holds along {len(held)} approaches, too few to find a wave's crest."
            )
        digits = sorted(seen.reading.digits for seen in held)[len(held) // 2]
        is_equality = self.whole.operator == "=" and not self.is_remainder
        if is_equality and digits < digits_of(self.whole.stated.sides) + 3:
            return Finding("undecided", f"The sides agree to {digits} digits, too few to see every constant.")
        told = "The remainder over its gauge settles" if self.is_remainder else f"It holds to {digits} digits"
        evidence = f"{told} along {len(held)} approach{'es' * (len(held) > 1)}"
        if depths := [seen.depth for seen in held if not seen.limits]:
            return Finding("confirmed", f"{evidence}, followed to a distance of 1e-{min(depths)} or less.")
        return Finding("confirmed", f"{evidence}, each by an exact expansion.")

    @property
    def is_slow(self) -> bool:
        return self.is_costly or self.is_local

    def seek_other_roots(self, pin: Point) -> None:
        """An expansion follows one root, and the claim is about all."""
        systems = (system for kernel in self.inner for system in kernel.systems)
        if all(
            s.regulated or s.spectral or s.has_start or s.select or proof_of_uniqueness(s) for s in systems
        ):
            return
        candidates, end = self.candidates, work.done() + self.effort.scale
        bases = [{**seen.reading.point, **pin} for seen in self.having("holds")[:1]]
        ends = (p for b in bases for p in (*candidates.edges(b, pin), *candidates.extremes(b, pin, 9)))
        for point in itertools.chain(ends, candidates.drawn(24, pin, 3, 2)):
            for choice in self.choices:
                if any(not p.sample(6, 16) and p.has_several_roots for p in self.paths(choice, point)):
                    self.read(point, choice)
            if self.open() or work.done() > end:
                return

    def outside_the_limits(self, pin: Point) -> str:
        """Search among the parameters that no limit holds. Any doubt that this leaves is returned."""
        held = {*pin, *self.bound, *(p.name for kernel in self.inner for p in kernel.parameters)}
        agreeing = (s for s in self.having("holds") if all(s.reading.point[n] == x for n, x in pin.items()))
        if self.is_remainder or self.having("fails") or (seen := next(agreeing, None)) is None:
            return ""
        point, operator = seen.reading.point, self.whole.operator
        values = [short(x) for x in seen.estimates] or [limit.value for limit in seen.limits]
        if operator == "!=" or held >= set(point) or any(value.is_infinite for value in values):
            return ""
        self.sweep(self.candidates.edges(point, {name: point[name] for name in held}), 1)
        sides = self.sides(values)
        if seen.estimates:
            sides, operator = loosened(sides["lhs"], sides["rhs"], operator, values), "<="
        deadline = work.done() + max(0.4 * self.effort.left, 2 * self.effort.scale)
        effort = replace(self.effort, pinned=[{name: point[name] for name in held}], deadline=deadline)
        found = decide_question(self.reduced(sides, operator), effort, [point])
        if found.verdict != "refuted":
            return found.evidence if found.verdict == "undecided" else ""
        if end := found.checkpoints[0].end:
            return f"It seems to fail as {end.name} tends to {text(end.point)}."
        self.read(point := {**point, **found.checkpoints[0].point}, seen.choice)
        return f"It seems to fail at {describe(self.free(point))}."

    def decided(self) -> Finding:
        for pin in self.pins():
            self.sweep(self.candidates.drawn(24, pin, 1, 2), 6, 1)
        firsts = {seen.choice: seen for seen in reversed(self.having("holds"))}
        starts = [] if self.is_local or self.having("fails") else list(firsts.values())
        found = [finding for seen in starts for finding in self.regions(seen)]
        covered = [f for f in found if f and f.verdict in ("proved", "confirmed")]
        is_covered = len(covered) == len(found) and len(starts) == len(self.choices)
        is_complete, doubts = True, [f.evidence for f in found if f and f not in covered]
        for pin in self.pins():
            self.seek_other_roots(pin)
            if not is_covered:
                doubts.append(self.outside_the_limits(pin))
                points = self.further(pin)
                is_done = self.sweep(points, 6 if self.is_slow else 2)
                is_complete &= is_done or self.sweep(points, 20, FEWEST_PATHS - len(self.having("holds")))
        if failures := self.having("fails"):
            return self.refuted(self.simplified(failures[0]))
        if doubt := self.doubt() or next(filter(None, doubts), ""):
            return Finding(
                "undecided", doubt, checkpoints=tuple(map(self.checkpoint, self.having("tied")[:1]))
            )
        finding = self.summary(is_complete)
        if is_covered:
            said = {f.verdict: f.evidence for f in reversed(covered) if f.evidence}.values()
            evidence = " ".join([f"By expansion, {'; '.join(self.expansions)}.", *said])
            steps = tuple(dict.fromkeys(step for f in covered for step in f.steps))
            is_proved = all(f.verdict == "proved" for f in covered)
            finding = Finding("proved" if is_proved else "confirmed", evidence, steps)
        held = [seen for seen in self.having("holds") if is_moderate(self.free(seen.reading.point), 1e4)]
        chosen = [*(held or self.having("holds"))[:4], *self.having("underived")]
        return replace(finding, checkpoints=tuple(map(self.checkpoint, chosen)))


@for_every_covariance(most=6)
def decide_asymptotic(model: Model, link: Link, given: Sequence[sp.Rel], effort: Effort) -> Finding:
    limits = _Limits(model, link, given, effort)
    return replace(limits.decided(), where=needed(limits.whole))
