"""The stable forms of a Kernel, measured against balls, and the steps that say why they were chosen."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import reduce
from typing import Any

import numpy as np
import sympy as sp
from mpmath import mp

from resolvent.checks.accuracy import DIGITS, kernel_values
from resolvent.derive.backends.numpy.defaults import has_computed_default
from resolvent.derive.backends.stability.cloud import Points
from resolvent.derive.backends.stability.kernels import Stabilised, stabilised
from resolvent.derive.backends.stability.nodes import bracketed, own_restrictions, with_cases
from resolvent.derive.backends.stability.rounding import Rounding
from resolvent.derive.calculus.conditions import is_explicit
from resolvent.derive.calculus.positive_roots import with_positive_roots
from resolvent.derive.kernel.stages import Assignment, Kernel, formulas
from resolvent.derive.language.errors import InputError, PrecisionError
from resolvent.derive.language.model import Point
from resolvent.derive.language.points import admits, describe
from resolvent.derive.language.steps import Step, equal
from resolvent.numerics.errors import ConvergenceError

_SAMPLE, _HARDEST = 60, 60
# A point that is shown has magnitudes within this factor of 1.
_ORDINARY = 1e12


def stable_forms(kernel: Kernel, solves_quadratics: bool = True) -> Stabilised | None:
    """None where the formulas stay as they are, as with conditions at the root or computed defaults."""
    is_late = not all(is_explicit(condition, kernel.parameters) for condition in kernel.conditions)
    if is_late or any(map(has_computed_default, kernel.parameters)):
        return None
    return stabilised(with_positive_roots(kernel), solves_quadratics)


def _exact(kernel: Kernel, points: Points) -> list[Point]:
    names = [parameter.name for parameter in kernel.parameters]
    found = (dict(zip(names, map(sp.Rational, column), strict=True)) for column in points.T)
    return [point for point in found if admits(kernel.parameters, point)]


def trial_points(kernel: Kernel, stable: Stabilised, others: Sequence[Point]) -> list[Point]:
    """Those where the search left the forms least accurate, and others of every magnitude."""
    hardest = np.unique(stable.hardest[:, :_HARDEST], axis=1)
    sampled = np.array([[float(point[p.name]) for point in others] for p in kernel.parameters])
    points = np.hstack([hardest, stable.sample[:, :_SAMPLE], sampled])
    with np.errstate(all="ignore"):
        rounding = stable.cloud.at(points)
        # A module need not answer where a step is not real, even if the imaginary parts cancel.
        nodes = sp.Tuple(*formulas(with_positive_roots(kernel))).atoms(sp.Pow, sp.Function)
        margins = [
            margin for node in nodes for margin, relation in own_restrictions(node) if relation is not sp.Ne
        ]
        leaves = reduce(np.logical_or, (rounding.value(margin).m < 0 for margin in margins), np.False_)
        refuses = reduce(
            np.logical_or, (np.isnan(rounding.value(f).m) for f in stable.kernel.outputs.values())
        )
    return _exact(kernel, points[:, ~np.broadcast_to(leaves & refuses, points.shape[1])])


def _errors(kernel: Kernel, stable: Stabilised, name: str) -> Iterator[tuple[Point, list[Any]]]:
    """Points where the output as written is worst, each with its relative error and that of its form."""
    sizes = np.abs(stable.sample)
    points = stable.sample[:, ((sizes == 0) | ((sizes < _ORDINARY) & (sizes * _ORDINARY > 1))).all(axis=0)]
    chosen = stable.cloud.at(points)
    named = {stage.symbol: stage.value for stage in kernel.stages if isinstance(stage, Assignment)}
    pairs = [
        (Rounding(chosen.columns, {**chosen.named, **named}), kernel.outputs[name]),
        (chosen, stable.forms[name].formula),
    ]
    before, after = (rounding.relative(formula) for rounding, formula in pairs)
    values = [np.broadcast_to(rounding.value(formula).over(0), len(before)) for rounding, formula in pairs]
    gain = np.where((after < 1e3) & (np.abs(values[1]) > sys.float_info.min), np.minimum(before, 1e15), 0)
    for k in np.argsort(-np.nan_to_num(gain), kind="stable")[:3]:
        for point in _exact(kernel, points[:, [k]]):
            with suppress(InputError, PrecisionError, ConvergenceError), mp.workdps(DIGITS):
                if exact := kernel_values(kernel, point)[name]:
                    yield point, [float(abs(value[k] / exact - 1)) for value in values]


def _evidence(kernel: Kernel, stable: Stabilised, name: str) -> str:
    if len(stable.sample) != len(kernel.parameters):  # The sample gives the unknowns values of their own.
        return ""
    with np.errstate(all="ignore"):
        found = [
            (errors, point) for point, errors in _errors(kernel, stable, name) if errors[0] > 10 * errors[1]
        ]
    if not found:
        return ""
    (before, after), point = max(found, key=lambda pair: pair[0][0])
    return f" Against balls at {describe(point)}, its relative error falls from {before:.1g} to {after:.1g}."


def rewriting_steps(kernel: Kernel, stable: Stabilised) -> list[Step]:
    """One for each formula that the module computes in another form."""
    shown = {
        target: equal(target, bracketed(with_cases(form.formula))) for target, form in stable.forms.items()
    }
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
        steps.append(Step(reason, (shown[target],)))
    return steps
