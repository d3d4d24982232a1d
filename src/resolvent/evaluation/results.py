"""What `evaluate` returns."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from resolvent.derive.runtime.blocks import _STATUS
from resolvent.reports.tables import float_text, text_table, with_status

# What each status means, in the modules' own words.
CAUSES = {**_STATUS, "timed_out": "ran past the time limit. Raise it with --timeout"}


def _texts(column: Any) -> list[str]:
    return [value if isinstance(value, str) else float_text(value) for value in column.tolist()]


class _Failures(Mapping[int, str]):
    """Each message is made when it is asked for, since a million points may have failed."""

    def __init__(self, values: "Values") -> None:
        self.values_, self.points = values, np.flatnonzero(values.status != "ok")

    def __getitem__(self, index: int) -> str:
        values = self.values_
        if not (isinstance(index, int | np.integer) and 0 <= index < len(values.status)):
            raise KeyError(index)
        if (status := values.status[index]) == "ok":
            raise KeyError(index)
        return values._messages.get(index) or f"At {values.place(index) or 'this point'}: {CAUSES[status]}."

    def __iter__(self) -> Iterator[int]:
        return iter(self.points.tolist())

    def __len__(self) -> int:
        return len(self.points)

    def __repr__(self) -> str:
        first = ", ".join(f"{i}: {self[i]!r}" for i in self.points[:10].tolist())
        return f"{{{first}{', ...' * (len(self) > 10)}}}"


@dataclass(frozen=True, eq=False, repr=False)
class Values(Mapping[str, Any]):
    """The outputs by name: a number for one point, and for a sweep an array with one entry a point.

    Several lists make a flat grid, the first varying slowest, or else the rows of `points`.
    With `digits` the numbers are mpmath's. An output is NaN where it has no value.
    """

    # The value of every parameter at each point: floats, or text if one is beyond their range.
    parameters: Mapping[str, Any]
    swept: tuple[str, ...]
    digits: int | None
    _columns: Mapping[str, Any]
    # With `digits`: whether each output's error bound is proved at every point, or only estimated.
    certified: Mapping[str, bool] = field(default_factory=dict)
    # With `digits`: for each output, the bound at each point where it cannot be told from zero.
    bounds: Mapping[str, list[str | None]] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    # With `digits`: the outputs that a second route did not bear out at every point, and why.
    unsigned: Mapping[str, str] = field(default_factory=dict)
    _status: Any = None
    _messages: Mapping[int, str] = field(default_factory=dict)
    # Beside exact matrix expressions: the outputs that have no number, and the values that each lacks.
    missing: Mapping[str, list[str]] = field(default_factory=dict)

    @property
    def status(self) -> Any:
        """For each point "ok", or the cause of its failure under the name that a module gives it."""
        count = len(next(iter(self._columns.values())))
        return np.full(count, "ok", object) if self._status is None else self._status

    @property
    def failures(self) -> Mapping[int, str]:
        """The message for each point that failed, by its index."""
        return _Failures(self)

    def place(self, index: int) -> str:
        """`a=0.5, b=2.0`: the swept parameters at a point, or all if none is swept."""
        names = self.swept or self.parameters
        return ", ".join(f"{name}={_texts(self.parameters[name][[index]])[0]}" for name in names)

    def text(self, name: str) -> list[str]:
        """An output at each point, as decimal strings."""
        return list(self._columns[name]) if self.digits else _texts(self._columns[name])

    def __getitem__(self, name: str) -> Any:
        if not self.digits:
            return self._columns[name] if self.swept else self._columns[name][0].item()
        from resolvent.evaluation.long_numbers import number

        numbers = [number(text, self.digits) for text in self._columns[name]]
        return np.array(numbers, dtype=object) if self.swept else numbers[0]

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)

    def table(self, every_parameter: bool = False) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
        """The columns of the swept parameters and of the outputs, as text."""
        names = self.parameters if every_parameter else self.swept
        inputs = {name: _texts(self.parameters[name]) for name in names}
        return inputs, {name: self.text(name) for name in self}

    @property
    def standard_errors(self) -> dict[str, Any]:
        """Of each output that was sampled, in the shape of its value."""
        return {}

    def in_json(self) -> dict[str, Any]:
        """The entries of the JSON object that a table of text cannot give."""
        return {}

    def statuses(self) -> list[str] | None:
        """The column of statuses, which a table has only if some point failed."""
        return self.status.tolist() if self.failures else None

    def __repr__(self) -> str:
        inputs, outputs = self.table()
        return text_table(inputs, with_status(inputs, outputs, self.statuses()))

    def _repr_html_(self) -> str:
        from resolvent.reports.markup import table

        inputs, found = self.table()
        outputs = with_status(inputs, found, self.statuses())
        rows = list(zip(*inputs.values(), *outputs.values(), strict=True))
        if len(rows) > 40:
            rows = [*rows[:20], ("…",) * len(rows[0]), *rows[-20:]]
        return table([*inputs, *outputs], rows)
