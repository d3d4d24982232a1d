"""Exact identities: true ones are proved, their mutants are refuted, and the algebra proves no mutant."""

import math
import tomllib

import pytest
import sympy as sp
from flint import fmpq
from hypothesis import given, settings
from hypothesis import strategies as st
from places import ROOT

import resolvent
from resolvent.derive.calculus.matrices import rewriting
from resolvent.derive.language import matrices as m
from resolvent.derive.language.claims import Link
from resolvent.derive.language.errors import InputError, ResolventError
from resolvent.derive.language.matrices import Determinant as det
from resolvent.derive.language.matrices import inv, logdet, stack, tr
from resolvent.derive.language.matrix_kinds import Arbitrary, Blocks, Diagonal, Gaussian, Wigner
from resolvent.derive.language.operators import Total
from resolvent.derive.language.steps import as_latex, as_text
from resolvent.derive.models import two_layer
from resolvent.derive.proofs.matrix_identities import deduce, prove_identity
from resolvent.derive.proofs.matrix_shrinking import simplest
from resolvent.derive.proofs.matrix_trials import MatrixTrials
from resolvent.derive.proofs.matrix_values import Instance, evaluate_exactly

n, d = m.Size("n"), m.Size("d")
a, b = sp.symbols("a b", positive=True)
z, w = sp.symbols("z w")
A, B, C = (Arbitrary(name, n, n) for name in "ABC")
D, X, Y = Arbitrary("D", d, d), Gaussian("X", n, d, 1), Arbitrary("Y", d, n)
u, v = (Arbitrary(name, n, 1) for name in "uv")
W = Wigner("W", n, n, 1)
S, T = (
    Diagonal(name, n, n, sp.Tuple(a, k), sp.Tuple(sp.S.Half, sp.S.Half)) for name, k in (("S", 2), ("T", 5))
)
In, Id = m.Identity(n), m.Identity(d)
R, Rw, G, H = inv(A - z * In), inv(A - w * In), inv(X @ X.T + a * In), inv(X.T @ X + a * Id)
M, K = stack([[A, X], [Y, D]]), inv(D - Y @ inv(A) @ X)
root = m.SquareRoot(S)


def trials_of(lhs, rhs, points=({},)):
    left, right = m.comparable(lhs, rhs)
    return MatrixTrials(Link(left, "=", right), (), {}, points)


def refute_identity(lhs, rhs, points=({},)):
    trials = trials_of(lhs, rhs, points)
    found = trials.hunt(0, 24, math.inf)
    return found and simplest(trials, found)


def tanh(matrix):
    return m.Entrywise(sp.Lambda(w, sp.tanh(w)), matrix)


def block_inverse(sign):
    return stack([[inv(A) + inv(A) @ X @ K @ Y @ inv(A), sign * inv(A) @ X @ K], [-K @ Y @ inv(A), K]])


def woodbury(middle):
    return inv(A) - inv(A) @ X @ inv(middle + Y @ inv(A) @ X) @ Y @ inv(A)


