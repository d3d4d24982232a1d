import math

import numpy as np
import pytest
from mpmath import mp

from resolvent import InputError, compare

RIDGE = {
    "parameters": {"lambda": "positive", "phi": "positive"},
    "unknowns": {"m": "positive"},
    "system": {"equations": ["m = 1/(lambda + 1/(1 + phi*m))"]},
    "outputs": {"m": "m", "slope": "diff(m, lambda)"},
}


def textbook(lam, phi):
    b = lam + 1 - phi
    return (-b + np.sqrt(b**2 + 4 * lam * phi)) / (2 * lam * phi)


def careful(*, phi, lambda_):
    b = lambda_ + (1 - phi)
    s = np.abs(b) + np.sqrt(b**2 + 4 * lambda_ * phi)
    return np.where(b >= 0, 2 / s, s / (2 * lambda_ * phi))


def test_the_textbook_quadratic_formula_loses_everything():
    result = compare(textbook, RIDGE, "m", points=60)
    assert not result.passed
    assert not result
    assert result.digits_lost > 15
    assert result.digits_excused < 1
    lam, phi = result.worst["lambda"], result.worst["phi"]
    assert result.got == textbook(lam, phi)
    assert float(result.expected) == pytest.approx(careful(phi=phi, lambda_=lam), rel=1e-14)
    assert f"lambda={lam!r}, phi={phi!r}" in repr(result)


def test_the_careful_formula_passes():
    result = compare(careful, RIDGE, "m", points=60)
    assert (result.passed, result.compared) == (True, 60)
    assert result.digits_lost < 2


def test_values_pin_and_the_rest_is_sampled():
    result = compare(textbook, RIDGE, "m", lambda_="0.5:2:4", phi=[0.5, 2])
    assert (result.passed, result.compared) == (True, 8)
    result = compare(textbook, RIDGE, "m", {"lambda": 1e-9}, points=20)
    assert {point["lambda"] for point in result.inaccurate} == {1e-9}
    assert result.compared == 20


def test_digits_lost_and_excused():
    result = compare(lambda x: np.exp(x) - 1, "exp(x) - 1", x=1e-10)
    error = abs((math.exp(1e-10) - 1) / math.expm1(1e-10) - 1)
    assert result.digits_lost == pytest.approx(math.log10(error * 2**53))
    assert not result.passed
    assert compare(lambda x: np.exp(x) - 1, "exp(x) - 1", x=1e-10, tolerance=1e-6).passed
    result = compare(lambda x: x * x - 1, "x^2 - 1", x=1 + 1e-8)
    assert result.passed
    assert result.digits_lost > 6
    assert result.digits_excused == pytest.approx(8, abs=0.01)


@pytest.mark.parametrize(
    ("function", "source"),
    [
        (lambda x: np.tanh(x) * (1 + 1e-11), "tanh(x)"),
        (lambda x: np.sqrt(x * x), "x"),
        (lambda x: x + 1e-20, "x"),
        (lambda x: np.inf, "x"),
        (lambda x: 1.0 * (x >= 1), "heaviside(x - 1)"),
        (lambda x: np.sign(x - 1) + 0.5 * (x == 1), "sign(x - 1)"),
        (lambda x: -np.exp(x), "exp(x)"),
        (lambda x: x, "x + y"),
    ],
)
def test_faults_are_found(function, source):
    assert not compare(function, source, x="-1,0,1e-12,1,1000", points=10).passed


def masked(x):
    result = x.copy()
    result[x < 0] = 0
    return result


@pytest.mark.parametrize(
    ("function", "source"),
    [
        (np.exp, "exp(t)"),
        (math.erf, "erf(t)"),
        (np.sqrt, "sqrt(x)"),
        (lambda x: x if x > 0 else 0, "relu(x)"),
        (masked, "relu(x)"),
        (lambda **p: {"value": p["lambda_"] / p["b"]}, "lambda/b"),
    ],
)
def test_kinds_of_function(function, source):
    result = compare(function, source, points=40)
    assert result.passed
    assert result.compared > 10


def test_raising_and_nan_are_listed():
    result = compare(lambda x: math.exp(x) / (1 + math.exp(x)), "sigmoid(x)", x=[1, 1000])
    assert result.failures == (({"x": 1000.0}, "raised OverflowError: math range error"),)
    assert not result.passed
    result = compare(lambda x: np.exp(x) / (1 + np.exp(x)), "sigmoid(x)", x=1000)
    assert (result.failures[0][1], result.worst, result.passed) == ("gave NaN", None, False)


def test_the_wrong_complex_branch():
    semicircle = {
        "parameters": {"z": "upper"},
        "unknowns": {"m": "upper"},
        "system": {"equations": "m = -1/(z + m)"},
    }
    assert compare(lambda z: -2 / (z + np.sqrt(z - 2) * np.sqrt(z + 2)), semicircle, points=12).passed
    result = compare(lambda z: -2 / (z + np.sqrt(z * z - 4)), semicircle, z="1+1j,-1+1j")
    assert result.inaccurate == ({"z": -1 + 1j},)
    assert isinstance(result.expected, mp.mpc)


def test_functions_integers_and_defaults():
    model = {
        "parameters": {"f": "function", "n": "integer", "v": "positive", "c": {"default": "2*v"}},
        "outputs": {"y": "c*n*f(v)"},
    }

    def by_hand(f, n, v):
        return 2 * v * sum(f(v) for _ in range(n))

    assert compare(by_hand, model, f="tanh(x)^2", n=[1, 3], points=10).passed
    assert not compare(lambda n, v, c: 2 * v * n * np.tanh(v), model, f="tanh", n=1, points=10).passed
    with pytest.raises(InputError, match="No value for the function f"):
        compare(by_hand, model)


def test_text_stays_text_in_a_notebook():
    def broken(x):
        raise ValueError("<img src=x>")

    assert "ValueError: &lt;img" in compare(broken, "x", points=2)._repr_html_()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((textbook, RIDGE), "outputs are m, slope"),
        ((textbook, RIDGE, "slop"), "Did you mean 'slope'"),
        ((lambda a, phi: a, RIDGE, "m"), "takes a, which is not a parameter"),
        ((lambda x: (x, x), "x"), "one number"),
        ((lambda x: None, "x"), "one number"),
        (("x", np.exp), "first argument"),
        ((np.exp, "x < 1"), "no output"),
        ((np.log, "1/x", None, {"x": 0}), "No point could be compared"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(InputError, match=message):
        compare(*arguments)


def test_an_integer_result_is_not_searched_for_an_attribute_named_as_the_output():
    model = {"outputs": {"denominator": "1"}}
    assert compare(lambda: 1, model) and compare(lambda: 7, model).got == 7
