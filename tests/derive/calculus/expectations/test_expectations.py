"""The calculus of expectations, against quadrature that is split at the kinks."""

import os
import pickle
import subprocess
import sys

import mpmath as mp
import pytest
import sympy as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

from resolvent.derive.calculus.expectations.calculus import reduce_expectations
from resolvent.derive.language import functions as fn
from resolvent.derive.language.errors import UndefinedError
from resolvent.derive.language.expectation import Expectation as E
from resolvent.derive.language.laws import MarchenkoPastur

x, z, w, s, v, mu, a, b = sp.symbols("x z w s v mu a b", real=True)
p, c, lam = sp.symbols("p c lam", positive=True)
xi = sp.Symbol("xi", nonnegative=True)
t = sp.Symbol("t", complex=True)
Q = sp.Rational
relu, H, delta = fn.relu, sp.Heaviside, sp.DiracDelta

ACTIVATIONS = [relu, fn.leaky_relu, sp.Abs, sp.sign, fn.hardtanh, fn.elu, sp.erf, fn.gelu, sp.sin, sp.exp]


def numeric(f, variable):
    return sp.lambdify(variable, fn.unfold(f, primitives=True), "mpmath")


def normal_mean(f, kinks=(), variable=z):
    g = numeric(f, variable)
    points = sorted({-24, -12, -6, -3, 0, 3, 6, 12, 24, *(mp.mpf(sp.N(k, 30)) for k in kinks)})
    with mp.workdps(18):
        return complex(mp.quad(lambda y: g(y) * mp.npdf(y), points, method="gauss-legendre"))


def spectral_mean(f, ratio, variable=s):
    g = numeric(f, variable)
    with mp.workdps(20):
        ratio = mp.mpf(ratio.p) / ratio.q

        def weighted(angle):
            y = 1 + ratio + 2 * mp.sqrt(ratio) * mp.cos(angle)
            return g(y) * 2 * mp.sin(angle) ** 2 / (mp.pi * y)

        atom = (1 - 1 / ratio) * g(mp.mpf(0)) if ratio > 1 else 0
        return complex(mp.quad(weighted, [0, 2, mp.pi], method="gauss-legendre") + atom)


def value(expression, point):
    """The number, with any remaining expectations integrated."""

    def integrate(node):
        (variable,) = node.variables
        if isinstance(node.law, MarchenkoPastur):
            return spectral_mean(node.integrand, node.law.args[0], variable).real
        return normal_mean(node.integrand, variable=variable).real

    expression = expression.subs(point).replace(
        lambda node: isinstance(node, E), lambda node: sp.Float(integrate(node))
    )
    return complex(fn.unfold(expression, primitives=True).evalf(25))


def close(expected, rel=1e-12):
    return pytest.approx(expected, rel=rel, abs=1e-15)


def closed(expression):
    result = reduce_expectations(expression)
    assert not result.has(E, delta)
    return result


@pytest.mark.slow
@pytest.mark.parametrize("activation", ACTIVATIONS, ids=lambda f: f.__name__)
def test_moments_of_activations(activation):
    f = activation(x)
    integrands = [f, f**2] if activation is sp.sign else [f, f**2, f.diff(x), f.diff(x) ** 2]
    for g in (g.subs(x, v * z) for g in integrands):
        result = closed(E(g, z))
        for scale in (Q(7, 5), Q(-2, 3)):
            assert value(result, {v: scale}) == close(normal_mean(g.subs(v, scale), [1 / scale, -1 / scale]))
        assert value(result, {v: 0}) == close(value(g, {v: 0}))


@pytest.mark.slow
@pytest.mark.parametrize(
    "f",
    [
        relu(x) ** 2,
        fn.hardtanh(x),
        fn.elu(x),
        fn.gelu(x),
        sp.sin(x) * z**2,
        relu(x) * sp.cos(z),
        sp.Abs(sp.Abs(x) - 1) * sp.exp(-(z**2)),
        sp.Max(x, x**2),
        sp.Piecewise((sp.exp(x), (x > -1) & (x < 1)), (z, True)),
    ],
    ids=str,
)
def test_symbolic_scale_and_shift(f):
    g = f.subs(x, v * z + mu)
    result = closed(E(g, z))
    for scale, shift in [(Q(3, 2), Q(1, 3)), (Q(-1, 2), Q(-6, 5)), (0, Q(1, 3))]:
        point = {v: scale, mu: shift}
        kinks = [(level - shift) / scale for level in (-1, 0, 1) if scale]
        assert value(result, point) == close(normal_mean(g.subs(point), kinks))


