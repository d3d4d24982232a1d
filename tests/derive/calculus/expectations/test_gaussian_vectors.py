"""Normal vectors: kernels, series, normal forms and derivatives, against quadrature and known identities."""

from itertools import pairwise

import mpmath
import numpy as np
import pytest
import sympy as sp

from resolvent.derive.calculus.expectations.calculus import reduce_expectations
from resolvent.derive.calculus.expectations.stein import stein_normal_form
from resolvent.derive.language.cholesky import cholesky
from resolvent.derive.language.errors import UndefinedError
from resolvent.derive.language.expectation import Expectation as E
from resolvent.derive.language.functions import gelu, leaky_relu, relu, sigmoid, softplus, unfold
from resolvent.derive.language.laws import Normal

u, w, z, rho, c, h, v = sp.symbols("u w z rho c h v", real=True)
a, b = sp.symbols("a b", positive=True)
p, q = sp.symbols("p q", nonnegative=True)
SCALED = Normal([0, 0], [[a**2, a * b * rho], [a * b * rho, b**2]])
GENERAL = Normal([0, 0], [[p, c], [c, q]])
R = sp.Rational


def polar_mean(f, first, second, correlation):
    """Gauss-Legendre in polar coordinates, where the kinks are rays."""
    g = sp.lambdify((u, w), unfold(f, primitives=True), ["scipy", "numpy"])
    x, weights = np.polynomial.legendre.leggauss(80)
    turn = np.arccos(correlation)
    cuts = np.sort(np.r_[0, 2 * np.pi, (np.pi / 2 + np.array([0, np.pi, turn, turn + np.pi])) % (2 * np.pi)])
    r, total = 6 * (x[:, None] + 1), 0
    for low, high in pairwise(cuts):
        t = low + (high - low) * (x + 1) / 2
        values = g(first * r * np.cos(t), second * r * np.cos(t - turn)) * r * np.exp(-(r**2) / 2)
        total += 3 * (high - low) * weights @ values @ weights
    return total / (2 * np.pi)


def number(expression, point):
    return complex(unfold(expression.subs(point), primitives=True).evalf(30))


KERNELS = [
    relu(u) * relu(w),
    leaky_relu(u) * sp.Abs(w),
    sp.Heaviside(u) * sp.Heaviside(w),
    sp.sign(u) * relu(w) ** 2,
    sp.erf(u) * sp.erf(w),
    gelu(u) * gelu(w),
    gelu(u).diff(u) * gelu(w).diff(w),
    relu(u) * gelu(w),
    sp.sin(u) * sp.sin(w),
    sp.cos(u) * relu(w),
    sp.sin(u) * gelu(w),
    sp.exp(u) * sp.erf(w),
    u**3 * relu(w),
]


@pytest.mark.slow
@pytest.mark.parametrize("f", KERNELS, ids=str)
def test_kernels_match_quadrature(f):
    kernel = reduce_expectations(E(f, [u, w], SCALED))
    assert not kernel.has(E)
    for correlation in (-1, R(-3, 10), R(4, 5), 1):
        value = number(kernel, {a: R(7, 10), b: R(13, 10), rho: correlation})
        assert value == pytest.approx(polar_mean(f, 0.7, 1.3, float(correlation)), rel=1e-10, abs=1e-13)


@pytest.mark.parametrize(
    "f", [relu(u) * relu(w), sp.cos(u) * sp.cos(w), sp.Heaviside(u) * sp.Abs(w)], ids=str
)
def test_kernels_in_covariance_entries(f):
    kernel = reduce_expectations(E(f, [u, w], GENERAL))
    for first, second, correlation in [(1, 2, R(1, 3)), (2, 1, -1), (0, 1, 0), (1, 0, 0)]:
        value = number(kernel, {p: first**2, q: second**2, c: first * second * correlation})
        assert value == pytest.approx(polar_mean(f, first, second, float(correlation)), rel=1e-10, abs=1e-13)


def test_scales_of_either_sign_in_standard_variables():
    f = relu(v * u) * relu(h * (rho * u + sp.sqrt(1 - rho**2) * w))
    kernel = reduce_expectations(E(f, [u, w]))
    for first, second in [(2, -1), (-1, -2), (0, 1)]:
        expected = polar_mean(relu(u) * relu(w), first, second, 0.6)
        assert number(kernel, {v: first, h: second, rho: R(3, 5)}) == pytest.approx(expected, abs=1e-12)


def test_cholesky_of_singular_covariances():
    factor = cholesky(sp.Matrix([[p, c, 0], [c, q, h], [0, h, 4]]))
    for point in ({p: 0, c: 0, q: 1, h: 2}, {p: 1, c: -2, q: 4, h: 0}):
        lower = factor.subs(point)
        assert lower * lower.T == sp.Matrix([[p, c, 0], [c, q, h], [0, h, 4]]).subs(point)


