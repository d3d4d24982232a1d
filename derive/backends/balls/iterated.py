"""One mean inside another, or one over heavy tails, from point values between cuts, with estimated errors.

Beside a cusp such as √(u² + w²) each inner integral is nearly singular, and enclosing them all takes minutes.
"""

import math
import operator
from collections.abc import Sequence
from itertools import pairwise

import sympy as sp
from flint import acb, acb_poly, arb, ctx

from resolvent.derive.backends.balls.columns import Columns
from resolvent.derive.backends.balls.cuts import Unlocated, irreducible, levels, swept
from resolvent.derive.backends.balls.integrands import stable
from resolvent.derive.backends.balls.panels import Unresolved
from resolvent.derive.backends.balls.program import Averaging, Program
from resolvent.derive.backends.balls.tanh_sinh import NEGLIGIBLE, Sampler, integrate
from resolvent.derive.calculus.expectations.calculus import integrand_at
from resolvent.derive.language.arithmetic import INF, ZERO, Ball
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.functions import unfold
from resolvent.derive.language.laws import Chart, Law

# Of the bits that guard a result, the rules leave these uncomputed.
SPARED_BITS = 24
# The fewest bits of an inner integral, however little it matters.
LEAST_BITS = 20


def spared(bits: int) -> int:
    return max(bits - SPARED_BITS, 3 * bits // 4)


class _Line(Columns):
    """An integrand times its density, at many values of its variable at once. `symbols` stay fixed."""

    def __init__(
        self,
        f: sp.Expr,
        law: Law,
        polynomials: Sequence[sp.Expr],
        symbols: Sequence[sp.Symbol],
        moving: Sequence[sp.Symbol],
        average: Averaging,
    ) -> None:
        x, t = moving[0], sp.Dummy(real=True)
        # The rules need Gaussian tails, so a law with heavier ones is integrated in its chart.
        chart = law.chart(t) if law.tails else Chart(t, law.density(t), (), t)
        self.position, self.coordinate = (
            Program([g], [*symbols, t], average) if law.tails else None
            for g in (chart.position, chart.inverse)
        )
        # Where the integrand must have died away. A mean that barely converges does so late.
        self.far = [arb(side * 2**k) for k in ((12, 22) if law.tails else (6, 8, 10, 22)) for side in (1, -1)]
        weighted, arguments = stable(f) * chart.weight, [*symbols, t, *moving[1:]]
        super().__init__(Program([weighted], arguments, average, {x: chart.position}), len(moving))
        self.support = Program(law.support, symbols, average)
        self.polynomials = [Program(sp.Poly(p, x).all_coeffs(), symbols, average) for p in polynomials]

    def cuts(self, fixed: Sequence[Ball]) -> list[arb]:
        """The ends of the support, and between them the real parts of the zeros that lie near it."""
        low, high = (end.real.mid() for end in self.support(fixed))
        near = (high - low) / 8 if high.is_finite() else arb(1)
        roots = [root for p in self.polynomials for root in _roots(p(fixed))]
        inside = [root.real.mid() for root in roots if not abs(root.imag) > near and low < root.real < high]
        if high == INF:
            inside = [x.mid() for x in _mapped(self.coordinate, fixed, inside)]
            # A long piece would have few nodes where the mass is.
            far = [12 * x.sgn() for x in inside if abs(x) > 16]
            inside += far if any(abs(x) < 1 for x in inside) else [ZERO, *far]
        points = sorted([low, *inside, high])
        tiny = arb(2) ** (16 - ctx.prec)
        return points[:1] + [b for a, b in pairwise(points) if not b - a <= abs(a).min(abs(b)) * tiny]


def _mapped(program: Program | None, fixed: Sequence[Ball], points: list[arb]) -> list[arb]:
    return [program([*fixed, x])[0].real for x in points] if program else points


def _roots(coefficients: list[acb]) -> list[acb]:
    """The roots of the polynomial with these coefficients, the leading one first."""
    if not all(c.is_finite() for c in coefficients):
        return []
    while coefficients and coefficients[0].contains(0):
        coefficients = coefficients[1:]
    match [c.mid() for c in coefficients]:
        case [] | [_]:
            return []
        case [a, b]:
            return [(-b / a).mid()]
        case [a, b, c]:
            gap = (b * b - 4 * a * c).mid().sqrt()
            return [((sign * gap - b) / (2 * a)).mid() for sign in (1, -1)]
        case middles:
            # Arb's iteration is slow to separate a cluster, unless that is centred and spread out.
            centre, degree = (-middles[1] / middles[0] / (len(middles) - 1)).mid(), len(middles) - 1
            moved = (acb_poly(middles[::-1])(acb_poly([centre, 1])) * (1 / middles[0])).coeffs()
            size = max(c.mid().abs_upper().root(degree - k).upper() for k, c in enumerate(moved[:-1]))
            if size.is_zero():
                return [centre]
            spread = acb_poly([(c.mid() / size ** (degree - k)).mid() for k, c in enumerate(moved)])
            try:
                return [(centre + size * x).mid() for x in spread.roots(tol=arb(2) ** (32 - ctx.prec))]
            except ValueError:
                raise Unresolved("two kinks could not be told apart") from None


class Iterated:
    """The part of a mean over means that is not on its atoms. Raises Unlocated if it cannot be cut."""

    def __init__(self, node: Expectation, symbols: Sequence[sp.Symbol], average: Averaging) -> None:
        w = sp.Dummy("w", **node.law.facts)
        f, law = unfold(node.integrand).xreplace({node.variables[0]: w}), node.law
        self.node = node
        self.inner: list[_Line] = []
        means: dict[Expectation, sp.Expr] = {}
        slots: list[sp.Symbol] = []
        found: list[sp.Expr] = []
        self.is_bounded = law.support[1] is not sp.oo
        for mean in sp.ordered(e for e in f.atoms(Expectation) if w in e.free_symbols):
            if len(mean.variables) > 1 or mean.law.has(w):
                raise Unlocated
            u = sp.Dummy("u", **mean.law.facts)
            g = mean.integrand.xreplace({mean.variables[0]: u})
            if any(e.free_symbols & {u, w} for e in g.atoms(Expectation)) or not g.has(u):
                raise Unlocated
            both = levels(g, u, w)
            curves = irreducible((level for level in both if level.has(u)), u)
            found += [*(level for level in both if not level.has(u)), *swept(curves, u, w, mean.law.anchors)]
            self.is_bounded &= mean.law.support[1] is not sp.oo
            self.inner.append(_Line(g, mean.law, curves, [*symbols, w], [u], average))
            slots.append(sp.Dummy(real=mean.is_real))
            means[mean] = slots[-1] + _atom(mean, g, u)
            found += levels(_atom(mean, g, u), w)
        found += levels(f, w)
        self.outer = _Line(f.xreplace(means), law, irreducible(found, w), symbols, [w, *slots], average)
        self.density = _Line(sp.S.One, law, [], symbols, [w], average)

    def __call__(self, parameters: Sequence[Ball], bits: int) -> Ball:
        bits = spared(bits)
        with ctx.workprec(2 * bits + 96):
            value = self._integral(parameters, bits, LEAST_BITS)
            # The integrand may be large where the weights are small.
            is_sharp = value.rel_accuracy_bits() > bits - 16 or value.contains(0)
            if value.contains(0) and _is_odd(self.node):
                return ZERO
            return value if is_sharp else self._integral(parameters, bits, bits)

    def _integral(self, parameters: Sequence[Ball], bits: int, least: int) -> Ball:
        """An inner integral gets the bits that its weight calls for, and `least` or more if it has one."""
        loaded, weighing = self.outer.load(parameters), self.density.load(parameters)

        def f(nodes: list[arb], weights: list[arb]) -> list[Ball]:
            shares = map(operator.mul, weights, self.density(weighing, nodes)[0])
            needs = [-8 if x.is_zero() else max(least, min(bits, bits + 4 + _log2(x))) + 2 for x in shares]
            places = _mapped(self.outer.position, parameters, nodes)
            columns = [
                [_mean(line, [*parameters, w], need, bits) for w, need in zip(places, needs, strict=True)]
                for line in self.inner
            ]
            return self.outer(loaded, nodes, *columns)[0]

        return _checked(f, self.outer, parameters, bits, bits)


def _atom(mean: Expectation, g: sp.Expr, u: sp.Symbol) -> sp.Expr:
    terms = ((mass, integrand_at(g, u, place)) for place, mass in mean.law.point_masses)
    return sp.Add(*(sp.Piecewise((mass * value, mass > 0), (0, True)) for mass, value in terms))


def _is_odd(node: Expectation) -> bool:
    """Whether a reflection of its laws changes the integrand's sign. No digits could show a mean of 0."""
    factor, inner = node.integrand.as_independent(Expectation, as_Add=False)
    if not isinstance(inner, Expectation):
        return False
    f = unfold(factor * inner.integrand)
    centres = {mean.variables[0]: mean.law.centre for mean in (node, inner)}
    mirrors = [{x: 2 * centre - x} for x, centre in centres.items() if centre is not None]
    both = {x: image for mirror in mirrors for x, image in mirror.items()}
    return any(sp.expand(f + f.xreplace(mirror)) == 0 for mirror in (*mirrors, both))


def _log2(x: Ball) -> int:
    return int(math.log2(min(max(float(x.abs_upper()), 1e-300), 1.0))) if x.is_finite() else 0


def _mean(line: _Line, fixed: Sequence[Ball], bits: int, depth: int) -> Ball:
    loaded = line.load(fixed)
    return _checked(lambda nodes, _: line(loaded, nodes)[0], line, fixed, bits, depth)


def _checked(f: Sampler, line: _Line, fixed: Sequence[Ball], bits: int, depth: int) -> Ball:
    value = integrate(f, cuts := line.cuts(fixed), bits, depth)
    if cuts[-1] == INF:
        far = [x for x in line.far if not 2 * cuts[1].min(ZERO) <= x <= 2 * cuts[-2].max(ZERO)]
        if far and any(abs(y) > value.rad() + NEGLIGIBLE for y in f(far, [ZERO] * len(far))):
            raise Unresolved("its integrand does not decay like a Gaussian")
    return value
