"""The solvers of plain modules. Each gives NaN at a point where it does not converge.

`equations(*unknowns, *p)` gives the residuals and their Jacobian, and all the arrays in `p` broadcast.
"""

from typing import Any

import numpy as np

from resolvent.derive.runtime.arrays import Array


def _log_newton(equation: Any, *p: Array) -> Array:
    """The positive root, by Newton's method in log x. NaN where it does not converge."""
    x, done = np.ones(np.broadcast(0, *p).shape), np.array(False)
    for _ in range(300):
        residual, slope = equation(x, *p)
        step = np.where(done, 0, residual / (x * slope) + 0 * slope)  # an infinite slope gives NaN
        x, done = x * np.exp(-np.clip(step, -3, 3)), np.abs(step) < 1e-13
        if np.all(done | np.isnan(x)):
            break
    return np.where(done, x, np.nan)


def _log_newton_pair(equations: Any, *p: Array) -> Array:
    """The positive root, by Newton's method in log x and log y. NaN where it does not converge."""
    (x, y), done = np.ones((2, *np.broadcast(0, *p).shape)), np.False_
    for _ in range(300):
        (f, g), ((a, b), (c, d)) = equations(x, y, *p)
        step = np.where(done, 0, np.array([(d * f - b * g) / x, (a * g - c * f) / y]) / (a * d - b * c))
        size = np.abs(step).max(axis=0) + 0 * (a * d - b * c)  # an infinite slope gives NaN
        (x, y), done = [x, y] * np.exp(-step / np.maximum(1, size / 3)), size < 1e-13
        if np.all(done | np.isnan(size)):
            break
    return np.where(done, [x, y], np.nan)


def _bisection(residual: Any, low: Array, high: Array, *p: Array) -> Array:
    """The zero of a continuous residual between low and high, to the last bit. NaN where there is none."""
    low, high, *_ = np.broadcast_arrays(np.maximum(low, -1e300), np.minimum(high, 1e300), *p)
    sign = np.where((residual(low, *p) < 0) | (residual(high, *p) > 0), 1, -1)
    for _ in range(68):
        # Halving the exponents first takes a dozen steps across the whole range of float64.
        small, large = np.sort(np.abs([low, high]), axis=0)
        far = np.sign(low + high) * np.sqrt(small + 1e-300) * np.sqrt(large) * ((low >= 0) | (high <= 0))
        middle = np.where((large > 2 * small) & (large > 1e-299), far, low / 2 + high / 2)
        is_past = sign * residual(middle, *p) >= 0
        low, high = np.where(is_past, low, middle), np.where(is_past, middle, high)
    below, above = sign * residual(low, *p), sign * residual(high, *p)
    found = (below <= 0) & (above >= 0) & np.isfinite(above - below)
    return np.where(found, np.where(above <= -below, high, low), np.nan)


def _linear_solution(matrix: list[list[Any]], rhs: Any) -> Array:
    """x with matrix @ x = rhs at each point. NaN where the matrix is singular or not finite."""
    rows = np.stack(np.broadcast_arrays(*rhs, *(entry for row in matrix for entry in row)), axis=-1) * 1.0
    rows = rows.reshape(*rows.shape[:-1], -1, len(rhs))
    b, a = rows[..., 0, :, None], rows[..., 1:, :]
    a = np.where(np.isfinite(np.linalg.slogdet(a)[1])[..., None, None], a, np.nan)
    return np.moveaxis(np.linalg.solve(a, b)[..., 0], -1, 0)


def _log_newton_system(equations: Any, signs: list[int], *p: Array) -> Array:
    """The root whose unknowns have these signs, by Newton's method in log |x|. NaN unless it converges."""
    x, done = np.multiply.outer(signs, np.ones(np.broadcast(0, *p).shape)), np.False_
    for _ in range(300):
        residuals, jacobian = equations(*x, *p)
        in_logs = [[slope * x[j] for j, slope in enumerate(row)] for row in jacobian]
        step = np.where(done, 0, _linear_solution(in_logs, residuals))
        size = np.abs(step).max(axis=0)
        x, done = x * np.exp(-step / np.maximum(1, size / 3)), size < 1e-13
        if np.all(done | np.isnan(size)):
            break
    return np.where(done, x, np.nan)


