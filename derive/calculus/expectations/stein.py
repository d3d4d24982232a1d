"""A normal form for Gaussian expectations, in which Stein-type identities cancel term by term."""

from collections.abc import Sequence
from itertools import product

import sympy as sp

from resolvent.derive.calculus.expectations.calculus import reduce_expectations
from resolvent.derive.calculus.expectations.growth import is_jointly_integrable
from resolvent.derive.calculus.expectations.vectors import marginal, projected
from resolvent.derive.language.cholesky import cholesky, standardised, substituted
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.forms import multiply_out, split_constant
from resolvent.derive.language.functions import normal_cdf, sigmoid, softplus, unfold
from resolvent.derive.language.jumps import hidden_jumps
from resolvent.derive.language.laws import Gaussian, Normal, StandardNormal, as_normal


def stein_normal_form(expression: sp.Expr) -> sp.Expr:
    """An equal expression. If it is 0 the expression vanishes; if it is not, nothing follows.

    A rule is used only where every term is known to converge. An undefined function is taken to be smooth,
    with derivatives of at most polynomial growth.
    """
    return multiply_out(expression.replace(lambda node: isinstance(node, Expectation), _normal_form))


def _normal_form(node: Expectation) -> sp.Expr:
    if not isinstance(node.law, Gaussian):
        return reduce_expectations(node)
    variables, f = node.variables, _canonical(unfold(node.integrand))
    if not is_jointly_integrable(f, variables):
        return reduce_expectations(node)
    law = as_normal(node.law, len(variables))
    if isinstance(node.law, StandardNormal):
        # Parity: the law is the same under each reflection.
        images = product(*(((z, z), (z, -z)) for z in variables))
        f = sp.Add(*(_canonical(substituted(f, dict(image))) for image in images)) / 2 ** len(variables)
    total = sp.S.Zero
    for term in sp.Add.make_args(_without_powers(f, variables, law)):
        constant, varying = split_constant(term, *variables)
        total += constant * _irreducible(marginal(varying, node))
    return total


def _irreducible(node: sp.Expr) -> sp.Expr:
    if not isinstance(node, Expectation):
        return node
    if isinstance(node.law, Normal):
        factor = cholesky(node.law.covariance, clamped=False)
        return _normal_form(Expectation(*standardised(node.integrand, node.variables, node.law.mean, factor)))
    if (fewer := projected(node)) is not None:
        return _normal_form(fewer)
    closed = reduce_expectations(node) if len(node.variables) == 1 else node
    return node if closed.has(Expectation) else closed


def _without_powers(f: sp.Expr, variables: Sequence[sp.Symbol], law: Normal) -> sp.Expr:
    """A sum with the same mean, by E xᵢ·g = meanᵢ·E g + Σⱼ covarianceᵢⱼ·E ∂ⱼg."""

    def is_power(factor: sp.Expr) -> bool:
        base, power = factor.as_base_exp()
        return bool(base in variables and power.is_Integer and power > 0)

    def lowers(g: sp.Expr) -> bool:
        # The derivatives must be functions, and must not bring the powers back.
        slopes = [_canonical(g.diff(x)) for x in variables]
        factors = (x for slope in slopes for term in sp.Add.make_args(slope) for x in sp.Mul.make_args(term))
        regular = not g.has(sp.Piecewise) and all(is_jointly_integrable(x, variables) for x in slopes)
        return regular and not any(map(is_power, factors)) and not hidden_jumps(g, variables)

    total, rest = sp.S.Zero, sp.S.Zero
    for term in sp.Add.make_args(f):
        powers, others = sp.sift(sp.Mul.make_args(term), is_power, binary=True)
        if not powers or not lowers(sp.Mul(*others)):
            total += term
            continue
        i = variables.index(powers[0].as_base_exp()[0])
        g = term / variables[i]
        rest += law.mean[i] * g + sum(law.covariance[i, j] * g.diff(x) for j, x in enumerate(variables))
    return total if rest == 0 else total + _without_powers(_canonical(rest), variables, law)


def _canonical(f: sp.Expr) -> sp.Expr:
    """Multiplied out, with tanh for sigmoid and sech², erf for its kin, and one sign of each argument."""

    def rewrite(node: sp.Basic) -> sp.Basic:
        if isinstance(node, sp.Subs):
            # A derivative of an undefined function, at a point.
            return sp.Subs(node.expr, node.variables, [multiply_out(x) for x in node.point])
        if node.is_Pow and isinstance(node.base, sp.sech | sp.cosh) and node.exp.is_Integer:
            x, power = node.base.args[0], node.exp if isinstance(node.base, sp.sech) else -node.exp
            return (1 - sp.tanh(x) ** 2) ** (power // 2) * sp.sech(x) ** (power % 2) if power > 0 else node
        if not isinstance(node, sp.Function) or isinstance(node, sp.Piecewise):
            return node
        x = multiply_out(node.args[0])
        if isinstance(node, sigmoid):
            return (1 + sp.tanh(x / 2)) / 2
        if isinstance(node, normal_cdf):
            return (1 + sp.erf(multiply_out(x / sp.sqrt(2)))) / 2
        if isinstance(node, sp.erfc):
            return 1 - sp.erf(x)
        if isinstance(node, softplus) and x.is_real and x.could_extract_minus_sign():
            return softplus(-x) + x
        return node.func(*map(multiply_out, node.args))

    # Multiplying out can bring two odd powers of sech together.
    for _ in range(2):
        f = multiply_out(f.replace(lambda node: not node.is_Atom, rewrite))
    return f
