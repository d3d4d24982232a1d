"""Matrices with symbolic shapes. Building an expression checks its shapes and simplifies nothing.

The kinds that can be declared are in matrix_kinds.py, and the operations of exact algebra in tensors.py and
matrix_operators.py. matrix_walker.py computes with expressions.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from operator import itemgetter
from typing import Any, ClassVar, NamedTuple, Self

import sympy as sp
from sympy.core.symbol import Str

from resolvent.derive.language import records
from resolvent.derive.language.errors import InputError, NoRuleError
from resolvent.derive.language.naming import constant

Shape = tuple[sp.Expr, sp.Expr]


class Size(sp.Symbol):
    """A dimension. In a limit, all sizes grow together in the proportions of `Model.sizes`."""

    def __new__(cls, name: str, **_: Any) -> "Size":
        size: Size = super().__new__(cls, name, integer=True, positive=True)
        return size


# The size of an identity that has not met another matrix yet.
ANY = Size("?")


def no_rule(node: sp.Basic, task: str) -> NoRuleError:
    name = getattr(node, "label", "") or type(node).__name__
    return NoRuleError(f"There is no rule for {name}(...) in {task}.")


@dataclass(frozen=True)
class Notation:
    """Prints the parts of a matrix, in the file syntax or in LaTeX."""

    printer: Any
    is_latex: bool

    def __call__(self, part: sp.Basic, *loose: type) -> str:
        """A part of one of the `loose` types is put in brackets."""
        text = str(self.printer._print(part))
        if not isinstance(part, loose):
            return text
        return rf"\left({text}\right)" if self.is_latex else f"({text})"


class _Verbatim(sp.Symbol):
    """LaTeX that stands as an argument."""

    def _latex(self, printer: Any) -> str:
        return str(self.name)


class Matrix(sp.Basic):
    """Use the operators and the functions of this module, which check shapes, to combine matrices."""

    # So that SymPy's scalars leave `scalar * matrix` to __rmul__.
    _op_priority = 20.0
    # The name that a file calls it by, if it is written as a call.
    label: ClassVar[str] = ""
    # Whether it is real when the matrices and scalars in it are.
    keeps_real: ClassVar[bool] = False
    # Whether it only carries a scalar, and so prints with no tr around it.
    is_scalar = False

    def __new__(cls, *arguments: Any) -> Self:
        matrix: Self = super().__new__(cls, *(Str(a) if isinstance(a, str) else sp.S(a) for a in arguments))
        return matrix

    @property
    def shape(self) -> Shape:
        raise no_rule(self, "the check of shapes")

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

    def printed(self, show: Notation) -> str:
        raise no_rule(self, "printing")

    def _sympystr(self, printer: Any) -> str:
        return self.printed(Notation(printer, is_latex=False))

    def _latex(self, printer: Any) -> str:
        return self.printed(Notation(printer, is_latex=True))


def argument(*indices: int) -> Any:
    """A property that names one of a node's `args`, or a tuple of several."""
    pick = itemgetter(*indices)
    return property(lambda self: pick(self.args))


class Argument(NamedTuple):
    """An argument of a kind. At depth 0 it is a scalar, at 1 a list, and at 2 a list of lists."""

    name: str
    depth: int = 0
    is_optional: bool = False


