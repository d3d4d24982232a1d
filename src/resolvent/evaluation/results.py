"""What `evaluate` returns."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from resolvent.reports.tables import float_text, text_table


def _texts(column: Any) -> list[str]:
    return [value if isinstance(value, str) else float_text(value) for value in column.tolist()]


@dataclass(frozen=True, eq=False, repr=False)
class Values(Mapping[str, Any]):
    """The outputs by name: a number for one point, and for a sweep an array with one entry a point.

    Several lists make a flat grid, the first varying slowest, or else the rows of `points`.
    With `digits` the numbers are mpmath's.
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

    def __repr__(self) -> str:
        return text_table(*self.table())

    def _repr_html_(self) -> str:
        from resolvent.reports.markup import table

        inputs, outputs = self.table()
        rows = list(zip(*inputs.values(), *outputs.values(), strict=True))
        if len(rows) > 40:
            rows = [*rows[:20], ("…",) * len(rows[0]), *rows[-20:]]
        return table([*inputs, *outputs], rows)
