"""Means over matrices in a simulation of a limit, which itself averages over every draw."""

from itertools import count

from resolvent.numerics.errors import UnsupportedError
from resolvent.numerics.statements.nodes import Node

_LINEAR = ("add", "mul", "transpose", "tr", "stack", "diff", "kron", "hadamard", "vec", "diag")
MAX_POWER = 8


def with_copies(formula: Node) -> Node:
    """The formula with the body for each mean, in copies of its matrices that nothing else uses.

    That has the same mean if the formula is a polynomial in its means. Any other is refused.
    """
    serial = count()

    def visit(node: Node) -> Node:
        if "average" not in node.heads:
            return node
        if node.head == "average":
            body, *leaves = node.parts
            names, mark = {leaf.data for leaf in leaves}, next(serial)

            def copied(x: Node) -> Node | None:
                is_own = x.head == "matrix" and x.data in names
                return Node(x.head, (x.data[0], f"{x.data[1]}#{mark}"), x.parts) if is_own else None

            return visit(body).rewritten(copied)
        if (
            node.head == "power"
            and node.parts[1].head == "number"
            and node.parts[1].data in range(1, MAX_POWER)
        ):
            return visit(Node("mul", None, node.parts[:1] * int(node.parts[1].data)))
        if node.head not in _LINEAR:
            raise UnsupportedError("a simulation of a limit takes only polynomials in means over matrices")
        return Node(node.head, node.data, tuple(map(visit, node.parts)))

    return visit(formula)
