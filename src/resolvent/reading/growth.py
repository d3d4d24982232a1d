"""Arithmetic that refuses to blow up.

SymPy works out 9**9**9 as soon as it is written, in one step that nothing can interrupt. So each operation
is sized before it is done, and its result measured afterwards.
"""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import sympy as sp

from resolvent.derive.backends.balls.constants import take_signs_from_balls
from resolvent.derive.language import records
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.functions import Defined, require_reals
from resolvent.reading import limits

_REAL_ONLY = {r.build: r.names[0] for r in records.BY_NAME.values() if r.takes_only_reals}
_TOO_HIGH = f"a power with an exponent beyond {limits.EXPONENT:,}"
_TOO_LONG = f"an exact number of more than {limits.EXACT_DIGITS:,} digits"

# Before any constant is built.
take_signs_from_balls()


class Extent(NamedTuple):
    size: int
    depth: int
    # Of the tallest tower of growing exponentials that reaches the top of the expression.
    height: int


def _digits(number: sp.Rational) -> float:
    return math.log10(max(abs(number.p), number.q))


def _height(node: sp.Basic, parts: Sequence[Extent]) -> int:
    if isinstance(node, records.EXPONENTIALS):
        return parts[0].height + 1
    if node.is_Pow and not node.exp.is_Number:
        return max(parts[0].height, parts[1].height + 1)
    # exp(-exp(x)) and exp(1/exp(x)) do not grow.
    if node.is_Add or ((node.is_Mul or node.is_Pow) and not any(a.is_Number and a < 0 for a in node.args)):
        return max(part.height for part in parts)
    return 0


@lru_cache(maxsize=2**16)
def extent(node: sp.Basic) -> Extent:
    """Measure an expression as if written out, at the cost of its distinct parts. Refuses past the limits."""
    if node.is_Rational and _digits(node) > limits.EXACT_DIGITS:
        raise InputError(_TOO_LONG)
    if node.is_Pow and node.exp.is_Rational and abs(node.exp) > limits.EXPONENT:
        raise InputError(_TOO_HIGH)
    if node is sp.zoo or node is sp.nan or isinstance(node, sp.AccumBounds):
        raise InputError("an undefined value, such as 1/0 or log(0),")
    parts = [extent(argument) for argument in node.args]
    size = 1 + sum(part.size for part in parts)
    # An activation of a constant is evaluated through its formula, which is several levels deep.
    levels = 4 if isinstance(node, Defined) and node.is_number else 1
    depth = levels + max((part.depth for part in parts), default=0)
    height = _height(node, parts)
    if size > limits.EXPANDED_SIZE:
        raise InputError(f"more than {limits.EXPANDED_SIZE:,} terms, with the definitions written out,")
    if depth > limits.EXPANDED_DEPTH:
        raise InputError(f"more than {limits.EXPANDED_DEPTH} levels, with the definitions written out,")
    # SymPy asks for the sign of a constant by evaluating it, at a cost that doubles with each level.
    if depth > limits.CONSTANT_DEPTH and node.is_number:
        raise InputError(f"a constant of more than {limits.CONSTANT_DEPTH} levels")
    if height > limits.TOWER_HEIGHT:
        raise InputError(f"a tower of more than {limits.TOWER_HEIGHT} powers or exponentials")
    return Extent(size, depth, height)


def _exceeds(constant: sp.Expr, bound: sp.Expr | int) -> bool:
    try:
        modulus = abs(constant.evalf(5))
    except OverflowError:
        return True
    return bool(modulus.is_Float and modulus > bound)


def _moderate(result: sp.Expr) -> sp.Expr:
    extent(result)
    can_grow = result.is_number and result.has(sp.Pow, sp.erfc, *records.FAST)
    if can_grow and _exceeds(result, sp.Float(10) ** limits.MAGNITUDE_DIGITS):
        raise InputError(f"a number beyond 1e{limits.MAGNITUDE_DIGITS}")
    return result


