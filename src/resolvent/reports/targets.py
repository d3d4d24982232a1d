"""The one rule for every file that is written.

Only a file that Resolvent wrote, and that nobody has changed since, is replaced. If the command does not
name the file, it must also have come from the same command and source.
"""

import contextlib
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from resolvent.derive.language.errors import InputError
from resolvent.reports import receipts
from resolvent.reports.storage import check_place, locked, writing

OFFER = "Move it, choose another place, or replace it with --force (force=True in Python)."


@dataclass(frozen=True)
class Target:
    """A file to be written. `fingerprints` go on its receipt, and tell its source from others."""

    path: Path
    force: bool = False
    fingerprints: receipts.Fingerprints = ()
    is_named: bool = True

    def objection(self) -> str:
        """Why the file that is there must stay, if it must."""
        check_place(self.path)
        if self.force:
            return ""
        with writing(self.path) as real:
            if stranger := receipts.in_the_way(self.path):
                return f"{self.path.with_name(stranger.name)} is not a receipt of Resolvent's"
            if not real.exists():
                return ""
            fingerprints = receipts.recorded(self.path)
        if fingerprints is None:
            return f"{self.path} has been changed, or has no receipt to show that Resolvent wrote it"
        if not self.is_named and not set(fingerprints) & set(self.fingerprints):
            return f"{self.path} is in the way, and came from another command or source"
        return ""

    def text(self, text: str) -> str:
        """The text as the file will hold it."""
        return receipts.stamped(self.path, text.encode(), self.fingerprints).decode()


def identified(source: object) -> object:
    """The source of a model, as a Path if it is a file."""
    return Path(source) if isinstance(source, str) and source.lower().endswith(".toml") else source


def unnamed(path: Path, source: object, force: bool = False) -> Target:
    """A file whose name Resolvent chose. Each command chooses names of another kind."""
    with writing(path):
        return Target(path, force, receipts.fingerprints(source, path), is_named=False)


def is_same_file(one: str | os.PathLike[str], other: str | os.PathLike[str]) -> bool:
    with contextlib.suppress(OSError, ValueError):
        return os.path.realpath(one) == os.path.realpath(other) or os.path.samefile(one, other)
    return False


def check(targets: Iterable[Target], inputs: Iterable[object] = ()) -> None:
    """Refuse now what cannot be written when the work is done. Only some inputs need be files."""
    targets, paths = list(targets), [i for i in inputs if isinstance(i, str | os.PathLike)]
    for index, target in enumerate(targets):
        if any(is_same_file(target.path, path) for path in paths):
            raise InputError(f"{target.path} is an input, and would be written over. Choose another name.")
        for other in targets[:index]:
            if is_same_file(target.path, other.path):
                raise InputError(f"{other.path} and {target.path} are one file. Choose another name.")
    for target in filter(Target.objection, targets):
        # Another run may have written between the reading of the file and of its receipt.
        with locked(target.path):
            if objection := target.objection():
                raise InputError(f"{objection}, so it was left alone. {OFFER}")


def _store(target: Target, content: bytes) -> Path:
    with writing(target.path):
        receipts.store(target.path, content, target.fingerprints)
    return target.path


def _store_aside(target: Target, content: bytes) -> Path:
    names = (target.path.with_stem(f"{target.path.stem}_{number}") for number in count(1))
    with locked(target.path.with_stem("_")):
        return _store(Target(next(name for name in names if not os.path.lexists(name))), content)


def write(contents: Mapping[Target, bytes]) -> list[Path]:
    """Write files that `check` has passed. If one has changed since, all of them get other names."""
    with locked(*(target.path for target in contents)):
        objection = next(filter(None, map(Target.objection, contents)), "")
        if not objection:
            return [_store(*pair) for pair in contents.items()]
    aside = " and ".join(str(_store_aside(*pair)) for pair in contents.items())
    raise InputError(
        f"{objection}. That happened during the run, so it was left alone. Wrote {aside} instead."
    )
