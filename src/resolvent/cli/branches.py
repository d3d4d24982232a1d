"""resolvent eval --roots, and --transitions"""

from argparse import Namespace
from typing import Any

from resolvent.cli.console import assignments, deliver, note
from resolvent.cli.reading import show_reading
from resolvent.derive.language.errors import InputError
from resolvent.evaluation.branches.listing import roots
from resolvent.evaluation.branches.locating import transitions
from resolvent.evaluation.branches.results import Roots, Transitions
from resolvent.reports.tables import table_file, table_target
from resolvent.reports.targets import check
from resolvent.studies.catalogue import refuse_misnamed


def _document(found: Roots | Transitions) -> dict[str, Any]:
    if isinstance(found, Transitions):
        return {"transitions": [x.as_json() for x in found], "swept": found.swept, "followed": found.followed}
    return {"roots": [root.as_json() for root in found], "complete": found.complete}


def run(arguments: Namespace) -> int:
    option = "--roots" if arguments.roots else "--transitions"
    if arguments.roots and arguments.transitions:
        raise InputError("--roots is for one point and --transitions for a sweep. Choose one of them.")
    for other in ("points", "limit", "assume"):
        if getattr(arguments, other):
            raise InputError(f"{option} does not go with --{other}. Give the values as name=value.")
    target = None if arguments.table is None else table_target(arguments.table, arguments.force)
    if target:
        check([target], [arguments.source])
    refuse_misnamed(arguments.source)
    given, search = assignments(arguments.values), roots if arguments.roots else transitions
    found = search(arguments.source, given, digits=arguments.digits, timeout=arguments.timeout)
    show_reading(arguments.source, {}, given)
    fixed = {name: [value] * len(found) for name, value in found.parameters.items()}
    files = table_file(target, fixed, found.table()) if target else {}
    document = {**_document(found), "parameters": found.parameters, "notes": found.notes}
    is_saved = deliver(files, document if arguments.json else lambda: print(found))
    for message in found.notes:
        note(message)
    return 0 if is_saved else 2
