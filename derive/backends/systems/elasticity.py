"""A proof that a system in unknowns of one sign has at most one root, from bounds on its elasticities.

The elasticities of f are the slopes of log|f| in the logs of the unknowns. They add under products, and under
sums and means of one sign they average, so they lie in a polytope that the formula gives away. If in each
equation one unknown outweighs all the others, the mean value theorem leaves no room for a second root. For
x = F(x) that says that F contracts Thompson's metric.
"""

from collections.abc import Iterable
from fractions import Fraction
from functools import reduce
from typing import Any

import sympy as sp

from resolvent.derive.calculus.stationary import additive_terms
from resolvent.derive.kernel.stages import System
from resolvent.derive.language import records
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.functions import log1p
from resolvent.derive.language.valued_traces import ValuedTrace

MAX_VERTICES = 500
# The entries are fractions, or integers, which are quicker.
Vertices = frozenset[tuple[Any, ...]]
_SATURATING = records.having(lambda record: record.saturates)


class _UnboundedError(Exception):
    """The formula may change its sign, or no bound is known on its elasticities."""


def _scaled(vertices: Vertices, *factors: Fraction) -> Vertices:
    return frozenset(
        tuple(entry and factor * entry for entry in vertex) for vertex in vertices for factor in factors
    )


def _added(first: Vertices, second: Vertices) -> Vertices:
    if len(first) * len(second) > MAX_VERTICES:
        raise _UnboundedError
    sums = {
        tuple(x + y if x and y else x or y for x, y in zip(a, b, strict=True)) for a in first for b in second
    }
    return frozenset({min(sums), max(sums)} if len(min(sums)) == 1 else sums)


class _Polytopes:
    """Where a weight is known only to be positive, it is taken to be at least `least`."""

    def __init__(self, unknowns: tuple[sp.Symbol, ...], least: Fraction) -> None:
        self.unknowns, self.least = unknowns, least
        self.known: dict[sp.Expr, Vertices] = {}

    def __call__(self, node: sp.Expr) -> Vertices:
        if node not in self.known:
            self.known[node] = self._find(node)
        return self.known[node]

    def _find(self, node: sp.Expr) -> Vertices:
        if node in self.unknowns or not node.has(*self.unknowns):
            return frozenset({tuple(int(node == x) for x in self.unknowns)})
        if node.is_Mul:
            return reduce(_added, map(self, node.args))
        if node.is_Pow and node.exp.is_Rational and (node.exp.is_Integer or node.base.is_nonnegative):
            return _scaled(self(node.base), Fraction(node.exp.p, node.exp.q))
        if node.is_Add and any(all((sign * t).is_nonnegative for t in node.args) for sign in (1, -1)):
            return self._sum(node.args)
        if isinstance(node, ValuedTrace):
            if node.acts_as_commuting:
                return self(node.typical_term)
        elif isinstance(node, Expectation):
            if node.integrand.is_nonnegative and not node.law.has(*self.unknowns):
                return self(node.integrand)
        elif all(part.is_real for part in node.args):
            return self._call(node)
        raise _UnboundedError

    def _either(self, parts: Iterable[sp.Expr]) -> Vertices:
        return frozenset().union(*map(self, parts))

    def _sum(self, terms: tuple[sp.Expr, ...]) -> Vertices:
        present = sorted(
            (t for t in terms if t.is_nonzero), key=lambda t: (t.has(*self.unknowns), len(self(t)))
        )
        if not present:
            return self._either(terms)
        return _added(_scaled(self._either(terms), 1 - self.least), _scaled(self(present[0]), self.least))

    def _call(self, node: sp.Expr) -> Vertices:
        if isinstance(node, sp.Abs | sp.Max | sp.Min):
            return self._either(part for part in node.args if part != 0)
        inner = node.args[0] - 1 if isinstance(node, sp.log) else node.args[0]
        if isinstance(node, _SATURATING) or (isinstance(node, sp.log | log1p) and inner.is_nonnegative):
            return _scaled(self(inner), self.least, 1 - self.least)
        raise _UnboundedError


def _dominant(
    residual: sp.Expr, unknowns: tuple[sp.Symbol, ...], polytopes: Iterable[_Polytopes]
) -> int | None:
    """The unknown that outweighs the others in the ratio of the equation's two sides."""
    terms = additive_terms(residual, unknowns)
    gains, losses = [t for t in terms if t.is_nonnegative], [-t for t in terms if t.is_nonpositive]
    top, bottom = sp.Add(*gains), sp.Add(*losses)
    if len(gains) + len(losses) != len(terms) or not (top.is_positive or bottom.is_positive):
        return None
    # The lead is concave. So if it is never negative, and positive for some least weight, it is so for any.
    closed, inner = (
        [
            (v, sum(abs(entry) for entry in v if entry))
            for v in _added(polytope(top), _scaled(polytope(bottom), Fraction(-1)))
        ]
        for polytope in polytopes
    )
    for k in range(len(unknowns)):
        for sign in (1, -1):
            if all(sign * v[k] + abs(v[k]) >= norm for v, norm in closed) and all(
                sign * v[k] + abs(v[k]) > norm for v, norm in inner
            ):
                return k
    return None


def contracts(system: System) -> bool:
    unknowns = system.symbols
    if not all(x.is_positive or x.is_negative for x in unknowns):
        return False
    polytopes = _Polytopes(unknowns, Fraction(0)), _Polytopes(unknowns, Fraction(1, 4))
    try:
        leaders = {_dominant(equation.residual, unknowns, polytopes) for equation in system.equations}
    except _UnboundedError:
        return False
    return leaders == set(range(len(unknowns)))
