"""The system whose roots are asked for, with the formulas that tell one root from another."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import sympy as sp

from resolvent.derive.backends.balls.problem import Problem
from resolvent.derive.backends.balls.stages import Evaluation
from resolvent.derive.backends.systems.faces import descent
from resolvent.derive.backends.systems.searching import without_rule
from resolvent.derive.calculus.implicit import jacobian
from resolvent.derive.kernel.stages import Assignment, Kernel, Stage, System, computing
from resolvent.derive.language.domains import Domain
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.functions import unfold
from resolvent.derive.language.model import Model, Parameter, Point, Unknown
from resolvent.derive.language.operators import BigO, Limit
from resolvent.evaluation.sources import Derived, derived
from resolvent.reading.sweep import Sweep

Rows = tuple[tuple[sp.Expr, ...], ...]
_ANY = Domain(low_closed=True, high_closed=True)


def _updated(system: System) -> list[sp.Expr] | None:
    """The side of each equation that an iteration solves for, signed as in the residual.

    It is an unknown of its own, times a factor that is free of that unknown. None if there are no such sides.
    """
    unknowns = set(system.symbols)
    sides = [
        (-rhs, lhs) if rhs in unknowns and lhs not in unknowns else (lhs, rhs)
        for lhs, rhs in system.equations
    ]
    for side, other in sorted(sides, key=lambda pair: len(pair[0].free_symbols & {*system.symbols})):
        own = [x for x in system.symbols if x in unknowns and side.has(x) and not (side / x).has(x)]
        if not own or side.has(Expectation) or (side != own[0] and not other.has(*system.symbols)):
            return None
        unknowns.remove(own[0])
    return [side for side, _ in sides]


@dataclass(frozen=True)
class Subject:
    """`system` is a stage of the last kernel. It has a potential wherever the model has one."""

    model: Model
    problem: Derived
    system: System
    sweep: Sweep

    @property
    def kernel(self) -> Kernel:
        return self.problem.kernels[-1]

    @property
    def names(self) -> list[str]:
        return [unknown.name for unknown in self.system.unknowns]

    @cached_property
    def outputs(self) -> dict[str, sp.Expr]:
        """The unknowns and then the outputs. An output keeps its name if an unknown has the same."""
        return {**dict(zip(self.names, self.system.symbols, strict=True)), **self.kernel.outputs}

    @cached_property
    def _solved(self) -> System:
        """With a real potential: its gradient, signed so that a stable root is a minimum."""
        is_descent = self.system.potential is not None and not self.system.is_complex
        return descent(self.system) if is_descent else without_rule(self.system)

    @property
    def cost(self) -> sp.Expr | None:
        return self._solved.potential

    @property
    def residuals(self) -> tuple[sp.Expr, ...]:
        return tuple(self._solved.residuals)

    @property
    def slopes(self) -> Rows:
        return self._solved.jacobian

    @cached_property
    def update(self) -> Rows | None:
        """The matrix L for which one step of the iteration has the Jacobian 1 - inv(L) @ slopes."""
        sides = None if self.cost is not None else _updated(self.system)
        return None if sides is None else jacobian(sides, self.system.symbols)

    @cached_property
    def is_nested(self) -> bool:
        """Whether the equations hold a mean over several variables."""
        means = self.system.residuals.atoms(Expectation)
        return any(len(mean.variables) > 1 or mean.integrand.has(Expectation) for mean in means)

    @property
    def has_stability(self) -> bool:
        return self.cost is not None or self.update is not None

    @property
    def stability(self) -> str:
        """What "stable" means here."""
        if self.cost is not None:
            return f"Stable means a local {self.system.select} of the potential."
        if self.update is not None:
            return "Stable means attracting when the equations are iterated as written, all at once."
        return "Stability is unknown: it needs a real potential, or equations of the form unknown = formula."

    @property
    def obstacle(self) -> str:
        """Why its branches cannot be followed, or nothing if they can."""
        sweep = self.sweep
        parameters = [p for kernel in self.problem.kernels for p in kernel.parameters]
        variables: list[Unknown | Parameter] = [*self.system.unknowns, *parameters]
        for x in variables:
            if x.domain.is_complex:
                return f"follows real roots at real parameters, and {x.name} is complex"
            if x.domain.kind == "integer" and x.name in (*sweep.swept, *self.names):
                return f"follows continuous branches, and {x.name} is an integer"
        for name in sweep.swept:
            values = sweep.axes[name].rounded()
            if not (np.isfinite(values).all() and np.ptp(values) > 0):
                return f"needs a finite range of {name}, with two different ends"
        return ""

    def at(self, point: Point) -> Problem:
        """The equations at a point, with no rule that picks a root."""
        unknowns = tuple(replace(unknown, start=None) for unknown in self.system.unknowns)
        free = replace(self.system, unknowns=unknowns, select="", potential=None, spectral=None)
        place = len(self.problem.kernels) - 1, self.kernel.stages.index(self.system)
        return Problem(free, partial(Evaluation(self.problem.kernels, point)._inputs, *place))

    def probe(self, formulas: Mapping[str, sp.Expr], is_output: bool = False, solves: bool = False) -> Kernel:
        """A kernel for the formulas. It takes the axes of the sweep and, unless it `solves`, the unknowns."""
        kernels = self.problem.kernels
        declared = {p.name: p for kernel in kernels for p in kernel.parameters}
        free = [p for name, p in declared.items() if name in self.sweep.axes]
        free += [Parameter(unknown.symbol, unknown.domain) for unknown in self.system.unknowns if not solves]
        symbols = {name: p.symbol for name, p in declared.items()}
        stages: list[Stage] = [
            Assignment(symbols[name], unfold(f.xreplace({x: symbols[x.name] for x in f.free_symbols})))
            for name, f in self.sweep.formulas.items()
        ]
        for kernel in kernels[:-1]:
            supplied = [Assignment(symbols[n], f) for n, f in kernel.outputs.items() if n in symbols]
            stages += [*kernel.stages, *supplied]
        own = self.system if self.model.select else replace(self.system, select="", potential=None)
        stages += [
            own if x is self.system else x for x in self.kernel.stages if solves or x is not self.system
        ]
        known = {*symbols.values(), *self.system.symbols}
        conditions = tuple(
            c
            for c in self.kernel.conditions
            if is_output or (c.relation is not sp.Ne and c.margin.free_symbols <= known)
        )
        whole = replace(
            self.kernel,
            parameters=tuple(Parameter(p.symbol, p.domain if p.domain.is_complex else _ANY) for p in free),
            stages=tuple(stages),
            conditions=conditions,
        )
        return computing(whole, formulas)


def subject_of(model: Model, sweep: Sweep, option: str, timeout: float) -> Subject:
    """Raises InputError, naming the option, if the model has no roots to choose from."""
    origin = model.origin or model.name
    if not model.unknowns:
        cause = "this has no [unknowns]"
        if model.sizes:
            cause += ". The equations of its random matrices have one physical root, which is always taken"
        elif model.recursion:
            cause += ". For the fixed points of the recursion, write its step as an equation"
        raise InputError(f"{origin}: {option} is about the roots of a [system], and {cause}.")
    if any(value.has(Limit, BigO) for value in model.outputs.values()):
        raise InputError(f"{origin}: {option} cannot take an output that is a limit. Leave that output out.")
    select = model.select or ("" if model.potential is None else "minimum")
    is_real = not any(unknown.domain.is_complex for unknown in model.unknowns)
    problem = derived(replace(model, select=select) if is_real else model, sweep.functions, timeout)
    system = next(s for s in problem.kernels[-1].systems if s.symbols[0] == model.unknowns[0].symbol)
    return Subject(model, problem, system, sweep)
