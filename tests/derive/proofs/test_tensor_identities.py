"""Identities in kron, vec, hadamard and diag: true ones are proved, and the algebra proves no false one."""

import random

import pytest
import sympy as sp
from random_tensors import agree, expression, read, value

from resolvent.derive.language import matrices as m
from resolvent.derive.language.steps import as_latex, as_text
from resolvent.derive.language.tensors import Hadamard, Kronecker
from resolvent.derive.proofs.matrix_identities import deduce

ONES = "diag(I(n))"
SYLVESTER = "(kron(I(d), A) + kron(D.T, I(n)))"
TRUE = [
    "kron(A + c*B, X - Z) = kron(A, X) - kron(A, Z) + c*kron(B, X - Z)",
    "kron(kron(X, u), H) = kron(X, kron(u, H))",
    "kron(X, Y).T = kron(X.T, Y.T)",
    "kron(X, A) @ kron(Y, u) = kron(X @ Y, A @ u)",
    "kron(w.T, X) @ kron(w, I(d)) = norm(w)^2*X",
    "kron(u, x.T) = u @ x.T",
    "kron(x.T, u) = u @ x.T",
    "kron(A, x) @ X = kron(A @ X, x)",
    "kron(I(n), I(d)) = I(n*d)",
    "kron(I(n), I(d)) = kron(I(d), I(n))",
    "kron(I(2), kron(I(2), A)) = kron(I(4), A)",
    "kron(I(4), A) @ kron(A2, kron(B2, B)) = kron(kron(A2, B2), A @ B)",
    "kron(A4, A) @ kron(A2, kron(B2, B)) = kron(A4 @ kron(A2, B2), A @ B)",
    "kron(M, H) @ kron(A, kron(D, w)) = kron(M @ kron(A, D), H @ w)",
    "kron(A, D) @ kron(D, A) @ kron(G, B) = kron(A, I(d)) @ kron(I(n), D) @ kron(D @ G, A @ B)",
    "tr(kron(A, D)) = tr(A)*tr(D)",
    "tr(kron(X, Y) @ kron(Y, Z)) = tr(X @ Y)*tr(Y @ Z)",
    "tr(M @ kron(A, D) @ kron(B, G)) = tr(kron(B, I(d)) @ M @ kron(A, D @ G))",
    "det(kron(A, D)) = det(A)^d*det(D)^n",
    "det(kron(A, D)) = det(kron(D, A))",
    "det(kron(A @ B, c*D)) = c^(n*d)*det(A)^d*det(B)^d*det(D)^n",
    "det(kron(A, kron(D, H))) = det(A)^(d*k)*det(D)^(n*k)*det(H)^(n*d)",
    "det(kron(A2, A)) = det(A2)^n*det(A)^2",
    "det(I + kron(X @ Y, I(k))) = det(I + Y @ X)^k",
    "det(I + kron(X @ Y, H)) = det(I + kron(Y @ X, H))",
    "det(kron(A, D) @ M) = det(A)^d*det(D)^n*det(M)",
    "logdet(kron(P, R)) = d*logdet(P) + n*logdet(R)",
    "logdet(kron(P, I(d)) + c*I) = d*logdet(P + c*I)",
    "inv(kron(A, D)) = kron(inv(A), inv(D))",
    "inv(kron(A + B, D - t*I)) = kron(inv(A + B), inv(D - t*I))",
    "inv(kron(A, D) @ M) = inv(M) @ kron(inv(A), inv(D))",
    "kron(A, D) @ kron(inv(A), inv(D)) = I",
    "inv(kron(A, I(d)) + c*I) = kron(inv(A + c*I), I(d))",
    "inv(t*kron(I(d), A) - c*I) = kron(I(d), inv(t*A - c*I))",
    "tr(inv(kron(X @ X.T, I(k)) + c*I)) = k*tr(inv(X.T @ X + c*I)) + k*(n - d)/c",
    "pinv(kron(X, Y)) = kron(pinv(X), pinv(Y))",
    "pinv(kron(w, X)) = kron(pinv(w), pinv(X))",
    "pinv(kron(u, x)) = kron(pinv(u), pinv(x))",
    "norm(kron(X, Y)) = norm(X)*norm(Y)",
    "norm(vec(X)) = norm(X)",
    "kron(A, D)^3 = kron(A^3, D^3)",
    "kron(A, D)^p = kron(A^p, D^p)",
    "kron(Q, Q).T @ kron(Q, Q) = I",
    "inv(kron(Q, Q)) = kron(Q, Q).T",
    "sqrt(kron(P, R)) = kron(sqrt(P), sqrt(R))",
    "expm(kron(S, I(d))) = kron(expm(S), I(d))",
    "expm(kron(S, I(d)) + kron(I(n), T)) = kron(expm(S), expm(T))",
    "spectral(tanh, kron(I(d), S)) = kron(I(d), spectral(tanh, S))",
    "spectral(log, kron(P, R)) = kron(spectral(log, P), I(d)) + kron(I(n), spectral(log, R))",
    f"{SYLVESTER} @ vec(X) = vec(A @ X + X @ D)",
    f"inv{SYLVESTER} @ vec(A @ X + X @ D) = vec(X)",
    f"inv{SYLVESTER} @ kron(I(d), A) = kron(I(d), A) @ inv{SYLVESTER}",
    "inv(I - kron(A, A)) @ vec(B - A @ B @ A.T) = vec(B)",
    "inv(kron(I(n), A) + kron(A, I(n))) @ vec(A + A.T) = vec(I(n))",
    "inv(kron(D.T, A) + c*I) @ vec(A @ u @ x.T @ D + c*u @ x.T) = kron(x, u)",
    "inv(kron(A, D) + c*I) - inv(kron(B, D) + c*I)"
    " = inv(kron(A, D) + c*I) @ kron(B - A, D) @ inv(kron(B, D) + c*I)",
    "inv(kron(A, D) + U @ U.T) = kron(inv(A), inv(D))"
    " - kron(inv(A), inv(D)) @ U @ inv(I + U.T @ kron(inv(A), inv(D)) @ U) @ U.T @ kron(inv(A), inv(D))",
    "inv(kron(X @ Y, H) + c*I) @ kron(X, I(k)) = kron(X, I(k)) @ inv(kron(Y @ X, H) + c*I)",
    "inv(kron(Q @ S @ Q.T, T) + c*I) = kron(Q, I(d)) @ inv(kron(S, T) + c*I) @ kron(Q.T, I(d))",
    "inv(kron(A, D) + kron(B, G)) = kron(inv(A), inv(D)) @ inv(I + kron(B @ inv(A), G @ inv(D)))",
    "inv(I + vec(X) @ vec(Z).T) = I - vec(X) @ vec(Z).T/(1 + tr(Z.T @ X))",
    "inv(I + kron(w @ w.T, A)/norm(w)^2) = I - kron(w @ w.T, A @ inv(I + A))/norm(w)^2",
    "inv(I + kron(w @ w.T, A)) = I - kron(w @ w.T, A @ inv(I + norm(w)^2*A))",
    "vec(B).T @ inv(kron(I(n), P) + kron(P, I(n))) @ vec(P) = tr(B)/2",
    "det(kron(P, P) + c*vec(P) @ vec(P).T) = (1 + c*n)*det(P)^(2*n)",
    "det(I + vec(X) @ vec(Z).T) = 1 + tr(X.T @ Z)",
    "vec(A @ X @ Y) = kron(Y.T, A) @ vec(X)",
    "vec(X @ Y) = kron(Y.T, X) @ vec(I(d))",
    "vec(u @ x.T) = kron(x, u)",
    "vec(u.T) = u",
    "kron(x.T, I(n)) @ vec(X) = X @ x",
    "vec(X).T @ vec(Z) = tr(X.T @ Z)",
    "tr(A @ B @ C @ F) = vec(F.T).T @ kron(C.T, A) @ vec(B)",
    "tr(A @ B @ C @ F) = vec(F).T @ kron(A, C.T) @ vec(B.T)",
    "vec(I(n)).T @ vec(A) = tr(A)",
    "vec(kron(x, X)).T @ vec(kron(y, Z)) = (x.T @ y)*tr(X.T @ Z)",
    "z.T @ vec(A @ X @ D) = vec(X).T @ kron(D, A.T) @ z",
    "hadamard(X, Z) = hadamard(Z, X)",
    "hadamard(hadamard(A, B), C + F) = hadamard(A, hadamard(C, B)) + hadamard(hadamard(F, A), B)",
    "hadamard(X, Z).T = hadamard(X.T, Z.T)",
    "hadamard(X, u @ x.T) = diag(u) @ X @ diag(x)",
    "hadamard(u @ x.T, v @ y.T) = hadamard(u, v) @ hadamard(x, y).T",
    "diag(u) @ hadamard(X, Z) @ diag(x) = hadamard(diag(u) @ X, Z @ diag(x))",
    "u.T @ hadamard(X, Z) @ x = tr(diag(u) @ X @ diag(x) @ Z.T)",
    "diag(X @ diag(x) @ Z.T) = hadamard(X, Z) @ x",
    "tr(hadamard(A, B) @ C.T) = tr(hadamard(A, C) @ B.T)",
    "tr(hadamard(A, B)) = diag(A).T @ diag(B)",
    f"{ONES}.T @ hadamard(A, B) @ {ONES} = tr(A @ B.T)",
    "hadamard(kron(A, X), kron(B, Z)) = kron(hadamard(A, B), hadamard(X, Z))",
    "vec(hadamard(X, Z)) = hadamard(vec(X), vec(Z))",
    "vec(hadamard(X, Z)) = diag(vec(X)) @ vec(Z)",
    "diag(kron(u, x)) = kron(diag(u), diag(x))",
    "diag(kron(A, D)) = kron(diag(A), diag(D))",
    "diag(diag(A)) = hadamard(A, I)",
    "diag(diag(u)) = u",
    "diag(A.T) = diag(A)",
    "diag(u @ v.T) = hadamard(u, v)",
    "diag(u) @ v = diag(v) @ u",
    "diag(u) @ diag(v) = diag(hadamard(v, u))",
    f"diag(u) @ {ONES} = u",
    f"hadamard(A, {ONES} @ {ONES}.T) = A",
    f"{ONES}.T @ {ONES} = n",
    f"{ONES}.T @ diag(A) = tr(A)",
    f"(I - {ONES} @ {ONES}.T/n)^2 = I - {ONES} @ {ONES}.T/n",
    f"inv(I + c*{ONES} @ {ONES}.T) = I - c*{ONES} @ {ONES}.T/(1 + c*n)",
    f"det(I + c*{ONES} @ {ONES}.T) = 1 + c*n",
    f"inv(diag(u)) @ u = {ONES}",
    "inv(diag(u)) @ diag(v) = diag(v) @ inv(diag(u))",
    "inv(diag(u)) = diag(entrywise(1/x, u))",
    "inv(diag(hadamard(u, v))) = inv(diag(u)) @ inv(diag(v))",
    "hadamard(inv(diag(u) + c*I) @ A, B) = hadamard(A, inv(diag(u) + c*I) @ B)",
    f"inv(diag(u) - u @ u.T) = inv(diag(u)) + {ONES} @ {ONES}.T/(1 - {ONES}.T @ u)",
    f"det(diag(u) - u @ u.T) = det(diag(u))*(1 - {ONES}.T @ u)",
    "det(diag(hadamard(u, v))) = det(diag(u))*det(diag(v))",
    f"hadamard(A, inv(A).T) @ {ONES} = {ONES}",
    "hadamard(A @ inv(A + I), B) = diag(diag(B)) - hadamard(inv(A + I), B)",
    "tr(C @ hadamard(Q @ Q.T, B)) = diag(B).T @ diag(C)",
    "diag(A @ diag(u) @ inv(A)) = hadamard(A, inv(A).T) @ u",
    "L @ diag(u) = diag(u) @ L",
    "hadamard(L, A) = L @ diag(diag(A))",
    "diag(diag(L)) = L",
    "hadamard(L @ A, B) = hadamard(A, L @ B)",
    "kron(stack([[A, X]]), H) = stack([[kron(A, H), kron(X, H)]])",
    "kron(stack([[A, X]]), H) @ kron(stack([[B], [Y]]), w) = kron(A @ B + X @ Y, H @ w)",
    "vec(stack([[u, X]])) = stack([[u], [vec(X)]])",
    "diag(stack([[u], [x]])) = stack([[diag(u), 0], [0, diag(x)]])",
    "kron(I(2), A) = stack([[A, 0], [0, A]])",
    "tr(inv(kron(A, D) + c*I)) = tr(inv(kron(D, A) + c*I))",
    "det(kron(A, D) + c*I) = det(kron(D, A) + c*I)",
    "kron(sum(A^j, j, 0, p), D) = sum(kron(A^j, D), j, 0, p)",
    "(I - kron(A, A)) @ sum(kron(A, A)^j, j, 0, p - 1) = I - kron(A^p, A^p)",
    "kron(A, D) @ diag(z) @ kron(B, G) @ kron(C, G) = kron(A, D) @ diag(z) @ kron(B @ C, G @ G)",
    "diag(u)^p = diag(entrywise(x^p, u))",
    "expm(diag(u) + diag(v)) = expm(diag(u)) @ expm(diag(v))",
    f"logdet(diag(u)) = {ONES}.T @ entrywise(log, u)",
    "inv(diag(u) + c*I) = diag(entrywise(1/(x + c), u))",
    "inv(hadamard(A, u @ v.T)) = hadamard(inv(A), entrywise(1/x, v @ u.T))",
    f"diff({ONES}.T @ entrywise(log(1 + exp(x)), X @ y), y) = X.T @ entrywise(1/(1 + exp(-x)), X @ y)",
    "entrywise(sin(x)^2, X) + entrywise(cos(x)^2, X) = diag(I(n)) @ diag(I(d)).T",
    "A @ entrywise(tanh, -X) = -A @ entrywise(tanh, X)",
    "entrywise(abs(x), kron(A, D)) = kron(entrywise(abs(x), A), entrywise(abs(x), D))",
    f"entrywise(tanh, u @ {ONES}.T) = entrywise(tanh, u) @ {ONES}.T",
    "entrywise(x^2, X) = hadamard(X, X)",
    "entrywise((1 + x)^2, X) = diag(I(n)) @ diag(I(d)).T + 2*X + hadamard(X, X)",
    "entrywise(x^3, u @ v.T) = entrywise(x^3, u) @ entrywise(x^3, v).T",
    "entrywise(x^2, X + Z) = entrywise(x^2, X) + 2*hadamard(X, Z) + entrywise(x^2, Z)",
    "entrywise(tanh, vec(X.T)) = vec(entrywise(tanh, X).T)",
    "entrywise(tanh, diag(A)) = diag(entrywise(tanh, A))",
    "entrywise(x*exp(x), X) = hadamard(entrywise(exp, X), X)",
    "entrywise(exp, X + Z) = hadamard(entrywise(exp, X), entrywise(exp, Z))",
]
FALSE = [
    "kron(A, D) = kron(D, A)",
    "kron(A, I(d)) = kron(I(d), A)",
    "kron(A, I(d)) @ kron(D, I(n)) = kron(D, I(n)) @ kron(A, I(d))",
    "kron(A, D) @ kron(G, B) = kron(A @ B, D @ G)",
    "tr(kron(A, D) @ kron(G, B)) = tr(A @ B)*tr(D @ G)",
    "tr(kron(X, Y)) = tr(X @ Y)",
    "hadamard(kron(A, D), kron(G, B)) = kron(hadamard(A, B), hadamard(D, G))",
    "kron(A2, A4) @ kron(A4, B2) = kron(A2 @ B2, A4 @ A4)",
    "vec(X) = vec(X.T)",
    "vec(A) = vec(A.T)",
    "vec(kron(A, B)) = kron(vec(A), vec(B))",
    "vec(u @ v.T) = kron(u, v)",
    "vec(X).T @ vec(Y) = tr(X @ Y)",
    "det(kron(A, D)) = det(A)^n*det(D)^d",
    "inv(kron(A, D) + c*I) = kron(inv(A + c*I), inv(D))",
    "sqrt(kron((1j - 1)*P, (1j - 1)*R)) = kron(sqrt((1j - 1)*P), sqrt((1j - 1)*R))",
    "expm(kron(S, T)) = kron(expm(S), expm(T))",
    f"inv{SYLVESTER} @ vec(A @ X + X @ D.T) = vec(X)",
    "hadamard(A @ B, C) = A @ hadamard(B, C)",
    "hadamard(A, B) = hadamard(A, B.T)",
    "diag(A @ B) = diag(B @ A)",
    "diag(u) @ A = A @ diag(u)",
    "diag(diag(inv(A))) = inv(diag(diag(A)))",
    "entrywise(exp, diag(u)) = diag(entrywise(exp, u))",
    "entrywise(tanh, kron(A, D)) = kron(entrywise(tanh, A), entrywise(tanh, D))",
    "tr(inv(kron(A, D) + kron(G, B))) = tr(inv(kron(D, A) + kron(G, B)))",
    "inv(I + kron(w @ w.T, A)) = I - kron(w @ w.T, A @ inv(I + norm(w)*A))",
    "entrywise(abs(x), X + Z) = entrywise(abs(x), X) + entrywise(abs(x), Z)",
    "entrywise(abs(x), entrywise(exp, 1j*X)) = entrywise(exp, 1j*X)",
    "kron(A, I(2)) = stack([[A, 0], [0, A]])",
]


