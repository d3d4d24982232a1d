"""Declared matrices written as blocks, and determinants of blocks or of low-rank updates made smaller."""

import math
from collections.abc import Container
from itertools import accumulate, pairwise
from operator import matmul

import sympy as sp

from resolvent.derive.calculus.matrices.positivity import is_invertible
from resolvent.derive.language import matrices as m
from resolvent.derive.language.matrix_kinds import Deterministic

MAX_BLOCKS = 6
MAX_RANK = 4


def _as_blocks(node: m.Matrix, cuts: list[sp.Expr]) -> m.Matrix:
    """A deterministic matrix, or the root of a diagonal one, as a stack cut at these shares."""
    leaf = node.matrix if isinstance(node, m.SquareRoot) else node
    sizes = [(end - start) * leaf.shape[0] for start, end in pairwise(cuts)]
    owners = [sum(bool(end <= start) for end in accumulate(leaf.weights)) for start in cuts[:-1]]

    def block(i: int, j: int) -> m.Matrix:
        is_aligned = i - owners.index(owners[i]) == j - owners.index(owners[j])
        value = leaf.block(owners[i], owners[j]) if is_aligned else 0
        if value == 0:
            return m.Zero(sizes[i], sizes[j])
        return m.scaled(value if node is leaf else sp.sqrt(value), m.Identity(sizes[i]))

    return m.stack([[block(i, j) for j in range(len(sizes))] for i in range(len(sizes))])


def with_declared_blocks(statement: sp.Basic) -> sp.Basic:
    """Each `diagonal` and `blocks` as a stack of multiples of I, on one partition for each size."""
    leaves = [leaf for leaf in statement.atoms(Deterministic) if all(w.is_Rational for w in leaf.weights)]
    roots = [
        root for root in statement.atoms(m.SquareRoot) if root.matrix in leaves and root.matrix.is_diagonal
    ]
    stacks: dict[m.Matrix, m.Matrix] = {}
    for shape in {leaf.shape for leaf in leaves}:
        alike = [leaf for leaf in leaves if leaf.shape == shape]
        cuts = sorted({sp.S.Zero, *(end for leaf in alike for end in accumulate(leaf.weights))})
        if not all(leaf.is_diagonal for leaf in alike):
            count = min(math.lcm(*(cut.q for cut in cuts)), MAX_BLOCKS + 1)
            cuts = [sp.Rational(i, count) for i in range(count + 1)]
        if len(cuts) <= MAX_BLOCKS + 1:
            nodes = [*alike, *(root for root in roots if root.matrix in alike)]
            stacks |= {node: _as_blocks(node, cuts) for node in nodes}
    return statement.xreplace(stacks)


def _merged(node: m.Matrix) -> m.Matrix:
    """A transpose, multiple or product of stacks as one stack, if their partitions fit."""
    if isinstance(node, m.Transposed) and isinstance(node.matrix, m.Stack):
        return m.stack([[block.T for block in column] for column in zip(*node.matrix.args, strict=True)])
    if isinstance(node, m.Scaled) and isinstance(node.matrix, m.Stack):
        return m.stack([[m.scaled(node.scalar, block) for block in row] for row in node.matrix.args])
    if not isinstance(node, m.MatrixProduct) or not all(isinstance(x, m.Stack) for x in node.args):
        return node
    if any(a.widths != b.heights for a, b in pairwise(node.args)):
        return node
    rows = node.args[0].args
    for factor in node.args[1:]:
        columns = list(zip(*factor.args, strict=True))
        rows = [[m.total(list(map(matmul, row, column))) for column in columns] for row in rows]
    return m.stack(rows)


def with_stacks_merged(statement: sp.Basic) -> sp.Basic:
    return statement.replace(
        lambda node: isinstance(node, m.Transposed | m.Scaled | m.MatrixProduct), _merged
    )


def _inverse(matrix: m.Matrix, invertible: Container[sp.Basic]) -> m.Matrix | None:
    """The inverse, or None unless the statement itself takes the matrix to be invertible."""
    bare = matrix.matrix if isinstance(matrix, m.Scaled) and matrix.scalar.is_zero is False else matrix
    granted = is_invertible(bare) or bare in invertible or matrix in invertible
    return m.Inverse(matrix) if granted else None


def _outer_factors(term: m.Matrix) -> tuple[m.Matrix, m.Matrix] | None:
    """A column and a row whose product is the term."""
    if isinstance(term, m.Scaled) and (pair := _outer_factors(term.matrix)):
        return m.scaled(term.scalar, pair[0]), pair[1]
    factors = m.factors(term)
    cut = next((i for i in range(1, len(factors)) if factors[i].shape[0] == 1), None)
    return (m.product(factors[:cut]), m.product(factors[cut:])) if cut else None


def _determinant(matrix: m.Matrix, invertible: Container[sp.Basic]) -> sp.Expr:
    if isinstance(matrix, m.Stack) and len(matrix.args) == 2 and matrix.heights == matrix.widths:
        (a, b), (c, d) = matrix.args
        if isinstance(b, m.Zero) or isinstance(c, m.Zero):
            return _determinant(a, invertible) * _determinant(d, invertible)
        for pivot, right, below, corner in ((a, b, c, d), (d, c, b, a)):
            if (inverse := _inverse(pivot, invertible)) is not None:
                return _determinant(pivot, invertible) * m.Determinant(corner - below @ inverse @ right)
    if isinstance(matrix, m.MatrixSum):
        pairs = [pair for pair in map(_outer_factors, matrix.args) if pair]
        rest = [term for term in matrix.args if not _outer_factors(term)]
        inverse = _inverse(m.total(rest), invertible) if rest and 0 < len(pairs) <= MAX_RANK else None
        if inverse is not None:
            # det(B + U V) = det(B) det(I + V inv(B) U), the last by Leibniz's formula.
            entries = [[m.Trace(row @ inverse @ column) for column, _ in pairs] for _, row in pairs]
            symbols = sp.Matrix(len(pairs), len(pairs), lambda i, j: sp.Dummy())
            small = (sp.eye(len(pairs)) + symbols).det(method="laplace")
            traces = dict(zip(symbols, (entry for line in entries for entry in line), strict=True))
            return m.Determinant(inverse.matrix) * small.xreplace(traces)
    return m.Determinant(matrix)


def with_smaller_determinants(statement: sp.Basic, invertible: Container[sp.Basic]) -> sp.Basic:
    """Apply Schur's formula and the determinant lemma, pivoting only on what is known to be invertible."""
    exponentials = [node for node in statement.atoms(sp.exp) if isinstance(node.exp, m.LogDeterminant)]
    statement = statement.xreplace({node: m.Determinant(node.exp.matrix) for node in exponentials})
    return statement.xreplace({d: _determinant(d.matrix, invertible) for d in statement.atoms(m.Determinant)})
