"""The trace of a product of inverses and other factors, from the roots of the inverses' own equations.

Ordered by its paths, the pencil is block triangular, so its inverse follows by back substitution. Between
two inverses that share a random matrix, the pairings read the very traces that are being found. These solve
x = h + J·x, where J is the Jacobian of the inverses' equations if the two are the same.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from resolvent.derive.calculus.matrices import words as w
from resolvent.derive.calculus.matrices.equivalents import algebra as a
from resolvent.derive.calculus.matrices.equivalents.algebra import Algebra, Element
from resolvent.derive.calculus.matrices.equivalents.fixed_point import FixedPoint, Proportion
from resolvent.derive.calculus.matrices.equivalents.graph import Graph, Place
from resolvent.derive.calculus.matrices.equivalents.scalars import ONE, ZERO, Ratio, total
from resolvent.derive.calculus.matrices.sums import components

# More equations than this, that each hold their own unknown, are left as a linear system.
MAX_SOLVED = 2


class Arithmetic(NamedTuple):
    # Variables are replaced by what the equations make of them, which keeps the formulas small.
    chart: Mapping[int, Ratio]
    trace: Callable[[Element], Ratio]
    # Every intermediate result passes through this, which may name it.
    kept: Callable[[Ratio], Ratio]
    # Names the solution of a matrix and a right side.
    solver: Callable[[Sequence[Sequence[Ratio]], Sequence[Ratio]], Sequence[Ratio]]


class Propagation:
    """`roots` has the fixed point of each inverse, by its first block."""

    def __init__(
        self,
        graph: Graph,
        roots: Mapping[int, FixedPoint],
        algebra: Algebra,
        proportion: Proportion,
        arithmetic: Arithmetic,
    ) -> None:
        self._graph, self._roots, chart = graph, roots, arithmetic.chart
        self._chart, self._mean, self._kept, self._solver = arithmetic
        blocks = range(len(graph.sizes))
        self._part = {block: range(block, block + 1) for block in blocks}
        for start, inverse in graph.inverses.items():
            part = range(start, start + len(inverse.sizes))
            self._part.update(dict.fromkeys(part, part))
        successors: dict[int, set[int]] = {part.start: set() for part in self._part.values()}
        self._edges: dict[int, dict[int, Element]] = {block: {} for block in blocks}
        for i, j, c, factor in graph.edges:
            if j not in self._part[i]:
                successors[self._part[i].start].add(self._part[j].start)
                if not isinstance(factor, w.Random):
                    form = c * factor.form if isinstance(factor, w.Fixed) else c
                    self._edges[i][j] = a.plus(
                        self._edges[i].get(j, {}), a.substituted(algebra.of(form), chart)
                    )
        self._reach: dict[int, set[int]] = {}
        for (start,) in components(successors):
            onward = set(self._part[start]).union(*(self._reach[other] for other in successors[start]))
            self._reach.update(dict.fromkeys(self._part[start], onward))
        # The pairings between different parts, by their row and column.
        self._pairings: dict[int, dict[int, list[tuple[Ratio, Place]]]] = {
            k: defaultdict(list) for k in blocks
        }
        for (i, j), c, (k, n) in graph.pairings():
            if n in self._reach[k] and j not in self._part[i]:
                self._pairings[i][j].append(
                    (algebra.scalars.of(c * proportion(graph.sizes[k])).substituted(chart), (k, n))
                )
        self._traces: dict[Place, Ratio] = {}
        self._entry, self._source = cache(self._entry_of), cache(self._source_of)
        self._paired = cache(self._paired_of)

    def trace(self, row: int, column: int) -> Ratio:
        """Over the order of the block."""
        if (row, column) not in self._traces:
            start = self._part[row].start
            own = self._roots[start].values if start in self._roots else {}
            if column in self._part[row] and (row - start, column - start) in own:
                self._traces[row, column] = own[row - start, column - start].substituted(self._chart)
            elif (row, column) in (couplings := self._couplings(row, column)):
                self._solve(couplings)
            else:
                self._traces[row, column] = self._kept(self._mean(self._entry(row, column, True)))
        return self._traces[row, column]

    def _entry_of(self, row: int, column: int, coupled: bool) -> Element:
        """A block of the inverse. Unless `coupled`, without the pairings that read between the same parts."""
        part, sizes = self._part[row], self._graph.sizes
        if column not in self._reach[row] or sizes[row] != sizes[column]:
            return {}
        if column in part:
            root = self._roots.get(part.start)
            block = root.blocks.get((row - part.start, column - part.start), {}) if root else a.IDENTITY
            return a.substituted(block, self._chart)
        inner = ((self._entry(row, k, True), k) for k in part)
        whole = a.dot((x, self._source(k, column, coupled)) for x, k in inner if x)
        whole = a.substituted(a.tidied(whole), self._chart) if len(whole) > 1 else whole
        return {word: self._kept(c) for word, c in whole.items()}

    def _source_of(self, row: int, column: int, coupled: bool) -> Element:
        """The sum over the paths that leave the row's part at once."""
        pairs = [(x, self._entry(k, column, True)) for k, x in self._edges[row].items()]
        for k in self._pairings[row]:
            if onward := self._entry(k, column, True):
                pairs.append((a.scalar(self._paired(row, k, coupled or k not in self._part[column])), onward))
        return a.dot(pairs)

    def _paired_of(self, row: int, column: int, coupled: bool) -> Ratio:
        terms = (
            c * self.trace(k, n)
            for c, (k, n) in self._pairings[row][column]
            if coupled or k not in self._part[row] or n not in self._part[column]
        )
        return self._kept(total(terms))

    def _couplings(self, row: int, column: int) -> dict[Place, list[tuple[Ratio, Place]]]:
        """The traces between two parts that the pairings between them read, each with those pairings."""
        left, right = self._part[row], self._part[column]
        found = defaultdict(list)
        for i, j in ((i, j) for i in left for j in right if j in self._pairings[i]):
            for c, (k, n) in self._pairings[i][j]:
                if k in left and n in right:
                    found[k, n].append((c, (i, j)))
        return found

    def _solve(self, couplings: Mapping[Place, list[tuple[Ratio, Place]]]) -> None:
        gain: dict[Place, dict[Place, Ratio]] = {place: {} for place in couplings}
        for (row, column), rates in gain.items():
            for other, targets in couplings.items():
                products = (
                    (a.times(a.scalar(c), self._entry(row, i, True)), self._entry(j, column, True))
                    for c, (i, j) in targets
                )
                if rate := self._mean(a.dot(products)):
                    rates[other] = self._kept(rate)
        for group in components(gain):
            source = {
                place: self._mean(self._entry(*place, False))
                + total(rate * self._traces[p] for p, rate in gain[place].items() if p not in group)
                for place in group
            }
            if any(source.values()):
                self._eliminate({p: {q: x for q, x in gain[p].items() if q in group} for p in group}, source)
            else:
                self._traces.update(source)

    def _eliminate(self, gain: dict[Place, dict[Place, Ratio]], source: dict[Place, Ratio]) -> None:
        """Substitute the traces that do not depend on themselves, and solve for the rest."""
        substituted, kept = [], self._kept
        while gain:
            free = [place for place in gain if place not in gain[place]]
            if not free and len(gain) > MAX_SOLVED:
                matrix = [[Ratio(int(p == q)) - gain[p].get(q, ZERO) for q in gain] for p in gain]
                self._traces.update(zip(gain, self._solver(matrix, [source[p] for p in gain]), strict=True))
                break
            place = min(free or gain, key=lambda p: len(gain[p]) * sum(p in row for row in gain.values()))
            own = gain.pop(place)
            pivot = kept(ONE - own.pop(place, ZERO))
            own, source[place] = (
                {p: kept(x / pivot) for p, x in own.items()},
                kept(kept(source[place]) / pivot),
            )
            substituted.append((place, own))
            for other, row in gain.items():
                if factor := row.pop(place, None):
                    source[other] = kept(source[other] + factor * source[place])
                    row.update({p: kept(row.get(p, ZERO) + factor * x) for p, x in own.items()})
        for place, row in reversed(substituted):
            self._traces[place] = kept(source[place] + total(x * self._traces[p] for p, x in row.items()))
