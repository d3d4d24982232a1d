"""Equal forms of a formula that lose fewer digits in float64."""

from collections.abc import Callable
from functools import lru_cache

import sympy as sp

from resolvent.derive.backends.numpy.expressions import settled
from resolvent.derive.calculus.expectations.calculus import reduce_expectations
from resolvent.derive.calculus.implicit import partial
from resolvent.derive.calculus.stationary import additive_terms
from resolvent.derive.kernel.stages import System
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.functions import expm1, log1p, log_cosh, normal_cdf, sigmoid, softplus
from resolvent.derive.language.valued_traces import ValuedTrace

# Expanding anything larger costs more than it gains.
_EXPANSION_OPERATIONS = 150

# 1 + sign·f(x)**power, by (f, power, sign).
_ONE_PLUS: dict[tuple[type, int, int], Callable[[sp.Expr], sp.Expr]] = {
    (sp.exp, 1, -1): lambda x: -expm1(x),
    (sp.erf, 1, 1): lambda x: sp.erfc(-x, evaluate=False),
    (sp.erf, 1, -1): lambda x: sp.erfc(x, evaluate=False),
    (sp.tanh, 1, 1): lambda x: 2 * sigmoid(2 * x),
    (sp.tanh, 1, -1): lambda x: 2 * sigmoid(-2 * x),
    (sp.tanh, 2, -1): lambda x: sp.sech(x) ** 2,
    (sigmoid, 1, -1): lambda x: sigmoid(-x),
    (normal_cdf, 1, -1): lambda x: normal_cdf(-x),
    (sp.cos, 1, -1): lambda x: 2 * sp.sin(x / 2) ** 2,
    (sp.cosh, 1, -1): lambda x: -2 * sp.sinh(x / 2) ** 2,
}


def _paired(node: sp.Add) -> sp.Expr:
    """Merge terms c and ±c·f(x) that cancel where f(x) is near ∓1."""
    for term in node.args:
        for factor in sp.Mul.make_args(term):
            function, power = factor.args if factor.is_Pow else (factor, 1)
            for sign in (1, -1):
                form = _ONE_PLUS.get((type(function), int(power) if power in (1, 2) else 0, sign))
                if form and function.args[0].is_real and (c := sign * term / factor) in node.args:
                    merged = sp.Add(*(t for t in node.args if t not in (term, c)), c * form(function.args[0]))
                    return _paired(merged) if merged.is_Add else merged
    return node


def _logarithm(node: sp.log) -> sp.Expr:
    argument = node.args[0]
    factor, function = argument.as_coeff_Mul()
    if isinstance(function, sp.cosh) and factor > 0:
        return sp.log(factor) + log_cosh(*function.args)
    if argument.is_Add and sp.S.One in argument.args:
        rest = argument - 1
        return softplus(rest.args[0]) if isinstance(rest, sp.exp) and rest.args[0].is_real else log1p(rest)
    return node


def _is_radical(node: sp.Basic) -> bool:
    return bool(node.is_Pow and node.exp == sp.S.Half and node.base.is_Add)


def _rationalised(node: sp.Expr) -> sp.Expr | None:
    """(a + b√D)/c, with the conjugate form (a² - b²D)/(c(a - b√D)) wherever its two terms would cancel."""
    radicals = node.find(_is_radical)
    if len(radicals) != 1 or node.has(Expectation, sp.I) or sp.count_ops(node) > _EXPANSION_OPERATIONS:
        return None
    [radical], root = radicals, sp.Dummy(positive=True)
    numerator, c = sp.fraction(sp.factor_terms(sp.together(node.xreplace({radical: root}))))
    outer, numerator = numerator.as_independent(root, as_Add=False)
    line = numerator.as_poly(root)
    if c.has(root) or line is None or line.degree() != 1 or not all(s.is_real for s in node.free_symbols):
        return None
    b, a = (sp.factor_terms(coefficient) for coefficient in line.all_coeffs())
    square, rest = sp.expand(a**2), sp.expand(b**2 * radical.base)
    norm = square - rest
    if not a.is_real or not b.is_real or (a * b).is_nonnegative or norm == 0:
        return None
    if len(sp.Add.make_args(norm)) >= len(sp.Add.make_args(square)) + len(sp.Add.make_args(rest)):
        return None
    norm = sp.factor(norm)
    if b.is_negative:
        a, b, outer = -a, -b, -outer
    # b√D as the root of a sum of positive terms, if it is one.
    w = sp.sqrt(a**2 - norm) if b.is_positive and norm.is_nonpositive else b * radical
    direct, conjugate = outer * (a + w) / c, -outer * norm / c / (w - a)
    agree = (a if b.is_positive else a * b) >= 0
    if (a * b).is_nonpositive and w.is_nonzero:
        return conjugate
    return sp.Piecewise((direct, agree), (conjugate, True))


