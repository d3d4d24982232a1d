"""Systems that have only one root in the upper half-plane, so that no path need be followed to find it.

Let each equation be x = -c/(z + D), where c > 0 and Im D ≥ 0 whenever all unknowns are above the axis. This
maps the half-plane into a proper part of itself, so by the Schwarz-Pick lemma any two points come closer,
and they cannot both be roots.
"""

import sympy as sp

from resolvent.derive.kernel.stages import System
from resolvent.derive.language.model import Equation

MAX_OPERATIONS = 120


def _keeps_side(node: sp.Expr, side: int, upper: tuple[sp.Symbol, ...], depth: int = 3) -> bool:
    """Whether side·Im(node) ≥ 0 is seen to hold wherever the symbols `upper` are above the axis."""
    if not node.has(*upper):
        return bool(node.is_real)
    if node.is_Symbol:
        return side > 0
    if node.is_Add:
        return all(_keeps_side(term, side, upper, depth) for term in node.args)
    factor, rest = node.as_independent(*upper, as_Add=False)
    if factor != 1:
        sign = 1 if factor.is_nonnegative else -1 if factor.is_nonpositive else 0
        return bool(sign) and _keeps_side(rest, sign * side, upper, depth)
    if node.is_Pow and node.exp == -1 and _keeps_side(node.base, -side, upper, depth):
        return True
    # One step of a continued fraction, in each unknown in turn.
    top, bottom = sp.fraction(node)
    for x in upper if depth and bottom != 1 else ():
        parts = sp.collect(sp.expand(bottom), x, evaluate=False).items()
        terms = [sp.factor(power * part / top) for power, part in parts]
        if all(_keeps_side(term, -side, upper, depth - 1) for term in terms):
            return True
    return False


def _solved_for(z: sp.Symbol, equation: Equation) -> list[sp.Expr]:
    """The terms of a sum that equals z."""
    lhs, rhs = equation.lhs, equation.rhs
    for difference in (lhs - rhs, 1 / lhs - 1 / rhs):
        slope = difference.diff(z)
        if slope.is_nonzero and slope.is_real and not slope.has(z):
            terms = []
            for term in sp.Add.make_args(difference.subs(z, 0)):
                factor, rest = term.as_independent(
                    *(s for s in term.free_symbols if not s.is_real), as_Add=False
                )
                terms += [-factor * part / slope for part in sp.Add.make_args(rest)]
            return terms
    return []


def contraction(system: System) -> list[sp.Expr] | None:
    """That map, with an entry for each unknown. None unless the system is seen to have this form."""
    z, upper, residuals = system.spectral, system.symbols, system.residuals
    if z is None or any(u.domain.kind != "upper" for u in system.unknowns):
        return None
    if sp.count_ops(residuals) > MAX_OPERATIONS or not all(r.is_rational_function() for r in residuals):
        return None
    if any(not s.is_real for s in residuals.free_symbols - {z, *upper}):
        return None
    found: dict[sp.Symbol, sp.Expr] = {}
    for equation in system.equations:
        terms = _solved_for(z, equation)
        for x in upper:
            poles = [term for term in terms if not (term * x).has(*upper) and (term * x).is_negative]
            rest = sp.Add(*terms) - sp.Add(*poles)
            if x not in found and poles and _keeps_side(rest, -1, upper):
                found[x] = sp.Add(*(pole * x for pole in poles)) / (z - rest)
                break
    return [found[x] for x in upper] if len(found) == len(upper) else None
