"""Double-double arithmetic: arrays of numbers that are each the sum of two float64, for NumPy formulas."""

import math
from collections.abc import Callable
from decimal import Context, Decimal, localcontext
from fractions import Fraction
from functools import cache
from numbers import Number
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from resolvent.derive.runtime.arrays import Value
from resolvent.derive.runtime.plain_functions import _plain_log_cosh

# The relative error of one function, with room to spare. Below 1e-290 it is up to 1e-321 instead.
_PAIR_ROUNDOFF = 2.0**-88


class _Pair(NDArrayOperatorsMixin):
    """The numbers hi + lo, real or complex, where hi is the nearest float64.

    An overflow, or an operand that is infinite or out of a function's reach, may give NaN.
    A function with no rule raises NotImplementedError.
    """

    def __init__(self, hi: Value, lo: Value) -> None:
        self.hi, self.lo = hi, lo

    def __array_ufunc__(self, function: Any, method: str, *operands: Any, **options: Any) -> Any:
        for x in operands:
            if not isinstance(x, (_Pair, np.ndarray, float, int, np.generic, Number)):
                return NotImplemented
        name, pairs = function.__name__, [*map(_pair, operands)]
        if name in _PAIR_ARITHMETIC:
            return _PAIR_ARITHMETIC[name](*pairs)
        if name in ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal"):
            x, y = pairs
            return np.where(x.hi == y.hi, function(x.lo, y.lo), function(x.hi, y.hi))
        if name in ("isfinite", "isinf"):
            return function(self.hi)
        if name in ("negative", "positive", "conjugate", "real", "imag"):
            return self.each(function)
        is_complex = any(x.hi.dtype.kind == "c" for x in pairs)
        if rule := (_PAIR_COMPLEX if is_complex else _PAIR_REAL).get(name):
            return rule(*pairs)
        raise NotImplementedError(f"the runtime has no {name} for these pairs")

    def __array_function__(self, function: Any, types: Any, operands: Any, options: Any) -> Any:
        if function in (np.iscomplexobj, np.shape, np.ndim):
            return function(self.hi)
        if function is np.where and set(types) <= {_Pair, np.ndarray}:
            x, y = map(_pair, operands[1:])
            return _Pair(np.where(operands[0], x.hi, y.hi), np.where(operands[0], x.lo, y.lo))
        if function in (np.concatenate, np.hstack, np.column_stack):
            return _Pair(*map(function, zip(*((x.hi, x.lo) for x in map(_pair, operands[0])), strict=True)))
        return self.__array_ufunc__(function, "__call__", *operands)

    def __getitem__(self, index: Any) -> Any:
        return _Pair(self.hi[index], self.lo[index])

    def __setitem__(self, index: Any, x: Value) -> None:
        self.hi[index], self.lo[index] = _pair(x).hi, _pair(x).lo

    def sum(self) -> Any:
        return _pair_sum(self, np.sum, np.asarray)

    def each(self, function: Callable[[Value], Value]) -> Any:
        """Apply to both words a function that is linear and exact."""
        return _Pair(function(self.hi), function(self.lo))

    # `x += y` makes a new array.
    __iadd__, __isub__ = NDArrayOperatorsMixin.__add__, NDArrayOperatorsMixin.__sub__
    __imul__, __itruediv__ = NDArrayOperatorsMixin.__mul__, NDArrayOperatorsMixin.__truediv__


def _words(top: int, bottom: int) -> tuple[float, float]:
    """hi and lo of a fraction."""
    p, q = (top / bottom).as_integer_ratio()
    return p / q, (top * q - p * bottom) / (bottom * q)


def _pair(x: Value) -> Any:
    """The same numbers as a _Pair, rounded only if they are very long integers."""
    if isinstance(x, _Pair):
        return x
    if isinstance(x, float) or (isinstance(x, int) and abs(x) < 2**53):
        return _Pair(np.float64(x), np.float64(0))
    if isinstance(x, int):
        return _Pair(*map(np.float64, _words(x, 1) if abs(x) < 1e308 else (np.nan, 0)))
    x = np.asarray(x, np.result_type(x, np.float64))[()]
    return _Pair(x, np.zeros(x.shape, x.dtype)[()])


