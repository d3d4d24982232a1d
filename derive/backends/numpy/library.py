"""The part of the runtime that one module needs.

A module carries the definitions that it reaches by name, and of those only the parts that it can use:
- of a top-level dict keyed by function, the operators and each function that the module's code names;
- of a function's `_Rule`, the fields that its code reads, among those given on lines of their own;
- the arithmetic of complex decimals only if it can have complex values.
"""

import ast
import pkgutil
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from importlib import import_module
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np

from resolvent.derive import runtime
from resolvent.derive.runtime import functions

# What code needs is a set of names such as "_guarded" and "np.exp", of functions such as "exp()", of fields
# such as ".slopes", and this if it can have complex values.
_COMPLEX = "1j"
_ONLY_COMPLEX = frozenset({"_WIDE_COMPLEX", "_PAIR_COMPLEX", "off_line", "cut"})
# The functions that code can call without naming them.
_OPERATORS = (
    *("add", "subtract", "multiply", "divide", "floor_divide", "remainder", "divmod", "power", "matmul"),
    *("negative", "positive", "absolute", "invert", "bitwise_and", "bitwise_or", "bitwise_xor"),
    *("less", "less_equal", "greater", "greater_equal", "equal", "not_equal", "left_shift", "right_shift"),
)
# What printed code may import beyond the runtime's imports; and those of the file that needs Numba.
_MORE_IMPORTS = {"asdict": "dataclasses", "dataclass": "dataclasses", "copy": "copy", "Literal": "typing"}
_FOR_NUMBA = {"numba", "ThreadPoolExecutor"}
_Item = ast.expr | ast.keyword


class _Part(NamedTuple):
    """Lines of a definition, which a module carries if it needs all of `when`."""

    when: frozenset[str]
    uses: frozenset[str]
    lines: range


class _Definition(NamedTuple):
    names: frozenset[str]
    # Finds its parts. Doing that for the whole runtime would take half a second.
    read: Callable[[], list[_Part]]
    source: str

    @property
    def parts(self) -> list[_Part]:
        return self.read()

    def text(self, needed: set[str]) -> str:
        dropped = {line for part in self.parts if not part.when <= needed for line in part.lines}
        kept = "\n".join(text for line, text in enumerate(self.source.split("\n")) if line not in dropped)
        return re.sub(r"([({])\n *([)}])", r"\1\2", kept)


def names_in(tree: ast.AST, context: type = ast.expr_context) -> frozenset[str]:
    """The variables in the tree, or with a `context` only those that it loads or stores."""
    return frozenset(n.id for n in ast.walk(tree) if isinstance(n, ast.Name) and isinstance(n.ctx, context))


def _global(node: ast.stmt) -> frozenset[str]:
    """The names that a definition takes from outside itself."""
    parts = list(ast.walk(node))
    own = {part.arg for part in parts if isinstance(part, ast.arg)}
    variables = [part for part in parts if isinstance(part, ast.Name)]
    own |= {x.id for x in variables if isinstance(x.ctx, ast.Store)}
    # Decorators, annotations and defaults do not see the definition's own names.
    header = [*getattr(node, "decorator_list", [])]
    header += [node.args] if isinstance(node, ast.FunctionDef) else []
    return frozenset({x.id for x in variables} - own).union(*map(names_in, header))


def _needs(name: str) -> set[str]:
    """The name, its module, and the function under which tables list it: np.conj is conjugate, _erf erf."""
    module, _, member = name.rpartition(".")
    if module == "np":
        member = getattr(getattr(np, member, None), "__name__", member)
    is_function = module in ("np", "special") or name.startswith("_")
    return {name, name.partition(".")[0], *[f"{member.removeprefix('_')}()"] * is_function}


def _uses(node: ast.AST, outer: frozenset[str]) -> set[str]:
    """What the node itself needs, without its children. `outer` are the names that are not local."""
    match node:
        case ast.Name(id=name) if name in outer:
            return _needs(name)
        case ast.Attribute(value=ast.Name(id="np" | "special")):
            return _needs(ast.unparse(node))
        case ast.Attribute(attr=field):
            return {f".{field}"}
        case ast.Subscript(slice=ast.Constant(value=str(key))):
            return {f"{key}()"}
    return set()


