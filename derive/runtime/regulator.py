"""The physical root for the inverse of a random matrix: the end of a path down to the real axis."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from resolvent.derive.runtime.arrays import Value, _at, _point_count
from resolvent.derive.runtime.blocks import _NO_CONVERGENCE, _NO_LIMIT
from resolvent.derive.runtime.newton import _NOISE, _Equations, _full_step, _largest, _newton
from resolvent.derive.runtime.paths import _corrected, _Path, _span


class _Regulated(NamedTuple):
    """Functions of (*unknowns, regulator, *parameters), except that `far` takes no unknowns."""

    equations: _Equations
    far: Callable[..., list[Value]]
    # [the normalised trace of the inverse, the imaginary shift of the matrix]
    trace: Callable[..., list[Value]]


def _watched(system: _Regulated, x: Value, p: list[Value]) -> tuple[Value, Value]:
    """The trace, and the Jacobian's determinant, whose sign tells apart two roots about to meet."""
    jacobian, ones = system.equations(*x, *p)[1], np.ones(len(x[0]), complex)
    matrices = np.array([[entry * ones for entry in row] for row in jacobian]).transpose(2, 0, 1)
    return system.trace(*x, *p)[0] * ones, matrices[:, 0, 0] if len(x) == 1 else np.linalg.det(matrices)


def _landed(system: _Regulated, x: Value, p: list[Value], scales: Value, determinant: Value) -> Value:
    """Rows for the unknowns and the trace at regulator 0; NaN unless Newton's steps to there are short."""
    p = [np.float64(0), *p]

    def step(x: Value, scales: list[Value]) -> tuple[Value, Value]:
        moved = _full_step(system.equations, x, p)[0]
        return moved, _largest(map(np.subtract, moved, x), scales)

    # Every step is taken, so that no imaginary part is left that is only the regulator's.
    end = _newton(step, x[:-1], scales[:-1], most_steps=7, settled=1e-7, least_steps=7)
    trace, turned = _watched(system, end, p)
    end = np.array([*end, trace])
    return np.where(
        (_largest(end - x, scales) < 0.02) & (np.abs(turned / determinant - 1) < 0.1), end, np.nan
    )


def _followed(system: _Regulated, p: list[Value], height: Value, low: Value) -> tuple[Value, Value]:
    """The end of the path from this height, and where there is no limit. `low` is below every scale."""
    far = np.array([value * np.ones(len(height), complex) for value in system.far(height, *p)])
    step = partial(_full_step, system.equations)
    start = _newton(step, far, [height, *p], most_steps=5, settled=_NOISE, least_steps=5)
    start[:, ~(_largest(np.where(far == 0, 0, far - start), start) < 0.1)] = np.nan
    trace, determinant = _watched(system, start, [height, *p])
    # The last row is the trace. It stays on one side of the real axis.
    x, side = np.array([*start, trace]), np.sign(trace.imag)
    root, peak = np.full_like(x, np.nan), np.abs(x)
    path = _Path(x, np.log(height), np.log(1e-30 * low), most_steps=1000, first=0.1, shortest=1e-4, longest=4)
    for at, level, guess in path:
        there = [np.exp(level), *_at(p, at)]
        new, good, growth = _corrected(system.equations, guess[:-1], there, noise=1e-7)
        trace, turned = _watched(system, new, there)
        good &= side[at] * trace.imag > -1e-7 * np.abs(trace)
        good &= np.abs(np.angle(turned / determinant[at])) < 0.8
        moved = path.accept([*new, trace], growth, good)
        determinant[moved], sizes = turned[good], np.abs(x.take(moved, 1))
        peak[:, moved] = peaks = np.maximum(peak.take(moved, 1), sizes)
        # A quantity that tends to 0 is measured against the size that it once had.
        scales = sizes + 1e-3 * peaks
        is_flat = (np.abs(path.slope.take(moved, 1)) * sizes <= 0.02 * scales).all(axis=0)
        if (ready := moved[is_flat]).size:
            root[:, ready] = _landed(
                system, x[:, ready], _at(p, ready), scales[:, is_flat], determinant[ready]
            )
            path.stride[ready[~np.isnan(root[0, ready])]] = 0
    height = np.exp(path.level)
    unshifted = system.trace(*x[:-1], height, *p)[1] == 0
    inside = np.abs(root[-1].imag) > 1e-15 * (np.abs(root[-1]) + 1e-3 * peak[-1])
    # Rounding may end the path early, but not before the trace has grown past every scale.
    diverges = np.isnan(root[0]) & (path.slope[-1].real < -0.2) & (height < low)
    no_limit = unshifted & (inside | diverges)
    return np.where(no_limit, np.nan, root[:-1]), no_limit


def _regulated_root(system: _Regulated, real: list[bool], p: list[Value], span: float) -> tuple[Value, Value]:
    """The root, or NaN and the status for that. `span` bounds the scales that the equations' numbers make."""
    top = np.minimum(1e6 * span * _span(p) * np.ones(_point_count(p)), 1e60)
    root, no_limit = np.full((len(real), len(top)), np.nan, complex), np.zeros(len(top), bool)
    # A start can be too low for `far` to hold, or so high that the equations cancel.
    for power in (1, 2, 0.5, 0.25):
        left = np.flatnonzero(np.isnan(root[0]) & ~no_limit)
        if left.size:
            root[:, left], no_limit[left] = _followed(system, _at(p, left), top[left] ** power, 1 / top[left])
    values = [row.real.copy() if is_real else row for row, is_real in zip(root, real, strict=True)]
    return values, np.where(no_limit, _NO_LIMIT, _NO_CONVERGENCE)
