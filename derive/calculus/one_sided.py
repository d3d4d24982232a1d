"""A derivative from every side that the domain has. The chain rule gives it only away from the kinks.

On a kink the formulas of the two sides are compared. If they agree with the chain rule, it stands. If they
certainly differ, there is no derivative, and a condition says so. Otherwise the result has a case for the
kink, which is NaN where the formulas do not settle it.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

import sympy as sp

from resolvent.derive.calculus.cuts import cut, not_real
from resolvent.derive.calculus.degeneracies import (
    collisions,
    degeneracies,
    jumps_on_an_atom,
    outer_nodes,
    value_at,
    zero_of,
)
from resolvent.derive.calculus.expectations.calculus import reduce_expectations
from resolvent.derive.language import records
from resolvent.derive.language.domains import Domain
from resolvent.derive.language.errors import UndefinedError
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.forms import factored, may_be_complex
from resolvent.derive.language.functions import unfold
from resolvent.derive.language.laws import Gaussian
from resolvent.derive.language.printing import text
from resolvent.derive.language.validity import Condition

# Each further kink doubles the cases.
MAX_KINKS = 6
# The signs of switches in a branch.
Branch = tuple[tuple[sp.Expr, int], ...]


@lru_cache(maxsize=4096)
def _ratio_sign(switch: sp.Expr, s: sp.Expr) -> int:
    if switch.free_symbols.isdisjoint(s.free_symbols):
        return 0
    ratio = factored(switch / s)
    return 1 if ratio.is_positive else -1 if ratio.is_negative else 0


def resolved(f: sp.Basic, s: sp.Expr, sign: int) -> sp.Basic:
    """f where s has this sign, with no kink left whose switch is a multiple of s."""
    if f.is_Atom or isinstance(f, Expectation):
        return f
    if isinstance(f, sp.Max | sp.Min):
        way = sign if isinstance(f, sp.Max) else -sign
        for a in f.args:
            for b in f.args:
                if a != b and (side := _ratio_sign(a - b, s)) and side * way >= 0:
                    return resolved(f.func(*(x for x in f.args if x != b)), s, sign)
    elif (found := records.switches(f)) and (side := _ratio_sign(found[0], s)):
        if isinstance(f, sp.Abs):
            return side * sign * resolved(f.args[0], s, sign)
        return f.func(side * sign, 0) if f.is_Relational else f.func(side * sign, *f.args[1:])
    parts = [resolved(part, s, sign) for part in f.args]
    return f if parts == list(f.args) else f.func(*parts)


@dataclass
class OneSided:
    """`chain_rule` differentiates in x. `fixed` are the symbols that do not move with it."""

    x: sp.Symbol
    domain: Domain
    chain_rule: Callable[[sp.Expr], sp.Expr]
    fixed: set[sp.Symbol]
    conditions: list[Condition]

    def _moves(self, f: sp.Basic) -> bool:
        return not f.free_symbols <= self.fixed

    def _may_vanish(self, s: sp.Expr) -> bool:
        locus = zero_of(s, self.x) or {}
        ends = self.domain.bounds(locus[self.x]) if self.x in locus else []
        is_outside = any(bound.func(*bound.args) is sp.false for bound in ends if bound.lhs.is_extended_real)
        return bool(s.free_symbols) and s.is_zero is not False and not may_be_complex(s) and not is_outside

    def switches(self, f: sp.Basic) -> list[sp.Expr]:
        found = (s for node in outer_nodes(f) for s in records.switches(node))
        return [
            s for s in dict.fromkeys(found) if self._moves(s) and not s.has(sp.oo) and self._may_vanish(s)
        ]

    def _moving_means(self, f: sp.Basic) -> list[Expectation]:
        return [node for node in outer_nodes(f) if isinstance(node, Expectation) and self._moves(node)]

    def _guards(self, f: sp.Expr, at_any_order: bool = False) -> list[sp.Expr]:
        """Formulas that vanish where the means in f may not be differentiated under the sign."""
        means = self._moving_means(f)
        found = [d for mean in means for d in degeneracies(mean)]
        for mean in map(unfold, means):
            if mean.has(*records.KINKED, sp.Piecewise, sp.DiracDelta):
                nodes = outer_nodes(mean if at_any_order else self.chain_rule(mean))
                slopes = (node for node in nodes if isinstance(node, Expectation))
                products = (factored(d) for slope in slopes for d in collisions(slope, self.x, at_any_order))
                factors = (factor.as_base_exp() for d in products for factor in sp.Mul.make_args(d))
                found += [base for base, power in factors if power.is_positive and self._moves(base)]
        always = [sp.S.Zero] * any(map(jumps_on_an_atom, means))
        return always or [d for d in dict.fromkeys(found) if self._may_vanish(d)]

    def of_equations(self, residuals: Sequence[sp.Expr]) -> list[sp.Expr]:
        """Formulas that vanish where the equations may not be smooth, and their root may have a kink."""
        found = self.switches(plain := unfold(sp.Tuple(*residuals)))
        for mean in self._moving_means(plain):
            if guards := self._guards(mean, at_any_order=True):
                closed = unfold(reduce_expectations(mean))
                found += guards if self.switches(closed) or self._guards(closed, at_any_order=True) else []
        return list(dict.fromkeys(found))

    def _keep_off_cuts(self, f: sp.Expr) -> None:
        for node in dict.fromkeys(outer_nodes(f)):
            if self._moves(node) and (found := cut(node)):
                moving, still = sp.sift(sp.Mul.make_args(factored(found[0])), self._moves, binary=True)
                if self._may_vanish(y := sp.Mul(*moving)) or y.has(sp.im):
                    # Where a factor that stays put is 0, the argument moves along the cut.
                    margin = abs(y) + found[1] + 1 - abs(sp.sign(sp.Mul(*still)))
                    breach = f"{text(node)} has no derivative in {self.x.name} on its cut"
                    self.conditions.append(Condition(margin, sp.Ne, f"{breach}, where {text(y)} = 0"))

    def _smooth(self, f: sp.Expr) -> sp.Expr:
        slope = self.chain_rule(f)
        return slope.xreplace(
            {node: sp.S.Zero for node in outer_nodes(slope) if isinstance(node, sp.DiracDelta)}
        )

    def derivative(self, f: sp.Expr, of_system: Sequence[sp.Expr] = ()) -> sp.Expr:
        """`of_system` comes from `of_equations`, for the equations that fix its unknowns."""
        plain, guards = unfold(f), self._guards(f)
        self._keep_off_cuts(plain)
        if not guards and not of_system and not self.switches(plain):
            # The domain can resolve a kink at its end, where the activation's own derivative is halfway.
            is_resolved = any(self._moves(s) for node in outer_nodes(f) for s in records.switches(node))
            return self.chain_rule(plain if is_resolved else f)
        if not guards:
            slope = self._by_cases(plain, ())[0]
        else:
            closed = sp.nan
            with suppress(UndefinedError):
                closed = unfold(reduce_expectations(plain))
            is_closed = closed is not sp.nan and not self._guards(closed)
            slope, is_plain = self._by_cases(closed, ()) if is_closed else (sp.nan, False)
            is_normal = all(isinstance(e.law, Gaussian) for e in plain.atoms(Expectation))
            if not (is_closed and (not is_normal or (is_plain and not slope.has(sp.Piecewise)))):
                degenerate = sp.Or(*(sp.Eq(d, 0) for d in guards))
                slope = sp.Piecewise((slope, degenerate), (self._by_cases(plain, ())[0], True))
        # The cases are those of a switch's sign, which a complex one has not.
        parts = (node for s in self.switches(plain) if not s.is_real for node in outer_nodes(s))
        unsettled = [*(sp.Eq(s, 0) for s in of_system), *(c for node in parts for c in not_real(node))]
        return sp.Piecewise((sp.nan, sp.Or(*unsettled)), (slope, True))

    def _sides(self, s: sp.Expr, locus: Mapping[sp.Symbol, sp.Expr] | None) -> tuple[list[int], bool]:
        """The signs that s can take, and whether x certainly passes through each of its zeros."""
        signs = [sign for sign in (1, -1) if not (sign * s).is_nonpositive]
        if not locus or self.x not in locus or not s.free_symbols - {self.x} <= self.fixed:
            return signs, False
        rate = int(sp.sign(s.diff(self.x)))
        ends = [(end, way) for end, way, closed in self.domain.ends if closed]
        for end, way in ends:
            if locus[self.x] == end:
                return [way * rate], True
        return signs, all(end.is_infinite or (locus[self.x] - end).is_nonzero for end, _ in ends)

    def _by_cases(self, f: sp.Expr, branch: Branch) -> tuple[sp.Expr, bool]:
        """The derivative within a branch, and whether that is just the chain rule's."""
        if f is sp.nan:
            return f, True
        switches, chained = self.switches(f), self._smooth(f)
        if not switches:
            return chained, True
        if len(switches) + len(branch) > MAX_KINKS:
            return sp.Piecewise((sp.nan, sp.Or(*(sp.Eq(s, 0) for s in switches))), (chained, True)), False
        s = switches[0]
        locus = zero_of(s, self.x)
        signs, is_crossed = self._sides(s, locus)
        within = [value_at(sign * earlier, locus) for earlier, sign in branch]
        pieces = {sign: resolved(f, s, sign) for sign in signs}
        found = {sign: self._by_cases(piece, (*branch, (s, sign))) for sign, piece in pieces.items()}
        slopes = {sign: slope for sign, (slope, _) in found.items()}
        first, last = slopes[signs[0]], slopes[signs[-1]]
        # A branch that is switched off may be singular, and would poison the chain rule's sum.
        powers = (p.base for p in outer_nodes(chained) if p.is_Pow and not p.exp.is_nonnegative)
        is_plain = all(plain for _, plain in found.values()) and not any(
            self.switches(base) and base.is_zero is not False and not isinstance(base, sp.Abs)
            for base in powers
        )
        on_kink = first
        if not any(x.is_nonpositive for x in within):
            jumps = any(isinstance(node, (*records.STEPS, sp.Piecewise)) for node in outer_nodes(f))
            gaps = [piece - resolved(f, s, 0) for piece in pieces.values() if jumps] + [first - last]
            values = [value_at(gap, locus) for gap in gaps]
            if is_crossed and any(x.is_nonzero for x in values) and all(x.is_positive for x in within):
                breach = f"{text(f)} has no derivative in {self.x.name} where {text(s)} = 0"
                self.conditions.append(Condition(s, sp.Ne, breach))
            elif any(x != 0 for x in values):
                open_gaps = [gap for gap, x in zip(gaps, values, strict=True) if x != 0]
                is_usable = not sp.Tuple(*open_gaps).has(sp.Piecewise, sp.nan)
                agree = sp.And(*(sp.Eq(gap, 0) for gap in open_gaps)) if is_usable else sp.false
                on_kink, is_plain = sp.Piecewise((first, agree), (sp.nan, True)), False
            else:
                is_plain = is_plain and value_at(chained - first, locus) == 0
        if is_plain:
            return chained, True
        exact = [(on_kink, sp.Eq(s, 0))] * (on_kink != first)
        return sp.Piecewise(*exact, (first, signs[0] * s >= 0), (last, True)), False
