"""The verdict on an exact claim that may hold means over random matrices."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import sympy as sp
from flint import acb, ctx

from resolvent.claims.effort import Effort
from resolvent.claims.mean_points import ROOMY_SIZES, SMALL_SIZES, Places, held_fixed
from resolvent.claims.sampled import decide_by_sampling
from resolvent.claims.sizes import decide_at_pins, decide_on_sizes, weakest
from resolvent.derive.calculus.matrices.means.closing import Averaged, averaged, follows
from resolvent.derive.calculus.matrices.means.monomials import TooLargeError
from resolvent.derive.language import matrices as m
from resolvent.derive.language.claims import Link, plainly
from resolvent.derive.language.errors import ResolventError, UndefinedError
from resolvent.derive.language.matrix_operators import Mean
from resolvent.derive.language.model import Model
from resolvent.derive.language.operators import BigO, Limit
from resolvent.derive.language.steps import Step
from resolvent.derive.proofs.conclusions import pinned
from resolvent.derive.proofs.finding import Checkpoint, Finding
from resolvent.derive.proofs.matrix_sizes import on_sizes
from resolvent.derive.proofs.matrix_values import BITS, Instance, entries_of, evaluate_exactly

# This far inside the sizes at which a mean exists, its draws have a variance and can be trusted.
ROOM = 10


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
        self.stated_given = [*given, *self.needs]
        self.given = [
            *(c.func(*pair, evaluate=False) for c, pair in zip(given, sides, strict=True)),
            *self.needs,
        ]

    def places(self, more: Sequence[sp.Rel] = ()) -> Places:
        return Places(self.model, self.stated.sides, [*self.stated_given, *more], self.effort)

    def checkpoints(self) -> tuple[Checkpoint, ...]:
        """Where sampling has the best chance: at small sizes, and then at those with lighter tails."""
        starts = SMALL_SIZES[:1] + (ROOMY_SIZES if self.link.sides.has(Mean) else ROOMY_SIZES[2:])
        for more in (_roomy(self.closed.conditions), ()):
            if found := tuple(_checkpoints(self.places(more).instances(starts), self.link.sides)):
                return found
        return ()

    def with_whole_witness(self, found: Finding) -> Finding:
        """A closed form may have lost sizes, scalars and matrices, which the claim as written needs."""
        for at in found.checkpoints[:1]:
            if whole := self.places().completed(Instance(at.sizes, at.point, at.matrices), (1,)):
                witness = {name: pinned(x) for name, x in {**whole.sizes, **whole.scalars}.items()}
                witness |= {k: [list(map(str, row)) for row in x.tolist()] for k, x in whole.matrices.items()}
                at = replace(at, point=whole.scalars, sizes=whole.sizes, matrices=whole.matrices)
                return replace(
                    found, counterexample=witness | dict(found.counterexample or {}), checkpoints=(at,)
                )
        return replace(found, checkpoints=())

    def exactly(self, proof_only: bool) -> Finding:
        decide = partial(decide_on_sizes, self.model, self.link)
        found = decide(self.given, self.effort.share(0.7), proof_only)
        if found.verdict != "refuted":
            return replace(found, checkpoints=self.checkpoints() if found.verdict != "undecided" else ())
        room = _roomy(self.closed.conditions)
        if room and self.effort.samples and next(self.places(room).instances(SMALL_SIZES[:1]), None):
            roomy = self.effort.attempt(partial(decide, [*self.given, *room], self.effort), 0.5, 1)
            found = roomy if roomy and roomy.verdict == "refuted" else found
        return self.with_whole_witness(found)

    def pointwise(self) -> Finding | None:
        """What holds for every matrix, and is linear in the means, holds for the means."""
        sides = self.link.sides
        variables = {x for mean in sides.atoms(Mean) for x in mean.variables}
        if self.link.operator == "!=" or held_fixed(sp.Tuple(sides, *self.given)) & variables:
            return None
        if sp.Tuple(*self.given).has(Mean) or not all(map(_is_linear, sides)):
            return None
        bare = self.link.rewritten(_without_means)
        found = decide_on_sizes(self.model, bare, self.given, self.effort.share(0.3), True)
        if found.verdict != "proved":
            return None
        names = " and ".join(sorted(x.name for x in variables))
        said = f"It holds for every {names} before the means are taken, so it holds wherever they exist."
        return replace(found, evidence=f"{said} {found.evidence}", steps=(Step(said), *found.steps))

    def decided(self, proof_only: bool) -> Finding:
        exists = " and ".join(map(plainly, self.closed.conditions))
        if self.needs and not next(self.places().instances(SMALL_SIZES), None):
            said = f"Its means exist only where {exists}, and no such sizes were found that it is about."
            return Finding("undecided", said, self.closed.steps, is_void=True)
        if not sp.Tuple(self.link.sides, *self.given).has(Mean):
            found = self.exactly(proof_only)
            said = "The means have closed forms" + f" where {exists}" * bool(exists) + "."
        elif proof := self.effort.attempt(self.pointwise, 0.4, 4):
            found, said = replace(proof, checkpoints=self.checkpoints()), ""
        elif proof_only or not self.effort.samples:
            return Finding("undecided", "No proof was found.")
        else:
            found = decide_by_sampling(self.model, self.stated, self.stated_given, self.effort)
            said = "No closed form was found for a mean in it."
        return replace(
            found,
            evidence=f"{said} {found.evidence}".strip(),
            steps=(*self.closed.steps, *found.steps),
            where=(*map(plainly, self.needs), *found.where),
        )


def _is_linear(node: sp.Basic) -> bool:
    holders = [part for part in node.args if part.has(Mean)]
    is_product = isinstance(node, sp.Mul | m.MatrixProduct | m.Scaled) and len(holders) == 1
    keeps = is_product or isinstance(node, sp.Add | m.MatrixSum | m.Trace | m.Transposed | Mean)
    # An inner mean over the same matrix would lose its independence.
    inner = {x for part in holders for mean in part.atoms(Mean) for x in mean.variables}
    if isinstance(node, Mean) and held_fixed(node.body) & inner:
        return False
    return not holders or (keeps and all(map(_is_linear, holders)))


def _without_means(node: sp.Basic) -> sp.Basic:
    if isinstance(node, m.Trace) and isinstance(node.matrix, Mean) and node.matrix.is_scalar:
        return _without_means(node.matrix.body)
    if isinstance(node, Mean):
        return _without_means(node.body)
    return node.func(*map(_without_means, node.args)) if node.has(Mean) else node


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
            return replace(found, evidence=found.evidence + limit)
        cases.append((" and ".join(map(plainly, case.conditions)), found))
    covered = " or ".join(words for words, found in cases if not found.is_void)
    return replace(weakest(cases), where=(covered,) * bool(covered))


def decide_exact(
    model: Model, link: Link, given: Sequence[sp.Rel], effort: Effort, proof_only: bool = False
) -> Finding:
    """Decide a link about finite matrices. With `proof_only`, only the verdict `proved` may be reported."""
    return decide_at_pins(_with_means, model, link, given, effort, proof_only)
