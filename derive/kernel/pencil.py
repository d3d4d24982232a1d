"""The linear pencil of a matrix expression, and the block equation that its limit solves.

L = constant + Σ coefficient·(random matrix), in blocks. With D the common scale, a space of relative size w
has dimension w·D, and every random matrix here has entries of variance 1/D. G[i, j] is the limit of the trace
of block (i, j) of L⁻¹ over its dimension; it is zero unless i and j lie in the same space. It solves

    G = E[(constant - η(G))⁻¹],    η(G)[a.row, b.column] = Σ a.coefficient·b.coefficient·w·G[a.column, b.row],

summed over ordered pairs of entries a, b where b's matrix is the transpose of a's, with w the size of the
space of a.column. E is the mean over the atoms of a space, with the normalised trace over an atom's order.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import sympy as sp


@dataclass(frozen=True)
class Atom:
    """A share of a space, on which every deterministic matrix is one small matrix times an identity.

    `constant` has `order` consecutive rows and columns for each block of the space. The order is 1 unless the
    deterministic matrices do not commute.
    """

    weight: sp.Expr
    order: int
    constant: sp.ImmutableMatrix


@dataclass(frozen=True)
class Space:
    """The blocks of one dimension. `name` is that size as the author wrote it."""

    name: str
    size: sp.Expr
    blocks: tuple[int, ...]
    atoms: tuple[Atom, ...]


@dataclass(frozen=True)
class RandomEntry:
    """coefficient·matrix, or its transpose, in block (row, column). A Wigner matrix is its own transpose."""

    row: int
    column: int
    coefficient: sp.Expr
    matrix: str
    form: Literal["plain", "transposed", "symmetric"]

    def pairs_with(self, other: "RandomEntry") -> bool:
        return self.matrix == other.matrix and (self.form != other.form or self.form == "symmetric")


@dataclass(frozen=True)
class Inversion:
    """One inverse or log-determinant of the expression, of a matrix P that holds something random.

    On the blocks `diagonal` (several if P is a stack), the Schur complement of L within `blocks` is P, so
    subtracting z there from the constant gives P - z. `blocks` includes those of any inverses inside P.
    """

    text: str
    diagonal: tuple[int, ...]
    blocks: tuple[int, ...]
    # If P is a real symmetric matrix plus i·shift·I, that real shift; otherwise None.
    shift: sp.Expr | None
    # Whether there are other inversions inside this one.
    nested: bool


@dataclass(frozen=True)
class Pencil:
    """Coefficients hold parameters, unknowns and expectations, but no size and no trace."""

    spaces: tuple[Space, ...]
    entries: tuple[RandomEntry, ...]
    inversions: tuple[Inversion, ...]
    # lim tr/D is the sum of coefficient·w·G[row, column] over these (coefficient, row, column).
    trace: tuple[tuple[sp.Expr, int, int], ...] = ()
    # For a log-determinant: inversions[0] is P, and spans all of L. If it is not nested, det L = det P.
    is_logdet: bool = False

    def space_of(self, block: int) -> Space:
        return next(space for space in self.spaces if block in space.blocks)

    def rewritten(self, rewrite: Callable[[sp.Expr], sp.Expr]) -> "Pencil":
        """The pencil with each coefficient replaced by an equal one."""

        def atoms(space: Space) -> tuple[Atom, ...]:
            return tuple(Atom(rewrite(a.weight), a.order, a.constant.applyfunc(rewrite)) for a in space.atoms)

        return replace(
            self,
            spaces=tuple(replace(s, size=rewrite(s.size), atoms=atoms(s)) for s in self.spaces),
            entries=tuple(replace(entry, coefficient=rewrite(entry.coefficient)) for entry in self.entries),
            trace=tuple((rewrite(coefficient), row, column) for coefficient, row, column in self.trace),
        )

    @property
    def coefficients(self) -> list[sp.Expr]:
        """The distinct ones, without 0."""
        found: dict[sp.Expr, sp.Expr] = {}
        self.rewritten(lambda c: found.setdefault(sp.S(c), c))
        return [c for c in found if c != 0]

    @property
    def free_symbols(self) -> set[sp.Symbol]:
        return set(sp.Tuple(*self.coefficients).free_symbols)

    def self_energy(self) -> list[tuple[int, int, sp.Expr, int, int]]:
        """η as terms (i, j, c, k, l), each adding c·G[k, l] to η[i, j]."""
        return [
            (a.row, b.column, a.coefficient * b.coefficient * self.space_of(a.column).size, a.column, b.row)
            for a in self.entries
            for b in self.entries
            if a.pairs_with(b)
        ]
