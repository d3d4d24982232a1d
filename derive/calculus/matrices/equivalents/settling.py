"""A limit stays a placeholder until the formula that holds it is known, so that a sum is shortened whole."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import sympy as sp

from resolvent.derive.calculus.matrices.equivalents.algebra import Algebra
from resolvent.derive.calculus.matrices.equivalents.bases import Bases
from resolvent.derive.calculus.matrices.equivalents.roots import Root
from resolvent.derive.calculus.matrices.equivalents.scalars import (
    ONE,
    Polynomial,
    Ratio,
    by_powers,
    single,
    variables,
)
from resolvent.derive.calculus.matrices.equivalents.shortening import free_chart, shortened
from resolvent.derive.calculus.matrices.equivalents.writing import Writer
from resolvent.derive.calculus.matrices.sums import IrreducibleError

# Two terms are brought over one divisor only if the product of their sizes is below this.
MAX_MERGED = 40_000

_PROPAGATED = (
    "Pair the random matrices of the whole trace in the same way. Between two inverses this differentiates "
    "their equations. The limit is rational in the unknowns and in these quantities."
)


class Value(NamedTuple):
    """A rational function in the variables of these roots."""

    ratio: Ratio
    roots: tuple[Root, ...] = ()


def _merged(terms: list[tuple[sp.Expr, Value]]) -> list[tuple[sp.Expr, Value]]:
    """Terms of one factor are added if the roots of one are among those of the other."""
    found: list[tuple[sp.Expr, Value]] = []
    for factor, value in sorted(terms, key=lambda term: -len(term[1].roots)):
        for k, (other, host) in enumerate(found):
            fits = value.ratio.bottom == host.ratio.bottom or value.ratio.size * host.ratio.size < MAX_MERGED
            if other == factor and {*value.roots} <= {*host.roots} and fits:
                with suppress(IrreducibleError):
                    found[k] = factor, host._replace(ratio=host.ratio + value.ratio)
                    break
        else:
            found.append((factor, value))
    return found


class Settling:
    def __init__(
        self, algebra: Algebra, bases: Bases, writer: Writer, sizes: Mapping[sp.Symbol, sp.Expr]
    ) -> None:
        self._algebra, self._scalars, self._writer, self._sizes = algebra, algebra.scalars, writer, sizes
        self._bases = bases
        self._pending: dict[sp.Symbol, Value] = {}
        self._settled: dict[Ratio, sp.Expr] = {}

    def placeholder(self, value: Value) -> sp.Expr:
        """Or the formula itself, if it holds only the model's own scalars."""
        records = [self._scalars.variables[v] for v in value.ratio.variables]
        if all(record.is_given for record in records):
            return self._writer.written(value.ratio, self._writer.computed)
        is_real = all(record.sign != "complex" for record in records)
        facts = {"positive": True} if self._scalars.sign(value.ratio) > 0 else {"real": is_real or None}
        symbol = sp.Dummy("limit", **facts)
        self._pending[symbol] = value
        return symbol

    def settled(self, formula: sp.Basic) -> sp.Basic:
        """With each sum of placeholders as a short formula."""
        if self._pending.keys().isdisjoint(formula.free_symbols):
            return formula
        if not (formula.is_Add or formula.is_Mul or formula.is_Symbol):
            parts = map(self.settled, formula.args)
            return formula.func(*parts, evaluate=False) if formula.is_Relational else formula.func(*parts)
        result = sp.Add(*(factor * self._short(value) for factor, value in _merged(self._terms(formula))))
        self._writer.flush(_PROPAGATED)
        return result

    def _terms(self, formula: sp.Expr) -> list[tuple[sp.Expr, Value]]:
        """The formula as a sum of values, each times a factor that has no part in the equations."""
        if formula in self._pending:
            return [(sp.S.One, self._pending[formula])]
        if formula.is_Add:
            return [pair for term in formula.args for pair in self._terms(term)]
        known = sp.Tuple(*(x.meaning for x in self._scalars.variables if x.is_given)).free_symbols

        def is_known(x: sp.Expr) -> bool:
            base, power = x.as_base_exp()
            is_finite = x.is_Rational or (
                x.free_symbols and power.is_Rational and base.is_rational_function()
            )
            return bool(is_finite and x.free_symbols <= known and all(s.is_finite for s in x.free_symbols))

        held, others = sp.sift(sp.Mul.make_args(formula), lambda x: x.has(*self._pending), binary=True)
        inner, outer = sp.sift(others, is_known, binary=True)
        if len(held) == 1 and (held[0].is_Add or held[0].is_Symbol):
            found = self._terms(held[0])
        else:
            found = [(sp.Mul(*map(self.settled, held)), Value(ONE))]
        scale = self._scalars.of(sp.Mul(*inner))
        return [(x * sp.Mul(*outer), value._replace(ratio=value.ratio * scale)) for x, value in found]

    def chart(
        self, roots: Sequence[Root], used: Sequence[int] = ()
    ) -> tuple[dict[int, Ratio], list[Polynomial]]:
        """The `free_chart` of the roots' equations, with their traces and those `used` in the basis."""
        equations = [*{str(r): r for root in roots for r in root.equations}.values()]
        others = [r for root in roots for r in root.definitions]
        basis = self._bases.reductions([*used, *variables(*equations, *others)])
        equations, others = (
            [Ratio(r).substituted(basis).top for r in found] for found in (equations, others)
        )
        others += [(single(v) - value).top for v, value in basis.items()]
        chart, relations = free_chart(equations, others, self._scalars, self._algebra.words)
        return basis | chart, list(relations)

    def _parts(self, value: Value) -> Iterator[tuple[Ratio, Ratio]]:
        """Each power of the scalars that only multiply, such as a noise, and its coefficient."""
        inside = [x for root in value.roots for x in root.raw.formulas.values()]
        inside += [Ratio(value.ratio.bottom), *map(self._scalars.of, self._sizes.values())]
        tied, parts = {v for x in inside for v in x.variables}, [(ONE, value.ratio.top)]
        for v in variables(value.ratio.top) if value.roots else ():
            if v not in tied and self._scalars.variables[v].is_given:
                split = (
                    (x * single(v) ** k, c) for x, part in parts for k, c in enumerate(by_powers(part, v))
                )
                parts = [(factor, c) for factor, c in split if c != 0]
        return ((factor, Ratio(part, value.ratio.bottom)) for factor, part in parts)

    def _shortest(self, given: Ratio, roots: Sequence[Root]) -> Ratio:
        writer, options = self._writer, [given]
        with suppress(IrreducibleError):
            chart, relations = self.chart(roots, given.variables)
            value = given.substituted(chart)
            for relation in self._bases.relations(variables(value.top, value.bottom, *relations)):
                own = {v: x for v, x in chart.items() if v not in self._bases.reductions([v])}
                relations.append(self._scalars.core(Ratio(relation).substituted(own).top))
            relations = [*{str(relation): relation for relation in relations if relation != 0}.values()]
            options.append(shortened(value, relations, self._scalars, writer.compact, writer.price))
        return min(options, key=lambda x: writer.compact.length(x) + writer.price(x))

    def _short(self, value: Value) -> sp.Expr:
        if value.ratio not in self._settled:
            parts = (factor * self._shortest(part, value.roots) for factor, part in self._parts(value))
            self._settled[value.ratio] = sp.Add(*map(self._writer.formula, parts))
        return self._settled[value.ratio]
