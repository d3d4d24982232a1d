"""Functions of Kronecker products, and entrywise maps, in terms of their parts.

The eigenvalues of kron(P, Q) are the products of those of P and Q, and the eigenvalues of
kron(P, I) + kron(I, Q) are their sums. So a function comes apart wherever it does so for numbers.
"""

from collections.abc import Sequence
from functools import reduce

import sympy as sp

from resolvent.derive.calculus.matrices.gradients.activations import in_partial_fractions
from resolvent.derive.calculus.matrices.positivity import has_nonnegative_spectrum, is_real
from resolvent.derive.calculus.matrices.products import is_symmetric
from resolvent.derive.calculus.matrices.tensors.diagonals import is_diagonal, is_ones, ones_column
from resolvent.derive.calculus.matrices.tensors.factorisation import kronecker_factors, kronecker_summands
from resolvent.derive.calculus.matrices.tensors.networks import Network
from resolvent.derive.language import matrices as m
from resolvent.derive.language.tensors import AsDiagonal, DiagonalOf, Hadamard, Kronecker, Vectorised

MAX_ENTRYWISE_POWER = 8


def _is_identity(matrix: m.Matrix) -> bool:
    return isinstance(matrix, m.Identity)


def _are_semidefinite(pair: Sequence[m.Matrix]) -> bool:
    return all(is_symmetric(matrix) and has_nonnegative_spectrum(matrix) for matrix in pair)


def _is_exponential(function: sp.Lambda) -> bool:
    (x,), body = function.variables, function.expr
    return isinstance(body, sp.exp) and not (body.exp / x).has(x)


def inverse_of_product(matrix: m.Matrix) -> m.Matrix | None:
    """With its scalar and its diagonal factors outside, where a network can move them, if it has any."""
    scalar, bare = m.unscaled(matrix)
    factors = m.factors(bare)
    if _is_identity(bare):
        return m.scaled(1 / scalar, bare)
    if factors[1:] and any(map(is_diagonal, factors)) and all(x.shape == bare.shape for x in factors):
        return m.scaled(1 / scalar, m.product([m.Inverse(factor) for factor in factors[::-1]]))
    return None if scalar == 1 else m.Inverse(bare) / scalar


def _spectral(node: m.Spectral, terms: Sequence[Network]) -> m.Matrix | None:
    (x,), body = node.function.variables, node.function.expr

    def of(matrix: m.Matrix) -> m.Matrix:
        return m.Spectral(node.function, matrix)

    if (pair := kronecker_factors(terms, square=True)) and all(map(is_symmetric, pair)):
        (p, q), (scalar, bare) = pair, m.unscaled(pair[0])
        if _is_identity(q):
            return Kronecker(of(p), q)
        if _is_identity(bare):
            return Kronecker(bare, of(q * scalar))
        if body.is_Pow and body.base == x and not body.exp.has(x) and _are_semidefinite(pair):
            return Kronecker(of(p), of(q))
        if body == sp.log(x) and _are_semidefinite(pair):
            return Kronecker(of(p), m.Identity(q.shape[0])) + Kronecker(m.Identity(p.shape[0]), of(q))
    if _is_exponential(sp.Lambda(x, body)) and (pair := kronecker_summands(terms)):
        return Kronecker(*map(of, pair)) if all(map(is_symmetric, pair)) else None
    return None


def function_of_kronecker(node: m.Unary, terms: Sequence[Network]) -> m.Matrix | None:
    """An inverse, pseudoinverse, power, root or spectral function of the sum of these terms, taken apart."""
    if isinstance(node, m.Spectral):
        return _spectral(node, terms)
    pair = kronecker_factors(terms, square=not isinstance(node, m.PseudoInverse))
    if pair is None:
        return None
    if isinstance(node, m.SquareRoot) and not (any(map(_is_identity, pair)) or _are_semidefinite(pair)):
        return None
    return Kronecker(*(p if _is_identity(p) else type(node)(*node.args[:-1], p) for p in pair))


def _is_repeated(matrix: m.Matrix) -> bool:
    """Whether it only repeats the entries of one of its two factors."""
    return sum(map(is_ones, matrix.args)) == 1


def _on_parts(function: sp.Lambda, matrix: m.Matrix) -> m.Matrix | None:
    """The entrywise function of the matrix, in functions of its parts."""
    (x,), body = function.variables, function.expr

    def of(part: m.Matrix, argument: sp.Expr = x) -> m.Matrix:
        return m.Entrywise(sp.Lambda(x, body.xreplace({x: argument})), part)

    if isinstance(matrix, m.MatrixProduct):
        cut = next((k for k, factor in enumerate(matrix.args) if k and factor.shape[0] == 1), 0)
        matrix = Kronecker(m.product(matrix.args[:cut]), m.product(matrix.args[cut:])) if cut else matrix
    is_multiplicative = body in (abs(x), sp.sign(x)) or (
        body.is_Pow and body.base == x and body.exp.is_integer
    )
    match matrix:
        case m.Transposed() | Vectorised() if 1 not in matrix.matrix.shape:
            return type(matrix)(of(matrix.matrix))
        case m.Scaled() if matrix.scalar.is_real and not matrix.scalar.has(m.Functional):
            return of(matrix.matrix, matrix.scalar * x)
        case m.Entrywise() if not matrix.function.has(m.Mapped) and matrix.function(x).is_real:
            return of(matrix.matrix, matrix.function(x))
        case m.MatrixSum() if _is_exponential(function):
            return reduce(Hadamard, map(of, matrix.args))
        case Kronecker() | Hadamard() if is_multiplicative or _is_repeated(matrix):
            return type(matrix)(*(part if is_ones(part) else of(part) for part in matrix.args))
    if matrix.shape[0] == 1 != matrix.shape[1]:
        return of(matrix.T).T
    return None


def entrywise_parts(node: m.Entrywise) -> m.Matrix:
    """With the sums and products in its function as sums and Hadamard products of matrices."""
    (x,), body = node.function.variables, node.function.expr
    matrix: m.Matrix = node.matrix

    def of(part: sp.Expr, argument: m.Matrix = matrix) -> m.Matrix:
        return m.Entrywise(sp.Lambda(x, part), argument)

    if body.has(m.Mapped):
        # A trace in the formula binds the same variable again.
        return node
    body = in_partial_fractions(body, x)
    if not body.has(x):
        return m.scaled(body, ones_column(node.shape[0]) @ ones_column(node.shape[1]).T)
    if body == x:
        return matrix
    if body.is_Add:
        return m.total(list(map(of, body.args)))
    if body.is_Mul:
        return reduce(Hadamard, map(of, body.args))
    if body.is_Pow and body.exp.is_Integer and 1 < abs(body.exp) <= MAX_ENTRYWISE_POWER:
        return reduce(Hadamard, [of(body.base ** sp.sign(body.exp))] * abs(int(body.exp)))
    # The function's variable is real, and SymPy simplifies on that account.
    if not is_real(matrix):
        return of(body)
    if (inner := _on_parts(sp.Lambda(x, body), matrix)) is not None:
        return inner
    if matrix.shape[1] != 1 or matrix.shape[0] == 1:
        return of(body)
    # As a function of a diagonal matrix, it obeys the laws of inverses, powers and exponentials.
    if body.is_Pow and body.exp == -1:
        return DiagonalOf(m.Inverse(AsDiagonal(of(body.base))))
    return DiagonalOf(m.Spectral(sp.Lambda(x, body), AsDiagonal(matrix)))
