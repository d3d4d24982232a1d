"""Inequalities between finite matrices, and the semidefinite order."""

import math
import random
import tomllib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import sympy as sp
from flint import fmpq_mat

from resolvent.claims.audit import entries_of, judge
from resolvent.claims.effort import Effort
from resolvent.derive.language import matrices as m
from resolvent.derive.language.claims import Link
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.matrix_kinds import Arbitrary, Covariance, PositiveDefinite, Symmetric
from resolvent.derive.proofs.matrix_inequalities import prove_nonnegative
from resolvent.derive.proofs.matrix_order import failing_direction, ordered_gap
from resolvent.derive.proofs.matrix_trials import MatrixTrials
from resolvent.reading.files import build_model

DOCUMENT = tomllib.loads(Path(__file__).with_name("inequalities.toml").read_text())
CLAIMS = DOCUMENT["claims"]
FALSE = [name for name, claim in CLAIMS.items() if isinstance(claim, dict) and "expect" in claim]
TRUE = [name for name in CLAIMS if name not in FALSE]


def entry(claim):
    return entries_of(build_model({**DOCUMENT, "claims": {"c": claim}}, "inequalities"))[0]


def verdict(claim):
    return judge(entry(claim), Effort(), 60, ())


def is_proved(written):
    model, claim = entry(written)
    domains = {p.symbol: p.domain for p in model.parameters}
    gaps = ((ordered_gap(*link), link.operator in ("<", ">")) for link in claim.links)
    return all(prove_nonnegative(gap, strict, domains, claim.given) for gap, strict in gaps)


def entries(found, name):
    return sp.Matrix([[sp.Rational(x) for x in row] for row in found.counterexample[name]])


@pytest.mark.parametrize("name", TRUE)
def test_a_true_inequality_is_proved(name):
    assert is_proved(CLAIMS[name])


@pytest.mark.slow
@pytest.mark.parametrize("name", FALSE)
def test_a_false_inequality_is_refuted_and_has_no_proof(name):
    # A proof takes less work than this, and a search in vain takes more.
    assert not Effort().attempt(lambda: is_proved(CLAIMS[name]), 1, 0.6)
    assert verdict(CLAIMS[name]).verdict == "refuted"


@pytest.mark.parametrize("name", ["young", "triangle", "inverse_reverses", "descent"])
def test_the_second_route_signs_a_proof(name):
    found = verdict(CLAIMS[name])
    assert (found.verdict, found.signed) == ("proved", True)


def test_a_witness_meets_the_conditions_and_names_a_direction():
    found = verdict(CLAIMS["square_order"])
    p, r = entries(found, "P"), entries(found, "R")
    v = sp.Matrix(
        sp.sympify(found.evidence.split("Along v_ = ")[-1].split("Along v = ")[-1].split(", the")[0])
    )
    assert p.is_positive_definite
    assert (r - p).is_positive_semidefinite
    assert (v.T * (r**2 - p**2) * v)[0] < 0
    assert found.signed


def test_an_asymmetric_difference_is_named():
    found = verdict("2*A.T @ B <= A.T @ A + B.T @ B")
    assert found.verdict == "undecided"
    assert "not symmetric" in found.evidence
    assert verdict(found.evidence.split("claim ")[-1].rstrip(".")).verdict == "proved"


def test_a_condition_needs_a_symmetric_difference():
    found = verdict({"claim": "tr(A) <= tr(B)", "given": ["A <= B"]})
    assert found.verdict == "undecided"
    assert "need not be symmetric" in found.evidence
    with pytest.raises(InputError, match="compares matrices with ="):
        entry({"claim": "tr(A) <= tr(B)", "given": ["A = B"]})


