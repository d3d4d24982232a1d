"""A claim on [sizes], put as one about the limit in which they grow in proportion."""

from collections.abc import Sequence

import sympy as sp

from resolvent.derive.calculus.matrices.limits import Limits
from resolvent.derive.calculus.matrices.ranks import needed_ranks
from resolvent.derive.language import matrices as m
from resolvent.derive.language.claims import Link
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.model import Model
from resolvent.derive.language.printing import text


def _in_proportions(model: Model, condition: sp.Rel) -> sp.Basic:
    """A condition on sizes, such as n > d, as one on their proportions."""
    scale = sp.Dummy(positive=True)
    if not condition.has(m.Size) or condition.has(m.Functional):
        return condition
    gap = (condition.lhs - condition.rhs).xreplace({n: scale * x for n, x in model.sizes.items()})
    numerator, denominator = sp.together(gap).as_numer_denom()
    if not (numerator.is_polynomial(scale) and denominator.is_positive):
        return condition
    leading, *lower = sp.Poly(numerator, scale).coeffs()
    # Where the leading term vanishes the lower ones decide, so those points are left out.
    return sp.Rel(
        leading, 0, condition.rel_op[0] if lower and condition.rel_op[0] in "<>" else condition.rel_op
    )


def limit_conditions(model: Model, link: Link, given: Sequence[sp.Rel]) -> list[sp.Rel]:
    """The given conditions and those that the shapes need for each inverse, stated on the proportions."""
    conditions = [_in_proportions(model, condition) for condition in given]
    if sp.false in conditions:
        raise InputError("a condition on the sizes fails in the proportions of [sizes].")
    for matrix, excess in needed_ranks(link.sides):
        if (condition := _in_proportions(model, sp.Ge(excess, 0, evaluate=False))) is sp.false:
            raise InputError(
                f"{text(matrix)} is singular in the proportions of [sizes], whatever its entries."
            )
        conditions.append(condition.strict if condition.is_Relational else condition)
    return [condition for condition in dict.fromkeys(conditions) if condition is not sp.true]


def is_about_finite_sizes(model: Model, side: sp.Expr) -> bool:
    """Whether it has no random matrix and holds a term of lower order, as d/(n - d - 1) does."""
    if m.is_random(side) or not side.has(m.Size):
        return False
    limits = Limits(model.sizes, [], [])
    try:
        return bool(limits.leading(side).order < 0 or limits.dropped)
    except InputError:
        return True
