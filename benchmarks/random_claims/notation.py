"""Formulas as a person would type them, and documents as TOML."""

import ast
import json
import operator
import re
from fractions import Fraction
from typing import Any

ARITHMETIC = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv}
ARITHMETIC[ast.Pow] = operator.pow


class Tidy(ast.NodeTransformer):
    """Drops neutral terms and works out rational arithmetic. Nothing that could be undefined is cancelled."""

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        self.generic_visit(node)
        if isinstance(inner := node.operand, ast.BinOp) and isinstance(inner.op, ast.Mult | ast.Div):
            return ast.BinOp(self.visit(ast.UnaryOp(ast.USub(), inner.left)), inner.op, inner.right)
        return negated(inner) or node

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        left, op, right = node.left, type(node.op), node.right
        a, b = rational(left), rational(right)
        if a is not None and b is not None and (op is not ast.Pow or b.denominator == 1):
            return number(ARITHMETIC[op](a, b))
        if op is ast.Div and b is not None and b.denominator > 1:
            return self.visit(ast.BinOp(number(1 / b), ast.Mult(), left))
        product = op is ast.Mult and isinstance(right, ast.BinOp) and isinstance(right.op, ast.Mult)
        if product and a is not None:
            return self.visit(ast.BinOp(ast.BinOp(left, ast.Mult(), right.left), ast.Mult(), right.right))
        if b == (0 if op in (ast.Add, ast.Sub) else 1):
            return left
        if (op, a) in ((ast.Add, 0), (ast.Mult, 1)):
            return right
        if (op, a) in ((ast.Sub, 0), (ast.Mult, -1)):
            return self.visit(ast.UnaryOp(ast.USub(), right))
        if op in (ast.Add, ast.Sub) and (opposite := negated(right)):
            return ast.BinOp(left, ast.Sub() if op is ast.Add else ast.Add(), opposite)
        return node


def number(value: Fraction) -> ast.expr:
    return ast.parse(str(value), mode="eval").body


def rational(node: ast.expr) -> Fraction | None:
    text = ast.unparse(node).replace(" ", "")
    return Fraction(text) if re.fullmatch(r"-?\d+(/\d+)?", text) else None


def negated(node: ast.expr) -> ast.expr | None:
    """The node without its leading minus, if it has one."""
    if isinstance(node, ast.UnaryOp):
        return node.operand
    if (
        isinstance(node, ast.BinOp)
        and isinstance(node.op, ast.Mult | ast.Div)
        and (left := negated(node.left))
    ):
        return (
            node.right
            if isinstance(node.op, ast.Mult) and rational(left) == 1
            else ast.BinOp(left, node.op, node.right)
        )
    return None


def tidy(text: str) -> str:
    """A formula or a chain, with no needless brackets."""
    parts = re.split(r"( [<>!]?= | [<>] )", text)
    parts[::2] = [
        ast.unparse(Tidy().visit(ast.parse(side.replace("^", "**"), mode="eval"))) for side in parts[::2]
    ]
    return re.sub(r" ([*/]) ", r"\1", "".join(parts).replace(" ** ", "^"))


def toml(document: dict[str, Any]) -> str:
    def value(entry: object) -> str:
        if isinstance(entry, dict):
            return "{ " + ", ".join(f"{key} = {value(part)}" for key, part in entry.items()) + " }"
        return json.dumps(entry)

    return "".join(
        f"[{section}]\n" + "".join(f"{key} = {value(entry)}\n" for key, entry in entries.items())
        for section, entries in document.items()
    )
