"""Traces of given covariances as they are written. With no random matrix in them they need no simulation."""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from functools import reduce
from operator import mul

import numpy as np

from resolvent.numerics.errors import UnsupportedError
from resolvent.numerics.statements.evaluation import Statement
from resolvent.numerics.statements.functions import Ball, applied
from resolvent.numerics.statements.laws import Atom
from resolvent.numerics.statements.matrices import Setting, on_matrices
from resolvent.numerics.statements.nodes import FUNCTIONALS, Memo, Node, as_node, call, fresh, sqrt, where
from resolvent.numerics.statements.proportions import value_of
from resolvent.numerics.statements.quadratures import to_float

# The largest dense matrices that are worked on as they stand.
MOST_ORDER = 256


class _NotPlain(Exception):
    """The formula depends on more than the proportions of its sizes, or only a simulation can take it."""


def _constant(node: Node) -> Fraction:
    parts = [*map(_constant, node.parts)]
    match node.head:
        case "number":
            return Fraction(node.data)
        case "mul":
            return reduce(mul, parts)
        case "inverse" if parts[0]:
            return 1 / parts[0]
    raise _NotPlain


def _degree(whole: Node, sizes: Mapping[str, Node]) -> Fraction:
    """The power of a common factor of the sizes with which the formula grows."""

    @Memo
    def degree(node: Node) -> Fraction:
        if node.head in ("matrix", "identity", "name"):
            return Fraction(node.head == "name" and node.data in sizes)
        parts = [*map(degree, node.parts)]
        match node.head:
            case "mul":
                return sum(parts, Fraction())
            case "inverse" | "pinv":
                return -parts[0]
            case "power" if parts[0] and not parts[1]:
                return parts[0] * _constant(node.parts[1])
            case "tr":
                return parts[0] + node.parts[0].is_matrix
            case "norm":
                return parts[0] + Fraction(node.parts[0].is_matrix, 2)
            case "add" | "diff" | "transpose" if len(set(parts)) == 1:
                return parts[0]
        if any(parts) or node.head in ("det", "stack", "zero", "entrywise"):
            raise _NotPlain
        return Fraction(node.head == "logdet" and node.parts[0].is_matrix)

    return degree(whole)


def _on_diagonal(whole: Node, entries: Mapping[str, Node]) -> Node:
    """The diagonal entry of a matrix, from those of the covariances."""

    def rule(node: Node) -> Node | None:
        if not node.is_matrix:
            return node
        if node.head in ("matrix", "identity"):
            return entries[node.data[1]] if node.data else as_node(1)
        if node.head not in ("transpose", "pinv", "spectral"):
            return None
        inner = _on_diagonal(node.parts[-1], entries)
        if node.head == "spectral":
            atom = Atom(as_node(0), (1,))
            value = node.parts[0].substituted({node.data[0][0]: inner + atom.offset})
            return Node("add", atom, (value,))
        return inner if node.head == "transpose" else where(inner, "==", 0, 0, 1 / inner)

    return whole.rewritten(rule)


class DenseTrace:
    """A functional of dense matrices, over their order, in float64."""

    def __init__(
        self, functional: Node, names: Sequence[str], values: Mapping[str, Node], order: int
    ) -> None:
        def sized(node: Node) -> Node | None:
            is_sized = node.head in ("matrix", "identity")
            return Node(node.head, node.data, (as_node(order),) * (1 + bool(node.data))) if is_sized else None

        self.names = names
        self.formula = functional.rewritten(sized).substituted({x: Node("name", x) for x in names}) / order
        self.given = {
            name: x.data.matrix if x.data.order > 1 else x.data.array * np.eye(order)
            for name, x in values.items()
        }
        # In the units of an Evaluation.
        self.work = sum(1 for _ in functional.walk()) * (10 + order**3 / 20_000)

    def __call__(self, values: Sequence[Ball]) -> Ball:
        setting = Setting(
            Statement(), dict(zip(self.names, map(to_float, values), strict=True)), (), self.formula
        )
        return on_matrices(setting, [self.formula], {}, self.given)[0][0]


def _mean_of(functional: Node) -> Node:
    """The functional over the order, or for a norm its square over that."""
    values = {node.data[1]: value_of(node) for node in functional.outermost("matrix")}
    given = {name: value for name, value in values.items() if value is not None}
    large = {name: x for name, x in given.items() if x.head == "law" or x.data.order > 1}
    if any(x.head == "law" for x in large.values()) and len(large) > 1:
        raise UnsupportedError("a law does not say how its covariance lies to another")
    if any(x.head != "law" and x.data.array.ndim == 2 for x in large.values()):
        if (order := max(x.data.order for x in large.values())) > MOST_ORDER:
            raise _NotPlain
        leaves = {node.data: node for node in functional.walk() if node.head in ("name", "unknown")}
        whole = functional * functional if functional.head == "norm" else functional
        names = sorted(functional.free)
        return Node("dense", DenseTrace(whole, names, given, order), tuple(leaves[name] for name in names))
    k = fresh("k")
    entries = {
        name: k
        if x.head == "law"
        else Node("entry", None, (Node("vector", x.data.array), k if name in large else as_node(1)))
        for name, x in given.items()
    }
    term = _on_diagonal(functional.parts[0], entries)
    term = {"tr": term, "logdet": applied("log", term), "norm": call("abs", term) ** 2}[functional.head]
    if not large:
        return term
    if (first := next(iter(large.values()))).head == "law":
        return Node("mean", ((k.data,),), (term, first))
    count: int = first.data.order
    return Node("mean", ((k.data,),), (term, Node("law", "counting", (as_node(1), as_node(count))))) / count


def without_sizes(whole: Node, sizes: Mapping[str, Node]) -> Node:
    """The formula with means for its traces and proportions for its sizes, if only those matter."""
    matrices = [*whole.outermost("matrix")]
    if not matrices or any(value_of(node) is None for node in matrices):
        return whole

    def rule(node: Node) -> Node | None:
        if node.head not in FUNCTIONALS:
            return sizes.get(node.data) if node.head == "name" else None
        inside = Node(node.head, None, (node.parts[0].rewritten(rule),))
        if (first := next(inside.outermost("matrix", "identity"), None)) is None:
            raise _NotPlain
        total = first.parts[0] * _mean_of(inside)
        return sqrt(total) if node.head == "norm" else total

    try:
        return whole if _degree(whole, sizes) else whole.rewritten(rule)
    except _NotPlain:
        return whole
