"""Elementary functions of balls, on SymPy's principal branches.

A value known to be real is an `arb` and any other an `acb`, so real arithmetic stays exactly real.
A condition is True, False, or None when the balls do not decide it.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any

import sympy as sp
from flint import acb, arb, ctx

from resolvent.derive.backends.balls.rigour import guess
from resolvent.derive.language import functions
from resolvent.derive.language.operators import Exists

Ball = Any  # arb or acb
Truth = bool | None
Unary = Callable[[Ball], Ball]

NAN, INF, ZERO, HALF, ONE = arb.nan(), arb.pos_inf(), arb(0), arb(0.5), arb(1)
UNIT = ZERO.union(ONE).nonnegative_part()
_WIDE = arb(2) ** -12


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


def _real(x: Ball) -> Ball:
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


def _guarded(real: Unary, complex_: Unary) -> Unary:
    """Keeps undefined values undefined: Arb would bound the sine of anything."""

    def apply(x: Ball) -> Ball:
        if type(x) is arb:
            return real(x) if x.is_finite() or is_infinite(x) else NAN
        return complex_(x) if x.is_finite() else NAN

    return apply


def _monotone(f: Unary) -> Unary:
    """The rule for a monotone f: its values at the ends of a ball bound it best."""
    return lambda x: union(f(x.lower()), f(x.upper())) if x.rad() > _WIDE else f(x)


def _even(f: Unary) -> Unary:
    """The rule for a function monotone in |x|."""

    def apply(x: Ball) -> Ball:
        return union(f(x.abs_lower()), f(x.abs_upper())) if x.rad() > _WIDE else f(x)

    return apply


def _method(name: str, shape: Callable[[Unary], Unary] = lambda f: f) -> Unary:
    return _guarded(shape(getattr(arb, name)), getattr(acb, name))


def _real_on(name: str, inside: Callable[[Ball], bool]) -> Unary:
    """A monotone function that is real only on part of the line."""
    real, complex_ = _monotone(getattr(arb, name)), getattr(acb, name)

    def on_line(x: Ball) -> Ball:
        value = real(x) if inside(x) else complex_(acb(x))
        return value if value.is_finite() or is_infinite(x) else NAN

    return _guarded(on_line, complex_)


def _saturating(f: Unary) -> Unary:
    """The rule for a monotone f with |f| ≤ 1. It keeps that range, so min(f, 1) is decided where f ≈ 1."""
    monotone = _monotone(f)

    def apply(x: Ball) -> Ball:
        value = monotone(x)
        if -1 <= value <= 1 or value.contains(0):
            return value
        side = value.sgn()
        gap = union(ZERO, (1 - side * value).upper().max(arb(2) ** -ctx.prec))
        with ctx.workprec(ctx.prec + 64):
            return 1 - gap if side > 0 else gap - 1

    return apply


def _with_limits(f: Unary, below: Ball, above: Ball) -> Unary:
    return lambda x: f(x) if x.is_finite() else above if x > 0 else below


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
        return ONE if x == 1 else ZERO if size < 1 else INF if size > 1 and _real(x) > 0 else NAN
    if type(y) is arb and y.is_exact() and y.is_integer() and abs(y) < 2**62:
        return ONE if y.is_zero() else integer_power(x, int(y.unique_fmpz()))
    if is_infinite(x):
        return ZERO if y.real < 0 else INF if x > 0 and _real(y) > 0 else NAN
    if type(x) is arb and type(y) is arb:
        if x > 0:
            return x**y if x.rel_accuracy_bits() > 12 else union(x.lower() ** y, x.upper() ** y)
        if x >= 0 and y > 0:
            return ZERO if x.is_zero() else union(ZERO, x.upper() ** y)
    if x.contains(0):
        if type(y) is not arb or not y > 0:
            return NAN
        disc = arb(0, (x.abs_upper() ** y).upper())
        return acb(disc, disc)
    return acb(x) ** y


def _sigmoid(x: Ball) -> Ball:
    if x.real.mid() >= 0:
        return 1 / (1 + (-x).exp())
    small = x.exp()
    return small / (1 + small)


def _softplus(x: Ball) -> Ball:
    # log(1 + e^x) = x + log(1 + e^-x) holds on the principal branch for |Im x| < π.
    if x.real.mid() > 0 and abs(x.imag) < 3:
        return x + (-x).exp().log1p()
    return x.exp().log1p()


def _normal_cdf(x: Ball) -> Ball:
    return (-x / arb(2).sqrt()).erfc() / 2


def _erfcx(x: Ball) -> Ball:
    if x.real > 2 + ctx.prec**0.5:
        # erfcx(x) = U(1/2, 1/2, x²)/√π has no huge factors to cancel.
        return (x * x).hypgeom_u(HALF, HALF) / arb.pi().sqrt()
    return (x * x).exp() * x.erfc()


def _complex_erfcx(x: Ball) -> Ball:
    if not x.rad() > _WIDE:
        return _erfcx(x)
    # erfcx is the Laplace transform of a positive function, so its slope is largest at the least Re x.
    left = x.real.lower()
    slope = abs(2 * left * _erfcx(left) - 2 / arb.pi().sqrt())
    spread = arb(0, (slope * x.rad()).upper())
    return _erfcx(x.mid()) + acb(spread, spread)


def log_cdf(x: Ball) -> Ball:
    """log Φ, continued from the real line; not finite where a logarithm's cut may be met."""
    if x.real.mid() > 0:
        small = -_normal_cdf(-x)
        return small.log1p() if small.real > -1 else NAN
    scaled = (_erfcx if type(x) is arb else _complex_erfcx)(-x / arb(2).sqrt()) / 2
    return narrowed(acb(scaled).log(analytic=True)) - x * x / 2


