"""Double Gaussian integrals over functions of one projection, with estimated errors.

E g(μ + c·w) = exp(-d²/2) Σ dᵏ/k! · E wᵏ g(μ₀ + c·w) with d = (μ - μ₀)/c, whatever kinks g has. So one
inner quadrature serves every outer node within c of μ₀.
"""

from collections.abc import Callable, Sequence
from math import comb
from operator import mul

import sympy as sp
from flint import acb, acb_poly, arb, ctx

from resolvent.derive.backends.balls.integrands import stable
from resolvent.derive.backends.balls.panels import Feature, Unresolved, blurred, hermite, panels
from resolvent.derive.backends.balls.program import Averaging, Program, Restriction, run
from resolvent.derive.backends.balls.projections import HEIGHT, features, separate
from resolvent.derive.language.arithmetic import ONE, ZERO, Ball, narrowed
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.functions import unfold


def _real(ball: Ball) -> arb:
    """√(1 - ρ²) at ρ = 1 is a complex ball round zero."""
    if not (ball.is_finite() and ball.imag.contains(0)):
        raise Unresolved("a scale or a kink is not real")
    return ball.real


class _Function(Restriction):
    """An expression in `moving` symbols, the first of which is the variable of integration."""

    def __init__(
        self, f: sp.Expr, symbols: Sequence[sp.Symbol], moving: Sequence[sp.Symbol], average: Averaging
    ) -> None:
        places = dict.fromkeys(features(f, moving[0], frozenset(moving[1:])))
        self.places = Program([part for pair in places for part in pair], symbols, average)
        super().__init__(Program([stable(f)], [*symbols, *moving], average), len(moving))

    def at(self, parameters: Sequence[Ball]) -> tuple[Callable[..., Ball], list[Feature]]:
        values, result = self.load(parameters), self.result

        def f(*moving: Ball) -> Ball:
            values[self.moving] = moving
            value = run(self.plain, values)[result]
            return value if value.is_finite() else run(self.steps, values)[result]

        parts = self.places(parameters)
        pairs = zip(parts[::2], parts[1::2], strict=True)
        # A slope that vanishes leaves no feature.
        return f, [Feature(_real(p), _real(w)) for p, w in pairs if p.is_finite() and w.is_finite()]


