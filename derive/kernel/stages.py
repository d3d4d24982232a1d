"""What has to be computed, in order. Every back end prints or runs the same Kernel."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import sympy as sp

from resolvent.derive.kernel.pencil import Pencil
from resolvent.derive.language.calls import COSTLY, vectors_in
from resolvent.derive.language.domains import Domain
from resolvent.derive.language.expectation import outer_means
from resolvent.derive.language.model import Equation, Parameter, Select, Unknown
from resolvent.derive.language.validity import Condition
from resolvent.derive.language.vectors import Vector


@dataclass(frozen=True)
class Assignment:
    symbol: sp.Symbol
    value: sp.Expr
    # Whether it belongs to a chain of definitions, which may be far too long to write out.
    is_link: bool = False
    # Whether the outputs are the same for any value nearby, so that derivatives can hold it fixed.
    is_held: bool = False

    @property
    def symbols(self) -> tuple[sp.Symbol, ...]:
        return (self.symbol,)


@dataclass(frozen=True)
class RegulatorPath:
    """The physical root for an inverse of P = S + i·shift, S real symmetric: the end of a path.

    The residuals are those for P moved a distance `regulator` further from the real axis. The root starts
    near `far` when that is large, and is followed until it is 0. There the inverse exists only if
    `resolvent`, its normalised trace, stays finite, and with no shift only if that also ends real.
    """

    regulator: sp.Symbol
    residuals: tuple[sp.Expr, ...]
    jacobian: tuple[tuple[sp.Expr, ...], ...]
    far: tuple[sp.Expr, ...]
    resolvent: sp.Expr
    shift: sp.Expr
    # P, for messages.
    subject: str

    def rewritten(self, rewrite: Callable[[sp.Expr], sp.Expr]) -> "RegulatorPath":
        return replace(
            self,
            residuals=tuple(map(rewrite, self.residuals)),
            jacobian=tuple(tuple(map(rewrite, row)) for row in self.jacobian),
            far=tuple(map(rewrite, self.far)),
            resolvent=rewrite(self.resolvent),
            shift=rewrite(self.shift),
        )


@dataclass(frozen=True)
class System:
    """A root of `equations`, and the rule that picks it.

    With a `spectral` parameter z, it is the root that decays like -c/z at i∞, continued from there. With
    starts, it is the root reached from them. If `regulated`, it is the end of that path. Otherwise it
    is the only root in the unknowns' domains.

    Only roots that meet `given` count. `select` overrides the rules above: it asks for the global optimum
    of `potential` over the domains, closed ends included, or for the end of the iteration from the starts.
    """

    unknowns: tuple[Unknown, ...]
    equations: tuple[Equation, ...]
    # jacobian[i][j] is the derivative of equations[i].residual in unknowns[j].
    jacobian: tuple[tuple[sp.Expr, ...], ...]
    spectral: sp.Symbol | None = None
    regulated: RegulatorPath | None = None
    given: tuple[sp.Rel, ...] = ()
    select: Select = ""
    potential: sp.Expr | None = None
    # If the unknowns are optimised parameters, what the author calls the potential.
    objective: str = ""
    # Why the domains hold at most one root, if the derivation knows.
    uniqueness: str = ""
    # If the root is that of a random matrix's inverse, the matrix.
    subject: str = ""

    @property
    def symbols(self) -> tuple[sp.Symbol, ...]:
        return tuple(unknown.symbol for unknown in self.unknowns)

    @property
    def residuals(self) -> sp.Tuple:
        return sp.Tuple(*(equation.residual for equation in self.equations))

    @property
    def is_complex(self) -> bool:
        return any(unknown.domain.is_complex for unknown in self.unknowns)

    @property
    def has_start(self) -> bool:
        return any(unknown.start is not None for unknown in self.unknowns)

    @property
    def ends(self) -> sp.Tuple:
        """The ends of the unknowns' domains, and their starts."""
        return sp.Tuple(*(x for u in self.unknowns for x in (u.domain.low, u.domain.high, u.start or 0)))


