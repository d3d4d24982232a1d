"""The shortest of a few forms of each part of an expression, from the leaves up."""

import math
from collections.abc import Iterator
from functools import cache
from itertools import product

import sympy as sp

from resolvent.derive.calculus.matrices import building as b
from resolvent.derive.calculus.matrices.gradients.chain_rule import mapped, with_stand_ins
from resolvent.derive.calculus.matrices.shortening.lengths import least, length
from resolvent.derive.calculus.matrices.shortening.words import (
    Terms,
    Word,
    Words,
    as_term,
    collected,
    spelt,
    turned,
)
from resolvent.derive.language import matrices as m
from resolvent.derive.language import tensors
from resolvent.derive.language.matrix_kinds import Orthogonal
from resolvent.derive.language.matrix_operators import MatrixSeries, Mean, Power
from resolvent.derive.language.spellings import Form, SquaredNorm

# The most terms that a product is multiplied out to, and the longest scalar that is factored.
MOST_TERMS, MOST_FACTORED = 32, 160


def _is_cheap(scalar: sp.Expr) -> bool:
    """Whether multiplying it out would take no time."""
    exponents = [abs(x.exp) for x in scalar.atoms(sp.Pow) if x.base.is_Add and x.exp.is_Rational]
    sums = math.prod(len(x.args) for x in scalar.atoms(sp.Add))
    return length(scalar) <= MOST_FACTORED and sum(exponents) <= 8 and sums <= 300


@cache
def _polished(scalar: sp.Expr) -> sp.Expr:
    """Only its sums and products are rearranged: each function, root and trace is held as one symbol."""
    held: dict[sp.Expr, sp.Expr] = {}

    def plain(node: sp.Expr) -> sp.Expr:
        if node.is_Add or node.is_Mul or (node.is_Pow and node.exp.is_Integer):
            return node.func(*map(plain, node.args))
        return node if node.is_Rational or node.is_Symbol else held.setdefault(node, sp.Dummy())

    rational = plain(scalar)
    if not rational.has(sp.Add):
        return scalar
    forms = [sp.factor_terms(rational)]
    forms += [sp.factor(rational), sp.expand(rational)] if _is_cheap(rational) else []
    back = {symbol: node for node, symbol in held.items()}
    return least([scalar, *(form.xreplace(back) for form in forms)])


