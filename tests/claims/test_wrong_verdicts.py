"""Claims that a nearby statement would get wrong: the known cases, and others of each kind."""

import json
import re

import pytest
from places import CASE_FILES

import resolvent

CASES = json.loads((CASE_FILES / "wrong_verdicts.json").read_text(encoding="utf-8"))
HOLDS = ("proved", "confirmed")
DOMAINS = {"x": "real", "a": "real", "v": "real", "t": "positive", "p": "positive", "s": "nonnegative"}
DOMAINS |= {"w": "(0, inf]", "k": "positive integer"}
WISHART = {
    "parameters": {"lam": "positive", "phi": "positive"},
    "sizes": {"d": "1", "n": "1/phi"},
    "matrices": {"X": "gaussian(n, d)"},
    "definitions": {"H": "X.T @ X", "S": "X.T @ X/n"},
}
MAGNET = {
    "parameters": {"beta": "positive"},
    "unknowns": {"m": "real"},
    "system": {"equations": ["m = tanh(beta*m)"]},
}


def verdict(claim, problem=None, **options):
    problem = problem or {"parameters": DOMAINS}
    return resolvent.verify({**problem, "claims": {"c": claim}}, **options)["c"]


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_a_known_case(case, cli, toml):
    run = cli("verify", case.get("source") or toml(case["toml"]), "--json")
    if case.get("verdict") == "refused":
        assert run.status == 2 and re.search("two readings|ambiguous", run.err)
        return
    (found,) = run.json["claims"]
    right = ["undecided"] if case["name"] == "defined_nowhere" else HOLDS if case["true"] else ["refuted"]
    assert found["verdict"] in right, found["evidence"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("claim", "expected"),
    [
        # Simplified while being read.
        ("(x - 1)^3/(x - 1) > 0", "proved"),
        ("sin(x)^2/x != 0", "refuted"),
        ("(x - 1/3)^2/(x - 1/3) != 0", "holds"),
        ("tanh(x - 1/3)^2/(x - 1/3) != 0", "holds"),
        ("limit(t, t, inf) - limit(t, t, inf) = 0", "undecided"),
        ("E(exp(z^4), z) - E(exp(z^4), z) = 0", "undecided"),
        ("diff(abs(x), x) - diff(abs(x), x) + abs(x) > 0", "holds"),
        # SymPy's word.
        ("abs(expm1(1e-5)) = 0", "refuted"),
        ("sign(acos(1 - 1e-20)) = 1", "holds"),
        ("sign(1/w) = 1", "refuted"),
        ("exp(-w) > 0", "refuted"),
        ("limit(sqrt(t)*acos(t/(1 + t)), t, inf) = sqrt(2)", "proved"),
        # Kinks and hidden jumps.
        ("diff(E(relu(v*z)^2, z), v, 2) = 1", "proved"),
        ("diff(relu(s), s) = 1", "proved"),
        ("diff(relu(x), x) != 1/2", "holds"),
        ("diff(x*abs(x), x) = 2*abs(x)", "proved"),
        ("diff(E(atan(1/(z - a)) + atan(z - a), z), a) = -pi*normal_pdf(a)", "proved"),
        ("diff(E((z - a)/abs(z - a), z), a) = 0", "refuted"),
        # Limits.
        ("limit(exp(t)*(exp(1/t + exp(-t) + exp(-t^2)) - exp(1/t - exp(-exp(t)))), t, inf) = 1", "proved"),
        ("limit(t*exp(t^2)*erfc(t), t, inf) = 1/sqrt(pi)", "proved"),
        ("limit(t^a/(1 + t^a), t, inf) = heaviside(a)", "holds"),
        ("limit(log(t)/t^s, t, inf) = 0", "refuted"),
        ("limit((t^p + t)/t^p, t, inf) = 1", "refuted"),
        ("limit(t*sin(pi*t/(1 + t)), t, inf) = pi", "proved"),
        ("limit((1 - tanh(log(t)))*t^2, t, inf) = 2", "proved"),
        ("log(t)^50 = O(t^p, t, inf)", "proved"),
        ("limit((2 + sin(t))*log(t)^300/t, t, inf) = 0", "proved"),
        ("limit(E(log(1 + t^2*z^2), z), t, inf) = inf", "undecided"),
        # The search.
        ("sin(x) + sin(sqrt(2)*x) < 1.999", "refuted"),
        ("abs(k - 137) + abs(sin(k)) > 1", "refuted"),
        ("1/log(log(3 + t)) > 1/1000", "refuted"),
        ("p*log(log(3 + 1/t)) < 1000*p", "refuted"),
    ],
)
def test_scalars(claim, expected):
    found = verdict(claim)
    assert found.verdict in (HOLDS if expected == "holds" else [expected]), found.evidence


