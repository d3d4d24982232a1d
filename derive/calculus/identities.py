"""Proofs that a formula is 0 wherever it is defined. False means only that no proof was found."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import permutations
from math import lcm
from typing import cast

import sympy as sp
from sympy.polys.orderings import ReversedGradedLexOrder

from resolvent.derive.language import work
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.function_record import Formula
from resolvent.derive.language.functions import unfold
from resolvent.derive.language.records import BY_CLASS, KINKED, RECURRENT, sides

_WAVES = (sp.sin, sp.cos, sp.tan, sp.cot, sp.sinh, sp.cosh, sp.tanh, sp.coth, sp.sech)
MAX_SPLITS = 7
# A power beyond this, or a root, is a new symbol.
MAX_DEGREE = 1000


class _Counted(ReversedGradedLexOrder):
    """The usual order. A Gröbner basis touches none of SymPy's caches, so its work is counted here."""

    def __call__(self, monomial: tuple[int, ...]) -> object:
        work.spend(2e-6)
        return super().__call__(monomial)


@dataclass(frozen=True)
class Facts:
    """Formulas known to be positive, nonnegative, zero or not, and a judge of signs on the whole domain."""

    positive: tuple[sp.Expr, ...] = ()
    nonnegative: tuple[sp.Expr, ...] = ()
    zero: tuple[sp.Expr, ...] = ()
    judge: Callable[[sp.Expr, bool], bool] = lambda x, strict: False
    nonzero: tuple[sp.Expr, ...] = ()

    def above_zero(self, x: sp.Expr, strict: bool = True) -> bool:
        known = x.is_positive if strict else x.is_nonnegative
        if known is not None:
            return bool(known)
        for fact in self.positive + (() if strict else self.nonnegative):
            if fact.free_symbols & x.free_symbols:
                ratio = sp.cancel(x / fact)
                if ratio.is_positive or sp.expand(x - fact).is_nonnegative:
                    return True
        return self.judge(x, strict)

    def side(self, x: sp.Expr) -> int:
        """1 or -1 if x is known to have that strict sign, or else 0."""
        return 1 if self.above_zero(x) else -1 if self.above_zero(-x) else 0


def _outer(x: sp.Basic, wanted: Callable[[sp.Basic], bool]) -> list[sp.Expr]:
    """The wanted nodes that no expectation or derivative binds, outermost first."""
    if isinstance(x, Expectation | sp.Subs | sp.Derivative):
        return []
    return [x] * bool(wanted(x)) + [node for part in x.args for node in _outer(part, wanted)]


def _split_factors(x: sp.Expr, facts: Facts, strict: bool) -> tuple[list[tuple[sp.Expr, sp.Expr]], sp.Expr]:
    """Positive bases with their real exponents, and the rest of the product x."""
    found, rest = [], sp.S.One
    for factor in sp.Mul.make_args(sp.factor(sp.together(x))):
        base, power = factor.as_base_exp()
        if base.is_Rational and power == 1:
            found += [(sp.S(p), sp.S(k)) for p, k in sp.factorrat(abs(base), limit=1000).items()]
            rest *= sp.sign(base)
        elif power.is_real and facts.above_zero(base, strict):
            found.append((base, power))
        elif power.is_Integer and facts.above_zero(-base, strict):
            found.append((-base, power))
            rest *= (-1) ** power
        elif power.is_even and base.is_real and not strict:
            found.append((sp.Abs(base), power))
        else:
            rest *= factor
    return found, rest


def _separated(x: sp.Expr, facts: Facts) -> sp.Expr:
    """Positive factors taken out of logarithms and powers, which keeps the principal branch."""
    if x.is_Atom or isinstance(x, Expectation | sp.Subs | sp.Derivative | sp.Piecewise):
        return x
    x = x.func(*(_separated(part, facts) for part in x.args))
    if isinstance(x, sp.log):
        found, rest = _split_factors(x.args[0], facts, True)
        return sp.Add(*(k * sp.log(base) for base, k in found)) + sp.log(rest)
    if x.is_Pow and x.exp == sp.S.Half and x.base.is_number and (plain := sp.sqrtdenest(x)) != x:
        return plain
    if x.is_Pow and not x.exp.is_integer:
        found, rest = _split_factors(x.base, facts, not x.exp.is_Rational)
        return sp.Mul(*(base ** (k * x.exp) for base, k in found)) * rest**x.exp
    if isinstance(x, sp.Function) and len(x.args) == 1 and not isinstance(x, KINKED):
        return x.func(sp.expand(x.args[0]))
    return x


