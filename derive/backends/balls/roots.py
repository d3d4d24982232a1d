"""Which root is meant: checked at one point for `eval`, and over the parameters' domains for `derive`."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import sympy as sp

from resolvent.derive.backends.balls.branch import NoRootError, SeveralRootsError, other_roots
from resolvent.derive.backends.balls.newton import Root
from resolvent.derive.backends.balls.regulator_limit import NoLimitError
from resolvent.derive.backends.balls.stages import Evaluation
from resolvent.derive.backends.balls.uniqueness import between_critical_values
from resolvent.derive.backends.systems.searching import is_costly
from resolvent.derive.backends.systems.uniqueness import proof_of_uniqueness
from resolvent.derive.kernel.stages import Kernel, System
from resolvent.derive.language import work
from resolvent.derive.language.errors import PrecisionError, RootError, UndefinedError, WorkLimitError
from resolvent.derive.language.model import Point
from resolvent.derive.language.time_limit import work_limit

# A survey takes at most this many of the sampled points, divided by the square of the number of unknowns.
SURVEY_POINTS = 192
SPECTRAL_SURVEY_POINTS = 24
COSTLY_SURVEY_POINTS = 4
REGULATED_SURVEY_POINTS = 4
# And no more points than this over the number of operations in the equations.
SURVEY_OPERATIONS = 2000
LINE_BASES = 6
LINE_POINTS = 120
# A survey starts on no further point after this much work, and gives one up that takes as much by itself.
SURVEY_WORK, COSTLY_SURVEY_WORK = 8, 3


@dataclass(frozen=True)
class Branch:
    """The unknowns by name, and the other roots of those systems in which a start picks one."""

    root: dict[str, complex]
    others: tuple[dict[str, complex], ...] = ()


def _systems(kernels: Sequence[Kernel]) -> Iterator[tuple[int, int, System]]:
    for index, kernel in enumerate(kernels):
        for position, stage in enumerate(kernel.stages):
            if isinstance(stage, System):
                yield index, position, stage


def _by_name(system: System, root: Root) -> dict[str, complex]:
    return {unknown.name: complex(ball) for unknown, ball in zip(system.unknowns, root.balls, strict=True)}


def passes_over(system: System) -> bool:
    """Whether a start alone picks the root, and there may be others."""
    is_by_start = system.has_start and system.spectral is None and not system.select
    return is_by_start and proof_of_uniqueness(system) is None


def check_branch(kernels: Sequence[Kernel], point: Point) -> Branch:
    """Apply the branch rule to every system at a point. Raises RootError for no root or several."""
    evaluation = Evaluation(kernels, point)
    root: dict[str, complex] = {}
    others = []
    for index, position, system in _systems(kernels):
        problem, choice = evaluation.choice(index, position)
        root |= _by_name(system, choice.root)
        if passes_over(system):
            others += [_by_name(system, other) for other in other_roots(problem, choice.root)]
    return Branch(root, tuple(others))


def survey(kernel: Kernel, points: Sequence[Point], pinned: bool = False) -> str:
    """What is established about the branch, for a docstring. Empty if the kernel has no system.

    Raises RootError if a point has several roots, or none has one. With `pinned`, all the points given
    are looked at and no others.
    """
    return " ".join(
        _survey(kernel, position, system, points, pinned) for _, position, system in _systems([kernel])
    )


def _survey_regulated(
    kernel: Kernel, position: int, subject: str, points: Sequence[Point], pinned: bool
) -> str:
    """The rule leaves no choice, so this asks only whether the limit exists anywhere."""
    stride = 1 if pinned else -(-len(points) // REGULATED_SURVEY_POINTS) or 1
    failures: list[Exception] = []
    reached = 0
    for offset in range(stride):
        for point in points[offset::stride]:
            try:
                Evaluation([kernel], point).choice(0, position)
                reached += 1
            except (NoRootError, UndefinedError, PrecisionError) as error:
                failures.append(error)
        if reached or len(failures) >= SPECTRAL_SURVEY_POINTS:
            break
    # A sample can miss a narrow gap of the spectrum, so it refuses nothing.
    if failures and not reached and (pinned or not kernel.parameters):
        raise failures[0]
    total, missing = reached + len(failures), sum(isinstance(error, NoLimitError) for error in failures)
    parts = [f"it was followed to the end at {reached}"]
    parts += [f"an inverse has no limit at {missing}"] * bool(missing)
    parts += [f"nothing could be decided at {len(failures) - missing}"] * (len(failures) > missing)
    return (
        f"The branch for the inverse of {subject} is continued from far off the real axis. "
        f"Of {total} {'given' if pinned else 'sampled'} point{'s' * (total != 1)}, {', and '.join(parts)}."
    )


def _survey(kernel: Kernel, position: int, system: System, points: Sequence[Point], pinned: bool) -> str:
    if system.regulated is not None:
        return _survey_regulated(kernel, position, system.regulated.subject, points, pinned)
    by_count = system.spectral is None and not system.has_start and not system.select
    proof = proof_of_uniqueness(system) if system.spectral is None and not system.select else None
    placed: list[Point] = []
    if not pinned:
        most = max(8, SURVEY_POINTS // max(2, len(system.unknowns) ** 2))
        most = COSTLY_SURVEY_POINTS if is_costly(system) else most
        most = most if system.spectral is None else min(most, SPECTRAL_SURVEY_POINTS)
        length = sp.count_ops(list(system.residuals))
        most = min(most, max(COSTLY_SURVEY_POINTS, SURVEY_OPERATIONS // (length + 1)))
        points = points[:: -(-len(points) // most) or 1]
        if by_count and proof is None:
            bases = points[:: -(-len(points) // LINE_BASES) or 1]
            placed = list(islice(between_critical_values(kernel, position, bases), LINE_POINTS))
    methods: Counter[str] = Counter()
    failures: list[Exception] = []
    crowded, searched, rules = 0, 0, set()
    budget = math.inf if pinned else COSTLY_SURVEY_WORK if is_costly(system) else SURVEY_WORK
    end, total = work.done() + budget, 0
    for point in (*points, *placed):
        # Without one root there is nothing to go on, so the points that fail do not end the survey as soon.
        if work.done() > end + (0 if methods else budget):
            break
        total += 1
        try:
            with work_limit(2 * budget):
                problem, choice = Evaluation([kernel], point).choice(0, position)
        except (NoRootError, UndefinedError, PrecisionError, WorkLimitError) as error:
            failures.append(error)
            continue
        except SeveralRootsError as error:
            if pinned or not system.select:
                raise
            failures.append(error)
            continue
        methods[choice.how] += 1
        rules.add(choice.rule)
        if passes_over(system):
            with suppress(WorkLimitError, PrecisionError), work_limit(budget):
                crowded += bool(other_roots(problem, choice.root))
                searched += 1
    placed = placed[: max(0, total - len(points))]
    if not total:
        raise ValueError("A survey needs at least one point.")
    is_cut_short = total < len(points) or any(isinstance(error, WorkLimitError) for error in failures)
    if not methods and not is_cut_short and (pinned or not system.select or total > COSTLY_SURVEY_POINTS):
        raise RootError(
            f"{failures[0]}" + (f"\nNone of the {total} points tried has one." if total > 1 else "")
        )

    if system.spectral is not None:
        rule = f"The branch is {' or '.join(sorted(rules))}, continued down to {system.spectral}."
        finding = "it was followed down and ended in the domain"
    elif system.select == "iteration":
        rule, finding = "The root is the limit of the iteration from the start.", "it was reached"
    elif system.select:
        goal = system.objective or "the potential"
        rule = f"The root is the global {system.select} of {goal}, searched for at each point."
        finding = "it was found"
    elif proof is not None:
        rule = f"There is at most one root in the domain for all parameters, proved by {proof}."
        finding = "it exists"
    elif system.has_start:
        rule, finding = "The root is the one reached from the start.", "it was reached"
    else:
        rule = "It is not proved that the root is unique, so the domain is searched at each point."
        finding = "exactly one was found"
    rule += " Only a root that meets the conditions counts." * bool(system.given)
    where = f"{total} {'given' if pinned else 'sampled'} point{'s' * (total != 1)}"
    where += f" ({len(placed)} placed between the zeros of the discriminant)" if placed else ""
    parts = [f"{finding} at {methods.total()}"]
    if by_count and proof is None and methods:
        counts = (how if len(methods) == 1 else f"{n} {how}" for how, n in sorted(methods.items()))
        parts[0] += f" ({'; '.join(counts)})"
    missing = sum(isinstance(error, NoRootError) for error in failures)
    parts += [f"other roots were found in the domain at {crowded}"] * bool(crowded)
    if passes_over(system) and searched < methods.total():
        parts += [f"the search for other roots was given up at {methods.total() - searched}"]
    parts += [f"no root was found at {missing}"] * bool(missing)
    parts += [f"nothing could be decided at {len(failures) - missing}"] * (len(failures) > missing)
    return f"{rule} Of {where}, {', and '.join(parts)}."
