"""A closed form with the values that were given put in."""

import sympy as sp

from resolvent.derive.language import matrices as m
from resolvent.derive.language.errors import UndefinedError
from resolvent.derive.language.matrix_operators import Derivative
from resolvent.derive.language.model import Point
from resolvent.derive.language.operators import Operator
from resolvent.evaluation.exact.closing import Case, Closed
from resolvent.evaluation.exact.results import Formula


def _tidied(node: m.Matrix) -> m.Matrix:
    """Without the factors 1 and the terms 0 that values have made."""
    if isinstance(node, m.Scaled):
        return m.Zero(*node.shape) if node.scalar == 0 else m.scaled(*node.args)
    kept = [term for term in node.args if not isinstance(term, m.Zero)]
    return m.total(kept) if kept else m.Zero(*node.shape)


def _put_in(formula: sp.Basic, point: Point) -> sp.Basic:
    """Shapes keep their names, to fit the declarations. So does what is yet to be worked out."""
    values = {x: point[x.name] for x in formula.free_symbols if x.name in point}
    if not values:
        return formula
    kept = formula.atoms(m.Named, m.Identity, m.Zero, m.Slope, Derivative)
    kept |= {x for x in formula.atoms(Operator) if not values.keys().isdisjoint(x.args[1:2])}
    found = formula.xreplace({**values, **{x: x for x in kept}})
    if found.has(sp.nan, sp.zoo):
        raise UndefinedError("it is undefined at these values, as at a pole.")
    return found.replace(lambda x: isinstance(x, m.Scaled | m.MatrixSum), _tidied)


def _condition(relation: sp.Rel, point: Point) -> sp.Basic:
    found = relation.xreplace({x: point[x.name] for x in relation.free_symbols if x.name in point})
    if found == relation or len(found.free_symbols) != 1:
        return found
    (size,), gap = found.free_symbols, found.lhs - found.rhs
    if not (slope := gap.diff(size)).is_number:
        return found
    return (found.func if slope > 0 else found.reversed.func)(size, sp.expand(size - gap / slope))


def _step(relation: sp.Rel) -> sp.Expr:
    margin = -sp.S.Half if relation.rel_op in ("<", ">") else sp.S.Half
    return sp.Heaviside(relation.gts - relation.lts + margin)


def formula_at(closed: Closed, point: Point) -> Formula:
    cases = []
    for formula, conditions in closed.cases:
        left = [_condition(x, point) for x in conditions]
        if sp.false not in left:
            cases.append(Case(_put_in(formula, point), tuple(x for x in left if x != sp.true)))
    if not cases:
        raise closed.absence(point)
    if not cases[1:]:
        return Formula(*cases[0])
    # The file syntax has no cases. Sizes are whole, so a step half-way between them picks each.
    terms = [sp.Mul(*map(_step, case.on_sizes)) * case.formula for case in cases]
    whole = m.total(terms) if isinstance(terms[0], m.Matrix) else sp.Add(*terms)
    found = Formula(whole, (sp.Or(*(sp.And(*case.conditions) for case in cases)),))
    found.cases = tuple(Formula(*case) for case in cases)
    return found
