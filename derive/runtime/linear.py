"""Linear systems: small ones at every point, and one complex matrix in float64 or in pairs."""

from contextlib import suppress
from itertools import chain

import numpy as np

from resolvent.derive.runtime.arrays import Value
from resolvent.derive.runtime.pairs import _complex_pair_log, _Pair, _pair, _pair_matmul


def _quotient(top: Value, bottom: Value) -> Value:
    """Python's own numbers would raise at 0."""
    return top / bottom if isinstance(bottom, np.floating) else np.divide(top, bottom)


def _as_matrices(rows: list[list[Value]]) -> Value:
    """A matrix for each point, in the last two axes."""
    entries = np.stack(np.broadcast_arrays(*chain(*rows)), axis=-1) * 1.0
    return entries.reshape(*entries.shape[:-1], len(rows), len(rows[0]))


def _solve_stacked(matrix: list[list[Value]], rhs: list[Value]) -> list[Value]:
    both = _as_matrices([[*row, value] for row, value in zip(matrix, rhs, strict=True)])
    a, b = both[..., :-1], both[..., -1:]
    is_regular = np.isfinite(np.linalg.slogdet(a)[1])[..., None, None]
    x = np.linalg.solve(np.where(is_regular, a, np.eye(len(rhs), dtype=a.dtype)), b)
    return list(np.moveaxis(np.where(is_regular, x, np.nan)[..., 0], -1, 0))


def _solve_linear(matrix: list[list[Value]], rhs: list[Value]) -> list[Value]:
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
    if len(rhs) > 4 and all(
        isinstance(x, np.ndarray | np.generic | int | float) for x in chain(rhs, *matrix)
    ):
        return _solve_stacked(matrix, rhs)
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


def _eliminated(a: Value, b: Value) -> tuple[Value, list[Value]]:
    """inv(a) @ b and factors of det a, by Gauss-Jordan elimination in pairs."""
    rows: Value = np.hstack([a, b])
    n, factors = len(b), []
    for k in range(n):
        best = k + int(np.abs(rows.hi[k:, k]).argmax())
        if rows[best, k] == 0:
            raise np.linalg.LinAlgError
        rows[[k, best]] = rows[[best, k]]
        factors.append(rows[k, k] if best == k else -rows[k, k])
        pivot = rows[k] * (1 / rows[k, k])
        rows = rows - rows[:, k, None] * pivot
        rows[k] = pivot
    return rows[:, n:], factors


def _inverse(a: Value) -> Value:
    """A step of refinement makes small entries as accurate as the error estimate assumes."""
    if not isinstance(a, _Pair):
        x = np.linalg.inv(a)
        return x + x @ (np.eye(len(a)) - a @ x)
    unit = np.eye(len(a.hi))
    with suppress(np.linalg.LinAlgError):
        x = _inverse(a.hi)
        residual = (unit - _pair_matmul(a, _pair(x))).hi
        if np.abs(residual).max() < 2.0**-26:
            return _pair(x) + x @ (residual + residual @ residual)
    x = _eliminated(a, unit)[0]
    return x + x.hi @ (unit - _pair_matmul(a, x)).hi


def _log_determinant(a: Value) -> Value:
    """With any branch of its imaginary part."""
    if isinstance(a, _Pair):
        factors = np.hstack(_eliminated(a, a.hi[:, :0])[1])
        return _complex_pair_log(factors, factors - 1).sum()
    sign, log = np.linalg.slogdet(a)
    if sign == 0:
        raise np.linalg.LinAlgError
    return log + 1j * np.angle(sign)
