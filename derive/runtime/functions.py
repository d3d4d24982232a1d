"""Every function that a module may call: its float64 value, error bound, intervals and wide decimals.

The formulas here take any of the runtime's kinds of number, through NumPy's dispatch.
"""

import math
from collections.abc import Callable, Sequence
from decimal import Decimal, getcontext, localcontext
from fractions import Fraction
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from scipy import special

from resolvent.derive.runtime.arrays import Value
from resolvent.derive.runtime.decimals import (
    _decimal_arctan2,
    _decimal_exp,
    _decimal_log,
    _decimal_pi,
    _decimal_sin,
    _series,
)
from resolvent.derive.runtime.plain_functions import (
    _plain_inverse_mills,
    _plain_log_cosh,
    _plain_log_ndtr,
    _plain_mills_gap,
)


class _Rule(NamedTuple):
    """What the kinds of number need to know about a function. `f` stands for its value."""

    # A bound on the derivative in each operand, from f and the operands.
    slopes: Sequence[Callable[..., Value]] = ()
    # Its value on arrays of decimals, through other functions. Or else at one real decimal, and on arrays of
    # complex ones.
    wide: Callable[..., Value] | None = None
    real: Callable[..., Decimal] | None = None
    off_line: Callable[..., Value] | None = None
    # Its own error is this many roundings of f, and `lost(f, *operands)` roundings of 1.
    roundings: int = 4
    lost: Callable[..., Value] | None = None
    # Where it has no value, although arithmetic may give it an infinite one.
    pole: Callable[..., Value] | None = None
    # The distance from a complex operand to its branch cut.
    cut: Callable[[Value], Value] | None = None
    # From the first operand's ends, and the other operands: points between which it is monotone.
    turns: Callable[..., list[Value]] | None = None
    # From an interval's ends: whether it holds a pole.
    crosses_pole: Callable[..., Value] | None = None
    # Near 0 it is x, and `wide` cancels as many digits as x has leading zeros.
    is_linear: bool = False
    # `wide` loses as many digits as the operands have before the point.
    magnifies: bool = False
    # It can underflow to 0; it brings a number that has overflowed back into range.
    fades: bool = False
    compresses: bool = False


class _Special:
    """A function that NumPy lacks. Unless `floats` is given, SciPy's function of this name takes floats."""

    def __init__(self, name: str, rule: _Rule, floats: Callable[..., Value] | None = None) -> None:
        self.__name__, self.rule, self.floats = name, rule, floats or getattr(special, name)

    def __call__(self, *operands: Value) -> Value:
        # With SCIPY_ARRAY_API set, SciPy's own are no ufuncs, and would not hand our numbers back to us.
        for x in (x for x in operands if isinstance(x, NDArrayOperatorsMixin)):
            if (value := x.__array_ufunc__(self, "__call__", *operands)) is not NotImplemented:  # type: ignore[arg-type]
                return value
        return self.floats(*operands)


def _rule(function: Any) -> _Rule:
    if found := getattr(function, "rule", None) or _NUMPY.get(function.__name__):
        return found
    raise NotImplementedError(f"the runtime has no rule for the function {function.__name__}")


def _pi() -> Decimal:
    return _decimal_pi(getcontext().prec)


def _wide_series(term: Value, ratio: Callable[[int], Value]) -> Value:
    """t₀ + t₁ + ..., with tₙ = ratio(n)·tₙ₋₁, until the terms no longer count."""
    total, n, small = term, 1, Decimal(10) ** -getcontext().prec
    while np.any(np.abs(term) > np.abs(total) * small):
        term = term * ratio(n)
        total, n = total + term, n + 1
    return total


def _odd(right_half: Callable[[Value], Value]) -> Callable[[Value], Value]:
    """An odd function, from a formula that is stable for Re z ≥ 0."""
    return lambda z: (sign := np.where(np.real(z) < 0, -1, 1)) * right_half(sign * z)


def _left_of(end: float) -> Callable[[Value], Value]:
    return lambda z: np.where(np.real(z) < end, np.abs(np.imag(z)), np.inf)


def _outside_unit(z: Value) -> Value:
    return np.where(np.abs(z) > 1, np.abs(np.imag(z)), np.inf)


def _turns_at(*points: float) -> Callable[..., list[Value]]:
    return lambda low, high, *_: [np.clip(point, low, high) for point in points]


