"""Operations that a statement asks for and that are not yet carried out."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Self

import sympy as sp

from resolvent.derive.language.naming import derivative


class Operator(sp.Expr):
    """`written` sets it from its printed arguments, for SymPy's printers and for written formulas alike."""

    is_commutative = True
    written: Callable[..., str]

    def __new__(cls, *arguments: Any) -> Self:
        node: Self = super().__new__(cls, *map(sp.S, arguments))
        return node

    def _sympystr(self, printer: Any) -> str:
        return self.written(False, *map(printer._print, self.args))

    def _latex(self, printer: Any) -> str:
        return self.written(True, *map(printer._print, self.args))


class Binder(Operator):
    """Its first argument is a function of one variable. `written` takes that as a formula and a name."""

    @property
    def body(self) -> sp.Expr:
        return self.args[0].expr

    @property
    def variable(self) -> sp.Symbol:
        return self.args[0].variables[0]

    @cached_property
    def _height(self) -> int:
        return 1 + max((inner._height for inner in self.args[0].atoms(Binder)), default=0)

    @cached_property
    def _nameless(self) -> sp.Expr:
        """The body, in a variable that depends only on how many binders are inside."""
        return self.body.xreplace(
            {self.variable: sp.Symbol(f"#{self._height}", **self.variable.assumptions0)}
        )

    def _hashable_content(self) -> tuple[sp.Basic, ...]:
        return self._nameless, *self.args[1:]

    def _sympystr(self, printer: Any) -> str:
        return self.written(False, *map(printer._print, (self.body, self.variable, *self.args[1:])))

    def _latex(self, printer: Any) -> str:
        return self.written(True, *map(printer._print, (self.body, self.variable, *self.args[1:])))


class At(Binder):
    """`At(x ↦ f, value)`: a function whose formula differentiates in its argument, not yet applied."""

    @staticmethod
    def written(latex: bool, f: str, x: str, value: str) -> str:
        return Substitution.written(latex, f, x, value)


class Substitution(Operator):
    """`subs(expression, parameter, value)`, with the unknowns not yet solved again."""

    def _eval_is_real(self) -> bool | None:
        return self.args[0].is_real or None

    @staticmethod
    def written(latex: bool, f: str, x: str, value: str) -> str:
        return rf"\left.{f}\right|_{{{x} = {value}}}" if latex else f"subs({f}, {x}, {value})"


class Total(Operator):
    """`diff(expression, variable)`, not yet carried out.

    In a parameter it goes through the fixed point. In an unknown or the variable of an expectation, and
    anywhere inside the system itself, it is the partial derivative.
    """

    @staticmethod
    def written(latex: bool, f: str, x: str) -> str:
        return rf"{derivative(x)}\left[{f}\right]" if latex else f"diff({f}, {x})"


class Limit(Operator):
    """`limit(expression, parameter, point)`, not yet taken. `side` is 1, -1, or 0 for every side."""

    def __new__(cls, expression: sp.Expr, parameter: sp.Symbol, point: sp.Expr, side: int = 0) -> Self:
        return super().__new__(cls, expression, parameter, point, side)

    @staticmethod
    def written(latex: bool, f: str, x: str, point: str, side: str) -> str:
        if latex:
            return rf"\lim_{{{x} \to {point}{('', '^{+}', '^{-}')[int(side)]}}}\left[{f}\right]"
        return f"limit({f}, {x}, {point}{f', side={side}' if int(side) else ''})"


class BigO(Operator):
    """`O(gauge, parameter, point)`: at most a constant times `gauge`, as `parameter` tends to `point`."""

    @staticmethod
    def written(latex: bool, gauge: str, x: str, point: str) -> str:
        return rf"O_{{{x} \to {point}}}\left({gauge}\right)" if latex else f"O({gauge}, {x}, {point})"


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
