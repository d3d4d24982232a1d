"""Plain values as HTML."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape

# A matrix is printed whole if it has so few characters, or so few entries and is no multiple of I.
LONGEST, MOST_ENTRIES = 200, 64


def written(value: object) -> str:
    return f"[{', '.join(map(written, value))}]" if isinstance(value, list | tuple) else str(value)


def briefly(value: object) -> str:
    """A long multiple of I as that, and any other long matrix by its first entries."""
    text = written(value)
    if len(text) <= LONGEST or not text.startswith("[["):
        return text
    rows = [row.split(", ") for row in text[2:-2].split("], [")]
    first, order = rows[0][0], len(rows)
    if rows == [[first if i == j else "0" for j in range(order)] for i in range(order)]:
        return f"{first}*I({order})".removeprefix("1*")
    if order * len(rows[0]) <= MOST_ENTRIES:
        return text
    corner = [[*row[:4], *["..."] * (len(row) > 4)] for row in rows[:4]]
    return f"{written(corner + ['...'] * (order > 4))} ({order} × {len(rows[0])}, whole in the JSON)"


def table(header: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    head = "".join(f"<th>{escape(cell)}</th>" for cell in header)
    body = "".join(f"<tr>{''.join(f'<td>{escape(written(c))}</td>' for c in row)}</tr>" for row in rows)
    return f"<table><tr>{head}</tr>{body}</table>"


def witness(name: str, value: object) -> str:
    is_matrix = isinstance(value, list | tuple) and all(isinstance(row, list | tuple) for row in value)
    is_whole = is_matrix and briefly(value) == written(value)
    shown = table((), value) if is_whole else escape(briefly(value))  # type: ignore[arg-type]
    return f"<div>{escape(name)} = {shown}</div>"


def definitions(rows: Mapping[str, str]) -> str:
    return f"<dl>{''.join(f'<dt>{heading}</dt><dd>{cell}</dd>' for heading, cell in rows.items())}</dl>"