def _relative_size(step: Array, scale: Array) -> Array:
    return np.max(np.abs(step) / (np.abs(scale) + 1e-300), axis=0)


def _short_steps(equations: Any, x: Array, low: Array, high: Array, *p: Array) -> tuple[Array, Array]:
    """The root that short Newton steps reach from x, or NaN; and where they stall far from any root."""
    damping = np.ones(x.shape[1:])
    done = stalled = damping == 0
    for _ in range(500):
        residuals, jacobian = equations(*x, *p)
        is_exact = np.all([residual + 0 * damping == 0 for residual in residuals], axis=0)
        step = np.where(done | is_exact, 0, _linear_solution(jacobian, residuals))
        size, scale = _relative_size(step, x), np.maximum(np.abs(x), np.abs(step))
        damping = np.fmin(np.minimum(damping, 1), 0.5 / _relative_size(step, np.maximum(np.abs(x), 1)))
        # The linear model must hold along the step, so that no root is jumped over.
        done, fits = size < 1e-9, []
        for part in (0.382 * damping, damping):
            trial = np.clip(x - part * step, low, high)
            miss = _linear_solution(jacobian, equations(*trial, *p)[0]) - (1 - part) * step
            fits.append(_relative_size(miss, scale) <= part * _relative_size(step, scale) / 3)
        holds, stalled = np.all(fits, axis=0), ~done & ~(damping * size > 1e-10)
        x = np.where(done, x - step, np.where(holds & ~stalled, trial, x))
        damping = np.where(holds & ~stalled, 4 * damping, damping / 3)
        if np.all(done | stalled):
            break
    for _ in range(3):  # A step that is short beside x may still be long beside a bend of the equations.
        residuals, jacobian = equations(*x, *p)
        is_exact = np.all([residual + 0 * damping == 0 for residual in residuals], axis=0)
        x = x - (step := np.where(done & ~is_exact, _linear_solution(jacobian, residuals), 0))
    done = done & (_relative_size(step, x) < 1e-12)
    # Near a multiple root, rounding can make the residuals vanish. There the equations do not lead back.
    back = _linear_solution(jacobian, equations(*(x + 1e-6 * x), *p)[0])
    is_firm = (_relative_size(back - 1e-6 * x, x) < 1e-7) | np.all(x == 0, axis=0)
    return np.where(done & is_firm, x, np.nan), stalled & (size > 1e-4)


def _reached_from(equations: Any, start: list[Any], low: list[Any], high: list[Any], *p: Array) -> Array:
    """The root that Newton's method reaches from the start, or where that stalls, damped iteration."""
    ones = np.ones(np.broadcast(0, *p).shape)
    x, lows, highs = (np.array([value * ones for value in values]) for values in (start, low, high))
    root, stalled = _short_steps(equations, x, lows, highs, *p)
    damping, before, drift = ones / 2, 0 * x, np.ones_like(x)
    for count in range(1, 257):
        if not stalled.any():
            break
        residuals, jacobian = equations(*x, *p)
        step = np.array([residual * ones for residual in residuals])
        turned = np.sum(step * np.conj(before), axis=0).real < 0
        damping, before = np.where(turned, damping / 2, np.minimum(0.5, 1.2 * damping)), step
        # Where the iteration magnifies its rounding errors, they would pick the root.
        drift = drift - damping * np.array([sum(map(np.multiply, row, drift)) for row in jacobian])
        stalled = stalled & (np.abs(drift).max(axis=0) < 1e6)
        inside = np.clip(target := x - damping * step, lows, highs)
        x = np.where(inside == target, target, (x + inside) / 2)
        if count in (16, 32, 64, 128, 256):
            found, again = _short_steps(equations, np.where(stalled, x, root), lows, highs, *p)
            root, stalled = np.where(stalled, found, root), stalled & again
    return root


