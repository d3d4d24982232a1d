"""The verdict on a claim about finite matrices, which is to hold exactly at every size."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import sympy as sp

from resolvent.claims.beside_matrices import in_the_scalars, off_the_kinks, unscanned_waves
from resolvent.claims.covariance_trials import MAX_DENSE
from resolvent.claims.effort import Effort
from resolvent.claims.matrix_findings import asymmetric, checkpoints_of, hinted, refutation, suspicion
from resolvent.claims.matrix_points import is_allowed, trial_points
from resolvent.derive.calculus.expansion import with_needs
from resolvent.derive.calculus.matrices.chains import is_symmetric
from resolvent.derive.calculus.matrices.gradients.conditions import diffs
from resolvent.derive.calculus.matrices.ranks import needed_sizes
from resolvent.derive.language import matrices as m
from resolvent.derive.language import records
from resolvent.derive.language.claims import Link, plainly
from resolvent.derive.language.covariances import CovarianceValue
from resolvent.derive.language.errors import BeyondMethod, NoRuleError
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.functions import unfold
from resolvent.derive.language.matrix_kinds import Blocks, Covariance, Diagonal
from resolvent.derive.language.model import Model
from resolvent.derive.language.operators import BigO, Binder, Limit, Total
from resolvent.derive.language.points import pins_for
from resolvent.derive.language.printing import text
from resolvent.derive.language.validity import Needs
from resolvent.derive.proofs.finding import Finding
from resolvent.derive.proofs.matrix_descent import descend
from resolvent.derive.proofs.matrix_draws import GENERIC, MAX_SIZE
from resolvent.derive.proofs.matrix_identities import deduce
from resolvent.derive.proofs.matrix_inequalities import prove_nonnegative
from resolvent.derive.proofs.matrix_order import ordered_gap
from resolvent.derive.proofs.matrix_shrinking import simplest
from resolvent.derive.proofs.matrix_sizes import on_sizes
from resolvent.derive.proofs.matrix_trials import MatrixTrials
from resolvent.derive.proofs.question import needed_part, with_conditions

TRIALS = {"=": 72, "inequality": 160}
# Fewer trials than this at which both sides are defined confirm nothing.
ENOUGH = 24


def _hidden_slope(model: Model, formulas: sp.Basic) -> bool:
    """Whether a `diff` acts through what exact algebra holds fixed, or through a mean that has a kink."""
    unknowns = [unknown.symbol for unknown in model.unknowns]
    for body, symbol in diffs(formulas):
        held = [model.sizes.get(size, 1) for size in body.atoms(m.Size)]
        held += [argument for x in body.atoms(m.Named) for argument in x.law_arguments]
        integrands = sp.Tuple(
            *(unfold(mean.integrand) for mean in body.atoms(Expectation) if mean.has(symbol))
        )
        if not all(isinstance(f, records.SMOOTH) for f in integrands.atoms(sp.Function, sp.Max, sp.Min)):
            return True
        if sp.Tuple(*held).has(symbol) or (symbol not in unknowns and body.has(*unknowns)):
            return True
    return False


def _with_ratios(model: Model, sides: sp.Tuple) -> sp.Tuple:
    """The sides with the proportions of [sizes] built in: n for 2*d, or d/n for a parameter."""
    sizes = [size for size in model.sizes if sides.has(size)]
    for size in sizes[1:]:
        ratio = model.sizes[size] / model.sizes[sizes[0]]
        if ratio.is_Rational:
            sides = sides.xreplace({size: ratio * sizes[0]})
        for symbol in sp.ordered(ratio.free_symbols & sides.free_symbols):
            if len(roots := sp.solve(ratio - size / sizes[0], symbol)) == 1:
                sides = sides.xreplace({symbol: roots[0]})
                break
    return sides


def _proof(
    model: Model, link: Link, given: Sequence[sp.Rel], trials: MatrixTrials
) -> tuple[Finding, bool] | None:
    """The proof, and whether it is of the real parts only."""
    if link.operator == "=":
        proof = deduce(link.lhs, link.rhs, given)
        if not proof and (tied := _with_ratios(model, link.sides)) != link.sides:
            proof = deduce(*tied)
        if not proof:
            return None
        kinds = {"invertible": proof.invertible, "nonzero": proof.nonzero}
        taken = ", and ".join(f"{', '.join(names)} to be {kind}" for kind, names in kinds.items() if names)
        taken = f" It takes {taken}." * bool(taken)
        evidence = f"Matrix algebra reduces the difference to 0, for all sizes and matrices.{taken}"
        return Finding("proved", evidence, proof.steps), proof.real_part_only
    sides = sp.Tuple(trials.lhs, trials.rhs)
    lhs, rhs = _with_ratios(model, sides) if sides.has(Covariance) else sides
    strict, domains = link.operator in ("<", ">", "!="), {p.symbol: p.domain for p in model.parameters}
    for operator in "<>" if link.operator == "!=" else link.operator[0]:
        if steps := prove_nonnegative(ordered_gap(lhs, operator, rhs), strict, domains, given):
            inverted = sorted({text(node.matrix) for node in sides.atoms(m.Inverse)})
            taken = f" It takes {', '.join(inverted)} to be invertible." * bool(inverted)
            reach = f"This holds at all {'such ' * bool(on_sizes(given))}sizes."
            return Finding("proved", f"{steps[0].reason} {reach}{taken}", steps), False
    return None


def _by_trials(
    model: Model, link: Link, given: Sequence[sp.Rel], effort: Effort, proof_only: bool
) -> Finding:
    # A sum or a prox is evaluated in the engine's terms, unless those hold only under conditions.
    has_plain_binder = any(not node.has(m.Functional) for node in link.sides.atoms(Binder))
    if has_plain_binder and not with_needs(link.sides).has(Needs):
        link = link.rewritten(with_needs)
    formulas = sp.Tuple(*link.sides, *given)
    conditioned, rest = with_conditions(model, given)
    part = needed_part(conditioned, formulas)
    if not formulas.has(m.Size):
        part = Model(part.name, parameters=part.parameters)
    unknowns = [unknown.name for unknown in model.unknowns if formulas.has(unknown.symbol)]
    full = TRIALS.get(link.operator, TRIALS["inequality"]) * effort.scale
    proof, doubt, held, largest, branch, late = None, None, [], 1, 0, 0
    for pinned in pins_for(part.parameters, effort.pinned):
        if not (points := trial_points(part, pinned, effort.seed, formulas)):
            return Finding("undecided", "No point was found that meets the conditions and the pinned values.")
        first: MatrixTrials | None = None
        for count in (GENERIC,) if proof_only else (GENERIC, max(full, 3 * len(points))):
            try:
                found = descend(first, effort.seed, effort.share(0.25).deadline) if first else None
                first = trials = MatrixTrials(
                    link, rest, model.sizes, points, partial(is_allowed, part, pinned)
                )
                found = found or trials.hunt(effort.seed, count, effort.share(0.8).deadline)
            except NoRuleError as error:
                return Finding("undecided", str(error))
            except BeyondMethod:
                return Finding("undecided", "A derivative or expectation of a matrix cannot be taken here.")
            if found:
                if unknowns or proof_only:
                    names = ", ".join(unknowns)
                    return Finding("undecided", f"It is not an identity in {names}, whose value it may need.")
                return refutation(simplest(trials, found), pinned)
            if trials.suspect:
                return suspicion(trials.suspect)
            if trials.outcomes["asymmetric"]:
                continue
            if trials.held and not proof and (count == GENERIC or len(trials.held) < count // 2):
                attempt = partial(_proof, model, link, given, trials)
                proof = effort.attempt(attempt, 0.4, 3 if proof_only else 12)
            if proof and not proof[1]:
                return replace(proof[0], checkpoints=checkpoints_of(trials))
        if trials.outcomes["asymmetric"]:
            return asymmetric(link)
        seen = None
        if trials.held and not (proof_only or unknowns or rest or formulas.has(Total)):
            job = partial(in_the_scalars, part, link, trials.held[0], pinned, effort.share(0.5))
            if (seen := effort.attempt(job, 0.7, 6)) and seen.verdict == "refuted":
                return hinted(seen, trials, pinned)
            doubt = seen if seen and seen.verdict == "undecided" else doubt
        if trials.has_threshold and (waves := unscanned_waves(formulas, pinned, seen is not None)):
            doubt = Finding("undecided", f"They are too few to find the crest of a wave in {waves[0]}.")
        is_complex = formulas.has(sp.I) or not all(x.is_real for x in formulas.free_symbols)
        if is_complex and 3 * trials.outcomes["drawn complex"] > trials.outcomes["drawn"]:
            return Finding(
                "undecided",
                "Its sides are not real at many of the points that were tried, and no order compares complex "
                "values. Declare the parameters real, or compare real parts or moduli.",
            )
        # What holds only at special matrices may have a factor that vanishes there, and no value elsewhere.
        held.append(len(trials.held) if rest or trials.outcomes["dense"] else 0)
        counts = (
            (*x.sizes.values(), *(y.rows for y in x.matrices.values() if not x.sizes)) for x in trials.held
        )
        largest = max([largest, *(size for sizes in counts for size in sizes)])
        branch, late = branch + trials.outcomes["branch"], late + trials.outcomes["late"]
    tried = (
        f"It holds in {sum(held)} exact trials, over many scales and structures and sizes up to {largest}."
    )
    steps = proof[0].steps if proof else ()
    if branch:
        known = "Their real parts are proved equal. " if proof else ""
        return Finding(
            "undecided",
            f"The sides agree only up to a multiple of 2*pi*i, which is not 0 in {branch} trials with "
            f"eigenvalues that are not positive. {known}Compare det instead, or use definite matrices.",
            steps,
        )
    if min(held) < ENOUGH or late:
        cause = "the work ran out" if late else "too few trials had both sides defined and met the conditions"
        return Finding("undecided", f"No proof was found, and {cause}; {sum(held)} held.")
    if link.operator in ("<", ">", "!="):
        return Finding("undecided", f"{tried} Trials cannot rule out equality, and no proof was found.")
    if trials.falls_short and len(trials.fixed) < len(trials.units):
        return Finding("undecided", f"{tried} Its constants are so large that it could fail at larger sizes.")
    if doubt:
        return Finding("undecided", f"{tried} {doubt.evidence}")
    tried += " It is proved up to a multiple of 2*pi*i." * bool(proof)
    return Finding("confirmed", tried, steps, checkpoints=checkpoints_of(trials))


def _explicit(leaf: Covariance, value: CovarianceValue) -> m.Matrix | None:
    """None for a law, and for a matrix that is too large for exact arithmetic."""
    if value.data is None or value.order > (MAX_DENSE if value.is_dense else MAX_SIZE):
        return None
    rows = [sp.Tuple(*(sp.Rational(repr(float(x))) for x in row)) for row in np.atleast_2d(value.data)]
    kind, entries = (Blocks, sp.Tuple(*rows)) if value.is_dense else (Diagonal, rows[0])
    return kind(leaf.name, *leaf.shape, *kind.checked(entries))


def _with_given_covariances(
    model: Model,
    link: Link,
    given: Sequence[sp.Rel],
    effort: Effort,
    pinned: Mapping[Covariance, CovarianceValue],
) -> Finding:
    """A given covariance is that matrix, of that order. One eigenvalue leaves the order open."""
    if (general := _by_trials(model, link, given, effort.share(0.4), True)).verdict == "proved":
        return general
    matrices = {leaf: _explicit(leaf, value) for leaf, value in pinned.items()}
    for leaf in (leaf for leaf, matrix in matrices.items() if matrix is None):
        reason = f"No proof for every {leaf.name} was found, and the given one is no small explicit matrix."
        return Finding("undecided", f"{reason} Compare traces that are divided by a size.")
    orders = [sp.Eq(leaf.shape[0], x.order, evaluate=False) for leaf, x in pinned.items() if x.order > 1]
    given = [*(c.func(*(side.xreplace(matrices) for side in c.args), evaluate=False) for c in given), *orders]
    found = _by_trials(model, link.rewritten(lambda side: side.xreplace(matrices)), given, effort, False)
    return replace(found, where=(*found.where, *dict.fromkeys(map(plainly, orders))))


def decide_finite(
    model: Model, link: Link, given: Sequence[sp.Rel], effort: Effort, proof_only: bool = False
) -> Finding:
    """Decide the link. With `proof_only`, any verdict but `proved` is hasty and must not be reported."""
    formulas = sp.Tuple(*link.sides, *given)
    if formulas.has(Limit, BigO):
        return Finding("undecided", "A limit in a parameter cannot stand in a claim about finite matrices.")
    for gap in (c.lhs - c.rhs for c in given if isinstance(c.lhs, m.Matrix)):
        if not (is_symmetric(gap) or deduce(gap, gap.T)):
            return Finding(
                "undecided",
                f"A condition compares matrices whose difference, {text(gap)}, need not be symmetric. "
                "Declare them symmetric, or compare their symmetric parts, such as (A + A.T)/2.",
            )
    if _hidden_slope(model, formulas):
        cause = "an unknown, a size, a variance or a mean that is not smooth"
        return Finding("undecided", f"A diff acts through {cause}. Write it out.")
    needs = off_the_kinks(model, formulas, given, effort)
    values = {leaf: model.covariances[leaf.name] for leaf in sp.ordered(formulas.atoms(Covariance))}
    if (pinned := {leaf: value for leaf, value in values.items() if value.is_given}) and not proof_only:
        found = _with_given_covariances(model, link, (*given, *needs), effort, pinned)
    else:
        found = _by_trials(model, link, (*given, *needs), effort, proof_only)
    if needs and found.verdict in ("proved", "confirmed"):
        advice = "Beside finite matrices a diff is not taken on a kink. Leave it out with `given`."
        return Finding("undecided", f"It holds where {' and '.join(map(plainly, needs))}. {advice}")
    if found.verdict != "refuted" and (sizes := needed_sizes(link.sides, given)):
        evidence = found.evidence.replace("all sizes", "all such sizes")
        found = replace(found, evidence=evidence, where=(*found.where, *map(plainly, sizes)))
    return found
