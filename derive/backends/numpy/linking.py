"""Printed pieces and the runtime that they reach, as one file."""

from collections.abc import Collection, Sequence
from itertools import pairwise

from resolvent.derive.backends.numpy.library import support
from resolvent.derive.backends.numpy.source import Source

RUNTIME = "# The runtime: the part of Resolvent's solvers and arithmetic that the code above reaches."
_ARRAY = """\
# NumPy's types do not say what each of its functions returns.
# mypy: warn-return-any=False
Array: TypeAlias = {}"""


def _is_constant(definition: str) -> bool:
    return not any(line.startswith(("def ", "class ")) for line in definition.splitlines())


def linked(
    first: Sequence[Source],
    last: Sequence[Source] = (),
    *,
    header: str = "",
    own: Collection[str] = (),
    complex_valued: bool = True,
) -> str:
    """The header, imports and type aliases; then `first`, the runtime, and `last`, which runs it on import.

    The pieces' `own` names replace those of the runtime.
    """
    names = frozenset({"np", "NDArray", "TypeAlias"}).union(*(piece.uses for piece in (*first, *last)))
    imports, definitions = support(names, [*own, "Array"], complex_valued)
    array = _ARRAY.format(
        "NDArray[np.inexact] | complex" if complex_valued else "NDArray[np.float64] | float"
    )
    aliases = [text for text in definitions if _is_constant(text) and ": TypeAlias = " in text]
    rest = [text for text in definitions if text not in aliases]
    runtime = f"{RUNTIME}\n\n\n{rest[0]}" if rest else ""
    for previous, text in pairwise(rest):
        runtime += ("\n" if _is_constant(previous) and _is_constant(text) else "\n\n\n") + text
    head = "\n\n".join(filter(None, [header, imports, "\n".join([array, *aliases])]))
    parts = [head, *(piece.text for piece in first), runtime, *(piece.text for piece in last)]
    return "\n\n\n".join(filter(None, parts)) + "\n"
