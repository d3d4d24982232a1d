"""From a written tree, which is plain data, to the nodes of the second route."""

from collections.abc import Callable, Collection, Mapping, Sequence
from fractions import Fraction
from math import prod
from typing import Any, Protocol

from resolvent.numerics.covariances import Given
from resolvent.numerics.errors import UnsupportedError
from resolvent.numerics.statements.functions import applied
from resolvent.numerics.statements.integrands import carried_out
from resolvent.numerics.statements.nodes import FUNCTIONALS, INFINITY, Memo, Node, as_node, fresh
from resolvent.numerics.statements.proximal import moreau, prox

_KEPT = ("number", "constant", "power", "transpose", "law", "relation", "piecewise", "limit", "O", "subs")
_MATRICES = ("matrix", "identity", "zero", "stack", "pinv", "kron", "hadamard", "vec", "diag", *FUNCTIONALS)
_OPERATORS = ("gradient", "jacobian", "average")


class Written(Protocol):
    @property
    def head(self) -> str: ...
    @property
    def data(self) -> Any: ...
    @property
    def parts(self) -> Sequence["Written"]: ...


def _over(law: str, variable: str, f: Node, *given: Node) -> Node:
    return Node("mean", ((variable,),), (f, Node("law", law, given)))


def _infinity(end: Node) -> int:
    """The sign of an end that is written as infinite, and else 0."""
    if end.head in ("add", "mul") and {n.head for n in end.walk()} <= {"add", "mul", "number", "constant"}:
        signs = [(x.data > 0) - (x.data < 0) for x in end.parts if x.head == "number" and end.head == "mul"]
        return prod(signs) * sum(map(_infinity, end.parts))
    return int(end.head == "constant" and end.data == "inf")


def _series(k: str, f: Node, low: Node, high: Node) -> Node:
    if _infinity(low) >= 0:
        return _over("counting", k, f, low, high)
    mirrored, zero = f.substituted({k: -Node("name", k)}), as_node(0)
    if _infinity(high) <= 0:
        return _over("counting", k, mirrored, -high, INFINITY)
    return _over("counting", k, f, zero, INFINITY) + _over("counting", k, mirrored, as_node(1), INFINITY)


def _quadrature(x: str, f: Node, low: Node, high: Node) -> Node:
    match _infinity(low), _infinity(high):
        case 0, 0:
            return _over("lebesgue", x, f, low, high)
        case 0, 1:
            return _over("lebesgue", x, f, low)
        case -1, 0:
            return _over("lebesgue", x, f.substituted({x: -Node("name", x)}), -high)
        case -1, 1:
            return _over("lebesgue", x, f)
        case below, above if below == above:
            return as_node(0)
    return -_quadrature(x, f, high, low)


# From the variable, the formula in it, and the other parts.
_BINDERS: dict[str, Callable[..., Node]] = {
    "prox": prox,
    "moreau": moreau,
    "series": _series,
    "quadrature": _quadrature,
}


class Converter:
    """`functions` gives each function parameter as the name of its variable and its formula.

    `covariances` gives the value, or the law of the eigenvalues, of each that has one.
    Formulas that are alike become one node, so that they are worked out once.
    """

    def __init__(
        self,
        unknowns: Collection[str],
        functions: Mapping[str, tuple[str, Written]],
        vectors: Mapping[str, Any] | None = None,
        covariances: Mapping[str, Given | Written] | None = None,
    ) -> None:
        self._covariances = covariances or {}
        self.unknowns, self.functions = unknowns, functions
        self._vectors = {name: Node("vector", data) for name, data in (vectors or {}).items()}
        self._closed = Memo[Written, Node](lambda tree: self._node(tree, {}))
        self._alike: dict[tuple[Any, ...], Node] = {}

    def __call__(self, tree: Written, bound: Mapping[str, Node] | None = None) -> Node:
        if bound and tree.head != "defined":
            return self._node(tree, bound)
        return self._closed(tree)

    def _vector(self, name: str) -> Node:
        if name not in self._vectors:
            raise UnsupportedError(f"the vector {name} has no value")
        return self._vectors[name]

    def _node(self, tree: Written, bound: Mapping[str, Node]) -> Node:
        head, data = tree.head, tree.data
        if head in ("mean", "entrywise", "spectral", "terms"):
            variables = {name: fresh(name) for name in (data if head == "mean" else [data])}
            inside = self(tree.parts[0], {**bound, **variables}), *(self(x, bound) for x in tree.parts[1:])
            return Node(head, (tuple(x.data for x in variables.values()),), inside)
        if head == "name" and data in bound:
            return bound[data]
        if (head, data) == ("law", "empirical"):
            return Node(head, data, (self._vector(tree.parts[0].data),))
        has_body = head in (*_BINDERS, "macro")
        parts = tuple(self(part, bound) for part in tree.parts[has_body:])
        key: tuple[Any, ...] = head, data, parts, bound.get(data) if head == "diff" else None
        if has_body:
            # A body may hold the variables that are bound around it, unless it is a function of the file.
            name = data[0] if head == "macro" else ""
            key = head, name, parts, None if name else (tree, *bound.items())
        if key not in self._alike:
            self._alike[key] = (self._bound if has_body else self._plain)(tree, parts, bound)
        return self._alike[key]

    def _bound(self, tree: Written, parts: tuple[Node, ...], bound: Mapping[str, Node]) -> Node:
        if tree.head == "macro":
            # Through variables, since the body may differentiate in one.
            variables = {name: fresh(name) for name in tree.data[1]}
            body = self(tree.parts[0], {**bound, **variables})
            names = {x.data for x in variables.values()}
            if any(node.head == "diff" and node.data in names for node in body.walk()):
                body = carried_out(body, names)
            return body.substituted({x.data: part for x, part in zip(variables.values(), parts, strict=True)})
        variable = fresh(tree.data)
        body = self(tree.parts[0], {**bound, tree.data: variable})
        return _BINDERS[tree.head](variable.data, body, *parts)

    def _plain(self, tree: Written, parts: tuple[Node, ...], bound: Mapping[str, Node]) -> Node:
        head, data = tree.head, tree.data
        match head:
            case "name":
                return Node("unknown" if data in self.unknowns else "name", data)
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
            case "matrix" if (
                data[0] == "covariance" and (given := self._covariances.get(data[1])) is not None
            ):
                return Node(
                    head, data, (*parts, Node("given", given) if isinstance(given, Given) else self(given))
                )
            case "inv":
                return Node("inverse", None, parts)
            case "call":
                return applied(data, *parts)
            case "apply" if data in self.functions:
                variable, body = self.functions[data]
                return self(body, {variable: parts[0]})
            case "entry":
                return Node(head, None, (self._vector(data), *parts))
            case "length":
                return as_node(len(self._vector(data).data))
            case "diff":
                return Node("diff", bound[data].data if data in bound else data, parts)
        if head not in (*_KEPT, *_MATRICES, *_OPERATORS):
            raise UnsupportedError(f"the checkers cannot read {data if head == 'apply' else head}")
        return Node(head, Fraction(data) if head == "number" else data, parts)
