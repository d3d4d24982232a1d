"""The equations of one inverse: each trace that a pairing reads, as a formula in all of them."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import sympy as sp

from resolvent.derive.calculus.matrices import words as w
from resolvent.derive.calculus.matrices.equivalents import algebra as a
from resolvent.derive.calculus.matrices.equivalents.algebra import Algebra, Element
from resolvent.derive.calculus.matrices.equivalents.graph import Inverse, Place
from resolvent.derive.calculus.matrices.equivalents.scalars import (
    ONE,
    SWELL,
    ZERO,
    Ratio,
    Scalars,
    Sign,
    single,
)
from resolvent.derive.calculus.matrices.positivity import is_semidefinite
from resolvent.derive.calculus.matrices.self_consistency import MAX_PLACES, OFFSET
from resolvent.derive.calculus.matrices.sums import IrreducibleError
from resolvent.derive.language import traces

Proportion = Callable[[sp.Expr], sp.Expr]
Blocks = dict[Place, Element]


def _is_semidefinite(values: Sequence[sp.ImmutableMatrix]) -> bool:
    return bool(values) and all(
        x.is_symmetric() and not x.free_symbols and x.is_positive_semidefinite for x in values
    )


def _without_kernels(matrix: w.Sum) -> w.Sum:
    """Less each c·(I - A·A⁺) with c > 0, which is semidefinite."""
    for c, word in matrix.terms:
        form = word[0].form if len(word) == 1 and isinstance(word[0], w.Fixed) and c.is_negative else None
        if form is not None and any(form == x.form * x for x in form.atoms(traces.Pseudo)):
            matrix = w.added([*matrix.terms, (-c, word), (c, ())])
    return matrix


def is_network(graph: Inverse, similar: w.Sum, scalars: Scalars) -> bool:
    """Whether P is `similar` to a sum of terms HᵀBH, B semidefinite, with each random matrix once in one H.

    Each trace is then a conductance or a resistance of a network: of one sign, monotone in the others, and
    of degree less than one in them. So there is at most one root with those signs, and it is the limit.
    """

    def is_nonnegative(c: sp.Expr) -> bool:
        return bool(c.is_nonnegative or scalars.sign(scalars.of(c), strictly=False) > 0)

    def is_definite(matrix: w.Sum) -> bool:
        for c, word in _without_kernels(matrix).terms:
            middle = word[len(word) // 2] if len(word) % 2 else None
            if isinstance(middle, w.Fixed):
                holds = is_semidefinite(traces.as_matrix(middle.form)) or _is_semidefinite(middle.values)
            else:
                holds = middle is None or (isinstance(middle, w.Sum) and is_definite(middle))
            if not (holds and is_nonnegative(c) and word == w.transposed(word)):
                return False
        return True

    counts = Counter((e.factor.name, e.factor.form) for e in graph.edges if isinstance(e.factor, w.Random))
    is_once = all(count == 1 and form != "symmetric" for (_, form), count in counts.items())
    return is_once and w.is_real(similar) and is_definite(similar)


class Map:
    """The blocks of (L₀ - η(G))⁻¹, where L₀ is the pencil without its random matrices."""

    def __init__(self, graph: Inverse, algebra: Algebra, proportion: Proportion, offset: sp.Expr) -> None:
        """`offset` times I is added to P."""
        self.graph, self.algebra, of = graph, algebra, algebra.scalars.of
        self._constant: Blocks = {
            (k, k): a.scalar(of(offset)) if k in graph.own else a.IDENTITY for k in range(len(graph.sizes))
        }
        for i, j, c, factor in graph.edges:
            if not isinstance(factor, w.Random):
                form = c * factor.form if isinstance(factor, w.Fixed) else c
                self._constant[i, j] = a.plus(self._constant.get((i, j), {}), algebra.of(form), -ONE)
        self.pairings = [
            (p.place, of(p.coefficient * proportion(graph.sizes[p.reads[0]])), p.reads)
            for p in graph.pairings()
        ]
        self.places = sorted({reads for *_, reads in self.pairings})
        if len(self.places) > MAX_PLACES:
            raise IrreducibleError(SWELL)

    def __call__(
        self, values: Mapping[Place, Ratio], invert: Callable[[Element, int], Element] | None = None
    ) -> Blocks:
        """By Gauss-Jordan elimination, which takes the blocks of P last. `invert` is given each pivot."""
        rows: dict[int, dict[int, Element]] = {k: {} for k in range(len(self.graph.sizes))}
        for (i, j), entry in self._constant.items():
            rows[i][j] = entry
        for (i, j), c, reads in self.pairings:
            rows[i][j] = a.plus(rows[i].get(j, {}), a.scalar(c * values[reads]), -ONE)
        # A block where several paths meet waits for them, so that one resolvent holds their sum.
        links = sorted(
            list(rows)[len(self.graph.own) :], key=lambda k: sum(i == k for i, _ in self._constant) > 2
        )
        for k in [*links, *self.graph.own]:
            entry = a.tidied(rows[k].pop(k))
            pivot = invert(entry, k) if invert else self.algebra.inverse(entry)
            rows[k] = {j: a.times(pivot, x) for j, x in rows[k].items() if x} | {k: pivot}
            for i, row in rows.items():
                if i != k and (factor := row.pop(k, None)):
                    for j, x in rows[k].items():
                        row[j] = a.plus(row.get(j, {}), a.times(factor, x), -ONE)
        return {(i, j): a.tidied(x) for i, row in rows.items() for j, x in row.items() if x}

    def traces(self, blocks: Blocks) -> dict[Place, Ratio]:
        return {place: self.algebra.trace(blocks.get(place, {})) for place in self.places}


def pattern(graph: Inverse, proportion: Proportion, outer: Scalars) -> dict[Place, tuple[int, Place]]:
    """Each trace that is not 0, as a sign times the first that equals it.

    Far from the spectrum the limit is that of the iteration from 0, so it has every zero and every equality
    that the iteration keeps. In a network the signs make every variable positive.
    """
    found: dict[Place, tuple[int, Place]] = {}
    for _ in range(MAX_PLACES):
        scalars = Scalars(outer.is_positive)
        step = Map(graph, Algebra(scalars, lambda _: None), proportion, OFFSET)
        firsts = {first: single(scalars.fresh("x", "complex")) for first in {f: 0 for _, f in found.values()}}
        values = {place: Ratio(sign) * firsts[first] for place, (sign, first) in found.items()}
        images = step.traces(step({place: values.get(place, ZERO) for place in step.places}))
        classes: dict[Ratio, Place] = {}
        previous, found = found, {}
        for place, image in ((place, image) for place, image in images.items() if image):
            sign = previous[place][0] if place in previous else 1 if scalars.sample(image) > 0 else -1
            found[place] = sign, classes.setdefault(Ratio(sign) * image, place)
        if found == previous:
            return found
    raise IrreducibleError("the pattern of its entries does not settle")


@dataclass
class FixedPoint:
    """`variable = formulas[variable]` for each variable. The first are traces of blocks."""

    map: Map
    # What each place that a pairing reads is.
    values: dict[Place, Ratio] = field(default_factory=dict)
    # The place of each variable that is a trace of a block, and the sign that it is taken with.
    places: dict[int, tuple[int, Place]] = field(default_factory=dict)
    formulas: dict[int, Ratio] = field(default_factory=dict)
    # The variables that stand inside a resolvent, with the stem of a name for each.
    pinned: dict[int, str] = field(default_factory=dict)
    blocks: Blocks = field(default_factory=dict)
    # The determinant of L₀ - η(G) is the product of these, each on the size of its block.
    pivots: list[tuple[int, Ratio, Element]] = field(default_factory=list)


def fixed_point(
    step: Map, found: Mapping[Place, tuple[int, Place]], sign: Sign, reused: Mapping[int, int]
) -> FixedPoint:
    """The equations, in variables of this sign. The kth variable is `reused[k]`, if there is one."""
    scalars, result = step.algebra.scalars, FixedPoint(step)

    def new(formula: Ratio) -> int:
        position = len(result.formulas)
        sample = scalars.sample(formula) if formula else None
        variable = reused[position] if position in reused else scalars.fresh("x", sign, sample)
        result.formulas[variable] = formula
        return variable

    def named(c: Ratio, stem: str) -> Ratio:
        """A coefficient inside a resolvent, as one variable if it is positive."""
        own = [v for v in c.variables if v in result.formulas]
        if own and sign == "positive" and scalars.sign(c) > 0:
            own = [new(c)]
            c = single(own[0])
        result.pinned |= dict.fromkeys(own, stem if c == single(own[0]) else "m") if own else {}
        return c

    def invert(element: Element, block: int) -> Element:
        scale = ONE
        if len(element) > 1 and not any(
            isinstance(x.form, traces.Pseudo) for u in element for x in a.atoms(u)
        ):
            is_shift = sign == "positive" and len(element) == 2 and () in element
            is_shift = is_shift and not (
                block in step.graph.own and result.formulas.keys() & element[()].variables
            )
            if is_shift and all(scalars.sign(c) > 0 for c in element.values()):
                scale = next(c for word, c in element.items() if word)
                element = {word: ONE if word else named(c / scale, "kappa") for word, c in element.items()}
            else:
                words = sorted(element, key=lambda word: str(a.form_of(word)))
                element = {word: named(element[word], "e") for word in words}
        result.pivots.append((block, scale, element))
        inverse = step.algebra.inverse(element)
        for atom in (atom for word in inverse for atom in a.atoms(word) if atom.inverts):
            inside = (v for c in atom.inverts.values() for v in c.variables)  # type: ignore[union-attr]
            result.pinned = {v: "m" for v in inside if v in result.formulas} | result.pinned
        return a.times(a.scalar(ONE / scale), inverse)

    firsts = {first: new(ZERO) for first in dict.fromkeys(first for _, first in found.values())}
    result.places = {variable: found[first] for first, variable in firsts.items()}
    result.values = dict.fromkeys(step.places, ZERO)
    result.values |= {place: Ratio(s) * single(firsts[first]) for place, (s, first) in found.items()}
    result.blocks = step(result.values, invert)
    for variable, (s, place) in result.places.items():
        result.formulas[variable] = Ratio(s) * step.algebra.trace(result.blocks.get(place, {}))
    return result
