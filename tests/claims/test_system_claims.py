"""Claims about prox, sums, vectors, subs, recursions, optima and chosen roots."""

import pytest

import resolvent
from resolvent.api.verification import gather
from resolvent.claims.effort import Effort
from resolvent.claims.formula import decide_chain
from resolvent.claims.problems import problems_of
from resolvent.derive.proofs import equalities, inequalities
from resolvent.derive.proofs.question import pose
from resolvent.evaluation.sources import load

HOLDS = ("proved", "confirmed")
PLAIN = {
    "parameters": {"x": "real", "t": "positive", "n": "positive integer", "eta": "vector", "f": "function"},
    "functions": {"soft(x, t)": "sign(x)*relu(abs(x) - t)"},
    "laws": {"noise": "mixture([normal(0, 1), discrete([10])], [1/(1 + t), t/(1 + t)])"},
}
CLIPPED = {
    "parameters": {"a": "real"},
    "unknowns": {"m": "[0, 1]"},
    "system": {"potential": "(m - a)^2", "select": "minimum"},
}
CUBIC = {"parameters": {"b": "(1, inf)"}, "unknowns": {"m": "real"}, "system": {"equations": ["m^3 = b*m"]}}
UPPER = {**CUBIC, "system": {**CUBIC["system"], "given": ["m > 0"]}}
GEOMETRIC = {
    "parameters": {"T": "integer [0, 20]", "r": "(0, 1)"},
    "recursion": {"steps": "T", "x": {"initial": "0", "next": "r*x + 1"}},
}
RIDGE = {
    "parameters": {
        "gamma": "positive",
        "s2": "positive",
        "lambda": {"domain": "positive", "minimises": "risk"},
    },
    "unknowns": {"k": "positive"},
    "system": {"equations": ["k = lambda + gamma*k/(1 + k)"]},
    "outputs": {"risk": "(k^2 + s2*gamma)/((1 + k)^2 - gamma)"},
}


def finding(problem, claim, **pinned):
    model = load({**problem, "claims": {"c": claim}})
    return decide_chain(model, model.claims[0], Effort(pinned=[pinned] * bool(pinned)))[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("problem", "true", "false"),
    [
        (PLAIN, "prox(abs, t, x) = soft(x, t)", "prox(abs, t, x) = soft(x, 2*t)"),
        (PLAIN, "x = prox(abs, 1, x) + hardtanh(x)", "x = prox(abs, t, x) + hardtanh(x)"),
        (PLAIN, "diff(moreau(softplus, t, x), x) = (x - prox(softplus, t, x))/t", "moreau(f, t, x) >= f(x)"),
        (PLAIN, "sum(1/k^2, k, 1, inf) = pi^2/6", "sum(1/k^2, k, 1, inf) < 1.64"),
        (PLAIN, "sum(k, k, 1, n) = n*(n + 1)/2", "sum(tanh(k - 1)*(n + 1 - k), k, 1, n + 1) > 0"),
        (PLAIN, "integral(exp(-t*u^2), u, -inf, inf) = sqrt(pi/t)", "integral(u, u, x, 0) >= 0"),
        (PLAIN, "E(u^2, u, law=noise) = (1 + 100*t)/(1 + t)", "E(u, u, law=noise) = 10"),
        (CLIPPED, "m = min(max(a, 0), 1)", "m = a"),
        (UPPER, "m > 0", "m < 0"),
        (CUBIC, "m^2 <= b", "m > 0"),
    ],
)
def test_a_true_claim_and_a_false_one(problem, true, false):
    for claim, verdicts in ((true, HOLDS), (false, ["refuted"])):
        found = finding(problem, claim)
        assert found.verdict in verdicts and found.signed, found.evidence


