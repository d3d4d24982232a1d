"""A sweep in float64, by the generated evaluators."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import count
from types import ModuleType
from typing import Any

import numpy as np
import sympy as sp

from resolvent.checks.accuracy import keywords
from resolvent.derive import models
from resolvent.derive.backends.numpy.loading import load_module
from resolvent.derive.backends.numpy.module import module_text, running_module
from resolvent.derive.backends.numpy.names import python_name
from resolvent.derive.backends.systems.searching import is_real
from resolvent.derive.kernel.stages import Kernel, formulas, is_costly, needs
from resolvent.derive.language import records
from resolvent.derive.language.errors import TimeLimitError
from resolvent.derive.language.time_limit import time_limit
from resolvent.evaluation.precompiled import generated_module
from resolvent.evaluation.sources import Derived
from resolvent.reading.sweep import Sweep

# A larger relative difference is no rounding error: it is another root, or the other side of a jump.
DISAGREEMENT = 1e-7
# So many points share one time limit. If it runs out they are tried again in this many parts.
BATCH, COSTLY_BATCH, PARTS = 2**16, 2**10, 16
SOLVING = "The evaluation in float64"

Columns = dict[str, Any]


def evaluator(kernel: Kernel, timeout: float | None) -> ModuleType:
    """The committed module of a built-in model, or else a guarded one, which needs no trial first."""
    if record := models.record_of(kernel):
        return generated_module(record.module)
    with time_limit(timeout, f"Generating the evaluator of {kernel.origin or kernel.name}"):
        # A mean that needs more digits is found far sooner in balls than in decimals.
        return load_module(module_text(kernel, guarded=True, decimal_means=False), kernel.name)


def _function(kernel: Kernel, timeout: float | None) -> Any:
    """`evaluator(kernel, timeout).evaluate`, for this process alone, which is far quicker to make."""
    if record := models.record_of(kernel):
        return generated_module(record.module).evaluate
    with time_limit(timeout, f"Generating the evaluator of {kernel.origin or kernel.name}"):
        return running_module(kernel, guarded=True)["evaluate"]


def statuses(problem: Derived, sweep: Sweep, timeout: float | None) -> Any:
    """What the modules say of each point."""
    return Solver(problem.kernels, timeout).run(arguments(sweep), len(sweep), timeout)[1]


def arguments(sweep: Sweep) -> Columns:
    """The module's arguments. Defaults that follow other parameters are left for it to compute."""
    return replace(sweep, dependent={}).arrays()


def rows(columns: Columns, which: Any) -> Columns:
    return {name: column[which] for name, column in columns.items()}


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


def _root_names(kernel: Kernel) -> dict[sp.Symbol, str]:
    """For each unknown, and each stage that a started system uses, its output or a free name for one."""
    names = {value: name for name, value in kernel.outputs.items()}
    taken = {*kernel.outputs, *(parameter.name for parameter in kernel.parameters)}
    free = (name for k in count(1) if (name := f"unknown{k}") not in taken)
    systems = [system for system in kernel.systems if not system.regulated]
    used = set().union(*(needs(system) for system in systems if system.has_start and is_real(system)))
    shown = (x for stage in kernel.stages for x in stage.symbols if stage in systems or x in used)
    return {x: names.get(x) or next(free) for x in shown}


