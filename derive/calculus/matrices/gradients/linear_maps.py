"""The matrix of a linear map, from a formula for its value. A Jacobian is that of a differential."""

import sympy as sp

from resolvent.derive.calculus.matrices import building as b
from resolvent.derive.calculus.matrices.gradients.backward import Backward, unvec
from resolvent.derive.language import matrices as m
from resolvent.derive.language import tensors, work
from resolvent.derive.language.matrix_operators import MatrixSeries, Mean, mean

_STEP_WORK = 2e-4
_TASK = "a Jacobian"


def _turned_inside(node: m.Matrix) -> m.Matrix:
    """The transpose, with the transposition moved one operation inward."""
    match node:
        case m.Transposed():
            inside: m.Matrix = node.matrix
            return inside
        case m.Scaled():
            return m.Scaled(node.scalar, node.matrix.T)
        case m.MatrixProduct():
            return m.MatrixProduct(*(factor.T for factor in node.args[::-1]))
        case m.MatrixSum() | tensors.Hadamard() | tensors.Kronecker():
            return type(node)(*(part.T for part in node.args))
        case tensors.AsDiagonal():
            return node
        case m.Stack():
            return m.Stack(*(sp.Tuple(*(x.T for x in row)) for row in zip(*node.args, strict=True)))
        case MatrixSeries():
            return MatrixSeries(node.term.T, *node.args[1:])
        case Mean():
            return node if node.is_scalar else Mean(node.body.T, node.variables)
    raise m.no_rule(node, _TASK)


