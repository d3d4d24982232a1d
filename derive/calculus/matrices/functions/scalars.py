"""What is asked of the scalar function that is applied to a matrix. It is a formula in `products.X`."""

from collections.abc import Callable

import sympy as sp

from resolvent.derive.calculus.expectations.calculus import integrand_at
from resolvent.derive.calculus.matrices.products import X
from resolvent.derive.calculus.matrices.scaling import Growth, UnboundedError
from resolvent.derive.language import matrices as m
from resolvent.derive.language import records
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.forms import is_undefined
from resolvent.derive.language.functions import unfold
from resolvent.derive.language.printing import text

Leading = Callable[[sp.Expr], Growth]
_NONNEGATIVE = sp.Dummy("x", nonnegative=True)


def at_eigenvalue(formula: sp.Expr, place: sp.Expr, is_semidefinite: bool) -> sp.Expr:
    """The value, or else the limit, which at 0 is from the right for a semidefinite matrix. NaN if none."""
    traces = {trace: sp.Dummy(real=trace.is_real) for trace in formula.atoms(m.Functional)}
    x = _NONNEGATIVE if is_semidefinite else X
    value = integrand_at(unfold(formula.xreplace(traces | {X: x})), x, place)
    if is_undefined(value) and not value.has(sp.Piecewise):
        return sp.nan
    return value.xreplace({symbol: trace for trace, symbol in traces.items()})


def is_continuous(formula: sp.Expr) -> bool:
    """Whether its form shows that the function is continuous on the whole line."""
    if not formula.has(X) or formula == X:
        return True
    if formula.is_Pow:
        is_plain = formula.exp.is_positive or formula.base.is_positive
    else:
        is_plain = formula.is_Add or formula.is_Mul or isinstance(formula, (*records.SMOOTH, *records.KINKED))
    return (
        bool(is_plain) and not isinstance(formula, records.JUMPING) and all(map(is_continuous, formula.args))
    )


def unit(size: sp.Expr, leading: Leading) -> sp.Expr:
    """The common scale D of the sizes."""
    return size / leading(size).coefficient


def grown(formula: sp.Expr, subject: m.Matrix, leading: Leading) -> Growth:
    """The leading term of a function of eigenvalues of order one, whose coefficients may hold sizes."""
    try:
        return leading(formula)
    except UnboundedError:
        raise InputError(
            f"in {text(subject)} the argument of the function grows with the size. Divide the matrix by a "
            "size, as in X.T @ X/n."
        ) from None