def _newton_steps(equations: Any, x: Array, height: Array, count: int) -> tuple[Array, ...]:
    """x after `count` steps, their relative sizes, and the determinant of the last Jacobian."""
    sizes = []
    for _ in range(count):
        residuals, jacobian = equations(x, height)
        step = _linear_solution(jacobian, residuals)
        x = x - step
        sizes.append(_relative_size(step, x))
    matrix = np.array([[entry + 0j * height for entry in row] for row in jacobian])
    return x, np.array(sizes), np.linalg.det(np.moveaxis(matrix, (0, 1), (-2, -1)))


def _followed_down(equations: Any, x: Array, top: Array) -> Array:
    """The root of equations(x, height) at height 0, followed from x at the top. NaN where it is lost."""
    x, sizes, determinant = _newton_steps(equations, x, top, 1)
    level, floor, slope = np.log(top), np.log(1e-20 / top), np.zeros_like(x)
    stride, root = np.where(sizes[0] < 1e-6, 0.1, 0), np.full_like(x, np.nan)
    for _ in range(1000):
        if not (going := (stride > 1e-4) & np.isnan(root[0])).any():
            break
        height = np.where(level < floor, 0, np.exp(level - stride))
        new, sizes, turned = _newton_steps(equations, x * np.exp(-slope * stride), height, 3)
        # It is the same branch if the steps shrink fast, and the determinant has not changed its sign.
        good = going & (sizes[0] < 0.2) & (sizes[1] < sizes[0] / 8 + 1e-8)
        good &= np.abs(np.angle(turned / determinant)) < 0.8
        root = np.where(good & (height == 0) & (_relative_size(new - x, x) < 1e-6), new, root)
        slope = np.where(good, np.nan_to_num(np.log(x / new)) / stride, slope)
        x, determinant = np.where(good, new, x), np.where(good, turned, determinant)
        level = np.where(good, level - stride, level)
        growth = np.where(good & (height > 0), np.where(sizes[0] < 0.05, 2, 1), 0.4)
        stride = np.minimum(stride * growth, 6)
    return root


def _far_above(*scales: Array) -> Array:
    """A height far above all that these scales and their inverses can make."""
    exponents = [np.abs(np.log10(np.abs(scale) + (scale == 0))) for scale in scales]
    return 10 ** np.minimum(sum(exponents, np.float64(8)), 100)


def _stieltjes_root(equations: Any, count: int, scale: Any, z: Array, *p: Array) -> Array:
    """The root that decays like -c/z at i∞, continued down to z. `scale` bounds the equations' numbers."""

    def lifted(x: Array, height: Array) -> Any:
        return equations(*x, z + 1j * height, *p)

    top = _far_above(scale, z, np.imag(z), *p)
    x = _newton_steps(lifted, np.array([1j / top] * count), top, 8)[0]
    decays = _relative_size(2 * _newton_steps(lifted, x / 2, 2 * top, 2)[0] - x, x) < 0.1
    return _followed_down(lifted, np.where(decays, x, np.nan), top)


def _unregulated_root(equations: Any, far: Any, scale: Any, *p: Array) -> Array:
    """The root that is near `far` when the regulator is large, followed until that is 0."""

    def regulated(x: Array, height: Array) -> Any:
        return equations(*x, height, *p)

    top = _far_above(scale, *p)
    guess = np.array([value + 0j * top for value in far(top, *p)])
    x = _newton_steps(regulated, guess, top, 6)[0]
    is_near = _relative_size(np.where(guess == 0, 0, x - guess), x) < 0.1
    return _followed_down(regulated, np.where(is_near, x, np.nan), top)
