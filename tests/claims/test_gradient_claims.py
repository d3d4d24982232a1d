"""Verdicts on gradients, Jacobians and Hessians."""

import json
import tomllib

import pytest
import sympy as sp
from places import ROOT
from random_matrix_formulas import HEADER, read

import resolvent
from resolvent.claims.effort import Effort
from resolvent.claims.formula import decide_link
from resolvent.derive.calculus.matrices.gradients.activations import in_partial_fractions
from resolvent.derive.language.functions import sigmoid, softplus, unfold
from resolvent.derive.language.steps import as_text
from resolvent.derive.proofs.matrix_identities import deduce
from resolvent.reading.files import build_model

LIMIT = """
[parameters]
t = "positive"
[sizes]
n = "1"
d = "2"
[matrices]
X = "gaussian(n, d, variance=1/n)"
"""


def finding(claim, given=(), header=HEADER):
    source = f"{header}[claims]\nc = {{ claim = {json.dumps(claim)}, given = {json.dumps(given)} }}\n"
    model = build_model(tomllib.loads(source), "claims")
    return decide_link(model, model.claims[0].comparisons[0], Effort())


# The derivative, its value, and a slip.
CASES = [
    ("diff(logdet(A), A)", "inv(A).T", "inv(A)"),
    ("diff(log(abs(det(A))), A)", "inv(A).T", "inv(A)"),
    ("diff(det(B @ A), A)", "det(B @ A)*inv(A).T", "det(A)*inv(A).T"),
    ("diff(norm(u), u, 2)", "I/norm(u) - u @ u.T/norm(u)^3", "I/norm(u) - u @ u.T/norm(u)^2"),
    ("diff(tr(A^k), A)", "k*(A^(k - 1)).T", "k*A^(k - 1)"),
    (
        "diff(tr(B @ A^k), A)",
        "sum((A^j @ B @ A^(k - 1 - j)).T, j, 0, k - 1)",
        "sum((A^j @ B @ A^j).T, j, 0, k - 1)",
    ),
    ("diff(tr(expm(S)), S)", "expm(S)", "S @ expm(S)"),
    ("diff(tr(A @ S), S)", "(A + A.T)/2", "A.T"),
    ("diff(logdet(kron(A, V)), A)", "d*inv(A).T", "n*inv(A).T"),
    ("diff(norm(D - u @ a.T)^2, u, a)", "4*u @ a.T - 2*D", "2*u @ a.T - 2*D"),
    (
        "diff(one.T @ entrywise(log(1 + exp(-x)), hadamard(y, u)), u)",
        "-hadamard(y, entrywise(sigmoid, -hadamard(y, u)))",
        "-hadamard(y, entrywise(sigmoid, hadamard(y, u)))",
    ),
    ("diff(entrywise(tanh, u), u.T)", "diag(entrywise(sech(x)^2, u))", "diag(entrywise(sech, u))"),
]


@pytest.mark.slow
@pytest.mark.parametrize(("derivative", "value", "slip"), CASES)
def test_a_derivative_is_proved_and_its_slip_refuted(derivative, value, slip):
    right, wrong = (finding(f"{derivative} = {side}") for side in (value, slip))
    assert (right.verdict, right.signed, wrong.verdict, wrong.signed) == ("proved", True, "refuted", True)
    assert "The differential" in as_text(right.steps)
    assert deduce(read(derivative), read(slip)) is None


def test_a_refutation_names_the_convention_in_which_the_claim_holds():
    other, neither = (finding(f"diff(tr(A @ S), S) = A + A.T{rest}") for rest in (" - diag(diag(A))", ""))
    assert other.verdict == neither.verdict == "refuted"
    assert "the symmetric G for which df = tr(G @ dS)" in neither.evidence
    assert "other convention" in other.evidence
    assert "other convention" not in neither.evidence


@pytest.mark.slow
def test_no_witness_lies_on_a_kink():
    """At 0 the chain rule gives the right side plus 1/2, and there is no derivative."""
    found = finding("diff(entrywise(relu, u), u.T) = diag(entrywise((sign(x) + sign(x)^2)/2, u))")
    assert found.verdict in ("proved", "confirmed")
    assert found.where == ("no entry of u is 0",)


def test_a_scalar_kink_must_be_left_out():
    claim = "diff(abs(tr(A)), A) = sign(tr(A))*I"
    assert finding(claim).verdict == "undecided"
    assert finding(claim, ["tr(A) != 0"]).verdict == "proved"


def test_a_pseudoinverse_is_differentiated_at_full_rank():
    found = finding("diff(tr(pinv(D) @ D), D) = 0")
    assert (found.verdict, found.where) == ("proved", ("D has full rank",))


