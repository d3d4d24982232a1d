"""The exponential, logarithm, arctangent and sine of a decimal, to the precision of its context."""

import math
from collections.abc import Callable
from decimal import Decimal, getcontext, localcontext
from functools import cache


def _series(term: Decimal, ratio: Callable[[int], Decimal]) -> Decimal:
    """t₀ + t₁ + ..., with tₙ = ratio(n)·tₙ₋₁, until the terms no longer count."""
    total, n = term, 1
    while total + (term := term * ratio(n)) != total:
        total, n = total + term, n + 1
    return total


def _decimal_exp(x: Decimal) -> Decimal:
    if not x.is_finite() or x.adjusted() > 15:
        return x.exp()
    halvings = int(x).bit_length() + 2 * math.isqrt(digits := getcontext().prec)
    with localcontext(prec=digits + halvings // 3):
        x /= 2**halvings
        return _series(Decimal(1), x.__truediv__) ** (1 << halvings)


def _decimal_log(x: Decimal) -> Decimal:
    if not x.is_finite() or x <= 0 or abs(x.adjusted()) > 10**12:
        return x.ln()
    near = (
        Decimal(0)
        if abs(x - 1) * 1000 < 1
        else Decimal(math.log(x.scaleb(-x.adjusted())) + x.adjusted() * math.log(10))
    )
    rest = x * _decimal_exp(-near) - 1 if near else x - 1
    return near + _series(rest, lambda n: -rest * n / (n + 1))


def _decimal_arctan(x: Decimal) -> Decimal:
    if not x.is_finite():
        return x if x.is_nan() else 2 * _decimal_arctan(Decimal(1).copy_sign(x))
    for _ in range(4):
        x /= 1 + (1 + x * x).sqrt()  # halves the angle
    return 16 * _series(x, lambda n: -x * x * (2 * n - 1) / (2 * n + 1))


@cache
def _decimal_pi(digits: int) -> Decimal:
    with localcontext(prec=digits + 5):
        return 4 * _decimal_arctan(Decimal(1))


def _decimal_arctan2(y: Decimal, x: Decimal) -> Decimal:
    if x < 0:
        return _decimal_arctan(y / x) + _decimal_pi(getcontext().prec) * (-1 if y < 0 else 1)
    return _decimal_arctan(y / abs(x)) if x or y else x


def _decimal_sin(x: Decimal, quarter_turns: int = 0) -> Decimal:
    if not x.is_finite() or x.adjusted() > 2000:
        return Decimal("NaN")
    with localcontext(prec=getcontext().prec + max(x.adjusted(), 0) + 20) as context:
        pi = _decimal_pi(context.prec)
        x = (x + quarter_turns * pi / 2).remainder_near(2 * pi)
        return _series(x, lambda n: -x * x / (2 * n * (2 * n + 1)))
