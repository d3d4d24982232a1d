"""Balls for the normal distribution function and its relatives, which stay tight in the tails."""

from functools import reduce
from itertools import pairwise

from flint import acb, arb, ctx

from resolvent.derive.language import work
from resolvent.derive.language.arithmetic import HALF, NAN, UNIT, WIDE, Ball, disc, narrowed, union

# A wide box is cut at these real parts. Beyond the outer ones, bounds for a half-plane take over.
_CUTS = (-6, -3, -1.5, -0.75, -0.375, 0, 0.375, 0.75, 1.5, 3)


def _spend(x: Ball) -> None:
    work.spend((1.2e-5 if type(x) is arb else 3e-5) * (0.8 + ctx.prec / 500) ** 2)


def erfcx(x: Ball) -> Ball:
    _spend(x)
    if x.real > 2 + ctx.prec**0.5:
        # erfcx(x) = U(1/2, 1/2, x²)/√π has no huge factors to cancel.
        return (x * x).hypgeom_u(HALF, HALF) / arb.pi().sqrt()
    return (x * x).exp() * x.erfc()


def complex_erfcx(x: Ball) -> Ball:
    if not x.rad() > WIDE:
        return erfcx(x)
    # erfcx is the Laplace transform of a positive function, so its slope is largest at the least Re x.
    left = x.real.lower()
    return erfcx(x.mid()) + disc(abs(2 * left * erfcx(left) - 2 / arb.pi().sqrt()) * x.rad())


def cdf(x: Ball) -> Ball:
    _spend(x)
    return (-x / arb(2).sqrt()).erfc() / 2


def _is_wide_box(x: Ball) -> bool:
    return type(x) is acb and x.rad() > WIDE


def _tighter(x: Ball, y: Ball) -> Ball:
    return x if x.rad() < y.rad() or not y.is_finite() else y


def _pieces(x: acb) -> list[acb]:
    low, high = x.real.lower(), x.real.upper()
    ends = [low, *(arb(cut) for cut in _CUTS if low < cut < high), high]
    return [acb(a.union(b), x.imag) for a, b in pairwise(ends)]


def _is_left(x: Ball) -> bool:
    return bool(x.real < -0.5)


def _density(x: acb) -> acb:
    """φ on a box, from the ranges of its modulus and its phase."""
    _spend(x)
    u, v = x.real, x.imag
    ends = ((v.abs_upper(), u.abs_lower()), (v.abs_lower(), u.abs_upper()))
    size = union(*(((b * b - a * a) / 2).exp() for b, a in ends))
    return acb(0, -u * v).exp() * size / (2 * arb.pi()).sqrt()


def _left_gap(x: acb) -> acb:
    """It is 1/(-x + k) with Re k > 0. So it lies in a disc, and Schwarz's lemma bounds its slope."""
    reach = 1 / x.real.abs_lower()
    return _tighter(gap(x.mid()) + disc(x.rad() * reach**2), acb(UNIT, arb(0, 0.5)) * reach)


def _upper_tail(x: acb) -> acb:
    """1 - Φ on one piece of a box."""
    on_line = union(cdf(-x.real.lower()), cdf(-x.real.upper()))
    upward = on_line - acb(0, x.imag) * _density(union(x, x.real))
    return _tighter(upward, _density(x) / (x + _left_gap(-x))) if _is_left(-x) else upward


def _box_ratio(x: acb) -> acb:
    return _left_gap(x) - x if _is_left(x) else _density(x) / (1 - _upper_tail(x))


def ratio(x: Ball) -> Ball:
    """φ/Φ."""
    if _is_wide_box(x):
        return reduce(union, map(_box_ratio, _pieces(x)))
    if x.real.mid() > 0:
        return (-x * x / 2).exp() / (2 * arb.pi()).sqrt() / cdf(x)
    if x.is_exact():
        return (2 / arb.pi()).sqrt() / erfcx(-x / arb(2).sqrt())
    return gap(x) - x


def gap(x: Ball) -> Ball:
    """x + φ/Φ."""
    if _is_wide_box(x):
        return reduce(union, (_left_gap(y) if _is_left(y) else y + _box_ratio(y) for y in _pieces(x)))
    if x.real.mid() > 0:
        return x + ratio(x)
    _spend(x)
    centre, reach = x.mid(), 1 / x.real.abs_lower()
    if reach * reach < arb(2) ** -ctx.prec:  # the k of `_left_gap` is at most twice the reach
        return 1 / ((2 * reach * UNIT if type(x) is arb else disc(2 * reach)) - x)
    if type(x) is acb and not (_is_left(x) and abs(x.imag) < 1e9):
        return x + (2 / arb.pi()).sqrt() / erfcx(-x / arb(2).sqrt())
    with ctx.workprec(ctx.prec + 10 + 2 * int(centre.abs_upper().ceil().mid().unique_fmpz()).bit_length()):
        value = centre + ratio(centre)
    moved = x.rad() * (reach * reach if reach < 1 or type(x) is acb else 1)
    return value + (arb(0, moved.upper()) if type(x) is arb else disc(moved))


def _log_cdf(x: Ball) -> Ball:
    is_wide = _is_wide_box(x)
    if _is_left(x):
        # Re φ/Φ > 0 here, so its logarithm meets no cut.
        slope = _left_gap(x) - x if is_wide else ratio(x)
        return -narrowed(acb(slope * (2 * arb.pi()).sqrt()).log(analytic=True)) - x * x / 2
    # Taken down to the real line, the box cannot hide a turn of the logarithm.
    small = -_upper_tail(union(x, x.real)) if is_wide else -cdf(-x)
    return small.log1p() if small.real > -1 else NAN


def log_cdf(x: Ball) -> Ball:
    """log Φ, continued from the real line; not finite where a logarithm's cut may be met."""
    return reduce(union, map(_log_cdf, _pieces(x))) if _is_wide_box(x) else _log_cdf(x)
