"""The two independent routes to an expectation: quadrature of the statement, and sampling."""

import numpy as np
import pytest
import sympy as sp
from mpmath import mp
from second_route import as_written, sampled

from resolvent.checks.route import check_route
from resolvent.checks.sampling import check_sampling
from resolvent.derive.kernel.stages import Assignment, Kernel
from resolvent.numerics.statements.quadratures import to_mp
from resolvent.reading.files import build_model, one_liner

# Each statement with its closed form, worked by hand.
KNOWN = {
    "E(relu(z - 1), z)": "normal_pdf(1) - normal_cdf(-1)",
    "E(abs(x - 1), x, law=normal(1, 4))": "2*sqrt(2/pi)",
    "E(abs(x), x, law=semicircle(4))": "16/(3*pi)",
    "E(relu(x), x, law=uniform(-1, 3))": "9/8",
    "E(x^2, x, law=discrete([-1, 2], [1/3, 2/3]))": "3",
    "E(heaviside(1 - s), s, law=marchenko_pastur(2))": "1/2 + 1/(2*pi)",
    "E(s^2, s, law=marchenko_pastur(1/3))": "4/3",
    "E(step(u)*step(w), [u, w], cov=[[4, 1], [1, 1]])": "1/3",
    "E(relu(u)*relu(-w), [u, w], cov=[[1, -2], [-2, 4]])": "1",
    "E(abs(u + w - 3), [u, w], mean=[1, 2], cov=[[1, 1/2], [1/2, 1]])": "sqrt(6/pi)",
    "E(step(u - w)*step(u + 2*w), [u, w])": "1/4 + asin(-1/sqrt(10))/(2*pi)",
    "E(E(step(z - w), w)^2, z)": "1/3",
    "E(E(abs(x - y), y, law=uniform(0, 1)), x, law=uniform(0, 1))": "1/3",
    "E(E(s*z^2, z), s, law=marchenko_pastur(3))": "1",
    "E(a*b*c^2, [a, b, c], cov=[[2, 1, 1], [1, 2, 1], [1, 1, 2]])": "4",
    "E(relu(x - 1), x, law=laplace(2))": "exp(-1/2)",
    "E(step(x - 1), x, law=student_t(1))": "1/4",
}


def claim(source, closed_form):
    model = one_liner(source, {})
    return model, Kernel(model.name, "", model.parameters, (), one_liner(closed_form, {}).outputs)


@pytest.mark.slow
@pytest.mark.parametrize(("source", "closed_form"), KNOWN.items())
def test_quadrature_passes_the_closed_form_and_catches_a_planted_one(source, closed_form):
    right = check_route("", *claim(source, closed_form), [{}], 1)
    assert right.passed, right.detail
    assert check_route("", *claim(source, f"1.00001*({closed_form})"), [{}], 1).failures


@pytest.mark.parametrize(("source", "closed_form"), KNOWN.items())
def test_sampling_passes_the_closed_form_and_catches_a_planted_one(source, closed_form):
    right = check_sampling("", *claim(source, closed_form), [{}], 0)
    assert right.passed, right.detail
    assert check_sampling("", *claim(source, f"1.2*({closed_form})"), [{}], 0).failures


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "closed_form"),
    [
        ("E(diff(relu(3*z), z, z), z)", "3*normal_pdf(0)"),
        ("E(diff(relu(u), u, u)*w^2, [u, w], cov=[[1, 1/2], [1/2, 1]])", "3/4*normal_pdf(0)"),
        ("E(diff(step(x - 1), x), x, law=uniform(0, 4))", "1/4"),
    ],
)
def test_a_delta_is_integrated_but_not_sampled(source, closed_form):
    assert check_route("", *claim(source, closed_form), [{}], 1).passed
    assert check_route("", *claim(source, f"1.001*({closed_form})"), [{}], 1).failures
    sampling = check_sampling("", *claim(source, closed_form), [{}], 0)
    assert not sampling.points
    assert "delta" in sampling.detail


@pytest.mark.parametrize(
    ("source", "closed_form", "reason"),
    [
        ("E(exp(3*z^2/8), z)", "2", "variance"),
        ("E(z + 10^9*step(z - 6), z)", "10^9*normal_cdf(-6)", "too rare"),
        ("E(x^2, x, law=student_t(3))", "3", "variance"),
        ("E(tanh(x) + x^2/10^4, x, law=student_t(2.05))", "0.0041", "variance"),
    ],
)
def test_a_sample_that_cannot_judge_says_why(source, closed_form, reason):
    sampling = check_sampling("", *claim(source, closed_form), [{}], 0)
    assert (sampling.points, sampling.failures) == (0, ())
    assert reason in sampling.detail


def test_the_standard_error_is_calibrated():
    model = one_liner("E(relu(z), z)/E(x, x, law=uniform(0, 1))", {})
    rng = np.random.default_rng(0)
    values, errors = np.transpose([sampled(model, rng) for _ in range(100)])
    assert 0.75 < np.std((values - np.sqrt(2 / np.pi)) / errors) < 1.25


@pytest.mark.parametrize(("factor", "passes"), [(1, True), (sp.Rational(11, 10), False)])
def test_a_wrong_root_of_a_system_with_an_expectation_is_caught_by_each(factor, passes):
    model = build_model(
        {
            "parameters": {"b": "positive"},
            "unknowns": {"q": "positive"},
            "system": {"equations": ["q = E(relu(sqrt(q)*z)^2, z) + b"]},
            "outputs": {"q": "q", "slope": "diff(q, b)"},
        },
        "relu",
    )
    b, q = model.parameters[0].symbol, model.unknowns[0].symbol
    kernel = Kernel(
        "relu", "", model.parameters, (Assignment(q, 2 * b * factor),), {"q": q, "slope": sp.S(2)}
    )
    points = [{"b": sp.Rational(3, 10)}]
    for check in (check_route("", model, kernel, points, 1), check_sampling("", model, kernel, points, 0)):
        assert (check.passed, check.points) == (passes, 1), check.detail


def test_one_variable_keeps_its_full_precision_under_any_law():
    with mp.workdps(25):
        value = to_mp(as_written(one_liner("E(exp(x), x, law=semicircle())", {}), 2))
        assert abs(value / mp.besseli(1, 2) - 1) < 1e-23
