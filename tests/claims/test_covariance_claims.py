"""Verdicts on claims about every covariance."""

import json
import shlex

import numpy as np
import pytest
from places import EXAMPLES
from scipy.optimize import brentq

import resolvent
import resolvent.claims.matrix  # once here, and not in each claim's process

EXACT = """
[parameters]
a = "positive"
b = "positive"
[matrices]
A = "covariance(d)"
B = "covariance(d)"
C = "covariance(d)"
"""
RIDGE = """
[parameters]
gamma = "positive"
lambda = "positive"
[sizes]
d = "1"
n = "1/gamma"
[matrices]
Z = "gaussian(n, d)"
Sigma = "covariance(d)"
Theta = "covariance(d)"
[definitions]
X = "Z @ sqrt(Sigma)"
S = "X.T @ X/n"
R = "inv(S + lambda*I)"
variance = "tr(R @ S @ R @ Sigma)/n"
"""


def with_unknown(name, matrix, equation, more=""):
    return f"""{RIDGE}Q = "inv({matrix})"
df1 = "tr(Sigma @ Q)/n"
df2 = "tr(Sigma^2 @ Q^2)/n"
[unknowns]
{name} = "positive"
[system]
equations = ["{equation}"]
{more}
"""


KAPPA = with_unknown("kappa", "Sigma + kappa*I", "kappa - lambda = kappa*df1")
RIDGELESS = with_unknown("kappa", "Sigma + kappa*I", "df1 = 1")
COMPANION = with_unknown("v", "v*Sigma + I", "1/v = lambda + df1")
SHRUNK = with_unknown("a", "a*Sigma + lambda*I", "a = 1/(1 + df1)")
STIELTJES = with_unknown(
    "m",
    "(1 - gamma + gamma*lambda*m)*Sigma + lambda*I",
    "m = tr(Q)/d",
    'given = ["gamma*lambda*m > gamma - 1"]',
)
POPULATIONS = """
[parameters]
gamma = "positive"
p = "(0, 1)"
lambda = "positive"
[sizes]
d = "gamma"
n1 = "p"
n2 = "1 - p"
[matrices]
Y = "gaussian(n1, d)"
Z = "gaussian(n2, d)"
A = "covariance(d)"
B = "covariance(d)"
[unknowns]
e1 = "positive"
e2 = "positive"
[definitions]
n = "n1 + n2"
R = "inv((sqrt(A) @ Y.T @ Y @ sqrt(A) + sqrt(B) @ Z.T @ Z @ sqrt(B))/n + lambda*I)"
K = "inv(p*e1*A + (1 - p)*e2*B + lambda*I)"
[system]
equations = ["1/e1 = 1 + tr(A @ K)/n", "1/e2 = 1 + tr(B @ K)/n"]
"""


def verdict(tmp_path, header, claim, given=(), expect="holds", **options):
    path = tmp_path / "claims.toml"
    fields = f"claim = {json.dumps(claim)}, given = {json.dumps(given)}, expect = {json.dumps(expect)}"
    path.write_text(f"{header}[claims]\nc = {{ {fields} }}\n")
    return resolvent.verify(path, **options)["c"]


def matrix(witness):
    """A covariance of a witness, as an array."""
    rows = np.array(json.loads(f"[{witness}]") if isinstance(witness, str) else witness, float).squeeze()
    return rows if rows.ndim == 2 else np.diag(np.atleast_1d(rows))


@pytest.mark.parametrize(
    ("header", "claim"),
    [
        (EXACT, "inv(A + a*I) - inv(A + b*I) = (b - a)*inv(A + a*I) @ inv(A + b*I)"),
        (EXACT, "sqrt(A) @ inv(A + a*I) @ sqrt(A) = I - a*inv(A + a*I)"),
        (EXACT, "tr(A @ B @ C) = tr(B @ A @ C)"),
        (EXACT, "0 <= tr(A @ B) <= tr(A)*tr(B)"),
        (EXACT, "tr(A)^2 <= d*tr(A^2)"),
        (EXACT, "tr(A @ B @ A @ B) <= tr(A^2 @ B^2)"),
        (EXACT, "logdet(I + A) <= tr(A)"),
        (KAPPA, "df1 - df2 = kappa*tr(Sigma @ Q^2)/n"),
        (KAPPA, "diff(kappa, gamma) = kappa*df1/gamma/(1 - df2)"),
        (KAPPA, "df2 < 1"),
        (KAPPA, "diff(diff(kappa, lambda), lambda) <= 0"),
        (KAPPA, "df1^2 <= gamma*df2"),
    ],
    ids=lambda x: "" if "\n" in x else x,
)
def test_proofs_without_random_matrices(tmp_path, header, claim):
    found = verdict(tmp_path, header, claim)
    assert (found.verdict, found.signed) == ("proved", True), found.evidence


