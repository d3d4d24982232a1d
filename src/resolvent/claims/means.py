"""The verdict on an exact claim that may hold means over random matrices."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import sympy as sp
from flint import acb, ctx

from resolvent.claims.effort import Effort
from resolvent.claims.mean_points import ROOMY_SIZES, SMALL_SIZES, Places, as_witness
from resolvent.claims.sampled import decide_by_sampling
from resolvent.claims.signing import unsigned
from resolvent.claims.sizes import decide_at_pins, decide_on_sizes, weakest
from resolvent.derive.calculus.matrices.means.closing import Averaged, averaged, follows
from resolvent.derive.calculus.matrices.means.existence import variance_conditions
from resolvent.derive.calculus.matrices.means.integrability import Degree
from resolvent.derive.calculus.matrices.means.monomials import TooLargeError
from resolvent.derive.calculus.matrices.ranks import hidden_drops
from resolvent.derive.language import matrices as m
from resolvent.derive.language.claims import Link, is_existence, plainly
from resolvent.derive.language.errors import ResolventError, UndefinedError
from resolvent.derive.language.matrix_operators import Mean, free_matrices
from resolvent.derive.language.model import Model
from resolvent.derive.language.operators import BigO, Limit
from resolvent.derive.language.printing import text
from resolvent.derive.language.steps import Step
from resolvent.derive.proofs.finding import Checkpoint, Finding
from resolvent.derive.proofs.matrix_sizes import on_sizes
from resolvent.derive.proofs.matrix_values import BITS, Instance, entries_of, evaluate_exactly
from resolvent.derive.proofs.means import prove_means

# This far inside the sizes at which a mean exists, its draws have a variance and can be trusted.
ROOM = 10
MANY_TRACES = 60


def _roomy(conditions: Sequence[sp.Rel]) -> list[sp.Rel]:
    return [sp.Gt(c.gts, c.lts + ROOM, evaluate=False) for c in conditions]


def _checkpoints(instances: Iterable[Instance], sides: sp.Tuple) -> Iterable[Checkpoint]:
    """With the exact values of the sides, unless they still hold a mean."""
    for x in instances:
        with suppress(ResolventError), ctx.workprec(BITS):
            found = [] if sides.has(Mean) else [evaluate_exactly(side, x) for side in sides]
            values = tuple(acb(entry) for side in found for entry in entries_of(side))
            yield Checkpoint(x.scalars, values, sizes=x.sizes, matrices=x.matrices)


class _Claim:
    """One case of a claim, with those of its means closed that can be."""

    def __init__(
        self, model: Model, link: Link, given: Sequence[sp.Rel], effort: Effort, closed: Averaged
    ) -> None:
        self.model, self.stated, self.effort, self.closed = model, link, effort, closed
        lhs, rhs, *sides = closed.formula
        self.link = Link(lhs, link.operator, rhs)
        self.needs = [c for c in closed.conditions if not follows(c, on_sizes(given))]
        self.stated_given = [*(c for c in given if not is_existence(c)), *self.needs]
        # The means that cancelled on reading, as they were written and as they are now.
        self.cancelled = {c.lhs: pair[0] for c, pair in zip(given, sides, strict=True) if is_existence(c)}
        self.given = [
            c.func(*pair, evaluate=False) if c.has(m.Matrix) else c
            for c, pair in zip(given, sides, strict=True)
            if not is_existence(c)
        ] + self.needs

    def places(self, more: Sequence[sp.Rel] = ()) -> Places:
        formulas = sp.Tuple(*self.stated.sides, *self.cancelled)
        return Places(self.model, formulas, [*self.stated_given, *more], self.effort)

    def _has_sizes(self, more: Sequence[sp.Rel] = ()) -> bool:
        return any(self.places(more).instances(SMALL_SIZES))

    def _whole(self, at: Checkpoint) -> Checkpoint | None:
        """A closed form may have lost sizes, scalars and matrices, which the claim as written needs."""
        x = self.places().completed(Instance(at.sizes, at.point, at.matrices), (1,))
        return replace(at, point=x.scalars, sizes=x.sizes, matrices=x.matrices) if x else None

    def _to_be_signed(self, found: Finding) -> Finding:
        """With the points where sampling has the best chance: small sizes, then those with lighter tails."""
        sides, points = self.link.sides, list[Checkpoint | None]()
        if found.verdict == "refuted" or sides.has(*self.model.determined):
            points = [self._whole(at) for at in found.checkpoints[:2] if at.values or not sides.has(Mean)]
        else:
            starts = SMALL_SIZES[:1] + (ROOMY_SIZES if sides.has(Mean) else ROOMY_SIZES[2:])
            for more in (_roomy(self.closed.conditions), ()):
                points = points or list(_checkpoints(self.places(more).instances(starts), sides))
        found = replace(found, checkpoints=tuple(filter(None, points)))
        if not found.checkpoints:
            return unsigned(found, "no point was found at which to sample it")
        if found.verdict == "refuted":
            return replace(
                found, counterexample=as_witness(found.checkpoints[0]) | dict(found.counterexample or {})
            )
        return found

    def _exactly(self, proof_only: bool) -> Finding:
        decide = partial(decide_on_sizes, self.model, self.link)
        # Trials and rewriting would spend all the work on a closed form of high degree.
        is_long = len(self.link.sides.atoms(m.Trace)) > MANY_TRACES and self._has_sizes()
        found = self.effort.attempt(self._by_algebra, 0.3, 4) if is_long else None
        found = found or decide(self.given, self.effort.share(0.7), proof_only)
        if found.verdict == "confirmed":
            proof = self.effort.attempt(self._by_algebra, 0.5, 4)
            found = proof or found
        room = _roomy(self.closed.conditions) if found.verdict == "refuted" and self.effort.samples else []
        if room and self._has_sizes(room):
            roomy = self.effort.attempt(partial(decide, [*self.given, *room], self.effort), 0.5, 0.5)
            found = roomy if roomy and roomy.verdict == "refuted" else found
        return replace(found, evidence=f"The means have closed forms. {found.evidence}")

    def _by_algebra(self) -> Finding | None:
        upper = [p.symbol for p in self.model.parameters if p.domain.kind == "upper"]
        given = [c for c in self.given if not c.has(m.Matrix)]
        if self.link.operator != "=" or not (
            steps := prove_means(self.link.lhs, self.link.rhs, upper, given)
        ):
            return None
        if not self.link.sides.has(Mean):
            return Finding("proved", f"{steps[0].reason} This holds at all sizes.", tuple(steps))
        means = "Stein's identity" if any("Stein" in step.reason for step in steps) else "linearity"
        said = f"By {means} and matrix algebra, the difference of the sides has the mean 0 at all sizes."
        return Finding("proved", said, tuple(steps))

    def _pointwise(self) -> Finding | None:
        """What holds for every matrix, and is linear in the means, holds for the means."""
        sides = self.link.sides
        variables = {x for mean in sides.atoms(Mean) for x in mean.variables}
        if self.link.operator == "!=" or not all(map(_is_linear, sides)):
            return None
        given = [c for c in self.given if not c.has(Mean)]
        if free_matrices(sp.Tuple(sides, *given)) & variables:
            return None
        bare = self.link.rewritten(_without_means)
        if (found := decide_on_sizes(self.model, bare, given, self.effort, True)).verdict != "proved":
            return None
        names = " and ".join(sorted(x.name for x in variables))
        said = f"It holds for every {names} before the means are taken, so it holds wherever they exist."
        steps, where = (Step(said), *found.steps), ("the means exist",)
        return (
            replace(found, evidence=f"{said} {found.evidence}", steps=steps, where=where) if names else found
        )

    def _without_closed_form(self) -> Finding | None:
        """A proof counts only if some sizes and scalars meet the conditions."""
        if self.given and not self._has_sizes():
            return None
        return self.effort.attempt(self._by_algebra, 0.4, 6) or self.effort.attempt(self._pointwise, 0.3, 2)

    def decided(self, proof_only: bool) -> Finding:
        if self.needs and not self._has_sizes():
            exists = " and ".join(map(plainly, self.needs))
            known = "are known to " * (self.closed.doubt != sp.false)
            said = (
                f"Its means {known}exist only for {exists}, and its conditions seem to allow no such sizes."
            )
            return Finding("undecided", said, self.closed.steps, is_void=True)
        upper = [p.symbol for p in self.model.parameters if p.domain.kind == "upper"]
        for stated, left in self.cancelled.items():
            if left.has(Mean) and not Degree((), upper, self.given).is_integrable(left):
                said = f"{text(min(stated.atoms(Mean), key=str))} cancels, but is not known to exist."
                return Finding("undecided", said, self.closed.steps)
        is_closed = not sp.Tuple(self.link.sides, *self.given).has(Mean)
        if found := self._exactly(proof_only) if is_closed else self._without_closed_form():
            is_final = found.verdict == "proved" or not (proof_only or found.verdict == "undecided")
            found = self._to_be_signed(found) if is_final and self.effort.samples else found
        elif proof_only or not self.effort.samples:
            return Finding("undecided", "No proof was found.")
        else:
            found = decide_by_sampling(
                self.model,
                self.stated,
                self.stated_given,
                self.effort,
                sp.Tuple(self.link.sides, *self.given),
            )
            found = replace(found, evidence=f"No closed form and no proof were found. {found.evidence}")
        where = (*map(plainly, self.needs), *found.where)
        return replace(found, steps=(*self.closed.steps, *found.steps), where=where)


def _is_linear(node: sp.Basic) -> bool:
    holders = [part for part in node.args if part.has(Mean)]
    is_product = isinstance(node, sp.Mul | m.MatrixProduct | m.Scaled) and len(holders) == 1
    keeps = is_product or isinstance(node, sp.Add | m.MatrixSum | m.Trace | m.Transposed | Mean)
    # An inner mean over the same matrix would lose its independence.
    inner = {x for part in holders for mean in part.atoms(Mean) for x in mean.variables}
    if isinstance(node, Mean) and free_matrices(node.body) & inner:
        return False
    return not holders or (keeps and all(map(_is_linear, holders)))


def _without_means(node: sp.Basic) -> sp.Basic:
    if isinstance(node, m.Trace) and isinstance(node.matrix, Mean) and node.matrix.is_scalar:
        return _without_means(node.matrix.body)
    if isinstance(node, Mean):
        return _without_means(node.body)
    return node.func(*map(_without_means, node.args)) if node.has(Mean) else node


def _are_opposite(conditions: Sequence[sp.Rel]) -> bool:
    return len(conditions) == 2 and follows(conditions[1], [conditions[0].negated])


def _with_means(
    model: Model, link: Link, given: Sequence[sp.Rel], effort: Effort, proof_only: bool
) -> Finding:
    formulas = sp.Tuple(*link.sides, *(sp.Tuple(*c.args) for c in given))
    if not formulas.has(Mean) or formulas.has(Limit, BigO):
        return decide_on_sizes(model, link, given, effort, proof_only)
    limit = ""
    try:
        closed = effort.attempt(partial(averaged, formulas, on_sizes(given)), 0.6, 30) or Averaged(formulas)
    except UndefinedError as error:
        return Finding("undecided", str(error), is_void=True)
    except TooLargeError as error:
        closed, limit = Averaged(formulas), f" {error}"
    cases = []
    for done, case in enumerate(closed.cases or [closed]):
        share = effort.share(1 / (len(closed.cases) - done)) if closed.cases else effort
        found = _Claim(model, link, given, share, case).decided(proof_only)
        if found.verdict == "refuted" or not closed.cases:
            exists = " and ".join(map(plainly, closed.conditions)) * (not found.is_void)
            defined = "It is defined only" if closed.doubt == sp.false else "Its means are known to exist"
            said = f"{defined} for {exists}. " * bool(exists)
            return replace(found, evidence=said + found.evidence + limit)
        cases.append((" and ".join(map(plainly, case.conditions)), found))
    covered = [words for words, found in cases if not found.is_void]
    is_whole = len(covered) == len(cases) and _are_opposite([c for x in closed.cases for c in x.conditions])
    return replace(weakest(cases), where=(" or ".join(covered),) if covered and not is_whole else ())


def decide_exact(
    model: Model, link: Link, given: Sequence[sp.Rel], effort: Effort, proof_only: bool = False
) -> Finding:
    """Decide a link about finite matrices. With `proof_only`, only the verdict `proved` may be reported."""
    variances = [c for c in variance_conditions(sp.Tuple(link.sides, *given)) if c not in given]
    variances = [c for c in variances if c.free_symbols <= sp.Tuple(link.sides, *given).free_symbols]
    found = decide_at_pins(_with_means, model, link, (*given, *variances), effort, proof_only)
    if found.verdict == "confirmed" and (drops := hidden_drops(link.sides)):
        doubt = f"But pinv jumps where {text(drops[0])} lowers a rank, which the trials may have missed."
        found = Finding("undecided", f"{found.evidence} {doubt}", where=found.where)
    return replace(found, where=(*map(plainly, variances), *found.where))