def _crests(phase: float) -> Callable[..., list[Value]]:
    def turns(low: Value, high: Value) -> list[Value]:
        first = np.ceil((low - phase) / np.pi) * np.pi + phase
        return [np.where(high - low > 7, phase + k, np.clip(first + k, low, high)) for k in (0, np.pi)]

    return turns


def _complex_sqrt(z: Value) -> Value:
    x, y = np.real(z), np.imag(z)
    large = np.sqrt((np.abs(z) + np.abs(x)) / 2)
    small = np.where(y == 0, 0, np.abs(y) / (2 * large))
    return np.where(x < 0, small, large) + np.where(x < 0, large, small) * np.where(y < 0, -1j, 1j)


def _lost_in_power(f: Value, x: Value, y: Value) -> Value:
    return np.abs(f * y) * (2 + np.abs(np.log(np.abs(x) + (x == 0)))) if np.iscomplexobj(f) else 0


def _slope_in_exponent(f: Value, x: Value, y: Value) -> Value:
    """A negative real base has a power only at a whole exponent, which rounding has left whole."""
    return np.where(f == 0, 0, f * np.log(x if np.iscomplexobj(x) else np.abs(x)))


_LOG = _Rule(
    cut=_left_of(0),
    turns=_turns_at(0.0),
    roundings=2,
)
_ARC = _Rule(
    slopes=[lambda f, x: 1 / np.sqrt(np.abs(1 - x)) / np.sqrt(np.abs(1 + x))],
    turns=_turns_at(-1.0, 1.0),
)
_WAVE = [lambda f, x: np.sqrt(np.abs(1 - f * f))]
_NUMPY = {
    # The kinds of number do arithmetic and comparisons themselves.
    **dict.fromkeys(("add", "subtract", "negative", "positive"), _Rule([lambda *_: 1] * 2)),
    "multiply": _Rule(fades=True),
    "divide": _Rule(pole=lambda x, y: y == 0, fades=True),
    "absolute": _Rule(
        turns=_turns_at(0.0),
    ),
    "power": _LOG._replace(
        slopes=[lambda f, x, y: y * x ** (y - 1), _slope_in_exponent],
        real=lambda x, y: x**y if y else Decimal(1),
        off_line=lambda z, y: np.where((z == 0) & (np.real(y) > 0), 0, np.exp(y * np.log(z + 0j))),
        lost=_lost_in_power,
        pole=lambda x, y: (x == 0) & (np.real(y) < 0),
        fades=True,
    ),
    "real": _Rule(real=lambda x: x),
    "conjugate": _Rule(real=lambda x: x),
    "imag": _Rule(real=lambda x: Decimal(0)),
    "isfinite": _Rule(wide=lambda z: np.abs(z) < np.inf),
    "rint": _Rule(real=Decimal.to_integral_value),
    "angle": _Rule(
        slopes=[lambda f, x: 1 / x],
        wide=lambda z: np.arctan2(np.imag(z), np.real(z)),
        cut=_left_of(0),
    ),
    "sign": _Rule(
        slopes=[lambda f, x: 1 / x],
        real=lambda x: x.compare(0),
        off_line=lambda z: np.where(z == 0, 0, z / np.abs(z)),
    ),
    "heaviside": _Rule(wide=lambda x, middle: np.where(x == 0, middle, (1 + np.sign(x)) / 2)),
    "maximum": _Rule(wide=lambda x, y: np.where((x > y) | np.not_equal(x, x), x, y)),
    "minimum": _Rule(wide=lambda x, y: np.where((x < y) | np.not_equal(x, x), x, y)),
    "sqrt": _LOG._replace(
        slopes=[lambda f, x: 0.5 / f],
        real=Decimal.sqrt,
        off_line=_complex_sqrt,
    ),
    "exp": _Rule(
        slopes=[lambda f, x: f],
        real=_decimal_exp,
        off_line=lambda z: np.exp(np.real(z)) * (np.cos(np.imag(z)) + 1j * np.sin(np.imag(z))),
        roundings=2,
        fades=True,
    ),
    "log": _LOG._replace(
        slopes=[lambda f, x: 1 / x],
        real=_decimal_log,
        off_line=lambda z: np.log(np.abs(z)) + 1j * np.angle(z),
        pole=lambda x: x == 0,
        compresses=True,
    ),
    "expm1": _Rule([lambda f, x: f + 1], lambda z: np.exp(z) - 1, is_linear=True),
    "log1p": _Rule(
        slopes=[lambda f, x: 1 / (1 + x)],
        wide=lambda z: np.log(1 + z),
        lost=lambda f, x: 12 * np.iscomplexobj(f),  # NumPy takes log(1 + z)
        pole=lambda x: x == -1,
        cut=_left_of(-1),
        turns=_turns_at(-1.0),
        is_linear=True,
        compresses=True,
    ),
    "logaddexp": _Rule(
        slopes=[lambda f, x, y: np.exp(x - f), lambda f, x, y: np.exp(y - f)],
        wide=lambda x, y: np.maximum(x, y) + np.log1p(np.exp(-np.abs(x - y))),
        lost=lambda f, x, y: 4 * (np.abs((f - np.maximum(x, y)) * (x - y)) + np.abs(np.maximum(x, y))),
        fades=True,
    ),
    "sin": _Rule(
        slopes=_WAVE,
        real=_decimal_sin,
        off_line=lambda z: -1j * np.sinh(1j * z),
        turns=_crests(np.pi / 2),
    ),
    "cos": _Rule(
        slopes=_WAVE,
        real=lambda x: _decimal_sin(x, 1),
        off_line=lambda z: np.cosh(1j * z),
        turns=_crests(0),
    ),
    "tan": _Rule(
        slopes=[lambda f, x: 1 + f * f],
        wide=lambda z: np.sin(z) / np.cos(z),
        crosses_pole=lambda low, high: (high - low > 3) | (np.tan(low) > np.tan(high)),
    ),
    "sinh": _Rule([lambda f, x: 1 + np.abs(f)], lambda z: (np.exp(z) - np.exp(-z)) / 2, is_linear=True),
    "cosh": _Rule(
        slopes=[lambda f, x: np.sqrt(np.abs(f - 1)) * np.sqrt(np.abs(f + 1))],
        wide=lambda z: (np.exp(z) + np.exp(-z)) / 2,
        turns=_turns_at(0.0),
    ),
    "tanh": _Rule([lambda f, x: 1 - f * f], _odd(lambda z: 2 / (1 + np.exp(-2 * z)) - 1), is_linear=True),
    "arcsin": _ARC._replace(
        real=lambda x: _decimal_arctan2(x, ((1 - x) * (1 + x)).sqrt()),
        off_line=lambda z: -1j * np.arcsinh(1j * z),
        cut=_outside_unit,
    ),
    "arccos": _ARC._replace(
        real=lambda x: _decimal_arctan2(((1 - x) * (1 + x)).sqrt(), x),
        off_line=lambda z: _pi() / 2 - np.arcsin(z),
        cut=_outside_unit,
    ),
    "arctan": _Rule(
        slopes=[lambda f, x: 1 / (1 + x * x)],
        real=lambda x: _decimal_arctan2(x, Decimal(1)),
        off_line=lambda z: -1j * np.arctanh(1j * z),
        cut=lambda z: _outside_unit(1j * z),
    ),
    "arctan2": _Rule(
        [lambda f, y, x, g=g: 2 * g(f) / (np.abs(x) + np.abs(y)) for g in (np.cos, np.sin)],
        real=_decimal_arctan2,
    ),
    "arcsinh": _Rule(
        slopes=[lambda f, x: 1 / np.cosh(f)],
        wide=_odd(lambda z: np.log(z + np.sqrt(z * z + 1))),
        cut=lambda z: _outside_unit(1j * z),
        is_linear=True,
        compresses=True,
    ),
    "arccosh": _ARC._replace(
        wide=lambda z: 2 * np.log(np.sqrt((z + 1) / 2) + np.sqrt((z - 1) / 2)),
        cut=_left_of(1),
        compresses=True,
    ),
    "arctanh": _ARC._replace(
        slopes=[lambda f, x: 1 / ((1 - x) * (1 + x))],
        wide=lambda z: (np.log(1 + z) - np.log(1 - z)) / 2,
        pole=lambda x: x * x == 1,
        cut=_outside_unit,
        is_linear=True,
    ),
}
_log1p = _Special("log1p", _NUMPY["log1p"])
_expit = _Special("expit", _Rule([lambda f, x: f * (1 - f)], lambda z: 1 / (1 + np.exp(-z)), fades=True))


