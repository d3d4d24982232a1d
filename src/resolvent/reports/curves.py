"""Outputs against one or two swept parameters."""

from collections.abc import Callable, Mapping, Sequence
from textwrap import fill
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from resolvent.derive.language.errors import InputError
from resolvent.reading.axes import Array, LogRange
from resolvent.reading.sweep import Sweep

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# A second parameter with more values than this makes a heat map.
MAX_CURVES = 8
MAX_PANELS = 12
GAP_COLOUR = "0.85"


class Coordinate(NamedTuple):
    """The real numbers along an axis, its label, and whether it is logarithmic."""

    values: Array
    label: str
    is_log: bool


def check_sweep(sweep: Sweep) -> None:
    if len(sweep.swept) > 2:
        raise InputError(
            f"a plot sweeps one or two parameters, not {', '.join(sweep.swept)}. Fix the others."
        )


def coordinate(sweep: Sweep, name: str) -> Coordinate:
    axis = sweep.axes[name]
    values = axis.rounded()
    if np.ptp(values.imag):
        if np.ptp(values.real):
            raise InputError(f"both parts of {name} vary, so it makes no axis. Sweep only one of them.")
        values, name = values.imag, f"Im {name}"
    elif np.any(values.imag):
        name = f"Re {name}"
    if not np.isfinite(values).all():
        raise InputError(f"{name} has an infinite value, which has no place on an axis.")
    is_log = any(isinstance(run, LogRange) for run in axis.runs) and bool((values.real > 0).all())
    return Coordinate(values.real, name, is_log)


def is_wide(values: Array) -> bool:
    """Whether the values are positive and span enough decades for a logarithmic scale."""
    finite = values[np.isfinite(values)]
    return bool(finite.size and finite.min() > 0 and finite.max() > 30 * finite.min())


def _logarithmic(axis: Any) -> None:
    """Label a logarithmic axis. Matplotlib's own labels for one are TeX, which is switched off."""
    from matplotlib.ticker import LogFormatter

    axis.set_major_formatter(lambda value, _: f"{value:g}")
    # LogFormatter decides which minor ticks have room for a label.
    chooser = LogFormatter(labelOnlyBase=False)

    def minor(value: float, position: int) -> str:
        chooser.set_axis(axis)
        chooser.set_locs(axis.get_minorticklocs())
        return f"{value:g}" if chooser(value, position) else ""

    axis.set_minor_formatter(minor)


def set_scale(axes: "Axes", which: str, is_log: bool) -> None:
    if is_log:
        axes.set(**{f"{which}scale": "log"})
        _logarithmic(getattr(axes, f"{which}axis"))


def real_parts(outputs: Mapping[str, Array], like: Mapping[str, Array] | None = None) -> dict[str, Array]:
    """A column for each panel: an output, or each part of one that is complex here, or else in `like`."""
    panels: dict[str, Array] = {}
    for name, column in outputs.items():
        if np.nan_to_num((like or outputs)[name].imag).any():
            panels |= {
                f"Re {name}": column.real,
                f"Im {name}": np.where(np.isnan(column), np.nan, column.imag),
            }
        else:
            panels[name] = column.real
    return panels


