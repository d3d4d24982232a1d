"""The statement of a problem. Nothing in a Model is derived."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

import sympy as sp

from resolvent.derive.language.claims import Claim
from resolvent.derive.language.covariances import CovarianceValue
from resolvent.derive.language.domains import Domain
from resolvent.derive.language.laws import Law
from resolvent.derive.language.matrices import Matrix, Named, Size
from resolvent.derive.language.shared import with_values
from resolvent.derive.language.steps import Step
from resolvent.derive.language.traces import covariances
from resolvent.derive.language.vectors import Vector
from resolvent.derive.language.written import Tree, cancelled_means, tree_of_formula

# Exact values of the parameters, by name: rationals, Gaussian rationals, constants such as pi, or ±oo.
Point = Mapping[str, sp.Expr]
# The values of the parameters that are not numbers, by name.
Bindings = Mapping[str, sp.Lambda | Vector]
Select = Literal["", "minimum", "maximum", "iteration"]


class Equation(NamedTuple):
    lhs: sp.Expr
    rhs: sp.Expr

    @property
    def residual(self) -> sp.Expr:
        return self.lhs - self.rhs


@dataclass(frozen=True)
class Parameter:
    symbol: sp.Symbol
    domain: Domain
    default: sp.Expr | None = None
    given: tuple[sp.Rel, ...] = ()

    @property
    def conditions(self) -> tuple[sp.Rel, ...]:
        """The bounds of its domain, and what is given."""
        return (*self.domain.bounds(self.symbol), *self.given)

    @property
    def name(self) -> str:
        return str(self.symbol.name)


@dataclass(frozen=True)
class Unknown:
    symbol: sp.Symbol
    domain: Domain
    start: sp.Expr | None = None

    @property
    def name(self) -> str:
        return str(self.symbol.name)


@dataclass(frozen=True)
class Optimised:
    """A parameter that takes the value at which `objective` is least or greatest, unless it is given one."""

    parameter: Parameter
    objective: sp.Expr
    select: Select
    # The objective as the author wrote it.
    label: str


@dataclass(frozen=True)
class State:
    symbol: sp.Symbol
    domain: Domain
    initial: sp.Expr
    next: sp.Expr

    @property
    def name(self) -> str:
        return str(self.symbol.name)


@dataclass(frozen=True)
class Iteration:
    """Every state moves at once, `steps` times. Outside `next`, a state's symbol is its last value."""

    steps: sp.Expr
    states: tuple[State, ...]

    @property
    def symbols(self) -> tuple[sp.Symbol, ...]:
        return tuple(state.symbol for state in self.states)

    @property
    def formulas(self) -> sp.Tuple:
        return sp.Tuple(self.steps, *(x for state in self.states for x in (state.initial, state.next)))

    def rewritten(self, rewrite: Callable[[sp.Expr], sp.Expr]) -> "Iteration":
        states = (replace(s, initial=rewrite(s.initial), next=rewrite(s.next)) for s in self.states)
        return Iteration(rewrite(self.steps), tuple(states))


class Inherited(NamedTuple):
    """Stages that another derivation has made, and the formulas in them."""

    stages: tuple[Any, ...] = ()
    formulas: tuple[sp.Expr, ...] = ()


