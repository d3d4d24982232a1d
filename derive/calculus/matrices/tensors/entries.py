"""Matrices as the formulas for one of their entries."""

from typing import Any

import sympy as sp
from sympy.core.symbol import Str
from sympy.functions.elementary.hyperbolic import HyperbolicFunction
from sympy.functions.elementary.trigonometric import TrigonometricFunction

from resolvent.derive.calculus.matrices.products import value_at
from resolvent.derive.calculus.matrices.tensors.contraction import networks
from resolvent.derive.calculus.matrices.tensors.diagonals import is_ones
from resolvent.derive.calculus.matrices.tensors.networks import Edge, Group, Index, trace
from resolvent.derive.language import matrices as m
from resolvent.derive.language.errors import BeyondMethod
from resolvent.derive.language.matrix_operators import Power
from resolvent.derive.language.steps import equal
from resolvent.derive.language.tensors import TENSORS, Hadamard

_NAMES = "ijklabcefghpqrst"
MAX_OPERATIONS = 60


class _Entry(sp.Expr):
    """(matrix, its indices as text)"""

    is_commutative = True

    def printed(self, show: m.Notation) -> str:
        matrix = show(self.args[0], m.MatrixSum, m.MatrixProduct, m.Scaled)
        return f"{{{matrix}}}_{{{self.args[1].name}}}" if show.is_latex else f"{matrix}[{self.args[1].name}]"

    def _sympystr(self, printer: Any) -> str:
        return self.printed(m.Notation(printer, is_latex=False))

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        text = self.printed(m.Notation(printer, is_latex=True))
        return text if exp is None else f"{text}^{{{exp}}}"


def in_indices(side: sp.Basic, statement: sp.Basic) -> sp.Eq | None:
    """An entry of a matrix, or a trace, as one product of entries. None if it is not one."""
    matrix = side.matrix if isinstance(side, m.Trace) else side
    if not isinstance(matrix, m.Matrix) or matrix.has(m.Mapped, m.Functional):
        return None
    if any(part.has(*TENSORS) for part in matrix.atoms(m.Inverse, m.PseudoInverse, m.SquareRoot, Power)):
        return None
    try:
        terms = networks(matrix)
    except BeyondMethod:
        return None
    if len(terms) != 1:
        return None
    network = terms[0] if side is matrix else trace(terms[0])
    taken = {part.name for part in statement.atoms(sp.Symbol, m.Named)}
    edges, sides = list(network.edges), []
    for index in network.rows + network.columns:
        # An index that stands twice on the left is two indices and an entry of I.
        sides.append(Index(index.size) if index in sides else index)
        if sides[-1] is not index:
            edges.append(Edge(m.Identity(index.size), (index,), (sides[-1],)))
    met = dict.fromkeys([*sides, *(index for edge in edges for index in edge.indices)])
    names = dict(zip(met, (name for name in _NAMES if name not in taken), strict=False))
    if len(names) < len(met):
        return None

    def entry(of: m.Matrix, *groups: Group) -> sp.Expr:
        written = ", ".join("".join(names[index] for index in group) for group in groups if group)
        return _Entry(of, Str(written)) if written else m.Trace(of)

    sizes = (index.size for index in network.indices if index not in met)
    product = sp.Mul(network.coefficient, *sizes, *(entry(*edge) for edge in edges))
    cut = len(network.rows)
    return equal(entry(matrix, tuple(sides[:cut]), tuple(sides[cut:])), product)


def _entry_of(matrix: m.Matrix) -> sp.Expr:
    """Through the operations that act on each entry alone."""
    match matrix:
        case m.Zero():
            return sp.S.Zero
        case m.MatrixSum():
            return sp.Add(*map(_entry_of, matrix.args))
        case Hadamard():
            return sp.Mul(*map(_entry_of, matrix.args))
        case m.Scaled():
            return matrix.scalar * _entry_of(matrix.matrix)
        case m.Entrywise():
            return value_at(matrix.function, _entry_of(matrix.matrix))
    return sp.S.One if is_ones(matrix) else _Entry(matrix, Str("i" if 1 in matrix.shape else "i, j"))


def entry_by_entry(lhs: sp.Basic, rhs: sp.Basic) -> sp.Eq | None:
    """The identity between numbers that makes two matrices equal, if there is one that cancels."""
    if not isinstance(lhs, m.Matrix) or any(
        f.function.has(m.Mapped) for f in sp.Tuple(lhs, rhs).atoms(m.Mapped)
    ):
        return None
    left, right = _entry_of(lhs), _entry_of(rhs)
    difference = left - right
    difference = difference.xreplace({part: sp.Dummy() for part in difference.atoms(_Entry, m.Functional)})
    powers = [power.exp for power in difference.atoms(sp.Pow) if power.exp.is_Rational]
    if sp.count_ops(difference) + sum(abs(k) for k in powers) > MAX_OPERATIONS:
        return None
    plain = difference.rewrite([TrigonometricFunction, HyperbolicFunction], sp.exp)
    return equal(left, right) if sp.expand(sp.numer(sp.together(plain))) == 0 else None