class Named(Matrix):
    """(name, rows, columns, arguments...): a declared matrix, whose class is the record of its kind.

    One name is one matrix, and different random ones are independent. A kind sets `label`, `keeps_real`, and
    each attribute that has no value here.
    """

    # The arguments that give the shape: ("rows", "columns"), or ("n",) for a square matrix.
    sides: ClassVar[tuple[str, ...]]
    # The arguments after those.
    arguments: ClassVar[tuple[Argument, ...]] = ()
    is_random: ClassVar[bool]
    # Whether its declaration says what it is at every size, as a limit needs. If not, claims are exact.
    has_limit: ClassVar[bool]
    is_symmetric: Any
    is_diagonal: ClassVar[bool] = False
    # Whether every matrix of the kind has an inverse.
    is_invertible: ClassVar[bool] = False
    # It is positive semidefinite if these scalars are nonnegative. None if there are no such scalars.
    semidefinite_if: Sequence[sp.Expr] | None = None
    # From the arguments that were written, by name, to all of them in order. Raises InputError for a bad one.
    checked: ClassVar[Callable[..., Sequence[sp.Basic]]] = tuple
    shape = argument(1, 2)

    @property
    def name(self) -> str:
        return str(self.args[0].name)

    @property
    def law_arguments(self) -> Sequence[sp.Basic]:
        """The arguments that set its law or its layout, through which an exact derivative cannot act."""
        return tuple(self.args[3:])

    def example(self, entries: sp.ImmutableMatrix) -> sp.ImmutableMatrix:
        """A value that it can take, made from any rational matrix of its shape. Such a value is kept."""
        raise no_rule(self, "exact trials")

    def printed(self, show: Notation) -> str:
        return show(sp.Symbol(self.name))

    def declaration(self, text: Callable[[Any], str]) -> str:
        """The call that declares it, with its scalars printed by `text`."""

        def listed(value: sp.Basic) -> Any:
            return list(map(listed, value)) if isinstance(value, sp.Tuple) else value

        named = (f"{a.name}={text(listed(x))}" for a, x in zip(self.arguments, self.args[3:], strict=True))
        return f"{self.label}({', '.join([*map(text, self.shape[: len(self.sides)]), *named])})"


class Identity(Matrix):
    """(n)"""

    label, keeps_real = "I", True
    shape = argument(0, 0)

    def printed(self, show: Notation) -> str:
        return constant("I", show.is_latex)


class Zero(Matrix):
    """(rows, columns)"""

    keeps_real = True
    shape = argument(0, 1)

    def printed(self, show: Notation) -> str:
        return "0"


class Unary(Matrix):
    """An operation on its last argument. It prints as a call of its `label`, or in LaTeX as a power."""

    matrix = argument(-1)
    superscript: ClassVar[str] = ""

    @property
    def shape(self) -> Shape:
        shape: Shape = self.matrix.shape
        return shape

    def printed(self, show: Notation) -> str:
        if not self.superscript:
            return super().printed(show)
        if show.is_latex:
            return f"{show(self.matrix, MatrixSum, MatrixProduct, Unary)}^{{{self.superscript}}}"
        return f"{self.label}({show(self.matrix)})"


class Scaled(Unary):
    """(scalar, matrix). The scalar may hold sizes and traces."""

    keeps_real = True
    scalar = argument(0)

    def printed(self, show: Notation) -> str:
        negative = self.scalar.could_extract_minus_sign() and not self.scalar.is_Add
        scalar = -self.scalar if negative else self.scalar
        above, below = (scalar, sp.S.One) if show.is_latex else sp.fraction(scalar)
        loose = (sp.Add, *(type(x) for x in (above, below) if getattr(x, "is_bare", False)))
        before = "" if above == 1 else show(above, *loose) + (r" \, " if show.is_latex else "*")
        after = "" if below == 1 else f"/{show(below, *loose, sp.Mul)}"
        return f"{'-' * negative}{before}{show(self.matrix, MatrixSum)}{after}"


class Transposed(Unary):
    """(matrix), with no conjugation."""

    superscript, keeps_real = r"\top", True

    @property
    def shape(self) -> Shape:
        return self.matrix.shape[1], self.matrix.shape[0]

    def printed(self, show: Notation) -> str:
        if show.is_latex:
            return super().printed(show)
        powers = [type(self.matrix)] * (self.matrix.label == "power")
        return f"{show(self.matrix, MatrixSum, MatrixProduct, Scaled, *powers)}.T"


class Inverse(Unary):
    """(matrix)"""

    label, superscript, keeps_real = "inv", "-1", True


class SquareRoot(Unary):
    """(matrix): the principal root."""

    label, superscript = "sqrt", "1/2"


