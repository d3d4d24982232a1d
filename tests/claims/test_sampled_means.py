"""What draws alone cannot show: that a mean exists, their own rounding, and what happens at other points."""

import numpy as np
import pytest
import sympy as sp
from scipy import integrate, stats

import resolvent
import resolvent.claims.matrix  # once here, and not in each claim's process
from resolvent.claims.audit import entries_of, judge
from resolvent.claims.effort import Effort
from resolvent.claims.sampled import decide_by_sampling
from resolvent.derive.calculus.matrices.means.existence import UnknownMeanError, require_existence
from resolvent.derive.language.errors import InputError, PrecisionError, UndefinedError
from resolvent.reading.files import build_model

DOCUMENT = {
    "parameters": {"t": "real", "s": "positive", "z": "upper"},
    "matrices": {
        "X": "gaussian(n, d)",
        "T": "gaussian(n, d, variance=t)",
        "W": "wigner(d)",
        "x": "gaussian(d, 1)",
        "A": "matrix(d, d)",
        "B": "matrix(d, k)",
        "C": "covariance(d)",
        "b": "matrix(d, 1)",
        "Z": "stack([[diag(I(n)), X]])",
        "Q": "inv(X.T @ X + s*I)",
    },
}
SWAMPED = "E(tr(Q), X) - (d - n)/s"


def problem(formula):
    return {**DOCUMENT, "outputs": {"value": formula}}


def exists(formula, n=6, d=3, t=1):
    stated = build_model(problem(formula), "means").outputs["value"]
    point = {"n": n, "d": d, "k": 2, "t": sp.S(t), "s": 1, "z": sp.I}
    # A and C are one short of full rank.
    singular = np.diag(np.arange(d, dtype=float))
    matrices = {"A": singular, "C": singular, "B": np.eye(d, 2), "b": np.full((d, 1), 6.0)}
    try:
        return require_existence(stated, stated, point, matrices) >= 0
    except UnknownMeanError:
        return False


def model_of(claim, *given):
    return build_model({**DOCUMENT, "claims": {"c": {"claim": claim, "given": list(given)}}}, "means")


def sampled(claim, *given, **pins):
    model = model_of(claim, *given)
    (stated,) = model.claims
    effort = Effort(pinned=[{name: sp.S(x) for name, x in pins.items()}])
    return decide_by_sampling(model, stated.links[0], list(stated.given), effort)


@pytest.mark.parametrize(
    ("formula", "inside", "outside"),
    [
        ("E(1/norm(x + b)^2, x)", {"d": 3}, {"d": 2}),
        ("E(norm((1 - 1/norm(x + b)^2)*(x + b) - b)^2, x)", {"d": 3}, {"d": 2}),
        ("E(1/norm(x)^t, x)", {"t": "5/2"}, {"t": 3}),
        ("E(1/(x.T @ C @ x), x)", {"d": 4}, {"d": 3}),
        ("E(1/norm(X @ x)^2, [X, x])", {"n": 9, "d": 9}, {"n": 2, "d": 9}),
        ("E(x/norm(x)^2, x)", {"d": 2}, {"d": 1}),
        ("E(inv(B.T @ X.T @ X @ B), X)", {"n": 4}, {"n": 3}),
        ("E(tr(pinv(A.T @ X.T @ X @ A)), X)", {"n": 4}, {"n": 3}),
        ("E(pinv(X @ sqrt(C)), X)", {"n": 3}, {"n": 2}),
        ("E(inv(Z.T @ Z), X)", {"n": 6}, {"n": 5}),
        ("E(1/det(X.T @ X), X)", {"n": 5}, {"n": 4}),
        ("E(det(inv(X.T @ X))^2, X)", {"n": 7}, {"n": 6}),
        ("E(sqrt(tr(inv(X.T @ X))), X)", {"n": 4}, {"n": 3}),
        ("E(tr(inv(X.T @ X + t*I)), X)", {"n": 5, "t": 0}, {"t": -1}),
        ("E(tr(inv(X.T @ X + C)), X)", {"n": 5}, {"n": 3}),
        ("E(exp(t*norm(x)^2), x)", {"t": "2/5"}, {"t": "1/2"}),
        ("E(exp(t*x.T @ A @ x), x)", {"t": "1/5"}, {"t": "1/4"}),
        ("E(exp(t*tr(W^2)), W)", {"t": "1/5"}, {"t": "1/4"}),
        ("E(exp(norm(x)^t/1000), x)", {"t": 1}, {"t": 4}),
        ("E(E(1/norm(x)^2, x)*tanh(tr(W)), W)", {"d": 3}, {"d": 2}),
    ],
)
def test_a_mean_is_known_to_exist_up_to_its_edge(formula, inside, outside):
    assert exists(formula, **inside) and not exists(formula, **outside)


