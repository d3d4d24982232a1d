"""A sweep in float64: the generated evaluator answers, and ball arithmetic watches over it."""

import math
from collections.abc import Iterator
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

from resolvent.admissible import checked_outputs
from resolvent.derive import models, work
from resolvent.derive.codegen.loading import load_module
from resolvent.derive.codegen.module import module_text
from resolvent.derive.codegen.names import python_name
from resolvent.derive.errors import PrecisionError, WorkLimitError
from resolvent.derive.kernel import Kernel, System
from resolvent.derive.points import describe
from resolvent.derive.precise.roots import check_branch
from resolvent.derive.precise.uniqueness import proof_of_uniqueness
from resolvent.reading.values import Sweep
from resolvent.signature import DisagreementError, Signature
from resolvent.sources import Derived
from resolvent.time_limit import time_limit, work_limit

# The work spent on comparing with high precision, where that only confirms. Where it picks the root, it
# goes to every point.
SPOT_WORK, POINT_WORK = 0.1, 20
# A larger relative difference is no rounding error: it is another root, or the other side of a jump.
DISAGREEMENT = 1e-7


def _is_committed(kernel: Kernel) -> bool:
    return not kernel.origin and kernel.name in models.NAMES


def evaluator(kernel: Kernel, timeout: float) -> ModuleType:
    """The committed module of a built-in model, or else a guarded one, which needs no trial first."""
    if _is_committed(kernel):
        return import_module(f"resolvent.generated.{kernel.name.replace('-', '_')}")
    with time_limit(timeout, f"Generating the evaluator of {kernel.origin or kernel.name}"):
        return load_module(module_text(kernel, guarded=True), kernel.name)


def _run(problem: Derived, sweep: Sweep, timeout: float) -> tuple[dict[str, Any], Any]:
    """The outputs, and which points have none."""
    known, columns, failed = sweep.arrays(), {}, np.zeros(len(sweep), bool)
    for kernel in problem.kernels:
        arguments = {python_name(p.name): known[p.name] for p in kernel.parameters}
        module = evaluator(kernel, timeout)
        with time_limit(timeout * len(sweep), "The evaluation in float64"):
            result = module.evaluate(on_error="nan", **arguments)
        failed |= result.status != "ok"
        for name in kernel.outputs:
            columns[name] = np.array(np.broadcast_to(getattr(result, python_name(name)), len(sweep)))
        known = {**known, **columns}
    return columns, failed


def _coarse_to_fine(count: int) -> Iterator[int]:
    """0 to count - 1 in an order whose every beginning is spread over the whole range."""
    yield from dict.fromkeys((0, count - 1))
    stride = 1 << count.bit_length()
    while stride > 1:
        yield from range(stride // 2, count - 1, stride)
        stride //= 2


def _other_roots(problem: Derived, sweep: Sweep) -> list[str]:
    branch = check_branch(problem.kernels, sweep.point(0))
    if not branch.others:
        return []
    where = f"At {describe(sweep.point(0))} the" if sweep.point(0) else "The"
    others = "; ".join(describe(root) for root in branch.others[:4])
    return [f"{where} start leads to {describe(branch.root)}. The domain also holds {others}."]


def float_outputs(problem: Derived, sweep: Sweep, timeout: float) -> tuple[dict[str, Any], list[str]]:
    """A column for each output, and notes for the user."""
    columns, failed = _run(problem, sweep, timeout)

    def settle(i: int, signature: Signature | None = None) -> bool:
        """Compare point i with high precision, which wins. True if they disagreed."""
        point, disagreed = sweep.point(i), False
        with time_limit(timeout, "Checking the result" + f" at {describe(point)}" * bool(point)):
            exact = checked_outputs(problem, point, 17, signature)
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
        # High precision either finds the value or raises with the reason why there is none.
        for i in np.flatnonzero(failed).tolist():
            settle(i)
        if _is_committed(problem.kernels[-1]):
            return columns, []
        systems = [
            stage for kernel in problem.kernels for stage in kernel.stages if isinstance(stage, System)
        ]
        open_branch = any(
            s.spectral is None and s.approach is None and proof_of_uniqueness(s) is None for s in systems
        )
        end = math.inf if open_branch else work.done() + SPOT_WORK
        for count, i in enumerate(_coarse_to_fine(len(sweep))):
            if count and work.done() > end:
                break
            try:
                with work_limit(math.inf if open_branch else POINT_WORK):
                    if not failed[i] and settle(i, None if count else Signature(problem.model, simulated=0)):
                        end = math.inf
            except (PrecisionError, WorkLimitError) as error:
                if open_branch or isinstance(error, DisagreementError):
                    raise
    if not any(p.domain.is_complex for p in problem.model.parameters):
        # Complex poles of a real integrand leave no imaginary part.
        columns = {name: c if np.any(c.imag) else c.real for name, c in columns.items()}
    return columns, _other_roots(problem, sweep) if any(system.has_start for system in systems) else []
