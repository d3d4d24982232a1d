"""A claim, as its author wrote it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import sympy as sp

from resolvent.derive.language.matrix_operators import Mean
from resolvent.derive.language.notation import RELATIONS, as_latex, as_text
from resolvent.derive.language.printing import text
from resolvent.derive.language.written import Tree, tree_of_formula

Expected = Literal["holds", "proved", "refuted"]


class Link(NamedTuple):
    """One comparison as the engine reads it. The sides are scalars, or matrices of one shape."""

    lhs: sp.Basic
    operator: str
    rhs: sp.Basic

    @property
    def sides(self) -> sp.Tuple:
        return sp.Tuple(self.lhs, self.rhs)

    def rewritten(self, rewrite: Callable[[sp.Basic], sp.Basic]) -> "Link":
        return Link(rewrite(self.lhs), self.operator, rewrite(self.rhs))

    def __str__(self) -> str:
        return f"{text(self.lhs)} {self.operator} {text(self.rhs)}"


@dataclass(frozen=True)
class Comparison:
    """A link with its sides and conditions as they were written."""

    link: Link
    sides: tuple[Tree, Tree] = field(compare=False)
    given: tuple[Tree, ...] = field(default=(), compare=False)

    @staticmethod
    def of(link: Link, given: tuple[Tree, ...] = ()) -> "Comparison":
        """The comparison for a link that the engine built, and that therefore has no written form."""
        return Comparison(link, (tree_of_formula(link.lhs), tree_of_formula(link.rhs)), given)

    def __str__(self) -> str:
        return f" {self.link.operator} ".join(map(as_text, self.sides))


@dataclass(frozen=True)
class Claim:
    """A chain of links, each starting where the last ended. It is about the points that meet `given`."""

    name: str
    comparisons: tuple[Comparison, ...]
    typed: str = field(compare=False)
    expect: Expected = "holds"
    note: str = ""

    @property
    def links(self) -> tuple[Link, ...]:
        return tuple(comparison.link for comparison in self.comparisons)

    @property
    def given(self) -> tuple[sp.Rel, ...]:
        return tuple(tree.meaning for tree in self.comparisons[0].given)

    def _shown(self, show: Callable[[Tree], str], signs: Mapping[str, str]) -> tuple[str, list[str]]:
        """The chain, and each of its conditions."""
        first = self.comparisons[0]
        rest = (f"{signs.get(c.link.operator, c.link.operator)} {show(c.sides[1])}" for c in self.comparisons)
        return " ".join([show(first.sides[0]), *rest]), list(map(show, first.given))

    def text(self) -> str:
        chain, given = self._shown(as_text, {})
        return chain + f", given {', '.join(given)}" * bool(given)

    def latex(self) -> str:
        chain, given = self._shown(as_latex, RELATIONS)
        return chain + (r"\qquad \left(" + r",\ ".join(given) + r"\right)") * bool(given)


def is_existence(condition: sp.Rel) -> bool:
    """Whether it is E = E for a mean that cancelled on reading, and so says only that the mean exists."""
    return bool(isinstance(condition, sp.Eq) and condition.lhs == condition.rhs and condition.has(Mean))


def plainly(condition: sp.Rel) -> str:
    """A condition as one would write it: phi < 1, and not 1 - phi > 0."""
    if condition.rhs != 0:
        return text(condition)
    terms = sp.Add.make_args(condition.lhs)
    left = sp.Add(*(term for term in terms if not term.could_extract_minus_sign()))
    relation = condition.func(left, left - condition.lhs, evaluate=False)
    return text(relation.reversed if left.is_number else relation)
