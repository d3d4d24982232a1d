"""A formula minus the same formula at nearby arguments, by a chain rule over the functions' own rules."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import reduce
from itertools import permutations

import sympy as sp

from resolvent.derive.backends.stability.nodes import (
    Restriction,
    either,
    own_restrictions,
    restrictions,
    series,
)
from resolvent.derive.language import records
from resolvent.derive.language.forms import at_zeros, factored, is_undefined
from resolvent.derive.language.functions import expm1, log1p, normal_cdf

# Parts of a formula, and the nearby values that they are compared at.
Shift = Mapping[sp.Expr, sp.Expr]
# Beyond this, a power or a root is not written out as a sum.
_MOST_TERMS = 4
# The c and s of the functions whose slope is c·exp(-s·u²/2).
_BELLS = {
    normal_cdf: (1 / sp.sqrt(2 * sp.pi), 1),
    sp.erf: (2 / sp.sqrt(sp.pi), 2),
    sp.erfc: (-2 / sp.sqrt(sp.pi), 2),
}


class _NoRuleError(Exception):
    """A function has no rule for its differences, or the shifted formula may have no value."""


def _geometric(a: sp.Expr, b: sp.Expr, n: int) -> sp.Expr:
    """(bⁿ - aⁿ)/(b - a)."""
    return sp.Add(*(a**k * b ** (n - 1 - k) for k in range(n)))


def _power_difference(a: sp.Expr, h: sp.Expr, b: sp.Expr, q: sp.Expr) -> sp.Expr:
    if a == 0:
        return b**q
    if q.is_Rational and q.is_negative and max(-q.p, q.q) <= _MOST_TERMS:
        return -_power_difference(a, h, b, -q) / (a**-q * b**-q)
    if q.is_Rational and q.is_positive and max(q.p, q.q) <= _MOST_TERMS:
        r, s = a ** sp.Rational(1, q.q), b ** sp.Rational(1, q.q)
        root = records.BY_NAME["sqrt"].difference if q.q == 2 else None
        return (root(a, h, b) if root else h / _geometric(r, s, q.q)) * _geometric(r, s, q.p)
    near = a**q * expm1(q * log1p(h / a))
    return near if a.is_positive and b.is_positive else either(abs(a) - 2 * abs(h), near, b**q - a**q)


def _gaussian_difference(kind: type, a: sp.Expr, h: sp.Expr, b: sp.Expr) -> sp.Expr:
    """The area under the bell: by Taylor's series at the middle of a short step, or else from two tails."""
    height, squeeze = _BELLS[kind]
    middle, half = sp.expand_mul(a + h / 2), h / 2
    m2, d2, total = squeeze * middle**2, squeeze * half**2, sp.S.Zero
    for k in reversed(range(6)):
        coefficients = sp.Poly(sp.hermite_prob_poly(2 * k, x := sp.Dummy()), x).all_coeffs()[::2]
        total = reduce(lambda p, c: c + m2 * p, coefficients) / sp.factorial(2 * k + 1) + d2 * total
    near = height * h * sp.exp(-m2 / 2) * total

    def tail(u: sp.Expr) -> sp.Expr:
        # SymPy would write erfc(-u) as 2 - erfc(u).
        return height * sp.sqrt(2 * sp.pi / squeeze) * normal_cdf(-sp.sqrt(squeeze) * u)

    far = either(middle, tail(a) - tail(b), tail(-b) - tail(-a))
    if kind is sp.erf:
        far = either(abs(middle) - 1, far, sp.erf(b) - sp.erf(a))
    return series(sp.S.One / 64 - d2 * (1 + m2), near, far)


