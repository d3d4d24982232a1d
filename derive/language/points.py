"""Points of a parameter domain: whether one belongs to it, and a sample that looks for trouble."""

import math
import random
from collections.abc import Sequence
from itertools import compress

import sympy as sp

from resolvent.derive.language import work
from resolvent.derive.language.domains import Domain
from resolvent.derive.language.model import Parameter, Point

# Distances from a threshold.
_NEAR = (0.0, 0.0, 1e-9, -1e-9, 1e-4, -1e-4)


def meets(relation: sp.Basic, values: dict[sp.Symbol, sp.Expr]) -> bool:
    work.spend(5e-5)
    try:
        if relation.is_Relational:
            return relation.func(relation.lhs.xreplace(values), relation.rhs.xreplace(values)) is sp.true
        return bool(relation.xreplace(values))
    except TypeError:  # a comparison of complex or undefined values
        return False


def admits(parameters: Sequence[Parameter], point: Point) -> bool:
    """Whether the point meets every bound and condition."""
    values = {parameter.symbol: point[parameter.name] for parameter in parameters}
    return all(meets(relation, values) for p in parameters for relation in p.conditions)


def pins_for(parameters: Sequence[Parameter], pinned: Sequence[Point]) -> list[Point]:
    """The distinct pinned points in these parameters, or one that pins nothing."""
    own = (tuple((p.name, pin[p.name]) for p in parameters if p.name in pin) for pin in pinned or [{}])
    return [dict(items) for items in dict.fromkeys(own)]


def describe(point: Point) -> str:
    """`a=0.5, b=2`, for messages."""
    numbers = {name: complex(value) for name, value in point.items()}
    return ", ".join(f"{name}={z.real if z.imag == 0 else z:.6g}" for name, z in numbers.items())


def short(value: sp.Expr, digits: int = 16) -> sp.Expr:
    """The number with its real and imaginary parts rounded to decimals of this many digits."""
    real, imag = (sp.Rational(str(part.evalf(digits))) for part in value.as_real_imag())
    return real + sp.I * imag


def digits_of(formula: sp.Basic) -> int:
    """How many digits it takes to see the formula's longest, largest or smallest constant."""
    digits = [math.log10(max(abs(x.p), x.q)) for x in formula.atoms(sp.Rational)]
    digits += [
        float(min(abs(x.args[0]), 10**9)) / math.log(10)
        for x in formula.atoms(sp.exp)
        if x.args[0].is_Rational
    ]
    return math.ceil(max(digits, default=0))


class _Sampler:
    """Draws one point. `decades` bounds the magnitudes, and a `hard` point seeks ends and thresholds."""

    def __init__(self, rng: random.Random, decades: float, hard: bool) -> None:
        self.rng, self.decades, self.hard = rng, decades, hard
        self.earlier = [1.0]

    def magnitude(self) -> float:
        rng = self.rng
        if self.hard and rng.random() < 0.4:
            other = rng.choice(self.earlier)
            return rng.choice((1.0, other, 1 / other)) * (1 + rng.choice(_NEAR))
        spread = rng.choice((self.decades, self.decades, min(self.decades, 1)))
        # Few digits, so that a reported point is easy to type and libm cannot change it.
        value = float(f"{10 ** rng.uniform(-spread, spread):.2e}")
        self.earlier.append(value)
        return value

    def signed(self) -> float:
        return 0.0 if self.hard and self.rng.random() < 0.1 else self.rng.choice((-1, 1)) * self.magnitude()

    def interval(self, domain: Domain, low: float, high: float) -> float:
        closed = list(compress((low, high), (domain.low_closed, domain.high_closed)))
        if self.hard and closed and self.rng.random() < 0.25:
            return self.rng.choice(closed)
        if low == -float("inf"):
            return self.signed() if high == float("inf") else high - self.magnitude()
        if high == float("inf"):
            return low + self.magnitude()
        if low < 0 < high and self.decades > 1 and self.rng.random() < 0.3:
            return self.signed()
        share = float(f"{(high - low) / (1 + self.magnitude()):.3e}")
        return low + share if self.rng.random() < 0.5 else high - share

    def value(self, domain: Domain, known: dict[sp.Symbol, sp.Expr]) -> sp.Expr:
        if domain.is_complex:
            height = self.magnitude() if domain.kind == "upper" else self.signed()
            return sp.Rational(self.signed()) + sp.I * sp.Rational(height)
        # An end that is not known yet is met by rejection.
        low, high = (
            float(end) if end.is_comparable else float(default)
            for end, default in ((domain.low.xreplace(known), "-inf"), (domain.high.xreplace(known), "inf"))
        )
        number = self.interval(domain, low, high)
        if abs(number) == float("inf"):
            return sp.S(number)
        if domain.kind == "integer":
            return sp.Integer(round(number) + self.rng.choice((0, 1, 2)))
        return sp.Rational(number)


def _forced(parameter: Parameter, known: dict[sp.Symbol, sp.Expr]) -> sp.Expr | None:
    """The value that a linear equation leaves, as for the last of some weights that sum to 1."""
    for relation in parameter.given:
        if isinstance(relation, sp.Eq):
            residual = (relation.lhs - relation.rhs).xreplace(known)
            slope = residual.diff(parameter.symbol)
            if slope.is_Rational and slope != 0 and (rest := residual.subs(parameter.symbol, 0)).is_Rational:
                return sp.Rational(float(-rest / slope))
    return None


def sample_points(
    parameters: Sequence[Parameter], count: int, seed: int, pinned: Point | None = None, decades: int = 12
) -> list[Point]:
    """Up to `count` distinct points that float64 holds exactly, but for the pinned values.

    The first quarter is of order one. The rest reach out to 10^±decades, and half of those sit on or near
    closed ends, 1, or the value of another parameter or its reciprocal.
    """
    rng = random.Random(seed)
    pinned = pinned or {}
    points: dict[tuple[sp.Expr, ...], Point] = {}
    for attempt in range(50 * count):
        if len(points) == count or (attempt and all(parameter.name in pinned for parameter in parameters)):
            break
        moderate = 4 * len(points) < count and attempt < 10 * count
        spread = 0.6 if moderate else rng.choice((decades, decades, decades / 3, decades / 6))
        sampler = _Sampler(rng, spread, hard=not moderate and rng.random() < 0.5)
        known: dict[sp.Symbol, sp.Expr] = {}
        for parameter in parameters:
            fixed = pinned.get(parameter.name, _forced(parameter, known))
            known[parameter.symbol] = sampler.value(parameter.domain, known) if fixed is None else fixed
        point = {symbol.name: value for symbol, value in known.items()}
        if admits(parameters, point):
            points[tuple(point.values())] = point
    return list(points.values())
