"""A recursion as a stage, and its derivatives, which are carried along from step to step."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace

import sympy as sp

from resolvent.derive.calculus.degeneracies import outer_nodes
from resolvent.derive.calculus.expectations.calculus import reduce_expectations
from resolvent.derive.calculus.implicit import ImplicitDifferentiation, jacobian, merged_powers, partial
from resolvent.derive.kernel.stages import Recursion, Stage, inputs
from resolvent.derive.language import records
from resolvent.derive.language.domains import Domain
from resolvent.derive.language.errors import InputError, TimeLimitError
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.forms import defined_where
from resolvent.derive.language.functions import expm1, log1p, unfold
from resolvent.derive.language.model import Iteration
from resolvent.derive.language.printing import text
from resolvent.derive.language.steps import Step, equal
from resolvent.derive.language.validity import Condition

MOST_STEPS = 10**6


def step_conditions(steps: sp.Expr, domains: Mapping[sp.Symbol, Domain]) -> list[Condition]:
    most = domains[steps].high if steps in domains and domains[steps].high.is_Integer else steps
    found = [
        Condition(steps, sp.Ge, f"the number of steps, {text(steps)}, is negative"),
        Condition(MOST_STEPS - steps, sp.Ge, f"a recursion takes at most {MOST_STEPS:,} steps"),
    ]
    return [c for c in found[: 1 if (MOST_STEPS - most).is_nonnegative else 2] if not c.decided()]


def _near_zero(formula: sp.Expr, states: tuple[sp.Symbol, ...]) -> sp.Expr:
    """With 1 - (1 - u)ⁿ and 1 - exp(-u) in forms that keep their digits, as a state dies out."""

    def less_one(term: sp.Expr) -> sp.Expr | None:
        if isinstance(term, sp.exp) and term.exp.is_real:
            return expm1(term.exp)
        if term.is_Pow and term.base.as_coeff_Add()[0] == 1 and term.base.is_real and term.exp.is_real:
            u = term.base - 1
            return sp.Piecewise((expm1(term.exp * log1p(u)), abs(u) < sp.S.Half), (term - 1, True))
        return None

    def rewrite(total: sp.Add) -> sp.Expr:
        constant, rest = total.as_coeff_Add()
        for term in sp.Add.make_args(rest) if constant else ():
            if term.has(*states) and (difference := less_one(-term / constant)) is not None:
                return rest - term - constant * difference
        return total

    return formula if formula.has(Expectation) else formula.replace(lambda node: node.is_Add, rewrite)


def _jacobian(stated: list[sp.Expr], states: tuple[sp.Symbol, ...]) -> tuple[tuple[sp.Expr, ...], ...]:
    """Empty if the step has a kink or a jump, beside which slopes do not say how far an error moves it."""
    nodes = (node for node in outer_nodes(unfold(sp.Tuple(*stated))) if node.has(*states))
    if not any(isinstance(node, (*records.JUMPING, *records.KINKED, sp.Piecewise)) for node in nodes):
        try:
            rows = tuple(tuple(merged_powers(unfold(x)) for x in row) for row in jacobian(stated, states))
        except InputError as error:
            if isinstance(error, TimeLimitError):
                raise
            return ()
        return () if sp.Tuple(*rows).has(sp.DiracDelta) else rows
    return ()


def _shown(stage: Recursion, states: tuple[sp.Symbol, ...]) -> tuple[sp.Eq, ...]:
    """The first value and the step of these states."""
    rows = [row for row in zip(stage.states, stage.initial, stage.next, strict=True) if row[0] in states]
    return (
        *(equal(sp.Function("initial")(x), first) for x, first, _ in rows),
        *(equal(sp.Function("next")(x), step) for x, _, step in rows),
    )


class Recursions:
    def __init__(self, stages: list[Stage], steps: list[Step], implicit: ImplicitDifferentiation) -> None:
        self._stages, self._steps, self._implicit = stages, steps, implicit
        # The stage that sets each symbol, and its steps before any mean was reduced.
        self.owners: dict[sp.Symbol, tuple[Recursion, list[sp.Expr]]] = {}
        self._slopes: dict[tuple[sp.Symbol, sp.Symbol], sp.Symbol] = {}

    def _add(self, stage: Recursion, stated: list[sp.Expr], new: tuple[sp.Symbol, ...]) -> None:
        def stable(row: tuple[sp.Expr, ...]) -> tuple[sp.Expr, ...]:
            return tuple(_near_zero(formula, stage.states) for formula in row)

        self._stages.append(
            replace(stage, next=stable(stage.next), jacobian=tuple(map(stable, stage.jacobian)))
        )
        for symbol in new:
            self.owners[symbol] = stage, stated
            self._implicit.defer(symbol, inputs(stage))

    def run(
        self, iteration: Iteration, prepared: Callable[[sp.Expr], sp.Expr], needs: list[Condition]
    ) -> None:
        """`prepared` carries out a formula's operations, and a step `needs` these of the states."""
        symbols = iteration.symbols
        current = {x: sp.Dummy(x.name, **x.assumptions0) for x in symbols}
        states = tuple(current.values())
        formulas = (
            equal(sp.Function(head)(state.symbol), formula)
            for state in iteration.states
            for head, formula in (("initial", state.initial), ("next", state.next))
        )
        self._steps.append(Step(f"The recursion, for {text(iteration.steps)} steps.", tuple(formulas)))
        stated = [prepared(state.next).xreplace(current) for state in iteration.states]
        conditions = (
            Condition(
                (bound.gts - bound.lts).xreplace(current),
                sp.Ge if "=" in bound.rel_op else sp.Gt,
                f"{state.name} leaves its domain, {state.domain}",
            )
            for state in iteration.states
            for bound in state.domain.bounds(sp.UnevaluatedExpr(state.symbol))
        )
        stage = Recursion(
            symbols,
            states,
            tuple(reduce_expectations(prepared(state.initial), self._steps) for state in iteration.states),
            tuple(reduce_expectations(formula, self._steps) for formula in stated),
            iteration.steps,
            _jacobian(stated, states),
            tuple(c._replace(margin=c.margin.doit()) for c in conditions),
            tuple(c._replace(margin=c.margin.xreplace(current)) for c in needs),
        )
        if [*stage.next] != [state.next.xreplace(current) for state in iteration.states]:
            self._steps.append(Step("The step, reduced.", _shown(stage, states)[len(states) :]))
        self._add(stage, stated, symbols)

    def _rate(self, formula: sp.Expr, rates: dict[sp.Symbol, sp.Symbol], x: sp.Symbol) -> sp.Expr:
        """The derivative of one step. It has no value on a kink, unless the kink is smoothed."""
        slope = self._implicit.total(formula, x) + sum(partial(formula, s) * r for s, r in rates.items())
        slope = slope.xreplace({d: sp.S.Zero for d in outer_nodes(slope) if isinstance(d, sp.DiracDelta)})
        nodes = outer_nodes(unfold(formula))
        kinks = [s for node in nodes for s in records.switches(node)]
        moving = (s for s in dict.fromkeys(kinks) if self._rate_of_switch(s, rates, x))
        return defined_where(slope, sp.And(*(sp.Ne(s, 0) for s in moving)))

    def _rate_of_switch(self, switch: sp.Expr, rates: dict[sp.Symbol, sp.Symbol], x: sp.Symbol) -> bool:
        with suppress(InputError):
            return bool(switch.has(*rates) or self._implicit.total(switch, x) != 0)
        return True

    def slope(self, symbol: sp.Symbol, x: sp.Symbol) -> sp.Expr:
        """The derivative of a state's last value in a parameter."""
        if (symbol, x) not in self._slopes:
            base, stated = self.owners[symbol]
            if base.steps.has(x):
                raise InputError(
                    f"{symbol.name} cannot be differentiated in {x.name}, which counts the steps."
                )
            facts = {"real": True} if all(s.is_real for s in base.states) else {"complex": True}
            rates = {s: sp.Dummy(f"d{s.name}_d{x.name}", **facts) for s in base.states}
            lasts = tuple(sp.Dummy(rate.name, **facts) for rate in rates.values())
            stated = [*stated, *(self._rate(formula, rates, x) for formula in stated)]
            states, new = (*base.states, *rates.values()), stated[len(rates) :]
            stage = Recursion(
                (*(sp.Dummy(s.name, **s.assumptions0) for s in base.states), *lasts),
                states,
                (*base.initial, *(reduce_expectations(self._rate(f, {}, x)) for f in base.initial)),
                (*base.next, *map(reduce_expectations, new)),
                base.steps,
                _jacobian(stated, states),
                base.conditions,
                base.needs,
            )
            reason = f"Differentiate each step of the recursion in {x.name}."
            self._steps.append(Step(reason, _shown(stage, tuple(rates.values()))))
            self._add(stage, stated, lasts)
            self._slopes |= {(last, x): rate for last, rate in zip(base.symbols, lasts, strict=True)}
        return self._slopes[symbol, x]
