"""The verdict on one comparison of scalars."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import sympy as sp

from resolvent.claims.covariance_trials import Trial, Values
from resolvent.claims.covariances import (
    GENERIC_WORK,
    OTHER_WORK,
    Attempts,
    covariances_of,
    for_every_covariance,
)
from resolvent.claims.effort import Effort
from resolvent.derive.kernel.stages import formulas
from resolvent.derive.language.calls import Solved
from resolvent.derive.language.claims import Link, plainly
from resolvent.derive.language.covariances import CovarianceValue
from resolvent.derive.language.model import Model, Point
from resolvent.derive.language.printing import text
from resolvent.derive.language.steps import Step
from resolvent.derive.language.traces import Applied, as_matrix, invertible
from resolvent.derive.language.validity import Condition
from resolvent.derive.proofs import equalities, inequalities
from resolvent.derive.proofs.closed_part import hints
from resolvent.derive.proofs.ends import failure_at_an_end
from resolvent.derive.proofs.finding import Finding
from resolvent.derive.proofs.identification import identified, regimes
from resolvent.derive.proofs.question import Question, pose
from resolvent.derive.proofs.search import Search

# Further trials for an inequality in several covariances, with and without a root to find in each.
FEW_TRIALS, MANY_TRIALS = 24, 120


def decide_scalar(model: Model, link: Link, given: Sequence[sp.Rel], effort: Effort) -> Finding:
    question = pose(model, link, given)
    values = covariances_of(model, sp.Tuple(*link.sides, *given))
    if all(value.is_given for value in values):
        finding = decide_question(question, effort, prove=partial(_with_values, question) if values else None)
    elif _calls_itself(question):
        return for_every_covariance(most=8)(decide_scalar)(model, link, given, effort)
    else:
        more = 0 if question.operator == "=" else FEW_TRIALS if question.kernel.systems else MANY_TRIALS
        finding = _for_every_covariance(question, Attempts(values, effort, more))
    return replace(finding, steps=(*question.derivation.steps[:-1], *finding.steps), where=needed(question))


def needed(question: Question) -> tuple[str, ...]:
    """What the laws and derivatives of the statement require for it to be defined."""
    kernel = (question.in_general() if question.derivation.model.covariances else question).kernel
    return tuple(_in_words(c) for c in kernel.conditions if not c.is_shortcut)


def _in_words(condition: Condition) -> str:
    for form in (node.form for node in condition.margin.atoms(Applied)):
        if condition == invertible(form, condition.breach):
            return f"{text(as_matrix(form))} is invertible"
    return plainly(condition.formula)


def _calls_itself(question: Question) -> bool:
    return any(formula.has(Solved) for formula in formulas(question.kernel))


def _is_provable(question: Question) -> bool:
    """What a shortcut takes for granted is only ever checked point by point."""
    return not any(condition.is_shortcut for condition in question.kernel.conditions)


def _proof(question: Question) -> Finding | None:
    prove = equalities.prove if question.operator == "=" else inequalities.prove
    cases, said, steps = regimes(question), list[str](), list[Step]()
    for case, opening in cases:
        simpler, matches = identified(case)
        if not (opening or matches) or not (found := prove(simpler)):
            return prove(question)
        said += [*(step.reason for step in matches), found.evidence]
        steps += [*opening * (len(cases) > 1), *matches, *found.steps]
    return Finding("proved", " ".join(dict.fromkeys(said)), tuple(steps)) if cases else None


def _with_values(question: Question) -> Finding | None:
    return _proof(question if _calls_itself(question) else question.in_general())


def _for_every_covariance(question: Question, attempts: Attempts) -> Finding:
    """One derivation serves every trial."""
    effort, searches = attempts.effort, dict[tuple[CovarianceValue, ...], Search]()

    def search(values: Values) -> Search:
        if (key := tuple(values.values())) not in searches:
            searches[key] = Search(question.holding(values), effort.seed, effort.pinned, effort.scale)
        return searches[key]

    def seen(values: Values, found: Finding) -> Finding | None:
        is_cut_short = search(values).left <= 0 and not search(values).having("holds", "fails")
        return None if is_cut_short else found

    def look(values: Values, share: Effort) -> Finding | None:
        return seen(values, search(values).spot_check(share.left))

    def look_widely(values: Values, share: Effort) -> Finding | None:
        return seen(values, search(values).broad(share.left))

    if found := attempts.run(look, _is_early, OTHER_WORK, 0.35):
        return found
    proof = effort.attempt(partial(_with_values, question), 0.3, 12) if _is_provable(question) else None
    if not (proof and attempts.held()) and (found := attempts.run(look, _is_any, OTHER_WORK, 0.4)):
        return found
    if proof and attempts.held():
        every = replace(proof, evidence=f"For every {attempts.subject}: {proof.evidence}")

        def checked(values: Values, share: Effort) -> Finding:
            return _proved(every, search(values), share)

        held = [trial for trial, _ in attempts.held()[:4]]
        found = attempts.run(checked, lambda _, trial: trial in held, 0.7, 0.5)
        return found or attempts.with_checkpoints(every)

    def in_full(values: Values, share: Effort) -> Finding:
        return decide_question(question.holding(values), share, prove=lambda: None)

    found = attempts.run(in_full, lambda _, trial: trial.is_generic, GENERIC_WORK, 0.7)
    found = found or attempts.run(look_widely, lambda _, trial: not trial.is_generic, 0.7, 0.8)
    return found or attempts.summary()


def _is_early(place: int, trial: Trial) -> bool:
    """These come before a proof is sought: they are quick, and most slips fail at one."""
    is_zero = not any(np.any(value.data) for value in trial.values.values())
    return trial.is_generic or is_zero or place in (0, 1, 2, 4, 6)


def _is_any(place: int, trial: Trial) -> bool:
    return True


def _proved(proof: Finding, search: Search, effort: Effort) -> Finding:
    """A proof is about formulas, which may not reach a kink, a closed end or every region."""
    found = search.check_edges(0.3 * effort.left)
    return found if found.verdict == "refuted" else replace(proof, checkpoints=search.checkpoints(True))


def _at_an_end(search: Search, effort: Effort) -> Finding | None:
    for pin in search.pins[:4]:
        for base in search.bases(pin)[:1]:
            if found := effort.attempt(
                partial(failure_at_an_end, search.question, base, pin, effort.scale), 0.5, 1
            ):
                return found
    return None


def _closed_part(search: Search, effort: Effort) -> str:
    """Read any point that the part in closed form hints at, and return any doubt that it leaves."""
    is_closed = not search.is_costly and search.candidates.is_explicit(search.candidates.compared)
    for pin in () if is_closed else search.pins[:2]:
        for base in search.bases(pin)[:1]:
            job = partial(hints, search.question, base, pin, effort.seed, effort.scale)
            points, doubt = effort.attempt(job, 0.6, 4) or ([], "The work ran out. Raise --timeout.")
            for point in points:
                search.read(point)
            if doubt:
                return doubt
    return ""


def decide_question(
    question: Question,
    effort: Effort,
    known: Sequence[Point] = (),
    prove: Callable[[], Finding | None] | None = None,
) -> Finding:
    """A proof counts only once a point is known at which the claim is defined and holds.

    `prove` takes the place of the proofs from the question's own formulas.
    """
    search = Search(question, effort.seed, effort.pinned, effort.scale)
    for point in known:
        search.read({p.name: point[p.name] for p in question.parameters})
    look = search.spot_check(0.2 * effort.left)
    if look.verdict == "refuted":
        return look
    is_provable = _is_provable(question)
    far = _at_an_end(search, effort) if question.operator != "=" else None
    proof = effort.attempt(prove or partial(_proof, question), 0.3, 12) if is_provable and not far else None
    if proof and search.having("holds"):
        return _proved(proof, search, effort)
    far = _at_an_end(search, effort) if question.operator == "=" else far
    doubt = "" if far else _closed_part(search, effort)
    # A point is a better witness than a limit.
    found = search.thorough(min(2, 0.5 * effort.left) if far else 0.8 * effort.left)
    if found.verdict == "refuted" or far or not search.having("holds"):
        return found if found.verdict == "refuted" else far or found
    if not proof and question.operator != "=" and is_provable and not prove:
        proof = effort.attempt(lambda: inequalities.prove_on_box(question), 0.6, 8)
    if proof:
        return _proved(proof, search, effort)
    return Finding("undecided", doubt) if doubt and found.verdict == "confirmed" else found
