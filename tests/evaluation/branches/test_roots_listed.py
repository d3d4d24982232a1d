"""`roots`, against SciPy and mpmath."""

import math

import mpmath
import numpy as np
import pytest
from scipy.optimize import brentq

import resolvent
from resolvent import InputError

MAGNET = {
    "parameters": {"beta": "positive", "h": "real"},
    "unknowns": {"m": "[-1, 1]"},
    "system": {"equations": ["m = tanh(beta*(m + h))"]},
    "outputs": {"chi": "diff(m, h)"},
}


def model(unknowns, **system):
    return {"parameters": {"a": "real"}, "unknowns": unknowns, "system": system}


def test_three_roots_in_order_with_their_outputs():
    found = resolvent.roots(MAGNET, beta=2, h=0.1)
    brackets = (-1, -0.7), (-0.7, 0.7), (0.7, 1)
    expected = [brentq(lambda m: m - math.tanh(2 * (m + 0.1)), *ends, xtol=1e-16) for ends in brackets]
    assert [root["m"] for root in found] == pytest.approx(expected, rel=1e-14)
    slopes = [2 * (1 - m * m) for m in expected]
    assert [root["chi"] for root in found] == pytest.approx([s / (1 - s) for s in slopes], rel=1e-13)
    assert [root.stable for root in found] == [True, False, True]


def test_digits():
    middle = resolvent.roots(MAGNET, beta=2, h="1/10", digits=30)[1]
    with mpmath.workdps(40):
        expected = mpmath.findroot(lambda m: m - mpmath.tanh(2 * m + mpmath.mpf(1) / 5), -0.2)
        assert abs(middle["m"] - expected) < 1e-30
    assert middle.certified


def test_an_undefined_output_costs_only_itself():
    source = model({"x": "real"}, equations=["x = a*x - x^3"]) | {"outputs": {"y": "1/x", "w": "x + 1"}}
    left, middle, right = resolvent.roots(source, a=5)
    assert (left["y"], middle["w"], right["y"]) == (-0.5, 1, 0.5)
    assert math.isnan(middle["y"])
    assert list(middle.undefined) == ["y"]


@pytest.mark.parametrize(
    ("unknowns", "system", "a", "expected"),
    [
        # Where the first order is silent.
        ({"x": "real"}, {"potential": "x^4 + a*x^2"}, 0, [True]),
        ({"x": "real"}, {"potential": "x^4 + a*x^2"}, -1e-14, [True, False, True]),
        ({"x": "real"}, {"potential": "x^4 + a*x^2", "select": "maximum"}, 0, [False]),
        ({"x": "real"}, {"potential": "x^3 + a"}, 0, [False]),
        ({"x": "nonnegative"}, {"potential": "x^3 + a"}, 0, [True]),
        ({"x": "real"}, {"equations": ["x = a*x - x^3"]}, 1, [True]),
        ({"x": "real"}, {"equations": ["x = a*x + x^3"]}, 1, [False]),
        # It is a minimum along every line, and none along a parabola.
        ({"x": "real", "y": "real"}, {"potential": "(y - x^2)*(y - a*x^2)"}, 2, [False]),
        # A saddle whose ways down leave the domain.
        ({"x": "nonnegative", "y": "nonnegative"}, {"potential": "x^2 + y^2 + a*x*y"}, 3, [True]),
        ({"x": "nonnegative", "y": "real"}, {"potential": "x^2 + y^2 + a*x*y"}, 3, [False]),
        # The equations may come in any order, and either way round.
        ({"x": "real", "y": "real"}, {"equations": ["y = a*y", "x/2 = x"]}, 0.9, [True]),
        ({"x": "real", "y": "real"}, {"equations": ["y = a*y", "x/2 = x"]}, -1.1, [False]),
        ({"x": "positive", "y": "real"}, {"equations": ["x = a", "x*y = 3*y - 1"]}, 4, [True]),
        ({"x": "positive", "y": "real"}, {"equations": ["x = a", "x*y = 3*y - 1"]}, 2, [False]),
        ({"x": "real"}, {"equations": ["x^2 = a"]}, 4, [None, None]),
        ({"x": "complex"}, {"equations": ["x = x^2 + a"]}, 0.5, [False, False]),
    ],
)
def test_stability(unknowns, system, a, expected):
    assert [root.stable for root in resolvent.roots(model(unknowns, **system), a=a)] == expected


def test_given_filters_and_a_start_does_not():
    source = model({"x": {"domain": "real", "start": 2}}, equations=["x^3 = a*x"], given=["x < 1"])
    assert [root["x"] for root in resolvent.roots(source, a=4)] == [-2, 0]


@pytest.mark.slow
def test_a_mean_over_two_variables():
    source = model({"m": "[-1, 1]"}, equations=["m = E(tanh(a*m + u*tanh(w)/2), [u, w])"])
    u, weights = np.polynomial.hermite_e.hermegauss(150)
    noise, weights = np.outer(u, np.tanh(u)) / 2, np.outer(weights, weights) / (2 * math.pi)
    m = brentq(lambda m: m - (weights * np.tanh(2 * m + noise)).sum(), 0.5, 1, xtol=1e-15)
    found = resolvent.roots(source, a=2)
    assert [root["m"] for root in found] == pytest.approx([-m, 0, m], abs=1e-10)
    assert [root.stable for root in found] == [True, False, True]


def test_no_root_is_no_error():
    found = resolvent.roots(model({"x": "real"}, equations=["x^2 = a"]), a=-1)
    assert (len(found), found.complete, str(found)) == (0, True, "No root.")


def test_refusals():
    with pytest.raises(InputError, match="one point, and beta is swept"):
        resolvent.roots(MAGNET, beta=[1, 2], h=0)
    with pytest.raises(InputError, match=r"--roots is about the roots of a \[system\]"):
        resolvent.roots("x^2", x=1)
