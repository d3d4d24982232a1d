"""The verdict of sampling alone, on a claim whose means over matrices have no closed form."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import sympy as sp

from resolvent.checks.statement import Written
from resolvent.claims.effort import Effort
from resolvent.claims.mean_draws import (
    ROUNDING,
    RUNS,
    UNSAMPLED,
    Run,
    Sampler,
    entry,
    excess,
    margin,
    with_error,
)
from resolvent.claims.mean_points import LOPSIDED_SIZES, ROOMY_SIZES, SMALL_SIZES, Places, as_witness
from resolvent.claims.signing import place
from resolvent.claims.sizes import as_scalars
from resolvent.derive.backends.balls.digits import precise_outputs
from resolvent.derive.calculus.derivation import derive
from resolvent.derive.calculus.lowering import lower
from resolvent.derive.calculus.matrices.gradients.conditions import diffs
from resolvent.derive.calculus.matrices.means.existence import UnknownMeanError, require_existence
from resolvent.derive.language import matrices as m
from resolvent.derive.language import records
from resolvent.derive.language.claims import Link
from resolvent.derive.language.errors import UndefinedError
from resolvent.derive.language.functions import unfold
from resolvent.derive.language.matrix_operators import Mean
from resolvent.derive.language.model import Model, Point
from resolvent.derive.language.points import pins_for
from resolvent.derive.proofs.conclusions import pinned
from resolvent.derive.proofs.finding import Checkpoint, Finding
from resolvent.derive.proofs.matrix_draws import MAX_SIZE
from resolvent.derive.proofs.matrix_values import Instance
from resolvent.derive.proofs.question import with_conditions
from resolvent.numerics.errors import NoValueError, UnsupportedError
from resolvent.numerics.statements.heavy_tails import Tail

# A confirmation takes so many points. At each it must have been able to see an error of this share of the
# sides, and a term of order 1/n² with this coefficient.
POINTS, SHARP, SECOND_ORDER = 3, 0.02, 0.25
# This share is sharp enough even for sides that hardly vary between draws.
FINEST = 1e-6
# At a large size it must have been able to see an error of this share.
GROSS = 0.25
OUT_OF_WORK = "The work ran out before sampling could settle it. Raise --timeout."


def _with_root(part: Model, at: Checkpoint) -> Checkpoint:
    """With the root that the engine finds for the unknowns."""
    if not part.unknowns:
        return at
    outputs = {unknown.name: unknown.symbol for unknown in part.unknowns}
    scalar, _ = as_scalars(part, sp.Tuple(*outputs.values()))
    point = {**at.point, **{name: sp.S(k) for name, k in at.sizes.items()}}
    kernel = lower(derive(replace(scalar, outputs=outputs)))
    root = precise_outputs([kernel], {p.name: point[p.name] for p in kernel.parameters}, 17)
    return replace(at, root={name: value.ball for name, value in root.items()})


class _Survey:
    def __init__(
        self, link: Link, places: Places, effort: Effort, stated: sp.Basic, unclosed: sp.Basic
    ) -> None:
        self.link, self.places, self.effort = link, places, effort
        self.stated, self.unclosed = stated, unclosed
        self.pins = pins_for(places.part.parameters, effort.pinned)
        # Each point that bears it out, with the relative error that would have shown there.
        self.passed: list[tuple[Checkpoint, float]] = []
        # What stands against a confirmation, and why other points say nothing.
        self.doubts: list[str] = []
        self.voids: list[str] = []
        # The points where draws showed no failure, however coarsely, and those where it has no value.
        self.tried: list[Checkpoint] = []
        self.undefined: list[Checkpoint] = []

    def _distance(self, run: Run) -> float:
        return excess(run.gap, self.link.operator)

    def _resolution(self, run: Run) -> float:
        """The least error that would have shown, as a share of the sides, or of one draw if a side is 0."""
        has_zero = any(side == 0 or isinstance(side, m.Zero) for side in self.link.sides)
        size = max(run.size, has_zero * run.error * run.gap.draws**0.5)
        return float(margin(run.gap).max() / (size + 1e-300))

    def _coarseness(self, at: Checkpoint, run: Run) -> float:
        """Above 1, an effect of the finite sizes could hide. It is often of the order of the variance."""
        if self.link.operator != "=":
            return 1 / max(-self._distance(run), 1e-9)
        variance = run.gap.draws * (run.error / (run.size + 1e-100)) ** 2
        needed = min(SHARP, SECOND_ORDER / max(at.sizes.values(), default=1) ** 2, variance / 2)
        return self._resolution(run) / max(needed, FINEST)

    def _needs_more(self, at: Checkpoint, run: Run) -> bool:
        is_near = 1 < self._coarseness(at, run) < (RUNS[1] / RUNS[0]) ** 0.5
        return self.places.is_one_point or (
            is_near and self.link.operator == "=" and len(self.passed) < POINTS
        )

    def _span(self, at: Checkpoint) -> float:
        roots = {name: sp.S(z if (z := complex(x)).imag else z.real) for name, x in at.root.items()}
        point = {**at.point, **roots, **{name: sp.S(k) for name, k in at.sizes.items()}}
        matrices = {name: np.array(x.tolist(), float) for name, x in at.matrices.items()}
        return require_existence(self.stated, self.unclosed, point, matrices)

    def refutation(
        self, sampler: Sampler, x: Instance, is_generic: bool = True, sharpness: float = np.inf
    ) -> Finding | None:
        """Any other outcome at this point is noted. Only a generic point counts towards a confirmation."""
        at = Checkpoint(x.scalars, sizes=x.sizes, matrices=x.matrices)
        try:
            at = _with_root(self.places.part, at)
            run, is_off = replace(sampler, span=self._span(at)).settled(
                at, self._distance, lambda run: is_generic and self._needs_more(at, run)
            )
            if is_off:
                return self._refuted(at, run)
            is_level = run.gap.tail == Tail.RARE and np.abs(run.gap.value).max() <= ROUNDING * run.size
            if is_level and not is_generic:
                self.tried.append(at)
            elif run.gap.rounding > max(SHARP * run.size, ROUNDING):
                self.voids.append(f"The rounding of float64 swamps the draws{place(at)}.")
            elif not run.gap.has_error:
                self.voids.append(f"Sampling gives no standard error{place(at)}: {run.gap.tail.words}.")
            elif self._distance(run) > 1:
                cause = f", since {run.gap.tail.words}." if run.gap.tail else ". Try --thorough."
                self.doubts.append(f"It may fail{place(at)}, but that is not beyond doubt{cause}")
            elif self._resolution(run) > sharpness:
                self.voids.append(f"Sampling is too coarse to show a failure{place(at)}.")
            else:
                self.tried.append(at)
                if is_generic and self._coarseness(at, run) <= 1:
                    self.passed.append((at, self._resolution(run)))
        except (*UNSAMPLED, UnknownMeanError) as error:
            self.undefined += [at] * isinstance(error, NoValueError | UndefinedError)
            cause = str(error).rstrip(".").replace("is singular", "is singular to float64")
            self.voids.append(f"Sampling fails{place(at)}: {cause}.")
        return None

    def _further(self) -> Iterator[tuple[Instance, bool, float]]:
        """Special values and large sizes, each with whether a confirmation needs an answer, and how sharp."""
        at = max([at for at, _ in self.passed] or self.tried, key=lambda at: min([3, *at.sizes.values()]))
        base, places = Instance(at.sizes, at.point, at.matrices), self.places
        yield from ((x, is_needed, np.inf) for x, is_needed in places.special(base, self._pin(at)))
        for name, x in places.large(base):
            if x:
                yield x, True, GROSS
            if not x or (places.reach > MAX_SIZE <= x.sizes[name]):
                self.doubts.append(
                    f"It was not sampled with {name} as large as {places.reach}, and may fail there."
                )

    def far_refutation(self, sampler: Sampler) -> Finding | None:
        for x, is_needed, sharpness in self._further() if self.tried else ():
            if self.effort.left < sum(RUNS[:2]) * self.effort.scale:
                self.doubts.append(OUT_OF_WORK)
                break
            answered, voids = len(self.tried) + len(self.undefined), len(self.voids)
            if found := self.refutation(sampler, x, False, sharpness):
                return found
            if is_needed and answered == len(self.tried) + len(self.undefined):
                self.doubts += self.voids[voids:]
            del self.voids[voids:]
        return None

    def _pin(self, at: Checkpoint) -> Point:
        return next(pin for pin in self.pins if all(at.point[name] == x for name, x in pin.items()))

    def _refuted(self, at: Checkpoint, run: Run) -> Finding:
        gap, k = run.gap, int((np.abs(run.gap.value) / margin(run.gap)).argmax())
        told = (
            f"{entry(gap.value.shape, k)}left - right is {with_error(gap.value.flat[k], gap.error.flat[k])}"
        )
        return Finding(
            "refuted",
            f"By sampling{place(at)}, {told} (one standard error, from {gap.draws:,} draws). "
            "Two independent runs show that it fails.",
            counterexample=as_witness(at),
            sides=(with_error(run.lhs.value, run.lhs.error), with_error(run.rhs.value, run.rhs.error)),
            # The seed fixes the points, so pinning more than the user did would change them.
            pins={name: pinned(x) for name, x in self._pin(at).items()},
        )

    def _has_kinks(self) -> bool:
        """Whether a kink in the scalars or the sizes may hide a failure between the points."""
        free = {p.symbol for p in self.places.part.parameters if any(p.name not in pin for pin in self.pins)}
        kinks = (k for node in sp.preorder_traversal(unfold(self.link.sides)) for k in records.switches(node))
        return any(not kink.has(m.Matrix) and kink.has(m.Size, *free) for kink in kinks)

    def _borne_out(self) -> str:
        count = len(self.passed)
        largest = max((k for at, _ in self.passed for k in at.sizes.values()), default=0)
        where = place(self.passed[0][0]) if count == 1 else f" at {count} points"
        where += f" with sizes up to {largest}" * (count > 1 and largest > 0)
        if self.link.operator == "=":
            where += (
                f", where a relative error of {max(share for _, share in self.passed):.1g} would have shown"
            )
        further = ["No failure shows at special values or larger sizes."] * (not self.places.is_one_point)
        return " ".join([f"Sampling bears it out{where}.", *further, *self.voids[:1]])

    def summary(self) -> Finding:
        places, is_equality = self.places, self.link.operator == "="
        if self.doubts or not self.passed:
            coarse = "Sampling shows no failure, but is too coarse to confirm it. Try --thorough."
            return Finding(
                "undecided", next(iter(self.doubts + [coarse] * bool(self.tried) + self.voids), coarse)
            )
        if not places.is_one_point and (not is_equality or self._has_kinks()):
            doubt = (
                f"A few points cannot confirm {'a formula with a kink' if is_equality else 'an inequality'}."
            )
            doubt += " Pin every size and parameter to check one." * (
                len(places.valued) == len(places.leaves)
            )
            return Finding("undecided", f"{self._borne_out()} {doubt}")
        if len(self.passed) >= (len(self.pins) if places.is_one_point else POINTS):
            return Finding("confirmed", self._borne_out())
        return Finding("undecided", f"{self._borne_out()} That is too few to confirm it. Try --thorough.")


def decide_by_sampling(
    model: Model, link: Link, given: list[sp.Rel], effort: Effort, unclosed: sp.Basic | None = None
) -> Finding:
    """It refutes only beyond doubt, and confirms only where it could have seen a term of order 1/n².

    `unclosed` holds the means that `given` does not make exist, which by default are all.
    """
    for body, symbol in diffs(sp.Tuple(*(mean.body for mean in link.sides.atoms(Mean)))):
        if moved := [x.name for x in sp.ordered(body.atoms(m.Named)) if x.is_random and x.has(symbol)]:
            why = f"Under E, a diff in {symbol} may or may not move {moved[0]}, whose variance it sets."
            return Finding("undecided", f"{why} Take the diff outside the mean.")
    places = Places(model, link.sides, given, effort)
    stated = sp.Tuple(link.sides, *given)
    survey = _Survey(link, places, effort, stated, stated if unclosed is None else unclosed)
    try:
        written = Written(replace(places.part, covariances={}))
        lhs, rhs, *conditions = map(written.formula, (*link.sides, *with_conditions(model, given)[1]))
    except UnsupportedError as error:
        return Finding("undecided", f"It cannot be sampled: {error}.")
    sampler, count = Sampler(written.statement, lhs, rhs, conditions, effort), 0
    for count, x in enumerate(places.instances(SMALL_SIZES + ROOMY_SIZES[:2] + LOPSIDED_SIZES), 1):
        enough = survey.tried if count > len(SMALL_SIZES) + 2 else survey.passed
        if count > max(len(survey.pins), len(SMALL_SIZES)) and len(enough) >= POINTS:
            break
        if effort.left < sum(RUNS[:2]) * effort.scale:
            return Finding("undecided", OUT_OF_WORK)
        if found := survey.refutation(sampler, x):
            return found
    if not count:
        return Finding(
            "undecided", "No sizes and small explicit matrices were found that meet the conditions."
        )
    return survey.far_refutation(sampler) or survey.summary()
