"""Means that cancel on reading, exist at special sizes, or close only after a rewriting."""

import runpy

import numpy as np
import pytest

import resolvent
from resolvent.claims.effort import Effort
from resolvent.claims.formula import decide_link
from resolvent.reading.files import build_model

MATRICES = {"X": "gaussian(n, d)", "W": "wigner(d)", "x": "gaussian(d, 1)", "b": "matrix(d, 1)"}
MATRICES |= {"A": "matrix(d, d)", "B": "matrix(d, m)", "C": "matrix(k, n)", "G": "inv(X.T @ X)"}
EXACT = {"matrices": MATRICES}
LIMIT = {
    "parameters": {"phi": "positive"},
    "sizes": {"n": 1, "d": "phi"},
    "matrices": {"X": "gaussian(n, d, variance=1/n)", "W": "wigner(n, variance=1/n)", "G": "inv(X.T @ X)"},
}


def finding(claim, *given, document=EXACT):
    model = build_model(document | {"claims": {"c": {"claim": claim, "given": list(given)}}}, "means")
    return decide_link(model, model.claims[0].comparisons[0], Effort())


def value(formula, document=EXACT, **values):
    return resolvent.evaluate(document | {"outputs": {"y": formula}}, **values)["y"]


@pytest.mark.parametrize(
    ("claim", "given", "document", "cause"),
    [
        ("E(tr(inv(W)), W)/E(tr(inv(W)), W) = 1", [], EXACT, "does not exist"),
        ("E(tr(G), X) - E(tr(G), X) = 0", ["n <= d"], EXACT, "exist only for n > d + 1"),
        ("E(0*tr(E(G, X)) + x.T @ x, x) = d", ["n < d"], EXACT, "exist only for n > d + 1"),
        ("E(tr(W), W)/E(tr(W), W) = 1", [], EXACT, "No point"),
        ("E(1/tr(W), W) - E(1/tr(W), W) = 0", [], EXACT, "not known to exist"),
        ("E(tr(G)*tr(X.T @ X), X) = 1", ["n = 2"], EXACT, "known to exist only"),
        ("E(tr(G), X) - E(tr(G), X) = 0", ["phi > 1"], LIMIT, "exists only for n > d + 1"),
        ("E(tr(G)/d, X) = 1/(1 - phi)", ["phi > 1"], LIMIT, "exists only for n > d + 1"),
        ("E(tr(G)/d, X) = 1/(1 - phi)", ["d >= n"], LIMIT, "exists only for n > d + 1"),
        ("E(cos(tr(W^2) - n), W) = 1", [], LIMIT, "tr(W**2)"),
    ],
)
def test_what_is_left_undecided(claim, given, document, cause):
    found = finding(claim, *given, document=document)
    assert found.verdict == "undecided" and cause in found.evidence


@pytest.mark.parametrize(
    ("claim", "given", "verdict", "where"),
    [
        ("E(tr(G), X) - E(tr(G), X) = 0", [], "proved", ["n > d + 1"]),
        ("E(G @ A*tr(X.T @ X), X) = A", ["d = 1"], "proved", ["d = 1"]),
        ("E(tr(G)*tr(X.T @ X), X) = 2", ["d = 1", "n = 2"], "refuted", ["d = 1", "n = 2"]),
        ("E(E((y + x.T @ b)^2, y), x) = 1 + norm(b)^2", [], "proved", []),
        ("E(inv(B.T @ X.T @ X @ B), X) = inv(B.T @ B)/(n - m - 1)", [], "proved", ["n > m + 1", "d >= m"]),
        ("E(inv(C @ X @ X.T @ C.T), X) = inv(C @ C.T)/(d - k)", [], "refuted", ["d > k + 1", "n >= k"]),
    ],
)
def test_verdicts_that_sampling_signs(claim, given, verdict, where):
    found = finding(claim, *given)
    assert (found.verdict, list(found.where), found.signed) == (verdict, where, True)


@pytest.mark.parametrize(
    "mean", ["E(E(norm(y*b + x)^2*y^2, x), y)", "E(E(norm(y*b + x)^2*y^2, y), x)"], ids=["around", "inside"]
)
def test_a_mean_over_a_number_beside_one_over_a_matrix(mean):
    assert value(mean, b=np.array([[1.0], [2.0]])) == 3 * 5 + 2


@pytest.mark.parametrize(
    ("formula", "document", "values", "cause"),
    [
        ("E(tr(G), X) - E(tr(G), X)", EXACT, {"n": 2, "d": 2}, "does not exist"),
        ("E(tr(G), X) - E(tr(G), X)", LIMIT, {"phi": 2}, "exists only"),
        ("E(tr(inv(W)), W)/E(tr(inv(W)), W)", EXACT, {}, "does not exist"),
        ("E(tr(G)*tr(X.T @ X), X)", EXACT, {"n": 2, "d": 2}, "does not exist"),
        ("E(tr(G @ A), X)", EXACT, {"n": 2, "A": np.zeros((2, 2))}, "not known to exist"),
    ],
)
def test_outputs_with_no_value(formula, document, values, cause):
    with pytest.raises(resolvent.InputError, match=cause):
        value(formula, document, **values)


def test_a_size_of_one_is_put_in_first():
    assert value("E(tr(G)*tr(X.T @ X), X)", n=2, d=1) == 1


def test_a_factor_is_printed_with_the_sign_that_it_has():
    assert value("E(X @ G @ G @ X.T, X)") == "d*I(n)/(n*(n - d - 1))"


@pytest.mark.slow
def test_a_module_names_the_sizes_that_lie_between_two_forms(cli, toml, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = toml('[matrices]\nX = "gaussian(n, d)"\n[outputs]\ny = "E(norm(pinv(X))^2, X)"\n')
    assert cli("derive", path)[0] == 0
    (module,) = tmp_path.glob("evaluators/*.py")
    evaluate = runpy.run_path(str(module))["evaluate"]
    with pytest.raises(ValueError, match=r"abs\(d - n\) > 1"):
        evaluate(n=4, d=4)
