"""What the shapes alone require for a matrix to be invertible."""

from collections.abc import Iterator
from itertools import product

import sympy as sp

from resolvent.derive.language import matrices as m
from resolvent.derive.language.matrix_walker import Walker

# A sum with more bounds than this keeps only its shape.
MOST_BOUNDS = 64


class _RankBounds(Walker[set[sp.Expr]]):
    """Sizes that the rank of a matrix cannot exceed."""

    task = "a bound on a rank"

    def rule(self, node: m.Matrix) -> set[sp.Expr]:
        match node:
            case m.Zero():
                return {sp.S.Zero}
            case m.Scaled() | m.Transposed() | m.SquareRoot() | m.PseudoInverse():
                return self(node.matrix)
            case m.MatrixProduct():
                return set(node.shape).union(*map(self, node.args))
            case m.MatrixSum() if sp.prod(len(self(term)) for term in node.args) <= MOST_BOUNDS:
                return {*node.shape, *(sp.Add(*choice) for choice in product(*map(self, node.args)))}
            case m.Named() | m.Identity() | m.Inverse() | m.Mapped() | m.Slope() | m.Stack() | m.MatrixSum():
                return set(node.shape)
        return super().rule(node)


def needed_ranks(formula: sp.Basic) -> Iterator[tuple[m.Matrix, sp.Expr]]:
    """Each matrix under inv or logdet, with each (bound on its rank) - (its order) that may be negative."""
    for node in sp.ordered(formula.atoms(m.Inverse, m.LogDeterminant)):
        order = node.matrix.shape[0]
        for bound in sp.ordered(_RankBounds()(node.matrix)):
            if not (bound - order).is_nonnegative:
                yield node.matrix, bound - order
