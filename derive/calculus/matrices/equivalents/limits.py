"""The limits of one model's traces. Each stays a placeholder until the formula that holds it is known."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple

import sympy as sp

from resolvent.derive.calculus.matrices import words as w
from resolvent.derive.calculus.matrices.equivalents import algebra as a
from resolvent.derive.calculus.matrices.equivalents import systems
from resolvent.derive.calculus.matrices.equivalents.explicit import explicit_trace
from resolvent.derive.calculus.matrices.equivalents.graph import Inverse, word_graph
from resolvent.derive.calculus.matrices.equivalents.meanings import Meanings
from resolvent.derive.calculus.matrices.equivalents.propagation import Propagation
from resolvent.derive.calculus.matrices.equivalents.roots import Root, Roots
from resolvent.derive.calculus.matrices.equivalents.scalars import (
    GENERATORS,
    ONE,
    ZERO,
    Polynomial,
    Ratio,
    Scalars,
    by_powers,
    single,
    total,
    variables,
)
from resolvent.derive.calculus.matrices.equivalents.shortening import free_chart, shortened
from resolvent.derive.calculus.matrices.equivalents.writing import Writer
from resolvent.derive.calculus.matrices.intermediates import Intermediates
from resolvent.derive.calculus.matrices.linearisation import Words
from resolvent.derive.calculus.matrices.roots import without_offset
from resolvent.derive.calculus.matrices.self_consistency import OFFSET
from resolvent.derive.calculus.matrices.sums import IrreducibleError
from resolvent.derive.calculus.matrices.symmetry import shift
from resolvent.derive.kernel.stages import Stage
from resolvent.derive.language import traces
from resolvent.derive.language.printing import text
from resolvent.derive.language.steps import Step, equal
from resolvent.derive.language.validity import Condition

_PROPAGATED = (
    "Pair the random matrices of the whole trace in the same way; between two inverses, that differentiates "
    "their equations. The result is rational in the unknowns and in the following."
)


class _Value(NamedTuple):
    ratio: Ratio
    roots: tuple[Root, ...] = ()

    def __add__(self, other: "_Value") -> "_Value":  # type: ignore[override]
        return _Value(self.ratio + other.ratio, tuple(dict.fromkeys(self.roots + other.roots)))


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
        self._sizes, self._stages, self._steps, self._names = sizes, stages, steps, names
        self._proportion, self._scalars = cache(limit), Scalars(cache(is_positive))
        self._algebra = a.Algebra(self._scalars, cache(partial(explicit_trace, limit=limit)))
        self._roots = Roots(self._algebra, self._proportion, self._is_nonnegative)
        self._writer = Writer(self._algebra, stages, names, sizes, self._proportion)
        self._stated: set[Root] = set()
        self._pending: dict[sp.Symbol, _Value] = {}
        self._settled: dict[Ratio, sp.Expr] = {}

    def _is_nonnegative(self, scalar: sp.Expr) -> bool:
        return bool(scalar.is_nonnegative or self._scalars.sign(self._scalars.of(scalar), strictly=False) > 0)

    def _solver(self, matrix: Sequence[Sequence[Ratio]], rhs: Sequence[Ratio]) -> list[Ratio]:
        used = {v for x in (*rhs, *(x for row in matrix for x in row)) for v in x.variables}
        is_real = all(self._scalars.variables[v].sign != "complex" for v in used)
        unknowns = tuple(self._scalars.fresh("y", "real" if is_real else "complex") for _ in rhs)
        self._writer.linear.update(dict.fromkeys(unknowns, (unknowns, matrix, rhs)))
        return list(map(single, unknowns))

    def limit(self, words: Words) -> tuple[sp.Expr, list[Condition]]:
        """The limit of tr/D or logdet/D, and what it needs. Raises IrreducibleError before it states anything."""

        def root(graph: Inverse) -> Root:
            return self._roots(graph, lambda x: shift(x.matrix, x.rows, words.layouts))

        if words.inverted:
            roots = (root(Inverse(words.inverted)),)
            parts = self._logarithms(*roots)
        else:
            traced = (self._trace(c, word, words.cuts, root) for c, word in words.matrix.terms)
            value, roots = sum(traced, _Value(ZERO))
            parts = [(None, value)]
        conditions = [c for each in roots for c in self._state(each, Meanings(words.written, self._sizes))]
        held = [(weight, self._placeholder(_Value(value, roots))) for weight, value in parts]
        return sp.Add(*(x if weight is None else weight * sp.log(x) for weight, x in held)), conditions

    def _chart(self, roots: Sequence[Root]) -> tuple[dict[int, Ratio], tuple[Polynomial, ...]]:
        """Equations that hold a trace are left alone: the trace cancels nothing."""
        equations = list({str(r): r for root in roots for r in root.equations}.values())
        held, plain = sp.sift(
            equations, lambda r: any(v in self._algebra.words for v in variables(r)), binary=True
        )
        return free_chart(plain, [*held, *(r for root in roots for r in root.definitions)], self._scalars)

    def _trace(self, c: sp.Expr, word: w.Word, cuts: w.Cuts, root: Callable[[Inverse], Root]) -> _Value:
        graph, multiple = word_graph(word, cuts)
        found = {start: root(inverse) for start, inverse in graph.inverses.items()}
        roots, points = tuple(dict.fromkeys(found.values())), {k: x.point for k, x in found.items()}
        chart = {self._scalars.offset: ZERO} | (self._chart(roots)[0] if len(found) > 1 else {})
        paths = Propagation(graph, points, self._algebra, self._proportion, self._solver, chart)
        shares = (self._scalars.of(c / multiple * self._proportion(size)) for size in cuts)
        return _Value(total(x * paths.trace(k, k + len(cuts)) for k, x in enumerate(shares)), roots)

    def _placeholder(self, value: _Value) -> sp.Expr:
        records = [self._scalars.variables[v] for v in value.ratio.variables]
        if all(record.is_given for record in records):
            return self._writer.written(value.ratio, self._writer.computed)
        is_real = all(record.sign != "complex" for record in records)
        facts = {"positive": True} if self._scalars.sign(value.ratio) > 0 else {"real": is_real or None}
        symbol = sp.Dummy("limit", **facts)
        self._pending[symbol] = value
        return symbol

    def _logarithms(self, root: Root) -> list[tuple[sp.Expr | None, Ratio]]:
        """Σ size·log det(L₀ - η(G)) + ½·Σ size·tr(G·η(G)), as weighted logarithms and a rest."""
        if not root.is_network:
            raise IrreducibleError("the matrix is not a sum of semidefinite terms, each with its own factors")
        algebra, sizes, values = self._algebra, root.graph.sizes, root.raw.values
        shares = [self._proportion(size) for size in sizes]
        rest = total(
            self._scalars.of(shares[i] / 2) * c * values[reads] * values[j, i]
            for (i, j), c, reads in root.raw.map.pairings
        )
        logarithms: list[tuple[sp.Expr | None, Ratio]] = []
        for block, scale, element in root.raw.pivots:
            if len(element) == 1:
                ((word, c),) = element.items()
                scale, element = scale * c, {word: ONE}
            if not traces.is_symmetric(form := algebra.form(element)) and form != 1:
                raise IrreducibleError("a factor of its determinant is not symmetric")
            if form != 1:
                mean = algebra.trace(algebra.of(traces.Applied(traces.LOGARITHM, form)))
                rest += self._scalars.of(shares[block]) * mean
            logarithms += [(shares[block], scale.substituted(root.change))] * (scale != ONE)
        return [*logarithms, (None, rest.substituted(root.change))]

    def _state(self, root: Root, meanings: Meanings) -> list[Condition]:
        """Add the root's system, unless it is there, and give the conditions for the inverse to exist."""
        writer, subject = self._writer, root.graph.inverted.text
        if root not in self._stated:
            self._stated.add(root)
            meant = {v: meanings.of(root.graph, *place) for v, place in root.raw.places.items()}
            for variable in root.reduced.values:
                writer.auxiliary[variable] = single(variable).substituted(root.change), meant.get(variable)
            self._show(root, meant)
        breach = f"{subject} is singular in the limit"
        margins = [Condition(writer.formula(margin), sp.Gt, breach) for margin in root.reduced.margins]
        self._flush("These traces decide whether the inverse exists.")
        forms = sp.Tuple(*(x.form for x in root.graph.inverted.matrix.letters if isinstance(x, w.Fixed)))
        letters = {x for form in self._algebra.inverted for x in traces.letters(form) if not form.is_Add}
        return margins + [
            traces.invertible(x, breach)
            for x in traces.letters(forms)
            if x in letters and not root.reduced.unknowns
        ]

    def _show(self, root: Root, meant: Mapping[int, sp.Expr | None]) -> None:
        writer, unknowns, subject = self._writer, root.reduced.unknowns, root.graph.inverted.text
        is_new = bool(unknowns) and not writer.is_declared(unknowns[0])
        stems = [root.raw.pinned.get(v, "m") for v in unknowns]
        for variable, stem in zip(unknowns, stems, strict=True) if is_new else ():
            writer.declare(variable, stem, stems.count(stem) > 1 or f"{stem}1" in self._names.taken)
        reason = f"Average the inverse of {subject} over its random matrices by Stein's identity."
        if not unknowns:
            shown = [
                equal(meant[v], writer.formula(x)) for v, x in root.reduced.values.items() if meant.get(v)
            ]
            writer.shown += shown
            self._flush(f"{reason} The equations are linear, and give these limits.")
            return
        if is_new:
            regulator = sp.Dummy("regulator" + "_" * ("regulator" in self._names.taken), nonnegative=True)
            self._stages.append(systems.system(root, writer, self._proportion, regulator))
            stated = systems.equations(root, writer, writer.displayed)
            writer.shown += [equal(*map(without_offset, equation)) for equation in stated]
        for variable in unknowns:
            formula = single(variable) if variable in meant else root.raw.formulas[variable]
            if all(meant.get(v, True) is not None for v in formula.variables):
                meaning = writer.written(formula, lambda v: meant.get(v) or writer.displayed(v))
                writer.told.append(f"{writer.computed(variable).name} is the limit of {text(meaning)}")
            else:
                writer.told.append(f"{writer.computed(variable).name} is a trace of one block of the stack")
        if (matrix := systems.equivalent(root, writer)) is not None:
            reason += f" Beside deterministic matrices, at order one, it then acts as {text(matrix)}."
        rule = "the only positive one" if root.is_network else "the one continued from far off the real axis"
        self._flush(reason, f" The root is {rule}." if is_new else " The equations are those above.", True)

    def _flush(self, reason: str, ending: str = "", even_if_empty: bool = False) -> None:
        shown, told = self._writer.shown, self._writer.told
        if shown and not told and self._steps and self._steps[-1].reason.startswith(reason):
            self._steps[-1] = Step(self._steps[-1].reason, (*self._steps[-1].formulas, *shown))
        elif shown or even_if_empty:
            self._steps.append(Step(reason + f" Here {'; '.join(told)}." * bool(told) + ending, tuple(shown)))
        shown.clear()
        told.clear()

    def settled(self, formula: sp.Basic) -> sp.Basic:
        """With each sum of placeholders as a short formula."""
        if self._pending.keys().isdisjoint(formula.free_symbols):
            return formula
        if not (formula.is_Add or formula.is_Mul or formula.is_Symbol):
            parts = map(self.settled, formula.args)
            return formula.func(*parts, evaluate=False) if formula.is_Relational else formula.func(*parts)
        result = sp.Add(*(factor * self._short(value) for factor, value in self._linear(formula).items()))
        self._flush(_PROPAGATED)
        return result

    def _linear(self, formula: sp.Expr) -> dict[sp.Expr, _Value]:
        """The formula as a sum of values, each times a factor that has no part in the equations."""
        found: dict[sp.Expr, _Value] = defaultdict(lambda: _Value(ZERO))
        if formula in self._pending:
            return {sp.S.One: self._pending[formula]}
        if formula.is_Add:
            for factor, value in (pair for term in formula.args for pair in self._linear(term).items()):
                found[factor] += value
            return found
        known = sp.Tuple(*(x.meaning for x in self._scalars.variables if x.is_given)).free_symbols
        held, others = sp.sift(sp.Mul.make_args(formula), lambda x: x.has(*self._pending), binary=True)
        inner, outer = sp.sift(
            others, lambda x: x.free_symbols <= known and x.is_rational_function(), binary=True
        )
        if len(held) == 1 and (held[0].is_Add or held[0].is_Symbol):
            found = self._linear(held[0])
        else:
            found = {sp.Mul(*map(self.settled, held)): _Value(ONE)}
        scale = self._scalars.of(sp.Mul(*inner))
        return {x * sp.Mul(*outer): value._replace(ratio=value.ratio * scale) for x, value in found.items()}

    def _between_traces(self, used: Sequence[int]) -> list[Polynomial]:
        """The linear relations among these traces, which Q·D = I gives."""
        algebra, found = self._algebra, {}
        for word in (algebra.words[v] for v in used if v in algebra.words):
            for zero in a.zeros_beside(word, [atom for atom in a.atoms(word) if atom.inverts]):
                if all(algebra.known_trace(part) is not None for part in zero):
                    relation = algebra.trace(zero).substituted({self._scalars.offset: ZERO}).top
                    found[str(relation)] = relation
        return [relation for relation in found.values() if relation != 0]

    def _short(self, value: _Value) -> sp.Expr:
        """Each power of a scalar that no relation holds has a coefficient that is shortened apart."""
        writer, ratio = self._writer, value.ratio
        if ratio in self._settled:
            return self._settled[ratio]
        chart, found = self._chart(value.roots)
        relations = [*found, *self._between_traces(variables(ratio.top, ratio.bottom, *found))]
        parts, bound = [(ONE, ratio.top)], variables(ratio.bottom, *relations)
        for v in variables(ratio.top) if relations else ():
            if v not in bound and self._scalars.variables[v].is_given and v not in self._inside(value):
                parts = [
                    (factor * Ratio(GENERATORS[v] ** k), c)
                    for factor, part in parts
                    for k, c in enumerate(by_powers(part, v))
                    if c != 0
                ]
        formulas = []
        for factor, part in parts:
            given = Ratio(part, ratio.bottom)
            short = shortened(
                given.substituted(chart), relations, self._scalars, writer.compact, writer.price
            )
            best = min(given, short, key=lambda x: writer.compact.length(x) + writer.price(x))
            formulas.append(writer.formula(factor * best))
        return self._settled.setdefault(ratio, sp.Add(*formulas))

    def _inside(self, value: _Value) -> set[int]:
        """The variables of the inverted matrices and of the sizes."""
        formulas = (x for root in value.roots for x in root.raw.formulas.values())
        shares = map(self._scalars.of, self._sizes.values())
        return {v for x in (*formulas, *shares) for v in x.variables}
