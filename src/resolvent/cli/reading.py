"""How LaTeX in a source was read."""

from collections.abc import Collection, Mapping
from pathlib import Path

from resolvent.cli.console import note
from resolvent.derive.language.notation import as_text
from resolvent.evaluation.sources import load
from resolvent.reports.targets import identified


def show_reading(source: str, assume: Mapping[str, str], valued: Collection[str]) -> None:
    path = identified(source)
    if not (b"$" in path.read_bytes() if isinstance(path, Path) else "$" in source):
        return
    model = load(source, assume, valued=valued)
    sides = list(map(as_text, model.system_trees()))
    lines = [f"{lhs} = {rhs}" for lhs, rhs in zip(sides[::2], sides[1::2], strict=False)]
    lines = lines or [f"potential = {potential}" for potential in sides]
    for line in [*lines, *(f"{name} = {as_text(tree)}" for name, tree in model.output_trees().items())]:
        note(f"Read as: {line}")
