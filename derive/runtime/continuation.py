"""Roots of complex systems."""

from collections.abc import Callable
from functools import partial, reduce
from itertools import product

import numpy as np

from resolvent.derive.runtime.arrays import Value, _at, _point_count
from resolvent.derive.runtime.newton import _NOISE, _Equations, _full_step, _newton, _retry
from resolvent.derive.runtime.paths import _corrected, _Path, _span


def _polished(equations: _Equations, admissible: Callable[..., Value], x: Value, p: list[Value]) -> Value:
    """The root that plain Newton steps reach from x if it is admissible, or else NaN."""
    root = _newton(partial(_full_step, equations), x, p, most_steps=80, noise=_NOISE)
    return np.where(admissible(*root, *p), root, np.nan)


def _complex_root(
    equations: _Equations,
    admissible: Callable[..., Value],
    count: int,
    p: list[Value],
    start: list[Value] | None = None,
) -> Value:
    """The root reached from `start`, or with no start the admissible root; NaN if none is found."""
    ones, polish = np.ones(_point_count(p), complex), partial(_polished, equations, admissible)
    if start:
        return polish([np.where(np.isnan(s), 1j, s) * ones for s in start], p)
    root = np.full((count, len(ones)), np.nan, complex)
    for radius, angle in product((1, 1e-2, 1e2, 1e-5, 1e5, 1e-10, 1e10), (1.5, 0.3, 2.8, -1.6)):
        if _retry(root, polish, [radius * np.exp(1j * (angle + i / 20)) * ones for i in range(count)], p):
            break
    return root


def _continued_root(
    equations: _Equations, admissible: Callable[..., Value], count: int, index: int, p: list[Value]
) -> Value:
    """The root that decays like -c/z at i∞, followed down to z = p[index]; NaN if it is lost on the way."""
    z, polish = p[index], partial(_polished, equations, admissible)

    def lifted(p: list[Value], height: Value) -> list[Value]:
        return [*p[:index], p[index].real + 1j * height, *p[index + 1 :]]

    height = np.maximum(np.minimum(1e6 * _span(p), 1e60), 1e6 * np.abs(z))
    x = np.full((count, len(z)), np.nan, complex)
    for c in (1, 1e-4, 1e-8, 1e-14):
        _retry(x, polish, [1j * c / height] * count, lifted(p, height))
    path = _Path(x, np.log(height), np.log(z.imag), most_steps=2000, first=2, shortest=1e-9, longest=8)
    path.slope[np.abs(x) * np.sqrt(height) < 1] = -1
    for at, level, guess in path:
        there = lifted(_at(p, at), np.exp(level))
        new, good, growth = _corrected(equations, guess, there, noise=1e-8)
        path.accept(new, growth, good & admissible(*new, *there))
    return polish(np.where(path.level > path.goal, np.nan, path.x), p)


def _quadratic_root(
    coefficients: Callable[..., list[Value]],
    equations: _Equations,
    p: list[Value],
    careful: Callable[[list[Value]], Value],
) -> Value:
    """The root of a quadratic that is alone above the real axis. `careful(p)` finds any other."""
    a, b, c = coefficients(*p)
    radical = np.sqrt(b * b - 4 * a * c + np.zeros(_point_count(p), complex))
    half = -(b + np.where((np.conj(b) * radical).real < 0, -radical, radical)) / 2
    first, second = half / a, c / half
    upper, lower = np.where(first.imag > 0, first, second), np.where(first.imag > 0, second, first)
    root, step = _full_step(equations, [upper], p)
    is_clear = (upper.imag > 1e-9 * np.abs(upper)) & (lower.imag < -1e-9 * np.abs(lower)) & (step < 1e-9)
    if not is_clear.all():
        root[0][~is_clear] = careful(_at(p, ~is_clear))[0]
    return root


def _only_root(
    update: Callable[..., list[Value]],
    equations: _Equations,
    count: int,
    p: list[Value],
    careful: Callable[[list[Value]], Value],
) -> Value:
    """The fixed point of `update`, which contracts the upper half-plane, or near the axis `careful(p)`."""

    def averaged(x: list[Value], p: list[Value]) -> list[Value]:
        for _ in range(4):
            x = [(xi + new) / 2 for xi, new in zip(x, update(*x, *p), strict=True)]
        return x

    def step(x: list[Value], p: list[Value]) -> tuple[list[Value], Value]:
        moved, size = _full_step(equations, x, p)
        below = np.flatnonzero(~(reduce(np.minimum, (xi.imag for xi in moved)) > 0))
        for xi, new in zip(moved, averaged(_at(x, below), _at(p, below)), strict=True):
            xi[below] = new
        size[below] = np.inf
        return moved, size

    start = averaged([np.full(_point_count(p), 1j)] * count, p)
    root = _newton(step, start, p, most_steps=24, settled=1e-11, least_steps=4)
    root[0, ~(root.imag > 1e-6 * np.abs(root)).all(axis=0)] = np.nan
    _retry(root, careful, p)
    return root
