"""The root of one inverse's equations: which unknowns it has, and the rule that picks it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import sympy as sp

from resolvent.derive.calculus.matrices import words as w
from resolvent.derive.calculus.matrices.equivalents import algebra as a
from resolvent.derive.calculus.matrices.equivalents.algebra import Algebra, Element
from resolvent.derive.calculus.matrices.equivalents.elimination import Reduced, by_substitution, in_a_network
from resolvent.derive.calculus.matrices.equivalents.fixed_point import (
    FixedPoint,
    Map,
    Proportion,
    fixed_point,
    is_network,
    pattern,
)
from resolvent.derive.calculus.matrices.equivalents.graph import Inverse
from resolvent.derive.calculus.matrices.equivalents.scalars import (
    SWELL,
    ZERO,
    Polynomial,
    Ratio,
    Sign,
    single,
    total,
)
from resolvent.derive.calculus.matrices.positivity import is_semidefinite
from resolvent.derive.calculus.matrices.self_consistency import OFFSET
from resolvent.derive.calculus.matrices.sums import IrreducibleError
from resolvent.derive.language import traces
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.printing import text

# In the equations of one inverse. They count again for each trace that is written out in entries.
MAX_EQUATION_TERMS = 500


@dataclass(frozen=True, eq=False)
class Root:
    """The positive root of a network, or else the one continued from a large OFFSET, which `raw` holds."""

    raw: FixedPoint
    reduced: Reduced
    is_network: bool
    # The imaginary part of the multiple of I in P.
    shift: sp.Expr
    # From the variables of `raw` to the unknowns, with no OFFSET. And the same point in those.
    change: Mapping[int, Ratio]
    point: FixedPoint

    @property
    def graph(self) -> Inverse:
        return self.raw.map.graph

    @cached_property
    def equations(self) -> list[Polynomial]:
        found = (Ratio(relation).substituted(self.change).top for relation in self.reduced.relations.values())
        return list(map(self.raw.map.algebra.scalars.core, found))

    @cached_property
    def definitions(self) -> list[Polynomial]:
        """A relation for each variable that was eliminated, unless the model's own scalars give them all."""
        found = (single(v) - single(v).substituted(self.change) for v in self.reduced.values)
        return [relation.top for relation in found if self.reduced.unknowns]

    def resolvent(self, proportion: Proportion) -> Ratio:
        """The normalised trace of the inverse, in the variables of `raw`."""
        algebra, graph = self.raw.map.algebra, self.graph
        shares = {k: algebra.scalars.of(proportion(graph.sizes[k])) for k in graph.own}
        parts = (share * algebra.trace(self.raw.blocks[k, k]) for k, share in shares.items())
        return total(parts) / total(shares.values())

    def at_infinity(self) -> dict[int, Ratio]:
        """The traces of the blocks at an infinite OFFSET, where each is a moment."""
        step = self.raw.map

        def invert(element: Element, block: int) -> Element:
            return {} if block in self.graph.own else step.algebra.inverse(element)

        values = dict.fromkeys(step.places, ZERO)
        for _ in range(len(values)):
            previous, values = values, step.traces(step(values, invert))
            if previous == values:
                break
        return {v: Ratio(sign) * values[place] for v, (sign, place) in self.raw.places.items()}


def moving_traces(algebra: Algebra, point: FixedPoint) -> set[int]:
    symbols = {algebra.scalars.variables[v].meaning for v in point.formulas}
    return {v for v, word in algebra.words.items() if a.form_of(word).free_symbols & symbols}


def _is_definite(factor: w.Factor) -> bool:
    values = factor.values if isinstance(factor, w.Fixed) else ()
    return bool(values) and all(value.is_symmetric() and value.is_positive_definite for value in values)


def _similar(matrix: w.Sum) -> w.Sum:
    """c·I + √(BA)·H·√(BA), which has the spectrum of c·I + A·H·B, for covariances with BA semidefinite."""
    if len(rest := [term for term in matrix.terms if term[1]]) != 1:
        return matrix
    ((c, word),) = rest
    first, last = (isinstance(word[k], w.Fixed) and not word[k].values for k in (0, -1))  # type: ignore[union-attr]
    ends = w.added([(sp.S.One, (*word[len(word) - last :], *word[: int(first)]))])
    form = w.form_of(ends)
    if len(word) < 2 or not (first or last) or not is_semidefinite(traces.as_matrix(form, word[0].rows[0])):
        return matrix
    root = [w.Fixed((), word[0].rows, sp.sqrt(form))] * (form != 1)
    turned = (*root, *word[int(first) : len(word) - last], *root)
    return w.added([*(term for term in matrix.terms if not term[1]), (c, turned)])


