"""The products and weights from which the squares of a certificate may be built."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import pairwise, product
from typing import Any

import numpy as np
import sympy as sp

from resolvent.derive.calculus.matrices.chains import chain, turned
from resolvent.derive.language import matrices as m
from resolvent.derive.language import tensors
from resolvent.derive.language.errors import BeyondMethod
from resolvent.derive.language.matrix_kinds import Orthogonal
from resolvent.derive.language.matrix_walker import Walker
from resolvent.derive.language.printing import text

Word = tuple[m.Matrix, ...]
MAX_WORDS = 150


def _block_rows(sizes: list[sp.Expr]) -> list[Word]:
    """The block rows of the identity."""
    rows = (
        [m.Identity(a) if i == j else m.Zero(a, b) for j, b in enumerate(sizes)] for i, a in enumerate(sizes)
    )
    return [(m.Stack(sp.Tuple(*row)),) if sizes[1:] else () for row in rows]


def _spelt(word: Word, size: sp.Expr) -> m.Matrix:
    return m.product(word or [m.Identity(size)])


def transposed(word: Word) -> Word:
    return tuple(map(turned, reversed(word)))


def letters_of(matrix: m.Matrix) -> Word:
    """Its factors as written, with no scalar."""
    return tuple(x for x in m.factors(m.unscaled(chain([matrix]))[1]) if not isinstance(x, m.Identity))


@lru_cache(maxsize=1024)
def expanded(matrix: m.Matrix) -> tuple[tuple[sp.Expr, Word], ...]:
    """Its terms when it is multiplied out, each as a scalar and a word. Like terms are not collected."""
    scalar, bare = m.unscaled(chain([matrix]))
    found: list[tuple[sp.Expr, Word]]
    match bare:
        case m.Zero() | m.Identity():
            found = [(sp.S.One, ())] * isinstance(bare, m.Identity)
        case m.MatrixSum():
            found = [term for part in bare.args for term in expanded(part)]
        case m.MatrixProduct():
            if sp.prod(len(expanded(factor)) for factor in bare.args) > MAX_WORDS:
                raise BeyondMethod
            choices = product(*map(expanded, bare.args))
            found = [(sp.Mul(*(c for c, _ in own)), sum((word for _, word in own), ())) for own in choices]
        case m.Transposed() if isinstance(bare.matrix, m.Stack):
            found = [(c, transposed(word)) for c, word in expanded(bare.matrix)]
        case tensors.Binary() if any(len(expanded(side)) > 1 for side in bare.args):
            sides = ([(c, _spelt(word, side.shape[0])) for c, word in expanded(side)] for side in bare.args)
            found = [(a * b, (bare.func(x, y),)) for (a, x), (b, y) in product(*sides)]
        case m.Stack():
            found = [
                (c, transposed(left) + word + right)
                for left, row in zip(_block_rows(bare.heights), bare.args, strict=True)
                for right, block in zip(_block_rows(bare.widths), row, strict=True)
                for c, word in expanded(block)
            ]
        case _:
            found = [(sp.S.One, (bare,))]
    return tuple((scalar * c, word) for c, word in found)


def _cancelled(word: Word) -> Word:
    for k, (a, b) in enumerate(pairwise(word)):
        if a == m.Inverse(b) or b == m.Inverse(a):
            return _cancelled(word[:k] + word[k + 2 :])
    return word


def tidied(matrix: m.Matrix) -> m.Matrix:
    """Multiplied out and with like terms collected, if that is shorter."""
    found: dict[Word, sp.Expr] = defaultdict(lambda: sp.S.Zero)
    for c, word in expanded(matrix):
        found[_cancelled(word)] += c
    terms = [c * _spelt(word, matrix.shape[0]) for word, c in found.items() if c != 0]
    return min(matrix, m.total(terms or [matrix]), key=lambda x: len(text(x)))


def words_of(matrix: m.Matrix) -> list[Word]:
    """Its terms as written, and multiplied out."""
    written = [letters_of(term) for side in m.terms(matrix) for term in m.terms(m.unscaled(side)[1])]
    return list(dict.fromkeys([*written, *(word for _, word in expanded(matrix))]))


def endings(word: Word) -> Iterator[Word]:
    """Those of the word and of its transpose, but for the empty one."""
    return (own[k:] for own in (word, transposed(word)) for k in range(len(word)))


def under_a_trace(word: Word) -> Iterator[Word]:
    """The pieces of a word whose ends are neighbours. If a vector stands in it, they end in one."""
    turns = [word[k:] + word[:k] for k in range(len(word))]
    return (piece for turn in [t for t in turns if t[-1].shape[1] == 1] or turns for piece in endings(turn))


def through_inverses(word: Word) -> Iterator[Word]:
    """R = R·M·R for an inverse or pseudoinverse R of M, so an ending of M may stand before it."""
    first = word[0]
    inverse = first.matrix if isinstance(first, m.Transposed) else first
    if isinstance(inverse, m.Inverse | m.PseudoInverse):
        for _, inner in expanded(inverse.matrix if first is inverse else turned(inverse.matrix)):
            yield from (inner[k:] + word for k in range(len(inner)))


def weights_in(words: Iterable[Word]) -> list[m.Matrix]:
    """The letters and the terms under inverses, any of which may be semidefinite."""
    found = list(dict.fromkeys(x for word in words for x in word))
    inverted = [x.matrix for x in found if isinstance(x, m.Inverse | m.PseudoInverse)]
    found += [x for matrix in inverted for _, word in expanded(matrix) for x in word]
    return [x for x in dict.fromkeys(found) if x.shape[0] == x.shape[1]]


class Degrees(Walker[Any]):
    """Two rows: how it scales as each symbol or matrix, or all matrices, shrink to 0, and as they grow.

    A square that outgrows every term of a sum cannot be part of it. This only narrows the search.
    """

    task = "the search for a sum of squares"

    def __init__(self, graded: Iterable[sp.Basic]) -> None:
        super().__init__()
        self.graded = [x for x in sp.ordered(graded) if not isinstance(x, Orthogonal)]
        self.zero = np.zeros((2, len(self.graded) + 1))

    def rule(self, node: sp.Basic) -> Any:
        if node in self.graded:
            return self.zero + np.array([*(x == node for x in self.graded), isinstance(node, m.Named)])
        match node:
            case sp.Add() | m.MatrixSum() | m.Stack() | sp.Tuple():
                parts = np.array([self(x) for x in node.args if not isinstance(x, m.Zero)] or [self.zero])
                return np.array([parts[:, 0].min(axis=0), parts[:, 1].max(axis=0)])
            case sp.Mul() | m.MatrixProduct() | m.Scaled() | tensors.Binary():
                return sum(map(self, node.args))
            case sp.Pow() if node.exp.is_Rational:
                return float(node.exp) * self(node.base)
            case m.Inverse() | m.PseudoInverse():
                return -self(node.matrix)
            case m.SquareRoot():
                return self(node.matrix) / 2
            case m.Transposed() | m.Trace() | tensors.Rearranged() | sp.Abs():
                return self(node.args[-1])
        return self.zero
