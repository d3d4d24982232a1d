"""Contraction, transposes and the rules of the tensor letters, against exact arithmetic."""

from contextlib import suppress

import pytest
import sympy as sp
from random_tensors import agree, expression, read, value

from resolvent.derive.calculus.matrices import chains, products
from resolvent.derive.calculus.matrices.tensors.algebra import TensorAlgebra
from resolvent.derive.calculus.matrices.tensors.contraction import contracted
from resolvent.derive.language import matrices as m
from resolvent.derive.language.errors import BeyondMethod
from resolvent.derive.language.printing import latex, text


def defined(seeds, depth=3):
    """Seeds, their random expressions and the values of those, where they have one."""
    for seed in seeds:
        drawn = expression(seed, depth)
        if (exact := value(drawn, seed)) is not None:
            yield seed, drawn, exact


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("tr(kron(A + B, D))", "tr(D)*tr(A + B)"),
        ("tr(vec(X).T @ kron(D, A) @ vec(X))", "tr(A.T @ X @ D @ X.T)"),
        ("kron(A, D) @ vec(Y)", "vec(D @ Y @ A.T)"),
        ("kron(A, D) @ M @ kron(B, G) @ kron(C, I(d))", "kron(A, D) @ M @ kron(B @ C, G)"),
        ("inv(kron(A, I(d)) + c*I)", "kron(inv(A + c*I), I(d))"),
        ("hadamard(u @ v.T, A)", "diag(u) @ A @ diag(v)"),
        ("kron(A, D) @ kron(D, A)", "kron(A, D) @ kron(D, A)"),
        ("(A + B) @ inv(2*A)", "(A + B) @ inv(2*A)"),
    ],
)
def test_contraction_gives_an_ordinary_expression(source, expected):
    assert text(contracted(read(source))) == expected


@pytest.mark.slow
def test_contraction_keeps_the_value():
    cases = list(defined(range(300)))
    for seed, drawn, exact in cases:
        assert agree(value(contracted(drawn, thorough=seed % 2 == 1), seed), exact), drawn
    assert sum(contracted(drawn) != drawn for _, drawn, _ in cases) > 150


def test_transposes_keep_the_value():
    cases = [(seed, drawn) for seed, drawn, _ in defined(range(120), 2) if isinstance(drawn, m.Matrix)]
    assert len(cases) > 40
    for seed, drawn in cases:
        exact = value(drawn.T, seed)
        assert agree(value(chains.turned(drawn), seed), exact)
        assert agree(value(products.tidy(drawn.T), seed), exact)
        if products.is_symmetric(drawn) or chains.is_symmetric(drawn):
            assert agree(value(drawn, seed), exact)


def rules_of(matrix):
    """The sides of each rule that the algebra finds for the letters of this matrix."""
    algebra = TensorAlgebra([])
    with suppress(BeyondMethod):
        p = algebra(matrix)
        yield matrix, algebra.shown(p, matrix.shape)
        algebra.relate_tensors(p)
        algebra.rewriting.complete(10)
    for rule in algebra.rewriting.rules.values():
        yield algebra.spelt(rule.lead), algebra.shown(rule.tail, algebra.shape(rule.lead))
    yield from ((algebra.field.meanings[k], algebra.field.shown(x)) for k, x in algebra.field.solved)


@pytest.mark.slow
def test_every_rule_of_the_tensor_letters_is_true():
    checked = 0
    for seed, drawn, _ in defined(range(90), 2):
        for lhs, rhs in rules_of(drawn if isinstance(drawn, m.Matrix) else drawn.matrix):
            if None not in (sides := [value(lhs, seed), value(rhs, seed)]):
                assert agree(*sides), (lhs, rhs)
                checked += 1
    assert checked > 200


@pytest.mark.parametrize(
    ("source", "is_symmetric"),
    [
        ("kron(S, T)", True),
        ("kron(X @ X.T, T) + c*I", True),
        ("hadamard(A, A.T)", True),
        ("A @ diag(u) @ A.T", True),
        ("vec(X) @ vec(X).T", True),
        ("S^p", True),
        ("sum(S^j, j, 0, p)", True),
        ("kron(A, A.T)", False),
        ("hadamard(S, S) @ S", False),
        ("diag(diag(S)) @ S", False),
        ("A^p", False),
    ],
)
def test_the_form_shows_symmetry(source, is_symmetric):
    assert products.is_symmetric(read(source)) == is_symmetric
    assert chains.is_symmetric(read(source)) == is_symmetric


@pytest.mark.parametrize(
    "source", ["kron(I(n), D)", "kron(A + I, 2*I(d))", "vec(I(n))", "diag(I(n*d))", "diag(diag(I(2)))"]
)
def test_an_identity_prints_with_the_size_that_reads_it_back(source):
    assert read(text(read(source))) == read(source)
    assert "I_{" in latex(sp.Tuple(read(source)))
