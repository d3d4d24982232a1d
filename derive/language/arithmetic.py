"""Arithmetic on balls, on SymPy's principal branches, and the makings of a function's ball rule.

A value known to be real is an `arb` and any other an `acb`, so real arithmetic stays exactly real.
A condition is True, False, or None when the balls do not decide it.
"""

from collections.abc import Callable
from functools import reduce
from operator import methodcaller
from typing import Any

import sympy as sp
from flint import acb, arb, ctx

from resolvent.derive.language.rigour import guess

Ball = Any  # arb or acb
Truth = bool | None
Unary = Callable[[Ball], Ball]
Operation = Callable[..., Any]

NAN, INF, ZERO, HALF, ONE = arb.nan(), arb.pos_inf(), arb(0), arb(0.5), arb(1)
UNIT = ZERO.union(ONE).nonnegative_part()
WIDE = arb(2) ** -12


def narrowed(x: Ball) -> Ball:
    """An `arb` if the imaginary part is exactly zero."""
    return x.real if type(x) is acb and x.imag.is_zero() else x


def is_infinite(x: Ball) -> bool:
    return type(x) is arb and x.is_exact() and not x.is_finite() and not x.is_nan()


def is_undefined(x: Ball) -> bool:
    return not x.is_finite() and not is_infinite(x)


def union(x: Ball, y: Ball) -> Ball:
    if not (x.is_finite() and y.is_finite()):
        return x if x == y else NAN
    if type(x) is arb and type(y) is arb:
        hull = x.union(y)
        if x >= 0 and y >= 0:
            return hull.nonnegative_part()
        return hull.neg(exact=True).nonnegative_part().neg(exact=True) if x <= 0 and y <= 0 else hull
    return acb(x).union(acb(y))


def real(x: Ball) -> Ball:
    """An argument that has to be real. A ball that holds 0 is not 0, so taking it to be certifies nothing."""
    if type(x) is arb:
        return x
    if not x.imag.contains(0):
        return NAN
    if not x.imag.is_zero():
        guess()
    return x.real


def add(x: Ball, y: Ball) -> Ball:
    total = x + y
    if total.is_finite():
        if type(total) is arb and total.rel_accuracy_bits() <= 2 and (x >= 0 <= y or x <= 0 >= y):
            # Rounding the radius up would let a sum of nonnegative balls be negative.
            return union(x.lower() + y.lower(), x.upper() + y.upper())
        return total
    if is_infinite(x) and type(y) is arb and (y.is_finite() or x == y):
        return x
    return y if is_infinite(y) and type(x) is arb and x.is_finite() else NAN


def multiply(x: Ball, y: Ball) -> Ball:
    product = x * y
    if product.is_finite() and (type(product) is acb or product.rel_accuracy_bits() > 2):
        return product
    if type(product) is acb or is_undefined(x) or is_undefined(y):
        return NAN
    if not product.is_finite():
        signs = x.sgn() * y.sgn()
        return INF if signs > 0 else -INF if signs < 0 else NAN
    if x.is_exact() or y.is_exact():
        exact, wide = (x, y) if x.is_exact() else (y, x)
        return union(exact * wide.lower(), exact * wide.upper()) if wide >= 0 or wide <= 0 else product
    # Midpoint and radius would lose the sign of a product of wide balls.
    return reduce(union, [a * b for a in (x.lower(), x.upper()) for b in (y.lower(), y.upper())])


def disc(radius: arb) -> acb:
    """A box round 0 that holds every number of this modulus."""
    spread = arb(0, radius.upper())
    return acb(spread, spread)


def rule(
    function: str | Unary,
    shape: Callable[[Unary], Unary] = lambda f: f,
    limits: tuple[Ball, Ball] | None = None,
    inside: Callable[[Ball], bool] | None = None,
    off_line: Unary | None = None,
) -> Unary:
    """The ball rule of a function of one argument, or of Arb's method of this name.

    On the real line it has this `shape`, these `limits` at -∞ and +∞, and is real `inside`. Undefined values
    stay undefined: Arb would bound the sine of anything.
    """
    plain = methodcaller(function) if isinstance(function, str) else function
    on_line, elsewhere = shape(plain), off_line or plain

    def apply(x: Ball) -> Ball:
        if x.is_finite():
            if type(x) is acb:
                return elsewhere(x)
        elif not is_infinite(x):
            return NAN
        elif limits:
            return limits[x > 0]
        if inside is None:
            return on_line(x)
        value = on_line(x) if inside(x) else elsewhere(acb(x))
        return value if value.is_finite() or is_infinite(x) else NAN

    return apply


def monotone(f: Unary) -> Unary:
    """The rule for a monotone f: its values at the ends of a ball bound it best."""
    return lambda x: union(f(x.lower()), f(x.upper())) if x.rad() > WIDE else f(x)


def even(f: Unary) -> Unary:
    """The rule for a function monotone in |x|."""

    def apply(x: Ball) -> Ball:
        return union(f(x.abs_lower()), f(x.abs_upper())) if x.rad() > WIDE else f(x)

    return apply


