"""A table of points, whose rows are taken as they stand: from a CSV file, a data frame or plain Python."""

import csv
import math
import re
from collections.abc import Collection, Mapping, Sequence
from itertools import groupby
from operator import itemgetter
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from resolvent.derive.language.errors import InputError
from resolvent.derive.language.model import Model
from resolvent.reading import limits
from resolvent.reading.arrays import same_indexes
from resolvent.reading.axes import Axis, Decimals, Listed, Run
from resolvent.reading.designs.delimited import delimiter_of, lines_of
from resolvent.reading.names import canonical, located, quoted, shown, suggestion
from resolvent.reading.values import read_axis, read_number

_FORMS = "Give a data frame, a mapping of columns, a list of dictionaries or the path of a CSV file."
_HEADER_FIRST = "The row of parameter names must come first."
# What pandas and R call the column of row labels that they write.
_INDEX = re.compile(r"|Unnamed: 0")
# A spreadsheet's #N/A is none.
_COMMENT = re.compile(r"#(\s|$)|sep=")
_DATE = re.compile(r"\d+([-/])\d+\1\d+")
_DECIMAL_COMMA = re.compile(r"[-+]?(\d*),(\d+)([eE][-+]?\d+)?")


class Table(NamedTuple):
    origin: str
    columns: list[tuple[str, Any]]
    # The number of each row: from 1, or in a file as a spreadsheet counts them.
    rows: Sequence[int]
    # A data frame's named index, which counts as columns where it holds parameters.
    levels: Sequence[tuple[str, Any]] = ()

    @property
    def names(self) -> list[str]:
        return [name for name, _ in (*self.columns, *self.levels)]


def is_table(points: object) -> bool:
    """Whether it is meant as a table, and not as the values of a parameter named points."""
    if isinstance(points, str):
        return bool(re.search(r"\.[A-Za-z]{2,5}$", points)) or Path(points[:255]).exists()
    if isinstance(points, Sequence):
        return any(isinstance(row, Mapping) for row in points[:1])
    return isinstance(points, Mapping | PathLike) or hasattr(points, "columns")


def refuse_as_table(points: object) -> InputError:
    if isinstance(points, str):
        return InputError(f"points: there is no file {quoted(points)}.")
    is_empty = isinstance(points, Sequence) and not points
    return InputError(f"points: {'there are no rows' if is_empty else 'this is no table'}. {_FORMS}")


def read_table(points: Any) -> Table:
    if isinstance(points, str | PathLike):
        with located(origin := shown(Path(points))):
            return Table(origin, *_from_file(Path(points)))
    with located("points"):
        if hasattr(points, "iloc"):
            named = [name for name in points.index.names if name is not None and name not in points]
            levels = [(str(name), points.index.get_level_values(name)) for name in named]
            return Table(
                "points", [(str(n), c) for n, c in points.items()], range(1, len(points) + 1), levels
            )
        if isinstance(points, Sequence):
            points = _from_records(points)
        columns = {str(name): points[name] for name in getattr(points, "columns", points)}
        return Table("points", [*columns.items()], range(1, _common_length(columns) + 1))


def _from_records(records: Sequence[Any]) -> dict[Any, list[object]]:
    names = records[0].keys()
    for number, record in enumerate(records, 1):
        if not isinstance(record, Mapping):
            raise InputError(f"row {number} is no dictionary, as row 1 is.")
        if record.keys() != names:
            name = min(names ^ record.keys(), key=str)
            has, lacks = (1, number) if name in names else (number, 1)
            raise InputError(f"row {lacks} has no column {shown(name)}, which row {has} has.")
    return {name: [record[name] for record in records] for name in names}


