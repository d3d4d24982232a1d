"""From a Model to its Derivation: the equations, the outputs, and the steps that lead to them."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import sympy as sp

from resolvent.derive.calculus.conditions import (
    cancelled_conditions,
    law_conditions,
    statement,
)
from resolvent.derive.calculus.covariances import bound_covariances
from resolvent.derive.calculus.expansion import expanded
from resolvent.derive.calculus.expectations.calculus import reduce_expectations
from resolvent.derive.calculus.implicit import ImplicitDifferentiation
from resolvent.derive.calculus.links import Links
from resolvent.derive.calculus.matrices.abbreviations import abbreviated
from resolvent.derive.calculus.matrices.limits import Limits
from resolvent.derive.calculus.nested import in_system
from resolvent.derive.calculus.one_sided import OneSided
from resolvent.derive.calculus.recursions import Recursions, step_conditions
from resolvent.derive.calculus.substitutions import (
    needed_for,
    rewritten,
    solved,
    with_states_solved,
    with_substitutions,
)
from resolvent.derive.calculus.systems import Arriving, equations_of, with_branch_rule
from resolvent.derive.kernel.pasting import written_out
from resolvent.derive.kernel.stages import Assignment, Stage, System, inputs
from resolvent.derive.language.calls import COSTLY
from resolvent.derive.language.errors import InputError, TimeLimitError
from resolvent.derive.language.expectation import Bound
from resolvent.derive.language.functions import unfold
from resolvent.derive.language.matrices import PseudoInverse
from resolvent.derive.language.matrix_operators import Mean
from resolvent.derive.language.model import Bindings, Equation, Iteration, Model, Parameter, State, Unknown
from resolvent.derive.language.operators import BigO, Limit, Total, carried_out
from resolvent.derive.language.shared import Shared
from resolvent.derive.language.steps import Step, equal, in_terms_of_earlier
from resolvent.derive.language.validity import Condition

if TYPE_CHECKING:
    from resolvent.derive.calculus.matrices.regimes import Regimes


@dataclass(frozen=True)
class Derivation:
    """The outputs are formulas in the parameters and the symbols that the stages define."""

    model: Model
    steps: tuple[Step, ...]
    # The self-consistent equations: the model's own, and those of its random matrices.
    equations: tuple[Equation, ...]
    stages: tuple[Stage, ...]
    outputs: Mapping[str, sp.Expr]
    # Where the statement has a meaning: its laws are valid, and no cancelled divisor is 0. And where the
    # steps hold: away from a kink that has no derivative, and where a dropped term cannot matter.
    conditions: tuple[Condition, ...] = ()
    # Where a symbol of the stages is needed, if its equations hold only in one regime.
    regions: Mapping[sp.Symbol, sp.Basic] = field(default_factory=dict)

    def written_out(self) -> "Derivation":
        """The derivation as the user sees it: chains are pasted in, unless they would be long."""
        sides = written_out([side for equation in self.equations for side in equation], self.stages)
        outputs = zip(self.outputs, written_out(list(self.outputs.values()), self.stages), strict=True)
        return replace(self, equations=tuple(map(Equation, sides[::2], sides[1::2])), outputs=dict(outputs))


def bind_functions(model: Model, functions: Bindings) -> Model:
    """Substitute the functions and vectors, and note the covariances. Each may take a default or a sample."""
    bound = {name: functions.get(name, default) for name, default in model.functions.items()}
    for name, function in bound.items():
        if function is None:
            raise InputError(f"The function {name} has no value. Give one, for example {name}=tanh.")
    given = (functions.get(name, vector) for name, vector in model.vectors.items())
    vectors = {vector.name: vector.sampled() if vector.data is None else vector for vector in given}
    model = replace(model, functions=bound, vectors=vectors, covariances=bound_covariances(model, functions))
    substituted = model.bound
    return replace(
        rewritten(model, substituted),
        upstream=model.upstream and bind_functions(model.upstream, functions),
        macros={name: substituted(function) for name, function in model.macros.items()},
        laws={name: substituted(law) for name, law in model.laws.items()},
        written={at: replace(tree, meaning=substituted(tree.meaning)) for at, tree in model.written.items()},
    )


@contextmanager
def _naming(model: Model, place: str) -> Iterator[None]:
    """Errors say which key of which file they are about."""
    try:
        yield
    except InputError as error:
        if not model.origin or isinstance(error, TimeLimitError):
            raise
        raise type(error)(f"{model.origin}, {place}: {error}") from None


class _Deriving:
    """The stages and the steps of one model, as they are collected."""

    def __init__(self, model: Model) -> None:
        self.model, self.steps, self.stages = model, list(model.preamble), list[Stage](model.inherited.stages)
        optimised = [optimised.parameter for optimised in model.optimised]
        variables: tuple[Parameter | Unknown | State, ...] = (
            *model.parameters,
            *optimised,
            *model.unknowns,
            *(model.recursion.states if model.recursion else ()),
        )
        self.upper = [p.symbol for p in model.parameters if p.domain.kind == "upper"]
        taken = {*(x.name for x in variables), *model.outputs, *model.definitions, *model.matrices}
        self.domains = {x.symbol: x.domain for x in variables}
        self.limits = Limits(model.sizes, self.stages, self.steps, self.upper, taken, self.domains, model)
        self.taken = taken
        self.regimes: Regimes | None = None
        self.implicit = ImplicitDifferentiation(self.stages, self.steps, self._slope)
        self.links = Links(self.stages, self.steps, self._differentiate_link, self.implicit.defer)
        self.recursions = Recursions(self.stages, self.steps, self.implicit)
        self.parameters = {parameter.symbol for parameter in (*model.parameters, *optimised)}
        self.conditions: list[Condition] = []
        self.residuals: list[sp.Expr] = []

    def averaged(self, formula: sp.Expr) -> sp.Expr:
        """With no mean over a matrix. Their conditions are noted."""
        if formula.has(Mean):
            from resolvent.derive.calculus.matrices.means.large_sizes import without_means

            formula, conditions, steps = without_means(formula, self.model)
            self.conditions += conditions
            self.steps += steps
        return formula

    def _limit(self, formula: sp.Expr) -> sp.Expr:
        if not (formula := self.averaged(formula)).has(PseudoInverse):
            return self.limits.of(formula)
        from resolvent.derive.calculus.matrices.regimes import Regimes

        shared = self.model.sizes, self.stages, self.steps, self.model.parameters, self.taken
        self.regimes = self.regimes or Regimes(self.limits, *shared)
        return self.regimes.of(formula)

    def _slope(self, symbol: sp.Symbol, x: sp.Symbol) -> sp.Expr:
        if self.regimes and symbol in self.regimes.regions:
            return self.regimes.slope(symbol, x)
        if symbol in self.recursions.owners:
            return self.recursions.slope(symbol, x)
        return self.links.slope(symbol, x) if symbol in self.links.inputs else self.limits.slope(symbol, x)

    def differentiate(
        self, expression: sp.Expr, symbol: sp.Symbol, needs: list[Condition] | None = None
    ) -> sp.Expr:
        parameters, links = self.parameters, self.links
        is_bound = any(isinstance(x, Bound) for x in {symbol, *expression.free_symbols})
        if is_bound or self.domains[symbol].is_complex:
            return self._chain_rule(expression, symbol)
        fixed = (parameters - self.model.determined if symbol in parameters else set(self.domains)) - {symbol}
        fixed |= {x for x in links.among(sp.Tuple(expression, *self.residuals)) if links.inputs[x] <= fixed}
        needs = self.conditions if needs is None else needs
        sides = OneSided(symbol, self.domains[symbol], lambda f: self._chain_rule(f, symbol), fixed, needs)
        direct = expression.free_symbols.difference(links.among(expression))
        follows = symbol in parameters and not direct <= parameters and self.model.unknowns
        return sides.derivative(expression, sides.of_equations(self.residuals) if follows else ())

    def _differentiate_link(self, value: sp.Expr, symbol: sp.Symbol) -> sp.Expr:
        """A later link may smooth this one's kink. So its slope has no value there, which is no condition."""
        needs: list[Condition] = []
        slope = self.differentiate(value, symbol, needs)
        return sp.Piecewise((sp.nan, sp.Or(*(sp.Eq(c.margin, 0) for c in needs))), (slope, True))

    def _chain_rule(self, expression: sp.Expr, symbol: sp.Symbol) -> sp.Expr:
        if symbol in self.parameters:
            return self.implicit.total(expression, symbol)
        if self.implicit.depends_indirectly(self.links.sources(expression.free_symbols), symbol):
            is_state = not self.recursions.owners.keys().isdisjoint(expression.free_symbols)
            what = "a state of the recursion" if is_state else "a trace of random matrices"
            raise InputError(f"{what} cannot be differentiated in the unknown {symbol.name}.")
        return self.links.partial(expression, symbol)

    def carried(self, formula: sp.Expr, differentiate: Callable[[sp.Expr, sp.Symbol], sp.Expr]) -> sp.Expr:
        """The formula with every operation carried out, but for its means."""
        return carried_out(self._limit(self.links.of(expanded(formula, self.steps))), differentiate)

    def _follow(self, system: System, residuals: list[sp.Expr], has_potential: bool) -> None:
        """An optimum that rests on a closed end stays there, and need not be stationary."""
        self.stages.append(system)
        held, is_still = list(residuals), True
        moves = statement(self.model).has(Total, Shared) and system.potential is not None
        for k, unknown in enumerate(system.unknowns if moves else ()):
            for end in (end for end in unknown.domain.closed_ends if end.is_finite):
                flag = sp.Dummy(f"{unknown.name}_on_end", nonnegative=True)
                value = sp.Piecewise((1, sp.Eq(unknown.symbol, end)), (0, True))
                self.stages.append(Assignment(flag, value))
                self.steps.append(
                    Step("On a closed end the optimum moves only with the end.", (equal(flag, value),))
                )
                self.implicit.defer(flag, set())
                tie = 0 if residuals[k].has(*COSTLY) else Arriving(flag, residuals[k], *system.symbols)
                held[k] = flag * (unknown.symbol - end) + (1 - flag) * held[k] + tie
                is_still = is_still and end.is_number
        self.implicit.follow(system.symbols, held, residuals if has_potential and is_still else [])

    def optimise(self) -> None:
        """A first system, in which the objective is a function of the optimised parameters."""
        model, goal = self.model, self.model.optimised[0]
        sought = [optimised.parameter for optimised in model.optimised]
        inner = replace(model.fixing([p.name for p in sought]), outputs={"objective": goal.objective})
        objective, label = with_substitutions(inner).outputs["objective"], sp.Symbol(goal.label)
        outer = Model(
            model.name,
            unknowns=tuple(Unknown(p.symbol, p.domain) for p in sought),
            potential=solved(inner, expanded(objective), {}, label),
            given=tuple(link for p in sought for link in p.given),
            select=goal.select,
        )
        with _naming(model, f"[parameters] {sought[0].name}"):
            equations, residuals = equations_of(outer, [], self.links)
            system = replace(with_branch_rule(outer, equations, residuals), objective=goal.label)
            self._follow(system, residuals, has_potential=False)
        names = ", ".join(p.name for p in sought)
        reason = f"The {goal.select} of {goal.label} over {names} is on a closed end, or else where:"
        self.steps.append(Step(reason, tuple(equal(*equation) for equation in equations)))

    def solve(self, model: Model) -> None:
        unknowns = [unknown.symbol for unknown in model.unknowns]
        with _naming(model, "[system]"):
            prepared = in_system({*self.upper, *unknowns}, self.links, self.steps)
            scalar = rewritten(
                replace(model, definitions={}, outputs={}, matrices={}, recursion=None, optimised=()),
                lambda formula: self._limit(prepared(formula)),
            )
            if any(unknown in inputs(stage) for stage in self.stages for unknown in unknowns):
                raise InputError("a random matrix in the system cannot hold an unknown. Use it in an output.")
            equations, self.residuals = equations_of(scalar, self.steps, self.links)
            system = with_branch_rule(scalar, equations, self.residuals)
        self._follow(system, self.residuals, model.potential is not None)

    def iterate(self, iteration: Iteration) -> None:
        with _naming(self.model, "[recursion]"):
            steps = {state.name: state.next for state in iteration.states}
            found = law_conditions(
                replace(needed_for(self.model, sp.S.Zero), outputs=steps), iteration.symbols
            )
            needs, others = sp.sift(found, lambda c: c.margin.has(*iteration.symbols), binary=True)
            self.conditions += [*step_conditions(iteration.steps, self.domains), *others]
            self.recursions.run(iteration, lambda f: self.carried(f, self._differentiate_link), needs)

    def determine(self) -> None:
        """Add the stages of the optimum, the system and the recursion, each after what it needs."""
        model, iteration = self.model, self.model.recursion
        if model.optimised:
            self.optimise()
        unknowns = [unknown.symbol for unknown in model.unknowns]
        if iteration and not iteration.formulas.has(*unknowns):
            self.iterate(iteration)
            iteration = None
        if unknowns:
            self.solve(with_states_solved(model) if iteration else model)
        if iteration:
            self.iterate(iteration)


