"""Operations that a statement asks for and that are not yet carried out."""

from collections.abc import Callable
from typing import Any

import sympy as sp

from resolvent.derive.language.naming import derivative


class Total(sp.Expr):
    """`diff(expression, variable)`, not yet carried out.

    In a parameter it goes through the fixed point. In an unknown or the variable of an expectation, and
    anywhere inside the system itself, it is the partial derivative.
    """

    is_commutative = True

    def __new__(cls, expression: sp.Expr, variable: sp.Symbol) -> "Total":
        node: Total = super().__new__(cls, sp.S(expression), variable)
        return node

    def _sympystr(self, printer: Any) -> str:
        return f"diff({printer._print(self.args[0])}, {printer._print(self.args[1])})"

    def _latex(self, printer: Any) -> str:
        expression, variable = map(printer._print, self.args)
        return rf"{derivative(variable)}\left[{expression}\right]"


class Limit(sp.Expr):
    """`limit(expression, parameter, point)`, not yet taken. `side` is 1, -1, or 0 for every side."""

    is_commutative = True

    def __new__(cls, expression: sp.Expr, parameter: sp.Symbol, point: sp.Expr, side: int = 0) -> "Limit":
        node: Limit = super().__new__(cls, sp.S(expression), parameter, sp.S(point), sp.Integer(side))
        return node

    def _sympystr(self, printer: Any) -> str:
        side = f", side={self.args[3]}" if self.args[3] else ""
        return f"limit({', '.join(map(printer._print, self.args[:3]))}{side})"

    def _latex(self, printer: Any) -> str:
        expression, parameter, point = map(printer._print, self.args[:3])
        side = ("", "^{+}", "^{-}")[self.args[3]]
        return rf"\lim_{{{parameter} \to {point}{side}}}\left[{expression}\right]"


class BigO(sp.Expr):
    """`O(gauge)`: a remainder at most a constant times `gauge`, as `parameter` tends to `point`."""

    is_commutative = True

    def __new__(cls, gauge: sp.Expr, parameter: sp.Symbol, point: sp.Expr) -> "BigO":
        node: BigO = super().__new__(cls, sp.S(gauge), parameter, sp.S(point))
        return node

    def _sympystr(self, printer: Any) -> str:
        return f"O({', '.join(map(printer._print, self.args))})"

    def _latex(self, printer: Any) -> str:
        gauge, parameter, point = map(printer._print, self.args)
        return rf"O_{{{parameter} \to {point}}}\left({gauge}\right)"


class Exists(sp.Function):
    """0 where its argument has a finite value, and undefined elsewhere. It keeps a cancelled term in view."""

    nargs = 1
    is_real = True

    @classmethod
    def eval(cls, x: sp.Expr) -> sp.Expr | None:
        return sp.nan if x in (sp.oo, -sp.oo, sp.zoo) else sp.S.Zero if x.is_Rational else None

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return sp.S.Zero


def carried_out(expression: sp.Basic, differentiate: Callable[[sp.Expr, sp.Symbol], sp.Expr]) -> sp.Expr:
    """The expression with each `diff` done, innermost first."""
    # By default SymPy skips a node that has come to equal its old argument, as diff(exp(x), x, 2) does.
    return expression.replace(Total, differentiate, simultaneous=False)
