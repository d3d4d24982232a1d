"""Limits with pinv: in each regime, on the thresholds, and through each command."""

import runpy
from math import inf

import numpy as np
import pytest

import resolvent
from resolvent import InputError

HEADER = """[parameters]
gamma = "positive"
psi = { domain = "positive", default = "1/4" }
t = { domain = "nonnegative", default = 2 }
[sizes]
d = "1"
n = "1/gamma"
p = "psi"
[matrices]
X = "gaussian(n, d)"
T = "gaussian(n, d)"
Y = "gaussian(p, d)"
G = "gaussian(d, d)"
S = "gaussian(d, p, variance=1/d)"
D = "diagonal(d, values=[1, 4])"
P = "diagonal(d, values=[0, 1])"
Q = "diagonal(d, values=[t, 1])"
B = "blocks(d, [[1, 1], [1, 1]])"
N = "blocks(d, [[0, 1], [0, 0]])"
b = "gaussian(d, 1, variance=1/d)"
e = "gaussian(n, 1)"
[definitions]
y = "X @ b + t*e"
F = "entrywise(relu, X @ S)"
"""
RISK, VARIANCE, BIAS = "norm(pinv(X) @ y - b)^2", "norm(pinv(X) @ e)^2", "norm(pinv(X) @ X @ b - b)^2"


@pytest.fixture
def model(tmp_path):
    def written(formula=None, claim=None):
        path = tmp_path / "model.toml"
        path.write_text(
            HEADER + (f'[outputs]\nvalue = "{formula}"' if formula else f"[claims]\nvalue = {claim}")
        )
        return path

    return written


# By the mean of an inverse Wishart matrix: tr pinv(X.T @ X) is min(n, d)/|n - d|.
@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        (BIAS, [0, 0, 1 / 2, 3 / 4]),
        (VARIANCE, [1 / 3, inf, 1, 1 / 3]),
        (RISK, [4 / 3, inf, 9 / 2, 25 / 12]),
        ("norm(pinv(X.T @ X) @ X.T @ y - b)", [(4 / 3) ** 0.5, inf, 4.5**0.5, (25 / 12) ** 0.5]),
        ("tr(pinv(X @ X.T/n))/n", [1 / 3, inf, 1, 1 / 3]),
        ("1 - norm(pinv(X.T))^2", [2 / 3, -inf, 0, 2 / 3]),
        ("norm(y - X @ pinv(X) @ y)^2/n", [3, 0, 0, 0]),
        ("norm(pinv(X @ P) @ e)^2", [1 / 7, 1, inf, 1]),
        ("norm(pinv(X @ B) @ e)^2", [1 / 28, 1 / 4, inf, 1 / 4]),
        ("norm(pinv(X @ N) @ e)^2", [1 / 7, 1, inf, 1]),
        ("tr(pinv(X @ P @ X.T))", [1 / 7, 1, inf, 1]),
        ("norm(pinv(stack([[X], [T]])))^2", [1 / 7, 1, inf, 1]),
        ("norm(pinv(stack([[X @ P], [T @ P]])))^2", [1 / 15, 1 / 3, 1, inf]),
        ("2*norm(pinv(stack([[X], [T]])) @ stack([[e], [0*e]]))^2", [1 / 7, 1, inf, 1]),
        ("tr(pinv(X.T @ X + T.T @ T))", [1 / 7, 1, inf, 1]),
        ("2*norm(pinv(X + T))^2", [1 / 3, inf, 1, 1 / 3]),
        ("tr(pinv(X @ S) @ X @ S)/d", [1 / 4] * 4),
        ("norm(pinv(G) @ G @ b - b)", [0] * 4),
        ("tr(expm(-pinv(X) @ X))/d", [1 - (1 - np.exp(-1)) * rank for rank in (1, 1, 1 / 2, 1 / 4)]),
        ("tr(expm(X @ pinv(X)))/n", [1 - (1 - np.exp(1)) * rank for rank in (1 / 4, 1, 1, 1)]),
        ("norm(pinv(G))", [inf] * 4),
        ("tr(pinv(D) + pinv(P) + pinv(B) + pinv(N) @ N)/d", [5 / 8 + 1 / 2 + 1 / 4 + 1 / 2] * 4),
    ],
)
def test_regimes_and_thresholds(model, formula, expected):
    found = resolvent.evaluate(model(formula), gamma=[0.25, 1, 2, 4], check=False)["value"]
    np.testing.assert_allclose(found, expected, rtol=1e-13, atol=1e-15)


