"""The values that one parameter takes: exact one at a time, and correctly rounded all at once."""

import decimal
import itertools
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import sympy as sp
from numpy.typing import NDArray

from resolvent.derive.language.errors import InputError
from resolvent.reading import growth

Array = NDArray[Any]
_WORKING_DIGITS = 60
# A decimal that is too short to leave the range of float64.
_DECIMAL = r"(?:[0-9]{1,99}(?:\.[0-9]{0,99})?|\.[0-9]{1,99})(?:[eE][-+]?[01]?[0-9]{1,2})?"


def _fraction(value: sp.Expr) -> Fraction:
    exact = value if value.is_Rational else sp.Rational(value.evalf(_WORKING_DIGITS, maxn=1000))
    return Fraction(exact.p, exact.q)


def _nearest_real(value: sp.Expr) -> float:
    if value.is_infinite or value.is_zero:
        return float(value)
    estimate = abs(value.evalf(20, maxn=1000))
    if estimate.is_Float and estimate._prec == 1:
        return 0.0
    if not 0 < float(estimate) < math.inf:
        raise InputError(f"{value.evalf(3)} is outside the range of float64. Use --digits.")
    return float(_fraction(value))


def nearest(value: sp.Expr) -> complex:
    """The correctly rounded float, or pair of floats."""
    if value.is_extended_real:
        return _nearest_real(value)
    return complex(*map(_nearest_real, value.as_real_imag()))


def _joined(real: Array, imaginary: Array) -> Array:
    return real + 1j * imaginary if imaginary.any() else real


@dataclass(frozen=True)
class Listed:
    values: Sequence[sp.Expr]

    def __len__(self) -> int:
        return len(self.values)

    def exact(self, index: int) -> sp.Expr:
        return self.values[index]

    def rounded(self) -> Array:
        return np.array([nearest(value) for value in self.values])

    def extremes(self) -> Iterable[int]:
        return range(len(self))


@dataclass(frozen=True)
class Floats:
    """An array of float64 or complex128. Each stands for its shortest decimal."""

    values: Array

    def __len__(self) -> int:
        return len(self.values)

    def exact(self, index: int) -> sp.Expr:
        value = complex(self.values[index])
        real, imaginary = (
            sp.Rational(Fraction(repr(part))) if math.isfinite(part) else sp.S(part)
            for part in (value.real, value.imag)
        )
        return real + sp.I * imaginary

    def rounded(self) -> Array:
        return self.values

    def extremes(self) -> Iterable[int]:
        real, imaginary = self.values.real, self.values.imag
        found = (real.argmin(), real.argmax(), imaginary.argmin(), imaginary.argmax())
        return sorted({*map(int, found), int((real != np.round(real)).argmax())})


@dataclass(frozen=True)
class Decimals:
    """Text that is `PLAIN`, such as 0.1 or (1-2e-3j). Each stands for the number that it spells."""

    texts: Sequence[str]
    PLAIN: ClassVar = re.compile(rf"[-+]?{_DECIMAL}|(\()?[-+]?{_DECIMAL}[-+]{_DECIMAL}j(?(1)\))")

    def __len__(self) -> int:
        return len(self.texts)

    def _parts(self, index: int) -> list[decimal.Decimal]:
        real, *imaginary = re.findall(f"[-+]?{_DECIMAL}", self.texts[index])
        return [decimal.Decimal(real), decimal.Decimal(*imaginary)]

    def exact(self, index: int) -> sp.Expr:
        real, imaginary = (sp.Rational(*part.as_integer_ratio()) for part in self._parts(index))
        return real + sp.I * imaginary

    @cached_property
    def _values(self) -> Array:
        values: Array = np.fromiter(map(complex, self.texts), complex) + 0  # The sum turns -0 into 0.
        return values if values.imag.any() else values.real

    def rounded(self) -> Array:
        return self._values

    def extremes(self) -> Iterable[int]:
        def distinct(chosen: Array) -> Iterable[int]:
            return {self.texts[i]: i for i in np.flatnonzero(chosen).tolist()[::-1]}.values()

        # Rounding keeps the order, but can make different numbers equal, or a number whole.
        real, found = self._values.real, set()
        for k, part in enumerate([real, self._values.imag] if np.iscomplexobj(self._values) else [real]):
            for pick, end in ((min, part.min()), (max, part.max())):
                found.add(pick((self._parts(i)[k], i) for i in distinct(part == end))[1])
        if (fractional := real != np.round(real)).any():
            return sorted({*found, int(fractional.argmax())})
        long = (i for i in distinct(~fractional) if len(self.texts[i]) > 15)
        hidden = (i for i in long if (x := self._parts(i)[0]) != x.to_integral_value())
        return sorted({*found, next(hidden, 0)})


