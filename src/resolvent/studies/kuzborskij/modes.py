"""A design's spectrum by the SVD, and the target and the test covariance in its eigenvectors."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import qr, svd

from resolvent.derive.language.errors import InputError
from resolvent.numerics.gradient_descent import Array, Modes
from resolvent.reading.designs.files import blocks


def reduced(values: NDArray[Any]) -> Array:
    """A matrix with the same Gram matrix, which is never formed, and no more rows than columns."""
    if len(values) <= values.shape[1]:
        return np.asarray(values, dtype=float)
    triangle = np.empty((0, values.shape[1]))
    for block in blocks(values):
        stacked = np.empty((len(triangle) + len(block), values.shape[1]), order="F")
        np.concatenate([triangle, block], out=stacked)
        triangle = qr(stacked, mode="raw", overwrite_a=True, check_finite=False)[1]
    return triangle


@dataclass(frozen=True)
class Spectrum:
    """The positive eigenvalues of DᵀD/n in falling order, and their vectors as rows."""

    eigenvalues: Array
    vectors: Array | None
    # Relative to the largest singular value: the cut, and the largest below it.
    cutoff: float
    dropped: float
    largest_row: float


def spectrum_of(values: NDArray[Any], with_vectors: bool, cutoff: float | None) -> Spectrum:
    n, d = values.shape
    with np.errstate(over="ignore", under="ignore"):
        largest_row = max(float(np.sqrt(np.einsum("ij,ij->i", b, b).max())) for b in blocks(values))
    if not 1e-70 < largest_row < 1e70:
        raise InputError(
            "every entry is 0." if not np.any(values) else "its scale is beyond 1e±70. Rescale it."
        )
    vectors = None
    if with_vectors:
        _, singular, vectors = svd(reduced(values), full_matrices=False, check_finite=False)
    else:
        singular = svd(reduced(values if n >= d else values.T), compute_uv=False, check_finite=False)
    if cutoff is None:
        # The arithmetic's rounding, or that of the type in which the entries were stored.
        stored = float(np.finfo(values.dtype).eps) if values.dtype.kind == "f" else 0
        cutoff = max(
            max(n, d) * np.finfo(float).eps, stored / 2 * float(np.linalg.norm(singular / singular[0]))
        )
    rank = int(np.sum(singular > cutoff * singular[0]))
    dropped = float(singular[rank] / singular[0]) if rank < len(singular) else 0.0
    kept = None if vectors is None else vectors[:rank]
    return Spectrum(singular[:rank] ** 2 / n, kept, float(cutoff), dropped, largest_row)


def modes(spectrum: Spectrum, shape: tuple[int, ...], test: str | Array, target: float | Array) -> Modes:
    """`test` names a covariance or is its root. `target` is w*, or its squared length in any direction."""
    (n, d), values, vectors = shape, spectrum.eigenvalues, spectrum.vectors
    if isinstance(test, str):
        level = {"isotropic": values.sum() / d, "identity": 1.0, "sample": 0.0}[test]
        weights = values if test == "sample" else np.full(len(values), level)
        if isinstance(target, float):
            rest = np.sqrt([level * (d - len(values)) * target / d])
            return Modes(n, values, weights, np.sqrt(weights * target / d), rest)
    assert vectors is not None
    is_full = len(values) == d
    if isinstance(test, str):
        along = vectors @ target
        rest = np.array([0.0 if is_full else np.sqrt(level) * np.linalg.norm(target - along @ vectors)])
        return Modes(n, values, weights, np.sqrt(weights) * along, rest)
    seen = test @ vectors.T
    weights = np.sum(seen**2, axis=0)
    if isinstance(target, float):
        unseen = 0.0 if is_full else np.sum((test - seen @ vectors) ** 2)
        return Modes(n, values, weights, np.sqrt(weights * target / d), np.sqrt([unseen * target / d]))
    along = vectors @ target
    return Modes(n, values, weights, seen * along, test @ (target - along @ vectors) * (not is_full))
