"""Verdicts on claims about matrices and about function parameters."""

import json
import shlex

import numpy as np
import pytest
import sympy as sp

import resolvent
import resolvent.claims.functions
import resolvent.claims.matrix  # once here, and not in each claim's process

FINITE = """
[parameters]
a = "positive"
t = "(0, 1)"
[matrices]
A = "matrix(n, n)"
B = "matrix(n, n)"
Y = "matrix(n, d)"
"""
RANDOM = """
[parameters]
a = "positive"
phi = "positive"
[sizes]
d = "1"
n = "1/phi"
[matrices]
X = "gaussian(n, d, variance=1/n)"
u = "gaussian(d, 1, variance=1/d)"
R = "inv(X.T @ X + a*I)"
"""
FUNCTION = """
[parameters]
f = { domain = "function", default = "tanh" }
"""


def verdict(tmp_path, header, claim, given=(), **options):
    path = tmp_path / "claims.toml"
    path.write_text(f"{header}[claims]\nc = {{ claim = {json.dumps(claim)}, given = {json.dumps(given)} }}\n")
    return resolvent.verify(path, **options)["c"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("header", "claim", "given", "expected"),
    [
        (FINITE, "inv(A) - inv(B) = inv(A) @ (B - A) @ inv(B)", [], "proved"),
        (FINITE, "A @ A - tr(A)*A + det(A)*I = 0", [], "refuted"),
        (FINITE, "logdet(A @ B) = logdet(A) + logdet(B)", [], "undecided"),
        (FINITE, "tr(A.T @ A) >= 0", [], "proved"),
        (FINITE, "tr(A.T @ A) > 0", [], "refuted"),
        (FINITE, "tr(A.T @ B)**2 <= tr(A.T @ A)*tr(B.T @ B)", [], "proved"),
        (FINITE, "tr(A)**2 <= 10*tr(A.T @ A)", [], "refuted"),
        (FINITE, "tr(inv(Y.T @ Y + a*I)) <= d/a", [], "proved"),
        (FINITE, "tr(A)**2 <= 1000*tr(A.T @ A)", [], "undecided"),
        (FINITE, "min(a, 1000)*tr(A) = a*tr(A)", [], "refuted"),
        (FINITE, "A @ A - tr(A)*A + det(A)*I = 0", ["n = 2"], "confirmed"),
        (FINITE, "t*tr(A.T @ A) <= tr(A.T @ A)", [], "proved"),
        (FINITE, "det(Y @ Y.T) = 0", ["n > d"], "confirmed"),
        (FINITE, "det(Y @ Y.T) = 0", ["n >= d"], "refuted"),
        (RANDOM, "tr(X @ X.T) = tr(X.T @ X)", [], "proved"),
        (RANDOM, "tr(X @ X.T) = 2*tr(X.T @ X)", [], "refuted"),
        (RANDOM, "tr(inv(X @ X.T + a*I)) - tr(R) = n*(1 - phi)/a", [], "proved"),
        (RANDOM, "tr(inv(X @ X.T + a*I)) - tr(R) = d*(1 - phi)/a", [], "refuted"),
        (RANDOM, "tr(X.T @ X) - d = 0", [], "refuted"),
        (RANDOM, "d*(phi - 1)^2 > 0", [], "refuted"),
        (RANDOM, "sqrt(d)*(u.T @ X.T @ X @ u - 1) = 0", [], "refuted"),
        # These hold in the limit, and at no finite size.
        (RANDOM, "(tr(X.T @ X) - d)/sqrt(d) = 0", [], "undecided"),
        (RANDOM, "(tr(X.T @ X) - d)/sqrt(d) = (tr(X.T @ X) - d)/sqrt(n)", [], "undecided"),
        (RANDOM, "n^2*(1 - cos(1/n)) = 1/2", [], "undecided"),
        (RANDOM, "tr((X.T @ X)**2)/d = 1 + phi", [], "holds"),
        (RANDOM, "tr((X.T @ X)**2)/d <= 2", ["n > d"], "holds"),
        (RANDOM, "diff(tr((X.T @ X)**2)/d, phi) = 0", [], "refuted"),
        (RANDOM, "u.T @ X.T @ X @ u = 1", [], "holds"),
        (RANDOM, "u.T @ X.T @ X @ u = 1.001", [], "refuted"),
        (FUNCTION, "E(z*f(z), z) = E(diff(f(z), z), z)", [], "proved"),
        (FUNCTION, "E(f(z)**2, z) >= E(f(z), z)**2 + E(z*f(z), z)**2", [], "proved"),
        (FUNCTION, "E(f(z), z) = 0", [], "refuted"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_verdicts(tmp_path, header, claim, given, expected):
    found = verdict(tmp_path, header, claim, given)
    assert found.passed if expected == "holds" else found.verdict == expected, found.evidence


@pytest.mark.slow
def test_a_witness_is_one_and_is_found_again(tmp_path):
    claim = "inv(A + t*B) = inv(A) - t*inv(A) @ B @ inv(A)"
    found = verdict(tmp_path, FINITE, claim, ["t > 1/2"])
    a, b = (sp.Matrix([list(map(sp.Rational, row)) for row in found.counterexample[k]]) for k in "AB")
    t = sp.Rational(found.counterexample["t"])
    assert 0.5 < t < 1
    assert (a + t * b).inv() != a.inv() - t * a.inv() * b * a.inv()
    pins = dict(word.split("=") for word in shlex.split(found.rerun) if "=" in word)
    assert verdict(tmp_path, FINITE, claim, ["t > 1/2"], **pins).counterexample == found.counterexample


def test_a_function_is_pinned_by_the_user_and_by_a_witness(tmp_path):
    assert verdict(tmp_path, FUNCTION, "E(f(z), z) = 0", f="x**3").passed
    assert "f=relu" in verdict(tmp_path, FUNCTION, "E(f(z), z) = 0").rerun


@pytest.mark.slow
def test_simulation_beside_the_engine(tmp_path):
    found = verdict(tmp_path, RANDOM, "tr((X.T @ X)**2)/d = 1 + phi", phi="1/2", simulate=True)
    (plot,) = found.convergence
    assert found.passed
    assert abs(plot.intercept - 1.5) < plot.margin < 0.1
    np.testing.assert_allclose(plot.means, 1.5 + 0.5 / np.array(plot.sizes), atol=5 * plot.standard_errors[0])


@pytest.mark.slow
def test_simulation_where_the_engine_refuses(tmp_path):
    side = "tr(entrywise(abs, X.T @ X + I))/d"
    assert verdict(tmp_path, RANDOM, f"{side} = 2.2", phi="1/2").verdict == "refuted"
    assert verdict(tmp_path, RANDOM, f"{side} = 2", phi="1/2").verdict == "confirmed"
