"""Matrix expressions as polynomials in letters, with the relations that define the letters."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise

import sympy as sp

from resolvent.derive.calculus.matrices.coefficients import Field, Ratio
from resolvent.derive.calculus.matrices.rewriting import (
    Polynomial,
    Rewriting,
    Rule,
    collected,
    content,
    minus,
    order,
    times,
)
from resolvent.derive.language import matrices as m
from resolvent.derive.language.errors import BeyondMethod
from resolvent.derive.language.matrix_kinds import Arbitrary
from resolvent.derive.language.matrix_walker import Walker


@dataclass(frozen=True)
class Letter:
    """The matrix that a letter stands for. An inverse, root or entrywise map also keeps its argument."""

    matrix: m.Matrix
    argument: Polynomial | None = None


class _Embedding(Arbitrary):
    """A block column of the identity. Its class keeps it apart from a declared matrix of the same name."""


def is_whole(exponent: sp.Expr) -> bool:
    """Whether it is a sum of whole multiples of products of sizes, and a whole number."""
    terms = sp.expand(exponent).as_coefficients_dict().items()
    return all(k.is_Integer and m.dimension(size) for size, k in terms)


def rotations(word: str) -> list[str]:
    return [word[i:] + word[:i] for i in range(len(word))]


class Algebra(Walker[Polynomial]):
    """Turns a matrix into a polynomial, and gives its `rewriting` the relations of each new letter."""

    task = "matrix algebra"

    def __init__(self, pinned: Iterable[sp.Basic]) -> None:
        super().__init__()
        self.field = Field(pinned)
        self.rewriting = Rewriting(self.field)
        self.letters: dict[str, Letter] = {}
        # The words whose traces are atoms.
        self.traces: dict[str, Ratio] = {}
        self.partitions: dict[tuple[sp.Expr, ...], list[str]] = {}
        self._names: dict[Hashable, str] = {}
        self._deltas: dict[str, bool] = {}
        self._transposes: dict[str, Polynomial] = {}

    def shape(self, word: str) -> m.Shape:
        return self.letters[word[0]].matrix.shape[0], self.letters[word[-1]].matrix.shape[1]

    def spelt(self, word: str, size: sp.Expr = m.ANY) -> m.Matrix:
        return m.product([self.letters[letter].matrix for letter in word]) if word else m.Identity(size)

    def shown(self, p: Polynomial, shape: m.Shape) -> m.Matrix:
        words = sorted(p, key=order)
        terms = [m.scaled(self.field.shown(p[word]), self.spelt(word, shape[0])) for word in words]
        return m.total(terms) if terms else m.Zero(*shape)

    def _letter(self, key: Hashable, matrix: m.Matrix, argument: Polynomial | None = None) -> str:
        if key not in self._names:
            self._names[key] = name = chr(65 + len(self._names))
            self.letters[name] = Letter(matrix, argument)
        return self._names[key]

    def word(self, word: str) -> Polynomial:
        return {word: self.field.one}

    def _pair(self, key: Hashable, matrix: m.Matrix, symmetric: bool) -> tuple[str, str]:
        letter = self._letter(key, matrix)
        other = letter if symmetric else self._letter((key, "T"), matrix.T)
        self._transposes |= {letter: self.word(other), other: self.word(letter)}
        return letter, other

    def _named(self, node: m.Named) -> Polynomial:
        new = node not in self._names
        letter, _ = self._pair(node, node, node.is_symmetric)
        for other, known in self.letters.items() if new and node.is_diagonal else ():
            if isinstance(leaf := known.matrix, m.Named) and leaf.is_diagonal and leaf.shape == node.shape:
                self.rewriting.add(minus(self.word(letter + other), self.word(other + letter)))
        return self.word(letter)

    def _embeddings(self, sizes: tuple[sp.Expr, ...]) -> list[tuple[str, str]]:
        """The block columns E_i of the identity, and their transposes: E_iᵀE_j = δ_ij and Σ E_i E_iᵀ = I."""
        if len(sizes) == 1:
            return [("", "")]
        new = sizes not in self.partitions
        number = list(self.partitions).index(sizes) if not new else len(self.partitions)
        nodes = (_Embedding(f"E{number + 1}_{i + 1}", sp.Add(*sizes), size) for i, size in enumerate(sizes))
        pairs = [self._pair(node, node, False) for node in nodes]
        if new:
            self.partitions[sizes] = [column for column, _ in pairs]
            for column, own in pairs:
                for _, row in pairs:
                    self._deltas[row + column] = row == own
                    self.rewriting.add(minus(self.word(row + column), self.word("") if row == own else {}))
            self.rewriting.add(minus({column + row: self.field.one for column, row in pairs}, self.word("")))
        return pairs

    def _multiplied(self, p: Polynomial, q: Polynomial) -> Polynomial:
        self.rewriting.spend(len(p) * len(q))
        joined = ((self._joined(u, v), a, b) for u, a in p.items() for v, b in q.items())
        return collected((word, a * b) for word, a, b in joined if word is not None)

    def _joined(self, left: str, right: str) -> str | None:
        """Their product, or None for 0. E_iᵀE_j = δ_ij is applied at once, to keep products short."""
        while (meeting := left[-1:] + right[:1]) in self._deltas:
            if not self._deltas[meeting]:
                return None
            left, right = left[:-1], right[1:]
        return left + right

    def transposed(self, p: Polynomial) -> Polynomial:
        for letter in dict.fromkeys("".join(p)):
            if letter not in self._transposes:
                known = self.letters[letter]
                assert known.argument is not None
                node = known.matrix.func(*known.matrix.args[:-1], known.matrix.args[-1].T)
                self._transposes[letter] = self._applied(node, self.transposed(known.argument))
        products = (
            reduce(self._multiplied, (self._transposes[letter] for letter in reversed(word)), {"": c})
            for word, c in p.items()
        )
        return collected(term for product in products for term in product.items())

    def _applied(self, node: m.Matrix, p: Polynomial) -> Polynomial:
        """The polynomial of `node`, an inverse, root or entrywise map whose argument has the polynomial p."""
        if isinstance(node, m.Inverse):
            return self._inverse(p, node.shape[0])
        key = (type(node).__name__, node.args[:-1], node.shape, content(p))
        new = key not in self._names
        letter = self._letter(key, node, p)
        if new and isinstance(node, m.SquareRoot):
            self.rewriting.add(minus(self.word(letter * 2), p))
        return self.word(letter)

    def _square_factors(self, word: str, size: sp.Expr) -> list[str]:
        cuts = [0, *(i + 1 for i, letter in enumerate(word) if self.shape(letter)[1] == size)]
        return [word[start:end] for start, end in pairwise(cuts)]

    def _inverse(self, p: Polynomial, size: sp.Expr) -> Polynomial:
        if size == 1 or not p:
            value = self._trace(p, size)
            self.field.assume_nonzero(value)
            return {"": value**-1}
        if len(p) > 1:
            lead = p[max(p, key=order)]
            scale = lead**-1 if self.field.divides(lead) else self.field.one
            return times(scale, self._inverse_letter(times(scale, p), size))
        # If a product of square matrices is invertible, so is each of them.
        ((word, c),) = p.items()
        self.field.assume_nonzero(c)
        factors = [
            self._inverse_letter(self.word(factor), size) for factor in self._square_factors(word, size)
        ]
        return reduce(self._multiplied, reversed(factors), {"": c**-1})

    def _inverse_letter(self, p: Polynomial, size: sp.Expr) -> Polynomial:
        key = (m.Inverse, content(p))
        if key not in self._names:
            letter = self._letter(key, m.Inverse(self.shown(p, (size, size))), p)
            self.rewriting.add(minus(times(self.field.one, p, left=letter), self.word("")))
            self.rewriting.add(minus(times(self.field.one, p, right=letter), self.word("")))
        return self.word(self._names[key])

    def _trace_atom(self, word: str) -> Ratio:
        if word not in self.traces:
            self.traces[word] = atom = self.field.atom(word, m.Trace(self.spelt(word)))
            if self.shape(word)[0] == 1:
                for same in (self.word(word), self.transposed(self.word(word))):
                    self.rewriting.add(minus(same, {"": atom}))
        return self.field.settled(self.traces[word])

    def _contracted(self, word: str, c: Ratio) -> tuple[str, Ratio]:
        """The term with each 1 × 1 part of its word moved into its coefficient."""
        ones = [i for i, letter in enumerate(word) if self.shape(letter)[0] == 1]
        if word and self.shape(word)[1] == 1:
            ones.append(len(word))
        for start, end in pairwise(ones):
            c *= self._trace_atom(word[start:end])
        return (word[: ones[0]] + word[ones[-1] :] if ones else word), c

    def _trace(self, p: Polynomial, size: sp.Expr) -> Ratio:
        result = self.field.zero
        for word, c in p.items():
            turns = rotations(word)
            if scalars := [turn for turn in turns if self.shape(turn)[0] == 1]:
                result += self._contracted(scalars[0], c)[1]
            else:
                result += c * (self._trace_atom(min(turns)) if word else self.scalar(size))
        return result

    def reduced(self, p: Polynomial, used: set[Rule]) -> Polynomial:
        """p, rewritten by all that is known of matrices and of scalars. The rules are added to `used`."""
        terms = self.rewriting.reduced(p, used).items()
        return collected((word, self.field.settled(c)) for word, c in terms)

    def rule(self, node: m.Matrix) -> Polynomial:
        return collected(self._contracted(*term) for term in self._expanded(node).items())

    def _expanded(self, node: m.Matrix) -> Polynomial:
        match node:
            case m.Named():
                return self._named(node)
            case m.Identity():
                return self.word("")
            case m.Zero():
                return {}
            case m.Scaled():
                return times(self.scalar(node.scalar), self(node.matrix))
            case m.Transposed():
                return self.transposed(self(node.matrix))
            case m.Inverse() | m.SquareRoot() | m.Entrywise() | m.Spectral():
                return self._applied(node, self(node.matrix))
            case m.MatrixSum():
                return collected(term for part in node.args for term in self(part).items())
            case m.MatrixProduct():
                return reduce(self._multiplied, map(self, node.args))
            case m.Stack():
                rows, columns = self._embeddings(tuple(node.heights)), self._embeddings(tuple(node.widths))
                return collected(
                    (left + word + right, c)
                    for (left, _), row in zip(rows, node.args, strict=True)
                    for (_, right), block in zip(columns, row, strict=True)
                    for word, c in self(block).items()
                )
        return super().rule(node)

    def _spectral_atom(self, kind: type[m.Functional], p: Polynomial, size: sp.Expr) -> Ratio:
        """The atom for det or logdet of p. A matrix and its transpose get the same one."""
        key = (kind.label, size, frozenset({content(p), content(self.transposed(p))}))
        return self.field.atom(key, kind(self.shown(p, (size, size))))

    def _determinant(self, node: m.Matrix) -> Ratio:
        size = node.shape[0]
        if isinstance(node, m.Inverse):
            self.field.assume_nonzero(value := self._determinant(node.matrix))
            return value**-1
        if isinstance(node, m.MatrixProduct) and all(factor.shape == node.shape for factor in node.args):
            return reduce(Ratio.__mul__, map(self._determinant, node.args))
        if isinstance(node, m.Scaled):
            return self.scalar(node.scalar**size) * self._determinant(node.matrix)
        p = self(node)
        if size == 1 or not p:
            return self._trace(p, size)
        if len(p) > 1:
            return self._spectral_atom(m.Determinant, p, size)
        ((word, c),) = p.items()
        atoms = (
            self._spectral_atom(m.Determinant, self.word(f), size) for f in self._square_factors(word, size)
        )
        return reduce(Ratio.__mul__, atoms, self.power(c, size, sp.Pow(self.field.shown(c), size)))

    def power(self, base: Ratio, exponent: sp.Expr, meaning: sp.Expr) -> Ratio:
        if exponent.is_Rational and exponent.q <= 2:
            if exponent < 0:
                self.field.assume_nonzero(base)
            if exponent.q == 2:
                # √(p/q) = r/q, where r² = p·q.
                below = Ratio(self.field, base.below)
                root = sp.sqrt(self.field.shown(base)) * self.field.shown(below)
                base = self.field.atom(("root", base.key), root, base.above * base.below) * below**-1
                if exponent < 0:
                    self.field.assume_nonzero(base)
            return base ** int(exponent.p)
        if not (is_whole(exponent) and self.field.divides(base)):
            return self.field.atom((sp.Pow, base.key, self.scalar(exponent).key), meaning)
        terms = sp.expand(exponent).as_coefficients_dict().items()
        powers = ((base if size == 1 else self.field.power(base, size)) ** int(k) for size, k in terms)
        return reduce(Ratio.__mul__, powers)

    def scalar(self, node: sp.Expr) -> Ratio:
        match node:
            case sp.Rational():
                return self.field.number(node.p, node.q)
            case sp.Add():
                return reduce(Ratio.__add__, map(self.scalar, node.args))
            case sp.Mul():
                return reduce(Ratio.__mul__, map(self.scalar, node.args))
            case sp.Pow():
                return self.power(self.scalar(node.base), node.exp, node)
            case m.Trace():
                return self._trace(self(node.matrix), node.matrix.shape[0])
            case m.Determinant():
                return self._determinant(node.matrix)
            case m.LogDeterminant():
                return self._spectral_atom(m.LogDeterminant, self(node.matrix), node.matrix.shape[0])
            case sp.Function() if all(isinstance(argument, sp.Expr) for argument in node.args):
                return self.field.atom((node.func, *(self.scalar(a).key for a in node.args)), node)
        if node.has(sp.oo, -sp.oo, sp.zoo, sp.nan, sp.Float):
            raise BeyondMethod
        return self.field.atom(node, node, self.field.number(-1).above if node == sp.I else None)