def _nearest(x: Value) -> Value:
    """A _Pair in float64, and anything else as it is."""
    return x.hi if isinstance(x, _Pair) else x


def _two_sum(a: Value, b: Value) -> tuple[Value, Value]:
    """a + b as rounded, and exactly what that lost (Knuth)."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


def _renormalised(large: Value, small: Value) -> Any:
    hi = large + small
    return _Pair(hi, small - (hi - large))


def _is_constant(x: Value) -> bool:
    """Whether it is one float64, which saves work."""
    return not (x.hi.ndim or x.lo)


def _is_exact_factor(x: Value) -> bool:
    return _is_constant(x) and not (x.hi.real and x.hi.imag) and math.frexp(abs(x.hi))[0] == 0.5


def _pair_add(x: Value, y: Value) -> Value:
    for a, b in ((x, y), (y, x)):
        if _is_constant(a):
            hi, lost = _two_sum(b.hi, a.hi)
            return _renormalised(hi, lost + b.lo)
    (hi, lost), (lo, rest) = _two_sum(x.hi, y.hi), _two_sum(x.lo, y.lo)
    total = _renormalised(hi, lost + lo)
    return _renormalised(total.hi, total.lo + rest)


def _halves(a: Value) -> tuple[Value, Value]:
    """The leading 26 bits and the rest: of complex numbers by Veltkamp's product, and of reals by a mask."""
    if a.dtype.kind == "c":
        head = (large := a * (2.0**27 + 1)) - (large - a)
    else:
        head = (a.view(np.int64) & -(1 << 27)).view(np.float64)
    return head, a - head


def _pair_multiply(x: Value, y: Value) -> Value:
    for a, b in ((x, y), (y, x)):
        if _is_exact_factor(a):
            return _Pair(a.hi * b.hi, a.hi * b.lo)
    if x.hi.dtype.kind == y.hi.dtype.kind == "c":
        product = _pair_multiply(x, _Pair(y.hi.real, y.lo.real))
        if not y.hi.imag.any():
            return product
        return _pair_add(product, _pair_multiply(_Pair(1j * x.hi, 1j * x.lo), _Pair(y.hi.imag, y.lo.imag)))
    (a, b), (c, d), product = _halves(x.hi), _halves(y.hi), x.hi * y.hi
    return _renormalised(product, a * c - product + a * d + b * c + (b * d + x.hi * y.lo + x.lo * y.hi))


def _joined(re: Value, im: Value) -> Value:
    return _Pair(re.hi + 1j * im.hi, re.lo + 1j * im.lo)


def _lifted(x: Value) -> tuple[Value, Value]:
    """x times a power of 4 that keeps its low word from underflow, and that power."""
    scale = np.where(np.abs(x.hi) < 1e-250, 2.0**300, 1)
    return x.each(lambda word: word * scale), scale


def _pair_divide(x: Value, y: Value) -> Value:
    if np.iscomplexobj(y):
        size = np.abs(y)
        return x / size * (np.conj(y) / size)
    if np.iscomplexobj(x):
        return _joined(np.real(x) / y, np.imag(x) / y)
    if _is_exact_factor(y):
        return _Pair(x.hi / y.hi, x.lo / y.hi)
    if (is_tiny := np.abs(x.hi) < 1e-250).any() and x.hi[is_tiny].any():
        x, scale = _lifted(x)
        return _pair_divide(x, y).each(lambda word: word / scale)
    back = _pair_multiply(_Pair(first := x.hi / y.hi, np.float64(0)), y)
    return _renormalised(first, (x.hi - back.hi - back.lo + x.lo) / y.hi)


