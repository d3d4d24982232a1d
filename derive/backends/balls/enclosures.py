"""Nodes that exist only to keep an integrand's enclosures tight."""

from collections.abc import Callable

import sympy as sp
from flint import acb, arb

from resolvent.derive.language.arithmetic import ONE, UNIT, Ball, union
from resolvent.derive.language.laws import Share


class Midpoint(sp.Function):
    """The centre of a ball."""


class Centred(sp.Function):
    """g(x), narrowed by the mean value theorem. The arguments are g(x), g(centre), g'(x) and x."""


def _share(x: Ball, rest: Ball) -> Ball:
    if rest.is_zero():
        return ONE
    ratio = x / (x + rest)
    return ratio if ratio.is_finite() or type(ratio) is acb else UNIT


def _centred(*balls: Ball) -> Ball:
    value, centre, slope, x = balls
    if not all(type(ball) is arb and ball.is_finite() for ball in balls):
        return value
    other = centre + slope * arb(0, x.rad())
    if not other.rad() < value.rad() / 2:
        return value
    return union(max(value.lower(), other.lower()), min(value.upper(), other.upper()))


ENCLOSURES: dict[type, Callable[..., Ball]] = {Share: _share, Midpoint: lambda x: x.mid(), Centred: _centred}