def test_isserlis():
    x = sp.symbols("x:4", real=True)
    s = sp.Matrix(4, 4, lambda i, j: sp.Symbol(f"s{min(i, j)}{max(i, j)}", real=True))
    moment = reduce_expectations(E(sp.Mul(*x), x, Normal([0] * 4, s.tolist())))
    assert sp.expand(moment) == s[0, 1] * s[2, 3] + s[0, 2] * s[1, 3] + s[0, 3] * s[1, 2]


def test_one_variable_is_integrated_out():
    value = reduce_expectations(E(u * sp.tanh(w), [u, w], SCALED)).subs({a: 2, b: 1, rho: R(1, 2)})
    (left,) = value.atoms(E)
    f = sp.lambdify(left.variables, left.integrand, "mpmath")
    mean = mpmath.quad(lambda x: f(x) * mpmath.npdf(x), [-12, -3, 0, 3, 12])
    assert float(value.subs(left, mean)) == pytest.approx(polar_mean(u * sp.tanh(w), 2, 1, 0.5), rel=1e-9)


def test_prices_theorem_gives_the_expansion_in_the_covariance():
    """Lemma 5.5 of Seroussi and Zeitouni, where M = E f1''·E f2''/2."""
    f1, f2 = sp.Function("f1"), sp.Function("f2")
    mean = E(f1(u) * f2(w), [u, w], Normal([0, 0], [[a**2, c], [c, b**2]]))
    for k in range(5):
        first, second = (E(f(u).diff(u, k).subs(u, s * z), z) for f, s in ((f1, a), (f2, b)))
        assert reduce_expectations(mean.diff(c, k).subs(c, 0)) == first * second


def test_hermite_coefficients_match_the_kernel():
    mean = E(relu(u) * relu(w), [u, w], Normal([0, 0], [[1, rho], [rho, 1]]))
    taylor = sp.series(reduce_expectations(mean), rho, 0, 5).removeO()
    projections = [reduce_expectations(E(sp.hermite_prob(k, z) * relu(z), z)) for k in range(5)]
    squares = sum(x**2 / sp.factorial(k) * rho**k for k, x in enumerate(projections))
    assert sp.expand(squares - taylor) == 0


T, F = sp.tanh, sp.Function("f")
PAIR = Normal([0, 0], [[a, c], [c, b]])
IDENTITIES = [
    (E(z * T(v * z), z), v * E(1 - T(v * z) ** 2, z)),
    (E(z * T(v * z + h), z), v * E(sp.sech(h - v * z) ** 2, z)),
    (E(z**2 * softplus(z), z), E(softplus(z), z) + E(sigmoid(z) * sigmoid(-z), z)),
    (E(z * F(v * z), z), v * E(F(u).diff(u).subs(u, v * z), z)),
    (E(u * T(w), [u, w], PAIR), c * E(sp.sech(sp.sqrt(b) * z) ** 2, z)),
    (
        E(u * T(u) ** 2 * T(w), [u, w], PAIR),
        E(2 * a * T(u) * T(w) / sp.cosh(u) ** 2 + c * T(u) ** 2 * sp.sech(w) ** 2, [u, w], PAIR),
    ),
]


@pytest.mark.parametrize(("left", "right"), IDENTITIES, ids=str)
def test_normal_form_proves_identities(left, right):
    assert stein_normal_form(left - right) == 0
    assert stein_normal_form(left - 2 * right) != 0


def test_normal_form_keeps_jumps_and_poles():
    assert stein_normal_form(E(z * sp.Piecewise((1, z > 0), (0, True)), z)) == 1 / sp.sqrt(2 * sp.pi)
    with pytest.raises(UndefinedError):
        stein_normal_form(E(1 / z, z))


def test_derivatives_are_regular_at_degenerate_points():
    slope = reduce_expectations(E(T(sp.sqrt(q) * z + h) ** 2, z).diff(q))
    assert reduce_expectations(slope.subs({q: 0, h: 0})) == 1
    slope = reduce_expectations(E(relu(u) * relu(w), [u, w], SCALED).diff(rho))
    assert slope.subs(rho, 1) == a * b / 2
    slope = E(T(u) * T(rho * u + sp.sqrt(1 - rho**2) * w), [u, w]).diff(rho)
    assert stein_normal_form(slope.subs(rho, 1) - E(sp.sech(z) ** 4, z)) == 0


@pytest.mark.parametrize("f", [sp.exp(sp.exp(z)), sp.sign(z).diff(z) ** 2], ids=str)
def test_divergence_is_reported(f):
    with pytest.raises(UndefinedError, match="diverges"):
        reduce_expectations(E(f, z))
