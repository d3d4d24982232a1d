"""The examples of ridge regression with covariances: against the published formulas, and against fitting."""

import shlex

import numpy as np
import pytest
from places import EXAMPLES
from scipy.optimize import brentq

import resolvent

pytestmark = pytest.mark.slow

EIGENVALUES, POWERS = np.loadtxt(EXAMPLES / "power_law.csv", delimiter=",", skiprows=1).T
SHIFT = [np.loadtxt(EXAMPLES / f"shift_{name}.csv", delimiter=",") for name in ("train", "test", "target")]
NODES, WEIGHTS = np.polynomial.legendre.leggauss(40)


@pytest.fixture
def first_line(cli):
    def run(name):
        line = (EXAMPLES / f"{name}.toml").read_text(encoding="utf-8").splitlines()[0]
        result = cli(*(word.replace("examples/", f"{EXAMPLES}/") for word in shlex.split(line)[2:]), "--json")
        assert result.status == 0, result.err
        return {key: np.array(value, float) for key, value in result.json["outputs"].items()}

    return run


def published(gamma, lam, train, test=None, target=None, weights=None):
    """The bias and the variance in the effective penalty kappa and the degrees of freedom."""
    identity = np.eye(len(train))
    test, target = train if test is None else test, identity if target is None else target

    def trace(matrix):
        return np.average(np.diag(matrix), weights=weights)

    def residual(kappa):
        return kappa - lam - gamma * kappa * trace(np.linalg.solve(train + kappa * identity, train))

    kappa = brentq(residual, lam, lam + gamma * trace(train), xtol=1e-300, rtol=1e-15)
    r = np.linalg.inv(train + kappa * identity)
    variance = gamma * trace(train @ r @ test @ r) / (1 - gamma * trace(train @ r @ train @ r))
    return kappa**2 * (trace(r @ test @ r @ target) + variance * trace(r @ train @ r @ target)), variance


def fitted(n, penalties, noise, train, test, target, repeats=40):
    """The test error of the estimator itself, for 50 targets a design: a row for each design."""
    rng, d, errors = np.random.default_rng(0), len(train), []
    roots = np.linalg.cholesky(train), np.linalg.cholesky(target / d)
    for _ in range(repeats):
        x, b = rng.standard_normal((n, d)) @ roots[0].T, roots[1] @ rng.standard_normal((d, 50))
        y = x @ b + np.sqrt(noise) * rng.standard_normal((n, 50))
        gaps = (np.linalg.solve(x.T @ x + n * lam * np.eye(d), x.T @ y) - b for lam in penalties)
        errors.append([np.sum(gap * (test @ gap)) / 50 for gap in gaps])
    return np.array(errors)


def assert_near(errors, limit, n):
    """Within the noise, and a finite-size bias of relative order 1/n."""
    standard_error = errors.std(ddof=1) / np.sqrt(len(errors))
    assert standard_error < 0.01 * limit and abs(errors.mean() - limit) < 4 * standard_error + 2 * limit / n


def uniform(d):
    return np.diag(1 + 2 * (np.arange(d) + 0.5) / d)


def test_any_covariance(first_line):
    found = first_line("ridge_any_covariance")
    expected = published(2, 0.25, np.diag(2 + NODES), weights=WEIGHTS)
    assert (found["bias"], found["variance"]) == pytest.approx(expected, rel=1e-11)
    sigma = uniform(300)
    assert_near(fitted(150, [0.25], 0, sigma, sigma, np.eye(300)), found["bias"], 150)
    assert_near(fitted(150, [0.25], 1, sigma, sigma, 1e-30 * np.eye(300)), found["variance"], 150)


def test_power_law(first_line):
    found, sigma, theta = first_line("power_law"), np.diag(EIGENVALUES), np.diag(POWERS)
    assert pytest.approx(np.arange(1, 201.0) ** -1.5, rel=1e-5) == EIGENVALUES
    for k, gamma in enumerate((2, 4, 8)):
        bias, variance = published(gamma, 0.001, sigma, target=theta)
        assert (found["bias"][k], found["variance"][k]) == pytest.approx((bias, 0.01 * variance), rel=1e-11)
    assert_near(fitted(100, [0.001], 0.01, sigma, sigma, theta), found["risk"][0], 100)


def test_covariate_shift(first_line):
    assert all(np.abs(a @ b - b @ a).max() > 0.5 for a, b in zip(SHIFT, np.roll(SHIFT, 1, 0), strict=True))
    found, (bias, variance) = first_line("covariate_shift"), published(2, 0.1, *SHIFT)
    assert (found["bias"], found["variance"]) == pytest.approx((bias, 0.25 * variance), rel=1e-11)
    assert_near(fitted(150, [0.1], 0.25, *(np.kron(np.eye(75), x) for x in SHIFT)), found["risk"], 150)


def test_optimal_penalty(first_line):
    found = first_line("optimal_penalty")
    bias, variance = published(2, 0.25, np.diag(2 + NODES), weights=WEIGHTS)
    assert (found["lambda"], found["risk"]) == pytest.approx((0.25, 4 * bias + 0.5 * variance), rel=1e-11)
    errors = fitted(150, [0.125, 0.25, 0.5], 0.5, uniform(300), uniform(300), 4 * np.eye(300))
    assert errors.mean(axis=0).argmin() == 1
    assert_near(errors[:, 1], found["risk"], 150)


@pytest.mark.parametrize("sigma", [EIGENVALUES, SHIFT[0]], ids=["power law", "dense"])
def test_the_optimal_penalty_is_the_same_for_every_covariance(sigma):
    source, gamma = EXAMPLES / "optimal_penalty.toml", np.array([0.3, 5])
    found = resolvent.evaluate(source, gamma=gamma, signal=3, noise=0.2, Sigma=sigma)
    assert found["lambda"] == pytest.approx(gamma * 0.2 / 3, rel=1e-9)
