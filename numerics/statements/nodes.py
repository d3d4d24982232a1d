"""Formulas as the second route holds them."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import count
from typing import Any, Generic, TypeAlias, TypeVar

Operand: TypeAlias = "Node | int | Fraction"

# These bind their variables in their first part, and an array takes each as one step.
LOOPS = ("integral", "series", "root")
_BINDERS = (*LOOPS, "mean", "entrywise", "spectral", "terms", "origin", "recursion")
_MATRICES = ("matrix", "identity", "zero", "stack", "entrywise", "spectral", "gradient", "jacobian")
FUNCTIONALS = ("tr", "det", "logdet", "norm")
# The data of a piecewise formula in which a test that cannot be decided fails. The first kind has no jumps.
CONTINUOUS, BLURRED = "continuous", "blurred"
_serial = count()
_K = TypeVar("_K")
_V = TypeVar("_V")


class _TooDeep(BaseException):
    """Carries the key that must be worked out first."""


class Memo(Generic[_K, _V]):
    """A recursive function that keeps its values. It follows a chain of any length on a short stack."""

    LEVELS = 24

    def __init__(self, function: Callable[[_K], _V]) -> None:
        self._function, self._depth = function, 0
        self.known: dict[_K, _V] = {}
        self._failed: dict[_K, Exception] = {}

    def __call__(self, key: _K) -> _V:
        if key in self.known:
            return self.known[key]
        if key in self._failed:
            raise self._failed[key]
        if self._depth >= self.LEVELS:
            raise _TooDeep(self, key)
        if self._depth:
            return self._worked_out(key)
        pending = [key]
        while pending:
            try:
                self._worked_out(pending[-1])
                pending.pop()
            except _TooDeep as deep:
                if deep.args[0] is not self:
                    raise
                pending.append(deep.args[1])
            except Exception as error:
                if len(pending) == 1:
                    raise
                # Whatever asked for it asks again, and may handle this.
                self._failed[pending.pop()] = error
        return self.known[key]

    def _worked_out(self, key: _K) -> _V:
        self._depth += 1
        try:
            self.known[key] = value = self._function(key)
        finally:
            self._depth -= 1
        return value


@dataclass(frozen=True, eq=False)
class Node:
    """The heads are those of a written tree, but for arithmetic, which is add, mul, inverse and power.

    `unknown` is the name of one. An `integral` is a mean over a standard normal or over [0, 1], and `origin`
    sets its variables to 0. What binds variables has their names first in its data. The other heads are:

    | head | parts | value |
    |---|---|---|
    | series | f, low, high | the sum. Sums and integrals begin as means, over `counting` and `lebesgue` |
    | root | g, x, whether x is it | the zero of g, of slope 1 or more. Its data says if no kink is missed |
    | beside | x | the next number to x that can be told from it, on the side that the data gives |
    | within | x, f, otherwise | x where f is finite and real |
    | vector | | none. Its data is the array, and it stands in an `entry` before the index |
    | given | | none. Its data is the value of a covariance, and it follows the shape of that matrix |
    | dense | scalars | what its data, a trace of dense matrices, gives for them |
    | recursion | steps, each initial value, each next one | the last states, of which a `state` picks one |
    """

    head: str
    data: Any = None
    parts: tuple["Node", ...] = ()

    def __post_init__(self) -> None:
        # Now, while the parts already know theirs: later it would take a recursion as deep as the formula.
        _ = self.free, self.heads, self.is_matrix

    @cached_property
    def free(self) -> frozenset[str]:
        if self.head in ("name", "unknown"):
            return frozenset([self.data])
        inside = frozenset[str]().union(*(part.free for part in self.parts))
        return inside.difference(self.data[0]) if self.head in _BINDERS else inside

    @cached_property
    def heads(self) -> frozenset[str]:
        return frozenset([self.head]).union(*(part.heads for part in self.parts))

    @cached_property
    def is_matrix(self) -> bool:
        return self.head in _MATRICES or (
            self.head not in FUNCTIONALS and any(p.is_matrix for p in self.parts)
        )

    def walk(self, skip: Callable[["Node"], bool] = lambda _: False) -> Iterator["Node"]:
        """Each distinct node once, parents first, and nothing below those to skip."""
        seen, pending = set(), [self]
        while pending:
            if (node := pending.pop()) not in seen:
                seen.add(node)
                yield node
                pending += () if skip(node) else reversed(node.parts)

    def outermost(self, *heads: str) -> Iterator["Node"]:
        """The nodes with one of these heads that stand inside no other."""
        return (node for node in self.walk(lambda node: node.head in heads) if node.head in heads)

    def rewritten(self, rule: Callable[["Node"], "Node | None"]) -> "Node":
        """The node rewritten from the top down. Where the rule gives None, its parts are rewritten."""

        @Memo
        def visit(node: Node) -> Node:
            parts = () if (new := rule(node)) else tuple(map(visit, node.parts))
            return new or (node if parts == node.parts else Node(node.head, node.data, parts))

        return visit(self)

    def substituted(self, values: Mapping[str, "Node"]) -> "Node":
        def rule(node: Node) -> Node | None:
            if node.free.isdisjoint(values):
                return node
            return values[node.data] if node.head in ("name", "unknown") else None

        return self.rewritten(rule)

    def __add__(self, other: Operand) -> "Node":
        return Node("add", None, (self, as_node(other)))

    def __mul__(self, other: Operand) -> "Node":
        return Node("mul", None, (self, as_node(other)))

    def __neg__(self) -> "Node":
        return as_node(-1) * self

    def __sub__(self, other: Operand) -> "Node":
        return self + -as_node(other)

    def __rsub__(self, other: Operand) -> "Node":
        return as_node(other) - self

    def __truediv__(self, other: Operand) -> "Node":
        return self * Node("inverse", None, (as_node(other),))

    def __rtruediv__(self, other: Operand) -> "Node":
        return as_node(other) / self

    def __pow__(self, other: Operand) -> "Node":
        return Node("power", None, (self, as_node(other)))

    __radd__, __rmul__ = __add__, __mul__


def as_node(value: Operand) -> Node:
    return value if isinstance(value, Node) else Node("number", Fraction(value))


def call(name: str, *arguments: Operand) -> Node:
    return Node("call", name, tuple(map(as_node, arguments)))


def sqrt(x: Operand) -> Node:
    return as_node(x) ** Fraction(1, 2)


def where(
    left: Operand, operator: str, right: Operand, value: Operand, otherwise: Operand, kind: str | None = None
) -> Node:
    test = Node("relation", operator, (as_node(left), as_node(right)))
    return Node("piecewise", kind, (as_node(value), test, as_node(otherwise), Node("relation", "and")))


def fresh(stem: str) -> Node:
    """A variable that nothing else is called, so that no substitution can capture it."""
    return Node("name", f"{stem.partition('#')[0]}#{next(_serial)}")


def peeled(node: Node) -> tuple[Node, int]:
    """What the derivatives in this one's variable act on, and their number."""
    body, order = node, 0
    while body.head == "diff" and body.data == node.data:
        body, order = body.parts[0], order + 1
    return body, order


PI, NAN, INFINITY = (Node("constant", name) for name in ("pi", "nan", "inf"))