def _common_length(columns: Mapping[str, Any]) -> int:
    lengths = {}
    for name, column in columns.items():
        is_array = getattr(column, "ndim", 1) == 1 and hasattr(column, "__array__")
        if not (is_array or isinstance(column, Sequence)) or isinstance(column, str | bytes):
            raise InputError(
                f"column {shown(name)} must be a list or a one-dimensional array. "
                "Give a value for all the rows beside points."
            )
        lengths[name] = len(column)
    for name, length in lengths.items():
        if length < lengths[longest := max(lengths, key=lengths.__getitem__)]:
            raise InputError(
                f"row {length + 1}, column {shown(name)}: there is no value. That column has {length:,} "
                f"rows, and {shown(longest)} has {lengths[longest]:,}."
            )
    same_indexes(columns)
    return max(lengths.values(), default=0)


def _from_file(path: Path) -> tuple[list[tuple[str, Any]], list[int]]:
    try:
        lines = list(lines_of(path))
        if "\0" in "".join(lines):
            raise InputError("it is not text. Save it as CSV.")
        delimiter = delimiter_of(lines)
        bare = map(str.strip, lines) if delimiter == " " else lines
        # The garbage collector leaves tuples of text alone, which counts in a long file.
        rows = dict(enumerate(map(tuple, csv.reader(bare, delimiter=delimiter, skipinitialspace=True)), 1))
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}.") from None
    except csv.Error:
        raise InputError("it opens a quotation that does not close.") from None
    header = _take_header(rows)
    for number, cells in rows.items():
        if len(cells) != len(header):
            if len(cells) > len(header) == 1 and not header[0].isidentifier():
                raise InputError(f"it starts with {quoted(header[0])}. {_HEADER_FIRST}")
            if "".join(cells[len(header) :]).strip():
                raise InputError(
                    f"row {number}, column {len(header) + 1}: the header has no name for it. "
                    "Write decimals with a point, and no sign between thousands."
                )
            rows[number] = (cells + ("",) * len(header))[: len(header)]
    columns = [[*map(str.strip, map(itemgetter(k), rows.values()))] for k in range(len(header))]
    if delimiter != "," and _has_decimal_commas(columns):
        columns = [[cell.replace(",", ".") for cell in column] for column in columns]
    # A spreadsheet also saves the empty columns beside a table.
    named = [(name, cells) for name, cells in zip(header, columns, strict=True) if name or any(cells)]
    return named, list(rows)


def _take_header(rows: dict[int, tuple[str, ...]]) -> list[str]:
    """Remove the header, comments and blank rows, but for a row that may be a point with no values."""
    odd = [n for n, cells in rows.items() if not cells or cells[0].strip()[:1] in ("", "#", "s")]
    comments = {n: rows.pop(n) for n in odd if rows[n] and _COMMENT.match(rows[n][0])}
    blank = {n for n in odd if n in rows and not "".join(rows[n]).strip()}
    if len(blank) == len(rows):
        raise InputError("it is empty. Write a row of parameter names, and then a row for each point.")
    top, last = (next(n for n in numbers if n not in blank) for numbers in (rows, reversed(rows)))
    if not all(Decimals.PLAIN.fullmatch(cell.strip()) for cell in rows[top]):
        header = [*rows.pop(top)]
    elif top - 1 in comments:  # as np.savetxt writes its header
        first, *rest = comments[top - 1]
        header = rest if first == "#" else [first.removeprefix("#"), *rest]
    else:
        raise InputError(f"row {top} holds numbers. Above it, add a row that names the parameters.")
    for n in blank:
        if not top < n < last or len(rows[n]) < 2 <= len(header):
            del rows[n]
    return [name.strip() for name in header]


def _has_decimal_commas(columns: list[list[str]]) -> bool:
    """Only where no cell has a point, and some comma cannot stand between thousands."""
    if any("." in "".join(column) for column in columns):
        return False
    found = (_DECIMAL_COMMA.fullmatch(cell) for column in columns for cell in column if "," in cell)
    return any(m and (len(m[2]) != 3 or not 0 < int(m[1][:4] or 0) < 1000 or m[3]) for m in found)


