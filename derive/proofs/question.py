"""One scalar comparison, derived together with just the part of the model that it needs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import sympy as sp

from resolvent.derive.calculus.derivation import Derivation, derive
from resolvent.derive.calculus.lowering import lower
from resolvent.derive.calculus.substitutions import needed_for
from resolvent.derive.kernel.stages import Kernel, System
from resolvent.derive.language import records
from resolvent.derive.language.calls import Solved, vectors_in
from resolvent.derive.language.claims import Link
from resolvent.derive.language.covariances import CovarianceValue
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.functions import unfold
from resolvent.derive.language.matrices import Matrix, Size
from resolvent.derive.language.model import Model, Parameter
from resolvent.derive.language.operators import Exists, Operator
from resolvent.derive.language.shared import Shared

_T = TypeVar("_T")


@dataclass(frozen=True)
class Question:
    """Is `lhs operator rhs` wherever both are defined? The operator is =, !=, < or <=.

    The kernel's outputs are `lhs`, `rhs` and the margins. Its parameters carry the explicit conditions.
    """

    stated: Link
    operator: str
    derivation: Derivation
    kernel: Kernel
    # The other conditions: the name of an output, and how it compares with 0 (>, >=, != or ==).
    margins: tuple[tuple[str, str], ...] = ()

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return self.kernel.parameters

    @cached_property
    def lhs(self) -> sp.Expr:
        """The left side, without the terms that only tell where it is defined."""
        return self.kernel.outputs["lhs"].replace(Exists, lambda _: sp.S.Zero)

    @cached_property
    def rhs(self) -> sp.Expr:
        return self.kernel.outputs["rhs"].replace(Exists, lambda _: sp.S.Zero)

    @property
    def conditions(self) -> list[tuple[sp.Expr, str]]:
        """Each formula that the claim or its definedness compares with 0, and how."""
        needed = [(c.margin, c.formula.rel_op) for c in self.kernel.conditions if not c.is_shortcut]
        return [*needed, *((self.kernel.outputs[name], relation) for name, relation in self.margins)]

    @property
    def facts(self) -> list[tuple[sp.Expr, str]]:
        """Those, and what the root is known to meet."""
        systems = self.kernel.systems
        given = [as_margin(link) for system in systems for link in system.given]
        solved = [(e.residual, "==") for system in systems if is_stationary(system) for e in system.equations]
        return [*self.conditions, *given, *solved]

    @property
    def is_swapped(self) -> bool:
        """Whether `lhs` is what the author wrote on the right."""
        return self.stated.operator in (">", ">=")

    def holding(self, covariances: Mapping[str, CovarianceValue]) -> "Question":
        """The question at other values of its covariances, which no `Solved` may hold."""
        model = self.derivation.model
        model = replace(model, covariances={**model.covariances, **covariances})
        derivation = replace(self.derivation, model=model)
        return replace(self, derivation=derivation, kernel=lower(derivation))

    def in_general(self) -> "Question":
        """The question about every covariance, which can be proved but not evaluated."""
        return replace(self, kernel=lower(self.derivation, keeps_traces=True))

    def as_stated(self, sides: tuple[_T, ...]) -> tuple[_T, ...]:
        """Values for `lhs` and `rhs`, in the order that the author wrote."""
        return sides[::-1] if self.is_swapped else sides


def is_stationary(system: System) -> bool:
    """Whether its equations are sure to hold. An optimum may instead lie on a closed end or on a kink."""
    if system.potential is None:
        return True
    has_ends = any(unknown.domain.closed_ends for unknown in system.unknowns)
    return not has_ends and not unfold(system.potential).has(*records.KINKED, sp.Piecewise, Solved)


def as_margin(condition: sp.Rel) -> tuple[sp.Expr, str]:
    """The condition as a formula, and how that compares with 0: >, >=, != or ==."""
    ordered = condition.reversed if condition.rel_op in ("<", "<=") else condition
    return ordered.lhs - ordered.rhs, ordered.rel_op


def with_conditions(model: Model, given: Sequence[sp.Rel]) -> tuple[Model, tuple[sp.Rel, ...]]:
    """The model whose parameters carry the conditions that are closed forms in them, and the rest."""
    parameters, rest = list(model.parameters), []
    for condition in given:
        used = [i for i, p in enumerate(parameters) if p.symbol in condition.free_symbols]
        if (
            used
            and len(used) == len(condition.free_symbols)
            and not condition.has(Operator, Expectation, Matrix, Shared)
        ):
            last = parameters[used[-1]]
            parameters[used[-1]] = replace(last, given=(*last.given, condition))
        else:
            rest.append(condition)
    return replace(model, parameters=tuple(parameters)), tuple(rest)


def needed_part(model: Model, formulas: sp.Basic) -> Model:
    """The model with no outputs, and only what `formulas` need of it."""
    model = replace(needed_for(model, formulas), claims=model.claims)
    states = model.recursion.states if model.recursion else ()
    domains = [u.domain for u in model.unknowns] + [state.domain for state in states]
    optimised = [optimised.parameter for optimised in model.optimised]
    parts = [formulas, *model.determining, *(u.start for u in model.unknowns)]
    parts += [end for d in domains for end in (d.low, d.high)]
    parts += [condition for p in optimised for condition in p.conditions]
    whole = sp.Tuple(*(part for part in parts if part is not None))
    vectors = {vector.name for vector in vectors_in(whole)}
    laws = model.spectra_in(whole)
    needed = set(sp.Tuple(whole, *laws, *(model.sizes.values() if whole.has(Size) else ())).atoms(sp.Symbol))
    ties = [sp.Tuple(p.symbol, p.domain.low, p.domain.high, *p.given).free_symbols for p in model.parameters]
    for _ in ties:
        needed.update(*(tie for tie in ties if tie & needed))
    return replace(
        model,
        # A claim is about the whole domain, whatever the default.
        parameters=tuple(replace(p, default=None) for p in model.parameters if p.symbol in needed),
        functions={name: f for name, f in model.functions.items() if whole.has(sp.Function(name))},
        vectors={name: vector for name, vector in model.vectors.items() if name in vectors},
    )


def pose(
    model: Model, link: Link, given: Sequence[sp.Rel] = (), more: Mapping[str, sp.Expr] | None = None
) -> Question:
    """`more` adds outputs to the kernel."""
    model, rest = with_conditions(model, given)
    swapped = link.operator in (">", ">=")
    outputs = {"lhs": link.rhs if swapped else link.lhs, "rhs": link.lhs if swapped else link.rhs}
    outputs |= more or {}
    margins = []
    for number, condition in enumerate(rest, 1):
        outputs[f"given{number}"], relation = as_margin(condition)
        margins.append((f"given{number}", relation))
    # A condition on other parameters alone can still be one that no point meets.
    part = needed_part(model, sp.Tuple(*outputs.values(), *given))
    derivation = derive(replace(part, outputs=outputs, origin=""))
    return Question(link, link.operator.replace(">", "<"), derivation, lower(derivation), tuple(margins))
