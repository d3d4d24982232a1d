"""Formulas in Φ, cosh and exponentials keep their values, and float64 computes them far into both tails."""

import mpmath as mp
import numpy as np
import pytest
import sympy as sp

import resolvent
from resolvent.derive.backends.numpy.linking import linked
from resolvent.derive.backends.numpy.loading import load_module
from resolvent.derive.backends.numpy.printer import Printer
from resolvent.derive.backends.stability.differences import differences
from resolvent.derive.backends.stability.nodes import series, with_cases
from resolvent.derive.calculus.stable_tails import StableTails
from resolvent.derive.language import records
from resolvent.derive.language.domains import Domain
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.functions import (
    inverse_mills,
    log_cosh,
    log_normal_cdf,
    mills_gap,
    normal_cdf,
)

x = sp.Symbol("x", real=True)
q, r = sp.Symbol("q", positive=True), sp.Symbol("r", nonnegative=True)
DOMAINS = {q: Domain("real", sp.S.Zero, sp.S.One), r: Domain("real", sp.S.Zero, sp.S.One, True, True)}
ROOT, exp, log, Phi = sp.sqrt(2), sp.exp, sp.log, normal_cdf
u = (1 + sp.sqrt(q) * x) / sp.sqrt(1 - q)
SPIKED = 1 - q + q * exp(-3 / q) * sp.cosh(x / sp.sqrt(q))


def phi(t):
    return exp(-(t**2) / 2) / sp.sqrt(2 * sp.pi)


def stable(formula):
    return StableTails(DOMAINS)(formula)


def integrand(formula):
    mean = stable(Expectation(formula, x))
    return mean.integrand.xreplace({mean.variables[0]: x})


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (log(Phi(u)), log_normal_cdf(u)),
        (log(1 - Phi(u)), log_normal_cdf(-u)),
        (log(sp.erfc(u / ROOT) / 2), log_normal_cdf(-u)),
        (log(sp.erfc(-x / ROOT) / 2), log_normal_cdf(x)),
        (log((1 + sp.erf(x)) / 2), log_normal_cdf(ROOT * x)),
        (log(2 * sp.cosh(u)), log(2) + log_cosh(u)),
        (log(exp(x) + exp(-x)), log(2) + log_cosh(x)),
        (sp.sinh(u) ** 2 / sp.cosh(u) ** 2, sp.tanh(u) ** 2),
        ((exp(x) - exp(-x)) / (exp(x) + exp(-x)), sp.tanh(x)),
        (phi(u) / Phi(-u), inverse_mills(-u)),
        (exp(sp.expand(-(u**2) / 2)) / Phi(u), sp.sqrt(2 * sp.pi) * inverse_mills(u)),
        (exp(q - x**2) / Phi(x) ** 2, 2 * sp.pi * exp(q) * inverse_mills(x) ** 2),
        ((phi(u) / Phi(u)) ** 3, inverse_mills(u) ** 3),
        (phi(u) / sp.erfc(u / ROOT), inverse_mills(-u) / 2),
        (log(Phi(x)).diff(x, 2), -inverse_mills(x) * mills_gap(x)),
        (phi(x) / Phi(-x) - x, mills_gap(-x)),
    ],
    ids=str,
)
def test_each_spelling_reaches_its_primitive(written, expected):
    assert sp.simplify((stable(written) / expected).xreplace({sp.sqrt(1 - q): sp.Dummy()})) == 1