@pytest.mark.slow
@pytest.mark.parametrize(
    ("header", "claim"),
    [
        (KAPPA, "logdet(I + S/lambda)/n = logdet(I + Sigma/kappa)/n + log(kappa/lambda) + lambda/kappa - 1"),
        (KAPPA, "variance <= df1/(1 - df1)"),
        (RIDGE, "diff(variance, lambda) <= 0"),
        (COMPANION, "variance = -diff(v, lambda)/v^2 - 1"),
        (SHRUNK, "tr(R @ Theta)/d = tr(Q @ Theta)/d"),
        (STIELTJES, "tr(R^2)/d = -diff(m, lambda)"),
        (RIDGELESS, "df2 < 1"),
        (RIDGELESS, "tr(pinv(X).T @ Sigma @ pinv(X)) = df2/(1 - df2)"),
        (POPULATIONS, "tr(R @ A @ R)/d = -diff(tr(K @ A)/d, lambda)"),
    ],
    ids=lambda x: "" if "\n" in x else x,
)
def test_a_limit_is_proved_in_the_unknowns_of_the_user(tmp_path, header, claim):
    found = verdict(tmp_path, header, claim)
    assert found.verdict == "proved", found.evidence


@pytest.mark.slow
@pytest.mark.parametrize(
    ("header", "claim"),
    [
        (KAPPA, "diff(kappa, lambda) = 1/(1 - df1)"),
        (KAPPA, "df2 < df1"),
        (KAPPA, "tr(Sigma^2)/d <= 5*(tr(Sigma)/d)^2"),
        (RIDGE, "tr(Sigma^2)/d <= 20*(tr(Sigma)/d)^2"),
        (RIDGE, "tr(Sigma^2 @ inv(Sigma + Theta + I)^2)/d <= 1"),
        (RIDGE, "limit(tr(Sigma @ inv(Sigma + lambda*I))/d, lambda, 0) = 1"),
        (COMPANION, "tr(R @ Theta)/d = tr(Q @ Theta)/d"),
        (RIDGELESS, "df2 = 1/gamma"),
        (POPULATIONS, "tr(R @ A)/d = tr(K @ B)/d"),
    ],
    ids=lambda x: "" if "\n" in x else x,
)
def test_slips_are_refuted(tmp_path, header, claim):
    assert verdict(tmp_path, header, claim, expect="refuted").passed


def test_a_strict_inequality_holds_for_a_covariance_that_is_not_zero(tmp_path):
    assert verdict(tmp_path, KAPPA, "df2 < df1", ["tr(Sigma)/d > 0"]).verdict == "proved"


@pytest.mark.parametrize(
    ("claim", "gap"),
    [
        ("A @ B = B @ A", lambda A, B: -np.abs(A @ B - B @ A).max()),
        ("tr(A @ B @ C) >= 0", lambda A, B, C: np.trace(A @ B @ C)),
    ],
)
def test_what_needs_commuting_matrices_is_refuted_by_semidefinite_ones(tmp_path, claim, gap):
    witness = verdict(tmp_path, EXACT, claim).counterexample
    found = [matrix(witness[name]) for name in "ABC" if name in witness]
    assert gap(*found) < 0
    assert all(len(x) == 2 and (x == x.T).all() and np.linalg.eigvalsh(x).min() > -1e-12 for x in found)


@pytest.mark.slow
def test_the_example_and_its_witness_that_does_not_commute():
    path = EXAMPLES / "ridge_claims.toml"
    verdicts = resolvent.verify(path)
    assert {v.verdict for v in verdicts.values() if v.expect == "holds"} == {"proved"}
    assert verdicts.passed and all(v.signed for v in verdicts.values())
    found = verdicts["commuting"]
    Sigma, Theta = (matrix(found.counterexample[name]) for name in ("Sigma", "Theta"))
    gamma, lam = (float(found.counterexample[name]) for name in ("gamma", "lambda"))
    s = np.linalg.eigvalsh(Sigma)
    kappa = brentq(lambda k: k - lam - gamma * k * np.mean(s / (s + k)), 1e-9, 1e3, xtol=1e-14)
    Q = np.linalg.inv(Sigma + kappa * np.eye(len(s)))
    sides = np.trace(Q @ Theta @ Q @ Theta) / len(s), np.trace(Q @ Q @ Theta @ Theta) / len(s)
    np.testing.assert_allclose(list(map(float, found.sides)), sides, rtol=1e-8)
    pins = dict(word.split("=") for word in shlex.split(found.rerun) if "=" in word)
    assert resolvent.verify(path, pins, claims="commuting")["commuting"].sides == found.sides


