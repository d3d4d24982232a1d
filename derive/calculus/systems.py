"""From a model's equations or potential to the System that a back end solves."""

from contextlib import suppress
from dataclasses import replace

import sympy as sp

from resolvent.derive.calculus.conditions import (
    with_partials,
)
from resolvent.derive.calculus.expansion import expanded
from resolvent.derive.calculus.expectations.calculus import reduce_expectations
from resolvent.derive.calculus.implicit import jacobian, partial
from resolvent.derive.calculus.links import Links
from resolvent.derive.calculus.stationary import fixed_point_form
from resolvent.derive.kernel.stages import System
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.functions import unfold
from resolvent.derive.language.model import Equation, Model
from resolvent.derive.language.operators import Operator, carried_out
from resolvent.derive.language.steps import Step, equal


class Arriving(Operator):
    """`Arriving(is_on_end, gradient, *unknowns)` is 0. It has no derivative as an optimum reaches an end."""

    def _eval_derivative(self, symbol: sp.Symbol) -> sp.Expr:
        is_on_end, gradient, *unknowns = self.args
        if symbol in unknowns or (pull := gradient.diff(symbol)) == 0:
            return sp.S.Zero
        return sp.Piecewise((sp.nan, (is_on_end > 0) & sp.Eq(gradient, 0) & sp.Ne(pull, 0)), (0, True))


def equations_of(model: Model, steps: list[Step], links: Links) -> tuple[tuple[Equation, ...], list[sp.Expr]]:
    """The equations to solve, and the residuals to differentiate."""
    unknowns = [unknown.symbol for unknown in model.unknowns]
    if model.potential is None or not unknowns:
        if model.equations and not model.preamble:
            steps.append(Step("The system.", tuple(equal(*equation) for equation in model.equations)))
        stated = [
            Equation(*(carried_out(expanded(side, steps), links.partial) for side in e))
            for e in model.equations
        ]
        equations = tuple(Equation(*(reduce_expectations(side, steps) for side in e)) for e in stated)
        if equations != model.equations:
            steps.append(Step("The system, reduced.", tuple(equal(*equation) for equation in equations)))
        return equations, [equation.residual for equation in stated]
    steps.append(Step("The potential.", (equal("potential", model.potential),)))
    potential = carried_out(expanded(model.potential, steps), links.partial)
    gradient = [partial(potential, unknown) for unknown in unknowns]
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


def with_branch_rule(model: Model, equations: tuple[Equation, ...], stated: list[sp.Expr]) -> System:
    present = sp.Tuple(*(equation.residual for equation in equations)).free_symbols
    for unknown in model.unknowns:
        if unknown.symbol not in present and model.select not in ("minimum", "maximum"):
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
