"""Verdicts on claims that hold means over random matrices, and on sizes that have domains and pins."""

import shlex
from dataclasses import replace

import pytest
import sympy as sp

import resolvent
import resolvent.claims.matrix  # once here, and not in each claim's process
from resolvent.claims import means
from resolvent.claims.audit import entries_of, judge
from resolvent.claims.effort import Effort
from resolvent.claims.sampled import decide_by_sampling
from resolvent.claims.simulated import decide_by_simulation
from resolvent.reading.files import build_model

FREE = {
    "parameters": {"t": "positive", "z": "upper"},
    "matrices": {
        "A": "matrix(d, d)",
        "a": "matrix(d, 1)",
        "X": "gaussian(n, d)",
        "W": "wigner(d, variance=1/d)",
        "x": "gaussian(d, 1)",
    },
    "definitions": {"G": "X.T @ X", "R": "inv(G/n + t*I)", "phi": "d/n"},
}
LIMIT = "(sqrt((1 - phi + t)^2 + 4*t*phi) - (1 - phi + t))/(2*t*phi)"
BOUNDED = """
[parameters]
n = "integer [3, inf)"
d = "integer [2, 4]"
t = "positive"
[matrices]
B = "matrix(d, d)"
C = "matrix(n, d)"
X = "gaussian(n, d)"
[claims]
"""
UNDECLARED = BOUNDED.replace('n = "integer [3, inf)"\nd = "integer [2, 4]"\n', "")


def model_of(claim, given=(), document=FREE):
    return build_model({**document, "claims": {"c": {"claim": claim, "given": list(given)}}}, "means")


def judged(claim, *given, seed=0, pinned=()):
    (entry,) = entries_of(model_of(claim, given))
    entry = entry._replace(claim=replace(entry.claim, expect="refuted"))  # which keeps the repair short
    return judge(entry, Effort(seed, pinned), 15, ())


def verified(tmp_path, header, claim, *given, **pins):
    path = tmp_path / "claims.toml"
    path.write_text(f"{header}c = {{ claim = {claim!r}, given = {list(given)!r} }}\n")
    return resolvent.verify(path, pins, timeout=15)["c"]


@pytest.mark.parametrize(
    ("claim", "where"),
    [
        ("E(G @ A @ G, X) = n^2*A + n*A.T + n*tr(A)*I", ()),
        ("E(tr(G)^2, X) - E(tr(G), X)^2 = 2*n*d", ()),
        ("E(inv(G), X) = I/(n - d - 1)", ("n > d + 1",)),
        ("E(tr(inv(G)), X) > d/(n - d)", ("n > d + 1",)),
        ("E(inv(G), X) >= I/n", ("n > d + 1",)),
        ("E(tr(inv(G) @ A.T @ A), X) >= tr(A.T @ A)/(n - d)", ("n > d + 1",)),
        ("E(pinv(X) @ X, X) = min(n, d)/d*I", ()),
        ("E(tr(R), X) <= d/t", ("the means exist",)),
        ("E(x*tanh(a.T @ x), x) = E(diff(tanh(a.T @ x), x), x)", ()),
        ("diff(E((a.T @ x)^4, x), a) = 12*(a.T @ a)*a", ()),
    ],
)
def test_a_true_claim_is_proved_where_its_means_exist_and_signed(claim, where):
    verdict = judged(claim)
    assert (verdict.verdict, verdict.where, verdict.signed) == ("proved", where, True)


@pytest.mark.parametrize(
    "claim",
    [
        "E(G @ A @ G, X) = n^2*A + n*A + n*tr(A)*I",
        "E(inv(G), X) = I/(n - d)",
        "E(tr(inv(G)), X) <= d/(n - d)",
        "E(G, X) = G",
        "E(G/n, X) = A",
    ],
)
def test_a_slip_has_a_whole_witness_that_sampling_signs(claim):
    verdict = judged(claim)
    assert (verdict.verdict, verdict.signed) == ("refuted", True)
    assert 0 < int(verdict.counterexample["d"]) <= int(verdict.counterexample["n"]) + 1 < 20


def test_a_failure_where_there_is_no_variance_stands_unsigned():
    verdict = judged("E(tr(inv(G)), X) < 2*d/(n - d)")
    assert (verdict.verdict, verdict.signed) == ("refuted", False)
    assert int(verdict.counterexample["n"]) == int(verdict.counterexample["d"]) + 2
    assert "heavy a tail" in verdict.evidence


def test_a_mean_that_exists_nowhere_says_so():
    verdict = judged("E(inv(G), X) = I/(n - d - 1)", "n < d + 2")
    assert verdict.verdict == "undecided"
    assert "exist only for n > d + 1" in verdict.evidence


def test_a_mean_can_stand_in_a_condition():
    verdict = judged("tr(A) > 2", "E(x.T @ A @ x, x) > 1")
    assert verdict.verdict == "refuted"
    assert 1 < sp.Matrix(verdict.counterexample["A"]).trace() <= 2


def test_a_wrong_closed_form_is_withheld(monkeypatch):
    averaged = means.averaged

    def slipped(formula, given):
        found = averaged(formula, given)
        return replace(found, formula=sp.Tuple(found.formula[0] * sp.Rational(21, 20), found.formula[1]))

    monkeypatch.setattr(means, "averaged", slipped)
    for claim in ("E(tr(G), X) = 1.05*n*d", "E(tr(G), X) = n*d"):
        verdict = judged(claim)
        assert verdict.verdict == "undecided"
        assert "Two routes disagree" in verdict.evidence