class PseudoInverse(Unary):
    """(matrix): the Moore-Penrose inverse."""

    label, superscript, keeps_real = "pinv", "+", True

    @property
    def shape(self) -> Shape:
        return self.matrix.shape[1], self.matrix.shape[0]


class Mapped(Unary):
    """(function, matrix), the function being a Lambda."""

    function = argument(0)

    def printed(self, show: Notation) -> str:
        body, inside = self.function.expr, show(self.matrix)
        is_named = body.is_Function and body.args == self.function.variables
        if not show.is_latex:
            return f"{self.label}({type(body).__name__ if is_named else show(body)}, {inside})"
        if is_named:
            return show(body.func(_Verbatim(inside), evaluate=False))
        return rf"\left[{show(*self.function.variables)} \mapsto {show(body)}\right]\left({inside}\right)"


class Entrywise(Mapped):
    """The function of each entry."""

    label, keeps_real = "entrywise", True


class Spectral(Mapped):
    """The function of each eigenvalue of a symmetric matrix."""

    label = "spectral"

    def printed(self, show: Notation) -> str:
        if self.function.expr == sp.exp(*self.function.variables) and not show.is_latex:
            return f"expm({show(self.matrix)})"
        return super().printed(show)


class Slope(Unary):
    """(symbol, matrix): the derivative in a scalar."""

    label, keeps_real = "diff", True
    symbol = argument(0)

    def printed(self, show: Notation) -> str:
        if show.is_latex:
            return rf"\partial_{{{show(self.symbol)}}} {show(self.matrix, Matrix)}"
        return f"diff({show(self.matrix)}, {show(self.symbol)})"


class MatrixSum(Matrix):
    """(terms...)"""

    keeps_real = True

    @cached_property
    def shape(self) -> Shape:
        shape: Shape = self.args[0].shape
        return shape

    def printed(self, show: Notation) -> str:
        first, *rest = map(show, self.args)
        return first + "".join(f" - {t[1:].lstrip()}" if t.startswith("-") else f" + {t}" for t in rest)


class MatrixProduct(Matrix):
    """(factors...)"""

    keeps_real = True

    @cached_property
    def shape(self) -> Shape:
        return self.args[0].shape[0], self.args[-1].shape[1]

    def printed(self, show: Notation) -> str:
        beside = show.printer._settings["mul_symbol_latex"] if show.is_latex else " @ "
        runs = ((factor, len(list(run))) for factor, run in groupby(self.args))
        return str(beside).join(_repeated(factor, times, show) for factor, times in runs)


def _repeated(factor: Matrix, times: int, show: Notation) -> str:
    if times == 1:
        return show(factor, MatrixSum, Scaled)
    if not show.is_latex:
        return f"{show(factor, MatrixSum, Scaled, Transposed)}**{times}"
    base, power = (factor.matrix, -times) if isinstance(factor, Inverse) else (factor, times)
    return f"{show(base, MatrixSum, MatrixProduct, Unary)}^{{{power}}}"


class Stack(Matrix):
    """(rows...), each a Tuple of blocks."""

    label, keeps_real = "stack", True

    @property
    def heights(self) -> list[sp.Expr]:
        return [row[0].shape[0] for row in self.args]

    @property
    def widths(self) -> list[sp.Expr]:
        return [block.shape[1] for block in self.args[0]]

    @property
    def shape(self) -> Shape:
        return sp.Add(*self.heights), sp.Add(*self.widths)

    def printed(self, show: Notation) -> str:
        if show.is_latex:
            rows = r" \\ ".join(" & ".join(map(show, row)) for row in self.args)
            return rf"\begin{{bmatrix}} {rows} \end{{bmatrix}}"
        return f"stack([{', '.join('[' + ', '.join(map(show, row)) + ']' for row in self.args)}])"


