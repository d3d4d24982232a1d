"""Whether a claim about matrices is exact or about their limit, and the verdict on it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import sympy as sp

from resolvent.claims.asymptotic import decide_asymptotic
from resolvent.claims.effort import Effort
from resolvent.claims.means import decide_exact
from resolvent.claims.proportions import is_about_finite_sizes, limit_conditions
from resolvent.claims.scalar import decide_scalar
from resolvent.claims.simulated import decide_by_simulation, mean_gap, seems_to_settle
from resolvent.derive.calculus.matrices.limits import Limits
from resolvent.derive.calculus.matrices.means.large_sizes import without_means
from resolvent.derive.calculus.matrices.scaling import LOG_SCALE, UnboundedError
from resolvent.derive.calculus.matrices.two_scales import SMALL, in_two_steps, needs_two_steps
from resolvent.derive.calculus.matrices.vectors import holds_vectors
from resolvent.derive.language import matrices as m
from resolvent.derive.language.claims import Link, is_existence, plainly
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.matrix_kinds import Covariance
from resolvent.derive.language.matrix_operators import Mean, free_matrices
from resolvent.derive.language.model import Model
from resolvent.derive.language.operators import BigO, Limit
from resolvent.derive.language.tensors import TENSORS
from resolvent.derive.proofs.finding import Finding
from resolvent.derive.proofs.readings import is_moderate

_WEAK = {"<": "<=", ">": ">="}
_STRICT = {"<=": "<", ">=": ">"}
_HOLDING = ("proved", "confirmed")


def _with_evidence(finding: Finding, before: str = "", after: str = "") -> Finding:
    return replace(finding, evidence=" ".join(filter(None, (before, finding.evidence, after))))


def _holds(finding: Finding) -> bool:
    return finding.verdict in _HOLDING and not any(c.is_open for c in finding.checkpoints)


class _Readings:
    """The exact and the limit reading of a comparison of scalars whose sizes all have proportions."""

    def __init__(
        self,
        model: Model,
        stated: Link,
        given: Sequence[sp.Rel],
        effort: Effort,
        link: Link,
        needs: Sequence[sp.Rel],
    ) -> None:
        """`link` has the limit of the stated one and no mean over a matrix, where `needs` hold."""
        self.model, self.stated, self.given, self.effort = model, stated, given, effort
        self.link, self.conditions = link, limit_conditions(model, link, [*given, *needs])

    def exact(self, why: str, effort: Effort | None = None) -> Finding:
        found = decide_exact(self.model, self.stated, self.given, effort or self.effort)
        return _with_evidence(found, f"{why}, so the claim is read as exact.")

    def _as_limit(self, found: Finding, how: str) -> Finding:
        how += ", by Gaussian equivalence" * self.link.sides.has(m.Entrywise)
        how += ", with each quadratic form in a Gaussian vector at its mean" * holds_vectors(self.link.sides)
        needed = [plainly(c) for c in self.conditions if c not in self.given]
        found = replace(found, reading="limit", where=(*needed, *found.where))
        return found if found.verdict == "undecided" else _with_evidence(found, f"{how}.")

    def limit(self, link: Link, share: float = 0.7) -> Finding:
        decide = decide_asymptotic if link.sides.has(Limit, BigO) else decide_scalar
        found = decide(self.model, link, self.conditions, self.effort.share(share))
        return self._as_limit(found, "The limit of large sizes is derived")

    def in_two_steps(self, link: Link) -> Finding:
        model = replace(self.model, parameters=(*self.model.parameters, SMALL))
        link = link.rewritten(lambda side: in_two_steps(side, model.sizes))
        found = decide_asymptotic(model, link, self.conditions, self.effort.share(0.8))
        return self._as_limit(found, "The limit of large sizes is derived with its terms of lower order")

    def bounded(self, link: Link) -> Finding:
        """Raises UnboundedError if a side may grow with the sizes."""
        if not link.sides.has(Limit, BigO) and needs_two_steps(link.sides, self.model.sizes):
            return self.in_two_steps(link)
        found = self.limit(link)
        left = [c.point for c in found.checkpoints if c.is_open and is_moderate(c.point, 4)]
        if left and found.verdict != "refuted":
            effort = replace(self.effort, pinned=sorted(left, key=lambda p: sum(map(abs, p.values())))[:2])
            simulated = decide_by_simulation(self.model, self.stated, self.conditions, effort)
            return simulated if simulated.verdict == "refuted" else found
        return found

    def strict(self, found: Finding) -> Finding:
        """Where the limit of a strict inequality reaches equality, it says nothing of finite sizes."""
        witness = next((c for c in found.checkpoints if c.is_level), None)
        if _holds(found) or (found.verdict == "refuted" and not witness):
            return found
        sides = self.stated.sides
        # Traces of covariances alone are their own limits.
        is_fixed = sides.has(Covariance) and not m.is_random(sides)
        if is_fixed and not any(is_about_finite_sizes(self.model, side) for side in sides):
            return found
        # What holds for all matrices holds in the limit too, at least weakly.
        proof = self.effort.attempt(
            partial(decide_exact, self.model, self.stated, self.given, self.effort, True), 0.3, 4
        )
        if proof and proof.verdict == "proved":
            return proof
        weak = self.bounded(self.link._replace(operator=_WEAK[self.link.operator]))
        if not _holds(weak):
            return weak if weak.verdict == "refuted" or witness else found
        why = "The limits of the sides meet"
        exact = self.exact(why)
        if exact.verdict == "refuted" and witness:
            return self.exact(why, replace(self.effort, pinned=[witness.point]))
        return found if exact.verdict == "refuted" else exact

    def _growth(self, side: sp.Expr, size: sp.Symbol) -> sp.Expr:
        """What the side must be divided by to stay bounded."""
        growth = Limits(self.model.sizes, [], []).leading(side)
        is_logarithmic = sp.cancel(growth.coefficient.diff(LOG_SCALE)) != 0
        return size ** max(growth.order, 0) * (sp.log(size) if is_logarithmic and growth.order >= 0 else 1)

    def _against_finite(self, per: sp.Expr, otherwise: Callable[[], Finding]) -> Finding:
        """A side that tends to ±∞ has that value. `otherwise` judges one whose terms may cancel."""
        link, operator = self.link.rewritten(lambda side: side / per), self.link.operator
        found = self.limit(link._replace(operator=_WEAK.get(operator, operator)), 0.4)
        if operator == "=" and found.verdict != "refuted":
            return otherwise()
        if operator == "!=" or found.verdict != "refuted":
            if operator != "!=":
                found = self.limit(link._replace(operator=_STRICT.get(operator, operator)))
            if not _holds(found) and (exact := otherwise()).verdict in _HOLDING:
                return exact
            if found.verdict == "refuted":
                # A failure at finite sizes counts only here, where the side's leading terms vanish.
                self.effort = replace(self.effort, pinned=[c.point for c in found.checkpoints[:1]])
                why = "A side grows with the size at some points only. Separate the cases with `given`."
                return Finding("undecided", why) if (exact := otherwise()).verdict in _HOLDING else exact
        found = replace(found, checkpoints=tuple(replace(c, per=per) for c in found.checkpoints))
        return _with_evidence(found, f"One side tends to infinity, so both are divided by {per}.")

    def _without_a_limit(self, growing: Sequence[sp.Expr]) -> Finding:
        """The terms of these sides grow. If they cancel, as in (tr(S) - d)/sqrt(d), there may be a limit."""
        found = self.exact(
            "Both sides grow with the size" if growing[1:] else "No limit was found for one side"
        )
        if found.verdict != "refuted":
            return found
        if any(seems_to_settle(self.model, side, self.conditions, self.effort) for side in growing):
            return Finding(
                "undecided",
                "It fails at finite sizes, but may hold in the limit. The growing terms of a side seem to "
                "cancel, and the limit of what they leave was not derived.",
            )
        return _with_evidence(found, after="For a limit, divide by a size." * m.is_random(self.link.sides))

    def unbounded(self) -> Finding:
        link, why = self.link, "A side grows with the size"
        size = min(link.sides.atoms(m.Size), key=str)
        if link.sides.has(m.Determinant):
            return self.exact(why)
        rates = [self._growth(side, size) for side in link.sides]
        if rates == [sp.log(size)] * 2 and self._growth(link.lhs - link.rhs, size) == 1:
            return self.decided(Link(link.lhs - link.rhs, link.operator, sp.S.Zero))
        growing = [side for side, rate in zip(self.stated.sides, rates, strict=True) if rate != 1]
        has_unknowns = link.sides.has(*(unknown.symbol for unknown in self.model.unknowns))
        judge = (
            partial(self._at_leading_order, size) if has_unknowns else partial(self._without_a_limit, growing)
        )
        return self._against_finite(sp.prod(rates), judge) if 1 in rates else judge()

    def _at_leading_order(self, size: sp.Symbol) -> Finding:
        """Of an unknown, only the leading order is known."""
        link = self.link
        weak = link._replace(operator=_WEAK.get(link.operator, link.operator))
        found = self.limit(weak.rewritten(lambda side: side / size))
        if found.verdict == "refuted" and link.operator != "!=":
            found = replace(found, checkpoints=tuple(replace(c, per=size) for c in found.checkpoints))
            return _with_evidence(found, f"It fails at leading order, divided by {size}.")
        advice = f"The sides grow with the size. Divided by {size}, as a limit needs, it is {found.verdict}."
        return Finding("undecided", advice)

    def at_finite_sizes(self) -> Finding:
        """The limit holds, but a side says more than a limit can show."""
        why = "A side holds a term of lower order in the size, which a limit cannot bear out"
        found = self.exact(why)
        if found.verdict != "refuted" or not m.is_random(self.link.sides):
            return found
        if self.stated.operator == "=" and (
            told := mean_gap(self.model, self.stated, self.conditions, self.effort)
        ):
            return _with_evidence(found, after=f"Nor does it hold on average: {told}")
        advice = (
            "It does not hold for every matrix, but may on average. Drop that term to ask about the limit."
        )
        return Finding("undecided", f"The limits agree with the claim. {why}. {advice}")

    def decided(self, link: Link) -> Finding:
        self.link = link
        try:
            found = self.bounded(link)
            found = self.strict(found) if link.operator in _WEAK else found
        except UnboundedError:
            found = self.unbounded()
        is_finite = any(is_about_finite_sizes(self.model, side) for side in self.stated.sides)
        if is_finite and found.reading == "limit" and found.verdict in _HOLDING:
            return self.at_finite_sizes()
        return found


def _with_reading(found: Finding, model: Model, link: Link) -> Finding:
    """A refutation at one draw may surprise an author who meant a mean or a limit."""
    drawn = [x for x in sp.ordered(free_matrices(link.sides)) if x.is_random and not x.has(*model.sizes)]
    if found.verdict != "refuted" or isinstance(link.lhs, m.Matrix) or link.sides.has(Mean) or not drawn:
        return found
    name = drawn[0].name
    return _with_evidence(
        found,
        after=f"Here {name} stands for any matrix. For its mean write E(..., {name}), and for a limit "
        "declare its sizes in [sizes].",
    )


def decide_matrices(model: Model, link: Link, given: Sequence[sp.Rel], effort: Effort) -> Finding:
    formulas = sp.Tuple(*link.sides, *given)
    sizes = formulas.atoms(m.Size)
    has_limit = sizes and sizes <= set(model.sizes) and all(x.has_limit for x in formulas.atoms(m.Named))
    if any(isinstance(x.lhs, m.Matrix) for x in (link, *given)) or not has_limit:
        return _with_reading(decide_exact(model, link, given, effort), model, link)
    if link.operator in ("=", "<=", ">=") and not formulas.has(Limit, BigO):
        exact = effort.attempt(lambda: decide_exact(model, link, given, effort, proof_only=True), 0.2, 4)
        if exact and exact.verdict == "proved":
            return exact
    cancelled, given = sp.sift(given, is_existence, binary=True)
    try:
        sides = [without_means(side, model, given) for side in (*link.sides, *(c.lhs for c in cancelled))]
    except InputError as error:
        return Finding("undecided", f"The limit was not derived: {error}")
    bare = Link(sides[0].formula, link.operator, sides[1].formula)
    if exact_only := sorted(node.label for node in sp.Tuple(*bare.sides, *given).atoms(*TENSORS)):
        advice = "For a claim at every size, leave the sizes out of [sizes]."
        return Finding("undecided", f"No proof was found, and {exact_only[0]} has no limit here. {advice}")
    needs = [condition.formula for side in sides for condition in side.conditions]
    readings = _Readings(model, link, given, effort, bare, needs)
    try:
        found = readings.decided(bare)
        opening = dict.fromkeys(step for side in sides for step in side.steps if found.reading == "limit")
        return replace(found, steps=(*opening, *found.steps))
    except InputError as error:
        found = decide_by_simulation(model, link, readings.conditions, effort)
        if found.verdict == "confirmed" and any(is_about_finite_sizes(model, side) for side in link.sides):
            return readings.at_finite_sizes()
        return _with_evidence(found, after=f"The limit was not derived: {error}")