@pytest.mark.slow
@pytest.mark.parametrize(
    ("claim", "expected", "reading"),
    [
        ("tr(H @ inv(H + lam*I))/d = min(1, 1/phi)", "holds", "limit"),
        ("10 < tr(H)/d", "holds", "limit"),
        ("tr(S^2) = 1 + phi", "refuted", "limit"),
        ("tr(H) = n*d", "refuted", "exact"),
        ("tr(inv(S + lam*I))/n^2 > 0", "holds", "exact"),
        ("tr(S^2)/d = 1 + (d + 30)/n", "refuted", "exact"),
        # True on average, which neither a limit nor one matrix can show.
        ("tr(S^2)/d = 1 + (d + 1)/n", "undecided", "exact"),
        ("n/(n + 1) = 1", "refuted", "exact"),
    ],
)
def test_readings_of_sizes(claim, expected, reading):
    found = verdict(claim, WISHART)
    assert found.verdict in (HOLDS if expected == "holds" else [expected]), found.evidence
    assert found.reading == reading


@pytest.mark.slow
@pytest.mark.parametrize(
    ("claim", "is_true"),
    [
        ("logdet(I + lam*H)/d >= 1/2", True),
        ("10*(lam - 1)^2 < (lam - 1)^2*tr(H) + 1", True),
        ("(lam - 1)^2*tr(H) > 1", False),
    ],
)
def test_a_side_that_tends_to_infinity_is_not_refuted_at_a_small_size(claim, is_true):
    found = verdict(claim, WISHART)
    assert (found.verdict == "refuted") != is_true, found.evidence


def test_a_verdict_says_where_it_was_narrowed():
    found = verdict("tr(inv(S))/d = 1/(1 - phi)", WISHART)
    assert (found.verdict, found.reading, found.where, found.signed) == (
        "proved",
        "limit",
        ("phi < 1",),
        True,
    )
    assert verdict("diff(abs(x - 2), x) = sign(x - 2)").where == ("x != 2",)


@pytest.mark.slow
def test_a_claim_is_about_every_root_unless_a_start_picks_one():
    assert verdict("m >= 0", MAGNET).verdict == "refuted"
    assert verdict("abs(m) <= 1", MAGNET).verdict in HOLDS
    assert verdict("m >= 0", {**MAGNET, "unknowns": {"m": {"domain": "real", "start": 2}}}).verdict in HOLDS
    assert verdict("limit(m, beta, inf) = 1", MAGNET).verdict not in HOLDS


@pytest.mark.slow
@pytest.mark.parametrize(
    ("claim", "witness"),
    [
        ("limit(f(1/3 + t), t, 0) = f(1/3)", "sign(x-1/3)"),
        ("f(1/2)^2 <= 300*E(f(z)^2, z) + 300*E(diff(f(z), z), z)^2", "max(0,1-1000*abs(x-1/2))"),
    ],
)
def test_every_function_includes_rough_ones(claim, witness):
    found = verdict(claim, {"parameters": {"f": "function", "t": "positive"}})
    assert (found.verdict, found.counterexample["f"]) == ("refuted", witness)


def test_a_witness_at_an_end_is_given_as_a_limit():
    found = verdict("log(log(3 + t)) < 10")
    assert found.counterexample == {"t": "limit at inf"} and found.signed


def test_an_answer_that_no_second_route_reaches_says_so():
    found = verdict("tr(S^2)/d = 1 + phi + 1e-9", WISHART)
    assert found.verdict == "refuted" and not found.signed
    assert "No second route signs this: the simulation is too coarse" in found.evidence


@pytest.mark.slow
@pytest.mark.parametrize(
    ("claim", "expected"),
    [
        ("heaviside(tr(inv(H))/d)/100 + tr(S)/d = 1.01", "holds"),
        ("sign(tr(S)/d - 2) = -1", "holds"),
        # The left side is ±1 at every size.
        ("sign(tr(S)/d - 1) = 0", "undecided"),
        ("im(log(-1 - 1j*tr(S)/d^2)) = pi", "undecided"),
        # True, with an error of 1/log(d) at phi = 1.
        ("logdet(H + I)/(d*log(d)) = min(1, 1/phi)", "undecided"),
    ],
)
def test_a_limit_of_matrices_passes_no_jump_and_no_slow_simulation(claim, expected):
    found = verdict(claim, WISHART)
    assert found.verdict in (HOLDS if expected == "holds" else [expected]), found.evidence


def test_a_dropped_term_may_not_choose_the_side_of_a_cut():
    with pytest.raises(resolvent.InputError, match="branch cut"):
        resolvent.evaluate({**WISHART, "outputs": {"y": "im(logdet(-S - 1j*I/d))/d"}}, phi=0.5, lam=1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("claim", "cause"),
    [
        ("limit(tan(t)/t, t, inf) = 0", "a wave"),
        ("limit(1/(1 + t*sin(t)^2), t, inf) = 0", "a wave"),
        ("limit(E(tanh(t*z)^2, z)*tanh(1000 - log(t)), t, inf) = -1", "near its own limit"),
        ("limit(cos(t*normal_cdf(-50)), t, inf) = 1", "near its own limit"),
        ("sign(x - cos(x))^2 = 1", "on the jump"),
    ],
)
def test_values_that_only_seem_to_settle_decide_nothing(claim, cause):
    found = verdict(claim)
    assert found.verdict == "undecided" and cause in found.evidence


