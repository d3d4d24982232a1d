"""A sweep as text, CSV or JSON. Numbers arrive as decimal strings, and keep every digit."""

import csv
import io
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, SupportsComplex, SupportsFloat

from tabulate import tabulate

from resolvent.derive.language.errors import InputError
from resolvent.reports.targets import Target

Columns = Mapping[str, Sequence[str]]


def float_text(value: SupportsFloat | SupportsComplex) -> str:
    """The shortest text that reads back as the same float; a+bj for a complex number."""
    if not isinstance(value, complex):
        return repr(complex(value).real)
    imaginary = repr(float(value.imag))
    return f"{float(value.real)!r}{'' if imaginary.startswith('-') else '+'}{imaginary}j"


def text_table(parameters: Columns, outputs: Columns) -> str:
    """A header and one line a point, in aligned columns. No cell is cut, wrapped or reformatted."""
    # A column goes in as one cell of many lines, which is three times as fast for a long sweep.
    columns = [
        "\n".join(cell if cell.isprintable() else repr(cell) for cell in (name, *column))
        for name, column in {**parameters, **outputs}.items()
    ]
    return tabulate([columns], tablefmt="plain", disable_numparse=True)


def with_status(parameters: Columns, outputs: Columns, status: Sequence[str] | None) -> Columns:
    """The outputs, and then the statuses if there are any, under a name that no other column has."""
    name = "status"
    while name in parameters or name in outputs:
        name += "_"
    return outputs if status is None else {**outputs, name: status}


def with_gaps(outputs: Columns, gap: str | None) -> dict[str, list[Any]]:
    """The columns with `gap` in each cell that has no value."""
    return {name: [gap if x.startswith("nan") else x for x in column] for name, column in outputs.items()}


def table_target(name: str | Path, force: bool = False) -> Target:
    if Path(name).suffix.lower() not in (".csv", ".json"):
        raise InputError(f"cannot tell the format of the table {str(name)!r}. End its name in .csv or .json.")
    return Target(Path(name), force)


def _inert(cell: str) -> str:
    """Text that a spreadsheet would run as a formula gains an apostrophe."""
    if not cell.startswith(tuple("=+-@\t\r")):
        return cell
    try:
        complex(cell)
    except ValueError:
        return f"'{cell}"
    return cell


def table_file(
    target: Target, parameters: Columns, outputs: Columns, status: Sequence[str] | None = None
) -> dict[Target, bytes]:
    """CSV or JSON, by the suffix. `status` is given if some point failed."""
    is_json = target.path.suffix.lower() == ".json"
    outputs = outputs if status is None else with_gaps(outputs, None if is_json else "")
    if is_json:
        table: dict[str, object] = {"generator": "resolvent", "parameters": dict(parameters)}
        table |= {"outputs": dict(outputs)} | ({} if status is None else {"status": status})
        return {target: f"{json.dumps(table, indent=2, ensure_ascii=False)}\n".encode()}
    buffer, columns = io.StringIO(), {**parameters, **with_status(parameters, outputs, status)}
    rows = [list(columns), *zip(*columns.values(), strict=True)]
    csv.writer(buffer, lineterminator="\n").writerows(map(_inert, row) for row in rows)
    return {target: buffer.getvalue().encode()}