def _rebuilt(node: sp.Basic, rewrite: Callable[[sp.Basic], sp.Basic]) -> sp.Basic:
    options = {"evaluate": False} if isinstance(node, sp.Max | sp.Min) else {}
    return node.func(*map(rewrite, node.args), **options)


@lru_cache(maxsize=4096)
def _with_rationalised_roots(node: sp.Basic) -> sp.Basic:
    if node.is_Atom or isinstance(node, Expectation) or not node.find(_is_radical):
        return node
    if (node.is_Add or node.is_Mul) and (stable := _rationalised(node)) is not None:
        return stable
    return _rebuilt(node, _with_rationalised_roots)


def _compounded(node: sp.Basic) -> sp.Basic:
    """(1 + x)ⁿ and (1 + x)ⁿ - 1 through log1p where x is small, since 1 + x rounds x away."""

    def small(power: sp.Basic) -> sp.Expr | None:
        if power.is_Pow and power.base.is_Add and not power.exp.is_number and sp.S.One in power.base.args:
            x = power.base - 1
            return x if x.is_real and power.exp.is_extended_real else None
        return None

    if node.is_Add and len(node.args) == 2 and node.args[0] in (1, -1):
        sign, power = -node.args[0], -node.args[0] * node.args[1]
        if (x := small(power)) is not None:
            return sign * sp.Piecewise((expm1(power.exp * log1p(x)), x > -sp.S.Half), (power - 1, True))
    if (x := small(node)) is not None:
        return sp.Piecewise((sp.exp(node.exp * log1p(x)), x > -sp.S.Half), (node, True))
    if not any(small(power) is not None for power in node.atoms(sp.Pow)):
        return node
    return _rebuilt(node, _compounded)


def with_stable_functions(expression: sp.Expr) -> sp.Expr:
    """With expm1, erfc, log1p and the like for the sums and logarithms that they stand for."""
    expression = expression.replace(lambda node: node.is_Add, _paired)
    return expression.replace(lambda node: isinstance(node, sp.log), _logarithm)


def stable_form(expression: sp.Expr) -> sp.Expr:
    masks = {node: sp.Dummy() for node in expression.atoms(settled)}
    stable = _with_rationalised_roots(with_stable_functions(_compounded(expression.xreplace(masks))))
    return stable.xreplace({mask: node.args[0] for node, mask in masks.items()})


def with_positive_traces(side: sp.Expr) -> sp.Expr:
    """A trace that is 0 is so at every value of the unknowns, and leaves its equation without a root."""
    return side.xreplace({x: sp.Dummy(positive=True) for x in side.atoms(ValuedTrace) if x.is_nonnegative})


def balanced(residual: sp.Expr, unknowns: tuple[sp.Symbol, ...]) -> tuple[sp.Expr, sp.Expr] | None:
    """residual = 0 as an equation between two positive sides."""
    terms = additive_terms(residual, unknowns)
    gains, losses = [t for t in terms if t.is_nonnegative], [-t for t in terms if t.is_nonpositive]
    sides = sp.Add(*gains), sp.Add(*losses)
    is_positive = all(with_positive_traces(side).is_positive for side in sides)
    return sides if len(gains) + len(losses) == len(terms) and is_positive else None


def _logarithmic_slope(product: sp.Expr, x: sp.Symbol) -> sp.Expr:
    powers = (f.args if f.is_Pow and f.exp.is_number else (f, 1) for f in sp.Mul.make_args(product))
    return sp.Add(*(k * reduce_expectations(partial(base, x)) / base for base, k in powers))


def newton_form(system: System) -> tuple[list[sp.Expr], list[list[sp.Expr]]]:
    """Residuals with the system's roots, and their Jacobian.

    Between positive sides the residual is the logarithm of their ratio. In log variables that is nearly
    piecewise linear, so Newton's method crosses many orders of magnitude in a step.
    """
    residuals, jacobian = [], []
    for equation, row in zip(system.equations, system.jacobian, strict=True):
        sides = balanced(equation.residual, system.symbols)
        if sides is None:
            residuals.append(equation.residual)
            jacobian.append(list(row))
            continue
        ratio = sides[0] / sides[1]
        residuals.append(sp.log(ratio, evaluate=False))
        if ratio.has(Expectation, sp.asin, sp.acos):
            # The row is the slope of gains - losses, and is regular where a reduced expectation is not.
            gains, losses = sides
            simple = min(sides, key=lambda side: (side.has(Expectation), sp.count_ops(side)))
            other = losses if simple == gains else gains
            slopes = (reduce_expectations(partial(simple, x)) for x in system.symbols)
            entries = [d / other + s * (1 / gains - 1 / losses) for d, s in zip(row, slopes, strict=True)]
        else:
            entries = [_logarithmic_slope(ratio, x) for x in system.symbols]
        jacobian.append(entries)
    return residuals, jacobian