q, p = tr(v.T @ inv(A) @ u), tr(u.T @ inv(A) @ v)
# The left side, the right side, and a mutant of the right side.
CASES = {
    "first resolvent": (R - Rw, (z - w) * R @ Rw, (w - z) * R @ Rw),
    "second resolvent": (inv(A) - inv(B), inv(A) @ (B - A) @ inv(B), inv(A) @ inv(B) @ (B - A)),
    "resolvents commute": (R @ Rw, Rw @ R, Rw @ R.T),
    "woodbury": (inv(A + X @ D @ Y), woodbury(inv(D)), woodbury(D)),
    "sherman-morrison": (
        inv(A + u @ v.T),
        inv(A) - inv(A) @ u @ v.T @ inv(A) / (1 + q),
        inv(A) - inv(A) @ u @ v.T @ inv(A) / (1 + p),
    ),
    "leave one out": (tr(v.T @ inv(A + u @ v.T) @ u), q / (1 + q), q / (1 - q)),
    "push-through": (G @ X, X @ H, X @ H @ H),
    "hua": (inv(inv(A) + inv(inv(B) - A)), A - A @ B @ A, A - A @ A @ B),
    "parallel sum": (inv(inv(A) + inv(B)), A @ inv(A + B) @ B, A @ B @ inv(A + B)),
    "inverse of a product": (inv(A @ B.T), inv(B).T @ inv(A), inv(A) @ inv(B).T),
    "projection": (X @ inv(X.T @ X) @ X.T @ X, X, -X),
    "cayley": ((In - A) @ inv(In + A), 2 * inv(In + A) - In, 2 * inv(In + A) + In),
    "complex": (
        inv(W - sp.I * a * In) - inv(W + sp.I * a * In),
        2 * sp.I * a * inv(W @ W + a**2 * In),
        2 * sp.I * a * inv(W @ W - a**2 * In),
    ),
    "scaled by a root": ((X / sp.sqrt(n)) @ (X / sp.sqrt(n)).T, X @ X.T / n, X @ X.T / d),
    "block product": (
        M @ stack([[u], [Y @ v]]),
        stack([[A @ u + X @ Y @ v], [Y @ u + D @ Y @ v]]),
        stack([[A @ u + X @ Y @ v], [Y @ u + D.T @ Y @ v]]),
    ),
    "block inverse": (inv(M), block_inverse(-1), block_inverse(1)),
    "block trace": (tr(inv(M)), tr(inv(A - X @ inv(D) @ Y)) + tr(K), tr(inv(A)) + tr(K)),
    "cyclicity": (tr(A @ X @ Y @ B), tr(Y @ B @ A @ X), tr(Y @ A @ B @ X)),
    "transposed trace": (tr(A @ B @ C), tr(C.T @ B.T @ A.T), tr(A.T @ B.T @ C.T)),
    "similarity": (tr(inv(B) @ A @ B + In), tr(A) + n, tr(A) + d),
    "zero modes": (tr(G) - tr(H), (n - d) / a, (d - n) / a),
    "squared zero modes": (tr(G @ G) - tr(H @ H), (n - d) / a**2, (n - d) / a),
    "hat matrix": (tr(X @ inv(X.T @ X) @ X.T), d, n),
    "rank one": (u @ v.T @ u @ v.T, tr(u.T @ v) * u @ v.T, tr(u.T @ v) * v @ u.T),
    "function of a trace": (sp.exp(tr(G @ X @ X.T)), sp.exp(n - a * tr(G)), sp.exp(d - a * tr(G))),
    "sylvester": (det(In + X @ Y), det(Id + Y @ X), det(Id - Y @ X)),
    "shifted sylvester": (
        det(z * In + X @ Y),
        z ** (n - d) * det(z * Id + Y @ X),
        z ** (d - n) * det(z * Id + Y @ X),
    ),
    "schur": (det(M), det(A) * det(D - Y @ inv(A) @ X), det(A) * det(D + Y @ inv(A) @ X)),
    "determinant lemma": (det(A + u @ v.T), det(A) * (1 + q), det(A) * (1 + p)),
    "det of a product": (det(-z * A @ inv(B).T), (-z) ** n * det(A) / det(B), z**n * det(A) / det(B)),
    "logdet sylvester": (logdet(In + X @ Y), logdet(Id + Y @ X), logdet(Id - Y @ X)),
    "logdet zero modes": (
        logdet(X @ X.T + a * In) / n,
        (logdet(X.T @ X + a * Id) + (n - d) * sp.log(a)) / n,
        logdet(X.T @ X + a * Id) / n,
    ),
    "logdet of an inverse": (
        logdet(b * G),
        n * sp.log(b) - logdet(X @ X.T + a * In),
        sp.log(b) - logdet(X @ X.T + a * In),
    ),
    "slope of inv": (m.Slope(z, m.Slope(z, R)), 2 * R @ R @ R, R @ R @ R),
    "slope of logdet": (
        Total(Total(logdet(A + z * B), z), z),
        -tr(inv(A + z * B) @ B @ inv(A + z * B) @ B),
        -tr(inv(A + z * B) @ inv(A + z * B) @ B @ B),
    ),
    "jacobi": (Total(det(A - z * In), z), -det(A - z * In) * tr(R), det(A - z * In) * tr(R)),
    "root": (root @ inv(S) @ root.T, In, S),
    "diagonals": (inv(S + In) @ T, T @ inv(S + In), S @ inv(T + In)),
    "wigner": ((W @ A).T, A.T @ W, W @ A.T),
    "entrywise": (tanh(X @ D).T, tanh(D.T @ X.T), tanh(D @ X.T)),
}
P, N, Q = X @ inv(X.T @ X) @ X.T, A + z * B, inv(A - X @ inv(D) @ Y)
L, U, g, one = inv(N), inv(X @ X.T + u @ u.T + a * In), tr(u.T @ G @ u), m.Identity(1)
J = Blocks("J", n, n, sp.Tuple(sp.Tuple(0, 1), sp.Tuple(-1, 0)))
quarter = Diagonal("F", n, n, sp.Tuple(1, 0), sp.Tuple(sp.Rational(1, 4), sp.Rational(3, 4)))
# More from textbooks, in the same form.
TEXTBOOK = {
    "declared blocks": (tr(J @ quarter @ J @ S), -n / 2, -n * a / 4),
    "searle 1": (inv(In + inv(A)), A @ inv(A + In), inv(A + In)),
    "searle 2": (
        inv(A + X @ X.T) @ X,
        inv(A) @ X @ inv(Id + X.T @ inv(A) @ X),
        inv(A) @ X @ inv(Id - X.T @ inv(A) @ X),
    ),
    "searle 3": (A - A @ inv(A + B) @ A, B - B @ inv(A + B) @ B, B - A @ inv(A + B) @ B),
    "searle 4": (inv(A) + inv(B), inv(A) @ (A + B) @ inv(B), inv(A) @ inv(B) @ (A + B)),
    "searle 5": (inv(In + X @ Y), In - X @ inv(Id + Y @ X) @ Y, In + X @ inv(Id + Y @ X) @ Y),
    "kalman gain": (
        inv(inv(D) + X.T @ inv(A) @ X) @ X.T @ inv(A),
        D @ X.T @ inv(X @ D @ X.T + A),
        D.T @ X.T @ inv(X @ D @ X.T + A),
    ),
    "henderson-searle": (
        inv(A + X @ D @ Y),
        inv(A) - inv(A) @ X @ inv(Id + D @ Y @ inv(A) @ X) @ D @ Y @ inv(A),
        inv(A) - inv(A) @ X @ inv(Id + Y @ inv(A) @ X @ D) @ D @ Y @ inv(A),
    ),
    "hua 2": (inv(A + A @ inv(B) @ A) + inv(A + B), inv(A), inv(B)),
    "dyson": (
        inv(A + B),
        inv(A) - inv(A) @ B @ inv(A) + inv(A) @ B @ inv(A) @ B @ inv(A + B),
        inv(A) - inv(A) @ B @ inv(A) + inv(A) @ B @ inv(A) @ B @ inv(A),
    ),
    "three resolvents": (
        R @ Rw @ inv(A + a * In),
        R / ((z - w) * (z + a)) + Rw / ((w - z) * (w + a)) + inv(A + a * In) / ((a + z) * (a + w)),
        R / ((z - w) * (z + a)) + Rw / ((w - z) * (w + a)),
    ),
    "other block inverse": (
        inv(M),
        stack([[Q, -Q @ X @ inv(D)], [-inv(D) @ Y @ Q, inv(D) + inv(D) @ Y @ Q @ X @ inv(D)]]),
        stack([[Q, -Q @ X @ inv(D)], [-inv(D) @ Y @ Q, inv(D)]]),
    ),
    "two complements": (
        inv(M),
        stack([[Q, -inv(A) @ X @ K], [-K @ Y @ inv(A), K]]),
        stack([[Q, -inv(A) @ X @ K], [K @ Y @ inv(A), K]]),
    ),
    "ldu": (
        M,
        stack([[In, None], [Y @ inv(A), Id]])
        @ stack([[A, None], [None, D - Y @ inv(A) @ X]])
        @ stack([[In, inv(A) @ X], [None, Id]]),
        stack([[In, None], [Y @ inv(A), Id]])
        @ stack([[A, None], [None, D]])
        @ stack([[In, inv(A) @ X], [None, Id]]),
    ),
    "triangular 3": (
        inv(stack([[In, A, C], [None, In, B], [None, None, In]])),
        stack([[In, -A, A @ B - C], [None, In, -B], [None, None, In]]),
        stack([[In, -A, B @ A - C], [None, In, -B], [None, None, In]]),
    ),
    "bordered det": (det(stack([[A, u], [v.T, z * one]])), det(A) * (z - q), det(A) * (z - p)),
    "saddle det": (
        det(stack([[A, X], [Y, None]])),
        (-1) ** d * det(A) * det(Y @ inv(A) @ X),
        det(A) * det(Y @ inv(A) @ X),
    ),
    "circulant det": (det(stack([[A, B], [B, A]])), det(A + B) * det(A - B), det(A @ A - B @ B)),
    "complex det": (det(stack([[A, -B], [B, A]])), det(A + sp.I * B) * det(A - sp.I * B), det(A @ A + B @ B)),
    "triangular det": (det(stack([[A, X], [None, D]])), det(A) * det(D), det(A) + det(D)),
    "general lemma": (
        det(A + X @ D @ Y),
        det(inv(D) + Y @ inv(A) @ X) * det(D) * det(A),
        det(D + Y @ inv(A) @ X) * det(D) * det(A),
    ),
    "rank two det": (
        det(In + u @ v.T + v @ u.T),
        (1 + tr(u.T @ v)) ** 2 - tr(u.T @ u) * tr(v.T @ v),
        (1 + tr(u.T @ v)) ** 2,
    ),
    "charpoly": (det(z * In - A @ B), det(z * In - B @ A), det(z * In - B @ A.T)),
    "det difference": (det(A + u @ v.T) - det(A), det(A) * q, det(A) * p),
    "loo vector": (U @ u, G @ u / (1 + g), G @ u / (1 - g)),
    "loo trace": (tr(U) - tr(G), -tr(u.T @ G @ G @ u) / (1 + g), -(g**2) / (1 + g)),
    "leverage": (1 / (1 - tr(u.T @ U @ u)), 1 + g, 1 - g),
    "downdate": (G, U + U @ u @ u.T @ U / (1 - tr(u.T @ U @ u)), U + U @ u @ u.T @ U / (1 + tr(u.T @ U @ u))),
    "loo logdet": (
        logdet(X @ X.T + u @ u.T + a * In),
        logdet(X @ X.T + a * In) + sp.log(1 + g),
        logdet(X @ X.T + a * In) + g,
    ),
    "residual maker": ((In - P) @ (In - P).T, In - P, In + P),
    "residual rank": (tr((In - P) @ (In - P)), n - d, n),
    "ridge residual": (In - X @ H @ X.T, a * G, G),
    "ridge variance": (tr(H @ X.T @ X @ H), tr(H) - a * tr(H @ H), tr(H) + a * tr(H @ H)),
    "degrees of freedom": (
        tr(X @ H @ X.T @ X @ H @ X.T),
        d - 2 * a * tr(H) + a**2 * tr(H @ H),
        n - 2 * a * tr(H) + a**2 * tr(H @ H),
    ),
    "second slope": (m.Slope(z, m.Slope(z, L)), 2 * L @ B @ L @ B @ L, 2 * L @ L @ B @ B @ L),
    "mixed slope": (
        Total(Total(logdet(N + w * C), z), w),
        -tr(inv(N + w * C) @ B @ inv(N + w * C) @ C),
        -tr(inv(N + w * C) @ inv(N + w * C) @ B @ C),
    ),
    "third slope": (
        Total(Total(Total(logdet(N), z), z), z),
        2 * tr(L @ B @ L @ B @ L @ B),
        tr(L @ B @ L @ B @ L @ B),
    ),
    "second slope of det": (
        Total(Total(det(N), z), z),
        det(N) * (tr(L @ B) ** 2 - tr(L @ B @ L @ B)),
        det(N) * tr(L @ B) ** 2,
    ),
    "linearisation": (
        tr(inv(stack([[-z * In, X], [X.T, -z * Id]]))),
        2 * z * tr(inv(X.T @ X - z**2 * Id)) + (d - n) / z,
        2 * z * tr(inv(X.T @ X - z**2 * Id)) + (n - d) / z,
    ),
    "commutator": (A @ R @ B - B @ R @ A, z * (R @ B - B @ R), R @ B - B @ R),
    "orthogonal cayley": (
        ((In - A + A.T) @ inv(In + A - A.T)).T @ (In - A + A.T) @ inv(In + A - A.T),
        In,
        -In,
    ),
    "skew": (tr(W @ (A - A.T)), 0, tr(W @ A)),
    "skew form": (tr(u.T @ (A - A.T) @ u), 0, 1),
    "whitening": (
        tr(inv(root @ X @ X.T @ root + a * In)),
        tr(inv(X @ X.T @ S + a * In)),
        tr(inv(X @ X.T + a * S)),
    ),
    "joined columns": (stack([[X, u]]) @ stack([[X, u]]).T, X @ X.T + u @ u.T, X @ X.T),
    "mutual information": (logdet(In + X @ X.T / a), logdet(Id + X.T @ X / a), logdet(Id + X.T @ X * a)),
    "trace of diagonal": (tr(S), n * (a + 2) / 2, n * (a + 2)),
    "diagonal resolvent": (
        tr(inv(S + b * In) @ T),
        n * (a / (a + b) + 5 / (2 + b)) / 2,
        n * (a / (a + b) + 2 / (5 + b)) / 2,
    ),
    "root commutes": (root @ T, T @ root, T @ S),
    "exp logdet": (sp.exp(logdet(A)), det(A), -det(A)),
}


