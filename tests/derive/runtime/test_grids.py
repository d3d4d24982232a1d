"""Means on a fixed grid, and what the grid must not miss, against mpmath and closed forms."""

import mpmath as mp
import numpy as np
import pytest
import sympy as sp
from formula_modules import module_of

import resolvent
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.functions import normal_cdf, relu, sigmoid

z, w, y, b = sp.symbols("z w y b", real=True)
a = sp.Symbol("a", positive=True)


def on_a_grid(formula):
    """The module, which fails if it turns to adaptive quadrature."""
    module = module_of(formula)
    module._integral = None
    return module


def close(actual, expected):
    np.testing.assert_allclose(actual, np.array(expected, float), rtol=1e-13, equal_nan=False)


def mean(f, *places):
    with mp.workdps(20):
        return mp.quad(lambda x: f(x) * mp.npdf(x), sorted({-12, -4, 0, 4, 12, *places}))


@pytest.mark.parametrize("power", [2, 6, 20])
@pytest.mark.slow
def test_poles_of_high_order(power):
    scales = [0.01, 0.3, 1.0, 7.0]
    found = on_a_grid(Expectation(sp.sech(a * z + b) ** power, z)).evaluate(a=scales, b=0.2).value
    close(found, [mean(lambda x, s=s: mp.sech(s * x + 0.2) ** power, -1, -0.3, 0.3, 1) for s in scales])


def test_a_high_power_whose_step_has_little_mass():
    found = on_a_grid(Expectation(normal_cdf(a * z + b) ** 8, z)).evaluate(a=6.8, b=13.1).value
    expected = mean(lambda x: mp.ncdf(6.8 * x + 13.1) ** 8, -2.5, -2, -1.5, -1)
    np.testing.assert_allclose(found, float(expected), rtol=1e-14)


@pytest.mark.slow
def test_kinks_and_jumps():
    module = on_a_grid(Expectation(relu(a * z - b) * sp.tanh(z) + sp.Heaviside(z - 2 * b) * sigmoid(z), z))
    expected = [
        mean(lambda x, c=c: max(2 * x - c, 0) * mp.tanh(x) + (x > 2 * c) / (1 + mp.exp(-x)), c / 2, 2 * c)
        for c in (-1, 0.25, 3)
    ]
    close(module.evaluate(a=2, b=[-1, 0.25, 3]).value, expected)


def test_a_kink_in_two_variables():
    """E[sign(z)·1(w + az > 0)] is atan(a)/π."""
    module = on_a_grid(Expectation(sp.sign(z) * sp.Heaviside(w + a * z), (z, w)))
    close(module.evaluate(a=[0.3, 1, 4]).value, np.arctan([0.3, 1, 4]) / np.pi)


@pytest.mark.slow
@pytest.mark.parametrize("step", [sp.erf, sp.sign])
def test_a_power_of_the_inner_variable(step):
    """By Stein's identity, E[w·f(az + w) | z] is the mean of f′, which is a normal density in z."""
    found = on_a_grid(Expectation(sp.tanh(z) ** 2 * w * step(a * z + w), (z, w))).evaluate(a=0.75).value
    spread = mp.sqrt(1.5 if step is sp.erf else 1)
    close(found, mean(lambda x: mp.tanh(x) ** 2 * 2 * mp.npdf(0.75 * x, 0, spread)))


@pytest.mark.slow
def test_three_levels():
    """The mean of Φ over a normal is Φ again."""
    inner = Expectation(normal_cdf(b + a * z + w / 2 + y), y)
    found = on_a_grid(Expectation(Expectation(inner, w) ** 2, z)).evaluate(a=0.7, b=0.3).value
    close(found, mean(lambda x: mp.ncdf((0.3 + 0.7 * x) / 1.5) ** 2))


@pytest.mark.slow
def test_one_step_of_replica_symmetry_breaking():
    """With m = 2, E cosh(u + w)² = (1 + e²·cosh 2u)/2."""
    formula = Expectation(sp.log(Expectation(sp.cosh(a * z + w) ** b, w)), z)
    expected = mean(lambda x: mp.log((1 + mp.e**2 * mp.cosh(3 * x)) / 2), -1, 1)
    close(on_a_grid(formula).evaluate(a=1.5, b=2).value, expected)


