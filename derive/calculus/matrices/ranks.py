"""What the shapes alone require for a matrix to be invertible."""

from collections.abc import Iterator
from itertools import product

import sympy as sp

from resolvent.derive.language import matrices as m

# A sum with more bounds than this keeps only its shape.
MOST_BOUNDS = 64


def rank_bounds(matrix: m.Matrix) -> set[sp.Expr]:
    bounds = set(matrix.shape)
    if isinstance(matrix, m.Zero):
        return {sp.S.Zero}
    if isinstance(matrix, m.Scaled | m.Transposed | m.SquareRoot):
        return rank_bounds(matrix.matrix)
    if isinstance(matrix, m.MatrixProduct):
        return bounds.union(*map(rank_bounds, matrix.args))
    if isinstance(matrix, m.MatrixSum):
        terms = list(map(rank_bounds, matrix.args))
        if sp.prod(map(len, terms)) <= MOST_BOUNDS:
            bounds |= {sp.Add(*choice) for choice in product(*terms)}
    return bounds


def needed_ranks(formula: sp.Basic) -> Iterator[tuple[m.Matrix, sp.Expr]]:
    """Each matrix that is inverted or has its logdet taken, with each excess that must not be negative."""
    for node in sp.ordered(formula.atoms(m.Inverse, m.LogDeterminant)):
        order = node.matrix.shape[0]
        for bound in sp.ordered(rank_bounds(node.matrix)):
            if not (bound - order).is_nonnegative:
                yield node.matrix, bound - order
