"""Products of traces and of one word of matrices, each in one spelling.

A monomial is also a wiring of indices, and a mean only rewires it. Unlike the polynomials of a proof, these
hold any number of different traces.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import sympy as sp

from resolvent.derive.calculus.matrices.chains import turned
from resolvent.derive.language import matrices as m
from resolvent.derive.language import work
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.matrix_operators import Mean

MAX_TERMS = 6000
MAX_DEGREE = 24
# The products that one mean may pass through on its way.
MAX_PRODUCTS = 20_000

Word = tuple[str, ...]
# A letter, with its row and column indices. Each index stands twice, but for the two free ones.
Factor = tuple[str, int, int]
ROW, COLUMN = 0, 1


class Monomial(NamedTuple):
    """The word of a scalar is empty. That of a matrix never is: it may be one identity."""

    word: Word = ()
    traces: tuple[Word, ...] = ()

    @property
    def letters(self) -> list[str]:
        return [letter for word in (self.word, *self.traces) for letter in word]


Sum = dict[Monomial, sp.Expr]


class TooLargeError(InputError):
    """A mean is past the stated limits."""


def too_many_terms() -> TooLargeError:
    return TooLargeError(
        f"this mean has more than {MAX_TERMS} terms, which is the limit for an exact mean. "
        "Lower its degree, or put fewer different matrices between the random ones."
    )


def depends(node: sp.Basic, variables: Iterable[sp.Basic]) -> bool:
    """Whether it holds one of these matrices, other than under a mean over that matrix."""
    variables = set(variables)
    if node in variables or not (variables and node.has(*variables)):
        return node in variables
    inside = variables - set(node.variables) if isinstance(node, Mean) else variables
    return any(depends(part, inside) for part in node.args)


class Alphabet:
    """The letters of a mean over `variables`. Neighbouring powers of a fixed matrix are one letter."""

    def __init__(self, variables: Iterable[m.Named]) -> None:
        self.variables = set(variables)
        self.matrices: dict[str, m.Matrix] = {}
        self.shapes: dict[str, m.Shape] = {}
        self.turned: dict[str, str] = {}
        self.random: set[str] = set()
        self.identities: set[str] = set()
        self.powers: dict[str, tuple[str, sp.Rational]] = {}
        # What a product of two letters is, or None if it is 0.
        self.meetings: dict[Word, Word | None] = {}
        # For a block column of the identity, the heights of the blocks and the place of its own.
        self.columns: dict[str, tuple[tuple[sp.Expr, ...], int]] = {}
        self._names: dict[m.Matrix, str] = {}
        self._closed: dict[Word, list[Word] | None] = {}
        self._shown: dict[Word, sp.Expr] = {}
        self._products = 0.0

    def _named(self, matrix: m.Matrix) -> str:
        if matrix not in self._names:
            # Letters sort as their texts do, so that a spelling does not depend on what was met first.
            self._names[matrix] = name = f"{sp.sstr(matrix)} {len(self._names)}"
            self.matrices[name], self.shapes[name] = matrix, matrix.shape
            if isinstance(matrix, m.Identity):
                self.identities.add(name)
            elif depends(matrix, self.variables):
                self.random.add(name)
            elif matrix.shape[0] == matrix.shape[1]:
                self.powers[name] = name, sp.S.One
        return self._names[matrix]

    def letter(self, matrix: m.Matrix, transpose: m.Matrix | None = None) -> str:
        if (name := self._named(matrix)) not in self.turned:
            self.turned[name] = other = self._named(transpose or turned(matrix))
            self.turned.setdefault(other, name)
        return name

    def identity(self, size: sp.Expr) -> str:
        return self.letter(m.Identity(size))

    def power(self, base: str, exponent: sp.Rational) -> str:
        """The letter for a whole or half power."""

        def spelt(letter: str) -> m.Matrix:
            matrix = self.matrices[letter]
            parts = [matrix] * int(abs(exponent)) + [m.SquareRoot(matrix)] * (exponent.q == 2)
            return m.product([m.Inverse(part) for part in parts] if exponent < 0 else parts)

        if exponent == 0:
            return self.identity(self.shapes[base][0])
        name = self.letter(spelt(base), spelt(self.turned[base]))
        self.powers |= {self.turned[name]: (self.turned[base], exponent), name: (base, exponent)}
        return name

    def block_columns(self, sizes: tuple[sp.Expr, ...]) -> list[str]:
        if len(sizes) == 1:
            return [self.identity(sizes[0])]
        found = []
        for i, width in enumerate(sizes):
            blocks = (m.Identity(size) if j == i else m.Zero(size, width) for j, size in enumerate(sizes))
            found.append(self.letter(m.Stack(*map(sp.Tuple, blocks))))
            self.columns[found[-1]] = sizes, i
        self.relate({(self.turned[a], b): () if a == b else None for a in found for b in found})
        return found

    def relate(self, meetings: dict[Word, Word | None]) -> None:
        self.meetings |= meetings
        self._closed.clear()

    def _met(self, a: str, b: str) -> Word | None:
        left, right = self.powers.get(a), self.powers.get(b)
        if left and right and left[0] == right[0] and (a, b) not in self.meetings:
            self.meetings[a, b] = (self.power(left[0], left[1] + right[1]),)
        return self.meetings.get((a, b), (a, b))

    def _reduced(self, word: Word) -> Word | None:
        done: list[str] = []
        waiting = list(word[::-1])
        while waiting:
            if (letter := waiting.pop()) in self.identities:
                continue
            if not done or (met := self._met(done[-1], letter)) == (done[-1], letter):
                done.append(letter)
            elif met is None:
                return None
            else:
                done.pop()
                waiting += met
        return tuple(done)

    def transposed(self, word: Word) -> Word:
        return tuple(self.turned[letter] for letter in reversed(word))

    def _cuts(self, word: Word) -> list[int]:
        """The places at which an index has one value only."""
        cuts = [i for i, letter in enumerate(word) if self.shapes[letter][0] is sp.S.One]
        return cuts + [len(word)] * (bool(word) and self.shapes[word[-1]][1] is sp.S.One)

    def _first(self, word: Word, turns: int) -> Word:
        spellings = [(sum(".T" in letter for letter in w), w) for w in (word, self.transposed(word))]
        return min((count, w[i:] + w[:i]) for count, w in spellings for i in range(turns))[1]

    def _trace(self, stated: Word) -> list[Word] | None:
        """The traces whose product is that of this word, or None for 0."""
        if (word := self._reduced(stated)) is None:
            return None
        if not word:
            size = self.shapes[stated[0]][0]
            return [(self.identity(size),)] * (size != 1)
        if word[1:] and self._met(word[-1], word[0]) != (word[-1], word[0]):
            return self._trace(word[-1:] + word[:-1])
        if not (cuts := self._cuts(word)):
            return [self._first(word, len(word))]
        word = word[cuts[0] :] + word[: cuts[0]]
        return [self._first(word[start:end], 1) for start, end in pairwise(self._cuts(word))]

    def monomial(self, stated: Word, traces: Iterable[Word] = ()) -> Monomial | None:
        """The one spelling of a product, or None for 0."""
        if (word := self._reduced(stated)) is None:
            return None
        if (cuts := self._cuts(word))[1:]:
            traces, word = [*traces, word[cuts[0] : cuts[-1]]], word[: cuts[0]] + word[cuts[-1] :]
        found: list[Word] = []
        for trace in traces:
            if trace not in self._closed:
                self._closed[trace] = self._trace(trace)
            if (closed := self._closed[trace]) is None:
                return None
            found += closed
        if stated and not word:
            word = (self.identity(self.shapes[stated[0]][0]),)
        return Monomial(word, tuple(sorted(found)))

    def wiring(self, monomial: Monomial) -> list[Factor]:
        """Its factors, the indices of which are below 2 + their number."""
        factors: list[Factor] = []
        for number, word in enumerate((monomial.word, *monomial.traces)):
            inner = range(len(factors) + 2, len(factors) + 2 + len(word))
            indices = [*inner, inner[0]] if number else [ROW, *inner[1:], COLUMN]
            factors += [(letter, indices[i], indices[i + 1]) for i, letter in enumerate(word)]
        return factors

    def spend(self, products: float) -> None:
        work.spend(5e-5 * products)
        self._products += products
        if self._products > MAX_PRODUCTS:
            raise TooLargeError(
                f"this mean passes through more than {MAX_PRODUCTS} products, which is the limit for an "
                "exact mean. Lower its degree, or put fewer different matrices between the random ones."
            )

    def read(self, factors: Sequence[Factor]) -> Monomial | None:
        """The monomial with this wiring."""
        self.spend(1)
        at: dict[int, list[int]] = defaultdict(list)
        for place, (_, i, j) in enumerate(factors):
            at[i].append(place)
            at[j].append(place)
        left = [True] * len(factors)

        def walk(index: int) -> Word:
            word = []
            while (places := at[index]) and (left[place := places[0]] or left[place := places[-1]]):
                left[place] = False
                letter, i, j = factors[place]
                word.append(letter if i == index else self.turned[letter])
                index = j if i == index else i
            return tuple(word)

        word = walk(ROW)
        return self.monomial(word, [walk(i) for place, (_, i, _) in enumerate(factors) if left[place]])

    def collected(self, terms: Iterable[tuple[Monomial | None, sp.Expr]]) -> Sum:
        """Their sum, with each trace of an identity moved into the coefficient."""
        found: dict[Monomial, list[sp.Expr]] = defaultdict(list)
        for monomial, c in terms:
            if monomial is not None:
                if sizes := [self.shapes[w[0]][0] for w in monomial.traces if w[0] in self.identities]:
                    traces = tuple(w for w in monomial.traces if w[0] not in self.identities)
                    monomial, c = Monomial(monomial.word, traces), sp.Mul(c, *sizes)
                found[monomial].append(c)
                if len(found) > MAX_TERMS:
                    raise too_many_terms()
        return {monomial: c for monomial, parts in found.items() if (c := sp.Add(*parts)) != 0}

    def spelt(self, word: Word) -> m.Matrix:
        parts = [factor for letter in word for factor in m.factors(self.matrices[letter])]
        return m.MatrixProduct(*parts) if parts[1:] else parts[0]

    def traced(self, traces: Iterable[Word]) -> list[sp.Expr]:
        for word in (traces := list(traces)):
            if word not in self._shown:
                self._shown[word] = m.Trace(self.spelt(word))
        return [self._shown[word] for word in traces]
