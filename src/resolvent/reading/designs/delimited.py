"""A matrix from CSV as people save it. What cannot be settled from the file is an error, never a guess."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from io import TextIOWrapper
from itertools import islice
from json import detect_encoding
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from resolvent.derive.language.errors import InputError
from resolvent.reading.designs.columns import (
    SAMPLED_ROWS,
    Chooser,
    Column,
    Design,
    Layout,
    counts,
    is_index_name,
    is_telling,
)

# Only a vector or a covariance needs the labels of its rows, and has one for each feature.
MOST_LABELS = 1_000_000
# A date with points is none.
_NUMBER = re.compile(r"(?!\d\d?\.\d\d?\.(?:\d\d){1,2}$)[-+−]?(?:\d[\d.,]*|[.,]\d+)(?:[eE][-+]?\d+)?")
_MISSING = {"na", "n/a", "#n/a", "nan", "null", "none", "?", "-", "inf", "-inf", "infinity"}
_TRUTHS = {"true": "1", "false": "0"}
_DELIMITERS = {";": "semicolons", "\t": "tabs", "|": "bars", ",": "commas", " ": "spaces"}


class _Row(NamedTuple):
    # As a spreadsheet counts them.
    number: int
    cells: list[str]

    def error(self, column: int, cause: str) -> InputError:
        return InputError(f"row {self.number}, column {column + 1} {cause}")


def lines_of(path: Path) -> Iterator[str]:
    # Only labels can hold letters that do not decode: in a number they are an error.
    with path.open("rb") as file, TextIOWrapper(file, detect_encoding(file.peek(4)), "replace") as text:
        yield from text


def delimiter_of(text: Iterable[str]) -> str:
    lines = list(islice(filter(str.strip, text), SAMPLED_ROWS))
    if any("\0" in line for line in lines):
        raise InputError("it is not text. Save the matrix as .npy, .npz or CSV in UTF-8.")
    if lines and (stated := re.fullmatch(r'"?sep=([;,|\t])"?\s*', lines[0])):
        return stated[1]
    # Titles may hold any sign, so the later lines decide.
    bare = [re.sub(r'"[^"]*"', "0", line).strip("\n ") for line in lines if not line.startswith("#")]
    bare = [line for line in bare if re.search(r"\d", line)]
    bare = bare[len(bare) // 2 :]
    for sign in ";\t|,":
        if 2 * sum(sign in line for line in bare) > len(bare):
            is_decimal = sign == "," and all(
                " " in line and re.fullmatch(r"\S*\d,\d\S*( +[^\s,]*\d,\d\S*)+", line) for line in bare
            )
            return " " if is_decimal else sign
    return " " if any(" " in line for line in bare) else ","


def _rows(path: Path, delimiter: str) -> Iterator[_Row]:
    lines = (line.strip() + "\n" for line in lines_of(path)) if delimiter == " " else lines_of(path)
    number = 0
    try:
        for number, cells in enumerate(csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 1):
            start = f"{cells[0]} " if cells and delimiter == " " else "".join(cells[:1])
            if any(map(str.strip, cells)) and not start.startswith(("# ", "sep=")):
                yield _Row(number, cells)
    except csv.Error:
        raise InputError(f"row {number + 1} opens a quotation that does not close.") from None


def _is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell.strip()))


def _is_text(cell: str) -> bool:
    return bool(cell.strip()) and not _is_number(cell) and cell.strip().lower() not in _MISSING


def _is_flag(cells: Sequence[str]) -> bool:
    return {cell.strip().lower() for cell in cells} - {"", *_MISSING} <= _TRUTHS.keys() and any(
        map(_is_text, cells)
    )


def _is_whole(cell: str) -> bool:
    return bool(re.fullmatch(r"\s*[-+]?\d+\s*", cell))


def _stands_apart(columns: list[list[str]]) -> bool:
    """Whether the first cells are numbers of another kind than those below, as wavelengths above spectra."""
    pairs = [(cells, Column(0, cells=cells).numbers) for cells in columns[:SAMPLED_ROWS]]
    pairs = [(cells, values) for cells, values in pairs if len(values) == len(cells) > 3]
    if len(pairs) < 2 or len({values[0] for _, values in pairs}) < len(pairs):
        return False
    odd = sum(
        (_is_whole(cells[0]) and not any(map(_is_whole, cells[1:])))
        or len(cells[0]) + 6 < median(map(len, cells[1:]))
        or 0 < 10 * (max(rest) - min(rest)) < abs(top - rest[0])
        for cells, (top, *rest) in pairs
    )
    with np.errstate(all="ignore"):
        steps = np.diff([*zip(*(values for _, values in pairs), strict=False)])
        is_even = np.ptp(steps, axis=1) < 0.05 * np.abs(steps[:, 0])
    return 2 * odd >= max(len(pairs), 4) or bool(
        len(pairs) > 3 and is_even[0] and 10 * is_even[1:].mean() < 1
    )


def _is_numbered_header(first: _Row, others: list[_Row], layout: Layout) -> bool:
    """Whether a first row with numbers names the columns, as pandas' 0, 1, 2 does."""
    cells = [cell.strip() for cell in first.cells]
    # From the right, because the header may be one cell short.
    below = [[row.cells[k] for row in others if len(row.cells) >= -k] for k in range(-len(cells), 0)]
    named = [
        cell
        for cell, column in zip(cells, below, strict=True)
        if (_is_text(cell) or cell == "#") and column and all(map(_is_number, column))
    ]
    numbers = [cell for cell in cells if _is_number(cell)]
    if layout.main_header and numbers == [*filter(_is_number, layout.main_names)]:
        return True
    # A y above other letters may be a yes.
    is_told = any(
        is_telling(cell) and cell not in column and (len(cell) > 1 or cell in named)
        for cell, column in zip(cells, below, strict=True)
    )
    if (is_told and others) or (named and len(numbers) > 1 and counts(numbers)):
        return True
    is_labelled = (not cells[0] or is_index_name(cells[0])) and len(cells) > 1
    if is_labelled and counts(numbers) and others:
        labels = [row.cells[0] for row in others]
        if cells[0] or counts(labels) or all(map(_is_text, labels)) or counts(numbers, (0,)):
            return True
    rest = [
        cell
        for name, column in zip(cells, below, strict=True)
        if _is_number(name)
        for cell in column
        if cell.strip()
    ]
    has_points = bool(rest) and not any(map(_is_whole, rest))
    if has_points and counts(numbers, (0,)):
        return True
    is_distinct = all(map(str.isdecimal, numbers)) and len(set(numbers)) == len(numbers)
    if (
        len(numbers) >= 3 and others and (counts(numbers, (0,)) or (is_distinct and has_points))
    ) or _stands_apart(
        [
            [name, *filter(_is_number, column)]
            for name, column in zip(cells, below, strict=True)
            if _is_number(name)
        ]
    ):
        if layout.main_header is not None:
            return layout.main_header
        raise first.error(0, "may begin a header or the data. Say header=yes or header=no.")
    return False