def _pair_absolute(x: Value) -> Value:
    if not np.iscomplexobj(x):
        return _Pair(np.abs(x.hi), x.lo * np.sign(x.hi))
    size = np.abs(x.hi)
    unit = np.where((size > 0) & (size < 1e-290), np.nan, np.ldexp(0.5, np.frexp(size)[1]))
    re, im = (part.each(lambda word: word / unit) for part in (np.real(x), np.imag(x)))
    return _pair_sqrt(re * re + im * im).each(lambda word: word * unit)


def _pair_sqrt(x: Value) -> Value:
    x, scale = _lifted(x)
    root = _pair(np.sqrt(x.hi))
    rest = np.where(root.hi == 0, 0, (x - root * root).hi / (2 * root.hi))
    return (root + rest).each(lambda word: word / np.sqrt(scale))


def _pair_power(x: Value, y: Value) -> Value:
    if not _is_constant(y) or y.hi.imag or abs(y.hi) > 64 or 2 * y.hi.real % 1:
        if np.iscomplexobj(x) or np.iscomplexobj(y):
            return np.exp(y * np.log(x + 0j))
        # A negative base has a power only at a whole exponent.
        sign = np.where(x.hi < 0, (-1.0) ** y.hi * (-1.0) ** y.lo, 1)
        return np.where((x.hi == 0) & (y.hi > 0), 0, np.exp(y * np.log(np.abs(x))) * sign)
    base, count = (_pair_sqrt(x), 2 * y.hi.real) if y.hi.real % 1 else (x, y.hi.real)
    power = base = 1 / base if count < 0 else base
    for bit in bin(int(abs(count)))[3:]:
        power = _pair_multiply(power, power)
        power = _pair_multiply(power, base) if bit == "1" else power
    return power if count else 0 * x + 1


_PAIR_ARITHMETIC: dict[str, Callable[..., Value]] = {
    "add": _pair_add,
    "subtract": lambda x, y: _pair_add(x, _Pair(-y.hi, -y.lo)),
    "multiply": _pair_multiply,
    "divide": _pair_divide,
    "absolute": _pair_absolute,
    "sqrt": _pair_sqrt,
    "power": _pair_power,
    "angle": lambda x: np.arctan2(np.imag(x), np.real(x)),
}
_PAIR_PI = _Pair(np.float64(math.pi), np.float64(1.2246467991473532e-16))
_PAIR_LOG2 = _Pair(np.float64(0.6931471805599453), np.float64(2.3190468138462996e-17))


def _pair_sum(x: Value, total: Callable[[Value], Value], spread: Callable[[Value], Value]) -> Value:
    """total(x), a function that adds up groups of elements. `spread` gives each element its group's sum.

    The elements are cut on a grid so coarse that their heads add up exactly (Rump, Ogita and Oishi).
    """
    grid = spread(total(np.abs(x.hi))) * (4 + 4j if np.iscomplexobj(x) else 4)
    head = x.hi + grid - grid
    return _Pair(*_two_sum(total(head), total(x.hi - head + x.lo)))


def _pair_matmul(a: Value, b: Value) -> Value:
    return _pair_sum(a[:, :, None] * b[None], lambda x: x.sum(axis=1), lambda x: x[:, None])


@cache
def _inverse_factorials() -> Any:
    return _table([Fraction(1, math.factorial(n)) for n in range(28)])


def _table(numbers: list[Any]) -> Any:
    """Fractions or decimals, as an array of pairs."""
    return _Pair(*np.array([_words(*x.as_integer_ratio()) for x in numbers]).T.copy())


def _factorial_series(x: Value, orders: list[Value], sharp: int) -> Value:
    """Σ xᵏ/orders[k]!, for a small x. Only the first `sharp` terms need a low word."""
    total: Value = 0.0
    for k in reversed(range(len(orders))):
        c = _inverse_factorials()[orders[k]]
        if k >= sharp:
            total = c.hi + x.hi * total
        else:
            term = x * total
            head = _renormalised(c.hi, term.hi)
            total = _renormalised(head.hi, head.lo + (c.lo + term.lo))
    return total