def test_without_noise_the_threshold_is_finite(model):
    found = resolvent.evaluate(model(RISK), gamma=1, t=[0, 1], digits=20, check=False)
    assert found.text("value") == ["0", "inf"]


def test_noise_that_passes_through_two_estimators_is_seen_to_be_absent(model):
    first = "pinv(X) @ y"
    path = model(f"norm({first} + pinv(Y) @ Y @ (b - {first}) - b)^2")
    assert resolvent.evaluate(path, gamma=1, t=0, check=False)["value"] == 0


def test_a_refused_threshold_is_refused_without_checks_too(model):
    with pytest.raises(InputError, match="on that threshold"):
        resolvent.evaluate(model("b.T @ pinv(X) @ y"), gamma=1, check=False)


def test_digits_beside_the_threshold(model):
    found = resolvent.evaluate(model(VARIANCE), gamma="1 + 1e-30", digits=20, check=False)
    assert found.text("value") == ["1.0000000000000000000e+30"]


def test_a_value_of_zero_lowers_the_rank(model):
    found = resolvent.evaluate(model("tr(pinv(X @ Q) @ X @ Q)/d"), gamma=0.25, t=[0, 3], check=False)
    np.testing.assert_allclose(found["value"], [0.5, 1], rtol=1e-14)


def test_a_derivative_is_taken_in_each_regime(model):
    found = resolvent.evaluate(model(f"diff({VARIANCE}, gamma)"), gamma=[0.5, 3], check=False)
    np.testing.assert_allclose(found["value"], [4, -1 / 4], rtol=1e-13)


@pytest.mark.slow
def test_random_features_against_a_draw(model):
    """With p = 2·d features the threshold is at gamma = 1/2, whatever d is."""
    found = resolvent.evaluate(model("norm(pinv(F) @ e)^2"), gamma=[0.2, 0.5, 1.25], psi=2, check=False)
    rng, draws = np.random.default_rng(0), []
    for n in (1000, 160):
        x, s = rng.standard_normal((8, n, 200)), rng.standard_normal((8, 200, 400)) / 200**0.5
        draws.append(np.sum(np.linalg.svd(np.maximum(x @ s, 0), compute_uv=False) ** -2) / 8)
    assert found["value"] == pytest.approx([draws[0], inf, draws[1]], rel=0.03)


@pytest.mark.parametrize(
    ("formula", "point", "cause"),
    [
        ("tr(pinv(X @ X.T @ X) @ X)", {}, "rank of .* is not established"),
        ("tr(pinv(X.T @ X - I))", {}, "rank of .* is not established"),
        ("norm(pinv(entrywise(2*x, X @ S)))", {}, "rank of .* is not established"),
        ("norm(pinv(entrywise(relu(x) - relu(-x), X @ S)))", {}, "under entrywise is linear"),
        ("tr(pinv(P + I/d))/d", {}, "lower order in the size may set the rank"),
        ("tr(pinv(X.T @ X + b @ b.T))", {}, "pinv of a matrix that holds a vector"),
        ("tr(pinv(t*X) @ X*t)/d", {"t": 0}, "lowers the rank"),
        ("tr(pinv(X) @ T)/d", {"gamma": 1}, "on that threshold"),
        ("tr(pinv(X.T @ X) @ (2*P - I))", {"gamma": 1}, "on that threshold"),
        ("norm(pinv(X))^2/d", {"gamma": 1}, "on that threshold"),
        ("b.T @ pinv(X) @ e", {"gamma": 1}, "on that threshold"),
        ("norm(pinv(X))^2 - norm(pinv(T))^2", {"gamma": 1}, "on that threshold"),
        ("norm(pinv(X @ S))^2", {"gamma": 1, "psi": 1}, "on that threshold"),
    ],
)
def test_what_is_not_derived_is_refused(model, formula, point, cause):
    with pytest.raises(InputError, match=cause):
        resolvent.evaluate(model(formula), {"gamma": 2, **point})