class _Smoothed:
    """z ↦ E wᵖ g(b·z + c·w)."""

    def __init__(
        self, g: Callable[[arb], Ball], breakpoints: Sequence[Feature], power: int, b: arb, c: arb, bits: int
    ) -> None:
        self.g, self.breakpoints, self.power, self.b, self.c, self.bits = g, breakpoints, power, b, c, bits
        self.series: dict[int, tuple[acb_poly, arb]] = {}

    def features(self) -> list[Feature]:
        b, c = self.b, abs(self.c)
        return [Feature(place / b, (width + c) / abs(b)) for place, width in self.breakpoints if b != 0]

    def __call__(self, z: arb) -> Ball:
        mean, c, p = self.b * z, self.c, self.power
        if abs(c) * 2 ** (self.bits // 3) < abs(self.b) or c.contains(0) or not self._is_placed(mean):
            # A Gaussian this narrow, or this uncertain, is enclosed by the values within its reach.
            value = self.g(mean + c * arb(0, self.bits))
            moment = 0 if p % 2 else int(sp.factorial2(p - 1))
            return blurred(value.mid() * moment, value.rad() * int(sp.factorial2(p)))
        block = int((mean / (2 * c) + 0.5).mid().floor().unique_fmpz())
        centre = (2 * block * c).mid()
        if block not in self.series:
            if 16 * abs(c) < abs(self.b).max(abs(mean)) and (value := self._locally(mean)) is not None:
                return value
            self.series[block] = self._expand(centre)
        series, error = self.series[block]
        d, total = (mean - centre) / c, acb(0)
        for i in range(p + 1):
            total += comb(p, i) * (-d if i < p else ONE) ** (p - i) * series(d)
            series = series.derivative() if i < p else series
        return blurred(narrowed(total), error) * (-d * d / 2).exp()

    def _is_placed(self, mean: arb) -> bool:
        """Whether the balls are narrow enough to keep |d| below 1.05."""
        return bool(((abs(mean) + abs(self.c)) / abs(self.c)).rad() < 0.01)

    def _locally(self, mean: arb) -> Ball | None:
        """By Gauss-Hermite rules, if g is nearly a polynomial within the reach of a narrow Gaussian."""
        c, p, error = abs(self.c), self.power, ZERO
        for place, width in self.breakpoints:
            if not width > 8 * c:
                distance = abs(place - mean) / c
                if not distance * distance > 1.5 * self.bits + 30:
                    return None
                beside = sum((abs(self.g(place + k * c)) for k in (-4, -1, 0, 1, 4)), ZERO)
                error += 16 * beside * distance**p * (-distance * distance / 2).exp()
        before = None
        for degree in (3, 4, 7, 10, 15, 20, 28, 40, 56, 80):
            terms = [weight * w**p * self.g(mean + self.c * w) for w, weight in hermite(degree + p, ctx.prec)]
            value = sum(terms, ZERO)
            if before is not None:
                gap = abs(value.mid() - before.mid())
                if gap <= sum(map(abs, terms), ZERO) * arb(2) ** -self.bits + 2 * value.rad():
                    return blurred(value, gap + error)
            before = value
        return None

    def _expand(self, centre: arb) -> tuple[acb_poly, arb]:
        c, g, p = self.c, self.g, self.power
        scale = 1 / (2 * arb.pi()).sqrt()

        # The envelope bounds every tilt (w - d)ᵖ exp(d·w) that the series will apply.
        def envelope(w: arb) -> arb:
            return 2 * (1.05 * w).cosh() * ((3 + w * w / 2) ** p if p else 1)

        breakpoints = [Feature((place - centre) / c, width / abs(c)) for place, width in self.breakpoints]
        cells, error = panels(
            lambda w: g(centre + c * w) * (-w * w / 2).exp() * envelope(w), breakpoints, self.bits + 4, 64
        )
        nodes = [w for cell in cells for w in cell.nodes]
        terms = [t for cell in cells for t in cell.terms]
        size = sum(map(abs, terms), ZERO)
        terms = [t / envelope(w) for t, w in zip(terms, nodes, strict=True)]
        coefficients: list[Ball] = []
        factorial, tolerance = ONE, size.upper() * arb(2) ** -(self.bits + 4)
        reach = float(max(map(abs, (w.mid() for w in nodes))))
        while True:
            k = len(coefficients)
            coefficients.append(sum(terms, ZERO) * scale / factorial)
            if k % 8 == 0 and k > 2 * reach + p:
                # From here on the terms of the series at least halve, also after p derivatives.
                rest = sum(map(abs, terms), ZERO) / factorial * arb(1.05) ** k * 4 * (2 * k) ** p
                if not rest > tolerance:
                    return acb_poly(coefficients), error + rest
            terms, factorial = list(map(mul, terms, nodes)), factorial * (k + 1)


class DoubleIntegral:
    """A mean on the line of Gaussian means of functions of one projection. Otherwise raises NotProjection."""

    def __init__(self, node: Expectation, symbols: Sequence[sp.Symbol], average: Averaging) -> None:
        (z,), chart = node.variables, node.law.chart(t := sp.Dummy(real=True))
        self.chart = Program([chart.position, chart.weight], [*symbols, t], average)
        self.inverse = Program([chart.inverse], [*symbols, t], average)
        outer, projections = separate(unfold(node.integrand), z)
        self.outer = _Function(outer, symbols, [z, *projections], average)
        self.projections = [
            (_Function(profile, symbols, [HEIGHT], average), power, Program(scales, symbols, average))
            for profile, power, *scales in projections.values()
        ]

    def __call__(self, parameters: Sequence[Ball], bits: int) -> Ball:
        f, breakpoints = self.outer.at(parameters)
        means = []
        for profile, power, scales in self.projections:
            b, c = map(_real, scales(parameters))
            means.append(_Smoothed(*profile.at(parameters), power, b, c, bits))
            breakpoints += means[-1].features()

        def weighted(t: arb) -> Ball:
            z, weight = (x.real for x in self.chart([*parameters, t]))
            return f(z, *(mean(z) for mean in means)) * weight

        def charted(place: arb, width: arb) -> Feature:
            t, low, high = (self.inverse([*parameters, place + k * width])[0].real for k in (0, -1, 1))
            return Feature(t, ZERO if width.is_zero() else (high - low) / 2)

        cells, error = panels(weighted, [charted(*feature) for feature in breakpoints], bits, 256)
        return blurred(sum((term for cell in cells for term in cell.terms), ZERO), error)
