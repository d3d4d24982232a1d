"""The examples of systems, against independent solvers and against estimators fitted to finite data."""

import by_scipy
import numpy as np
import pytest
from places import EXAMPLES
from scipy import special, stats

import resolvent

pytestmark = pytest.mark.slow

ETA, POWER = np.loadtxt(EXAMPLES / "modes.csv", delimiter=",", skiprows=1).T
LASSO = {"delta": 0.64, "eps": 0.128, "s2": 0.2, "lambda": 1}
MIXTURE = {"alpha": 2, "Delta": 1, "lambda": 0.1}
CASES = {
    "logistic_regression": ({"kappa": 0.2, "gamma": 1.5}, by_scipy.logistic_regression),
    "lasso": (LASSO, by_scipy.lasso),
    "binary_perceptron": ({}, by_scipy.binary_perceptron),
    "huber_regression": ({"delta": 5, "k": 3, "eps": 0.05}, by_scipy.huber_regression),
    "gaussian_mixture": (MIXTURE, by_scipy.gaussian_mixture),
    "one_step_rsb": ({"beta": 2}, by_scipy.one_step_rsb),
    "phase_retrieval": ({"alpha": 0.7}, by_scipy.phase_retrieval),
    "deep_ntk": ({"c": 0.5, "depth": 100}, by_scipy.deep_ntk),
    "kernel_ridge": ({"eta": ETA, "w2": POWER, "P": 10, "s2": 0.1}, by_scipy.kernel_ridge),
}


def theory(name, values):
    return resolvent.evaluate(EXAMPLES / f"{name}.toml", values)


@pytest.mark.parametrize("name", CASES)
def test_against_an_independent_solver(name):
    values, solver = CASES[name]
    found = theory(name, values)
    for output, expected in solver(*values.values()).items():
        assert found[output] == pytest.approx(expected, rel=1e-9), output


def test_the_independent_capacities_are_the_published_ones():
    assert round(by_scipy.binary_perceptron()["alpha"], 3) == 0.833
    assert round(by_scipy.hopfield_capacity(), 3) == 0.138


def test_the_hopfield_capacity_is_a_fold(cli):
    run = cli("eval", EXAMPLES / "hopfield.toml", "alpha=0.05:0.2:4", "--transitions", "--json")
    (fold,) = run.json["transitions"]
    assert fold["kind"] == "fold"
    assert float(fold["at"]) == pytest.approx(by_scipy.hopfield_capacity(), rel=1e-9)


def test_phase_retrieval_learns_nothing_below_one_half():
    assert theory("phase_retrieval", {"alpha": 0.4})["mse"] == 1


def assert_explains(samples, predicted, naive):
    """The mean is within four standard errors of the theory, and far from what a wrong theory says."""
    mean, error = np.mean(samples), stats.sem(samples)
    assert abs(mean - predicted) < 4 * error
    assert abs(mean - naive) > 8 * error


def test_logistic_regression_on_finite_data():
    samples, variables, gamma, stream = 2000, 400, 1.5, np.random.default_rng(0)
    truth, slopes, spreads = np.full(variables, gamma * np.sqrt(samples / variables)), [], []
    for _ in range(12):
        inputs = stream.normal(size=(samples, variables)) / np.sqrt(samples)
        fitted = by_scipy.fit_logistic(inputs, stream.random(samples) < special.expit(inputs @ truth))
        slopes.append(fitted @ truth / (truth @ truth))
        spreads.append(np.std(fitted))
    found = theory("logistic_regression", {"kappa": variables / samples, "gamma": gamma})
    # The classical theory has no bias, and the inverse of the Fisher information for a variance.
    information = by_scipy.W @ (special.expit(gamma * by_scipy.Z) * special.expit(-gamma * by_scipy.Z))
    assert_explains(slopes, found["alpha"], 1)
    assert_explains(spreads, found["sigma"], information**-0.5)


def test_the_lasso_on_finite_data():
    variables, stream, errors, actives = 1000, np.random.default_rng(0), [], []
    samples, truth = round(LASSO["delta"] * variables), np.zeros(variables)
    truth[: round(LASSO["eps"] * variables)] = 1
    for _ in range(24):
        design = stream.normal(size=(samples, variables)) / np.sqrt(samples)
        response = design @ truth + np.sqrt(LASSO["s2"]) * stream.normal(size=samples)
        fitted = by_scipy.fit_lasso(design, response, LASSO["lambda"])
        errors.append(np.mean((fitted - truth) ** 2))
        actives.append(np.mean(fitted != 0))
    # A design with orthogonal columns is the limit of many samples.
    found, orthogonal = theory("lasso", LASSO), theory("lasso", {**LASSO, "delta": 1e9})
    assert_explains(errors, found["mse"], orthogonal["mse"])
    assert_explains(actives, found["active"], LASSO["eps"])


def test_the_gaussian_mixture_on_finite_data():
    dimension, stream, errors = 300, np.random.default_rng(0), []
    for _ in range(12):
        signs, centre = stream.choice([-1, 1], MIXTURE["alpha"] * dimension), np.ones(dimension)
        inputs = np.outer(signs, centre) / np.sqrt(dimension) + stream.normal(size=(len(signs), dimension))
        fitted = by_scipy.fit_logistic(inputs / np.sqrt(dimension), signs > 0, MIXTURE["lambda"])
        errors.append(stats.norm.cdf(-fitted.mean() / np.sqrt(np.mean(fitted**2))))
    assert_explains(errors, theory("gaussian_mixture", MIXTURE)["error"], stats.norm.cdf(-1))
