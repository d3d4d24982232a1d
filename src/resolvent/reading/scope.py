"""What the names in a formula mean."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import sympy as sp

from resolvent.derive.language.vectors import Vector
from resolvent.reading import syntax


@dataclass(frozen=True)
class Scope:
    """What names mean. Every name here is in canonical form."""

    values: Mapping[str, sp.Expr] = field(default_factory=dict)
    functions: frozenset[str] = frozenset()
    # Parameters, unknowns and definitions: these hide a built-in function of the same name.
    declared: frozenset[str] = frozenset()
    # Outputs hide nothing, so that max = "max(a, b)" can be written.
    outputs: frozenset[str] = frozenset()
    # The names that each formula, default or unknown depends on as written, and the names of matrices.
    uses: Mapping[str, list[str]] = field(default_factory=dict)
    matrices: frozenset[str] = frozenset()
    # The matrices that are declared as random, over which E can be taken.
    random: frozenset[str] = frozenset()
    # The sizes that have a proportion.
    proportional: frozenset[sp.Symbol] = frozenset()
    vectors: Mapping[str, Vector] = field(default_factory=dict)
    # The symbols that `subs` can replace.
    parameters: frozenset[sp.Symbol] = frozenset()
    admits_infinity: bool = False
    # Inside the value of a function parameter there is no fixed point, so diff is carried out at once.
    in_function: bool = False
    # By the id of each node that has been read: what it came to; and the variables of a diff, a mean or an
    # entrywise, with the parts that it acts on. The statement as written is put together from these.
    meanings: dict[int, sp.Basic] = field(default_factory=dict)
    binders: dict[int, tuple[Sequence[sp.Symbol], Sequence[syntax.Node]]] = field(default_factory=dict)

    @property
    def names(self) -> set[str]:
        return {*self.values, *self.functions, *self.vectors, *self.declared, *self.outputs}

    def binding(self, variables: Mapping[str, sp.Expr]) -> "Scope":
        return replace(
            self,
            values={**self.values, **variables},
            declared=self.declared | set(variables),
            uses={name: used for name, used in self.uses.items() if name not in variables},
            matrices=self.matrices - set(variables),
            random=self.random - set(variables),
        )


# `expressions.scalar`, which is handed to the readers that it calls.
ScalarReader = Callable[[syntax.Node, Scope], sp.Expr]
