"""Lines of Python laid out as a formatter would."""

import textwrap
from collections.abc import Sequence

WIDTH = 110

# Text, or a list that prints as a Python list.
Item = str | Sequence["Item"]


def _flat(item: Item) -> str:
    return item if isinstance(item, str) else f"[{', '.join(map(_flat, item))}]"


def bracketed(opening: str, items: Sequence[Item], closing: str, indent: int = 4) -> list[str]:
    """`opening items closing` on one line, or three for a call, if that fits. Else one item a line."""
    margin = " " * indent
    line = f"{margin}{opening}{', '.join(map(_flat, items))}{closing}"
    if len(line) <= WIDTH:
        return [line]
    inner = f"{margin}    {', '.join(map(_flat, items))}"
    if opening.endswith("(") and not opening.endswith(" (") and len(items) > 1 and len(inner) <= WIDTH:
        return [margin + opening, inner, margin + closing]
    lines = [margin + opening]
    for item in items:
        lines += [f"{margin}    {item},"] if isinstance(item, str) else bracketed("[", item, "],", indent + 4)
    return [*lines, margin + closing]


def float_literal(number: float) -> str:
    """A round number, to six digits."""
    return f"{number:g}".replace("e+", "e")


def packed(opening: str, items: Sequence[Item], closing: str, indent: int = 4) -> list[str]:
    """As `bracketed`, for the arguments of a function, which share a line of their own if they fit on it."""
    lines = bracketed(opening, items, closing, indent)
    middle = " " * (indent + 4) + ", ".join(map(_flat, items))
    return [lines[0], middle, lines[-1]] if lines[1:] and len(middle) <= WIDTH else lines


def function_source(name: str, arrays: Sequence[str], body: Sequence[str], returns: str = "Array") -> str:
    header = packed(f"def {name}(", [f"{array}: Array" for array in arrays], f") -> {returns}:", 0)
    return "\n".join([*header, *body])


def docstring(paragraphs: Sequence[str], indent: int = 0) -> list[str]:
    """A docstring in which any text stays text. Paragraphs that begin with spaces keep their lines."""
    margin = " " * indent
    blocks = []
    for paragraph in filter(str.strip, paragraphs):
        listing = paragraph.startswith(" ")
        lines = paragraph.split("\n") if listing else [" ".join(paragraph.split())]
        wrapped = [
            part
            for line in lines
            for part in textwrap.wrap(
                "".join(c if c.isprintable() else " " for c in line),
                WIDTH - indent - 10,
                subsequent_indent=" " * 8 * listing,
                break_on_hyphens=False,
            )
        ]
        blocks.append("\n".join(margin + line for line in wrapped))
    text = "\n\n".join(blocks).strip().replace("\\", "\\\\").replace('"', '\\"')
    return f'{margin}"""{text}\n{margin}"""'.split("\n") if "\n" in text else [f'{margin}"""{text}"""']
