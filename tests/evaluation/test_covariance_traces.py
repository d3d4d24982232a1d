"""Traces of covariances against mpmath's dense algebra, which diagonalises nothing that it need not."""

from functools import cache

import numpy as np
import pytest
from mpmath import mp
from places import EXAMPLES

import resolvent
from resolvent.derive.language.errors import InputError

BASE = {
    "parameters": {"gamma": "positive", "lambda": "positive"},
    "sizes": {"d": "1", "n": "1/gamma"},
    "matrices": dict.fromkeys(("Sigma", "Theta", "Test"), "covariance(d)"),
}
RIDGE = BASE | {
    "unknowns": {"kappa": "positive"},
    "definitions": {"Q": "inv(Sigma + kappa*I)"},
    "system": {"equations": ["kappa - lambda = kappa*tr(Sigma @ Q)/n"]},
    "outputs": {
        "df2": "tr(Sigma^2 @ Q^2)/n",
        "bias": "kappa^2*tr(Q @ Sigma @ Q @ Theta)/d/(1 - df2)",
        "shift": "kappa^2*tr(Q @ Test @ Q @ Theta)/d",
        "slope": "diff(kappa, lambda)",
    },
}
PLAIN = BASE | {
    "definitions": {"Q": "inv(gamma*Sigma + Theta + lambda*I)"},
    "outputs": {
        "mixed": "tr(Q @ Sigma @ Q @ Test)/d",
        "bases": "tr(inv(Sigma + lambda*I) @ Test @ inv(Theta + gamma*I))/d",
        "three": "tr(inv(Sigma + lambda*I) @ Test @ inv(Sigma + gamma*I) @ Theta @ inv(Test + gamma*I))/d",
        "root": "tr(sqrt(Sigma) @ Theta)/d",
        "volume": "logdet(Sigma + gamma*Theta + lambda*I)/d",
    },
}


def sample(seed, order=3, rows=9):
    x = np.random.default_rng(seed).standard_normal((rows, order))
    return x.T @ x / rows


DENSE = {name: np.round(sample(seed), 3) for seed, name in enumerate(BASE["matrices"])}
VALUES = {
    "dense": DENSE,
    "lists": {"Sigma": [2, 1e-7, 0], "Theta": [0.5, 3, 1], "Test": [1, 2, 0.25]},
    "a list beside matrices": DENSE | {"Sigma": [2, 0.5, 0.125]},
    "a number beside matrices": DENSE | {"Sigma": 2},
    "a matrix beside a list and a number": DENSE | {"Theta": [1, 0, 2], "Test": 3},
}


def matrices(values):
    for x in (np.array(values[name], float) for name in BASE["matrices"]):
        square = x if x.ndim == 2 else x * np.eye(3)
        yield mp.matrix([[mp.mpf(repr(entry)) for entry in row] for row in square.tolist()])


def tr(matrix):
    return mp.fsum(matrix[k, k] for k in range(3)) / 3


def ridge(values, gamma, penalty):
    sigma, theta, test = matrices(values)
    ends = [mp.log(penalty), mp.log(penalty + gamma * tr(sigma))]
    for _ in range(160):
        kappa = mp.exp(middle := sum(ends) / 2)
        q = (sigma + kappa * mp.eye(3)) ** -1
        ends[int(kappa - penalty > gamma * kappa * tr(sigma * q))] = middle
    df2 = gamma * tr((sigma * q) ** 2)
    bias, shift = (kappa**2 * tr(q * x * q * theta) for x in (sigma, test))
    return {"df2": df2, "bias": bias / (1 - df2), "shift": shift, "slope": 1 / (1 - df2)}


def plain(values, gamma, penalty):
    (sigma, theta, test), one = matrices(values), mp.eye(3)
    q, first = (gamma * sigma + theta + penalty * one) ** -1, (sigma + penalty * one) ** -1
    spectrum, basis = mp.eigsy(sigma)
    return {
        "mixed": tr(q * sigma * q * test),
        "bases": tr(first * test * (theta + gamma * one) ** -1),
        "three": tr(first * test * (sigma + gamma * one) ** -1 * theta * (test + gamma * one) ** -1),
        "root": tr(basis * mp.diag([mp.sqrt(x) for x in spectrum]) * basis.T * theta),
        "volume": mp.log(mp.det(sigma + gamma * theta + penalty * one)) / 3,
    }


MODELS = {ridge: RIDGE, plain: PLAIN}


@cache
def module(reference):
    return resolvent.derivation(MODELS[reference], check=False).evaluator


