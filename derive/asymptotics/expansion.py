"""Formulas expanded in t, together with the conditions on the other parameters under which that is right.

One point, the guide, settles each sign. Every sign so settled is recorded, so the result holds wherever the
record does.
"""

from typing import NamedTuple

import sympy as sp

from resolvent.derive import records
from resolvent.derive.asymptotics.series import LOG, Series, constant
from resolvent.derive.claims.sign_algebra import factored
from resolvent.derive.functions import Defined, softplus
from resolvent.derive.precise.values import Values


class NoExpansionError(Exception):
    """The formula is not one that these rules expand."""


class TooShallowError(Exception):
    """Cancellation has used up the terms."""


class Need(NamedTuple):
    """`formula relation 0`, where the relation is >, >=, != or ==."""

    formula: sp.Expr
    relation: str

    def shown(self) -> sp.Rel:
        return sp.Rel(self.formula, 0, self.relation, evaluate=False)


def tidy(value: sp.Expr) -> sp.Expr:
    return factored(value) if sp.count_ops(value) < 2000 else value


def is_zero(value: sp.Expr) -> bool:
    return bool(sp.expand(sp.numer(sp.together(value))) == 0)


class Expansion:
    def __init__(self, guide: Values, depth: sp.Expr) -> None:
        self.guide, self.depth = guide, depth
        self.known: dict[sp.Basic, Series] = {}
        self.needs: dict[Need, None] = {}
        # Symbols that stand for radicals. They keep the algebra rational, and their signs are established.
        self.roots: dict[sp.Symbol, sp.Expr] = {}

    def need(self, formula: sp.Expr, relation: str) -> None:
        if relation != ">=" and formula.is_Mul:
            formula = sp.Mul(*(factor for factor in formula.args if not factor.is_positive))
        obvious = {">": formula.is_positive, "!=": formula.is_nonzero, ">=": formula.is_nonnegative}
        if not obvious.get(relation):
            self.needs[Need(formula.xreplace(self.roots), relation)] = None

    def sign(self, value: sp.Expr) -> int:
        """At the guide."""
        (ball,) = self.guide.enclose([value.xreplace({LOG: -sp.pi})])
        if not ball.is_finite() or not ball.imag.contains(0):
            raise NoExpansionError
        return int(ball.real > 0) - int(ball.real < 0)

    def pruned(self, series: Series, below: sp.Expr = sp.oo) -> Series:
        """Without those of its first terms, short of t^below, that vanish."""
        terms = dict(series.terms)
        for p, c in series.terms.items():
            if p >= below:
                break
            terms[p] = c = tidy(c)
            if self.sign(c):
                break
            if c != 0 and not is_zero(c.xreplace(self.roots)):
                if c.has(LOG):
                    raise NoExpansionError
                self.need(c, "==")
            del terms[p]
        return Series(terms, series.order)

    def leading(self, series: Series, signed: bool = True) -> tuple[sp.Expr, sp.Expr, Series]:
        """c, p and r, with the series equal to c·tᵖ·(1 + r) and c not zero."""
        series = self.pruned(series)
        if not series.terms:
            raise NoExpansionError if series.order is sp.oo else TooShallowError
        (p, c), *rest = series.terms.items()
        if c.has(LOG):
            raise NoExpansionError
        self.need(*((self.sign(c) * c, ">") if signed else (c, "!=")))
        return c, p, Series(dict(rest), series.order).scaled(1 / c, -p)

    def side(self, series: Series) -> int:
        """The sign for small t."""
        series = self.pruned(series)
        return 0 if series == Series({}) else self.sign(self.leading(series)[0])

    def __call__(self, node: sp.Basic) -> Series:
        if node not in self.known:
            self.known[node] = self._expanded(node)
        return self.known[node]

    def _expanded(self, node: sp.Basic) -> Series:
        if node.free_symbols.isdisjoint(self.known):
            if node.has(sp.I, sp.oo, -sp.oo, sp.nan):
                raise NoExpansionError
            if not node.is_real:
                self.need(sp.Pow(node, 2, evaluate=False), ">=")  # that is, the node is real
            return constant(node)
        if node.is_Add or node.is_Mul:
            total, *rest = map(self, node.args)
            for part in rest:
                total = total + part if node.is_Add else total.times(part, self.depth)
            return total
        if node.is_Pow:
            if node.exp.is_Rational:
                return self._power(self(node.base), node.exp)
            return self._exp(self(node.exp).times(self._log(self(node.base)), self.depth))
        if isinstance(node, sp.Piecewise):
            for value, condition in node.args:
                if self._holds(condition):
                    return self(value)
        elif isinstance(node, sp.Max | sp.Min):
            best, *rest = map(self, node.args)
            for part in rest:
                best = (best + part + self._abs(best - part).scaled(1 if node.func is sp.Max else -1)).scaled(
                    sp.S.Half
                )
            return best
        elif isinstance(node, sp.Function):
            return self._function(node)
        raise NoExpansionError

    def _holds(self, condition: sp.Basic) -> bool:
        if condition.is_Relational:
            return bool(condition.func(self.side(self(condition.lhs - condition.rhs)), 0))
        if isinstance(condition, sp.And | sp.Or | sp.Not):
            return bool(condition.func(*map(self._holds, condition.args)))
        return bool(condition)

    def _abs(self, series: Series) -> Series:
        series = self.pruned(series)
        return series.scaled(self.side(series)) if series.terms else series

    def _power(self, base: Series, exponent: sp.Rational) -> Series:
        if exponent.is_Integer and 0 < exponent <= 12:
            total = base
            for _ in range(exponent - 1):
                total = total.times(base, self.depth)
            return total
        c, p, rest = self.leading(base, signed=not exponent.is_Integer)
        if not exponent.is_Integer and self.sign(c) < 0:
            raise NoExpansionError
        return rest.into(lambda k: sp.binomial(exponent, k), self.depth).scaled(
            self._root(c, exponent), p * exponent
        )

    def _root(self, c: sp.Expr, exponent: sp.Rational) -> sp.Expr:
        """c^exponent, with the sign of each square factor settled."""

        def plain(node: sp.Abs) -> sp.Expr:
            return self.side(constant(node.args[0])) * node.args[0]

        return (c**exponent).replace(lambda node: isinstance(node, sp.Abs), plain)

    def _log(self, series: Series) -> Series:
        c, p, rest = self.leading(series)
        if self.sign(c) < 0:
            raise NoExpansionError
        return rest.into(lambda k: -sp.Rational((-1) ** k, k) if k else sp.log(c) + p * LOG, self.depth)

    def _split(self, series: Series) -> tuple[sp.Expr, Series]:
        """The limit and the rest. The limit may be infinite, or hold log t."""
        series = self.pruned(series, sp.S.Zero)
        if series.terms and series.valuation < 0:
            return self.side(series) * sp.oo, series
        if series.order <= 0:
            raise TooShallowError
        rest = {p: c for p, c in series.terms.items() if p > 0}
        return tidy(series.terms.get(0, sp.S.Zero)), Series(rest, series.order)

    def _exp(self, series: Series) -> Series:
        start, rest = self._split(series)
        if start is -sp.oo:
            return Series({}, self.depth)
        if start is sp.oo or not (power := sp.expand(start.diff(LOG))).is_Rational:
            raise NoExpansionError
        factor = sp.exp(start.xreplace({LOG: sp.S.Zero}))
        return rest.into(lambda k: 1 / sp.factorial(k), self.depth).scaled(factor, power)

    def _function(self, node: sp.Function) -> Series:
        f, inner = node.func, self(node.args[0])
        if f in (sp.exp, sp.log, sp.Abs):
            return {sp.exp: self._exp, sp.log: self._log, sp.Abs: self._abs}[f](inner)
        if f in records.STEPS:
            return constant(f(self.side(inner), *node.args[1:]))
        record = records.BY_CLASS.get(f)
        if record is None or not record.is_holomorphic or (record.has_poles and not record.branch_points):
            return self(self._spelled_out(node))
        start, rest = self._split(inner)
        if start.is_infinite:
            return self._at_infinity(node, start is sp.oo)
        if start.has(LOG):
            raise NoExpansionError
        if any(self.side(constant(bound.gts - bound.lts)) <= 0 for bound in record.real_on.bounds(start)):
            return self(self._spelled_out(node))
        x = sp.Dummy(real=True)
        return rest.into(lambda k: f(x).diff(x, k).subs(x, start) / sp.factorial(k), self.depth)

    def _spelled_out(self, node: sp.Function) -> sp.Expr:
        if isinstance(node, Defined):
            return node.definition()
        if (record := records.BY_CLASS.get(node.func)) is None or record.elementary is None:
            raise NoExpansionError
        return record.elementary(*node.args)

    def _at_infinity(self, node: sp.Function, above: bool) -> Series:
        (x,) = node.args
        if node.func is sp.atan:
            return constant((1 if above else -1) * sp.pi / 2) - self(sp.atan(1 / x))
        if node.func is softplus and above:
            return Series({}, self.depth) + self(x)
        if (level := records.BY_CLASS[node.func].levels[above]) is None:
            return self(self._spelled_out(node))
        return Series.of({0: level}, self.depth)