class LogCdf(sp.Function):
    """The node for `log_cdf`."""


def _complex_tanh(x: Ball) -> Ball:
    if x.real.rad() > _WIDE and not x.real.contains(0):
        side = x.real.sgn()
        return side * (2 / (1 + (-2 * side * x).exp()) - 1)
    return x.tanh()


def _complex_sech(x: Ball) -> Ball:
    small = (-x if x.real.mid() > 0 else x).exp()
    return 2 * small / (1 + small * small)


def _absolute(x: Ball) -> Ball:
    return union(x.abs_lower(), x.abs_upper()) if x.contains(0) else abs(x)


def _sign(x: Ball) -> Ball:
    return ONE if x > 0 else -ONE if x < 0 else x.sgn()


def heaviside(x: Ball, at_zero: Ball = HALF) -> Ball:
    x = _real(x)
    if is_undefined(x):
        return NAN
    if x.is_zero():
        return at_zero
    return ONE if x > 0 else ZERO if x < 0 else union(union(ZERO, ONE), at_zero)


def dirac_delta(x: Ball, order: Ball = ZERO) -> Ball:
    return ZERO if _real(x) != 0 else NAN


def maximum(*values: Ball) -> Ball:
    def larger(x: Ball, y: Ball) -> Ball:
        if is_undefined(x) or is_undefined(y):
            return NAN
        if x >= y or y >= x:
            return x if x >= y else y
        return union(x.lower().max(y.lower()), x.upper().max(y.upper()))

    return reduce(larger, map(_real, values))


def minimum(*values: Ball) -> Ball:
    # Exact negation keeps an end such as 1 in place. In python-flint 0.9 it is right only for an arb.
    return maximum(*(_real(x).neg(exact=True) for x in values)).neg(exact=True)


def atan2(y: Ball, x: Ball) -> Ball:
    y, x = _real(y), _real(x)
    if is_undefined(x) or is_undefined(y) or (x.contains(0) and y.contains(0)):
        return NAN
    return arb.atan2(y, x)


def _ordering(
    holds: Callable[[Ball, Ball], bool], fails: Callable[[Ball, Ball], bool]
) -> Callable[..., Truth]:
    def decide(x: Ball, y: Ball) -> Truth:
        x, y = _real(x), _real(y)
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


log = _real_on("log", lambda x: x > 0)
exp = _method("exp", _monotone)
sqrt = _guarded(lambda x: _monotone(arb.sqrt)(x) if x >= 0 else acb(x).sqrt(), acb.sqrt)

OPERATIONS: dict[type, Callable[..., Any]] = {
    sp.exp: exp,
    sp.log: log,
    sp.sin: _guarded(lambda x: x.sin() if x.is_finite() else NAN, acb.sin),
    sp.cos: _guarded(lambda x: x.cos() if x.is_finite() else NAN, acb.cos),
    sp.tan: _method("tan"),
    sp.cot: _method("cot"),
    sp.sec: _method("sec"),
    sp.csc: _method("csc"),
    sp.asin: _real_on("asin", lambda x: abs(x) <= 1),
    sp.acos: _real_on("acos", lambda x: abs(x) <= 1),
    sp.atan: _method("atan", _monotone),
    sp.sinh: _method("sinh", _monotone),
    sp.cosh: _method("cosh", _even),
    sp.tanh: _guarded(_saturating(arb.tanh), _complex_tanh),
    sp.coth: _method("coth"),
    sp.sech: _guarded(_with_limits(_even(arb.sech), ZERO, ZERO), _complex_sech),
    sp.csch: _method("csch"),
    sp.asinh: _guarded(_with_limits(_monotone(arb.asinh), -INF, INF), acb.asinh),
    sp.acosh: _real_on("acosh", lambda x: x >= 1),
    sp.atanh: _real_on("atanh", lambda x: abs(x) < 1),
    sp.erf: _guarded(_with_limits(_saturating(arb.erf), -ONE, ONE), acb.erf),
    sp.erfc: _guarded(_with_limits(_monotone(arb.erfc), arb(2), ZERO), acb.erfc),
    sp.erfi: _method("erfi", _monotone),
    sp.gamma: _method("gamma"),
    functions.sigmoid: _guarded(_with_limits(_saturating(_sigmoid), ZERO, ONE), _sigmoid),
    functions.softplus: _guarded(_with_limits(_monotone(_softplus), ZERO, INF), _softplus),
    functions.normal_cdf: _guarded(_with_limits(_saturating(_normal_cdf), ZERO, ONE), _normal_cdf),
    functions.erfcx: _guarded(_with_limits(_monotone(_erfcx), INF, ZERO), _complex_erfcx),
    functions.expm1: _guarded(_with_limits(_monotone(arb.expm1), -ONE, INF), acb.expm1),
    functions.log1p: _real_on("log1p", lambda x: x > -1),
    sp.Abs: _guarded(_absolute, abs),
    sp.sign: _guarded(_sign, acb.sgn),
    sp.re: _guarded(lambda x: x, lambda x: x.real),
    sp.im: _guarded(lambda x: ZERO, lambda x: x.imag),
    sp.arg: lambda x: atan2(x.imag, x.real),
    sp.conjugate: _guarded(lambda x: x, acb.conjugate),
    sp.atan2: atan2,
    LogCdf: _guarded(_with_limits(_monotone(log_cdf), -INF, ZERO), log_cdf),
    sp.Heaviside: heaviside,
    sp.DiracDelta: dirac_delta,
    Exists: lambda x: ZERO if x.is_finite() else NAN,
    sp.Max: maximum,
    sp.Min: minimum,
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
