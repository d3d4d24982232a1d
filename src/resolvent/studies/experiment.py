"""What an experiment is, how it runs, and what it returns."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from os import PathLike
from pathlib import Path
from textwrap import fill
from typing import TYPE_CHECKING, Any

import numpy as np

from resolvent.derive.language.errors import InputError
from resolvent.numerics.executor import Call, as_completed
from resolvent.reports.figures import figure_files, figure_targets, new_figure
from resolvent.reports.markup import table
from resolvent.reports.tables import float_text, text_table
from resolvent.reports.targets import check, write
from resolvent.studies.journal import Journal, key
from resolvent.studies.settings import Setting, Settings

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Row = Mapping[str, Any]


@dataclass
class Run:
    seed: int
    progress: Callable[[str], None]
    journal: Journal
    # Sentences for the user: the choices made, and what to be wary of.
    notes: list[str] = field(default_factory=list)

    def map(
        self, task: Callable[..., Any], cases: Sequence[Call], parts: Sequence[Call], what: str, kind: str
    ) -> list[list[Any]]:
        """For each case, `task(**case, **part, seed=seed)` for each part, as JSON would give it back.

        The pieces run on the executor. `what` names them to the user, and `kind` to the journal.
        """
        calls = [{**case, **part, "seed": self.seed} for case in cases for part in parts]
        keys = [key(kind, call) for call in calls]
        missing = [index for index, name in enumerate(keys) if name not in self.journal.finished]
        had = len(calls) - len(missing)
        self.progress(f"{what}: {had} of {len(calls)}" + ", kept from an earlier run" * bool(had))
        for count, (index, result) in enumerate(as_completed(task, [calls[i] for i in missing]), had + 1):
            self.journal.record(keys[missing[index]], result)
            self.progress(f"{what}: {count} of {len(calls)}")
        found = (self.journal.finished[name] for name in keys)
        return [[next(found) for _ in parts] for _ in cases]


def cell(value: Any) -> str:
    """A value as text that reads back the same. None is an empty cell."""
    if isinstance(value, tuple | list):
        return ",".join(map(cell, value))
    return "" if value is None else float_text(value) if isinstance(value, float) else str(value)


def _short(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else cell(value)


@dataclass(frozen=True, eq=False, repr=False)
class Results(Mapping[str, Any]):
    """A table. Each column is an array with one entry a row, in which a missing number is NaN."""

    name: str
    settings: Settings
    seed: int
    rows: Sequence[Row]
    notes: tuple[str, ...] = ()
    _draw: Callable[["Figure", "Results"], None] | None = None
    # Single numbers that go with the table.
    facts: Mapping[str, float] = field(default_factory=dict)
    # What tells the matrix of `data` from others.
    source: object = None

    def __getitem__(self, name: str) -> Any:
        if name not in list(self):
            raise KeyError(name)
        values = [row.get(name) for row in self.rows]
        if all(value is None or isinstance(value, int | float) for value in values):
            return np.array([np.nan if value is None else value for value in values])
        return np.array([cell(value) for value in values])

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys(name for row in self.rows for name in row))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def text(self) -> dict[str, list[str]]:
        return {name: [cell(row.get(name)) for row in self.rows] for name in self}

    def _short(self) -> dict[str, list[str]]:
        return {name: [_short(row.get(name)) for row in self.rows] for name in self}

    def __repr__(self) -> str:
        facts = "\n".join(f"{name:<30}{_short(value)}" for name, value in self.facts.items())
        notes = "\n".join(fill(note, 110, subsequent_indent="  ") for note in self.notes)
        return "\n\n".join(filter(None, [facts, text_table({}, self._short()), notes]))

    def _repr_html_(self) -> str:
        rows = list(zip(*self._short().values(), strict=True))
        facts = table(["", "value"], [(n, _short(v)) for n, v in self.facts.items()]) if self.facts else ""
        return facts + table(list(self), rows) + "".join(f"<p>{escape(note)}</p>" for note in self.notes)

    def plot(self, path: str | PathLike[str], *, force: bool = False) -> list[Path]:
        """Write the figure as .png, .svg or .pdf, and the table beside it as .csv."""
        if self._draw is None:
            raise InputError(f"{self.name} has no figure. Use: resolvent simulate {self.name}")
        targets = figure_targets(Path(path), self.source or self.name, force)
        check(targets, [self.source, *self.settings.values()])
        with new_figure() as figure:
            self._draw(figure, self)
            return write(figure_files(targets, figure, self.text()))


@dataclass(frozen=True)
class Experiment:
    summary: str
    settings: Mapping[str, Setting]
    rows: Callable[[Settings, Run], Sequence[Row]]
    draw: Callable[["Figure", Results], None] | None = None
