"""The positive root of a quadratic, in the form that adds only numbers of one sign."""

from collections.abc import Collection
from itertools import chain, count

import sympy as sp

from resolvent.derive.backends.stability.nodes import either
from resolvent.derive.kernel.stages import Assignment, System
from resolvent.derive.language.domains import POSITIVE

_MOST_OPERATIONS = 60


def _free(name: str, taken: Collection[str]) -> str:
    return next(x for x in chain([name], (f"{name}{k}" for k in count(1))) if x not in taken)


def positive_root(system: System, taken: Collection[str]) -> list[Assignment] | None:
    """Assignments that end with the unknown, if its equation is a·x² + b·x = c with a and c positive."""
    (unknown, *others), residual = system.unknowns, system.residuals[0]
    x = unknown.symbol
    if others or unknown.domain != POSITIVE or system.regulated or sp.count_ops(residual) > _MOST_OPERATIONS:
        return None
    powers = [power.exp for power in residual.atoms(sp.Pow) if power.base.has(x)]
    if not residual.is_rational_function(x) or any(abs(power) > 4 for power in powers):
        return None
    # Clearing a denominator must neither add a root nor hide a pole.
    if not all(power.base.is_nonzero for power in residual.atoms(sp.Pow) if not power.exp.is_positive):
        return None
    curve = sp.Poly(sp.numer(sp.together(residual)), x)
    if curve.degree() != 2:
        return None
    a, b, c = map(sp.factor, (-curve if curve.nth(0).is_positive else curve).all_coeffs())
    if not ((a.is_positive or (a.is_nonnegative and b.is_positive)) and c.is_negative and b.is_real):
        return None
    linear, total = sp.Dummy(_free("b", taken), real=True), sp.Dummy(_free("s", taken), positive=True)
    if b.is_nonnegative or b.is_nonpositive:
        root = sp.sqrt(b**2 - 4 * a * c)
        return [Assignment(x, -2 * c / (b + root) if b.is_nonnegative else (root - b) / (2 * a))]
    return [
        Assignment(linear, b),
        Assignment(total, abs(linear) + sp.sqrt(linear**2 - 4 * a * c)),
        Assignment(x, either(linear, -2 * c / total, total / (2 * a))),
    ]
