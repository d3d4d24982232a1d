"""The second route's part in a verdict: it settles open points, and signs or withholds the answer."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from flint import acb, arb, ctx

from resolvent.checks.gruntz import with_limits_taken
from resolvent.checks.statement import holds_matrices
from resolvent.claims.as_written import AsWritten
from resolvent.claims.covariance_trials import typed_covariances
from resolvent.claims.effort import Effort
from resolvent.derive.language.claims import Comparison
from resolvent.derive.language.errors import WorkLimitError
from resolvent.derive.language.model import Model
from resolvent.derive.language.time_limit import work_limit
from resolvent.derive.proofs.conclusions import pinned, typed
from resolvent.derive.proofs.finding import Checkpoint, Finding
from resolvent.derive.proofs.readings import is_moderate, shown
from resolvent.numerics.errors import ConvergenceError, UnsupportedError
from resolvent.numerics.statements.functions import Ball, inexact
from resolvent.numerics.statements.matrices import Setting, on_matrices
from resolvent.numerics.statements.opinions import Look, Opinion, opinion

# In the second route's units: the work for one point, and that after which no further point is begun.
POINT_WORK, ENOUGH_WORK = 150_000, 40_000
# The same, for all the points at which the engine has no value. So many undefined ones are tried.
REFEREE_WORK, SAMPLED = 300_000, 3
# In the engine's units.
GRUNTZ_WORK = 0.7


def place(checkpoint: Checkpoint) -> str:
    values = {**checkpoint.point, **checkpoint.sizes}
    words = {**typed_covariances(checkpoint.functions), **{name: pinned(x) for name, x in values.items()}}
    return " at " * bool(words) + ", ".join(f"{name} = {x}" for name, x in words.items())


def _listed(values: Sequence[Ball]) -> str:
    texts = [shown(acb(inexact(value)), 10) for value in values]
    return " and ".join(texts) if len(texts) < 3 else f"the entries {', '.join(texts[:8])}"


def _as_written(model: Model, comparison: Comparison, checkpoint: Checkpoint, effort: Effort) -> AsWritten:
    """Finite matrices come with values of their own for the unknowns and the covariances."""
    functions = {**effort.functions, **checkpoint.functions}
    if checkpoint.sizes or checkpoint.matrices:
        model = replace(model, unknowns=(), equations=(), potential=None, given=(), select="")
    return AsWritten(model, comparison, {k: x for k, x in functions.items() if k not in checkpoint.matrices})


def _on_matrices(claim: AsWritten, checkpoint: Checkpoint) -> Look:
    sides, point = (claim.lhs, claim.rhs), {**checkpoint.point, **claim.whole(checkpoint.point)}
    setting = Setting(claim.written.statement, point, checkpoint.sizes, claim.lhs + claim.rhs)
    given = {name: np.array(matrix.tolist(), float) for name, matrix in checkpoint.matrices.items()}
    try:
        left, right = on_matrices(setting, sides, checkpoint.sizes, given)
    except (UnsupportedError, ConvergenceError) as error:
        return Look(cause=str(error))
    return Look((*left, *right), is_estimate=False)


def _gap(values: Sequence[acb]) -> arb | None:
    """What the second route must resolve, to see that the sides differ."""
    half = len(values) // 2
    with ctx.workprec(16384):
        gaps = [abs(a - b).lower() for a, b in zip(values[:half], values[half:], strict=False)]
    gap = max((x for x in gaps if x.is_finite() and x > 0), default=None)
    return None if gap is None else gap / 100


def _opinion(claim: AsWritten, checkpoint: Checkpoint, is_witness: bool, scale: int) -> Opinion:
    resolution = _gap(checkpoint.values) if is_witness else None
    if checkpoint.sizes or checkpoint.matrices:
        return opinion(iter([_on_matrices(claim, checkpoint)]), checkpoint.values, resolution)
    sides = claim.sides(checkpoint)
    found = opinion(claim.looks(sides, checkpoint, POINT_WORK * scale), checkpoint.values, resolution)
    if found.status == "unsettled" and not checkpoint.end and any("limit" in side.heads for side in sides):
        with suppress(UnsupportedError, WorkLimitError):
            with work_limit(GRUNTZ_WORK * scale):
                sides = [with_limits_taken(s, claim.written, claim.whole(checkpoint.point)) for s in sides]
            return opinion(claim.looks(sides, checkpoint, POINT_WORK * scale), checkpoint.values, resolution)
    return found


def withheld(finding: Finding, reason: str) -> Finding:
    return Finding("undecided", reason, finding.steps, reading=finding.reading, where=finding.where)


def unsigned(finding: Finding, cause: str) -> Finding:
    return replace(finding, evidence=f"{finding.evidence} No second route signs this: {cause}.")


def signed(model: Model, comparison: Comparison, finding: Finding, effort: Effort) -> Finding:
    """The finding, unless the statement as written says otherwise at one of its checkpoints."""
    opinions, spent, is_witness = [], 0.0, finding.verdict == "refuted"
    for checkpoint in (c for c in finding.checkpoints if c.values):
        try:
            claim = _as_written(model, comparison, checkpoint, effort)
        except UnsupportedError as error:
            return unsigned(finding, str(error))
        opinions.append(found := _opinion(claim, checkpoint, is_witness, effort.scale))
        if found.status == "disagrees":
            return withheld(
                finding,
                f"Two routes disagree{place(checkpoint)}, so the answer is withheld. The derivation gives "
                f"{_listed(checkpoint.values)}, and the statement as written gives {_listed(found.values)}.",
            )
        if (spent := spent + claim.work) > ENOUGH_WORK * effort.scale:
            break
    if opinions and all(found.status == "undefined" for found in opinions):
        where = "at the witness that was found" if is_witness else "at any point that was tried"
        return withheld(finding, f"As it is written it has no value {where}: {opinions[0].cause}.")
    if not (count := sum(found.status == "agrees" for found in opinions)):
        return unsigned(finding, next((found.cause for found in opinions if found.cause), "it has no point"))
    where = "at the witness" if is_witness else f"at {count} point{'s' * (count > 1)}"
    return replace(finding, evidence=f"{finding.evidence} A second route agrees {where}.", signed=True)


def _outcome(claim: AsWritten, operator: str, checkpoint: Checkpoint, scale: int) -> str:
    """What the second route alone finds: holds, fails, undefined or unclear."""
    if holds_matrices(claim.lhs + claim.rhs, claim.model):
        return "unclear"
    gap = opinion(claim.looks([claim.lhs - claim.rhs], checkpoint, POINT_WORK * scale), [acb(0)])
    if gap.status in ("undefined", "unsettled"):
        return "undefined" if gap.status == "undefined" else "unclear"
    if gap.status == "agrees":
        return "holds" if operator in ("=", "<=", ">=") else "fails" if gap.values[0] == 0 else "unclear"
    value = acb(inexact(gap.values[0]))
    if operator in ("=", "!="):
        return "fails" if operator == "=" else "holds"
    if not value.imag.contains(0):
        return "undefined"
    return "holds" if bool(value.real > 0) == (operator[0] == ">") else "fails"


def _alone(claim: AsWritten, checkpoint: Checkpoint, finding: Finding, effort: Effort) -> Finding:
    """The claim fails at a point where only the second route has a value."""
    looks = claim.looks([claim.lhs, claim.rhs], checkpoint, POINT_WORK * effort.scale)
    if not (values := next((look.values for look in looks if look.values), ())):
        return withheld(finding, f"It may fail{place(checkpoint)}. {checkpoint.cause}")
    covariances = typed_covariances(checkpoint.functions)
    return Finding(
        "refuted",
        f"As it is written, its sides are {_listed(values)}{place(checkpoint)}. That is by the second route "
        "alone, at two levels of accuracy: the derivation has no value there.",
        counterexample=covariances | {name: typed(x) for name, x in checkpoint.point.items()},
        sides=(_listed(values[:1]), _listed(values[1:])),
        pins=covariances | {name: pinned(x) for name, x in checkpoint.point.items()},
        where=finding.where,
    )


def refereed(model: Model, comparison: Comparison, finding: Finding, effort: Effort) -> Finding:
    """The finding, once the second route has been to the points at which the engine has no value.

    Those that the engine calls undefined are only sampled, unless one of them turns out to have a value.
    """
    points = [c for c in finding.checkpoints if not c.values and finding.verdict != "refuted"]
    # `trust` counts down the undefined points to sample. At -1 one had a value, so all are examined.
    trust, doubt, claims = SAMPLED, None, dict[tuple[Any, ...], AsWritten]()
    for checkpoint in (c for c in points if c.is_open or trust):
        outcome, key = "unclear", tuple(checkpoint.functions.items())
        if key not in claims:
            with suppress(UnsupportedError):
                claims[key] = _as_written(model, comparison, checkpoint, effort)
        if (claim := claims.get(key)) and sum(c.work for c in claims.values()) < REFEREE_WORK * effort.scale:
            outcome = _outcome(claim, comparison.link.operator, checkpoint, effort.scale)
        if claim and outcome == "fails":
            return _alone(claim, checkpoint, finding, effort)
        if not checkpoint.is_open:
            trust = -1 if outcome == "holds" or trust < 0 else trust - 1
        if outcome == "unclear" and (checkpoint.is_open or (trust < 0 and is_moderate(checkpoint.point))):
            doubt = doubt or checkpoint
    if doubt and finding.verdict != "undecided":
        reason = f"It holds at other points, but could not be settled{place(doubt)}. {doubt.cause}"
        return withheld(finding, reason)
    return finding