class LinearMap:
    """Of formulas that are linear in one column."""

    def __init__(self, column: m.Named) -> None:
        self.column = column

    def __call__(self, node: m.Matrix, right: m.Matrix = b.ONE) -> m.Matrix:
        """The J for which node @ right is J @ column."""
        shape = node.shape[0], self.column.shape[0]
        if not node.has(self.column):
            return m.Zero(*shape)
        work.spend(_STEP_WORK)
        if node.shape[1] == 1 and right != b.ONE:
            return b.scale(b.trace(right), self(node))
        if node == self.column:
            return m.Identity(shape[0])
        if node.shape[0] == 1:
            return b.transposed(Backward(self.column).pulled(node, b.transposed(right)))
        match node:
            case m.Scaled() if node.scalar.has(self.column):
                return b.times(node.matrix, right, b.transposed(Backward(self.column).scalar(node.scalar)))
            case m.Scaled():
                return b.scale(node.scalar, self(node.matrix, right))
            case m.Transposed():
                return self(_turned_inside(node.matrix), right)
            case m.MatrixSum():
                return b.plus((self(term, right) for term in node.args), shape)
            case m.MatrixProduct():
                i = self._place(node)
                return b.times(*node.args[:i], self(node.args[i], b.times(*node.args[i + 1 :], right)))
            case m.Stack():
                parts = [
                    b.times(b.transposed(b.block_column(node.widths, j)), right)
                    for j in range(len(node.widths))
                ]
                rows = (b.plus(map(self, row, parts), (row[0].shape[0], shape[1])) for row in node.args)
                return m.Stack(*map(sp.Tuple, rows))
            case tensors.AsDiagonal():
                return b.times(b.as_diagonal(right), self(node.matrix))
            case MatrixSeries() if not right.has(node.variable):
                return MatrixSeries(self(node.term, right), *node.args[1:])
            case Mean() if not right.has(*node.variables):
                inside: m.Matrix = mean(self(node.body, right), node.variables)
                return inside
            case tensors.Hadamard() | tensors.Kronecker() if node.args[self._place(node)].shape[1] == 1:
                return self._beside_a_column(node, right)
            case tensors.Kronecker():
                inside = unvec(right, (node.right.shape[1], node.left.shape[1]))
                return self(tensors.Vectorised(node.right @ inside @ node.left.T))
            case tensors.Hadamard() | tensors.DiagonalOf() | tensors.Vectorised():
                return b.plus(self._rearranged(node, right), shape)
        raise m.no_rule(node, _TASK)

    def _place(self, node: m.Matrix) -> int:
        return next(i for i, part in enumerate(node.args) if part.has(self.column))

    def _beside_a_column(self, node: tensors.Binary, right: m.Matrix) -> m.Matrix:
        i = self._place(node)
        inner, other = self(node.args[i]), b.times(node.args[1 - i], right)
        if isinstance(node, tensors.Hadamard):
            return b.times(b.as_diagonal(other), inner)
        return b.kron(other, inner) if i else b.kron(inner, other)

    def _sandwiches(self, node: m.Matrix) -> list[tuple[m.Matrix, m.Matrix, m.Matrix]]:
        """The matrix as a sum of A @ diag(u) @ B, where only the column u moves."""
        rows, columns = node.shape
        if not node.has(self.column):
            return []
        if columns == 1:
            return [(m.Identity(rows), node, b.ones(rows))]
        if rows == 1:
            return [(b.transposed(b.ones(columns)), node.T, m.Identity(columns))]
        match node:
            case tensors.AsDiagonal():
                return [(m.Identity(rows), node.matrix, m.Identity(rows))]
            case m.Transposed():
                return [(b.transposed(z), u, b.transposed(a)) for a, u, z in self._sandwiches(node.matrix)]
            case m.MatrixSum():
                return [found for term in node.args for found in self._sandwiches(term)]
            case m.Scaled() if not node.scalar.has(self.column):
                return [(b.scale(node.scalar, a), u, z) for a, u, z in self._sandwiches(node.matrix)]
            case m.Scaled():
                return [(node.matrix, m.Scaled(node.scalar, b.ones(columns)), m.Identity(columns))]
            case tensors.Hadamard():
                i = self._place(node)
                return [_times_entries(node.args[1 - i], *found) for found in self._sandwiches(node.args[i])]
            case m.MatrixProduct():
                i = self._place(node)
                before, after = node.args[:i], node.args[i + 1 :]
                return [
                    (b.times(*before, a), u, b.times(z, *after)) for a, u, z in self._sandwiches(node.args[i])
                ]
        raise m.no_rule(node, _TASK)

    def _rearranged(self, node: m.Matrix, right: m.Matrix) -> list[m.Matrix]:
        i, found = self._place(node), []
        if isinstance(node, tensors.Vectorised | tensors.DiagonalOf) and 1 in node.matrix.shape:
            return [self(node.matrix if node.matrix.shape[1] == 1 else node.matrix.T)]
        for a, u, z in self._sandwiches(node.args[i]):
            turned = b.transposed(z)
            if isinstance(node, tensors.DiagonalOf):
                front = b.hadamard(a, turned)
            elif isinstance(node, tensors.Hadamard):
                front = b.hadamard(a, b.times(node.args[1 - i], b.as_diagonal(right), turned))
            else:
                front = _column_by_column(turned, a)
            found.append(b.times(front, self(u)))
        return found


def _times_entries(
    other: m.Matrix, a: m.Matrix, u: m.Matrix, z: m.Matrix
) -> tuple[m.Matrix, m.Matrix, m.Matrix]:
    """hadamard(other, a @ diag(u) @ z) in that same form, where a or z has rank one."""
    if columns := b.outer(z):
        moved = b.times(a, b.hadamard(columns[0], u))
        return m.Identity(a.shape[0]), moved, b.times(other, b.as_diagonal(columns[1]))
    if columns := b.outer(a):
        moved = b.times(b.transposed(z), b.hadamard(columns[1], u))
        return b.times(b.as_diagonal(columns[0]), other), moved, m.Identity(z.shape[1])
    raise m.no_rule(tensors.Hadamard(other, other), _TASK)


def _column_by_column(left: m.Matrix, right: m.Matrix) -> m.Matrix:
    """Each column is the Kronecker product of the two columns in that place."""
    level = b.ones(left.shape[1])
    for side, matrix in enumerate((left, right)):
        columns = b.outer(matrix)
        if columns and columns[1] == level:
            return b.kron(left, columns[0]) if side else b.kron(columns[0], right)
    return b.hadamard(b.kron(left, b.ones(right.shape[0])), b.kron(b.ones(left.shape[0]), right))