def _sigmoid(z: Value) -> Value:
    """For a module with complex values, which SciPy's does not take."""
    return 1 / (1 + np.exp(-z)) if np.iscomplexobj(z) else _expit(z)


def _softplus(z: Value) -> Value:
    return _log1p(np.exp(z)) if np.iscomplexobj(z) else np.logaddexp(0, z)


def _decimal_erf(x: Decimal) -> Decimal:
    if not (square := x * x) < 3 * getcontext().prec:
        return x if x.is_nan() else Decimal(1).copy_sign(x)
    return _series(2 * x, lambda n: 2 * square / (2 * n + 1)) / (_decimal_exp(square) * _pi().sqrt())


def _decimal_erfcx(x: Decimal) -> Decimal:
    digits = getcontext().prec
    if x > 0 and x * x > 3 * digits:  # the asymptotic series gets as far as exp(-x²)
        return _series(1 / x, lambda n: (1 - 2 * n) / (2 * x * x)) / _pi().sqrt()
    with localcontext(prec=digits + (int(x * x / 2) if x > 0 else 0)):
        return _decimal_exp(x * x) * (1 - _decimal_erf(x))


def _decimal_erfc(x: Decimal) -> Decimal:
    return _decimal_erfcx(x) * _decimal_exp(-x * x) if x > 0 else 1 - _decimal_erf(x)


