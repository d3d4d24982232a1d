"""From a written tree, which is plain data, to the nodes of the second route."""

from collections.abc import Collection, Mapping, Sequence
from fractions import Fraction
from typing import Any, Protocol

from resolvent.numerics.errors import UnsupportedError
from resolvent.numerics.statements.functions import applied
from resolvent.numerics.statements.nodes import FUNCTIONALS, Memo, Node, fresh

_KEPT = ("number", "constant", "power", "transpose", "law", "relation", "piecewise", "limit", "O")
_KEPT += ("matrix", "identity", "zero", "stack", *FUNCTIONALS)  # type: ignore[assignment]


class Written(Protocol):
    @property
    def head(self) -> str: ...
    @property
    def data(self) -> Any: ...
    @property
    def parts(self) -> Sequence["Written"]: ...


class Converter:
    """`functions` gives each function parameter as the name of its variable and its formula."""

    def __init__(self, unknowns: Collection[str], functions: Mapping[str, tuple[str, Written]]) -> None:
        self.unknowns, self.functions = unknowns, functions
        self._closed = Memo[Written, Node](lambda tree: self._node(tree, {}))

    def __call__(self, tree: Written, bound: Mapping[str, Node] | None = None) -> Node:
        if bound and tree.head != "defined":
            return self._node(tree, bound)
        return self._closed(tree)

    def _node(self, tree: Written, bound: Mapping[str, Node]) -> Node:
        head, data = tree.head, tree.data
        if head in ("mean", "entrywise"):
            variables = {name: fresh(name) for name in (data if head == "mean" else [data])}
            inside = self(tree.parts[0], {**bound, **variables}), self(tree.parts[1], bound)
            return Node(head, (tuple(x.data for x in variables.values()),), inside)
        parts = tuple(self(part, bound) for part in tree.parts)
        match head:
            case "name":
                return bound.get(data) or Node("unknown" if data in self.unknowns else "name", data)
            case "defined":
                return parts[0]
            case "negate":
                return -parts[0]
            case "sum":
                return Node(
                    "add", None, tuple(-x if sign == "-" else x for sign, x in zip(data, parts, strict=True))
                )
            case "product":
                pairs = zip(data, parts, strict=True)
                return Node(
                    "mul", None, tuple(Node("inverse", None, (x,)) if op == "/" else x for op, x in pairs)
                )
            case "inv":
                return Node("inverse", None, parts)
            case "call":
                return applied(data, *parts)
            case "apply" if data in self.functions:
                variable, body = self.functions[data]
                return self(body, {variable: parts[0]})
            case "diff":
                return Node("diff", bound[data].data if data in bound else data, parts)
        if head not in _KEPT:
            raise UnsupportedError(f"the checkers cannot read {data if head == 'apply' else head}")
        return Node(head, Fraction(data) if head == "number" else data, parts)
