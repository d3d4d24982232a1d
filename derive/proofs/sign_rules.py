"""A set of real points, and the signs that the form of an expression allows on it."""

from dataclasses import dataclass, replace
from functools import lru_cache

import sympy as sp
from flint import ctx

from resolvent.derive.backends.balls.evaluation import to_ball
from resolvent.derive.calculus.polynomials import factored
from resolvent.derive.language import records
from resolvent.derive.language.calls import COSTLY
from resolvent.derive.language.domains import NONNEGATIVE, REAL, Domain
from resolvent.derive.language.errors import PrecisionError
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.form_words import EIGENVALUE
from resolvent.derive.language.rigour import rigour
from resolvent.derive.language.sums import Lattice
from resolvent.derive.language.traces import Applied, MeanTrace, letters
from resolvent.derive.proofs.eigenvalues import has_nonnegative_trace, integrand

Signs = frozenset[int]
ANY, PLUS, NOT_MINUS = frozenset({-1, 0, 1}), frozenset({1}), frozenset({0, 1})
POSITIVE_VALUED = records.having(lambda r: r.values.symbol("y").is_positive)
NONNEGATIVE_VALUED = records.having(lambda r: r.values.low.is_extended_nonnegative)
SIGN_KEEPING = records.having(lambda r: r.keeps_sign)


@dataclass(frozen=True)
class Region:
    """Each variable lies in an interval, whose ends may use other variables, but never cyclically."""

    intervals: tuple[tuple[sp.Symbol, Domain], ...] = ()
    # Expressions known to be nonnegative, and whether strictly.
    facts: tuple[tuple[sp.Expr, bool], ...] = ()

    def __getitem__(self, x: sp.Symbol) -> Domain:
        return dict(self.intervals).get(x, REAL)

    def within(self, x: sp.Symbol, domain: Domain) -> "Region":
        return replace(self, intervals=tuple((dict(self.intervals) | {x: domain}).items()))

    def knowing(self, *facts: tuple[sp.Expr, bool]) -> "Region":
        return replace(self, facts=tuple(dict.fromkeys((*self.facts, *facts))))

    def reach(self, expression: sp.Basic) -> set[sp.Symbol]:
        """Its variables, and all that their intervals depend on."""
        found = set(expression.free_symbols)
        return found.union(*(self.reach(sp.Tuple(self[x].low, self[x].high)) for x in found))

    def ends(self, x: sp.Symbol) -> list[tuple[sp.Expr, bool]]:
        return [(side * (x - end), not closed) for end, side, closed in self[x].ends if not end.is_infinite]

    def freeing(self, x: sp.Symbol) -> "Region":
        """A larger region, in which nothing but its own interval involves x."""
        intervals = tuple(
            (y, replace(d, low=-sp.oo if d.low.has(x) else d.low, high=sp.oo if d.high.has(x) else d.high))
            for y, d in self.intervals
        )
        return Region(intervals, tuple(fact for fact in self.facts if not fact[0].has(x)))

    def substituting(self, x: sp.Symbol, value: sp.Expr) -> "Region":
        """What is known of the other variables where x equals `value`."""
        tied = [end for y, _ in self.intervals for end in self.ends(y) if end[0].has(x)]
        moved = [(f.xreplace({x: value}), strict) for f, strict in (*self.facts, *tied) if f.has(x)]
        kept = [fact for fact in moved if fact[0].free_symbols and not is_broken(fact[0])]
        return self.freeing(x).within(x, REAL).knowing(*kept)

    def under(self, mean: Expectation) -> tuple[sp.Expr, "Region"]:
        """The integrand, with the region that takes in its variables."""
        region, fresh = self, {x: sp.Dummy(x.name, real=True) for x in mean.variables}
        for x, new in fresh.items():
            domain = NONNEGATIVE if x.is_nonnegative else REAL
            low, high = mean.law.support
            if isinstance(mean.law, Lattice):
                # If there may be no terms, what is shown must hold for any index.
                if high is sp.oo or signs(high - low, self) <= NOT_MINUS:
                    domain = Domain("real", low, high, True, high is not sp.oo)
            elif high is not sp.oo and not mean.law.point_masses and signs(high - low, self) == PLUS:
                domain = Domain("real", low, high)
            region = region.within(new, domain)
        return mean.integrand.xreplace(fresh), region


def is_broken(expression: sp.Expr) -> bool:
    return bool(expression.has(sp.nan, sp.zoo, sp.oo, -sp.oo, sp.AccumBounds, sp.Limit))


def allows(found: Signs, strict: bool) -> bool:
    return found <= (PLUS if strict else NOT_MINUS)


