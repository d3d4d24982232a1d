"""The mean of an integrand over the standard form of each law. The arguments are those of `_integral`."""

from typing import Any

import numpy as np

from resolvent.derive.runtime.arrays import Value
from resolvent.derive.runtime.kinds import _like, _per_point, _rows
from resolvent.derive.runtime.quadrature import _integral, _Integrand
from resolvent.derive.runtime.tracked import _track


def _normal_mean(f: _Integrand, arguments: list[Value]) -> Value:
    """A breakpoint of negative width is where the integrand moves the mass to."""

    def weighted(z: Value, *rest: Value) -> Value:
        return f.value(z, *rest) * np.exp(-0.5 * (z * z))

    def mean(given: list[Value]) -> Value:
        return _integral(f._replace(value=weighted), given, -np.inf, np.inf) / np.sqrt(2 * given[1])

    (scale,) = _track(f.scale(*arguments) if f.scale else 1.0)
    if not np.any(is_flat := (scale.value == 0) & (scale.error == 0)):
        return mean(arguments)
    # A constant needs no quadrature, and so can have as many digits as it takes to show that it is 0.
    shape = np.broadcast_shapes(*map(np.shape, arguments))
    is_flat, constant = (
        np.broadcast_to(is_flat, shape),
        f.value(_like(arguments, np.zeros(shape)), *arguments),
    )
    if is_flat.all():
        return constant
    others = mean([_rows(_per_point(x, shape), ~is_flat.ravel()) for x in arguments])
    return np.where(is_flat, constant, _rows(others, np.cumsum(~is_flat).reshape(shape) - 1))


def _in_chart(f: _Integrand, count: int, chart: Any, coordinate: Any) -> _Integrand:
    """The integrand in a coordinate t.

    `chart(t, *arguments)` gives x and its weight, and `coordinate(x, *arguments)` gives t. The integrand
    takes `count` arguments, and any further ones are the law's.
    """

    def weighted(t: Value, *arguments: Value) -> Value:
        x, weight = chart(t, *arguments)
        return f.value(x, *arguments[:count]) * weight

    def places(*arguments: Value) -> list[list[Value]]:
        found = []
        for place, width in f.breakpoints(*arguments[:count]):
            x, spread = np.real(place) * arguments[0], np.abs(np.imag(place)) + np.abs(width)
            if np.any(_track(spread)[0].value != 0):
                spread = coordinate(x + spread, *arguments) - coordinate(x - spread, *arguments)
            found.append([coordinate(x, *arguments), spread])
        return found

    def zeros(t: Value, *arguments: Value) -> Any:
        return f.levels and f.levels(chart(t, *arguments)[0], *arguments[:count])

    return _Integrand(weighted, places, zeros if f.levels else None, f.is_even)


def _marchenko_pastur_mean(f: _Integrand, arguments: list[Value], ratio: Value, atom: Any = None) -> Value:
    """With ratio c, s = (1 - √c)² + 4√c·sin²θ, where tan(θ/2) = t is in [0, 1].

    `atom(*arguments)` is the value at s = 0, for an integrand that may need a limit there.
    """
    ratio = np.maximum(ratio, 0 * arguments[0])  # as the type of the other numbers, unrounded

    def support(c: Value) -> tuple[Value, Value]:
        return ((1 - c) / (1 + (root := np.sqrt(c)))) ** 2, 2 * (2 * root)

    def chart(t: Value, one: Value, pi: Value, *rest: Value) -> tuple[Value, Value]:
        (low, length), norm = support(rest[-1]), 1 + t * t
        rise = (2 * t / norm) ** 2
        s = low + length * rise
        return s, 32 / pi * rise * ((1 - t) * (1 + t) / norm) ** 2 / (s * norm)

    def angle(s: Value, one: Value, pi: Value, *rest: Value) -> Value:
        low, length = support(rest[-1])
        rise = np.minimum(np.maximum((s - low) / length, 0), 1)
        return np.sqrt(rise) / (1 + np.sqrt(1 - rise))

    def with_edge(*rest: Value) -> list[list[Value]]:
        return [[0, angle(2 * support(rest[-1])[0], *rest)], *charted.breakpoints(*rest)]

    charted = _in_chart(f, len(arguments), chart, angle)
    bulk = _integral(charted._replace(breakpoints=with_edge), [*arguments, ratio], 0, 1)
    with np.errstate(all="ignore"):
        height = atom(*arguments) if atom else f.value(0 * arguments[0], *arguments)
        return bulk + np.where(ratio > 1, height * (ratio - 1) / ratio, 0)


def _semicircle_mean(f: _Integrand, arguments: list[Value]) -> Value:
    """With variance 1, x = 2·sin(πt/2) for t in [-1, 1]."""

    def chart(t: Value, one: Value, pi: Value, *rest: Value) -> tuple[Value, Value]:
        return 2 * np.sin(pi / 2 * t), np.sin(pi / 2 * (1 - np.abs(t))) ** 2

    def angle(x: Value, one: Value, pi: Value, *rest: Value) -> Value:
        return np.arctan2(x, np.sqrt(np.maximum((2 * one - x) * (2 * one + x), 0))) * 2 / pi

    return _integral(_in_chart(f, len(arguments), chart, angle), arguments, -1, 1)


def _uniform_mean(f: _Integrand, arguments: list[Value]) -> Value:
    """The mean over [0, 1]."""
    return _integral(f, arguments, 0, 1)


def _laplace_mean(f: _Integrand, arguments: list[Value]) -> Value:
    """With scale 1, x = t·(1 + |t|/2), which gives t the tails of a normal."""

    def chart(t: Value, *rest: Value) -> tuple[Value, Value]:
        x = t * (1 + np.abs(t) / 2)
        return x, (1 + np.abs(t)) * np.exp(-np.abs(x))

    def coordinate(x: Value, *rest: Value) -> Value:
        return 2 * x / (1 + np.sqrt(1 + 2 * np.abs(x)))

    return _integral(_in_chart(f, len(arguments), chart, coordinate), arguments, -np.inf, np.inf) / 2


def _student_t_mean(f: _Integrand, arguments: list[Value], df: Value) -> Value:
    """With x = √df·sinh(u), u has a density in proportion to cosh(u)^(-df), which a second integral scales.

    u grows like t²/(2m). With m = df + 6, x stays below 1e50·√df across the grid of float64.
    """
    df = np.maximum(df, 0 * arguments[0])  # as the type of the other numbers, unrounded

    def chart(t: Value, *rest: Value) -> tuple[Value, Value]:
        df, m = rest[-1], rest[-1] + 6
        root = np.sqrt(4 * m + t * t)
        ratio = np.sinh(t * root / (2 * m))
        return np.sqrt(df) * ratio, np.exp(-df / 2 * np.log1p(ratio * ratio)) * (2 * m + t * t) / root

    def coordinate(x: Value, *rest: Value) -> Value:
        u = np.arcsinh(x / np.sqrt(rest[-1]))
        return u * np.sqrt(2 * (rest[-1] + 6) / (1 + np.sqrt(1 + u * u)))

    def integral(g: _Integrand, given: list[Value]) -> Value:
        return _integral(_in_chart(g, len(given), chart, coordinate), [*given, df], -np.inf, np.inf)

    unit = _Integrand(lambda x, one, pi: one, lambda one, pi: [], is_even=True)
    return integral(f, arguments) / integral(unit, arguments[:2])
