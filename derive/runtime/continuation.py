"""Roots of complex systems."""

from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from resolvent.derive.runtime.arrays import Array
from resolvent.derive.runtime.newton import _at, _Equations, _largest, _point_count, _retry, _settled, _step


def _newton_step(equations: _Equations, x: list[Array], p: list[Array]) -> tuple[list[Array], Array]:
    """The next iterate, and the relative size of the step to it."""
    residuals, jacobian = equations(*x, *p)
    dx = _step(residuals, jacobian)
    return [xi - d for xi, d in zip(x, dx, strict=True)], _largest(dx, x)


def _polished(
    equations: _Equations, admissible: Callable[..., Array], x: list[Array], p: list[Array]
) -> list[Array]:
    """The root that plain Newton steps reach from x if it is admissible, or else NaN."""
    done, previous = np.zeros(len(x[0]), bool), np.inf
    for _ in range(80):
        moved, size = _newton_step(equations, x, p)
        x = [np.where(done, xi, new) for xi, new in zip(x, moved, strict=True)]
        done |= _settled(size, previous)
        previous = size
        if (done | np.isnan(size)).all():
            break
    done &= admissible(*x, *p)
    return [np.where(done, xi, np.nan) for xi in x]


def _complex_root(
    equations: _Equations,
    admissible: Callable[..., Array],
    count: int,
    p: list[Array],
    start: list[Array] | None = None,
) -> list[Array]:
    """The root reached from `start`, or with no start the admissible root; NaN if none is found."""
    ones = np.ones(_point_count(p), complex)
    root = [ones * np.nan for _ in range(count)]
    if start:
        return _polished(equations, admissible, [np.where(np.isnan(s), 1j, s) * ones for s in start], p)
    for radius in (1, 1e-2, 1e2, 1e-5, 1e5, 1e-10, 1e10):
        for angle in (1.5, 0.3, 2.8, -1.6):
            x = [radius * np.exp(1j * (angle + i / 20)) * ones for i in range(count)]
            if _retry(root, partial(_polished, equations, admissible), x, p):
                return root
    return root


def _span(p: list[Array]) -> Array:
    """A bound on the scales that the parameters can make, and on their inverses."""
    return reduce(np.multiply, (np.maximum(np.abs(q), 1 / (np.abs(q) + (q == 0))) for q in p), np.float64(1))


def _secant(before: Array, after: Array, drop: Array) -> Array:
    """The slope in log-log coordinates. There a path is nearly straight, so this predicts it."""
    return np.nan_to_num(np.log(after / before) / drop, posinf=0, neginf=0)


def _continued_root(
    equations: _Equations, admissible: Callable[..., Array], count: int, p: list[Array], index: int
) -> list[Array]:
    """The root that decays like -c/z at i∞, followed down to z = p[index]; NaN if it is lost on the way."""
    z = p[index]

    def lifted(p: list[Array], height: Array) -> list[Array]:
        return [*p[:index], p[index].real + 1j * height, *p[index + 1 :]]

    height = np.maximum(np.minimum(1e6 * _span(p), 1e60), 1e6 * np.abs(z))
    x = [np.full(len(z), np.nan, complex) for _ in range(count)]
    for c in (1, 1e-4, 1e-8, 1e-14):
        if _retry(x, partial(_polished, equations, admissible), [1j * c / height] * count, lifted(p, height)):
            break
    slope = [np.where(np.abs(xi) * np.sqrt(height) < 1, -1 + 0j, 0) for xi in x]
    stride = np.where(np.isnan(x[0]), 0.0, 2.0)
    for _ in range(2000):
        active = np.flatnonzero((height > z.imag) & (stride > 1e-9))
        if not active.size:
            break
        lower = np.maximum(height[active] * np.exp(-stride[active]), z.imag[active])
        drop, there = np.log(lower / height[active]), lifted(_at(p, active), lower)
        guess = [xi[active] * np.exp(s[active] * drop) for xi, s in zip(x, slope, strict=True)]
        guess, first = _newton_step(equations, guess, there)
        guess, second = _newton_step(equations, guess, there)
        guess, _ = _newton_step(equations, guess, there)
        # A short first step and a much shorter second one show that this is still the same branch.
        good = (first < 0.2) & (second < first / 8 + 1e-8) & admissible(*guess, *there)
        moved = active[good]
        for xi, s, new in zip(x, slope, guess, strict=True):
            s[moved] = _secant(xi[moved], new[good], drop[good])
            xi[moved] = new[good]
        height[moved] = lower[good]
        stride[active] = np.where(
            good, np.minimum(stride[active] * np.where(first < 0.05, 2, 1), 8), -drop / 2
        )
    return _polished(equations, admissible, [np.where(height > z.imag, np.nan, xi) for xi in x], p)


def _quadratic_root(
    coefficients: Callable[..., list[Array]],
    equations: _Equations,
    admissible: Callable[..., Array],
    count: int,
    p: list[Array],
    index: int,
) -> list[Array]:
    """Where only one root of the quadratic is above the real axis, the continuation can end nowhere else."""
    a, b, c = coefficients(*p)
    radical = np.sqrt(b * b - 4 * a * c + np.zeros(len(p[index]), complex))
    half = -(b + np.where((np.conj(b) * radical).real < 0, -radical, radical)) / 2
    first, second = half / a, c / half
    upper, lower = np.where(first.imag > 0, first, second), np.where(first.imag > 0, second, first)
    root, step = _newton_step(equations, [upper], p)
    is_clear = (upper.imag > 1e-9 * np.abs(upper)) & (lower.imag < -1e-9 * np.abs(lower)) & (step < 1e-9)
    if not is_clear.all():
        root[0][~is_clear] = _continued_root(equations, admissible, count, _at(p, ~is_clear), index)[0]
    return root


def _only_root(
    update: Callable[..., list[Array]],
    equations: _Equations,
    admissible: Callable[..., Array],
    count: int,
    p: list[Array],
    index: int,
) -> list[Array]:
    """`update` contracts the upper half-plane, so any root found well inside it is the continued one."""
    left, q = np.arange(len(p[index])), p
    root = [np.full(len(left), np.nan, complex) for _ in range(count)]
    x = [np.full(len(left), 1j)] * count

    def averaged(x: list[Array], p: list[Array]) -> list[Array]:
        for _ in range(4):
            x = [(xi + new) / 2 for xi, new in zip(x, update(*x, *p), strict=True)]
        return x

    x = averaged(x, p)
    for turn in range(24):
        moved, size = _newton_step(equations, x, q)
        below = np.flatnonzero(~(reduce(np.minimum, (xi.imag for xi in moved)) > 0))
        for xi, new in zip(moved, averaged(_at(x, below), _at(q, below)), strict=True):
            xi[below] = new
        x, size[below] = moved, np.inf
        if turn > 2:
            done = size < 1e-11
            for values, xi in zip(root, x, strict=True):
                values[left[done]] = np.where(xi.imag > 1e-6 * np.abs(xi), xi, np.nan)[done]
            left, x, q = left[~done], _at(x, ~done), _at(q, ~done)
            if not left.size:
                break
    if (rest := np.isnan(sum(root))).any():
        for values, new in zip(
            root, _continued_root(equations, admissible, count, _at(p, rest), index), strict=True
        ):
            values[rest] = new
    return root
