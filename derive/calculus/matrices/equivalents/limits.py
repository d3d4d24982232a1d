"""The limits of one model's traces and log-determinants, in stages and steps."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial

import sympy as sp

from resolvent.derive.calculus.matrices import words as w
from resolvent.derive.calculus.matrices.equivalents.algebra import Algebra
from resolvent.derive.calculus.matrices.equivalents.bases import Bases
from resolvent.derive.calculus.matrices.equivalents.explicit import explicit_trace
from resolvent.derive.calculus.matrices.equivalents.graph import Inverse, word_graph
from resolvent.derive.calculus.matrices.equivalents.logarithms import logarithms
from resolvent.derive.calculus.matrices.equivalents.meanings import Meanings
from resolvent.derive.calculus.matrices.equivalents.propagation import Arithmetic, Propagation
from resolvent.derive.calculus.matrices.equivalents.roots import Root, Roots
from resolvent.derive.calculus.matrices.equivalents.scalars import (
    MAX_VARIABLES,
    SWELL,
    ZERO,
    Ratio,
    Scalars,
    single,
    total,
)
from resolvent.derive.calculus.matrices.equivalents.settling import Settling, Value
from resolvent.derive.calculus.matrices.equivalents.stating import conditions, state
from resolvent.derive.calculus.matrices.equivalents.writing import Writer
from resolvent.derive.calculus.matrices.intermediates import Intermediates
from resolvent.derive.calculus.matrices.linearisation import Words
from resolvent.derive.calculus.matrices.sums import IrreducibleError
from resolvent.derive.calculus.matrices.symmetry import shift
from resolvent.derive.kernel.stages import Stage
from resolvent.derive.language.steps import Step
from resolvent.derive.language.validity import Condition

# A limit is one rational function while no part of it has more terms than the first of these. Otherwise
# each part with more than the second gets a name.
MOST_TERMS, UNNAMED_TERMS = 400, 12
# Without a covariance each trace is written out in the entries, and a pencil does with less than this many.
MOST_EXPLICIT = 24
# In one product. More give a polynomial of a degree that is slow to work with.
MOST_INVERSES = 10


def _whole(value: Ratio) -> Ratio:
    if value.size > MOST_TERMS:
        raise IrreducibleError(SWELL)
    return value


class Equivalents:
    """Appends to `stages` what computes each limit, and to `steps` what shows it."""

    def __init__(
        self,
        sizes: Mapping[sp.Symbol, sp.Expr],
        stages: list[Stage],
        steps: list[Step],
        names: Intermediates,
        limit: Callable[[sp.Expr], sp.Expr],
        is_positive: Callable[[sp.Expr], bool],
    ) -> None:
        """`limit` gives the leading coefficient of a scalar that holds sizes."""
        self._sizes, self._proportion, self._scalars = sizes, cache(limit), Scalars(cache(is_positive))
        self._algebra = Algebra(self._scalars, cache(partial(explicit_trace, limit=limit)))
        self._roots = Roots(self._algebra, self._proportion)
        self._writer = Writer(self._algebra, stages, steps, names, sizes, self._proportion)
        self._bases = Bases(self._algebra)
        self._settling = Settling(self._algebra, self._bases, self._writer, sizes)
        self._stated: set[Root] = set()
        self._named: dict[Ratio, Ratio] = {}
        self.settled = self._settling.settled

    @property
    def is_crowded(self) -> bool:
        """Whether another trace may find too few variables left."""
        return len(self._scalars.variables) > MAX_VARIABLES / 2

    def limit(self, words: Words, exists: bool) -> tuple[sp.Expr, list[Condition]]:
        """The limit of tr/D or logdet/D, to be `settled`, and what it needs; or IrreducibleError.

        `exists` says that the inverses are known to.
        """

        def root(graph: Inverse) -> Root:
            return self._roots(graph, partial(shift, layouts=words.layouts), exists)

        known = len(self._algebra.words)
        if words.inverted:
            rest, weighted = logarithms(own := root(Inverse(words.inverted)), self._proportion)
            values = [Value(rest, (own,))]
            logs = [(weight, Value(argument, (own,))) for weight, argument in weighted]
        else:
            values, logs = [self._trace(c, word, words.cuts, root) for c, word in words.matrix.terms], []
        if len(self._algebra.words) - known > MOST_EXPLICIT and not words.has_covariance:
            raise IrreducibleError(SWELL)
        needs = []
        for each in dict.fromkeys(each for value in values for each in value.roots):
            if each not in self._stated:
                self._stated.add(each)
                state(each, self._writer, Meanings(words.written, self._sizes))
            needs += conditions(each, self._writer)
        held = self._settling.placeholder
        return sp.Add(*map(held, values), *(weight * sp.log(held(x)) for weight, x in logs)), needs

    def _trace(self, c: sp.Expr, word: w.Word, cuts: w.Cuts, root: Callable[[Inverse], Root]) -> Value:
        graph, multiple = word_graph(word, cuts)
        if len(graph.inverses) > MOST_INVERSES:
            raise IrreducibleError(f"a product holds more than {MOST_INVERSES} inverses")
        found = {start: root(inverse) for start, inverse in graph.inverses.items()}
        roots, points = tuple(dict.fromkeys(found.values())), {k: x.point for k, x in found.items()}

        is_long = len(found) > 1 or len(word) > 3

        def traced(chart: Mapping[int, Ratio], kept: Callable[[Ratio], Ratio]) -> Value:
            chart = {self._scalars.offset: ZERO, **chart}
            mean = self._bases.trace if len(chart) > 1 else self._algebra.trace
            arithmetic = Arithmetic(chart, lambda x: mean(x).substituted(chart), kept, self._solver)
            paths = Propagation(graph, points, self._algebra, self._proportion, arithmetic)
            shares = (self._scalars.of(c / multiple * self._proportion(size)) for size in cuts)
            return Value(total(x * paths.trace(k, k + len(cuts)) for k, x in enumerate(shares)), roots)

        try:
            return traced(self._settling.chart(roots)[0] if is_long else {}, _whole)
        except IrreducibleError:
            return traced({}, self._with_name)

    def _new(self, *sources: Ratio) -> int:
        is_real = all(self._scalars.variables[v].sign != "complex" for x in sources for v in x.variables)
        return self._scalars.fresh("u", "real" if is_real else "complex")

    def _with_name(self, value: Ratio) -> Ratio:
        if value.size > UNNAMED_TERMS and value not in self._named:
            self._writer.auxiliary[variable := self._new(value)] = value, None
            self._named[value] = single(variable)
        return self._named.get(value, value)

    def _solver(self, matrix: Sequence[Sequence[Ratio]], rhs: Sequence[Ratio]) -> list[Ratio]:
        unknowns = tuple(self._new(*rhs, *(x for row in matrix for x in row)) for _ in rhs)
        self._writer.linear.update(dict.fromkeys(unknowns, (unknowns, matrix, rhs)))
        return list(map(single, unknowns))