def _in_ideal(x: sp.Expr, facts: Facts) -> bool:
    """Powers become monomials in new symbols, and the numerator is reduced modulo what is zero."""
    whole = sp.Tuple(x, *(_separated(_elementary(zero), facts) for zero in facts.zero))
    whole = whole.xreplace({node: sp.Dummy() for node in whole.atoms(Expectation, sp.Subs, sp.Derivative)})

    def terms(node: sp.Expr) -> list[tuple[sp.Expr, sp.Expr, sp.Expr]]:
        base, power = node.as_base_exp()
        parts = (term.as_coeff_Mul(rational=True) for term in sp.Add.make_args(sp.expand(power)))
        return [
            (base, c, t) if max(abs(c.p), c.q) <= MAX_DEGREE else (base, sp.sign(c), abs(c) * t)
            for c, t in parts
        ]

    powers = _outer(whole, lambda n: isinstance(n, sp.exp) or (n.is_Pow and not n.exp.is_Integer))
    powers = [n for n in powers if isinstance(n, sp.exp) or n.exp.is_Rational or facts.above_zero(n.base)]
    orders: dict[tuple[sp.Expr, sp.Expr], int] = {}
    for base, c, t in (term for node in powers for term in terms(node)):
        orders[base, t] = lcm(orders.get((base, t), 1), c.q)
    roots = {key: sp.Dummy() for key in orders}
    rule = {n: sp.Mul(*(roots[b, t] ** (c * orders[b, t]) for b, c, t in terms(n))) for n in powers}
    ties = [root ** orders[b, t] - b.xreplace(rule) for (b, t), root in roots.items() if t == 1]
    parts = [sp.expand(part.as_numer_denom()[0]) for part in (*whole.xreplace(rule), *ties)]
    if parts[0] == 0 or not any(part != 0 for part in parts[1:]):
        return bool(parts[0] == 0)
    unit = sp.Dummy()
    parts = [part.xreplace({sp.I: unit}) for part in parts] + [unit**2 + 1]
    # No parameter is inverted, so the reduction also holds at special values.
    (target, *ideal), options = sp.parallel_poly_from_expr(parts, domain=sp.QQ)
    basis = sp.groebner([p for p in ideal if not p.is_zero], *options.gens, order=_Counted(), domain=sp.QQ)
    return bool(basis.contains(target.as_expr()))


def _shifted(x: sp.Expr) -> sp.Expr:
    """Γ(u) as Γ(u + 1)/u where Γ(u + k) is present too. Upwards, a recurrence holds wherever Γ(u) exists."""
    for low, high in permutations(_outer(x, lambda n: isinstance(n, RECURRENT)), 2):
        gap = sp.expand(high.args[-1] - low.args[-1])
        if (low.func, low.args[:-1]) == (high.func, high.args[:-1]) and gap.is_Integer and 0 < gap < 20:
            return _shifted(x.xreplace({low: cast(Formula, BY_CLASS[low.func].recurrence)(*low.args)}))
    return x


def _elementary(x: sp.Expr) -> sp.Expr:
    x = _shifted(unfold(x, primitives=True)).replace(sp.erfc, lambda t: 1 - sp.erf(t))
    x = x.replace(lambda n: isinstance(n, _WAVES), lambda n: n.rewrite(sp.exp, deep=False))
    x = x.replace(sp.acos, lambda t: sp.pi / 2 - sp.asin(t))
    return x.replace(
        lambda n: isinstance(n, sp.asinh | sp.atanh) and n.args[0].is_real,
        lambda n: n.rewrite(sp.log, deep=False),
    )


def _cases(x: sp.Expr) -> tuple[sp.Expr, list[sp.Expr]] | None:
    """A real formula, and what x is where that is negative, zero and positive."""
    # Piecewise goes first, as a kink need not be defined outside its own branch.
    for node in _outer(x, lambda n: isinstance(n, sp.Piecewise))[:1]:
        for test in _outer(node.args[0].cond, lambda n: isinstance(n, sp.Rel))[:1]:
            if (gap := test.lhs - test.rhs).is_extended_real:
                return gap, [x.xreplace({test: test.func(s, 0)}) for s in (-1, 0, 1)]
        return None
    for node in reversed(_outer(x, lambda n: isinstance(n, KINKED))):
        gap, values = sides(node)
        if all(part.is_extended_real for part in gap.as_numer_denom()):
            return gap, [x.xreplace({node: value}) for value in values]
    return None


def vanishes(x: sp.Expr, facts: Facts, splits: int = MAX_SPLITS) -> bool:
    if x == 0:
        return True
    if x.has(sp.nan, sp.zoo):
        return False
    if not x.has(sp.Piecewise):
        x = _separated(_elementary(x), facts)
        if not x.has(sp.nan, sp.zoo, sp.oo, -sp.oo) and _in_ideal(x, facts):
            return True
    if not splits or (cases := _cases(x)) is None:
        return False
    gap, (below, at, above) = cases
    for signed, value in ((gap, above), (-gap, below)):
        inside = replace(facts, positive=(*facts.positive, signed))
        if not facts.above_zero(-signed, strict=False) and not vanishes(value, inside, splits - 1):
            return False
    if facts.side(gap) or any(sp.cancel(gap / fact).is_nonzero for fact in facts.nonzero):
        return True
    edge = replace(facts, zero=(*facts.zero, gap), nonnegative=(*facts.nonnegative, gap, -gap))
    return vanishes(at.subs(gap, 0) if gap.is_Symbol else at, edge, splits - 1)
