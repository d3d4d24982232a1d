"""Figures of several panels, with one legend and a caption that states the choices made."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import product
from textwrap import fill
from typing import TYPE_CHECKING, Any

import numpy as np

from resolvent.reports.curves import set_scale
from resolvent.studies.experiment import Results

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Table = dict[str, Any]


@contextmanager
def page(figure: "Figure", results: Results, title: str, count: int, across: int) -> Iterator[list["Axes"]]:
    """Axes to draw on within the block. The legend is that of the first, and the caption is the notes."""
    down = -(-count // across)
    width, height = max(7.5, 0.8 + 2.9 * across), (2.7 if count > 1 else 3.8) * down + 0.4
    caption = fill(" ".join(results.notes), int(15 * width))
    below = 0.16 * (caption.count("\n") + 2)
    figure.set_size_inches(width, 0.4 + height + below)
    figure.suptitle(title)
    top, bottom = figure.subfigures(2, 1, squeeze=False, height_ratios=[height, below]).flat
    bottom.text(0.01, 0.95, caption, va="top", fontsize=8.5)
    every = [top.add_subplot(down, across, index + 1) for index in range(count)]
    for axes in every:
        axes.grid(alpha=0.25)
    yield every
    handles, names = every[0].get_legend_handles_labels()
    if names:
        top.legend(handles, names, loc="outside lower center", ncols=int(width / 1.8), fontsize=9)


def panels(
    figure: "Figure", results: Results, by: Sequence[str], title: str, labels: tuple[str, str], log: str = ""
) -> Iterator[tuple["Axes", Table]]:
    """Axes for each combination of the values of `by`, with its rows. `log` names the logarithmic axes."""
    columns = dict(results)
    levels = [list(dict.fromkeys(columns[name].tolist())) for name in by]
    cells, across = list(product(*levels)), min(len(levels[-1]), 4) if by else 1
    with page(figure, results, title, len(cells), across) as every:
        for index, (axes, values) in enumerate(zip(every, cells, strict=True)):
            chosen = dict(zip(by, values, strict=True))
            names = (value if isinstance(value, str) else f"{n} = {value:g}" for n, value in chosen.items())
            axes.set(xlabel=labels[0], ylabel="" if index % across else labels[1])
            axes.set_title(", ".join(names), fontsize=10)
            for which in log:
                set_scale(axes, which, True)
            own = [
                all(columns[n][k] == value for n, value in chosen.items()) for k in range(len(results.rows))
            ]
            yield axes, {name: column[own] for name, column in columns.items()}


def curve(axes: "Axes", x: Any, y: Any, **style: Any) -> None:
    order = [k for k in np.argsort(x) if not np.isnan(y[k])]
    axes.plot(x[order], y[order], **style)


def points(axes: "Axes", table: Table, x: str, y: str, **style: Any) -> None:
    """The column y, with the column y_error as bars."""
    drawn: dict[str, Any] = {"marker": "o", "markersize": 3.5, "linestyle": "", "capsize": 2, "elinewidth": 1}
    axes.errorbar(table[x], table[y], table[f"{y}_error"], **drawn | style)
