"""A printed function, changed to compute only the outputs that are asked for."""

import ast
from itertools import groupby

from resolvent.derive.backends.numpy.layout import bracketed
from resolvent.derive.backends.numpy.library import names_in


def selecting(source: str, count: int) -> str:
    """`source` returns a list, whose entry k belongs to output k mod `count`. It gains a first argument,
    which says of each output whether it is wanted. The entries of the others are 0.
    """
    (function,), lines = ast.parse(source).body, source.splitlines()
    assert isinstance(function, ast.FunctionDef)
    *body, last = function.body
    assert isinstance(last, ast.Return) and isinstance(last.value, ast.List)
    signature = ["_wanted: list[bool]", *(f"{argument.arg}: Array" for argument in function.args.args)]
    header = bracketed(f"def {function.name}(", signature, ") -> list[Array]:", 0)
    if count == 1:
        return "\n".join([*header, *lines[function.body[0].lineno - 1 :]])
    # Each statement as its lines, with the outputs that need it.
    statements: list[tuple[list[str], frozenset[int]]] = []
    users: dict[str, frozenset[int]] = {}

    def note(text: list[str], node: ast.AST, outputs: frozenset[int]) -> None:
        statements.insert(0, (text, outputs))
        users.update({name: users.get(name, frozenset()) | outputs for name in names_in(node, ast.Load)})

    for k, entry in sorted(enumerate(last.value.elts), key=lambda pair: -(pair[0] % count)):
        note([f"    _values[{k}] = {ast.get_source_segment(source, entry)}"], entry, frozenset({k % count}))
    for statement in reversed(body):
        outputs = frozenset().union(*(users.get(name, ()) for name in names_in(statement, ast.Store)))
        note(lines[statement.lineno - 1 : statement.end_lineno], statement, outputs)
    # What more outputs need comes first. All that need its users need a statement, so the order holds.
    statements.sort(key=lambda pair: (-len(pair[1]), sorted(pair[1])))
    printed = [f"    _values: list[Array] = [0.0] * {len(last.value.elts)}"]
    for outputs, group in groupby(statements, key=lambda pair: pair[1]):
        own = [line for text, _ in group for line in text]
        if 0 < len(outputs) < count and len(outputs) <= 6:
            printed.append(f"    if {' or '.join(f'_wanted[{k}]' for k in sorted(outputs))}:")
            own = [f"    {line}" for line in own]
        printed += own
    return "\n".join([*header, *printed, "    return _values"])
