"""Means that hold G = inv(W), where W = TᵀT and T is Gaussian with n rows, d columns and variance v.

Given W, the factors T are averaged over the rotations of their rows. Stein's identity then removes each W,
and leaves linear equations for the means of products of G.
"""

from collections.abc import Iterator, Sequence
from functools import cache

import sympy as sp

from resolvent.derive.calculus.matrices.means.expansion import ONE, Expansion
from resolvent.derive.calculus.matrices.means.monomials import Factor, Monomial, Sum, TooLargeError, Word
from resolvent.derive.calculus.matrices.means.wick import check_degree
from resolvent.derive.language import matrices as m
from resolvent.derive.language.errors import BeyondMethod
from resolvent.derive.language.matrix_kinds import Arbitrary

MAX_INVERSES = 4
MAX_LOOSE = 6
# The cost of factoring one coefficient, in products.
_PER_FACTORING = 200

Pairing = tuple[tuple[int, int], ...]
_Z, _ROWS = sp.Dummy("z"), sp.Dummy("n")


def pairings(items: Sequence[int]) -> Iterator[Pairing]:
    if not items:
        yield ()
    for i in range(1, len(items)):
        for rest in pairings([*items[1:i], *items[i + 1 :]]):
            yield (items[0], items[i]), *rest


def _loops(first: Pairing, second: Pairing) -> tuple[int, ...]:
    """The lengths of the loops that two pairings make together."""
    one, two = ({a: b for pair in p for a, b in (pair, pair[::-1])} for p in (first, second))
    lengths = []
    while one:
        at, length = next(iter(one)), 0
        while at in one:
            del one[other := one.pop(at)]
            at, length = two[other], length + 1
        lengths.append(length)
    return tuple(sorted(lengths))


@cache
def _weights(k: int) -> dict[tuple[int, ...], sp.Expr]:
    """The weight of each pairing of indices, by its loops, in the F that solves

        z·F(ab, ce, ...) + Σ over the pairs ce of [F(ac, be, ...) + F(ae, bc, ...)] = δ_ab·F(ce, ...).

    For k factors -v·G this is Stein's identity for W·G = I, with z = d + 1 - n. For the rows of a random
    rotation it says that they are orthonormal, with z = n.
    """
    if k == 0:
        return {(): ONE}
    every = list(pairings(range(2 * k)))
    (a, b), *rest = own = every[0]
    unknown = {loops: sp.Dummy() for loops in sorted({_loops(own, p) for p in every})}
    swaps = [
        ((a, c), (b, e), *(other for other in rest if other != pair))
        for pair in rest
        for c, e in (pair, pair[::-1])
    ]
    equations = {
        _Z * unknown[_loops(own, p)]
        + sum(unknown[_loops(swap, p)] for swap in swaps)
        - (_weights(k - 1)[_loops(own[1:], p[1:])] if p[0] == (a, b) else 0)
        for p in every
    }
    (solution,) = sp.linsolve(list(sp.ordered(equations)), list(unknown.values()))
    return dict(zip(unknown, map(sp.factor, solution), strict=True))


