"""Proximal points and Moreau envelopes, piece by piece between the kinks of a convex function."""

from contextlib import suppress
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import sympy as sp

from resolvent.derive.calculus.convexity import convexity_margins, value_at_end
from resolvent.derive.calculus.expectations.cases import Case, by_cases
from resolvent.derive.calculus.expectations.kinks import KINKS, pieces, sign_changes
from resolvent.derive.language import records
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.forms import NoClosedForm, factored
from resolvent.derive.language.functions import unfold
from resolvent.derive.language.jumps import divisors
from resolvent.derive.language.printing import text
from resolvent.derive.language.proximal import Envelope, Moreau, Penalty, Prox, Proximal, slope_of
from resolvent.derive.language.validity import Condition, Needs

# Marks the places where the function is not real, and so counts as +∞.
_OUTSIDE = sp.Dummy("outside", real=True)


class _Piece(NamedTuple):
    low: sp.Expr
    high: sp.Expr
    f: sp.Expr


def _margins_of_domain(f: sp.Expr) -> list[sp.Expr]:
    """The formulas that are positive where f is real."""
    found = [power.base for power in f.atoms(sp.Pow) if not power.exp.is_integer]
    for call in f.atoms(*records.PARTLY_REAL):
        found += records.BY_CLASS[call.func].real_on.margins(call.args[0])
    return [margin for margin in sp.ordered(found) if not margin.is_nonnegative]


def _pieces(f: sp.Expr, p: sp.Symbol, case: Case) -> list[_Piece]:
    """Those on which f is real, from left to right. Neighbours have different formulas."""
    edges = (sp.Heaviside(-margin) for margin in _margins_of_domain(f) if margin.has(p))
    found: list[_Piece] = []
    for low, high, formula in pieces(f + _OUTSIDE * sp.Add(*edges), p, case):
        formula = sp.expand(formula) if formula.is_polynomial(p) else formula
        if found and found[-1].f == formula and found[-1].high == low:
            found[-1] = found[-1]._replace(high=high)
        elif not formula.has(_OUTSIDE):
            found.append(_Piece(low, high, formula))
    return found


def _has_pole(piece: _Piece, p: sp.Symbol, case: Case) -> bool:
    """Whether one lies inside. The curvature can be positive on both sides of it, as that of 1/p² is."""
    roots = (root for g in divisors(piece.f, p) for root in sign_changes(g, p, case)[1])
    return any(
        all(
            end.is_infinite or way * case.sign(root - end) > 0
            for end, way in ((piece.low, 1), (piece.high, -1))
        )
        for root in roots
    )


def _convexity(p: sp.Symbol, f: sp.Expr, case: Case) -> sp.Expr:
    """A formula in the parameters that is not negative where f is convex."""
    parts = _pieces(f, p, case)
    if any(_has_pole(piece, p, case) for piece in parts):
        return sp.S.NegativeOne
    margins = [margin for piece in parts for margin in convexity_margins(piece.f, p, piece.low, piece.high)]
    bend = sp.Min(*margins or [1])
    for left, right in pairwise(parts):
        if left.high != right.low:
            return sp.S.NegativeOne
        gap, turn = (
            value_at_end(form(right.f), p, right.low, 1) - value_at_end(form(left.f), p, left.high, -1)
            for form in (sp.S, partial(slope_of, p=p))
        )
        margins += [-abs(factored(gap)), factored(turn)]
    if not parts or any(margin.has(sp.nan, sp.zoo, sp.oo, -sp.oo) for margin in margins):
        return sp.S.NegativeOne
    least = sp.Min(*[margin for margin in margins if not margin.is_nonnegative] or [1])
    # A function that bends the wrong way may have no slope at a kink.
    return least if least == bend else sp.Piecewise((bend, bend < 0), (least, True))


def _clipped(x: sp.Expr, low: sp.Expr, high: sp.Expr) -> sp.Expr:
    return sp.Max(low, sp.Min(high, x))


def _is_quadratic(piece: _Piece, p: sp.Symbol) -> bool:
    return bool(piece.f.is_polynomial(p) and piece.f.diff(p, 3) == 0)


def _reaches(piece: _Piece, p: sp.Symbol, t: sp.Expr) -> list[sp.Expr]:
    """The x at which the proximal point arrives at each end of the piece."""
    ends = (
        (end, value_at_end(slope_of(piece.f, p), p, end, way))
        for end, way in ((piece.low, 1), (piece.high, -1))
        if end.is_finite is not False
    )
    found = {end: slope if slope.is_infinite else end + t * slope for end, slope in ends}
    return [found.get(end, end) for end in piece[:2]]


def _is_surely_finite(value: sp.Expr) -> bool:
    """SymPy calls 0^r finite for any real r."""
    zeros = (power for power in value.atoms(sp.Pow) if power.base.is_zero)
    return bool(value.is_finite) and all(power.exp.is_nonnegative for power in zeros)


