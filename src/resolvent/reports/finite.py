"""Draws of finite matrices beside their limits: as points with error bars, and as rows of a table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING, Any

import numpy as np

from resolvent.reading.axes import Array
from resolvent.reading.sweep import Sweep
from resolvent.reports.curves import across_first, coordinate, real_parts
from resolvent.reports.tables import Columns, float_text, text_table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Points may widen the view by this share of its height, on each side.
REACH = 0.6


def _dimension(count: Fraction) -> str:
    return str(count) if count.denominator == 1 else f"{float(count):.1f}"


@dataclass(frozen=True)
class Finite:
    """Each column has an entry for each point. That of `draws` is a row, with one value for each repeat."""

    parameters: Columns
    places: Mapping[str, Array]
    # One that is not whole was rounded at random, with this mean.
    dimensions: Mapping[str, Sequence[Fraction]]
    draws: Mapping[str, Array]
    limits: Mapping[str, Array]
    seed: int
    notes: tuple[str, ...]

    @property
    def repeats(self) -> int:
        return int(next(iter(self.draws.values())).shape[1])

    @property
    def caption(self) -> str:
        spans = (
            f"{name} = {' to '.join(dict.fromkeys(map(_dimension, (min(counts), max(counts)))))}"
            for name, counts in self.dimensions.items()
        )
        return f"mean ± one standard deviation of {self.repeats} draws, with {', '.join(spans)}"

    def statistics(self, name: str) -> dict[str, list[str]]:
        rows = self.draws[name]
        with np.errstate(all="ignore"):
            deviation = rows.std(axis=1, ddof=1)
            found = {"mean": rows.mean(axis=1), "std": deviation, "stderr": deviation / self.repeats**0.5}
        columns = {**found, "limit": self.limits[name]}
        return {
            key: [float_text(x if x.imag else x.real) for x in column.tolist()]
            for key, column in columns.items()
        }

    def as_json(self) -> dict[str, Any]:
        return {
            "parameters": self.parameters,
            "sizes": {name: [*map(_dimension, counts)] for name, counts in self.dimensions.items()},
            "repeats": self.repeats,
            "seed": self.seed,
            "outputs": {
                name: {
                    key: [None if "nan" in x else x for x in column]
                    for key, column in self.statistics(name).items()
                }
                for name in self.draws
            },
        }

    def under(self, table: Columns) -> dict[str, list[str]]:
        """The table of the curves, and then a row for each point. An output's own column has the mean."""
        above, below = len(next(iter(table.values()))), len(next(iter(self.places.values())))
        own: dict[str, Sequence[str]] = {**self.parameters}
        extra = [("kind", ["simulated"] * below)]
        for name in self.draws:
            statistics = {k: ["" if "nan" in x else x for x in v] for k, v in self.statistics(name).items()}
            own[name] = statistics.pop("mean")
            extra += ((f"{name}_{key}", column) for key, column in statistics.items())
        extra += (*self.as_json()["sizes"].items(), ("repeats", [str(self.repeats)] * below))
        whole = {name: [*column, *own.get(name, [""] * below)] for name, column in table.items()}
        for k, (name, column) in enumerate(extra):
            while name in whole:
                name += "_"
            whole[name] = ["" if k else "limit"] * above + column
        return whole

    def text(self, swept: Sequence[str]) -> str:
        def short(column: Sequence[str], digits: int) -> list[str]:
            return [f"{x if x.imag else x.real:.{digits}g}" for x in map(complex, column)]

        left = {name: short(self.parameters[name], 6) for name in swept} | self.as_json()["sizes"]
        right: dict[str, list[str]] = {}
        for name in self.draws:
            found = self.statistics(name)
            pairs = zip(short(found["mean"], 5), short(found["std"], 2), strict=True)
            right |= {
                f"{name} (limit)": short(found["limit"], 5),
                f"{name} (simulated)": [*map(" ± ".join, pairs)],
            }
        rounded = any(x.denominator > 1 for counts in self.dimensions.values() for x in counts)
        remark = " A dimension that is not whole is rounded at random." * rounded
        return f"Simulated: the {self.caption}. Seed {self.seed}.{remark}\n{text_table(left, right)}\n"


def _widened(axes: "Axes", view: Sequence[float], values: Array) -> tuple[float, float]:
    """The view of the curves, with room for those of the values that are not far outside it."""
    scale = axes.yaxis.get_transform()
    (bottom, top), seen = scale.transform(np.array(view)), scale.transform(values[np.isfinite(values)])
    height = top - bottom
    near = seen[(bottom - REACH * height < seen) & (seen < top + REACH * height)]
    ends = np.min(near - height / 30, initial=bottom), np.max(near + height / 30, initial=top)
    low, high = scale.inverted().transform(np.array(ends))
    return low, high


def draw_points(panels: Mapping[str, "Axes"], sweep: Sweep, finite: Finite, like: Mapping[str, Array]) -> Any:
    """Over the curves of `draw_outputs`, in their colours. Returns the handle for a legend."""
    from matplotlib.lines import Line2D

    def along(name: str) -> Array:
        column = finite.places[name]
        return column.imag if coordinate(sweep, name).label == f"Im {name}" else column.real

    name, *other = across_first(sweep)
    x, curves = along(name), np.zeros(len(along(name)), int)
    if other:
        curves = np.abs(along(other[0])[:, None] - coordinate(sweep, other[0]).values).argmin(axis=1)
    label = finite.caption
    for panel, rows in real_parts(finite.draws, like).items():
        axes, view = panels[panel], panels[panel].get_ylim()
        with np.errstate(all="ignore"):
            mean, deviation = rows.mean(axis=1), rows.std(axis=1, ddof=1)
        low, high = _widened(axes, view, np.concatenate([mean, mean - deviation, mean + deviation]))
        if (view[1] - view[0]) <= 0.25 * max(map(abs, view)) and np.isfinite(mean).any():
            # A curve that is nearly flat gives the axis no scale of its own.
            low = min(low, np.nanmin(mean - 1.2 * deviation))
            high = max(high, np.nanmax(mean + 1.2 * deviation))
        for k, line in enumerate(axes.get_lines()):
            own = (curves == k) & np.isfinite(mean)
            style: dict[str, Any] = {"color": line.get_color(), "markersize": 3.5}
            axes.errorbar(
                x[own], mean[own], deviation[own], fmt="o", capsize=3, elinewidth=1, mfc="white", **style
            )
            for marker, edge, is_out in (("^", high, mean > high), ("v", low, mean < low)):
                if len(outside := x[own & is_out]):
                    label = f"{finite.caption}; a triangle is a mean beyond the axis"
                    axes.plot(outside, np.full(len(outside), edge), marker, clip_on=False, **style)
        axes.set_ylim(low, high)
    return Line2D([], [], color="0.2", marker="o", markersize=4, mfc="white", linestyle="", label=label)
