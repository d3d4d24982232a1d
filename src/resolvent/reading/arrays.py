"""Users' arrays. `np.asarray` alone would drop masks, labels, imaginary parts and the ends of integers."""

import datetime
import numbers
from collections.abc import Mapping, Sequence
from itertools import combinations, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from resolvent.derive.language.errors import InputError
from resolvent.reading.names import quoted

Array = NDArray[Any]
# Up to here float64 holds every integer.
_WHOLE = 2**53
_DEEPEST = 32
_TIMES = (np.datetime64, np.timedelta64, datetime.date, datetime.time, datetime.timedelta)


def is_masked(value: Any, depth: int = 0) -> bool:
    if isinstance(value, np.ma.MaskedArray) and np.ma.getmaskarray(value).tobytes().strip(b"\0"):
        return True
    if getattr(value, "dtype", None) == np.dtype(object):
        value = np.asarray(value).ravel().tolist()
    if not isinstance(value, Sequence) or isinstance(value, str | bytes | range) or depth > _DEEPEST:
        return False
    return not set(map(type, value)) <= {float, int} and any(is_masked(item, depth + 1) for item in value)


def refuse_masks(value: object) -> None:
    """A mask that hides nothing is fine."""
    if is_masked(value):
        raise InputError("it has masked entries, which are not numbers. Remove them, or fill them in.")


def refuse_non_number(entry: object) -> None:
    if entry is None or type(entry).__name__ in ("NAType", "NaTType"):
        raise InputError(f"it has a missing value, {entry}. Remove it, or fill it in.")
    if isinstance(entry, _TIMES):
        raise InputError(f"it holds a date or a duration, {entry}. Convert it to a number, in your own unit.")
    if isinstance(entry, str | bytes):
        raise InputError(f"it holds the text {quoted(str(entry))}, where a number is meant.")
    if hasattr(entry, "toarray"):
        raise InputError("it is a sparse matrix. Make it dense, with .toarray().")
    if isinstance(entry, np.void) or not (hasattr(entry, "__float__") or hasattr(entry, "__complex__")):
        raise InputError(f"it holds a value of the type {type(entry).__name__}, where a number is meant.")


def array_of(value: Any) -> Array:
    """The numbers as they were given: as objects, where no type of NumPy's holds them all."""
    refuse_masks(value)
    same_rows(value)
    try:
        array = np.asarray(value)
    except ValueError:
        raise InputError("its rows differ in length.") from None
    is_mixed = not isinstance(getattr(value, "dtype", None), np.dtype) and array.ndim
    kind = array.dtype.kind
    if is_mixed and (kind in "SU" or (kind in "fc" and (np.abs(array) >= _WHOLE).any())):
        array = np.asarray(value.astype(object) if hasattr(value, "iloc") else value, dtype=object)
    if array.dtype.kind not in "biufc":
        for entry in {type(entry): entry for entry in array.ravel()[::-1]}.values():
            refuse_non_number(entry)
    return array


def reals(value: object) -> NDArray[np.float64]:
    """The array in float64. It may hold NaN and infinities."""
    array = array_of(value)
    if array.dtype.kind in "iuO":
        large = array.flat if array.dtype == object else array[np.abs(array * 1.0) >= _WHOLE]
        for n in (int(entry) for entry in large if isinstance(entry, numbers.Integral)):
            if n.bit_length() > 1023 or int(float(n)) != n:
                which = n if n.bit_length() < 128 else f"of {n.bit_length()} bits"
                raise InputError(
                    f"float64 cannot hold the integer {which}. If it may be rounded, convert it to float."
                )
    if array.dtype == object:
        try:
            array = array.astype(complex)
        except (TypeError, ValueError, OverflowError):
            raise InputError("it holds a value that is not a number within the range of float64.") from None
    if array.dtype.kind == "c" and array.imag.any():
        raise InputError(
            f"it holds the complex number {array[array.imag != 0][0]:g}, where real ones are meant."
        )
    with np.errstate(over="ignore"):
        return np.asarray(array.real, dtype=float)


def same_rows(value: object) -> list[Any]:
    """The pandas objects in a list, which must have one index."""
    if not isinstance(value, Sequence) or not any(hasattr(kind, "iloc") for kind in set(map(type, value))):
        return []
    rows = {f"row {k}": row for k, row in enumerate(value, 1) if hasattr(row, "iloc")}
    for pair in pairwise(rows.items()):
        same_indexes(dict(pair), ("index", "columns"))
    return [*rows.values()]


def same_indexes(values: Mapping[str, Any], axes: Sequence[str] = ("index",)) -> None:
    """pandas pairs entries by their labels, and NumPy by their places. Here the two must agree."""
    for axis in axes:
        labels = {
            name: getattr(x, axis) for name, x in values.items() if hasattr(x, "iloc") and hasattr(x, axis)
        }
        for a, b in combinations(labels, 2):
            if not labels[a].equals(labels[b]):
                raise InputError(
                    f"{a} and {b} have different pandas {'indexes' if axis == 'index' else axis}. Align them "
                    "with .reindex, or give .to_numpy() to go by position."
                )
