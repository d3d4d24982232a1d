"""Each law as an integral over a plain coordinate, plus atoms."""

from dataclasses import dataclass

import sympy as sp

from resolvent.derive.backends.balls.enclosures import Share
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.laws import Law, MarchenkoPastur, Semicircle, StandardNormal, Uniform


@dataclass(frozen=True)
class Measure:
    """E f = ∫ f(position) · density dx between the outer `points`, plus Σ mass · f(place) over `atoms`."""

    position: sp.Expr
    density: sp.Expr
    # The first cells. An infinite one has to start at a point of modulus 1 or more.
    points: tuple[float, ...]
    atoms: tuple[tuple[sp.Expr, sp.Expr], ...] = ()
    # What has to be positive for the law to exist.
    positive: tuple[sp.Expr, ...] = ()


def measure(law: Law, x: sp.Symbol) -> Measure:
    if isinstance(law, StandardNormal):
        density = sp.exp(-(x**2) / 2) / sp.sqrt(2 * sp.pi)
        return Measure(x, density, (-float("inf"), -4, 0, 4, float("inf")))
    if isinstance(law, MarchenkoPastur):
        # s = edge + 4√c sin²(πx/2) removes the square roots of the density √((b - s)(s - a))/(2πcs).
        c = law.ratio
        edge, above = (1 - c) ** 2 / (1 + sp.sqrt(c)) ** 2, 4 * sp.sqrt(c) * sp.sin(sp.pi * x / 2) ** 2
        density = 2 * sp.cos(sp.pi * x / 2) ** 2 / sp.sqrt(c) * Share(above, edge)
        return Measure(edge + above, density, (0, 1), ((sp.S.Zero, sp.Max(0, c - 1) / c),), (c,))
    if isinstance(law, Semicircle):
        position = -2 * sp.sqrt(law.variance) * sp.cos(sp.pi * x)
        return Measure(position, 2 * sp.sin(sp.pi * x) ** 2, (0, 0.5, 1), positive=(law.variance,))
    if isinstance(law, Uniform):
        return Measure(law.low + (law.high - law.low) * x, sp.S.One, (0, 1), positive=(law.high - law.low,))
    raise InputError(f"Expectations over {law} cannot be evaluated to high precision.")


@dataclass(frozen=True)
class Bulk:
    """A law without its atoms, in its own variable."""

    low: sp.Expr
    high: sp.Expr
    density: sp.Expr


def bulk(law: Law, x: sp.Symbol) -> Bulk:
    if isinstance(law, MarchenkoPastur):
        c = law.ratio
        low, high = (1 - c) ** 2 / (1 + sp.sqrt(c)) ** 2, (1 + sp.sqrt(c)) ** 2
        return Bulk(low, high, sp.sqrt(abs((high - x) * (x - low))) / (2 * sp.pi * c * x))
    if isinstance(law, Semicircle):
        edge = 2 * sp.sqrt(law.variance)
        return Bulk(-edge, edge, sp.sqrt(abs((edge - x) * (edge + x))) / (2 * sp.pi * law.variance))
    if isinstance(law, Uniform):
        return Bulk(law.low, law.high, 1 / (law.high - law.low))
    return Bulk(-sp.oo, sp.oo, measure(law, x).density)
