"""Sampling as the second route, for a verdict that exact algebra reached on means over matrices."""

from dataclasses import replace

import numpy as np
import sympy as sp

from resolvent.checks.simulation import five_digits
from resolvent.claims.as_written import AsWritten
from resolvent.claims.effort import Effort
from resolvent.claims.mean_draws import ROUNDING, UNSAMPLED, Run, Sampler, entry, excess, margin, with_error
from resolvent.claims.signing import place, unsigned, withheld
from resolvent.derive.language.claims import Comparison
from resolvent.derive.language.model import Model
from resolvent.derive.proofs.finding import Checkpoint, Finding
from resolvent.numerics.ensembles import Array
from resolvent.numerics.statements.simulation import VISIBLE

# If both sides are 0, so many draws make the error small beside the size of one.
AMPLE_DRAWS = 1000


class _Check:
    """At one point: each side against its closed form, or with none, the comparison itself."""

    def __init__(self, at: Checkpoint, operator: str, is_witness: bool) -> None:
        self.at, self.operator, self.is_witness = at, operator, is_witness
        self.derived = np.reshape(list(map(complex, at.values)), (2, -1)) if at.values else None

    def _distances(self, run: Run, derived: Array) -> Array:
        sides = zip((run.lhs, run.rhs), derived, strict=True)
        return np.array([np.abs(x.value.ravel() - exact) / margin(x).ravel() for x, exact in sides])

    def distance(self, run: Run) -> float:
        if self.derived is None:
            return excess(run.gap, self.operator)
        return float(self._distances(run, self.derived).max())

    def is_coarse(self, run: Run) -> bool:
        """Whether it would confuse the sides of a witness, or else miss a gross error."""
        if self.is_witness and self.derived is not None and not self.at.is_level:
            return not (np.abs(self.derived[0] - self.derived[1]) > 2 * margin(run.gap).ravel()).any()
        if self.derived is not None and not self.derived.any():
            return run.gap.draws < AMPLE_DRAWS
        return any(margin(side).max() > VISIBLE * run.size for side in (run.lhs, run.rhs))

    def disagreement(self, run: Run) -> str:
        if self.derived is None:
            found, k = run.gap, int((np.abs(run.gap.value) / margin(run.gap)).argmax())
            told = f"The derivation has {entry(found.value.shape, k)}left - right {self.operator} 0"
        else:
            side, k = divmod(int(self._distances(run, self.derived).argmax()), run.gap.value.size)
            found, value = (run.lhs, run.rhs)[side], five_digits(self.derived[side, k])
            part = f"{entry(found.value.shape, k)}the {('left', 'right')[side]} side"
            told = f"The derivation gives {value} for {part}"
        return (
            f"Two routes disagree{place(self.at)}, so the answer is withheld. {told}, and {found.draws:,} "
            f"draws of the statement as written give {with_error(found.value.flat[k], found.error.flat[k])}."
        )

    def agreement(self, run: Run) -> str:
        where = " at the witness" if self.is_witness else place(self.at)
        if run.error <= 100 * ROUNDING * run.size:
            return f"Sampling agrees{where}."
        is_zero = self.derived is not None and not self.derived.any()
        error = f"{run.error:.1g}" if is_zero else f"{float(f'{100 * run.error / run.size:.1g}'):g}%"
        return f"Sampling agrees{where}, with a standard error of {error} from {run.gap.draws:,} draws."


def signed_by_sampling(model: Model, comparison: Comparison, found: Finding, effort: Effort) -> Finding:
    """The finding, unless draws of the statement as written contradict it beyond doubt."""
    is_witness, cause = found.verdict == "refuted", "it has no point"
    for at in found.checkpoints:
        check = _Check(at, comparison.link.operator, is_witness)
        # An identity in the unknowns was tried at values of its own for them.
        part = (
            model
            if at.root
            else replace(model, unknowns=(), equations=(), potential=None, given=(), select="")
        )
        try:
            claim = AsWritten(
                part, comparison, {k: f for k, f in effort.functions.items() if k not in at.matrices}
            )
            # The closed forms of the sides hold whether or not the conditions on matrices do.
            given = claim.given if is_witness or not at.values else ()
            sampler = Sampler(claim.written.statement, claim.lhs, claim.rhs, given, effort)
            point = {**at.point, **{name: sp.S(k) for name, k in at.sizes.items()}}
            whole = replace(at, point={**claim.whole(point), **point})
            run, is_off = sampler.settled(whole, check.distance, check.is_coarse)
            if is_off:
                return withheld(found, check.disagreement(run))
            if run.gap.has_error and check.distance(run) <= 1 and not check.is_coarse(run):
                return replace(found, evidence=f"{found.evidence} {check.agreement(run)}", signed=True)
            cause = run.gap.tail.words or "sampling is too coarse to tell"
        except UNSAMPLED as error:
            cause = str(error).rstrip(".")
    return unsigned(found, cause)
