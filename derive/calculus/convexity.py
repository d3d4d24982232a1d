"""Whether a smooth formula is convex on an interval."""

import numpy as np
import sympy as sp
from scipy import special

from resolvent.derive.language.forms import NoClosedForm, factored
from resolvent.derive.language.functions import sigmoid, unfold
from resolvent.derive.language.proximal import slope_of

# Where algebra does not settle the sign of the curvature, it is sampled at this many places, for each of
# this many values of the parameters.
PLACES, DRAWS = 20_001, 60
# A curvature whose sign depends on the parameters is tested at this many places, at each point.
WATCHED = 16


def value_at_end(f: sp.Expr, p: sp.Symbol, end: sp.Expr, way: int) -> sp.Expr:
    """The limit of f at the end of an interval that lies on the side `way` of it."""
    if not (value := f.subs(p, end)).has(sp.nan, sp.zoo, sp.oo, -sp.oo):
        return value
    u = sp.Dummy(positive=True)
    try:
        value = sp.limit(unfold(f, primitives=True).subs(p, end + way * u), u, 0)
    except (NotImplementedError, ValueError, sp.PoleError):
        raise NoClosedForm from None
    if value.has(sp.Limit, sp.AccumBounds):
        raise NoClosedForm
    # The slope of a convex function can only tend to -∞ at a left end, and to +∞ at a right one.
    return value if not value.has(sp.oo, -sp.oo) or value.is_Number else -way * sp.oo


def _inside(u: sp.Symbol, low: sp.Expr, high: sp.Expr) -> sp.Expr:
    """The interval, as the image of u > 0."""
    if low.is_infinite:
        return (u - 1 / u) if high.is_infinite else high - u
    return low + u if high.is_infinite else (low + high * u) / (1 + u)


def _plainly(curvature: sp.Expr) -> list[sp.Expr]:
    """Forms in which its sign may show."""
    logistic = curvature.replace(sigmoid, lambda x: 1 / (1 + sp.exp(-x)))
    return [curvature, factored(logistic), factored(unfold(logistic, primitives=True))]


def _sampled(curvature: sp.Expr, u: sp.Symbol) -> list[sp.Expr]:
    """-1 if it is negative somewhere for all the parameters tried, and else the places to watch."""
    symbols, stream = [*sp.ordered(curvature.free_symbols - {u})], np.random.default_rng(0)
    whole = unfold(curvature, primitives=True)
    function = sp.lambdify(
        [u, *symbols], whole, [{"Gamma": special.gamma}, "scipy", "numpy"], dummify=True, docstring_limit=0
    )
    places, worst = np.exp(np.sinh(np.linspace(-3.5, 3.5, PLACES))), []
    for _ in range(DRAWS if symbols else 1):
        signs = [
            1 if x.is_nonnegative else -1 if x.is_nonpositive else stream.choice((1, -1)) for x in symbols
        ]
        values = [sign * float(f"{10 ** stream.uniform(-2, 2):.2g}") for sign in signs]
        with np.errstate(all="ignore"):
            heights = np.nan_to_num(np.real(function(places, *values)) + 0 * places, posinf=0, neginf=0)
        place = sp.Rational(f"{places[heights.argmin()]:.4g}")
        exact = whole.subs({u: place, **dict(zip(symbols, map(sp.Rational, values), strict=True))})
        worst.append(place if heights.min() < 0 and exact.evalf(5, strict=False).is_negative else None)
    if None not in worst:
        return [sp.S.NegativeOne]
    found = sorted({place for place in worst if place is not None})
    return [curvature.subs(u, place) for place in found[:: -(-len(found) // WATCHED) or 1]]


def convexity_margins(f: sp.Expr, p: sp.Symbol, low: sp.Expr, high: sp.Expr) -> list[sp.Expr]:
    """Formulas in the parameters, none of which is negative where f is convex between the ends."""
    u, curvature = sp.Dummy(positive=True), slope_of(slope_of(f, p), p)
    inside = curvature.xreplace({p: _inside(u, low, high)})
    for variable, formula in ((p, curvature), (u, inside)):
        for form in _plainly(formula):
            terms = [term.as_independent(variable, as_Add=False) for term in sp.Add.make_args(form)]
            if form.is_nonnegative or (len(terms) == 1 and terms[0][1].is_nonnegative):
                return [] if form.is_nonnegative else [terms[0][0]]
            if variable not in form.free_symbols:
                return [form]
    return _sampled(inside, u)
