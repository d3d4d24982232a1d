"""A set of claims to verify, and the way from one of them to its Verdict."""

import shlex
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import sympy as sp

from resolvent.claims.effort import Effort
from resolvent.claims.formula import decide_chain
from resolvent.claims.python import PythonClaim
from resolvent.claims.python_instances import decide_python
from resolvent.claims.repair import suggest
from resolvent.derive.calculus.polynomials import factored
from resolvent.derive.language import work
from resolvent.derive.language.claims import Claim, Link
from resolvent.derive.language.errors import TimeLimitError
from resolvent.derive.language.matrices import Matrix
from resolvent.derive.language.matrix_operators import Mean
from resolvent.derive.language.model import Model
from resolvent.derive.language.naming import among
from resolvent.derive.language.notation import names_in
from resolvent.derive.language.operators import BigO, Limit
from resolvent.derive.language.printing import latex, text
from resolvent.derive.language.time_limit import time_limit
from resolvent.reports.verdict import ShownStep, Verdict

# The work that a claim may take for each second of its time limit. It leaves room for the second route.
WORK_PER_SECOND = 0.55
# A longer left - right is not shown.
SHORT = 60


class ModelClaim(NamedTuple):
    model: Model
    claim: Claim

    @property
    def name(self) -> str:
        return self.claim.name


Entry = ModelClaim | PythonClaim


def entries_of(model: Model) -> list[Entry]:
    return [ModelClaim(model, claim) for claim in model.claims]


@dataclass(frozen=True)
class Audit:
    title: str
    entries: Sequence[Entry]
    preface: str = ""
    # Statements that are left out, and why.
    unchecked: Mapping[str, str] = field(default_factory=dict)


def names_of(model: Model) -> set[str]:
    """The names that a report on the model's claims may print."""
    sides = (side for claim in model.claims for c in claim.comparisons for side in (*c.sides, *c.given))
    declared = [
        *(p.name for p in model.parameters),
        *map(str, model.determined),
        *model.vectors,
        *model.macros,
        *map(str, model.sizes),
    ]
    return {*declared, *model.functions, *model.definitions, *model.outputs, *model.matrices}.union(
        *map(names_in, sides)
    )


def pending(entry: Entry) -> Verdict:
    """The claim, with nothing decided."""
    if isinstance(entry, ModelClaim):
        claim = entry.claim
        with among(names=names_of(entry.model)):
            return Verdict(
                claim.name, claim.text(), claim.latex(), claim.expect, claim.note, typed=claim.typed
            )
    return Verdict(entry.name, entry.statement, entry.latex, entry.expect, entry.note, typed=entry.statement)


def _difference(link: Link) -> str:
    """left - right, if it is short and says more than the sides do."""
    if isinstance(link.lhs, Matrix) or 0 in link.sides or link.sides.has(Limit, BigO, Mean, sp.oo):
        return ""
    gap = link.lhs - link.rhs
    shortest = min(map(text, (gap, factored(gap), sp.expand_mul(gap))), key=len)
    return shortest if len(shortest) <= SHORT else ""


def judge(entry: Entry, effort: Effort, seconds: float, command: Sequence[str]) -> Verdict:
    """`command` is the start of the command line that verifies the same source, if there is one."""
    start = time.monotonic()
    effort = replace(effort, deadline=work.done() + WORK_PER_SECOND * seconds)
    broken, suggestion, difference = None, "", ""
    if isinstance(entry, ModelClaim):
        model, claim = entry
        finding, broken = decide_chain(model, claim, effort)
        if broken is not None:
            # The verdict stands, so these extras must neither carry it past its time limit nor fail it.
            with (
                suppress(TimeLimitError, ValueError, ArithmeticError),
                time_limit(max(0.9 * seconds + start - time.monotonic(), 1e-3), "A repair"),
            ):
                difference = effort.attempt(partial(_difference, claim.links[broken]), 1, 0.3) or ""
                most = 2 if claim.expect == "refuted" else min(10, effort.left / 3)
                short = replace(effort, deadline=min(effort.deadline, work.done() + most))
                suggestion = effort.attempt(partial(suggest, model, claim, broken, short), 0.95, 11) or ""
        broken = broken + 1 if broken is not None and len(claim.links) > 1 else None
    else:
        finding = decide_python(entry, effort)
    words = [*command, *(f"{name}={value}" for name, value in finding.pins.items())]
    words += [f"--claim={entry.name}"] if entry.name.startswith("-") else ["--claim", entry.name]
    words += ["--seed", str(effort.seed)] * bool(effort.seed) + ["--thorough"] * (effort.scale > 1)
    with among(names=names_of(entry.model) if isinstance(entry, ModelClaim) else ()):
        steps = tuple(
            ShownStep(step.reason, tuple(map(text, step.formulas)), tuple(map(latex, step.formulas)))
            for step in finding.steps
        )
    return replace(
        pending(entry),
        verdict=finding.verdict,
        evidence=finding.evidence,
        steps=steps,
        counterexample=finding.counterexample,
        sides=finding.sides,
        link=broken,
        suggestion=suggestion,
        rerun=shlex.join(words) if command and finding.verdict == "refuted" else "",
        convergence=finding.convergence,
        reading=finding.reading,
        where=finding.where,
        signed=finding.signed,
        difference=difference,
        seconds=time.monotonic() - start,
    )