def _split(rows: list[_Row], layout: Layout) -> tuple[list[_Row], list[_Row]]:
    """The titles and the header, and then the data."""
    width = max(sum(map(bool, map(str.strip, row.cells))) for row in rows)
    start, header = 0, layout.header
    for row in rows:
        filled = [cell for cell in row.cells if cell.strip()]
        is_title = _is_text(filled[0]) and 2 * len(filled) <= width and len(filled) < 3
        # Below a full header, a row with a number is data, however many of its cells are empty.
        if start and sum(map(_is_text, rows[start - 1].cells)) >= width and any(map(_is_number, filled)):
            break
        is_named = any(map(_is_text, filled)) and not any(map(_is_number, filled))
        if not (is_named or (is_title and (len(filled) == 1 or width > 4))) or (
            header is False and len(filled) == width
        ):
            break
        start += 1
    # In one column, a spoilt first number would pass for the header, and the header for a title.
    if width == 1 and start > 1 and re.search(r"\d[.,．]\d|^\s*#[A-Z]", "".join(rows[start - 1].cells)):
        start -= 1
    has_names = start > 0 and 2 * sum(map(_is_text, rows[start - 1].cells)) > width - (width > 2)
    if start < len(rows) and not has_names and header is not False:
        start += bool(header or _is_numbered_header(rows[start], rows[start + 1 :], layout))
    return rows[:start], rows[start:]