@pytest.mark.slow
@pytest.mark.parametrize(
    ("claim", "name"),
    [("diff(kappa, lambda) = 1/(1 + df2)", "A sign"), ("tr(S @ R)/d = df1", "A factor of 1/gamma")],
)
def test_a_slip_is_repaired(tmp_path, claim, name):
    suggestion = verdict(tmp_path, KAPPA, claim).suggestion
    assert suggestion.startswith(name) and suggestion.endswith("is proved.")


def test_where_names_a_covariance_that_must_be_invertible(tmp_path):
    found = verdict(tmp_path, EXACT, "tr(A)*tr(inv(A)) >= d^2")
    assert (found.verdict, found.where) == ("proved", ("A is invertible",))
    assert verdict(tmp_path, EXACT, "tr(inv(A + a*I)) > 0").where == ()
    found = verdict(tmp_path, RIDGE, "tr(inv(S))/d = tr(inv(Sigma))/d/(1 - gamma)")
    assert (found.verdict, found.where) == ("proved", ("gamma < 1", "Sigma is invertible"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("header", "claim", "values", "expected"),
    [
        (KAPPA, "df1^2 = gamma*df2", {"Sigma": "3", "gamma": 2}, "confirmed"),
        (KAPPA, "df1^2 = gamma*df2", {"Sigma": "uniform(1,3)"}, "refuted"),
        (KAPPA, "tr(Q @ Theta @ Q @ Theta)/d = tr(Q^2 @ Theta^2)/d", {"Sigma": "1,4"}, "refuted"),
        (KAPPA, "df2 < 1", {"Sigma": "1,4"}, "proved"),
        (EXACT, "A @ B = B @ A", {"A": "1,2", "B": "3,5"}, "proved"),
        (EXACT, "A @ B = B @ A", {"A": "1,2"}, "refuted"),
        (EXACT, "tr(A)^2 <= 2*tr(A^2)", {"A": "[[2,1],[1,3]]"}, "proved"),
        (EXACT, "tr(A)^2 <= 2*tr(A^2)", {"A": "1,2,2"}, "refuted"),
        (EXACT, "tr(A)^2 <= 2*tr(A^2)", {"A": "uniform(1,3)"}, "undecided"),
    ],
    ids=lambda x: "" if "\n" in x else str(x),
)
def test_a_value_restricts_the_claim(tmp_path, header, claim, values, expected):
    found = verdict(tmp_path, header, claim, expect="refuted", **values)
    assert found.verdict == expected, found.evidence


@pytest.mark.slow
def test_without_a_proof_it_is_confirmed_on_covariances_that_do_not_commute(tmp_path):
    claim = "tr(inv(Sigma + Theta + lambda*I))/d <= tr(inv(Sigma + lambda*I))/d"
    found = verdict(tmp_path, RIDGE, claim)
    assert (found.verdict, found.signed) == ("confirmed", True), found.evidence
    assert "does not commute" in found.evidence


@pytest.mark.slow
def test_an_unknown_that_is_not_the_derived_one_is_not_taken_for_it(tmp_path):
    """The inverses match, but the equation is another."""
    header = with_unknown("kappa", "Sigma + kappa*I", "kappa - lambda = kappa*df2")
    assert verdict(tmp_path, header, "variance = df2/(1 - df2)", expect="refuted").passed


@pytest.mark.slow
def test_the_branch_in_z_is_followed_from_beyond_a_large_spectrum(tmp_path):
    """At gamma = 0.1, nine tenths of the eigenvalues of X @ X.T are 0, and the rest are near 1e9."""
    header = RIDGE.replace('lambda = "positive"', 'lambda = "positive"\nz = "upper"')
    claim = "abs(tr(inv(X @ X.T/n - z*I))/n + 0.9/z) < 1e-8"
    assert verdict(tmp_path, header, claim, Sigma="1e9", gamma="0.1", z="1j").passed


@pytest.mark.slow
def test_the_unknown_is_identified_for_an_explicit_spectrum_too(tmp_path):
    header = COMPANION.replace('Sigma = "covariance(d)"', 'Sigma = "diagonal(d, values=[1, 3, 4])"')
    assert verdict(tmp_path, header, "variance = v^2*df2/(1 - v^2*df2)").verdict == "proved"