@pytest.mark.parametrize(
    "formula",
    [
        "E(logdet(X.T @ X), X)",
        "E(log(det(X.T @ X))^2, X)",
        "E(log(norm(x)), x)",
        "E(max(0, 1 - 2/norm(x + b)^2)*(x + b), x)",
        "E(log(abs(b.T @ x)), x)",
        "E(log(1 + exp(b.T @ x)), x)",
        "E(log(sigmoid(b.T @ x)), x)",
        "E(x.T @ A @ x/(x.T @ x), x)",
        "E((x.T @ A @ x/norm(x)^2)^3, x)",
        "E(x @ x.T/norm(x)^2, x)",
        "E(X @ inv(X.T @ X) @ X.T, X)",
        "E(X @ Q @ X.T, X)",
        "E(inv(W + A - z*I), W)",
        "E(expm(W), W)",
        "E(sqrt(X.T @ X), X)",
        "E(spectral(log, X.T @ X), X)",
        "E(entrywise(relu, X).T @ entrywise(relu, X), X)",
        "E(inv(entrywise(relu, X).T @ entrywise(relu, X) + s*I), X)",
        "E(abs(det(W)), W)",
        "E(tanh(1/tr(W)), W)",
        "E(cos(b.T @ x), x)",
        "E(1/(1 + tr(Q)), X)",
        "E(tr(Q^2)/tr(Q), X)",
        "E(exp(-norm(x)^4), x)",
        "E(diff(logdet(X.T @ X + s*I), s), X)",
        "E(E(tanh(y + b.T @ x)*y, y), x)",
    ],
)
def test_ordinary_means_exist_at_the_smallest_sizes(formula):
    assert exists(formula, n=1, d=1) and exists(formula, n=3, d=3)


@pytest.mark.parametrize(
    "formula",
    [
        "E(1/(b.T @ x), x)",
        "E(tan(b.T @ x), x)",
        "E(1/(norm(x)^2 - 90), x)",
        "E(inv(W + 90*I), W)",
        "E(exp(1/norm(x)), x)",
        "E(log(relu(90 - norm(x))), x)",
        "E(exp(exp(b.T @ x)/1000), x)",
    ],
)
def test_a_pole_that_no_draw_would_meet_is_seen(formula):
    assert not exists(formula, d=9)


def test_eval_samples_only_what_exists():
    source = problem("E(1/norm(x + b)^2, x)")
    with pytest.raises(InputError, match="not known to exist"):
        resolvent.evaluate(source, b=[6, 0])
    found = resolvent.evaluate(source, b=[6, 0, 0, 0, 0, 0])
    exact = integrate.quad(lambda r: stats.ncx2.pdf(r, 6, 36) / r, 0, np.inf)[0]
    assert abs(found["value"] - exact) < 4 * found.standard_errors["value"] < 0.01 * exact


@pytest.mark.slow
def test_the_error_of_a_value_holds_the_rounding_of_its_draws():
    found = resolvent.evaluate(problem(SWAMPED), d=60, n=20, s="1e-5")
    assert abs(found["value"] - 20 / 39) < 4 * found.standard_errors["value"] < 0.1
    for s, words in (("1e-7", "swamps"), ("1e-13", "float64.*cannot invert")):
        with pytest.raises(PrecisionError, match=words):
            resolvent.evaluate(problem(SWAMPED), d=60, n=20, s=s)


@pytest.mark.parametrize("claim", [f"{SWAMPED} >= 0", f"{SWAMPED} <= -100"])
def test_rounding_decides_no_claim(claim):
    assert sampled(claim, "d = 12", "n = 3", s="1/10000000000").verdict == "undecided"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("claim", "given"),
    [
        ("E(tr(pinv(X @ sqrt(C)) @ X @ sqrt(C)), X) = d", ["n > d + 1"]),
        ("E(pinv(X @ A) @ X @ A, X) = I", ["n > d + 1", "norm(A) > 0"]),
        ("E(pinv(t*X) @ (t*X), X) = I", ["n > d + 1"]),
        ("E(min(norm(x)^2, 40), x) = d", []),
        ("E(min(norm(x)^2, 40), x) = d", ["d = 100"]),
        ("E(inv(B.T @ X.T @ X @ B), X) = inv(B.T @ B)/(n - k)", ["n > k + 1"]),
    ],
)
def test_a_failure_away_from_small_generic_points_is_found(claim, given):
    assert sampled(claim, *given).verdict == "refuted"


@pytest.mark.slow
def test_a_threshold_past_the_largest_size_leaves_it_open():
    found = sampled("E(min(norm(x)^2, 4000), x) = d")
    assert found.verdict == "undecided" and "as large as" in found.evidence


def test_a_variance_is_not_negative():
    (entry,) = entries_of(model_of("E(tr(T.T @ T), T) >= 0"))
    verdict = judge(entry, Effort(), 15, ())
    assert (verdict.verdict, verdict.where) == ("proved", ("t >= 0",))
    for formula in ("E(tr(T.T @ T), T)", "E(norm(T), T)"):
        with pytest.raises(UndefinedError, match="t >= 0"):
            resolvent.evaluate(problem(formula), n=2, d=2, t=-1)
    assert resolvent.evaluate(problem("E(tr(T.T @ T), T)"), n=2, d=2, t=3)["value"] == 12
