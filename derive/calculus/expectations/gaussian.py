"""Closed forms under a standard normal.

On each smooth piece the integrand is a sum of terms zⁿ·exp(quadratic)·Π erf(linear), with sines as complex
exponentials. Stein's identity lowers n to 0, and completing the square finishes.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

import sympy as sp

from resolvent.derive.calculus.expectations.cases import Case, by_cases
from resolvent.derive.calculus.expectations.collecting import collected
from resolvent.derive.calculus.expectations.kinks import pieces
from resolvent.derive.language.errors import DivergenceError, UndefinedError
from resolvent.derive.language.forms import (
    NoClosedForm,
    coefficients,
    defined_where,
    factored,
    is_undefined,
    may_be_complex,
    multiply_out,
    split_constant,
    tidy,
)
from resolvent.derive.language.functions import erfcx, expm1, normal_cdf

MAX_DEGREE = 200
# The imaginary unit of Euler's formula, kept apart from any that the integrand has of its own.
J = sp.Symbol("#i")
# Each of these is level + height·erf(rate·x/√2).
SIGMOIDS = {
    sp.erf: (sp.S.Zero, sp.S.One, sp.sqrt(2)),
    sp.erfc: (sp.S.One, -sp.S.One, sp.sqrt(2)),
    normal_cdf: (sp.S.Half, sp.S.Half, sp.S.One),
}
EXPONENTIALS: dict[type, Callable[[sp.Expr], sp.Expr]] = {
    sp.sin: lambda x: J * (sp.exp(-J * x) - sp.exp(J * x)) / 2,
    sp.cos: lambda x: (sp.exp(J * x) + sp.exp(-J * x)) / 2,
    sp.sinh: lambda x: (sp.exp(x) - sp.exp(-x)) / 2,
    sp.cosh: lambda x: (sp.exp(x) + sp.exp(-x)) / 2,
    expm1: lambda x: sp.exp(x) - 1,
}


class Sigmoid(NamedTuple):
    """function(slope·z + shift)."""

    function: sp.FunctionClass
    slope: sp.Expr
    shift: sp.Expr

    def at(self, z: sp.Expr) -> sp.Expr:
        return self.function(factored(self.slope * z + self.shift))


@dataclass(frozen=True)
class Term:
    """z^degree · exp(-precision·z²/2 + tilt·z + offset) · Π sigmoids / √(2π)."""

    degree: int
    precision: sp.Expr
    tilt: sp.Expr
    offset: sp.Expr
    sigmoids: tuple[Sigmoid, ...]

    def exponent(self, z: sp.Expr) -> sp.Expr:
        return factored(-self.precision * z**2 / 2 + self.tilt * z + self.offset)

    def at(self, z: sp.Expr) -> sp.Expr:
        if z in (sp.oo, -sp.oo):
            return sp.S.Zero
        steps = sp.Mul(*(sigmoid.at(z) for sigmoid in self.sigmoids))
        return z**self.degree * _exp(self.exponent(z)) * steps / sp.sqrt(2 * sp.pi)


def closed_form(f: sp.Expr, z: sp.Symbol) -> sp.Expr:
    """E f(z) for an f without deltas. Raises NoClosedForm if the rules do not reach it."""

    def compute(f: sp.Expr, case: Case) -> sp.Expr:
        conditions: list[sp.Basic] = []
        # A kink that leaves a term as it is does not cut that term's interval.
        spans: dict[tuple[Term, sp.Expr, sp.Expr], sp.Expr] = {}
        for low, high, piece in pieces(f, z, case):
            if piece.has(sp.nan, sp.zoo) and not piece.has(sp.Piecewise):
                raise UndefinedError(f"{f} is not defined for {low} < {z} < {high}.")
            for term, weight in _terms(piece, z).items():
                if not term.precision.is_positive:
                    conditions.append(_convergence(term, low, high, f))
                spans[term, weight, high] = spans.pop((term, weight, low), low)
        total = sp.Add(*(weight * _integral(term, low, high) for (term, weight, high), low in spans.items()))
        value = collected(tidy(_parts(total)[0]))
        return defined_where(value, sp.And(*conditions)) if conditions else value

    return by_cases(compute, f)


def _convergence(term: Term, low: sp.Expr, high: sp.Expr, f: sp.Expr) -> sp.Basic:
    """The condition for a term to converge, when its Gaussian factor may fail to decay."""
    ends = [way for way, end in ((-1, low), (1, high)) if end == way * sp.oo]
    if term.sigmoids and any(sigmoid.function != sp.erf for sigmoid in term.sigmoids):
        raise NoClosedForm  # Their own tails may make up for it.
    if not ends or may_be_complex(term.precision):
        raise NoClosedForm
    if not term.precision.is_nonpositive:
        return term.precision > 0
    grows = term.precision.is_negative or any((way * _parts(term.tilt)[0]).is_nonnegative for way in ends)
    if term.sigmoids or not grows:
        raise NoClosedForm
    raise DivergenceError(f"The expectation of {f} diverges: it grows as fast as the normal density falls.")


def _terms(f: sp.Expr, z: sp.Symbol) -> dict[Term, sp.Expr]:
    f = f.replace(
        lambda node: node.func in EXPONENTIALS and z in node.free_symbols,
        lambda node: EXPONENTIALS[node.func](node.args[0]),
    )
    weights: dict[Term, sp.Expr] = defaultdict(lambda: sp.S.Zero)
    for product in sp.Add.make_args(multiply_out(f, z)):
        weight, varying = split_constant(product, z)
        degree, exponent, sigmoids = 0, -(z**2) / 2, []
        for factor in sp.Mul.make_args(varying) if varying != 1 else ():
            base, power = factor.as_base_exp()
            counts = power.is_Integer and 0 < power <= MAX_DEGREE
            if base == z and counts:
                degree += int(power)
            elif base.func in SIGMOIDS and counts and not may_be_complex(base.args[0]):
                shift, slope = coefficients(base.args[0], z, 1)
                sigmoids += [Sigmoid(base.func, slope, shift)] * int(power)
            elif base.is_positive and not base.has(z):
                exponent += power * sp.log(base)
            else:
                raise NoClosedForm
        offset, tilt, curvature = map(factored, coefficients(exponent, z, 2))
        if curvature.has(J) or len(sigmoids) > 4:
            raise NoClosedForm
        weights[Term(degree, factored(-2 * curvature), tilt, offset, tuple(sigmoids))] += weight
    return {term: weight for term, weight in weights.items() if is_undefined(weight) or tidy(weight) != 0}


@lru_cache(maxsize=4096)
def _integral(term: Term, low: sp.Expr, high: sp.Expr) -> sp.Expr:
    if term.degree == 0:
        return _with_sigmoids(term, low, high) if term.sigmoids else _mass(term, low, high)
    # Stein's identity for the Gaussian factor G: precision·z·G = tilt·G - G′, then by parts.
    lower = replace(term, degree=term.degree - 1)
    total = lower.at(low) - lower.at(high)
    if term.tilt != 0:
        total += term.tilt * _integral(lower, low, high)
    if lower.degree:
        total += lower.degree * _integral(replace(term, degree=term.degree - 2), low, high)
    for index, sigmoid in enumerate(term.sigmoids):
        _, height, rate = SIGMOIDS[sigmoid.function]
        a, b = rate * sigmoid.slope, rate * sigmoid.shift
        derivative = Term(
            lower.degree,
            factored(term.precision + a**2),
            factored(term.tilt - a * b),
            factored(term.offset - b**2 / 2),
            term.sigmoids[:index] + term.sigmoids[index + 1 :],
        )
        total += height * a * sp.sqrt(2 / sp.pi) * _integral(derivative, low, high)
    return multiply_out(total) / term.precision


def _peak(term: Term) -> sp.Expr:
    return factored(term.offset + term.tilt**2 / (2 * term.precision))


def _whole(term: Term) -> sp.Expr:
    return _exp(_peak(term)) / sp.sqrt(term.precision)


def _score(term: Term, point: sp.Expr) -> sp.Expr:
    """How many standard deviations the point lies above the centre of the Gaussian factor."""
    return factored(term.precision * point - term.tilt) / sp.sqrt(term.precision)


def _mass(term: Term, low: sp.Expr, high: sp.Expr) -> sp.Expr:
    if low == -sp.oo:
        return _whole(term) if high == sp.oo else _tail(term, high, -1)
    if high == sp.oo:
        return _tail(term, low, 1)
    start, end = _score(term, low), _score(term, high)
    if start.is_nonpositive and end.is_nonnegative:
        return _whole(term) * (sp.erf(end / sp.sqrt(2)) - sp.erf(start / sp.sqrt(2))) / 2
    # Of the two differences of tails, the one of the smaller tails does not cancel.
    upper, lower = _tail(term, low, 1) - _tail(term, high, 1), _tail(term, high, -1) - _tail(term, low, -1)
    if term.tilt.has(J) or may_be_complex(term.tilt) or term.offset.has(J):
        return lower if (low + high).is_negative else upper
    middle = factored(term.precision * (low + high) - 2 * term.tilt)
    side = sp.Mul(*(factor for factor in sp.Mul.make_args(middle) if not factor.is_positive))
    return sp.Piecewise((upper, side > 0), (lower, True))


def _tail(term: Term, point: sp.Expr, way: int) -> sp.Expr:
    """The integral from the point to way·∞."""
    score = way * _score(term, point)
    if score == 0:
        return _whole(term) / 2
    edge = _exp(term.exponent(point)) / (2 * sp.sqrt(term.precision))
    if score.has(J):
        if may_be_complex(score):
            raise NoClosedForm
        real, imaginary = _parts(score)
        if real.is_negative:
            return _whole(term) - _tail(term, point, -way)  # erfcx would overflow.
        # Conjugate terms share one erfcx, so that they add up.
        flip = -1 if imaginary.could_extract_minus_sign() else 1
        value = erfcx((real + sp.I * flip * imaginary) / sp.sqrt(2))
        even = sp.exp(-(imaginary**2) / 2) if real == 0 else sp.re(value, evaluate=False)
        return edge * (even + flip * J * sp.im(value, evaluate=False))
    scaled, plain = edge * erfcx(score / sp.sqrt(2)), _whole(term) * normal_cdf(-score)
    if may_be_complex(score):
        return scaled
    # exp(peak) overflows where the tail underflows, and erfcx overflows on the other side.
    if score.is_nonpositive or term.tilt == 0 or _peak(term).is_nonpositive or term.offset.has(J):
        return plain
    if score.is_nonnegative or term.exponent(point) == 0:
        return scaled
    return sp.Piecewise((scaled, score > 0), (plain, True))


def _with_sigmoids(term: Term, low: sp.Expr, high: sp.Expr) -> sp.Expr:
    """A sigmoid is the probability of a half-line, so these are Gaussian orthant probabilities."""
    if may_be_complex(term.tilt):
        raise NoClosedForm
    centre, precision = term.tilt / term.precision, term.precision
    ends = [end for end in (low, high) if end not in (sp.oo, -sp.oo)]
    levels, heights, rates = zip(*(SIGMOIDS[sigmoid.function] for sigmoid in term.sigmoids), strict=True)
    slopes = [rate * sigmoid.slope for rate, sigmoid in zip(rates, term.sigmoids, strict=True)]
    if not ends and len(slopes) == 1:
        ((function, slope, shift),) = term.sigmoids
        spread = sp.sqrt(factored(1 + slopes[0] ** 2 / precision))
        if not centre.has(J):
            return _whole(term) * function(factored(slope * centre + shift) / spread)
        real, imaginary = map(factored, _parts(slope * centre + shift))
        if real == 0:
            # erf(i·y) = -i·exp(y²)·Im erfcx(i·y), which is odd in y.
            flip = -1 if imaginary.could_extract_minus_sign() else 1
            y = flip * rates[0] * imaginary / (sp.sqrt(2) * spread)
            odd = -flip * J * sp.exp(y**2) * sp.im(erfcx(sp.I * y), evaluate=False)
            return _whole(term) * (levels[0] + heights[0] * odd)
    if centre.has(J):
        raise NoClosedForm
    offsets = [sigmoid.slope * centre + sigmoid.shift for sigmoid in term.sigmoids]
    offsets += [end - centre for end in ends]
    if len(offsets) > 3 or len(ends) == 2 or any(factored(offset) != 0 for offset in offsets):
        raise NoClosedForm  # Owen's T function, or worse.
    # Centred: odd products of erf vanish, and a pair gives (2/π)·asin(correlation), here as a stable atan.
    tangents = {
        (i, j): slopes[i]
        * slopes[j]
        / sp.sqrt(factored(precision * (precision + slopes[i] ** 2 + slopes[j] ** 2)))
        for i, j in combinations(range(len(slopes)), 2)
    }
    if ends:
        # The half-line is one more sigmoid, of infinite slope.
        tangents |= {(i, len(slopes)): slope / sp.sqrt(precision) for i, slope in enumerate(slopes)}
        levels, heights = (*levels, sp.S.Half), (*heights, sp.S.Half if high == sp.oo else -sp.S.Half)
    total = sp.Mul(*levels)
    for (i, j), tangent in tangents.items():
        others = sp.Mul(*(level for k, level in enumerate(levels) if k not in (i, j)))
        total += others * heights[i] * heights[j] * 2 / sp.pi * sp.atan(tangent)
    return _whole(term) * total


def _parts(expression: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
    """x and y in x + J·y, for a polynomial in J."""
    parts = [sp.S.Zero, sp.S.Zero]
    for term in sp.Add.make_args(multiply_out(expression, J)):
        constant, unit = split_constant(term, J)
        base, power = (J, 0) if unit == 1 else unit.as_base_exp()
        if base != J:
            raise NoClosedForm
        parts[int(power) % 2] += (-1) ** (int(power) // 2) * constant
    return parts[0], parts[1]


def _exp(exponent: sp.Expr) -> sp.Expr:
    real, angle = map(factored, _parts(exponent))
    return sp.exp(real) * (sp.cos(angle) + J * sp.sin(angle))
