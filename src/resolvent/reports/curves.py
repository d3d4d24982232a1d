"""Outputs against one or two swept parameters."""

from collections.abc import Mapping
from textwrap import fill
from typing import TYPE_CHECKING, Any

import numpy as np

from resolvent.derive.language.errors import InputError
from resolvent.reading.axes import Array, Axis, LogRange
from resolvent.reading.sweep import Sweep

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# A second parameter with more values than this makes a heat map.
MAX_CURVES = 8
MAX_PANELS = 12


def check_sweep(sweep: Sweep) -> None:
    if len(sweep.swept) > 2:
        raise InputError(
            f"a plot sweeps one or two parameters, not {', '.join(sweep.swept)}. Fix the others."
        )


def _coordinate(name: str, axis: Axis) -> tuple[Array, str, bool]:
    """The real numbers along an axis, its label, and whether it is logarithmic."""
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
    return values.real, name, is_log


def _is_wide(values: Array) -> bool:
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


def draw_outputs(figure: "Figure", sweep: Sweep, outputs: Mapping[str, Array], title: str) -> None:
    """A panel for each output, or for each part of a complex one. The longer sweep runs across."""
    panels: dict[str, Array] = {}
    for name, column in outputs.items():
        panels |= (
            {f"Re {name}": column.real, f"Im {name}": column.imag}
            if np.any(column.imag)
            else {name: column.real}
        )
    if len(panels) > MAX_PANELS:
        raise InputError(f"{len(panels)} panels are too many for one figure. Choose some with --output.")
    lengths = [len(sweep.axes[name]) for name in sweep.swept]
    turned = lengths[-1] > lengths[0] and lengths[0] <= MAX_CURVES
    across, *other = (_coordinate(name, sweep.axes[name]) for name in sweep.swept[:: -1 if turned else 1])
    (x, x_label, x_log), order = across, np.argsort(across[0])
    columns = int(np.ceil(np.sqrt(len(panels))))
    rows = -(-len(panels) // columns)
    figure.set_size_inches(2.4 + 4 * columns, 1.4 + 2.8 * rows)
    figure.suptitle("\n".join(fill(line, 25 + 40 * columns) for line in title.splitlines()))
    for index, (name, column) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(rows, columns, index, xlabel=x_label)
        grid = column.reshape(lengths[0], -1)
        grid = (grid if turned else grid.T)[:, order]
        set_scale(axes, "x", x_log)
        if len(grid) > MAX_CURVES:
            y, y_label, y_log = other[0]
            set_scale(axes, "y", y_log)
            norm = "log" if _is_wide(grid) else None
            mesh = axes.pcolormesh(x[order], np.sort(y), grid[np.argsort(y)], norm=norm, shading="gouraud")
            mesh.set_rasterized(True)
            bar = figure.colorbar(mesh, label=name)
            if norm:
                _logarithmic(bar.ax.yaxis)
            axes.set_ylabel(y_label)
            continue
        for k, curve in enumerate(grid):
            label = f"{other[0][1]} = {other[0][0][k]:.6g}" if other else None
            axes.plot(x[order], curve, marker="o" if len(x) < 15 else "", label=label)
        set_scale(axes, "y", x_log and _is_wide(grid))
        axes.set_ylabel(name)
        axes.grid(alpha=0.25)
        if other and index == 1:
            axes.legend(handles=axes.get_lines())
