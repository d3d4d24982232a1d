"""The matrices that exact formulas are given, and the functions of a matrix that NumPy lacks."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from resolvent.derive.runtime.arrays import Value
from resolvent.derive.runtime.blocks import _numbers


def _demand(holds: Any, sentence: str) -> None:
    if not holds:
        raise ValueError(sentence)


def _of_kind(name: str, matrix: Value, kind: str) -> Value:
    """The matrix, if it is what was declared. Rounding is forgiven."""
    if kind == "orthogonal":
        gap = np.abs(matrix.T @ matrix - np.eye(len(matrix))).max()
        _demand(gap < 1e-5, f"{name} is not orthogonal: {name}.T @ {name} differs from I by {gap:.3g}.")
    if kind in ("matrix", "gaussian", "orthogonal"):
        return matrix
    for i, j in np.argwhere(np.abs(matrix - matrix.T) > 1e-10 * np.abs(matrix).max())[:1]:
        raise ValueError(
            f"{name} is not symmetric: row {i + 1}, column {j + 1} is {matrix[i, j]}, "
            f"but row {j + 1}, column {i + 1} is {matrix[j, i]}."
        )
    matrix = np.where(matrix == matrix.T, matrix, matrix / 2 + matrix.T / 2)
    if kind in ("positive_definite", "covariance"):
        # With a unit diagonal, so that the units of the rows do not matter.
        spreads = np.sqrt(np.abs(matrix.diagonal())) + (matrix.diagonal() == 0)
        least = np.linalg.eigvalsh(matrix / np.outer(spreads, spreads))[0]
        if least <= (-1e-6 if kind == "covariance" else len(matrix) * 2.0**-52):
            word, least = "semi" * (kind == "covariance"), np.linalg.eigvalsh(matrix)[0]
            near = ", which rounding cannot tell from 0" * bool(least > 0)
            raise ValueError(
                f"{name} is not positive {word}definite: it has the eigenvalue {least:.6g}{near}."
            )
    return matrix


def _argument(name: str, value: Any, kind: str, sides: tuple[str, ...], sizes: dict[str, Any]) -> Any:
    """A number, a vector with one axis, or a matrix. `sizes` gains each size, and what has shown it."""
    array = _numbers(name, value, kind_of := complex if kind == "complex" else float).astype(kind_of)
    _demand(np.isfinite(array).all(), f"{name} must be finite.")
    if not sides:
        _demand(array.ndim == 0, f"{name} must be one number, not an array of the shape {array.shape}.")
        if kind not in ("integer", "size"):
            return array[()]
        _demand(array % 1 == 0 and (kind != "size" or array > 0), f"{name} cannot be {value}.")
        seen, counts = f"{name} is given as {int(array)}", [(name, int(array))]
    else:
        if "1" in sides and array.ndim < 2:
            array = array.reshape((-1, 1) if sides[1] == "1" else (1, -1))
        wanted = f"{name} must be {' by '.join(sides)}"
        _demand(array.ndim == 2 and array.size, f"{wanted}, but it has the shape {array.shape}.")
        seen, counts = f"{name} is {len(array)} by {array.shape[1]}", [*zip(sides, array.shape, strict=True)]
        is_square = sides[0] != sides[1] or len(array) == array.shape[1]
        fits = all(count == int(side) for side, count in counts if side.isdecimal())
        _demand(is_square and fits, f"{wanted}, but {seen}.")
    for side, count in counts:
        known, source = sizes.setdefault(side, (count, seen))
        _demand(count == known, f"{seen}, so {side} = {count}. But {source}, so {side} = {known}.")
    if not sides:
        return int(array)
    array = _of_kind(name, array, kind)
    return array[0, 0] if sides == ("1", "1") else array.ravel() if "1" in sides else array


def _arguments(declared: Mapping[str, tuple[str, ...]], **given: Any) -> list[Any]:
    """The values, checked against their declarations and one another. None is left as it is."""
    sizes: dict[str, Any] = {}
    return [
        x if x is None else _argument(name, x, declared[name][0], declared[name][1:], sizes)
        for name, x in given.items()
    ]


def _valued(name: str, value: Any) -> Any:
    _demand(np.isfinite(value).all(), f"{name} has no finite value here.")
    return value


def _matrix_function(function: Callable[[Value], Value], matrix: Value) -> Value:
    """A function of a symmetric matrix. An eigenvalue that rounding has moved below 0 is 0."""
    values, vectors = np.linalg.eigh(matrix)
    values[(values < 0) & (values > -len(values) * 2.0**-50 * np.abs(values).max())] = 0
    return (vectors * function(values)) @ vectors.T


def _logdet(matrix: Value) -> Value:
    """The sum of the principal logarithms of the eigenvalues: each negative one adds πi."""
    angle = np.angle(np.linalg.eigvals(matrix)).sum()
    return np.linalg.slogdet(matrix)[1] + (1j * angle if abs(angle) > 1e-9 else 0)


def _pinv(matrix: Value) -> Value:
    """A singular value within the rounding of the largest counts as 0."""
    return np.linalg.pinv(matrix, max(matrix.shape) * 2.0**-50)
