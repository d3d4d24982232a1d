"""What the shapes alone require for a matrix to be invertible."""

from collections.abc import Iterator, Sequence
from itertools import product

import sympy as sp

from resolvent.derive.calculus.matrices.positivity import is_semidefinite, with_signs
from resolvent.derive.language import matrices as m
from resolvent.derive.language.matrix_operators import Derivative, MatrixSeries, Mean, Power
from resolvent.derive.language.matrix_walker import Walker
from resolvent.derive.language.tensors import TENSORS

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
            case _ if isinstance(node, (*TENSORS, Power, MatrixSeries, Derivative, Mean)):
                return set(node.shape)
        return super().rule(node)


def needed_ranks(formula: sp.Basic) -> Iterator[tuple[m.Matrix, sp.Expr]]:
    """Each matrix under inv or logdet, with each (bound on its rank) - (its order) that may be negative."""
    for node in sp.ordered(formula.atoms(m.Inverse, m.LogDeterminant)):
        order = node.matrix.shape[0]
        for bound in sp.ordered(_RankBounds()(node.matrix)):
            if not (bound - order).is_nonnegative:
                yield node.matrix, bound - order


def needed_sizes(formula: sp.Basic, given: Sequence[sp.Rel]) -> list[sp.Rel]:
    """The conditions on the sizes without which it has no value, less those that one of `given` implies."""
    known = [c for c in given if not c.has(m.Matrix)]
    margins = [c.gts - c.lts for c in known if c.rel_op[0] in "<>"]
    margins += [sign * (c.lhs - c.rhs) for c in known if c.rel_op == "==" for sign in (1, -1)]
    excesses = list(dict.fromkeys(excess for _, excess in needed_ranks(formula)))
    found = []
    for excess in excesses:
        others = (*margins, *(x for x in excesses if x != excess))
        if not any((excess - other).is_nonnegative for other in others):
            relation = sp.Eq if excess.is_nonpositive else sp.Ge
            found.append(relation(excess, 0, evaluate=False))
    return found


def vanishing_factors(formula: sp.Basic) -> list[sp.Expr]:
    """The formulas that multiply a matrix under pinv, and may be 0."""
    inside = sp.Tuple(*formula.atoms(m.PseudoInverse))
    factors = (x.as_base_exp()[0] for node in inside.atoms(m.Scaled) for x in sp.Mul.make_args(node.scalar))
    return list(sp.ordered({x for x in factors if x.args and with_signs(x).is_zero is not False}))


def hidden_drops(formula: sp.Basic) -> list[sp.Basic]:
    """What may lower a rank under pinv at values that no draw of simple matrices and scalars meets."""
    sums = sp.Tuple(*formula.atoms(m.PseudoInverse)).atoms(m.MatrixSum)
    shifted = (x for x in sums if any(abs(m.unscaled(term)[0]) != 1 for term in x.args))
    return [*vanishing_factors(formula), *(x for x in sp.ordered(shifted) if not is_semidefinite(x))]
