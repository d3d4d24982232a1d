"""Nodes that stand only in the steps that are shown. Nothing computes with them."""

from typing import Any

import sympy as sp

from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.naming import is_taken
from resolvent.derive.language.printing import operator_name


class Variable(sp.Symbol):
    """The variable of a mean, under the name that the reader sees."""

    @classmethod
    def class_key(cls) -> tuple[int, int, str]:
        key: tuple[int, int, str] = sp.Symbol.class_key()
        return key


class Mean(sp.Expr):
    """An expectation whose variables keep their names. Its law may be a name too."""

    is_commutative = True
    integrand, variables, law = Expectation.integrand, Expectation.variables, Expectation.law
    bound_symbols, free_symbols = Expectation.bound_symbols, Expectation.free_symbols
    _sympystr, _latex = Expectation._sympystr, Expectation._latex


class normal_pdf(sp.Function):
    """exp(-u²/2)/√(2π)."""

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        head = operator_name("normal_pdf") if is_taken("varphi", "phi", "φ") else r"\varphi"
        text = rf"{head}\left({printer._print(self.args[0])}\right)"
        return text if exp is None else f"{text}^{{{exp}}}"