def _constant(value: sp.Expr) -> Signs:
    if value.is_Rational:
        return frozenset({int(sp.sign(value))})
    try:
        with ctx.workprec(400), rigour() as record:
            ball = to_ball(value)
    except PrecisionError:
        return ANY
    if not (record.certified and ball.is_finite() and ball.imag.is_zero()):
        return ANY
    return PLUS if ball.real > 0 else frozenset({-1}) if ball.real < 0 else ANY


@lru_cache(maxsize=50_000)
def signs(e: sp.Expr, region: Region) -> Signs:
    """The signs that e may take where it is defined. Every part of e must be known to be real."""
    if is_broken(e):
        return ANY
    if not e.free_symbols and not e.has(*COSTLY, MeanTrace) and (found := _constant(e)) != ANY:
        return found
    found = _by_form(e, region)
    for fact, strict in region.facts:
        if fact in (e, -e):
            side = 1 if fact == e else -1
            found &= {side} if strict else {0, side}
    return found


def _of_trace(form: sp.Expr, region: Region) -> Signs:
    values = {letter: sp.Dummy(nonnegative=True) for letter in letters(form)}
    for x in (EIGENVALUE, *values.values()):
        region = region.within(x, NONNEGATIVE)
    if (mean := integrand(form, values)) is not None and not {-1, 1} <= (found := signs(mean, region)):
        # A function may have its value at 0 as a limit, which keeps only a weak sign.
        return found | {0} if form.has(Applied) else found
    if not has_nonnegative_trace(form, lambda x: signs(factored(x), region) <= NOT_MINUS):
        return ANY
    return PLUS if form.is_Pow and form.exp.is_negative else NOT_MINUS


def _by_form(e: sp.Expr, region: Region) -> Signs:
    if e.is_Symbol:
        found = ANY
        for end, side, closed in region[e].ends:
            if (known := signs(side * end, Region(region.intervals))) <= NOT_MINUS:
                found &= {0, side} if closed and 0 in known else {side}
        return found
    if isinstance(e, Expectation):
        found = signs(*region.under(e))
        return ANY if {-1, 1} <= found else found
    if isinstance(e, MeanTrace):
        return _of_trace(e.form, region)
    if isinstance(e, POSITIVE_VALUED):
        return PLUS
    if e.is_Pow:
        base = signs(e.base, region)
        if e.exp.is_Integer:
            return frozenset(s ** abs(int(e.exp)) for s in base if s or e.exp > 0)
        return PLUS if 0 not in base or e.exp.is_negative else NOT_MINUS
    if e.is_Add or e.is_Mul or isinstance(e, sp.Max | sp.Min):
        found, *parts = (signs(part, region) for part in e.args)
        for part in parts:
            pairs = [(a, b) for a in found for b in part]
            if e.is_Add:
                found = ANY if any(a * b < 0 for a, b in pairs) else frozenset(a or b for a, b in pairs)
            else:
                found = frozenset(int(e.func(a, b)) for a, b in pairs)
        return found
    if isinstance(e, SIGN_KEEPING):
        return signs(e.args[0], region)
    if isinstance(e, sp.Abs):
        return frozenset(map(abs, signs(e.args[0], region)))
    if isinstance(e, sp.log):
        return signs(e.args[0] - 1, region)
    return NOT_MINUS if isinstance(e, NONNEGATIVE_VALUED) else ANY


def value_range(atom: sp.Expr, region: Region) -> Domain:
    """An interval that holds the values of a function."""
    one, zero, found = sp.S.One, sp.S.Zero, signs(atom, region)
    d = records.BY_CLASS[type(atom)].values if type(atom) in records.BY_CLASS else REAL
    if found <= NOT_MINUS:
        d = replace(d, low=zero, low_closed=0 in found)
    elif 1 not in found:
        d = replace(d, high=zero, high_closed=0 in found)
    if isinstance(atom, sp.cosh):
        return replace(d, low=one, low_closed=0 in signs(atom.args[0], region))
    if isinstance(atom, sp.exp):
        inner = signs(atom.args[0], region)
        if inner <= NOT_MINUS:
            return replace(d, low=one, low_closed=0 in inner)
        if 1 not in inner:
            return replace(d, high=one, high_closed=0 in inner)
    return d


def requirements(node: sp.Basic) -> list[sp.Expr] | None:
    """What must be nonnegative for this node to be real, and positive for it to be smooth."""
    if node.is_Atom:
        return [] if node.is_real else None
    if node.is_Add or node.is_Mul or isinstance(node, records.SMOOTH + records.KINKED):
        return []
    u = node.args[0]
    if node.is_Pow:
        return [u] if not node.exp.is_Integer else [u**2] if node.exp < 0 else []
    record = records.BY_CLASS.get(type(node))
    if record is None or not record.is_holomorphic:
        return None
    ends = record.real_on.margins(u)
    return ends or [pole**2 for pole in record.poles(*node.args)]
