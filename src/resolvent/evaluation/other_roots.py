"""The notes on a root that a start leads to: the roots that it passes over, and whether it repels."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import sympy as sp

from resolvent.derive.backends.balls.roots import check_branch, passes_over
from resolvent.derive.backends.numpy.estimator import estimator, repulsion
from resolvent.derive.backends.systems.faces import faces, iteration
from resolvent.derive.backends.systems.searching import is_costly, is_real, without_rule
from resolvent.derive.kernel.stages import Kernel, System, computing
from resolvent.derive.language import work
from resolvent.derive.language.errors import (
    InputError,
    PrecisionError,
    RootError,
    TimeLimitError,
    UndefinedError,
)
from resolvent.derive.language.points import describe
from resolvent.derive.language.time_limit import time_limit, work_limit
from resolvent.evaluation.checking import _coarse_to_fine
from resolvent.evaluation.floating import Solver, arguments, statuses
from resolvent.evaluation.sources import Derived
from resolvent.reading.sweep import Sweep

# Up to this many points are each searched in balls. In a longer sweep float64 finds the crowded ones.
FEW_POINTS = 8
POINTS_NAMED = 3
# No further point is searched after this much work, and one that takes twice as much is given up.
SEARCH_WORK, COSTLY_SEARCH_WORK = 4, 0.75


def _with_last(problem: Derived, kernel: Kernel) -> Derived:
    return replace(problem, kernels=(*problem.kernels[:-1], kernel))


def _crowded(problem: Derived, system: System, sweep: Sweep, timeout: float | None) -> list[int]:
    """The points at which the domains and the conditions alone would leave several roots."""
    kernel = problem.kernels[-1]
    free = replace(system, unknowns=tuple(replace(unknown, start=None) for unknown in system.unknowns))
    stages = tuple(free if stage is system else stage for stage in kernel.stages)
    probe = computing(replace(kernel, stages=stages, conditions=()), {"root": system.symbols[0]})
    return [
        *map(int, np.flatnonzero(statuses(_with_last(problem, probe), sweep, timeout) == "several_roots"))
    ]


def _span(sweep: Sweep, points: list[int]) -> str:
    first, last = ({name: sweep.point(i)[name] for name in sweep.swept} for i in (points[0], points[-1]))
    return f"the first at {describe(first)} and the last at {describe(last)}"


def _opening(sweep: Sweep, i: int) -> str:
    return f"At {describe(point)} the" if (point := sweep.point(i)) else "The"


def other_roots(problem: Derived, sweep: Sweep, timeout: float | None) -> list[str]:
    """The search has a budget, and says so if that left points out."""
    if (system := next(filter(passes_over, problem.kernels[-1].systems), None)) is None:
        return []
    try:
        is_long = len(sweep) > FEW_POINTS and not is_costly(system)
        crowded = _crowded(problem, system, sweep, timeout) if is_long else None
    except InputError:  # There is no float64 code for it.
        crowded = None
    budget = COSTLY_SEARCH_WORK if is_costly(system) else SEARCH_WORK
    notes, found, searched, end = dict[int, str](), [], 0, work.done() + budget
    for i in (
        _coarse_to_fine(np.ones(len(sweep), bool))
        if crowded is None
        else dict.fromkeys(crowded[:1] + crowded[-1:])
    ):
        if searched and work.done() > end:
            break
        searched += 1
        try:
            with time_limit(timeout, "Looking for other roots"), work_limit(2 * budget):
                branch = check_branch(problem.kernels, sweep.point(i))
        except (PrecisionError, TimeLimitError):
            notes[i] = f"{_opening(sweep, i)} domain could not be searched for other roots."
        except (RootError, UndefinedError):  # The point has no value, and its own message says why.
            continue
        else:
            if branch.others:
                others = "; ".join(describe(root) for root in branch.others[:4])
                notes[i] = f"{_opening(sweep, i)} start leads to {describe(branch.root)}."
                notes[i] += f" The domain also holds {others}."
                found.append(i)
    is_whole = crowded is not None or searched == len(sweep)
    crowded, named = sorted(crowded or found), sorted(notes)
    lines = [notes[i] for i in (named if len(named) <= POINTS_NAMED else (named[0], named[-1]))]
    if len(crowded) > len(lines):
        among = f"{len(sweep):,} points" if is_whole else f"{searched:,} points that were searched"
        lines.append(
            f"The domain holds other roots at {len(crowded):,} of the {among}, {_span(sweep, crowded)}."
        )
    if not is_whole:
        lines.append(f"Other roots were looked for at only {searched:,} of the {len(sweep):,} points.")
    return lines


def _columns(
    problem: Derived,
    symbols: list[sp.Symbol],
    sweep: Sweep,
    outputs: Mapping[str, Any],
    timeout: float | None,
) -> list[Any]:
    """The values of symbols of the last kernel. Those that are no parameter or output are computed."""
    kernel, given = problem.kernels[-1], sweep.arrays()
    known = {
        p.symbol: given[p.name] for p in kernel.parameters if p.name in given and len(problem.kernels) == 1
    }
    known |= {value: outputs[name] for name, value in kernel.outputs.items() if name in outputs}
    if missing := {f"value{k}": symbol for k, symbol in enumerate(symbols) if symbol not in known}:
        probe = _with_last(problem, computing(replace(kernel, conditions=()), missing))
        columns = Solver(probe.kernels, timeout).run(arguments(sweep), len(sweep), timeout)[0]
        known |= {symbol: columns[name] for name, symbol in missing.items()}
    return [np.broadcast_to(np.real(np.asarray(known[symbol], complex)), len(sweep)) for symbol in symbols]


def repelling_roots(
    problem: Derived, sweep: Sweep, outputs: Mapping[str, Any], timeout: float | None
) -> list[str]:
    """The note on roots that the start leads to, and that the iteration as written would leave."""
    systems = (s for s in problem.kernels[-1].systems if s.has_start and not s.select and iteration(s))
    if (system := next(filter(is_real, systems), None)) is None or problem.model.potential is not None:
        return []
    try:
        with time_limit(timeout, "Testing whether the root repels"):
            floats = estimator(without_rule(system))
            count, both = len(system.unknowns), [*system.symbols, *floats.inputs]
            columns = np.array(_columns(problem, both, sweep, outputs, timeout))
            (points,) = np.nonzero(~np.isnan(columns).any(axis=0))
            if not points.size:
                return []
            x = columns[:count, points]
            for face in (
                face for face in faces(without_rule(system)) if face.is_singular and face.place.is_number
            ):
                # The slope on such an end is a limit.
                x[face.position, x[face.position] == float(face.place)] += 1e-8 * face.inward
            radius = repulsion(system, floats.slopes(x, [*columns[count:, points]]))
    except InputError:  # There is no float64 code for it, or no time.
        return []
    if not (repelling := points[radius > 1 + 1e-9].tolist()):
        return []
    i, rate = repelling[0], radius[radius > 1 + 1e-9][0]
    root = describe({u.name: complex(x) for u, x in zip(system.unknowns, columns[:count, i], strict=True)})
    note = (
        f"{_opening(sweep, i)} start leads to a repelling root, {root}. It is unstable when the equations "
        f"are iterated as written (spectral radius {rate:.6g}). "
        'To follow that iteration, set select = "iteration".'
    )
    if len(repelling) > 1:
        note += f" The root is repelling at {len(repelling):,} of the {len(sweep):,} points, "
        note += f"{_span(sweep, repelling)}."
    return [note]