@pytest.mark.parametrize("case", VALUES)
@pytest.mark.parametrize("reference", MODELS)
def test_the_module_at_hard_points(reference, case):
    for gamma, penalty in [(1e-4, 1e-12), (0.5, 1e12), (2, 0.1), (1e4, 1e-12)]:
        found = module(reference).evaluate(gamma=gamma, lambda_=penalty, **VALUES[case]).as_dict()
        with mp.workdps(60):
            for name, value in reference(VALUES[case], mp.mpf(gamma), mp.mpf(penalty)).items():
                assert found[name] == pytest.approx(float(value), rel=1e-12, abs=0), (name, gamma, penalty)


@pytest.mark.parametrize("case", VALUES)
@pytest.mark.parametrize("reference", MODELS)
def test_many_digits_are_certified_and_signed(reference, case):
    found = resolvent.evaluate(MODELS[reference], VALUES[case] | {"gamma": 2, "lambda": "1/8"}, digits=30)
    assert all(found.certified.values()) and not found.unsigned
    with mp.workdps(60):
        for name, value in reference(VALUES[case], 2, mp.mpf(1) / 8).items():
            assert abs(found[name] / value - 1) < 1e-29


def test_what_cancels_between_dense_traces_is_recomputed():
    outputs = {
        "gap": "tr(inv(Sigma + Theta))/d - tr(inv(Sigma + Theta + lambda*gamma*I))/d",
        "pair": "tr(Q @ Test @ Q @ Theta)/d - tr(Q @ Test @ inv(Sigma + (gamma + lambda)*I) @ Theta)/d",
    }
    model = BASE | {"definitions": {"Q": "inv(Sigma + gamma*I)"}, "outputs": outputs}
    evaluate = resolvent.derivation(model, check=False).evaluator.evaluate
    found = evaluate(gamma=1, lambda_=2.0**-13, **DENSE)
    with mp.workdps(40):
        (sigma, theta, test), one, step = matrices(DENSE), mp.eye(3), mp.eye(3) / 2**13
        gap = tr((sigma + theta) ** -1 - (sigma + theta + step) ** -1)
        pair = tr((sigma + one) ** -1 * test * ((sigma + one) ** -1 - (sigma + one + step) ** -1) * theta)
    np.testing.assert_allclose([found.gap, found.pair], [float(gap), float(pair)], rtol=1e-13)


def test_the_module_checks_its_covariances():
    with pytest.raises(ValueError, match="Theta is not symmetric"):
        module(ridge).evaluate(gamma=1, lambda_=1, Sigma=1, Theta=[[2, 1], [0, 2]], Test=1)
    with pytest.raises(ValueError, match="one order"):
        module(ridge).evaluate(gamma=1, lambda_=1, Sigma=[1, 2], Theta=[1, 2, 3], Test=1)


def test_a_module_takes_covariances_whatever_was_pinned():
    pinned = resolvent.derivation(RIDGE, Sigma="uniform(1, 3)", check=False).evaluator
    point = DENSE | {"gamma": 2, "lambda_": 0.1}
    assert pinned.evaluate(**point).shift == module(ridge).evaluate(**point).shift


def test_a_plain_module_is_refused_by_name():
    with pytest.raises(InputError, match="it takes no covariance"):
        resolvent.derivation(RIDGE, plain=True)


def test_a_large_matrix_is_its_small_one_repeated():
    turn = np.linalg.qr(np.random.default_rng(0).standard_normal((90, 90)))[0]
    large = {name: turn @ np.kron(np.eye(30), x) @ turn.T for name, x in DENSE.items()}
    found = resolvent.evaluate(RIDGE, large | {"gamma": 2, "lambda": 0.125})
    assert not found.notes
    for name, value in ridge(DENSE, 2, mp.mpf(1) / 8).items():
        assert found[name] == pytest.approx(float(value), rel=1e-12)
    for route in (resolvent.evaluate, resolvent.roots):
        with pytest.raises(InputError, match=r"--digits cannot take the covariance Sigma: .* order 90"):
            route(RIDGE, large | {"gamma": 2, "lambda": 0.125}, digits=20)


def only(formula, **values):
    model = BASE | {"outputs": {"value": formula}}
    return resolvent.evaluate(model, {"gamma": 2, "lambda": 0.5} | values)["value"]


def test_functions_of_a_singular_covariance():
    x = np.random.default_rng(0).standard_normal((2, 5))
    sigma, theta = np.float32(x.T @ x), sample(1, 5)
    flow = (np.sum(-np.expm1(-0.5 * (s := np.linalg.eigvalsh(x @ x.T))) / s) + 3 * 0.5) / 5
    bures = np.sqrt(np.linalg.eigvalsh(x @ theta @ x.T)).sum() / 5
    for formula, expected in {
        "tr(Sigma @ pinv(Sigma))/d": 2 / 5,
        "tr(pinv(Sigma) @ Theta)/d": np.trace(np.linalg.pinv(x.T @ x) @ theta) / 5,
        "tr(spectral((1 - exp(-lambda*x))/x, Sigma))/d": flow,
        "tr(sqrt(sqrt(Theta) @ Sigma @ sqrt(Theta)))/d": bures,
    }.items():
        assert only(formula, Sigma=sigma, Theta=theta) == pytest.approx(expected, rel=1e-6), formula
    with pytest.raises(InputError, match="Sigma is singular"):
        only("tr(inv(Sigma))/d", Sigma=sigma)
    with pytest.raises(InputError, match="cannot be told from rounding noise"):
        resolvent.evaluate(
            BASE | {"outputs": {"value": "tr(Sigma)/d"}}, {"gamma": 1, "lambda": 1, "Sigma": sigma}, digits=20
        )


