"""Products of matrices, kept flat: scalars in front, transposes on the letters, and no factor I.

Unlike `products.tidy`, this leaves sums and inverses as they were written, for the steps to show.
"""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache

import sympy as sp

from resolvent.derive.language import matrices as m
from resolvent.derive.language.matrix_operators import Gradient, Jacobian, MatrixSeries, Mean, Power
from resolvent.derive.language.tensors import AsDiagonal, Hadamard, Kronecker


def factored(matrix: m.Matrix) -> tuple[sp.Expr, m.Matrix]:
    """The scalar and the bare product, with the transposes of sums and products carried out."""
    scalar, found = _flat(matrix)
    return scalar, m.product(found) if found else m.Identity(matrix.shape[0])


@lru_cache(maxsize=4096)
def _flat(matrix: m.Matrix) -> tuple[sp.Expr, list[m.Matrix]]:
    match matrix:
        case m.Identity():
            return sp.S.One, []
        case m.Scaled():
            scalar, found = _flat(matrix.matrix)
            return matrix.scalar * scalar, found
        case m.MatrixProduct():
            scalars, lists = zip(*map(_flat, matrix.args), strict=True)
            return sp.Mul(*scalars), [factor for found in lists for factor in found]
        case m.Transposed() if (inside := turned(matrix.matrix)) != matrix:
            return _flat(inside)
    return sp.S.One, [matrix]


def chain(matrices: Sequence[m.Matrix]) -> m.Matrix:
    return m.scaled(*factored(m.product(matrices)))


@lru_cache(maxsize=4096)
def turned(matrix: m.Matrix) -> m.Matrix:
    """The transpose. A matrix whose form shows it to be symmetric is its own."""
    match matrix:
        case m.Named() | Gradient() | Jacobian() if matrix.is_symmetric:
            return matrix
        case m.Identity() | m.Spectral() | AsDiagonal():
            return matrix
        case m.Zero():
            return m.Zero(*matrix.shape[::-1])
        case m.Transposed():
            inside: m.Matrix = matrix.matrix
            return inside
        case m.Scaled():
            return m.scaled(matrix.scalar, turned(matrix.matrix))
        case m.MatrixProduct():
            return chain([turned(factor) for factor in reversed(matrix.args)])
        case m.MatrixSum():
            return matrix if is_symmetric(matrix) else m.total([turned(term) for term in matrix.args])
        case m.Inverse() | m.SquareRoot() | m.PseudoInverse() | Power() if is_symmetric(matrix.matrix):
            return matrix
        case Power():
            return Power(matrix.exponent, turned(matrix.matrix))
        case Kronecker() | Hadamard():
            left, right = sides = tuple(map(turned, matrix.args))
            is_swapped = isinstance(matrix, Hadamard) and (right, left) == matrix.args
            return matrix if is_swapped else type(matrix)(*sides)
        case Mean() if matrix.is_scalar:
            return matrix
        case Mean() | MatrixSeries():
            return type(matrix)(turned(matrix.args[0]), *matrix.args[1:])
    return matrix.T


@lru_cache(maxsize=4096)
def is_symmetric(matrix: m.Matrix) -> bool:
    terms = [chain([term]) for term in m.terms(matrix)]
    return sorted(terms, key=hash) == sorted((chain([turned(term)]) for term in terms), key=hash)


def whole_roots(product: m.Matrix) -> m.Matrix:
    """The product with A for sqrt(A) @ sqrt(A)."""
    found: list[m.Matrix] = []
    for factor in m.factors(product):
        is_pair = isinstance(factor, m.SquareRoot) and found[-1:] == [factor]
        found[len(found) - is_pair :] = [factor.matrix if is_pair else factor]
    return m.product(found)


def flattened(matrix: m.Matrix, step: Callable[[m.Matrix], m.Matrix] = lambda matrix: matrix) -> m.Matrix:
    """The matrix with every product in it flat. `step` rewrites each part, from the leaves up."""

    @cache
    def flat(node: sp.Basic) -> sp.Basic:
        if isinstance(node, m.Named) or not isinstance(node, m.Matrix | sp.Tuple):
            return node
        node = node.func(*map(flat, node.args))
        return step(chain([node])) if isinstance(node, m.Matrix) else node

    result: m.Matrix = flat(matrix)
    return result
