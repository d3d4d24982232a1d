"""The products with vec(I) that stand for a partial trace or an undone vec, as reshapes."""

from collections.abc import Sequence

import sympy as sp

from resolvent.derive.backends.matrices.products import Printer, axes
from resolvent.derive.backends.matrices.terms import Term, term
from resolvent.derive.calculus.matrices import building as b
from resolvent.derive.language import matrices as m
from resolvent.derive.language.tensors import Kronecker, Vectorised


def _pairing(factor: m.Matrix) -> tuple[int, sp.Expr, sp.Expr] | None:
    """Of kron(I(n), vec(I(d)).T) or kron(vec(I(d)).T, I(n)): the side of the vec, n and d."""
    for side, part in enumerate(factor.args if isinstance(factor, Kronecker) else ()):
        column, other = b.transposed(part), factor.args[1 - side]
        if isinstance(column, Vectorised) and all(isinstance(x, m.Identity) for x in (column.matrix, other)):
            return side, other.shape[0], column.matrix.shape[0]
    return None


def _beside_identity(factor: m.Matrix, side: int, size: sp.Expr) -> m.Matrix | None:
    """W, if the factor is the Kronecker product of W with I(size) on this side."""
    found = []
    for c, part in map(m.unscaled, m.terms(factor)):
        if not (isinstance(part, Kronecker) and part.args[side] == m.Identity(size)):
            return None
        found.append(m.scaled(c, part.args[1 - side]))
    return m.total(found)


def _folded(column: m.Matrix, side: int, size: sp.Expr, code: Printer) -> Term:
    """With the index that is summed over, of this size, as the second axis."""
    value = term("{0}.reshape(-1, {1})" if side else "{0}.reshape({1}, -1)", code(column), code(size))
    return value if side else term("{0}.T", value)


def reshaped(factors: Sequence[m.Matrix], code: Printer) -> tuple[int, Term] | None:
    """How many of the first factors are such a product, and its value."""
    if len(factors) < 2 or not (left := _pairing(factors[0])):
        return None
    side, rows, size = left
    if (inside := _beside_identity(factors[1], side, size)) is None or rows == 1:
        return None
    if inside.shape[1] == 1:
        return 2, _folded(inside, side, size, code)
    if len(factors) < 3 or not isinstance(factors[2], Kronecker):
        return None
    right = _pairing(Kronecker(*map(b.transposed, factors[2].args)))
    if not right or (right[0], right[2]) != (side, size) or axes((rows, right[1])) < 2:
        return None
    if columns := b.outer(inside):
        u, v = (_folded(x, side, size, code) for x in columns)
        return 3, term("{0} @ {1}", u, term("{0}.T", v))
    sides = (rows, size, right[1], size) if side else (size, rows, size, right[1])
    blocks = term("{0}.reshape({1}, {2}, {3}, {4})", code(inside), *map(code, sides))
    return 3, term(f"np.trace({{0}}, axis1={side}, axis2={side + 2})", blocks)