def test_a_law_has_no_joint_structure():
    assert only("tr(Sigma)*tr(Theta)/d^2", Sigma="uniform(1, 3)", Theta="uniform(0, 3)") == pytest.approx(3)
    for theta in ("uniform(0, 3)", "1,2"):
        with pytest.raises(InputError, match="Sigma and Theta meet in one trace"):
            only("tr(Sigma @ Theta)/d", Sigma="uniform(1, 3)", Theta=theta)


def test_a_parameter_of_a_law_follows_subs_but_is_not_differentiated():
    assert only("subs(tr(Sigma)/d, gamma, 6)", Sigma="uniform(0, gamma)") == pytest.approx(3)
    with pytest.raises(InputError, match="the law of Sigma holds lambda"):
        only("diff(lambda*tr(Sigma)/d, lambda)", Sigma="uniform(0, lambda)")


@pytest.mark.slow
def test_the_best_penalty_for_an_isotropic_target_is_the_noise_times_the_ratio():
    outputs = RIDGE["outputs"] | {"risk": "bias + df2/(1 - df2)/4"}
    parameters = {"gamma": "positive", "lambda": {"domain": "positive", "minimises": "risk"}}
    model = RIDGE | {"parameters": parameters, "outputs": {k: outputs[k] for k in ("df2", "bias", "risk")}}
    for sigma in (np.arange(1, 401.0) ** -1.5, DENSE["Sigma"], "uniform(1, 3)"):
        assert resolvent.evaluate(model, gamma=3, Sigma=sigma, Theta=1)["lambda"] == pytest.approx(
            0.75, rel=1e-9
        )


def test_the_limit_of_a_small_penalty():
    model = RIDGE | {"outputs": {"df2": RIDGE["outputs"]["df2"]}}
    found = resolvent.evaluate(model, gamma=2, Sigma=DENSE["Sigma"], limit={"lambda": 0})
    assert found["df2"] == pytest.approx(float(ridge(DENSE, 2, mp.mpf(1e-30))["df2"]), rel=1e-12)


def test_a_singular_covariance_under_a_tiny_penalty():
    """With more samples than its rank, df2 is that rank over n."""
    derived = resolvent.load(EXAMPLES / "ridge_any_covariance.toml")
    found = resolvent.evaluate(derived, {"lambda": 1e-65}, gamma=0.5, Sigma=[0, 1])
    assert found["variance"] == pytest.approx(0.25 / (1 - 0.25), rel=1e-13)


SAMPLE_COVARIANCE = BASE | {
    "matrices": {"Z": "gaussian(n, d)", "Sigma": "covariance(d)"},
    "definitions": {"S": "sqrt(Sigma) @ Z.T @ Z @ sqrt(Sigma)/n"},
}


def test_the_spectrum_of_a_projection_is_that_of_marchenko_and_pastur():
    found = resolvent.spectrum(SAMPLE_COVARIANCE, "S", gamma=0.5, Sigma=[[1, 1], [1, 1]])
    assert found.atoms == ((0, 0.5),) and found.edges == ((0.5, 4.5),) and found.passed
    assert found.density([2.0]) == pytest.approx(np.sqrt(1.5 * 2.5) / (4 * np.pi), rel=1e-10)


@pytest.mark.parametrize("sigma", ["1,3,8", "uniform(1, 3)"])
def test_the_edges_of_a_spectrum_are_where_the_inverse_of_its_transform_turns(sigma):
    nodes, weights = np.polynomial.legendre.leggauss(200)
    s, w = (np.array([1, 3, 8]), np.ones(3) / 3) if sigma[0] == "1" else (2 + nodes, weights / 2)
    k = np.linspace(0.0013, 15, 30_000)
    k = k[(sigma[0] == "1") | (np.abs(k - 2) > 1.05)]
    x = k + 0.1 * k * ((s / (k[:, None] - s)) @ w)
    rises = 0.1 * ((s / (k[:, None] - s)) ** 2 @ w) < 1
    found = resolvent.spectrum(SAMPLE_COVARIANCE, "S", gamma=0.1, Sigma=sigma)
    np.testing.assert_allclose(np.ravel(found.edges), x[np.flatnonzero(np.diff(rises))], rtol=1e-5)
    assert found.passed
