"""Matrices with symbolic shapes. Building an expression checks its shapes and simplifies nothing."""

from collections.abc import Sequence
from typing import Any, Self

import sympy as sp
from sympy.core.symbol import Str

from resolvent.derive.language import records
from resolvent.derive.language.errors import InputError

Shape = tuple[sp.Expr, sp.Expr]


class Size(sp.Symbol):
    """A dimension. In a limit, all sizes grow together in the proportions of `Model.sizes`."""

    def __new__(cls, name: str, **_: Any) -> "Size":
        size: Size = super().__new__(cls, name, integer=True, positive=True)
        return size


# The size of an identity that has not met another matrix yet.
ANY = Size("?")


class Matrix(sp.Basic):
    """Use the operators and the functions of this module, which check shapes, to combine matrices."""

    # So that SymPy's scalars leave `scalar * matrix` to __rmul__.
    _op_priority = 20.0

    def __new__(cls, *arguments: Any) -> Self:
        matrix: Self = super().__new__(cls, *(Str(a) if isinstance(a, str) else sp.S(a) for a in arguments))
        return matrix

    @property
    def shape(self) -> Shape:
        raise NotImplementedError

    @property
    def T(self) -> "Matrix":
        return Transposed(self)

    def __matmul__(self, other: "Matrix") -> "Matrix":
        return product([self, other])

    def __add__(self, other: "Matrix") -> "Matrix":
        return total([self, other])

    def __sub__(self, other: "Matrix") -> "Matrix":
        return total([self, -other])

    def __mul__(self, scalar: sp.Expr) -> "Matrix":
        return scaled(sp.S(scalar), self)

    __rmul__ = __mul__

    def __truediv__(self, scalar: sp.Expr) -> "Matrix":
        return scaled(1 / sp.S(scalar), self)

    def __neg__(self) -> "Matrix":
        return scaled(sp.S.NegativeOne, self)

    def _sympystr(self, printer: Any) -> str:
        from resolvent.derive.language.matrix_notation import written

        return written(self, printer, latex=False)

    def _latex(self, printer: Any) -> str:
        from resolvent.derive.language.matrix_notation import written

        return written(self, printer, latex=True)


def _argument(index: int) -> Any:
    return property(lambda self: self.args[index])


class Named(Matrix):
    """(name, rows, columns, ...). One name is one matrix, and different random ones are independent."""

    @property
    def name(self) -> str:
        return str(self.args[0].name)

    @property
    def shape(self) -> Shape:
        return self.args[1], self.args[2]


class Arbitrary(Named):
    """(name, rows, columns): any real matrix."""


class Gaussian(Named):
    """(name, rows, columns, variance): independent centred normal entries."""

    variance = _argument(3)


class Wigner(Named):
    """(name, n, n, variance): real symmetric, with that variance off the diagonal and twice it on it."""

    variance = _argument(3)


class Diagonal(Named):
    """(name, n, n, values, weights): the values share the diagonal in order, by weights that sum to 1."""

    values = _argument(3)
    weights = _argument(4)


class Blocks(Named):
    """(name, n, n, rows): a square Tuple of Tuples, whose entries stand for equal identity blocks."""

    rows = _argument(3)


class Identity(Matrix):
    """(n)"""

    @property
    def shape(self) -> Shape:
        return self.args[0], self.args[0]


class Zero(Matrix):
    """(rows, columns)"""

    @property
    def shape(self) -> Shape:
        return self.args[0], self.args[1]


class Unary(Matrix):
    """An operation on its last argument."""

    matrix = _argument(-1)

    @property
    def shape(self) -> Shape:
        shape: Shape = self.matrix.shape
        return shape


class Scaled(Unary):
    """(scalar, matrix). The scalar may hold sizes and traces."""

    scalar = _argument(0)


class Transposed(Unary):
    """(matrix), with no conjugation."""

    @property
    def shape(self) -> Shape:
        return self.matrix.shape[1], self.matrix.shape[0]


class Inverse(Unary):
    """(matrix)"""


class SquareRoot(Unary):
    """(matrix): the principal root of a deterministic matrix."""


class Entrywise(Unary):
    """(function, matrix), the function being a Lambda."""

    function = _argument(0)


class Slope(Unary):
    """(symbol, matrix): the derivative in a scalar."""

    symbol = _argument(0)


class MatrixSum(Matrix):
    """(terms...)"""

    @property
    def shape(self) -> Shape:
        shape: Shape = self.args[0].shape
        return shape


class MatrixProduct(Matrix):
    """(factors...)"""

    @property
    def shape(self) -> Shape:
        return self.args[0].shape[0], self.args[-1].shape[1]


class Stack(Matrix):
    """(rows...), each a Tuple of blocks."""

    @property
    def heights(self) -> list[sp.Expr]:
        return [row[0].shape[0] for row in self.args]

    @property
    def widths(self) -> list[sp.Expr]:
        return [block.shape[1] for block in self.args[0]]

    @property
    def shape(self) -> Shape:
        return sp.Add(*self.heights), sp.Add(*self.widths)


