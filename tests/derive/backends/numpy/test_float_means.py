"""Bounded laws, two levels of integration and series at small scales, against closed forms and mpmath."""

import mpmath as mp
import numpy as np
import pytest
import sympy as sp

from resolvent.derive.backends.numpy.loading import load_module
from resolvent.derive.backends.numpy.module import module_text
from resolvent.derive.calculus.expectations.calculus import reduce_expectations
from resolvent.derive.kernel.stages import Kernel
from resolvent.derive.language.domains import POSITIVE, REAL
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.functions import mish, sigmoid, softplus, unfold
from resolvent.derive.language.laws import Semicircle, Uniform
from resolvent.derive.language.model import Parameter
from resolvent.derive.runtime import functions, wide

z, w = sp.symbols("z w", real=True)
v, a, rho = POSITIVE.symbol("v"), POSITIVE.symbol("a"), REAL.symbol("rho")
U, W = v * z, v * rho * z + v * sp.sqrt(1 - rho**2) * w


def evaluator(expression):
    symbols = sorted(expression.free_symbols, key=str)
    parameters = tuple(Parameter(s, POSITIVE if s.is_positive else REAL) for s in symbols)
    kernel = Kernel("mean", "", parameters, (), {"value": unfold(expression)})
    module = load_module(module_text(kernel, guarded=True), "mean")
    module._in_decimals = None  # none of these points may need the slow arithmetic
    return lambda **values: module.evaluate(**values).value


def close(actual, expected):
    np.testing.assert_allclose(actual, np.array(expected, float), rtol=1e-13, equal_nan=False)


def test_bounded_laws():
    s = np.array([1e-3, 1, 1e3])
    close(evaluator(Expectation(1 / (1 + U**2), z, Semicircle()))(v=s), 2 / (1 + np.sqrt(1 + 4 * s**2)))
    close(evaluator(Expectation(sp.Max(z - v, 0), z, Uniform()))(v=0.25), 9 / 32)
    close(evaluator(Expectation(sp.sech(U) ** 2, z, Uniform()))(v=s), np.tanh(s) / s)


@pytest.mark.parametrize("scale", [1e-3, 1, 1e3])
def test_arcsine_kernel_of_two_normals(scale):
    r = [-1, -0.6, 0, 1e-12, 0.999999, 1]
    with mp.workdps(30):
        q = 2 * mp.mpf(scale) ** 2
        expected = [2 / mp.pi * mp.asin(q * x / (1 + q)) for x in r]
    close(evaluator(Expectation(sp.erf(U) * sp.erf(W), (z, w)))(v=scale, rho=r), expected)


def test_odd_times_any_at_tiny_correlation():
    slopes = [mp.quad(lambda x, k=k: mp.sech(k * x) ** 2 * mp.npdf(x), [-12, -3, 0, 3, 12]) for k in (1, 0.5)]
    mean = evaluator(Expectation(sp.tanh(U) * sigmoid(W), (z, w)))
    close(mean(v=1, rho=1e-12), 1e-12 * slopes[0] * slopes[1] / 4)


def test_normal_inside_a_bounded_law():
    inner = Expectation(sp.cos(v * z * w), w)
    close(evaluator(Expectation(inner**2, z, Uniform()))(v=2), mp.sqrt(mp.pi) * mp.erf(2) / 4)


@pytest.mark.parametrize("f", [sp.tanh, softplus, mish])
def test_nonlinear_part_needs_no_decimals(f):
    feature = f(v * z / sp.sqrt(a))
    residual = feature - Expectation(feature, z) - z * Expectation(z * feature, z)
    mean = evaluator(reduce_expectations(Expectation(residual**2, z)))
    g = sp.lambdify(z, unfold(f(z), primitives=True), "mpmath")
    with mp.workdps(40):
        nodes = [mp.mpf(k) / 4 for k in range(-60, 61)]  # the trapezoid rule converges geometrically
        for scale in (2e-3, 0.15, 0.7):
            m0, m1, m2 = (
                sum(g(scale * x / 2) ** p * x**k * mp.npdf(x) for x in nodes) / 4
                for p, k in [(1, 0), (1, 1), (2, 0)]
            )
            close(mean(v=scale, a=4), m2 - m0**2 - m1**2)


def test_complex_error_functions_in_decimals():
    points = np.array([1e-9 + 1e-9j, 0.5 + 2j, -3 + 1j, 9j, 7 - 7j, 700 + 700j, -2 + 20j])
    references = {"erf": mp.erf, "erfc": mp.erfc, "erfcx": lambda x: mp.exp(x * x) * mp.erfc(x)}
    for name, reference in references.items():
        with wide._precision(32), mp.workdps(50):
            found = getattr(functions, f"_{name}")(wide._widen(points))
            for x, re, im in zip(points, found.re, found.im, strict=True):
                assert abs(mp.mpc(str(re), str(im)) / reference(mp.mpc(x)) - 1) < 1e-28


def test_cancelling_kernel_at_full_correlation():
    def integrand(x):
        return mp.log1p(mp.exp(x / 1000)) * x / 1000 * mp.tanh(mp.log1p(mp.exp(x / 1000))) * mp.npdf(x)

    with mp.workdps(25):
        expected = mp.quad(integrand, [-12, -3, 0, 3, 12])
    close(evaluator(Expectation(softplus(U) * mish(W), (z, w)))(v=1e-3, rho=1), expected)


def test_steep_kernel_near_full_correlation():
    r = [-1, 1e-9, 0.5, 1 - 1e-10]
    mean = evaluator(Expectation(sp.sign(U) * sp.sign(W), (z, w)))
    close(mean(v=1e3, rho=r), 2 / np.pi * np.arcsin(r))