def _commented_header(path: Path, delimiter: str, row: _Row) -> list[_Row]:
    """The header as np.savetxt writes it: a comment above the first row, with a name for each cell."""
    above = [line.strip() for line in islice(lines_of(path), row.number - 1) if line.startswith("# ")]
    found = (
        [*csv.reader([line[2:][: 10**5].strip()], delimiter=sign, skipinitialspace=True)]
        for line in above[-1:]
        for sign in (delimiter, ",", " ")
    )
    return [_Row(0, cells) for rows in found for cells in rows if len(cells) == len(row.cells)][:1]


def _columns(above: list[_Row], data: list[_Row], first: int, end: int) -> list[Column]:
    """A header may have several rows, such as one of units."""
    heads = []
    for row in above:
        cells = [cell.strip() for cell in row.cells]
        cells[0] = cells[0].removeprefix("#") or cells[0]
        # R gives its row names no cell.
        if len(cells) == end - 1 and not first and all(cells) and row is above[-1]:
            labels = [other.cells[0] for other in data]
            if len(cells) > 1 or len(data) < 2 or counts(labels) or all(map(_is_text, labels)):
                cells.insert(0, "row names")
        if len(cells) >= end and 2 * sum(map(bool, cells)) >= end - first:
            heads.append(cells)
    columns = []
    for k in range(first, end):
        names = [cells[k] for cells in heads]
        name = next(filter(is_telling, names), next(filter(None, names[::-1]), "")) if names else None
        cells = [row.cells[k].strip() if k < len(row.cells) else "" for row in data]
        is_text = any(map(_is_text, cells)) and not any(map(_is_number, cells)) and not _is_flag(cells)
        columns.append(Column(k + 1, name, cells, is_text))
    return columns


