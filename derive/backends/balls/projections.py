"""A double Gaussian integral as an outer one over means of functions of one projection, E wᵖ g(b·z + c·w)."""

from collections.abc import Iterator
from functools import cache, lru_cache
from typing import NamedTuple

import sympy as sp

from resolvent.derive.backends.balls.integrands import KINKS
from resolvent.derive.language import records
from resolvent.derive.language.domains import REAL
from resolvent.derive.language.expectation import Expectation, outermost
from resolvent.derive.language.laws import StandardNormal

# Of a steep argument, these make a step or a peak that point values could miss.
LOCAL = records.having(
    lambda r: r.is_smooth and not r.is_periodic and r.values != REAL and r.growth != "linear"
)
_UNREAD = (sp.DiracDelta, *records.ANGLES, *records.having(lambda r: r.arity[0] > 1))
HEIGHT = sp.Dummy("y", real=True)


class NotProjection(Exception):
    """The integrand has a form whose kinks and peaks cannot be read off."""


class Projection(NamedTuple):
    """E w^power · profile(slope·z + spread·w), with the profile written in HEIGHT."""

    profile: sp.Expr
    power: int
    slope: sp.Expr
    spread: sp.Expr


@lru_cache(maxsize=256)
def nested(node: Expectation) -> Expectation:
    """An expectation over two variables as one inside another, with the outer factors kept outside."""
    z, w = (sp.Dummy(real=True) for _ in range(2))
    terms = _terms(node.integrand.xreplace(dict(zip(node.variables, (z, w), strict=True))), z, w)
    return Expectation(sp.Add(*(a if b == 1 else a * Expectation(b, w) for a, b in terms)), z)


def frames(node: Expectation) -> Iterator[Expectation]:
    """A mean over two standard normals, nested in each order, then turned so that a linear form is outer."""
    f, (z, w) = node.integrand, node.variables
    yield nested(node)
    yield nested(Expectation(f, [w, z]))
    parts = outermost(f, lambda x: isinstance(x, Expectation) or _affine(x, z, w) is not None, keys=True)
    forms = {x: line for x in parts if (line := _affine(x, z, w)) and x.has(z, w)}
    for b, c, _ in [line for line in forms.values() if line[0] != 0 and line[1] != 0][:3]:
        length = sp.sqrt(b**2 + c**2)
        turned = {
            x: ((p * b + q * c) * z + sp.expand(q * b - p * c) * w) / length + constant
            for x, (p, q, constant) in forms.items()
        }
        if not any(mean.has(z, w) for mean in f.atoms(Expectation)):
            yield nested(Expectation(f.xreplace(turned), [z, w]))


def _terms(f: sp.Expr, z: sp.Symbol, w: sp.Symbol) -> list[tuple[sp.Expr, sp.Expr]]:
    """f = Σ a·b, where a is free of w, and z enters b only inside functions."""
    if not f.has(w):
        return [(f, sp.S.One)]
    pairs = [(sp.S.One, f)]
    if f.is_Add:
        pairs = [pair for term in f.args for pair in _terms(term, z, w)]
    elif f.is_Mul or (f.is_Pow and f.exp.is_Integer and 1 < f.exp <= 8):
        pairs = [(sp.S.One, sp.S.One)]
        for factor in f.args if f.is_Mul else [f.base] * int(f.exp):
            pairs = [(a * c, b * d) for c, d in _terms(factor, z, w) for a, b in pairs]
    gathered: dict[sp.Expr, sp.Expr] = {}
    for a, b in pairs:
        gathered[b] = gathered.get(b, sp.S.Zero) + a
    return [(a, b) for b, a in gathered.items()]


@lru_cache(maxsize=4096)
def _affine(f: sp.Basic, *variables: sp.Symbol) -> list[sp.Expr] | None:
    """The coefficient of each variable, then the constant."""
    if not isinstance(f, sp.Expr) or not f.is_polynomial(*variables):
        return None
    slopes = [f.diff(x) for x in variables]
    if any(slope.has(*variables) for slope in slopes):
        return None
    return [*slopes, f.xreplace(dict.fromkeys(variables, sp.S.Zero))]


def _projection(f: sp.Expr, z: sp.Symbol, w: sp.Symbol) -> Projection:
    power = sum(
        int(e)
        for base, e in (x.as_base_exp() for x in sp.Mul.make_args(f))
        if base == w and e.is_Integer and e > 0
    )
    direction: list[sp.Expr] = []

    @cache
    def along(node: sp.Basic) -> sp.Basic:
        if not node.free_symbols & {z, w}:
            return node
        if isinstance(node, Expectation):
            raise NotProjection
        if (line := _affine(node, z, w)) is None:
            return node.func(*map(along, node.args))
        b, c, constant = line
        direction[:] = direction or [b, c]
        if c == 0 or sp.expand(b * direction[1] - c * direction[0]) != 0:
            raise NotProjection
        return sp.cancel(c / direction[1]) * HEIGHT + constant

    profile = along(f / w**power)
    return Projection(profile, power, *(direction or [sp.S.Zero, sp.S.Zero]))


def separate(integrand: sp.Expr, z: sp.Symbol) -> tuple[sp.Expr, dict[sp.Symbol, Projection]]:
    """The integrand with a symbol for each inner mean that depends on z, and what the symbols stand for."""
    symbols: dict[Projection, sp.Symbol] = {}

    def name(projection: Projection) -> sp.Symbol:
        return symbols.setdefault(projection, sp.Dummy(real=projection.profile.is_real))

    @cache
    def visit(node: sp.Basic) -> sp.Basic:
        if z not in node.free_symbols or node == z:
            return node
        if not isinstance(node, Expectation):
            return node.func(*map(visit, node.args))
        if not isinstance(node.law, StandardNormal) or len(node.variables) > 1:
            raise NotProjection
        (w,) = node.variables
        terms = _terms(node.integrand, z, w)
        return sp.Add(*(visit(a) * (1 if b == 1 else name(_projection(b, z, w))) for a, b in terms))

    return visit(integrand), {symbol: projection for projection, symbol in symbols.items()}


def features(f: sp.Expr, x: sp.Symbol, means: frozenset[sp.Symbol]) -> Iterator[tuple[sp.Expr, sp.Expr]]:
    """The place and width of each kink, step and peak. `means` are symbols that also move with x."""
    for node in sp.preorder_traversal(f):
        if not node.free_symbols & {x, *means}:
            continue
        if isinstance(node, KINKS):
            for gap in records.switches(node):
                if gap.free_symbols & means or (line := _affine(gap, x)) is None:
                    raise NotProjection
                if line[0] != 0:
                    yield -line[1] / line[0], sp.S.Zero
        elif isinstance(node, _UNREAD):
            raise NotProjection
        elif isinstance(node, sp.Function) and not isinstance(node, sp.Piecewise):
            g = node.args[0]
            if g.free_symbols & means or not g.is_polynomial(x):
                if isinstance(node, LOCAL):
                    raise NotProjection
            elif line := _affine(g, x):
                yield -line[1] / line[0], 1 / abs(line[0])
            elif line := _affine(g.diff(x), x):
                yield -line[1] / line[0], 1 / sp.sqrt(abs(line[0]))
                if not isinstance(node, sp.exp) and isinstance(node, LOCAL):
                    raise NotProjection
            elif isinstance(node, LOCAL):
                raise NotProjection
