"""The value of a vector parameter: a file, a list of numbers or an array."""

import re
from collections.abc import Mapping
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from resolvent.derive.language.errors import InputError
from resolvent.derive.language.vectors import Vector
from resolvent.reading import limits
from resolvent.reading.arrays import reals
from resolvent.reading.designs.columns import Layout
from resolvent.reading.designs.files import read_design
from resolvent.reading.names import refuse_unknown, shown

_SWITCHES = {"header": ("yes", "no"), "index": ("yes", "no"), "decimal": ("comma", "point")}
_PICK = ", or pick a column with @FILE#COLUMN"
_SUMMARY = re.compile(r"(grand )?totals?:?|sum:?|mean:?|average:?", re.IGNORECASE)
SETTINGS = (*_SWITCHES, "drop", "keep", "array")


def _switch(key: str, value: object) -> bool | None:
    if value is None or isinstance(value, bool):
        return value
    if value not in _SWITCHES[key]:
        raise InputError(f"{key}: write {' or '.join(_SWITCHES[key])}, not {shown(value)}.")
    return value == _SWITCHES[key][0]


def _names(value: object) -> tuple[str, ...]:
    parts = value if isinstance(value, list | tuple) else str(value).split(",") if value else ()
    return tuple(str(part).strip() for part in parts)


def path_of(value: object) -> tuple[Path, str] | None:
    """The file that a value names, and the column, if it names one."""
    if isinstance(value, PathLike):
        return Path(value), ""
    if not isinstance(value, str) or not value.startswith("@"):
        return None
    name, mark, column = value[1:].rpartition("#")
    is_whole = not mark or Path(value[1:]).is_file()
    return (Path(value[1:]).expanduser(), "") if is_whole else (Path(name).expanduser(), column)


def read_file(
    path: Path,
    column: str,
    settings: Mapping[str, object],
    is_square_too: bool = False,
    is_table: bool = False,
) -> NDArray[np.float64]:
    """One row or one column; or a square table, if it `is_square_too`; or a table of any shape."""
    header, index, comma = (_switch(key, settings.get(key)) for key in _SWITCHES)
    if column and path.suffix.lower() == ".npz":
        settings, column = {**settings, "array": column}, ""
    keep = (column,) if column else _names(settings.get("keep"))
    layout = Layout(header, index, comma, _names(settings.get("drop")), keep, keeps_only=bool(column))
    array = settings.get("array")
    array = None if array is None else str(array)
    design = read_design(
        path, layout, array, vector=not is_table, advice=_PICK * (not is_table), is_square_too=is_square_too
    )
    if design.labels and _SUMMARY.fullmatch(label := design.labels[-1]):
        raise InputError(
            f"{design.name}: the last row, {shown(label)}, may summarise the others. Remove or rename it."
        )
    values = reals(design.values)
    return values.ravel() if values.shape[1] == 1 and not is_table else values


def refuse_settings(name: str, value: object, settings: Mapping[str, object]) -> None:
    refuse_unknown(settings, SETTINGS, "unknown setting", "settings")
    if settings and not path_of(value):
        raise InputError(f"{next(iter(settings))} is a setting for a file. Give one as {name}=@FILE.")


def read_vector(vector: Vector, value: object, settings: Mapping[str, object]) -> Vector:
    """`value` is `@FILE`, `@FILE#COLUMN`, a path or an array. `settings` are those of the file's reader."""
    refuse_settings(vector.name, value, settings)
    if found := path_of(value):
        data = read_file(*found, settings)
    elif (data := reals(value)).ndim != 1 or not data.size:
        raise InputError(f"expected a one-dimensional array with entries, not one of shape {data.shape}.")
    if len(data) > limits.GRID_POINTS:
        raise InputError(f"it has {len(data):,} entries; the limit is {limits.GRID_POINTS:,}.")
    inside = np.isfinite(data) & {"real": True, "positive": data > 0, "nonnegative": data >= 0}[vector.sign]
    for k in np.flatnonzero(~inside)[:1]:
        kind = "finite" if vector.sign == "real" else f"finite and {vector.sign}"
        raise InputError(f"entry {k + 1} is {data[k]}, but every entry must be {kind}.")
    return vector.holding(data)
