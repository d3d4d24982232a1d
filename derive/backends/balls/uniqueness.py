"""What can be said about the number of roots for all values of the parameters."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise

import sympy as sp
from flint import ctx, fmpq, fmpq_poly

from resolvent.derive.backends.balls.counting import Fractions, auxiliaries
from resolvent.derive.backends.balls.elasticity import contracts
from resolvent.derive.backends.balls.ideals import TooLarge, substitute
from resolvent.derive.backends.balls.isolating import complex_roots
from resolvent.derive.backends.balls.newton import is_costly
from resolvent.derive.kernel.stages import Assignment, Kernel, System
from resolvent.derive.language import records
from resolvent.derive.language.model import Point
from resolvent.derive.language.points import admits
from resolvent.derive.language.substitution import settle

MAX_OPERATIONS = 80
MAX_SYMBOLIC_DEGREE = 8
MAX_LINE_DEGREE = 24


@lru_cache(maxsize=256)
def proof_of_uniqueness(system: System) -> str | None:
    """Why there is at most one root in the domain, whatever the parameters; None if no cheap rule applies.

    It uses only the signs that the symbols carry.
    """
    return _of_one_equation(system) or ("contraction in log variables" if contracts(system) else None)


def needs_search(system: System) -> bool:
    """Whether only the domains pick the root, and it is not proved that they hold at most one."""
    is_picked = system.has_start or system.spectral is not None or system.regulated is not None
    return not is_picked and proof_of_uniqueness(system) is None


def _of_one_equation(system: System) -> str | None:
    unknown, residual = system.unknowns[0], system.equations[0].residual
    if len(system.unknowns) > 1 or unknown.domain.is_complex or is_costly(system):
        return None
    x, domain = unknown.symbol, unknown.domain
    if sp.count_ops(residual) > MAX_OPERATIONS or not all(s.is_real for s in residual.free_symbols):
        return None
    if any(abs(p.exp) > MAX_SYMBOLIC_DEGREE for p in residual.atoms(sp.Pow) if p.exp.is_Rational):
        return None
    positive = domain.low.is_positive or (domain.low.is_nonnegative and not domain.low_closed)
    if auxiliaries(system) == () and positive and _one_change_of_sign(residual, x):
        return "Descartes' rule of signs"
    if _is_smooth(residual, x):
        # 1 - tanh² is positive, which SymPy sees only in this form.
        slope = residual.diff(x).replace(
            lambda node: node.is_Pow and isinstance(node.base, sp.tanh) and node.exp == 2,
            lambda node: 1 - sp.Dummy(positive=True) if node.base.args[0].is_real else node,
        )
        if slope.is_positive or slope.is_negative:
            return "monotonicity of the equation"
    return None


def _one_change_of_sign(residual: sp.Expr, x: sp.Symbol) -> bool:
    """Whether the numerator's coefficients, whatever the undecided ones are, change sign at most once."""
    numerator = sp.Poly(sp.fraction(sp.together(residual))[0], x, domain=sp.EX)
    coefficients = [c for c in numerator.all_coeffs() if c != 0]
    if not all(c.is_real for c in coefficients) or not any(c.is_nonzero for c in coefficients):
        return False
    return any(
        all((sign * c).is_nonnegative for c in coefficients[:k])
        and all((sign * c).is_nonpositive for c in coefficients[k + 1 :])
        for k in range(len(coefficients))
        for sign in (1, -1)
    )


def _is_smooth(node: sp.Expr, x: sp.Symbol) -> bool:
    """Real and differentiable wherever x may be: no pole, jump or cut, across which a slope says nothing."""
    if node == x or not node.has(x):
        return bool(node.is_real)
    if node.is_Pow:
        regular = node.base.is_positive or (node.exp.is_Integer and node.exp > 0)
    elif isinstance(node, sp.log):
        regular = node.args[0].is_positive
    else:
        regular = isinstance(node, (sp.Add, sp.Mul, *records.SMOOTH))
    return bool(regular) and all(_is_smooth(arg, x) for arg in node.args)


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
