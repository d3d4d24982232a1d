"""Nodes that stand only in the steps that are shown. Nothing computes with them."""

from collections.abc import Callable
from typing import Any

import sympy as sp

from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.matrices import Functional, Matrix
from resolvent.derive.language.naming import is_taken
from resolvent.derive.language.printing import operator_name
from resolvent.derive.language.shared import Shared

# These are shown as they are, with all that is inside them.
OPAQUE = (Matrix, Functional, Shared, sp.Derivative, sp.Subs, sp.MatrixBase)


class Variable(sp.Symbol):
    """The variable of a mean, under the name that the reader sees."""

    is_letter = True

    @classmethod
    def class_key(cls) -> tuple[int, int, str]:
        key: tuple[int, int, str] = sp.Symbol.class_key()
        return key


class Mean(sp.Expr):
    """An expectation whose variables keep their names. Its law may be a name too."""

    is_commutative = True
    integrand, variables, law = Expectation.integrand, Expectation.variables, Expectation.law
    bound_symbols, free_symbols = Expectation.bound_symbols, Expectation.free_symbols
    _free = Expectation._free
    _sympystr, _latex = Expectation._sympystr, Expectation._latex


class normal_pdf(sp.Function):
    """exp(-u²/2)/√(2π)."""

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        head = operator_name("normal_pdf") if is_taken("varphi", "phi", "φ") else r"\varphi"
        text = rf"{head}\left({printer._print(self.args[0])}\right)"
        return text if exp is None else f"{text}^{{{exp}}}"


class _Stage(sp.Function):
    """A state of a recursion, at its start or after a step."""

    mark: str

    def _latex(self, printer: Any) -> str:
        return f"{{{printer._print(self.args[0])}}}^{{{self.mark}}}"


class initial(_Stage):
    mark = "(0)"


class following(_Stage):
    mark = r"\mathrm{next}"

    def _sympystr(self, printer: Any) -> str:
        return f"next({printer._print(self.args[0])})"


STAGES = {"initial": initial, "next": following}


class _Difference(sp.Add):
    """A sum that starts with a positive term."""

    def as_ordered_terms(self, order: str | None = None, data: bool = False) -> list[sp.Expr]:
        terms: list[sp.Expr] = sp.Add(*self.args).as_ordered_terms(order)
        first = next((k for k, term in enumerate(terms) if not term.could_extract_minus_sign()), 0)
        return [terms.pop(first), *terms]


def positive_first(node: sp.Basic) -> sp.Basic:
    """1 - a/b, where SymPy would print -a/b + 1."""
    is_mixed = type(node) is sp.Add and any(term.could_extract_minus_sign() for term in node.args)
    return _Difference(*node.args) if is_mixed and not node.is_number else node


def _unsigned(value: sp.Basic) -> sp.Basic:
    if not (value.is_Mul and value.as_coeff_Mul()[0].is_negative):
        return value
    factors = sp.Mul.make_args(-value)
    for k in sorted(range(len(factors)), key=lambda k: factors[k].is_Pow):
        base, power = factors[k].as_base_exp()
        if base.is_Add and power in (1, -1) and len({x.could_extract_minus_sign() for x in base.args}) > 1:
            return sp.Mul(*factors[:k], (-base) ** power, *factors[k + 1 :])
    return value


def sign_inside(formula: sp.Basic) -> sp.Basic:
    """a = 1/(g - 1) and not a = -1/(1 - g), also in each of several cases."""
    if not isinstance(formula, sp.Eq):
        return formula
    left, right = formula.args
    if isinstance(right, sp.Piecewise):
        right = sp.Piecewise(*((_unsigned(value), test) for value, test in right.args), evaluate=False)
    return sp.Eq(left, _unsigned(right), evaluate=False)


def rebuilt(node: sp.Basic, visit: Callable[[sp.Basic], sp.Basic]) -> sp.Basic:
    """The node with `visit` applied to each of its parts. A relation is not decided."""
    if isinstance(node, OPAQUE) or (parts := tuple(map(visit, node.args))) == node.args:
        return node
    return node.func(*parts, evaluate=False) if node.is_Relational else node.func(*parts)


def upwards(node: sp.Basic, rule: Callable[[sp.Basic], sp.Basic]) -> sp.Basic:
    """`rule` applied to every node, innermost first."""
    return rule(rebuilt(node, lambda part: upwards(part, rule)))
