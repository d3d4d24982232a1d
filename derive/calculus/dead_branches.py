"""Products with a factor that switches them off: there the other factors need have no value."""

import sympy as sp

from resolvent.derive.calculus.degeneracies import outer_nodes
from resolvent.derive.calculus.one_sided import resolved
from resolvent.derive.language import records

_PARTIAL = records.having(lambda record: record.branch_points or record.has_poles)


def _is_fragile(factor: sp.Expr) -> bool:
    """Whether it may have no real value somewhere."""
    for node in outer_nodes(factor):
        if node.is_Pow and not (node.base.is_positive or (node.exp.is_integer and node.exp.is_nonnegative)):
            if not (node.base.is_nonnegative and node.exp.is_nonnegative):
                return True
        elif not node.is_real and isinstance(node, _PARTIAL):
            return True
    return False


def _is_staircase(factor: sp.Expr) -> bool:
    if factor.is_Add or factor.is_Mul:
        return all(map(_is_staircase, factor.args))
    return bool(factor.is_Rational) or isinstance(factor, records.STEPS)


def _off(factor: sp.Expr) -> list[sp.Basic]:
    """Open regions on which it is 0. On their edges a product is as it is written."""
    switches = [s for node in outer_nodes(factor) for s in records.switches(node) if s.is_real]
    found = [
        sign * s > 0 for s in dict.fromkeys(switches) for sign in (1, -1) if resolved(factor, s, sign) == 0
    ]
    if not found and len(switches) > 1 and _is_staircase(factor):
        return [sp.And(sp.Eq(factor, 0), *(sp.Ne(s, 0) for s in switches))]
    return found


def _gated(product: sp.Mul) -> sp.Expr:
    fragile = {factor for factor in product.args if _is_fragile(factor)}
    off = [region for factor in product.args if fragile - {factor} for region in _off(factor)]
    return sp.Piecewise((0, sp.Or(*off)), (product, True)) if off else product


def switched_off(formula: sp.Expr) -> sp.Expr:
    """The formula with heaviside(u)·√u, and its like, written by cases."""
    return formula.replace(lambda node: node.is_Mul, _gated) if formula.has(*records.KINKED) else formula
