"""Claims about limits of random matrices, against simulations extrapolated in 1/n."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice, pairwise

import numpy as np
import sympy as sp

from resolvent.checks.simulation import SECOND_LOOK, five_digits, moderate_points, moderately
from resolvent.checks.statement import Written
from resolvent.claims.as_written import AsWritten
from resolvent.claims.covariances import for_every_covariance
from resolvent.claims.effort import Effort
from resolvent.claims.signing import unsigned, withheld
from resolvent.derive.backends.balls.digits import precise_outputs
from resolvent.derive.calculus.covariances import bound_covariances
from resolvent.derive.calculus.derivation import derive
from resolvent.derive.calculus.lowering import lower
from resolvent.derive.language import records, work
from resolvent.derive.language.claims import Comparison, Link
from resolvent.derive.language.errors import ResolventError
from resolvent.derive.language.matrices import LogDeterminant, Mapped, Matrix, Size
from resolvent.derive.language.matrix_operators import Mean
from resolvent.derive.language.model import Model, Point
from resolvent.derive.language.points import pins_for
from resolvent.derive.language.printing import text
from resolvent.derive.proofs.conclusions import pinned
from resolvent.derive.proofs.finding import Convergence, Finding
from resolvent.derive.proofs.question import needed_part, with_conditions
from resolvent.derive.proofs.readings import is_moderate
from resolvent.numerics.ensembles import Array
from resolvent.numerics.errors import ConvergenceError, NoValueError, UnsupportedError
from resolvent.numerics.statements.copies import with_copies
from resolvent.numerics.statements.simulation import FAR, LIGHT, VISIBLE, Simulated, Simulation

POINTS = 3
# A confirmation must have been able to see an error of this share of the sides.
SHARP = 0.02
# The work of a full simulation.
RUN_WORK = 2.2
# Draws at each small size, and the standard errors by which the mean of a gap must miss 0.
DRAWS, ERRORS = 300, 6
LONGEST_SIDE = 1500
_UNSIMULATED = (UnsupportedError, NoValueError, ConvergenceError)


def _at(point: Point) -> str:
    return "At " + (", ".join(f"{name} = {pinned(x)}" for name, x in point.items()) or "large sizes")


def _simulation(part: Model, sides: Sequence[sp.Expr], point: Point) -> Simulation:
    """A simulation of formulas that the engine holds, with its root if they need one."""
    written, root = Written(part), {}
    if part.unknowns:
        outputs = {unknown.name: unknown.symbol for unknown in part.unknowns}
        kernel = lower(derive(replace(part, outputs=outputs)))
        root = {name: value.ball for name, value in precise_outputs([kernel], point, 17).items()}
    return moderately(written, list(map(written.formula, sides)), point, root)


def _run(part: Model, sides: Sequence[sp.Expr], point: Point, seed: int, effort: float) -> Simulated | None:
    try:
        limit = _simulation(part, sides, point).limits(seed, effort)
    except (*_UNSIMULATED, ResolventError):
        return None
    work.spend(RUN_WORK * effort)
    return limit if np.isfinite(limit.margin[-1]) else None


def _plot(limit: Simulated, index: int, label: str, claimed: complex) -> Convergence:
    return Convergence(
        "Real part: " * bool(np.iscomplex(limit.value[index])) + label,
        limit.size,
        tuple(map(float, limit.repeats)),
        tuple(map(float, limit.means[:, index].real)),
        tuple(map(float, limit.errors[:, index])),
        float(claimed.real),
        float(limit.value[index].real),
        float(limit.margin[index]) if np.isfinite(limit.margin[index]) else None,
    )


def _measured(limit: Simulated, i: int) -> str:
    return (
        f"{five_digits(limit.value[i])} from {limit.sizes} (standard error {limit.standard_error[i]:.1g}, "
        f"smallest visible error {limit.margin[i]:.2g})"
    )


def _excess(limit: Simulated, operator: str) -> float:
    """By how many margins lhs - rhs is on the wrong side of 0."""
    gap = limit.value[2]
    wrong = {"=": abs(gap), "<": gap.real, ">": -gap.real, "!": -abs(gap)}[operator[0]]
    return float(wrong / (limit.margin[2] + 1e-10 * np.abs(limit.value).max() + 1e-300))


def _beyond_extrapolation(sides: sp.Tuple) -> sp.Basic | None:
    """A part that may near its limit more slowly than 1/√n, or whose mean may hide that it has no limit."""
    scaled = [node for node in sp.preorder_traversal(sides) if node.has(Size, Matrix)]
    entrywise = [node for f in sides.atoms(Mapped) for node in sp.preorder_traversal(f)]
    for node in (*scaled, *entrywise):
        if node.is_Pow and not node.base.is_number and not (2 * node.exp).is_Integer:
            return node
    for node in scaled:
        if node.is_Pow and node.exp.is_negative and node.base.has(sp.log, LogDeterminant):
            return node
        if isinstance(node, (sp.Piecewise, *records.JUMPING)):
            return node
    return None


@for_every_covariance(most=2)
def decide_by_simulation(model: Model, link: Link, given: Sequence[sp.Rel], effort: Effort) -> Finding:
    if (slow := _beyond_extrapolation(link.sides)) is not None:
        return Finding("undecided", f"A simulation cannot be extrapolated through {text(slow)}.")
    conditioned, rest = with_conditions(model, given)
    if rest:
        return Finding("undecided", f"A simulation cannot keep to the condition {text(rest[0])}.")
    part = needed_part(conditioned, sp.Tuple(*link.sides, *given))
    if link.sides.has(Mean):
        try:
            for side in link.sides:
                with_copies(Written(part).formula(side))
        except UnsupportedError as error:
            return Finding("undecided", f"It cannot be simulated: {error}.")
    sides, pins = [link.lhs, link.rhs, link.lhs - link.rhs], pins_for(part.parameters, effort.pinned)
    wanted = -(-POINTS // len(pins))
    points: list[Point] = []
    for pin in pins:
        distinct = {tuple(point.items()): point for point in moderate_points(part, pin, effort.seed)}
        points += islice(distinct.values(), wanted)
    said, plots, passed = [], [], 0
    for point in points:
        if effort.left < RUN_WORK * effort.scale or not (
            limit := _run(part, sides, point, effort.seed, effort.scale)
        ):
            continue
        first, size = _excess(limit, link.operator), np.abs(limit.value[:2]).max()
        if (first > 1 or SHARP * size < limit.margin[2] < 4 * SHARP * size) and effort.left > RUN_WORK:
            longer = min(SECOND_LOOK * effort.scale, 0.6 * effort.left / RUN_WORK)
            limit = _run(part, sides, point, effort.seed + 1, longer) or limit
        excess = _excess(limit, link.operator)
        said.append(f"{_at(point)}, left minus right tends to {_measured(limit, 2)}.")
        plots.append(_plot(limit, 2, f"{_at(point)}: left minus right", 0))
        if first > FAR and excess > FAR and excess != first:
            at = {name: pinned(value) for name, value in point.items()}
            left, right = map(five_digits, limit.value[:2])
            evidence = f"{said[-1]} Two independent simulations show this."
            return Finding("refuted", evidence, (), at, (left, right), at, (plots[-1],), "limit")
        passed += excess <= 1 and limit.margin[2] <= SHARP * size if link.operator == "=" else excess < -1
    if not said:
        return Finding("undecided", "Matrices small enough to simulate did not settle to a limit.")
    if link.operator != "=" and any(len(pin) < len(part.parameters) for pin in pins):
        said.append("A few points cannot confirm an inequality. Pin every parameter to check one point.")
    elif passed == len(points):
        return Finding("confirmed", " ".join(said), convergence=tuple(plots), reading="limit")
    else:
        said.append(f"That does not settle it to {SHARP:.0%} at every point. Try --thorough.")
    return Finding("undecided", " ".join(said), convergence=tuple(plots), reading="limit")


def _draws(
    model: Model, formula: sp.Expr, given: Sequence[sp.Rel], effort: Effort, scales: Sequence[int]
) -> list[Array]:
    """The formula on finite matrices, at a moderate point: a row for each scale, or none if it cannot be."""
    part = needed_part(with_conditions(model, given)[0], sp.Tuple(formula, *given))
    part = replace(part, covariances=bound_covariances(part, {}))
    points = moderate_points(part, pins_for(part.parameters, effort.pinned)[0], effort.seed)
    rng = np.random.default_rng(effort.seed)
    with suppress(*_UNSIMULATED, np.linalg.LinAlgError):
        for point in islice(points, 1):
            simulation = _simulation(part, [formula], point)
            if max(scales) * max(simulation.proportions.ratios.values(), default=1) <= LONGEST_SIDE:
                return [np.array([simulation.draw(k, rng)[0] for _ in range(DRAWS)]) for k in scales]
    return []


def seems_to_settle(model: Model, side: sp.Expr, given: Sequence[sp.Rel], effort: Effort) -> bool:
    """Whether it moves less and less as the sizes grow, as it would on the way to a finite limit."""
    steps = [np.median(abs(b - a)) for a, b in pairwise(_draws(model, side, given, effort, (4, 16, 64)))]
    # A distance like 1/√n halves from one step to the next, and a lasting fluctuation stays as it is.
    return bool(steps and steps[1] < 0.7 * steps[0])


def mean_gap(model: Model, link: Link, given: Sequence[sp.Rel], effort: Effort) -> str:
    """A sentence on a mean of left - right at small sizes that is certainly not 0, if one is seen."""
    rows = _draws(model, link.lhs - link.rhs, given, effort, (8, 12))
    found = [(gaps.mean(), gaps.std(ddof=1) / DRAWS**0.5) for gaps in rows]
    if not found or not all(abs(mean) > ERRORS * error + 1e-9 for mean, error in found):
        return ""
    mean, error = found[1]
    return f"with the least size near 12, left - right has the mean {five_digits(mean)} ± {error:.1g}."


def signed_by_simulation(model: Model, comparison: Comparison, found: Finding, effort: Effort) -> Finding:
    """The finding, with its limits compared with finite matrices at its witness or at a moderate point."""
    points = [c for c in found.checkpoints if c.values and not c.end and all(x.is_finite() for x in c.values)]
    # Nothing that falls like 1/log(n) can be extrapolated.
    points = [c for c in points if not c.per.has(sp.log)]
    points.sort(key=lambda c: not is_moderate(c.point, 4))
    cause = "finite matrices do not reach that limit"
    for checkpoint in points[: POINTS if effort.simulate else 2]:
        try:
            claim = AsWritten(model, comparison, {**effort.functions, **checkpoint.functions})
            sides, derived = claim.sides(checkpoint), np.array(list(map(complex, checkpoint.values)))
            simulation = moderately(claim.written, sides, claim.whole(checkpoint.point), checkpoint.root)
            share = effort.scale * (1 if effort.simulate else LIGHT)
            limit, is_far = simulation.against(derived, effort.seed, share, SECOND_LOOK)
        except _UNSIMULATED as error:
            cause = str(error)
            continue
        random = [i for i, side in enumerate(sides) if "matrix" in side.heads]
        labels = {i: f"{_at(checkpoint.point)}, the {('left', 'right')[i]} side" for i in random}
        plots = tuple(_plot(limit, i, label, derived[i]) for i, label in labels.items() if effort.simulate)
        said = " ".join(
            f"{label} is {five_digits(derived[i])} as derived and {_measured(limit, i)}."
            for i, label in labels.items()
        )
        if is_far.any():
            reason = f"The derived limit and a simulation disagree, so the answer is withheld. {said}"
            return replace(withheld(found, reason), convergence=plots)
        gap = abs(derived[0] - derived[-1]) if found.verdict == "refuted" else np.inf
        sharp = min(VISIBLE * max(np.abs(derived).max(), 0.2), gap)
        if (np.abs(derived - limit.value) <= limit.margin + 1e-9).all() and limit.margin.sum() <= sharp:
            said = said if effort.simulate else f"A simulation agrees to within {limit.margin.max():.1g}."
            return replace(found, evidence=f"{found.evidence} {said}", convergence=plots, signed=True)
        found, cause = replace(found, convergence=plots), "the simulation is too coarse to tell"
    return unsigned(found, cause)
