"""Signs that follow from the form of an expression. False means not known."""

import sympy as sp

from resolvent.derive.calculus.matrices.letters import is_symmetric
from resolvent.derive.language import matrices as m


def _is_real(node: m.Matrix) -> bool:
    scalars = [part.scalar for part in node.atoms(m.Scaled)]
    scalars += [value for part in node.atoms(m.Diagonal) for value in part.values]
    scalars += [value for part in node.atoms(m.Blocks) for row in part.rows for value in row]
    scalars += [part.function.expr for part in node.atoms(m.Entrywise)]
    roots = all(_is_semidefinite(root.matrix) for root in node.atoms(m.SquareRoot))
    return roots and all(scalar.is_real and not scalar.has(m.Functional) for scalar in scalars)


def _are_transposes(a: m.Matrix, b: m.Matrix) -> bool:
    return bool(a == b.T or b == a.T or (a == b and (is_symmetric(a) or _is_semidefinite(a))))


def _is_semidefinite(node: m.Matrix) -> bool:
    match node:
        case m.Identity() | m.Zero():
            return True
        case m.Diagonal():
            return all(map(is_nonnegative, node.values))
        case m.Scaled():
            return is_nonnegative(node.scalar) and _is_semidefinite(node.matrix)
        case m.Inverse() | m.Transposed() | m.SquareRoot():
            return _is_semidefinite(node.matrix)
        case m.MatrixSum():
            return all(map(_is_semidefinite, node.args))
        case m.MatrixProduct():
            if scalars := [factor.scalar for factor in node.args if isinstance(factor, m.Scaled)]:
                bare = [factor.matrix if isinstance(factor, m.Scaled) else factor for factor in node.args]
                return is_nonnegative(sp.Mul(*scalars)) and _is_semidefinite(m.product(bare))
            first, *middle, last = node.args
            inside = not middle or _is_semidefinite(m.product(middle))
            return inside and _is_real(first) and _are_transposes(first, last)
    return False


def has_nonnegative_spectrum(node: m.Matrix) -> bool:
    """True of a semidefinite matrix, and of a product of two."""
    pair = isinstance(node, m.MatrixProduct) and len(node.args) == 2 and all(map(_is_semidefinite, node.args))
    return pair or _is_semidefinite(node)


def is_nonnegative(scalar: sp.Expr) -> bool:
    symbols = {
        node: sp.Dummy(nonnegative=True)
        if not isinstance(node, m.LogDeterminant) and has_nonnegative_spectrum(node.matrix)
        else sp.Dummy()
        for node in scalar.atoms(m.Functional)
    }
    return bool(scalar.xreplace(symbols).is_nonnegative)
