"""One mean inside another, where the integrand has a cusp, a cone or a curved kink."""

import pytest
from mpmath import mp

import resolvent
from resolvent import evaluate

SQUARE, UNIT, NORMAL = ", law=uniform(-2, 2)", ", law=uniform(0, 1)", ""
CIRCLE = ", law=semicircle(1)"


def nested(integrand, inner, outer):
    return f"E(E({integrand}, u{inner}), w{outer})"


def radius_from(a, b):
    """The mean distance from (a, b) in the square, by the closed form for each of four rectangles."""

    def corner(x, y):
        return (2 * x * y * mp.hypot(x, y) + x**3 * mp.asinh(y / x) + y**3 * mp.asinh(x / y)) / 6

    return sum(corner(2 + i * mp.mpf(a), 2 + j * mp.mpf(b)) for i in (1, -1) for j in (1, -1)) / 16


@pytest.mark.slow
@pytest.mark.parametrize(
    ("integrand", "inner", "outer", "reference"),
    [
        ("sqrt((u - 1/4)^2 + (w + 1.5)^2)", SQUARE, SQUARE, lambda: radius_from(0.25, -1.5)),
        ("sqrt((u - 1)^2 + w^2)", NORMAL, NORMAL, lambda: mp.sqrt(mp.pi / 2) * mp.hyp1f1(-0.5, 1, -0.5)),
        ("abs(u - w)^(1/2)", UNIT, UNIT, lambda: mp.mpf(8) / 15),
        ("abs(u - w)^(-1/2)", UNIT, UNIT, lambda: mp.mpf(8) / 3),
        ("log(abs(u - w))", CIRCLE, CIRCLE, lambda: mp.mpf(-1) / 4),
        ("sqrt(relu(1 - u^2 - w^2))", SQUARE, SQUARE, lambda: mp.pi / 24),
        ("sqrt(u^2 + w^2)*sin(u + w)", NORMAL, SQUARE, lambda: 0),
    ],
)
def test_digits(integrand, inner, outer, reference):
    found = evaluate(nested(integrand, inner, outer), digits=17)
    with mp.workdps(30):
        assert abs(found["value"] - reference()) <= 1e-16 * abs(reference())
    assert not found.certified["value"]


@pytest.mark.slow
def test_the_radius_in_a_square():
    source = nested("sqrt(u^2 + w^2)", SQUARE, SQUARE)
    assert evaluate(source, digits=14).text("value") == [mp.nstr(radius_from(0, 0), 14)]
    assert evaluate(source)["value"] == pytest.approx(float(radius_from(0, 0)), rel=1e-13)


def test_a_kink_that_moves_with_a_parameter_and_a_function():
    found = evaluate(nested("sqrt(abs(u - a*tanh(w)))", UNIT, UNIT), a="1/3", digits=17)["value"]
    with mp.workdps(25):
        want = mp.quad(lambda w: ((t := mp.tanh(w) / 3) ** 1.5 + (1 - t) ** 1.5) * 2 / 3, [0, 1])
        assert abs(found - want) < 1e-17


@pytest.mark.slow
def test_a_kink_that_runs_off_to_infinity():
    found = evaluate("E(E(relu(u*w - 1)*sqrt(abs(u)), u), w)", digits=17)["value"]
    with mp.workdps(25):
        # The mean over w, for u > 0, is u·φ(1/u) - Φ(-1/u).
        want = 2 * mp.quad(
            lambda u: (u * mp.npdf(1 / u) - mp.ncdf(-1 / u)) * u**0.5 * mp.npdf(u), [0, 1, 4, 14]
        )
        assert abs(found / want - 1) < 1e-16


@pytest.mark.slow
def test_a_singular_one_in_float64():
    found = evaluate(nested("1/sqrt(u^2 + w^2)", SQUARE, SQUARE))["value"]
    assert found == pytest.approx(float(mp.asinh(1)), rel=1e-13)


def test_a_smooth_mean_is_still_certified():
    assert evaluate(nested("log(1 + u + w)", UNIT, UNIT), digits=17).certified["value"]


def test_a_divergent_one_is_refused():
    with pytest.raises(resolvent.InputError, match="does not exist"):
        evaluate(nested("sqrt(u^2 + w^2)*exp(u^2/2)", NORMAL, NORMAL), digits=14)