@pytest.mark.parametrize("point", [{a: -1, b: 2}, {a: 2, b: Q(1, 2)}, {a: 1, b: 1}])
def test_kinks_in_either_order(point):
    f = relu(z - a) * sp.sign(z - b)
    assert value(closed(E(f, z)), point) == close(normal_mean(f.subs(point), point.values()))


@pytest.mark.parametrize("point", [{a: -2, b: 1, mu: 0}, {a: 1, b: Q(1, 2), mu: 3}, {a: 0, b: 1, mu: -1}])
def test_orders_of_kinks_that_contradict_each_other(point):
    for f in (fn.hardtanh(z + mu) * sp.sign(z), H(z - a) * H(b - z) * relu(z + mu)):
        kinks = [kink.subs(point) for kink in (a, b, -mu, 1 - mu, -1 - mu)]
        assert value(closed(E(f, z)), point) == close(normal_mean(f.subs(point), kinks))


FACTORS = [relu(x), sp.Abs(x), H(x), fn.hardtanh(x), fn.elu(x), sp.exp(x), sp.exp(-(x**2)), sp.cos(x), x**2]
FACTORS += [sp.erf(x), fn.gelu(x), sp.tanh(x), fn.sigmoid(x), x]
SCALES, SHIFTS = st.sampled_from([Q(1), Q(-1, 2), Q(3, 4)]), st.sampled_from([Q(0), Q(0), Q(1, 2), Q(-1)])


@pytest.mark.slow
@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.sampled_from(FACTORS), SCALES, SHIFTS), min_size=2, max_size=3))
def test_reduction_keeps_the_value_of_any_product(factors):
    f = sp.Mul(*(g.subs(x, scale * z + shift) for g, scale, shift in factors))
    kinks = [(level - shift) / scale for _, scale, shift in factors for level in (-1, 0, 1)]
    result = reduce_expectations(E(f, z))
    assert reduce_expectations(result) == result
    result = result.replace(
        lambda node: isinstance(node, E),
        lambda node: sp.Float(normal_mean(node.integrand, kinks, node.variables[0]).real),
    )
    assert value(result, {}) == close(normal_mean(f, kinks))


def test_far_tails_stay_finite_in_float64():
    modules = [{"erfcx": special.erfcx, "normal_cdf": special.ndtr}, "math"]
    elu = sp.lambdify(p, closed(E(fn.elu(p * z), z)), modules)
    assert elu(1e3) == close(1e3 / mp.sqrt(2 * mp.pi) - 0.5 + mp.exp(5e5) * mp.ncdf(-1e3))
    gelu = sp.lambdify(mu, closed(E(fn.gelu(z + mu), z)), modules)
    assert gelu(-13.0) == pytest.approx(-1.2342514118627577288e-19, rel=1e-12, abs=0)


@pytest.mark.slow
@pytest.mark.parametrize(
    "f", [H(x) ** 3, relu(x) ** 2, fn.hardtanh(x), fn.elu(x), sp.sign(x) * sp.exp(x), H(x**2 - 1)], ids=str
)
def test_derivatives_of_kinks_obey_integration_by_parts(f):
    g = f.subs(x, v * z + mu)
    for order in (1,) if f == H(x) ** 3 else (1, 2):
        result = closed(E(g.diff(z, order), z))
        for scale in (Q(3, 2), Q(-1, 2)):
            point = {v: scale, mu: Q(1, 3)}
            kinks = [(level - Q(1, 3)) / scale for level in (-1, 0, 1)]
            expected = normal_mean(g.subs(point) * sp.hermite_prob(order, z), kinks)
            assert value(result, point) == close(expected)


def test_a_delta_of_zero_weight_may_be_squared():
    result = closed(E(fn.elu(z).diff(z, 2) ** 2, z))
    assert value(result, {}) == close(normal_mean(sp.exp(2 * z) * H(-z)))


@pytest.mark.slow
def test_a_moving_boundary_adds_a_jump_to_the_derivative():
    f = sp.Piecewise((sp.tanh(a * z), z > a), (1, True)) ** 2
    result = reduce_expectations(E(f, z).diff(a))
    assert not result.has(delta)
    result = result.subs(a, Q(1, 2)).replace(
        lambda node: isinstance(node, E),
        lambda node: sp.Float(normal_mean(node.integrand, [Q(1, 2)], node.variables[0]).real),
    )
    ends = [normal_mean(f.subs(a, end), [end]) for end in (Q(50001, 100000), Q(49999, 100000))]
    assert value(result, {}) == close((ends[0] - ends[1]) / 2e-5, rel=1e-8)