@cache
def _octave() -> Any:
    """2^(k/2048) - 1, for k from -1024 to 1024."""
    with localcontext(Context(prec=45)):
        step = Decimal(2) ** (Decimal(1) / 2048)
        return _table([step**k - 1 for k in range(-1024, 1025)])


def _reduced_exp(x: Value) -> tuple[Value, Value]:
    """e and n with exp(x) = (1 + e)·2ⁿ, and |e| < 0.42."""
    x = np.where(np.abs(x.hi) > 800, 800 * np.sign(x.hi), x)
    steps = np.rint(np.where(np.isnan(x.hi), 0, x.hi) * (2048 / math.log(2)))
    n, r = np.rint(steps / 2048), x - steps / 2048 * _PAIR_LOG2
    coarse, fine = (
        _octave()[(steps - 2048 * n).astype(int) + 1024],
        r * _factorial_series(r, [*range(1, 9)], 3),
    )
    return coarse + (fine + coarse * fine), n.astype(np.intc)


def _pair_exp(x: Value) -> Value:
    e, n = _reduced_exp(x)
    return (1 + e).each(lambda word: np.ldexp(word, n))


def _pair_expm1(x: Value) -> Value:
    e, n = _reduced_exp(x)
    return e.each(lambda word: np.ldexp(word, n)) + _Pair(*_two_sum(np.ldexp(1.0, n), -1.0))


def _pair_log(x: Value, excess: Value) -> Value:
    """log x, given x - 1 as well, by a step of Newton's method from float64."""
    n = np.frexp(x.hi * math.sqrt(0.5))[1]
    excess = np.where(n == 0, excess, x.each(lambda word: np.ldexp(word, -n)) - 1)
    rough = _pair(np.log1p(excess.hi))
    return n * _PAIR_LOG2 + (rough + (excess - _pair_expm1(rough)).hi / (1 + excess.hi))


def _pair_sin(x: Value, quarter_turns: int) -> Value:
    """sin(x + quarter_turns·π/2)."""
    is_near = np.abs(x.hi) < 1e12
    turns, x = np.where(is_near, np.rint(x.hi * (2 / math.pi)), 0), np.where(is_near, x, np.nan)
    for word in (math.pi, 1.2246467991473532e-16, -2.9947698097183397e-33, 1.1124542208633653e-49):
        x = x - _pair(turns) * (word / 2)
    quadrant = turns.astype(np.int64) + quarter_turns
    is_sine = quadrant % 2 == 0
    series = _factorial_series(-x * x, [2 * k + is_sine for k in range(14)], 8)
    return np.where(is_sine, x * series, series).each(lambda word: word * (1 - (quadrant & 2)))


def _pair_arctan2(y: Value, x: Value) -> Value:
    """By a step of Newton's method from float64."""
    rough, size = _pair(np.arctan2(y.hi, x.hi)), np.hypot(y.hi, x.hi)
    x, y, cos, sin = x / size, y / size, _pair_sin(rough, 1), _pair_sin(rough, 0)
    return rough + (y * cos - x * sin).hi / (x.hi * cos.hi + y.hi * sin.hi)


_PAIR_ROOT_PI = _Pair(np.float64(1.772453850905516), np.float64(-7.666586499825799e-17))
_PAIR_ROOT_HALF = _Pair(np.float64(0.7071067811865476), np.float64(-4.833646656726457e-17))


@cache
def _bell_nodes() -> tuple[Value, Value]:
    """The squares s of the multiples of 3/8, and s·exp(-s)."""
    squares = (0.375 * np.arange(1, 24)) ** 2
    return squares, np.exp(_pair(-squares)) * squares


