"""Operations on matrices that a statement asks for, and that exact algebra has yet to carry out."""

from functools import cached_property

import sympy as sp

from resolvent.derive.language import matrices as m
from resolvent.derive.language.sums import Series


class Power(m.Unary):
    """(exponent, matrix): a whole power that is not a number. A negative one is a power of the inverse."""

    label, keeps_real = "power", True
    exponent = m.argument(0)

    def printed(self, show: m.Notation) -> str:
        if show.is_latex:
            return f"{show(self.matrix, m.MatrixSum, m.MatrixProduct, m.Unary)}^{{{show(self.exponent)}}}"
        base = show(self.matrix, m.MatrixSum, m.MatrixProduct, m.Scaled, m.Transposed, Power)
        return f"{base}**{show(self.exponent, sp.Add, sp.Mul, sp.Pow)}"


class MatrixSeries(m.Matrix):
    """(term, variable, low, high): a sum between finite ends, both included. It is 0 if high < low."""

    label, keeps_real = "sum", True
    term, variable, ends = m.argument(0), m.argument(1), m.argument(2, 3)

    @property
    def shape(self) -> m.Shape:
        shape: m.Shape = self.term.shape
        return shape

    @property
    def free_symbols(self) -> set[sp.Basic]:
        return set(self.term.free_symbols - {self.variable} | sp.Tuple(*self.ends).free_symbols)

    @cached_property
    def _nameless(self) -> m.Matrix:
        name = f"#{len(self.term.atoms(MatrixSeries))}"
        term: m.Matrix = self.term.xreplace({self.variable: sp.Symbol(name, **self.variable.assumptions0)})
        return term

    def _hashable_content(self) -> tuple[sp.Basic, ...]:
        return self._nameless, *self.ends

    def printed(self, show: m.Notation) -> str:
        text = Series.written(show.is_latex, *map(show, self.args))
        return rf"\left({text}\right)" if show.is_latex else text


class Derivative(m.Matrix):
    """(function, variable), the variable being a declared matrix."""

    label, keeps_real = "diff", True
    function, variable = m.argument(0), m.argument(1)

    def written(self, show: m.Notation, variable: m.Matrix) -> str:
        if show.is_latex:
            return rf"\nabla_{{{show(variable)}}}\left[{show(self.function)}\right]"
        return f"diff({show(self.function)}, {show(variable)})"


class Gradient(Derivative):
    """Of a scalar: the G in the shape of the variable X for which df = tr(Gᵀ dX).

    If X is symmetric so is dX, and G is the one such matrix that is symmetric.
    """

    @property
    def shape(self) -> m.Shape:
        shape: m.Shape = self.variable.shape
        return shape

    @property
    def is_symmetric(self) -> bool:
        return bool(self.variable.is_symmetric)

    def printed(self, show: m.Notation) -> str:
        return self.written(show, self.variable)


class Jacobian(Derivative):
    """Of a column in a vector: entry (i, j) is the derivative of entry i in entry j of the variable."""

    @property
    def shape(self) -> m.Shape:
        return self.function.shape[0], sp.Mul(*self.variable.shape)

    @property
    def is_symmetric(self) -> bool:
        """Whether it is a matrix of second derivatives."""
        inside = self.function.matrix if isinstance(self.function, m.Transposed) else self.function
        return isinstance(inside, Gradient) and bool(inside.variable == self.variable)

    def printed(self, show: m.Notation) -> str:
        return self.written(show, self.variable.T if self.variable.shape[1] == 1 else self.variable)


class Mean(m.Matrix):
    """(body, random matrices): the mean over those, with all else held fixed.

    The mean of a scalar is a 1 × 1 matrix, and stands in a formula under a Trace, as `mean` builds it.
    """

    label, keeps_real = "E", True
    body, variables = m.argument(0), m.argument(1)

    @property
    def is_scalar(self) -> bool:  # type: ignore[override]
        return not isinstance(self.body, m.Matrix)

    @property
    def shape(self) -> m.Shape:
        shape: m.Shape = (sp.S.One, sp.S.One) if self.is_scalar else self.body.shape
        return shape

    @staticmethod
    def written(latex: bool, body: str, *variables: str) -> str:
        over = ", ".join(variables)
        if latex:
            return rf"\mathbb{{E}}_{{{over}}}\left[{body}\right]"
        return f"E({body}, {f'[{over}]' if variables[1:] else over})"

    def printed(self, show: m.Notation) -> str:
        return self.written(show.is_latex, show(self.body), *map(show, self.variables))


def mean(body: sp.Basic, variables: sp.Tuple) -> sp.Basic:
    """A matrix for a matrix, and a scalar for a scalar."""
    node = Mean(body, sp.Tuple(*sp.ordered(variables)))
    return m.Trace(node) if node.is_scalar else node


def free_matrices(formula: sp.Basic) -> set[m.Named]:
    """The declared matrices that stand somewhere under no mean over them."""
    if isinstance(formula, m.Named):
        return {formula}
    inside = set().union(*(free_matrices(part) for part in formula.args if part.has(m.Named)))
    return inside - set(formula.variables) if isinstance(formula, Mean) else inside
