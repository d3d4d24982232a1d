"""The direction in which a parameter tends to a point, and the values of a formula on the way."""

import math
import random
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import sympy as sp
from flint import acb, ctx

from resolvent.derive.backends.balls.branch import SeveralRootsError
from resolvent.derive.backends.balls.stages import Evaluation, sharp
from resolvent.derive.backends.balls.values import Values
from resolvent.derive.kernel.stages import Kernel, formulas, is_costly
from resolvent.derive.language.errors import ResolventError, WorkLimitError
from resolvent.derive.language.model import Parameter, Point
from resolvent.derive.language.points import admits, digits_of
from resolvent.derive.language.time_limit import work_limit
from resolvent.derive.proofs.readings import Status, status_of


@dataclass(frozen=True)
class Direction:
    """`parameter` tends to `point`, a formula in the others, from above (1) or below (-1)."""

    parameter: Parameter
    point: sp.Expr
    side: int

    def at(self, distance: sp.Expr) -> sp.Expr:
        return -self.side / distance if self.point.is_infinite else self.point + self.side * distance


def directions(parameter: Parameter, point: sp.Expr, side: int = 0) -> list[Direction]:
    """The side asked for, or else every side on which the parameter's domain may have room."""
    low, high = parameter.domain.low, parameter.domain.high
    if parameter.domain.is_complex or (parameter.domain.kind == "integer" and not point.is_infinite):
        return []
    room = {1: (high - point, point - low), -1: (point - low, high - point)}
    return [
        Direction(parameter, point, s)
        for s, (ahead, behind) in room.items()
        if side in (0, s) and point != (high if s > 0 else low) and point != s * sp.oo
        if not ahead.is_extended_negative and not behind.is_extended_negative
    ]


class Sample(NamedTuple):
    """The output, and every symbol's value, at a distance of about 10^-depth from the limit."""

    depth: int
    distance: sp.Rational
    value: acb
    values: Values


class Path:
    """The values of the last kernel's only output as one parameter moves. The others stay as in `point`."""

    def __init__(self, kernels: Sequence[Kernel], direction: Direction, point: Point) -> None:
        self.kernels, self.direction, self.point = kernels, direction, point
        self.symbol = direction.parameter.symbol
        self.is_integer = direction.parameter.domain.kind == "integer"
        self.is_costly = is_costly(kernels[-1:])
        # Why a sample is missing, and what that makes of a claim.
        self.cause = ""
        self.status: Status = "unknown"
        self.has_several_roots = False
        self.sample = cache(self._sample)

    def _distance(self, depth: int) -> sp.Rational:
        """About 10^-depth. It is not round, since sin(π/x) and (-1)^n are constant on round numbers."""
        rng = random.Random(depth)
        whole = max(2, 60 * (rng.randrange(10**depth, 2 * 10**depth) // 60) + depth.bit_length())
        return 1 / (whole + sp.Rational(0 if self.is_integer else rng.randrange(1, 997), 997))

    def moved(self, depth: int) -> Point | None:
        """The point at that depth, unless it is outside the domain."""
        parameters = [p for kernel in self.kernels for p in kernel.parameters if p.name in self.point]
        exact = {p.symbol: self.point[p.name] for p in parameters}
        point = {**self.point, self.symbol.name: self.direction.at(self._distance(depth)).xreplace(exact)}
        known = [
            replace(p, given=tuple(c for c in p.given if c.free_symbols <= set(exact))) for p in parameters
        ]
        return point if admits(known, point) else None

    def root(self) -> dict[str, acb]:
        """The unknowns near the start of the path, from which another solver can follow them."""
        for depth in (0, 1, 2):
            if (point := self.moved(depth)) is not None:
                evaluation = Evaluation(self.kernels, point)
                with suppress(ResolventError, ArithmeticError):
                    evaluation.values(len(self.kernels) - 1, 64)
                    return evaluation.root()
        return {}

    def _sample(self, depth: int, bits: int) -> Sample | None:
        """The value at that depth, to `bits` of relative or of absolute accuracy."""
        if (point := self.moved(depth)) is None:
            return None
        evaluation, last = Evaluation(self.kernels, point), len(self.kernels) - 1
        prec = 64 * math.ceil((bits + (1 if self.is_costly else 8) * depth + 16) / 64)
        try:
            while prec <= (1024 if self.is_costly else 2**16):
                values = evaluation.values(last, prec)
                with ctx.workprec(prec):
                    (value,) = sharp(values, list(self.kernels[last].outputs.values()))
                    if value.is_finite() and (value.rel_accuracy_bits() >= bits or value.rad() * 2**bits < 1):
                        return Sample(depth, self._distance(depth), value, values)
                prec *= 2
            self.cause, self.status = "Too few digits survive on the way to the limit.", "blurred"
        except (ResolventError, ArithmeticError) as error:
            self.cause, self.status = str(error).partition("\n")[0], status_of(error)
            self.has_several_roots |= isinstance(error, SeveralRootsError)
        return None

    def samples(self, digits: int, allowance: float) -> list[Sample]:
        """Values at doubling depths, or none if they do not pass every scale of the point and formulas."""
        whole = sp.Tuple(*self.point.values(), *formulas(self.kernels[-1]))
        scale = max(
            [digits_of(whole), *(power.exp.q for power in whole.atoms(sp.Pow) if power.exp.is_Rational)]
        )
        least = 2 if self.is_costly else max(scale, digits // 3) + 4
        bits = int(3.33 * digits) + 24
        found: list[Sample] = []
        try:
            with work_limit(allowance):
                for step in range(5 + (digits > 40) if self.is_costly else 4):
                    if sample := self.sample(least << step, bits):
                        found.append(sample)
                    elif len(found) < 3:
                        found = []
                    else:
                        break
        except WorkLimitError:
            self.cause, self.status = "The values on the way to the limit take too much work.", "blurred"
        is_deep = len(found) >= 3 and found[-1].depth >= 2 * scale
        return found if is_deep else []