@pytest.mark.parametrize("name", TEXTBOOK)
def test_textbook_identity_is_proved_and_its_mutant_refuted(name):
    lhs, rhs, mutant = TEXTBOOK[name]
    proof = prove_identity(lhs, rhs)
    assert proof and not proof.real_part_only and as_text(proof.steps)
    assert refute_identity(lhs, mutant)


@pytest.mark.slow
@pytest.mark.parametrize("number", [1, 2])
def test_claims_of_the_manual(number):
    page = (ROOT / "docs" / "identities.md").read_text(encoding="utf-8")
    found = resolvent.verify(tomllib.loads(page.split("```toml")[number].split("```")[0]))
    assert len(found) > 4
    assert all(x.verdict == ("refuted" if x.expect == "refuted" else "proved") for x in found.values())


def test_a_trace_with_the_root_of_a_real_number_need_not_be_real():
    trace = tr(sp.sqrt(sp.Symbol("r", real=True)) * A)
    assert refute_identity(abs(trace) ** 2, trace**2)
    assert tr(sp.sqrt(a) * A).is_real


def test_a_trace_is_not_taken_out_of_an_integral():
    integral = sp.Integral(tr(z * w * A), (w, 0, 1))
    assert deduce(Total(integral, z), tr(w * A)) is None


