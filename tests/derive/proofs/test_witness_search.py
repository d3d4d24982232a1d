"""The witness search alone, with no prover to help it."""

import re

import pytest

import resolvent
from resolvent.derive.proofs.question import pose
from resolvent.derive.proofs.search import Search
from resolvent.evaluation.sources import load

DOMAINS = {"x": "real", "y": "real", "k": "positive integer", "n": "integer", "c": "complex", "h": "upper"}


def searched(text, pinned=()):
    model = load(text, {name: DOMAINS[name] for name in re.findall(r"\b[xyknch]\b", text)})
    (claim,) = model.claims
    return Search(pose(model, claim.links[0], claim.given), 0, pinned).thorough(20)


@pytest.mark.parametrize(
    "text",
    [
        "sqrt(x^2) = x",
        "log(x*y) = log(x) + log(y)",
        "exp(-1e6*(x - 3.7)^2) < 1/2",
        "min(x, 1e20) = x",
        "sin(x)^2 + cos(x)^2 = 1 + 1e-60",
        "x^2 + y^2 > 2*x*y",
        "cos(x) != x",
        "sqrt(k) != 12345678",
        "n*sqrt(abs(n)) != -10^21",
        "sin(x)^2 + cos(x)^2 + max(0, 5000 - x) > 1",
        "E(tanh(x*z)^2, z) + E(1/cosh(x*z)^2, z) = 1 + 1e-25",
    ],
)
def test_false_claim_is_refuted(text):
    finding = searched(text)
    assert finding.verdict == "refuted"
    assert all(abs(float(value)) < 1e30 for value in finding.counterexample.values())


@pytest.mark.slow
@pytest.mark.parametrize("text", ["sin(2*x) = 2*sin(x)*cos(x)", "tanh(x) < 1", "x^2 + y^2 >= 2*x*y"])
def test_true_claim_is_confirmed(text):
    assert searched(text).verdict == "confirmed"


def test_a_change_of_sign_between_two_pinned_values_refutes_nothing():
    assert searched("x + tanh(y)/10 != 1/2", [{"x": 0}, {"x": 1}]).verdict == "confirmed"


@pytest.mark.parametrize("text", ["c^2 + c + 5 != 0", "h^2 + 7 != 0", "abs(c^2 + 7)^2 > 0", "exp(c) != -5"])
def test_a_zero_off_the_real_axis_is_seen(text):
    assert "The sides meet" in searched(text).evidence


@pytest.mark.parametrize("text", ["abs(c^2 + 7) >= 1/1000", "abs(exp(c) + 5) >= 1e-6"])
def test_a_failure_around_a_complex_zero_is_found(text):
    assert searched(text).verdict == "refuted"


def test_a_complex_zero_that_is_a_short_decimal_is_a_witness():
    assert searched("h^2 - 6*h + 25 != 0").counterexample == {"h": "3+4j"}


@pytest.mark.slow
@pytest.mark.parametrize("text", ["k^2 != 2*10^30", "exp(c) != 0", "h^2 != 2"])
def test_a_zero_outside_the_claim_is_no_doubt(text):
    assert searched(text).verdict == "confirmed"


@pytest.mark.slow
def test_a_complex_zero_of_a_cancelled_divisor_is_no_doubt():
    problem = {"parameters": {"c": "complex"}, "claims": {"cancelled": "(c^2 + 7)^2/(c^2 + 7) != 0"}}
    assert resolvent.verify(problem)["cancelled"].verdict == "confirmed"


def test_constant_inequality_is_proved():
    assert searched("pi < 22/7").verdict == "proved"
