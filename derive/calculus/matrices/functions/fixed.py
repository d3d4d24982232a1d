"""A function of a deterministic symmetric matrix, on the small matrix that it is on one atom."""

import itertools

import sympy as sp

from resolvent.derive.calculus.matrices.functions.scalars import (
    Leading,
    at_eigenvalue,
    grown,
    is_continuous,
    unit,
)
from resolvent.derive.calculus.matrices.products import X, value_at
from resolvent.derive.calculus.matrices.scaling import LOG_SCALE, Growth
from resolvent.derive.language import matrices as m
from resolvent.derive.language import printing
from resolvent.derive.language.errors import InputError


def at_scale(node: m.Spectral, order: sp.Rational, is_exact: bool, leading: Leading) -> Growth:
    """The function of the matrix over D^order, whose eigenvalues are of order one."""
    formula = value_at(node.function, X * unit(node.shape[0], leading) ** order if order.is_finite else X)
    # An eigenvalue may sit on a jump, where what is of lower order decides.
    moves = formula.has(m.Functional) or any(x.has(m.Size) for x in formula.atoms(sp.Add))
    growth = grown(formula, node, leading)
    if growth.coefficient.has(LOG_SCALE) or ((moves or not is_exact) and not is_continuous(formula)):
        raise InputError(
            f"in {printing.text(node)} the function is not continuous, so terms of lower order in the size "
            "may matter. Write its argument with no size and no trace."
        )
    return growth


def function_of(formula: sp.Expr, is_semidefinite: bool, value: sp.ImmutableMatrix, text: str) -> sp.Matrix:
    """By Lagrange's interpolation at the distinct eigenvalues of each part that the matrix falls into."""
    result = sp.zeros(value.rows)
    for group in value.connected_components():
        part, one = value.extract(group, group), sp.eye(len(group))
        roots = {part[0, 0]: 1}
        if len(group) > 1:
            roots = sp.roots(part.charpoly(), cubics=not part.free_symbols, trig=True, quartics=False)
        if sum(roots.values()) < len(group):
            raise InputError(f"the eigenvalues of {text} have no closed form. Declare it as a covariance.")
        if (
            len(roots) < len(group)
            and not sp.prod((part - x * one for x in roots), one).expand().is_zero_matrix
        ):
            raise InputError(f"{text} is complex, and has no basis of eigenvectors.")
        for root in roots:
            if (image := at_eigenvalue(formula, root, is_semidefinite)) is sp.nan:
                raise InputError(f"the function of {text} has no value at its eigenvalue {root}.")
            projection = sp.prod(
                ((part - other * one) / (root - other) for other in roots if other != root), one
            )
            for (a, i), (b, j) in itertools.product(enumerate(group), repeat=2):
                result[i, j] += image * sp.expand(projection[a, b])
    return sp.ImmutableMatrix(result)
