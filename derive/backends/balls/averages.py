"""Expectations as operations on balls."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from copy import copy
from functools import cached_property, lru_cache
from typing import Any

import sympy as sp
from flint import acb, arb, ctx
from sympy.polys.polyerrors import BasePolynomialError

from resolvent.derive.backends.balls.continuation import MEROMORPHIC, continue_steps, is_decided
from resolvent.derive.backends.balls.cuts import Unlocated
from resolvent.derive.backends.balls.growth import gaussian_tail
from resolvent.derive.backends.balls.integrands import (
    KINKS,
    centre_kinks,
    is_regular,
    one_exponential,
    stable,
)
from resolvent.derive.backends.balls.iterated import Iterated
from resolvent.derive.backends.balls.panels import Unresolved
from resolvent.derive.backends.balls.program import Program, Restriction, run
from resolvent.derive.backends.balls.projections import NotProjection, nested
from resolvent.derive.backends.balls.quadrature import GUARD_BITS, Quadrature
from resolvent.derive.backends.balls.smoothing import DoubleIntegral
from resolvent.derive.calculus.expectations.calculus import integrand_at
from resolvent.derive.language.arithmetic import NAN, ZERO, Ball, is_undefined, narrowed
from resolvent.derive.language.errors import PrecisionError, UndefinedError, WorkLimitError
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.functions import unfold
from resolvent.derive.language.jumps import divisors
from resolvent.derive.language.rigour import Step, approximation, rigour
from resolvent.derive.language.time_limit import work_limit

_CACHE_SIZE = 512
# The work spent on proving a nested mean, before it is estimated.
PROOF_WORK = 0.3


def _fingerprint(ball: Ball) -> Hashable:
    if not ball.is_finite():
        return bool(ball > 0)
    return tuple((part.mid().man_exp(), part.rad().man_exp()) for part in (ball.real, ball.imag))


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


class Average:
    """An expectation as a function of the balls of `symbols`."""

    def __init__(self, node: Expectation) -> None:
        self.node, self.raises = node, True
        self.symbols = sorted(node.free_symbols, key=sp.default_sort_key)
        if len(node.variables) > 2:
            raise PrecisionError(f"{node} is over more than two variables, which high precision cannot take.")
        node = nested(node) if len(node.variables) == 2 else node
        (variable,) = node.variables
        if any(variable in delta.free_symbols for delta in unfold(node.integrand).atoms(sp.DiracDelta)):
            raise PrecisionError(f"{node} holds a Dirac delta, which quadrature cannot integrate.")
        inner = [e for e in unfold(node.integrand).atoms(Expectation) if variable in e.free_symbols]
        self.moving_kink = any(
            {variable, *e.variables} <= kink.free_symbols for e in inner for kink in e.integrand.atoms(*KINKS)
        )
        self.double = None
        if inner and node.law.support[1] is sp.oo:
            with suppress(NotProjection):
                self.double = DoubleIntegral(node, self.symbols, average)
        # Enclosures are slow for these, and in a heavy tail, where each octave takes a cell.
        self._slow = node if inner or node.law.tails else None
        x = sp.Dummy(real=True)
        chart = node.law.chart(x)
        integrand, density = stable(centre_kinks(unfold(node.integrand), variable)), chart.weight
        if chart.position == x:
            x, density = variable, density.xreplace({x: variable})
            definitions = {}
        else:
            definitions = {variable: chart.position}
        self.points = [arb(point) for point in chart.points]
        self.regular = is_regular(stable(unfold(node.integrand)), variable)
        weighted = one_exponential(integrand * density, x)
        self.program = Program([weighted], [*self.symbols, x], average, definitions)
        self.positive = Program([margin for margin, *_ in node.law.requirements()], self.symbols, average)
        self.atoms = []
        for place, mass in node.law.point_masses:
            f = unfold(node.integrand)
            f = integrand_at(f, variable, place) if divisors(f, variable) else integrand
            on_atom = Program([mass * f], [*self.symbols, sp.Dummy()], average, {variable: place})
            self.atoms.append((Program([mass], self.symbols, average), on_atom))
        self.cache: dict[Hashable, tuple[Ball, bool]] = {}

    @cached_property
    def iterated(self) -> Iterated | None:
        if self._slow is not None:
            with suppress(Unlocated, BasePolynomialError):
                return Iterated(self._slow, self.symbols, average)
        return None

    def tolerant(self) -> "Average":
        """The same, but not finite where this one raises for a divergence."""
        twin = copy(self)
        twin.raises = False
        return twin

    def __call__(self, *parameters: Ball) -> Ball:
        if any(map(is_undefined, parameters)):
            return NAN
        key = (ctx.prec, *map(_fingerprint, parameters))
        if key not in self.cache:
            try:
                with rigour() as record, approximation() as step:
                    value = self._integrate(parameters, step)
            except UndefinedError as error:
                if not self.raises:
                    return NAN
                raise UndefinedError(f"{self.node} does not exist: {error}.") from None
            except PrecisionError as error:
                raise PrecisionError(f"{self.node} could not be computed: {error}.") from None
            if len(self.cache) >= _CACHE_SIZE:
                del self.cache[next(iter(self.cache))]
            self.cache[key] = (value, record.certified)
        with approximation() as step:
            value, step.is_proved = self.cache[key]
        return value

    def _integrate(self, parameters: Sequence[Ball], step: Step) -> Ball:
        bits = ctx.prec
        sharp = all(p.is_exact() or p.rel_accuracy_bits() > max(32, 3 * bits // 4) for p in parameters)
        if not all(narrowed(value).imag == 0 and value.real > 0 for value in self.positive(parameters)):
            step.is_proved = True  # It claims no value.
            return NAN
        with ctx.workprec(bits + GUARD_BITS):
            if self.double is not None:
                try:
                    return self.double(parameters, bits)
                except Unresolved:
                    if not sharp:
                        return NAN
                    if self.moving_kink and self.iterated is None:
                        raise
            total = ZERO
            for mass, atom in self.atoms:
                weight = mass(parameters)[0]
                if not weight.is_zero():
                    total += narrowed(atom([*parameters, ZERO])[0])
                    if sharp and weight != 0 and not total.is_finite() and not self.regular:
                        raise UndefinedError(
                            "its integrand is undefined at an atom of the law, and has no limit there"
                        )
            if sharp and self.iterated is not None:
                if (self.iterated.is_bounded or not self.iterated.inner) and not self.moving_kink:
                    # Away from cusps, enclosures are quick and prove their digits.
                    with suppress(WorkLimitError), work_limit(PROOF_WORK * (bits / 96) ** 2):
                        return total + self._enclosed(parameters, bits, sharp, step)
                step.is_proved = False
                try:
                    return total + self.iterated(parameters, bits)
                except Unresolved:
                    if self.moving_kink:
                        raise
            if self.moving_kink:
                if self.iterated is not None:
                    return NAN
                raise PrecisionError("it has a kink that moves with two variables along a curve")
            return total + self._enclosed(parameters, bits, sharp, step)

    def _enclosed(self, parameters: Sequence[Ball], bits: int, sharp: bool, step: Step) -> Ball:
        quadrature = Quadrature(_Integrand(self.program, parameters), bits, sharp, self.regular)
        value = quadrature.integrate(self.points, 20_000 + 40 * bits if sharp else 500 + 12 * bits)
        step.is_proved = all(quadrature.bounds)
        return value

    def continued(self, line: Sequence[Ball], boxes: Sequence[Ball], varying: Sequence[int]) -> Ball:
        """A rough enclosure for complex `boxes`, finite only if the expectation is holomorphic on them."""
        if not all(box.is_finite() for box in (*line, *boxes)):
            return NAN
        total = ZERO
        for mass, atom in self.atoms:
            if mass.depending_on(varying) or not mass(line)[0].is_zero():
                total += _ContinuedIntegrand(_Integrand(atom, line), boxes, varying)(ZERO)
        integrand = _ContinuedIntegrand(_Integrand(self.program, line), boxes, varying)
        return total + Quadrature(integrand, 8, sharp=False, regular=True).integrate(self.points, 100)


average = lru_cache(maxsize=256)(Average)
