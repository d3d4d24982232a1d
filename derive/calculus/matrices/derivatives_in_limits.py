"""Gradients under a limit of large sizes. They are taken at finite size, before the limit."""

import sympy as sp

from resolvent.derive.calculus.matrices.gradients import conditions
from resolvent.derive.calculus.matrices.variation import differentiated
from resolvent.derive.language import matrices as m
from resolvent.derive.language.errors import NoRuleError
from resolvent.derive.language.matrix_operators import Derivative
from resolvent.derive.language.operators import Total


def without_gradients(scalar: sp.Expr) -> sp.Expr:
    """With the derivatives in matrices carried out. Those in parameters are left to the limit."""
    if not (nodes := scalar.atoms(Derivative)):
        return scalar
    inside = sp.Tuple(*nodes)
    if inside.has(Total, m.Slope) or conditions.needs(inside) or conditions.scalar_kinks(inside):
        raise NoRuleError(
            "No limit is taken of a gradient that acts through a kink, a pinv or a diff in a parameter. "
            "Write the gradient out."
        )
    return scalar.xreplace({node: differentiated(node) for node in nodes})
