"""Operations that rearrange the entries of matrices. They have exact values, and no limit of large sizes."""

from collections.abc import Sequence

import sympy as sp

from resolvent.derive.language import matrices as m
from resolvent.derive.language.printing import operator_name


class _SizedIdentity(m.Identity):
    def printed(self, show: m.Notation) -> str:
        name, size = super().printed(show), show(self.shape[0])
        return f"{name}_{{{size}}}" if show.is_latex else f"{name}({size})"


def with_size(matrix: m.Matrix) -> m.Matrix:
    """For printing: with I(n) for I, unless another matrix beside it tells the size."""

    def is_bare(part: m.Matrix) -> bool:
        if isinstance(part, m.MatrixSum | m.MatrixProduct):
            return all(map(is_bare, part.args))
        if isinstance(part, m.Unary) and not isinstance(part, Rearranged):
            return is_bare(part.matrix)
        return isinstance(part, m.Identity)

    size = matrix.shape[0]
    return matrix.xreplace({m.Identity(size): _SizedIdentity(size)}) if is_bare(matrix) else matrix


class Binary(m.Matrix):
    """(left, right). It prints as a call of its `label`, or in LaTeX with its `sign` between."""

    keeps_real = True
    sign = ""
    left, right = m.argument(0), m.argument(1)

    def printed(self, show: m.Notation) -> str:
        parts = list(map(with_size, self.args))
        if not show.is_latex:
            return f"{self.label}({', '.join(map(show, parts))})"
        left, right = (show(part, m.MatrixSum, m.MatrixProduct, m.Scaled) for part in parts)
        return rf"\left({left} {self.sign} {right}\right)"


class Kronecker(Binary):
    """Block (i, j) is entry (i, j) of the left matrix times the right one."""

    label, sign = "kron", r"\otimes"

    @property
    def shape(self) -> m.Shape:
        (a, b), (c, d) = self.left.shape, self.right.shape
        return sp.expand(a * c), sp.expand(b * d)


class Hadamard(Binary):
    """The product entry by entry."""

    label, sign = "hadamard", r"\odot"

    @property
    def shape(self) -> m.Shape:
        shape: m.Shape = self.left.shape
        return shape


class Rearranged(m.Unary):
    """(matrix). It prints as a call of its `label`."""

    keeps_real = True

    def printed(self, show: m.Notation) -> str:
        inside = show(with_size(self.matrix))
        if show.is_latex:
            return rf"{operator_name(self.label)}\left({inside}\right)"
        return f"{self.label}({inside})"


class Vectorised(Rearranged):
    """The columns, one below the other."""

    label = "vec"

    @property
    def shape(self) -> m.Shape:
        return sp.expand(sp.Mul(*self.matrix.shape)), sp.S.One


class DiagonalOf(Rearranged):
    """The diagonal of a square matrix, as a column."""

    label = "diag"

    @property
    def shape(self) -> m.Shape:
        return self.matrix.shape[0], sp.S.One


class AsDiagonal(Rearranged):
    """The diagonal matrix that has the entries of a column."""

    label = "diag"

    @property
    def shape(self) -> m.Shape:
        return self.matrix.shape[0], self.matrix.shape[0]


TENSORS = (Kronecker, Hadamard, Vectorised, DiagonalOf, AsDiagonal)


def hadamard(matrices: Sequence[m.Matrix]) -> m.Matrix:
    return Hadamard(*m.same_shape(matrices, "take the Hadamard product of"))


def diag(matrix: m.Matrix) -> m.Matrix:
    """A diagonal matrix of a column or a row, and a column of a square matrix."""
    if 1 in matrix.shape:
        return AsDiagonal(matrix if matrix.shape[1] == 1 else matrix.T)
    return DiagonalOf(m.square(matrix, "diag", "a vector or a square matrix"))