def _pair_deficit(x: Value) -> Value:
    """1 - √π·x·erfcx(x) for x ≥ 0, which is ∫ t²·exp(-t²)/(t² + x²) dt/√π.

    The trapezoidal rule, with a term for the poles at ±ix, has only positive terms and errs by 1e-28.
    """
    (squares, weights), x = _bell_nodes(), np.where(x.hi < 1e-40, 1e-40, x)
    square, near = x * x, np.where(x.hi < 8.375, x, 8.375)
    total = sum(weights.hi[k] / (squares[k] + square.hi) for k in range(15, 23))
    for k in reversed(range(15)):
        total = total + weights[k] / (square + squares[k])
    poles = 2 * _PAIR_ROOT_PI * near * np.exp(near * near) / np.expm1(near * _PAIR_PI / 0.1875)
    return total * (0.75 / _PAIR_ROOT_PI) + np.where(x.hi < 8.375, poles, 0)


def _small_scaled_erf(x: Value) -> Value:
    """exp(x²)·erf(x) by its series, for |x| < 1/8. Further out it is not used."""
    x = np.where(np.abs(x.hi) < 0.125, x, 0)
    square: Value = 2 * x * x
    total: Value = 1.0
    for n in range(12, 0, -1):
        total = 1 + total * (square if n < 7 else square.hi) / (2 * n + 1)
    return x * total * (2 / _PAIR_ROOT_PI)


def _pair_tail(x: Value) -> tuple[Value, Value]:
    """erfcx(|x|) and exp(-x²)."""
    size = np.abs(x)
    held = np.where(size.hi > 1e30, 1e30, size)
    bell, scaled = np.exp(-held * held), (1 - _pair_deficit(held)) / _PAIR_ROOT_PI / size
    if np.any(is_small := size.hi < 0.125):
        scaled = np.where(is_small, 1 / bell - _small_scaled_erf(size), scaled)
    return scaled, bell


def _pair_erfc(x: Value) -> Value:
    scaled, bell = _pair_tail(x)
    return np.where(x.hi < 0, 2 - scaled * bell, scaled * bell)


def _pair_erf(x: Value) -> Value:
    scaled, bell = _pair_tail(x)
    return np.where(np.abs(x.hi) < 0.125, _small_scaled_erf(x) * bell, np.sign(x.hi) * (1 - scaled * bell))


def _pair_log_ndtr(x: Value) -> Value:
    scaled, bell = _pair_tail(x * _PAIR_ROOT_HALF)
    tail = 0.5 * scaled * np.where(x.hi > 0, bell, 1)
    return np.where(x.hi > 0, np.log1p(-tail), np.log(tail) - 0.5 * x * x)


def _pair_inverse_mills(x: Value) -> Value:
    scaled, bell = _pair_tail(x * _PAIR_ROOT_HALF)
    top, bottom = np.where(x.hi > 0, bell, 1), np.where(x.hi > 0, 2 - scaled * bell, scaled)
    return top * (2 * _PAIR_ROOT_HALF / _PAIR_ROOT_PI / bottom)


def _pair_mills_gap(x: Value) -> Value:
    ratio = _pair_inverse_mills(x)
    deficit = _pair_deficit(np.abs(np.where(x.hi < -1e100, np.nan, x)) * _PAIR_ROOT_HALF)
    return np.where(x.hi < 0, ratio * deficit, x + ratio)


