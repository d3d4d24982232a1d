"""Roots that are found in float64, and then refined in balls with as few evaluations as can be."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
import sympy as sp
from flint import acb, acb_mat, arb, ctx

from resolvent.derive.backends.balls.newton import Residual, Root, Vector, finite, power, times
from resolvent.derive.backends.balls.problem import Problem
from resolvent.derive.backends.numpy.estimator import estimator
from resolvent.derive.backends.systems.faces import on_end
from resolvent.derive.backends.systems.searching import in_one_unknown, is_costly, is_real, without_rule
from resolvent.derive.calculus.implicit import jacobian
from resolvent.derive.kernel.stages import System
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.model import Equation
from resolvent.derive.language.rigour import rigour

BITS = 64
# The bits of a well-conditioned root, and of its Jacobian, that float64 is taken to have right.
ROOT_BITS, SLOPE_BITS = 36, 32
# Beyond this, Newton's method in balls takes fewer evaluations than steps with one Jacobian.
CHORD_BITS = 320
# Even with no mean, balls are slow with this many unknowns, or from many starts with this many operations.
MANY_UNKNOWNS, MANY_OPERATIONS = 6, 60


class NoFloatsError(InputError):
    """float64 cannot state the system at this point."""


class Floats:
    """A system at one point in float64."""

    def __init__(self, problem: Problem) -> None:
        system = problem.system
        if not is_real(system):
            raise NoFloatsError("the unknowns must be real, and their domains must not depend on one another")
        self.problem, self.estimator = problem, estimator(system)
        self.p = [np.array([self._number(symbol)]) for symbol in self.estimator.inputs]

    def _number(self, symbol: sp.Symbol) -> float:
        values = self.problem.values_at(BITS)
        if values.exact.get(symbol) in (sp.oo, -sp.oo):
            return float(values.exact[symbol])
        ball = values.balls[symbol]
        number = float(ball.real)
        if not (ball.imag.contains(0) and (1e-300 < abs(number) < math.inf or ball.contains(0))):
            raise NoFloatsError(f"{symbol.name} must be real and within the range of float64")
        return number

    def ends(self, x: Sequence[float], is_open_too: bool = False) -> dict[int, tuple[sp.Expr, int]]:
        """The ends that x is on, each with the direction into the domain."""
        found = {}
        for i, unknown in enumerate(self.problem.system.unknowns):
            for end, inward, closed in unknown.domain.ends:
                if (closed or is_open_too) and not end.is_infinite and self.is_at(x[i], end):
                    found[i] = end, inward
        return found

    def is_at(self, x: float, place: sp.Expr) -> bool:
        if place == 0:
            return x == 0
        with ctx.workprec(BITS):
            number = float(self.problem.values_at(BITS).enclose([place])[0].real)
        return abs(x - number) <= 1e-13 * abs(number)

    def slopes(self, x: Sequence[float]) -> Any:
        return self.estimator.slopes(np.array(x)[:, None], self.p)[0]

    def is_simple(self, x: Sequence[float]) -> bool:
        """Whether Newton's method comes back to x from either side, as it would not to mere rounding."""
        near = np.outer(x, [1 - 1e-6, 1 + 1e-6])
        with np.errstate(all="ignore"):
            back = near - self.estimator.steps(near, [np.tile(value, 2) for value in self.p])
            return bool(np.all(np.abs(back.T - x) <= 1e-9 * np.abs(x)))

    def root(self, x: Sequence[float], is_sure: bool = True) -> Root | None:
        """The root in the domains that x stands for. If `is_sure`, balls wait until it is refined."""
        problem, slopes = self.problem, self.slopes(x)
        ends, unknowns = self.ends(x, is_open_too=True), problem.system.unknowns
        held = ends | {i: (sp.S.Zero, 0) for i, value in enumerate(x) if value == 0 and i not in ends}
        on_face = None
        if held and (on_face := (refiner := Refiner(problem, problem.system, x, slopes, held))(BITS)):
            is_in = all(end in unknowns[i].domain.closed_ends for i, (end, _) in ends.items())
            if refiner.is_exact:
                return on_face if is_in else None
            on_face = on_face if is_in else None
        refiner = Refiner(problem, problem.system, x, slopes, {})
        if (root := refiner.estimate() if is_sure and not held else refiner(BITS)) is None:
            return on_face
        return problem.admit(root) if ends else root


