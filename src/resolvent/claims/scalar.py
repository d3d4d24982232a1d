"""The verdict on one comparison of scalars."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import sympy as sp

from resolvent.claims.effort import Effort
from resolvent.derive.language.claims import Link, plainly
from resolvent.derive.language.model import Model, Point
from resolvent.derive.proofs import equalities, inequalities
from resolvent.derive.proofs.closed_part import hints
from resolvent.derive.proofs.ends import failure_at_an_end
from resolvent.derive.proofs.finding import Finding
from resolvent.derive.proofs.question import Question, pose
from resolvent.derive.proofs.search import Search


def decide_scalar(model: Model, link: Link, given: Sequence[sp.Rel], effort: Effort) -> Finding:
    question = pose(model, link, given)
    finding = decide_question(question, effort)
    return replace(finding, steps=(*question.derivation.steps[:-1], *finding.steps), where=needed(question))


def needed(question: Question) -> tuple[str, ...]:
    """What the laws and derivatives of the statement require for it to be defined."""
    return tuple(plainly(c.formula) for c in question.kernel.conditions if not c.is_shortcut)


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


def decide_question(question: Question, effort: Effort, known: Sequence[Point] = ()) -> Finding:
    """A proof counts only once a point is known at which the claim is defined and holds."""
    search = Search(question, effort.seed, effort.pinned, effort.scale)
    for point in known:
        search.read({p.name: point[p.name] for p in question.parameters})
    look = search.spot_check(0.2 * effort.left)
    if look.verdict == "refuted":
        return look
    # What a shortcut takes for granted is only ever checked point by point.
    is_provable = not any(condition.is_shortcut for condition in question.kernel.conditions)
    prove = partial(equalities.prove if question.operator == "=" else inequalities.prove, question)
    far = _at_an_end(search, effort) if question.operator != "=" else None
    proof = effort.attempt(prove, 0.3, 12) if is_provable and not far else None
    if proof and search.having("holds"):
        return _proved(proof, search, effort)
    far = _at_an_end(search, effort) if question.operator == "=" else far
    doubt = "" if far else _closed_part(search, effort)
    # A point is a better witness than a limit.
    found = search.thorough(min(2, 0.5 * effort.left) if far else 0.8 * effort.left)
    if found.verdict == "refuted" or far or not search.having("holds"):
        return found if found.verdict == "refuted" else far or found
    if not proof and question.operator != "=" and is_provable:
        proof = effort.attempt(lambda: inequalities.prove_on_box(question), 0.6, 8)
    if proof:
        return _proved(proof, search, effort)
    return Finding("undecided", doubt) if doubt and found.verdict == "confirmed" else found
