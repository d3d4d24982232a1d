"""What a verdict on derivatives of matrices must add: where the chain rule holds, and the convention."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import sympy as sp

from resolvent.claims.effort import Effort
from resolvent.derive.calculus.matrices.gradients import conditions
from resolvent.derive.language.claims import Link
from resolvent.derive.language.model import Model
from resolvent.derive.proofs.finding import Finding

Decide = Callable[[Model, Link, Sequence[sp.Rel], Effort], Finding]


def with_conventions(
    decide: Decide, model: Model, link: Link, given: Sequence[sp.Rel], effort: Effort
) -> Finding:
    formulas = sp.Tuple(*link.sides, *given)
    where = [need.words for need in conditions.needs(formulas)]
    found = decide(model, link, given, effort)
    notes = list(map(conditions.convention, conditions.symmetric_variables(formulas)))
    if notes and found.verdict == "refuted":
        job = partial(
            decide, model, link.rewritten(conditions.in_the_upper_triangle), given, effort.share(0.5)
        )
        if (other := effort.attempt(job, 0.5, 4)) and other.verdict in ("proved", "confirmed"):
            notes.append(
                f"The claim is {other.verdict} in the other convention, which differentiates in each entry "
                "on and above the diagonal. For the gradient G here, that one is 2*G - diag(diag(G))."
            )
    if where and found.verdict != "refuted":
        notes.append(f"The derivative is taken only where {' and '.join(where)}.")
        found = replace(found, where=(*found.where, *where))
    return replace(found, evidence=" ".join([found.evidence, *notes]))
