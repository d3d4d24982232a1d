"""Stein's identity, E(X_ij·f) = v·E(∂f/∂X_ij), for the terms of a formula."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

import sympy as sp

from resolvent.derive.calculus.matrices.means.closing import averaged
from resolvent.derive.calculus.matrices.means.expansion import Expansion
from resolvent.derive.calculus.matrices.means.integrability import Degree
from resolvent.derive.calculus.matrices.means.monomials import Monomial, Word, depends
from resolvent.derive.calculus.matrices.variation import Variation
from resolvent.derive.language import matrices as m
from resolvent.derive.language import records
from resolvent.derive.language.errors import BeyondMethod
from resolvent.derive.language.matrix_operators import Mean, mean


class Relation(NamedTuple):
    """Two formulas with equal means."""

    lhs: sp.Basic
    rhs: sp.Basic


def _is_continuous(formula: sp.Basic, degree: Degree) -> bool:
    """A root or a logarithm may jump across its cut."""
    parts = [*formula.atoms(*records.JUMPING, sp.Piecewise), *(x for x in formula.atoms(m.Mapped))]
    if any(x.has(*records.JUMPING, sp.Piecewise) and depends(x, degree.variables) for x in parts):
        return False
    cut = [*formula.atoms(m.LogDeterminant), *(x for x in formula.atoms(sp.Pow) if not x.exp.is_integer)]
    moving = (x.args[0] for x in cut if depends(x, degree.variables))
    return all(x.is_real if isinstance(x, sp.Expr) else m.Trace(x).is_real for x in moving)


class Terms:
    """The monomials of a formula, each with the part of its coefficient that is random."""

    def __init__(self, formula: sp.Basic, degree: Degree, apart: Iterable[m.Named]) -> None:
        """The fixed matrices `apart` stay letters of their own, and are not gathered into powers."""
        self.degree, self.expansion = degree, Expansion({*degree.variables, *apart}, opens=True)
        self.alphabet = self.expansion.alphabet
        found = (
            (monomial, sp.Mul(*(x for x in sp.Mul.make_args(term) if depends(x, degree.variables))))
            for monomial, c in self.expansion.expanded(formula).items()
            for term in sp.Add.make_args(sp.expand_mul(c, deep=False))
        )
        self.terms = list(dict.fromkeys(found))

    def spelt(self, monomial: Monomial, c: sp.Expr) -> sp.Basic:
        scalar = sp.Mul(c, *self.alphabet.traced(monomial.traces))
        return self.alphabet.spelt(monomial.word) * scalar if monomial.word else scalar

    def places(self, monomial: Monomial) -> Iterator[tuple[int, int, str]]:
        """The number of each word, 0 for the one that is not traced, and each place and letter in it."""
        for k, word in enumerate((monomial.word, *monomial.traces)):
            yield from ((k, i, letter) for i, letter in enumerate(word))

    def replaced(self, monomial: Monomial, k: int, i: int, letters: Word, length: int = 1) -> Monomial:
        words = [monomial.word, *monomial.traces]
        words[k] = words[k][:i] + letters + words[k][i + length :]
        return Monomial(words[0], tuple(words[1:]))

    def _relation(self, monomial: Monomial, c: sp.Expr, k: int, i: int, letter: str) -> Iterator[Relation]:
        """With a copy D of X for this factor, the mean is that of the derivative along D, averaged over D."""
        variable, is_transposed = self.alphabet.matrices[letter], False
        if isinstance(variable, m.Transposed):
            variable, is_transposed = variable.matrix, True
        if variable not in self.degree.variables:
            return
        copy = variable.func(f"#{variable.name}", *variable.args[1:])
        marker = self.alphabet.letter(copy.T if is_transposed else copy)
        lhs, marked = (self.spelt(x, c) for x in (monomial, self.replaced(monomial, k, i, (marker,))))
        with suppress(BeyondMethod):
            along = Variation({variable: copy})
            slope = along(marked) if monomial.word else along.scalar(marked)
            if _is_continuous(lhs, self.degree) and self.degree.is_integrable(sp.Tuple(lhs, slope)):
                rhs = averaged(mean(slope, sp.Tuple(copy))).formula
                if not rhs.has(Mean):
                    yield Relation(lhs, rhs)

    def plain(self) -> Iterator[Relation]:
        """One for each random matrix that is a factor."""
        for monomial, c in self.terms:
            for place in self.places(monomial):
                yield from self._relation(monomial, c, *place)

    def _under(self, letter: str) -> list[Word]:
        """The random products in the matrix that this letter inverts."""
        inverse = self.alphabet.matrices[letter]
        inside = inverse.matrix if isinstance(inverse, m.Transposed) else inverse
        if not isinstance(inside, m.Inverse) or letter not in self.alphabet.random:
            return []
        terms = self.expansion(inside.matrix if inside is inverse else inside.matrix.T)
        return [x.word for x in terms if self.alphabet.random.intersection(x.word)]

    def hidden(self) -> Iterator[Relation]:
        """Those for W·R and R·W in the place of R, or of R and a fixed neighbour, where R = inv(W + ...)."""
        fixed = set(self.alphabet.matrices) - self.alphabet.random
        for monomial, c in self.terms:
            for k, i, letter in self.places(monomial):
                own, shape = (monomial.word, *monomial.traces)[k], self.alphabet.shapes[letter]
                spots = [(i, 0), (i + 1, 0)]
                for j in ((i - 1) % len(own), (i + 1) % len(own)):
                    spots += [(j, 1)] * (own[j] in fixed and self.alphabet.shapes[own[j]] == shape)
                for word in self._under(letter):
                    for j, length in spots:
                        longer = self.replaced(monomial, k, j, word, length)
                        for step, x in enumerate(word):
                            yield from self._relation(longer, c, k, j + step, x)
