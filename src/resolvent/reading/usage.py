"""What the use of a name says of it: that it is a vector, or that it counts."""

from collections.abc import Iterable
from dataclasses import replace

from resolvent.derive.language.matrices import Size
from resolvent.derive.language.records import FUNCTIONS
from resolvent.reading import syntax
from resolvent.reading.declarations import Declarations, Variable


def vector_names(tree: syntax.Node) -> list[str]:
    """The names that an expression uses as vectors."""
    uses = (
        node.operands[0]
        for node in syntax.walk(tree)
        if isinstance(node, syntax.Branch) and node.operands
        if isinstance(node, syntax.Indexed)
        or (isinstance(node, syntax.Call) and node.name in ("len", "empirical"))
    )
    return [x.name for x in uses if isinstance(x, syntax.Name) and x.name not in ("E", *FUNCTIONS)]


def counting_names(trees: Iterable[syntax.Node], ends: Iterable[syntax.Node] = ()) -> set[str]:
    """The names that stand as an index or an end of a sum, alone or beside numbers."""
    pending, names = [*ends], set()
    for node in (node for tree in trees for node in syntax.walk(tree)):
        if isinstance(node, syntax.Indexed) or (isinstance(node, syntax.Call) and node.name == "sum"):
            pending += node.operands[1 if isinstance(node, syntax.Indexed) else 2 :]
    for end in pending:
        if isinstance(end, syntax.Name):
            names.add(end.name)
        elif isinstance(end, syntax.Sum) or (isinstance(end, syntax.Operation) and end.kind == "negate"):
            pending += end.operands
    return names


def with_counts(found: Declarations) -> dict[str, Variable]:
    """The parameters, of which those that count terms or steps take only whole numbers."""
    whole = counting_names((f.tree for f in found.formulas), [found.steps.tree] if found.steps else [])
    return {
        name: replace(p, domain=replace(p.domain, shape=replace(p.domain.shape, kind="integer")))
        if name in whole and p.domain.shape.kind == "real"
        else p
        for name, p in found.parameters.items()
    }


def count_sizes(found: Declarations, in_shapes: Iterable[str]) -> dict[str, Size]:
    """The integer parameters that stand in the shape of a matrix."""
    whole = {name for name, p in found.parameters.items() if p.domain.shape.kind == "integer"}
    return {name: Size(name) for name in in_shapes if name in whole}
