"""Piecewise products of polynomials, exponentials and sines under a density of the same kind."""

import sympy as sp

from resolvent.derive.calculus.expectations.cases import Case, by_cases
from resolvent.derive.calculus.expectations.kinks import pieces
from resolvent.derive.language.errors import DivergenceError
from resolvent.derive.language.forms import (
    NoClosedForm,
    coefficients,
    may_be_complex,
    multiply_out,
    split_constant,
    tidy,
)
from resolvent.derive.language.functions import expm1
from resolvent.derive.language.laws import Law

MAX_DEGREE = 40


def interval_mean(f: sp.Expr, x: sp.Symbol, law: Law) -> sp.Expr:
    """E f(x). Raises NoClosedForm if f is of another kind."""

    def mean(problem: sp.Basic, case: Case) -> sp.Expr:
        f, density, low, high = problem.args
        if high is not sp.oo and case.vanishes(high - low):
            return f.xreplace({x: low})
        constant, weight = split_constant(density, x)
        parts = (_integral(smooth, x, a, b, case) for a, b, smooth in pieces(f * weight, x, case, low, high))
        return tidy(sp.Add(*parts) * constant)

    if may_be_complex(f):
        raise NoClosedForm
    return by_cases(mean, sp.Tuple(f, law.density(x), *law.support))


def _integral(f: sp.Expr, x: sp.Symbol, low: sp.Expr, high: sp.Expr, case: Case) -> sp.Expr:
    f = f.replace(expm1, lambda y: sp.exp(y) - 1)
    f = f.replace(lambda g: isinstance(g, sp.sinh | sp.cosh) and g.has(x), lambda g: g.rewrite(sp.exp))
    total, terms = sp.S.Zero, sp.Add.make_args(multiply_out(f, x))
    # All come first, since a term with no closed form may cancel one that diverges.
    primitives = [_primitive(split_constant(term, x)[1], x, case) for term in terms]
    for term, primitive in zip(terms, primitives, strict=True):
        constant, varying = split_constant(term, x)
        for end, sign in ((high, 1), (low, -1)):
            if end.is_finite is not False:
                total += sign * constant * primitive.xreplace({x: end})
            elif sign * case.sign(_rate(varying, x)) >= 0 and not case.vanishes(constant):
                raise DivergenceError(
                    f"The expectation diverges: {term} does not vanish as {x} tends to {end}."
                )
    return total


def _rate(term: sp.Expr, x: sp.Symbol) -> sp.Expr:
    """The a of a product with exp(a·x)."""
    return coefficients(sp.Add(*(g.exp for g in sp.Mul.make_args(term) if isinstance(g, sp.exp))), x, 1)[1]


def _primitive(term: sp.Expr, x: sp.Symbol, case: Case) -> sp.Expr:
    """∫ xⁿ·g for g = exp(a·x + c)·sin(b·x + d), by parts. Such a g solves g″ = 2a·g′ - (a² + b²)·g."""
    kinds = sp.sift(sp.Mul.make_args(term), lambda g: sp.sin if isinstance(g, sp.cos) else g.func)
    exponentials, waves = kinds.pop(sp.exp, []), kinds.pop(sp.sin, [])
    if len(waves) > 1:
        raise NoClosedForm
    power = sp.Mul(*(factor for factors in kinds.values() for factor in factors))
    degree = coefficients(power, x, MAX_DEGREE).index(1)
    a = _rate(term, x)
    b = coefficients(waves[0].args[0], x, 1)[1] if waves else sp.S.Zero
    g = sp.Mul(*exponentials, *waves)
    if case.vanishes(a) and case.vanishes(b):
        return g.xreplace({x: sp.S.Zero}) * x * power / (degree + 1)
    total = sp.S.Zero
    for _ in range(degree + 1):
        g = multiply_out((2 * a * g - g.diff(x)) / (a**2 + b**2))
        total += power * g
        power = -power.diff(x)
    return total
