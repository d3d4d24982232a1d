"""An audit's claims, from its derivation files and its Python claims."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from resolvent.claims.audit import Entry, entries_of
from resolvent.claims.python import PythonClaim
from resolvent.reading.files import read_model


def assembled(folder: Path, names: Sequence[str], claims: Sequence[PythonClaim | str]) -> list[Entry]:
    """The claims of the derivation files of these names in the folder, and then `claims`.

    A string among those is the name of a file's claim, which stands there instead.
    """
    filed = [entry for name in names for entry in entries_of(read_model(folder / f"{name}.toml"))]
    named = {entry.name: entry for entry in filed}
    placed = [named[claim] if isinstance(claim, str) else claim for claim in claims]
    return [*(entry for entry in filed if entry.name not in claims), *placed]


def erratum(printed: PythonClaim, correction: str, **changes: Any) -> list[PythonClaim]:
    """A statement that is expected to fail, and its correction, tried on the same instances."""
    corrected = replace(printed, name=f"{printed.name}-corrected", statement=correction, note="", **changes)
    return [replace(printed, expect="refuted"), corrected]


def drawn(name: str, statement: str, sides: Callable[..., tuple[Any, Any]], **options: Any) -> PythonClaim:
    """A claim about a mean or a limit, where `sides(rng)` or `sides(rng, size)` draws what it needs."""
    return PythonClaim(
        name,
        statement,
        sample=lambda *arguments: {"pair": sides(*arguments)},
        sides=lambda pair: pair,
        mean="sizes" not in options,
        **options,
    )
