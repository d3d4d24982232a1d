"""The branch of log det M for each irreducible block M of constant - η(G), continued from P + i∞.

If real factors on its rows make the pencil symmetric, then Im M is semidefinite while P is off the real
axis, and so is that of every Schur complement. Each pivot then stays in one half-plane, and a product of two
within one turn.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import sympy as sp

from resolvent.derive.calculus.matrices.inverses import Index, SmallInverse
from resolvent.derive.calculus.matrices.self_consistency import (
    OFFSET,
    Place,
    SelfConsistency,
    coefficients,
    constant_rows,
)
from resolvent.derive.calculus.matrices.sums import IrreducibleError, Sums, is_real

_UNSURE = "the branch of the logarithm cannot be told from a formula"


class Logarithm(NamedTuple):
    """power·log(argument) + iπ·half_turns for P above the axis, with a principal logarithm.

    For a real P and a negative argument, the first term has the imaginary part π·sign(side).
    """

    argument: sp.Expr
    side: sp.Expr = sp.S.One
    half_turns: int = 0
    power: int = 1

    def rewritten(self, rewrite: Callable[[sp.Expr], sp.Expr]) -> "Logarithm":
        return self._replace(argument=rewrite(self.argument), side=rewrite(self.side))

    def negative_share(self) -> sp.Expr:
        return sp.Piecewise((0, self.argument > 0), (1, self.side > 0), (-1, True))


class Branches:
    """Finds each `Logarithm`. Links are the blocks outside P; their determinant at i∞ is divided out."""

    def __init__(self, reduced: SelfConsistency, is_definite: bool, sums: Sums) -> None:
        self._reduced, self._is_definite, self._sums = reduced, is_definite, sums
        self._moving = {OFFSET, *reduced.formulas}

    def at_infinity(self, value: sp.Expr, place: Place | None = None) -> sp.Expr:
        """The limit of the value, or of its product with an entry of G."""
        limit = self._sums.substituted(value, self._reduced.at_infinity)
        return limit if place is None else limit * self._reduced.trace_at_infinity(*place)

    def of(self, inverse: SmallInverse, group: tuple[Index, ...]) -> Logarithm:
        determinant = inverse.minor(group, group)
        far = self._determinant_at_infinity(inverse, group)
        argument = self._sums.times(determinant, 1 / far)
        # Along P + ε a definite P meets no singularity, so the determinant keeps its sign.
        if self._is_definite or argument == 1:
            return Logarithm(argument)
        fixed = self._fixed(inverse, group)
        rest = [index for index in group if index not in fixed]
        scales = [self._scales[block] for block, _ in rest]
        unit = inverse.minor(fixed, fixed)
        links = sum(block not in self._reduced.diagonal for block, _ in rest)
        if len(rest) == 1:
            return Logarithm(argument, scales[0] * far / unit)
        if len(rest) == 2 and all(scale.is_positive for scale in scales) and (links < 2 or far / unit < 0):
            pivots = [inverse.minor((*fixed, index), (*fixed, index)) for index in rest]
            trace = self._sums.dot((scale / unit, pivot) for scale, pivot in zip(scales, pivots, strict=True))
            return Logarithm(argument, -trace) if far / unit < 0 else Logarithm(-argument, -trace, 1)
        if links == len(rest) and self._is_saddle(argument, group):
            return Logarithm(
                argument, -sp.Add(*(s * argument.diff(x) for x, s in self._reduced.signs.items()))
            )
        raise IrreducibleError(_UNSURE)

    def _determinant_at_infinity(self, inverse: SmallInverse, group: tuple[Index, ...]) -> sp.Expr:
        links = tuple(index for index in group if index[0] not in self._reduced.diagonal)
        far = self.at_infinity(inverse.minor(links, links))
        if not far.is_Rational or far == 0:
            raise IrreducibleError(_UNSURE)
        return far

    def _fixed(self, inverse: SmallInverse, group: tuple[Index, ...]) -> tuple[Index, ...]:
        """Some links whose determinant is a number, so that eliminating them changes only a constant."""
        fixed: tuple[Index, ...] = ()
        while True:
            free = [index for index in group if index not in fixed and index[0] not in self._reduced.diagonal]
            for more in (*combinations(free, 1), *combinations(free, 2)):
                minor = inverse.minor(fixed + more, fixed + more)
                if minor.is_Rational and minor != 0:
                    fixed += more
                    break
            else:
                return fixed

    def _is_saddle(self, determinant: sp.Expr, group: Sequence[Index]) -> bool:
        """Whether the determinant has degree ≤ 2 in unknowns of one half-plane, and no positive top term.

        Having no zero there, it turns by at most 2π, from one end of the negative axis to the other.
        """
        reduced, blocks = self._reduced, {block for block, _ in group}
        read = [(k, n) for i, j, _, k, n in reduced.pencil.self_energy() if i in blocks and j in blocks]
        for place in (place for place in read if reduced.values[place] != 0):
            if place[0] != place[1] or not self._scales[place[0]].is_positive:
                return False
        places = [reduced.places[x] for x in determinant.free_symbols & self._moving]
        if any(k != n or not self._scales[k].is_positive for k, n in places):
            return False
        determinant = determinant.xreplace({x: sign * x for x, sign in reduced.signs.items()})
        for monomial, coefficient in coefficients(determinant, self._moving).items():
            degree = sum(power for base, power in monomial.as_powers_dict().items() if base != 1)
            if degree > 2 or (degree == 2 and not coefficient.is_nonpositive):
                return False
        return True

    @cached_property
    def _scales(self) -> dict[int, sp.Expr]:
        """Real factors for the rows, 1 on the blocks of P, that make the pencil symmetric."""
        pencil, diagonal = self._reduced.pencil, self._reduced.diagonal
        pairs = []
        for a in pencil.entries:
            mirrors = (
                b for b in pencil.entries if a.pairs_with(b) and (b.column, b.row) == (a.row, a.column)
            )
            pairs.append((a.row, a.column, a.coefficient, sp.Add(*(b.coefficient for b in mirrors))))
        for space in pencil.spaces:
            for atom in range(len(space.atoms)):
                rows = constant_rows(space, atom, space.blocks)
                places = [(i, j) for i in rows for j in rows[i] if i != j or i[0] not in diagonal]
                for i, j in places:
                    pairs.append((i[0], j[0], rows[i][j], rows[j].get(i, sp.S.Zero)))
        if not all(back != 0 and is_real(forth) for *_, forth, back in pairs):
            raise IrreducibleError(_UNSURE)
        scales = dict.fromkeys(diagonal, sp.S.One)
        while new := {
            j: scales[i] * forth / back for i, j, forth, back in pairs if i in scales and j not in scales
        }:
            scales.update(new)
        if any(i not in scales or scales[i] * forth != scales[j] * back for i, j, forth, back in pairs):
            raise IrreducibleError(_UNSURE)
        return scales