@pytest.mark.parametrize("name", CASES)
def test_true_identity_is_proved(name):
    lhs, rhs, _ = CASES[name]
    proof = prove_identity(lhs, rhs)
    assert proof and not proof.real_part_only
    assert as_text(proof.steps) and as_latex(proof.steps)
    trials = trials_of(lhs, rhs)
    assert not trials.hunt(1, 4, math.inf) and trials.held


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_mutant_is_refuted_and_not_deduced(name, monkeypatch):
    monkeypatch.setattr(rewriting, "MAX_REWRITES", 1500)
    lhs, _, mutant = CASES[name]
    witness = refute_identity(lhs, mutant)
    assert witness and str(evaluate_exactly(lhs, witness)) == str(witness.lhs) != str(witness.rhs)
    assert deduce(lhs, mutant) is None


@pytest.mark.parametrize(
    ("lhs", "rhs"),
    [
        (X @ inv(X.T @ X) @ X.T, In),
        (det(X @ Y), det(Y @ X)),
        (m.SquareRoot(W @ W), W),
        (sp.sqrt(z**2) * A, z * A),
        (det(stack([[None, In], [Id, None]])), 1),
        (tr(stack([[None, In], [Id, None]])), 0),
        (Total(det(z * X @ Y), z), 0),
        (det(stack([[A, B], [C, A]])), det(A @ A - B @ C)),
        (det(X @ Y + u @ v.T), det(X @ Y)),
        (J @ S, S @ J),
    ],
)
def test_tempting_falsehoods_are_not_deduced(lhs, rhs, monkeypatch):
    monkeypatch.setattr(rewriting, "MAX_REWRITES", 3000)
    assert deduce(lhs, rhs) is None


