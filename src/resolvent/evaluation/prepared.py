"""What is kept of a loaded model from one call of `evaluate` to the next."""

import weakref
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

import sympy as sp

from resolvent.derive import models
from resolvent.derive.backends.balls.counting import auxiliaries
from resolvent.derive.backends.balls.refining import MANY_OPERATIONS
from resolvent.derive.backends.balls.roots import passes_over
from resolvent.derive.backends.numpy.sole import is_enclosed
from resolvent.derive.backends.systems import searching
from resolvent.derive.backends.systems.uniqueness import needs_search, proof_of_uniqueness
from resolvent.derive.kernel.stages import Stage, System, computing, is_costly
from resolvent.derive.language.model import Bindings, Model
from resolvent.evaluation.floating import Solver
from resolvent.evaluation.sources import Derived, derived

# How many choices of its functions and vectors are kept for one model.
BINDINGS = 8


def _is_open(system: System) -> bool:
    """Whether float64 could pick another root than balls do. They leave a dear search to float64."""
    if searching.is_costly(system):
        return False
    if system.select:
        return True
    if needs_search(system):
        is_long = sp.count_ops(system.residuals) > MANY_OPERATIONS and not searching.in_one_unknown(system)
        return not (is_enclosed(system) or (is_long and auxiliaries(system) is None))
    return system.has_start and proof_of_uniqueness(system) is None


class Prepared:
    """A derived model, its modules, and what checking it has shown so far."""

    def __init__(self, problem: Derived) -> None:
        self.problem = problem
        self.is_built_in = models.record_of(problem.kernels[-1]) is not None
        self._solver: Solver | None = None
        self._counter: Solver | None = None
        # The work of the latest comparison with balls, once one was tried.
        self.point_work: float | None = None
        self.route_work = 0.0
        self.has_agreed = self.has_disagreed = False
        # Whether the second route has disagreed, so that it must see every point.
        self.is_doubted = False

    def solver(self, timeout: float | None) -> Solver:
        self._solver = self._solver or Solver(self.problem.kernels, timeout, not self.is_built_in)
        return self._solver

    @cached_property
    def open_systems(self) -> list[System]:
        return [system for kernel in self.problem.kernels for system in kernel.systems if _is_open(system)]

    @cached_property
    def has_choice(self) -> bool:
        """Whether a start may pass over other roots."""
        return any(map(passes_over, self.problem.kernels[-1].systems))

    @cached_property
    def can_count(self) -> bool:
        """Whether only starts leave the root open, and float64 is quick to tell where they matter."""
        *earlier, kernel = self.problem.kernels
        is_started = all(passes_over(system) and system in kernel.systems for system in self.open_systems)
        return bool(self.open_systems) and is_started and not is_costly([*earlier, kernel])

    def counter(self, timeout: float | None) -> Solver:
        """The solver with no starts, which answers only where the domains hold one root."""

        def freed(stage: Stage) -> Stage:
            if not (isinstance(stage, System) and stage in self.open_systems):
                return stage
            return replace(stage, unknowns=tuple(replace(u, start=None) for u in stage.unknowns))

        if self._counter is None:
            *earlier, kernel = self.problem.kernels
            free = replace(kernel, stages=tuple(map(freed, kernel.stages)), conditions=())
            roots = {f"root{k}": system.symbols[0] for k, system in enumerate(self.open_systems)}
            self._counter = Solver([*earlier, computing(free, roots)], timeout)
        return self._counter


# By the identity of each model, for as long as it lives: its contents, and a Prepared for each binding.
_kept: dict[int, tuple[object, dict[object, Prepared]]] = {}


def _contents(model: Model) -> object:
    """A model's dictionaries can be edited, so they are copied."""
    return [[dict(x) if isinstance(x, Mapping) else x for x in vars(part).values()] for part in model.parts]


def prepared(model: Model, functions: Bindings, timeout: float | None, loaded: Model) -> Prepared:
    """`model` is `loaded`, or that with values for some optimised parameters. Callers must be `exclusive`."""
    contents, key, binding = _contents(loaded), id(loaded), (*functions.items(), *model.optimised)
    if key not in _kept:
        weakref.finalize(loaded, _kept.pop, key, None)
    if _kept.setdefault(key, (contents, {}))[0] != contents:
        _kept[key] = contents, {}
    bindings = _kept[key][1]
    ready = bindings.pop(binding) if binding in bindings else Prepared(derived(model, functions, timeout))
    bindings[binding] = ready
    if len(bindings) > BINDINGS:
        del bindings[next(iter(bindings))]
    return ready