class Functional(sp.Expr):
    """A scalar made from one square matrix."""

    is_commutative = True
    matrix = argument(0)
    label = ""

    def _eval_is_real(self) -> bool | None:
        if self.has(sp.I, LogDeterminant) or not all(s.is_real for s in self.free_symbols):
            return None
        if not all(node.keeps_real for node in self.atoms(Matrix)):
            return None
        # A root or a logarithm of a real number need not be real.
        roots = (power.base for power in self.atoms(sp.Pow) if not power.exp.is_integer)
        cut = self.atoms(*records.PARTLY_REAL)
        return True if all(base.is_nonnegative for base in roots) and all(f.is_real for f in cut) else None

    def _sympystr(self, printer: Any) -> str:
        inside = str(printer._print(self.matrix))
        return inside if self.matrix.is_scalar else f"{self.label}({inside})"

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        text = str(printer._print(self.matrix))
        text = text if self.matrix.is_scalar else rf"\operatorname{{{self.label}}}\left({text}\right)"
        return text if exp is None else f"{text}^{{{exp}}}"


class Trace(Functional):
    """The trace, not normalised. A 1 × 1 matrix used as a scalar is its trace."""

    label = "tr"


class Determinant(Functional):
    label = "det"


class LogDeterminant(Functional):
    """The sum of the principal logarithms of the eigenvalues."""

    label = "logdet"


def is_random(formula: sp.Basic) -> bool:
    return any(leaf.is_random for leaf in formula.atoms(Named))


def terms(matrix: Matrix) -> Sequence[Matrix]:
    return matrix.args if isinstance(matrix, MatrixSum) else [matrix]


def factors(matrix: Matrix) -> Sequence[Matrix]:
    return matrix.args if isinstance(matrix, MatrixProduct) else [matrix]


def unscaled(matrix: Matrix) -> tuple[sp.Expr, Matrix]:
    """The scalar in front, and the matrix that it multiplies."""
    return (matrix.scalar, matrix.matrix) if isinstance(matrix, Scaled) else (sp.S.One, matrix)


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


def comparable(lhs: sp.Basic | int, rhs: sp.Basic | int) -> sp.Tuple:
    """Two scalars, or two matrices of one shape. A 1 × 1 matrix is its trace, and 0 fits any shape."""
    sides = sp.Tuple(lhs, rhs)
    found = [side for side in sides if isinstance(side, Matrix)]
    if all(side.shape == (1, 1) for side in found):
        return sp.Tuple(*(Trace(side) if side in found else side for side in sides))
    if len(found) == 1 and 0 not in sides:
        raise InputError(f"cannot compare {described(found[0])} with a scalar; multiply the scalar by I")
    return sp.Tuple(*same_shape([x if x in found else Zero(*found[0].shape) for x in sides], "compare"))


def total(matrices: Sequence[Matrix]) -> Matrix:
    flat = [term for matrix in same_shape(matrices, "add") for term in terms(matrix)]
    return flat[0] if len(flat) == 1 else MatrixSum(*flat)


def product(matrices: Sequence[Matrix]) -> Matrix:
    size = next((factor.shape[0] for factor in matrices if ANY not in factor.shape), ANY)
    chain: list[Matrix] = []
    for factor in matrices:
        factor = fitted(factor, size)
        if factor.shape[0] != size:
            raise InputError(
                f"cannot multiply {described(chain[-1])} by {described(factor)}: "
                f"{size} is not {factor.shape[0]}"
            )
        chain += factors(factor)
        size = factor.shape[1]
    return chain[0] if len(chain) == 1 else MatrixProduct(*chain)


def square(matrix: Matrix, operation: str, wanted: str = "a square matrix") -> Matrix:
    if matrix.shape[0] != matrix.shape[1]:
        raise InputError(f"{operation} needs {wanted}, not {described(matrix)}")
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


def _is_product_of_sizes(term: sp.Expr) -> bool:
    powers = term.as_powers_dict().items()
    return all(isinstance(size, Size) and sp.S(k).is_Integer and k > 0 for size, k in powers)


def dimension(size: sp.Expr) -> bool:
    """Whether `size` is a sum of whole numbers and of positive multiples of products of sizes."""
    parts = (term.as_coeff_Mul() for term in sp.Add.make_args(size))
    return all(
        c.is_positive and (_is_product_of_sizes(rest) or (rest == 1 and c.is_Integer)) for c, rest in parts
    )
