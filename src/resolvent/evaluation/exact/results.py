"""What `evaluate` returns for exact outputs: formulas, matrices, and sampled means with their errors."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import sympy as sp

from resolvent.derive.calculus.matrices import building as b
from resolvent.derive.language import matrices as m
from resolvent.derive.language.display import positive_first, sign_inside, upwards
from resolvent.derive.language.printing import latex, text
from resolvent.derive.language.steps import equal
from resolvent.derive.language.tensors import with_size
from resolvent.evaluation.long_numbers import number
from resolvent.evaluation.results import Values
from resolvent.reports.tables import float_text, text_table, with_status


def _readable(expression: sp.Basic) -> sp.Basic:
    shown = upwards(sign_inside(equal("value", expression)).rhs, positive_first)
    return shown.replace(m.Scaled, lambda scalar, matrix: m.Scaled(upwards(scalar, positive_first), matrix))


class Formula(str):
    """Text in the file syntax. `expression` is the same in SymPy, and it holds where `conditions` do."""

    expression: sp.Basic
    conditions: tuple[sp.Basic, ...]
    # If it has one form for n > d and another for n < d, those.
    cases: tuple["Formula", ...] = ()

    def __new__(cls, expression: sp.Basic, conditions: tuple[sp.Basic, ...] = ()) -> "Formula":
        shown = _readable(expression)
        if isinstance(shown, m.Zero) and (shape := shown.shape) != (1, 1):
            # A bare 0 would read back as a scalar.
            ones = b.times(b.ones(shape[0]), b.transposed(b.ones(shape[1])))
            shown = m.Scaled(sp.S.Zero, m.Identity(shape[0]) if shape[0] == shape[1] else ones)
        formula = super().__new__(cls, text(with_size(shown) if isinstance(shown, m.Matrix) else shown))
        formula.expression, formula.conditions = expression, conditions
        return formula

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.expression, self.conditions

    def latex(self) -> str:
        return latex(_readable(self.expression))

    def _repr_latex_(self) -> str:
        return f"${self.latex()}$"


def measured(value: complex, error: float) -> tuple[str, str]:
    """The error to two digits, and the value to the same place."""
    if isinstance(value, complex):
        (real, shown), (imaginary, _) = measured(value.real, error), measured(value.imag, error)
        return f"{real}{'+' * (imaginary[0] != '-')}{imaginary}j", shown
    if not error:
        return float_text(value), "0"
    places = 1 - math.floor(math.log10(float(f"{error:.1e}")))
    if 0 <= places <= 12:
        return f"{round(value, places) + 0.0:.{places}f}", f"{error:.{places}f}"
    rounded = round(value, places)
    digits = math.floor(math.log10(abs(rounded))) + places if rounded else 0
    return f"{rounded + 0.0:.{max(digits, 0)}e}", f"{error:.1e}"


def _flat(cell: Any) -> str:
    return cell if isinstance(cell, str) else f"[{', '.join(map(_flat, cell))}]"


def _where(cell: str) -> str:
    where = " and ".join(map(text, getattr(cell, "conditions", ())))
    return f"\n  for {where}" * bool(where)


def _grid(cell: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*cell, strict=True)]
    return ["  " + "  ".join(x.rjust(w) for x, w in zip(row, widths, strict=True)) for row in cell]


@dataclass(frozen=True, eq=False, repr=False)
class ExactValues(Values):
    """An output is a number, an array, or a `Formula` if values were missing. A vector has one axis.

    In a sweep the points are the first axis, or a list if the shapes differ.
    """

    # Each cell of `_columns` and of these is text, or for a matrix a list of rows of text.
    _errors: Mapping[str, list[Any]] = field(default_factory=dict)
    _vectors: frozenset[str] = frozenset()

    def _value(self, name: str, cell: Any, digits: int | None) -> Any:
        if isinstance(cell, Formula):
            return cell
        if isinstance(cell, str):
            return number(cell, digits) if digits else complex(cell) if "j" in cell else float(cell)
        array = np.array([[self._value(name, x, digits) for x in row] for row in cell])
        return array.ravel() if name in self._vectors else array

    def _column(self, name: str, cells: list[Any], digits: int | None) -> Any:
        found = [self._value(name, cell, digits) for cell in cells]
        if not self.swept:
            return found[0]
        is_even = len({np.shape(x) for x in found}) == 1 and not any(isinstance(x, Formula) for x in found)
        return np.array(found) if is_even else found

    def __contains__(self, name: object) -> bool:
        return name in self._columns

    def __getitem__(self, name: str) -> Any:
        return self._column(name, self._columns[name], self.digits)

    @property
    def standard_errors(self) -> dict[str, Any]:
        return {name: self._column(name, cells, None) for name, cells in self._errors.items()}

    def text(self, name: str) -> list[str]:
        return [*map(_flat, self._columns[name])]

    def _error_name(self, name: str) -> str:
        name += "_standard_error"
        return self._error_name(name) if name in self._columns or name in self.parameters else name

    def _cells(self) -> dict[str, list[Any]]:
        cells = {}
        for name, column in self._columns.items():
            cells[name] = column
            cells |= {self._error_name(name): self._errors[name]} if name in self._errors else {}
        return cells

    def table(self, every_parameter: bool = False) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
        outputs = {name: [*map(_flat, column)] for name, column in self._cells().items()}
        return super().table(every_parameter)[0], outputs

    def in_json(self) -> dict[str, Any]:
        def shaped(columns: Mapping[str, list[Any]]) -> dict[str, Any]:
            cells = {name: [None if x == "nan" else x for x in column] for name, column in columns.items()}
            return {name: column if self.swept else column[0] for name, column in cells.items()}

        found = {"outputs": shaped(self._columns)}
        conditions = {
            name: [[*map(text, getattr(cell, "conditions", ()))] for cell in self._columns[name]]
            for name in self.missing
            if name in self
        }
        found |= {"conditions": shaped(conditions)} if conditions else {}
        return found | ({"standard_errors": shaped(self._errors)} if self._errors else {})

    def __repr__(self) -> str:
        cells = self._cells()
        long = [n for n, column in cells.items() if any(isinstance(x, Formula | list) for x in column)]
        inputs, outputs = self.table()
        outputs = {name: column for name, column in outputs.items() if name not in long}
        blocks = [text_table(inputs, with_status(inputs, outputs, self.statuses()))] if outputs else []
        for name in long:
            for i, cell in enumerate(cells[name]):
                head = f"At {self.place(i)}: " * bool(self.swept) + f"{name} ="
                if isinstance(cell, list):
                    blocks.append("\n".join([head, *_grid(cell)]))
                else:
                    cases = getattr(cell, "cases", ()) or [cell]
                    blocks.append("\n".join(f"{head} {case}{_where(case)}" for case in cases))
        return "\n\n".join(blocks)