def _has_decimal_commas(data: list[_Row], columns: list[int], delimiter: str) -> bool:
    cells = [(row, k, row.cells[k].strip()) for row in data for k in columns if k < len(row.cells)]
    commas = [(row, k, cell) for row, k, cell in cells if "," in cell and _is_number(cell)]
    if not commas:
        return delimiter == ";" and not any("." in cell for *_, cell in cells)
    if delimiter != ";" and all(re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", cell) for *_, cell in commas):
        row, k, cell = commas[0]
        raise row.error(
            k,
            f"is {cell!r}, where the comma may mark decimals or thousands. Say decimal=comma, or save it "
            "without thousands marks.",
        )
    return len(commas) >= sum("." in cell for *_, cell in cells)


def _fault(row: _Row, columns: list[int], end: int, decimal_comma: bool) -> InputError:
    wanted = set(columns)
    for k, cell in enumerate(map(str.strip, row.cells + [""] * (end - len(row.cells)))):
        if k >= end and cell:
            return row.error(k, f"is beyond the {end} columns of the other rows.")
        if k not in wanted:
            continue
        if not cell:
            offer = " If the row is a header, say header=yes." * (row.number == 1)
            return row.error(k, f"is empty. Fill it, or remove the row.{offer}")
        if _is_number(cell) and ("." if decimal_comma else ",") in cell:
            mark = "comma" if decimal_comma else "point"
            return row.error(
                k,
                f"is {cell!r}, but the decimal mark elsewhere is a {mark}. Use one mark, and none for "
                "thousands.",
            )
        plain = cell.replace(",", ".").replace("−", "-")
        if not _is_number(cell) or plain.count(".") > 1 or not np.isfinite(float(plain)):
            offer = " If the column is no feature, leave it out with drop=, or list the features with keep=."
            return row.error(k, f"is {cell[:40]!r}, which is not a finite number.{offer * _is_text(cell)}")
    return row.error(columns[0], "begins a row that cannot be read as numbers.")


def _numbers(row: _Row, columns: list[int], end: int, decimal_comma: bool) -> NDArray[np.float64]:
    is_full = len(row.cells) > columns[-1] and not any(map(str.strip, row.cells[end:]))
    joined = "\0".join(map(row.cells.__getitem__, columns)) if is_full else ""
    if is_full and "_" not in joined and not (decimal_comma and "." in joined):
        try:
            plain = (joined.replace(",", ".") if decimal_comma else joined).replace("−", "-")
            if np.isfinite(values := np.array(plain.split("\0"), dtype=float)).all():
                return values
        except ValueError:
            pass
    raise _fault(row, columns, end, decimal_comma)


def read_delimited(path: Path, layout: Layout, chooser: Chooser) -> Design:
    delimiter = delimiter_of(lines_of(path))
    sample = list(islice(_rows(path, delimiter), SAMPLED_ROWS))
    above, data = _split(sample, layout) if sample else ([], [])
    if not data:
        raise InputError("it has no row of numbers.")
    header = above[-1] if above else None
    if delimiter == "," and all(re.fullmatch(r"-?\d+,\d+", ",".join(row.cells).strip()) for row in data):
        if layout.decimal_comma:
            delimiter, data = ";", [row._replace(cells=[",".join(row.cells)]) for row in data]
        elif layout.decimal_comma is None and (
            (header and len(header.cells) == 1) or any(re.match(r"0\d", row.cells[1]) for row in data)
        ):
            raise data[0].error(
                0, "may be a whole number, or end at a decimal comma. Say decimal=comma or decimal=point."
            )
    filled = [[k for k, cell in enumerate(row.cells) if cell.strip()] for row in data]
    ends = [row[-1] + 1 for row in filled]
    # A longer row is the odd one if it has more cells than most. A named column counts even if it is empty.
    first, end = (
        min(row[0] for row in filled),
        min(max(ends), sorted(len(row.cells) for row in data)[(len(data) - 1) // 2]),
    )
    end = max(end, sorted(ends)[len(ends) // 2])
    if header and len(header.cells) == len(data[0].cells) and all(map(_is_text, header.cells[1:])):
        first, end = (0 if header.cells[0].strip() and len(header.cells) > 1 else first), len(header.cells)
    if not above and layout.header is not False:
        above = _commented_header(path, delimiter, data[0])
    found = _columns(above, data, first, end)
    choice = chooser(found)
    columns = sorted(column.number - 1 for column in choice.features)
    places = np.argsort([column.number for column in choice.features])
    flags = [column.number - 1 for column in choice.features if _is_flag(column.cells)]
    comma = (
        _has_decimal_commas(data, columns, delimiter)
        if layout.decimal_comma is None
        else layout.decimal_comma
    )
    values, count = np.empty((sum(1 for _ in lines_of(path)), len(columns))), 0
    labels = []
    for row in _rows(path, delimiter):
        if row.number >= data[0].number:
            if len(row.cells) < len(data[0].cells) and len(row.cells) < end and columns[-1] < len(row.cells):
                raise row.error(len(row.cells), "is missing, so the row's cells may be out of place.")
            for k in (k for k in flags if k < len(row.cells)):
                row.cells[k] = _TRUTHS.get(row.cells[k].strip().lower(), row.cells[k])
            values[count, places], count = _numbers(row, columns, end, comma), count + 1
            if choice.indexes and count <= MOST_LABELS:
                labels += [cell.strip() for cell in row.cells[choice.indexes[-1].number - 1 :][:1]]
    told = f"Read as text separated by {_DELIMITERS[delimiter]}" + ", with decimal commas" * comma
    notes = (f"{told}, from row {data[0].number}.", *choice.notes)
    return Design(values[:count], notes, found, choice.features, labels if len(labels) == count else ())
