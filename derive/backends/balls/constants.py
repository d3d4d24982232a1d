"""SymPy takes the sign of a constant from `evalf(2)`, and there trusts most functions to keep their digits.

So expm1(1e-5) and acos(1 - 1e-20) come out as 0, and whatever is built on them is simplified wrongly. Its
table of numerical rules gets an entry for each function that has a record, which takes the digits from balls
and says so when there are none.
"""

from contextlib import suppress
from typing import Any

import sympy as sp
from flint import arb, ctx
from mpmath.libmp import from_man_exp
from sympy.core import evalf

from resolvent.derive.backends.balls.evaluation import compile_balls
from resolvent.derive.language import records
from resolvent.derive.language.errors import InputError, PrecisionError
from resolvent.derive.language.precision import exclusive

MAX_BITS = 2**13


def _part(x: arb, bits: int) -> tuple[Any, int | None]:
    """A number and its correct bits, in the form that SymPy's rules give them."""
    if x.is_zero():
        return None, None
    if x.contains(0):
        mantissa, exponent = x.abs_upper().man_exp()
        return from_man_exp(1, int(exponent) + int(mantissa).bit_length()), -1
    return from_man_exp(*map(int, x.mid().man_exp())), max(1, min(bits, x.rel_accuracy_bits()))


@exclusive
def _by_balls(node: sp.Expr, bits: int, options: dict[str, Any]) -> tuple[Any, ...]:
    if node.free_symbols or node.has(sp.Float):
        raise NotImplementedError  # SymPy's signal to go its usual way
    prec = bits + 32
    while True:
        try:
            with ctx.workprec(prec):
                (ball,) = compile_balls([node], [])([])
        except (InputError, PrecisionError):
            raise NotImplementedError from None
        is_sharp = all(x.is_zero() or x.rel_accuracy_bits() >= bits for x in (ball.real, ball.imag))
        if (ball.is_finite() and is_sharp) or prec > MAX_BITS + bits:
            break
        prec *= 4
    if not ball.is_finite():
        raise NotImplementedError
    (real, real_bits), (imaginary, imaginary_bits) = _part(ball.real, bits), _part(ball.imag, bits)
    return real, imaginary, real_bits, imaginary_bits


def _sum(node: sp.Add, bits: int, options: dict[str, Any]) -> Any:
    """SymPy gives up on a sum once a hundred digits have cancelled."""
    found = evalf.evalf_add(node, bits, options)
    if isinstance(found, tuple) and found[0] and found[2] < 2 and not options.get("subs"):
        with suppress(NotImplementedError):
            return _by_balls(node, bits, options)
    return found


def take_signs_from_balls() -> None:
    evalf.evalf(sp.S.One, 2, {})  # SymPy fills its table on first use.
    evalf.evalf_table[sp.Add] = _sum
    for kind in records.having(lambda r: r.is_holomorphic or r.takes_only_reals):
        if kind not in (sp.exp, sp.sin, sp.cos, sp.atan, sp.Max, sp.Min):  # It bounds the errors of these.
            evalf.evalf_table[kind] = _by_balls
            # SymPy asks this of a constant that has no digits, without checking that it can answer.
            kind._eval_is_algebraic = getattr(kind, "_eval_is_algebraic", lambda _: None)