class Roots:
    """Inverses whose equations are the same, but for the names, share their unknowns."""

    def __init__(self, algebra: Algebra, proportion: Proportion) -> None:
        self._algebra, self._proportion = algebra, proportion
        self._roots: dict[tuple[w.Sum, w.Cuts], Root] = {}
        self._unknowns: dict[object, tuple[int, ...]] = {}

    def __call__(
        self, graph: Inverse, shift: Callable[[w.Sum, w.Cuts], sp.Expr | None], exists: bool
    ) -> Root:
        if (key := (graph.inverted.matrix, graph.inverted.rows)) not in self._roots:
            matrix = key[0] if shift(*key) is not None else _similar(key[0])
            if (height := shift(matrix, key[1])) is None:
                raise IrreducibleError("an inverted matrix is not known to be symmetric")
            self._roots[key] = self._root(
                graph, height, is_network(graph, matrix, self._algebra.scalars), exists
            )
        return self._roots[key]

    def _root(self, graph: Inverse, shift: sp.Expr, may_be_positive: bool, exists: bool) -> Root:
        found = pattern(graph, self._proportion, self._algebra.scalars)

        def solved(sign: Sign, reused: Mapping[int, int]) -> tuple[FixedPoint, Reduced]:
            step = Map(graph, self._algebra, self._proportion, sp.S.Zero if sign == "positive" else OFFSET)
            point, scalars = fixed_point(step, found, sign, reused), self._algebra.scalars
            if sign != "positive":
                return point, by_substitution(point, scalars)
            return point, in_a_network(point, scalars, moving_traces(self._algebra, point))

        sign: Sign = "real" if shift == 0 and w.is_real(graph.inverted.matrix) else "complex"
        if may_be_positive and self._is_decided(*(pair := solved("positive", {})), exists):
            sign = "positive"
        elif not (pair := solved(sign, {}))[1].unknowns:
            raise IrreducibleError("no equation is left to tell whether the inverse exists")
        point, reduced = pair
        moving = (a.form_of(self._algebra.words[v]) for v in moving_traces(self._algebra, point))
        explicit = sum(self._algebra.explicit(form) is not None for form in moving)
        if sum(formula.size for formula in point.formulas.values()) * (1 + explicit) > MAX_EQUATION_TERMS:
            raise IrreducibleError(SWELL)
        known = self._unknowns.setdefault((sign, shift, self._key(*pair)), reduced.unknowns)
        if known != reduced.unknowns:
            positions = map(list(point.formulas).index, reduced.unknowns)
            point, reduced = solved(sign, dict(zip(positions, known, strict=True)))
        change = {**reduced.values, self._algebra.scalars.offset: ZERO}
        at_root = replace(
            point,
            values={place: value.substituted(change) for place, value in point.values.items()},
            blocks={place: a.substituted(block, change) for place, block in point.blocks.items()},
        )
        return Root(point, reduced, sign == "positive", shift, change, at_root)

    def _is_decided(self, point: FixedPoint, reduced: Reduced, exists: bool) -> bool:
        """Whether the positive root serves. If P may be singular, a path can tell that, and why."""
        scalars, inverted = self._algebra.scalars, point.map.graph.inverted
        forms = [x.form for x in inverted.matrix.letters if isinstance(x, w.Fixed)]
        has_covariance = bool(traces.covariances(sp.Tuple(*forms)))
        is_impossible = any(r.is_constant() for r in reduced.relations.values())
        if is_impossible or any(scalars.sign(margin) < 0 for margin in reduced.margins):
            if has_covariance:
                raise InputError(f"{inverted.text} is singular in the limit. Add a regulariser, or use pinv.")
            return False
        is_regular = any(
            scalars.is_positive(c) and all(map(_is_definite, word)) for c, word in inverted.matrix.terms
        )
        return exists or has_covariance or is_regular or not reduced.unknowns

    def _key(self, point: FixedPoint, reduced: Reduced) -> frozenset[str]:
        algebra, scalars = self._algebra, self._algebra.scalars
        slots = {scalars.variables[v].meaning: sp.Symbol(f"#{k}") for k, v in enumerate(reduced.unknowns)}
        inline = {
            scalars.variables[v].meaning: sp.Symbol(text(a.form_of(word).xreplace(slots)))
            for v, word in algebra.words.items()
        }
        sides = (
            scalars.formula(Ratio(relation)).xreplace(slots | inline)
            for relation in reduced.relations.values()
        )
        return frozenset(sp.srepr(sign * side) for side in sides for sign in (1, -1))
