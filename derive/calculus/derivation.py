"""From a Model to its Derivation: the equations, the outputs, and the steps that lead to them."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

import sympy as sp

from resolvent.derive.calculus.conditions import (
    cancelled_conditions,
    law_conditions,
    statement,
    with_partials,
)
from resolvent.derive.calculus.expectations.calculus import reduce_expectations
from resolvent.derive.calculus.implicit import ImplicitDifferentiation, jacobian, partial
from resolvent.derive.calculus.links import Links
from resolvent.derive.calculus.matrices.abbreviations import abbreviated
from resolvent.derive.calculus.matrices.limits import Limits
from resolvent.derive.calculus.nested import in_system
from resolvent.derive.calculus.one_sided import OneSided
from resolvent.derive.calculus.stationary import fixed_point_form
from resolvent.derive.kernel.pasting import written_out
from resolvent.derive.kernel.stages import Stage, System, inputs
from resolvent.derive.language.errors import InputError, TimeLimitError
from resolvent.derive.language.expectation import Bound, Expectation
from resolvent.derive.language.functions import unfold
from resolvent.derive.language.model import Equation, Model
from resolvent.derive.language.operators import BigO, Limit, carried_out
from resolvent.derive.language.shared import Shared
from resolvent.derive.language.steps import Step, equal, in_terms_of_earlier
from resolvent.derive.language.validity import Condition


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

    def written_out(self) -> "Derivation":
        """The derivation as the user sees it: chains are pasted in, unless they would be long."""
        sides = written_out([side for equation in self.equations for side in equation], self.stages)
        outputs = zip(self.outputs, written_out(list(self.outputs.values()), self.stages), strict=True)
        return replace(self, equations=tuple(map(Equation, sides[::2], sides[1::2])), outputs=dict(outputs))


def rewritten(model: Model, rewrite: Callable[[sp.Expr], sp.Expr]) -> Model:
    """The model with `rewrite` applied to each formula of its statement."""
    return replace(
        model,
        potential=None if model.potential is None else rewrite(model.potential),
        equations=tuple(Equation(*map(rewrite, equation)) for equation in model.equations),
        given=tuple(link.func(*map(rewrite, link.args), evaluate=False) for link in model.given),
        definitions={name: rewrite(value) for name, value in model.definitions.items()},
        outputs={name: rewrite(value) for name, value in model.outputs.items()},
        matrices={name: rewrite(value) for name, value in model.matrices.items()},
    )


def bind_functions(model: Model, functions: Mapping[str, sp.Lambda]) -> Model:
    """Substitute the function parameters, taking defaults for those not given."""
    bound = {name: functions.get(name, default) for name, default in model.functions.items()}
    for name, function in bound.items():
        if function is None:
            raise InputError(f"The function {name} has no value. Give one, for example {name}=tanh.")

    substituted = replace(model, functions=bound).bound
    upstream = model.upstream and bind_functions(model.upstream, functions)
    written = {
        place: replace(tree, meaning=substituted(tree.meaning)) for place, tree in model.written.items()
    }
    return replace(rewritten(model, substituted), functions=bound, upstream=upstream, written=written)


def _system(model: Model, steps: list[Step], links: Links) -> tuple[tuple[Equation, ...], list[sp.Expr]]:
    """The equations to solve, and the residuals to differentiate."""
    unknowns = [unknown.symbol for unknown in model.unknowns]
    if model.potential is None or not unknowns:
        if model.equations and not model.preamble:
            steps.append(Step("The system.", tuple(equal(*equation) for equation in model.equations)))
        stated = [Equation(*(carried_out(side, links.partial) for side in e)) for e in model.equations]
        equations = tuple(Equation(*(reduce_expectations(side, steps) for side in e)) for e in stated)
        if equations != model.equations:
            steps.append(Step("The system, reduced.", tuple(equal(*equation) for equation in equations)))
        return equations, [equation.residual for equation in stated]
    steps.append(Step("The potential.", (equal("potential", model.potential),)))
    gradient = [partial(carried_out(model.potential, links.partial), unknown) for unknown in unknowns]
    reduced = [reduce_expectations(entry, steps) for entry in gradient]
    names = ", ".join(unknown.name for unknown in unknowns)
    steps.append(Step(f"It is stationary in {names}.", tuple(equal(entry, sp.S.Zero) for entry in reduced)))
    equations = fixed_point_form(reduced, unknowns)
    if any(equation.rhs != 0 for equation in equations):
        steps.append(Step("In fixed-point form.", tuple(equal(*equation) for equation in equations)))
    return equations, gradient


def _jacobian_row(equation: Equation, stated: sp.Expr, model: Model) -> tuple[sp.Expr, ...]:
    """Expectations are differentiated as stated, since their reduced forms can be singular at an edge."""
    unknowns = [unknown.symbol for unknown in model.unknowns]
    # The equations of a potential are rescaled, so its gradient is not their residual.
    if model.potential is None and stated.has(Expectation):
        with suppress(InputError):  # The square of a jump, say, has a derivative only once it is reduced.
            row = tuple(map(unfold, jacobian([stated], unknowns)[0]))
            # The back ends rely on a closed form having closed slopes.
            if equation.residual.has(Expectation) or not sp.Tuple(*row).has(Expectation):
                return row
    return jacobian([unfold(equation.residual)], unknowns)[0]


def _with_branch_rule(model: Model, equations: tuple[Equation, ...], stated: list[sp.Expr]) -> System:
    present = sp.Tuple(*(equation.residual for equation in equations)).free_symbols
    for unknown in model.unknowns:
        if unknown.symbol not in present:
            raise InputError(f"the unknown {unknown.name} drops out, so the equations cannot fix it.")
    rows = tuple(_jacobian_row(*pair, model) for pair in zip(equations, stated, strict=True))

    def reduced(formula: sp.Expr) -> sp.Expr:
        return reduce_expectations(with_partials(formula))

    system = System(
        model.unknowns,
        equations,
        rows,
        given=tuple(link.func(*map(reduced, link.args), evaluate=False) for link in model.given),
        select=model.select,
        potential=reduced(model.potential) if model.select in ("minimum", "maximum") else None,
    )
    upper = [p.symbol for p in model.parameters if p.domain.kind == "upper" and p.symbol in present]
    # With two such parameters there is no one path from i∞, so the domains alone must pick the root.
    continued = len(upper) == 1 and not system.has_start and all(u.domain.is_complex for u in model.unknowns)
    return replace(system, spectral=upper[0]) if continued else system


@contextmanager
def _naming(model: Model, place: str) -> Iterator[None]:
    """Errors say which key of which file they are about."""
    try:
        yield
    except InputError as error:
        if not model.origin or isinstance(error, TimeLimitError):
            raise
        raise type(error)(f"{model.origin}, {place}: {error}") from None


def derive(model: Model) -> Derivation:
    """Derive one model. Its upstream model, if any, is a derivation of its own."""
    model = bind_functions(model, {})
    if statement(model).has(Limit, BigO):
        with _naming(model, "[outputs]"):
            raise InputError(
                "a limit has no generated evaluator, and cannot stand in the system. Use eval or verify."
            )
    steps = list(model.preamble)
    stages: list[Stage] = []
    upper = [parameter.symbol for parameter in model.parameters if parameter.domain.kind == "upper"]
    names = [p.name for p in model.parameters] + [u.name for u in model.unknowns]
    limits = Limits(model.sizes, stages, steps, upper, taken=[*names, *model.outputs, *model.definitions])
    implicit = ImplicitDifferentiation(
        stages, steps, lambda s, x: links.slope(s, x) if s in links.inputs else limits.slope(s, x)
    )
    parameters = {parameter.symbol for parameter in model.parameters}
    domains = {p.symbol: p.domain for p in model.parameters} | {u.symbol: u.domain for u in model.unknowns}
    conditions: list[Condition] = []
    residuals: list[sp.Expr] = []

    def differentiate(expression: sp.Expr, symbol: sp.Symbol, needs: list[Condition] = conditions) -> sp.Expr:
        if (
            any(isinstance(x, Bound) for x in {symbol, *expression.free_symbols})
            or domains[symbol].is_complex
        ):
            return chain_rule(expression, symbol)
        fixed = (parameters if symbol in parameters else set(domains)) - {symbol}
        fixed |= {x for x in links.among(sp.Tuple(expression, *residuals)) if links.inputs[x] <= fixed}
        sides = OneSided(symbol, domains[symbol], lambda f: chain_rule(f, symbol), fixed, needs)
        direct = expression.free_symbols.difference(links.among(expression))
        follows = symbol in parameters and not direct <= parameters and model.unknowns
        return sides.derivative(expression, sides.of_equations(residuals) if follows else ())

    def differentiate_link(value: sp.Expr, symbol: sp.Symbol) -> sp.Expr:
        """A later link may smooth this one's kink. So its slope has no value there, which is no condition."""
        needs: list[Condition] = []
        slope = differentiate(value, symbol, needs)
        return sp.Piecewise((sp.nan, sp.Or(*(sp.Eq(c.margin, 0) for c in needs))), (slope, True))

    def chain_rule(expression: sp.Expr, symbol: sp.Symbol) -> sp.Expr:
        if symbol in parameters:
            return implicit.total(expression, symbol)
        if implicit.depends_indirectly(links.sources(expression.free_symbols), symbol):
            raise InputError(
                f"a trace of random matrices cannot be differentiated in the unknown {symbol.name}."
            )
        return links.partial(expression, symbol)

    links = Links(stages, steps, differentiate_link, implicit.defer)
    if model.unknowns:
        with _naming(model, "[system]"):
            prepared = in_system({*upper, *(unknown.symbol for unknown in model.unknowns)}, links, steps)
            scalar = rewritten(
                replace(model, definitions={}, outputs={}, matrices={}),
                lambda formula: limits.of(prepared(formula)),
            )
            if any(unknown.symbol in inputs(stage) for stage in stages for unknown in model.unknowns):
                raise InputError("a random matrix in the system cannot hold an unknown. Use it in an output.")
            equations, residuals = _system(scalar, steps, links)
            system = _with_branch_rule(scalar, equations, residuals)
        stages.append(system)
        implicit.follow(system.symbols, residuals, stationary=model.potential is not None)

    outputs = {}
    for name, value in model.outputs.items():
        with _naming(model, f"[outputs] {name}"):
            # Closed forms come after the derivatives, as they can hide a slope at a kink.
            outputs[name] = reduce_expectations(carried_out(limits.of(links.of(value)), differentiate), steps)
    stated = [
        c._replace(margin=unfold(reduce_expectations(carried_out(links.of(c.margin), differentiate))))
        if c.margin.has(Shared)
        else c
        for c in (*law_conditions(model), *cancelled_conditions(model))
    ]
    steps.append(Step("The outputs.", in_terms_of_earlier(outputs)))
    steps = [replace(step, reason=abbreviated(step.reason, model.matrices)) for step in steps]
    solved = (equation for stage in stages if isinstance(stage, System) for equation in stage.equations)
    needs = (
        c._replace(margin=unfold(reduce_expectations(c.margin)))
        for c in (*limits.conditions, *limits.jumps, *conditions)
    )
    return Derivation(
        model,
        tuple(dict.fromkeys(steps)),
        (*solved, *limits.shown),
        tuple(stages),
        outputs,
        (*stated, *dict.fromkeys(needs)),
    )
