"""Traces of forms whose letters are `diagonal` or `blocks`, as formulas in their entries."""

from collections.abc import Callable
from functools import cache, reduce
from operator import add, mul

import sympy as sp

from resolvent.derive.calculus.matrices import deterministic
from resolvent.derive.calculus.matrices.sums import IrreducibleError
from resolvent.derive.language import traces
from resolvent.derive.language.traces import Letter

# The order of the largest small matrix that is inverted in symbols.
MAX_INVERTED = 2


def _inverse(value: sp.ImmutableMatrix) -> sp.ImmutableMatrix:
    result = sp.zeros(value.rows)
    for group in value.connected_components():
        if len(group) > MAX_INVERTED:
            raise IrreducibleError("its blocks are too large to invert in symbols")
        part = value.extract(group, group)
        determinant = part[0, 0] if len(group) == 1 else part[0, 0] * part[1, 1] - part[0, 1] * part[1, 0]
        adjugate = sp.eye(1) if len(group) == 1 else part.trace() * sp.eye(2) - part
        for a, i in enumerate(group):
            for b, j in enumerate(group):
                result[i, j] = adjugate[a, b] / determinant
    return sp.ImmutableMatrix(result)


def _on_atom(form: sp.Expr, values: dict[Letter, sp.ImmutableMatrix], order: int) -> sp.ImmutableMatrix:
    @cache
    def small(node: sp.Expr) -> sp.ImmutableMatrix:
        if all(values[letter].is_diagonal() for letter in traces.letters(node)):
            rows = ({letter: value[k, k] for letter, value in values.items()} for k in range(order))
            return sp.ImmutableMatrix.diag(*(traces.on_eigenvalues(node, row) for row in rows))
        if isinstance(node, Letter):
            return values[node]
        if node.is_Add or node.is_Mul:
            return reduce(add if node.is_Add else mul, map(small, node.args))
        if not node.is_Pow:
            raise IrreducibleError("a function of blocks has no formula")
        base = small(node.base)
        base = base if node.exp.is_Integer else deterministic.square_root(base, str(node.base))
        return reduce(mul, [_inverse(base) if node.exp < 0 else base] * abs(node.exp.p))

    return small(form)


def explicit_trace(form: sp.Expr, limit: Callable[[sp.Expr], sp.Expr]) -> sp.Expr | None:
    """The trace over the order, or None if it holds a covariance. `limit` takes sizes out of weights."""
    if traces.covariances(form):
        return None
    letters = traces.letters(form)
    layout = deterministic.Layout([letter.matrix for letter in letters], limit)
    columns = {letter: layout.values(letter.matrix, letter.matrix.entries) for letter in letters}
    parts = []
    for k, weight in enumerate(layout.weights):
        values = {letter: column[k] for letter, column in columns.items()}
        if layout.order == 1:
            parts.append(
                weight * traces.on_eigenvalues(form, {x: value[0, 0] for x, value in values.items()})
            )
        else:
            parts.append(weight * _on_atom(form, values, layout.order).trace() / layout.order)
    if (value := sp.Add(*parts)).has(sp.zoo, sp.nan):
        raise IrreducibleError("a block of the pencil is singular")
    return value