def _complex_erfcx(z: Value) -> Value:
    digits, left = getcontext().prec, np.real(z) < 0
    near = np.abs(z) ** 2 <= 3 * digits
    w, x = np.where(near, np.nan, np.where(left, -z, z)), np.where(near, z, 0)
    # The asymptotic series gets as far as exp(-|z|²). Nearer 0, Taylor's cancels as much.
    inverse = 1 / (2 * w * w)
    outer = _wide_series(1 / w, lambda n: (1 - 2 * n) * inverse) / _pi().sqrt()
    size: Value = np.abs(x)
    with localcontext(prec=digits + 5 + int(max(size.re.flat, default=0) ** 2 / 2)):
        square = x * x
        odd = _wide_series(2 * x, lambda n: square * (Decimal(2) / (2 * n + 1)))
        inner = np.exp(square) - odd / _pi().sqrt()
    return np.where(near, inner, np.where(left, 2 * np.exp(z * z) - outer, outer))


def _complex_erfc(z: Value) -> Value:
    left = np.real(z) < 0
    right = np.exp(-z * z) * _complex_erfcx(np.where(left, -z, z))
    return np.where(left, 2 - right, right)


def _complex_erf(z: Value) -> Value:
    near = np.abs(z) < 1
    x = np.where(near, z, 0)
    series = _wide_series(2 * x, lambda n: -x * x * (2 * n - 1) / (n * (2 * n + 1)))
    return np.where(near, series / _pi().sqrt(), 1 - _complex_erfc(z))


def _erfcx_slope(f: Value, x: Value) -> Value:
    if np.iscomplexobj(x):
        return np.abs(2 * x * f - 2 / np.sqrt(np.pi)) + 1e-13 * (1 + np.abs(x * f))
    return 2 * f * np.where(x > 0, 1 / (1 + x), 1 - x)


def _gaussian(name: str, tail: int, rule: _Rule) -> _Special:
    """In its `tail` SciPy rounds x² before it takes exp(±x²). Off the real line it has about 14 digits."""

    def lost(f: Value, x: Value) -> Value:
        return np.abs(f) * (np.where(tail * np.real(x) > 0, 2 * np.abs(x) ** 2, 0) + 200 * np.iscomplexobj(f))

    return _Special(
        name, rule._replace(roundings=8 if tail else 4, lost=lost, fades=name in ("erfc", "ndtr"))
    )


_erf = _gaussian(
    "erf",
    0,
    _Rule(
        slopes=[lambda f, x: 1.13 * np.exp(-x * x)],
        real=_decimal_erf,
        off_line=_complex_erf,
    ),
)
_erfc = _gaussian(
    "erfc",
    1,
    _Rule(
        slopes=[lambda f, x: 1.13 * np.exp(-x * x)],
        real=_decimal_erfc,
        off_line=_complex_erfc,
    ),
)
_erfcx = _gaussian(
    "erfcx",
    -1,
    _Rule(
        slopes=[_erfcx_slope],
        real=_decimal_erfcx,
        off_line=_complex_erfcx,
    ),
)
_ndtr = _gaussian(
    "ndtr",
    -1,
    _Rule(
        slopes=[lambda f, x: 0.4 * np.exp(-x * x / 2)],
        wide=lambda x: _erfc(-x / Decimal(2).sqrt()) / 2,
    ),
)