class Search:
    """With `opened`, products of sums are multiplied out, so that their terms may cancel."""

    def __init__(self) -> None:
        self.matrix, self.scalar = cache(self._matrix), cache(self._scalar)
        self.terms, self.atom = cache(self._terms), cache(self._atom)
        self.trace = cache(self._trace)
        self.words = Words(self.matrix, self.scalar)
        # The one spelling of each trace, by the set of its spellings.
        self._traces: dict[frozenset[Word], sp.Expr] = {}

    def __call__(self, node: sp.Basic) -> sp.Basic:
        return self.matrix(node) if isinstance(node, m.Matrix) else self.scalar(node)

    def _matrix(self, node: m.Matrix) -> m.Matrix:
        return least(self.words.summed(self.terms(node, opened), node.shape) for opened in (False, True))

    def _factor(self, node: m.Matrix, opened: bool) -> Terms:
        return self.terms(node, True) if opened else collected([as_term(self.matrix(node))])

    def _terms(self, node: m.Matrix, opened: bool) -> Terms:
        match node:
            case m.MatrixSum():
                return collected(term for part in node.args for term in self.terms(part, opened).items())
            case m.Scaled():
                c = self.scalar(node.scalar)
                return collected((word, c * x) for word, x in self.terms(node.matrix, opened).items())
            case m.Transposed():
                terms = self.terms(node.matrix, opened).items()
                return collected((tuple(map(turned, word[::-1])), c) for word, c in terms)
            case m.MatrixProduct():
                factors = [self._factor(factor, opened) for factor in node.args]
                if math.prod(map(len, factors)) > (1 if self.words.is_late() else MOST_TERMS):
                    return self.terms(node, False)
                return collected(
                    self.words.cancelled(
                        sum((word for word, _ in choice), ()), sp.Mul(*(c for _, c in choice))
                    )
                    for choice in product(*(factor.items() for factor in factors))
                )
        return collected(map(as_term, m.terms(self.atom(node))))

    def _inverse(self, inside: m.Matrix) -> m.Matrix:
        (word, c), size = as_term(inside), inside.shape[0]
        if c == 0:
            return m.Inverse(inside)
        if size == 1:
            return m.scaled(1 / self.scalar(m.Trace(inside)), b.ONE)
        if len(word) != 1:
            found = [m.Inverse(spelt(word, size))] if word else []
            if all(factor.shape == inside.shape for factor in word):
                found.append(self.matrix(spelt(tuple(map(m.Inverse, word[::-1])), size)))
            return m.scaled(1 / c, least(found))
        match bare := word[0]:
            case m.Inverse():
                return m.scaled(1 / c, bare.matrix)
            case m.Transposed():
                return self.matrix(m.Inverse(bare.matrix).T / c)
            case Orthogonal():
                return m.scaled(1 / c, bare.T)
        return m.scaled(1 / c, m.Inverse(bare))

    def _hadamard(self, left: m.Matrix, right: m.Matrix) -> m.Matrix:
        c, whole = m.unscaled(b.hadamard(left, right))
        if not isinstance(whole, tensors.Hadamard):
            return self.matrix(b.scale(c, whole))
        found = [whole]
        for one, other in (whole.args, whole.args[::-1]):
            if isinstance(one, m.Entrywise) and isinstance(other, m.Entrywise) and one.matrix == other.matrix:
                (x,), (y,) = one.function.variables, other.function.variables
                if x == y and not one.function.has(m.Functional):
                    found.append(self.matrix(mapped(one, one.function.expr * other.function.expr)))
            if columns := b.outer(one):
                found.append(
                    self.matrix(b.times(b.as_diagonal(columns[0]), other, b.as_diagonal(columns[1])))
                )
        return b.scale(c, least(found))

    def _atom(self, node: m.Matrix) -> m.Matrix:
        """A matrix that is no sum, product or transpose."""
        match node:
            case m.Inverse():
                return self._inverse(self.matrix(node.matrix))
            case m.PseudoInverse() if isinstance(node.matrix, m.PseudoInverse):
                return self.matrix(node.matrix.matrix)
            case m.PseudoInverse() | m.SquareRoot():
                return type(node)(self.matrix(node.matrix))
            case Power():
                inside = self.matrix(node.matrix)
                return inside if isinstance(inside, m.Identity) else Power(node.exponent, inside)
            case m.Entrywise() | m.Spectral():
                whole = type(node)(node.function, self.matrix(node.matrix))
                return mapped(whole, self.scalar(node.function.expr))
            case tensors.Hadamard():
                return self._hadamard(*map(self.matrix, node.args))
            case tensors.Kronecker():
                return b.kron(*map(self.matrix, node.args))
            case tensors.Vectorised():
                return b.vec(self.matrix(node.matrix))
            case tensors.AsDiagonal():
                return b.as_diagonal(self.matrix(node.matrix))
            case tensors.DiagonalOf():
                inside = self.matrix(node.matrix)
                found = b.diagonal_of(inside.matrix if isinstance(inside, m.Transposed) else inside)
                return found if isinstance(m.unscaled(found)[1], tensors.DiagonalOf) else self.matrix(found)
            case m.Stack():
                rows = [sp.Tuple(*map(self.matrix, row)) for row in node.args]
                if all(isinstance(block, m.Zero) for row in rows for block in row):
                    return m.Zero(*node.shape)
                return m.Stack(*rows) if rows[1:] or rows[0][1:] else rows[0][0]
            case MatrixSeries() | Mean():
                inside = self(node.args[0])
                return inside if isinstance(inside, m.Zero) else node.func(inside, *node.args[1:])
        return node

    def _spellings(self, word: Word) -> Iterator[sp.Expr]:
        """Of the trace of the word as it stands."""
        whole, half = m.product(word), len(word) // 2
        front = tuple(map(turned, word[:half][::-1]))
        if front == word[half:] and not whole.has(m.Functional) and m.Trace(whole).is_real:
            yield SquaredNorm.of(m.product(front))
        yield Form(whole) if whole.shape == (1, 1) and not whole.is_scalar else m.Trace(whole)

    def _trace_of_word(self, word: Word, size: sp.Expr) -> sp.Expr:
        if not word:
            return size
        if isinstance(word[0], m.MatrixSum | m.Transposed) and not word[1:]:
            return m.Trace(word[0].matrix if isinstance(word[0], m.Transposed) else word[0])
        turns = [word[i:] + word[:i] for i in range(len(word))]
        for turn in dict.fromkeys(
            [turns[0], turns[len(word) // 2], *(x for x in turns if x[0].shape[0] == 1)]
        ):
            shorter, c = self.words.cancelled(turn, sp.S.One)
            if shorter != turn:
                return c * self._trace_of_word(shorter, turn[0].shape[0]) if c != 0 else c
        turns = [turn for turn in turns if turn[0].shape[0] == 1] or turns
        turns += [tuple(map(turned, turn[::-1])) for turn in turns]
        if (key := frozenset(turns)) not in self._traces:
            self._traces[key] = least(x for turn in dict.fromkeys(turns) for x in self._spellings(turn))
        return self._traces[key]

    def _trace(self, matrix: m.Matrix, opened: bool) -> sp.Expr:
        def total(terms: Terms) -> sp.Expr:
            return sp.Add(*(c * self._trace_of_word(word, matrix.shape[0]) for word, c in terms.items()))

        if opened:
            return total(self.terms(matrix, True))
        if isinstance(matrix, m.MatrixProduct):
            # As it was written, since the shortest form of A.T @ A may hide that it is a square.
            words, scalars = zip(*(as_term(self.matrix(factor)) for factor in matrix.args), strict=True)
            written = collected([(sum(words, ()), sp.Mul(*scalars))])
        else:
            written = self.terms(matrix, False)
        return least([total(written), total(collected([as_term(self.matrix(matrix))]))])

    def _functional(self, node: m.Functional, opened: bool) -> sp.Expr:
        if isinstance(node, m.Trace):
            return self.trace(node.matrix, opened)
        inside = self.matrix(node.matrix)
        word, c = as_term(inside)
        if not word and isinstance(node, m.Determinant):
            return c ** inside.shape[0]
        if not word and c.is_positive:
            return inside.shape[0] * sp.log(c)
        return type(node)(inside.matrix if isinstance(inside, m.Transposed) else inside)

    def _scalar(self, node: sp.Expr) -> sp.Expr:
        if node.is_Atom:
            return node
        plain, functionals = with_stand_ins(node)
        forms = (
            plain.xreplace({symbol: self._functional(x, opened) for symbol, x in functionals.items()})
            for opened in (False, True)
        )
        return least(map(_polished, dict.fromkeys(forms)))
