"""Formulas without the cases that the domains settle."""

from collections.abc import Mapping
from itertools import product

import sympy as sp

from resolvent.derive.calculus.expectations.collecting import collected, is_gaussian
from resolvent.derive.language.domains import Domain
from resolvent.derive.language.expectation import Bound
from resolvent.derive.language.forms import factored, is_undefined

# A formula is examined at each closed end of each domain, so only short ones in few symbols are.
MAX_SYMBOLS, MAX_OPERATIONS = 4, 40
_ANY = frozenset({-1, 0, 1})


def _values(x: sp.Symbol, domain: Domain) -> list[sp.Expr]:
    """Formulas that between them take every value of the domain."""
    low, high, t = domain.low, domain.high, sp.Dummy(positive=True)
    if domain.kind != "real" or domain.infinite_values or (low.is_infinite and high.is_infinite):
        return [x]
    inside = low + t if high.is_infinite else high - t if low.is_infinite else (low + high * t) / (1 + t)
    return [inside, *domain.closed_ends]


def signs(gap: sp.Expr, domains: Mapping[sp.Symbol, Domain]) -> frozenset[int]:
    """The signs that it may have."""
    symbols = list(gap.free_symbols.intersection(domains))
    is_short = 0 < len(symbols) <= MAX_SYMBOLS and sp.count_ops(gap) <= MAX_OPERATIONS
    if not is_short or gap.has(sp.Piecewise, Bound):
        return _ANY
    found: set[int] = set()
    for values in product(*(_values(x, domains[x]) for x in symbols)):
        try:
            value = gap.xreplace(dict(zip(symbols, values, strict=True))).replace(
                lambda x: x.is_Add, factored
            )
        except (TypeError, ValueError):  # SymPy refuses to order what is infinite.
            return _ANY
        if is_undefined(value) or not value.is_real:
            return _ANY
        tests = {-1: value.is_negative, 0: value.is_zero, 1: value.is_positive}
        found |= {sign for sign, holds in tests.items() if holds is not False}
    return frozenset(found)


def settled(node: sp.Basic, domains: Mapping[sp.Symbol, Domain]) -> sp.Basic:
    """The one node without its cases, if the domains settle them or they differ only in their rounding."""

    def decided(relation: sp.Rel) -> sp.Basic:
        truths = {relation.func(sign, 0) for sign in signs(relation.lhs - relation.rhs, domains)}
        return truths.pop() if len(truths) == 1 else relation

    if isinstance(node, sp.Piecewise):
        node = sp.Piecewise(*((v, c.replace(lambda x: x.is_Relational, decided)) for v, c in node.args))
    if isinstance(node, sp.Piecewise) and len(node.args) == 2 and node.args[1].cond is sp.true:
        first, second = (case.expr for case in node.args)
        if is_gaussian(first) and collected(first - second) == 0:
            return min(first, second, key=sp.count_ops)
    if isinstance(node, sp.Max | sp.Min | sp.Abs) and len(node.args) <= 2:
        a, b = (node.args[0], -node.args[0]) if isinstance(node, sp.Abs) else node.args
        found = signs(b - a if isinstance(node, sp.Min) else a - b, domains)
        return a if -1 not in found else b if 1 not in found else node
    return node
