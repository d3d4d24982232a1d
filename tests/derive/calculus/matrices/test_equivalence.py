"""Gaussian equivalence against matrices drawn with the real nonlinearity."""

import numpy as np
import pytest
from scipy.special import erf

MODEL = """
[parameters]
a = "positive"
[sizes]
d = "1"
n = "3/2"
[matrices]
W = "gaussian(d, d, variance=1/d)"
X = "gaussian(d, n)"
Y = "gaussian(d, n)"
S = "diagonal(d, values=[2, 1/2])"
[definitions]
F = "entrywise(relu, W @ X)/sqrt(d)"
A = "entrywise(abs(x) - sqrt(2/pi), W @ X)/sqrt(d)"
[outputs]
value = "{}"
"""
d, n = 200, 300
ONE = np.eye(n)


def drawn(seed):
    rng = np.random.default_rng(seed)
    W, X, Y = rng.normal(size=(d, d)) / d**0.5, rng.normal(size=(d, n)), rng.normal(size=(d, n))
    return W @ X, W @ Y, W * np.repeat([2, 0.5], d // 2) @ X, X


def relu(Z):
    return np.maximum(Z, 0) / d**0.5


def even(Z, scale=1):
    return (np.abs(Z) - scale * np.sqrt(2 / np.pi)) / d**0.5


def resolvent_trace(F):
    return np.sum(1 / (np.linalg.eigvalsh(F.T @ F) + 0.5))


CASES = {
    "tr(inv(F.T @ F + a*I))": lambda Z, *_: resolvent_trace(relu(Z)),
    "tr(F @ inv(F.T @ F + a*I) @ F.T)": lambda Z, *_: n - 0.5 * resolvent_trace(relu(Z)),
    "tr(inv((F - A).T @ (F - A) + a*I))": lambda Z, *_: resolvent_trace(relu(Z) - even(Z)),
    "tr(entrywise(x^2 - 1, X.T @ W.T) @ A)/sqrt(d)": lambda Z, *_: np.sum((Z**2 - 1) * even(Z)) / d**0.5,
    "tr(entrywise(x^3, a*W @ X).T @ entrywise(sin, W @ X))/d": lambda Z, *_: (
        np.sum((Z / 2) ** 3 * np.sin(Z)) / d
    ),
    "tr(A.T @ (A + entrywise(x^2 - 1, W @ Y)/sqrt(d)))": (
        lambda Z, V, *_: np.sum(even(Z) * (even(Z) + (V**2 - 1) / d**0.5))
    ),
    "tr(entrywise(x^2 - 17/8, W @ S @ X).T @ entrywise(x^2 - 1, W @ X))/d": (
        lambda Z, _, C, X: np.sum((C**2 - 17 / 8) * (Z**2 - 1)) / d
    ),
    "tr(inv(entrywise(sign, X.T) @ entrywise(sign, X)/d + X.T @ X/d + a*I))": (
        lambda Z, V, C, X: resolvent_trace(np.vstack([np.sign(X), X]) / d**0.5)
    ),
    "logdet(entrywise(erf(a*x), W @ X).T @ entrywise(erf(a*x), W @ X)/d + I)": (
        lambda Z, *_: np.linalg.slogdet(erf(Z / 2).T @ erf(Z / 2) / d + ONE)[1]
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("source", CASES)
def test_against_samples(cli, toml, source):
    run = cli("eval", toml(MODEL.format(f"{source}/n")), "a=0.5", "--json")
    assert run.status == 0, run.err
    samples = [CASES[source](*drawn(seed)) / n for seed in range(6)]
    # Five standard errors, and a bias of order 1/d.
    allowed = 5 * np.std(samples, ddof=1) / np.sqrt(len(samples)) + 2 * abs(np.mean(samples)) / d
    assert float(run.json["outputs"]["value"]) == pytest.approx(np.mean(samples), abs=allowed)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("F.T @ F", "Centre the activation"),
        ("F.T @ F @ inv(F.T @ F + I) @ F.T @ F", "Centre the activation"),
        ("F @ inv(X.T @ X/d + I) @ F.T", "Centre the activation"),
        ("(I + F @ F.T/sqrt(d))^4", "Centre the activation"),
        ("entrywise(tanh, X @ X.T/sqrt(n))", "does not cover"),
        ("entrywise(tanh, S @ W @ X) @ X.T/d", "does not cover"),
        ("entrywise(tanh, W @ X + Y) @ X.T/d", "does not cover"),
        ("entrywise(tanh, W @ entrywise(tanh, X)) @ X.T/d", "does not cover"),
        ("entrywise(tanh, W)", "order one"),
        ("entrywise(tanh, 1j*X) @ X.T/d", "real"),
        ("diff(entrywise(tanh, a*X), a) @ X.T/d", "through entrywise"),
    ],
)
def test_refusals(cli, toml, source, message):
    run = cli("eval", toml(MODEL.format(f"tr({source})/n")), "a=0.5")
    assert run.status == 2 and message in " ".join(run.err.split())
