"""The one way to compute something from a matrix expression, node by node."""

from typing import ClassVar, Generic, TypeVar

import sympy as sp

from resolvent.derive.language.matrices import no_rule

_T = TypeVar("_T")


class Walker(Generic[_T]):
    """Calling it on a node applies `rule`, once for each distinct node.

    A subclass's `rule` matches the nodes that it knows, and ends in `super().rule(node)`, which refuses any
    other node by name. It matches families of kinds and single operations, never `Unary` or `Matrix`.
    """

    # What it computes, to end the sentence "There is no rule for ... in".
    task: ClassVar[str]

    def __init__(self) -> None:
        self.known: dict[sp.Basic, _T] = {}

    def __call__(self, node: sp.Basic) -> _T:
        if node not in self.known:
            self.known[node] = self.rule(node)
        return self.known[node]

    def rule(self, node: sp.Basic) -> _T:
        raise no_rule(node, self.task)
