"""Python expressions as trees, and the statements that compute each repeated part once."""

import ast
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

# A longer expression has its longest parts named.
LONGEST = 88


@dataclass(frozen=True)
class Term:
    """`template` has {0}, {1}, ... for the parts. `bound` has the variables of loops and lambdas in it."""

    template: str
    parts: tuple["Term", ...] = ()
    bound: frozenset[str] = frozenset()

    @cached_property
    def _hash(self) -> int:
        return hash((self.template, self.parts))

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def is_free(self) -> bool:
        """Whether it costs nothing to repeat."""
        is_view = self.template in ("{0}.T", "{0}[:, None]", "{0}[None, :]")
        return not self.parts or (is_view and self.parts[0].is_free)


def term(template: str, *parts: Term) -> Term:
    if template == "{0}.T" and parts[0].template == template:
        return parts[0].parts[0]
    return Term(template, parts, frozenset().union(*(part.bound for part in parts)))


def binding(variable: Term, template: str, *parts: Term) -> Term:
    """A term whose template binds the variable."""
    return Term(template, parts, term(template, *parts).bound - variable.bound)


def statements(root: Term, names: Mapping[Term, Callable[[], str]], fresh: Callable[[], str]) -> list[str]:
    """The assignments, and last the expression of the root. Each part that is in `names` gets its name."""
    uses, lines, texts = Counter[Term](), [], dict[Term, str]()

    def count(node: Term) -> None:
        uses[node] += 1
        if uses[node] == 1 or node.is_free or node.template == "{0}.T":
            for part in node.parts:
                count(part)

    def assign(node: Term) -> None:
        lines.append(f"{(name := names.get(node, fresh)())} = {texts[node]}")
        texts[node] = name

    def joined(node: Term) -> str:
        text = node.template.format(*(f"({texts[part]})" for part in node.parts))
        return ast.unparse(ast.parse(text, mode="eval"))

    def write(node: Term) -> None:
        if node in texts:
            return
        for part in node.parts:
            write(part)
        for part in sorted(node.parts, key=lambda part: -len(texts[part])):
            if len(joined(node)) > LONGEST and len(texts[part]) > 12 and not part.bound:
                assign(part)
        texts[node] = joined(node)
        is_shared = (uses[node] > 1 and node.template != "{0}.T") or node in names
        if is_shared and not (node.is_free or node.bound or node is root):
            assign(node)

    count(root)
    write(root)
    return [*lines, texts[root]]
