"""Whole exponents, and the ends of sums: what their signs are, and how they split."""

from collections.abc import Sequence

import sympy as sp

from resolvent.derive.language import matrices as m


def is_at_least_zero(whole: sp.Expr) -> bool:
    """SymPy alone does not see that k + j - 2 is, for positive integers."""
    positive = (s for s in whole.free_symbols if s.is_integer and s.is_positive)
    lowered = whole.xreplace({s: sp.Dummy(integer=True, nonnegative=True) + 1 for s in positive})
    return bool(whole.is_nonnegative or sp.expand(lowered).is_nonnegative)


def whole_terms(exponent: sp.Expr) -> tuple[dict[sp.Expr, int], int] | None:
    """The exponent as whole multiples of whole terms, and a number.

    A positive term t is given as t - 1, so that the power t is seen to hold one factor.
    """
    terms, number = {}, 0
    for term, count in sp.expand(exponent).as_coefficients_dict().items():
        if not (count.is_Integer and term.is_integer):
            return None
        least = int(bool(term.is_positive) and not isinstance(term, m.Size))
        number += least * int(count)
        if term != 1:
            terms[term - least] = int(count)
    return terms, number


def natural_terms(exponent: sp.Expr) -> tuple[dict[sp.Expr, int], int] | None:
    """The same, if no part is negative. Only then does the power of what may be singular split."""
    split = whole_terms(exponent)
    is_natural = split and split[1] >= 0 and all(k > 0 and is_at_least_zero(t) for t, k in split[0].items())
    return split if is_natural else None


def counted_from(given: Sequence[sp.Rel], counters: set[sp.Basic]) -> dict[sp.Basic, sp.Expr]:
    """For each condition that bounds a whole parameter from below, that bound plus a new natural number."""
    found: dict[sp.Basic, sp.Expr] = {}
    for condition in (c for c in given if c.rel_op in ("<", "<=", ">", ">=")):
        slack = sp.expand((condition.gts - condition.lts).xreplace(found)) - int("=" not in condition.rel_op)
        for k in sp.ordered(slack.free_symbols & counters) if slack.is_integer else ():
            if not (slack - k).has(k) and not is_at_least_zero(slack):
                value = k - slack + sp.Dummy(f"{k.name}′", integer=True, nonnegative=True)
                found = {x: old.xreplace({k: value}) for x, old in found.items()} | {k: value}
                break
    return found