def _size_power(base: sp.Expr, exponent: sp.Expr) -> None:
    for factor in sp.Mul.make_args(base):
        root, inner = factor.as_base_exp()
        total = inner * exponent
        if root is sp.E:
            _size_exponential(total)
            continue
        if total.is_number and root not in (1, -1) and _exceeds(total, limits.EXPONENT):
            raise InputError(_TOO_HIGH)
        whole = total.as_coeff_Add()[0]
        if root.is_number and whole.is_Rational:
            digits = max(map(_digits, root.atoms(sp.Rational)), default=0)
            if abs(whole) * digits > limits.EXACT_DIGITS:
                raise InputError(_TOO_LONG)
            # SymPy tries to factor what is under a root.
            if not whole.is_Integer and digits > limits.LITERAL_DIGITS:
                raise InputError(f"a root of a number of more than {limits.LITERAL_DIGITS:,} digits")


def _size_exponential(argument: sp.Expr) -> None:
    """SymPy turns exp(c*log(b)) into b**c."""
    for term in argument.atoms(sp.Mul):
        for factor in term.args:
            if isinstance(factor, sp.log):
                _size_power(factor.args[0], term.as_coeff_Mul()[0])


def _size_coefficients(operands: Sequence[sp.Expr], digits: Callable[[list[sp.Rational]], float]) -> None:
    if sum(extent(operand).size for operand in operands) > 2 * limits.EXPANDED_SIZE:
        extent(sp.Tuple(*operands))
    coefficients = [term.as_coeff_Mul()[0] for operand in operands for term in sp.Add.make_args(operand)]
    if digits([c for c in coefficients if c.is_Rational]) > 10 * limits.EXACT_DIGITS:
        raise InputError(_TOO_LONG)


def add(terms: Sequence[sp.Expr]) -> sp.Expr:
    _size_coefficients(terms, lambda numbers: sum(map(math.log10, {number.q for number in numbers})))
    return sp.Add(*terms)


def multiply(factors: Sequence[sp.Expr]) -> sp.Expr:
    _size_coefficients(factors, lambda numbers: sum(map(_digits, numbers)))
    return sp.Mul(*factors)


def power(base: sp.Expr, exponent: sp.Expr) -> sp.Expr:
    if base == 0 and exponent.is_negative:
        raise InputError("division by zero")
    _size_power(base, exponent)
    if exponent.is_Rational and exponent.q > 100 and base != 0:
        return _moderate(radical(base, exponent))
    return _moderate(sp.Pow(base, exponent))


def radical(base: sp.Expr, exponent: sp.Rational) -> sp.Expr:
    """A power, prime by prime. For 24**0.623456789 SymPy would gather a radicand of 10**8 digits."""
    coefficient, rest = base.as_coeff_Mul(rational=True)
    primes = sp.factorrat(abs(coefficient), limit=2**15, use_rho=False, use_pm1=False)
    radicals = (sp.Pow(prime, count * exponent) for prime, count in primes.items())
    return sp.Mul(*radicals, sp.Pow(sp.sign(coefficient) * rest, exponent))


def apply(function: Callable[..., sp.Expr], arguments: Sequence[sp.Expr]) -> sp.Expr:
    if function is sp.sqrt:
        return power(arguments[0], sp.S.Half)
    if function in _REAL_ONLY:
        require_reals(_REAL_ONLY[function], *arguments)
        # t·conjugate(t) is real, but NumPy would hold it as a complex number.
        arguments = [sp.re(u) if u.has(sp.conjugate) and sp.conjugate(u) == u else u for u in arguments]
    if function is sp.exp:
        _size_exponential(arguments[0])
    if function in records.STEPS and any(
        x.is_finite is None and x.is_extended_real for x in arguments[0].free_symbols
    ):
        return function(*arguments, evaluate=False)  # SymPy takes exp(-x) to be positive even at inf.
    return _moderate(function(*arguments))
