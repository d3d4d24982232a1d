"""Signs of polynomials in variables and function values, read from coefficients or by counting roots."""

from itertools import islice, product

import sympy as sp

from resolvent.derive.calculus.polynomials import atoms, hidden
from resolvent.derive.language.domains import NONNEGATIVE, POSITIVE, Domain
from resolvent.derive.proofs.sign_rules import Region, allows, signs, value_range


def _charts(d: Domain) -> list[tuple[sp.Expr, sp.Symbol, Domain]]:
    """Formulas in a nonnegative variable that together cover the interval."""
    t = sp.Dummy("t", real=True)
    if d.low.is_infinite and d.high.is_infinite:
        return [(t, t, NONNEGATIVE), (-t, t, POSITIVE)]
    if d.low.is_infinite:
        return [(d.high - t, t, NONNEGATIVE if d.high_closed else POSITIVE)]
    half_line = NONNEGATIVE if d.low_closed else POSITIVE
    if d.high.is_infinite:
        return [(d.low + t, t, half_line)]
    return [((d.low + d.high * t) / (1 + t), t, half_line), *[(d.high, t, half_line)] * d.high_closed]


def by_coefficients(e: sp.Expr, region: Region, strict: bool) -> bool:
    names = {atom: sp.Dummy(real=True) for atom in atoms(e)}
    for atom, name in names.items():
        region = region.within(name, value_range(atom, region))
    e = hidden(e, names)
    # A variable goes before those that its ends use.
    xs = sorted(region.reach(e), key=lambda x: (-len(region.reach(x)), str(x)))
    choices = list(islice(product(*(_charts(region[x]) for x in xs)), 33))
    if len(choices) > 32:
        return False
    for choice in choices:
        moved, orthant = e, Region(tuple((t, d) for _, t, d in choice))
        for x, (value, _, _) in zip(xs, choice, strict=True):
            moved = moved.xreplace({x: value})
        top, bottom = moved.as_numer_denom()
        below = signs(bottom, orthant) - {0}
        if len(below) != 1 or not allows(signs(sp.expand(min(below) * top), orthant), strict):
            return False
    return True


def by_roots(e: sp.Expr, region: Region, strict: bool) -> bool:
    """Prove the sign of a polynomial in one variable or atom over the rationals, by Sturm's count."""
    if len(parts := atoms(e)) == 1:
        y = sp.Dummy(real=True)
        e, region = hidden(e, {parts[0]: y}), region.within(y, value_range(parts[0], region))
    if len(e.free_symbols) != 1 or not e.is_polynomial():
        return False
    (x,) = e.free_symbols
    p, d = sp.Poly(e, x), region[x]
    low, high = d.low if d.low.is_Rational else None, d.high if d.high.is_Rational else None
    if not (p.domain.is_ZZ or p.domain.is_QQ) or p.degree() > 60:
        return False
    for end, closed in ((low, d.low_closed), (high, d.high_closed)):
        if end is not None and closed and (p.eval(end) < 0 or (strict and p.eval(end) == 0)):
            return False
    if low is not None and high is not None and low >= high:
        return True
    scale, factors = p.sqf_list()
    odd = sp.prod((f for f, power in factors if strict or power % 2), sp.Poly(1, x))
    if odd.count_roots(low, high) > sum(end is not None and odd.eval(end) == 0 for end in (low, high)):
        return False
    if low is None:
        inside = 0 if high is None else high - 1
    else:
        inside = low + 1 if high is None else (low + high) / 2
    return bool((p.eval(inside) if strict else scale * odd.eval(inside)) > 0)
