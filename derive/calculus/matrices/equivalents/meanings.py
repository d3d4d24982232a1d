"""What the trace of a block of an inverse's graph is, in the matrices that the user wrote."""

from collections.abc import Mapping
from itertools import product

import sympy as sp

from resolvent.derive.calculus.matrices import words as w
from resolvent.derive.calculus.matrices.chains import chain
from resolvent.derive.calculus.matrices.equivalents.graph import Edge, Inverse, Place
from resolvent.derive.calculus.matrices.scaling import SCALE
from resolvent.derive.language import matrices as m
from resolvent.derive.language import traces


class Meanings:
    """`written` has factors of words as the user's matrices, times powers of SCALE."""

    def __init__(self, written: Mapping[w.Factor, m.Matrix], sizes: Mapping[sp.Symbol, sp.Expr]) -> None:
        self._written, self._sizes = written, sizes

    def _factor(self, factor: w.Factor) -> m.Matrix:
        if isinstance(factor, w.Fixed):
            return traces.as_matrix(factor.form)
        if factor in self._written:
            return self._written[factor]
        if factor.T in self._written:
            scalar, bare = m.unscaled(self._written[factor.T])
            return m.scaled(scalar, bare.T)
        if not isinstance(factor, w.Sum):
            raise KeyError(factor)
        one = m.Identity(factor.rows[0])
        return m.total([chain([m.scaled(c, one), *map(self._factor, word)]) for c, word in factor.terms])

    def _edge(self, graph: Inverse, edge: Edge) -> m.Matrix:
        scale = edge.factor.scale if isinstance(edge.factor, w.Random) else 1
        matrix = self._factor(edge.factor) if edge.factor else m.Identity(graph.sizes[edge.row])
        return m.scaled(edge.coefficient * scale, matrix)

    def block(self, graph: Inverse, place: Place) -> m.Matrix:
        """The paths that stay among the links, and those that pass through the inverse."""

        def heads(block: int) -> dict[int, list[m.Matrix]]:
            found = {block: [m.scaled(sp.S.One, m.Identity(graph.sizes[block]))]}
            for edge in graph.before[block]:
                for start, paths in heads(edge.row).items():
                    found.setdefault(start, []).extend(chain([p, self._edge(graph, edge)]) for p in paths)
            return found

        ends = heads(place[1])

        def onward(block: int, is_direct: bool) -> list[m.Matrix]:
            if block in graph.own:
                return [] if is_direct else [chain([self._factor(graph.inverted), p]) for p in ends[block]]
            if is_direct and block in ends:
                return ends[block]
            steps = ((self._edge(graph, edge), edge.column) for edge in graph.after[block])
            return [chain([step, path]) for step, end in steps for path in onward(end, is_direct)]

        return m.total([*onward(place[0], True), *onward(place[0], False)])

    def is_of_order_one(self, graph: Inverse) -> bool:
        return graph.inverted in self._written and not m.unscaled(self._written[graph.inverted])[0].has(SCALE)

    def in_sizes(self, scalar: sp.Expr) -> sp.Expr:
        """With SCALE, and each size, as the sizes that make it shortest."""
        number, power = scalar.xreplace(
            {x: SCALE * share for x, share in self._sizes.items()}
        ).as_coeff_exponent(SCALE)
        scales = [size / share for size, share in self._sizes.items()]
        if number.has(SCALE) or not power.is_Integer or abs(power) > 2:
            options = (scalar.xreplace({SCALE: scale}) for scale in scales)
        else:
            options = (number * sp.Mul(*x) ** sp.sign(power) for x in product(scales, repeat=abs(power)))
        return min(options, key=lambda x: len(str(x)), default=scalar)

    def mean_trace(self, matrix: m.Matrix, factor: sp.Expr) -> sp.Expr:
        scalar, bare = m.unscaled(matrix)
        parts = [m.unscaled(term) for term in m.terms(bare)]
        lead = parts[0][0] if parts[0][0].could_extract_minus_sign() or len(parts) == 1 else 1
        inner = m.total([m.scaled(c / lead, x) for c, x in parts])
        inner = inner.replace(
            lambda x: isinstance(x, m.Scaled), lambda x: m.scaled(self.in_sizes(x.scalar), x.matrix)
        )
        return self.in_sizes(factor * scalar * lead / matrix.shape[0]) * m.Trace(inner)

    def of(self, graph: Inverse, sign: int, place: Place) -> sp.Expr | None:
        """The normalised trace, unless stacks or stand-ins hide it."""
        if len(graph.own) > 1 or not graph.has_whole_edges:
            return None
        try:
            return self.mean_trace(self.block(graph, place), sp.Integer(sign))
        except KeyError:
            return None
