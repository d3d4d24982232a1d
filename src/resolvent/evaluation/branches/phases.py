"""The lines of transitions in a plane of two parameters."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from typing import TYPE_CHECKING, Any

import numpy as np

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


def _links(marks: Sequence[Mark], grid: Sequence[Array]) -> Iterator[tuple[Mark, Mark]]:
    """Pairs of transitions of one kind on the rim of one cell of the grid. The nearest pair off first."""
    cells: dict[tuple[object, ...], list[Mark]] = defaultdict(list)
    places = {
        x: np.array([np.interp(v, g, np.arange(len(g))) for v, g in zip(x.position, grid, strict=True)])
        for x in marks
    }
    for mark, place in places.items():
        for cell in product(*({np.floor(v - 1e-7), np.floor(v + 1e-7)} for v in place)):
            if all(0 <= k < len(g) - 1 for k, g in zip(cell, grid, strict=True)):
                cells[mark.kind, *cell].append(mark)

    def distance(pair: tuple[Mark, Mark]) -> float:
        a, b = pair
        gap = np.linalg.norm(a.root - b.root) / (np.linalg.norm(a.root) + np.linalg.norm(b.root) + 1e-9)
        return float(np.linalg.norm(places[a] - places[b]) + 4 * gap + 2 * (a.line == b.line))

    for inside in cells.values():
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


def phase_diagram(subject: Subject, timeout: float) -> Phases:
    """The branches are followed along the lines of the grid, both ways."""
    compiled, sweep = compiled_of(subject, "plot --transitions", timeout), subject.sweep
    marks: dict[tuple[object, ...], Mark] = {}
    grid, troubled = [], []
    for k, name in enumerate(sweep.swept):
        values, indices = np.unique(sweep.axes[name].rounded(), return_index=True)
        kept = (
            np.linspace(0, len(values) - 1, min(len(values), MOST_LINES[compiled.is_costly]))
            .round()
            .astype(int)
        )
        grid.append(values[kept])
        for value, index in zip(values[kept].tolist(), indices[kept].tolist(), strict=True):
            point = {**sweep.point(0), name: sweep.axes[name].exact(index)}
            diagram = diagram_along(compiled, sweep.swept[1 - k], point, timeout)
            troubled += [describe({name: value})] * (not diagram.is_followed)
            for event in diagram.events:
                at = float(value_text(diagram, event))
                position = (at, value) if k else (value, at)
                key = event.kind, *(f"{x:.8g}" for x in position)
                marks.setdefault(key, Mark(event.kind, position, (k, value), np.max(event.roots, axis=0)))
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
        style = {"linestyle": LINE_STYLES[kind]} if len(line) > 1 else {"linestyle": "", "marker": marker}
        x, y = np.transpose([mark.position for mark in line])
        (handles[kind],) = axes.plot(
            x, y, color=colour, label=kind, linewidth=1.5 + (kind == "crossing"), **style
        )
    axes.set(xlim=(across.values.min(), across.values.max()), ylim=(up.values.min(), up.values.max()))
    axes.grid(alpha=0.25)
    if not handles:
        axes.text(0.5, 0.5, "No transition was found", ha="center", transform=axes.transAxes)
    curves.add_legend(figure, [handles[kind] for kind in MARKS if kind in handles], [])