class Wishart:
    """The mean over one Gaussian matrix that the expansion has inverted."""

    def __init__(self, expansion: Expansion, variable: m.Named) -> None:
        self.alphabet = alphabet = expansion.alphabet
        self.variable, self.tall = variable, expansion.tall[variable]
        self.wide, self.gram = alphabet.turned[self.tall], expansion.gram(self.tall)
        self.inverse = alphabet.power(self.gram, -ONE)
        self.rows, self.columns = alphabet.shapes[self.tall]
        self.delta = alphabet.identity(self.columns)
        self._known: dict[Monomial, Sum] = {}
        self._symbols: dict[sp.Expr, sp.Dummy] = {}
        alphabet.relate({(self.wide, self.tall): (self.gram,)})

    def _exponent(self, letter: str) -> int:
        base, exponent = self.alphabet.powers.get(letter, ("", 0))
        return int(exponent) if base == self.gram else 0

    def _near_singular(self, word: Word, is_trace: bool) -> tuple[int, Word]:
        """The power of 1/s in a word, and what multiplies it, as a singular value s of T falls to 0."""
        u, v = (self.alphabet.letter(Arbitrary(*x, 1)) for x in (("(u)", self.rows), ("(v)", self.columns)))
        order, parts = 0, [(letter,) for letter in word]
        for i, letter in enumerate(word):
            before = (is_trace or i > 0) and word[i - 1] == self.tall
            after = (is_trace or i + 1 < len(word)) and word[(i + 1) % len(word)] == self.wide
            if (own := -2 * self._exponent(letter) - before - after) > 0:
                order += own
                parts[i] = (u if before else v, self.alphabet.turned[u if after else v])  # type: ignore[assignment]
                for place in [i - 1] * before + [(i + 1) % len(word)] * after:
                    parts[place] = ()  # type: ignore[assignment]
        self.alphabet.meetings |= {(self.alphabet.turned[x], x): () for x in (u, v)}
        return order, tuple(letter for part in parts for letter in part)

    def _doubt(self, leading: Sum) -> sp.Basic:
        """Where the leading terms may vanish, and the sum be tamer than they are."""
        alphabet, (monomial, c) = self.alphabet, next(iter(leading.items()))
        matrices = {
            x.name: x for letter in monomial.letters for x in alphabet.matrices[letter].atoms(m.Named)
        }
        is_fixed = any(x not in alphabet.variables and x.name[0] != "(" for x in matrices.values())
        if len(leading) > 1 or is_fixed or c.is_zero is not False:
            return sp.true
        # With one column, no other singular value keeps the other factors from 0. `pole` counts those.
        return sp.Eq(self.columns, 1) if self.variable.name in matrices and self.columns != 1 else sp.false

    def pole(self, total: Sum) -> tuple[int, sp.Basic]:
        """The p for which the sum grows like 1/s^p, and where it may grow more slowly.

        The density of s is like s^(n - d), so the mean needs n ≥ d + p.
        """
        if self.columns == 1:
            own = {self.tall, self.wide}
            powers = {y: -sum(2 * self._exponent(x) + (x in own) for x in y.letters) for y in total}
            order = max([0, *powers.values()])
            top = {y: c for y, c in total.items() if powers[y] == order}
            return order, self._doubt(top) if order else sp.false
        leading: dict[int, list[tuple[Monomial | None, sp.Expr]]] = {0: []}
        for monomial, c in total.items():
            words = (monomial.word, *monomial.traces)
            orders, (word, *traces) = zip(
                *(self._near_singular(w, i > 0) for i, w in enumerate(words)), strict=True
            )
            leading.setdefault(sum(orders), []).append((self.alphabet.monomial(word, traces), c))
        if not (order := max(leading)):
            return 0, sp.false
        if not any(map(sp.cancel, (top := self.alphabet.collected(leading[order])).values())):
            raise BeyondMethod  # The leading terms cancel, so the mean may exist at more sizes.
        return order, self._doubt(top)

    def _named(self, weight: sp.Expr) -> sp.Dummy:
        """A symbol for it, so that the coefficients stay polynomials until the end."""
        return self._symbols.setdefault(weight, sp.Dummy())

    def _rotated(self, monomial: Monomial) -> Iterator[tuple[Monomial | None, sp.Expr]]:
        factors, own = self.alphabet.wiring(monomial), (self.tall, self.wide)
        rest = [factor for factor in factors if factor[0] not in own]
        loose = [(i, j) if x == self.tall else (j, i) for x, i, j in factors if x in own]
        if len(loose) % 2:
            return
        if len(loose) > MAX_LOOSE:
            raise TooLargeError(
                f"beside an inverse, an exact mean takes at most {MAX_LOOSE} factors {self.variable.name} "
                f"outside {self.alphabet.matrices[self.gram]}, and this one has {len(loose)}."
            )
        weights = {loops: w.xreplace({_Z: _ROWS}) for loops, w in _weights(len(loose) // 2).items()}
        every, delta = list(pairings(range(len(loose)))), self.alphabet.identity(self.rows)
        for rows in every:
            for columns in every:
                joined = [(delta, loose[a][0], loose[b][0]) for a, b in rows]
                joined += [(self.gram, loose[a][1], loose[b][1]) for a, b in columns]
                yield self.alphabet.read(rest + joined), weights[_loops(rows, columns)]

    def _unfolded(self, word: Word) -> Word:
        parts = ([self.gram] * k + [self.inverse] * -k if (k := self._exponent(x)) else [x] for x in word)
        return tuple(letter for part in parts for letter in part)

    def _stein(self, factors: list[Factor]) -> Iterator[tuple[list[Factor], sp.Expr]]:
        """E(W_ab·F) = v·E(n·δ_ab·F + Σ_i T_ia·∂F/∂T_ib), without the v."""
        place = [x for x, _, _ in factors].index(self.gram)
        (_, a, b), rest = factors[place], factors[:place] + factors[place + 1 :]
        yield [*rest, (self.delta, a, b)], _ROWS
        for place, (letter, *ends) in enumerate(rest):
            others = rest[:place] + rest[place + 1 :]
            for c, e in (ends, ends[::-1]):
                if letter == self.gram:
                    yield [*others, (letter, a, c), (self.delta, b, e)], ONE
                elif letter == self.inverse:
                    yield [*others, (letter, b, c), (self.delta, a, e)], -ONE

    def _of_inverses(self, factors: list[Factor]) -> Iterator[tuple[Monomial | None, sp.Expr]]:
        rest = [factor for factor in factors if factor[0] != self.inverse]
        ends = [index for x, *both in factors if x == self.inverse for index in both]
        if (k := len(ends) // 2) > MAX_INVERSES:
            raise TooLargeError(
                f"this mean has degree {k} in {self.alphabet.matrices[self.inverse]}, "
                f"and the limit for an exact mean is {MAX_INVERSES}."
            )
        at, scale = {_Z: self.columns + 1 - _ROWS}, (-self.variable.variance) ** -k
        weights = {loops: self._named(scale * w.xreplace(at)) for loops, w in _weights(k).items()}
        for pairing in (every := list(pairings(range(2 * k)))):
            joined = [(self.delta, ends[a], ends[b]) for a, b in pairing]
            yield self.alphabet.read(rest + joined), weights[_loops(every[0], pairing)]

    def _of_grams(self, monomial: Monomial) -> Sum:
        if monomial not in self._known:
            unfolded = Monomial(self._unfolded(monomial.word), tuple(map(self._unfolded, monomial.traces)))
            factors = self.alphabet.wiring(unfolded)
            if degree := 2 * unfolded.letters.count(self.gram):
                check_degree(degree, self.variable)
                lower = ((self.alphabet.read(f), self.variable.variance * c) for f, c in self._stein(factors))
                found = self._linear(self.alphabet.collected(lower))
            else:
                found = self.alphabet.collected(self._of_inverses(factors))
            self._known[monomial] = found
        return self._known[monomial]

    def _linear(self, total: Sum) -> Sum:
        terms = []
        for y, c in total.items():
            found = self._of_grams(y)
            self.alphabet.spend(len(found))
            terms += [(x, c * part) for x, w in found.items() for part in sp.Add.make_args(w)]
        return self.alphabet.collected(terms)

    def mean(self, total: Sum) -> Sum:
        """n is a symbol until the end, since a pole of one term may cancel in the sum."""
        rotated = self.alphabet.collected((x, c * w) for y, c in total.items() for x, w in self._rotated(y))
        closed, weights = self._linear(rotated), {symbol: w for w, symbol in self._symbols.items()}
        self.alphabet.spend(_PER_FACTORING * len(set(closed.values())))
        values = {
            c: sp.factor(c.xreplace(weights)).xreplace({_ROWS: self.rows}) for c in set(closed.values())
        }
        found = {x: values[c] for x, c in closed.items()}
        if any(c.has(sp.zoo, sp.nan) for c in found.values()):
            raise BeyondMethod
        return found
