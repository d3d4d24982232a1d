"""Finished pieces of a long run, kept on disk so that the same command can resume."""

import contextlib
import hashlib
import json
import re
from codecs import BOM_UTF8
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from resolvent.derive.language.errors import InputError
from resolvent.numerics.executor import Call
from resolvent.reports.storage import check_place, locked, replace, writing
from resolvent.reports.targets import OFFER

_HEADER = b'"Finished pieces of a run of Resolvent. The same command resumes from them."'
_OWNER = re.compile(rb'\["([0-9a-f]{16}):')


def key(kind: str, call: Call) -> str:
    """The name under which a piece is stored. It depends on neither the release nor where the code lives.

    `kind` is two words with a dot between them. Change it only when the task comes to give other results.
    Arguments must print in full, so they are numbers, text, tuples and activations, never arrays.
    """
    family, task = kind.split(".")
    # The fixed text is part of version 1 of the format.
    described = "0.1.0", f"resolvent.experiments.{family}", task, sorted(call.items())
    return hashlib.sha256(repr(described).encode()).hexdigest()


def run_name(experiment: str, settings: Mapping[str, Any], seed: int) -> str:
    return hashlib.sha256(repr((experiment, sorted(settings.items()), seed)).encode()).hexdigest()[:16]


def _is_journal(path: Path) -> bool:
    """True also of a file that is missing, or was cut short in its first line."""
    if not path.exists():
        return True
    with path.open("rb") as file:
        return _HEADER.startswith(file.read(len(_HEADER)).removeprefix(BOM_UTF8))


class Journal:
    """One line of JSON for each piece, under the name of its run. With no path, nothing is kept.

    Runs may share the file, one after another or at once, and use one another's pieces.
    """

    def __init__(self, path: Path | None, run: str = "", force: bool = False) -> None:
        self.path, self.run = path, run
        self.finished: dict[str, Any] = {}
        if path is None:
            return
        check_place(path)
        with writing(path) as real:
            if not _is_journal(real):
                if not force:
                    raise InputError(f"{path} is not a journal of Resolvent's, so it was left alone. {OFFER}")
                replace(real, b"")
            lines = real.read_bytes().splitlines()[1:] if real.exists() else []
        for line in lines:
            # The last line may have been cut short.
            with contextlib.suppress(ValueError, TypeError):
                name, result = json.loads(line)
                self.finished[str(name).rpartition(":")[2]] = result

    def record(self, name: str, result: Any) -> None:
        """The result is kept as JSON gives it back, so that a resumed run sees the same."""
        line = json.dumps([f"{self.run}:{name}", result], default=lambda value: value.tolist())
        self.finished[name] = json.loads(line)[1]
        if self.path:
            with locked(self.path), writing(self.path) as real:
                if _is_journal(real):
                    with real.open("ab") as file:
                        file.write((_HEADER + b"\n")[file.tell() :] + f"\n{line}".encode())


def close(path: Path, run: str) -> bool:
    """Take out the pieces of a run whose results are safe. Returns whether that left no file."""
    if not path.exists():
        return True
    with locked(path), writing(path) as real:
        if not (real.exists() and _is_journal(real)):
            return not real.exists()
        lines, own, heir, kept = real.read_bytes().splitlines(), run.encode(), b"", []
        for line in reversed(lines):
            owner = found[1] if (found := _OWNER.match(line)) else b""
            if owner != own:
                heir = heir or owner
                kept.append(line)
            elif heir:
                # A run that came later may have counted on this piece.
                kept.append(line.replace(own, heir, 1))
        if not any(line.strip() for line in kept[:-1]):
            real.unlink()
        elif kept[::-1] != lines:
            replace(real, b"\n".join(reversed(kept)))
        return not real.exists()
