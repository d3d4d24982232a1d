"""Ridgeless risks, against the published formulas and against estimators fitted to finite data.

The formulas are those of Hastie, Montanari, Rosset and Tibshirani, and of Bach for random projections.
"""

import numpy as np
import pytest
from places import EXAMPLES
from scipy.optimize import brentq

import resolvent

pytestmark = pytest.mark.slow

EXAMPLE = EXAMPLES / "ridgeless.toml"
SPECTRA = {"full": np.linspace(0.5, 3, 12), "singular": np.r_[np.zeros(6), np.linspace(0.5, 3, 6)]}
TARGET = np.linspace(2, 0.25, 12)
PROJECTED = """
[parameters]
gamma = "positive"
delta = "positive"
[sizes]
d = "1"
n = "1/gamma"
m = "delta*n"
[matrices]
Z = "gaussian(n, d)"
S = "gaussian(d, m)"
Sigma = "covariance(d)"
Theta = "covariance(d)"
u = "gaussian(d, 1, variance=1/d)"
e = "gaussian(n, 1)"
[definitions]
X = "Z @ sqrt(Sigma)"
b = "sqrt(Theta) @ u"
[outputs]
bias = "norm(sqrt(Sigma) @ (S @ pinv(X @ S) @ X @ b - b))^2"
variance = "norm(sqrt(Sigma) @ S @ pinv(X @ S) @ e)^2"
"""


def hastie(spectrum, gamma, sigma):
    """Their c0 solves 1 - 1/gamma = E 1/(1 + c0·gamma·s). A singular covariance has fewer features."""
    if (load := gamma * np.mean(spectrum > 0)) < 1:
        return sigma**2 * load / (1 - load)
    c0 = brentq(lambda c: np.mean(1 / (1 + c * gamma * spectrum)) - 1 + 1 / gamma, 1e-9, 1e9, xtol=1e-16)
    first, second = (np.mean(spectrum**k / (1 + c0 * gamma * spectrum) ** 2) for k in (1, 2))
    return (1 + gamma * c0 * second / first) * first + sigma**2 * gamma * c0 * second / first


def bach(spectrum, gamma, delta):
    if (load := gamma * np.mean(spectrum > 0)) <= min(1, delta):
        return 0, load / (1 - load)
    df1 = min(1, delta)
    kappa = brentq(lambda k: gamma * np.mean(spectrum / (spectrum + k)) - df1, 1e-9, 1e9, xtol=1e-16)
    learnt = spectrum / (spectrum + kappa)
    df2, missed = gamma * np.mean(learnt**2), kappa * np.mean(TARGET * learnt)
    if delta < 1:
        return missed / (1 - delta), delta / (1 - delta)
    ridgeless = kappa**2 * np.mean(TARGET * learnt / (spectrum + kappa)) / (1 - df2)
    return ridgeless + missed / (delta - 1), df2 / (1 - df2) + 1 / (delta - 1)


def assert_near(limit, draws):
    """Within four standard errors, and the bias of a size near 200."""
    allowed = 4 * np.std(draws, axis=0) / len(draws) ** 0.5 + 0.02 * np.abs(limit) + 1e-12
    assert (np.abs(np.mean(draws, axis=0) - limit) < allowed).all(), (limit, np.mean(draws, axis=0))


@pytest.fixture(scope="module")
def example():
    return resolvent.load(EXAMPLE)


@pytest.fixture(scope="module")
def projected(tmp_path_factory):
    path = tmp_path_factory.mktemp("bach") / "projected.toml"
    path.write_text(PROJECTED)
    return resolvent.load(path)


@pytest.mark.parametrize("name", SPECTRA)
def test_the_example_has_the_published_risk(example, name):
    gammas = [0.3, 0.99, 1.5, 2.01, 40]
    found = resolvent.evaluate(example, gamma=gammas, sigma=0.5, Sigma=SPECTRA[name])
    np.testing.assert_allclose(found["risk"], [hastie(SPECTRA[name], g, 0.5) for g in gammas], rtol=1e-10)


@pytest.mark.parametrize(
    ("value", "threshold"), [(SPECTRA["singular"], 2), ("uniform(1,3)", 1), ("discrete([0,1,2])", 1.5)]
)
def test_the_rank_of_the_covariance_sets_the_threshold(example, value, threshold):
    found = resolvent.evaluate(example, gamma=threshold, sigma=[0, 1], Sigma=value)
    assert (list(found["risk"]), list(found["training"])) == ([0, np.inf], [0, 0])