class _Composite(_Special):
    """A function that is computed whole on the real line, and elsewhere by the formula `off_line`."""

    def __call__(self, *operands: Value) -> Value:
        is_complex = not hasattr(operands[0], "low") and np.iscomplexobj(operands[0])  # an interval is real
        return (
            self.rule.off_line(*operands)
            if is_complex and self.rule.off_line
            else super().__call__(*operands)
        )


def _decimal_log_ndtr(x: Decimal) -> Decimal:
    scaled = _decimal_erfcx(abs(x) / Decimal(2).sqrt()) / 2
    if not x > 0:
        return _decimal_log(scaled) - x * x / 2
    with localcontext(prec=getcontext().prec + 40):
        tail = scaled * _decimal_exp(-x * x / 2)
    return _series(-tail, lambda n: tail * n / (n + 1))


def _decimal_inverse_mills(x: Decimal) -> Decimal:
    scaled = _decimal_erfcx(abs(x) / Decimal(2).sqrt()) / 2
    with localcontext(prec=getcontext().prec + 40):
        bell = _decimal_exp(-x * x / 2) if x > 0 else Decimal(1)
    return bell / (1 - bell * scaled if x > 0 else scaled) / (2 * _pi()).sqrt()


def _decimal_mills_gap(x: Decimal) -> Decimal:
    if x < 0 and x * x > 10 ** getcontext().prec:
        return -1 / x
    with localcontext(prec=getcontext().prec + (2 * max(x.adjusted(), 0) + 2 if x < 0 else 0)):
        return x + _decimal_inverse_mills(x)


def _complex_inverse_mills(z: Value) -> Value:
    one = 0 * np.real(z) + 1  # so that the constants have the precision of z
    return 1 / (np.sqrt(2 * np.arctan(one)) * _erfcx(-z / np.sqrt(2 * one)))


_log_ndtr = _Composite(
    "log_ndtr",
    _Rule(
        slopes=[lambda f, x: (np.abs(x) + 1.25) * np.minimum(np.abs(f), 1)],
        real=_decimal_log_ndtr,
        off_line=lambda z: np.log(_ndtr(z)),
        roundings=16,
        fades=True,
    ),
    _plain_log_ndtr,
)
_inverse_mills: _Special = _Composite(
    "inverse_mills",
    _Rule(
        slopes=[lambda f, x: f * np.where(x > 0, 1 + x, 1.25 / (1 + np.abs(x)))],
        real=_decimal_inverse_mills,
        off_line=_complex_inverse_mills,
        roundings=16,
        fades=True,
    ),
    _plain_inverse_mills,
)
_mills_gap = _Composite(
    "mills_gap",
    _Rule(
        slopes=[lambda f, x: np.minimum(f, 1) ** 2],
        real=_decimal_mills_gap,
        off_line=lambda z: z + _inverse_mills(z),
        roundings=24,
    ),
    _plain_mills_gap,
)
_log_cosh = _Composite(
    "log_cosh",
    _Rule(
        slopes=[lambda f, x: np.tanh(x)],
        wide=lambda x: _plain_log_cosh(x, 2 * getcontext().prec),
        off_line=lambda z: np.log(np.cosh(z)),
        roundings=8,
        turns=_turns_at(0.0),
        fades=True,
    ),
    _plain_log_cosh,
)


def _is_decimal(x: Value) -> bool:
    return isinstance(x, NDArrayOperatorsMixin)


@cache
def _bernoulli(count: int) -> list[Fraction]:
    """B₂, B₄, ..., from the tangent numbers."""
    t = list(map(math.factorial, range(count)))
    for k in range(1, count):
        for j in range(k, count):
            t[j] = (j - k) * t[j - 1] + (j - k + 2) * t[j]
    return [Fraction((-1) ** k * (2 * k + 2) * t[k], 4 ** (k + 1) * (4 ** (k + 1) - 1)) for k in range(count)]


