"""The plain module for a Kernel, with its error measured against balls and stated in its docstring."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import zip_longest
from math import ceil, inf, log10
from types import ModuleType
from typing import NamedTuple

import numpy as np
import sympy as sp

from resolvent.checks.accuracy import TOLERANCE, Tally, as_float, keywords, measured, point_text, rounded
from resolvent.checks.points import kernel_points
from resolvent.checks.stated import HOPELESS, MODERATE, Promise, Stated, is_moderate, sizes
from resolvent.derive.backends.balls.roots import survey
from resolvent.derive.backends.numpy.loading import load_module
from resolvent.derive.backends.plain.draft import NotPlainError
from resolvent.derive.backends.plain.means import depth
from resolvent.derive.backends.plain.module import plain_text
from resolvent.derive.kernel.stages import Kernel, formulas, is_costly
from resolvent.derive.language import work
from resolvent.derive.language.errors import WorkLimitError
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.model import Point
from resolvent.derive.language.points import admits
from resolvent.derive.language.time_limit import work_limit
from resolvent.evaluation.generation import Generated
from resolvent.evaluation.rewriting import rewriting_steps, stable_forms, worst_points

# The checks count their seeds from 0, so they get other points.
SEED = 2**40
# The error stated is this many times the worst that was found, rounded up to a power of ten.
MARGIN = 10
LEAST_ERROR = 1e-14
# The work after which no further point of a range is begun, and after which one point is left out.
RANGE_WORK, POINT_WORK = 10, 6
MEASURE = "Relative error over max(1, condition number), measured against ball arithmetic."
AT_ZERO = "Where a value is exactly 0, the error is absolute."


@dataclass(frozen=True)
class Effort:
    """For each range: how many points are screened in float64, and how many are then measured."""

    screened: int
    noisiest: int
    others: int


def _effort(kernel: Kernel) -> Effort:
    means = [mean for formula in formulas(kernel) for mean in formula.atoms(Expectation)]
    follows_means = any(s.spectral is not None and s.residuals.has(Expectation) for s in kernel.systems)
    if follows_means or any(depth(mean) > 1 for mean in means):
        return Effort(0, 0, 4)
    if is_costly([kernel]):
        return Effort(150, 4, 8)
    if any(s.regulated or s.has_start or s.spectral is not None for s in kernel.systems):
        return Effort(600, 10, 14)
    return Effort(1500, 24, 76)


def _suspects(kernel: Kernel, unchecked: ModuleType, cloud: Sequence[Point], count: int) -> list[Point]:
    """Where float64 is noisiest against the condition number, and a few points where it fails."""
    if len(cloud) <= count:
        return list(cloud)
    columns = {p.name: np.array([as_float(point[p.name]) for point in cloud]) for p in kernel.parameters}
    rng, moved = np.random.default_rng(0), [p.name for p in kernel.parameters if p.domain.kind != "integer"]

    def outputs(step: float) -> np.ndarray:
        nudged = {name: columns[name] * (1 + step * rng.uniform(-1, 1, len(cloud))) for name in moved}
        return np.array(unchecked.evaluate(**keywords(kernel, columns | nudged)))

    here = outputs(0)
    with np.errstate(all="ignore"):
        near, far = (np.fmax(*(np.abs(outputs(step) - here) for _ in range(2))) for step in (2e-15, 1e-7))
        noise = np.nan_to_num(near / (np.abs(here) + 1e7 * far)).max(axis=0)
    # What is lost to cancellation or overflow shows no noise. The mildest such points are the likeliest to
    # have a value.
    mildest = np.argsort([max(sizes(point), default=0) for point in cloud], kind="stable")
    lost = [mildest[test.any(axis=0)[mildest]][: count // 2] for test in (~np.isfinite(here), here == 0)]
    return [cloud[i] for i in np.concatenate([np.argsort(-noise, kind="stable")[:count], *lost])]


@dataclass
class Measurement:
    """What the points of one range showed."""

    points: list[Point]
    refused: int = 0
    worst: float = 0.0
    where: str = ""
    misses_zeros: bool = False

    def add(self, point: Point, tally: Tally, allowed: float) -> None:
        if tally.compared or tally.declined or tally.failures:
            self.points.append(point)
            self.refused += tally.declined
            self.misses_zeros |= tally.missed_zeros > 0
            error = allowed * tally.worst if tally.compared else inf if tally.failures else 0
            if error > self.worst or (tally.compared and not self.where):
                self.worst, self.where = error, f"at {point_text(point)}"

    @property
    def error(self) -> float:
        return max(LEAST_ERROR, 10.0 ** ceil(log10(MARGIN * min(self.worst, 1) or LEAST_ERROR)))

    def __str__(self) -> str:
        found = [size for point in self.points for size in sizes(point)] or [0]
        where = f"For parameters of size {min(found):.2g} to {max(found):.2g}"
        verdict = f"below {self.error:.0e}" if self.error < HOPELESS else "NOT RELIABLE"
        worst = f"{self.worst:.0e}" if self.worst < 1 else "no correct digit"
        refused = f" ({self.refused} refused)" * bool(self.refused)
        return f"{where}: {verdict}; worst of {len(self.points)} points{refused}: {worst} {self.where}."


def _measure(kernel: Kernel, module: ModuleType, points: Sequence[Point], before: Measurement) -> Measurement:
    """What was measured before, with these points added."""
    found, end = replace(before, points=[*before.points]), work.done() + RANGE_WORK
    for point in {tuple(point.items()): rounded(point) for point in points}.values():
        if found.points and work.done() > end:
            break
        with suppress(WorkLimitError):
            # The condition number is worked out only where the error might be the worst so far.
            error = min(max(10 * found.worst, 1e-15), HOPELESS / 2)
            with work_limit(POINT_WORK if found.points else inf):
                tally = measured(Stated(module, [Promise(error, True, True)] * 2), kernel, point)
            found.add(point, tally, error)
    return found


def _beside_poles(kernel: Kernel, point: Point) -> list[Point]:
    """The point moved next to each value of one parameter at which a divisor vanishes, but for 0.

    A difference quotient loses its digits there, in a zone too narrow for a sample to meet.
    """
    powers = (x for formula in formulas(kernel) for x in formula.atoms(sp.Pow) if x.exp.is_negative)
    lines = [x.base for x in sp.ordered(set(powers)) if x.base.is_Add]
    moved = (
        {**point, p.name: sp.Rational(float(-line.subs(p.symbol, 0) / slope) * (1 + 2**-34))}
        for line in lines
        for p in kernel.parameters
        if line.free_symbols == {p.symbol} and (slope := line.diff(p.symbol)).is_comparable and slope
        if line.subs(p.symbol, 0).is_comparable
    )
    return [point for point in moved if admits(kernel.parameters, point)]


def _ranges(kernel: Kernel, unchecked: ModuleType, pinned: Sequence[Point]) -> list[list[Point]]:
    """The moderate points to measure, and the others."""
    effort, chosen = _effort(kernel), []
    count = max(effort.screened, 4 * effort.others)
    cloud = [
        point
        for decades in (round(log10(MODERATE)), 12)
        for point in kernel_points(kernel, count, SEED + decades, decades=decades)
    ]
    for moderate in (True, False):
        own = [point for point in cloud if is_moderate(point) == moderate]
        others = own[:: max(1, len(own) // effort.others)][: effort.others]
        suspects = _suspects(kernel, unchecked, own, effort.noisiest) if effort.screened else []
        given = [point for point in pinned if is_moderate(point) == moderate]
        # They take turns, since the work may run out.
        turns = zip_longest(others, suspects, given[:: 1 + len(given) // effort.others])
        poles = _beside_poles(kernel, own[0])[: effort.noisiest] if moderate and own else []
        chosen.append([*poles, *(point for turn in turns for point in turn if point is not None)])
    return chosen


class _Trial(NamedTuple):
    """The formulas that a module prints, and its error at moderate points and at all."""

    forms: Kernel
    narrow: Measurement
    wide: Measurement


def _trial(kernel: Kernel, forms: Kernel, pinned: Sequence[Point]) -> _Trial:
    module, unchecked = (load_module(plain_text(kernel, forms, checks=c), kernel.name) for c in (True, False))
    moderate, others = _ranges(kernel, unchecked, pinned)
    narrow = _measure(kernel, module, moderate, Measurement([]))
    wide = _measure(kernel, module, others, narrow)
    return _Trial(forms, narrow if len(narrow.points) > narrow.refused else wide, wide)


def _best_trial(kernel: Kernel, stable: Kernel | None, pinned: Sequence[Point]) -> _Trial:
    """Beside a solver, rewritten formulas are worth their length only if the others lose digits."""
    if stable is None or not stable.systems:
        return _trial(kernel, stable or kernel, pinned)
    if (written := _trial(kernel, kernel, pinned)).wide.error <= TOLERANCE:
        return written
    return min(written, _trial(kernel, stable, pinned), key=lambda t: (t.narrow.error, t.wide.error))


def generate_plain(kernel: Kernel, pinned: Sequence[Point] = ()) -> Generated:
    """The module, with what it promises at moderate points and at the others."""
    plain_text(kernel, kernel)  # A kind that is refused needs no survey.
    if pinned:
        survey(kernel, pinned, pinned=True)
    survey(kernel, kernel_points(kernel, 160, seed=0) or pinned)
    stable = stable_forms(kernel)
    hard = [*pinned, *worst_points(stable, [MODERATE, 1e12])]
    forms, narrow, wide = _best_trial(kernel, stable.kernel if stable else None, hard)
    if len(wide.points) == wide.refused:
        raise NotPlainError("it gives a value at none of the points that were tried")
    if narrow.error >= HOPELESS:
        raise NotPlainError(f"plain float64 loses its digits {narrow.where}", "Narrow the domain")
    # One figure serves where the wide range is as good.
    ranges = [wide] if (narrow.error, narrow.refused) == (wide.error, wide.refused) else [narrow, wide]
    text = plain_text(kernel, forms, [" ".join([MEASURE, *[AT_ZERO] * wide.misses_zeros, *map(str, ranges)])])
    steps = rewriting_steps(kernel, stable) if stable and forms is stable.kernel else []
    promises = [
        Promise(narrow.error, narrow.refused > 0, wide.misses_zeros),
        Promise(wide.error, True, wide.misses_zeros),
    ]
    return Generated(text, steps, promises)
