"""resolvent eval"""

from argparse import Namespace
from collections.abc import Sequence
from decimal import Decimal
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from resolvent.cli.console import assignments, deliver, note
from resolvent.derive.language.errors import InputError, PrecisionError
from resolvent.evaluation.precompiled import shortcut
from resolvent.evaluation.results import Values
from resolvent.reports.tables import table_file, table_target, with_gaps
from resolvent.reports.targets import check

# Failed points are named up to this many for each status.
NAMED = 3


def _failures(values: Values) -> str:
    """For each status, how many points have it, and the messages of the first few."""
    failures, status = values.failures, values.status
    lines = [f"{len(failures):,} of the {len(status):,} points failed."]
    for name in dict.fromkeys(status[status != "ok"].tolist()):
        points = np.flatnonzero(status == name).tolist()
        if len(points) <= NAMED:
            lines += [f"{values.place(i)} ({name}): {failures[i]}" for i in points]
        else:
            first, last = points[0], points[-1]
            lines.append(f"{values.place(first)} ({name}): {failures[first]}")
            lines.append(f"{len(points) - 1:,} more are {name}, the last at {values.place(last)}.")
    return "\n".join(lines)


def _document(values: Values) -> dict[str, Any]:
    def shaped(columns: Any) -> dict[str, Any]:
        return {name: column if values.swept else column[0] for name, column in columns.items()}

    parameters, outputs = values.table(every_parameter=True)
    status = values.statuses()
    cells = with_gaps(outputs, None) if status else outputs
    document = {"outputs": shaped(cells), "parameters": shaped(parameters), "notes": values.notes}
    if status:
        document |= {"status": status, "error": _failures(values)}
    if values.digits:
        document |= {"certified": values.certified, "bounds": shaped(values.bounds)}
        document["signed"] = {name: name not in values.unsigned for name in values}
    return document | values.in_json()


def _remarks(values: Values) -> list[str]:
    remarks = []
    for name, bounds in values.bounds.items():
        largest = max(filter(None, bounds), key=Decimal)
        remarks.append(f"Where {name} is printed as 0 it cannot be told from zero: |{name}| < {largest}.")
    estimated = [name for name, certified in values.certified.items() if not certified]
    if estimated:
        remarks.append(f"The digits of {', '.join(estimated)} are estimated, not proved.")
    elif values.digits:
        remarks.append("All digits are certified by ball arithmetic.")
    for cause in dict.fromkeys(values.unsigned.values()):
        names = ", ".join(name for name, why in values.unsigned.items() if why == cause)
        remarks.append(f"No second route signs {names}: {cause}.")
    return remarks


def _values(arguments: Namespace) -> Values:
    source, digits = arguments.source, arguments.digits
    given, assume, limit = map(assignments, (arguments.values, arguments.assume, arguments.limit))
    points = None if arguments.points is None else Path(arguments.points)
    if digits is None and not (limit or assume or points) and (values := shortcut(source, given)):
        return values
    from resolvent.cli.reading import show_reading
    from resolvent.evaluation.values import evaluate
    from resolvent.studies.catalogue import refuse_misnamed

    refuse_misnamed(source)
    values = evaluate(
        source,
        given,
        points=points,
        digits=digits,
        limit=limit,
        assume=assume,
        timeout=arguments.timeout,
        on_error="nan",
        check=not arguments.no_check,
        seed=arguments.seed or None,
    )
    if values.failures and not values.swept:
        raise (PrecisionError if values.status[0] == "inaccurate" else InputError)(values.failures[0])
    show_reading(source, assume, [*given, *limit, *values.swept])
    return values


def _data_files(words: Sequence[str]) -> list[Path]:
    values = [value for value in assignments(words).values() if value.startswith("@")]
    if not values:  # The reader loads SymPy.
        return []
    from resolvent.reading.vectors import path_of

    return [found[0] for found in map(path_of, values) if found]


def run(arguments: Namespace) -> int:
    if arguments.roots or arguments.transitions:
        status: int = import_module("resolvent.cli.branches").run(arguments)
        return status
    target = None if arguments.table is None else table_target(arguments.table, arguments.force)
    if target:
        check([target], [arguments.source, arguments.points, *_data_files(arguments.values)])
    values = _values(arguments)
    is_point = not values.swept
    files = table_file(target, *values.table(every_parameter=is_point), values.statuses()) if target else {}
    is_saved = deliver(
        files, _document(values) if arguments.json else lambda: print(values, *_remarks(values), sep="\n")
    )
    for message in values.notes:
        note(message)
    if values.failures:
        note(_failures(values))
    causes = set(values.status.tolist()) - {"ok"}
    return 2 if causes - {"inaccurate"} or not is_saved else 1 if causes else 0