def _definitions(model: Model) -> dict[str, sp.Expr]:
    """Those that can be expanded. One that cannot is an error only where it is used."""
    found = {}
    for name, value in model.definitions.items():
        with suppress(InputError):
            found[name] = expanded(value)
    return found


def derive(model: Model) -> Derivation:
    """Derive one model. Its upstream model, if any, is a derivation of its own."""
    written = bind_functions(model, {})
    if statement(written).has(Limit, BigO):
        with _naming(written, "[outputs]"):
            raise InputError(
                "a limit has no generated evaluator, and cannot stand in the system. Use eval or verify."
            )
    with _naming(written, "[outputs]"):
        model = with_substitutions(written)
    work, outputs = _Deriving(model), {}
    work.determine()
    steps, limits = work.steps, work.limits
    for name, value in model.outputs.items():
        with _naming(model, f"[outputs] {name}"):
            for cancelled in model.cancelled_means(name):
                work.averaged(cancelled)
            # Closed forms come after the derivatives, as they can hide a slope at a kink.
            outputs[name] = reduce_expectations(work.carried(value, work.differentiate), steps)
    firsts = model.recursion and replace(
        model.recursion, states=tuple(replace(s, next=s.initial) for s in model.recursion.states)
    )
    stated = [
        c._replace(
            margin=unfold(reduce_expectations(carried_out(work.links.of(c.margin), work.differentiate)))
        )
        if c.margin.has(Shared)
        else c
        for c in (
            *law_conditions(replace(model, recursion=firsts, optimised=()), model.determined),
            *cancelled_conditions(written),
        )
    ]
    steps.append(Step("The outputs.", in_terms_of_earlier(outputs)))
    reasons = abbreviated([step.reason for step in steps], model.matrices)
    steps = [replace(step, reason=reason) for step, reason in zip(steps, reasons, strict=True)]
    systems = (equation for stage in work.stages if isinstance(stage, System) for equation in stage.equations)
    regimes = work.regimes
    needs = (
        c._replace(margin=unfold(reduce_expectations(c.margin)))
        for c in (
            *limits.conditions,
            *limits.jumps,
            *work.conditions,
            *(regimes.conditions if regimes else ()),
        )
    )
    return Derivation(
        replace(written, definitions=_definitions(model)),
        tuple(dict.fromkeys(steps)),
        (*systems, *limits.shown, *(regimes.shown if regimes else ())),
        tuple(work.stages),
        outputs,
        (*stated, *dict.fromkeys(needs)),
        regimes.regions if regimes else {},
    )
