"""Every check that applies to a model."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from types import ModuleType
from typing import NamedTuple

import sympy as sp

from resolvent.checks.accuracy import (
    DIGITS,
    Reference,
    check_accuracy,
    kernel_values,
    module_outputs,
    rounded,
)
from resolvent.checks.check import DERIVATION, ROUNDING, Check
from resolvent.checks.route import POINTS, check_route
from resolvent.checks.sampling import check_sampling
from resolvent.checks.simulation import check_simulation
from resolvent.checks.statement import Written, holds_matrices
from resolvent.derive.kernel.stages import Kernel, is_costly
from resolvent.derive.language.model import Model, Point
from resolvent.derive.language.points import admits, pins_for, sample_points
from resolvent.derive.language.time_limit import time_limit
from resolvent.numerics.statements.integrands import depth
from resolvent.numerics.statements.nodes import Node

Progress = Callable[[str], None]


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
    return [point for fixed in own for point in sample_points(kernel.parameters, share, seed, fixed)]


def _with_supplied(kernel: Kernel, module: ModuleType, point: Point) -> Point:
    """The point with the upstream model's outputs added, if it and the defaults determine them."""
    inputs = {p.name: point.get(p.name, p.default) for p in kernel.parameters}
    if None in inputs.values() or not admits(kernel.parameters, inputs):
        return point
    status, outputs = module_outputs(module, kernel.outputs, inputs)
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
    sampling = check_sampling(name, model, kernel, points, seed)
    if not sampling.points:
        return [replace(route, detail=f"{route.detail}; not sampled: {sampling.detail}")]
    if not route.points and max(map(depth, formulas)) > 2:
        return [replace(sampling, detail=f"{sampling.detail}; too many variables for quadrature")]
    return [route, sampling]


def _without_matrices(model: Model, kernel: Kernel) -> tuple[Model, Kernel] | None:
    """The part of the statement that has values without simulation, if there is one."""
    written = Written(model)
    nodes = {name: node for name, node in written.outputs().items() if not holds_matrices(node, model)}
    if any(holds_matrices(residual, model) for residual in written.statement.residuals):
        nodes = {name: node for name, node in nodes.items() if "unknown" not in node.heads}
        model = replace(model, unknowns=(), potential=None, equations=())
    outputs = {name: model.outputs[name] for name in nodes}
    if not outputs and not model.unknowns:
        return None
    kept = {name: kernel.outputs[name] for name in outputs}
    return replace(model, outputs=outputs), replace(kernel, outputs=kept)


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
) -> list[Check]:
    """Check each module against its Kernel, each Kernel against its statement, and then run the extras.

    `kernels` and `modules` are in order of evaluation, upstream first. Function parameters must already
    be substituted. Without `pinned` points, the whole domain is sampled. `timeout` is for each point.
    """

    def limit(name: str, points: int) -> time_limit:
        return time_limit(timeout and timeout * points, f"The check of {name}, at {points} points,")

    checks, all_points = [], []
    for part, kernel, module in zip(model.parts, kernels, modules, strict=True):
        points = _points(kernel, pinned, seed)
        all_points.append(points)
        progress(name := f"{part.name}: float64 against {DIGITS} digits")
        exact = partial(kernel_values, kernel)
        checks.append(check_accuracy(name, ROUNDING, module, kernel, exact, points, timeout))
        if scalar := _without_matrices(part, kernel):
            progress(name := f"{part.name}: derivation against the statement, solved numerically")
            with limit(name, wanted := max(POINTS, len(pinned))):
                route = check_route(name, *scalar, points, wanted)
                checks += _with_sampling(route, *scalar, points, seed, progress)
        if any(holds_matrices(formula, part) for formula in _formulas(part)):
            progress(name := f"{part.name}: limits against finite matrices")
            with limit(name, max(POINTS, len(pinned))):
                finite = check_simulation(name, part, kernel, pinned, seed)
            if finite.points:
                checks.append(finite)
            else:  # No evidence either way, so it leaves only its reason.
                checks[-1] = replace(
                    checks[-1], detail=f"{checks[-1].detail}; NOT SIMULATED, as {finite.detail}"
                )
        if part is model.upstream:
            pinned = [_with_supplied(kernel, module, point) for point in pinned]
    for extra in extras:
        with limit(model.name, len(points)):
            checks += extra(Checked(model, kernels, modules, all_points), pinned, seed, progress)
    return checks