def test_a_statement_defined_nowhere_is_not_proved():
    singular = stack([[A, A], [A, A]])
    assert prove_identity(inv(singular) @ singular, m.Identity(2 * n)) is None


def test_logdet_of_a_product_holds_only_for_the_real_part():
    lhs, rhs = logdet(A @ B), logdet(A) + logdet(B)
    proof = prove_identity(lhs, rhs)
    assert proof.real_part_only and proof.invertible == ("A", "A @ B", "B")
    assert refute_identity(lhs, rhs) is None


def test_witness_is_small_and_uses_the_points():
    witness = refute_identity(a * A @ B, a * B @ A, points=[{"a": sp.Rational(7, 9)}])
    assert witness.sizes == {"n": 2} and witness.scalars == {"a": sp.Rational(7, 9)}
    first, second = witness.matrices["A"], witness.matrices["B"]
    assert first * second != second * first and set(first) | set(second) <= {0, 1}


def test_evaluator_against_sympy():
    values = sp.ImmutableMatrix([[1, 2], [-3, 5]])
    instance = Instance({"n": 2}, {"z": sp.Rational(1, 3)}, {"A": values})
    expected = sp.log((values + z * values.T * values).det()).diff(z, 2).subs(z, sp.Rational(1, 3))
    found = evaluate_exactly(Total(Total(logdet(A + z * A.T @ A), z), z), instance)
    assert found == fmpq(expected.p, expected.q)


