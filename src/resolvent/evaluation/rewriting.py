"""The stable forms of a Kernel, measured against balls, and the steps that say why they were chosen."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import reduce
from operator import itemgetter
from typing import Any

import numpy as np
import sympy as sp
from mpmath import mp

from resolvent.checks.accuracy import DIGITS, TOLERANCE, kernel_values, point_text
from resolvent.derive.backends.numpy.defaults import has_computed_default
from resolvent.derive.backends.stability.cloud import Points, is_within
from resolvent.derive.backends.stability.kernels import Stabilised, stabilised
from resolvent.derive.backends.stability.nodes import displayed, own_restrictions, series
from resolvent.derive.backends.stability.rounding import Rounding
from resolvent.derive.calculus.conditions import is_explicit
from resolvent.derive.calculus.positive_roots import with_positive_roots
from resolvent.derive.kernel.stages import Assignment, Kernel, formulas
from resolvent.derive.language.errors import InputError, PrecisionError
from resolvent.derive.language.model import Point
from resolvent.derive.language.points import admits
from resolvent.derive.language.steps import Step, equal
from resolvent.numerics.errors import ConvergenceError

_SAMPLE, _NEW = 60, 20
# A point that is shown has magnitudes within this factor of 1.
_ORDINARY = 1e12


def is_rewritable(kernel: Kernel) -> bool:
    """The trials know nothing of vectors, or of a rule that picks among roots."""
    return not kernel.vectors and not any(system.select or system.given for system in kernel.systems)


def stable_forms(kernel: Kernel, solves_quadratics: bool = True) -> Stabilised | None:
    """None where the formulas stay as they are, as with conditions at the root or computed defaults."""
    is_late = not all(is_explicit(condition, kernel.parameters) for condition in kernel.conditions)
    if is_late or any(map(has_computed_default, kernel.parameters)) or not is_rewritable(kernel):
        return None
    return stabilised(with_positive_roots(kernel), solves_quadratics)


def _exact(kernel: Kernel, points: Points) -> list[Point]:
    names = [parameter.name for parameter in kernel.parameters]
    found = (dict(zip(names, map(sp.Rational, column), strict=True)) for column in points.T)
    return [point for point in found if admits(kernel.parameters, point)]


def _as_written(kernel: Kernel, chosen: Rounding) -> Rounding:
    """The same points, with the kernel's own assignments after the roots."""
    named = {stage.symbol: stage.value for stage in kernel.stages if isinstance(stage, Assignment)}
    return Rounding(chosen.columns, {**chosen.named, **named})


def _lacks_value(rounding: Rounding, kernel: Kernel) -> Any:
    lacking = (np.isnan(rounding.value(output).m) for output in kernel.outputs.values())
    return reduce(np.logical_or, lacking, np.zeros(rounding.count, bool))


@np.errstate(all="ignore")
def trial_points(kernel: Kernel, stable: Stabilised, others: Sequence[Point] = ()) -> list[Point]:
    """Where the forms are least accurate or have a value that the formulas may lack, and elsewhere."""
    if len(stable.sample) != len(kernel.parameters):  # The sample gives the unknowns values of their own.
        return []
    written, chosen = stable.written, stable.cloud.at(stable.sample)
    is_new = _lacks_value(_as_written(written, chosen), written) & ~_lacks_value(chosen, stable.kernel)
    new = stable.sample[:, is_new & is_within(stable.sample, _ORDINARY)]
    # Cancellation gives 0/0 too, but a true pole has the shorter digits.
    new = new[:, np.argsort([len(repr(column.tolist())) for column in new.T], kind="stable")[:_NEW]]
    sampled = np.array([[float(point[p.name]) for point in others] for p in kernel.parameters])
    count = _SAMPLE if stable.is_accurate else _SAMPLE // 4
    points = np.hstack([new, stable.hardest[:, :count], stable.sample[:, :count], sampled])
    rounding = stable.cloud.at(points := np.unique(points, axis=1))
    # A module need not answer where a step is not real, even if the imaginary parts cancel.
    nodes = sp.Tuple(*formulas(written)).atoms(sp.Pow, sp.Function)
    margins = [x for node in nodes for x, relation in own_restrictions(node) if relation is not sp.Ne]
    leaves = reduce(np.logical_or, (rounding.value(margin).m < 0 for margin in margins), np.False_)
    return _exact(kernel, points[:, ~(leaves & _lacks_value(rounding, stable.kernel))])


def worst_points(stable: Stabilised | None, factors: Sequence[float]) -> list[Point]:
    """For each range of magnitudes, where a search finds that the forms lose most. None beside a solver."""
    if stable is None or stable.kernel.systems:
        return []
    return _exact(stable.kernel, np.hstack([stable.worst_within(factor) for factor in factors]))


def _errors(
    kernel: Kernel, stable: Stabilised, name: str, points: Points
) -> Iterator[tuple[float, float, Point]]:
    """Where the output as written is worst: its relative error, that of its form, and the point."""
    chosen = stable.cloud.at(points)
    pairs = [(_as_written(kernel, chosen), kernel.outputs[name]), (chosen, stable.forms[name].formula)]
    before, after = (rounding.relative(formula) for rounding, formula in pairs)
    values = [np.broadcast_to(rounding.value(formula).over(0), len(before)) for rounding, formula in pairs]
    gain = np.where((after < 1e3) & (np.abs(values[1]) > sys.float_info.min), np.minimum(before, 1e15), 0)
    for k in np.argsort(-np.nan_to_num(gain), kind="stable")[:3]:
        for point in _exact(kernel, points[:, [k]]):
            with suppress(InputError, PrecisionError, ConvergenceError), mp.workdps(DIGITS):
                if exact := kernel_values(kernel, point)[name]:
                    yield float(abs(values[0][k] / exact - 1)), float(abs(values[1][k] / exact - 1)), point


@np.errstate(all="ignore")
def _evidence(kernel: Kernel, stable: Stabilised, name: str) -> str:
    if len(stable.sample) != len(kernel.parameters):
        return ""
    ordinary = stable.sample[:, is_within(stable.sample, _ORDINARY)]
    for points in (np.char.mod("%.1e", ordinary).astype(float), ordinary):  # few digits, if they show it
        errors = _errors(stable.written, stable, name, points)
        if found := [(a, b, point) for a, b, point in errors if a > max(10 * b, TOLERANCE)]:
            before, after, point = max(found, key=itemgetter(0))
            change = f"its relative error falls from {before:.1g} to {after:.1g}"
            return f" Against balls at {point_text(point)}, {change}."
    return ""


def rewriting_steps(kernel: Kernel, stable: Stabilised) -> list[Step]:
    """One for each formula that the module computes in another form."""
    shown = {target: equal(target, displayed(form.formula)) for target, form in stable.forms.items()}
    root = "The module takes the root of the quadratic in the form that adds only numbers of one sign."
    steps = [Step(root, tuple(shown[symbol] for symbol in stable.roots))] if stable.roots else []
    for target, form in stable.forms.items():
        if target in stable.roots or not form.rules:
            continue
        *rules, last = dict.fromkeys(form.rules)
        means = f"{', '.join(rules)} and {last}" if rules else last
        evidence = _evidence(kernel, stable, target) if isinstance(target, str) else ""
        name = target if isinstance(target, str) else target.name
        reason = f"As written, {name} loses digits in float64. The module computes it by {means}.{evidence}"
        reason += " The series is shown to three terms." * form.formula.has(series)
        steps.append(Step(reason, (shown[target],)))
    return steps
