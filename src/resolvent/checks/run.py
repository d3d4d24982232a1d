"""Every check that applies to a model."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import takewhile
from types import ModuleType
from typing import Any, NamedTuple

import sympy as sp

from resolvent.checks.accuracy import (
    DIGITS,
    Budget,
    Reference,
    Tally,
    check_accuracy,
    kernel_values,
    module_outputs,
    rounded,
)
from resolvent.checks.check import DERIVATION, ROUNDING, Check
from resolvent.checks.points import kernel_points
from resolvent.checks.route import POINTS, check_route
from resolvent.checks.sampling import check_sampling
from resolvent.checks.simulation import check_simulation
from resolvent.checks.stated import is_moderate
from resolvent.checks.statement import Written, holds_matrices
from resolvent.derive.kernel.stages import Kernel, is_costly
from resolvent.derive.language import work
from resolvent.derive.language.errors import WorkLimitError
from resolvent.derive.language.model import Model, Point
from resolvent.derive.language.points import admits, pins_for
from resolvent.derive.language.time_limit import time_limit, work_limit
from resolvent.numerics.statements.integrands import depth
from resolvent.numerics.statements.nodes import Node

Progress = Callable[[str], None]

# For the check against balls, at each pinned point or over the whole domain.
ACCURACY = Budget(total=6, point=4, patience=3)
# For the other checks: the work after which no further point is begun, and the most for one check.
ENOUGH_WORK, MOST_WORK = 4, 20
# So many moderate points with a root are sought, among so many more, with this work for each.
ROOTED, SPARE, SCREEN_WORK = 2, 12, 1
_FINITE = "limits against finite matrices"


class Checked(NamedTuple):
    """A model that has had the usual checks. The sequences have an entry for each of `model.parts`."""

    model: Model
    kernels: Sequence[Kernel]
    modules: Sequence[ModuleType]
    points: Sequence[Sequence[Point]]

    def against(self, name: str, reference: Reference, points: Sequence[Point], part: int = 0) -> Check:
        """One module against a reference that does not come from the engine."""
        return check_accuracy(name, DERIVATION, self.modules[part], self.kernels[part], reference, points)


# Further checks of one model. They take it, the pinned points, the seed and a function that reports progress.
ExtraChecks = Callable[[Checked, Sequence[Point], int, Progress], Iterable[Check]]


def _point_count(kernel: Kernel) -> int:
    """How many points to check: fewer if each costs a quadrature, a block equation or a path."""
    if kernel.has_blocks:
        return 6
    if is_costly([kernel]):
        return 8
    unknowns = sum(len(s.unknowns) for s in kernel.systems if s.regulated)
    return max(8, 32 // max(1, unknowns))


def _points(kernel: Kernel, pinned: Sequence[Point], seed: int) -> list[Point]:
    """The pinned points, completed by sampling where they are partial; or else a sample of the domain."""
    own = pins_for(kernel.parameters, pinned)
    share = -(-_point_count(kernel) // len(own))
    return [point for fixed in own for point in kernel_points(kernel, share, seed, fixed)]


def _in_order(
    kernel: Kernel, module: ModuleType, points: Sequence[Point], pinned: Sequence[Point], seed: int
) -> list[Point]:
    """Moderate points first. Some with a root lead, drawn anew if need be, and those with none come last."""
    points = sorted(points, key=lambda point: not is_moderate(point))
    if not kernel.systems or len(pinned) > 1:
        return points
    spare = kernel_points(kernel, 4 * SPARE, seed + 1, pinned[0])[:SPARE]
    moderate = _distinct(filter(is_moderate, [*points, *spare]))

    rooted, tried, end = list[Point](), [], work.done() + ENOUGH_WORK
    for point in takewhile(lambda _: len(rooted) < ROOTED and work.done() <= end, moderate):
        tried.append(point)
        with suppress(WorkLimitError), work_limit(SCREEN_WORK):
            if module_outputs(module, kernel.outputs, point, kernel.vectors)[0] == "ok":
                rooted.append(point)
    return _distinct([*rooted, *sorted(points, key=tried.__contains__)])


def _distinct(points: Iterable[Point]) -> list[Point]:
    return list({tuple(point.items()): point for point in points}.values())


class _Exact:
    """The Kernel's values in balls. It remembers where they were found."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel, self.found, self.start = kernel, list[Point](), work.done()

    def __call__(self, point: Point) -> dict[str, Any]:
        values = kernel_values(self.kernel, point)
        self.found.append(point)
        return values

    def affordable(self, points: list[Point]) -> list[Point]:
        """If balls were dear, only the points where they found values: one with no root can take long."""
        found = [point for point in points if rounded(point) in self.found]
        return found if found and work.done() - self.start > ENOUGH_WORK else points


