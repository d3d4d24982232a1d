"""A figure as PNG, SVG or PDF, with its data as CSV beside it."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from resolvent.derive.language.errors import InputError
from resolvent.reports.tables import Columns, table_file
from resolvent.reports.targets import Target, unnamed

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_CREATOR = "Drawn by Resolvent"
# With no date, so that the bytes repeat.
_METADATA: dict[str, dict[str, str | None]] = {
    ".png": {"Software": _CREATOR},
    ".svg": {"Creator": _CREATOR, "Date": None},
    ".pdf": {"Creator": _CREATOR, "CreationDate": None},
}


class FigureTargets(NamedTuple):
    image: Target
    table: Target


def figure_targets(name: str | Path, source: object, force: bool = False) -> FigureTargets:
    path = Path(name)
    if path.suffix.lower() not in _METADATA:
        raise InputError(f"cannot tell the format of the figure {path}. End its name in .png, .svg or .pdf.")
    return FigureTargets(Target(path, force), unnamed(path.with_suffix(".csv"), source, force))


@contextmanager
def new_figure() -> Iterator["Figure"]:
    """A figure to draw and save inside the block. Its text is never read as TeX."""
    import matplotlib.style
    from matplotlib.figure import Figure

    settings = {
        "text.parse_math": False,
        "svg.hashsalt": _CREATOR,
        "axes.spines.top": False,
        "legend.frameon": False,
    }
    with matplotlib.style.context(["default", settings]):
        yield Figure(figsize=(6.4, 4.2), layout="constrained")


def figure_files(targets: FigureTargets, figure: "Figure", data: Columns) -> dict[Target, bytes]:
    image, suffix = io.BytesIO(), targets.image.path.suffix.lower()
    figure.savefig(image, format=suffix[1:], dpi=130, metadata=_METADATA[suffix])
    return {targets.image: image.getvalue()} | table_file(targets.table, {}, data)