class _Chain:
    """`whole` has a value, so any part of it has one too."""

    def __init__(self, whole: sp.Expr, shift: Shift) -> None:
        self.whole, self.shift = whole, shift
        # The logarithms of two negative numbers have a real difference, which the rule gives too.
        self.spared: set[Restriction | sp.Basic] = set()

    def before(self, node: sp.Expr) -> sp.Expr:
        value = at_zeros(node.xreplace(self.shift))
        if is_undefined(value) or value.has(sp.I) or not restrictions(value) <= restrictions(self.whole):
            raise _NoRuleError
        return value

    def __call__(self, node: sp.Expr) -> sp.Expr:
        """The node minus the shifted node."""
        if node in self.shift:
            return _simplest(node - self.shift[node])
        if not node.has(*self.shift):
            return sp.S.Zero
        if node.is_Add:
            return sp.Add(*map(self, node.args))
        if node.is_Mul:
            moving, fixed = sp.sift(node.args, lambda factor: factor.has(*self.shift), binary=True)
            first, rest = moving[0], sp.Mul(*moving[1:])
            return sp.Mul(*fixed) * (self(first) * rest + self.before(first) * self(rest))
        if node.is_Pow and node.exp.has(*self.shift):
            return self._exponential(node)
        b, *others = node.args
        if type(node) in _BELLS:
            return _gaussian_difference(type(node), self.before(b), self(b), b)
        record = records.BY_CLASS.get(type(node))
        if not node.is_Pow and (others or not record or not record.difference):
            raise _NoRuleError
        a, h = self.before(b), self(b)
        earlier = self.before(node)
        if node.is_Pow and not node.exp.is_number:  # Its rule has a value just where both powers have.
            self.spared.update([node, earlier])
        if isinstance(node, sp.log | log1p):
            self.spared.update(own_restrictions(node), own_restrictions(earlier))
        rule = (
            record.difference(a, h, b)
            if record and record.difference
            else _power_difference(a, h, b, node.exp)
        )
        # The divisor of a rule vanishes where both arguments are on a branch point.
        divisors = [
            x.base for x in rule.atoms(sp.Pow) - node.atoms(sp.Pow) if x.exp.is_negative and x.base.is_Add
        ]
        may_vanish = any(all(_may_be_a_zero_root(term) for term in x.args) for x in divisors)
        if record and record.real_on.closed_ends:
            may_vanish |= any(x.exp.is_negative and not x.base.is_nonzero for x in rule.atoms(sp.Pow))
        return either(abs(h), rule, sp.S.Zero) if may_vanish and not h.is_nonzero else rule

    def _exponential(self, node: sp.Pow) -> sp.Expr:
        base, power = self.before(node.base), self.before(node.exp)
        if not (base.is_positive and node.base.is_positive):
            raise _NoRuleError
        growth = self(node.exp) * sp.log(node.base) + power * at_zeros(log1p(self(node.base) / base))
        return base**power * expm1(growth)


def _may_be_a_zero_root(term: sp.Expr) -> bool:
    return not term.is_nonzero and any(x.is_Pow and not x.exp.is_integer for x in sp.Mul.make_args(term))


def _simplest(step: sp.Expr) -> sp.Expr:
    return min([step, sp.expand_mul(step), factored(step)], key=sp.count_ops)


def _matched(b: sp.Expr, a: sp.Expr) -> dict[sp.Expr, sp.Expr] | None:
    """The innermost parts in which b differs from a, if the two are built alike down to there."""
    if a == b:
        return {}
    if b.func == a.func and len(b.args) == len(a.args) and b.args:
        ours, theirs = ([x for x in p.args if x not in q.args] for p, q in ((b, a), (a, b)))
        commutes = b.is_Add or b.is_Mul
        orders = permutations(theirs) if commutes and len(ours) <= 3 else [a.args]
        for order in orders:
            parts = [_matched(x, y) for x, y in zip(ours if commutes else b.args, order, strict=False)]
            shift = {x: y for part in parts if part for x, y in part.items()}
            if None not in parts and b.xreplace(shift) == a:
                return shift
    return None if b.is_number else {b: a}


def _shifts(total: sp.Add) -> Iterator[tuple[sp.Expr, Shift]]:
    """Some terms of the sum, and a shift that may make them cancel others."""
    for b, a in permutations(total.args, 2):
        if (shift := _matched(b, -a)) and b not in shift:
            yield b, shift
    inner = [x for term in total.args for x in sp.ordered(term.atoms(sp.Add))]
    arguments = [call.args[0] for call in sp.ordered(total.atoms(sp.Function))]
    for x in sp.ordered(total.free_symbols):
        yield total, {x: sp.S.Zero}
        yield total, {x: sp.S.One}
    for part in dict.fromkeys(x for x in (*inner, *arguments) if not x.is_Atom and x.free_symbols):
        for value in (sp.S.Zero, *(part.args if part.is_Add and len(part.args) <= 3 else ())):
            yield total, {part: value}


def from_a_zero(call: sp.Expr) -> Iterator[sp.Expr]:
    """f(a + h), where f(a) is 0 for a constant a, as their difference."""
    constant, rest = call.args[0].as_independent(*call.free_symbols, as_Add=True)
    if constant != 0 and call.func(constant) == 0:
        with suppress(_NoRuleError):
            yield _Chain(call, {constant + rest: constant})(call)


def differences(total: sp.Add) -> Iterator[tuple[sp.Expr, frozenset[Restriction | sp.Basic]]]:
    """Equal formulas, with a difference for terms that cancel under a shift; and what they need not ask."""
    for part, shift in _shifts(total):
        chain = _Chain(total, shift)
        try:
            rest = total - part + chain.before(part)
            if len(sp.Add.make_args(rest)) < len(total.args) - (rest != 0):
                form = chain(part) + rest
                yield form, frozenset(chain.spared)
                if (
                    len(shift) == 1 and (step := chain(*shift)).free_symbols
                ):  # A long step may do better as it is.
                    yield either(sp.S.Half - abs(step), form, total), frozenset(chain.spared)
        except _NoRuleError:
            continue
