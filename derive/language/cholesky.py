"""A normal vector as a linear function of independent standard normals."""

from collections.abc import Sequence

import sympy as sp

from resolvent.derive.language.forms import factored


def root(square: sp.Expr, signed: bool = True, clamped: bool = True) -> sp.Expr:
    """The square root of a variance. If it may be `signed`, squares come out whole and it stays smooth."""
    outside, inside = sp.S.One, sp.S.One
    for factor in sp.Mul.make_args(factored(square)):
        base, power = factor.as_base_exp()
        if power.is_Integer and power.is_even:
            outside *= (base if signed else sp.Abs(base)) ** (power / 2)
        elif factor.is_positive:
            outside *= sp.sqrt(factor)
        else:
            inside *= factor
    inside = min(inside, sp.expand(inside, deep=False), key=sp.count_ops)
    # Rounding can push a difference that is exactly 0 below it.
    rounds = clamped and inside.has(sp.Add) and not inside.is_nonnegative and sp.count_ops(inside) > 2
    return outside * sp.sqrt(sp.Max(inside, 0) if rounds else inside)


def cholesky(covariance: sp.Matrix, clamped: bool = True) -> sp.Matrix:
    """A lower triangular L with L·Lᵀ = covariance, which is positive semidefinite and may be singular."""
    size, rest = covariance.rows, sp.Matrix(covariance)
    factor = sp.zeros(size)
    for j in range(size):
        pivot = factored(rest[j, j])
        if pivot.is_zero:
            continue
        factor[j, j] = root(pivot, clamped=clamped)
        for i in range(j + 1, size):
            factor[i, j] = _over(rest[i, j], factor[j, j], pivot)
            for k in range(j + 1, i + 1):
                rest[i, k] -= _over(rest[i, j] * rest[k, j], pivot, pivot)
    return factor


def _over(numerator: sp.Expr, denominator: sp.Expr, pivot: sp.Expr) -> sp.Expr:
    """The ratio, or 0 where the pivot vanishes: a constant is uncorrelated with everything."""
    ratio = factored(factored(numerator) / denominator)
    divisors = [x.base for x in sp.Mul.make_args(ratio) if x.is_Pow and x.exp.is_negative]
    if all(divisor.is_zero is False for divisor in divisors):
        return ratio
    return sp.Piecewise((ratio, pivot > 0), (0, True))


def standardised(
    integrand: sp.Expr, variables: Sequence[sp.Symbol], mean: Sequence[sp.Expr], factor: sp.Matrix
) -> tuple[sp.Expr, list[sp.Symbol]]:
    """The integrand at mean + factor·z, and the standard variables z."""
    fresh = [sp.Dummy("z", real=True) for _ in variables]
    values = sp.Matrix(mean) + factor * sp.Matrix(fresh)
    return substituted(integrand, dict(zip(variables, values, strict=True))), fresh


def substituted(f: sp.Expr, rule: dict[sp.Symbol, sp.Expr]) -> sp.Expr:
    """f at other values of its variables, where it may hold derivatives of undefined functions in them."""

    def at_point(node: sp.Derivative) -> sp.Expr:
        names = {x: sp.Dummy("xi") for x in rule if x in node.free_symbols}
        return sp.Subs(node.xreplace(names), list(names.values()), list(names)) if names else node

    return f.replace(lambda node: isinstance(node, sp.Derivative), at_point).xreplace(rule)
