"""What the commands share: reading name=value words, and writing to the terminal."""

import json
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import zip_longest

from resolvent.derive.language.errors import InputError
from resolvent.reports.targets import Target, write


def assignments(words: Sequence[str]) -> dict[str, str]:
    values: dict[str, str] = {}
    for word in words:
        name, sign, value = (part.strip() for part in word.partition("="))
        if not (name and sign and value):
            raise InputError(
                f"{word.strip()[:60]!r} is not of the form name=value. Quote an expression that has spaces."
            )
        if name in values:
            raise InputError(f"{name} is given twice. For several values write a list, such as {name}=1,2.")
        values[name] = value
    return values


def print_json(document: object) -> None:
    print(json.dumps(document, indent=1))


def note(message: str) -> None:
    print(message, file=sys.stderr)


def deliver(files: Mapping[Target, bytes], result: Mapping[str, object] | Callable[[], None]) -> bool:
    """Write the files, then print the result, which is a JSON object or prints itself.

    A closed pipe then costs no file, and a failed write no result. Returns whether the files were written.
    """
    failure = {}
    try:
        write(files)
    except InputError as error:
        failure = {"error": str(error)}
    if callable(result):
        result()
    else:
        print_json({**result, **failure})
    if files:
        note(failure.get("error") or f"Wrote {' and '.join(str(target.path) for target in files)}.")
    return not failure


@contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """A function that says what is being done: one changing line on a terminal, plain lines elsewhere.

    An empty message takes the line away, so that a result can be printed.
    """
    if not sys.stderr.isatty():
        yield lambda message: note(f"... {message}") if message else None
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status("") as status:

        def show(message: str) -> None:
            status.update(Text(message))
            (status.start if message else status.stop)()

        yield show


def print_table(
    header: Sequence[str], rows: Sequence[Sequence[str]], shares: Sequence[int] = (), goes_on: bool = False
) -> None:
    """Cells wrap and are never cut. They are text, not Rich markup.

    If the columns have fixed `shares` of the width, a table that `goes_on` lines up under the one before.
    """
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    colours = dict.fromkeys(("pass", "proved", "confirmed"), "green")
    colours |= dict.fromkeys(("FAIL", "refuted"), "bold red")
    table = Table(box=box.SIMPLE_HEAD, leading=1, pad_edge=False, expand=bool(shares))
    table.show_header, table.show_edge = not goes_on, not shares
    for title, share in zip_longest(header, shares):
        table.add_column(title, overflow="fold", ratio=share)
    for row in rows:
        table.add_row(*(Text(cell, colours.get(cell, "")) for cell in row))
    Console(width=None if sys.stdout.isatty() else 130).print(table)