@pytest.mark.parametrize(
    "claim",
    [
        "E(tanh(x.T @ x)^2, x) <= E(tanh(x.T @ x), x)^2",
        "E(tanh(a.T @ x)*x.T @ a, x) = E(tanh(a.T @ x), x)*x.T @ a",
        "E(tanh(x.T @ x)*E(tanh(x.T @ x), x), x) = E(tanh(x.T @ x)^2, x)",
    ],
)
def test_what_holds_only_without_the_means_is_not_proved(claim):
    assert judged(claim).verdict == "refuted"


def test_a_limit_is_refuted_at_finite_sizes():
    verdict = judged(f"E(tr(R), X)/d = {LIMIT}")
    assert verdict.verdict == "refuted"
    assert "±" in verdict.sides[0]


@pytest.mark.slow
def test_a_gap_that_is_too_small_to_see_is_not_confirmed():
    verdict = judged(f"E(tr(R), X)/d = {LIMIT}", "n > d + 20", pinned=[{"t": sp.S(100)}])
    assert verdict.verdict == "undecided"


def test_sampling_confirms_at_a_stated_resolution():
    verdict = judged("E(relu(a.T @ x), x) = norm(a)/sqrt(2*pi)")
    assert verdict.verdict == "confirmed"
    assert "would have shown" in verdict.evidence


def test_a_few_points_do_not_confirm_an_inequality_but_one_point_is_checked():
    claim, point = "E(tr(R), X)/d > 1/(1 + t)", {"n": sp.S(12), "d": sp.S(4), "t": sp.S(1)}
    assert [judged(claim, pinned=pins).verdict for pins in ((), [point])] == ["undecided", "confirmed"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("claim", "given"),
    [
        ("E(inv(G), X) = I/(n - d - 1)", ["n > d + 1"]),
        ("E((a.T @ x)^12, x) = 10395*(a.T @ a)^6", []),
        ("E(exp(a.T @ x), x) = exp(a.T @ a/2)", []),
        ("norm(E(X, X)) = 0", []),
    ],
)
def test_sampling_alone_refutes_no_truth_that_is_hard_to_sample(claim, given):
    model = model_of(claim, given)
    (stated,) = model.claims
    for seed in range(2):
        found = decide_by_sampling(model, stated.links[0], list(stated.given), Effort(seed))
        assert found.verdict != "refuted"


@pytest.mark.slow
def test_a_simulation_of_a_limit_keeps_the_means_apart():
    document = {
        "parameters": {"t": "positive"},
        "sizes": {"d": "1"},
        "matrices": {"X": "gaussian(d, d, variance=1/d)", "R": "inv(X.T @ X + t*I)"},
    }

    def simulated(claim):
        model = model_of(claim, (), document)
        return decide_by_simulation(model, model.claims[0].links[0], (), Effort(pinned=[{"t": sp.S(1)}]))

    assert simulated("tr(E(R, X)^2)/d = (3 - sqrt(5))/2").verdict == "confirmed"
    assert "only polynomials in means" in simulated("tr(inv(E(R, X)))/d = 1").evidence


def test_a_witness_keeps_to_the_domains_of_the_sizes(tmp_path):
    verdict = verified(tmp_path, BOUNDED, "tr(C.T @ C) = tr(B)")
    assert (verdict.counterexample["n"], verdict.counterexample["d"]) == ("3", "2")
    assert verified(tmp_path, BOUNDED, "n*d >= 6").verdict == "proved"


@pytest.mark.parametrize("header", [BOUNDED, UNDECLARED], ids=["declared", "undeclared"])
def test_pinned_sizes_are_kept_by_the_witness_and_the_rerun(tmp_path, header):
    claim = "E(tr(inv(X.T @ X)), X) = 1/2"
    assert verified(tmp_path, header, claim, n=7, d=2).verdict == "proved"
    verdict = verified(tmp_path, header, claim, n="7,12", d=2)
    assert (verdict.counterexample["n"], verdict.counterexample["d"]) == ("12", "2")
    assert {"n=12", "d=2"} <= set(shlex.split(verdict.rerun))


def test_pinned_sizes_that_break_a_condition_are_named(tmp_path):
    verdict = verified(tmp_path, BOUNDED, "C.T @ C = B", "n > d + 20", n=12, d=4)
    assert verdict.verdict == "undecided"
    assert "do not meet n > d + 20" in verdict.evidence


def test_trials_meet_a_condition_far_from_the_small_sizes(tmp_path):
    zeros = "tr(inv(C @ C.T + t*I)) - tr(inv(C.T @ C + t*I))"
    verdict = verified(tmp_path, UNDECLARED, f"{zeros} = 21/t", "n > d + 20")
    assert int(verdict.counterexample["n"]) > int(verdict.counterexample["d"]) + 21
    assert verified(tmp_path, UNDECLARED, f"{zeros} = d/t", "n = 2*d").verdict == "proved"


def test_a_size_too_large_for_trials_needs_a_proof(tmp_path):
    assert verified(tmp_path, BOUNDED, "tr(C @ C.T) = tr(C.T @ C)", n=1000).verdict == "proved"
    assert "Pin smaller sizes" in verified(tmp_path, BOUNDED, "tr(C @ C.T) = tr(B)", n=1000).evidence
