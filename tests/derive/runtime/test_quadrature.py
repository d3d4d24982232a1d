"""Generated expectations, against closed forms and mpmath."""

from functools import cache

import mpmath as mp
import numpy as np
import pytest
import sympy as sp
from scipy import special

from resolvent.derive.backends.numpy.printer import Printer
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.functions import elu, gelu, hardtanh, mish, relu, sigmoid, softplus, unfold
from resolvent.derive.language.laws import MarchenkoPastur, Uniform
from resolvent.derive.runtime import arrays, functions, grids, laws, quadrature
from resolvent.derive.runtime.guard import _guarded, _in_decimals

z, b = sp.symbols("z b", real=True)
v = sp.Symbol("v", positive=True)
t = sp.Symbol("t")


@cache
def compiled(expression, symbols=(v, b)):
    printer = Printer(guarded=True)
    source = printer.function("compute", [*printer.constants, *symbols], [expression])
    namespace = vars(arrays) | vars(laws) | vars(quadrature) | vars(functions) | vars(grids)
    exec("\n".join(piece.text for piece in (*printer.integrals, source)), namespace)
    return namespace["compute"]


def plain(expression, *values, symbols=(v, b)):
    with np.errstate(all="ignore"):
        return compiled(expression, symbols)(1.0, np.pi, *map(np.atleast_1d, values))[0]


def guarded(expression, *values, symbols=(v, b)):
    return _guarded(compiled(expression, symbols), list(map(np.atleast_1d, values)))[0][0]


def reference(integrand, scale, shift, digits=20):
    """By tanh-sinh quadrature, on panels placed by hand."""
    f = sp.lambdify((z, v, b), unfold(integrand, primitives=True), "mpmath")
    with mp.workdps(digits):
        scale, shift = mp.mpf(scale), mp.mpf(shift)
        steep = [(x - shift) / scale for x in (-60, -8, -1, 0, 1, 8, 60)]
        edges = sorted({-15, -4, 0, 4, 15, *(x for x in steep if abs(x) < 15)})
        size = max(abs(f(x + mp.mpf(0.1) / max(scale, 1), scale, shift)) * mp.npdf(x) for x in edges)
        return float(size * mp.quad(lambda x: f(x, scale, shift) * mp.npdf(x) / size, edges))


X = v * z + b


@pytest.mark.slow
@pytest.mark.parametrize(
    "integrand",
    [
        sp.tanh(X) ** 2,
        1 - sp.tanh(X) ** 2,
        softplus(X),
        mish(X) ** 2,
        gelu(X) ** 2,
        elu(X) ** 2,
        hardtanh(X) ** 2,
        sp.log(sp.cosh(X)),
        1 / (1 + X**2),
    ],
    ids=str,
)
def test_activations_at_every_scale(integrand):
    scales, shifts = np.array([1e-6, 0.7, 50, 1e6]), np.array([0.3, 0.0, -20, 2.0])
    expected = [reference(integrand, *point, digits=24) for point in zip(scales, shifts, strict=True)]
    np.testing.assert_allclose(plain(Expectation(integrand, z), scales, shifts), expected, rtol=2e-14)
    np.testing.assert_allclose(guarded(Expectation(integrand, z), scales, shifts), expected, rtol=2e-14)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("integrand", "exact", "points"),
    [
        (sp.Heaviside(X), lambda v, b: mp.ncdf(b / v), [(3, 1), (1, -20), (1e-3, -0.036), (1, -50)]),
        (relu(X), lambda v, b: b * mp.ncdf(b / v) + v * mp.npdf(b / v), [(1, -0.3), (1, -30)]),
        (
            sp.erf(X),
            lambda v, b: mp.erf(b / mp.sqrt(1 + 2 * v * v)),
            [(2, 0.5), (1e6, 1), (1, 1e-12), (1, 0)],
        ),
        (sp.exp(X), lambda v, b: mp.exp(b + v * v / 2), [(1, 0), (15, 0), (100, -4900)]),
        (sp.cos(X), lambda v, b: mp.cos(b) * mp.exp(-v * v / 2), [(1, 1), (8, 0)]),
        (sp.sin(X) ** 2, lambda v, b: (1 - mp.cos(2 * b) * mp.exp(-2 * v * v)) / 2, [(1e-6, 0), (30, 1)]),
        (
            sp.exp(-v * (z - b) ** 2),
            lambda v, b: mp.exp(-v * b * b / (1 + 2 * v)) / mp.sqrt(1 + 2 * v),
            [(5000, 3), (1e12, -1)],
        ),
        (sp.exp(b * z**2), lambda v, b: 1 / mp.sqrt(1 - 2 * b), [(1, 0.3), (1, 0.4999)]),
        (sp.Heaviside(v - z**2), lambda v, b: mp.erf(mp.sqrt(v / 2)), [(1e-12, 0), (2, 0)]),
        (
            sp.Heaviside(v - abs(sp.tanh(z) - b)),
            lambda v, b: mp.ncdf(mp.atanh(b + v)) - mp.ncdf(mp.atanh(b - v)),
            [(1e-5, 0.5)],
        ),
        (sp.log(abs(v * z)), lambda v, b: mp.log(v) - (mp.euler + mp.log(2)) / 2, [(10, 0)]),
        (
            abs(z) ** b,
            lambda v, b: 2 ** (b / 2) * mp.gamma((b + 1) / 2) / mp.sqrt(mp.pi),
            [(1, -0.5), (1, 2.5)],
        ),
    ],
    ids=lambda x: str(x) if isinstance(x, sp.Expr) else "",
)
def test_tails_peaks_jumps_and_cancellation(integrand, exact, points):
    with mp.workdps(60):
        expected = [float(exact(*map(mp.mpf, point))) for point in points]
    value = guarded(Expectation(integrand, z), *np.array(points, float).T)
    np.testing.assert_allclose(value, expected, rtol=3e-14, equal_nan=False)


