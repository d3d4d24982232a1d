"""Multiplying out, and the tidy form in which closed results are given."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

import sympy as sp

from resolvent.derive.language.functions import Primitive, expm1

MAX_TERMS = 2000


class NoClosedForm(Exception):
    """The rules do not reach this integrand, so it is left to quadrature."""


def multiply_out(expression: sp.Expr, variable: sp.Symbol | None = None) -> sp.Expr:
    """Distribute products over sums, but not inside functions, nor in parts free of `variable`."""
    if variable is not None and not expression.has(variable):
        return expression
    if expression.is_Add:
        return sp.Add(*(multiply_out(term, variable) for term in expression.args))
    if expression.is_Mul:
        factors = [multiply_out(factor, variable) for factor in expression.args]
    elif expression.is_Pow and expression.base.is_Add and expression.exp.is_Integer and expression.exp > 0:
        if expression.exp > MAX_TERMS:
            raise NoClosedForm
        factors = [multiply_out(expression.base, variable)] * int(expression.exp)
    else:
        return expression
    product = [sp.S.One]
    for factor in factors:
        terms = sp.Add.make_args(factor) if variable is None or factor.has(variable) else (factor,)
        if len(terms) * len(product) > MAX_TERMS:
            raise NoClosedForm
        product = [left * right for left in product for right in terms]
        if len(terms) > 1:
            product = list(sp.Add.make_args(sp.Add(*product)))
    return sp.Add(*product)


def coefficients(expression: sp.Expr, variable: sp.Symbol, degree: int) -> list[sp.Expr]:
    """The coefficients of a polynomial of at most this degree, constant first."""
    found = [sp.S.Zero] * (degree + 1)
    for term in sp.Add.make_args(multiply_out(expression, variable)):
        constant, power = split_constant(term, variable)
        base, exponent = (variable, sp.S.Zero) if power == 1 else power.as_base_exp()
        if base != variable or not exponent.is_Integer or not 0 <= exponent <= degree:
            raise NoClosedForm
        found[int(exponent)] += constant
    return found


def split_constant(term: sp.Expr, *variables: sp.Symbol) -> tuple[sp.Expr, sp.Expr]:
    """The factors free of the variables, and the others."""
    varying, constant = sp.sift(
        sp.Mul.make_args(term), lambda factor: not factor.free_symbols.isdisjoint(variables), binary=True
    )
    return sp.Mul(*constant), sp.Mul(*varying)


def may_be_complex(expression: sp.Expr) -> bool:
    """A symbol with no assumptions counts as real, as the free names of a one-liner do."""
    if expression.is_real:
        return False
    return bool(expression.has(sp.I)) or any(x.is_complex and not x.is_real for x in expression.free_symbols)


def is_undefined(expression: sp.Expr) -> bool:
    return bool(expression.has(sp.nan, sp.zoo, sp.oo, -sp.oo))


@lru_cache(maxsize=8192)
def factored(expression: sp.Expr) -> sp.Expr:
    """Factor as a rational function, leaving functions and radicals exactly as they are."""
    masks: dict[sp.Expr, sp.Symbol] = {}

    def mask(node: sp.Expr) -> sp.Expr:
        if node.is_Atom:
            return node
        if node.is_Add or node.is_Mul or (node.is_Pow and node.exp.is_Integer):
            return node.func(*map(mask, node.args))
        return masks.setdefault(node, sp.Symbol(f"#{len(masks)}"))

    if not expression.has(sp.Add):
        return expression
    result = sp.factor(mask(expression)).xreplace({symbol: node for node, symbol in masks.items()})
    return sp.Mul(*result.args) if result.is_Mul else result


def at_zeros(expression: sp.Expr) -> sp.Expr:
    """Evaluate expm1(0), sigmoid(0) and their like, which SymPy leaves as they are."""
    zeros = [node for node in expression.atoms(Primitive) if node.args[0] == 0]
    return expression.xreplace({node: node.definition() for node in zeros})


def tidy(expression: sp.Expr) -> sp.Expr:
    """A sum of distinct products of radicals and functions, each with a factored rational coefficient."""
    groups: dict[sp.Expr, list[sp.Expr]] = defaultdict(list)
    for term in sp.Add.make_args(multiply_out(at_zeros(expression))):
        rational, other, exponent = [], [], sp.S.Zero
        for factor in sp.Mul.make_args(term):
            base, power = factor.as_base_exp()
            if isinstance(factor, sp.exp):
                exponent += factor.exp
            elif power.is_Rational and power.q == 2:
                other.append(sp.sqrt(base))
                rational.append(base ** (power - sp.S.Half))
            elif power.is_Integer and (base.is_Atom or base.is_Add):
                rational.append(factor)
            else:
                other.append(factor)
        groups[sp.Mul(*other) * sp.exp(factored(exponent))].append(sp.Mul(*rational))
    terms = [_merge_radicals(factored(sp.Add(*parts)), key) for key, parts in groups.items()]
    return sp.Add(*_with_expm1(sp.Add.make_args(sp.Add(*terms))))


def _merge_radicals(coefficient: sp.Expr, key: sp.Expr) -> sp.Expr:
    """The product, with √(1 - a)/(a - 1) as -1/√(1 - a)."""
    radicands = {factor.base for factor in sp.Mul.make_args(key) if factor.is_Pow}
    factors = []
    for factor in sp.Mul.make_args(coefficient):
        base, power = factor.as_base_exp()
        factors += [(-1) ** power, (-base) ** power] if base.is_Add and -base in radicands else [factor]
    return sp.Mul(*factors, key)


def _with_expm1(terms: Sequence[sp.Expr]) -> list[sp.Expr]:
    """Σ cₖ·exp(xₖ) - Σ cₖ = Σ cₖ·expm1(xₖ), where the xₖ can be small."""
    constants, exponentials = [], []
    for term in terms:
        found = [factor for factor in sp.Mul.make_args(term) if isinstance(factor, sp.exp)]
        if len(found) == 1:
            exponentials.append((term / found[0], found[0].exp))
        else:
            constants.append(term)
    if not exponentials or sp.Add(*constants, *(weight for weight, _ in exponentials)) != 0:
        return list(terms)
    if constants:
        return [weight * expm1(x) for weight, x in exponentials]
    if len(exponentials) == 2:
        # The larger exponential comes out, so that nothing overflows before the result does.
        for (weight, x), (_, y) in (exponentials, exponentials[::-1]):
            if (gap := factored(y - x)).is_nonpositive:
                return [-weight * sp.exp(x) * expm1(gap)]
    return list(terms)


def defined_where(value: sp.Expr, condition: sp.Basic) -> sp.Expr:
    if condition.has(sp.Piecewise) and (cases := sp.piecewise_fold(condition)).is_Piecewise:
        # SymPy's own rewriting fails on a case that holds no symbol, such as the sign of a trace.
        condition = sp.false
        for holds, case in reversed(cases.args):
            condition = sp.ITE(case, holds, condition)
    return sp.Piecewise((value, condition), (sp.nan, True))


def with_sech(f: sp.Expr) -> sp.Expr:
    """c - c·tanh² = c·sech². SymPy writes tanh′ the first way, which cancels in the tails."""

    def rewrite(total: sp.Add) -> sp.Expr:
        for term in total.args:
            for factor in sp.Mul.make_args(term):
                base, power = factor.as_base_exp()
                if isinstance(base, sp.tanh) and power == 2 and -term / factor in total.args:
                    rest = total - term + term / factor
                    return (rewrite(rest) if rest.is_Add else rest) - term / factor * sp.sech(*base.args) ** 2
        return total

    return f.replace(lambda node: node.is_Add, rewrite) if f.has(sp.tanh) else f
