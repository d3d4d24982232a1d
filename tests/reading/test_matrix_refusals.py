"""A matrix expression that cannot be read is refused with its cause, and with advice that is true."""

import re

import pytest

import resolvent

MATRICES = {"A": "matrix(n, n)", "B": "matrix(d, d)", "X": "matrix(n, d)", "u": "matrix(n, 1)"}
MATRICES |= {"G": "gaussian(n, d)", "Q": "orthogonal(n)"}


def load(formula):
    return resolvent.load({"parameters": {"t": "positive"}, "matrices": MATRICES, "outputs": {"v": formula}})


@pytest.mark.parametrize(
    ("formula", "words", "mended"),
    [
        ("kron(A, B) @ A", "kron(A, B) (d*n × d*n) by A (n × n)", "kron(A, B) @ kron(A, B)"),
        ("hadamard(A, B)", "A (n × n) and B (d × d)", "hadamard(A, A)"),
        ("diag(X)", "a vector or a square matrix, not X (n × d)", "diag(u)"),
        ("kron(I, A)", "Write I(n)", "kron(I(n), A)"),
        ("diff(A @ A, A)", "Differentiate a scalar", "diff(tr(Q.T @ A @ A), A)"),
        ("diff(A @ u, u)", "write diff(f, u.T)", "diff(A @ u, u.T)"),
        ("diff(tr(Q), Q)", "declare Q as matrix(n, n)", "diff(tr(A), A)"),
        ("A^t", "Declare a whole power as an integer", "A^n"),
        ("sum(A^k, k, 0, inf)", "finite ends", "sum(A^k, k, 0, n)"),
        ("tanh(X)", "entrywise(tanh, A)", "entrywise(tanh, X)"),
        ("A/A", "multiply by its inv", "A @ inv(A)"),
        ("rank(X)", "tr(pinv(A) @ A)", "tr(pinv(X) @ X)"),
        ("E(tr(A), A)", "declared as gaussian or wigner", "E(norm(G)^2, G)"),
        ("E(norm(G)^2*z^2, [G, z])", "put one E inside the other", "E(E(norm(G)^2*z^2, z), G)"),
    ],
)
def test_the_advice_can_be_followed(formula, words, mended):
    with pytest.raises(resolvent.InputError, match=re.escape(words)):
        load(formula)
    assert list(load(mended).outputs) == ["v"]


@pytest.mark.parametrize("formula", ["kron(A, B) @ kron(C, D)", "diff(tr(A), A)", "A @ B", "A.T"])
def test_an_expression_is_told_where_matrices_are_declared(formula):
    with pytest.raises(
        resolvent.InputError, match=re.escape("If A is a matrix, declare it in the [matrices]")
    ):
        resolvent.evaluate(formula)