@pytest.mark.slow
@pytest.mark.parametrize(
    "integrand", [1 / X, 1 / abs(v * z), sp.exp(v * z**2), sp.exp(z**4 / 10**6), sp.log(X)], ids=str
)
def test_a_mean_that_does_not_exist_is_nan(integrand):
    assert np.isnan(plain(Expectation(integrand, z), 0.5, 0.3)).all()


@pytest.mark.parametrize(
    "integrand", [sp.erf(hardtanh(X)), 2 * sigmoid(X) - 1, softplus(X) - softplus(-X)], ids=str
)
def test_a_mean_that_vanishes_by_symmetry_is_exactly_zero(integrand):
    value = guarded(Expectation(integrand, z), 0.7, [0.0, 1e-3])
    np.testing.assert_allclose(value, [0, reference(integrand, 0.7, 1e-3)], rtol=3e-14)


def test_a_pole_near_the_axis():
    points = np.array([0.3 + 1e-6j, -2 + 1j])
    expected = 1j * np.sqrt(np.pi / 2) * special.wofz(points / np.sqrt(2))
    np.testing.assert_allclose(
        guarded(Expectation(1 / (z - t), z), points, symbols=(t,)), expected, rtol=5e-14
    )


@pytest.mark.parametrize("ratio", [1e-6, 0.5, 1.0, 1 + 1e-9, 50.0])
def test_marchenko_pastur_resolvent(ratio):
    shifts = [1e-12, 1.0, 1e12]
    with mp.workdps(60):
        c = mp.mpf(ratio)
        expected = [
            float((mp.sqrt((1 - c + x) ** 2 + 4 * c * x) - (1 - c + x)) / (2 * c * x)) for x in shifts
        ]
    mean = Expectation(1 / (z + b), z, MarchenkoPastur(v))
    np.testing.assert_allclose(plain(mean, ratio, shifts), expected, rtol=2e-14)
    np.testing.assert_allclose(guarded(mean, ratio, shifts), expected, rtol=2e-14)


def test_marchenko_pastur_logarithm_up_to_the_hard_edge():
    mean = Expectation(sp.log(z), z, MarchenkoPastur(v))
    np.testing.assert_allclose(guarded(mean, [0.5, 1.0], 0.0), [np.log(2) - 1, -1], rtol=3e-14)


def test_marchenko_pastur_jump_and_atom():
    mean = Expectation(sp.Heaviside(b - z), z, MarchenkoPastur(2))
    np.testing.assert_allclose(guarded(mean, 1.0, [1.0, 0.1, 9.0]), [0.5 + 0.5 / np.pi, 0.5, 1], rtol=1e-14)


@pytest.mark.parametrize("activation", [sp.tanh, sigmoid])
@pytest.mark.parametrize("scale", [1e-3, 0.2, 1e3])
def test_nonlinear_part_of_an_activation(activation, scale):
    f = activation(v * z)
    nu = Expectation((f - Expectation(f, z) - Expectation(z * f, z) * z) ** 2, z)
    g = mp.tanh if activation is sp.tanh else lambda x: mp.tanh(x / 2) / 2
    with mp.workdps(36):
        edges = sorted({0, 4, 14, *(x / scale for x in (2, 10, 100) if x < 14 * scale)})
        square = 2 * mp.quad(lambda x: g(scale * x) ** 2 * mp.npdf(x), edges)
        slope = 2 * mp.quad(lambda x: x * g(scale * x) * mp.npdf(x), edges)
        np.testing.assert_allclose(guarded(nu, scale, 0.0), float(square - slope**2), rtol=3e-14)


@pytest.mark.parametrize(
    "integrand", [sp.tanh(v * z) ** 2, sp.tanh(X), sigmoid(X), 1 - sp.tanh(X) ** 2, gelu(X) ** 2], ids=str
)
def test_plain_cases_stay_in_float64(integrand):
    compute, calls = compiled(Expectation(integrand, z)), []
    _guarded(lambda *x: calls.append(x) or compute(*x), [np.geomspace(1e-6, 1e6, 200), np.full(200, 0.3)])
    assert len(calls) == 1


def test_a_bare_step_can_be_integrated_in_decimals():
    mean = Expectation(sp.Heaviside(z - b), z, Uniform(0, 1))
    with np.errstate(all="ignore"):
        (value,), _, _ = _in_decimals(compiled(mean), [np.ones(1), np.full(1, 0.25)], 32)
    assert value[0] == pytest.approx(0.75, rel=1e-15)
