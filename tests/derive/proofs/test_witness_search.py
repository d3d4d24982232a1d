"""The witness search alone, with no prover to help it."""

import pytest

from resolvent.derive.proofs.question import pose
from resolvent.derive.proofs.search import Search
from resolvent.evaluation.sources import load


def searched(text):
    model = load(text, {name: "real" for name in "xy" if name in text.replace("exp", "").replace("max", "")})
    (claim,) = model.claims
    return Search(pose(model, claim.links[0], claim.given), 0, ()).thorough(20)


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


def test_constant_inequality_is_proved():
    assert searched("pi < 22/7").verdict == "proved"
