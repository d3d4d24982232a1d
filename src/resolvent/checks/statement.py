"""A Model handed to the second route, as it was written."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import sympy as sp
from flint import acb, arb, fmpq

from resolvent.derive.language.covariances import CovarianceValue
from resolvent.derive.language.domains import Domain
from resolvent.derive.language.model import Bindings, Model, Point
from resolvent.derive.language.vectors import Vector
from resolvent.derive.language.written import Tree, tree_of_formula
from resolvent.derive.runtime.covariances import _covariance
from resolvent.numerics.covariances import Given
from resolvent.numerics.errors import UnsupportedError
from resolvent.numerics.statements.conversion import Converter
from resolvent.numerics.statements.evaluation import Evaluation, Goal, Range, Statement
from resolvent.numerics.statements.functions import Ball
from resolvent.numerics.statements.integrands import gradient
from resolvent.numerics.statements.nodes import Node
from resolvent.numerics.statements.opinions import SecondRoute
from resolvent.numerics.statements.proportions import weights_of
from resolvent.numerics.statements.simulation import Simulation
from resolvent.numerics.statements.traces import without_sizes

_SIGNS = {"minimum": 1, "maximum": -1}


def holds_matrices(node: Node, model: Model) -> bool:
    """Whether this stands for a limit of growing sizes."""
    return bool(node.heads & {"matrix", "identity"} or node.free & {size.name for size in model.sizes})


def exact(value: sp.Expr) -> Ball:
    """A constant, at the current precision."""
    if value.is_Rational:
        return fmpq(value.p, value.q)
    return Evaluation(Statement(), 0, 1e6)(Converter((), {})(tree_of_formula(value)), {})


def exact_values(point: Point) -> dict[str, Ball]:
    return {name: exact(value) for name, value in point.items()}


def _given(value: CovarianceValue) -> Given | Tree:
    """A matrix is what is left of it without its rounding noise."""
    if value.data is None:
        return tree_of_formula(value.law)
    eigenvalues, basis = _covariance(value.name, value.data)
    if basis is None:
        return Given(eigenvalues)
    matrix = value.data if eigenvalues.all() else (basis * eigenvalues) @ basis.T
    return Given((matrix + matrix.T) / 2)


class Written:
    """`functions` are the values of the function parameters, vectors and covariances, if not the model's."""

    def __init__(self, model: Model, functions: Bindings | None = None) -> None:
        self.model, unknowns = model, tuple(unknown.name for unknown in model.unknowns)
        optimised = [optimised.parameter for optimised in model.optimised]
        bound = {**model.functions, **model.vectors, **model.covariances, **(functions or {})}
        self._convert = Converter(
            (*unknowns, *(p.name for p in optimised)),
            {
                name: ("x#f", tree_of_formula(f.expr, {f.variables[0]: "x#f"}))
                for name, f in bound.items()
                if isinstance(f, sp.Lambda)
            },
            {name: v.data for name, v in bound.items() if isinstance(v, Vector) and v.data is not None},
            {name: _given(v) for name, v in bound.items() if isinstance(v, CovarianceValue) and v.is_given},
        )
        self._sizes = {
            size.name: self._convert(tree_of_formula(share)) for size, share in model.sizes.items()
        }
        self._trees, self._lasts = model.system_trees(), self._last_states()
        states = model.recursion.states if model.recursion else ()
        ranges = {v.name: self._range(v.domain) for v in (*model.parameters, *optimised)}
        ranges |= {state.name: self._range(state.domain) for state in states}
        ranges |= {u.name: self._range(u.domain) for u in model.unknowns}
        statement = Statement(
            ranges, unknowns, self._residuals(), optimised=self._goal(), states=(*self._lasts.values(),)
        )
        self.statement = self._with_branch_rule(statement)

    def node(self, tree: Tree, bound: Mapping[str, Node] | None = None) -> Node:
        """Outside the recursion, a state is its last value."""
        found = self._convert(tree, bound)
        if self._lasts and any(n.head == "diff" and n.data in self._lasts for n in found.walk()):
            raise UnsupportedError("the checkers take no derivative in the last value of a state")
        return without_sizes(found.substituted(self._lasts), self._sizes)

    def _last_states(self) -> dict[str, Node]:
        if not (recursion := self.model.recursion):
            return {}
        tree, states = self.model.tree, recursion.states
        trees = [tree(recursion.steps, "recursion", "steps")]
        trees += [tree(state.initial, "recursion", state.name, "initial") for state in states]
        trees += [tree(state.next, "recursion", state.name, "next") for state in states]
        run = Node("recursion", (tuple(state.name for state in states),), tuple(map(self._convert, trees)))
        return {state.name: Node("state", k, (run,)) for k, state in enumerate(states)}

    def _goal(self) -> Goal | None:
        if not self.model.optimised:
            return None
        first, parameters = self.model.optimised[0], [x.parameter for x in self.model.optimised]
        objective = self.node(self.model.tree(first.objective, "optimised", first.parameter.name))
        given = tuple(self.formula(link) for p in parameters for link in p.given)
        return Goal(tuple(p.name for p in parameters), objective, _SIGNS[first.select], given)

    def _with_branch_rule(self, statement: Statement) -> Statement:
        model, names = self.model, statement.unknowns
        if not names:
            return statement
        sides, starts = list(map(self.node, self._trees)), {u.name: u.start for u in model.unknowns}
        upper = [p.name for p in model.parameters if p.domain.kind == "upper" and p.name in statement.inputs]
        # An iteration can be run as written only if each unknown stands alone on a left side.
        updates = {
            x.data: rhs for x, rhs in zip(sides[::2], sides[1::2], strict=False) if x.head == "unknown"
        }
        steps = tuple(updates[name] for name in names) if updates.keys() == set(names) else None
        given = tuple(map(self.formula, model.given))
        return replace(
            statement,
            given=given,
            selected=Goal(names, sides[0], _SIGNS[model.select], given) if model.select in _SIGNS else None,
            updates=steps if model.select == "iteration" else (),
            spectral=next(iter(upper), None),
            starts={name: self.formula(start) for name, start in starts.items() if start is not None},
        )

    def _range(self, domain: Domain) -> Range:
        low, high = self.formula(domain.low), self.formula(domain.high)
        return Range(domain.kind, low, high, domain.low_closed, domain.high_closed)

    def _residuals(self) -> tuple[Node, ...]:
        sides = [self.node(tree) for tree in self._trees]
        if self.model.equations:
            return tuple(lhs - rhs for lhs, rhs in zip(sides[::2], sides[1::2], strict=True))
        return tuple(gradient(sides[0], unknown.name) for unknown in self.model.unknowns)

    def formula(self, formula: sp.Basic) -> Node:
        return self.node(tree_of_formula(formula))

    def outputs(self) -> dict[str, Node]:
        return {name: self.node(tree) for name, tree in self.model.output_trees().items()}

    def equations(self) -> dict[str, Node]:
        """The residuals, under the names that a check gives them."""
        names = [f"the residual of equation {i + 1}" for i in range(len(self.model.equations))]
        names = names or [f"the slope in {unknown.name}" for unknown in self.model.unknowns]
        return dict(zip(names, self.statement.residuals, strict=True))

    def moved_setters(self, formula: Node) -> set[str]:
        """The parameters in which the formula differentiates matrices, though they settle a dimension."""
        nodes = list(formula.walk())
        shares = [
            self.formula(share) for size, share in self.model.sizes.items() if size.name in formula.free
        ]
        shares += [weight for node in nodes for weight in weights_of(node)]
        moved = {node.data for node in nodes if node.head == "diff" and holds_matrices(node, self.model)}
        return moved & {name for share in shares for name in share.free}

    def route(self, budget: float, point: Point, trees: Iterable[Tree]) -> SecondRoute:
        """The second route, with digits enough to see every number in the point and the trees."""
        numbers = [n.data for tree in (*trees, *self._trees) for n in tree.walk() if n.head == "number"]
        numbers += [x for value in point.values() for x in sp.S(value).atoms(sp.Rational)]
        bits = max((max(abs(x.numerator), x.denominator).bit_length() for x in numbers), default=0)
        return SecondRoute(self.statement, budget, bits // 3)

    def simulation(self, formulas: Sequence[Node], point: Point, root: Mapping[str, acb | arb]) -> Simulation:
        sizes = {size.name: self.formula(share) for size, share in self.model.sizes.items()}
        return Simulation(self.statement, formulas, {**point, **root}, sizes)
