"""Claims that hold means over matrices, against draws of those matrices at small sizes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import sympy as sp

from resolvent.checks.simulation import five_digits
from resolvent.checks.statement import Written
from resolvent.claims.as_written import AsWritten
from resolvent.claims.effort import Effort
from resolvent.claims.mean_points import ROOMY_SIZES, SMALL_SIZES, Places
from resolvent.claims.signing import place, unsigned, withheld
from resolvent.claims.sizes import as_scalars
from resolvent.derive.backends.balls.digits import precise_outputs
from resolvent.derive.calculus.derivation import derive
from resolvent.derive.calculus.lowering import lower
from resolvent.derive.language import matrices as m
from resolvent.derive.language import records, work
from resolvent.derive.language.claims import Comparison, Link
from resolvent.derive.language.errors import ResolventError
from resolvent.derive.language.functions import unfold
from resolvent.derive.language.model import Model, Point
from resolvent.derive.language.points import pins_for
from resolvent.derive.proofs.conclusions import pinned
from resolvent.derive.proofs.finding import Checkpoint, Finding
from resolvent.derive.proofs.matrix_values import Instance
from resolvent.derive.proofs.question import with_conditions
from resolvent.numerics.ensembles import Array
from resolvent.numerics.errors import ConvergenceError, NoValueError, UnsupportedError
from resolvent.numerics.monte_carlo import standard_errors_allowed
from resolvent.numerics.statements.averages import Estimate, estimates
from resolvent.numerics.statements.heavy_tails import Tail
from resolvent.numerics.statements.matrices import Setting
from resolvent.numerics.statements.nodes import Node
from resolvent.numerics.statements.simulation import VISIBLE

# The work of a first look at a point, and how many times that a second look takes.
LOOK, SECOND_LOOK = 0.15, 4
# A failure is beyond doubt if noise explains it in neither look, nor so many times that noise in the second.
FAR = 1.5
# A confirmation takes so many points. At each it must have been able to see an error of this share of the
# sides, and a term of order 1/n² with this coefficient.
POINTS, SHARP, SECOND_ORDER = 3, 0.02, 0.25
_UNSAMPLED = (UnsupportedError, NoValueError, ConvergenceError, ResolventError)


def _margin(found: Estimate) -> Array:
    """What noise may explain, in each entry."""
    return np.asarray(standard_errors_allowed(found.value.size) * found.error)


def _excess(gap: Estimate, operator: str) -> float:
    """By how many margins lhs - rhs is on the wrong side of 0. Below -1 the comparison clearly holds."""
    margin = _margin(gap) + 1e-300
    if operator in ("=", "==", "!="):
        return float((np.abs(gap.value) / margin).max()) * (-1 if operator == "!=" else 1)
    wrong = np.atleast_2d(gap.value) * (1 if operator[0] == "<" else -1)
    if (np.abs(wrong - wrong.real.T) > margin + margin.T).any():
        raise NoValueError("the sides differ by what is not real and symmetric, so they have no order")
    return float(np.linalg.eigvalsh((wrong + wrong.T).real / 2)[-1] / np.linalg.norm(margin + 1e-100))


def _shown(value: Array, error: Array | None = None) -> str:
    if value.ndim and value.size > 1:
        pairs = zip(value, [None] * len(value) if error is None else error, strict=True)
        return f"[{', '.join(_shown(np.asarray(x), e) for x, e in pairs)}]"
    number = value.item()
    is_exact = error is None or np.max(error) <= 1e-9 * abs(number)
    return five_digits(number) + ("" if is_exact else f" ± {np.max(error):.2g}")


def _entry(shape: Sequence[int], k: int) -> str:
    return f"entry ({k // shape[1] + 1}, {k % shape[1] + 1}) of " if np.prod(shape) > 1 else ""


@dataclass(frozen=True)
class _Look:
    lhs: Estimate
    rhs: Estimate
    gap: Estimate


@dataclass(frozen=True)
class _Sampler:
    """The sides and the conditions as the second route holds them."""

    written: Written
    sides: tuple[Node, Node]
    given: Sequence[Node]
    effort: Effort

    def look(self, at: Checkpoint, point: Point, is_second: bool = False, times: float = 1) -> _Look:
        """Raises NoValueError unless the conditions on matrices are clearly met."""
        tests = [node for node in self.given if "matrix" in node.heads]
        formulas = [*self.sides, *(a - b for a, b in (self.sides, *(test.parts for test in tests)))]
        # Here a size is one more scalar, but for having no derivative.
        values = {**point, **at.sizes}
        setting = Setting(self.written.statement, values, (), Node("add", None, tuple(formulas)))
        setting.setters = at.sizes
        given = {name: np.array(matrix.tolist(), float) for name, matrix in at.matrices.items()}
        budget = LOOK * times * (SECOND_LOOK if is_second else 1) * self.effort.scale
        lhs, rhs, gap, *margins = estimates(
            setting, formulas, {}, given, 2 * self.effort.seed + is_second, budget
        )
        work.spend(gap.work)
        for test, margin in zip(tests, margins, strict=True):
            is_level = test.data in ("==", "<=", ">=") and _margin(margin).max() < 1e-9
            if not _excess(margin, test.data) < (1 if is_level else -1):
                raise NoValueError("the conditions are not clearly met")
        rounding = 1e-10 * max(np.abs(side.value).max() for side in (lhs, rhs))
        return _Look(*(replace(x, error=x.error + rounding) for x in (lhs, rhs, gap)))


def _errors(look: _Look, at: Checkpoint, operator: str) -> tuple[Estimate, Array]:
    """What was sampled, and what the engine says it is: both sides, or else a gap on the right side of 0."""
    gap = look.gap
    if not at.values:
        return gap, gap.value * (operator != "=" and _excess(gap, operator) < 1)
    sides = [
        np.eye(*gap.value.shape) * x.value if gap.value.ndim > x.value.ndim else x.value
        for x in (look.lhs, look.rhs)
    ]
    errors = [np.broadcast_to(x.error, gap.value.shape).ravel() for x in (look.lhs, look.rhs)]
    both = replace(gap, value=np.ravel(sides), error=np.ravel(errors))
    return both, np.array(list(map(complex, at.values)))


def _distance(found: Estimate, derived: Array) -> Array:
    return np.asarray(np.abs(found.value - derived) / (_margin(found) + 1e-300))


def _disagreement(look: _Look, at: Checkpoint, operator: str) -> str:
    found, derived = _errors(look, at, operator)
    k, size = int(_distance(found, derived).argmax()), look.gap.value.size
    what = ("the left side", "the right side")[k // size] if at.values else "left - right"
    entry = _entry(look.gap.value.shape, k % size)
    return (
        f"Two routes disagree{place(at)}, so the answer is withheld. For {entry}{what} "
        f"the derivation gives {five_digits(derived.flat[k])}, and {found.draws:,} draws of the "
        f"statement as written give {_shown(np.asarray(found.value.flat[k]), found.error.flat[k])}."
    )


def _is_sharp(look: _Look, at: Checkpoint, is_witness: bool) -> bool:
    """Whether it tells the sides of a witness apart, and otherwise whether it would show a gross error."""
    derived = np.reshape(list(map(complex, at.values or [0, 0])), (2, -1))
    if is_witness:
        return bool((np.abs(derived[0] - derived[1]) > 2 * _margin(look.gap).ravel()).any() or at.is_level)
    size = max(np.abs(side.value).max() for side in (look.lhs, look.rhs))
    margin = max(_margin(side).max() for side in (look.lhs, look.rhs))
    return bool(margin <= VISIBLE * size or (not derived.any() and look.gap.draws > 1000))


def signed_by_sampling(model: Model, comparison: Comparison, found: Finding, effort: Effort) -> Finding:
    """The finding, unless draws of the statement as written contradict it beyond doubt."""
    operator, is_witness, cause = comparison.link.operator, found.verdict == "refuted", "it has no point"
    for at in found.checkpoints:
        try:
            claim = AsWritten(
                model, comparison, {k: f for k, f in effort.functions.items() if k not in at.matrices}
            )
            # A proof's values for the sides hold whether or not its conditions on matrices do.
            given = claim.given if is_witness or not at.values else ()
            sampler = _Sampler(claim.written, (claim.lhs, claim.rhs), given, effort)
            point = {**claim.whole({**at.point, **sp.sympify(dict(at.sizes))}), **at.point, **at.root}
            look = sampler.look(at, point)
            first = _distance(*_errors(look, at, operator)).max()
            if look.gap.has_error and (first > 1 or not _is_sharp(look, at, is_witness)) and effort.left > 1:
                look = sampler.look(at, point, is_second=True)
        except _UNSAMPLED as error:
            cause = str(error)
            continue
        distance = _distance(*_errors(look, at, operator)).max()
        if first > 1 and distance > FAR and distance != first and look.gap.tail == Tail.LIGHT:
            return withheld(found, _disagreement(look, at, operator))
        if look.gap.has_error and distance <= 1 and _is_sharp(look, at, is_witness):
            error = max(side.error.max() for side in (look.lhs, look.rhs))
            where = " at the witness" if is_witness else place(at)
            said = (
                f"Sampling agrees{where}, with a standard error of {error:.1g} from {look.gap.draws:,} draws."
            )
            return replace(found, evidence=f"{found.evidence} {said}", signed=True)
        cause = look.gap.tail.words or "sampling is too coarse to tell"
    return unsigned(found, cause)


def _with_root(part: Model, instance: Instance) -> Point:
    """The scalars, with the unknowns near the root that the engine finds."""
    if not part.unknowns:
        return instance.scalars
    outputs = {unknown.name: unknown.symbol for unknown in part.unknowns}
    scalar, _ = as_scalars(part, sp.Tuple(*outputs.values()))
    point = {**instance.scalars, **{name: sp.S(k) for name, k in instance.sizes.items()}}
    kernel = lower(derive(replace(scalar, outputs=outputs)))
    root = precise_outputs([kernel], {p.name: point[p.name] for p in kernel.parameters}, 17)
    return {**instance.scalars, **{name: value.ball for name, value in root.items()}}


def _refutation(look: _Look, at: Checkpoint, effort: Effort) -> Finding:
    gap, k = look.gap, int((np.abs(look.gap.value) / (look.gap.error + 1e-300)).argmax())
    told = f"{_entry(gap.value.shape, k)}left - right"
    value = _shown(np.asarray(gap.value.flat[k]), gap.error.flat[k])
    witness = {name: pinned(x) for name, x in {**at.sizes, **at.point}.items()}
    rows = {name: [list(map(str, row)) for row in x.tolist()] for name, x in at.matrices.items()}
    pin = next((pin for pin in effort.pinned if all(at.point.get(k, x) == x for k, x in pin.items())), {})
    return Finding(
        "refuted",
        f"By sampling{place(at)}, {told} is {value} (one standard error, from {gap.draws:,} draws). "
        "Two independent runs show this.",
        counterexample={**witness, **rows},
        sides=(_shown(look.lhs.value, look.lhs.error), _shown(look.rhs.value, look.rhs.error)),
        # The seed fixes the points, so pinning more than the user did would change them.
        pins={name: pinned(x) for name, x in pin.items()},
    )


def _resolution(look: _Look, link: Link) -> float:
    """The least error that would have shown, as a share of the sides, or of one draw if a side is 0."""
    size = max(np.abs(side.value).max() for side in (look.lhs, look.rhs))
    if not look.gap.has_error:
        return np.inf
    if any(side == 0 or isinstance(side, m.Zero) for side in link.sides):
        size = look.gap.error.max() * look.gap.draws**0.5
    return float(_margin(look.gap).max() / (size + 1e-300))


def _has_regions(link: Link, places: Places) -> bool:
    """Whether a kink or a wave in the scalars may hide a failure between the points."""
    pins = pins_for(places.part.parameters, places.effort.pinned)
    free = {p.symbol for p in places.part.parameters if any(p.name not in pin for pin in pins)}
    nodes = (x for x in sp.preorder_traversal(unfold(link.sides)) if not x.has(m.Matrix))
    kinks = (kink for node in nodes for kink in records.switches(node))
    return not places.is_one_point and any(k.free_symbols <= free | k.atoms(m.Size) for k in kinks)


def decide_by_sampling(model: Model, link: Link, given: Sequence[sp.Rel], effort: Effort) -> Finding:
    """It refutes only beyond doubt, and confirms only where it could have seen a term of order 1/n²."""
    places = Places(model, link.sides, given, effort)
    written = Written(replace(places.part, covariances={}))
    try:
        conditions = list(map(written.formula, with_conditions(model, given)[1]))
        sampler = _Sampler(
            written, (written.formula(link.lhs), written.formula(link.rhs)), conditions, effort
        )
    except UnsupportedError as error:
        return Finding("undecided", f"It cannot be sampled: {error}.")
    passed: list[tuple[Checkpoint, float]] = []
    doubts, voids = list[str](), list[str]()
    wanted = len(pins_for(places.part.parameters, effort.pinned))
    for count, instance in enumerate(places.instances(SMALL_SIZES + ROOMY_SIZES[:2])):
        at = Checkpoint(instance.scalars, sizes=instance.sizes, matrices=instance.matrices)
        if count >= max(wanted, len(SMALL_SIZES)) and len(passed) >= POINTS:
            break
        if effort.left < LOOK * (1 + SECOND_LOOK) * effort.scale:
            doubts.append("The work ran out. Raise --timeout.")
            break
        share = min(SHARP, SECOND_ORDER / max(instance.sizes.values(), default=1) ** 2)
        try:
            point = _with_root(places.part, instance)
            look = sampler.look(at, point)
            first, is_coarse = _excess(look.gap, link.operator), share < _resolution(look, link) < 2 * share
            is_short = is_coarse and link.operator == "=" and len(passed) < POINTS
            if look.gap.has_error and (first > 0.7 or is_short or places.is_one_point):
                look = sampler.look(at, point, is_second=True)
            excess = _excess(look.gap, link.operator)
            if first <= 1 < excess:
                first, look = (
                    excess,
                    replace(sampler, effort=replace(effort, seed=effort.seed + 1)).look(at, point, True, 2),
                )
                excess = _excess(look.gap, link.operator)
        except _UNSAMPLED as error:
            voids.append(f"Sampling fails{place(at)}: {str(error).rstrip('.')}.")
            continue
        if first > 1 and excess > FAR and look.gap.tail == Tail.LIGHT:
            return _refutation(look, at, effort)
        if not look.gap.has_error:
            voids.append(f"Sampling gives no standard error{place(at)}: {look.gap.tail.words}.")
        elif excess > 1:
            doubts.append(f"It may fail{place(at)}, but not beyond doubt. Try --thorough.")
        elif _resolution(look, link) <= share if link.operator == "=" else excess < -1:
            passed.append((at, _resolution(look, link)))
    return _summary(link, places, passed, doubts, voids)


def _summary(
    link: Link,
    places: Places,
    passed: Sequence[tuple[Checkpoint, float]],
    doubts: list[str],
    voids: list[str],
) -> Finding:
    if doubts or not passed:
        coarse = "Sampling shows no failure, but is too coarse to confirm it. Try --thorough."
        return Finding("undecided", next(iter(doubts + voids), coarse))
    sizes = "; ".join(dict.fromkeys(place(Checkpoint({}, sizes=at.sizes))[4:] for at, _ in passed))
    said = f"Sampling bears it out at {len(passed)} point{'s' * (len(passed) > 1)}" + f" ({sizes})" * bool(
        sizes
    )
    if link.operator == "=":
        said += f", where a relative error of {max(share for _, share in passed):.1g} would have shown"
    said = " ".join([f"{said}.", *voids[:1]])
    if places.is_one_point:
        is_enough = len(passed) == len(pins_for(places.part.parameters, places.effort.pinned))
    elif link.operator != "=" or _has_regions(link, places):
        what = "an inequality" if link.operator != "=" else "a formula with a kink"
        advice = "Pin every size and parameter to check one point." * (
            len(places.valued) == len(places.leaves)
        )
        return Finding("undecided", f"{said} A few points cannot confirm {what}. {advice}".strip())
    else:
        is_enough = len(passed) >= POINTS
    if is_enough:
        return Finding("confirmed", said)
    return Finding("undecided", f"{said} Elsewhere it is too coarse to confirm it. Try --thorough.")