@pytest.mark.parametrize(
    "claim", ["det(Q) = 1", "Q @ P = P @ Q", "pinv(A) @ A = I", "C @ pinv(C) = I", "(A @ B)^k = A^k @ B^k"]
)
def test_a_witness_is_small(claim):
    found = verdict(claim)
    matrices = [entries(found, name) for name, x in found.counterexample.items() if isinstance(x, list)]
    assert matrices
    assert all(x.rows <= 2 and all(entry.is_Integer and abs(entry) < 5 for entry in x) for x in matrices)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("claim", "change"),
    [
        ("(I - A) @ sum(A^j, j, 0, k) = I - A^k", "An exponent"),
        ("kron(A, B).T = kron(B.T, A.T)", "The order of two factors"),
        ("diff(norm(x)^2, x) = x", "A factor of 2"),
        ("(A @ B).T = B.T @ A", "A transpose"),
    ],
)
def test_a_repair_suits_the_operation(claim, change):
    assert verdict(claim).suggestion.startswith(change)


def test_a_direction_is_found_just_when_an_eigenvalue_is_negative():
    rng = np.random.default_rng(0)
    for _ in range(50):
        root = rng.integers(-9, 10, (4, rng.integers(1, 6)))
        matrix = 10**6 * root @ root.T - np.diag(rng.integers(0, 2, 4))
        direction = failing_direction(fmpq_mat(matrix.tolist()), False)
        assert (direction is None) == sp.Matrix(matrix).is_positive_semidefinite
        assert direction is None or (sp.Matrix([direction]) * sp.Matrix(matrix) * sp.Matrix(direction))[0] < 0


@pytest.mark.slow
def test_whatever_is_proved_holds_in_exact_trials():
    rng, n, proved = random.Random(0), m.Size("n"), 0
    a, s, c, p = (kind(kind.label[0], n, n) for kind in (Arbitrary, Symmetric, Covariance, PositiveDefinite))
    pieces = [a, a.T, s, c, p, m.Identity(n), m.inv(p), m.inv(p + c)]

    def term(x, y):
        side = x + rng.choice((1, -1, 2)) * y
        return rng.choice((2, 1, 1, -1)) * (side.T @ rng.choice([m.Identity(n), c, p, s]) @ side)

    for _ in range(24):
        x, y = rng.sample(pieces, 2)
        gap, strict = term(x, y) + term(x, y), rng.random() < 0.3
        gap, zero = rng.choice([(gap, m.Zero(n, n)), (m.tr(gap), sp.S.Zero)])
        if prove_nonnegative(gap, strict):
            proved += 1
            trials = MatrixTrials(Link(gap, ">" if strict else ">=", zero), (), {}, [{}])
            assert not trials.hunt(0, 12, math.inf), gap
    assert 0 < proved < 24


def with_declarations(claim):
    document = {
        "parameters": {"z": "complex", "w": "upper"},
        "matrices": {"P": "positive_definite(n)", "A": "matrix(n, n)", "u": "matrix(n, 1)"},
        "definitions": {"p": "entrywise(exp, u)/(diag(I(n)).T @ entrywise(exp, u))"},
        "claims": {"c": claim},
    }
    return judge(entries_of(build_model(document, "inequalities"))[0], Effort(), 15, ())


@pytest.mark.parametrize(
    ("claim", "expected"),
    [
        ("z^2*P >= 0*I", "refuted"),
        ("tr((z*A).T @ (z*A)) >= 0", "refuted"),
        ("inv(P + w^2*I) <= inv(P)", "refuted"),
        # It fails where the argument of w is π/3, which no trial reaches.
        ("w^3*P >= 0*I", "undecided"),
        ("abs(z)^2*P >= 0*I", "proved"),
    ],
)
def test_a_complex_parameter_is_not_taken_for_real(claim, expected):
    assert with_declarations(claim).verdict == expected


@pytest.mark.slow
def test_entries_of_astronomical_size_do_not_hold_up_the_search():
    assert with_declarations("diag(p) - p @ p.T >= 0*I").verdict in ("proved", "confirmed")


@pytest.mark.slow
def test_a_large_witness_is_shrunk_and_printed_briefly():
    found = with_declarations("tr(P)^2 <= 20*tr(P @ P)")
    assert found.facts["Witness"] == "n = 21, P = I(21)"
    assert entries(found, "P") == sp.eye(21)
    dense = replace(found, counterexample={"A": [[str(i + j) for j in range(30)] for i in range(20)]})
    assert dense.facts["Witness"].endswith("[3, 4, 5, 6, ...], ...] (20 × 30, whole in the JSON)")
