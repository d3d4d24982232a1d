"""The outputs along every branch, as a figure and as a table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from resolvent.evaluation.branches.crossings import matching
from resolvent.evaluation.branches.diagram import SAME_VALUE, TRANSITIONS, Arc, Diagram
from resolvent.evaluation.branches.jumps import breaks
from resolvent.evaluation.branches.locating import value_text
from resolvent.evaluation.branches.results import STABILITY, with_columns
from resolvent.reading.axes import Array
from resolvent.reports import curves
from resolvent.reports.tables import Columns, float_text, with_gaps

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Evenly spaced points, which join those of the sweep and those where a branch bends.
POINTS = 120
BRANCH_STYLES: dict[bool | None, dict[str, Any]] = {
    True: {"label": "stable", "color": "C0"},
    False: {"label": "unstable", "color": "C0", "linestyle": "--", "linewidth": 1.2},
    None: {"label": "stability unknown", "color": "0.3", "linestyle": "-."},
}
SELECTED: dict[str, Any] = {"color": "#ffc266", "linewidth": 6, "solid_capstyle": "butt", "zorder": 1.8}
MARKS = {"fold": ("o", "C3"), "bifurcation": ("D", "C2"), "crossing": ("s", "C4")}


@dataclass(frozen=True)
class Trace:
    """Points of one arc, by increasing value of the parameter."""

    arc: Arc
    values: Array
    outputs: Mapping[str, Array]
    # Whether the model's rule picks this arc at each point. None if it has no rule.
    selected: Array | None

    def texts(self, gap: str | None) -> dict[str, list[Any]]:
        return with_gaps({name: [*map(float_text, y.tolist())] for name, y in self.outputs.items()}, gap)

    def as_json(self, name: str) -> dict[str, Any]:
        values = [*map(float_text, self.values.tolist())]
        return {"stable": self.arc.stable, "parameters": {name: values}, "outputs": self.texts(None)}


def _grid(diagram: Diagram) -> Array:
    return diagram.family.compiled.subject.sweep.axes[diagram.family.swept].rounded()


def _extent(arc: Arc) -> tuple[float, float]:
    return float(arc.nodes[0].y[-1]), float(arc.nodes[-1].y[-1])


def is_crowded(diagram: Diagram) -> bool:
    """Whether there are several roots somewhere in the sweep."""
    s = diagram.span.place(_grid(diagram))
    pairs = combinations(map(_extent, diagram.arcs), 2)
    return any(min(a[1], b[1], s.max()) - max(a[0], b[0], s.min()) > 1e-6 for a, b in pairs)


@np.errstate(all="ignore")
def count_strays(diagram: Diagram, roots: Array) -> int:
    """How many of the roots, one for each point of the sweep, lie on no arc."""
    is_astray = matching(diagram.arcs, roots, diagram.span.place(_grid(diagram))) < 0
    return int((is_astray & np.isfinite(roots).all(axis=1)).sum())


def _selection(diagram: Diagram, roots: Array) -> list[tuple[Arc, float, float]]:
    """The stretches of arcs that are selected, from the selected root at each point of the sweep."""
    s = diagram.span.place(_grid(diagram))
    order = np.argsort(s)
    arcs = [diagram.arcs[k] if k >= 0 else None for k in matching(diagram.arcs, roots[order], s[order])]
    stretches = [(arc, place, place) for arc, place in zip(arcs, s[order], strict=True) if arc]
    for (a, left), (b, right) in pairwise(zip(s[order], arcs, strict=True)):
        ends = [*(_extent(left)[1:] if left else ()), *(_extent(right)[:1] if right else ())]
        cuts = [event.place for event in diagram.events if event.kind == "crossing"]
        cuts = [x for x in cuts if a - 1e-9 <= x <= b + 1e-9] or [
            x for x in ends if a - 1e-9 <= x <= b + 1e-9
        ]
        # Between two points with no such cut, it is not known where the choice changes.
        first, last = (b, a) if left is right else (min(cuts, default=a), max(cuts, default=b))
        stretches += [(arc, *part) for arc, part in ((left, (a, first)), (right, (last, b))) if arc]
    return stretches


def _outputs(arc: Arc, s: Array, values: Array, names: Sequence[str]) -> dict[str, Array]:
    return arc.curve.family.outputs(arc.unknowns(s), values, names)


def _trace(
    diagram: Diagram, arc: Arc, names: Sequence[str], selection: list[tuple[Arc, float, float]] | None
) -> Trace:
    span, grid = diagram.span, _grid(diagram)
    places = span.place(grid)
    low, high = np.clip(_extent(arc), places.min(), places.max())
    marked = [event.place for event in diagram.events if event.kind == "crossing"]
    extra = np.concatenate([np.linspace(places.min(), places.max(), POINTS), arc.path[::6, -1], marked])
    s, values = np.concatenate([places, extra]), np.concatenate([grid, span.value(extra)])
    _, first = np.unique(s.round(9), return_index=True)
    inner = first[(s[first] > low + 1e-9) & (s[first] < high - 1e-9)]
    ends = [next(iter(grid[np.abs(places - end) <= 1e-9]), span.value(end)) for end in (low, high)]
    s, values = np.concatenate([[low], s[inner], [high]]), np.concatenate([ends[:1], values[inner], ends[1:]])
    outputs = _outputs(arc, s, values, names)
    for y in outputs.values() if len(s) > 4 else ():
        # A pole at a transition comes out as a huge number of either sign.
        for end, node in zip((0, -1), arc.ends, strict=True):
            if s[end] == node.y[-1] and abs(y[end]) > 100 * np.nan_to_num(np.abs(y[1:-1])).max() > 0:
                y[end] = np.nan
    if selection is None:
        return Trace(arc, values, outputs, None)
    starts, stops = np.reshape([(a, b) for chosen, a, b in selection if chosen is arc], (-1, 2)).T
    begun, ended = np.searchsorted(np.sort(starts), s + 2e-9), np.searchsorted(np.sort(stops), s - 2e-9)
    return Trace(arc, values, outputs, begun > ended)


@np.errstate(all="ignore")
def traces_of(diagram: Diagram, names: Sequence[str], selected: Array | None) -> list[Trace]:
    """`selected` has a row of unknowns for each point of the sweep, if a rule of the model picks one."""
    s, selection = (
        diagram.span.place(_grid(diagram)),
        None if selected is None else _selection(diagram, selected),
    )
    arcs = [
        arc for arc in diagram.arcs if min(_extent(arc)[1], s.max()) > max(_extent(arc)[0], s.min()) + 1e-9
    ]
    return [_trace(diagram, arc, names, selection) for arc in reversed(arcs)]


def table_of(diagram: Diagram, traces: Sequence[Trace]) -> Columns:
    """A row for each point of each trace."""
    table: dict[str, list[str]] = {}
    for number, trace in enumerate(traces, 1):
        count = len(trace.values)
        added = {"branch": [str(number)] * count, "stable": [STABILITY[trace.arc.stable]] * count}
        if trace.selected is not None:
            added["selected"] = [STABILITY[flag] for flag in trace.selected.tolist()]
        columns = {diagram.family.swept: [*map(float_text, trace.values.tolist())], **trace.texts("")}
        for name, column in with_columns(columns, added).items():
            table.setdefault(name, []).extend(column)
    return table


def _breaks(trace: Trace, like: Mapping[str, Array]) -> Array:
    """A row for each panel."""
    arc, span = trace.arc, trace.arc.curve.span

    def sample(rows: Array, s: Array) -> Array:
        parts = curves.real_parts(_outputs(arc, s.ravel(), span.value(s.ravel()), [*like]), like)
        return np.array(np.reshape([*parts.values()], (-1, *s.shape))[rows, np.arange(len(rows))])

    y = np.array([*curves.real_parts(trace.outputs, like).values()])
    found = np.zeros((len(y), y.shape[1] - 1), bool)
    # The steps at the ends are left alone: an arc turns upright at a fold, which is no jump.
    if y.shape[1] > 4:
        sizes = np.array(
            [np.nan_to_num(np.abs(whole), posinf=0).mean() for whole in curves.real_parts(like).values()]
        )
        found[:, 1:-1] = breaks(span.place(trace.values[1:-1]), y[:, 1:-1], sample, 1e-8 * sizes)
    return found


def _mark_transitions(panels: Sequence["Axes"], diagram: Diagram, like: Mapping[str, Array]) -> list[Any]:
    ends = [(arc.curve, node) for arc in diagram.arcs for node in arc.ends if node.event in TRANSITIONS]
    handles = []
    for kind, (marker, colour) in MARKS.items():
        if not (events := [event for event in diagram.events if event.kind == kind]):
            continue
        points = [(root, diagram.value(event)) for event in events for root in event.roots]
        points += [
            (curve.unknowns(node.y), diagram.value(event))
            for event in events
            for curve, node in ends
            if kind != "crossing" and abs(node.y[-1] - event.place) < SAME_VALUE
        ]
        x, p = map(np.array, zip(*points, strict=True))
        values = [f"{float(value_text(diagram, event)):.5g}" for event in events]
        label = f"{kind} at {diagram.family.swept} = {', '.join(values[:4])}{', ...' * (len(values) > 4)}"
        for axes, y in zip(
            panels, curves.real_parts(diagram.family.outputs(x, p, [*like]), like).values(), strict=True
        ):
            axes.set_ylim(axes.get_ylim())
            (handle,) = axes.plot(p, y, marker, color=colour, markersize=5.5, label=label, zorder=3)
            axes.plot(p, 0 * p, "|", color=colour, markersize=12, transform=axes.get_xaxis_transform())
        handles.append(handle)
    return handles


@np.errstate(all="ignore")
def draw_branches(
    figure: "Figure",
    diagram: Diagram,
    traces: Sequence[Trace],
    title: str,
    is_gap: Array | None,
    gaps: Sequence[str],
) -> None:
    """A panel for each output. `is_gap` marks the points of the sweep at which the model's rule failed."""
    across = curves.coordinate(diagram.family.compiled.subject.sweep, diagram.family.swept)
    like = {name: np.concatenate([trace.outputs[name] for trace in traces]) for name in traces[0].outputs}
    whole = curves.real_parts(like)
    panels = curves.new_panels(figure, [*whole], across, title)
    for trace in traces:
        parts = curves.real_parts(trace.outputs, like).values()
        for axes, y, is_cut in zip(panels, parts, _breaks(trace, like), strict=True):
            cuts = np.flatnonzero(is_cut)
            curves.draw_curve(axes, trace.values, y, cuts, **BRANCH_STYLES[trace.arc.stable])
            if trace.selected is not None and trace.selected.any():
                chosen = np.where(trace.selected, y, np.nan)
                curves.draw_curve(axes, trace.values, chosen, cuts, label="selected", **SELECTED)
    even = np.linspace(across.values.min(), across.values.max(), POINTS)
    for axes, name in zip(panels, whole, strict=True):
        axes.update_datalim([(even[0], 0), (even[-1], 0)], updatey=False)
        curves.set_scale(axes, "y", across.is_log and curves.is_wide(whole[name]))
        heights = [
            np.interp(even, t.values, curves.real_parts(t.outputs, like)[name], np.nan, np.nan)
            for t in traces
        ]
        if any(
            np.nanmax(np.abs(y), initial=0) > 30 * np.nanmedian(np.abs(y))
            for y in heights
            if np.isfinite(y).any()
        ):
            curves.leave_out_poles(axes, np.concatenate(heights))
        if is_gap is not None:
            curves.mark_gaps(axes, np.sort(across.values), is_gap[np.argsort(across.values)])
        axes.grid(alpha=0.25)
    lines = {line.get_label(): line for line in panels[0].get_lines()}
    order = (*(style["label"] for style in BRANCH_STYLES.values()), "selected")
    handles = [lines[label] for label in order if label in lines]
    curves.add_legend(figure, [*handles, *_mark_transitions(panels, diagram, like)], gaps)
