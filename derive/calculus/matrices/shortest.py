"""The form of an exact scalar or matrix that a careful author would print."""

import sympy as sp

from resolvent.derive.calculus.matrices.chains import flattened
from resolvent.derive.language import matrices as m


def shortest(expression: sp.Basic) -> sp.Basic:
    """An expression of the same value wherever this one is defined."""
    return flattened(expression) if isinstance(expression, m.Matrix) else expression