@pytest.mark.parametrize(
    ("claim", "verdict"),
    [
        ("diff(det(A), A) = det(A)*pinv(A).T", "refuted"),
        ("norm(diff(det(A), A)) > 0", "refuted"),
        ("diff(tr(A^k), A) = k*(A^k @ pinv(A)).T", "refuted"),
        ("A @ diff(pinv(t*A), t) = -I/t^2", "refuted"),
        ("diff(pinv(t*A), t) = -pinv(A)/t^2", "proved"),
        ("diff(tr(A @ pinv(A) @ A), A) = pinv(A) @ A", "undecided"),
        ("diff(norm(u)^3, u, 2) @ pinv(diff(norm(u)^3, u, 2)) = I", "undecided"),
        ("diff(norm(u)^3, u) = 3*norm(u)*u", "proved"),
    ],
)
def test_a_claim_is_tried_where_the_derivative_exists_and_its_formula_fails(claim, verdict):
    assert finding(claim).verdict == verdict


def test_an_entry_that_rests_on_a_kink_is_no_obstacle():
    penalty = "diff(one.T @ entrywise(abs, S - diag(diag(S))) @ one, S)"
    assert finding(f"{penalty} = entrywise(sign, S - diag(diag(S)))").verdict == "proved"
    assert finding(f"{penalty} = entrywise(sign, S)").verdict == "refuted"


def test_a_proof_lists_the_sizes_and_the_divisors_that_the_statement_needs():
    found = finding("diff(logdet(u @ u.T), u) = 2*u/(u.T @ u)")
    assert (found.verdict, found.where) == ("proved", ("n = 1",))
    assert "u @ u.T to be invertible, and u.T @ u to be nonzero" in found.evidence
    assert finding("inv(D.T @ D) @ D.T = pinv(D)").where == ("n >= d",)
    assert finding("inv(D.T @ D) @ D.T = pinv(D)", ["n > d"]).where == ("n > d",)


@pytest.mark.parametrize(
    ("output", "values", "expected"),
    [
        ("diff(det(A), A)", ["A=[[1,2],[2,4]]"], [[4, -2], [-2, 1]]),
        ("diff(tr(A^k), A)", ["A=[[1,2],[2,4]]", "k=0"], [[0, 0], [0, 0]]),
        ("diff(tr(entrywise(abs, A - A.T) @ A), A)", ["A=[[1,2],[3,4]]"], [[0, -4], [6, 0]]),
        ("diff(tr(pinv(k*A @ diag(diag(A)))), A)", ["A=[[1,2],[2,4]]", "k=0"], [[0, 0], [0, 0]]),
    ],
)
def test_a_gradient_has_its_value_at_a_singular_matrix(tmp_path, cli, output, values, expected):
    source = '[parameters]\nk = "nonnegative integer"\n[matrices]\nA = "matrix(n, n)"\n[outputs]\n'
    (path := tmp_path / "singular.toml").write_text(f'{source}g = "{output}"\n', encoding="utf-8")
    rows = json.loads(cli("eval", path, *values, "--json").out)["outputs"]["g"]
    assert [list(map(float, row)) for row in rows] == expected


def test_a_slope_below_the_rounding_of_the_value_is_no_disagreement():
    assert finding("diff(tanh(30 + u.T @ u), u) = 2*(1 - tanh(30 + u.T @ u)^2)*u").verdict == "proved"


@pytest.mark.slow
def test_a_gradient_is_taken_before_the_limit():
    claim = "norm(diff(tr(X.T @ X), X))^2/n = %d"
    right, wrong = (finding(claim % value, header=LIMIT) for value in (8, 4))
    assert (right.verdict, right.reading, wrong.verdict) == ("proved", "limit", "refuted")


def test_partial_fractions_keep_the_value():
    x, c = sp.symbols("x c", real=True)
    formulas = [
        sigmoid(x) * sigmoid(-x),
        c * sp.sech(2 * x) ** 2 + x,
        softplus(-x) * sp.tanh(x),
        sigmoid(c * x),
    ]
    for formula in formulas:
        gap = unfold(in_partial_fractions(formula, x) - formula, primitives=True)
        assert abs(gap.subs({x: sp.Rational(3, 7), c: 5}).evalf(30)) < 1e-25


@pytest.mark.slow
def test_the_example_of_the_manual(tmp_path, cli):
    page = (ROOT / "docs" / "matrix-calculus.md").read_text(encoding="utf-8")
    (path := tmp_path / "calculus.toml").write_text(
        page.split("```toml")[1].split("```")[0], encoding="utf-8"
    )
    result, names = resolvent.verify(path), tomllib.loads(path.read_text(encoding="utf-8"))["claims"]
    assert [result[name].verdict for name in names] == ["proved"] * 5 + ["refuted"]
    assert "other convention" in result["upper_triangle"].evidence
    assert "2*D.T @ (D @ a - y)" in cli("eval", path).out
