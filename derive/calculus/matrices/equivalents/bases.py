"""The linear relations among traces, which Q·D = I gives for each resolvent Q = D⁻¹.

If D = a·Σ + b·I, partial fractions bring Σᵖ·Qᵏ to a basis: the powers of Σ, and Σ·Qᵏ. Whatever can cancel
then does. The traces that a paper would show, such as Σ²·Q², come back through relations.
"""

from collections.abc import Iterable, Iterator
from functools import cache

import sympy as sp

from resolvent.derive.calculus.matrices.equivalents import algebra as a
from resolvent.derive.calculus.matrices.equivalents.algebra import Algebra, Atom, Element, Run, Word
from resolvent.derive.calculus.matrices.equivalents.scalars import ONE, ZERO, Polynomial, Ratio, single


def _power(atom: Atom, power: int) -> Word:
    return (((atom, sp.Integer(power)),),)


class Bases:
    def __init__(self, algebra: Algebra) -> None:
        self._algebra, self._scalars = algebra, algebra.scalars
        self._reduced = cache(self._reduce)

    def _shifts(self, run: Run) -> Iterator[tuple[Atom, Atom, Ratio, Ratio]]:
        """Each Q = (a·Σ + b·I)⁻¹ in the run, with Σ, a and b."""
        for atom, power in run:
            words = [word for word in atom.inverts or () if word]
            if power > 0 and len(words) == 1 and words[0] == _power(letter := a.atoms(words[0])[0], 1):
                terms = a.substituted(atom.inverts or {}, {self._scalars.offset: ZERO})
                if len(terms) == 2 and self._scalars.is_nonzero(terms[words[0]].top):
                    yield atom, letter, terms[words[0]], terms[()]

    def _reduce(self, run: Run) -> Element:
        for resolvent, letter, slope, shift in self._shifts(run):
            power, lower = dict(run).get(letter, 0), a.joined((run,), _power(resolvent, -1))
            if power >= 2:
                parts = {
                    a.joined(lower, _power(letter, -1)): ONE / slope,
                    a.joined((run,), _power(letter, -1)): -shift / slope,
                }
            elif 0 <= power < 1 and self._scalars.is_nonzero(shift.top):
                parts = {lower: ONE / shift, a.joined((run,), _power(letter, 1)): -slope / shift}
            else:
                continue
            return a.dot(
                (a.scalar(c), self._reduced(word[0]) if word else a.IDENTITY) for word, c in parts.items()
            )
        return {(run,): ONE}

    def _in_basis(self, word: Word) -> Element:
        result = a.IDENTITY
        for run in (word := a.cyclic(word)):
            result = a.times(result, self._reduced(run))
        # Where a run has become I, its neighbours have met.
        return result if result == {word: ONE} else self._whole(result)

    def _whole(self, element: Element) -> Element:
        return a.dot((a.scalar(c), self._in_basis(word)) for word, c in element.items())

    def trace(self, element: Element) -> Ratio:
        return self._algebra.trace(self._whole(element))

    def reductions(self, used: Iterable[int]) -> dict[int, Ratio]:
        """Each of these traces that is not in the basis, in those that are."""
        found = {v: self.trace({self._algebra.words[v]: ONE}) for v in used if v in self._algebra.words}
        return {v: value for v, value in found.items() if value != single(v)}

    def _neighbours(self, word: Word) -> Iterator[Word]:
        """With one Σ less beside each Q, or beside one, or one more where the Q outnumber them."""
        lowered = list(word)
        for k, run in enumerate(word):
            for _, letter, *_ in [*self._shifts(run)][:1]:
                powers = dict(run)
                if powers.get(letter, 0) >= 1:
                    (lowered[k],) = a.joined((run,), _power(letter, -1))
                    yield (*word[:k], lowered[k], *word[k + 1 :])
                for more in range(1, int(sum(p for x, p in run if x.inverts) - powers.get(letter, 0)) + 1):
                    yield a.joined(word[: k + 1], _power(letter, more), word[k + 1 :])
        yield tuple(lowered)

    def relations(self, used: Iterable[int]) -> list[Polynomial]:
        """Between these traces and others that may serve better."""
        algebra, found = self._algebra, []
        for word in (algebra.words[v] for v in used if v in algebra.words):
            for other in dict.fromkeys(self._neighbours(word)) if self._scalars.has_room else ():
                found.append(algebra.trace({other: ONE}) - self.trace({other: ONE}))
            mixed = [
                atom for atom in a.atoms(word) if atom.inverts and not [*self._shifts(_power(atom, 1)[0])]
            ]
            for zero in a.zeros_beside(word, mixed):
                if all(algebra.known_trace(part) is not None for part in zero):
                    found.append(algebra.trace(zero).substituted({self._scalars.offset: ZERO}))
        return list({str(relation.top): relation.top for relation in found if relation}.values())