def new_panels(figure: "Figure", names: Sequence[str], across: Coordinate, title: str) -> list["Axes"]:
    if len(names) > MAX_PANELS:
        raise InputError(f"{len(names)} panels are too many for one figure. Choose some with --output.")
    columns = int(np.ceil(np.sqrt(len(names))))
    rows = -(-len(names) // columns)
    figure.set_size_inches(2.4 + 4 * columns, 1.4 + 2.8 * rows)
    figure.suptitle("\n".join(fill(line, 25 + 40 * columns) for line in title.splitlines()))
    panels = [
        figure.add_subplot(rows, columns, index, xlabel=across.label, ylabel=name)
        for index, name in enumerate(names, 1)
    ]
    for axes in panels:
        set_scale(axes, "x", across.is_log)
    return panels


def draw_curve(axes: "Axes", x: Array, y: Array, breaks: Array, **style: Any) -> None:
    """A line that leaves out each step from x[i] to x[i + 1] for i in `breaks`. A lone point is a dot."""
    x, y = np.insert(x, breaks + 1, x[breaks]), np.insert(y, breaks + 1, np.nan)
    is_drawn = np.pad(np.isfinite(y), 1)
    is_alone = is_drawn[1:-1] & ~is_drawn[:-2] & ~is_drawn[2:]
    if is_alone.any() and not style.get("marker"):
        style |= {"marker": ".", "markevery": is_alone}
    axes.plot(x, y, **style)


def leave_out_poles(axes: "Axes", values: Array) -> None:
    """Narrow the view if a few values, as next to a pole, would flatten all the others."""
    finite = values[np.isfinite(values)]
    if finite.size >= 20 and axes.get_yscale() == "linear":
        (low, high), (bottom, top) = np.quantile(finite, [0.04, 0.96]), axes.dataLim.intervaly
        if 0 < 6 * (reach := high - low) < top - bottom:
            axes.set_ylim(max(bottom, low - reach) - reach / 20, min(top, high + reach) + reach / 20)


def mark_gaps(axes: "Axes", x: Array, is_gap: Array) -> None:
    """A grey band over each run of points that have no value."""
    edges = np.flatnonzero(np.diff(np.pad(is_gap, 1)))
    for first, last in zip(edges[::2], edges[1::2] - 1, strict=True):
        axes.axvspan(x[first], x[last], color=GAP_COLOUR, linewidth=2, zorder=0)


def add_legend(figure: "Figure", handles: Sequence[Any], gaps: Sequence[str]) -> None:
    """Under the panels. `gaps` says where values are missing, and why."""
    from matplotlib.patches import Patch

    width, height = figure.get_size_inches()
    handles = [*handles, *(Patch(color=GAP_COLOUR, label=gap) for gap in gaps)]
    if handles:
        room = int(14 * width)  # in letters
        is_one_row = sum(len(handle.get_label()) + 9 for handle in handles) < room or len(handles) == 1
        labels = [fill(handle.get_label(), room if is_one_row else room // 2 - 9) for handle in handles]
        columns = len(handles) if is_one_row else 2
        figure.set_size_inches(width, height + 0.22 * -(-len(handles) // columns))
        figure.legend(handles, labels, loc="outside lower center", ncols=columns, fontsize="small")


def across_first(sweep: Sweep) -> tuple[str, ...]:
    """The swept parameters. The longer sweep runs across, unless both make a heat map."""
    lengths = [len(sweep.axes[name]) for name in sweep.swept]
    return sweep.swept[:: -1 if lengths[-1] > lengths[0] and lengths[0] <= MAX_CURVES else 1]


def as_curves(sweep: Sweep, column: Array) -> Array:
    """A row for each value of the second parameter, in which the one that runs across increases."""
    name = across_first(sweep)[0]
    grid = column.reshape(len(sweep.axes[sweep.swept[0]]), -1)
    return (grid.T if name == sweep.swept[0] else grid)[:, np.argsort(coordinate(sweep, name).values)]


def draw_outputs(
    figure: "Figure",
    sweep: Sweep,
    panels: Mapping[str, Array],
    title: str,
    breaks: Mapping[str, Array],
    gaps: Sequence[str],
    overlay: Callable[[Mapping[str, "Axes"]], Any] | None = None,
) -> None:
    """`breaks` says for a panel's curves whether each step passes a jump or a pole.

    `overlay` draws over the finished panels, and gives its entry for the legend.
    """
    across, *other = (coordinate(sweep, name) for name in across_first(sweep))
    x = np.sort(across.values)
    drawn = dict(zip(panels, new_panels(figure, [*panels], across, title), strict=True))
    for name, axes in drawn.items():
        grid = as_curves(sweep, panels[name])
        if len(grid) > MAX_CURVES:
            y, y_label, y_log = other[0]
            set_scale(axes, "y", y_log)
            norm = "log" if is_wide(grid) else None
            # Smooth shading would spread a gap over its neighbours.
            shading: Any = "nearest" if np.isnan(grid).any() else "gouraud"
            mesh = axes.pcolormesh(x, np.sort(y), grid[np.argsort(y)], norm=norm, shading=shading)
            mesh.set_rasterized(True)
            bar = figure.colorbar(mesh, label=name)
            if norm:
                _logarithmic(bar.ax.yaxis)
            axes.set(ylabel=y_label, facecolor=GAP_COLOUR if gaps else "white")
            continue
        for k, curve in enumerate(grid):
            label = f"{other[0].label} = {other[0].values[k]:.6g}" if other else None
            marker = "o" * (len(x) < 15 and not overlay)
            draw_curve(axes, x, curve, np.flatnonzero(breaks[name][k]), marker=marker, label=label)
        set_scale(axes, "y", across.is_log and is_wide(grid))
        if breaks[name].any() or np.isinf(grid).any():
            leave_out_poles(axes, grid)
        mark_gaps(axes, x, np.isnan(grid.sum(axis=0)))
        axes.grid(alpha=0.25)
        if other and name == next(iter(panels)):
            axes.legend(handles=axes.get_lines())
    add_legend(figure, [overlay(drawn)] if overlay else [], gaps)
