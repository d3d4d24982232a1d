"""The physical root for the inverse of a random matrix: the end of a path down to the real axis."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from resolvent.derive.runtime.arrays import Array
from resolvent.derive.runtime.blocks import _NO_CONVERGENCE, _NO_LIMIT
from resolvent.derive.runtime.continuation import _newton_step, _secant, _span
from resolvent.derive.runtime.newton import _at, _Equations, _largest, _point_count


class _Path(NamedTuple):
    """Functions of (*unknowns, regulator, *parameters), except that `far` takes no unknowns."""

    equations: _Equations
    far: Callable[..., list[Array]]
    # [the normalised trace of the inverse, the imaginary shift of the matrix]
    trace: Callable[..., list[Array]]


def _watched(path: _Path, x: list[Array], p: list[Array]) -> tuple[Array, Array]:
    """The trace, and the Jacobian's determinant, whose sign tells apart two roots about to meet."""
    jacobian, ones = path.equations(*x, *p)[1], np.ones(len(x[0]), complex)
    matrices = np.array([[entry * ones for entry in row] for row in jacobian]).transpose(2, 0, 1)
    return path.trace(*x, *p)[0] * ones, matrices[:, 0, 0] if len(x) == 1 else np.linalg.det(matrices)


def _landed(path: _Path, x: list[Array], p: list[Array], scales: list[Array], determinant: Array) -> Array:
    """Rows for the unknowns and the trace at regulator 0; NaN unless Newton's steps to there are short."""
    end, p = x[:-1], [np.float64(0), *p]
    for _ in range(7):
        before, (end, _) = end, _newton_step(path.equations, end, p)
    trace, turned = _watched(path, end, p)
    good = _largest([a - b for a, b in zip(end, before, strict=True)], scales[:-1]) < 1e-7
    good &= _largest([a - b for a, b in zip([*end, trace], x, strict=True)], scales) < 0.02
    return np.where(good & (np.abs(turned / determinant - 1) < 0.1), [*end, trace], np.nan)


def _followed(path: _Path, p: list[Array], height: Array, low: Array) -> tuple[Array, Array]:
    """The end of the path from this height, and where there is no limit. `low` is below every scale."""
    far = [value * np.ones(len(height), complex) for value in path.far(height, *p)]
    start = far
    for _ in range(5):
        start, size = _newton_step(path.equations, start, [height, *p])
    near = _largest([np.where(a == 0, 0, a - b) for a, b in zip(far, start, strict=True)], start) < 0.1
    trace, determinant = _watched(path, start, [height, *p])
    # The last row is the trace. It stays on one side of the real axis.
    x, side = np.array([*start, trace]), np.sign(trace.imag)
    root, peak, slope = np.full_like(x, np.nan), np.abs(x), np.zeros_like(x)
    stride, height = np.where(near & (size < 1e-6), 0.1, 0), height.copy()
    for _ in range(1000):
        active = np.flatnonzero((height > 1e-30 * low) & (stride > 1e-4))
        if not active.size:
            break
        drop = -stride[active]
        there = [height[active] * np.exp(drop), *_at(p, active)]
        guess = list(x[:-1, active] * np.exp(slope[:-1, active] * drop))
        guess, first = _newton_step(path.equations, guess, there)
        guess, second = _newton_step(path.equations, guess, there)
        guess, _ = _newton_step(path.equations, guess, there)
        trace, turned = _watched(path, guess, there)
        good = (
            (first < 0.2) & (second < first / 8 + 1e-7) & (side[active] * trace.imag > -1e-7 * np.abs(trace))
        )
        good &= np.abs(np.angle(turned / determinant[active])) < 0.8
        stride[active] = np.where(good, np.minimum(-drop * np.where(first < 0.05, 2, 1), 4), -drop / 2)
        moved, new = active[good], np.array([*guess, trace])[:, good]
        slope[:, moved] = _secant(x[:, moved], new, drop[good])
        x[:, moved], height[moved], determinant[moved] = new, there[0][good], turned[good]
        peak[:, moved] = np.maximum(peak[:, moved], np.abs(new))
        # A quantity that tends to 0 is measured against the size that it once had.
        scales = np.abs(new) + 1e-3 * peak[:, moved]
        level = (np.abs(slope[:, moved] * new) <= 0.02 * scales).all(axis=0)
        if (ready := moved[level]).size:
            root[:, ready] = _landed(
                path, list(x[:, ready]), _at(p, ready), list(scales[:, level]), determinant[ready]
            )
            stride[ready[~np.isnan(root[0, ready])]] = 0
    unshifted = path.trace(*x[:-1], height, *p)[1] == 0
    inside = np.abs(root[-1].imag) > 1e-15 * (np.abs(root[-1]) + 1e-3 * peak[-1])
    # Rounding may end the path early, but not before the trace has grown past every scale.
    diverges = np.isnan(root[0]) & (slope[-1].real < -0.2) & (height < low)
    no_limit = unshifted & (inside | diverges)
    return np.where(no_limit, np.nan, root[:-1]), no_limit


def _regulated_root(path: _Path, real: list[bool], p: list[Array], span: float) -> tuple[list[Array], Array]:
    """The root, or NaN and the status for that. `span` bounds the scales that the equations' numbers make."""
    top = np.minimum(1e6 * span * _span(p) * np.ones(_point_count(p)), 1e60)
    root, no_limit = np.full((len(real), len(top)), np.nan, complex), np.zeros(len(top), bool)
    # A start can be too low for `far` to hold, or so high that the equations cancel.
    for power in (1, 2, 0.5, 0.25):
        left = np.flatnonzero(np.isnan(root[0]) & ~no_limit)
        if left.size:
            root[:, left], no_limit[left] = _followed(path, _at(p, left), top[left] ** power, 1 / top[left])
    values = [row.real.copy() if is_real else row for row, is_real in zip(root, real, strict=True)]
    return values, np.where(no_limit, _NO_LIMIT, _NO_CONVERGENCE)