def in_floats(problem: Problem, is_search: bool = False) -> Floats | None:
    """The system without its rule, if its roots are better found in float64."""
    system = problem.system
    is_long = is_search and sp.count_ops(system.residuals) > MANY_OPERATIONS and not in_one_unknown(system)
    if is_costly(system) or len(system.unknowns) >= MANY_UNKNOWNS or is_long:
        with suppress(InputError):  # or there is no float64 code for it
            return Floats(Problem(without_rule(system), problem.values_at))
    return None


class Refiner:
    """One root at any precision. The `held` unknowns stay at their places, and the rest are solved for.

    For each held unknown one equation is left out. At an optimum it is its own and need not hold; otherwise
    it must. With a mean, the steps all use the inverse Y of the Jacobian in float64. They leave an error of
    at most θ/(1 - θ) times the last step, where θ bounds 1 - Y·J in a box round the root.
    """

    def __init__(
        self,
        problem: Problem,
        system: System,
        x: Sequence[float],
        slopes: Any,
        held: dict[int, tuple[sp.Expr, int]],
    ) -> None:
        self.symbols, self.places = (
            system.symbols,
            {system.symbols[i]: place for i, (place, _) in held.items()},
        )
        free = [i for i in range(len(x)) if i not in held]
        residuals = [*system.residuals]
        for i, (place, inward) in held.items():
            residuals = [on_end(residual, system.symbols[i], place, inward) for residual in residuals]
        kept = free if system.potential is not None or not held else _independent(slopes[:, free], residuals)
        is_optimum, solved = system.potential is not None, [residuals[i] for i in kept]
        self.left_out = [] if is_optimum else [r for r in residuals if r not in solved]
        # At an optimum: for each unknown on an end, the slope into the domain, and the root without that end.
        self.inward = [
            (inward * residuals[i], cache(partial(Refiner, problem, system, x, slopes, _without(held, i))))
            for i, (_, inward) in held.items()
            if is_optimum and inward
        ]
        self.is_exact = False
        if held:
            unknowns = tuple(system.unknowns[i] for i in free)
            rows = jacobian([residuals[i] for i in kept], [u.symbol for u in unknowns])
            system = System(unknowns, tuple(Equation(residuals[i], sp.S.Zero) for i in kept), rows)
        self.problem = Problem(system, problem.values_at)
        self.x, self.slopes = [acb(float(x[i])) for i in free], slopes[np.ix_(kept, free)]
        self.scales = np.array([abs(x[i]) or 1.0 for i in free])
        self.found: dict[int, Root | None] = {}
        self.box: tuple[Vector, arb] | None = None
        self.is_proved = False

    @cached_property
    def inverse(self) -> tuple[acb_mat, float] | None:
        """Y, and the condition number that it has whatever the scales of the equations."""
        with np.errstate(all="ignore"), suppress(np.linalg.LinAlgError):
            scaled = self.slopes * self.scales
            inverse = np.linalg.inv(scaled)
            condition = float((np.abs(inverse) @ np.abs(scaled)).sum(axis=1).max())
            if condition < 2**20:
                return acb_mat((self.scales[:, None] * inverse).tolist()), condition
        return None

    def estimate(self) -> Root | None:
        """The root with no evaluation, if float64 can be taken at its word."""
        if self.places or not self.x or self.inverse is None:
            return self(BITS)
        radii = self.scales * self.inverse[1] * 2.0**-ROOT_BITS
        with ctx.workprec(BITS):
            return Root(
                [v + arb(0, float(r)) for v, r in zip(self.x, radii, strict=True)], BITS, False, {}, self
            )

    def __call__(self, prec: int) -> Root | None:
        if prec not in self.found:
            with ctx.workprec(prec), rigour() as record:
                root = self._whole(prec)
            self.found[prec] = root and replace(root, certified=root.certified and record.certified)
        return self.found[prec]

    def _whole(self, prec: int) -> Root | None:
        free: Root | None = Root([], prec, True)
        if self.x:
            f = self.problem.residual()
            free = self._by_chords(f) if f.costly and prec <= CHORD_BITS else None
            if (free := free or self.problem.root_near(self.x, prec)) is None:
                return None
            self.x = f.middle(free.balls)
        assert free is not None
        values = self.problem.at(free)
        for slope, freed in self.inward:
            # Else the optimum is so near the end that float64 could not tell them apart.
            if (ball := values.decide(slope)).is_finite() and not (ball.real > 0 or ball.is_zero()):
                root = freed()(prec)
                return root and replace(root, refined=self)
        left = [values.decide(residual) for residual in self.left_out]
        if not all(ball.is_finite() and ball.contains(0) for ball in left):
            return None
        exact = {x: value for x, place in self.places.items() if (value := values.settle(place)).is_number}
        balls = values.balls | dict(zip(self.places, values.enclose([*self.places.values()]), strict=True))
        self.is_exact = all(ball.is_zero() for ball in left)
        return Root([balls[x] for x in self.symbols], prec, free.certified and self.is_exact, exact, self)

    def _norm(self, x: Vector) -> arb:
        return max((v.abs_upper() / float(scale)).upper() for v, scale in zip(x, self.scales, strict=True))

    def _contraction(self, f: Residual, y: acb_mat, x: Vector, reach: arb) -> arb:
        """θ, proved in a box that holds all within `reach` of x."""
        around = [v + arb(0, (reach * float(scale)).upper()) for v, scale in zip(x, self.scales, strict=True)]
        if self.box is None or not all(a.contains(b) for a, b in zip(self.box[0], around, strict=True)):
            box = [v + arb(0, 4 * v.rad()) for v in around]
            with ctx.workprec(2 * SLOPE_BITS + 16), rigour() as record:
                rest = (1 - y * f.jacobian(box)).tolist()
            sums = [
                acb(sum(abs(v) * float(s) for v, s in zip(row, self.scales, strict=True))) for row in rest
            ]
            self.box = box, self._norm(sums) if finite(sums) else arb("inf")
            self.is_proved = record.certified
        return self.box[1]

    def _by_chords(self, f: Residual) -> Root | None:
        if self.inverse is None:
            return None
        (y, condition), x, last = self.inverse, self.x, None
        for _ in range(3 + ctx.prec // 16):
            with rigour() as record:
                residual = f(x)
            if not finite(residual) or not all(r.imag.contains(0) for r in residual):
                return None
            step = [acb(d.real) for d in times(y, residual)]
            length, noise = self._norm(step), self._norm([acb(d.rad()) for d in step])
            # Where the means are estimates, a Jacobian in balls would prove nothing.
            if record.certified:
                rate = self._contraction(f, y, x, 2 * length + power(-48))
            else:
                rate = arb(condition) * power(-SLOPE_BITS) + length
                rate = (
                    rate
                    if last is None or length < 4 * noise
                    else max(rate.upper(), (4 * length / last).upper())
                )
            if not rate < 0.25:
                return None
            error, last = (2 * rate * length).upper(), length
            balls = [
                v - d + arb(0, (error * float(s)).upper())
                for v, d, s in zip(x, step, self.scales, strict=True)
            ]
            if error <= power(16 - ctx.prec) or error <= 4 * noise:
                is_flat = all(r.imag.is_zero() for r in residual)
                return Root(balls, ctx.prec, record.certified and is_flat and self.is_proved)
            x = f.middle(balls)
        return None


def _without(held: dict[int, tuple[sp.Expr, int]], position: int) -> dict[int, tuple[sp.Expr, int]]:
    return {i: place for i, place in held.items() if i != position}


def _independent(slopes: Any, residuals: Sequence[sp.Expr]) -> list[int]:
    """As many equations as there are columns, whose rows are far from dependent."""
    rows = np.nan_to_num(slopes, posinf=0, neginf=0) * np.array([[r != 0] for r in residuals])
    kept: list[int] = []
    for column in range(rows.shape[1]):
        kept.append(best := max(set(range(len(rows))) - {*kept}, key=lambda i: abs(rows[i, column])))
        rows = rows - np.outer(rows[:, column], rows[best]) / (rows[best, column] or 1)
    return sorted(kept)