@dataclass(frozen=True)
class LinearSystem:
    """matrix · symbols = rhs."""

    symbols: tuple[sp.Symbol, ...]
    matrix: tuple[tuple[sp.Expr, ...], ...]
    rhs: tuple[sp.Expr, ...]

    def solution(self, values: Mapping[sp.Symbol, sp.Expr]) -> dict[sp.Symbol, sp.Expr]:
        """By Cramer's rule, with `values` put in."""
        matrix = sp.Matrix(self.matrix)
        solution = matrix.adjugate() * sp.Matrix(self.rhs) / matrix.det(method="berkowitz")
        return dict(zip(self.symbols, solution.xreplace(values), strict=True))


@dataclass(frozen=True)
class BlockEquation:
    """`symbol` is the limit that the pencil stands for, computed from its block equation as it is."""

    symbol: sp.Symbol
    pencil: Pencil

    @property
    def symbols(self) -> tuple[sp.Symbol, ...]:
        return (self.symbol,)


@dataclass(frozen=True)
class Recursion:
    """`symbols` are the last values of `states`, which start at `initial` and take `steps` steps to `next`.

    The states must meet `conditions` at every step, the first and the last included.
    """

    symbols: tuple[sp.Symbol, ...]
    states: tuple[sp.Symbol, ...]
    initial: tuple[sp.Expr, ...]
    next: tuple[sp.Expr, ...]
    steps: sp.Expr
    # jacobian[i][j] is the derivative of next[i] in states[j]. It is empty if it does not bound the errors.
    jacobian: tuple[tuple[sp.Expr, ...], ...] = ()
    conditions: tuple[Condition, ...] = ()
    # What a step asks of the states that it starts from.
    needs: tuple[Condition, ...] = ()


Stage = Assignment | System | LinearSystem | BlockEquation | Recursion


@dataclass(frozen=True)
class Kernel:
    """Each stage may use the parameters and the symbols of earlier stages; the outputs may use them all.

    Expressions hold SymPy's elementary functions, Abs, sign, Heaviside, Max, Min, Piecewise, erf, erfc,
    the `Primitive` functions, the entries and lengths of vectors, and those of `COSTLY`.
    """

    name: str
    title: str
    parameters: tuple[Parameter, ...]
    stages: tuple[Stage, ...]
    outputs: Mapping[str, sp.Expr]
    # Names that the author gave to subexpressions, for the generated code to reuse.
    names: Mapping[sp.Expr, str] = field(default_factory=dict)
    origin: str = ""
    # What the laws require of the parameters and the root. The formulas need not notice a breach.
    conditions: tuple[Condition, ...] = ()

    @property
    def systems(self) -> list[System]:
        return [stage for stage in self.stages if isinstance(stage, System)]

    @property
    def has_blocks(self) -> bool:
        return any(isinstance(stage, BlockEquation) for stage in self.stages)

    @property
    def has_recursion(self) -> bool:
        return any(isinstance(stage, Recursion) for stage in self.stages)

    @cached_property
    def vectors(self) -> list[Vector]:
        """The vector parameters that it uses, with their values."""
        whole = sp.Tuple(*formulas(self), *(condition.margin for condition in self.conditions))
        return sorted(vectors_in(whole), key=lambda vector: vector.name)


def _rewritten_stage(stage: Stage, rewrite: Callable[[sp.Expr], sp.Expr]) -> Stage:
    def row(entries: tuple[sp.Expr, ...]) -> tuple[sp.Expr, ...]:
        return tuple(map(rewrite, entries))

    if isinstance(stage, Assignment):
        return replace(stage, value=rewrite(stage.value))
    if isinstance(stage, LinearSystem):
        return LinearSystem(stage.symbols, tuple(map(row, stage.matrix)), row(stage.rhs))
    if isinstance(stage, BlockEquation):
        return BlockEquation(stage.symbol, stage.pencil.rewritten(rewrite))
    if isinstance(stage, Recursion):
        tests = ([c._replace(margin=rewrite(c.margin)) for c in cs] for cs in (stage.conditions, stage.needs))
        formulas = row(stage.initial), row(stage.next), rewrite(stage.steps), tuple(map(row, stage.jacobian))
        return Recursion(stage.symbols, stage.states, *formulas, *map(tuple, tests))
    path = stage.regulated and stage.regulated.rewritten(rewrite)
    equations = tuple(Equation(*row(equation)) for equation in stage.equations)
    return replace(
        stage,
        equations=equations,
        jacobian=tuple(map(row, stage.jacobian)),
        regulated=path,
        given=tuple(link.func(*row(link.args), evaluate=False) for link in stage.given),
        potential=None if stage.potential is None else rewrite(stage.potential),
    )


