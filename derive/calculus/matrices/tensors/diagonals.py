"""Diagonal matrices and entrywise products, each in one spelling."""

from collections.abc import Iterable
from functools import lru_cache, reduce

import sympy as sp

from resolvent.derive.language import matrices as m
from resolvent.derive.language.matrix_operators import Power
from resolvent.derive.language.tensors import AsDiagonal, DiagonalOf, Hadamard, Kronecker


@lru_cache(maxsize=4096)
def is_diagonal(matrix: m.Matrix) -> bool:
    """Whether its form shows it to be a diagonal matrix."""
    match matrix:
        case m.Named():
            return matrix.is_diagonal
        case m.Identity() | AsDiagonal():
            return True
        case m.MatrixSum() | m.MatrixProduct() | Kronecker():
            return all(map(is_diagonal, matrix.args))
        case Hadamard():
            return any(map(is_diagonal, matrix.args))
        case m.Scaled() | m.Transposed() | m.Inverse() | m.PseudoInverse() | m.SquareRoot() | m.Spectral():
            return is_diagonal(matrix.matrix)
    return isinstance(matrix, Power) and is_diagonal(matrix.matrix)


def ones_column(size: sp.Expr) -> m.Matrix:
    return DiagonalOf(m.Identity(size))


def is_ones(matrix: m.Matrix) -> bool:
    """Whether it is the column of ones, the row, or their product."""
    column, row = ones_column(matrix.shape[0]), ones_column(matrix.shape[1]).T
    return matrix in (column, row, m.MatrixProduct(column, row))


def on_diagonal(column: m.Matrix) -> m.Matrix:
    """diag(column), which is M itself for the diagonal of a diagonal M."""
    if isinstance(column, DiagonalOf) and is_diagonal(column.matrix):
        inside: m.Matrix = column.matrix
        return inside
    return AsDiagonal(column)


@lru_cache(maxsize=8192)
def spelling(matrix: m.Matrix) -> tuple[int, str]:
    """An order of matrices, the shortest first."""
    text = sp.sstr(matrix)
    return len(text), text


def entrywise_factors(matrix: m.Matrix) -> list[m.Matrix]:
    if isinstance(matrix, Hadamard):
        return [factor for side in matrix.args for factor in entrywise_factors(side)]
    return [matrix]


def entrywise_product(matrices: Iterable[m.Matrix]) -> m.Matrix:
    flat = (factor for matrix in matrices for factor in entrywise_factors(matrix))
    return reduce(Hadamard, sorted(flat, key=spelling))