CASES = {
    "Gardner's slope": log(Phi(-u)).diff(q),
    "Gardner's curvature": log(Phi(-u)).diff(q, 2),
    "curvature of log H": log(sp.erfc(sp.sqrt(q / (1 - q)) * x / ROOT) / 2).diff(q, 2),
    "one fraction": -phi(x) * (x * Phi(x) + phi(x)) / Phi(x) ** 2,
    "information": phi(x) ** 2 / (Phi(x) * Phi(-x)),
    "ratio of tails": Phi(x - q) / Phi(x) * Phi(x + 1),
    "spiked": log(SPIKED),
    "spiked mean": q * exp(-3 / q) * sp.sinh(x / sp.sqrt(q)) / SPIKED,
    "spiked slope": log(SPIKED).diff(q),
    "spiked curvature": log(SPIKED).diff(x, 2) + sp.Rational(1, 3),
    "spiked in exponentials": exp(-3 / q)
    * (exp(x) - exp(-x))
    / (1 - q + q * exp(-3 / q) * (exp(x) + exp(-x))),
    "factored square": (exp(q - 2) * (sp.cosh(x) + 3 * sp.sinh(x)) / (1 + exp(q - 2) * sp.cosh(x))) ** 2,
    "Gauss-Bernoulli": x * q * exp(x**2 / 3) / (1 - q + q * exp(x**2 / 3) / sp.sqrt(1 + q)),
    "closed weights": log(1 - r + r * exp(-3) * sp.cosh(x)),
    "closed quotient": r * sp.sinh(x) / (1 - r + r * sp.cosh(x)),
    "three exponentials": log(q * exp(x) + 2 * exp(-2 * x) + exp(q * x + 1)),
    "softmax": exp(x) / (q * exp(x) + 2 * exp(-2 * x) + exp(q * x + 1)),
    "two bells": (phi(x - 1) - 2 * phi(x + 1)) / (q * phi(x - 1) + (1 - q) * phi(x + 1)),
    "Laplace prior": log(exp(x) * Phi(-x - 1) + exp(-x) * Phi(x - 1)),
    "Laplace slope": log(exp(x) * Phi(-x - 1) + exp(-x) * Phi(x - 1)).diff(x),
    "one spin": exp(x) / sp.cosh(x),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_an_integrand_is_accurate_in_float64_in_both_tails(name):
    written, points = CASES[name], np.array([-3e4, -900, -45, -7, -0.75, 0.5, 3, 11, 45, 900, 3e4])
    module = load_module(linked([Printer().function("f", [x, q, r], integrand(written))]), "tails")
    with np.errstate(all="ignore"):
        found = module.f(points, 0.25, 0.125)
    # SymPy would write erfc(-x) as 2 - erfc(x).
    exact = sp.lambdify([x, q, r], written, [{"normal_cdf": mp.ncdf}, "mpmath"])
    with mp.workdps(60):
        expected = [float(exact(mp.mpf(p), mp.mpf(0.25), mp.mpf(0.125))) for p in points]
    # In a Gaussian tail the condition number is x².
    np.testing.assert_allclose(found, expected, rtol=2e-13, atol=1e-300, equal_nan=False)


def test_what_may_be_complex_or_undefined_stays():
    w, s = sp.Symbol("w", complex=True), sp.Symbol("s", real=True)
    for formula in (
        log(exp(w) + exp(2 * w) + 1),
        log(Phi(w) ** 2),
        log(exp(w) * sp.cosh(x)),
        log(s * Phi(x)),
        log(1 + s * sp.cosh(x)),
        log(1 + sp.cosh(sp.sqrt(s))),
        exp(1 / s) / (exp(1 / s) + exp(1 / s + x) + exp(1 / s - 2 * x)),
        (1 - exp(-x)) / Phi(s),
    ):
        assert stable(formula) == formula


@pytest.mark.slow
def test_log_cdf_over_both_tails():
    points = np.arange(-1280, 1281) / 32
    found = resolvent.evaluate("log(normal_cdf(x))", x=points)["value"]
    with mp.workdps(30):
        expected = [float(mp.log1p(-mp.ncdf(-p)) if p > 0 else mp.log(mp.ncdf(p))) for p in points]
    np.testing.assert_allclose(found, expected, rtol=3e-14, atol=1e-323, equal_nan=False)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "exact"), [("normal_cdf", mp.ncdf), ("erf", mp.erf), ("erfc", mp.erfc)])
def test_a_gaussian_difference_does_not_cancel(name, exact):
    h, f = sp.Symbol("h", real=True), records.FUNCTIONS[name]
    form = next(form for form, _ in differences(f(x + h) - f(x)) if form.has(series))
    module = load_module(linked([Printer().function("f", [x, h], with_cases(form))]), "difference")
    a, step = (
        g.ravel() for g in np.meshgrid([-4, -0.5, 0, 0.75, 3], [-2, -1e-30, 1e-9, 2**-5, 0.125, 0.25, 1])
    )
    with mp.workdps(80):
        expected = [float(exact(mp.mpf(p) + d) - exact(p)) for p, d in zip(a, step, strict=True)]
    np.testing.assert_allclose(module.f(a, step), expected, rtol=2e-14, equal_nan=False)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("written", "exact"),
    [
        ("log(normal_cdf(U))", lambda t: mp.log(mp.ncdf(t))),
        ("normal_pdf(U)/normal_cdf(U)", lambda t: mp.npdf(t) / mp.ncdf(t)),
        ("U + normal_pdf(U)/normal_cdf(U) + tanh(U)", lambda t: t + mp.npdf(t) / mp.ncdf(t) + mp.tanh(t)),
        ("log(1 + exp(-5)*cosh(U))", lambda t: mp.log1p(mp.exp(-5) * mp.cosh(t))),
    ],
)
def test_a_mean_has_its_digits_in_balls(written, exact):
    found = resolvent.evaluate(f"E({written.replace('U', '(8*z - 3)')}, z)", digits=18)["value"]
    with mp.workdps(22):
        expected = mp.quad(lambda z: exact(8 * z - 3) * mp.npdf(z), [-12, -4, -1, 0, 0.375, 0.75, 1.5, 4, 12])
        assert abs(mp.mpf(str(found)) / expected - 1) < 1e-17
