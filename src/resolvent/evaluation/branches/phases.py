"""The lines of transitions in a plane of two parameters."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from typing import TYPE_CHECKING, Any

import numpy as np
import sympy as sp

from resolvent.derive.language.points import describe
from resolvent.evaluation.branches.drawing import MARKS
from resolvent.evaluation.branches.locating import compiled_of, diagram_along, value_text
from resolvent.evaluation.branches.results import with_columns
from resolvent.evaluation.branches.subject import Subject
from resolvent.reading.axes import Array
from resolvent.reading.sweep import Sweep
from resolvent.reports import curves
from resolvent.reports.tables import Columns, float_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# The most lines of the grid that are followed each way: without means, and with them.
MOST_LINES = (41, 13)
# The rounds, of which the later ones close in on the ends of lines, and the most lines that one adds.
ROUNDS, MOST_HALVINGS = (4, 2), 8
LINE_STYLES = {"fold": "--", "bifurcation": "-", "crossing": "-"}


@dataclass(frozen=True, eq=False)
class Mark:
    """A transition on a line of the grid, which is named by the parameter that is fixed and its value."""

    kind: str
    position: tuple[float, float]
    line: tuple[int, float]
    root: Array


@dataclass(frozen=True)
class Phases:
    sweep: Sweep
    # Each is a run of transitions of one kind. A lone transition is a line too.
    lines: Sequence[Sequence[Mark]]
    notes: Sequence[str]

    def _positions(self, marks: Sequence[Mark]) -> dict[str, list[str]]:
        return {name: [float_text(x.position[k]) for x in marks] for k, name in enumerate(self.sweep.swept)}

    def table(self) -> Columns:
        marks = [mark for line in self.lines for mark in line]
        numbers = [str(k) for k, line in enumerate(self.lines, 1) for _ in line]
        return with_columns(self._positions(marks), {"kind": [x.kind for x in marks], "line": numbers})

    def as_json(self) -> list[dict[str, Any]]:
        return [{"kind": line[0].kind, "parameters": self._positions(line)} for line in self.lines]


def _place(mark: Mark, grid: Sequence[Array]) -> Array:
    return np.array([np.interp(v, g, np.arange(len(g))) for v, g in zip(mark.position, grid, strict=True)])


def _cells(marks: Iterable[Mark], grid: Sequence[Array]) -> dict[tuple[str, tuple[int, ...]], list[Mark]]:
    """The transitions of each kind on the rim of each cell of the grid."""
    cells = defaultdict(list)
    for mark in marks:
        for cell in product(*({math.floor(v - 1e-7), math.floor(v + 1e-7)} for v in _place(mark, grid))):
            if all(0 <= k < len(g) - 1 for k, g in zip(cell, grid, strict=True)):
                cells[mark.kind, cell].append(mark)
    return cells


def _links(marks: Sequence[Mark], grid: Sequence[Array]) -> Iterator[tuple[Mark, Mark]]:
    """Pairs of transitions on the rim of one cell. The nearest pair off first."""
    places = {mark: _place(mark, grid) for mark in marks}

    def distance(pair: tuple[Mark, Mark]) -> float:
        a, b = pair
        gap = np.linalg.norm(a.root - b.root) / (np.linalg.norm(a.root) + np.linalg.norm(b.root) + 1e-9)
        return float(np.linalg.norm(places[a] - places[b]) + 4 * gap + 2 * (a.line == b.line))

    for inside in _cells(marks, grid).values():
        left = set(inside)
        for a, b in sorted(combinations(inside, 2), key=distance):
            if {a, b} <= left:
                left -= {a, b}
                yield a, b


def _lines(marks: Sequence[Mark], grid: Sequence[Array]) -> list[list[Mark]]:
    lines = [[mark] for mark in marks]
    for a, b in _links(marks, grid):
        first, second = (next((x for x in lines if mark in (x[0], x[-1])), None) for mark in (a, b))
        if first and second and first is not second:
            first[:] = (first if first[-1] is a else first[::-1]) + (
                second if second[0] is b else second[::-1]
            )
            lines.remove(second)
        elif first and first is second and len(first) > 2:
            first.append(first[0])
    return lines


def _halvings(marks: Iterable[Mark], grid: Sequence[Array]) -> list[tuple[int, sp.Expr]]:
    """Further lines of the grid, through the cells in which a line of transitions ends or turns back."""
    lines = {
        (k, sp.Rational(f"{(g[cell[k]] + g[cell[k] + 1]) / 2:.15g}")): None
        for (_, cell), inside in _cells(marks, grid).items()
        if len(inside) % 2 or len({mark.line for mark in inside}) == 1
        for k, g in enumerate(grid)
    }
    return list(lines)[:MOST_HALVINGS]


def phase_diagram(subject: Subject, timeout: float) -> Phases:
    """The branches are followed along the lines of the grid, both ways."""
    compiled, sweep = compiled_of(subject, "plot --transitions", timeout), subject.sweep
    marks: dict[tuple[object, ...], Mark] = {}
    grid, lines, troubled = [np.empty(0), np.empty(0)], [], []
    for k, name in enumerate(sweep.swept):
        _, indices = np.unique(sweep.axes[name].rounded(), return_index=True)
        kept = np.linspace(0, len(indices) - 1, min(len(indices), MOST_LINES[compiled.is_costly]))
        lines += [(k, sweep.axes[name].exact(int(indices[round(i)]))) for i in kept]
    for _ in range(ROUNDS[compiled.is_costly]):
        for k, exact in lines:
            name, values = sweep.swept[k], sweep.axes[sweep.swept[k]].rounded()
            nudge = sp.Rational(f"{np.diff(np.unique(values)).min() / 50:.1g}")
            # A line of the grid may be a line of bifurcations, along which every root is multiple.
            for place in (exact, exact + (nudge if exact < values.mean() else -nudge)):
                diagram = diagram_along(
                    compiled, sweep.swept[1 - k], {**sweep.point(0), name: place}, timeout
                )
                if diagram.is_followed:
                    break
            value = float(place)
            grid[k] = np.union1d(grid[k], [value])
            troubled += [describe({name: place})] * (not diagram.is_followed)
            for event in diagram.events:
                at = float(value_text(diagram, event))
                position = (at, value) if k else (value, at)
                key = event.kind, *(f"{x:.8g}" for x in position)
                marks.setdefault(key, Mark(event.kind, position, (k, value), np.max(event.roots, axis=0)))
        lines = _halvings(marks.values(), grid)
    counts = " and ".join(f"{len(g)} values of {name}" for g, name in zip(grid, sweep.swept, strict=True))
    notes = [f"The branches were followed in float64 at {counts}. Straight lines join the transitions found."]
    if troubled:
        where = "; ".join(troubled[:4]) + f" and {len(troubled) - 4} more" * (len(troubled) > 4)
        notes.append(f"Not every branch could be followed at {where}. Use eval --transitions there.")
    return Phases(sweep, _lines([*marks.values()], grid), notes + ["No transition was found."] * (not marks))


def draw_phases(figure: "Figure", phases: Phases, title: str) -> None:
    across, up = (curves.coordinate(phases.sweep, name) for name in phases.sweep.swept)
    (axes,) = curves.new_panels(figure, [up.label], across, title)
    curves.set_scale(axes, "y", up.is_log)
    handles = {}
    for line in sorted(phases.lines, key=len):
        kind = line[0].kind
        marker, colour = MARKS[kind]
        style = LINE_STYLES[kind] if len(line) > 1 else marker
        x, y = np.transpose([mark.position for mark in line])
        (handles[kind],) = axes.plot(x, y, style, color=colour, label=kind, lw=1.5 + (kind == "crossing"))
    axes.set(xlim=(across.values.min(), across.values.max()), ylim=(up.values.min(), up.values.max()))
    axes.grid(alpha=0.25)
    if not handles:
        axes.text(0.5, 0.5, "No transition was found", ha="center", transform=axes.transAxes)
    curves.add_legend(figure, [handles[kind] for kind in MARKS if kind in handles], [])
