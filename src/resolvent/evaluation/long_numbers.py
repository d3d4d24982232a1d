"""Decimal text as mpmath's numbers, beyond the 4,300 digits at which Python stops converting integers."""

import re
from typing import Any

from flint import arb, ctx
from mpmath import libmp, mp

from resolvent.derive.language.precision import exclusive

# Python's limit cannot be set below this.
SHORT = 640


class _Rounding:
    """A number that is rounded before printing, or mpmath would write out its whole mantissa."""

    def __str__(self: Any) -> str:
        return str(+self)

    def __repr__(self: Any) -> str:
        return repr(+self)


class LongReal(_Rounding, mp.mpf):
    pass


class LongComplex(_Rounding, mp.mpc):
    pass


@exclusive
def _by_arb(text: str, bits: int) -> Any:
    with ctx.workprec(bits + 20):
        return libmp.from_man_exp(*map(int, arb(text).mid().man_exp()), bits, "n")


def _part(text: str, bits: int) -> Any:
    return libmp.from_str(text, bits, "n") if len(text) < SHORT else _by_arb(text, bits)


def number(text: str, digits: int) -> Any:
    """An mpf or, for a+bj, an mpc. It does not depend on mpmath's precision."""
    parts = [
        _part(part, libmp.dps_to_prec(digits + 3))
        for part in re.split(r"(?<=\d)(?=[+-])", text.removesuffix("j"))
    ]
    is_long = len(text) >= SHORT
    if text.endswith("j"):
        value = LongComplex() if is_long else mp.mpc()
        value._mpc_ = tuple(parts)
    else:
        value = LongReal() if is_long else mp.mpf()
        (value._mpf_,) = parts
    return value
