"""Sampled means against moments that are known by hand."""

import numpy as np
import pytest
from scipy import special

from resolvent.checks.statement import Written
from resolvent.numerics.errors import NoValueError, UnsupportedError
from resolvent.numerics.statements.averages import estimates
from resolvent.numerics.statements.batches import Batch
from resolvent.numerics.statements.heavy_tails import Tail
from resolvent.numerics.statements.matrices import Sample, Setting
from resolvent.reading.files import build_model

MATRICES = {
    "X": "gaussian(n, d)",
    "Y": "gaussian(n, d, variance=t)",
    "W": "wigner(d)",
    "x": "gaussian(d, 1)",
    "y": "gaussian(d, 1)",
    "A": "matrix(d, d)",
}
A = np.array([[1.0, 2, 0], [-1, 3, 1], [4, 0, -2]])
ONE = np.eye(3)


def written(source, n):
    document = {"parameters": {"t": "positive", "z": "upper"}, "matrices": MATRICES}
    model = build_model({**document, "claims": {"c": f"{source} = 0"}}, "means")
    (claim,) = model.claims
    route, sizes = Written(model), {"n": n, "d": 3}
    node = route.node(claim.comparisons[0].sides[0])
    return Setting(route.statement, {"t": 2, "z": 1 + 2j}, sizes, node), node, sizes


def sampled(source, n=12, seed=0, budget=0.1, given=None):
    setting, node, sizes = written(source, n)
    return estimates(setting, [node], sizes, {"A": A} if given is None else given, seed, budget)[0]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("E(X.T @ X @ A @ X.T @ X, X)", 144 * A + 12 * A.T + 12 * np.trace(A) * ONE),
        ("E(inv(X.T @ X), X)", ONE / 8),
        ("E(W @ A @ W, W)", A.T + np.trace(A) * ONE),
        ("E(tr(X.T @ X)^2, X) - E(tr(X.T @ X), X)^2", 72),
        ("E((tr(X.T @ X) - E(tr(X.T @ X), X))^2, X)", 72),
        ("E(E((x.T @ y)^2, y)^2, x)", 15),
        ("E(E(x.T @ y, y)^2, x)", 0),
        ("E(tr(X.T @ Y)^2, [X, Y])", 72),
        ("diff(E(tr(Y.T @ Y)^2, Y), t)", 4 * 36 * 38),
        ("E(exp(z*tr(W)/6), W)", np.exp((1 + 2j) ** 2 / 12)),
        ("E(logdet(X.T @ X), X)", sum(special.digamma((12 - k) / 2) + np.log(2) for k in range(3))),
        ("E(norm(x), x)", np.sqrt(8 / np.pi)),
        ("norm(E(X, X))", 0),
        ("E(entrywise(relu, x), x)", np.ones((3, 1)) / np.sqrt(2 * np.pi)),
        ("sum(E((x @ x.T)^k, x), k, 1, 2)", 6 * ONE),
    ],
)
def test_a_mean_lies_within_its_error(source, expected):
    found = sampled(source)
    assert np.all(np.abs(found.value - expected) < 5 * found.error)
    assert found.error.max() < 0.15 * max(np.abs(expected).max(), 1)


@pytest.mark.parametrize(
    "body",
    [
        "kron(W, x) @ A",
        "vec(X @ W).T @ vec(X)*A + t*I",
        "hadamard(W, A) + diag(x) + diag(diag(W @ A))",
        "stack([[W, x], [x.T @ A, x.T @ x*I(1)]])",
        "sqrt(X.T @ X) + expm(W/9) + pinv(X) @ X @ A",
        "sqrt(W @ A + 20*I)",
        "spectral(tanh, W)*det(W + A)/(1 + x.T @ x)",
        "inv(W - z*I)^2*logdet(W - z*I)*logdet(X.T @ X)",
        "A*max(tr(W), 0) + entrywise(tanh, x @ x.T)",
    ],
)
def test_a_stack_of_draws_gives_what_each_draw_gives(body):
    setting, node, sizes = written(body, 5)
    rng = np.random.default_rng(0)
    draws = {
        "X": rng.normal(size=(3, 5, 3)),
        "x": rng.normal(size=(3, 3, 1)),
        "W": rng.normal(size=(3, 3, 3)),
    }
    draws["W"] += draws["W"].mT.copy()
    batch = Batch(setting, sizes, rng)
    batch.given = {**draws, "A": A}
    for k in range(3):
        single = Sample(setting, sizes, rng)
        single.given = {"A": A, **{name: x[k] for name, x in draws.items()}}
        np.testing.assert_allclose(batch(node)[k], single(node), rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize(
    ("source", "n", "tail"),
    [
        ("E(inv(X.T @ X), X)", 3, Tail.NO_MEAN),
        ("E(tr(inv(X.T @ X)), X)", 4, Tail.NO_MEAN),
        ("E(tr(inv(X.T @ X)), X)", 5, Tail.NO_VARIANCE),
        ("E(tr(inv(X.T @ X)), X)", 6, Tail.NO_VARIANCE),
        ("E(tr(inv(W)), W)", 6, Tail.NO_MEAN),
        ("E(heaviside(tr(W) - 12), W)", 6, Tail.RARE),
    ],
)
def test_a_heavy_tail_has_no_standard_error(source, n, tail):
    found = sampled(source, n)
    assert found.tail == tail
    assert np.isinf(found.error).all()


def test_a_polynomial_is_never_said_to_lack_a_variance():
    assert sampled("E(tr(W)^16, W)").tail == Tail.UNSTEADY


def test_the_errors_are_those_of_repeated_runs():
    runs = [sampled("E(tr(W)^2, W)^2/E(tr(W^2), W)", seed=seed, budget=0.01) for seed in range(30)]
    scores = [(run.value - 3) / run.error for run in runs]
    assert 0.6 < np.sqrt(np.mean(np.square(scores))) < 1.4


def test_a_seed_fixes_the_draws_and_all_means_share_them():
    assert sampled("E(tr(W^2), W)").value == sampled("E(tr(W^2), W)").value
    assert sampled("E(tr(W @ A @ W), W) - tr(E(W^2, W) @ A)").error < 1e-10


@pytest.mark.parametrize(
    ("source", "n", "error", "words"),
    [
        ("E(tr(inv(X.T @ X)), X)", 2, NoValueError, "singular"),
        ("E(x.T @ y, x)", 2, UnsupportedError, "y needs a value"),
        ("diff(E(sign(tr(W) + t), W), t)", 2, UnsupportedError, "kink or a jump"),
        ("E(tr(X.T @ X), X)", 10**7, UnsupportedError, "too many to sample"),
    ],
)
def test_what_cannot_be_sampled_is_refused(source, n, error, words):
    with pytest.raises(error, match=words):
        sampled(source, n)