def test_a_wave_that_is_harmless_at_every_phase_leaves_a_trend_alone():
    assert verdict("limit(1/(t*(2 + sin(t))), t, inf) = 0").verdict in HOLDS


@pytest.mark.slow
def test_the_search_finds_a_kink_beside_a_matrix_and_a_common_zero_of_squares():
    problem = {"parameters": {"x": "real", "y": "real"}, "matrices": {"A": "matrix(n, n)"}}
    assert verdict("A*relu(1 - abs(x - 40)) = 0*A", problem).verdict == "refuted"
    assert verdict("(x - y^2 - exp(1))^2 + (y - log(3))^2 > 0", problem).verdict == "refuted"


@pytest.mark.slow
def test_a_multiple_root_is_not_passed_over():
    system = {"equations": ["(m - t)*(m - 7*t - 3)^2 = 0"]}
    problem = {"parameters": {"t": "positive"}, "unknowns": {"m": "real"}, "system": system}
    assert verdict("diff(m, t) = 1", problem).verdict not in HOLDS


def test_the_search_goes_to_where_a_root_is_born():
    problem = {**MAGNET, "unknowns": {"m": "positive"}, "system": {"equations": ["m = tanh(beta*m/pi)"]}}
    assert verdict("m > 1e-6", problem).verdict == "refuted"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("claim", "expected"),
    [
        # False at s = 0, from the only side that there is.
        ("diff(expm1(s)*heaviside(expm1(s)), s) + tr(A) = exp(s)*sign(s) + tr(A)", ["undecided"]),
        ("diff(E(arg(z - x), z), x)*tr(A) = 0", ["undecided"]),
        ("diff(acos(cos(s))*tr(A), s) = sign(sin(s))*tr(A)", ["undecided"]),
        ("diff(acos(1/(1 + s^2))*A, s) = 2*sign(s)/((1 + s^2)*sqrt(2 + s^2))*A", ["undecided"]),
        ("diff(log(1 + x^2)*A, x) = 2*x/(1 + x^2)*A", HOLDS),
        ("relu(sin(x) + sin(sqrt(2)*x) - 1.999)*A = 0*A", ["undecided"]),
        ("sin(x) + sin(sqrt(2)*x) + diff(t*tr(A), t) <= 1.999 + tr(A)", ["undecided"]),
        ("sin(x) + sin(sqrt(2)*x) + tr(A) <= 2 + tr(A.T)", HOLDS),
        ("diff(abs(x)*A, x) = A", ["refuted"]),
        ({"claim": "diff(abs(x)*tr(A), x) = sign(x)*tr(A)", "given": ["x != 0"]}, HOLDS),
        ("diff(sqrt(1 + x^2)*A, x) = x/sqrt(1 + x^2)*A", HOLDS),
        ("diff(t^x*A, t) = x*t^(x - 1)*A", HOLDS),
        ("sin(x) + sin(sqrt(2)*x) + tr(A) <= 1.999 + tr(A.T)", ["refuted"]),
    ],
)
def test_scalars_beside_finite_matrices_get_the_same_care(claim, expected):
    found = verdict(claim, {"parameters": DOMAINS, "matrices": {"A": "matrix(n, n)"}})
    assert found.verdict in expected and "crashed" not in found.evidence, found.evidence


@pytest.mark.slow
@pytest.mark.parametrize(
    "claim",
    [
        "sin(2*k) + E(tanh(x + z)^2, z) <= 0.999999 + E(tanh(x - z)^2, z)",
        "sin(2*k) + limit(atan(t)/t, t, inf) <= 0.999999",
        "(k - 37)^2*log(3) > 0",
        "limit(exp(-relu(a)*t), t, inf) = 0",
        "acos(cos(t))/sqrt(1 + relu(-sinh(((2*s + 1)^2 - 1)/(2*s) - 2))^2) = t",
    ],
)
def test_the_part_in_closed_form_is_searched_whatever_stands_beside_it(claim):
    found = verdict(claim)
    assert found.verdict == "refuted", found.evidence


@pytest.mark.slow
@pytest.mark.parametrize("outer", ["asinh({})", "abs({})", "sqrt(2 + {})"])
def test_a_few_approaches_to_a_limit_do_not_bound_a_wave(outer):
    problem = {**WISHART, "parameters": {**WISHART["parameters"], "k": "positive integer"}}
    claim = f"{outer.format('cos(k + 9) - tr(inv(H + lam*I))/d')} <= {outer.format(0.9999)}"
    assert verdict({"claim": claim, "given": ["phi < 1"]}, problem).verdict not in HOLDS


@pytest.mark.slow
def test_a_search_that_is_cut_short_confirms_nothing():
    problem = {**WISHART, "parameters": {**WISHART["parameters"], "k": "positive integer"}}
    assert (
        verdict("sin(2*k) + lam <= 0.999999 + logdet(I + lam*S/d)", problem, timeout=15).verdict not in HOLDS
    )