def _budgeted(
    name: str, check: Callable[[Iterator[Point]], Check], points: Sequence[Point], scale: int
) -> Check:
    """The check on as many of the points as the budget reaches."""
    end = work.done() + scale * ENOUGH_WORK
    try:
        with work_limit(scale * MOST_WORK):
            return check(takewhile(lambda _: work.done() <= end, points))
    except WorkLimitError:
        return Tally(left_out=1).check(name, DERIVATION, "")


def _with_supplied(kernel: Kernel, module: ModuleType, point: Point) -> Point:
    """The point with the upstream model's outputs added, if it and the defaults determine them."""
    inputs = {p.name: point.get(p.name, p.default) for p in kernel.parameters}
    if None in inputs.values() or not admits(kernel.parameters, inputs):
        return point
    status, outputs = module_outputs(module, kernel.outputs, inputs, kernel.vectors)
    return {**point, **rounded({name: sp.S(x) for name, x in outputs.items()})} if status == "ok" else point


def _formulas(model: Model) -> list[Node]:
    written = Written(model)
    return [*written.statement.residuals, *written.outputs().values()]


def _with_sampling(
    route: Check, model: Model, kernel: Kernel, points: Sequence[Point], seed: int, progress: Progress
) -> list[Check]:
    """Sampling that can compare nothing is no evidence, so it leaves only its reason."""
    formulas = _formulas(model)
    if not any("mean" in formula.heads for formula in formulas):
        return [route]
    progress(name := f"{model.name}: expectations against sampling")
    sampling = _budgeted(name, partial(check_sampling, name, model, kernel, seed=seed), points, 1)
    if not sampling.points:
        return [replace(route, detail=f"{route.detail}; not sampled: {sampling.detail}")]
    if not route.points and max(map(depth, formulas)) > 2:
        return [replace(sampling, detail=f"{sampling.detail}; too many variables for quadrature")]
    return [route, sampling]


def _without_matrices(model: Model, kernel: Kernel) -> tuple[Model, Kernel] | None:
    """The part of the statement that has values without simulation, if there is one."""
    written = Written(model)
    nodes = {name: node for name, node in written.outputs().items() if not holds_matrices(node, model)}
    goal = written.statement.optimised
    if any(
        holds_matrices(x, model) for x in (*written.statement.residuals, *([goal.objective] if goal else []))
    ):
        nodes = {name: node for name, node in nodes.items() if "unknown" not in node.heads}
        model = replace(model, unknowns=(), potential=None, equations=(), optimised=())
    outputs = {name: model.outputs[name] for name in nodes}
    if not outputs and not model.unknowns:
        return None
    kept = {name: kernel.outputs[name] for name in outputs}
    return replace(model, outputs=outputs), replace(kernel, outputs=kept)


def _limit(name: str, points: int, timeout: float | None) -> time_limit:
    return time_limit(timeout and timeout * points, f"The check of {name}, at {points} points,")