def sides_of(claim):
    return m.comparable(*map(read, claim.split(" = ")))


@pytest.mark.parametrize("claim", TRUE)
def test_a_true_identity_is_proved(claim):
    lhs, rhs = sides_of(claim)
    proof = deduce(lhs, rhs)
    assert proof and not proof.real_part_only
    assert as_text(proof.steps) and as_latex(proof.steps)


@pytest.mark.slow
@pytest.mark.parametrize("claim", FALSE)
def test_a_false_identity_is_not_proved(claim):
    lhs, rhs = sides_of(claim)
    assert not agree(value(lhs, 1), value(rhs, 1))
    assert deduce(lhs, rhs) is None


def test_the_logarithm_of_a_kronecker_product_is_known_only_in_its_real_part():
    assert deduce(*sides_of("logdet(kron(A, D)) = d*logdet(A) + n*logdet(D)")).real_part_only


def test_the_steps_show_the_indices():
    steps = as_text(deduce(*sides_of("kron(A, D) @ kron(B, G) = kron(A @ B, D @ G)")).steps)
    assert "(kron(A, D) @ kron(B, G))[ij, kl] = A[i, a]*B[a, k]*D[j, b]*G[b, l]" in steps


def respelt(node):
    """The same value, with each Hadamard product, Kronecker product and trace written another way."""
    if isinstance(node, m.Named) or not node.args:
        return node
    parts = list(map(respelt, node.args))
    if isinstance(node, Hadamard):
        return Hadamard(parts[1].T, parts[0].T).T
    if isinstance(node, Kronecker):
        a, b = parts
        return Kronecker(a, m.Identity(b.shape[0])) @ Kronecker(m.Identity(a.shape[1]), b)
    return m.Trace(parts[0].T) if isinstance(node, m.Trace) else node.func(*parts)


@pytest.mark.slow
def test_a_random_expression_equals_another_spelling_of_it():
    cases = [drawn for seed in range(80) if value(drawn := expression(seed, 2), seed) is not None]
    assert len(cases) > 60
    assert [drawn for drawn in cases if not deduce(drawn, respelt(drawn))] == []


@pytest.mark.slow
def test_a_random_expression_with_two_factors_exchanged_is_not_proved_equal():
    false = 0
    for seed in range(30):
        drawn = expression(seed, 1)
        for node in random.Random(seed).sample([*sp.ordered(drawn.atoms(Kronecker))], drawn.has(Kronecker)):
            slip = drawn.xreplace({node: Kronecker(node.right, node.left)})
            if None not in (sides := [value(drawn, seed), value(slip, seed)]) and not agree(*sides):
                false += 1
                assert deduce(drawn, slip) is None
    assert false >= 5