_PAIR_REAL: dict[str, Callable[..., Value]] = {
    "maximum": lambda x, y: np.where((x > y) | np.isnan(x.hi), x, y),
    "minimum": lambda x, y: np.where((x < y) | np.isnan(x.hi), x, y),
    "sign": lambda x: _pair(np.sign(x.hi)),
    "heaviside": lambda x, middle: np.where(x == 0, middle, np.heaviside(x.hi, 0)),
    "exp": _pair_exp,
    "expm1": _pair_expm1,
    "log": lambda x: _pair_log(x, x - 1),
    "log1p": lambda x: _pair_log(1 + x, x),
    "logaddexp": lambda x, y: np.maximum(x, y) + np.log1p(np.exp(-np.abs(x - y))),
    "expit": lambda x: np.where(x.hi < 0, e := np.exp(-np.abs(x)), 1) / (1 + e),
    "sin": lambda x: _pair_sin(x, 0),
    "cos": lambda x: _pair_sin(x, 1),
    "tan": lambda x: _pair_sin(x, 0) / _pair_sin(x, 1),
    "sinh": lambda x: np.sign(x.hi) * 0.5 * ((e := _pair_expm1(np.abs(x))) + e / (1 + e)),
    "cosh": lambda x: 0.5 * ((e := np.exp(np.abs(x))) + 1 / e),
    "tanh": lambda x: np.sign(x.hi) * (e := _pair_expm1(-2 * np.abs(x))) / (-2 - e),
    "arcsin": lambda x: _pair_arctan2(x, np.sqrt((1 - x) * (1 + x))),
    "arccos": lambda x: _pair_arctan2(np.sqrt((1 - x) * (1 + x)), x),
    "arctan": lambda x: _pair_arctan2(x, _pair(1)),
    "arctan2": _pair_arctan2,
    "arcsinh": lambda x: np.sign(x.hi) * np.log1p(np.abs(x) + x * x / (1 + np.sqrt(1 + x * x))),
    "arccosh": lambda x: np.log1p(x - 1 + np.sqrt(x - 1) * np.sqrt(x + 1)),
    "arctanh": lambda x: np.sign(x.hi) * 0.5 * np.log1p(2 * np.abs(x) / (1 - np.abs(x))),
    "log_cosh": _plain_log_cosh,
    "erf": _pair_erf,
    "erfc": _pair_erfc,
    "erfcx": lambda x: np.where(x.hi < 0, 2 * np.exp(x * x) - (scaled := _pair_tail(x)[0]), scaled),
    "ndtr": lambda x: 0.5 * _pair_erfc(-x * _PAIR_ROOT_HALF),
    "log_ndtr": _pair_log_ndtr,
    "inverse_mills": _pair_inverse_mills,
    "mills_gap": _pair_mills_gap,
}


def _complex_pair_log(z: Value, excess: Value) -> Value:
    """log z, given z - 1 as well."""
    x, y, size = np.real(excess), np.imag(excess), np.abs(z)
    near = np.where(np.abs(excess.hi) < 1, (x * (2 + x) + y * y) / (size + 1), size - 1)
    return _joined(_pair_log(size, near), _pair_arctan2(np.imag(z), np.real(z)))


def _complex_pair_expm1(z: Value) -> Value:
    e, y = _pair_expm1(np.real(z)), np.imag(z)
    return _joined(e * np.cos(y) - 2 * np.sin(0.5 * y) ** 2, (1 + e) * np.sin(y))


def _complex_pair_sin(z: Value, quarter_turns: int) -> Value:
    x, y = np.real(z), np.imag(z)
    return _joined(_pair_sin(x, quarter_turns) * np.cosh(y), _pair_sin(x, quarter_turns + 1) * np.sinh(y))


_PAIR_COMPLEX: dict[str, Callable[..., Value]] = {
    "sign": lambda z: np.where(z == 0, 0, z / np.abs(z)),
    "exp": lambda z: np.exp(np.real(z)) * _joined(np.cos(np.imag(z)), np.sin(np.imag(z))),
    "expm1": _complex_pair_expm1,
    "log": lambda z: _complex_pair_log(z, z - 1),
    "log1p": lambda z: _complex_pair_log(1 + z, z),
    "sin": lambda z: _complex_pair_sin(z, 0),
    "cos": lambda z: _complex_pair_sin(z, 1),
    "tan": lambda z: np.sin(z) / np.cos(z),
    "sinh": lambda z: -1j * np.sin(1j * z),
    "cosh": lambda z: np.cos(1j * z),
    "tanh": lambda z: -1j * np.tan(1j * z),
}
