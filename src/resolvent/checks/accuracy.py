"""A generated module against exact values, under the accuracy rule.

The relative error may be 1e-13 × max(1, Σ|∂ log f/∂ log p|), summed over the parameters p.
A plain module states its own figure in place of 1e-13.
"""

import math
import sys
from collections.abc import Callable, Collection, Iterable, Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import combinations
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import sympy as sp
from mpmath import mp

from resolvent.checks.check import Check
from resolvent.checks.metering import metered
from resolvent.checks.stated import HOPELESS, REFUSES, Promise, Stated
from resolvent.derive.backends.balls.branch import UnfoundRootError
from resolvent.derive.backends.balls.digits import precise_outputs
from resolvent.derive.backends.numpy.names import python_name
from resolvent.derive.kernel.stages import Kernel
from resolvent.derive.language import work
from resolvent.derive.language.errors import InputError, PrecisionError, UndefinedError, WorkLimitError
from resolvent.derive.language.model import Point
from resolvent.derive.language.points import admits
from resolvent.derive.language.time_limit import time_limit, work_limit
from resolvent.derive.language.vectors import Vector
from resolvent.numerics.errors import ConvergenceError
from resolvent.numerics.statements.quadratures import to_mp

# Raises InputError where no value exists, and PrecisionError or ConvergenceError where it cannot tell.
Reference = Callable[[Point], Mapping[str, Any]]

TOLERANCE = 1e-13
DIGITS = 20
RAISES = "raises"
# The relative step of the differences behind the condition number.
STEP = sp.Rational(1, 2**43)


def as_float(value: sp.Expr) -> float | complex:
    return float(value) if value.is_extended_real else complex(value)


def rounded(point: Point) -> Point:
    """The point that a float64 evaluator is really given."""

    def nearest(part: sp.Expr) -> sp.Expr:
        return sp.Rational(float(part)) if abs(part) <= sys.float_info.max else sp.sign(part) * sp.oo

    return {name: nearest(sp.re(x)) + sp.I * nearest(sp.im(x)) for name, x in point.items()}


def point_text(point: Point) -> str:
    """The point as the command line takes it, with every digit needed to rerun it."""
    return " ".join(f"{name}={str(as_float(x)).strip('()')}" for name, x in point.items()) or "the only point"


