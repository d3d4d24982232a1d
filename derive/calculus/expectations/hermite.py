"""Hermite coefficients, Price's theorem and the Mehler series. The functions may be undefined."""

import sympy as sp

from resolvent.derive.calculus.expectations.calculus import reduce_expectations
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.expectation import Expectation, _derivative
from resolvent.derive.language.normal import Normal
from resolvent.derive.language.steps import Step, equal


def hermite_coefficient(f: sp.Expr, z: sp.Symbol, k: int, steps: list[Step] | None = None) -> sp.Expr:
    """aₖ in f = Σ aₖ·Heₖ(z), with the probabilists' polynomials: E Heₖ·f/k!, which is E f⁽ᵏ⁾/k!."""
    _check_order(k)
    return reduce_expectations(Expectation(sp.hermite_prob(k, z) * f, z), steps) / sp.factorial(k)


def price_derivative(expectation: Expectation, order: int = 1) -> Expectation:
    """The derivative of E f(u, w) in Cov(u, w), at fixed variances: E ∂ᵤᵏ∂_wᵏ f."""
    _check_order(order)
    law, f = _pair(expectation), expectation.integrand
    for x in expectation.variables * order:
        f = _derivative(f, x, expectation.variables)
    return Expectation(f, expectation.variables, law)


def mehler_series(expectation: Expectation, order: int, steps: list[Step] | None = None) -> sp.Expr:
    """The Taylor polynomial of E f(u, w) in c = Cov(u, w), up to and including c**order."""
    _check_order(order)
    law = _pair(expectation)
    independent = Normal(law.mean, sp.diag(*law.covariance.diagonal()).tolist())
    term, series = Expectation(expectation.integrand, expectation.variables, independent), sp.S.Zero
    for k in range(order + 1):
        term = price_derivative(term) if k else term
        series += law.covariance[0, 1] ** k / sp.factorial(k) * term
    if steps is not None:
        reason = (
            "By Price's theorem, each derivative in the covariance is one in each variable. "
            f"At covariance 0 they are independent. Up to order {order}:"
        )
        steps.append(Step(reason, (equal(expectation, series),)))
    return reduce_expectations(series, steps)


def _pair(expectation: Expectation) -> Normal:
    law = expectation.law if isinstance(expectation, Expectation) else None
    if isinstance(law, Normal) and len(law.mean) == 2:
        return law
    raise InputError(f"{expectation} is not over two correlated normals. Write it as E(f, [u, w], cov=...).")


def _check_order(order: int) -> None:
    if not isinstance(order, int | sp.Integer) or order < 0:
        raise InputError(f"The order must be a whole number, 0 or more, not {order}.")