class Functional(sp.Expr):
    """A scalar made from one square matrix."""

    is_commutative = True
    matrix = _argument(0)
    label = ""

    def _eval_is_real(self) -> bool | None:
        if self.has(sp.I, SquareRoot, LogDeterminant) or not all(s.is_real for s in self.free_symbols):
            return None
        # A root or a logarithm of a real number need not be real.
        roots = (power.base for power in self.atoms(sp.Pow) if not power.exp.is_integer)
        cut = self.atoms(*records.PARTLY_REAL)
        return True if all(base.is_nonnegative for base in roots) and all(f.is_real for f in cut) else None

    def _sympystr(self, printer: Any) -> str:
        return f"{self.label}({printer._print(self.matrix)})"

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        text = rf"\operatorname{{{self.label}}}\left({printer._print(self.matrix)}\right)"
        return text if exp is None else f"{text}^{{{exp}}}"


class Trace(Functional):
    """The trace, not normalised. A 1 × 1 matrix used as a scalar is its trace."""

    label = "tr"


class Determinant(Functional):
    label = "det"


class LogDeterminant(Functional):
    """The sum of the principal logarithms of the eigenvalues."""

    label = "logdet"


def described(matrix: Matrix) -> str:
    text = sp.sstr(matrix)
    text = text if len(text) <= 60 else f"{text[:57]}..."
    return f"{text} ({matrix.shape[0]} × {matrix.shape[1]})"


def fitted(matrix: Matrix, size: sp.Expr) -> Matrix:
    """A multiple of a bare I, at the size that its neighbours need."""
    result: Matrix = matrix.xreplace({ANY: size}) if ANY in matrix.shape else matrix
    return result


def scaled(scalar: sp.Expr, matrix: Matrix) -> Matrix:
    if isinstance(matrix, Scaled):
        scalar, matrix = scalar * matrix.scalar, matrix.matrix
    return matrix if scalar == 1 else Scaled(scalar, matrix)


def same_shape(matrices: Sequence[Matrix], verb: str) -> list[Matrix]:
    """The matrices with each bare I fitted. Raises unless their shapes agree."""
    first = next((matrix for matrix in matrices if ANY not in matrix.shape), matrices[0])
    result = [fitted(matrix, first.shape[0]) for matrix in matrices]
    for matrix in result:
        if matrix.shape != first.shape:
            raise InputError(f"cannot {verb} {described(first)} and {described(matrix)}: the shapes differ")
    return result


def total(terms: Sequence[Matrix]) -> Matrix:
    terms = same_shape(terms, "add")
    flat = [part for term in terms for part in (term.args if isinstance(term, MatrixSum) else [term])]
    return flat[0] if len(flat) == 1 else MatrixSum(*flat)


def product(factors: Sequence[Matrix]) -> Matrix:
    size = next((factor.shape[0] for factor in factors if ANY not in factor.shape), ANY)
    chain: list[Matrix] = []
    for factor in factors:
        factor = fitted(factor, size)
        if factor.shape[0] != size:
            raise InputError(
                f"cannot multiply {described(chain[-1])} by {described(factor)}: "
                f"{size} is not {factor.shape[0]}"
            )
        chain += factor.args if isinstance(factor, MatrixProduct) else [factor]
        size = factor.shape[1]
    return chain[0] if len(chain) == 1 else MatrixProduct(*chain)


def square(matrix: Matrix, operation: str) -> Matrix:
    if matrix.shape[0] != matrix.shape[1]:
        raise InputError(f"{operation} needs a square matrix, not {described(matrix)}")
    return matrix


def inv(matrix: Matrix) -> Matrix:
    return Inverse(square(matrix, "inv"))


def tr(matrix: Matrix) -> sp.Expr:
    return Trace(square(matrix, "tr"))


def logdet(matrix: Matrix) -> sp.Expr:
    return LogDeterminant(square(matrix, "logdet"))


def stack(rows: Sequence[Sequence[Matrix | None]]) -> Matrix:
    """A matrix of blocks. None is a block of zeros; it and a bare I are shaped by their neighbours."""
    if not rows or not rows[0] or any(len(row) != len(rows[0]) for row in rows):
        raise InputError("the rows of a stack must have the same number of blocks")
    # The extent of each block row (axis 0) and block column (axis 1), with the block that fixed it.
    extents: dict[tuple[int, int], tuple[sp.Expr, Matrix]] = {}
    cells = [(i, j, block) for i, row in enumerate(rows) for j, block in enumerate(row)]
    for _ in range(len(cells) + 1):
        for i, j, block in cells:
            known = extents.get((0, i)) or extents.get((1, j))
            if block is None or (ANY in block.shape and not known):
                continue
            block = fitted(block, known[0]) if known else block
            for line, size in zip(((0, i), (1, j)), block.shape, strict=True):
                if extents.setdefault(line, (size, block))[0] != size:
                    raise InputError(f"cannot stack {described(extents[line][1])} with {described(block)}")
    if len(extents) < len(rows) + len(rows[0]):
        raise InputError(
            "a row or column of the stack holds only I and 0, so its size is unknown; write I(n)"
        )

    def block_at(i: int, j: int) -> Matrix:
        block, height = rows[i][j], extents[0, i][0]
        return Zero(height, extents[1, j][0]) if block is None else fitted(block, height)

    return Stack(*(sp.Tuple(*(block_at(i, j) for j in range(len(rows[0])))) for i in range(len(rows))))


def dimension(size: sp.Expr) -> bool:
    """Whether `size` is a sum of positive multiples of sizes and whole numbers."""
    terms = (term.as_coeff_Mul() for term in sp.Add.make_args(size))
    return all(
        c.is_positive and (isinstance(rest, Size) or (rest == 1 and c.is_Integer)) for c, rest in terms
    )