def _within(piece: _Piece, p: sp.Symbol, t: sp.Expr, x: sp.Expr, origin: sp.Expr) -> sp.Expr:
    """The minimiser on one piece, less `origin`."""
    if _is_quadratic(piece, p):
        shrink, pull = 1 + t * piece.f.diff(p, 2), piece.f.diff(p).subs(p, 0)
        return _clipped((x - t * pull - origin * shrink) / shrink, piece.low - origin, piece.high - origin)
    penalty, values = Penalty.of(piece.f, p, piece.low, piece.high)
    first, last = _reaches(piece, p, t)
    curvature = slope_of(slope_of(piece.f, p), p)
    # Resting on an end where the curvature is infinite, the root's own derivatives would have no value.
    rests = [(piece.low, x <= first)] if first.is_finite is not False else []
    rests += [(piece.high, x >= last)] if last.is_finite is not False else []
    if all(_is_surely_finite(curvature.subs(p, end)) for end, _ in rests):
        return Proximal(penalty, t, _clipped(x, first, last), *values) - origin
    return sp.Piecewise(*rests, (Proximal(penalty, t, x, *values), True)) - origin


def _middle(parts: list[_Piece]) -> int:
    """The piece from which the others are measured. One that holds 0 keeps small values from cancelling."""
    around = (
        k
        for k, piece in enumerate(parts)
        if piece.low.is_extended_nonpositive and piece.high.is_extended_positive
    )
    return next(around, len(parts) // 2)


def _point(parts: list[_Piece], p: sp.Symbol, t: sp.Expr, x: sp.Expr) -> sp.Expr:
    middle = _middle(parts)
    origins = [piece.high if k < middle else piece.low if k > middle else 0 for k, piece in enumerate(parts)]
    return sp.Add(*(_within(piece, p, t, x, origin) for piece, origin in zip(parts, origins, strict=True)))


def _spline(parts: list[_Piece], p: sp.Symbol, t: sp.Expr, x: sp.Expr) -> sp.Expr:
    """The envelope of a piecewise quadratic. It is one parabola on each piece, and one on each kink."""
    parabolas, joints = [], list[sp.Expr]()
    for piece in parts:
        value, slope, bend = (piece.f.diff(p, k).subs(p, 0) for k in range(3))
        parabolas.append(value + (bend * x**2 + 2 * slope * x - t * slope**2) / (2 * (1 + t * bend)))
        parabolas.append(piece.f.subs(p, piece.high) + (x - piece.high) ** 2 / (2 * t))
        joints += map(sp.expand, _reaches(piece, p, t))
    # The others are measured from one that vanishes or has its vertex at 0, so that small values survive.
    plain = (k for k, parabola in enumerate(parabolas[:-1]) if parabola.subs(x, 0) == 0)
    first = min(plain, key=lambda k: parabolas[k] != 0, default=2 * _middle(parts))
    changes: dict[sp.Expr, sp.Expr] = {}
    for k, place in enumerate(joints[1:-1]):
        way = 1 if k >= first else -1
        square = sp.Max(0, way * (x - place)) ** 2
        changes[square] = changes.get(square, 0) + way * (parabolas[k + 1] - parabolas[k]).diff(x, 2) / 2
    return parabolas[first] + sum(factored(change) * square for square, change in changes.items())


def _value(kind: type, p: sp.Symbol, problem: sp.Basic, case: Case) -> sp.Expr:
    f, t, x = problem.args
    if not (parts := _pieces(f, p, case)):
        return sp.nan
    if (
        kind is Moreau
        and all(_is_quadratic(piece, p) for piece in parts)
        and parts[0].low == -parts[-1].high == -sp.oo
    ):
        return _spline(parts, p, t, x)
    point = _point(parts, p, t, x)
    if kind is Prox:
        return point
    penalty, values = Penalty.of(f, p, -sp.oo, sp.oo)
    envelope = Envelope(point, penalty, t, x, *values)
    return envelope.definition() if any(piece.low.free_symbols for piece in parts) else envelope


def proximal(node: Prox | Moreau, f: sp.Expr) -> sp.Expr:
    """The node in closed form or in Proximal nodes, plus what it Needs. `f` is its function's formula."""
    p, (_, t, x), f = node.variable, node.args, unfold(f)
    subject = f"in {text(node)}"
    if any(p in mean.free_symbols for mean in f.atoms(Expectation, Proximal)):
        raise InputError(f"{subject} the function has no closed form, so its convexity cannot be told.")
    is_step = sp.Gt if isinstance(node, Moreau) else sp.Ge
    needs = Needs.of(Condition(t, is_step, f"{subject} the step {text(t)} must be positive"))
    # The step and the point stand aside, so that no case of the function's parameters rewrites them.
    step, place = sp.Dummy(positive=True), sp.Dummy(real=True)
    with suppress(NoClosedForm):
        margin = by_cases(partial(_convexity, p), f)
        needs += Needs.of(Condition(margin, sp.Ge, f"{subject} the function is not convex"))
        value = by_cases(partial(_value, type(node), p), sp.Tuple(f, step, place))
        return value.xreplace({step: t, place: x}) + needs
    cause = "kinks" if f.has(*KINKS) else "poles, or the ends of its domain,"
    raise InputError(f"{subject} the function's {cause} cannot be located. Write them in linear formulas.")
