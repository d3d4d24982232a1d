"""A limit in which terms of lower order in the size matter, taken in two steps.

The sizes in every factor and variance are first held at a large value 1/t, while the matrices grow. No term
is then of lower order, and the limit is a formula in t. Then t falls to 0.
"""

from collections.abc import Mapping

import sympy as sp

from resolvent.derive.calculus.matrices.limits import Limits
from resolvent.derive.calculus.matrices.scaling import LOG_SCALE
from resolvent.derive.calculus.matrices.vectors import holds_vectors
from resolvent.derive.language import matrices as m
from resolvent.derive.language import records
from resolvent.derive.language.domains import POSITIVE
from resolvent.derive.language.matrix_kinds import Covariance, Deterministic, Independent
from resolvent.derive.language.matrix_operators import Mean
from resolvent.derive.language.matrix_walker import Walker
from resolvent.derive.language.model import Parameter
from resolvent.derive.language.operators import Limit

# No declared name has brackets.
SMALL = Parameter(POSITIVE.symbol("(1/size)"), POSITIVE)
# The operations that need no correction of scale.
_PLAIN = (m.Scaled, m.Transposed, m.Inverse, m.SquareRoot, m.Slope, m.MatrixSum, m.MatrixProduct, m.Stack)


class _AtFixedScale(Walker[sp.Basic]):
    """A formula with the sizes in its scalars held at 1/t times their proportions, where t is SMALL."""

    task = "a limit with terms of lower order"

    def __init__(self, sizes: Mapping[sp.Symbol, sp.Expr], size: m.Size) -> None:
        super().__init__()
        self._sizes = sizes
        # The true scale over the held one, by which each matrix and trace is brought back to the held scale.
        self._excess = SMALL.symbol * size / sizes[size]

    def rule(self, node: sp.Basic) -> sp.Basic:
        match node:
            case m.Size():
                return self._sizes[node] / SMALL.symbol
            case Independent():
                return node.func(*node.args[:3], self(node.variance) / self._excess)
            case Deterministic():
                return node.func(*node.args[:3], *map(self, node.args[3:]))
            case m.Identity() | m.Zero() | Covariance():
                return node
            case m.Entrywise():
                root = sp.sqrt(self._excess)
                return m.Entrywise(self(node.function), self(node.matrix) * root) / root
            case m.Spectral():
                return m.Spectral(self(node.function), self(node.matrix))
            case m.Determinant():
                return sp.exp(self(m.LogDeterminant(node.matrix)))
            case m.Functional():
                return node.func(self(node.matrix)) / self._excess
        if isinstance(node, m.Matrix) and not isinstance(node, _PLAIN):
            return super().rule(node)
        return node.func(*map(self, node.args)) if node.has(m.Size) else node


def in_two_steps(formula: sp.Expr, sizes: Mapping[sp.Symbol, sp.Expr]) -> sp.Expr:
    """The formula's limit of large sizes, written as a limit in the parameter SMALL."""
    if not formula.has(m.Size):
        return formula
    if formula.is_Add or formula.is_Mul:
        # What holds no size stays outside, where it can be searched in closed form.
        moving, rest = sp.sift(formula.args, lambda part: part.has(m.Size), binary=True)
        if rest:
            return formula.func(*rest, in_two_steps(formula.func(*moving), sizes))
    if isinstance(formula, records.SMOOTH) and len(formula.args) == 1:
        inner = in_two_steps(formula.args[0], sizes)
        if not isinstance(inner, Limit):
            return formula.func(inner)
    return Limit(_AtFixedScale(sizes, min(formula.atoms(m.Size), key=str))(formula), SMALL.symbol, 0)


def needs_two_steps(formulas: sp.Tuple, sizes: Mapping[sp.Symbol, sp.Expr]) -> bool:
    """Whether a term of lower order may keep a matrix invertible, or be all that is left of a side.

    A side that grows like the size is left with fluctuations too, unless no random matrix leads it.
    """
    # Nothing bounds the fluctuation of a form in vectors, once terms of lower order matter.
    if holds_vectors(formulas) or formulas.has(m.PseudoInverse, Mean):
        return False
    is_needed = False
    for formula in formulas:
        limits = Limits(sizes, [], [])
        for node in sp.ordered(formula.atoms(m.Determinant)):
            if limits.leading(m.LogDeterminant(node.matrix)).coefficient != 0 or limits.is_random:
                return False
        growth = limits.leading(formula.replace(m.Determinant, lambda _: sp.Dummy()))
        is_cancelled = growth.order == 1 and growth.coefficient == 0 and not limits.is_random
        if growth.coefficient.has(LOG_SCALE) or (growth.order > 0 and not (is_cancelled and limits.dropped)):
            return False
        if limits.jumps and limits.is_random:
            return False
        has_dropped = any(condition.is_shortcut for condition in limits.conditions)
        is_needed |= bool(has_dropped or is_cancelled or formula.has(m.Determinant))
    return is_needed
