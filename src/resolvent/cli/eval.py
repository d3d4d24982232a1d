"""resolvent eval"""

from argparse import Namespace
from decimal import Decimal
from importlib import import_module
from pathlib import Path
from typing import Any

from resolvent.cli.console import assignments, deliver, note
from resolvent.evaluation.precompiled import shortcut
from resolvent.evaluation.results import Values
from resolvent.reports.tables import table_file, table_target
from resolvent.reports.targets import check


def _document(values: Values) -> dict[str, Any]:
    def shaped(columns: Any) -> dict[str, Any]:
        return {name: column if values.swept else column[0] for name, column in columns.items()}

    parameters, outputs = values.table(every_parameter=True)
    document = {"outputs": shaped(outputs), "parameters": shaped(parameters), "notes": values.notes}
    if values.digits:
        document |= {"certified": values.certified, "bounds": shaped(values.bounds)}
        document["signed"] = {name: name not in values.unsigned for name in values}
    return document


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
        source, given, points=points, digits=digits, limit=limit, assume=assume, timeout=arguments.timeout
    )
    show_reading(source, assume, [*given, *limit, *values.swept])
    return values


def run(arguments: Namespace) -> int:
    if arguments.roots or arguments.transitions:
        status: int = import_module("resolvent.cli.branches").run(arguments)
        return status
    target = None if arguments.table is None else table_target(arguments.table, arguments.force)
    if target:
        check([target], [arguments.source, arguments.points])
    values = _values(arguments)
    files = table_file(target, *values.table(every_parameter=not values.swept)) if target else {}
    is_saved = deliver(
        files, _document(values) if arguments.json else lambda: print(values, *_remarks(values), sep="\n")
    )
    for message in values.notes:
        note(message)
    return 0 if is_saved else 2