@pytest.mark.parametrize(
    "f",
    [
        sp.sign(v * z).diff(z) ** 2,
        sp.exp(z**2),
        z * sp.exp(z**2 / 2),
        sp.tanh(z) * sp.exp(z**2),
        sp.exp(z**2) + sp.tanh(z) ** 2,
        1 / z,
        z / (z**2 - 2),
        1 / sp.Abs(z - a),
        sp.tan(z),
    ],
    ids=str,
)
def test_divergence_is_an_error(f):
    with pytest.raises(UndefinedError, match="diverges"):
        reduce_expectations(E(f, z))


@pytest.mark.slow
@pytest.mark.parametrize("factor", [1, z, z**2, sp.tanh(z), relu(z)], ids=str)
def test_no_number_outside_the_region_of_convergence(factor):
    f = factor * sp.exp(a * z**2)
    result = reduce_expectations(E(f, z))
    assert result.subs(a, 1) is sp.nan
    assert value(result, {a: Q(1, 5)}) == close(normal_mean(f.subs(a, Q(1, 5))))


def test_removable_singularities_are_left_to_quadrature():
    for f in (sp.sin(z) / z, H(z - 1) / z, 1 / sp.sqrt(sp.Abs(z))):
        assert reduce_expectations(E(f, z)) == E(f, z)


def test_parity():
    assert closed(E(sp.tanh(v * z), z)) == 0
    assert closed(E(fn.sigmoid(v * z), z)) == Q(1, 2)
    assert closed(E(z * fn.softplus(v * z), z)) == v / 2


def test_stein_is_shown_and_does_not_cancel():
    steps = []
    result = reduce_expectations(E(z * sp.tanh(v * z), z) ** 2, steps)
    assert result == (v * E(sp.sech(v * z) ** 2, z)) ** 2
    assert "Stein" in steps[0].reason
    assert steps[0].formulas[0].rhs ** 2 == result
    singular = E(z * sp.sign(z) * sp.sqrt(sp.Abs(z)), z)
    assert reduce_expectations(singular) == singular


def test_stein_to_any_order():
    f = sp.Function("f")
    result = reduce_expectations(E(z**3 * f(z), z))
    assert result == E(3 * f(z).diff(z) + f(z).diff(z, 3), z)


def residual(activation):
    f = activation(p * z)
    return reduce_expectations(E((f - E(f, z) - z * E(z * f, z)) ** 2, z))


def test_the_mean_squared_residual():
    assert residual(lambda x: x) == 0
    assert sp.expand(residual(relu) - p**2 * (Q(1, 4) - 1 / (2 * sp.pi))) == 0
    assert residual(sp.tanh) == E((sp.tanh(p * z) - z * p * E(sp.sech(p * z) ** 2, z)) ** 2, z)
    left = residual(fn.mish)
    assert not left.has(fn.mish)
    assert reduce_expectations(left) == left


def test_nested_and_joint_normals():
    assert closed(E(E(relu(z * w), z), w)) == 1 / sp.pi
    assert closed(E(sp.Abs(z + w), [z, w])) == 2 / sp.sqrt(sp.pi)


@pytest.mark.slow
@pytest.mark.parametrize("ratio", [Q(1, 4), Q(4)])
@pytest.mark.parametrize(
    ("f", "point"),
    [
        (s**5 - a * s, {a: 2}),
        (s**3 / (s + lam) ** 2, {lam: Q(1, 2)}),
        (1 / (s + lam) ** 3, {lam: Q(1, 2)}),
        *((s / (s - a) ** 2 + 1 / (s - a), {a: pole}) for pole in (-2, Q(1, 10), 12)),
        *((1 / (s - t) ** 2, {t: pole}) for pole in (1 + sp.I, 6 - 2 * sp.I, -1 + sp.I, 12, Q(1, 10))),
        (s / (s**2 - 2 * s + 5), {}),
        *((1 / ((s + lam) * (s + p)), {lam: 1, p: other}) for other in (1, 2)),
        *((s / (xi * s + p), {xi: scale, p: 2}) for scale in (0, 3)),
    ],
    ids=str,
)
def test_rational_integrands_under_marchenko_pastur(f, point, ratio):
    result = closed(E(f, s, MarchenkoPastur(c)))
    assert value(result, {**point, c: ratio}) == close(spectral_mean(f.subs(point), ratio))


