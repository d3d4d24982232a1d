"""The mean of `integrand(x, *arguments)` over the standard form of each law.

The other arguments are those of `_integral`. With `even`, the integrand is even and half the range serves.
"""

from typing import Any

import numpy as np

from resolvent.derive.runtime.arrays import Array
from resolvent.derive.runtime.quadrature import _integral


def _normal_grid(wide: bool, even: bool) -> list[float]:
    # The density is below the range of float64 beyond 38.
    half = [0, 4, 8, 13, 38, 1e4] if wide else [0, 3.5, 9, 38]
    return half if even else [-z for z in half[:0:-1]] + half


def _normal_mean(
    integrand: Any, breakpoints: Any, arguments: list[Array], levels: Any = None, even: bool = False
) -> Array:
    """A breakpoint of negative width is where the integrand moves the mass to."""

    def weighted(z: Array, *rest: Array) -> Array:
        return integrand(z, *rest) * np.exp(-0.5 * (z * z))

    integral = _integral(
        weighted, breakpoints, levels, arguments, lambda wide: _normal_grid(wide, even), True
    )
    return integral * (2 if even else 1) / np.sqrt(2 * arguments[1])


def _in_chart(
    chart: Any, coordinate: Any, integrand: Any, breakpoints: Any, levels: Any, count: int
) -> tuple[Any, Any, Any]:
    """The integrand, breakpoints and levels in a coordinate t, as `_integral` takes them.

    `chart(t, *arguments)` gives x and its weight, and `coordinate(x, *arguments)` gives t. The integrand
    takes `count` arguments, and any further ones are the law's.
    """

    def weighted(t: Array, *arguments: Array) -> Array:
        x, weight = chart(t, *arguments)
        return integrand(x, *arguments[:count]) * weight

    def places(*arguments: Array) -> list[list[Array]]:
        found = []
        for place, width in breakpoints(*arguments[:count]):
            x, spread = np.real(place) * arguments[0], np.abs(np.imag(place)) + np.abs(width)
            below, t, above = (coordinate(y, *arguments) for y in (x - spread, x, x + spread))
            found.append([t, above - below])
        return found

    def zeros(t: Array, *arguments: Array) -> Any:
        return levels(chart(t, *arguments)[0], *arguments[:count])

    return weighted, places, zeros if levels else None


def _marchenko_pastur_mean(
    integrand: Any,
    breakpoints: Any,
    arguments: list[Array],
    ratio: Array,
    levels: Any = None,
    atom: Any = None,
) -> Array:
    """With ratio c, s = (1 - √c)² + 4√c·sin²(πt/2) for t in [0, 1].

    `atom(*arguments)` is the value at s = 0, for an integrand that may need a limit there.
    """
    ratio = np.maximum(ratio, 0 * arguments[0])  # as the type of the other numbers, unrounded

    def support(c: Array) -> tuple[Array, Array]:
        return ((1 - c) / (1 + np.sqrt(c))) ** 2, 4 * np.sqrt(c)

    def chart(t: Array, one: Array, pi: Array, *rest: Array) -> tuple[Array, Array]:
        (low, length), rise = support(rest[-1]), np.sin(pi / 2 * t) ** 2
        s = low + length * rise
        return s, 8 * rise * np.cos(pi / 2 * t) ** 2 / s

    def angle(s: Array, one: Array, pi: Array, *rest: Array) -> Array:
        low, length = support(rest[-1])
        return np.arctan2(np.sqrt(np.maximum(s - low, 0)), np.sqrt(np.maximum(low + length - s, 0))) * 2 / pi

    def with_edge(*rest: Array) -> list[list[Array]]:
        return [[0, angle(2 * support(rest[-1])[0], *rest)], *places(*rest)]

    weighted, places, zeros = _in_chart(chart, angle, integrand, breakpoints, levels, len(arguments))
    bulk = _integral(weighted, with_edge, zeros, [*arguments, ratio], lambda wide: [0, 1], False)
    with np.errstate(all="ignore"):
        height = atom(*arguments) if atom else integrand(0 * arguments[0], *arguments)
        return bulk + np.where(ratio > 1, height * (ratio - 1) / ratio, 0)


