"""With covariances, the checks pass on a right formula and catch a wrong one."""

import numpy as np
import pytest

from resolvent.checks.run import statement_checks
from resolvent.evaluation.covariances import problems_to_check
from resolvent.evaluation.sources import derived, posed
from resolvent.numerics.covariances import Given, Joint, quantiles

BASE = {
    "parameters": {"gamma": "positive", "lambda": "positive"},
    "sizes": {"d": "1", "n": "1/gamma"},
    "matrices": {"Z": "gaussian(n, d)", "Sigma": "covariance(d)", "Theta": "covariance(d)"},
    "definitions": {"X": "Z @ sqrt(Sigma)", "R": "inv(X.T @ X/n + lambda*I)", "Q": "inv(Sigma + lambda*I)"},
}
POINT = {"gamma": 2, "lambda": "1/100"}


def dense(seed, order):
    x = np.random.default_rng(seed).standard_normal((order + 2, order))
    return x.T @ x / order


def checks(stated, computed, values, which=None):
    """Those of one formula's statement, against the Kernel of another. `which` picks one of derive's two."""
    problems = []
    for formula in (stated, computed):
        model, sweep = posed(BASE | {"outputs": {"value": formula}}, POINT | values, None, None, False)
        problem = derived(model, sweep.functions, None)
        problems.append(problem if which is None else problems_to_check(problem, None)[which])
    right, other = problems
    return statement_checks(right.model, other.kernels[0], [sweep.point(0)], 0, lambda _: None, None)


@pytest.mark.parametrize(
    "values", [{}, {"Sigma": dense(0, 20), "Theta": dense(1, 20)}], ids=["none", "dense"]
)
def test_a_formula_that_is_right_only_if_they_commute_is_caught(values):
    stated = "tr(Q @ Theta @ Q @ Theta)/d"
    assert [c.passed for c in checks(stated, stated, values)] == [True]
    assert [c.passed for c in checks(stated, "tr(Q^2 @ Theta^2)/d", values)] == [False]


BIAS = "lambda^2*tr(R @ Sigma @ R @ Theta)/d"
STEEP = np.arange(1, 10_001.0) ** -2


VALUES = {
    "steep": {"Sigma": STEEP, "Theta": STEEP**0.25},
    "law": {"Sigma": "mixture([uniform(1, 3), marchenko_pastur(2)])", "Theta": 1},
    "small": {"Sigma": dense(0, 7), "Theta": dense(1, 7)},
    "large": {"Sigma": dense(0, 300), "Theta": dense(1, 300)},
}


@pytest.mark.slow
@pytest.mark.parametrize("case", VALUES)
def test_simulation_passes_the_right_limit(case):
    (check,) = checks(BIAS, BIAS, VALUES[case], int(case != "steep"))
    assert check.passed and check.points


@pytest.mark.slow
@pytest.mark.parametrize("case", ["steep", "small"])
def test_simulation_fails_a_limit_that_is_a_tenth_off(case):
    assert [check.passed for check in checks(BIAS, f"1.1*{BIAS}", VALUES[case], 1)] == [False]


@pytest.mark.slow
def test_an_eigenvalue_that_no_sample_holds_does_not_fail_the_check():
    spiked = np.append(1e5, np.linspace(1, 2, 10**5))
    formula = "tr(X.T @ X)/n/d"
    assert [c.passed for c in checks(formula, formula, {"Sigma": spiked})] == [True]


def test_thinning_has_no_bias_and_keeps_the_pairs():
    first = np.random.default_rng(0).exponential(size=60)
    joint = Joint({"A": Given(first), "B": Given(1 / first)})
    for n in (7, 60, 100):
        pairs = [[joint.at(name, n, (k + 0.5) / 60) for name in "AB"] for k in range(60)]
        assert np.mean([np.trace(a) / n for a, _ in pairs]) == pytest.approx(first.mean(), rel=1e-13)
        np.testing.assert_allclose(pairs[3][0] @ pairs[3][1], np.eye(n), atol=1e-15)


def test_dense_covariances_that_meet_are_repeated():
    a, b = dense(0, 3), dense(1, 3)
    joint = Joint({"A": Given(a), "B": Given(b), "C": Given(np.array([2.0]))})
    found = [joint.at(name, 12, 0.5) for name in "ABABC"]
    assert np.trace(np.linalg.multi_dot(found)) == pytest.approx(8 * np.trace(a @ b @ a @ b))


def test_the_eigenvalues_of_a_law_lie_near_its_quantiles():
    found = quantiles(lambda rng, shape: rng.random(shape), 1000, np.random.default_rng(0))
    assert np.abs(found - np.linspace(0, 1, 1000)).max() < 2 / np.sqrt(16_000)