def test_shapes_must_agree():
    with pytest.raises(InputError, match=r"X \(n × d\) and Y \(d × n\)"):
        prove_identity(X, Y)
    with pytest.raises(InputError, match="multiply the scalar by I"):
        prove_identity(A, 1)


def test_whatever_is_deduced_holds_on_random_matrices(monkeypatch):
    monkeypatch.setattr(rewriting, "MAX_REWRITES", 600)
    factors = st.sampled_from([A, A.T, inv(A), R, W, In + A, X @ X.T, G, u @ v.T])
    deduced = []

    @settings(derandomize=True, max_examples=60, deadline=None, database=None)
    @given(st.lists(factors, min_size=2, max_size=3), st.data(), st.sampled_from([lambda x: x, tr, det]))
    def check(chain, data, functional):
        lhs, rhs = (functional(m.product(c)) for c in (chain, data.draw(st.permutations(chain))))
        if lhs != rhs and deduce(lhs, rhs):
            deduced.append(lhs)
            assert refute_identity(lhs, rhs) is None

    check()
    assert len(deduced) >= 5


def test_two_layer_proves_its_steps_when_they_are_shown(monkeypatch):
    shown = as_text(two_layer.model().lemmas())
    assert all(label in shown for label in ("(25)", "(30)", "Schur", "(43)"))
    model = two_layer.model()
    monkeypatch.setattr(two_layer, "second_layer_bound", lambda first, second: first + second)
    with pytest.raises(ResolventError, match=r"could not prove this step: \(43\)"):
        model.lemmas()
