"""How LaTeX in a source was read."""

from collections.abc import Collection, Mapping
from os.path import isfile
from pathlib import Path

from resolvent.cli.console import note
from resolvent.derive.language.notation import as_text
from resolvent.reading.files import one_liner, read_model


def show_reading(source: str, assume: Mapping[str, str], valued: Collection[str]) -> None:
    is_file = isfile(source)
    if not (b"$" in Path(source).read_bytes() if is_file else "$" in source):
        return
    model = read_model(Path(source)) if is_file else one_liner(source, assume, valued)
    sides = list(map(as_text, model.system_trees()))
    lines = [f"{lhs} = {rhs}" for lhs, rhs in zip(sides[::2], sides[1::2], strict=False)]
    lines = lines or [f"potential = {potential}" for potential in sides]
    for line in [*lines, *(f"{name} = {as_text(tree)}" for name, tree in model.output_trees().items())]:
        note(f"Read as: {line}")
