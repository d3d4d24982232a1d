"""A search for a proof that an expression is nonnegative wherever it is defined on a region.

Each tactic offers reductions: a reason, and goals that together imply the one at hand.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import sympy as sp

from resolvent.derive.calculus.polynomials import factored
from resolvent.derive.language import work
from resolvent.derive.language.domains import NONNEGATIVE
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.form_words import EIGENVALUE, at_an_eigenvalue
from resolvent.derive.language.steps import Step
from resolvent.derive.language.traces import Applied, MeanTrace, Pseudo, letters
from resolvent.derive.proofs.eigenvalues import has_plain_letters, is_semidefinite
from resolvent.derive.proofs.sign_algebra import by_coefficients, by_roots
from resolvent.derive.proofs.sign_boxes import boxes_needed
from resolvent.derive.proofs.sign_rules import Region, allows, is_broken, requirements, signs

Proof = tuple[Step, ...]


class Goal(NamedTuple):
    e: sp.Expr
    region: Region
    strict: bool = False

    def step(self, reason: str) -> Step:
        return Step(reason, ((sp.Gt if self.strict else sp.Ge)(self.e, 0, evaluate=False),))


Reductions = Iterator[tuple[str, Sequence[Goal]]]


class Prover:
    def __init__(
        self, tactics: Sequence[Callable[["Prover", Goal], Reductions]], allowance: float, boxes: bool = False
    ) -> None:
        self.tactics, self.boxes = tactics, boxes
        self.deadline = work.done() + allowance
        self._proved: dict[Goal, Proof] = {}
        self._failed: dict[Goal, int] = {}

    def plainly(self, e: sp.Expr, region: Region, strict: bool = False) -> bool:
        return self.prove(Goal(e, region, strict), 0) is not None

    def side(self, e: sp.Expr, region: Region, strict: bool = False) -> int:
        """1 or -1 if e plainly keeps that sign, or else 0."""
        return next((s for s in (1, -1) if self.plainly(s * e, region, strict)), 0)

    def is_real(self, e: sp.Expr, region: Region, smooth: bool = False) -> bool:
        """Whether every part of e is real where defined, or with `smooth`, also clear of singularities."""
        if isinstance(e, Expectation):
            return not smooth and self.is_real(*region.under(e))
        if isinstance(e, MeanTrace):
            return not smooth and self._is_real_form(e.form, region.within(EIGENVALUE, NONNEGATIVE))
        needs = requirements(e)
        return (
            needs is not None
            and all(self.is_real(part, region, smooth) for part in e.args)
            and all(self.prove(Goal(need, region, smooth), 1) for need in needs)
        )

    def _is_real_form(self, form: sp.Expr, region: Region) -> bool:
        if not has_plain_letters(form):
            return False
        if len(letters(form)) < 2:
            # A pseudoinverse is real where the inverse is.
            return self.is_real(at_an_eigenvalue(form.replace(Pseudo, lambda inner: inner**-1)), region)
        if form.is_Add or form.is_Mul or (form.is_Pow and form.exp.is_Integer):
            return all(self._is_real_form(part, region) for part in form.args)
        inner = form.base if form.is_Pow else form.args[-1]
        return (
            self._is_real_form(inner, region)
            and is_semidefinite(inner, lambda x: self.plainly(x, region))
            and (not isinstance(form, Applied) or self.is_real(form.function(EIGENVALUE), region))
        )

    def prove(self, goal: Goal, depth: int) -> Proof | None:
        if goal in self._proved:
            return self._proved[goal]
        if is_broken(goal.e) or self._failed.get(goal, -1) >= depth or work.done() > self.deadline:
            return None
        is_new, self._failed[goal] = goal not in self._failed, depth
        proof = (self._directly(goal) if is_new else None) or self._reduced(goal, depth)
        if proof:
            self._proved[goal] = proof
        return proof

    def _directly(self, goal: Goal) -> Proof | None:
        if allows(signs(goal.e, goal.region), goal.strict):
            return (goal.step("By the signs of its parts."),)
        if by_roots(*goal):
            return (goal.step("By an exact count of the polynomial's roots in the interval."),)
        if by_coefficients(*goal):
            reason = "With each range written in a nonnegative variable, no coefficient is negative."
            return (goal.step(reason),)
        if self.boxes and (count := boxes_needed(goal.e, goal.region)):
            return (goal.step(f"By certified ball arithmetic on {count} box{'es' * (count > 1)}."),)
        return None

    def _reduced(self, goal: Goal, depth: int) -> Proof | None:
        if allows(signs(-goal.e, goal.region), True):
            return None
        form = factored(goal.e)
        if form == 0:
            return None if goal.strict else (goal.step("It cancels to 0."),)
        factors = [f.args if f.is_Pow and f.exp.is_Integer else (f, 1) for f in sp.Mul.make_args(form)]
        if sum(not base.is_Rational for base, _ in factors) > 1 or any(power != 1 for _, power in factors):
            if proof := self._by_factors(goal, factors, depth):
                return (*proof, goal._replace(e=form).step("Factor, and multiply the signs."))
            if all(power > 0 for _, power in factors):
                return None
        for tactic in self.tactics if depth else ():
            for reason, goals in tactic(self, goal):
                steps: list[Step] = []
                for part in goals:
                    if not (proof := self.prove(part, depth - 1)):
                        break
                    steps += proof
                else:
                    return (*steps, goal.step(reason))
                if work.done() > self.deadline:
                    return None
        return None

    def _by_factors(self, goal: Goal, factors: list[tuple[sp.Expr, int]], depth: int) -> Proof | None:
        sign, hard = 1, []
        steps: list[Step] = []
        for base, power in factors:
            strict = goal.strict and power > 0
            if power % 2 == 0 and not strict:
                continue
            if side := self.side(base, goal.region, bool(strict)):
                sign *= side ** abs(power)
            else:
                hard.append((base, power, bool(strict)))
        for i, (base, power, strict) in enumerate(hard, 1):
            for side in (sign,) if i == len(hard) and power % 2 else (1, -1):
                if proof := self.prove(Goal(side * base, goal.region, strict), depth):
                    sign *= side ** abs(power)
                    steps += proof
                    break
            else:
                return None
        return tuple(steps or [goal.step("Its factors have known signs.")]) if sign == 1 else None
