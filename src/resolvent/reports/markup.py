"""Plain values as HTML."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape


def written(value: object) -> str:
    return f"[{', '.join(map(written, value))}]" if isinstance(value, list | tuple) else str(value)


def table(header: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    head = "".join(f"<th>{escape(cell)}</th>" for cell in header)
    body = "".join(f"<tr>{''.join(f'<td>{escape(written(c))}</td>' for c in row)}</tr>" for row in rows)
    return f"<table><tr>{head}</tr>{body}</table>"


def witness(name: str, value: object) -> str:
    is_matrix = isinstance(value, list | tuple) and all(isinstance(row, list | tuple) for row in value)
    shown = table((), value) if is_matrix else escape(written(value))  # type: ignore[arg-type]
    return f"<div>{escape(name)} = {shown}</div>"


def definitions(rows: Mapping[str, str]) -> str:
    return f"<dl>{''.join(f'<dt>{heading}</dt><dd>{cell}</dd>' for heading, cell in rows.items())}</dl>"
