"""Finite matrices drawn from a statement, and the check that `derive` builds from them."""

from dataclasses import replace

import numpy as np
import pytest
import sympy as sp
from second_route import simulated

from resolvent.checks.simulation import SHARP, check_simulation
from resolvent.checks.statement import Written
from resolvent.derive.kernel.stages import Kernel
from resolvent.numerics.ensembles import dither
from resolvent.numerics.errors import UnsupportedError
from resolvent.reading.files import read_model

FILE = """[parameters]
t = "real"
phi = "positive"
[sizes]
d = "1"
n = "1/phi"
[matrices]
X = "gaussian(n, d, variance=1/n)"
G = "gaussian(d, d, variance=1/d)"
W = "wigner(d, variance=1/d)"
A = "diagonal(d, values=[1, -1])"
B = "blocks(d, [[0, 1], [1, 0]])"
S = "diagonal(d, values=[4, 1], weights=[phi, 1 - phi])"
[definitions]
R = "inv(X.T @ X + t*I)"
m = "2/(t + 1 - phi + sqrt((t + 1 - phi)^2 + 4*t*phi))"
K = "stack([[sqrt(S), X.T], [entrywise(abs, X), 0]])"
"""


@pytest.fixture
def model(toml):
    def load(more="", **outputs):
        return read_model(
            toml(FILE + more + "[outputs]\n" + "".join(f'{k} = "{v}"\n' for k, v in outputs.items()))
        )

    return load


def at(t, phi):
    return {"t": sp.Rational(t), "phi": sp.Rational(phi)}


@pytest.mark.parametrize("x", [3.0, 3.001, 3.5, 3.737])
def test_random_rounding_has_the_right_mean_and_one_variance(x):
    rng = np.random.default_rng(0)
    rounded = np.floor([x + dither(rng) for _ in range(20_000)])
    np.testing.assert_allclose([rounded.mean(), rounded.var()], [x, 0.25], atol=0.015)


def test_a_sampled_matrix_is_built_as_written(model):
    stated = model(value="1")
    written = Written(stated)
    matrix = written.node(stated.written["definitions", "K"])
    (drawn,) = written.simulation([matrix], at(1, "1/4"), {}).draw(40, np.random.default_rng(0))
    assert drawn.shape == (200, 200)
    np.testing.assert_array_equal(drawn[:40, :40], np.diag([2] * 10 + [1] * 30))
    np.testing.assert_array_equal(drawn[40:, :40], np.abs(drawn[:40, 40:].T))
    assert not drawn[40:, 40:].any()
    assert drawn[:40, 40:].var() == pytest.approx(1 / 160, rel=0.1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("expression", "formula", "point"),
    [
        ("tr(R)/d", "m", at("0.1", "0.737")),
        ("tr(R)/d", "1/(1 - phi)", at(0, "1/2")),
        ("tr(R)/d", "m", at("-1/5", "1/10")),
        ("diff(logdet(X.T @ X + t*I), t)/d", "m", at("1/2", 2)),
        ("tr(diff(R, t) @ (X.T @ X + t*I))/n", "-phi*m", at("1/2", 2)),
        ("tr(S)/d", "1 + 3*phi", at(0, "0.5001")),
        ("tr(W @ W*tr(S)/d)/d + E(z^2*t, z)", "1 + 3*phi + t", at(2, "1/4")),
        ("tr(entrywise(relu, G) @ entrywise(relu, G).T)/d", "1/2", at(0, 1)),
        ("logdet(W)/d", "-1/2 + pi*1j/2", at(0, 1)),
    ],
)
def test_simulation_meets_known_limits(model, expression, formula, point):
    stated = model(value=expression, formula=formula)
    exact = complex(stated.outputs["formula"].xreplace({p.symbol: point[p.name] for p in stated.parameters}))
    limit = simulated(stated, point, 0.25)
    assert limit.admits(exact).all()
    assert limit.margin[0] < SHARP * abs(exact)


def test_a_derivative_follows_the_unknowns(model):
    system = '[unknowns]\nu = "real"\n[system]\nequations = ["u^3 = t"]\n'
    stated = model(system, value="diff(tr(u*W @ W)/d, t)")
    limit = simulated(stated, at(8, 1), 0.6, root={"u": 2.1})
    assert abs(limit.value[0] - 1 / 12) < limit.margin[0] < 0.005


def test_what_small_matrices_cannot_show_is_not_judged(model):
    stated = model(value="tr(R)/d", slope="diff(tr(R)/d, phi)")
    assert simulated(stated, at(0, 1), 0.1).margin[0] == np.inf
    with pytest.raises(UnsupportedError, match="phi sets a size"):
        simulated(stated, at(1, 2), 1, "slope")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("expression", "right", "wrong", "point"),
    [
        ("tr(R)/d", "m", "2/(t + 1 - 1/phi + sqrt((t + 1 - 1/phi)^2 + 4*t/phi))", at(1, "0.9")),
        ("tr(inv(A + B + t*I))/d", "t/(t^2 - 2)", "(t^2 - 2)/(t*(t^2 - 4))", at(4, 1)),
        ("tr(inv(W - t*I))/d", "(-t - sqrt(t^2 - 4))/2", "(-t + sqrt(t^2 - 4))/2", at(-3, 1)),
        ("tr(inv(G - t*I))/d", "-t", "-1/t", at("1/4", 1)),
    ],
    ids=["ratio", "commuted", "branch", "inside the disc"],
)
def test_the_check_catches_a_planted_fault(model, monkeypatch, expression, right, wrong, point):
    monkeypatch.setattr("resolvent.numerics.statements.simulation.BUDGET", 0.1)
    monkeypatch.setattr("resolvent.checks.simulation.MAX_RUNS", 0)
    both = model(value=expression, right=right, wrong=wrong)
    stated = replace(both, outputs={"value": both.outputs["value"]})

    def check(formula):
        kernel = Kernel("planted", "", both.parameters, (), {"value": both.outputs[formula]})
        return check_simulation("finite matrices", stated, kernel, [point], seed=0)

    assert check("right").passed
    (failure,) = check("wrong").failures
    assert all(word in failure for word in ("as derived", "d = ", "standard error", "margin"))


@pytest.mark.slow
def test_derive_simulates_traces_and_solves_the_rest_of_the_statement(cli, toml):
    outputs = (
        '[outputs]\ntrace = "tr(inv(X.T @ X + I))/d"\nslope = "diff(trace, phi)"\nplain = "E(cos(t*z), z)"\n'
    )
    run = cli("derive", toml(FILE + outputs), "t=1/2", "phi=0.737", "--json")
    assert run.status == 0, run.out + run.err
    details = {check["name"]: check["detail"] for check in run.json["checks"]}
    assert "model: derivation against the statement, solved numerically" in details
    finite = details["model: limits against finite matrices"]
    assert "phi=0.737 trace is" in finite
    assert "slope not simulated: it is a derivative in phi, which sets a size" in finite