@dataclass(frozen=True)
class Model:
    """Parameters, unknowns, the system that ties them, and what to compute.

    Definitions are already substituted everywhere; they are kept for their names. A function parameter
    appears as `sp.Function(name)(...)`, and `functions` holds its default, if any.
    """

    name: str
    title: str = ""
    parameters: tuple[Parameter, ...] = ()
    functions: Mapping[str, sp.Lambda | None] = field(default_factory=dict)
    unknowns: tuple[Unknown, ...] = ()
    potential: sp.Expr | None = None
    equations: tuple[Equation, ...] = ()
    # Only roots that meet these inequalities are admissible, and this rule picks one of those.
    given: tuple[sp.Rel, ...] = ()
    select: Select = ""
    recursion: Iteration | None = None
    # These are not among `parameters`.
    optimised: tuple[Optimised, ...] = ()
    vectors: Mapping[str, Vector] = field(default_factory=dict)
    covariances: Mapping[str, CovarianceValue] = field(default_factory=dict)
    definitions: Mapping[str, sp.Expr] = field(default_factory=dict)
    # The file's own functions and laws. Like definitions, they are kept only for their names.
    macros: Mapping[str, sp.Lambda] = field(default_factory=dict)
    laws: Mapping[str, Law] = field(default_factory=dict)
    outputs: Mapping[str, sp.Expr] = field(default_factory=dict)
    # The proportion of each size, as a formula in the parameters.
    sizes: Mapping[sp.Symbol, sp.Expr] = field(default_factory=dict)
    # The matrices that have names, declared or defined.
    matrices: Mapping[str, Matrix] = field(default_factory=dict)
    claims: tuple[Claim, ...] = ()
    # A model whose outputs supply the parameters of the same names.
    upstream: "Model | None" = None
    # What defines further symbols of the outputs, in a model that a Solved node calls.
    inherited: Inherited = field(default_factory=Inherited)
    # How this statement was reached, when it was built from another model.
    preamble: tuple[Step, ...] = ()
    # Proves the exact steps that come before the preamble. It is called only when the steps are shown.
    lemmas: Callable[[], tuple[Step, ...]] = tuple
    # What error messages call it: the file's name, if it came from one.
    origin: str = ""
    # The formulas as written, under the place of each, such as ("outputs", "risk") or ("equations", 0, 1).
    written: Mapping[tuple[Any, ...], Tree] = field(default_factory=dict, compare=False)
    # The file that it was read from.
    path: Path | None = field(default=None, compare=False, repr=False)

    @property
    def supplied(self) -> Mapping[str, sp.Expr]:
        """The outputs of the upstream model, if there is one."""
        return self.upstream.outputs if self.upstream else {}

    @property
    def parts(self) -> list["Model"]:
        """The upstream model, if there is one, and then this one: the order of evaluation."""
        return [self.upstream, self] if self.upstream else [self]

    @property
    def determining(self) -> list[sp.Basic]:
        """The formulas that determine the unknowns, the states and the optimised parameters."""
        found = [] if self.potential is None else [self.potential]
        found += [side for pair in (*self.equations, *(link.args for link in self.given)) for side in pair]
        found += self.recursion.formulas if self.recursion else []
        found += self.inherited.formulas
        return found + [optimised.objective for optimised in self.optimised]

    @property
    def determined(self) -> set[sp.Symbol]:
        """The symbols of those."""
        states = self.recursion.symbols if self.recursion else ()
        return {*states, *(u.symbol for u in self.unknowns), *(o.parameter.symbol for o in self.optimised)}

    def is_exact(self, formula: sp.Basic) -> bool:
        """Whether it holds matrices or sizes, and is no limit: none of its sizes is in [sizes]."""
        return (
            bool(self.matrices) and formula.has(Matrix, Size) and formula.atoms(Size).isdisjoint(self.sizes)
        )

    def cancelled_means(self, name: str) -> list[sp.Expr]:
        """Those of an output, which has a value only where they exist."""
        tree, value = self.written.get(("outputs", name)), self.outputs[name]
        if not (self.matrices and tree and tree.meaning == value):
            return []
        return [x for x in map(self.bound, cancelled_means(tree, value)) if not value.has(x)]

    @property
    def exact_outputs(self) -> list[str]:
        return [x for x, f in self.outputs.items() if self.is_exact(sp.Tuple(f, *self.cancelled_means(x)))]

    @property
    def declared(self) -> dict[str, Named]:
        """The declared matrices that exact outputs can hold."""
        named = {name: x for name, x in self.matrices.items() if isinstance(x, Named) and x.name == name}
        return {name: x for name, x in named.items() if self.is_exact(x)}

    def with_sizes(self) -> "Model":
        """The model in which each size that was not declared is a positive integer parameter."""
        shapes = (side for matrix in self.declared.values() for side in matrix.shape)
        sizes = dict.fromkeys(size for side in shapes for size in sp.ordered(side.atoms(Size)))
        known = {parameter.symbol for parameter in self.parameters}
        counts = [Parameter(size, Domain("integer", sp.S.Zero)) for size in sizes if size not in known]
        others = {name: x for name, x in self.covariances.items() if name not in self.declared}
        return replace(self, parameters=(*counts, *self.parameters), covariances=others)

    def fixing(self, names: Collection[str]) -> "Model":
        """The model in which these parameters take values, and are no longer optimised."""
        fixed = [optimised.parameter for optimised in self.optimised if optimised.parameter.name in names]
        rest = tuple(optimised for optimised in self.optimised if optimised.parameter not in fixed)
        idle = {
            p.name
            for p in fixed
            if ("outputs", p.name) not in self.written and len(self.outputs) > len(fixed)
        }
        outputs = {name: value for name, value in self.outputs.items() if name not in idle}
        return (
            replace(self, parameters=(*self.parameters, *fixed), optimised=rest, outputs=outputs)
            if fixed
            else self
        )

    def covariances_in(self, formula: sp.Basic) -> list[CovarianceValue]:
        """The values of the covariances that the formula holds."""
        return (
            [self.covariances[x.name] for x in covariances(with_values(formula))] if self.covariances else []
        )

    def spectra_in(self, formula: sp.Basic) -> list[Law]:
        """The laws that stand for the eigenvalues of the formula's covariances."""
        return [value.law for value in self.covariances_in(formula) if value.law is not None]

    @property
    def needed_covariances(self) -> list[CovarianceValue]:
        """Those without whose values the outputs have none."""
        limits = (value for value in self.outputs.values() if not self.is_exact(value))
        return self.covariances_in(sp.Tuple(*limits, *self.determining))

    def bound(self, formula: sp.Basic) -> sp.Basic:
        """The formula with each function parameter and each vector that has a value replaced by it."""
        if self.vectors:
            formula = formula.xreplace({Vector(v.name, v.sign): v for v in self.vectors.values()})
        for name, function in self.functions.items():
            formula = formula if function is None else formula.replace(sp.Function(name), function)
        return formula

    def tree(self, formula: sp.Basic, *place: object) -> Tree:
        """The formula at this place as it was written, unless another has since been put there."""
        tree = self.written.get(place)
        return tree if tree and tree.meaning == formula else tree_of_formula(formula)

    def output_trees(self) -> dict[str, Tree]:
        return {name: self.tree(value, "outputs", name) for name, value in self.outputs.items()}

    def system_trees(self) -> list[Tree]:
        """Both sides of each equation in turn, or else the potential."""
        sides = [
            self.tree(side, "equations", i, k)
            for i, e in enumerate(self.equations)
            for k, side in enumerate(e)
        ]
        return sides or ([] if self.potential is None else [self.tree(self.potential, "potential")])
