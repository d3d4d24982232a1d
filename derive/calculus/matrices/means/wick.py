"""The mean of a polynomial: pair the first random factor with each other one, and remember each product."""

from collections import Counter
from collections.abc import Iterator

import sympy as sp

from resolvent.derive.calculus.matrices.means.monomials import (
    MAX_DEGREE,
    MAX_TERMS,
    Alphabet,
    Monomial,
    Sum,
    TooLargeError,
    too_many_terms,
)
from resolvent.derive.language import matrices as m

# The cost of adding up one term, as a share of that of a new product.
_PER_TERM = 0.02


def check_degree(degree: int, variable: m.Named) -> None:
    if degree > MAX_DEGREE:
        raise TooLargeError(
            f"this mean has degree {degree} in {variable.name}, and an exact mean takes at most {MAX_DEGREE}."
        )


class _Pairings:
    """Counts the pairings that lead to each monomial. Sizes stay as traces of identities."""

    def __init__(self, alphabet: Alphabet, variable: m.Named) -> None:
        self.alphabet, self.variable = alphabet, variable
        self.letter = alphabet.letter(variable)
        self.own = {self.letter, alphabet.turned[self.letter]}
        self.rows, self.columns = map(alphabet.identity, variable.shape)
        self.known: dict[Monomial, Counter[Monomial]] = {}

    def _paired(self, monomial: Monomial) -> Iterator[Monomial | None]:
        factors = self.alphabet.wiring(monomial)
        rest = [factor for factor in factors if factor[0] not in self.own]
        (i, j), *others = [(a, b) if x == self.letter else (b, a) for x, a, b in factors if x in self.own]
        for place, ends in enumerate(others):
            kept = rest + [(self.letter, *other) for other in others[:place] + others[place + 1 :]]
            for a, b in (ends, ends[::-1])[: 1 + self.variable.is_symmetric]:
                yield self.alphabet.read([*kept, (self.rows, i, a), (self.columns, j, b)])

    def __call__(self, monomial: Monomial) -> Counter[Monomial]:
        fixed = tuple(trace for trace in monomial.traces if self.own.isdisjoint(trace))
        if fixed:
            found = self(Monomial(monomial.word, tuple(w for w in monomial.traces if w not in fixed)))
            return Counter({Monomial(x.word, tuple(sorted(x.traces + fixed))): k for x, k in found.items()})
        if not monomial.traces and self.own.isdisjoint(monomial.word):
            return Counter([monomial])
        if monomial not in self.known:
            found = Counter()
            for smaller, count in Counter(filter(None, self._paired(monomial))).items():
                for x, k in (terms := self(smaller)).items():
                    found[x] += count * k
                self.alphabet.spend(_PER_TERM * len(terms))
                if len(found) > MAX_TERMS:
                    raise too_many_terms()
            self.known[monomial] = found
        return self.known[monomial]


def paired(alphabet: Alphabet, total: Sum, variable: m.Named) -> Sum:
    """The mean over one Gaussian or Wigner matrix, in which the sum is a polynomial."""
    pairings = _Pairings(alphabet, variable)
    degrees = {monomial: sum(x in pairings.own for x in monomial.letters) for monomial in total}
    even = {monomial: degree for monomial, degree in degrees.items() if degree % 2 == 0}
    check_degree(max(even.values(), default=0), variable)
    scales = {
        monomial: total[monomial] * variable.variance ** (degree // 2) for monomial, degree in even.items()
    }
    return alphabet.collected(
        (x, sp.Integer(count) * scale)
        for monomial, scale in scales.items()
        for x, count in pairings(monomial).items()
    )