@pytest.mark.slow
@pytest.mark.parametrize(
    ("problem", "point", "true", "false"),
    [
        (GEOMETRIC, {"r": "1/2"}, "x = (1 - r^T)/(1 - r)", "x = 1/(1 - r)"),
        (GEOMETRIC, {"r": "1/2"}, "subs(x, T, T + 1) = r*x + 1", "diff(x, r) = 0"),
        (UPPER, {"b": 2}, "subs(m, b, 4*b) = 2*m", "subs(m, b, 4) = m"),
        (RIDGE, {"gamma": 2, "s2": 3}, "lambda = s2*gamma", "diff(lambda, s2) = 0"),
    ],
)
def test_what_is_solved_for_is_neither_free_nor_fixed(problem, point, true, false):
    for claim, verdicts in ((true, HOLDS), (false, ["refuted"])):
        found = finding(problem, claim, **point)
        assert found.verdict in verdicts and found.signed, found.evidence


@pytest.mark.parametrize(
    ("problem", "claim"),
    [
        (CLIPPED, "m = a"),
        (CLIPPED, "m >= a"),
        (
            {
                **CLIPPED,
                "unknowns": {"m": "real"},
                "system": {**CLIPPED["system"], "potential": "m^2/2 + abs(m) - a*m"},
            },
            "m + sign(m) = a",
        ),
        (PLAIN, "sum(tanh(k - 1)*(n + 1 - k), k, 1, n + 1) > 0"),
    ],
)
def test_no_prover_takes_an_end_or_a_kink_for_the_inside(problem, claim):
    model = load({**problem, "claims": {"c": claim}})
    question = pose(model, model.claims[0].links[0])
    assert (equalities if question.operator == "=" else inequalities).prove(question) is None


def test_a_claim_with_no_value_is_about_every_vector():
    found = finding(PLAIN, "E(s^2, s, law=empirical(eta)) >= E(s, s, law=empirical(eta))^2")
    assert found.verdict == "confirmed" and found.signed
    found = finding(PLAIN, "sum(eta[k], k, 1, len(eta)) > 0")
    assert found.verdict == "refuted" and found.pins == {"eta": "1,-2"}


@pytest.mark.slow
def test_values_pin_a_vector_and_fix_an_optimised_parameter():
    claims = {"claims": {"c": "sum(eta[k], k, 1, len(eta)) > 0"}}
    assert resolvent.verify({**PLAIN, **claims}, eta=[3, -2])["c"].verdict == "proved"
    assert resolvent.verify({**PLAIN, **claims}, eta="1,-2")["c"].verdict == "refuted"
    ridge = {**RIDGE, "claims": {"c": "lambda = s2*gamma"}}
    assert resolvent.verify(ridge, {"lambda": 1})["c"].verdict == "refuted"


def test_a_prox_may_stand_beside_matrices():
    matrices = {"sizes": {"d": "1"}, "matrices": {"X": "gaussian(d, d)"}}
    assert finding(matrices, "prox(abs, 1, 3)*X = 2*X").verdict == "proved"
    assert finding(matrices, "prox(abs, 1, 3)*X = 3*X").verdict == "refuted"


def test_a_pair_that_makes_no_sense_is_refused_by_name():
    assert "the steps of a recursion" in finding(GEOMETRIC, "limit(x, T, inf) = 1/(1 - r)").evidence
    matrices = {**GEOMETRIC, "sizes": {"d": "1"}, "matrices": {"X": "gaussian(d, d)"}}
    assert "both matrices and a recursion" in finding(matrices, "x*tr(X) = 0").evidence


def test_the_report_states_the_whole_problem():
    def shown(problem):
        (stated,) = problems_of(gather({**problem, "claims": {"c": "1 < 2"}}).entries)
        return {plain for lines in stated.sections.values() for plain, _ in lines}

    assert {"steps: T", "initial x = 0", "next x = r*x + 1"} <= shown(GEOMETRIC)
    assert "lambda > 0, minimises risk" in shown(RIDGE)
    assert "given m > 0" in shown(UPPER)
    assert "minimum: (m - a)^2" in shown(CLIPPED)
    assert "eta a vector" in shown(PLAIN)
