"""The values of a parameter between which the number of roots stays the same."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import sympy as sp
from flint import ctx, fmpq, fmpq_poly

from resolvent.derive.backends.balls.counting import Fractions, auxiliaries
from resolvent.derive.backends.balls.ideals import TooLarge, substitute
from resolvent.derive.backends.balls.isolating import complex_roots
from resolvent.derive.kernel.stages import Assignment, Kernel, System
from resolvent.derive.language.model import Point
from resolvent.derive.language.points import admits
from resolvent.derive.language.substitution import settle

MAX_LINE_DEGREE = 24


def between_critical_values(kernel: Kernel, position: int, bases: Sequence[Point]) -> Iterator[Point]:
    """Points on the lines through `bases` along each parameter, one in each stretch with a constant count.

    For one real unknown and a rational equation, the number of roots in the domain changes only where
    roots meet, leave for infinity, or cross an end or a pole.
    """
    system = kernel.stages[position]
    assert isinstance(system, System)
    if len(system.unknowns) > 1 or system.unknowns[0].domain.is_complex or auxiliaries(system) != ():
        return
    if any(isinstance(stage, Assignment) and stage.is_link for stage in kernel.stages[:position]):
        return
    unknown = system.unknowns[0]
    formulas = {s.symbol: s.value for s in reversed(kernel.stages[:position]) if isinstance(s, Assignment)}
    ends = [unknown.symbol - e for e in (unknown.domain.low, unknown.domain.high) if not e.is_infinite]
    expressions = sp.Tuple(system.equations[0].residual, *ends)
    for symbol, formula in formulas.items():
        expressions = expressions.xreplace({symbol: formula})
    for base in bases:
        exact = {p.symbol: sp.S(base.get(p.name, p.default)) for p in kernel.parameters}
        for parameter in kernel.parameters:
            if parameter.domain.kind != "real" or not expressions.has(parameter.symbol):
                continue
            others = {s: value for s, value in exact.items() if s != parameter.symbol}
            line = [settle(expression, others) for expression in expressions]
            limits = [settle(end, others) for end in (parameter.domain.low, parameter.domain.high)]
            for value in _stretches(line, unknown.symbol, parameter.symbol, limits):
                point = {s.name: v for s, v in exact.items()} | {parameter.name: value}
                if admits(kernel.parameters, point):
                    yield point


def _close_rational(node: sp.Expr) -> tuple[fmpq, fmpq]:
    if not (node.is_number and node.is_real):
        raise TooLarge
    close = sp.Rational(node.evalf(30))
    return fmpq(close.p, close.q), fmpq(0)


def _stretches(
    line: Sequence[sp.Expr], x: sp.Symbol, p: sp.Symbol, limits: Sequence[sp.Expr]
) -> list[sp.Expr]:
    fractions = Fractions((x, p), _close_rational)
    try:
        numerator, *ends = (fractions(expression)[0] for expression in line)
    except (TooLarge, ZeroDivisionError):
        return []
    if numerator.degrees()[0] < 1 or numerator.total_degree() > MAX_LINE_DEGREE:
        return []
    numerator /= numerator.gcd(numerator.derivative(0))
    # The resultant with the derivative is the discriminant times the leading coefficient.
    partners = [numerator.derivative(0), *ends, *fractions.denominators]
    critical = [numerator.resultant(other, 0) for other in partners]
    cuts = {sp.Rational(end.evalf(30)) for end in limits if end.is_number and end.is_finite}
    with ctx.workprec(192):
        for polynomial in critical:
            for root, _ in complex_roots(substitute(polynomial, [fmpq_poly([0]), fmpq_poly([0, 1])])):
                if root.imag.is_zero():
                    cuts.add(sp.Rational(root.real.mid().str(45, radius=False)))
    edges = sorted(cuts)
    if not edges:
        return []
    edges = [edges[0] - 2 * max(1, abs(edges[0])), *edges, edges[-1] + 2 * max(1, abs(edges[-1]))]
    return [_short_decimal(a, b) for a, b in pairwise(edges) if b - a > (abs(a) + abs(b)) / 10**28]


def _short_decimal(a: sp.Rational, b: sp.Rational) -> sp.Rational:
    middle = (a + b) / 2
    rounded = (sp.Rational(str(sp.Float(middle, digits))) for digits in range(1, 40))
    return next((value for value in rounded if abs(value - middle) < (b - a) / 4), middle)
