"""A grid of parameter values."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import sympy as sp

from resolvent.derive.backends.numpy.loading import load_module
from resolvent.derive.backends.numpy.module import module_text
from resolvent.derive.backends.numpy.names import python_name
from resolvent.derive.calculus.dead_branches import switched_off
from resolvent.derive.kernel.stages import Kernel
from resolvent.derive.language.domains import NAMED_DOMAINS, Domain
from resolvent.derive.language.functions import unfold
from resolvent.derive.language.model import Parameter, Point
from resolvent.derive.language.vectors import Vector
from resolvent.reading.axes import Array, Axis, nearest
from resolvent.reading.expressions import substituted
from resolvent.reading.names import located

# Up to this many points, formulas in the parameters are worked out exactly at each.
EXACT_POINTS = 200
_ANY = Domain(low_closed=True, high_closed=True)


def in_float64(expression: sp.Expr, arrays: Mapping[str, Array]) -> Array:
    """The values by a guarded module, as for a definition. NaN where that has no answer."""
    symbols = sorted(expression.free_symbols, key=str)
    if expression.is_Symbol:
        return arrays[expression.name]
    domains = (NAMED_DOMAINS["complex"] if np.iscomplexobj(arrays[x.name]) else _ANY for x in symbols)
    formula = switched_off(unfold(expression))
    kernel = Kernel("formula", "", tuple(map(Parameter, symbols, domains)), (), {"value": formula})
    names = {x.name: arrays[x.name] for x in symbols}
    evaluate = load_module(module_text(kernel, guarded=True), kernel.name).evaluate
    return np.array(evaluate(on_error="nan", **{python_name(n, names): x for n, x in names.items()}).value)


@dataclass(frozen=True)
class Sweep:
    """The Cartesian product of the axes, with the first varying slowest. A table's columns count as one."""

    axes: Mapping[str, Axis]
    # Defaults that vary over the grid, as formulas in the swept parameters.
    dependent: Mapping[str, sp.Expr] = field(default_factory=dict)
    # The values of the function parameters and of the vectors.
    functions: dict[str, sp.Lambda | Vector] = field(default_factory=dict)
    complex_names: frozenset[str] = frozenset()
    # The order in which the model declares its parameters.
    order: tuple[str, ...] = ()
    # Values that were given as formulas, in the same form as `dependent`.
    following: Mapping[str, sp.Expr] = field(default_factory=dict)

    @property
    def formulas(self) -> dict[str, sp.Expr]:
        return {**self.dependent, **self.following}

    def source(self, name: str) -> str:
        """What a message calls the formula of a parameter."""
        return f"the {'value' if name in self.following else 'default'} of {name}"

    @property
    def swept(self) -> tuple[str, ...]:
        return tuple(name for name, axis in self.axes.items() if axis.is_swept)

    @property
    def _dimensions(self) -> list[tuple[str, ...]]:
        """The swept names that advance together, slowest first."""
        columns = tuple(name for name in self.swept if self.axes[name].rows)
        return [columns] * bool(columns) + [(name,) for name in self.swept if name not in columns]

    @property
    def _shape(self) -> tuple[int, ...]:
        return tuple(len(self.axes[names[0]]) for names in self._dimensions)

    def __len__(self) -> int:
        return math.prod(self._shape)

    def row(self, index: int) -> str:
        """The row of the table that a point comes from, for a message. With no table it is empty."""
        rows = next((axis.rows for axis in self.axes.values() if axis.rows), None)
        return f"row {rows[index * len(rows) // len(self)]}" if rows else ""

    def point(self, index: int) -> Point:
        """The exact value of every parameter."""
        index, positions = range(len(self))[index], dict[str, int]()
        for names in reversed(self._dimensions):
            index, position = divmod(index, len(self.axes[names[0]]))
            positions |= dict.fromkeys(names, position)
        values = {name: axis.exact(positions.get(name, 0)) for name, axis in self.axes.items()}
        for name, formula in self.formulas.items():
            with located(self.source(name)):
                values[name] = substituted(formula, values)
        return {name: values[name] for name in self.order if name in values}

    def points(self) -> Iterator[Point]:
        return map(self.point, range(len(self)))

    def over(self, expression: sp.Basic) -> "Sweep":
        """The smaller grid of the axes that an expression mentions."""
        names = {symbol.name for symbol in expression.free_symbols}
        return replace(
            self, axes={n: axis for n, axis in self.axes.items() if n in names}, dependent={}, following={}
        )

    def arrays(self) -> dict[str, Array]:
        """Every parameter at every point, as flat float64 or complex128."""
        shape = self._shape

        def along(names: tuple[str, ...], values: Array) -> Array:
            sizes = zip(self._dimensions, shape, strict=True)
            return values.reshape([size if set(names) & set(group) else 1 for group, size in sizes])

        values = {}
        for name, axis in self.axes.items():
            with located(name):
                values[name] = along((name,), axis.rounded())
        for name, formula in self.formulas.items():
            grid = self.over(formula)
            with located(self.source(name)):
                column = np.full(len(grid), np.nan, complex)
                if len(grid) > EXACT_POINTS:
                    column[:] = in_float64(formula, grid.arrays())
                for i in np.flatnonzero(~np.isfinite(column)).tolist():
                    column[i] = nearest(substituted(formula, grid.point(i)))
            values[name] = along(grid.swept, column)
        columns = {
            name: np.broadcast_to(values[name], shape).flatten() for name in self.order if name in values
        }
        return {
            name: column.astype(complex) if name in self.complex_names else column.real.astype(float)
            for name, column in columns.items()
        }
