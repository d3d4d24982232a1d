"""Outputs to a stated number of correct digits, by raising the working precision until they are."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral

import sympy as sp
from flint import acb, arb, ctx, fmpz

from resolvent.derive.backends.balls.stages import Evaluation, sharp
from resolvent.derive.kernel.stages import Kernel, is_costly
from resolvent.derive.language.errors import InputError, PrecisionError, UndefinedError
from resolvent.derive.language.model import Point
from resolvent.derive.language.rigour import rigour

MAX_DIGITS = 10_000
GUARD_BITS = 32
# How many bits cancellation may take before a value is called zero, without and with quadratures.
CANCELLED_BITS = 2**15
COSTLY_CANCELLED_BITS = 400


@dataclass(frozen=True)
class PreciseValue:
    """`text` errs by less than a unit in the last digit of the modulus.

    `certified` is False if a radius was estimated and not proved. `bound` is set when the value cannot
    be told from zero, and then `text` is 0.
    """

    text: str
    ball: acb
    certified: bool
    bound: str | None = None


def precise_outputs(kernels: Sequence[Kernel], point: Point, digits: int) -> dict[str, PreciseValue]:
    """The outputs of all the kernels, each with `digits` correct significant digits."""
    return outputs_of(Evaluation(kernels, point), digits)


def outputs_of(evaluation: Evaluation, digits: int) -> dict[str, PreciseValue]:
    if not (isinstance(digits, Integral) and 1 <= digits <= MAX_DIGITS):
        raise InputError(f"The number of digits must be from 1 to {MAX_DIGITS:,}, not {digits}.")
    kernels = evaluation.kernels
    owners = {name: index for index, kernel in enumerate(kernels) for name in kernel.outputs}
    needed = math.ceil(digits * math.log2(10)) + 6
    prec = 32 * math.ceil((needed + GUARD_BITS) / 32)
    costly = is_costly(kernels)
    limit = 2 * prec + (COSTLY_CANCELLED_BITS if costly else CANCELLED_BITS)
    # Up to here, a real or imaginary part far below the modulus is given all its digits too.
    patience = prec if costly else min(4 * prec, limit)
    results: dict[str, PreciseValue] = {}
    earlier: dict[str, acb] = {}
    while len(results) < len(owners):
        for index, kernel in enumerate(kernels):
            names = [name for name, owner in owners.items() if owner == index and name not in results]
            if not names:
                continue
            values = evaluation.values(index, prec)
            with ctx.workprec(prec), rigour() as record:
                balls = sharp(values, [kernel.outputs[name] for name in names])
                certified = record.certified and evaluation.certified(prec)
                for name, ball in zip(names, balls, strict=True):
                    exact = None if ball.is_finite() else values.settle(kernel.outputs[name])
                    if exact in (sp.oo, -sp.oo):
                        text = str(float(exact))
                        results[name] = PreciseValue(text, acb(arb(text)), certified)
                    elif record.guesses and prec < limit and not costly:
                        pass
                    elif _has_bits([ball.real, ball.imag] if prec < patience else [ball], needed):
                        results[name] = PreciseValue(decimal_text(ball, digits), ball, certified)
                    elif prec >= limit and _vanishes(ball, earlier[name], needed):
                        results[name] = PreciseValue("0", ball, certified, _bound(ball))
                    elif prec >= limit or exact is sp.nan:
                        raise _failure(evaluation, index, name, ball, digits, exact is sp.nan)
                    earlier[name] = ball
        prec = min(2 * prec, limit)
    return {name: results[name] for name in owners}


def _has_bits(balls: Sequence[acb | arb], bits: int) -> bool:
    return all(b.is_finite() and (b.is_zero() or b.rel_accuracy_bits() >= bits) for b in balls)


def _vanishes(ball: acb, before: acb, bits: int) -> bool:
    """A ball round zero that shrinks as the precision grows. One that straddles a jump does not shrink."""
    if not (ball.is_finite() and ball.contains(0) and ball.abs_upper() < arb((1, -bits))):
        return False
    return not before.is_finite() or bool(
        ball.rad() < before.rad() / 2 or ball.rad() < arb((1, -CANCELLED_BITS))
    )


def _failure(
    evaluation: Evaluation, index: int, name: str, ball: acb, digits: int, is_pole: bool
) -> Exception:
    place = evaluation.place(index)
    subject = f"{place.origin}, [outputs] {name}"
    if is_pole and evaluation.kernels[index].outputs[name].has(sp.nan):
        return UndefinedError(
            f"{subject}: no value was found{place.at}. It is undefined there, or has a derivative on a kink "
            "whose two sides could not be shown to agree. Choose another point."
        )
    if is_pole:
        return UndefinedError(f"{subject}: undefined{place.at}, as at a pole or 0/0. Choose another point.")
    if not ball.is_finite():
        return UndefinedError(
            f"{subject}: no finite value{place.at}, even with {ctx.dps:,} working digits. "
            "It has a pole there, diverges or is too large to represent. Choose another point."
        )
    return PrecisionError(
        f"{subject}: {digits} digits could not be established{place.at}. With {ctx.dps:,} working digits it "
        f"is only known to be {ball.str(5)}. The point may lie on a jump or a branch cut; move it slightly, "
        "or ask for fewer digits."
    )


def _bound(ball: acb) -> str:
    return _real_text((ball.abs_upper() * arb("1.06")).upper(), 2)


def _real_text(value: arb, digits: int) -> str:
    """The midpoint rounded to exactly `digits` significant digits."""
    middle, _, exponent = value.mid().mid_rad_10exp(digits + 10)
    figures = str(abs(middle))
    exponent = int(exponent) + len(figures) - 1
    figures = str((fmpz(figures.ljust(digits + 1, "0")[: digits + 1]) + 5) // 10)
    figures, exponent = figures[:digits], exponent + len(figures) - digits
    sign = "-" if middle < 0 else ""
    if -5 <= exponent < 0:
        return f"{sign}0.{'0' * (-exponent - 1)}{figures}"
    point, suffix = (
        (exponent + 1, "") if 0 <= exponent < digits else (1, f"e{'+' * (exponent >= 0)}{fmpz(exponent)}")
    )
    return f"{sign}{figures[:point]}{'.' if figures[point:] else ''}{figures[point:]}{suffix}"


def decimal_text(ball: acb, digits: int) -> str:
    """A real number, or a+bj. A part far below the modulus keeps only those of its digits that are right."""

    def part(value: arb) -> str:
        correct = digits if value.is_exact() else int((value.rel_accuracy_bits() - 3) * math.log10(2))
        return "0" if value.contains(0) or correct < 1 else _real_text(value, min(digits, correct))

    real, imag = part(ball.real), part(ball.imag)
    return real if imag == "0" else f"{real}{'' if imag[0] == '-' else '+'}{imag}j"


def exact_middle(ball: acb) -> sp.Expr:
    """The centre of the ball as an exact number. A part with a huge exponent is taken as 0."""

    def part(x: arb) -> sp.Expr:
        mantissa, exponent = map(int, x.mid().man_exp())
        return mantissa * sp.Integer(2) ** exponent if abs(exponent) < 20000 else sp.S.Zero

    return part(ball.real) + sp.I * part(ball.imag)
