"""The verdict on a claim that a file can express: each link goes to the means that suit it."""

from dataclasses import replace
from functools import partial

import sympy as sp

from resolvent.claims.covariances import covariances_of, needed_inverses
from resolvent.claims.effort import Effort
from resolvent.claims.posing import posed, used_part
from resolvent.claims.scalar import decide_scalar
from resolvent.claims.signing import refereed, signed
from resolvent.claims.vectors import decide_for_vectors
from resolvent.derive.language.claims import Claim, Comparison, is_existence, plainly
from resolvent.derive.language.errors import InputError, ResolventError
from resolvent.derive.language.matrices import Matrix, Size
from resolvent.derive.language.model import Model
from resolvent.derive.language.operators import BigO, Limit, Substitution
from resolvent.derive.language.printing import text
from resolvent.derive.language.steps import Step
from resolvent.derive.proofs.finding import Finding, Outcome
from resolvent.derive.proofs.question import needed_part


def _refuse_beside_matrices(model: Model, formulas: sp.Basic) -> None:
    """Exact algebra on matrices would hold these fixed, and a finite matrix cannot follow them."""
    found = {"a recursion": model.recursion, "an optimised parameter": model.optimised}
    for what, is_there in {**found, "subs": formulas.has(Substitution)}.items():
        if is_there:
            raise InputError(
                f"a claim cannot hold both matrices and {what}. Make the trace an output, and use eval."
            )


def _by_the_engine(model: Model, comparison: Comparison, effort: Effort) -> Finding:
    model, link, given = posed(model, comparison, effort.functions)
    formulas = sp.Tuple(*link.sides, *given)
    if formulas.has(Matrix, Size):
        _refuse_beside_matrices(needed_part(model, formulas), formulas)
        from resolvent.claims.gradients import with_conventions
        from resolvent.claims.matrix import decide_matrices

        finding = with_conventions(decide_matrices, model, link, given, effort)
    elif formulas.has(Limit, BigO):
        from resolvent.claims.asymptotic import decide_asymptotic

        counted = run.steps.free_symbols if (run := needed_part(model, formulas).recursion) else set()
        if any(node.args[1] in counted for node in formulas.atoms(Limit, BigO)):
            raise InputError(
                "no limit is taken in the steps of a recursion. Put its fixed point in [system]."
            )
        finding = decide_asymptotic(model, link, given, effort)
    else:
        finding = decide_scalar(model, link, given, effort)
    shown = (plainly(c) for c in given if not is_existence(c))
    where = (*shown, *finding.where, *needed_inverses(model, formulas))
    return replace(finding, where=tuple(dict.fromkeys(where)))


def decide_unsigned(model: Model, comparison: Comparison, effort: Effort) -> Finding:
    """`effort.functions` binds functions and vectors. The claim is about every value of the others."""
    try:
        part = used_part(model, comparison)
        if vectors := [v for name, v in part.vectors.items() if name not in effort.functions]:
            return decide_for_vectors(vectors, effort, partial(decide_unsigned, model, comparison))
        if names := [name for name in part.functions if name not in effort.functions]:
            from resolvent.claims.functions import decide_for_functions

            return decide_for_functions(
                model, comparison, names, effort, partial(decide_unsigned, model, comparison)
            )
        return refereed(model, comparison, _by_the_engine(model, comparison, effort), effort)
    except ResolventError as error:
        return Finding("undecided", f"It could not be evaluated: {error}")


def decide_link(model: Model, comparison: Comparison, effort: Effort) -> Finding:
    finding = decide_unsigned(model, comparison, effort)
    part = used_part(model, comparison)
    if pinned := [name for name in part.functions if name in effort.functions]:
        finding = finding.naming({name: text(effort.functions[name](sp.Symbol("x"))) for name in pinned})
    formulas = sp.Tuple(*comparison.link.sides, *(tree.meaning for tree in comparison.given))
    listed = [*part.vectors, *(value.name for value in covariances_of(model, formulas))]
    if pinned := [name for name in listed if name in effort.functions]:
        evidence = f"For the given {' and '.join(pinned)}: {finding.evidence}"
        finding = replace(finding, evidence=evidence, pins={**effort.words, **finding.pins})
    if finding.verdict == "undecided" or not finding.checkpoints:
        return finding
    if finding.reading == "limit":
        from resolvent.claims.simulated import signed_by_simulation

        return signed_by_simulation(model, comparison, finding, effort)
    if any(x.head == "average" for tree in (*comparison.sides, *comparison.given) for x in tree.walk()):
        from resolvent.claims.mean_signing import signed_by_sampling

        return signed_by_sampling(model, comparison, finding, effort)
    return signed(model, comparison, finding, effort)


def decide_chain(model: Model, claim: Claim, effort: Effort) -> tuple[Finding, int | None]:
    """The finding, and the index of the first link that is refuted."""
    count, findings = len(claim.links), []
    for index, comparison in enumerate(claim.comparisons):
        findings.append(decide_link(model, comparison, effort.share(min(1.0, 1.5 / (count - index)))))
        if findings[-1].verdict == "refuted":
            break
    last = findings[-1]
    broken = len(findings) - 1 if last.verdict == "refuted" else None
    if count == 1:
        return last, broken
    if broken is not None:
        before = "".join(f" Link {k} is {f.verdict}." for k, f in enumerate(findings[:-1], 1))
        link = claim.comparisons[broken]
        evidence = f"Link {broken + 1} of {count} breaks: {link}. {last.evidence}{before}"
        return replace(last, evidence=evidence), broken
    weakest_first: tuple[Outcome, ...] = ("undecided", "confirmed", "proved")
    steps = [
        step for k, f in enumerate(findings, 1) for step in (Step(f"Link {k} is {f.verdict}."), *f.steps)
    ]
    return Finding(
        min((f.verdict for f in findings), key=weakest_first.index),
        " ".join(f"Link {k} is {f.verdict}. {f.evidence}" for k, f in enumerate(findings, 1)),
        tuple(dict.fromkeys(steps)),
        convergence=tuple(plot for f in findings for plot in f.convergence),
        reading="limit" if any(f.reading == "limit" for f in findings) else "exact",
        where=tuple(dict.fromkeys(condition for f in findings for condition in f.where)),
        signed=all(f.signed for f in findings),
    ), None
