"""Every root of an algebraic system in its domains, by elimination and certified isolation."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations, compress, zip_longest
from math import comb, prod

import sympy as sp
from flint import acb, acb_poly, arb, ctx, fmpq, fmpq_mat, fmpq_mpoly, fmpq_mpoly_ctx, fmpq_poly

from resolvent.derive.backends.balls.ideals import (
    MAX_DEGREE,
    InfinitelyMany,
    TooLarge,
    Zeros,
    common_zeros,
    squarefree,
    substitute,
)
from resolvent.derive.backends.balls.isolating import complex_roots
from resolvent.derive.backends.balls.newton import Residual, Root, Vector, power, size
from resolvent.derive.backends.balls.problem import Problem
from resolvent.derive.kernel.stages import System

EXACTLY = "counted exactly"
NEARLY = "counted exactly after rounding irrational coefficients to close rationals"
MAX_TERMS = 5000
MAX_ISOLATION_BITS = 2**16
MAX_COEFFICIENT_BITS = 20_000

Fraction = tuple[fmpq_mpoly, fmpq_mpoly]


@lru_cache(maxsize=256)
def auxiliaries(system: System) -> tuple[sp.Expr, ...] | None:
    """The radicals, maxima and minima that need an unknown of their own. None if that would not do."""
    unknowns = set(system.symbols)
    found: dict[sp.Expr, None] = {}

    def visit(node: sp.Expr) -> bool:
        if node.is_Atom or not node.free_symbols & unknowns:
            return True
        if node.is_Pow and node.exp.is_Rational:
            if node.exp.q > 1:
                found[_radical(node)] = None
            return visit(node.base)
        if not system.is_complex and isinstance(node, sp.Abs | sp.Max | sp.Min):
            found[node] = None
        elif not (node.is_Add or node.is_Mul):
            return False
        return all(map(visit, node.args))

    return tuple(found) if all(map(visit, system.residuals)) else None


def _radical(node: sp.Pow) -> sp.Expr:
    return sp.Pow(node.base, sp.Rational(1, node.exp.q), evaluate=False)


def _options(node: sp.Expr) -> tuple[sp.Expr, ...]:
    return (node.args[0], -node.args[0]) if isinstance(node, sp.Abs) else node.args


class Fractions:
    """Turns expressions into quotients of polynomials in `variables`. `leaf` supplies the other parts."""

    def __init__(self, variables: Sequence[sp.Expr], leaf: Callable[[sp.Expr], tuple[fmpq, fmpq]]) -> None:
        self.context = fmpq_mpoly_ctx.get(("x", len(variables)), "degrevlex")
        self.one, self.leaf = self.context.constant(1), leaf
        self.known = {v: (gen, self.one) for v, gen in zip(variables, self.context.gens(), strict=True)}
        self.variables = set(variables)
        # The expressions are undefined where one of these vanishes.
        self.denominators: list[fmpq_mpoly] = []

    def __call__(self, node: sp.Expr) -> Fraction:
        if node not in self.known:
            top, bottom = self._convert(node)
            if not bottom.is_constant():
                common = top.gcd(bottom)
                top, bottom = top / common, bottom / common
            if len(top) + len(bottom) > MAX_TERMS:
                raise TooLarge
            self.known[node] = top, bottom
        return self.known[node]

    def _convert(self, node: sp.Expr) -> Fraction:
        if node.is_Rational:
            return self.one * fmpq(node.p, node.q), self.one
        if node.is_Add or node.is_Mul:
            top, bottom = self(node.args[0])
            for a, b in map(self, node.args[1:]):
                top, bottom = (top * b + a * bottom if node.is_Add else top * a), bottom * b
            return top, bottom
        if node.is_Pow and node.exp.is_Rational:
            base, exponent = node.base if node.exp.q == 1 else _radical(node), node.exp.p
            if abs(exponent) > MAX_DEGREE and base.has(*self.variables):
                raise TooLarge
            if abs(exponent) <= MAX_DEGREE and base.args != node.args:
                top, bottom = self(base)
                dimension = min(max(len(top), len(bottom)) - 1, self.context.nvars())
                if comb(abs(exponent) + dimension, dimension) > MAX_TERMS:
                    raise TooLarge
                if exponent < 0:
                    self.denominators.append(top)
                    top, bottom = bottom, top
                return top ** abs(exponent), bottom ** abs(exponent)
        real, imag = self.leaf(node)
        return self.one * real + (self.known[sp.I][0] * imag if imag else 0), self.one


class _Coefficients:
    """Gaussian rationals for the parts of the equations that hold no unknown."""

    def __init__(self, f: Residual) -> None:
        self.values, self.rounded = f.values, False

    def __call__(self, node: sp.Expr) -> tuple[fmpq, fmpq]:
        exact = self.values.settle(node)
        parts = (exact, sp.S.Zero) if exact.is_Rational else sp.core.evalf.pure_complex(exact)
        if parts and all(part.is_Rational for part in parts):
            if max(max(abs(part.p), part.q).bit_length() for part in parts) > MAX_COEFFICIENT_BITS:
                raise TooLarge
            return fmpq(parts[0].p, parts[0].q), fmpq(parts[1].p, parts[1].q)
        self.rounded, ball = True, self.values.decide(node)
        if not ball.is_finite():
            raise ZeroDivisionError
        return _rational(ball.real), _rational(ball.imag)


def _rational(value: arb) -> fmpq:
    mantissa, exponent = (arb(0) if value.contains(0) else (+value).mid()).man_exp()
    if abs(exponent) > MAX_COEFFICIENT_BITS:
        raise TooLarge
    return mantissa * fmpq(2) ** int(exponent)


@dataclass(frozen=True)
class _Polynomials:
    """The system with its denominators cleared. `variables` are the unknowns, then the auxiliaries."""

    variables: tuple[sp.Expr, ...]
    equations: list[fmpq_mpoly]
    denominators: list[fmpq_mpoly]
    # For each auxiliary, by its index: its radicand, or its gaps to the values it chooses among.
    arguments: Mapping[int, list[Fraction]]


def _cleared(f: Residual, variables: tuple[sp.Expr, ...], leaf: _Coefficients) -> _Polynomials:
    fractions = Fractions(variables, leaf)
    equations = [fractions(residual)[0] for residual in f.system.residuals]
    arguments = {}
    for index, node in enumerate(variables[f.size :], f.size):
        y = fractions(node)[0]
        if node is sp.I:
            equations.append(y**2 + 1)
        elif node.is_Pow:
            arguments[index] = [(top, bottom)] = [fractions(node.base)]
            equations.append(y**node.exp.q * bottom - top)
        else:
            arguments[index] = [(y * bottom - top, bottom) for top, bottom in map(fractions, _options(node))]
            equations.append(prod(top for top, _ in arguments[index]))
    if any(d.is_zero() for d in fractions.denominators):
        raise ZeroDivisionError
    denominators = [d for d in fractions.denominators if not d.is_constant()]
    return _Polynomials(variables, equations, denominators, arguments)


def _zeros(f: Residual, system: _Polynomials) -> Zeros:
    try:
        return common_zeros(system.equations)
    except InfinitelyMany:
        pass
    # A family of zeros may lie where a denominator vanishes, or on an open end. t·d = 1 removes those.
    context = system.equations[0].context()
    positive = [u.domain.low.is_nonnegative and not u.domain.low_closed for u in f.system.unknowns]
    excluded = list(system.denominators)
    for factor, _ in (pair for equation in system.equations for pair in equation.factor()[1]):
        # Terms of one sign in positive unknowns cannot cancel.
        in_positives = not any(d and not p for d, p in zip_longest(factor.degrees(), positive))
        if in_positives and min(factor.coeffs()) > 0:
            excluded.append(factor)
    for unknown, x in zip(f.system.unknowns, context.gens(), strict=False):
        for end, _, closed in unknown.domain.ends:
            if not closed and (end := f.values.settle(end)).is_Rational:
                excluded.append(x - fmpq(end.p, end.q))
    wider = fmpq_mpoly_ctx.get(("x", context.nvars() + 1), "degrevlex")
    one = context.constant(1)
    factors = prod((p for p, _ in prod(excluded, start=one).factor_squarefree()[1]), start=one)
    *equations, product = (p.project_to_context(wider) for p in (*system.equations, factors))
    zeros = common_zeros([*equations, wider.gens()[-1] * product - 1])
    return Zeros(zeros.polynomial, zeros.coordinates[:-1])


def _is_real(coordinate: fmpq_poly, factor: fmpq_poly, ball: acb) -> bool | None:
    """Whether a coordinate is real, by finding it among the isolated roots of its own polynomial."""
    if not ball.imag.contains(0) or ball.imag.is_zero():
        return bool(ball.imag.is_zero())
    n = factor.degree()
    products = [coordinate.left_shift(k) % factor for k in range(n)]
    own = squarefree(fmpq_mat([[p[k] for k in range(n)] for p in products]).charpoly())
    matches = [root for root, _ in complex_roots(own) if root.overlaps(ball)]
    return bool(matches[0].imag.is_zero()) if len(matches) == 1 else None


def _isolate(
    zeros: Zeros, system: _Polynomials, all_real: bool
) -> list[tuple[Vector, list[fmpq_poly]]] | None:
    """The zeros at which the equations are defined, or None if this precision does not tell them apart."""
    points = []
    gaps = [top for arguments in system.arguments.values() for top, _ in arguments]
    for factor, _ in zeros.polynomial.factor()[1]:
        coordinates = [c % factor for c in zeros.coordinates]
        if any((substitute(d, coordinates) % factor).is_zero() for d in system.denominators):
            continue
        nonzero = [p for p in gaps if not (substitute(p, coordinates) % factor).is_zero()]
        for u, _ in complex_roots(factor):
            if all_real and not u.imag.is_zero():
                continue
            x = [acb_poly(c)(u) for c in coordinates]
            for index, (coordinate, ball) in enumerate(zip(coordinates, x, strict=True)):
                if not ball.is_exact() and ball.rel_accuracy_bits() < 64:
                    return None
                if (real := _is_real(coordinate, factor, ball)) is None:
                    return None
                x[index] = acb(ball.real) if real else ball
            if any(substitute(p, x).contains(0) for p in (*system.denominators, *nonzero)):
                return None
            points.append((x, coordinates))
    if any(all(map(acb.overlaps, a, b)) for (a, _), (b, _) in combinations(points, 2)):
        return None
    return points


def _on_principal_branch(system: _Polynomials, x: Vector) -> bool:
    """Whether each auxiliary has the value of the expression it stands for, and not a conjugate one."""
    if system.variables[-1] is sp.I and not x[-1].imag > 0:
        return False
    for index, arguments in system.arguments.items():
        node, values = system.variables[index], [substitute(a, x) / substitute(b, x) for a, b in arguments]
        if not node.is_Pow:
            if any(gap.real > 0 if isinstance(node, sp.Min) else gap.real < 0 for gap in values):
                return False
        elif not x[index].is_zero():
            radicand = acb(values[0].real) if values[0].imag.contains(0) else values[0]
            if not radicand.root(node.exp.q).overlaps(x[index]):
                return False
    return True


def _candidates(f: Residual, variables: tuple[sp.Expr, ...], leaf: _Coefficients) -> Iterator[Root]:
    """The complex roots of the system with rational coefficients."""
    try:
        system = _cleared(f, variables, leaf)
    except KeyError:  # A coefficient is complex, so i is one more unknown.
        system = _cleared(f, (*variables, sp.I), leaf)
    zeros = _zeros(f, system)
    all_real = all(f.real) and len(system.variables) == f.size and not leaf.rounded
    prec, points = ctx.prec // 2, None
    while points is None:
        if (prec := 2 * prec) > MAX_ISOLATION_BITS:
            raise TooLarge
        with ctx.workprec(prec):
            points = _isolate(zeros, system, all_real)
    # Twice the bits that separate the roots put Newton's method well inside each one's basin.
    with ctx.workprec(2 * prec):
        points = _isolate(zeros, system, all_real) or points
        points = [point for point in points if _on_principal_branch(system, point[0])]
    for x, coordinates in points:
        exact = {
            symbol: sp.Rational(int(c[0].p), int(c[0].q))
            for symbol, c in zip(f.symbols, coordinates, strict=False)
            if c.degree() < 1
        }
        yield Root(x[: f.size], 2 * prec, True, exact)


def _near_domains(f: Residual, x: Vector) -> bool:
    """Whether rounding the coefficients could have moved a root out of the domains to x."""
    for v, (low, high), unknown in zip(x, f.ends, f.system.unknowns, strict=True):
        slack = power(-20) * size(v) + power(-ctx.prec // 2) * max(map(size, x))
        outside = (low is not None and v.real < low - slack) or (high is not None and v.real > high + slack)
        if unknown.domain.is_complex:
            outside = unknown.domain.kind == "upper" and v.imag < -slack
        elif abs(v.imag) > slack:
            outside = True
        if outside:
            return False
    return True


def count_roots(problem: Problem) -> tuple[list[Root], str] | str:
    """The roots in the domains and how they were counted, or why they cannot be. Raises InfinitelyMany."""
    extra = auxiliaries(problem.system)
    if extra is None:
        return "the system is not algebraic"
    f = problem.residual()
    leaf = _Coefficients(f)
    try:
        roots = list(_candidates(f, (*f.symbols, *extra), leaf))
    except TooLarge:
        return "the system is too large to count"
    except ZeroDivisionError:
        return "a coefficient is not finite"
    except InfinitelyMany:
        if extra:
            return "the system cannot be counted with its radicals or kinks removed"
        raise
    if not leaf.rounded:
        real = [r for r in roots if all(b.imag.is_zero() for b in compress(r.balls, f.real))]
        return problem.admitted(real), EXACTLY
    true_roots = []
    for root in roots:
        if _near_domains(f, root.balls):
            # Rounding may have turned a close real pair a ± b into a ± ib.
            x = [acb(v.real + v.imag) if real else v for v, real in zip(root.balls, f.real, strict=True)]
            if (true := problem.root_near(x, max(ctx.prec, min(root.prec, 1024) // 2))) is None:
                return "the count depends on the rounding of irrational coefficients"
            true_roots.append(true)
    return problem.admitted(true_roots), NEARLY