@dataclass(frozen=True)
class LinearRange:
    first: sp.Expr
    last: sp.Expr
    count: int

    def __len__(self) -> int:
        return self.count

    def exact(self, index: int) -> sp.Expr:
        share = sp.Rational(index, self.count - 1)
        return self.first * (1 - share) + self.last * share

    def rounded(self) -> Array:
        parts = zip(self.first.as_real_imag(), self.last.as_real_imag(), strict=True)
        return _joined(*(LinearRange(first, last, self.count)._rounded_real() for first, last in parts))

    def _rounded_real(self) -> Array:
        scale = max(abs(nearest(self.first)), abs(nearest(self.last)))
        first = _fraction(self.first)
        step = (_fraction(self.last) - first) / (self.count - 1)
        denominator = math.lcm(first.denominator, step.denominator)
        start, stride = int(first * denominator), int(step * denominator)
        # A quotient of two integers is correctly rounded: by NumPy while they fit a float, by Python always.
        if max(abs(start) + abs(stride) * self.count, denominator) <= 2**53:
            return (start + stride * np.arange(self.count)) / denominator
        values = np.fromiter(((start + stride * i) / denominator for i in range(self.count)), float)
        # Irrational ends were approximated, which shows only where the range crosses zero.
        for index in np.flatnonzero(np.abs(values) < 1e-30 * scale):
            values[index] = nearest(self.exact(int(index)))
        return values

    def extremes(self) -> Iterable[int]:
        return (0, self.count - 1, 1)


@dataclass(frozen=True)
class LogRange:
    first: sp.Expr
    # last/first, which is positive.
    ratio: sp.Expr
    count: int

    def __len__(self) -> int:
        return self.count

    def exact(self, index: int) -> sp.Expr:
        return self.first * growth.radical(self.ratio, sp.Rational(index, self.count - 1))

    def rounded(self) -> Array:
        return _joined(*map(self._rounded_real, self.first.as_real_imag()))

    def _rounded_real(self, first: sp.Expr) -> Array:
        if not (nearest(first) and nearest(first * self.ratio)):
            return np.zeros(self.count)
        working = decimal.Context(prec=_WORKING_DIGITS)
        start, ratio = (working.divide(*_fraction(v).as_integer_ratio()) for v in (first, self.ratio))
        step = working.power(ratio, working.divide(1, self.count - 1))
        values = itertools.accumulate(itertools.repeat(step, self.count - 1), working.multiply, initial=start)
        # Dropping the guard digits first makes whole powers exact, and 1e23 is a tie between two floats.
        trimmed = decimal.Context(prec=_WORKING_DIGITS - 15)
        return np.fromiter(map(float, map(trimmed.plus, values)), float)

    def extremes(self) -> Iterable[int]:
        # With whole ends and a rational step, every value between is whole.
        return (0, self.count - 1, 1)


# Consecutive values of one parameter. If those at its `extremes` lie in a domain with constant ends, all do.
Run = Listed | Floats | Decimals | LinearRange | LogRange


@dataclass(frozen=True)
class Axis:
    runs: tuple[Run, ...]
    is_swept: bool
    # For a column of a table, the number of each row. All such axes advance together.
    rows: Sequence[int] = ()

    def __len__(self) -> int:
        return sum(map(len, self.runs))

    def exact(self, index: int) -> sp.Expr:
        for run in self.runs:
            if index < len(run):
                return run.exact(index)
            index -= len(run)
        raise IndexError(index)

    def rounded(self) -> Array:
        return np.concatenate([run.rounded() for run in self.runs])

    def extremes(self) -> Iterable[tuple[int, sp.Expr]]:
        """Positions and their values."""
        starts = itertools.accumulate(map(len, self.runs), initial=0)
        pairs = zip(starts, self.runs, strict=False)
        return ((start + index, run.exact(index)) for start, run in pairs for index in run.extremes())
