"""The covariances that `evaluate` was given: checked, diagonalised, and with their rounding noise removed."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from resolvent.derive.runtime.arrays import Value
from resolvent.derive.runtime.blocks import _numbers

# The rounding of float32, which is forgiven in any matrix.
_SINGLE = 2.0**-23


class _Covariance(NamedTuple):
    """basis @ diag(eigenvalues) @ basis.T. A diagonal one has no basis, and one eigenvalue fits any order."""

    eigenvalues: Value
    basis: Value = None


# The latest square matrices, each with its decomposition, since that takes longer than most sweeps.
_DIAGONALISED: list[tuple[Value, _Covariance]] = []


def _written_rounding(matrix: Value) -> Value:
    """How far each entry may have been moved when it was saved, as its digits show. Short ones are exact."""
    sizes = np.abs(matrix[matrix != 0])
    sample = sizes[:: 1 + len(sizes) // 2000]
    written = [np.format_float_scientific(x).split("e") for x in sample]
    digits = max(len(mantissa) - 1 for mantissa, _ in written)
    decimals = max(len(mantissa) - 2 - int(exponent) for mantissa, exponent in written)
    error = np.zeros(matrix.shape)
    if decimals <= 0 or digits < 3 or max(digits, decimals) < 6:
        return error
    if 6 <= digits < 15:
        error = 10.0 ** (np.floor(np.log10(np.abs(matrix))) - digits + 1) / 2
    if digits < 15:
        error = np.maximum(error, 10.0**-decimals / 2 * (matrix != 0))
    if 7 <= digits <= 9 or (digits > 9 and np.array_equal(sample, sample.astype(np.float32))):
        spreads = np.sqrt(np.abs(matrix.diagonal()))
        error = np.maximum(error, _SINGLE * np.outer(spreads, spreads))
    return error


@np.errstate(all="ignore")
def _diagonalised(name: str, matrix: Value) -> _Covariance:
    scale, spreads = np.abs(matrix).max(), np.sqrt(np.abs(matrix.diagonal()))
    rounding = _written_rounding(matrix) / scale
    forgiven = np.maximum(rounding, _SINGLE * np.outer(spreads, spreads / scale))
    for i, j in np.argwhere(np.abs(matrix - matrix.T) / scale > 4 * forgiven + 2.0**-48)[:1]:
        raise ValueError(
            f"{name} is not symmetric: row {i + 1}, column {j + 1} is {matrix[i, j]}, "
            f"but row {j + 1}, column {i + 1} is {matrix[j, i]}."
        )
    eigenvalues, basis = np.linalg.eigh(matrix / 2 + matrix.T / 2)
    floor = (4 + len(matrix) ** 0.5) * 2.0**-52 * np.abs(eigenvalues).max()
    # Errors in the entries move an eigenvalue by about the length of their product with its eigenvector.
    noise, most = (floor + 2 * scale * np.sqrt((x**2).sum(axis=1) @ basis**2) for x in (rounding, forgiven))
    for k in np.flatnonzero(eigenvalues < -most)[:1]:
        raise ValueError(
            f"{name} is not positive semidefinite: it has the eigenvalue {eigenvalues[k]:.6g}, "
            f"and rounding explains only {-most[k]:.1g}."
        )
    if (eigenvalues < -noise).any():  # It was computed in fewer digits than it shows.
        noise = np.maximum(noise, np.minimum(most, -4 * eigenvalues[0]))
    # With no negative eigenvalue, only a gap tells noise, and only where the diagonal too was rounded.
    has_gap = not ((eigenvalues > noise) & (eigenvalues < 30 * noise)).any()
    if eigenvalues[0] >= -floor and not (has_gap and _written_rounding(np.diag(matrix.diagonal())).any()):
        noise = floor
    return _Covariance(np.where(eigenvalues > noise, eigenvalues, 0.0), basis)


def _covariance(name: str, given: Value) -> _Covariance:
    entries = _numbers(name, given, float).astype(float)
    is_list = entries.ndim <= 2 and entries.size in (*entries.shape, 1)
    if not entries.size or not (is_list or entries.shape == (len(entries),) * 2):
        raise ValueError(
            f"{name} is not square: it has the shape {entries.shape}. Give a square matrix, or a list of "
            "eigenvalues."
        )
    entries = entries.ravel() if is_list else entries
    for index in np.argwhere(~np.isfinite(entries))[:1]:
        place = ("eigenvalue {}" if is_list else "row {}, column {}").format(*(index + 1))
        raise ValueError(f"{name} must be finite, but {place} is {entries[tuple(index)]}.")
    if not is_list and np.count_nonzero(entries) > np.count_nonzero(entries.diagonal()):
        for matrix, known in _DIAGONALISED:
            if np.array_equal(matrix, entries):
                return known
        found = _diagonalised(name, entries)
        _DIAGONALISED[:] = [(entries, found), *_DIAGONALISED[:5]]
        return found
    entries = entries if is_list else entries.diagonal()
    # A routine for eigenvalues returns a 0 as a tiny number of either sign.
    least, is_single = entries.min(), np.array_equal(entries, entries.clip(-1e38, 1e38).astype(np.float32))
    if least < -(8 * _SINGLE if is_single else 1e-13) * entries.max():
        raise ValueError(
            f"{name} is not positive semidefinite: eigenvalue {entries.argmin() + 1} is {least:.6g}."
        )
    return _Covariance(np.where(entries > -4 * least, entries, 0.0))


def _covariances(given: dict[str, ArrayLike]) -> dict[str, Any]:
    """Those of one size, which must have one order."""
    found = {name: _covariance(name, value) for name, value in given.items()}
    orders = [(name, len(x.eigenvalues)) for name, x in found.items() if len(x.eigenvalues) > 1]
    for name, order in orders:
        if order != orders[0][1]:
            raise ValueError(
                f"{name} has the order {order:,}, but {orders[0][0]} has the order {orders[0][1]:,}. "
                "Covariances of one size must have one order."
            )
    return found
