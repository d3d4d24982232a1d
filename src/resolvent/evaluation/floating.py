"""A sweep in float64: the generated evaluator answers, and ball arithmetic checks and repairs it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from types import ModuleType
from typing import Any

import numpy as np
import sympy as sp

from resolvent.derive import models
from resolvent.derive.backends.balls.uniqueness import needs_search, proof_of_uniqueness
from resolvent.derive.backends.numpy.loading import load_module
from resolvent.derive.backends.numpy.module import module_text
from resolvent.derive.backends.numpy.names import python_name
from resolvent.derive.backends.numpy.sole import is_enclosed
from resolvent.derive.kernel.stages import Kernel, System, formulas, is_costly
from resolvent.derive.language import records, work
from resolvent.derive.language.errors import PrecisionError, WorkLimitError
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.points import describe
from resolvent.derive.language.time_limit import time_limit, work_limit
from resolvent.evaluation.admissible import checked_outputs
from resolvent.evaluation.precompiled import generated_module
from resolvent.evaluation.second_route import DisagreementError, Signer
from resolvent.evaluation.sources import Derived
from resolvent.reading.sweep import Sweep

# The work spent on comparing with high precision, where that only confirms. Where it picks the root, it
# goes to every point.
SPOT_WORK, POINT_WORK = 0.1, 20
# A larger relative difference is no rounding error: it is another root, or the other side of a jump.
DISAGREEMENT = 1e-7

Columns = dict[str, Any]


def evaluator(kernel: Kernel, timeout: float) -> ModuleType:
    """The committed module of a built-in model, or else a guarded one, which needs no trial first."""
    if record := models.record_of(kernel):
        return generated_module(record.module)
    means = sp.Tuple(*formulas(kernel)).atoms(Expectation)
    # Two levels of quadrature take minutes in decimals, and seconds in balls.
    is_nested = any(len(mean.variables) > 1 or mean.integrand.has(Expectation) for mean in means)
    with time_limit(timeout, f"Generating the evaluator of {kernel.origin or kernel.name}"):
        return load_module(module_text(kernel, guarded=True, decimal_means=not is_nested), kernel.name)


def statuses(problem: Derived, sweep: Sweep, timeout: float) -> Any:
    """What the modules say of each point."""
    return _run(_modules(problem, timeout), _arguments(sweep), len(sweep), timeout)[1]


def _modules(problem: Derived, timeout: float) -> list[tuple[Kernel, ModuleType]]:
    return [(kernel, evaluator(kernel, timeout)) for kernel in problem.kernels]


def _arguments(sweep: Sweep) -> Columns:
    """The module's arguments. Defaults that follow other parameters are left for it to compute."""
    return replace(sweep, dependent={}).arrays()


def _run(
    modules: Sequence[tuple[Kernel, ModuleType]], known: Columns, count: int, timeout: float
) -> tuple[Columns, Any]:
    columns, status = {}, np.full(count, "ok", object)
    for kernel, module in modules:
        names = [parameter.name for parameter in kernel.parameters]
        arguments = {python_name(name, names): known[name] for name in names if name in known}
        with time_limit(timeout * count, "The evaluation in float64"):
            result = module.evaluate(on_error="nan", **arguments)
        status = np.where(status == "ok", result.status, status)
        for name in kernel.outputs:
            columns[name] = np.array(
                np.broadcast_to(getattr(result, python_name(name, kernel.outputs)), count)
            )
        known = {**known, **columns}
    return columns, status


def _is_worth_nudging(kernel: Kernel) -> bool:
    """Two more runs are cheap. With a quadrature they are made only if rounding can decide something."""
    if not is_costly([kernel]):
        return True
    parameters = {parameter.symbol for parameter in kernel.parameters}
    whole = sp.Tuple(*formulas(kernel), *(condition.margin for condition in kernel.conditions))
    sums = (node for node in whole.atoms(sp.Add) if node.free_symbols <= parameters)
    calls = (node for node in whole.atoms(*records.PARTLY_REAL) if node.free_symbols <= parameters)
    can_cancel = any(not (x.is_nonnegative or x.is_nonpositive) for x in sums)
    return can_cancel or any(node.free_symbols for node in calls) or whole.has(*records.PERIODIC, sp.Rel)


