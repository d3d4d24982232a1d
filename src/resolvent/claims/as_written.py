"""A comparison as the second route evaluates it: from its trees, not from what the engine made of them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import sympy as sp

from resolvent.checks.statement import Written, exact_values
from resolvent.derive.calculus.substitutions import needed_for
from resolvent.derive.language.claims import Comparison
from resolvent.derive.language.model import Bindings, Model, Point
from resolvent.derive.language.points import sample_points
from resolvent.derive.proofs.finding import Checkpoint
from resolvent.numerics.statements.nodes import Node, as_node, call
from resolvent.numerics.statements.opinions import Look


class AsWritten:
    """It raises UnsupportedError for what the second route cannot read."""

    def __init__(self, model: Model, comparison: Comparison, functions: Bindings) -> None:
        self.trees = (*comparison.sides, *comparison.given)
        names = {
            node.data for tree in self.trees for node in tree.walk() if node.head in ("name", "diff", "subs")
        }
        model = needed_for(model, sp.Tuple(*(x for x in model.determined if x.name in names)))
        self.model, self.written = model, Written(model, functions)
        self.lhs, self.rhs, *self.given = map(self.written.node, self.trees)
        self.work = 0.0

    def whole(self, point: Point) -> Point:
        """The point, with any value for each parameter that the engine did without."""
        parameters = self.model.parameters
        known = {p.name: point[p.name] for p in parameters if p.name in point}
        return next(iter(sample_points(parameters, 1, 0, known)), known)

    def sides(self, checkpoint: Checkpoint) -> list[Node]:
        """What the checkpoint's values are the values of."""
        sides = [side / self.written.formula(checkpoint.per) for side in (self.lhs, self.rhs)]
        gap = self.lhs - self.rhs
        if end := checkpoint.end:
            return [Node("limit", (end.name, end.side), (call("sign", gap), self.written.formula(end.point)))]
        for remainder in (node for node in gap.walk() if node.head == "O"):
            gauge, point = remainder.parts
            bare, full = (gap.rewritten({remainder: term}.get) for term in (as_node(0), gauge))
            sides = [Node("limit", (remainder.data, 0), (bare / (bare - full), point))]

        def one_sided(node: Node) -> Node | None:
            return replace(node, data=(node.data[0], checkpoint.side)) if node.head == "limit" else None

        return [side.rewritten(one_sided) for side in sides] if checkpoint.side else sides

    def looks(self, formulas: Sequence[Node], checkpoint: Checkpoint, budget: float) -> Iterator[Look]:
        """The formulas have no value where a condition of the claim fails."""
        point = self.whole(checkpoint.point)
        route = self.written.route(budget, point, self.trees)
        if self.given and "limit" not in formulas[0].heads:
            test = Node("relation", "and", tuple(self.given))
            formulas = [Node("piecewise", None, (formula, test)) for formula in formulas]
        for look in route.looks(formulas, partial(exact_values, point), checkpoint.root):
            self.work, budget = self.work + budget - route.budget, route.budget
            yield look
