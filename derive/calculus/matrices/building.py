"""Sums, products and rearrangements that drop zeros and ones as they are built, and multiply nothing out."""

from collections.abc import Iterable
from functools import lru_cache

import sympy as sp

from resolvent.derive.calculus.matrices import chains
from resolvent.derive.language import matrices as m
from resolvent.derive.language.matrix_operators import Power
from resolvent.derive.language.tensors import AsDiagonal, DiagonalOf, Hadamard, Kronecker, Vectorised

ONE = m.Identity(1)


def ones(size: sp.Expr) -> m.Matrix:
    return ONE if size == 1 else DiagonalOf(m.Identity(size))


def scale(scalar: sp.Expr, matrix: m.Matrix) -> m.Matrix:
    return m.Zero(*matrix.shape) if scalar == 0 or isinstance(matrix, m.Zero) else m.scaled(scalar, matrix)


def times(*matrices: m.Matrix) -> m.Matrix:
    scalars, bare = zip(*map(chains.factored, matrices), strict=True)
    kept = [factor for matrix in bare for factor in m.factors(matrix) if not isinstance(factor, m.Identity)]
    if any(isinstance(factor, m.Zero) for factor in kept):
        return m.Zero(matrices[0].shape[0], matrices[-1].shape[1])
    return scale(sp.Mul(*scalars), m.product(kept or bare[:1]))


def plus(matrices: Iterable[m.Matrix], shape: m.Shape) -> m.Matrix:
    kept = [matrix for matrix in matrices if not isinstance(matrix, m.Zero)]
    return m.total(kept) if kept else m.Zero(*shape)


@lru_cache(maxsize=4096)
def transposed(matrix: m.Matrix) -> m.Matrix:
    match matrix:
        case _ if matrix.shape == (1, 1):
            return matrix
        case m.Scaled():
            return m.scaled(matrix.scalar, transposed(matrix.matrix))
        case m.MatrixProduct():
            return times(*map(transposed, reversed(matrix.args)))
        case m.MatrixSum() if 1 in matrix.shape:
            return matrix.T
        case m.Stack():
            return m.Stack(*(sp.Tuple(*map(transposed, column)) for column in zip(*matrix.args, strict=True)))
    return chains.turned(matrix)


def trace(matrix: m.Matrix) -> sp.Expr:
    scalar, bare = m.unscaled(matrix)
    if isinstance(bare, m.Zero | m.Identity):
        return scalar * bare.shape[0] * int(isinstance(bare, m.Identity))
    return scalar * m.Trace(bare)


def power(exponent: sp.Expr, matrix: m.Matrix) -> m.Matrix:
    if not exponent.is_Integer:
        return Power(exponent, matrix)
    base = matrix if exponent >= 0 else m.Inverse(matrix)
    return times(m.Identity(matrix.shape[0]), *[base] * abs(int(exponent)))


def _is_all_ones(matrix: m.Matrix) -> bool:
    return bool(matrix == times(ones(matrix.shape[0]), transposed(ones(matrix.shape[1]))))


def hadamard(left: m.Matrix, right: m.Matrix) -> m.Matrix:
    (a, left), (b, right) = m.unscaled(left), m.unscaled(right)
    if left.shape == (1, 1):
        return scale(a * b, times(left, right))
    for one, other in ((left, right), (right, left)):
        if isinstance(one, m.Zero):
            return one
        if _is_all_ones(one):
            return scale(a * b, other)
    return scale(a * b, Hadamard(left, right))


def kron(left: m.Matrix, right: m.Matrix) -> m.Matrix:
    (a, left), (b, right) = m.unscaled(left), m.unscaled(right)
    whole = Kronecker(left, right)
    if isinstance(left, m.Zero) or isinstance(right, m.Zero):
        return m.Zero(*whole.shape)
    if isinstance(left, m.Identity) and isinstance(right, m.Identity):
        return scale(a * b, m.Identity(whole.shape[0]))
    if left.shape == (1, 1) or right.shape == (1, 1):
        number, other = (left, right) if left.shape == (1, 1) else (right, left)
        return scale(a * b * trace(number), other)
    return scale(a * b, whole)


def vec(matrix: m.Matrix) -> m.Matrix:
    scalar, bare = m.unscaled(matrix)
    if isinstance(bare, m.Zero):
        return m.Zero(*Vectorised(bare).shape)
    if 1 in bare.shape:
        return matrix if bare.shape[1] == 1 else transposed(matrix)
    return scale(scalar, Vectorised(bare))


def as_diagonal(column: m.Matrix) -> m.Matrix:
    scalar, bare = m.unscaled(column)
    size = bare.shape[0]
    if isinstance(bare, m.Zero):
        return m.Zero(size, size)
    if size == 1:
        return column
    return scale(scalar, m.Identity(size) if bare == ones(size) else AsDiagonal(bare))


def outer(matrix: m.Matrix) -> tuple[m.Matrix, m.Matrix] | None:
    """The columns a and b, if it is written as a @ b.T."""
    scalar, bare = m.unscaled(matrix)
    word = m.factors(bare)
    for cut in range(1, len(word)):
        if word[cut].shape[0] == 1:
            return scale(scalar, times(*word[:cut])), transposed(times(*word[cut:]))
    return None


def diagonal_of(matrix: m.Matrix) -> m.Matrix:
    scalar, bare = m.unscaled(matrix)
    if isinstance(bare, m.Zero):
        return m.Zero(bare.shape[0], 1)
    if bare.shape == (1, 1):
        return matrix
    if columns := outer(matrix):
        return hadamard(*columns)
    return scale(scalar, bare.matrix if isinstance(bare, AsDiagonal) else DiagonalOf(bare))


def block_column(sizes: list[sp.Expr], place: int) -> m.Matrix:
    """The columns of the identity that belong to one block."""
    own = sizes[place]
    blocks = [m.Identity(own) if i == place else m.Zero(size, own) for i, size in enumerate(sizes)]
    return m.Stack(*map(sp.Tuple, blocks)) if blocks[1:] else blocks[0]
