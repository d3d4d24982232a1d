"""A matrix expression as a graph, in which it is the sum over paths of the products of the edges.

This is the pencil L = I - edges with the fewest blocks: one between each two factors. An inverse is a graph
of its own, on whose first blocks the inverted matrix P stands in place of I.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import sympy as sp

from resolvent.derive.calculus.matrices import words as w
from resolvent.derive.calculus.matrices.equivalents.scalars import SWELL
from resolvent.derive.calculus.matrices.sums import IrreducibleError

MAX_BLOCKS = 160

Blocks = tuple[int, ...]
# (row, column) of the pencil's inverse.
Place = tuple[int, int]


class Edge(NamedTuple):
    """coefficient·factor, where None is I. A random factor stands here with its own variance."""

    row: int
    column: int
    coefficient: sp.Expr
    factor: w.Factor | None


class Pairing(NamedTuple):
    """Two edges of one random matrix act as an edge at `place`, of coefficient·tr(L⁻¹[reads])/D."""

    place: Place
    coefficient: sp.Expr
    reads: Place


def _scale(factor: w.Factor) -> sp.Expr:
    return factor.scale if isinstance(factor, w.Random) else sp.S.One


class Graph:
    def __init__(self) -> None:
        self.sizes: list[sp.Expr] = []
        # Those that are I, deterministic or one random matrix.
        self.edges: list[Edge] = []
        # Each link's edges as whole factors of its word.
        self.before: dict[int, list[Edge]] = defaultdict(list)
        self.after: dict[int, list[Edge]] = defaultdict(list)
        self.has_whole_edges = True
        # The first block of each inverse, and the graph that it copies.
        self.inverses: dict[int, Inverse] = {}

    def new(self, cuts: w.Cuts) -> Blocks:
        self.sizes += cuts
        if len(self.sizes) > MAX_BLOCKS:
            raise IrreducibleError(SWELL)
        return tuple(range(len(self.sizes) - len(cuts), len(self.sizes)))

    def _cuts(self, blocks: Blocks) -> w.Cuts:
        return tuple(self.sizes[block] for block in blocks)

    def connect(self, c: sp.Expr, factor: w.Factor | None, rows: Blocks, columns: Blocks) -> list[Edge]:
        """Add paths that sum to c·factor, and return it as an edge between each two blocks."""
        w.agreed([self._cuts(rows), factor.rows if factor else self._cuts(columns)])
        w.agreed([self._cuts(columns), factor.columns if factor else ()])
        whole = [Edge(i, j, c, factor) for i, j in zip(rows, columns, strict=False)]
        if isinstance(factor, w.Grid):
            return [e for cell, i, j in factor.placed() for e in self.connect(c, cell, rows[i], columns[j])]
        if isinstance(factor, w.Sum):
            inner = [e for scalar, word in factor.terms for e in self._word(c * scalar, word, rows, columns)]
            self.has_whole_edges &= len(rows) == len(columns) == 1
            return whole if len(rows) == len(columns) == 1 else inner
        if isinstance(factor, w.Inverted):
            inverse, start = Inverse(factor), len(self.sizes)
            self.inverses[start] = inverse
            own = self.new(tuple(inverse.sizes))[: len(rows)]
            self.edges += (e._replace(row=e.row + start, column=e.column + start) for e in inverse.edges)
            self.connect(c, None, rows, own)
            self.connect(sp.S.One, None, own, columns)
        elif isinstance(factor, w.Fixed) and factor.form is None:
            raise IrreducibleError("a deterministic matrix has no formula in the declared ones")
        else:
            self.edges += whole
        return whole

    def _word(self, c: sp.Expr, word: w.Word, rows: Blocks, columns: Blocks) -> list[Edge]:
        if len(word) < 2:
            return self.connect(c / _scale(word[0]) if word else c, word[0] if word else None, rows, columns)
        # A word and its transpose give the scalar to the same matrix, so that the pairings square it.
        ranks = [(not isinstance(f, w.Random), min(f.key, f.T.key)) for f in word]
        scalars = [sp.S.One] * len(word)
        scalars[ranks.index(min(ranks))] = c / sp.Mul(*map(_scale, word))
        links = [self.new(factor.columns) for factor in word[:-1]]
        for k, (start, end) in enumerate(zip([rows, *links], [*links, columns], strict=True)):
            for edge in self.connect(scalars[k], word[k], start, end):
                self.after[edge.row] += [edge] * (k > 0)
                self.before[edge.column] += [edge] * (k < len(links))
        return []

    def pairings(self) -> Iterator[Pairing]:
        by_name = defaultdict(list)
        for edge in self.edges:
            if isinstance(edge.factor, w.Random):
                by_name[edge.factor.name].append((edge, edge.factor))
        for a, x, b, y in ((*p, *q) for edges in by_name.values() for p in edges for q in edges):
            if x.form != y.form or x.form == "symmetric":
                yield Pairing(
                    (a.row, b.column), a.coefficient * b.coefficient * x.scale**2, (a.column, b.row)
                )


class Inverse(Graph):
    """On the blocks `own`, which come first, the sum over paths is P⁻¹."""

    def __init__(self, inverted: w.Inverted) -> None:
        super().__init__()
        if inverted.matrix.holds(w.Inverted):
            raise IrreducibleError("one inverse lies inside another")
        self.inverted, self.own = inverted, self.new(inverted.rows)
        self.connect(sp.S.NegativeOne, inverted.matrix, self.own, self.own)


def word_graph(word: w.Word, cuts: w.Cuts) -> tuple[Graph, sp.Expr]:
    """A graph in which the word leads from the first blocks to the next, and the multiple of it that does."""
    scales = sp.Mul(*(factor.scale for factor in word if isinstance(factor, w.Random)))
    graph = Graph()
    graph.connect(scales, w.added([(sp.S.One, word)]), graph.new(cuts), graph.new(cuts))
    return graph, scales
