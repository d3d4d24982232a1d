"""The values of the parameters at which a claim about finite matrices is tried."""

from itertools import islice, zip_longest

import sympy as sp

from resolvent.checks.simulation import moderate_points
from resolvent.derive.calculus.matrices.ranks import vanishing_factors
from resolvent.derive.language import records
from resolvent.derive.language.definedness import is_explicit
from resolvent.derive.language.functions import unfold
from resolvent.derive.language.model import Model, Point
from resolvent.derive.language.points import admits, sample_points
from resolvent.derive.proofs.matrix_draws import GENERIC, counters
from resolvent.derive.proofs.special_points import rounded, zeros

# The exponents of matrices, and the ends of their sums, that are tried.
_COUNTS = (2, 3, 1, 0, -1, 4, -2, 5, 6, -3, 9, 12)
# Where the powers of a complex parameter are real, so that the sides of an inequality may be.
_RAYS = (sp.I, 2 * sp.I, sp.I / 2, -sp.I, sp.S(-1), sp.S(2), 1 + sp.I, (sp.I - 1) / 2, 30 * sp.I, sp.I / 30)
_BESIDE = (0, *(sp.Rational(side, 10**places) for places in (2, 12) for side in (1, -1)))


def _probes(part: Model, start: Point, pinned: Point, formulas: sp.Basic) -> list[Point]:
    """One parameter at a time: at the extremes, on either side of each constant, and on and beside kinks."""
    constants = {abs(x) * k for x in formulas.atoms(sp.Rational) for k in (sp.S.Half, 2) if abs(x) != 1}
    values = sorted({sp.Integer(10) ** 9, sp.Integer(10) ** -9, sp.S.Zero, *constants})
    free = [parameter.name for parameter in part.parameters if parameter.name not in pinned]
    whole = {parameter.name for parameter in part.parameters if parameter.domain.kind == "integer"}
    moves = [(name, sign * x) for name in free for x in values for sign in (1, -1) if name not in whole]
    complexes = [p.name for p in part.parameters if p.name in free and not p.symbol.is_real]
    moves += [(name, z) for name in complexes for z in _RAYS]
    at = {parameter.symbol: start[parameter.name] for parameter in part.parameters}
    kinks = (kink for node in sp.preorder_traversal(unfold(formulas)) for kink in records.switches(node))
    for kink in (
        kink for kink in dict.fromkeys([*kinks, *vanishing_factors(formulas)]) if is_explicit(kink, set(at))
    ):
        for x in sp.ordered(symbol for symbol in kink.free_symbols if symbol.name in free):
            roots = zeros(kink.xreplace({y: value for y, value in at.items() if y != x}), x)[:4]
            steps = (0, 1, -1) if x.name in whole else _BESIDE
            near = (root if root.is_Rational else rounded(root, 15) for root in roots)
            moves += [(x.name, (r.round() if x.name in whole else r) + k) for r in near for k in steps]
    points = [{**start, **dict.fromkeys(complexes, z)} for z in _RAYS if complexes[1:]]
    points += [{**start, name: x} for name, x in moves]
    return [point for point in points if admits(part.parameters, point)]


def _with_small_counts(part: Model, point: Point, pinned: Point, formulas: sp.Basic, turn: int) -> Point:
    """Exact powers grow fast, so each exponent takes small values in turn, where its domain allows."""
    for k, name in enumerate(sorted({x.name for x in counters(formulas)} & set(point) - set(pinned))):
        start = (turn + k * (1 + turn // 3)) % len(_COUNTS)
        moved = ({**point, name: sp.S(x)} for x in (*_COUNTS[start:], *_COUNTS[:start]))
        point = next((other for other in moved if admits(part.parameters, other)), point)
    return point


def is_allowed(part: Model, pinned: Point, point: Point) -> bool:
    return all(point.get(name, x) == x for name, x in pinned.items()) and admits(part.parameters, point)


def trial_points(part: Model, pinned: Point, seed: int, formulas: sp.Basic) -> list[Point]:
    """The points to try: simple fractions first, then mixed with points of all magnitudes."""
    if all(p.domain.kind == "integer" for p in part.parameters):
        # There are few small whole numbers, and a search for many more would be long.
        simple = list(sample_points(part.parameters, 2 * GENERIC, seed, pinned, decades=1))
    else:
        simple = list(islice(moderate_points(part, pinned, seed), 2 * GENERIC))
    wide = sample_points(part.parameters, 2 * GENERIC, seed, pinned, decades=6)[::-1]
    setters = {s.name for s in sp.Tuple(*part.sizes.values()).free_symbols}
    if setters and simple:
        kept = [{**pinned, **{k: x for k, x in point.items() if k in setters}} for point in simple]
        wide = [p for i, k in enumerate(kept) for p in sample_points(part.parameters, 4, seed + i, k, 6)[-1:]]
    wide += _probes(part, simple[0], pinned, formulas) if simple else []
    mixed = [point for pair in zip_longest(simple[GENERIC:], wide) for point in pair if point is not None]
    finite = (p for p in (*simple[:GENERIC], *mixed) if all(x.is_finite for x in p.values()))
    small = (_with_small_counts(part, point, pinned, formulas, k) for k, point in enumerate(finite))
    return list({tuple(point.items()): point for point in small}.values())