def _stirling_sum(w: Value, n: int, digits: int) -> Value:
    """Σ B₂ₖ·(2k + n - 1)!/(2k)!·w⁻²ᵏ, which has these digits where |w| > digits + 4n."""
    total, inverse = 0, 1 / w / w
    for k, b in reversed(list(enumerate(_bernoulli(digits // 2), 1))):
        c = b * Fraction(math.factorial(2 * k + n - 1), math.factorial(2 * k))
        total = inverse * (total + (Decimal(c.numerator) / c.denominator if _is_decimal(w) else float(c)))
    return total


def _right_loggamma(z: Value) -> Value:
    """log Γ for Re z ≥ 0, by Stirling's series further right."""
    digits = getcontext().prec
    w, steps = z + digits, [z + k for k in range(digits)]
    back = np.log(math.prod(steps))
    if np.iscomplexobj(z):  # the logarithm of the product has lost whole turns
        with localcontext(prec=8):
            turns = np.rint((sum(map(np.angle, steps)) - np.imag(back)) / math.tau)
        back = back + turns * 1j * (2 * _pi())
    value = (w - 0.5) * np.log(w) - w + _decimal_log(2 * _pi()) / 2 + w * _stirling_sum(w, -1, digits) - back
    return np.where((z == 1) | (z == 2), 0, np.where(z == np.inf, z, value))


def _off_whole(z: Value) -> Value:
    return z - np.rint(np.real(z))


def _split_gamma(z: Value) -> tuple[Value, Value]:
    """c and g with Γ(z) = c·exp(g), by reflection left of 0."""
    left = np.real(z) < 0
    g = _right_loggamma(np.where(left, 1 - z, z))
    sign = np.where(_off_whole(np.rint(np.real(z)) / 2) == 0, 1, -1)
    return np.where(left, _pi() / np.sin(_off_whole(z) * _pi()) * sign, 1), np.where(left, -g, g)


def _wide_gamma(z: Value) -> Value:
    c, g = _split_gamma(z)
    return c * np.exp(g)


def _wide_loggamma(z: Value) -> Value:
    left, reflected = np.real(z) < 0, np.nan
    right = _right_loggamma(np.where(left, 1 - z, z))
    if np.iscomplexobj(z):
        side = np.where(np.imag(z) < 0, -1j, 1j)
        wave = np.log(-np.expm1(_off_whole(z) * side * (2 * _pi())))
        reflected = (z - 0.5) * side * _pi() + _decimal_log(2 * _pi()) - wave - right
    return np.where(left, reflected, right)


def _order(n: Value) -> int:
    return round(float(np.max(n.re if _is_decimal(n) else np.real(n), initial=0)))


def _polygamma_series(z: Value, order: Value) -> Value:
    """In decimals or float64: SciPy's takes no complex z, and loses digits left of 0."""
    n, digits = _order(order), getcontext().prec if _is_decimal(z) else 18
    pi: Value = _pi() if _is_decimal(z) else np.pi
    if not _is_decimal(z):
        z = np.asarray(z).astype(complex if np.iscomplexobj(z) else float)
    left, scale = np.real(z) < 0, math.factorial(n) if _is_decimal(z) else float(math.factorial(n))
    x = np.where(left, 1 - z, z)
    w, steps = x + (digits + 4 * n), ((1 / (x + k)) ** (n + 1) for k in reversed(range(digits + 4 * n)))
    far = (scale / w / 2 + _stirling_sum(w, n, digits)) * (1 / w) ** n
    right = sum(steps) * scale + far + ((1 / w) ** n * scale / n if n else -np.log(w))
    if not np.any(left):
        return right * (-1) ** (n + 1)
    # The n-th derivative of cot is a polynomial in cot, since cot′ = -(1 + cot²).
    cot, c = 1 / np.tan(_off_whole(z) * pi), [0, 1]
    for _ in range(n):
        c = [0, *c, 0, 0]
        c = [-(k - 1) * c[k] - (k + 1) * c[k + 2] for k in range(len(c) - 2)]
    wave = sum(cot**k * (a if _is_decimal(z) else float(a)) for k, a in enumerate(c) if a)
    value = np.where(left, -right - wave * pi ** (n + 1), right * (-1) ** (n + 1))
    return np.where(left & _gamma_pole(z), np.nan, value)


def _gamma_pole(z: Value, *_: Value) -> Value:
    return (np.real(z) <= 0) & (_off_whole(z) == 0)


def _gamma_turns(low: Value, high: Value, order: int) -> list[Value]:
    """The zero of a polygamma of even order, which rises between its poles."""
    turns = [np.clip(point, low, high) for point in (0.0, 1.4616321449683623)]
    for _ in range(50 if np.any(low < 0) else 0):
        is_below = _polygamma(middle := (low + high) / 2, order) < 0
        low, high = np.where(is_below, middle, low), np.where(is_below, high, middle)
    return [*turns, low]


def _lost_in_gamma(f: Value, z: Value) -> Value:
    if _is_decimal(f):
        return 0
    # Off the real line SciPy takes exp(log Γ). It also underflows early.
    size = 2 + np.abs(z)
    return np.abs(f) * (12 * size * np.log(size) if np.iscomplexobj(z) else 0) + 1e-280 * (np.abs(f) < 1e-300)


def _lost_in_polygamma(f: Value, z: Value, order: Value) -> Value:
    n = _order(order)
    cancelled = np.where(np.real(z) < 0, 200.0 * math.factorial(n) * 4**n, 20.0 * (n == 0))
    return np.abs(f) * (6 * n) + cancelled + (0 if _is_decimal(f) else 1e-200 * (np.abs(f) < 1e-200))


_GAMMA = _Rule(
    slopes=[lambda f, z: f * _polygamma(z, 0)],
    wide=_wide_gamma,
    roundings=24,
    lost=_lost_in_gamma,
    pole=_gamma_pole,
    turns=lambda low, high: _gamma_turns(low, high, 0),
    crosses_pole=lambda low, high: (low < 0) & (np.ceil(low) <= high),
    magnifies=True,
    fades=True,
)
_gamma = _Special("gamma", _GAMMA)
_loggamma = _Special(
    "loggamma",
    _GAMMA._replace(
        slopes=[lambda f, z: _polygamma(z, 0)],
        wide=_wide_loggamma,
        roundings=8,
        lost=lambda f, z: (100 if np.iscomplexobj(z) else 6) * ((z != 1) & (z != 2)),
        cut=_left_of(0),
        crosses_pole=None,
        fades=False,
    ),
)
_polygamma: _Special = _Special(
    "polygamma",
    _GAMMA._replace(
        slopes=[lambda f, z, n: _polygamma(z, _order(n) + 1), lambda f, z, n: f],
        wide=_polygamma_series,
        lost=_lost_in_polygamma,
        turns=lambda low, high, n: _gamma_turns(low, high, _order(n) + 1),
        compresses=True,
    ),
    lambda z, n: _polygamma_series(z, n) if _order(n) or np.any(np.real(z) < 0) else special.psi(z),
)


def _on_reals(function: Callable[..., Value]) -> Callable[..., Value]:
    """NaN unless every operand is real, though its type may be complex."""
    return lambda *x: np.where(sum(np.imag(z) != 0 for z in x), np.nan, function(*map(np.real, x)))


def _binomial_value(n: Value, k: Value) -> Value:
    """For a whole k it is a polynomial in n, or 0 if k < 0."""
    is_whole = _off_whole(k) == 0
    is_flipped = is_whole & (n < 0)
    with localcontext(prec=2500):  # so that no distance to a pole is rounded away
        n, sign = np.where(is_flipped, k - n - 1, n), np.where(is_flipped & (_off_whole(k / 2) != 0), -1, 1)
        arguments = n + 1, k + 1, n - k + 1
    if _is_decimal(n):
        (a, f), (b, g), (c, h) = map(_split_gamma, arguments)
        value = a / (b * c) * np.exp(f - g - h)
    else:
        value = special.binom(n, k)
    return np.where(is_whole & ((k < 0) | (k > n) & (_off_whole(n) == 0)), 0, value * sign)


def _lost_in_binomial(f: Value, n: Value, k: Value) -> Value:
    """SciPy multiplies out a short product, and else goes through Γ. Only these cases are trusted."""
    if _is_decimal(f):
        return 0 * f
    is_short, is_counted = (
        (_off_whole(k) == 0) & (k < 20),
        (_off_whole(k) == 0) & (_off_whole(n) == 0) & (n < 160),
    )
    lost = np.abs(f) * np.where(is_short | is_counted, 60, 60 + 6 * (n + 2) * np.log(n + 2))
    return np.where((k >= 0) & (k <= n) & (is_short | (n < 160)), lost, np.inf)


_binomial = _Special(
    "binomial",
    _Rule(
        slopes=[
            lambda f, n, k: f * (_polygamma(n + 1, 0) - _polygamma(n - k + 1, 0)),
            lambda f, n, k: f * (_polygamma(n - k + 1, 0) - _polygamma(k + 1, 0)),
        ],
        wide=_on_reals(_binomial_value),
        lost=_on_reals(_lost_in_binomial),
        pole=lambda n, k: (np.real(n) < 0) & (_off_whole(n) == 0) & (_off_whole(k) != 0),
        magnifies=True,
    ),
    _on_reals(_binomial_value),
)


def _angle_off_origin(y: Value, x: Value) -> Value:
    return np.where((y == 0) & (x == 0), np.nan, np.arctan2(y + 0.0, x))  # the sum turns -0 into 0


_atan2 = _Special(
    "arctan2",
    _NUMPY["arctan2"]._replace(real=None, wide=_on_reals(_angle_off_origin)),
    _on_reals(_angle_off_origin),
)


def _wide_lambertw(z: Value) -> Value:
    """Newton's method on w + log w = log z, from Iacono and Boyd's approximation."""
    y = np.sqrt(1 + z * _decimal_exp(Decimal(1)))
    w = np.where(np.abs(z) < 0.1, z, 2.036 * np.log((1 + 1.14956131 * y) / (1 + 0.4549574 * np.log1p(y))) - 1)
    for _ in range(getcontext().prec.bit_length() + 2):
        w = np.where((w == 0) | (w == -1), w, w * (1 + np.log(z / w)) / (1 + w))
    return w


def _float_lambertw(z: Value) -> Value:
    w = special.lambertw(z, tol=1e-10)
    return w if np.iscomplexobj(z) else np.where(np.imag(w) == 0, np.real(w), np.nan)


_lambertw = _Special(
    "lambertw",
    _Rule(
        slopes=[lambda f, z: np.exp(-f) / (1 + f)],
        wide=_wide_lambertw,
        lost=lambda f, z: 8 * np.abs(f / (1 + f)),
        cut=_left_of(-0.3678794411714423),
        turns=_turns_at(-0.3678794411714423),
        compresses=True,
    ),
    _float_lambertw,
)


def _decimal_owens_t(h: Decimal, a: Decimal) -> Decimal:
    def tail(x: Decimal) -> Decimal:
        return _decimal_erfc(x / Decimal(2).sqrt()) / 2

    if h.is_nan() or a.is_nan() or not a or not h:
        return h * a if h else _decimal_arctan2(a, Decimal(1)) / (2 * _pi())
    if a < 0 or h < 0:
        return _decimal_owens_t(abs(h), abs(a)).copy_sign(a)
    if (a * h) ** 2 > 5 * getcontext().prec:  # the integral beyond a no longer counts
        return tail(h) / 2
    if a > 1:
        return (tail(h) + tail(a * h)) / 2 - tail(h) * tail(a * h) - _decimal_owens_t(a * h, 1 / a)
    # Σ (2k)!!/(2k + 1)!!·yᵏ·Σᵢ qⁱ/i! over i ≤ k has only positive terms, and y ≤ 1/2.
    y, q = a * a / (1 + a * a), h * h * (1 + a * a) / 2
    total, term, newest, k = Decimal(0), Decimal(1), Decimal(1), 0
    while total + term != total:
        total, k = total + term, k + 1
        ratio = y * 2 * k / (2 * k + 1)
        newest *= ratio * q / k
        term = term * ratio + newest
    return total * a / (1 + a * a) * _decimal_exp(-q) / (2 * _pi())


def _lost_in_owens_t(f: Value, h: Value, a: Value) -> Value:
    """SciPy rounds h², and in the tails takes a difference that cancels like 1/ah."""
    return (
        0 * f if _is_decimal(f) else np.abs(f) * (40 + 4 * h * h + 8 * (h * h > 9) / (np.abs(a * h) + 1e-300))
    )


_owens_t: _Special = _Special(
    "owens_t",
    _Rule(
        slopes=[
            lambda f, h, a: 0.2 * np.exp(-h * h / 2) * np.minimum(np.abs(a * h), 1),
            lambda f, h, a: 0.16 * np.exp(-h * h * (1 + a * a) / 2) / (1 + a * a),
        ],
        real=_decimal_owens_t,
        off_line=_on_reals(lambda h, a: _owens_t(h, a)),
        lost=_on_reals(_lost_in_owens_t),
        turns=_turns_at(0.0),
        magnifies=True,
        fades=True,
    ),
    _on_reals(special.owens_t),
)
