"""Expectations as operations on balls."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, cached_property, lru_cache
from typing import Any, cast

import sympy as sp
from flint import acb, arb, ctx
from sympy.polys.polyerrors import BasePolynomialError

from resolvent.derive.backends.balls.adaptive import Undecayed
from resolvent.derive.backends.balls.continuation import MEROMORPHIC, continue_steps, is_decided
from resolvent.derive.backends.balls.cuts import Unlocated
from resolvent.derive.backends.balls.estimates import Estimate, is_opaque, layers
from resolvent.derive.backends.balls.growth import gaussian_tail
from resolvent.derive.backends.balls.integrands import (
    KINKS,
    centre_kinks,
    is_regular,
    one_exponential,
    stable,
)
from resolvent.derive.backends.balls.iterated import Iterated
from resolvent.derive.backends.balls.loops import LoopMean
from resolvent.derive.backends.balls.means import Mean, are_sharp, is_steering, steering
from resolvent.derive.backends.balls.panels import Unresolved
from resolvent.derive.backends.balls.program import Averaging, Program, Restriction, run
from resolvent.derive.backends.balls.projections import NotProjection, nested
from resolvent.derive.backends.balls.quadrature import GUARD_BITS, Exhausted, Quadrature, Rescue
from resolvent.derive.backends.balls.smoothing import DoubleIntegral
from resolvent.derive.backends.balls.summation import Summation
from resolvent.derive.calculus.expectations.calculus import integrand_at
from resolvent.derive.language.arithmetic import NAN, ZERO, Ball, narrowed
from resolvent.derive.language.errors import PrecisionError, UndefinedError, WorkLimitError
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.functions import unfold
from resolvent.derive.language.jumps import divisors
from resolvent.derive.language.laws import Loop
from resolvent.derive.language.printing import text
from resolvent.derive.language.sums import Lattice
from resolvent.derive.language.time_limit import work_limit

# The work spent on proving a nested mean or one over heavy tails, before it is estimated. Others get more:
# a smooth integrand five times as much, and one with kinks, of which each takes many cells, twenty times.
PROOF_WORK = 0.3


class _Integrand(Restriction):
    """A program whose last argument is the coordinate, with the others fixed."""

    def __init__(self, program: Program, parameters: Sequence[Ball]) -> None:
        super().__init__(program, 1)
        self.variable, self.values = program.arity - 1, self.load(parameters)
        self.nested = any(step.kind is Expectation for step in self.steps)
        self.meromorphic = all(step.kind in MEROMORPHIC for step in self.steps)

    def slots(self, x: Ball) -> list[Any]:
        self.values[self.variable] = x
        return run(self.steps, self.values)

    def __call__(self, x: arb) -> Ball:
        if x.rel_accuracy_bits() > ctx.prec // 2:
            self.values[self.variable] = x
            value = run(self.plain, self.values)[self.result]
            if value.is_finite() and value.rel_accuracy_bits() > 12:
                return value
        return self.slots(x)[self.result]

    def continuation(self, x: arb) -> Callable[[acb], Ball] | None:
        steps = self.steps if self.meromorphic else continue_steps(self.steps, self.slots(x), [self.variable])
        if not (self.meromorphic or is_decided(steps)):
            return None

        def continued(box: acb) -> Ball:
            self.values[self.variable] = box
            return run(steps, self.values)[self.result]

        return continued

    def tail(self, start: arb) -> Ball:
        return gaussian_tail(self.steps, self.values, self.variable, self.result, start)


class _ContinuedIntegrand:
    """An inner integrand, continued in the parameters through which an outer variable enters it."""

    def __init__(self, line: _Integrand, boxes: Sequence[Ball], varying: Sequence[int]) -> None:
        self.line, self.boxes, self.varying = line, boxes, varying
        self.steps, self.nested = line.program.depending_on(varying), line.nested

    def __call__(self, x: arb) -> Ball:
        values = list(self.line.slots(x))
        steps = continue_steps(self.steps, values, self.varying)
        values[: len(self.boxes)] = self.boxes
        return run(steps, values)[self.line.result]

    def continuation(self, x: arb) -> None:
        """Returns None: this integral is only bounded roughly, so it needs no continuation."""

    def tail(self, start: arb) -> Ball:
        return NAN


class Sum(Mean):
    """A mean over a lattice. Summation itself says whether it has only estimated."""

    method = Summation

    def __str__(self) -> str:
        (k,), law = self.node.variables, cast(Lattice, self.node.law)
        return f"sum({text(self.node.integrand * law.weight(k))}, {k}, {text(law.low)}, {text(law.high)})"

    def _value(self, parameters: Sequence[Ball], sampled: Callable[[int], Ball]) -> tuple[Ball, bool]:
        try:
            return sampled(ctx.prec), True
        except (Unresolved, UndefinedError):
            if are_sharp(parameters):
                raise
            return NAN, True


class _Enclosure:
    """What enclosures of a mean over one variable need."""

    def __init__(self, node: Expectation, symbols: Sequence[sp.Symbol]) -> None:
        (variable,), x = node.variables, sp.Dummy(real=True)
        chart = node.law.chart(x)
        integrand, density = stable(centre_kinks(unfold(node.integrand), variable)), chart.weight
        if chart.position == x:
            x, density = variable, density.xreplace({x: variable})
            definitions = {}
        else:
            definitions = {variable: chart.position}
        self.points = [arb(point) for point in chart.points]
        self.regular = is_regular(stable(unfold(node.integrand)), variable)
        self.program = Program([one_exponential(integrand * density, x)], [*symbols, x], average, definitions)
        self.atoms = []
        for place, mass in node.law.point_masses:
            f = unfold(node.integrand)
            f = integrand_at(f, variable, place) if divisors(f, variable) else integrand
            on_atom = Program([mass * f], [*symbols, sp.Dummy()], average, {variable: place})
            self.atoms.append((Program([mass], symbols, average), on_atom))


class Average(Mean):
    """A mean over a law with a density. Enclosures prove it, where they are to be had at a fair cost."""

    method = Estimate

    def __init__(self, node: Expectation, average: Averaging) -> None:
        super().__init__(node, average)
        self.is_opaque = is_opaque(node)
        self.positive = Program([margin for margin, *_ in node.law.requirements()], self.symbols, average)
        self.single = nested(node) if len(node.variables) == 2 else node
        (variable,) = self.single.variables
        self.inner = [
            e for e in unfold(self.single.integrand).atoms(Expectation) if variable in e.free_symbols
        ]
        self.is_sampled = self.is_estimate = self.is_opaque or self._is_smoothly_nested()

    def _is_smoothly_nested(self) -> bool:
        """On an infinite range such a mean has no proof, and point values are the quickest."""
        if not self.inner or all(mean.law.support[1] is not sp.oo for mean in (self.single, *self.inner)):
            return False
        x, outer, _ = found = layers(self.node)
        if not found.is_smooth or any(x in mean.free_symbols for mean in outer.atoms(Expectation)):
            return False
        return found.is_projected or len(self.inner) > 1 or self.iterated is None

    @cached_property
    def enclosure(self) -> _Enclosure:
        return _Enclosure(self.single, self.symbols)

    @cached_property
    def double(self) -> DoubleIntegral | None:
        if self.inner and self.node.law.support[1] is sp.oo:
            with suppress(NotProjection):
                return DoubleIntegral(self.single, self.symbols, average)
        return None

    @cached_property
    def iterated(self) -> Iterated | None:
        """Enclosures are slow for a nested mean, and in a heavy tail, where each octave takes a cell."""
        if self.inner or self.node.law.tails:
            with suppress(Unlocated, BasePolynomialError):
                return Iterated(self.single, self.symbols, average)
        return None

    @cached_property
    def moving_kink(self) -> bool:
        kinks = ((e, kink) for e in self.inner for kink in e.integrand.atoms(*KINKS))
        return any({*self.single.variables, *e.variables} <= kink.free_symbols for e, kink in kinks)

    def _value(self, parameters: Sequence[Ball], sampled: Callable[[int], Ball]) -> tuple[Ball, bool]:
        bits, sharp = ctx.prec, are_sharp(parameters)
        if not all(narrowed(value).imag == 0 and value.real > 0 for value in self.positive(parameters)):
            return NAN, True  # It claims no value.

        @cache
        def estimate() -> Ball | Unresolved:
            try:
                with steering():
                    return sampled(bits)
            except Unresolved as error:
                return error

        with ctx.workprec(bits + GUARD_BITS):
            total = self._on_atoms(parameters, sharp) if self.node.law.point_masses else ZERO
            if self.is_sampled or (sharp and is_steering() and not self.inner):
                if not isinstance(value := estimate(), Unresolved):
                    return total + value, False
                if self.is_opaque and not sharp:
                    return NAN, False
                if self.is_opaque:
                    is_divergent = isinstance(value, Undecayed) and value.grows
                    raise UndefinedError("its integrand outgrows the density") if is_divergent else value
            if self.inner and (found := self._nested(parameters, bits, sharp)):
                value, is_proved = found
            elif sharp:
                value, is_proved = self._enclosed_or_estimated(parameters, bits, estimate)
            else:
                value, is_proved = self._enclosed(parameters, bits, sharp)
            return total + value, is_proved

    def _on_atoms(self, parameters: Sequence[Ball], sharp: bool) -> Ball:
        total = ZERO
        for mass, atom in self.enclosure.atoms:
            weight = mass(parameters)[0]
            if not weight.is_zero():
                total += narrowed(atom([*parameters, ZERO])[0])
                if sharp and weight != 0 and not total.is_finite() and not self.enclosure.regular:
                    raise UndefinedError(
                        "its integrand is undefined at an atom of the law, and has no limit there"
                    )
        return total

    def _nested(self, parameters: Sequence[Ball], bits: int, sharp: bool) -> tuple[Ball, bool] | None:
        """By the rules that read kinks and cusps off the integrand. None leaves it to enclosures."""
        if self.double is not None:
            try:
                return self.double(parameters, bits), False
            except Unresolved:
                if not sharp:
                    return NAN, False
                if self.moving_kink and self.iterated is None:
                    raise
        if sharp and self.iterated is not None:
            if self.iterated.is_bounded and not self.moving_kink:
                # Away from cusps, enclosures are quick and prove their digits.
                with suppress(WorkLimitError), work_limit(PROOF_WORK * (bits / 96) ** 2):
                    return self._enclosed(parameters, bits, sharp)
            try:
                return self.iterated(parameters, bits), False
            except Unresolved:
                if self.moving_kink:
                    raise
        if self.moving_kink:
            if self.iterated is not None:
                return NAN, False
            raise PrecisionError("it has a kink that moves with two variables along a curve")
        return None

    def _enclosed_or_estimated(
        self, parameters: Sequence[Ball], bits: int, estimate: Callable[[], Ball | Unresolved]
    ) -> tuple[Ball, bool]:
        @cache
        def rescued() -> Ball | None:
            if not isinstance(value := estimate(), Unresolved):
                return value
            try:
                found = self.iterated(parameters, bits) if not self.inner and self.iterated else None
            except Unresolved:
                return None
            if found is not None and found.contains(0) and found.rad() > 1:
                raise value
            return found

        factor = 1 if self.node.law.tails else 20 if unfold(self.node).has(*KINKS) else 5
        allowance = PROOF_WORK * factor * max(1, bits / 96) ** 2
        try:
            found = self._enclosed(parameters, bits, True, Rescue(rescued, allowance))
        except Exhausted:
            if (value := rescued()) is None:
                raise estimate() from None
            return value, False
        return found if found[0].is_finite() or (value := rescued()) is None else (value, False)

    def _enclosed(
        self, parameters: Sequence[Ball], bits: int, sharp: bool, rescue: Rescue | None = None
    ) -> tuple[Ball, bool]:
        parts, limit = self.enclosure, 20_000 + 40 * bits if sharp else 500 + 12 * bits
        quadrature = Quadrature(_Integrand(parts.program, parameters), bits, sharp, parts.regular)
        return quadrature.integrate(parts.points, limit, rescue), all(quadrature.bounds)

    def continued(self, line: Sequence[Ball], boxes: Sequence[Ball], varying: Sequence[int]) -> Ball:
        """A rough enclosure for complex `boxes`, finite only if the expectation is holomorphic on them."""
        if not all(box.is_finite() for box in (*line, *boxes)):
            return NAN
        total, parts = ZERO, self.enclosure
        for mass, atom in parts.atoms:
            if mass.depending_on(varying) or not mass(line)[0].is_zero():
                total += _ContinuedIntegrand(_Integrand(atom, line), boxes, varying)(ZERO)
        integrand = _ContinuedIntegrand(_Integrand(parts.program, line), boxes, varying)
        return total + Quadrature(integrand, 8, sharp=False, regular=True).integrate(parts.points, 100)


@lru_cache(maxsize=256)
def average(node: Expectation) -> Mean:
    kind = Sum if isinstance(node.law, Lattice) else LoopMean if isinstance(node.law, Loop) else Average
    return kind(node, average)
