"""The Kernel against the statement that it was derived from, solved and differentiated numerically."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, ClassVar

from flint import acb, arb
from mpmath import mp

from resolvent.checks.accuracy import Tally, kernel_values, number_text, point_text
from resolvent.checks.check import DERIVATION, Check
from resolvent.checks.statement import Written, exact
from resolvent.derive.kernel.stages import Kernel
from resolvent.derive.language import work
from resolvent.derive.language.errors import InputError, PrecisionError
from resolvent.derive.language.model import Model, Parameter, Point, Unknown
from resolvent.numerics.errors import ConvergenceError, NoValueError, UnsupportedError, WrongRootError
from resolvent.numerics.statements.branches import Solver, descended, is_inside
from resolvent.numerics.statements.evaluation import LEVELS, needs_float64
from resolvent.numerics.statements.functions import Ball, inexact
from resolvent.numerics.statements.integrands import depth
from resolvent.numerics.statements.nodes import Node
from resolvent.numerics.statements.quadratures import from_mp, to_mp

POINTS = 4
# The work after which no further point is begun, and the most that it takes to compare a first one.
ENOUGH_WORK, MOST_WORK = 300_000, 1_500_000
# So many of the second route's units make one of the engine's.
PER_UNIT = 100_000


class _Mismatch(Exception):
    """The derived root is not the statement's."""


def _sought(model: Model) -> list[Parameter | Unknown]:
    return [*model.unknowns, *(optimised.parameter for optimised in model.optimised)]


def showing_root(model: Model, kernel: Kernel) -> Kernel:
    """The Kernel with its root among the outputs, under names that no output can have."""
    solved = {s for stage in kernel.stages for s in stage.symbols}
    root = {f"the unknown {u.name}": u.symbol for u in _sought(model) if u.symbol in solved}
    return replace(kernel, outputs={**kernel.outputs, **root})


class Derived:
    """The Kernel's values with its root. Those of the latest Kernel are kept, as two checks ask for them."""

    _latest: ClassVar[tuple[Kernel, dict[tuple[Any, ...], tuple[int, dict[str, Any]]]] | None] = None

    def __init__(self, model: Model, kernel: Kernel) -> None:
        if Derived._latest is None or Derived._latest[0] is not kernel:
            Derived._latest = kernel, {}
        self._kernel, self._known = showing_root(model, kernel), Derived._latest[1]

    def __call__(self, point: Point, digits: int) -> dict[str, Any]:
        if self._known.get(key := tuple(point.items()), (0,))[0] < digits:
            with mp.workdps(30):
                self._known[key] = digits, kernel_values(self._kernel, point, digits)
        return self._known[key][1]


def root_of(model: Model, values: Mapping[str, Any]) -> dict[str, Ball]:
    """The unknowns among the values of a Kernel that shows its root."""
    found = {u.name: values[name] for u in _sought(model) if (name := f"the unknown {u.name}") in values}
    return {name: from_mp(x if x.imag else x.real) for name, x in found.items()}


class _Route:
    def __init__(self, model: Model, kernel: Kernel) -> None:
        self.model, self.written, self.derived = model, Written(model), Derived(model, kernel)
        self.statement, self._spent, self._began = self.written.statement, 0.0, work.done()
        self.covered: dict[str, str] = {}
        self.formulas = self.written.outputs() | {
            f"the unknown {u}": Node("unknown", u) for u in (x.name for x in _sought(model))
        }
        nodes = self.formulas.values()
        self.in_float64 = self.statement.has_means or any(map(needs_float64, nodes))
        self.first = int(not self.in_float64 and any(map(depth, nodes)))
        self.digits = 10 if self.in_float64 else 16
        self.tolerance, self.is_signed = 10.0 ** (3 - self.digits), False

    @property
    def work(self) -> float:
        """That of both routes."""
        return self._spent + PER_UNIT * (work.done() - self._began)

    def _at_root(
        self, evaluation: Solver, values: dict[str, Ball], root: dict[str, Ball]
    ) -> Mapping[str, Ball]:
        if self.statement.spectral is not None and not self.statement.optimised:
            found = evaluation.solved(values, descended(evaluation, values, self.statement.spectral))
        elif len(root) < len(self.model.unknowns) and not self.statement.optimised:
            found = evaluation.chosen(values)
        else:
            found = evaluation.tested(values | root)
        for u in _sought(self.model):
            if not is_inside(evaluation, u.name, found):
                x = number_text(to_mp(found[u.name]))
                raise _Mismatch(f"the root is outside its domain: {u.name} = {x} is not {u.domain}")
        return found

    def _look(self, level: int, point: Point, root: dict[str, Ball], names: Iterable[str]) -> dict[str, Ball]:
        budget = max(ENOUGH_WORK / 2, (ENOUGH_WORK if self.is_signed else MOST_WORK) - self.work)
        digits = self.written.route(0, point, self.model.output_trees().values()).digits
        evaluation = Solver(self.statement, level, budget, digits)
        try:
            with evaluation.precision():
                values: Mapping[str, Ball] = {p.name: exact(point[p.name]) for p in self.model.parameters}
                values = self._at_root(evaluation, dict(values), root) if _sought(self.model) else values
                return {name: inexact(evaluation(self.formulas[name], values)) for name in names}
        finally:
            self._spent += evaluation.work
            self.covered = evaluation.covered | self.covered

    def compare(self, tally: Tally, point: Point) -> None:
        """Look harder until each value agrees, or has settled on something else."""
        derived = self.derived(point, 12 if self.in_float64 else 25)
        root, cause = root_of(self.model, derived), ""
        pending = {name: arb("nan") for name, value in derived.items() if mp.isfinite(value)}
        for level in range(self.first, LEVELS):
            try:
                found = self._look(level, point, root, pending)
            except WrongRootError as error:
                raise _Mismatch(error) from None
            except (ConvergenceError, NoValueError) as error:
                if cause or self.work > MOST_WORK:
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
                tally.compared, self.is_signed = tally.compared + 1, True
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
            if tally.compared >= wanted or route.work > (ENOUGH_WORK if tally.compared else MOST_WORK):
                break
    except UnsupportedError as error:
        return Check(name, False, DERIVATION, f"no point could be compared: {error}")
    agreement = f"relative differences at most {max(tally.worst, 10.0**-route.digits):.1g}"
    agreement += " by float64 quadrature" * route.in_float64
    agreement += ", with the root continued from i∞" * (route.statement.spectral is not None)
    agreement += "".join(f"; {covered}" for covered in route.covered.values())
    agreement += "; the budget allowed no more" * (tally.compared < wanted and route.work > ENOUGH_WORK)
    return tally.check(name, DERIVATION, agreement)
