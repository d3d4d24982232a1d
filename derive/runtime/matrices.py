"""The matrices that exact formulas are given, and the functions of a matrix that NumPy lacks."""

from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import Any, NamedTuple

import numpy as np

from resolvent.derive.runtime.arrays import Value
from resolvent.derive.runtime.blocks import _numbers
from resolvent.derive.runtime.vast import _top, _Vast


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


class _Again(NamedTuple):
    """An argument of a call that is redone in `_Vast` numbers."""

    value: Any


@np.errstate(all="ignore")
def _arguments(declared: Mapping[str, tuple[str, ...]], **given: Any) -> list[Any]:
    """The values, checked against their declarations and one another. None is left as it is."""
    sizes: dict[str, Any] = {}

    def read(name: str, x: Any) -> Any:
        if isinstance(x, _Again):
            return x if isinstance(x := read(name, x.value), int) else _Vast(x)
        return x if x is None else _argument(name, x, declared[name][0], declared[name][1:], sizes)

    return [read(name, x) for name, x in given.items()]


def _output(name: str, function: Callable[..., Any]) -> Any:
    """The function, which redoes a call that has left the range of float64, and raises if it has no value."""

    def in_range(*given: Any, **named: Any) -> Any:
        flags: list[str] = []
        try:
            with np.errstate(all="call", call=lambda flag, _: flags.append(flag)):
                value = function(*given, **named)
            if not flags and np.isfinite(value).all():
                return value
        except ValueError:
            if not flags:
                raise
        with np.errstate(all="ignore", over="raise", under="raise"):
            value = function(*map(_Again, given), **{key: _Again(x) for key, x in named.items()})
        return _Vast(value).over()[()]

    @wraps(function)
    def valued(*given: Any, **named: Any) -> Any:
        try:
            value = in_range(*given, **named)
        except np.linalg.LinAlgError as error:
            raise ValueError(f"{name} has no value here: {str(error).lower().rstrip('.')}.") from None
        except ArithmeticError:
            value = np.nan
        _demand(np.isfinite(value).all(), f"{name} has no finite value here in float64.")
        return value

    return valued


def _is_singular(matrix: Value, terms: Sequence[Value] = ()) -> bool:
    """Whether rounding its entries, or the `terms` that were summed to it, could make it singular.

    Its rows and columns are scaled first, so that their units do not matter.
    """
    size = sum(map(abs, terms), abs(matrix))
    if isinstance(size, _Vast):
        unit = (rows := _top(size.e, 1)) + _top(size.e - rows, 0)
        matrix, size = _Vast(matrix).over(unit), size.over(unit)
    else:
        # LAPACK reports no overflow or underflow, so these squares do.
        np.square([size.max(0), size.max(1)])
    with np.errstate(all="ignore"):
        rows = size.max(1, keepdims=True)
        unit = rows * (size / rows).max(0)
        # On random vectors the inverse shows its norm.
        probes = np.random.default_rng(0).standard_normal((len(matrix), 4))
        try:
            growth = np.linalg.norm(np.linalg.solve(matrix / unit, probes)) / 2
        except np.linalg.LinAlgError:
            return True
        return not growth * np.linalg.norm(size / unit) < 2.0**47


def _regular(matrix: Value, terms: Sequence[Value] = ()) -> Value:
    """The matrix, if float64 can tell it from a singular one."""
    if _is_singular(matrix, terms):
        raise np.linalg.LinAlgError("a matrix that must be invertible is singular to float64")
    return matrix


def _in_one_unit(matrix: Value) -> tuple[Value, Any]:
    """A matrix of floats, and the number that it is to be multiplied by."""
    if not isinstance(matrix, _Vast):
        return matrix, 1
    return matrix.over(e := _top(matrix.e)), _Vast(1, e)


def _matrix_function(function: Callable[[Value], Value], matrix: Value) -> Value:
    """A function of a symmetric matrix. If that is singular, an eigenvalue within rounding of 0 is 0."""
    plain, unit = _in_one_unit(matrix)
    values, vectors = np.linalg.eigh(plain)
    if (is_small := np.abs(values) < len(values) * 2.0**-50 * np.abs(values).max()).any():
        values[is_small & ((values < 0) | _is_singular(matrix))] = 0
    return (vectors * function(values * unit)) @ vectors.T


def _logdet(matrix: Value) -> Value:
    """The sum of the principal logarithms of the eigenvalues: each negative one adds πi."""
    angle = np.angle(np.linalg.eigvals(_in_one_unit(matrix)[0])).sum()
    return np.linalg.slogdet(matrix)[1] + (1j * angle if abs(angle) > 1e-9 else 0)


def _pinv(matrix: Value) -> Value:
    """A singular value within the rounding of the largest counts as 0."""
    plain, unit = _in_one_unit(matrix)
    return np.linalg.pinv(plain, max(matrix.shape) * 2.0**-50) / unit


def _denoised(matrix: Value, terms: Sequence[Value]) -> Value:
    """A sum without the rounding that its terms leave where they cancel, which _pinv would invert."""
    plain, unit = _in_one_unit(matrix)
    sizes = [_Vast(abs(x) / unit).over().reshape(plain.shape) for x in terms]
    size, scale = sum(sizes), sum(map(np.linalg.norm, sizes))
    u, values, v = np.linalg.svd(plain, full_matrices=False)
    is_kept = values > 1e-8 * scale
    # Large entries in other rows and columns are no reason to take a singular value for rounding.
    own = np.maximum(abs(u.T) @ np.sum(size, 1), abs(v) @ np.sum(size, 0))
    rounding = np.fmax(1e-13 * np.minimum(own, scale), max(plain.shape) * 2.0**-50 * values[0])
    if np.any(~is_kept & (values > rounding)):
        raise np.linalg.LinAlgError("float64 cannot tell the rank of a sum under pinv")
    return matrix if is_kept.all() else (u * (values * is_kept)) @ v * unit


def _adjugate(matrix: Value) -> Value:
    """det(matrix)*inv(matrix), which is a polynomial, and so has a value at a singular matrix."""
    if not _is_singular(matrix):
        return np.linalg.det(matrix) * np.linalg.inv(matrix)
    plain, unit = _in_one_unit(matrix)
    u, values, v = np.linalg.svd(plain)
    others = np.where(np.eye(len(values)), 1, values).prod(1)
    return np.linalg.det(u @ v) * ((u * others) @ v).conj().T * unit ** (len(values) - 1)


def _has_full_rank(matrix: Value) -> bool:
    plain = _in_one_unit(matrix)[0]
    return bool(np.linalg.matrix_rank(plain, rtol=max(plain.shape) * 2.0**-50) == min(plain.shape))


def _matrix_power(matrix: Value, k: int) -> Value:
    return np.linalg.matrix_power(_regular(matrix) if k < 0 else matrix, k)


def _kron(a: Value, b: Value) -> Value:
    """Up to 2**27 entries, which take 1 GB."""
    if (rows := len(a) * len(b)) * (columns := a.shape[1] * b.shape[1]) > 2**27:
        raise MemoryError(f"A Kronecker product is {rows:,} by {columns:,}; the limit is 2**27 entries.")
    return np.kron(a, b)


def _kron_times(a: Value, b: Value, matrix: Value) -> Value:
    """kron(a, b) @ matrix, with no Kronecker product formed."""
    for factor, rest in ((a, b.shape[1]), (b, len(a))):
        matrix = (factor @ matrix.reshape(factor.shape[1], -1)).reshape(len(factor), rest, -1).swapaxes(0, 1)
    return matrix.reshape(len(a) * len(b), -1)