def keywords(kernel: Kernel, values: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments of the kernel's module: its vectors, and those of the values that it takes."""
    names = [parameter.name for parameter in kernel.parameters]
    given = {name: values[name] for name in names if name in values}
    given |= {vector.name: vector.data for vector in kernel.vectors}
    return {python_name(name, {*names, *given}): value for name, value in given.items()}


def module_outputs(
    module: ModuleType, names: Collection[str], point: Point, vectors: Iterable[Vector] = ()
) -> tuple[str, dict[str, Any]]:
    """The module's status at the point, and the outputs of these names."""
    given = {name: as_float(x) for name, x in point.items()} | {v.name: v.data for v in vectors}
    arguments = {python_name(name, given): x for name, x in given.items()}
    try:
        with metered(module.module if isinstance(module, Stated) else module):
            result = module.evaluate(on_error="nan", **arguments)
    except Exception as error:  # asked for NaN, a module has no reason to raise at all
        return f"{RAISES} {type(error).__name__}: {error}", {}
    values = {name: np.asarray(getattr(result, python_name(name, names))).item() for name in names}
    return str(result.status), values


def kernel_values(kernel: Kernel, point: Point, digits: int = DIGITS) -> dict[str, Any]:
    """The Kernel's outputs as mpmath numbers; a part that cannot be told from zero is 0."""
    values = {}
    for name, value in precise_outputs([kernel], point, digits).items():
        if value.text in ("inf", "-inf"):
            values[name] = mp.mpf(value.text)
        else:
            parts = value.ball.real, value.ball.imag
            values[name] = mp.mpc(*(0 if part.contains(0) else to_mp(part) for part in parts))
    return values


class Budget(NamedTuple):
    """The work after which no point is begun, the most for one, and their factor until one is compared."""

    total: float = math.inf
    point: float = math.inf
    patience: float = 1


UNLIMITED = Budget()


@dataclass
class Tally:
    """What the points of one check showed."""

    compared: int = 0
    refused: int = 0
    # Extreme points at which the module said that it could not keep its accuracy.
    declined: int = 0
    # Values of 0 that only an absolute error allowed the module to miss.
    missed_zeros: int = 0
    # Points that the budget did not reach, or did not let finish.
    left_out: int = 0
    worst: float = 0.0
    failures: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)

    def check(self, name: str, catches: str, agreement: str) -> Check:
        if self.failures:
            more = len(self.failures) - 1
            detail = self.failures[0] + (f" (and {more} more)" if more else "")
        elif not self.compared:
            declined = ["the module refuses them as inaccurate"] * self.declined
            costly = ["it takes more work than the budget allows"] * self.left_out
            reasons = [*costly, *self.skipped, *declined, "no value exists at the points tried"]
            detail = f"no point could be compared: {reasons[0]}"
        else:
            detail = f"{self.compared} point{'s' * (self.compared > 1)}, {agreement}"
            detail += f"; {self.refused} more without a value" if self.refused else ""
            detail += f"; {self.declined} extreme, refused as inaccurate" if self.declined else ""
            detail += f"; {len(self.skipped)} undecided ({self.skipped[0]})" if self.skipped else ""
            detail += f"; {self.left_out} left out, beyond the budget" if self.left_out else ""
        passed = self.compared > 0 and not self.failures
        return Check(name, passed, catches, detail, self.compared, tuple(self.failures))


def number_text(value: Any) -> str:
    value = mp.mpmathify(value)
    return str(mp.nstr(value if value.imag else value.real, 16)).replace(" ", "").strip("()")


def _overflows(value: Any) -> bool:
    return bool(max(abs(value.real), abs(value.imag)) > sys.float_info.max)


def _share_of_allowance(got: Any, exact: Any, changes: Iterable[Any], tolerance: float) -> float:
    """The error over what the rule allows. `changes` yields |p ∂f/∂p|, and is read only as far as needed."""
    if _overflows(exact):
        agrees = mp.isinf(got) and (exact.imag or mp.sign(got.real) == mp.sign(exact.real))
        return 0.0 if agrees else float("inf")
    if not mp.isfinite(got):
        return float("inf")
    error = abs(got - exact)
    # Below the least normal number, float64 has no relative accuracy to offer.
    allowed = max(tolerance * abs(exact), sys.float_info.min)
    if error > allowed / 10:
        sensitivity = mp.zero
        for change in changes:
            sensitivity += change
            allowed = max(allowed, tolerance * sensitivity)
            if error <= allowed / 10:
                break
    return float(error / allowed)


def _may_decline(kernel: Kernel, point: Point) -> bool:
    """A block equation is solved in float64 only, so far from 1, or next to a threshold, it may give up."""
    if not kernel.has_blocks:
        return False
    sizes = [abs(float(part)) for x in point.values() for part in x.as_real_imag() if part]
    ratios = [r for a, b in combinations([1.0, *sizes], 2) for r in (a / b, a * b)]
    return any(not 0.05 <= size <= 20 for size in sizes) or any(abs(r - 1) < 1e-3 for r in ratios)