T = sp.tanh(z)


@pytest.mark.parametrize(
    ("extra", "point", "exact"),
    [
        (
            b * sp.exp(-a * (z - 1) ** 2),
            (1e8, 1),
            lambda: mp.exp(-1e8 / (1 + mp.mpf(2e8))) / mp.sqrt(1 + 2e8),
        ),
        (
            b * sp.exp(-a * (T - sp.S.Half) ** 2),
            (1e14, 1),
            lambda: mp.npdf(mp.atanh(0.5)) * mp.sqrt(mp.pi) / 0.75e7,
        ),
        (b * sp.erf(a * z - 1), (40, 1e-8), lambda: -1e-8 * mp.erf(1 / mp.sqrt(3201))),
        (b * sp.cos(a * z), (64 * np.pi / 19 * 4, 1e-6), lambda: 0),
        (sigmoid(z) * sp.exp(a * z - b), (20, 200), lambda: mean(lambda x: 1 / (1 + mp.exp(-x - 20)))),
        (
            b * sp.Heaviside(z - a) * sp.Heaviside(a + 1 - z),
            (15, 1e50),
            lambda: 1e50 * (mp.ncdf(-15) - mp.ncdf(-16)),
        ),
    ],
    ids=["peak", "hidden peak", "small step", "wave", "far mass", "far window"],
)
@pytest.mark.slow
def test_nothing_hides_beside_a_smooth_term(extra, point, exact):
    found = module_of(Expectation(T**2 + extra, z)).evaluate(a=point[0], b=point[1]).value
    close(found, mean(lambda x: mp.tanh(x) ** 2) + exact())


@pytest.mark.slow
def test_two_variables_in_pairs():
    module = on_a_grid(
        Expectation(sp.tanh(a * z + w) ** 2, (z, w)) + Expectation(sp.tanh(z) * sp.erf(a * z + w), (z, w))
    )
    track, pair = module._Tracked, module._pair
    [found] = module._outputs([True], track(pair(1)), track(module._PAIR_PI), track(pair(np.array([0.75]))))
    with mp.workdps(30):
        nodes = (mp.mpf(k) / 12 for k in range(-150, 151))
        exact = (
            sum(
                (mp.tanh(1.25 * x) ** 2 + mp.tanh(x) * mp.erf(0.75 * x / mp.sqrt(3))) * mp.npdf(x)
                for x in nodes
            )
            / 12
        )
        assert abs(mp.mpf(found.value.hi[0]) + found.value.lo[0] - exact) <= found.error[0] < 1e-19


@pytest.mark.slow
def test_a_constant_integrand_can_be_shown_to_be_zero():
    formula = Expectation(sp.log(1 - b + b * sp.exp(sp.tanh(y * z))), z)
    assert module_of(formula).evaluate(b=0.05, y=0).value == 0


@pytest.mark.slow
def test_gardner_stays_in_float64_near_capacity():
    potential = "alpha*E(log(normal_cdf(-sqrt(q/(1 - q))*z)), z) + log(1 - q)/2 + q/(2*(1 - q))"
    model = {
        "parameters": {"alpha": "positive"},
        "unknowns": {"q": {"domain": "(0, 1)", "start": 0.9985}},
        "system": {"potential": potential},
        "outputs": {"q": "q", "entropy": "potential"},
    }
    module = resolvent.derivation(model, check=False).evaluator
    module._PAIR_PI = module._in_decimals = None
    with mp.workdps(25):
        q = 1 - mp.mpf(2) ** -9
        s, places = mp.sqrt(q / (1 - q)), [-12, -4, -1, -0.2, 0, 0.2, 1, 12]
        alpha = q / (1 - q) / mp.quad(lambda x: (mp.npdf(s * x) / mp.ncdf(s * x)) ** 2 * mp.npdf(x), places)
        logs = mp.quad(lambda x: mp.log(mp.ncdf(s * x)) * mp.npdf(x), places)
        entropy = alpha * logs + mp.log(1 - q) / 2 + q / (2 * (1 - q))
    result = module.evaluate(alpha=float(alpha))
    close(result.q, q)
    # The condition number of the entropy is about 40.
    np.testing.assert_allclose(result.entropy, float(entropy), rtol=4e-12)
