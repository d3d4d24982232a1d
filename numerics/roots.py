"""Roots of systems given as callables, at mpmath's working precision."""

from collections.abc import Callable, Sequence
from typing import Any

from mpmath import mp

from resolvent.numerics.errors import ConvergenceError

Vector = Sequence[Any]
Residuals = Callable[[Vector], Vector]

GUARD_DIGITS = 6
MAX_STEPS = 60
# Digits carried along a path; its end is polished to the working precision.
PATH_DIGITS = 8


def _inverse_jacobian(residuals: Residuals, x: Vector, at_x: Vector, scales: Vector) -> Any:
    """The inverse Jacobian by forward differences, scaled first so that units do not look singular."""
    n, h = len(x), mp.ldexp(1, -mp.prec // 2)
    columns = [residuals([x[i] + h * scales[i] * (i == j) for i in range(n)]) for j in range(n)]
    rows = [[(column[i] - at_x[i]) / h for column in columns] for i in range(n)]
    norms = [max(map(abs, row)) for row in rows]
    inverse = mp.inverse([[entry / norm for entry in row] for row, norm in zip(rows, norms, strict=True)])
    return [[scales[i] * inverse[i, j] / norms[j] for j in range(n)] for i in range(n)]


def polish(
    residuals: Residuals,
    start: Vector,
    admissible: Callable[[Vector], bool] = lambda x: True,
    max_steps: int = MAX_STEPS,
) -> list[Any]:
    """The root that damped Newton steps reach from `start` through admissible points.

    A root is accepted on the size of Newton's correction, which does not depend on how the equations
    are scaled.
    """
    tolerance = +mp.eps
    with mp.extradps(GUARD_DIGITS):
        x = [mp.mpmathify(value) for value in start]
        # A component that tends to 0 is measured against this.
        floors = [min(abs(value), 1) / 1000 or mp.mpf(1) / 1000 for value in x]
        try:
            at_x, inverse = residuals(x), None
            for _ in range(max_steps):
                if not any(at_x):
                    return x
                scales = [max(abs(value), floor) for value, floor in zip(x, floors, strict=True)]
                inverse = inverse or _inverse_jacobian(residuals, x, at_x, scales)
                step, size = _correction(inverse, at_x, scales)
                if size <= tolerance:
                    return [value - change for value, change in zip(x, step, strict=True)]
                for halvings in range(20):
                    trial = [value - change / 2**halvings for value, change in zip(x, step, strict=True)]
                    if admissible(trial):
                        at_trial = residuals(trial)
                        if (left := _correction(inverse, at_trial, scales)[1]) < size:
                            break
                else:
                    break
                x, at_x = trial, at_trial
                # The Jacobian is kept while each step gains a fair share of the digits.
                if left > size * mp.ldexp(1, -mp.prec // 6):
                    inverse = None
        except (ZeroDivisionError, TypeError) as error:  # mpmath's LU raises either on a singular matrix
            raise ConvergenceError("Newton's method met a pole or a singular Jacobian") from error
    raise ConvergenceError("Newton's method did not converge")


def _correction(inverse: Sequence[Vector], residuals: Vector, scales: Vector) -> tuple[list[Any], Any]:
    step = [mp.fdot(row, residuals) for row in inverse]
    return step, mp.fsum(abs(change) / scale for change, scale in zip(step, scales, strict=True))


def continue_from_infinity(
    residuals: Callable[[Any, Vector], Vector], count: int, z: Any, height: Any
) -> list[Any]:
    """The root of residuals(z, ·) that decays like -c/z at i∞, followed down the vertical line to z.

    The path starts at `height`, which must be far above the spectrum.
    """

    def solve(level: Any, guess: Vector, max_steps: int = MAX_STEPS) -> list[Any]:
        return polish(lambda x: residuals(mp.mpc(z.real, mp.exp(level)), x), guess, max_steps=max_steps)

    # Residuals far from the axis cancel by about the height.
    with mp.workdps(max(PATH_DIGITS, mp.dps // 2) + int(mp.log10(height))):
        level, goal = mp.log(max(height, 10 * abs(z))), mp.log(z.imag)
        root, slopes = _decaying_root(solve, count, level)
        stride = mp.one
        while level > goal:
            stride = min(stride, level - goal)
            # Each component is extrapolated as a power of the height.
            guess = [x * mp.exp(-slope * stride) for x, slope in zip(root, slopes, strict=True)]
            try:
                found = solve(level - stride, guess, max_steps=12)
                miss = max(abs(a - b) / abs(b) for a, b in zip(found, guess, strict=True) if b)
            except ConvergenceError:
                miss = mp.inf
            if miss > 0.1:
                stride /= 2
                if stride < 1e-6:
                    raise ConvergenceError("the root could not be followed down from i∞")
                continue
            slopes = _slopes(found, root, stride)
            root, level = found, goal if stride == level - goal else level - stride
            stride *= 2 if miss < 0.03 else 1
    return polish(lambda x: residuals(z, x), root)


def _slopes(lower: Vector, upper: Vector, stride: Any) -> list[Any]:
    return [mp.log(b / a) / stride if a and b else mp.zero for a, b in zip(lower, upper, strict=True)]


def _decaying_root(
    solve: Callable[[Any, Vector], list[Any]], count: int, level: Any
) -> tuple[list[Any], list[Any]]:
    """The root at height e^level in which most components decay, and their logarithmic slopes."""
    best: tuple[int, list[Any], list[Any]] = (0, [], [])
    for c in (1, 1e-3, 1e3, -1, 1e-8):
        try:
            root = solve(level, [1j * c * mp.exp(-level)] * count)
            slopes = _slopes(root, solve(level + 0.25, [x * mp.exp(-0.25) for x in root]), 0.25)
        except ConvergenceError:
            continue
        decaying = sum(slope.real < -0.4 or not x for x, slope in zip(root, slopes, strict=True))
        if decaying == count:
            return root, slopes
        if decaying > best[0]:
            best = decaying, root, slopes
    if not best[0]:
        raise ConvergenceError("no root was found that decays at i∞")
    return best[1], best[2]
