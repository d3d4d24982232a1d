"""The Kernel against the statement that it was derived from, solved and differentiated numerically."""

import random
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from flint import acb, arb
from mpmath import mp

from resolvent.checks.accuracy import Tally, kernel_values, number_text, point_text
from resolvent.checks.check import DERIVATION, Check
from resolvent.checks.statement import Written, exact
from resolvent.derive.kernel.stages import Kernel
from resolvent.derive.language.errors import InputError, PrecisionError
from resolvent.derive.language.model import Model, Point
from resolvent.numerics.errors import ConvergenceError, NoValueError, UnsupportedError
from resolvent.numerics.statements.branches import descended, is_inside, searched
from resolvent.numerics.statements.evaluation import LEVELS, Evaluation
from resolvent.numerics.statements.functions import Ball, inexact
from resolvent.numerics.statements.integrands import depth
from resolvent.numerics.statements.nodes import Node
from resolvent.numerics.statements.quadratures import from_mp, to_mp

POINTS = 4
# The work after which no further point is begun, and the most for one look at one point.
ENOUGH_WORK, MOST_WORK = 600_000, 6_000_000


class _Mismatch(Exception):
    """The derived root is not the statement's."""


def showing_root(model: Model, kernel: Kernel) -> Kernel:
    """The Kernel with its root among the outputs, under names that no output can have."""
    solved = {s for stage in kernel.stages for s in stage.symbols}
    root = {f"the unknown {u.name}": u.symbol for u in model.unknowns if u.symbol in solved}
    return replace(kernel, outputs={**kernel.outputs, **root})


def root_of(model: Model, values: Mapping[str, Any]) -> dict[str, Ball]:
    """The unknowns among the values of a Kernel that shows its root."""
    found = {u.name: values[name] for u in model.unknowns if (name := f"the unknown {u.name}") in values}
    return {name: from_mp(x if x.imag else x.real) for name, x in found.items()}


class _Route:
    def __init__(self, model: Model, kernel: Kernel) -> None:
        self.model, self.written, self.kernel = model, Written(model), showing_root(model, kernel)
        self.statement, self.work = self.written.statement, 0.0
        self.formulas = self.written.outputs() | {
            f"the unknown {u}": Node("unknown", u) for u in self.statement.unknowns
        }
        used = {name for residual in self.statement.residuals for name in residual.free}
        self.spectral = next(
            (p.name for p in model.parameters if p.domain.kind == "upper" and p.name in used), None
        )
        depths = [depth(node) for node in self.formulas.values()]
        self.in_float64 = self.statement.has_means or max(depths, default=0) > 1
        self.first = int(not self.in_float64 and any(depths))
        self.digits = 10 if self.in_float64 else 16
        self.tolerance = 10.0 ** (3 - self.digits)

    def _at_root(
        self, evaluation: Evaluation, values: dict[str, Ball], root: dict[str, Ball]
    ) -> Mapping[str, Ball]:
        if self.spectral is not None:
            near = descended(evaluation, values, self.spectral)
        elif len(root) < len(self.model.unknowns):
            starts = {
                u.name: self.written.formula(u.start) for u in self.model.unknowns if u.start is not None
            }
            near = next(searched(evaluation, values, starts, random.Random(0)), [])
            if not near:
                raise ConvergenceError("no root of the statement was found")
        else:
            near = list(root.values())
        found = evaluation.solved(values, near)
        for u in self.model.unknowns:
            if not is_inside(evaluation, u.name, found):
                x = number_text(to_mp(found[u.name]))
                raise _Mismatch(f"the root is outside its domain: {u.name} = {x} is not {u.domain}")
        return found

    def _look(self, level: int, point: Point, root: dict[str, Ball], names: Iterable[str]) -> dict[str, Ball]:
        digits = self.written.route(0, point, self.model.output_trees().values()).digits
        evaluation = Evaluation(self.statement, level, MOST_WORK, digits)
        try:
            with evaluation.precision():
                values: Mapping[str, Ball] = {p.name: exact(point[p.name]) for p in self.model.parameters}
                values = self._at_root(evaluation, dict(values), root) if self.model.unknowns else values
                return {name: inexact(evaluation(self.formulas[name], values)) for name in names}
        finally:
            self.work += evaluation.work

    def compare(self, tally: Tally, point: Point) -> None:
        """Look harder until each value agrees, or has settled on something else."""
        with mp.workdps(30):
            derived = kernel_values(self.kernel, point, 25)
        root, cause = root_of(self.model, derived), ""
        pending = {name: arb("nan") for name, value in derived.items() if mp.isfinite(value)}
        for level in range(self.first, LEVELS):
            try:
                found = self._look(level, point, root, pending)
            except (ConvergenceError, NoValueError) as error:
                if cause:
                    raise
                cause = str(error)
                continue
            for name, before in list(pending.items()):
                value, claimed = found[name], from_mp(derived[name])
                gap = abs(acb(value.mid()) - claimed)
                # What is really zero is only as small as the errors on the way to it.
                is_zero = value.contains(0) and value.rad() < (
                    self.tolerance**1.5 if self.in_float64 else 1e-18
                )
                if is_zero if claimed == 0 else gap <= self.tolerance * abs(claimed):
                    tally.worst = max(tally.worst, float(gap / abs(claimed)) if claimed != 0 else 0)
                    del pending[name]
                elif gap > 10 * value.rad() and abs(value.mid() - before.mid()) < gap / 1000:
                    ours, stated = map(number_text, (derived[name], to_mp(value)))
                    raise _Mismatch(f"{name} is {ours} as derived, but {stated} as stated")
                else:
                    pending[name] = value
            if not pending:
                tally.compared += 1
                return
        raise ConvergenceError(f"the statement's value of {next(iter(pending))} did not settle")


def check_route(name: str, model: Model, kernel: Kernel, points: Iterable[Point], wanted: int) -> Check:
    """Go through `points` until `wanted` of them have been compared, or the work has grown large."""
    tally = Tally()
    try:
        route = _Route(model, kernel)
        for point in points:
            try:
                route.compare(tally, point)
            except _Mismatch as mismatch:
                tally.compared += 1
                tally.failures.append(f"at {point_text(point)} {mismatch}")
            except InputError:
                tally.refused += 1
            except (PrecisionError, ConvergenceError) as error:
                tally.skipped.append(f"at {point_text(point)}: {error}")
            except NoValueError as error:
                tally.skipped.append(
                    f"at {point_text(point)}: the statement is undefined as written: {error}"
                )
            if tally.compared >= wanted or (tally.compared and route.work > ENOUGH_WORK):
                break
    except UnsupportedError as error:
        return Check(name, False, DERIVATION, f"no point could be compared: {error}")
    agreement = f"relative differences at most {max(tally.worst, 10.0**-route.digits):.1g}"
    agreement += " by float64 quadrature" * route.in_float64
    agreement += ", with the root continued from i∞" * (route.spectral is not None)
    return tally.check(name, DERIVATION, agreement)
