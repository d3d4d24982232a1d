"""A recursion in balls. Errors go through the Jacobian of a step, so a contraction keeps its digits."""

from collections.abc import Sequence
from typing import NamedTuple

import sympy as sp
from flint import acb, arb, ctx

from resolvent.derive.backends.balls.values import Values
from resolvent.derive.kernel.stages import Recursion, inputs
from resolvent.derive.language.calls import COSTLY
from resolvent.derive.language.errors import UndefinedError
from resolvent.derive.language.validity import Condition

# The states are also kept exactly for this many steps, while they are short, to decide ties.
EXACT_STEPS = 64
# A step that amplifies errors is run again with more bits, up to this many.
MOST_BITS = 2**16
ROUGH_BITS = 48
# With this many bits, a state that has no value is not for want of them.
SURE_BITS = 256


def is_broken(condition: Condition, margin: acb) -> bool:
    """Whether it certainly fails."""
    if condition.relation in (sp.Eq, sp.Ne):
        return bool(margin.is_zero() if condition.relation is sp.Ne else not margin.contains(0))
    return bool(margin.real <= 0 if condition.relation is sp.Gt else margin.real < 0)


class _Run(NamedTuple):
    stage: Recursion
    given: Values
    # What a message says before and after its cause.
    origin: str
    at: str

    def refusal(self, step: int, cause: str, states: Sequence[acb] = ()) -> UndefinedError:
        pairs = zip(self.stage.states, states, strict=False)
        held = ", ".join(
            f"{x.name}={(z.real if (z := complex(ball)).imag == 0 else z):.6g}" for x, ball in pairs
        )
        when = f"step {step:,}" + f", from {held}" * bool(held) if step else "the start"
        return UndefinedError(
            f"{self.origin}, [recursion]: {cause} at {when}{self.at.replace(' at ', ', for ', 1)}."
        )

    def values(self, states: Sequence[acb], exact: dict[sp.Symbol, sp.Expr]) -> Values:
        balls = self.given.balls | dict(zip(self.stage.states, states, strict=True))
        return Values(balls, {**self.given.known(), **exact})

    def require(
        self, conditions: Sequence[Condition], here: Values, step: int, before: Sequence[acb]
    ) -> None:
        for condition in conditions:
            (margin,) = here.enclose([condition.margin])
            if margin.contains(0) and condition.margin.free_symbols <= here.exact.keys():
                margin = here.decide(condition.margin)
            if is_broken(condition, margin):
                raise self.refusal(step, condition.breach, before)

    def checked(self, found: Sequence[acb], step: int, before: Sequence[acb]) -> list[acb]:
        """The states, as real balls where they are to be real."""
        is_sharp = all(x.is_zero() or x.rel_accuracy_bits() > ctx.prec // 2 for x in before)
        states = []
        for x, ball in zip(self.stage.states, found, strict=True):
            if not ball.is_finite() and is_sharp and ctx.prec >= SURE_BITS:
                raise self.refusal(step, f"{x.name} has no finite value", before)
            if x.is_real and ball.is_finite() and not ball.imag.contains(0):
                raise self.refusal(step, f"{x.name} leaves its domain, as it is not real,", before)
            states.append(acb(ball.real) if x.is_real else ball)
        return states

    def moved(self, here: Values, states: Sequence[acb]) -> list[acb]:
        """A ball for each next state: by the mean value theorem where that holds, and else directly."""
        stage, middles = self.stage, [x.mid() for x in states]
        if stage.jacobian and not all(x.is_exact() for x in states):
            with ctx.workprec(ROUGH_BITS):
                rows = here.enclose([entry for row in stage.jacobian for entry in row])
            if all(entry.is_finite() for entry in rows):
                found, size = self.values(middles, {}).enclose(stage.next), len(states)
                offsets = [x - middle for x, middle in zip(states, middles, strict=True)]
                return [
                    f + sum(rows[i * size + j] * d for j, d in enumerate(offsets))
                    for i, f in enumerate(found)
                ]
        return here.enclose(stage.next)

    def last(self, count: int) -> list[acb]:
        stage, here, formulas = self.stage, self.given, self.stage.initial
        states: list[acb] = []
        is_closed = not sp.Tuple(*stage.next).has(*COSTLY)
        for step in range(count + 1):
            self.require(stage.needs if step else (), here, step, states)
            exact = {}
            if step < EXACT_STEPS and (not step or (is_closed and here.exact.keys() >= set(stage.states))):
                settled = Values(
                    {}, dict(here.known()), dict(zip(stage.symbols, formulas, strict=True))
                ).known()
                exact = {
                    x: settled[s] for x, s in zip(stage.states, stage.symbols, strict=True) if s in settled
                }
            if len(exact) == len(stage.states):
                found = [*Values.of(exact).balls.values()]
            else:
                found = self.moved(here, states) if step else here.enclose(formulas)
            before, states, formulas = states, self.checked(found, step, states), stage.next
            here = self.values(states, exact)
            self.require(stage.conditions, here, step, before)
            if not all(x.is_finite() for x in states):
                break
            if step % 8 == 1 and all(map(acb.overlaps, states, before)) and (held := self.trap(states)):
                return held
        return states

    def trap(self, states: Sequence[acb]) -> list[acb] | None:
        """Slightly wider balls, if a step maps them into themselves. Then so do all later ones."""
        wide = [x + acb(arb(0, 3 * x.real.rad()), arb(0, 3 * x.imag.rad())) for x in states]
        here = self.values(wide, {})
        margins = here.enclose([c.margin for c in self.stage.conditions])
        is_inside = all(margin.real > 0 for margin in margins)
        return wide if is_inside and all(map(acb.contains, wide, self.moved(here, wide))) else None


def last_states(stage: Recursion, values: Values, origin: str, at: str) -> list[acb]:
    """Raises UndefinedError, which names the step, if the states leave their domains."""
    steps = values.settle(stage.steps)
    count = int(steps) if steps.is_Integer else int(values.enclose([steps])[0].real.unique_fmpz())
    states = _Run(stage, values, origin, at).last(count)
    can_repeat = inputs(stage) <= values.known().keys() and not sp.Tuple(*stage.next).has(*COSTLY)
    bits, wanted = ctx.prec, ctx.prec // 2
    while can_repeat and bits < min(MOST_BITS, wanted + 8 * count):
        if all(x.is_finite() and (x.is_zero() or x.rel_accuracy_bits() > wanted) for x in states):
            break
        with ctx.workprec(bits := 4 * bits):
            states = _Run(stage, Values.of({x: values.exact[x] for x in inputs(stage)}), origin, at).last(
                count
            )
    return states