class Solver:
    """The modules of a chain of kernels. With `shows_root`, the last can be asked for its unknowns too."""

    def __init__(self, kernels: Sequence[Kernel], timeout: float | None, shows_root: bool = False) -> None:
        *earlier, last = kernels
        self.outputs = list(last.outputs)
        self.root = _root_names(last) if shows_root else {}
        shown = {name: symbol for symbol, name in self.root.items()}
        self.kernels = [*earlier, replace(last, outputs={**last.outputs, **shown})]
        self.functions = [_function(kernel, timeout) for kernel in self.kernels]
        self.batch = COSTLY_BATCH if is_costly(kernels) else BATCH

    def _once(self, known: Columns, count: int, wanted: Sequence[str]) -> tuple[Columns, Any]:
        columns, status = Columns(), np.full(count, "ok", object)
        for kernel, evaluate in zip(self.kernels, self.functions, strict=True):
            fields = {name: python_name(name, kernel.outputs) for name in self._asked(kernel, wanted)}
            result = evaluate(on_error="nan", outputs=fields.values(), **keywords(kernel, known))
            status = np.where(status == "ok", result.status, status)
            columns |= {name: np.broadcast_to(getattr(result, f), count) for name, f in fields.items()}
            known = {**known, **columns}
        return columns, status

    def _asked(self, kernel: Kernel, wanted: Sequence[str]) -> Sequence[str]:
        return wanted if kernel is self.kernels[-1] else list(kernel.outputs)

    def _batches(
        self, known: Columns, count: int, size: int, timeout: float | None, wanted: Sequence[str]
    ) -> Iterator[tuple[Columns, Any]]:
        for first in range(0, count, size):
            part, length = rows(known, slice(first, first + size)), min(size, count - first)
            try:
                with time_limit(timeout, SOLVING):
                    found = [self._once(part, length, wanted)]
            except TimeLimitError:
                if length > 1:
                    found = list(self._batches(part, length, -(-length // PARTS), timeout, wanted))
                else:
                    names = (name for kernel in self.kernels for name in self._asked(kernel, wanted))
                    found = [(dict.fromkeys(names, np.full(1, np.nan)), np.full(1, "timed_out", object))]
            yield from found

    def run(
        self, known: Columns, count: int, timeout: float | None, wanted: Sequence[str] = ()
    ) -> tuple[Columns, Any]:
        """A column for each output, or for the `wanted` ones of the last kernel, and the statuses."""
        parts, status = zip(
            *self._batches(known, count, self.batch, timeout, wanted or self.outputs), strict=True
        )
        columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        return columns, np.concatenate(status)

    @cached_property
    def _exponents(self) -> list[set[str]]:
        """The names in each exponent whose parity may matter."""
        powers = sp.Tuple(*(f for kernel in self.kernels for f in formulas(kernel))).atoms(sp.Pow)
        return [set(map(str, x.exp.free_symbols)) for x in powers if not x.base.is_nonnegative]

    @cached_property
    def _nudges(self) -> bool:
        return any(map(_is_worth_nudging, self.kernels))

    def _nearby(self, known: Columns) -> Iterator[Mapping[str, Any]]:
        """The points, moved each way by a few roundings."""
        # Short binary fractions, such as the ends of most domains, were not rounded.
        rounded = {name: np.frexp(np.real(x))[0] * 2**24 % 1 > 0 for name, x in known.items()}
        for way in (1, -1) if self._nudges and any(map(np.any, rounded.values())) else ():
            steps = (way * (-1) ** k * (k + 2) * 2.0**-52 * moves for k, moves in enumerate(rounded.values()))
            yield {name: x * (1 + step) for (name, x), step in zip(known.items(), steps, strict=True)}

    @np.errstate(all="ignore")
    def run_and_nudge(
        self, known: Columns, count: int, timeout: float | None, wanted: Sequence[str] = ()
    ) -> tuple[Columns, Any]:
        """As `run`, but a point is inaccurate if its outputs hang on the rounding of a parameter.

        So is x = 0.3 in 1/(x - 0.3), or a long integer in an exponent.
        """
        # Three points in one call cost little more than one.
        copies = [known, *self._nearby(known)]
        together = {name: np.stack([copy[name] for copy in copies], axis=1).ravel() for name in known}
        found, status = self.run(together, count * len(copies), timeout, wanted)
        columns, status = rows(found, np.arange(count) * len(copies)), status[:: len(copies)].copy()
        doubtful = np.zeros(count, bool)
        for names in self._exponents:
            # A default or a stage in the exponent may hold any parameter.
            for name in names if names <= known.keys() else known:
                doubtful |= np.isfinite(known[name]) & (np.abs(known[name]) >= 2**53)
        for name, column in columns.items():
            nearby = found[name].reshape(count, -1)[:, 1:]
            doubtful |= ~np.isclose(nearby, column[:, None], rtol=DISAGREEMENT, atol=1e-300).all(axis=1)
        status[doubtful & (status == "ok")] = "inaccurate"
        return columns, status