def saturating(f: Unary) -> Unary:
    """The rule for a monotone f with |f| ≤ 1. It keeps that range, so min(f, 1) is decided where f ≈ 1."""
    enclosed = monotone(f)

    def apply(x: Ball) -> Ball:
        value = enclosed(x)
        if -1 <= value <= 1 or value.contains(0):
            return value
        side = value.sgn()
        gap = union(ZERO, (1 - side * value).upper().max(arb(2) ** -ctx.prec))
        with ctx.workprec(ctx.prec + 64):
            return 1 - gap if side > 0 else gap - 1

    return apply


def integer_power(x: Ball, n: int) -> Ball:
    if not x.is_finite():
        if not is_infinite(x):
            return NAN
        return ZERO if n < 0 else x if n % 2 else INF
    if type(x) is acb:
        return x**n if n > 0 else (1 / x) ** -n
    if n < 0 and x.contains(0):
        return NAN
    if x.rel_accuracy_bits() > 12:
        return x**n
    low, high = (x.lower(), x.upper()) if n % 2 else (x.abs_lower(), x.abs_upper())
    return union(low**n, high**n)


def power(x: Ball, y: Ball) -> Ball:
    if is_undefined(x) or is_undefined(y):
        return NAN
    if is_infinite(y):
        size = abs(x) if y > 0 else 1 / abs(x)
        return ONE if x == 1 else ZERO if size < 1 else INF if size > 1 and real(x) > 0 else NAN
    if type(y) is arb and y.is_exact() and y.is_integer() and abs(y) < 2**62:
        return ONE if y.is_zero() else integer_power(x, int(y.unique_fmpz()))
    if is_infinite(x):
        return ZERO if y.real < 0 else INF if x > 0 and real(y) > 0 else NAN
    if type(x) is arb and type(y) is arb:
        if x > 0:
            return x**y if x.rel_accuracy_bits() > 12 else union(x.lower() ** y, x.upper() ** y)
        if x >= 0 and y > 0:
            return ZERO if x.is_zero() else union(ZERO, x.upper() ** y)
    if x.contains(0):
        if type(y) is not arb or not y > 0:
            return NAN
        return disc(x.abs_upper() ** y)
    return acb(x) ** y


def continued_log(on_line: Ball) -> Unary:
    """The logarithm on complex boxes, on the branch that it has on a real interval."""
    if type(on_line) is arb and on_line < 0:
        return lambda x: acb(-x).log(analytic=True) + acb(0, arb.pi())
    return lambda x: acb(x).log(analytic=True)


def maximum(*values: Ball) -> Ball:
    def larger(x: Ball, y: Ball) -> Ball:
        if is_undefined(x) or is_undefined(y):
            return NAN
        if x >= y or y >= x:
            return x if x >= y else y
        return union(x.lower().max(y.lower()), x.upper().max(y.upper()))

    return reduce(larger, map(real, values))


def minimum(*values: Ball) -> Ball:
    # Exact negation keeps an end such as 1 in place. In python-flint 0.9 it is right only for an arb.
    return maximum(*(real(x).neg(exact=True) for x in values)).neg(exact=True)


def angle(y: Ball, x: Ball) -> Ball:
    y, x = real(y), real(x)
    if is_undefined(x) or is_undefined(y) or (x.contains(0) and y.contains(0)):
        return NAN
    return arb.atan2(y, x)


def _ordering(
    holds: Callable[[Ball, Ball], bool], fails: Callable[[Ball, Ball], bool]
) -> Callable[..., Truth]:
    def decide(x: Ball, y: Ball) -> Truth:
        x, y = real(x), real(y)
        return True if holds(x, y) else False if fails(x, y) else None

    return decide


def _equal(x: Ball, y: Ball) -> Truth:
    return True if x == y else False if x != y else None


def _negation(truth: Truth) -> Truth:
    return None if truth is None else not truth


def _conjunction(*truths: Truth) -> Truth:
    return False if False in truths else None if None in truths else True


def _disjunction(*truths: Truth) -> Truth:
    return True if True in truths else None if None in truths else False


def piecewise(*pairs: Any) -> Ball:
    """The union of every branch that may be the first to hold."""
    hull = None
    for value, condition in zip(pairs[::2], pairs[1::2], strict=True):
        if condition is not False:
            hull = value if hull is None else union(hull, value)
        if condition:
            return hull
    return NAN


log = rule("log", monotone, inside=lambda x: x > 0)
exp = rule("exp", monotone)
sqrt = rule(lambda x: monotone(arb.sqrt)(x) if x >= 0 else acb(x).sqrt(), off_line=acb.sqrt)

CONDITIONS: dict[type, Operation] = {
    sp.Lt: _ordering(lambda x, y: x < y, lambda x, y: x >= y),
    sp.Le: _ordering(lambda x, y: x <= y, lambda x, y: x > y),
    sp.Gt: _ordering(lambda x, y: x > y, lambda x, y: x <= y),
    sp.Ge: _ordering(lambda x, y: x >= y, lambda x, y: x < y),
    sp.Eq: _equal,
    sp.Ne: lambda x, y: _negation(_equal(x, y)),
    sp.Not: _negation,
    sp.And: _conjunction,
    sp.Or: _disjunction,
    sp.ITE: lambda test, a, b: a if test or a == b else None if test is None else b,
}
