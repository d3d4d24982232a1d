"""Traces that print as an author would write them. In all else they are traces."""

from typing import Any

import sympy as sp
from sympy.printing.precedence import PRECEDENCE

from resolvent.derive.language import matrices as m


class Form(m.Trace):
    """Of a 1 × 1 product, which prints with no tr."""

    # So that it gets brackets as a factor, and none as a term.
    precedence = PRECEDENCE["Add"] + 1
    is_bare = True

    def _sympystr(self, printer: Any) -> str:
        return str(printer._print(self.matrix))

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        text = str(printer._print(self.matrix))
        return text if exp is None else rf"\left({text}\right)^{{{exp}}}"


class SquaredNorm(m.Trace):
    """Of the product of two factors A.T and A, for a real A."""

    precedence = PRECEDENCE["Pow"]

    def __new__(cls, matrix: m.Matrix) -> Any:
        """A plain trace, if a rewrite has changed the factors."""
        first, *rest = m.factors(matrix)
        is_square = rest and isinstance(first, m.Transposed) and first.matrix == m.product(rest)
        return super().__new__(cls, matrix) if is_square else m.Trace(matrix)

    @staticmethod
    def of(matrix: m.Matrix) -> sp.Expr:
        return SquaredNorm(m.Transposed(matrix) @ matrix)

    def raised(self, show: m.Notation, exponent: sp.Expr) -> str:
        first, power = m.factors(self.matrix)[0], 2 * exponent
        if show.is_latex:
            return rf"\left\|{show(first.matrix)}\right\|" + f"^{{{show(power)}}}" * bool(power != 1)
        norm = f"norm({show(first.matrix)})"
        is_bare = power.is_Symbol or (power.is_Integer and power > 0)
        short: dict[int, str] = {1: norm, -1: f"1/{norm}"}
        return short.get(power, f"{norm}**{show(power) if is_bare else f'({show(power)})'}")

    def _sympystr(self, printer: Any) -> str:
        return self.raised(m.Notation(printer, is_latex=False), sp.S.One)

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        return self.raised(m.Notation(printer, is_latex=True), sp.S.One)
