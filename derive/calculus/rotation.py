"""The rotation t = iu, which turns a system on the imaginary axis into a real one."""

from collections.abc import Mapping

import sympy as sp

from resolvent.derive.language.errors import InputError
from resolvent.derive.language.model import Equation
from resolvent.derive.language.printing import text


def rotate(expression: sp.Expr, real_parts: Mapping[sp.Symbol, sp.Expr]) -> sp.Expr:
    """Put i·r for each symbol and its r in `real_parts`. The result must be real, and is written so."""

    def imaginary(node: sp.Expr) -> bool:
        return bool(node.is_Add) and all(sp.I in sp.Mul.make_args(term) for term in node.args)

    def factored(node: sp.Add) -> sp.Expr:
        rest = sp.Add(*(term / sp.I for term in node.args))
        return sp.Mul(-sp.I, -rest) if rest.could_extract_minus_sign() else sp.I * rest

    turned = expression.xreplace({symbol: sp.I * part for symbol, part in real_parts.items()})
    turned = turned.replace(imaginary, factored)
    if turned.has(sp.I):
        raise InputError(f"{text(expression)} is not real on the imaginary axis.")
    return turned


def rotate_equation(equation: Equation, real_parts: Mapping[sp.Symbol, sp.Expr]) -> Equation:
    """An equation between imaginary sides, divided by i."""
    return Equation(*(rotate(side / sp.I, real_parts) for side in equation))