def _compare(tally: Tally, module: ModuleType, kernel: Kernel, reference: Reference, point: Point) -> None:
    where, parameters = point_text(point), kernel.parameters
    promise = module.promise(point) if isinstance(module, Stated) else Promise(TOLERANCE)
    if promise.error >= HOPELESS:
        tally.skipped.append("the module says that it is not reliable there")
        return
    status, got = module_outputs(module, kernel.outputs, point, kernel.vectors)
    if status.startswith(RAISES):
        tally.failures.append(f"at {where} the module {status}")
        return
    if status == "inaccurate" and _may_decline(kernel, point):
        tally.declined += 1
        return
    try:
        exact = reference(point)
    except InputError as error:
        if status == "ok" and isinstance(error, UnfoundRootError):
            tally.skipped.append(f"at {where} only the module finds a root")
            return
        diverges = isinstance(error, UndefinedError) and any(map(mp.isinf, got.values()))
        if status == "ok" and not diverges:
            tally.failures.append(f"at {where} the module answers, but no value exists: {error}")
        tally.refused += 1
        return
    except (PrecisionError, ConvergenceError) as error:
        tally.skipped.append(f"at {where}: {error}")
        return

    if status != "ok":
        real_model = not any(parameter.domain.is_complex for parameter in parameters)
        if real_model and any(value.imag for value in exact.values()):
            tally.refused += 1
        elif promise.may_refuse and status.startswith(REFUSES):
            tally.declined += 1
        else:
            tally.failures.append(f"at {where} the module refuses ({status}), but a value exists")
        return

    @cache
    def nearby(name: str) -> Mapping[str, Any]:
        for factor in (1 + STEP, 1 - STEP):
            moved = {**point, name: sp.expand(point[name] * factor)}
            try:
                if admits(parameters, moved):
                    return reference(moved)
            except (InputError, PrecisionError, ConvergenceError):
                continue
        return exact

    tally.compared += 1
    continuous = [p.name for p in parameters if p.domain.kind != "integer" and point[p.name].is_finite]
    for name in filter(exact.__contains__, got):
        value = exact[name]
        changes = (abs(nearby(p).get(name, value) - value) * STEP.q for p in continuous)
        share = _share_of_allowance(mp.mpmathify(got[name]), value, changes, promise.error)
        if promise.may_miss_zeros and value == 0 and share * promise.error >= HOPELESS:
            share, tally.missed_zeros = abs(got[name]) / promise.error, tally.missed_zeros + 1
        tally.worst = max(tally.worst, share)
        if share > 1:
            tally.failures.append(
                f"at {where} the module has {name} = {number_text(got[name])}, not {number_text(value)}"
            )


def check_accuracy(
    name: str,
    catches: str,
    module: ModuleType,
    kernel: Kernel,
    reference: Reference,
    points: Iterable[Point],
    timeout: float | None = None,
    budget: Budget = UNLIMITED,
) -> Check:
    """Compare every output that `reference` gives, at each of the points that the budget reaches."""
    tally, start = Tally(), work.done()
    for point in points:
        factor = 1 if tally.compared else budget.patience
        if (left := factor * budget.total - (work.done() - start)) <= 0:
            tally.left_out += 1
            continue
        before, most = deepcopy(tally), min(factor * budget.point, max(left, budget.point))
        try:
            with (
                mp.workdps(DIGITS),
                time_limit(timeout, f"The check at {point_text(point)}"),
                work_limit(most),
            ):
                _compare(tally, module, kernel, reference, rounded(point))
        except WorkLimitError:
            tally = replace(before, left_out=before.left_out + 1, failures=tally.failures)
    allowed = "the stated error" if isinstance(module, Stated) else "the allowance"
    return tally.check(name, catches, f"errors at most {tally.worst:.1g} of {allowed}")


def measured(module: Stated, kernel: Kernel, point: Point) -> Tally:
    """The module against balls at one point."""
    tally = Tally()
    with mp.workdps(DIGITS):
        _compare(tally, module, kernel, partial(kernel_values, kernel), point)
    return tally


def meets_rule(
    module: ModuleType, kernel: Kernel, reference: Reference, points: Iterable[Point], share: float
) -> bool:
    """Whether the module uses at most this share of the allowed error at every point."""
    tally = Tally()
    with mp.workdps(DIGITS):
        for point in points:
            _compare(tally, module, kernel, reference, point)
            if tally.failures or tally.worst > share:
                return False
    return True