def as_axes(table: Table, model: Model, given: Collection[object]) -> dict[str, Axis]:
    """Each column as the values of its parameter. `given` are the names that have values beside the table."""
    declared = [p.name for part in model.parts for p in part.parameters if p.name not in part.supplied]
    parameters = {canonical(name): name for name in declared}
    columns = [(name, cells) for name, cells in table.levels if canonical(name) in parameters]
    columns += [pair for k, pair in enumerate(table.columns) if k or not _INDEX.fullmatch(pair[0])]
    with located(table.origin):
        if not (columns and table.rows):
            raise InputError(f"there are no {'rows of values' if columns else 'named columns'}.")
        if len(table.rows) > limits.GRID_POINTS:
            raise InputError(f"it has {len(table.rows):,} rows; the limit is {limits.GRID_POINTS:,}.")
        names = [canonical(name) for name, _ in columns]
        for k, name in enumerate(names):
            if name not in parameters:
                is_title = table.rows[0] > 1 and not any(suggestion(n, parameters) for n in names)
                raise InputError(
                    _unknown(name, model, [*parameters.values()]) + f" {_HEADER_FIRST}" * is_title
                )
            if name in names[:k]:
                raise InputError(f"two columns are named {name}. Keep one.")
            if name in map(canonical, map(str, given)):
                raise InputError(f"{name} is given twice, as a column and beside the points. Keep one.")
        return {
            name: Axis(_runs(name, cells, table.rows), is_swept=True, rows=table.rows)
            for name, (_, cells) in zip(names, columns, strict=True)
        }


def _unknown(name: str, model: Model, parameters: Sequence[str]) -> str:
    listing = f"The parameters are {', '.join(parameters)}." if parameters else "There are no parameters."
    if not name:
        return f"a column has values but no name. {listing}"
    if any(name in part.functions for part in model.parts):
        return f"column {name} is a function, which is the same in every row. Give it beside the points."
    return f"column {shown(name)} is not a parameter. {suggestion(name, parameters, listing)}"


def _runs(name: str, cells: Any, rows: Sequence[int]) -> tuple[Run, ...]:
    def number(row: int, cell: object) -> Any:
        with located(f"row {row}, column {name}"):
            return _written(cell) if isinstance(cell, str) else _given(cell)

    if getattr(cells, "dtype", None) is None or cells.dtype.kind == "O":
        cells = list(cells)
    if isinstance(cells, list) and set(map(type, cells)) == {str}:
        runs: list[Run] = []
        start = 0
        for is_plain, group in groupby(map(bool, map(Decimals.PLAIN.fullmatch, cells))):
            part = slice(start, start := start + len(list(group)))
            runs.append(
                Decimals(cells[part]) if is_plain else Listed([*map(number, rows[part], cells[part])])
            )
        return tuple(runs)
    try:
        return read_axis(cells).runs
    except InputError as error:
        for row, cell in zip(rows, cells, strict=True):
            if not (isinstance(cell, int | float) and cell == cell):
                number(row, cell)
        raise InputError(f"column {name}: {error}") from None


def _given(cell: object) -> Any:
    if cell is np.ma.masked or (isinstance(cell, float | np.floating) and math.isnan(cell)):
        raise InputError("the value is missing. Fill it in, or remove the row.")
    return read_number(cell)


def _written(cell: str) -> Any:
    if not cell.strip() or cell.lower() in ("nan", "na", "n/a", "#n/a", "null"):
        raise InputError(
            f"the {'value is missing' if cell.strip() else 'cell is empty'}. Fill it in, or remove the row."
        )
    if re.fullmatch(r"[-+]?inf(inity)?", cell, re.IGNORECASE):
        return read_number("-inf" if cell[0] == "-" else "inf")
    if _DATE.fullmatch(cell):
        raise InputError(f"{quoted(cell)} looks like a date. Write a number.")
    try:
        return read_number(cell)
    except InputError as error:
        if type(error) is not InputError:
            raise
        raise InputError(
            f"cannot read {quoted(cell)} as a number. Write one such as 1234.5, 1e-9, 1/3, 0.3+0.5j or inf."
        ) from None
