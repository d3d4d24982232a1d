"""Small linear systems, one for each point."""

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