def _optional(node: ast.stmt, names: frozenset[str]) -> Iterator[tuple[_Item, set[str], _Item]]:
    """The entries and fields that a module may do without: each, when it is needed, and where it starts."""
    if isinstance(table := getattr(node, "value", None), ast.Dict):
        keys = {key: str(key.value) for key in table.keys if isinstance(key, ast.Constant)}
        if all(callable(getattr(np, key, None) or vars(functions).get(f"_{key}")) for key in keys.values()):
            for key, value in zip(table.keys, table.values, strict=True):
                if isinstance(key, ast.Constant):
                    yield value, {f"{keys[key]}()", *[_COMPLEX] * bool(names & _ONLY_COMPLEX)}, key
    for call in ast.walk(node):
        if (
            isinstance(call, ast.Call)
            and call.keywords
            and ast.unparse(call.func).endswith(("_Rule", "._replace"))
        ):
            for field in (field for field in call.keywords if field.arg in functions._Rule._fields):
                yield field, {f".{field.arg}", *[_COMPLEX] * (field.arg in _ONLY_COMPLEX)}, field


def _above(lines: list[str], start: int) -> int:
    """The index of a line, or of the comment above it."""
    return _above(lines, start - 1) if lines[start - 1].lstrip().startswith("#") else start


def _definition(node: ast.stmt, names: frozenset[str], lines: list[str]) -> _Definition:
    top = _above(lines, min(part.lineno for part in [node, *getattr(node, "decorator_list", [])]) - 1)
    read = cache(partial(_parts, node, names, lines, top))
    return _Definition(names, read, "\n".join(lines[top : node.end_lineno]))


def _parts(node: ast.stmt, names: frozenset[str], lines: list[str], top: int) -> list[_Part]:
    optional: dict[ast.AST, tuple[set[str], range]] = {}
    outer, parts = _global(node), []
    for item, when, start in _optional(node, names):
        last = item.end_lineno or 0
        before = lines[start.lineno - 1].encode()[: start.col_offset]
        after = lines[last - 1].encode()[item.end_col_offset :]
        if not before.strip() and re.fullmatch(rb",( +#.*)?", after):
            optional[item] = when, range(_above(lines, start.lineno - 1) - top, last - top)

    def add_part(root: ast.AST, when: frozenset[str], span: range) -> None:
        uses, waiting = set(), [root]
        for item in waiting:
            if item is not root and item in optional:
                add_part(item, when | optional[item][0], optional[item][1])
            else:
                uses |= _uses(item, outer)
                waiting += ast.iter_child_nodes(item)
        parts.append(_Part(when, frozenset(uses), span))

    add_part(node, frozenset(), range(0))
    return parts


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
    imports = {name: (module, name) for name, module in _MORE_IMPORTS.items()}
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
                definitions.append(_definition(node, names, lines))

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
    nor its imports define are ignored. The code's `own` definitions replace those of the runtime. The code
    is `complex_valued` if it takes complex inputs or holds an imaginary constant; the name "1j" says so too.
    """
    (definitions, imports), replaced = _runtime(), frozenset(own)
    needed = {f"{name}()" for name in _OPERATORS}.union([_COMPLEX] * complex_valued, *map(_needs, names))
    definitions = [definition for definition in definitions if not definition.names & replaced]
    while True:
        reached = [definition for definition in definitions if definition.names & needed]
        uses = [part.uses for definition in reached for part in definition.parts if part.when <= needed]
        if needed.issuperset(more := frozenset().union(*uses)):
            break
        needed |= more
    lines = _import_lines([imports[name] for name in sorted(needed & imports.keys())])
    return lines, [definition.text(needed) for definition in reached]


@cache
def runtime_namespace() -> dict[str, Any]:
    """Everything that a NumPy module may carry or import, from the runtime as Python imports it."""
    names = {name: getattr(import_module(module), name) for name, module in _MORE_IMPORTS.items()}
    for file in pkgutil.iter_modules(runtime.__path__):
        if file.name != "compiled":
            names |= vars(import_module(f"{runtime.__name__}.{file.name}"))
    return {name: value for name, value in names.items() if not name.startswith("__")}


def public_names() -> set[str]:
    """The names with no underscore in front that a module may import or take from the runtime."""
    return {name for name in runtime_namespace() if not name.startswith("_")} | _FOR_NUMBA
