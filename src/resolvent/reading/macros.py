"""A file's own functions and laws, copied into each syntax tree that uses them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from itertools import count

from resolvent.derive.language.errors import InputError
from resolvent.reading import limits, syntax
from resolvent.reading.names import checked_name

_USAGE = 'Write a function with its arguments, in quotes, as in "soft(x, t)" = "...".'


@dataclass(frozen=True)
class Macro:
    place: str
    arguments: tuple[str, ...]
    body: syntax.Node


def signature(key: object) -> tuple[str, tuple[str, ...]]:
    """The name and the arguments in a key of [functions]."""
    try:
        head = syntax.parse(str(key))
    except InputError:
        raise InputError(_USAGE) from None
    names = [x.name for x in head.children if isinstance(x, syntax.Name)]
    if not isinstance(head, syntax.Call) or head.keywords or not names or len(names) < len(head.operands):
        raise InputError(_USAGE)
    if len(set(names)) < len(names):
        raise InputError("two arguments have the same name. Rename one of them.")
    return checked_name(head.name), tuple(map(checked_name, names))


@dataclass
class Paster:
    """A body sees its arguments and then the file's names, never the variables around the call."""

    functions: dict[str, Macro]
    laws: dict[str, Macro]
    _serial: "count[int]" = field(default_factory=count)
    _open: list[str] = field(default_factory=list)

    def __call__(self, tree: syntax.Node) -> syntax.Node:
        return self._pasted(tree, {}, frozenset())

    def function(self, name: str, tree: syntax.Node, operands: tuple[syntax.Node, ...]) -> syntax.Pasted:
        """A call of the function, which stands where `tree` does."""
        macro = self.functions[name]
        if len(operands) != (wanted := len(macro.arguments)):
            usage = f"It is declared as {name}({', '.join(macro.arguments)})."
            plural = "s" * (wanted > 1)
            raise tree.place.error(
                f"{name} takes {wanted} argument{plural}, but is given {len(operands)}", usage
            )
        serial = next(self._serial)
        names = {x: f"{x}#m{serial}" for x in macro.arguments}
        return syntax.Pasted(
            tree.place, operands, name, tuple(names.values()), self._body(name, macro, names)
        )

    def law(self, name: str) -> syntax.Node:
        return self._body(name, self.laws[name], {})

    def _body(self, name: str, macro: Macro, names: Mapping[str, str]) -> syntax.Node:
        if name in self._open:
            cycle = " -> ".join([*self._open[self._open.index(name) :], name])
            raise InputError(f"{macro.place} is circular: {cycle}. For repeated steps use [recursion].")
        if next(self._serial) > 2 * limits.PASTED_CALLS or len(self._open) > limits.PASTED_DEPTH:
            raise InputError(
                f"the file's functions are called more than {limits.PASTED_CALLS:,} times, or more than "
                f"{limits.PASTED_DEPTH} deep. Name shared values in [definitions], or use [recursion]."
            )
        self._open.append(name)
        try:
            paste = self._law if name in self.laws else self._pasted
            return paste(macro.body, names, frozenset())
        finally:
            self._open.pop()

    def _refuse_capture(
        self, tree: syntax.Node, name: str, body: syntax.Node, bound: Collection[str]
    ) -> None:
        for x in (x for x in syntax.free_names(body) if x in bound):
            remedy = f"make {x} an argument of {name}" if name in self.functions else "write the law out"
            raise tree.place.error(
                f"{name} uses {x}, which is also the variable around it, so there are two readings: that "
                f"variable, or a name of the file,",
                f"For the first, {remedy}. For the second, give the variable a name of its own.",
            )

    def _law(self, tree: syntax.Node, names: Mapping[str, str], bound: frozenset[str]) -> syntax.Node:
        if isinstance(tree, syntax.Name) and tree.name in self.laws:
            self._refuse_capture(tree, tree.name, body := self.law(tree.name), bound)
            return body
        if isinstance(tree, syntax.Call) and tree.name in self.laws:
            raise tree.place.error(f"the law {tree.name} takes no arguments", f"Write law={tree.name}.")
        if not isinstance(tree, syntax.Call) or tree.name != "mixture":
            return self._parts(tree, names, bound) if isinstance(tree, syntax.Branch) else replace(tree)

        def part(key: str, value: syntax.Node) -> syntax.Node:
            if key != "laws" or not isinstance(value, syntax.List):
                return self._pasted(value, names, bound)
            return replace(value, operands=tuple(self._law(law, names, bound) for law in value.operands))

        operands = tuple(part("laws" * (k == 0), value) for k, value in enumerate(tree.operands))
        return replace(tree, operands=operands, keywords=tuple((k, part(k, v)) for k, v in tree.keywords))

    def _pasted(self, tree: syntax.Node, names: Mapping[str, str], bound: frozenset[str]) -> syntax.Node:
        """A copy in which arguments have their new `names`. `bound` are the variables around it."""
        if isinstance(tree, syntax.Name):
            if tree.name not in names and tree.name not in bound:
                if tree.name in self.functions:
                    raise tree.place.error(
                        f"the function {tree.name!r} has no argument", f"Write {tree.name}(...)."
                    )
                if tree.name in self.laws:
                    advice = f"Average over it, as in E(f, x, law={tree.name})."
                    raise tree.place.error(f"{tree.name} is a law, but stands for a number", advice)
            return replace(tree, name=names.get(tree.name, tree.name))
        if isinstance(tree, syntax.Pasted):
            return tree
        if isinstance(tree, syntax.Call) and tree.name in self.functions:
            if tree.keywords:
                raise tree.place.error(f"{tree.name} takes no named argument")
            call = self.function(tree.name, tree, tuple(self._pasted(x, names, bound) for x in tree.operands))
            self._refuse_capture(tree, tree.name, call.body, bound)
            return call
        return self._parts(tree, names, bound) if isinstance(tree, syntax.Branch) else replace(tree)

    def _parts(self, tree: syntax.Branch, names: Mapping[str, str], bound: frozenset[str]) -> syntax.Node:
        if not isinstance(tree, syntax.Call):
            return replace(tree, operands=tuple(self._pasted(x, names, bound) for x in tree.operands))
        operands, first = [*tree.operands], tree.operands[0] if tree.operands else None
        variables, reach = syntax.bound_by(tree)
        if tree.name in syntax.TAKE_A_FUNCTION and isinstance(first, syntax.Name):
            reach = 1
            if first.name in self.functions:
                operands[0] = self.function(first.name, first, (syntax.Name(first.place, "x"),))
                self._refuse_capture(first, first.name, operands[0].body, {*bound, "x"})  # type: ignore[attr-defined]
        else:
            inner = {old: new for old, new in names.items() if old not in variables}
            operands[:reach] = [self._pasted(x, inner, bound | variables) for x in operands[:reach]]
        operands[reach:] = [self._pasted(x, names, bound) for x in operands[reach:]]
        keywords = (
            (key, (self._law if key == "law" else self._pasted)(value, names, bound))
            for key, value in tree.keywords
        )
        return replace(tree, operands=tuple(operands), keywords=tuple(keywords))
