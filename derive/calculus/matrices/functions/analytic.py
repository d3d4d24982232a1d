"""Where a function of the eigenvalue X is analytic, as far as its form shows."""

from enum import IntEnum

import sympy as sp

from resolvent.derive.calculus.matrices.products import X
from resolvent.derive.language import records

_ENTIRE = (sp.exp, sp.sin, sp.cos, sp.sinh, sp.cosh, sp.erf, sp.erfc)


class Region(IntEnum):
    """Each is a part of the one before. The first two allow a pole at 0."""

    PLANE = 0
    # The right half-plane and a disc about 0, whose radius is 1/rate.
    RIGHT_AND_ZERO = 1
    RIGHT = 2
    NONE = 3


def _keeps_off_the_cut(base: sp.Expr) -> bool:
    """A quadratic with no negative coefficient is neither 0 nor negative in the right half-plane."""
    if not base.is_polynomial(X):
        return False
    coefficients = sp.Poly(base, X).all_coeffs()
    return len(coefficients) <= 3 and all(c.is_nonnegative for c in coefficients)


def region(formula: sp.Expr, allows_pole: bool = True) -> Region:
    if not formula.has(X) or formula == X:
        return Region.PLANE
    first = formula.args[0]
    if formula.is_Add or formula.is_Mul:
        return max(region(part, allows_pole) for part in formula.args)
    if isinstance(formula, _ENTIRE):
        return region(first, False)
    if isinstance(formula, sp.tanh) and not (first / X).has(X):
        return Region.RIGHT_AND_ZERO
    if not isinstance(formula, sp.Pow | sp.log):
        return Region.NONE
    power = formula.exp if formula.is_Pow else sp.nan
    if power.has(X):
        return region(power, False) if first.is_positive and not first.has(X) else Region.NONE
    if power.is_integer and power.is_nonnegative:
        return region(first, allows_pole)
    if first == X and power.is_integer and allows_pole:
        return Region.PLANE
    if not (_keeps_off_the_cut(first) or (power.is_integer and _keeps_off_the_cut(-first))):
        return Region.NONE
    return Region.RIGHT_AND_ZERO if first.xreplace({X: sp.S.Zero}).is_nonzero else Region.RIGHT


def rate(formula: sp.Expr) -> sp.Expr:
    """Within 1/rate of 0 the function has no singularity but a pole at 0, and no exponential grows much."""

    def steepness(inner: sp.Expr) -> sp.Expr:
        first, second = (inner.diff(X, k).xreplace({X: sp.S.Zero}) for k in (1, 2))
        return abs(first) + sp.sqrt(abs(second))

    found = set()
    for node in (x for x in formula.atoms(sp.Function, sp.Pow) if x.has(X)):
        base, power = node.args if node.is_Pow else (node.args[0], sp.S.One)
        if power.has(X):
            found.add(steepness(power * sp.log(base)))
        elif not isinstance(node, sp.Pow | sp.log):
            found.add(steepness(base))
        elif (
            not (power.is_Integer and 0 < power < 8 and node.is_Pow)
            and (at_zero := base.xreplace({X: sp.S.Zero})).is_nonzero
        ):
            found.add((1 + abs(power)) * steepness(base / at_zero))
    return sp.Add(*found)


def pieces(formula: sp.Expr) -> list[tuple[sp.Expr | None, sp.Expr]] | None:
    """Pairs (c, g) such that the function is the sum of the g for which X > c, or c is None.

    None unless each of its kinks is at the zero of a line whose slope has a known sign.
    """
    kinks = [node for node in sp.ordered(formula.atoms(*records.KINKED)) if node.has(X)]
    if not kinks:
        return [(None, formula)] * (formula != 0)
    switch, _ = records.sides(kinks[0])
    if (slope := switch.diff(X)).has(X) or not (slope.is_positive or slope.is_negative):
        return None
    place = -switch.xreplace({X: sp.S.Zero}) / slope

    def beside(side: int) -> sp.Expr:
        def chosen(node: sp.Expr) -> sp.Expr:
            own, values = records.sides(node)
            ratio = sp.cancel(own / (X - place))
            return (
                values[1 + side * sp.sign(ratio)] if not ratio.has(X) and sp.sign(ratio).is_number else node
            )

        return formula.replace(lambda node: isinstance(node, records.KINKED) and node.has(X), chosen)

    if (below := pieces(beside(-1))) is None or (change := pieces(beside(1) - beside(-1))) is None:
        return None
    return [*below, *((place if c is None else sp.Max(c, place), g) for c, g in change)]
