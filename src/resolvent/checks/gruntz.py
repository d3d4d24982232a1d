"""Limits as SymPy's Gruntz algorithm takes them. It has faults of its own, so it only ever seconds."""

from collections.abc import Mapping

import sympy as sp
from sympy.series.gruntz import gruntz

from resolvent.checks.statement import Written
from resolvent.derive.language.model import Point
from resolvent.numerics.errors import UnsupportedError
from resolvent.numerics.statements.nodes import Node

_OPERATIONS = {"add": sp.Add, "mul": sp.Mul, "power": sp.Pow, "inverse": lambda x: 1 / x}
_FUNCTIONS = {name: getattr(sp, name) for name in ("exp", "log", "sin", "cos", "tan", "atan", "erf", "erfc")}
_FUNCTIONS |= {"expm1": lambda x: sp.exp(x) - 1, "log1p": lambda x: sp.log(1 + x)}
_FUNCTIONS |= {"sinh": lambda x: (sp.exp(x) - sp.exp(-x)) / 2, "cosh": lambda x: (sp.exp(x) + sp.exp(-x)) / 2}
_FUNCTIONS |= {"tanh": lambda x: 1 - 2 / (1 + sp.exp(2 * x))}


def _formula(node: Node, values: Mapping[str, sp.Expr]) -> sp.Expr:
    if node.head == "number":
        return sp.Rational(node.data)
    if node.head == "name" and node.data in values:
        return values[node.data]
    if node.head == "constant" and node.data in ("pi", "inf"):
        return sp.pi if node.data == "pi" else sp.oo
    if (build := _FUNCTIONS.get(node.data) if node.head == "call" else _OPERATIONS.get(node.head)) is None:
        raise UnsupportedError("it is not made of exp, log, powers and erf")
    return build(*(_formula(part, values) for part in node.parts))


def with_limits_taken(formula: Node, written: Written, point: Point) -> Node:
    """Each limit must say its side, unless that is at infinity or at an end of the domain."""

    def taken(node: Node) -> Node | None:
        if node.head != "limit":
            return None
        (name, side), x, goal = node.data, sp.Dummy(positive=True), _formula(node.parts[1], point)
        span = written.statement.ranges[name]
        ends = {1: _formula(span.high, point), -1: _formula(span.low, point)}
        ways = [goal + s / x for s in ends if side in (0, s) and goal != ends[s]]
        try:
            bodies = [_formula(node.parts[0], {**point, name: way}) for way in ways]
            if goal.is_infinite:
                bodies = [_formula(node.parts[0], {**point, name: sp.sign(goal) * x})]
            (value,) = {gruntz(body, x, sp.oo) for body in bodies}
        except (NotImplementedError, ValueError, TypeError, RecursionError, MemoryError, sp.PoleError):
            raise UnsupportedError("SymPy's Gruntz algorithm does not find it") from None
        if not value.is_extended_real or value.has(sp.AccumBounds):
            raise UnsupportedError("SymPy's Gruntz algorithm finds no real limit")
        return written.formula(value)

    return formula.rewritten(taken)