def test_poles_on_the_spectrum_are_undefined():
    for f in (1 / s, 1 / (s - 2)):
        with pytest.raises(UndefinedError, match="support"):
            reduce_expectations(E(f, s, MarchenkoPastur(2)))
    result = closed(E(1 / (s - a), s, MarchenkoPastur(c)))
    assert result.subs({a: 2, c: 2}) is sp.nan
    assert result.subs({a: 0, c: 2}) is sp.nan
    assert value(result, {a: 0, c: Q(1, 4)}) == close(spectral_mean(1 / s, Q(1, 4)))


def test_a_negative_pole_gives_one_quadratic_surd():
    f = lam * xi * (1 + xi * (1 - 1 / c) * s / (lam * p)) / (xi * s + p * lam)
    result = closed(E(f, s, MarchenkoPastur(1 / c)))
    (root,) = (power for power in result.atoms(sp.Pow) if not power.exp.is_Integer)
    top, bottom = sp.fraction(result.subs(root, x))
    assert all(part.is_polynomial() for part in (top, bottom, root.base))
    for point in ({xi: 0, c: Q(3)}, {xi: 2, c: Q(3)}, {xi: 2, c: Q(1, 3)}):
        point |= {lam: Q(1, 2), p: 2}
        assert value(result, point) == close(spectral_mean(f.subs(point), 1 / point[c]))


@pytest.mark.parametrize("ratio", [Q(1, 4), Q(3)])
@pytest.mark.parametrize("f", [sp.log(s + c), 1 / (s + 1)], ids=str)
def test_derivative_in_the_ratio(f, ratio):
    result = reduce_expectations(E(f, s, MarchenkoPastur(c)).diff(c))
    ends = [spectral_mean(f.subs(c, end), end) for end in (ratio + Q(1, 10**5), ratio - Q(1, 10**5))]
    assert value(result, {c: ratio}) == close((ends[0] - ends[1]) / 2e-5, rel=1e-8)


def test_bound_variables():
    node = E(sp.tanh(v * z), z)
    assert node == E(sp.tanh(v * w), w) == pickle.loads(pickle.dumps(node))
    assert node.subs(z, 1) == node == node.xreplace({node.variables[0]: sp.S.One})
    assert node.subs(v, z) == E(sp.tanh(z * w), w)
    (bound,) = node.variables
    assert node.subs(v, bound).free_symbols == node.xreplace({v: bound}).free_symbols == {bound}
    assert E(E(sp.tanh(z + 2 * w), z) ** 2, w) == E(E(sp.tanh(w + 2 * z), w) ** 2, z)


def test_assumptions_follow_the_integrand():
    assert E(fn.sigmoid(v * z), z).is_positive
    assert E(sp.tanh(v * z) ** 2, z).is_nonnegative
    assert E(sp.tanh(z), z).is_positive is None
    assert E(sp.exp(t * z), z).is_real is None


def test_printing():
    assert str(E(sp.tanh(v * w), w)) == "E(tanh(v*z), z)"
    assert str(E(sp.tanh(z * w), w)) == "E(tanh(w*z), w)"
    assert str(E(sp.log(x), x, MarchenkoPastur(c))) == "E(log(s), s, law=marchenko_pastur(c))"
    assert sp.latex(E(z**2, z)) == r"\mathbb{E}_{z}\left[z^{2}\right]"


@pytest.mark.slow
def test_results_do_not_depend_on_hash_order():
    program = """
import sympy as sp
from resolvent.derive.calculus.expectations.calculus import reduce_expectations
from resolvent.derive.language.expectation import Expectation as E
from resolvent.derive.language.laws import MarchenkoPastur
from resolvent.derive.language.functions import elu, hardtanh
z, a, b = sp.symbols("z a b", real=True)
for node in E(elu(a*z + b), z), E(hardtanh(a*z).diff(z, 2)*z, z), E(1/(z - a)/(z - b), z, MarchenkoPastur(2)):
    print(reduce_expectations(node))
"""
    first, second = (
        subprocess.check_output([sys.executable, "-c", program], env={**os.environ, "PYTHONHASHSEED": seed})
        for seed in "12"
    )
    assert first == second
    assert b"erfcx" in first