@pytest.mark.parametrize(("name", "gamma"), [("full", 3), ("singular", 1), ("singular", 4)])
def test_the_example_against_fitted_estimators(example, name, gamma):
    rng, spectrum, draws = np.random.default_rng(0), np.repeat(SPECTRA[name], 30), []
    for _ in range(30):
        x, b = rng.standard_normal((360 // gamma, 360)) * spectrum**0.5, rng.standard_normal(360) / 360**0.5
        y = x @ b + 0.5 * rng.standard_normal(len(x))
        bhat = np.linalg.lstsq(x, y, rcond=1e-10)[0]
        draws.append([spectrum @ (bhat - b) ** 2, np.mean((y - x @ bhat) ** 2)])
    found = resolvent.evaluate(example, gamma=gamma, sigma=0.5, Sigma=SPECTRA[name], check=False)
    assert_near([found["risk"], found["training"]], draws)


@pytest.mark.parametrize("name", SPECTRA)
@pytest.mark.parametrize(("gamma", "delta"), [(4, 0.5), (4, 3), (0.5, 0.125), (0.5, 0.75), (0.5, 2)])
def test_random_projections_have_the_published_risk(projected, name, gamma, delta):
    found = resolvent.evaluate(
        projected, gamma=gamma, delta=delta, Sigma=SPECTRA[name], Theta=TARGET, check=False
    )
    np.testing.assert_allclose(
        [found["bias"], found["variance"]], bach(SPECTRA[name], gamma, delta), rtol=1e-10
    )


def test_random_projections_on_their_thresholds(projected):
    """The risk peaks at m = n, and is continuous where m passes the rank of the covariance."""
    values = {"Sigma": SPECTRA["singular"], "Theta": TARGET, "digits": 15, "check": False}
    peak = resolvent.evaluate(projected, gamma=4, delta=1, **values)
    assert (peak.text("bias"), peak.text("variance")) == (["inf"], ["inf"])
    kink = resolvent.evaluate(projected, gamma=0.5, delta=0.25, **values)
    assert (kink.text("bias"), kink.text("variance")) == (["0"], ["0.333333333333333"])


@pytest.mark.parametrize("m", [60, 360])
def test_the_published_risk_of_random_projections_against_fitted_estimators(m):
    rng, draws = np.random.default_rng(0), []
    spectrum, target = np.repeat(SPECTRA["full"], 20), np.repeat(TARGET, 20)
    for _ in range(30):
        x, s = rng.standard_normal((120, 240)) * spectrum**0.5, rng.standard_normal((240, m))
        fit = s @ np.linalg.pinv(x @ s)
        draws.append([spectrum @ (fit @ x - np.eye(240)) ** 2 @ target / 240, (spectrum @ fit**2).sum()])
    assert_near(bach(SPECTRA["full"], 2, m / 120), draws)


def test_pooled_data_sets_against_fitted_estimators(tmp_path):
    """Two data sets of n rows each, whose covariances do not commute."""
    path = tmp_path / "pooled.toml"
    path.write_text(
        PROJECTED.split("[definitions]")[0].replace("gaussian(d, m)", "gaussian(n, d)")
        + '[outputs]\nvalue = "norm(pinv(stack([[Z @ sqrt(Sigma)], [S @ sqrt(Theta)]])))^2"'
    )
    rng, roots = np.random.default_rng(0), np.array([[[1, 0], [0, 2]], [[1, 0.5], [0.5, 1]]])
    values = {"delta": 1, "Sigma": roots[0] @ roots[0], "Theta": roots[1] @ roots[1]}
    found = resolvent.evaluate(path, values, gamma=[1, 5], check=False)["value"]
    large, draws = np.kron(roots, np.eye(100)), []
    for _ in range(20):
        pooled = (np.vstack(rng.standard_normal((2, n, 200)) @ large) for n in (200, 40))
        draws.append([np.sum(np.linalg.pinv(x) ** 2) for x in pooled])
    assert_near(found, draws)


def test_a_spectrum_that_reaches_zero_leaves_the_prediction_risk_finite():
    """Below the threshold the risk is sigma²·gamma/(1 - gamma) for every invertible covariance."""
    found = resolvent.evaluate(EXAMPLES / "ridgeless.toml", gamma=0.25, sigma=3, Sigma="uniform(0, 1)")
    assert found["risk"] == pytest.approx(3, rel=1e-13)
