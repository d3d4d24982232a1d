"""Generated proximal points, against bisection in mpmath."""

import mpmath as mp
import numpy as np
import pytest
import sympy as sp
from formula_modules import in_wider_numbers, module_of

from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.functions import sigmoid, softplus
from resolvent.derive.language.proximal import Penalty, Proximal

p, x, z = sp.symbols("p x z", real=True)
t = sp.Symbol("t", positive=True)

# Each penalty, its slope, and the lower end of its domain.
PENALTIES = {
    "logistic": (softplus(p), lambda p: 1 / (1 + mp.exp(-p)), -sp.oo),
    "poisson": (sp.exp(p), mp.exp, -sp.oo),
    "quartic": (p**4, lambda p: 4 * p**3, -sp.oo),
    "bridge": (p ** sp.Rational(3, 2), lambda p: 1.5 * mp.sqrt(p), 0),
    "entropy": (p * sp.log(p), lambda p: mp.log(p) + 1, 0),
}


def proximal(name, argument=x):
    f, _, low = PENALTIES[name]
    return Proximal(Penalty.of(f, p, sp.S(low), sp.oo)[0], t, argument)


def bisected(name, t, x):
    """In u, where p = ±exp(u)."""
    _, slope, low = PENALTIES[name]
    sign, a, b = 1 if low == 0 or t * slope(0) < x else -1, mp.mpf(-700), mp.mpf(40)
    for _ in range(130):
        p = sign * mp.exp(u := (a + b) / 2)
        a, b = (a, u) if sign * (p + t * slope(p) - x) > 0 else (u, b)
    return p


@pytest.mark.parametrize("name", PENALTIES)
@pytest.mark.slow
def test_at_every_scale(name):
    points = [(1, 0.7), (1e-9, 3), (1e9, 2), (1e4, 1e-6), (0.01, 900), (3, 1e12)]
    points += [] if name == "bridge" else [(0.5, -200), (1e6, -3)]
    with mp.workdps(40):
        expected = [float(bisected(name, *map(mp.mpf, point))) for point in points]
    ts, xs = np.array(points).T
    found = module_of(proximal(name)).evaluate(t=ts, x=xs).value
    np.testing.assert_allclose(found, expected, rtol=1e-13, atol=0, equal_nan=False)


def test_a_root_on_an_end_of_its_domain():
    assert module_of(proximal("bridge", sp.Max(x, 0))).evaluate(t=1, x=[-1, 0]).value.tolist() == [0, 0]


def test_in_pairs_and_decimals():
    with mp.workdps(40):
        exact = bisected("logistic", 3, mp.mpf(0.25))
        for value, error in in_wider_numbers(module_of(proximal("logistic")), 3.0, 0.25):
            assert abs(value - exact) <= error < 1e-24


@pytest.mark.slow
def test_under_a_mean():
    """With the proximal point as the variable, the mean is an ordinary integral."""
    module = module_of(Expectation(sigmoid(proximal("logistic", x * z)) ** 2, z))

    def reference(t, x):
        def integrand(p):
            s = 1 / (1 + mp.exp(-p))
            return s**2 * mp.npdf((p + t * s) / x) * (1 + t * s * (1 - s)) / x

        return float(mp.quad(integrand, sorted({-10 * x - t, -x, -40, -10, -3, 0, 3, 10, 40, x, 10 * x})))

    found = module.evaluate(t=[1, 20, 2], x=[2, 5, 1e4]).value
    with mp.workdps(20):
        np.testing.assert_allclose(
            found, [reference(1, 2), reference(20, 5), reference(2, 10**4)], rtol=1e-13
        )
