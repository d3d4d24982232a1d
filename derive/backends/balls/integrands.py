"""Forms of an integrand whose enclosures stay tight on wide balls."""

from functools import cache
from math import prod

import sympy as sp

from resolvent.derive.backends.balls.enclosures import Centred, Midpoint
from resolvent.derive.language import records
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.functions import log1p, log_cosh, log_normal_cdf, normal_cdf, sigmoid, softplus

KINKS = (*records.KINKED, sp.core.relational.Relational)
# The mean value theorem needs a continuous function, and its derivative.
_NOT_CENTRED = (sp.Piecewise, Centred, *records.ANGLES)
_SINGULAR = (*records.having(lambda r: r.has_poles), *records.RECIPROCALS, *records.ANGLES)
_EVEN = (sp.Abs, sp.cos, sp.cosh, sp.sech, log_cosh)
_ODD = (sp.sign, sp.sin, sp.sinh, sp.tanh, sp.atan, sp.asinh, sp.erf)


def _logarithm(value: sp.Expr) -> sp.Expr | None:
    """The logarithm of a positive function that spans many orders of magnitude, if its form is known."""
    scale, rest = sp.factor_terms(value).as_coeff_Mul() if value.is_Add else value.as_coeff_Mul()
    if rest.is_Add and scale < 0:
        scale, rest = -scale, -rest
    sign, function = (rest - 1).as_coeff_Mul() if rest.is_Add else (None, rest)
    if not (scale > 0 and isinstance(function, records.SMOOTH) and function.args[0].is_extended_real):
        return None
    x = function.args[0]
    forms = {
        (1, sp.exp): softplus(x),
        (None, sigmoid): -softplus(-x),
        (-1, sigmoid): -softplus(x),
        (None, sp.cosh): log_cosh(x),
        (None, sp.sech): -log_cosh(x),
        (1, sp.tanh): sp.log(2) - softplus(-2 * x),
        (-1, sp.tanh): sp.log(2) - softplus(2 * x),
        (None, normal_cdf): log_normal_cdf(x),
        (-1, normal_cdf): log_normal_cdf(-x),
        (None, sp.erfc): sp.log(2) + log_normal_cdf(-sp.sqrt(2) * x),
        (1, sp.erf): sp.log(2) + log_normal_cdf(sp.sqrt(2) * x),
        (-1, sp.erf): sp.log(2) + log_normal_cdf(-sp.sqrt(2) * x),
    }
    form = forms.get((sign, type(function)))
    return None if form is None else sp.log(scale) + form


def centre_kinks(integrand: sp.Expr, variable: sp.Symbol) -> sp.Expr:
    """Second-order enclosures for the arguments of kinks, whose sign is otherwise lost near a double root."""
    masks = {inner: sp.Dummy(real=inner.is_real) for inner in integrand.atoms(Expectation)}

    def centred(g: sp.Expr) -> sp.Expr:
        if variable not in g.free_symbols or g.has(*_NOT_CENTRED, *masks.values()):
            return g
        x = sp.Dummy(real=True)
        slope = g.xreplace({variable: x}).diff(x).xreplace({x: variable})
        if variable not in slope.free_symbols or slope.has(sp.Derivative, sp.Subs):
            return g
        return Centred(g, g.xreplace({variable: Midpoint(variable)}), slope, variable)

    def rebuild(kink: sp.Basic) -> sp.Basic:
        arguments = tuple(map(centred, kink.args))
        return kink if arguments == kink.args else kink.func(*arguments, evaluate=False)

    rebuilt = integrand.xreplace(masks).replace(lambda node: isinstance(node, KINKS), rebuild)
    return rebuilt.xreplace({mask: inner for inner, mask in masks.items()})


def _half_angle(total: sp.Add) -> sp.Expr:
    """1 - cos x = 2 sin²(x/2). Arb's cosine is as wide as x, which swamps the difference beside 0."""
    constant, rest = total.as_coeff_Add()
    wave = -rest / constant if constant else None
    if isinstance(wave, sp.cos):
        return 2 * constant * sp.sin(wave.args[0] / 2) ** 2
    return -2 * constant * sp.sinh(wave.args[0] / 2) ** 2 if isinstance(wave, sp.cosh) else total


def stable(integrand: sp.Expr) -> sp.Expr:
    """One ball cannot hold e^x over a wide range and exclude 0, so keep such values out of log and 1/·."""

    def rewrite(node: sp.Expr) -> sp.Expr:
        if not node.is_Pow:
            logarithm = _logarithm(node.args[0] + (1 if isinstance(node, log1p) else 0))
            return node if logarithm is None else logarithm
        if isinstance(node.base, sp.cosh) and node.exp.is_Integer:
            return sp.sech(node.base.args[0]) ** -node.exp
        logarithm = _logarithm(node.base)
        return node if logarithm is None else sp.exp(node.exp * logarithm)

    return integrand.replace(lambda node: node.is_Add, _half_angle).replace(
        lambda node: isinstance(node, sp.log | log1p) or (node.is_Pow and node.exp.is_negative), rewrite
    )


def one_exponential(product: sp.Expr, x: sp.Symbol) -> sp.Expr:
    """exp(a·x²)·exp(-x²/2) as exp((a - 1/2)·x²): apart, the factors' enclosures are far too wide."""
    factors = sp.Mul.make_args(product)
    exponents = [factor.exp for factor in factors if isinstance(factor, sp.exp)]
    if len(exponents) < 2:
        return product
    terms = [term for exponent in exponents for term in sp.Add.make_args(exponent)]
    squares = sp.Add(*(term / x**2 for term in terms if x not in (term / x**2).free_symbols))
    others = sp.Add(*(term for term in terms if x in (term / x**2).free_symbols))
    return sp.Mul(*(f for f in factors if not isinstance(f, sp.exp))) * sp.exp(squares * x**2 + others)


def is_even(mean: Expectation) -> bool:
    """Whether its law is symmetric about 0 and, by its form, its integrand is the same at -x as at x."""

    @cache
    def parity(node: sp.Basic, flipped: frozenset[sp.Basic]) -> int:
        """1 if even, -1 if odd, and otherwise 0."""
        if not node.args:
            return -1 if node in flipped else 1
        if isinstance(node, Expectation):
            if flipped.isdisjoint(node.free_symbols):
                return 1
            is_symmetric = node.law.centre == 0 and flipped.isdisjoint(node.law.free_symbols)
            return parity(node.integrand, flipped.union(node.variables)) if is_symmetric else 0
        signs = [parity(part, flipped) for part in node.args]
        if node.is_Mul or 0 in signs or -1 not in signs:
            return prod(signs)
        if node.is_Add:
            return 0 if 1 in signs else -1
        if node.is_Pow:
            return (-1 if node.exp % 2 else 1) if node.exp.is_Integer else 0
        return 1 if isinstance(node, _EVEN) else -1 if isinstance(node, _ODD) else 0

    return mean.law.centre == 0 and parity(mean.integrand, frozenset(mean.variables)) == 1


def is_regular(integrand: sp.Expr, variable: sp.Symbol) -> bool:
    """Whether the integrand is finite for every real value of the variable, by its form alone."""

    def may_be_singular(node: sp.Basic) -> bool:
        if node.is_Pow:
            return not (node.exp.is_positive or node.base.is_zero is False)
        if isinstance(node, sp.log):
            return node.args[0].is_zero is not False
        return isinstance(node, (*_SINGULAR, Expectation))

    nodes = sp.preorder_traversal(integrand)
    return not any(variable in node.free_symbols and may_be_singular(node) for node in nodes)
