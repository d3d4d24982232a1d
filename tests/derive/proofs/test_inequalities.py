"""The provers of inequalities, asked directly so that no counterexample can mask a false proof."""

import json

import pytest

import resolvent
from resolvent.api.verification import gather
from resolvent.derive.proofs import inequalities
from resolvent.derive.proofs.question import pose
from resolvent.derive.proofs.sign_prover import Prover

HEADER = """[system]
equations = ["1/m = a + 1/(1 + b*m)"]
[parameters]
x = "real"
y = "real"
a = "positive"
b = "positive"
u = "[0, 1]"
T = "[1, inf)"
[unknowns]
m = "positive"
"""
TRUE = [
    "x^2 + y^2 >= 2*x*y", "sqrt(a*b) <= (a + b)/2", "abs(x + y) <= abs(x) + abs(y)", "exp(x) >= 1 + x",
    "log(1 + a) < a", "tanh(a) <= a", "(1 + a)^T >= 1 + T*a", "(1 - u)^T <= exp(-u*T)", "a*m <= 1",
    "diff(m, a) < 0", "x^4 - x + 1 != 0", "a^3 + b^3 >= a^2*b + a*b^2", "sin(a) <= a", "relu(x) >= x",
    "E(tanh(a*z + x)^2, z) < 1", "E(tanh(z + x), z)^2 <= E(tanh(z + x)^2, z)", "cos(x) >= 1 - x^2/2",
]  # fmt: skip
FALSE = [
    "x^2 > 0", "exp(x) > 1 + x", "exp(x) >= 1 + x + 1e-20", "(x - 1/3)^2 >= 1e-40", "sqrt(x) >= 0",
    "tanh(x) <= x", "u*(1 - u) > 0", "sqrt(a*b) < (a + b)/2", "1/x <= 1", "a*m <= 1 - 1e-20", "abs(x) != 0",
    "(1 + a)^u >= 1 + u*a", "1 - 2*exp(-10^12*(u - 1/3)^2) > 0", "tan(a) >= a", "log(1 + u) < u",
    "cos(u) >= 1 - u^2/2 + 1e-20",
]  # fmt: skip


def written(tmp_path, claim):
    path = tmp_path / "claim.toml"
    path.write_text(f"{HEADER}[claims]\nc = {json.dumps(claim)}\n")
    return path


def question(tmp_path, claim):
    entry = gather(written(tmp_path, claim), None).entries[0]
    return pose(entry.model, entry.claim.links[0], entry.claim.given)


@pytest.mark.slow
@pytest.mark.parametrize("claim", TRUE)
def test_true_inequalities_are_proved(tmp_path, claim):
    assert inequalities.prove(question(tmp_path, claim)).steps


@pytest.mark.slow
@pytest.mark.parametrize("claim", FALSE)
def test_nearly_true_inequalities_are_not(tmp_path, claim):
    prover = Prover((*inequalities.TACTICS, inequalities.pieces), 0.5, boxes=True)
    assert inequalities._finding(question(tmp_path, claim), prover, "") is None


def test_balls_prove_a_narrow_margin(tmp_path):
    finding = inequalities.prove_on_box(question(tmp_path, "sin(3*u) + exp(-u) < 1.62"))
    assert any("ball" in step.reason for step in finding.steps)


def test_through_verify(tmp_path):
    assert resolvent.verify(written(tmp_path, "exp(x) >= 1 + x"))["c"].verdict == "proved"
