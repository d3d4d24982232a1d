"""Linear systems: small ones at every point, and one complex matrix in float64 or long double."""

import numpy as np

from resolvent.derive.runtime.arrays import Array


def _quotient(top: Array, bottom: Array) -> Array:
    """Python's own numbers would raise at 0."""
    return top / bottom if isinstance(bottom, np.floating) else np.divide(top, bottom)


def _solve_linear(matrix: list[list[Array]], rhs: list[Array]) -> list[Array]:
    """Solve matrix · x = rhs at every point. A singular matrix gives inf or NaN at its point alone."""
    if len(rhs) == 1:
        return [_quotient(rhs[0], matrix[0][0])]
    if len(rhs) == 2:
        (a, b), (c, d) = matrix
        determinant = a * d - b * c
        return [
            _quotient(d * rhs[0] - b * rhs[1], determinant),
            _quotient(a * rhs[1] - c * rhs[0], determinant),
        ]
    pivot, *others = ([*row, value] for row, value in zip(matrix, rhs, strict=True))
    for i, row in enumerate(others):
        larger = np.abs(row[0]) > np.abs(pivot[0])
        pairs = list(zip(pivot, row, strict=True))
        pivot = [np.where(larger, b, a) for a, b in pairs]
        others[i] = [np.where(larger, a, b) for a, b in pairs]
    pivot = [entry / pivot[0] for entry in pivot[1:]]
    others = [[entry - row[0] * p for entry, p in zip(row[1:], pivot, strict=True)] for row in others]
    rest = _solve_linear([row[:-1] for row in others], [row[-1] for row in others])
    return [pivot[-1] - sum(p * x for p, x in zip(pivot[:-1], rest, strict=True)), *rest]


def _eliminated(a: Array, b: Array) -> tuple[Array, Array]:
    """inv(a) @ b and log det a, by Gauss-Jordan elimination, since LAPACK has no long double."""
    n, log = len(a), np.clongdouble(0)
    rows = np.hstack([a, b]).astype(np.clongdouble)
    for k in range(n):
        best = k + int(np.abs(rows[k:, k]).argmax())
        if rows[best, k] == 0:
            raise np.linalg.LinAlgError
        rows[[k, best]] = rows[[best, k]]
        log += np.log(rows[k, k] if best == k else -rows[k, k])
        pivot = rows[k] / rows[k, k]
        rows -= np.outer(rows[:, k], pivot)
        rows[k] = pivot
    return rows[:, n:], log


def _solved(a: Array, b: Array) -> Array:
    """inv(a) @ b. A step of refinement makes small entries as accurate as the error estimate assumes."""
    inverse = _eliminated(a, np.eye(len(a)))[0] if a.dtype.char == "G" else np.linalg.inv(a)
    x = inverse @ b
    return x + inverse @ (b - a @ x)


def _divided(jacobian: Array, b: Array) -> Array:
    """inv(jacobian) @ b, to the precision of the Jacobian."""
    if jacobian.dtype.char == "G":
        return _solved(jacobian, b)
    return np.linalg.solve(jacobian, b.astype(complex))


def _log_determinant(a: Array) -> Array:
    return _eliminated(a, a[:, :0])[1]
