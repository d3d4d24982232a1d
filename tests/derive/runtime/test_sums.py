"""Generated sums, series and vectors, against closed forms and mpmath."""

import math

import mpmath as mp
import numpy as np
import pytest
import sympy as sp
from formula_modules import in_wider_numbers, module_of

from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.functions import loggamma
from resolvent.derive.language.sums import Counting, Onward
from resolvent.derive.language.vectors import Entry, Length, Vector

k = sp.Symbol("k", integer=True)
a, b = sp.symbols("a b", positive=True)
m, n = sp.symbols("m n", integer=True)
z = sp.Symbol("z", real=True)


def total(term, low, high=sp.oo):
    law = Onward(low) if high is sp.oo else Counting(low, high)
    return Expectation(term / law.weight(k), k, law)


def close(actual, expected, rtol=1e-13):
    np.testing.assert_allclose(actual, np.array(expected, float), rtol=rtol, equal_nan=False)


@pytest.mark.slow
def test_ends_differ_between_points_and_a_sum_may_be_empty():
    lows, highs = np.array([1, 5, 3, -40, 1, 2]), np.array([100_000, 5, 2, 77, 40_000, -9])
    found = module_of(total(1 / (a + k**2), m, n)).evaluate(a=0.3, m=lows, n=highs).value
    close(
        found,
        [math.fsum(1 / (0.3 + j * j) for j in range(i, e + 1)) for i, e in zip(lows, highs, strict=True)],
        1e-15,
    )


@pytest.mark.slow
def test_a_sum_that_cancels_takes_more_digits():
    module = module_of(total((-a) ** k / sp.exp(loggamma(k + 1)), 0, n))
    close(module.evaluate(a=[3.0, 20.0], n=[40, 110]).value, np.exp([-3.0, -20.0]))


def test_an_inner_sum_may_end_at_the_outer_variable():
    j = sp.Symbol("j", integer=True)
    inner = Expectation(k / (a + j + k), j, Counting(1, k))
    expected = math.fsum(1 / (0.5 + i + e) for e in range(1, 21) for i in range(1, e + 1))
    close(module_of(total(inner, 1, n)).evaluate(a=0.5, n=20).value, expected)


@pytest.mark.slow
def test_means_inside_a_sum():
    module = module_of(total(Expectation(sp.cos(a * z / k) * sp.tanh(z) ** 2, z), 1, n))
    expected = mp.quad(
        lambda x: sum(mp.cos(2 * x / j) for j in (1, 2, 3)) * mp.tanh(x) ** 2 * mp.npdf(x), [0, 2, 5, 10]
    )
    close(module.evaluate(a=2, n=3).value, 2 * expected)


SERIES = {
    "slow": (k**-a, lambda a: mp.zeta(a), [1.01, 1.1, 2, 30]),
    "crossover": (
        1 / (k**2 + a**2),
        lambda a: (mp.pi * a * mp.coth(mp.pi * a) - 1) / (2 * a**2),
        [1e-3, 1, 1e6, 1e12],
    ),
    "cutoff": (sp.exp(-k / a) / k, lambda a: -mp.log(-mp.expm1(-1 / a)), [0.1, 30, 1e7]),
    "kink": (
        sp.Min(1, (a / k) ** 2),
        lambda a: mp.floor(a) + a**2 * mp.zeta(2, mp.floor(a) + 1),
        [0.5, 5000.3],
    ),
    "peak": (sp.exp(-((k - a) ** 2)) + k**-2, lambda a: mp.jtheta(3, 0, 1 / mp.e) + mp.zeta(2), [3000, 70]),
    "wide peak": (sp.exp(-((k - a) ** 2) / a), lambda a: mp.sqrt(mp.pi * a), [100, 1e6]),
    "alternating": ((-a) ** k, lambda a: -a / (1 + a), [0.5, 0.99]),
    "telescope": (1 / k - 1 / (k + a), lambda a: mp.harmonic(a), [0.5, 1e4]),
}


@pytest.mark.parametrize("name", SERIES)
def test_series(name):
    term, exact, points = SERIES[name]
    with mp.workdps(30):
        expected = [exact(mp.mpf(x)) for x in points]
    close(module_of(total(term, 1)).evaluate(a=points).value, expected)


@pytest.mark.parametrize(
    ("term", "points"),
    [(k**-a, [0.5, 1.0]), (sp.cos(a * k) / k, [1.0, 2 * np.pi]), ((-a) ** k, [1.0, 2.0])],
    ids=str,
)
@pytest.mark.slow
def test_a_series_that_does_not_settle_has_no_value(term, points):
    module = module_of(total(term, 1), decimal_means=False)
    assert np.isnan(module.evaluate(a=points, on_error="nan").value).all()


@pytest.mark.slow
def test_sums_in_pairs_and_decimals():
    module = module_of(total(1 / (a + k**2), 1) - total(1 / (a + k**2), 1, 50))
    with mp.workdps(40):
        exact = mp.im(mp.digamma(51 + 2j)) / 2
        for value, error in in_wider_numbers(module, 4.0):
            assert abs(value - exact) <= error < 1e-16 * exact


def test_vectors_are_keywords_and_are_checked():
    eta = Vector("eta", "positive").sampled()
    module = module_of(total(Entry(eta, k) / (a + Entry(eta, k)), 1, Length(eta)) + Entry(eta, n))
    data = np.arange(1, 100_001) ** -1.5
    found = module.evaluate(a=[[1e-4], [1.0]], n=[1, 100_000], eta=data).value
    close(found, [math.fsum(data / (x + data)) + data[[0, -1]] for x in (1e-4, 1)], 1e-15)
    assert set(module.evaluate(a=1, n=[0, 3], eta=[1, 2], on_error="nan").status) == {"undefined"}
    assert "eta: a vector of positive numbers" in module.__doc__
    for bad in ([], [[1.0]], 1.0, [1, np.inf], [1, 0], np.ma.array([1, 2], mask=[0, 1])):
        with pytest.raises(ValueError, match="eta"):
            module.evaluate(a=1, n=1, eta=bad)
    with pytest.raises(TypeError, match="real numbers"):
        module.evaluate(a=1, n=1, eta=[1j])
