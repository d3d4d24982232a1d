"""Means over matrices whose sizes are in [sizes]."""

import numpy as np
import pytest

import resolvent
from resolvent.claims.effort import Effort
from resolvent.claims.formula import decide_unsigned
from resolvent.derive.language.errors import InputError
from resolvent.reading.files import build_model

DOCUMENT = {
    "parameters": {"phi": "positive", "a": "positive"},
    "sizes": {"n": 1, "d": "phi"},
    "matrices": {
        "X": "gaussian(n, d, variance=1/n)",
        "Y": "gaussian(n, d, variance=1/n)",
        "u": "gaussian(d, 1)",
        "Sigma": "covariance(d)",
        "S": "X.T @ X",
        "R": "inv(S + a*I)",
    },
    "definitions": {"m": "tr(R)/d"},
}


def finding(claim):
    model = build_model(DOCUMENT | {"claims": {"c": claim}}, "limits")
    return decide_unsigned(model, model.claims[0].comparisons[0], Effort())


def evaluated(output, **values):
    return resolvent.evaluate(build_model(DOCUMENT | {"outputs": {"y": output}}, "limits"), values)["y"]


@pytest.mark.parametrize(
    ("claim", "verdict"),
    [
        ("E(tr(S^2)/d, X) = 1 + phi", "proved"),
        ("E(tr(S^2)/d, X) = 1 + phi + 2/n", "refuted"),
        ("n*(E(tr(S^2)/d, X) - 1 - phi) = 1", "proved"),
        ("n*(E(tr(S^2)/d, X) - 1 - phi) = 0", "refuted"),
        ("n*(E(tr(inv(S))/d, X) - 1/(1 - phi)) = 1/(1 - phi)^2", "proved"),
        ("E(tr(S^2)^2, X) - E(tr(S^2), X)^2 = 0", "refuted"),
        ("E(tr(Sigma @ R)/d, X) = m*tr(Sigma)/d", "proved"),
        ("tr(Sigma @ E(R, X))/d = m*tr(Sigma)/d", "proved"),
        ("E(m^2, X) - E(m, X)^2 = 0", "proved"),
    ],
)
def test_claims(claim, verdict):
    assert finding(claim).verdict == verdict


@pytest.mark.parametrize(
    ("side", "cause"),
    [
        ("n^2*(E(m^2, X) - E(m, X)^2)", "as in a variance"),
        ("E(n^2*(m - E(m, X))^2, X)", "as in a variance"),
        ("sign(E(m^2, X) - E(m, X)^2)", "cancel at leading order"),
        ("E(tr(R @ Y.T @ Y)/d, X)", "only some of the matrices"),
        ("tr(E(R, X) @ E(R, X))/d", "linear in it"),
        ("tr(S @ E(R, X))/d", "linear in it"),
        ("E(tr(inv(S - a*I))/d, X)", "not known to be bounded"),
        ("E(tr(inv(S + I/n))/d, X)", "lower order"),
    ],
)
def test_what_needs_more_than_the_limit_is_refused(side, cause):
    with pytest.raises(InputError, match=cause):
        evaluated(side, phi=0.5, a=1)


def test_the_variance_of_a_trace_is_that_of_large_matrices():
    rng, n, d = np.random.default_rng(0), 80, 40
    x = rng.standard_normal((2000, n, d)) / np.sqrt(n)
    sampled = np.square(x.swapaxes(1, 2) @ x).sum(axis=(1, 2)).var()
    # The standard error is 3%, and the term of order 1/n is 2%.
    assert evaluated("E(tr(S^2)^2, X) - E(tr(S^2), X)^2", phi=0.5, a=1) == pytest.approx(sampled, rel=0.15)


def test_a_pseudoinverse_has_a_value_on_each_side_and_none_between():
    np.testing.assert_allclose(
        evaluated("E(tr(pinv(S))/n, X)", phi=[0.2, 3], a=1), [1 / 4, 1 / 2], rtol=1e-14
    )
    with pytest.raises(InputError, match="sizes are equal"):
        evaluated("E(tr(pinv(S))/n, X)", phi=1, a=1)
    with pytest.raises(InputError, match=r"exists only for n > d \+ 1"):
        evaluated("E(tr(inv(S))/n, X)", phi=2, a=1)


def test_a_whole_power_of_a_symmetric_matrix_has_a_limit():
    """At k = 2 and 3, the moments of the Marchenko-Pastur law give the answer."""
    model = {
        "parameters": {"phi": "positive", "k": "positive integer"},
        "sizes": {"n": "1", "d": "phi"},
        "matrices": {"X": "gaussian(n, d, variance=1/n)"},
        "outputs": {"moment": "tr((I - X.T @ X)^k)/d"},
    }
    found = resolvent.evaluate(model, phi=0.5, k=[2, 3])["moment"]
    assert found == pytest.approx([0.5, -(0.5**2)], rel=1e-12)
