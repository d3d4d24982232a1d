"""The note on the roots that a start passes over."""

from dataclasses import replace

import numpy as np

from resolvent.derive.backends.balls.roots import check_branch
from resolvent.derive.backends.balls.uniqueness import proof_of_uniqueness
from resolvent.derive.kernel.stages import System, computing
from resolvent.derive.language.errors import InputError, PrecisionError
from resolvent.derive.language.points import describe
from resolvent.derive.language.time_limit import time_limit
from resolvent.evaluation.floating import statuses
from resolvent.evaluation.sources import Derived
from resolvent.reading.sweep import Sweep

# Up to this many points are each searched in balls. In a longer sweep float64 finds the crowded ones.
FEW_POINTS = 8
POINTS_NAMED = 3


def _has_choice(system: System) -> bool:
    return system.has_start and system.spectral is None and proof_of_uniqueness(system) is None


def _crowded(problem: Derived, sweep: Sweep, timeout: float) -> list[int]:
    """The points at which the domains alone would leave several roots."""
    *earlier, kernel = problem.kernels
    (system,) = filter(_has_choice, kernel.systems)
    free = replace(system, unknowns=tuple(replace(unknown, start=None) for unknown in system.unknowns))
    stages = tuple(free if stage is system else stage for stage in kernel.stages)
    probe = computing(replace(kernel, stages=stages, conditions=()), {"root": system.symbols[0]})
    status = statuses(replace(problem, kernels=(*earlier, probe)), sweep, timeout)
    return [*map(int, np.flatnonzero(status == "several_roots"))]


def other_roots(problem: Derived, sweep: Sweep, timeout: float) -> list[str]:
    if not any(map(_has_choice, problem.kernels[-1].systems)):
        return []
    try:
        crowded = _crowded(problem, sweep, timeout) if len(sweep) > FEW_POINTS else None
    except InputError:  # There is no float64 code for it.
        crowded = None
    notes: dict[int, str] = {}
    for i in range(len(sweep)) if crowded is None else dict.fromkeys(crowded[:1] + crowded[-1:]):
        point = sweep.point(i)
        where = f"At {describe(point)} the" if point else "The"
        try:
            with time_limit(timeout, "Looking for other roots" + f" at {describe(point)}" * bool(point)):
                branch = check_branch(problem.kernels, point)
        except PrecisionError:
            notes[i] = f"{where} domain could not be searched for other roots."
            continue
        if branch.others:
            others = "; ".join(describe(root) for root in branch.others[:4])
            notes[i] = f"{where} start leads to {describe(branch.root)}. The domain also holds {others}."
    if len(crowded := crowded or list(notes)) <= len(notes) <= POINTS_NAMED:
        return list(notes.values())
    first, last = ({name: sweep.point(i)[name] for name in sweep.swept} for i in (crowded[0], crowded[-1]))
    return [
        *(notes[i] for i in dict.fromkeys((crowded[0], crowded[-1])) if i in notes),
        f"The domain holds other roots at {len(crowded):,} of the {len(sweep):,} points, the first at "
        f"{describe(first)} and the last at {describe(last)}.",
    ]
