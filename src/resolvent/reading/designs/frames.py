"""A matrix from an array, a structured array or a data frame."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from resolvent.derive.language.errors import InputError
from resolvent.reading.arrays import array_of, reals, same_rows
from resolvent.reading.designs.columns import (
    COUNTS_ROWS,
    SAMPLED_ROWS,
    TELLING_ROWS,
    Chooser,
    Column,
    Design,
    Layout,
    survey,
)
from resolvent.reading.names import located


def _named(source: Any) -> list[tuple[Any, Any]]:
    """Each column with its name, if they have names."""
    if hasattr(source, "iloc"):
        return list(source.items()) if source.ndim == 2 else []
    if (rows := same_rows(source)) and len(rows) == len(source) and rows[0].ndim == 1:
        return list(zip(rows[0].index, array_of(rows).T, strict=True))
    names = getattr(getattr(source, "dtype", None), "names", None)
    names = names or getattr(source, "column_names", None) or getattr(source, "columns", None) or ()
    return [(name, source[name]) for name in names]


def _label(name: Any) -> str:
    return " ".join(map(str, name)).strip() if isinstance(name, tuple) else str(name).strip()


def _column(number: int, name: Any, values: Any) -> Column:
    if (array := np.asarray(values)).ndim != 1 or not array.size:
        raise InputError(f"column {number} has the shape {array.shape}. Give one number for each sample.")
    first = array[:SAMPLED_ROWS]
    cells = (first.astype(str) if first.dtype.kind in "mM" else first).tolist()
    is_text = first.dtype.kind in "mM" or not any(
        hasattr(cell, "__float__") and cell == cell for cell in cells
    )
    return Column(number, _label(name), list(map(str, cells)), is_text and first.dtype.kind not in "fc")


def _numbers(values: Any) -> NDArray[Any]:
    """A real array stays as it is: it may be on disk, and its type tells how it was rounded."""
    array = array_of(values)
    if array.dtype.kind == "c":
        return reals(array).astype(array.real.dtype)
    return array if array.dtype.kind in "biuf" else reals(array)


def require_features(source: Any, values: NDArray[Any], labels: NDArray[Any], label_name: object) -> None:
    """Refuse a source with a column that is no feature, for a caller that takes every column."""
    columns = [_column(k, *pair) for k, pair in enumerate(_named(source), 1)]
    indexes, doubts = survey(columns, Layout())
    faults = [(column, "is an index") for column in indexes]
    faults += [
        (column, "holds the labels themselves")
        for column in columns
        if (not str(column.name).isdecimal() or column.name == _label(label_name))
        and np.array_equal(values[:, column.number - 1], labels)
    ]
    faults += [(c, cause) for c, cause in doubts if cause != COUNTS_ROWS or len(labels) >= TELLING_ROWS]
    for column, cause in faults[:1]:
        raise InputError(f"{column} {cause}. Drop it, or give .to_numpy() to count every column.")


def read_object(source: Any, chooser: Chooser) -> Design:
    labels = list(map(_label, source.index)) if hasattr(source, "iloc") else []
    if not (named := _named(source)):
        values = _numbers(source)
        if values.ndim != 2 or not values.size:
            return Design(values, labels=labels)
        columns = [Column(k + 1) for k in range(values.shape[1])]
        features, _, notes = chooser(columns)
        chosen = values if features == columns else values[:, [c.number - 1 for c in features]]
        return Design(chosen, notes, columns, features)
    columns = [_column(k, *pair) for k, pair in enumerate(named, 1)]
    features, indexes, notes = chooser(columns)
    parts = []
    for column in features:
        with located(str(column)):
            part = _numbers(named[column.number - 1][1])
            parts.append(part if part.dtype.kind == "f" else reals(part))
    if indexes:
        labels = list(map(_label, named[indexes[-1].number - 1][1]))
    return Design(np.column_stack(parts), notes, columns, features, labels)
