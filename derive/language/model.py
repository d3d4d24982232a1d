"""The statement of a problem. Nothing in a Model is derived."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

import sympy as sp

from resolvent.derive.language.claims import Claim
from resolvent.derive.language.domains import Domain
from resolvent.derive.language.matrices import Matrix
from resolvent.derive.language.steps import Step
from resolvent.derive.language.written import Tree, tree_of_formula

# Exact values of the parameters, by name: rationals, Gaussian rationals, constants such as pi, or ±oo.
Point = Mapping[str, sp.Expr]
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
    definitions: Mapping[str, sp.Expr] = field(default_factory=dict)
    outputs: Mapping[str, sp.Expr] = field(default_factory=dict)
    # The proportion of each size, as a formula in the parameters.
    sizes: Mapping[sp.Symbol, sp.Expr] = field(default_factory=dict)
    # The matrices that have names, declared or defined.
    matrices: Mapping[str, Matrix] = field(default_factory=dict)
    claims: tuple[Claim, ...] = ()
    # A model whose outputs supply the parameters of the same names.
    upstream: "Model | None" = None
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

    def bound(self, formula: sp.Basic) -> sp.Basic:
        """The formula with each function parameter that has a value replaced by it."""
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
