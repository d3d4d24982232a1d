"""The value of an integrand on an atom of its law. Where its singularity is removable, that is its limit."""

from collections.abc import Iterator
from functools import lru_cache

import sympy as sp

from resolvent.derive.calculus.asymptotics.expansion import Reduce
from resolvent.derive.calculus.asymptotics.removable import common_limit
from resolvent.derive.calculus.asymptotics.series import T
from resolvent.derive.language import records
from resolvent.derive.language.expectation import Bound
from resolvent.derive.language.forms import at_zeros, factored, is_undefined
from resolvent.derive.language.functions import unfold
from resolvent.derive.language.jumps import divisors


def _at(f: sp.Expr, x: sp.Symbol, place: sp.Expr) -> sp.Expr:
    return at_zeros(f.subs(x, place))


def _frozen(f: sp.Expr, x: sp.Symbol, place: sp.Expr, steps: bool) -> sp.Expr:
    """f with each case, and with `steps` each jump, fixed as it is at `place`."""
    if steps:
        f = f.replace(lambda node: isinstance(node, records.STEPS), lambda node: node.subs(x, place))
    return f.replace(sp.Piecewise, lambda *cases: sp.Piecewise(*((v, c.subs(x, place)) for v, c in cases)))


def is_singular(f: sp.Expr, x: sp.Symbol, place: sp.Expr) -> bool:
    """Whether a divisor vanishes at the place, whatever the parameters."""
    found = divisors(_frozen(f, x, place, steps=False), x)
    return any(sp.expand(unfold(_at(g, x, place), primitives=True)) == 0 for g in found)


def _sides(x: sp.Symbol, place: sp.Expr) -> list[int]:
    return [1] if place == 0 and x.is_nonnegative else [-1] if place == 0 and x.is_nonpositive else [1, -1]


def _limit(f: sp.Expr, x: sp.Symbol, place: sp.Expr, reduce: Reduce, *others: tuple[sp.Expr, ...]) -> sp.Expr:
    """NaN unless every way to the place, and each of the others, leads to one finite value."""
    ways = [(f, x, place), (_frozen(f, x, place, steps=True), x, place), *others]
    paths = (tuple(g.subs(y, end + side * T) for side in _sides(y, end)) for g, y, end in ways)
    return common_limit(tuple(dict.fromkeys(paths)), reduce, search=not others)


def _loci(g: sp.Expr, x: sp.Symbol, place: sp.Expr) -> Iterator[tuple[sp.Symbol, sp.Expr]]:
    """The values of one parameter at which the zero of a divisor meets the atom."""
    value = _at(g, x, place)
    if value.is_zero is False or is_undefined(value):
        return
    # The zeros of tanh u, exp(u) - 1 and log u are those of u or of u - 1.
    calls = sorted(value.atoms(sp.Function), key=sp.default_sort_key)
    arguments = [call.args[0] - k for call in calls for k in (0, 1) if isinstance(call.args[0], sp.Expr)]
    for formula in (value, *arguments):
        for base in (factor.as_base_exp()[0] for factor in sp.Mul.make_args(factored(formula))):
            symbols = sorted(base.free_symbols, key=lambda s: (s not in place.free_symbols, s.name))
            for y in () if base.is_zero is False or base.has(Bound) else symbols:
                if base.is_polynomial(y) and (slope := base.diff(y)) != 0 and not slope.has(y):
                    root = -base.subs(y, 0) / slope
                    if sp.expand(unfold(_at(value, y, root), primitives=True)) == 0:
                        yield y, root
                    break


@lru_cache(maxsize=1024)
def value_on_atom(f: sp.Expr, x: sp.Symbol, place: sp.Expr, reduce: Reduce) -> sp.Expr:
    """f at x = place, in cases where a singularity falls on the place for some parameters.

    There the limit in the parameter has to agree: s/(s + λ) at s = λ = 0 is 1 one way and 0 the other.
    """
    plain = _at(f, x, place)
    if not divisors(f, x) or f.has(sp.DiracDelta):
        return plain
    if is_singular(f, x, place):
        limit = _limit(f, x, place, reduce)
        # A case that the parameters choose may have no singularity.
        return limit.xreplace({sp.nan: plain}) if f.has(sp.Piecewise) else limit
    found, cases = divisors(_frozen(f, x, place, steps=False), x), []
    for y, root in dict.fromkeys(locus for g in found for locus in _loci(g, x, place)):
        limit = _limit(f.subs(y, root), x, place.subs(y, root), reduce, (plain, y, root))
        has_cancelled = not f.has(sp.Piecewise) and not is_undefined(_at(plain, y, root))
        if limit is not sp.nan or has_cancelled:
            cases.append((limit, sp.Eq(y, root)))
    return sp.Piecewise(*cases, (plain, True))