@pytest.mark.slow
def test_the_equations_of_one_regime_do_not_fail_another(model, cli, tmp_path):
    """Below the threshold the equation for kappa has no root. The checks pass on it and beside it."""
    path = model("norm(sqrt(D) @ pinv(X @ sqrt(D)) @ e)^2")
    run = cli("derive", path, "gamma=0.97,1,1.05", "--out", tmp_path / "out")
    assert run.status == 0, run.out + run.err
    evaluate = runpy.run_path(str(tmp_path / "out" / "model.py"))["evaluate"]
    # At gamma = 2, kappa = 2 solves 1/(1 + kappa) + 4/(4 + kappa) = 1, so df2 = 5/9.
    np.testing.assert_allclose(evaluate(gamma=[0.5, 1, 2]).value, [1, inf, 5 / 4], rtol=1e-13)


@pytest.mark.slow
def test_a_plot_passes_through_the_threshold(model, cli, tmp_path):
    run = cli("plot", model(RISK), "gamma=0.5:1.5:11", "--out", tmp_path / "risk.png")
    assert run.status == 0, run.err
    assert (tmp_path / "risk.png").stat().st_size > 5000


@pytest.mark.slow
@pytest.mark.parametrize(
    ("claim", "given", "verdict"),
    [
        (f"{VARIANCE} = gamma/(1 - gamma)", "gamma < 1", "proved"),
        ("tr(inv(X.T @ X)) = gamma/(1 - gamma)", "gamma < 1", "proved"),
        (f"{RISK} = 1 - 1/gamma + t^2/(gamma - 1)", "gamma > 1", "proved"),
        ("limit(norm(inv(X.T @ X + n*psi*I) @ X.T @ e)^2, psi, 0) = 1/(gamma - 1)", "gamma > 1", "proved"),
        (f"{BIAS} = max(0, 1 - 1/gamma)", "gamma > 0", "proved"),
        (f"{VARIANCE} = gamma/(gamma - 1)", "gamma > 1", "refuted"),
        (f"{BIAS} = 1 - 1/gamma", "gamma > 0", "refuted"),
        ("b.T @ pinv(X) @ y = 1/gamma", "gamma > 1", "proved"),
        ("b.T @ pinv(X) @ y = 1/gamma", "gamma >= 1", "undecided"),
    ],
)
def test_claims(model, claim, given, verdict):
    path = model(claim=f'{{ claim = "{claim}", given = ["{given}"] }}')
    assert resolvent.verify(path)["value"].verdict == verdict


@pytest.mark.slow
def test_a_threshold_that_depends_on_the_sign_of_a_trace(tmp_path):
    """For Sigma = I and d > n, tr(pinv(S))/d tends to 1/(gamma*(gamma - 1))."""
    path = tmp_path / "portfolio.toml"
    path.write_text(
        HEADER.replace("[definitions]", 'Sigma = "covariance(d)"\n[definitions]')
        + 'M = "pinv(sqrt(Sigma) @ X.T @ X @ sqrt(Sigma)/n)"\n[outputs]\n'
        + 'first = "tr(M)/d"\nsecond = "tr(M @ Sigma @ M @ Sigma)/d"\n'
        + 'risk = "norm(sqrt(Sigma) @ M @ b)^2/(b.T @ M @ b)^2"\n'
    )
    assert resolvent.evaluate(path, gamma=2, Sigma=[1, 1], check=False)["first"] == pytest.approx(1 / 2)
