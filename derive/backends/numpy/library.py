"""The part of the runtime that one module needs."""

import ast
import re
import sys
from collections.abc import Iterable
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from resolvent.derive import runtime


class _Definition(NamedTuple):
    names: frozenset[str]
    uses: frozenset[str]
    source: str


def names_in(tree: ast.AST, context: type = ast.expr_context) -> frozenset[str]:
    """The variables in the tree, or with a `context` only those that it loads or stores."""
    return frozenset(n.id for n in ast.walk(tree) if isinstance(n, ast.Name) and isinstance(n.ctx, context))


def _global(node: ast.stmt) -> frozenset[str]:
    """The names that a definition takes from outside itself."""
    arguments = {part.arg for part in ast.walk(node) if isinstance(part, ast.arg)}
    # Decorators, annotations and defaults do not see the definition's own names.
    header = [*getattr(node, "decorator_list", [])]
    header += [node.args] if isinstance(node, ast.FunctionDef) else []
    names = (names_in(node) - arguments - names_in(node, ast.Store)).union(*map(names_in, header))
    members = [x for x in ast.walk(node) if isinstance(x, ast.Attribute) and isinstance(x.value, ast.Name)]
    return names | {name for name in map(ast.unparse, members) if name.partition(".")[0] in names}


def _defined(node: ast.stmt) -> frozenset[str]:
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        return frozenset({node.name})
    if isinstance(node, ast.Assign):
        return frozenset().union(*map(names_in, node.targets))
    return names_in(node.target) if isinstance(node, ast.AnnAssign) else frozenset()


@cache
def _runtime() -> tuple[list[_Definition], dict[str, tuple[str, str]]]:
    """Every top-level definition, each file after those it imports; and the source of each import."""
    definitions: list[_Definition] = []
    imports = {"dataclass": ("dataclasses", "dataclass"), "Literal": ("typing", "Literal")}
    package = runtime.__name__
    seen = set()

    def read(name: str) -> None:
        if name in seen:
            return
        seen.add(name)
        source = (files(package) / f"{name}.py").read_text(encoding="utf-8")
        lines = source.splitlines()
        for node in ast.parse(source).body:
            if isinstance(node, ast.Import):
                imports.update({a.asname or a.name: ("", ast.unparse(a)) for a in node.names})
            elif isinstance(node, ast.ImportFrom) and str(node.module).startswith(package):
                read(str(node.module).rpartition(".")[2])
            elif isinstance(node, ast.ImportFrom):
                imports.update({a.asname or a.name: (str(node.module), ast.unparse(a)) for a in node.names})
            elif names := _defined(node):
                first = min(part.lineno for part in [node, *getattr(node, "decorator_list", [])]) - 1
                while lines[first - 1].startswith("#"):
                    first -= 1
                definitions.append(
                    _Definition(names, _global(node), "\n".join(lines[first : node.end_lineno]))
                )

    for file in sorted(entry.name for entry in files(package).iterdir()):
        if file.endswith(".py"):
            read(file.removesuffix(".py"))
    return definitions, imports


def _import_lines(wanted: list[tuple[str, str]]) -> str:
    """The import statements, in the order that import sorters keep."""
    sections = []
    for standard in (True, False):
        group = [
            (module, name)
            for module, name in wanted
            if (re.split(r"[. ]", module or name)[0] in sys.stdlib_module_names) == standard
        ]
        lines = sorted(f"import {name}" for module, name in group if not module)
        for source in sorted({module for module, _ in group if module}):
            names = [name for module, name in group if module == source]
            names.sort(key=lambda name: (not name.isupper(), not name[0].isupper(), name.lower()))
            line = f"from {source} import {', '.join(names)}"
            # A sorter leaves the long form alone at any width, and 88 is its default.
            long_form = "\n    ".join([f"from {source} import (", *(f"{name}," for name in names)]) + "\n)"
            lines.append(line if len(line) <= 88 else long_form)
        sections.append("\n".join(lines))
    return "\n\n".join(filter(None, sections))


def support(
    names: Iterable[str], own: Iterable[str] = (), complex_valued: bool = True
) -> tuple[str, list[str]]:
    """The import lines and the runtime definitions that code reaches through the `names` that it uses.

    A function of NumPy is named in full, as "np.exp"; operators need no name. Names that neither the runtime
    nor its imports define are ignored. The code's `own` definitions replace those of the runtime.
    """
    (definitions, imports), replaced = _runtime(), frozenset(own)
    needed = {part for name in names for part in (name, name.partition(".")[0])}
    definitions = [definition for definition in definitions if not definition.names & replaced]
    while more := {name for d in definitions if d.names & needed for name in d.uses} - needed:
        needed |= more
    lines = _import_lines([imports[name] for name in sorted(needed & imports.keys())])
    return lines, [definition.source for definition in definitions if definition.names & needed]


def support_for(code: str, complex_valued: bool = True) -> tuple[str, list[str]]:
    """The support of the names that `code` uses and does not itself define."""
    body = ast.parse(code).body
    own = frozenset().union(*map(_defined, body))
    return support(frozenset().union(*map(_global, body)), own, complex_valued)
