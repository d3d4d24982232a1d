"""Expressions with their Kronecker and Hadamard products, vecs and diags contracted as far as they go."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import reduce
from typing import TypeVar

import sympy as sp

from resolvent.derive.calculus.matrices.positivity import has_nonnegative_spectrum
from resolvent.derive.calculus.matrices.tensors import networks as net
from resolvent.derive.calculus.matrices.tensors.diagonals import is_diagonal
from resolvent.derive.calculus.matrices.tensors.factorisation import kronecker_factors
from resolvent.derive.calculus.matrices.tensors.functions import (
    entrywise_parts,
    function_of_kronecker,
    inverse_of_product,
)
from resolvent.derive.calculus.matrices.tensors.networks import Network
from resolvent.derive.calculus.matrices.tensors.rebuilding import summed
from resolvent.derive.language import matrices as m
from resolvent.derive.language.errors import BeyondMethod
from resolvent.derive.language.matrix_operators import Power
from resolvent.derive.language.matrix_walker import Walker
from resolvent.derive.language.tensors import TENSORS, AsDiagonal, DiagonalOf, Hadamard, Kronecker, Vectorised

MAX_TERMS = 600

_Node = TypeVar("_Node", bound=sp.Basic)
_Join = Callable[[Network, Network], Network]
_JOINS: dict[type, _Join] = {
    m.MatrixProduct: net.multiplied,
    Kronecker: net.kronecker,
    Hadamard: net.hadamard,
}
_REARRANGEMENTS: dict[type, Callable[[Network], Network]] = {
    m.Transposed: net.transposed,
    Vectorised: net.vectorised,
    DiagonalOf: net.diagonal_of,
    AsDiagonal: net.as_diagonal,
}


def _joined(join: _Join, sums: Sequence[list[Network]]) -> list[Network]:
    if sp.prod(map(len, sums)) > MAX_TERMS:
        raise BeyondMethod
    return reduce(lambda left, right: [join(a, b) for a in left for b in right], sums)


def _is_identity(matrix: m.Matrix) -> bool:
    return isinstance(matrix, m.Identity)


class Contraction(Walker[list[Network]]):
    """The terms of a matrix. Unless it is `thorough`, sums free of tensors and entrywise maps stay whole."""

    task = "the contraction of indices"

    def __init__(self, thorough: bool) -> None:
        super().__init__()
        self.thorough = thorough
        self._opened = (*TENSORS, m.Entrywise) if thorough else TENSORS
        self._written: dict[sp.Basic, sp.Basic] = {}

    def written(self, node: sp.Basic) -> sp.Basic:
        """The node contracted. Where its networks have no expression, its parts are contracted."""
        if not node.has(*self._opened):
            return node
        if node not in self._written:
            try:
                self._written[node] = self._whole(node)
            except BeyondMethod:
                self._written[node] = self._by_parts(node)
        return self._written[node]

    def _by_parts(self, node: sp.Basic) -> sp.Basic:
        if isinstance(node, m.Named) or not node.has(*self._opened):
            return node
        if isinstance(node, m.MatrixProduct):
            return m.product(self._by_runs(node.args))
        parts = [self.written(part) for part in node.args]
        match node:
            case m.Scaled():
                return m.scaled(*parts)
            case m.MatrixSum():
                return m.total(parts)
        return node.func(*parts)

    def _by_runs(self, factors: Sequence[m.Matrix]) -> list[m.Matrix]:
        """The factors of a product, with each run of neighbours contracted while it has an expression."""
        runs = [self.written(factors[0])]
        for factor in factors[1:]:
            try:
                runs[-1] = self._whole(runs[-1] @ factor)
            except BeyondMethod:
                runs.append(self.written(factor))
        return runs

    def _whole(self, node: sp.Basic) -> sp.Basic:
        match node:
            case m.Matrix():
                return summed(self(node), node.shape)
            case m.Trace():
                total = summed([net.trace(term) for term in self(node.matrix)], (sp.S.One, sp.S.One))
                return total.scalar if isinstance(total, m.Scaled) else sp.S(int(_is_identity(total)))
            case m.Determinant() if pair := kronecker_factors(self(node.matrix), square=True):
                return sp.Mul(*(self._determinant(p, q.shape[0]) for p, q in (pair, pair[::-1])))
            case m.LogDeterminant() if pair := kronecker_factors(self(node.matrix), square=True):
                # log(a·b) = log a + log b once one of them is positive.
                if any(map(has_nonnegative_spectrum, pair)):
                    kept = ((p, q) for p, q in (pair, pair[::-1]) if not _is_identity(p))
                    return sp.Add(*(q.shape[0] * self.written(m.LogDeterminant(p)) for p, q in kept))
        return self._by_parts(node)

    def _determinant(self, matrix: m.Matrix, power: sp.Expr) -> sp.Expr:
        """A whole power of it, as a product of powers."""
        scalar, bare = m.unscaled(matrix)
        factors = m.factors(bare) if all(f.shape == bare.shape for f in m.factors(bare)) else [bare]
        kept = (self.written(m.Determinant(factor)) for factor in factors if not _is_identity(factor))
        whole = scalar ** matrix.shape[0] * sp.Mul(*kept)
        return sp.Mul(*(factor**power for factor in sp.Mul.make_args(whole)))

    def rule(self, node: m.Matrix) -> list[Network]:
        if self.thorough and isinstance(node, DiagonalOf) and isinstance(node.matrix, m.Entrywise):
            return self(m.Entrywise(node.matrix.function, DiagonalOf(node.matrix.matrix)))
        if join := _JOINS.get(type(node)):
            return _joined(join, [self(part) for part in node.args])
        if rearranged := _REARRANGEMENTS.get(type(node)):
            return [rearranged(term) for term in self(node.matrix)]
        match node:
            case m.Identity():
                return [net.identity(node.shape[0])]
            case m.Zero():
                return []
            case m.Scaled():
                return [term.scaled(self.written(node.scalar)) for term in self(node.matrix)]
            case m.MatrixSum() if self.thorough or node.has(*TENSORS):
                return [term for part in node.args for term in self(part)]
            case m.Entrywise() if self.thorough:
                inside = m.Entrywise(node.function, self.written(node.matrix))
                if (parts := entrywise_parts(inside)) != inside:
                    return self(parts)
            case m.Inverse() | m.PseudoInverse() | m.SquareRoot() | m.Spectral() | Power():
                with suppress(BeyondMethod):
                    if (apart := self._apart(node)) is not None:
                        return self(apart)
        # Any other matrix is one edge, whatever it holds.
        whole = self._by_parts(node)
        edge = net.single(whole)
        return [net.as_diagonal(net.diagonal_of(edge)) if is_diagonal(whole) else edge]

    def _apart(self, node: m.Unary) -> m.Matrix | None:
        """A function of a matrix, in that function of the matrix's factors."""
        inside = self.written(node.matrix)
        if isinstance(node, m.Inverse) and (inverse := inverse_of_product(inside)) is not None:
            return inverse
        return function_of_kronecker(node, self(node.matrix)) if node.matrix.has(*TENSORS) else None


def networks(matrix: m.Matrix) -> list[Network]:
    """The terms of a matrix, with every sum multiplied out. Raises BeyondMethod past MAX_TERMS terms.

    A scalar factor, with any traces in it, is contracted and stays in the coefficient.
    """
    return [term.fresh() for term in Contraction(thorough=True)(matrix)]


def contracted(expression: _Node, thorough: bool = False) -> _Node:
    """An equal scalar, matrix or Tuple, with kron and vec gone wherever they can be contracted.

    So tr(kron(A, B)) is tr(A)*tr(B). The result is defined wherever the expression is. If `thorough`, all
    sums under these operations are multiplied out and entrywise maps are taken apart, as a proof needs.
    """
    result: _Node = Contraction(thorough).written(expression)
    return result