def _semicircle_mean(
    integrand: Any, breakpoints: Any, arguments: list[Array], levels: Any = None, even: bool = False
) -> Array:
    """With variance 1, x = 2·sin(πt/2) for t in [-1, 1]."""

    def chart(t: Array, one: Array, pi: Array, *rest: Array) -> tuple[Array, Array]:
        return 2 * np.sin(pi / 2 * t), np.sin(pi / 2 * (1 - np.abs(t))) ** 2

    def angle(x: Array, one: Array, pi: Array, *rest: Array) -> Array:
        return np.arctan2(x, np.sqrt(np.maximum((2 * one - x) * (2 * one + x), 0))) * 2 / pi

    grid = [0, 1] if even else [-1, 0, 1]
    charted = _in_chart(chart, angle, integrand, breakpoints, levels, len(arguments))
    return _integral(*charted, arguments, lambda wide: grid, False) * (2 if even else 1)


def _uniform_mean(integrand: Any, breakpoints: Any, arguments: list[Array], levels: Any = None) -> Array:
    """The mean over [0, 1]."""
    return _integral(integrand, breakpoints, levels, arguments, lambda wide: [0, 1], False)


def _laplace_mean(
    integrand: Any, breakpoints: Any, arguments: list[Array], levels: Any = None, even: bool = False
) -> Array:
    """With scale 1, x = t·(1 + |t|/2), which gives t the tails of a normal."""

    def chart(t: Array, *rest: Array) -> tuple[Array, Array]:
        x = t * (1 + np.abs(t) / 2)
        return x, (1 + np.abs(t)) * np.exp(-np.abs(x))

    def coordinate(x: Array, *rest: Array) -> Array:
        return 2 * x / (1 + np.sqrt(1 + 2 * np.abs(x)))

    charted = _in_chart(chart, coordinate, integrand, breakpoints, levels, len(arguments))
    return _integral(*charted, arguments, lambda wide: _normal_grid(wide, even), True) / (1 if even else 2)


def _student_t_mean(
    integrand: Any,
    breakpoints: Any,
    arguments: list[Array],
    df: Array,
    levels: Any = None,
    even: bool = False,
) -> Array:
    """With x = √df·sinh(u), u has a density in proportion to cosh(u)^(-df), which a second integral scales.

    u grows like t²/(2m). With m = df + 6, x stays below 1e50·√df across the grid of float64.
    """
    df = np.maximum(df, 0 * arguments[0])  # as the type of the other numbers, unrounded

    def chart(t: Array, *rest: Array) -> tuple[Array, Array]:
        df, m = rest[-1], rest[-1] + 6
        root = np.sqrt(4 * m + t * t)
        ratio = np.sinh(t * root / (2 * m))
        return np.sqrt(df) * ratio, np.exp(-df / 2 * np.log1p(ratio * ratio)) * (2 * m + t * t) / root

    def coordinate(x: Array, *rest: Array) -> Array:
        u = np.arcsinh(x / np.sqrt(rest[-1]))
        return u * np.sqrt(2 * (rest[-1] + 6) / (1 + np.sqrt(1 + u * u)))

    def integral(f: Any, places: Any, zeros: Any, given: list[Array], half: bool) -> Array:
        charted = _in_chart(chart, coordinate, f, places, zeros, len(given))
        return _integral(*charted, [*given, df], lambda wide: _normal_grid(wide, half), True) * (
            2 if half else 1
        )

    mass = integral(lambda x, one, pi: one, lambda one, pi: [], None, arguments[:2], True)
    return integral(integrand, breakpoints, levels, arguments, even) / mass
