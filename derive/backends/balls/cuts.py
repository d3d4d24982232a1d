"""Polynomials whose zeros hold every kink, cusp, pole, step and peak of an integrand in two variables."""

from collections.abc import Iterable, Iterator
from itertools import combinations

import sympy as sp

from resolvent.derive.backends.balls.projections import LOCAL
from resolvent.derive.language import records
from resolvent.derive.language.expectation import Expectation

MAX_DEGREE, MAX_LEVELS = 8, 12


class Unlocated(Exception):
    """Something happens in the integrand at places that cannot be read off."""


def _zeros(g: sp.Expr, *variables: sp.Symbol) -> Iterator[sp.Expr]:
    """Formulas, polynomial in the first of the variables that they hold, that vanish wherever g does."""
    x = next((x for x in variables if g.has(x)), None)
    if x is None or isinstance(g, (*records.STEPS, sp.exp)):
        return
    record = records.BY_CLASS.get(type(g))
    if g.is_Mul or (g.is_Pow and not g.exp.has(*variables)):
        for part in g.args if g.is_Mul else [g.base]:
            yield from _zeros(part, *variables)
    elif g.is_polynomial(x):
        yield g
    elif record and record.keeps_sign:
        yield from _zeros(g.args[0], *variables)
    elif isinstance(g, sp.log):
        yield from _zeros(g.args[0] - 1, *variables)
    elif g.is_positive or g.is_negative:
        return
    else:
        for part in _simpler(g, x):
            yield from _zeros(part, *variables)


def _simpler(g: sp.Expr, x: sp.Symbol) -> list[sp.Expr]:
    """Formulas that hold every zero of g, with one case, root, function or denominator fewer."""
    if g.is_Add and any(all((sign * term).is_nonnegative for term in g.args) for sign in (1, -1)):
        return list(g.args)
    for node in sp.preorder_traversal(g, keys=True):
        if isinstance(node, sp.Abs | sp.Max | sp.Min) and node.has(x):
            cases = (node.args[0], -node.args[0]) if isinstance(node, sp.Abs) else node.args
            return [g.xreplace({node: case}) for case in cases]
        if node.is_Pow and node.exp == sp.S.Half and node.has(x):
            line = g.xreplace({node: (root := sp.Dummy())})
            if line.is_polynomial(root) and not (slope := line.diff(root)).has(root):
                return [line.xreplace({root: 0}) ** 2 - slope**2 * node.base]
        if (record := records.BY_CLASS.get(type(node))) and record.inverse and node.has(x):
            line = g.xreplace({node: (value := sp.Dummy())})
            if line.is_polynomial(value) and not line.has(x) and not (slope := line.diff(value)).has(value):
                argument = record.inverse(-line.xreplace({value: 0}) / slope)
                return [] if argument.has(sp.oo, -sp.oo, sp.zoo, sp.nan) else [node.args[0] - argument]
    if g.is_Add and g.is_rational_function(x):
        return [g.as_numer_denom()[0]]
    raise Unlocated


def _edges(node: sp.Basic) -> list[sp.Expr]:
    """The formulas at whose zeros this node is not analytic."""
    if node.is_Pow:
        return [] if node.exp.is_Integer and node.exp > 0 else [node.base]
    if isinstance(node, sp.Rel):
        return [node.lhs - node.rhs]
    if isinstance(node, (sp.DiracDelta, *records.ANGLES, *records.RECIPROCALS)):
        raise Unlocated
    if (record := records.BY_CLASS.get(type(node))) is None:
        return []
    ends = [node.args[0] - point for point in record.branch_points]
    return [*records.switches(node), *record.poles(*node.args), *ends]


def levels(f: sp.Expr, *variables: sp.Symbol) -> list[sp.Expr]:
    """The formulas whose zeros are the cuts of f itself. Means inside f are not entered."""
    found: list[sp.Expr] = []
    walk = sp.preorder_traversal(f, keys=True)
    for node in walk:
        if isinstance(node, Expectation) or not node.free_symbols.intersection(variables):
            walk.skip()
            continue
        edges = _edges(node)
        if any(mean.free_symbols.intersection(variables) for mean in node.atoms(Expectation)):
            # Where a mean takes a given value is not known.
            if isinstance(node, (*LOCAL, *records.KINKED, sp.Rel)):
                raise Unlocated
            continue
        found += (zero for edge in edges for zero in _zeros(edge, *variables))
        is_power = node.is_Pow and node.exp.has(*variables)
        if is_power or (type(node) in records.BY_CLASS and not isinstance(node, records.PERIODIC)):
            steep = [g for u in ([node.exp] if is_power else node.args) for g in _zeros(u, *variables)]
            found += steep
            if is_power or isinstance(node, sp.exp):  # A bump peaks where its exponent is level.
                found += (zero for g in steep for x in variables for zero in _zeros(g.diff(x), *variables))
    return found


def irreducible(polynomials: Iterable[sp.Expr], x: sp.Symbol) -> list[sp.Expr]:
    """Their distinct factors that hold x."""
    found: dict[sp.Expr, None] = {}
    for polynomial in dict.fromkeys(polynomials):
        masks: dict[sp.Expr, sp.Symbol] = {}
        masked = _masked(polynomial, masks)
        if sp.degree(masked, x) > MAX_DEGREE:
            raise Unlocated
        for factor, _ in sp.factor_list(masked)[1]:
            found[factor.xreplace({mask: part for part, mask in masks.items()})] = None
    if len(kept := [factor for factor in found if factor.has(x)]) > MAX_LEVELS:
        raise Unlocated
    return kept


def _masked(node: sp.Expr, masks: dict[sp.Expr, sp.Symbol]) -> sp.Expr:
    """A polynomial over the rationals, with a symbol for every other part."""
    if node.is_Symbol or node.is_Rational:
        return node
    if node.is_Add or node.is_Mul or (node.is_Pow and node.exp.is_Integer and node.exp > 0):
        return node.func(*(_masked(part, masks) for part in node.args))
    return masks.setdefault(node, sp.Dummy())


def swept(curves: list[sp.Expr], u: sp.Symbol, w: sp.Symbol, breakpoints: Iterable[sp.Expr]) -> list[sp.Expr]:
    """Polynomials in w that vanish where zeros in u meet one another, pass a breakpoint or escape."""
    masks: dict[sp.Expr, sp.Symbol] = {}
    masked = [_masked(curve, masks) for curve in curves]
    pairs = [*combinations(masked, 2), *((curve, curve.diff(u)) for curve in masked)]
    meetings = [sp.factor(sp.resultant(*pair, u)) for pair in pairs]
    found = [g.xreplace({mask: part for part, mask in masks.items()}) for g in meetings]
    found += [curve.xreplace({u: place}) for place in breakpoints for curve in curves]
    own = [level for part in masks for level in levels(part, w)]
    return own + [zero for g in found for zero in _zeros(g, w)]