def _misrounded(
    modules: Sequence[tuple[Kernel, ModuleType]], known: Columns, columns: Columns, timeout: float
) -> Any:
    """The points whose outputs hang on a parameter's rounding: x = 0.3 in 1/(x - 0.3), or a long integer."""
    count, kernels = len(next(iter(columns.values()))), [kernel for kernel, _ in modules]
    doubtful = np.zeros(count, bool)
    for power in sp.Tuple(*(f for kernel in kernels for f in formulas(kernel))).atoms(sp.Pow):
        names = set() if power.base.is_nonnegative else set(map(str, power.exp.free_symbols))
        # A default or a stage in the exponent may hold any parameter.
        for name in names if names <= known.keys() else known:
            doubtful |= np.isfinite(known[name]) & (np.abs(known[name]) >= 2**53)
    # Short binary fractions, such as the ends of most domains, were not rounded.
    rounded = {name: np.frexp(np.real(x))[0] * 2**24 % 1 > 0 for name, x in known.items()}
    if any(map(_is_worth_nudging, kernels)) and any(map(np.any, rounded.values())):
        for way in (1, -1):
            steps = (way * (-1) ** k * (k + 2) * 2.0**-52 * moves for k, moves in enumerate(rounded.values()))
            moved = {name: x * (1 + step) for (name, x), step in zip(known.items(), steps, strict=True)}
            for name, nearby in _run(modules, moved, count, timeout)[0].items():
                doubtful |= ~np.isclose(nearby, columns[name], rtol=DISAGREEMENT, atol=1e-300)
    return doubtful


def _coarse_to_fine(count: int) -> Iterator[int]:
    """0 to count - 1 in an order whose every beginning is spread over the whole range."""
    yield from dict.fromkeys((0, count - 1))
    stride = 1 << count.bit_length()
    while stride > 1:
        yield from range(stride // 2, count - 1, stride)
        stride //= 2


def _is_open(system: System) -> bool:
    """Whether float64 could pick another root than balls do."""
    if needs_search(system):
        return not is_enclosed(system)
    return system.has_start and proof_of_uniqueness(system) is None


def _real_where_possible(problem: Derived, columns: Columns) -> Columns:
    """The columns as real numbers, where complex poles of a real integrand left no imaginary part."""
    if any(p.domain.is_complex for p in problem.model.parameters):
        return columns
    return {name: c if np.any(c.imag) else c.real for name, c in columns.items()}


def float_outputs(problem: Derived, sweep: Sweep, timeout: float) -> Columns:
    """A column for each output."""
    modules, known = _modules(problem, timeout), _arguments(sweep)
    columns, status = _run(modules, known, len(sweep), timeout)
    failed, is_built_in = status != "ok", models.record_of(problem.kernels[-1]) is not None

    def settle(i: int, signer: Signer | None = None) -> bool:
        """Compare point i with high precision, which wins. True if they disagreed."""
        point, disagreed = sweep.point(i), False
        with time_limit(timeout, "Checking the result" + f" at {describe(point)}" * bool(point)):
            exact = checked_outputs(problem, point, 17, signer)
        for name, precise in exact.items():
            value = complex(precise.text)
            difference = (
                0 if columns[name][i] == value else abs(columns[name][i] - value) / (abs(value) or 1e-300)
            )
            if not difference <= 1e-13:
                if value.imag:
                    columns[name] = columns[name].astype(complex)
                columns[name][i] = value if value.imag else value.real
            disagreed |= bool(difference > DISAGREEMENT)
        return disagreed

    with np.errstate(all="ignore"):
        if len(sweep) > 1 or is_built_in:
            failed |= _misrounded(modules, known, columns, timeout)
        # High precision either finds the value or raises with the reason why there is none.
        for i in np.flatnonzero(failed).tolist():
            settle(i)
        if is_built_in:
            return _real_where_possible(problem, columns)
        open_branch = any(_is_open(system) for kernel in problem.kernels for system in kernel.systems)
        end = math.inf if open_branch else work.done() + SPOT_WORK
        for count, i in enumerate(_coarse_to_fine(len(sweep))):
            if count and work.done() > end:
                break
            try:
                with work_limit(math.inf if open_branch else POINT_WORK):
                    if not failed[i] and settle(i, None if count else Signer(problem.model, simulated=0)):
                        end = math.inf
            except (PrecisionError, WorkLimitError) as error:
                if open_branch or isinstance(error, DisagreementError):
                    raise
    return _real_where_possible(problem, columns)