def rewritten(kernel: Kernel, rewrite: Callable[[sp.Expr], sp.Expr]) -> Kernel:
    """The kernel with each formula replaced by an equal one."""
    return replace(
        kernel,
        stages=tuple(_rewritten_stage(stage, rewrite) for stage in kernel.stages),
        outputs={name: rewrite(value) for name, value in kernel.outputs.items()},
        names={rewrite(value): name for value, name in kernel.names.items()},
    )


def stage_formulas(stage: Stage) -> list[sp.Expr]:
    found: list[sp.Expr] = []

    def noted(formula: sp.Expr) -> sp.Expr:
        found.append(formula)
        return formula

    _rewritten_stage(stage, noted)
    return found


def formulas(kernel: Kernel) -> list[sp.Expr]:
    """Every formula that the kernel evaluates."""
    return [*(f for stage in kernel.stages for f in stage_formulas(stage)), *kernel.outputs.values()]


def _own(stage: Stage) -> set[sp.Symbol]:
    path = stage.regulated if isinstance(stage, System) else None
    states = stage.states if isinstance(stage, Recursion) else ()
    return {*stage.symbols, *states, *([path.regulator] if path else [])}


def inputs(stage: Stage) -> set[sp.Symbol]:
    """The parameters and earlier symbols that a stage's formulas use."""
    return set(sp.Tuple(*stage_formulas(stage)).free_symbols) - _own(stage)


def needs(stage: Stage) -> set[sp.Symbol]:
    """Its inputs, and the symbols that pick its root."""
    return inputs(stage).union(stage.ends.free_symbols if isinstance(stage, System) else ())


def reached_stages(stages: Iterable[Stage], symbols: Iterable[sp.Symbol]) -> list[Stage]:
    """Those of the stages that the symbols need, in order."""
    wanted, found = set(symbols), list[Stage]()
    for stage in reversed([*stages]):
        if not wanted.isdisjoint(stage.symbols):
            found.insert(0, stage)
            wanted |= needs(stage)
    return found


def computing(kernel: Kernel, outputs: Mapping[str, sp.Expr]) -> Kernel:
    """The kernel with these outputs, and only the stages that they and its conditions need."""
    needed = sp.Tuple(*outputs.values(), *(c.margin for c in kernel.conditions)).free_symbols
    return replace(kernel, stages=tuple(reached_stages(kernel.stages, needed)), outputs=dict(outputs))


class OffAxis(NamedTuple):
    """A system along its regulator's path, in complex unknowns, with symbols for the means that are fixed."""

    system: System
    path: RegulatorPath
    means: dict[sp.Expr, sp.Symbol]


@lru_cache(maxsize=64)
def off_axis(system: System) -> OffAxis:
    found = outer_means(sp.Tuple(*stage_formulas(system)))
    fixed = dict.fromkeys(mean for mean in found if _own(system).isdisjoint(mean.free_symbols))
    means = {mean: sp.Dummy(f"mean{k}", real=mean.is_real) for k, mean in enumerate(fixed, 1)}
    moving = {symbol: sp.Dummy(symbol.name) for symbol in system.symbols}
    assert system.regulated is not None
    path = system.regulated.rewritten(lambda formula: formula.xreplace(means).xreplace(moving))
    unknowns = tuple(Unknown(symbol, Domain("complex")) for symbol in moving.values())
    equations = tuple(Equation(residual, sp.S.Zero) for residual in path.residuals)
    return OffAxis(System(unknowns, equations, path.jacobian, path.regulator), path, means)


def is_costly(kernels: Sequence[Kernel]) -> bool:
    """Whether a value takes a quadrature, an inner root, a recursion or a block equation."""
    return any(k.has_blocks or k.has_recursion or any(f.has(*COSTLY) for f in formulas(k)) for k in kernels)


def has_links(kernel: Kernel) -> bool:
    return any(isinstance(stage, Assignment) and stage.is_link for stage in kernel.stages)


def moving_stages(kernel: Kernel, x: sp.Symbol) -> Iterator[Stage]:
    """The stages that depend on x."""
    moving = {x}
    for stage in kernel.stages:
        if not moving.isdisjoint(needs(stage)):
            moving.update(stage.symbols)
            yield stage
