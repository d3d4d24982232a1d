"""Finite matrices: how they are drawn, how their dimensions are made whole, and their spectral functions."""

from collections.abc import Callable, Sequence
from math import floor, isqrt
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import sqrtm

from resolvent.numerics.errors import UnsupportedError

Array = NDArray[Any]


def dither(rng: np.random.Generator) -> float:
    """A shift u such that floor(x + u) has mean x and variance 1/4, whatever x is.

    Rounding in this way biases a smooth function of x/n by a fixed multiple of 1/n², which extrapolates.
    """
    return float(rng.triangular(-0.5, 0.5, 1.5))


class Ingredients(NamedTuple):
    """What one matrix is built from."""

    rows: int
    # The values of its arguments, with lists flattened.
    arguments: Sequence[Any]
    noise: Any
    # The row at which each share but the last ends, before rounding down.
    ends: Sequence[float]


class Kind(NamedTuple):
    """The checkers' own record of a kind of matrix. `weights` and `blocks` take its flattened arguments."""

    # None if the declaration gives no law to draw from.
    build: Callable[[Ingredients], Array] | None
    # Draws the random part at a shape, which may be that of a stack. It is kept while parameters move.
    noise: Callable[[np.random.Generator, tuple[int, ...]], Array | None] = lambda rng, shape: None
    # The arguments that are shares of its rows.
    weights: Callable[[Sequence[Any]], Sequence[Any]] = lambda arguments: ()
    # The number of equal blocks that its rows must split into.
    blocks: Callable[[Sequence[Any]], int] = lambda arguments: 1
    # Whether its entries can move only in mirrored pairs.
    is_symmetric: bool = False


def _with_variance(given: Ingredients) -> Array:
    return np.asarray(np.sqrt(given.arguments[0]) * given.noise)


def _symmetric_normal(rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
    entries = rng.standard_normal(shape)
    return np.asarray((entries + entries.mT) / np.sqrt(2))


def _diagonal(given: Ingredients) -> Array:
    cuts = np.maximum.accumulate([0, *(min(floor(end), given.rows) for end in given.ends), given.rows])
    return np.diag(np.repeat(given.arguments[: len(given.ends) + 1], np.diff(cuts)))


def _blocks(given: Ingredients) -> Array:
    order = isqrt(len(given.arguments))
    return np.kron(np.reshape(given.arguments, (order, order)), np.eye(given.rows // order))


KINDS = {
    **dict.fromkeys(("matrix", "orthogonal"), Kind(None)),
    **dict.fromkeys(("symmetric", "positive_definite", "covariance"), Kind(None, is_symmetric=True)),
    "gaussian": Kind(_with_variance, noise=lambda rng, shape: rng.standard_normal(shape)),
    "wigner": Kind(_with_variance, noise=_symmetric_normal, is_symmetric=True),
    "diagonal": Kind(_diagonal, weights=lambda arguments: arguments[len(arguments) // 2 :]),
    "blocks": Kind(_blocks, blocks=lambda arguments: isqrt(len(arguments))),
}


def kind_named(name: str) -> Kind:
    if name not in KINDS:
        raise UnsupportedError(f"the checkers know no matrix of the kind {name}")
    return KINDS[name]


def _is_symmetric(matrix: Array) -> bool:
    return bool(np.isrealobj(matrix) and np.abs(matrix - matrix.T).max() <= 1e-11 * np.abs(matrix).max())


def _plain(matrix: Array) -> Array:
    """Real if it can be, so that rounding cannot move a negative eigenvalue across the cut."""
    return matrix if matrix.imag.any() else matrix.real


def diagonalised(matrix: Array) -> tuple[Array, Array, Array]:
    """The eigenvalues, the eigenvectors and their inverse. A zero eigenvalue loses its rounding error."""
    matrix = _plain(matrix)
    if np.count_nonzero(matrix) == np.count_nonzero(matrix.diagonal()):
        return matrix.diagonal(), np.eye(len(matrix)), np.eye(len(matrix))
    is_symmetric = _is_symmetric(matrix)
    spectrum, basis = np.linalg.eigh(matrix) if is_symmetric else np.linalg.eig(matrix)
    spectrum[np.abs(spectrum) < 1e-13 * np.abs(spectrum).max()] = 0
    return spectrum, basis, basis.T if is_symmetric else np.linalg.inv(basis)


def principal_root(matrix: Array) -> Array:
    matrix = _plain(matrix)
    if np.count_nonzero(matrix) == np.count_nonzero(matrix.diagonal()):
        return np.diag(np.emath.sqrt(matrix.diagonal()))
    if not _is_symmetric(matrix):
        return np.asarray(sqrtm(matrix))
    spectrum, basis, inverse = diagonalised(matrix)
    return np.asarray((basis * np.emath.sqrt(spectrum)) @ inverse)


def log_determinant(matrix: Array) -> Any:
    """The sum of the principal logarithms of the eigenvalues."""
    shift = matrix[0, 0].imag
    if _is_symmetric(symmetric := _plain(matrix - 1j * shift * np.eye(len(matrix)))):
        return np.emath.log(np.linalg.eigvalsh(symmetric) + (1j * shift if shift else 0)).sum()
    spectrum = np.linalg.eigvals(_plain(matrix))
    return np.emath.log(
        np.where(np.abs(spectrum.imag) < 1e-11 * np.abs(spectrum), spectrum.real, spectrum)
    ).sum()