def _against_statement(
    model: Model,
    kernel: Kernel,
    points: Sequence[Point],
    pinned: Sequence[Point],
    seed: int,
    progress: Progress,
    timeout: float | None,
) -> list[Check]:
    checks, wanted, scale = list[Check](), max(POINTS, len(pinned)), len(pins_for(kernel.parameters, pinned))
    if scalar := _without_matrices(model, kernel):
        progress(name := f"{model.name}: derivation against the statement, solved numerically")
        with _limit(name, wanted, timeout):
            route = _budgeted(name, partial(check_route, name, *scalar, wanted=wanted), points, scale)
            checks += _with_sampling(route, *scalar, points, seed, progress)
    if any(holds_matrices(formula, model) for formula in _formulas(model)):
        progress(name := f"{model.name}: {_FINITE}")
        with _limit(name, wanted, timeout):
            checks.append(check_simulation(name, model, kernel, pinned, seed))
    return checks


def _with_omissions(checks: list[Check]) -> list[Check]:
    """A simulation that compared nothing is no evidence either way, so it leaves only its reason."""
    *earlier, last = checks
    if last.points or not last.name.endswith(_FINITE):
        return checks
    return [
        *earlier[:-1],
        *(replace(c, detail=f"{c.detail}; NOT SIMULATED, as {last.detail}") for c in earlier[-1:]),
    ]


def statement_checks(
    model: Model,
    kernel: Kernel,
    pinned: Sequence[Point],
    seed: int,
    progress: Progress,
    timeout: float | None,
) -> list[Check]:
    """The Kernel against its statement, at further values. A check that compares nothing is no evidence."""
    points = sorted(_points(kernel, pinned, seed), key=lambda point: not is_moderate(point))
    found = _against_statement(model, kernel, points, pinned, seed, progress, timeout)
    for check in (check for check in found if not check.points):
        progress(f"{check.name}: NOT CHECKED, as {check.detail}")
    return [check for check in found if check.points]


def run_checks(
    model: Model,
    kernels: Sequence[Kernel],
    modules: Sequence[ModuleType],
    *,
    pinned: Sequence[Point] = (),
    seed: int = 0,
    progress: Progress,
    timeout: float | None = None,
    extras: Sequence[ExtraChecks] = (),
    on_check: Callable[[Check], None] = lambda _: None,
) -> list[Check]:
    """Check each module against its Kernel, each Kernel against its statement, and then run the extras.

    `kernels` and `modules` are in order of evaluation, upstream first. Function parameters must already
    be substituted. Without `pinned` points, the whole domain is sampled. `timeout` is for each point.
    `on_check` is given each check as soon as it is final.
    """

    checks: list[Check] = []
    all_points, told = [], 0

    def tell() -> None:
        nonlocal told
        for check in checks[told:]:
            on_check(check)
        told = len(checks)

    for part, kernel, module in zip(model.parts, kernels, modules, strict=True):
        points, own = _points(kernel, pinned, seed), pins_for(kernel.parameters, pinned)
        all_points.append(points)
        progress(name := f"{part.name}: float64 against {DIGITS} digits")
        with _limit(name, len(points), timeout):
            points = _in_order(kernel, module, points, own, seed)
        exact, budget = _Exact(kernel), ACCURACY._replace(total=len(own) * ACCURACY.total)
        checks.append(check_accuracy(name, ROUNDING, module, kernel, exact, points, timeout, budget))
        if _without_matrices(part, kernel):
            tell()
            points = exact.affordable(points)
        found = _against_statement(part, kernel, points, pinned, seed, progress, timeout)
        checks[-1:] = _with_omissions([checks[-1], *found])
        tell()
        if part is model.upstream:
            pinned = [_with_supplied(kernel, module, point) for point in pinned]
    for extra in extras:
        with _limit(model.name, len(points), timeout):
            checks += extra(Checked(model, kernels, modules, all_points), pinned, seed, progress)
        tell()
    return checks
