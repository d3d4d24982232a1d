"""Roots of a system that cannot be counted: a scan for one real unknown, many starts otherwise."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise, product

import sympy as sp
from flint import acb, arb, ctx

from resolvent.derive.backends.balls.newton import (
    Residual,
    Root,
    Vector,
    finite,
    minus,
    power,
    relative,
    size,
)
from resolvent.derive.backends.balls.paths import centre, descend, iterate
from resolvent.derive.backends.balls.problem import Problem
from resolvent.derive.backends.balls.values import sign_of
from resolvent.derive.backends.systems.searching import (
    MAX_CLEARED_OPERATIONS,
    in_one_unknown,
    is_costly,
    number_of_starts,
)
from resolvent.derive.kernel.stages import System
from resolvent.derive.language.model import Equation

# Distances from an end or from 0, as powers of two: dense near 1, and far past the range of floats.
OCTAVES = [k / 2 for k in range(13)] + [8, 10, 13, 16, 20, 25, 30, 40, 50, 70, 100, 200, 400]
OCTAVES += [10**3, 10**4, 10**6]
COSTLY_OCTAVES = [0, 1, 2, 4, 7, 12, 24, 44]
# Cells next to a pole have a budget of their own, since a root may lie very close to it.
SUBDIVISIONS = 300
POLE_SUBDIVISIONS = 600
COSTLY_SAMPLES = 120
SCANNED = "searched by a scan of the domain"


@dataclass(frozen=True)
class Sample:
    x: arb
    value: arb
    slope: arb


def _sample(f: Residual, x: arb) -> Sample:
    value = f([acb(x)])[0]
    defined = value.is_finite() and value.imag.contains(0)
    return Sample(x, value.real if defined else arb("nan"), f.jacobian([acb(x)])[0, 0].real)


def _grid(f: Residual) -> list[arb]:
    low, high = f.ends[0]
    octaves = COSTLY_OCTAVES if f.costly else OCTAVES
    distances = [(arb(2) ** (sign * k)).mid() for k in octaves for sign in (1, -1)]
    points = [arb(0), *distances, *(-d for d in distances)]
    for end, inward in ((low, 1), (high, -1)):
        if end is not None:
            points += [end, *(end + inward * d for d in distances)]
    if low is not None and high is not None:
        parts = 6 if f.costly else 32
        points += [low + (high - low) * k / parts for k in range(1, parts)]
    points = [x.mid() for x in points]
    inside = sorted(
        x for x in points if (low is None or x >= low.mid()) and (high is None or x <= high.mid())
    )
    return inside[:1] + [b for a, b in pairwise(inside) if a != b]


def _between(a: arb, b: arb) -> arb:
    """The middle, taken in magnitude where the ends differ by much."""
    if a * b > 0 and not 0.25 < a / b < 4:
        return (sign_of(a) * (a * b).sqrt()).mid()
    return ((a + b) / 2).mid()


def _bracketed(f: Residual, a: Sample, b: Sample) -> arb | None:
    """The root between two samples of opposite sign, by Newton's method kept inside by bisection."""
    here, stride = min(a, b, key=lambda s: abs(s.value).mid()), b.x - a.x
    for _ in range(30 if f.costly else 120):
        x = (here.x - here.value / here.slope).mid()
        if abs(x - here.x) < power(16 - ctx.prec) * abs(x) and a.x <= x <= b.x:
            return x
        if not (a.x < x < b.x and abs(x - here.x) < stride / 2):
            x = _between(a.x, b.x)
        stride, here = abs(x - here.x), _sample(f, x)
        if not sign_of(here.value):
            return x if here.value.is_finite() else None
        a, b = (here, b) if sign_of(here.value) == sign_of(a.value) else (a, here)
    return None


def _cell(problem: Problem, a: Sample, b: Sample, depth: int) -> Iterator[Root | None]:
    """The roots that the values and slopes at the ends of a cell reveal."""
    f = problem.residual()
    left, right = sign_of(a.value), sign_of(b.value)
    if left * right < 0:
        if (x := _bracketed(f, a, b)) is not None:
            yield problem.root_near([acb(x)], ctx.prec)
        return
    # |f| falls into the cell from both ends, or f ceases to be defined in it.
    dips = (left or right) and left * sign_of(a.slope) <= 0 <= right * sign_of(b.slope)
    dips = dips and sign_of(a.slope) * sign_of(b.slope) < 0 and (a.value + b.value).is_finite()
    ceases = a.value.is_finite() != b.value.is_finite() and a.x * b.x > 0 and abs(a.x) < 1e15
    if not (dips or (ceases and not f.costly)):
        return
    if dips and depth >= 2:
        # Both tangents stay clear of zero across the cell.
        width = b.x - a.x
        if abs(a.value) > 4 * abs(a.slope) * width and abs(b.value) > 4 * abs(b.slope) * width:
            return
    middle = _sample(f, _between(a.x, b.x))
    if middle.value.is_finite() and middle.value.contains(0) and not dips:
        yield problem.root_near([acb(middle.x)], ctx.prec)
    elif depth < (12 if f.costly else ctx.prec - 16) and not (dips and middle.value.contains(0)):
        if not sign_of(middle.slope) and dips:
            middle = _sample(f, ((2 * a.x + b.x) / 3).mid())
        yield from _cell(problem, a, middle, depth + 1)
        yield from _cell(problem, middle, b, depth + 1)
    elif dips:
        # A tangency or a pair too close for this precision: approach it from either side.
        reach = power(-ctx.prec // 4) * abs(middle.x) + (b.x - a.x)
        for x in (middle.x - reach, middle.x + reach):
            yield problem.root_near([acb(x)], ctx.prec if f.costly else 4 * ctx.prec)


def _is_bent(a: Sample, b: Sample) -> bool:
    """Whether the tangents stray so far from the chord that the cell may hold roots that its ends hide."""
    rise, width = b.value - a.value, b.x - a.x
    bend = abs(a.slope * width - rise).max(abs(b.slope * width - rise))
    if not (bend > abs(rise) / 8 and a.x * b.x > 0):
        return False
    if sign_of(a.value) != sign_of(b.value):
        return True
    # A power of x is straight in logarithms.
    span, growth = (b.x / a.x).log(), (b.value / a.value).log()
    is_power = all(abs(s.x * s.slope / s.value * span - growth) < 0.3 for s in (a, b))
    return not is_power and abs(a.value).min(abs(b.value)) < 2 * bend


def _scan(problem: Problem) -> Iterator[Root | None]:
    f = problem.residual()
    samples = [_sample(f, x) for x in _grid(f)]
    cells, budget = list(pairwise(samples)), {False: SUBDIVISIONS, True: POLE_SUBDIVISIONS}
    cells.sort(key=lambda cell: abs(abs(cell[0].x + cell[1].x).log()).mid())
    # Cells are split, the widest first, until balls show that f has no zero or is monotone in them.
    for a, b in cells:
        if f.costly:
            splits = len(samples) < COSTLY_SAMPLES and _is_bent(a, b)
        else:
            whole = [acb(a.x.union(b.x))]
            enclosure = f(whole)[0]
            if sign_of(enclosure.real) and (a.value + b.value).is_finite():
                continue
            turns = sign_of(a.value) and sign_of(b.value) and not sign_of(f.jacobian(whole)[0, 0].real)
            # f may be defined in a window between two samples at which it is not.
            window = not any(v.is_finite() for v in (a.value, b.value, enclosure)) and 1e-3 < abs(a.x) < 1e3
            pole = bool(turns) and not enclosure.is_finite()
            worthwhile = power(-70) < abs(a.x) < power(70) and b.x - a.x > power(-90) * abs(a.x)
            splits = bool(budget[pole] and worthwhile and (turns or window))
            budget[pole] -= splits
        if splits:
            samples.append(middle := _sample(f, _between(a.x, b.x)))
            cells += [(a, middle), (middle, b)]
        else:
            yield from _cell(problem, a, b, 0)
    samples.sort(key=lambda sample: sample.x)
    vanishes = [s.value.is_finite() and s.value.contains(0) for s in samples]
    for i, sample in enumerate(samples):
        # Within a run of samples lost in rounding, only the ends of the run and 0 are worth a try.
        inner = 0 < i < len(samples) - 1 and vanishes[i - 1] and vanishes[i + 1] and not sample.x.is_zero()
        if vanishes[i] and not inner and (sample.value.is_zero() or abs(sample.x) < power(ctx.prec // 2)):
            yield problem.root_near([acb(sample.x)], ctx.prec)


def _spread(f: Residual, count: int) -> Iterator[Vector]:
    """The centre, then points of a Kronecker sequence over ever more magnitudes."""
    yield f.middle([centre(f, i) for i in range(f.size)])
    ratio = 2.0
    for _ in range(30):
        ratio = (1 + ratio) ** (1 / (2 * f.size + 1))
    for k in range(1, count):
        x, octaves = [], (2, 4, 10, 30)[k % 4]
        for i, (low, high) in enumerate(f.ends):
            u, v = ((0.5 + k * ratio ** -(2 * i + j)) % 1 for j in (1, 2))
            distance = arb(2.0 ** (octaves * (2 * u - 1)))
            if not f.real[i]:
                x.append(
                    distance * acb(v if f.system.unknowns[i].domain.kind == "upper" else 2 * v).exp_pi_i()
                )
            elif low is not None and high is not None:
                x.append(acb((low + high * distance) / (1 + distance)))
            elif low is not None or high is not None:
                x.append(acb(high - distance if low is None else low + distance))
            else:
                x.append(acb(distance if v < 0.5 else -distance))
        yield f.middle(x)


def _on_faces(f: Residual, points: list[Vector]) -> Iterator[Vector]:
    """The points with one unknown on a closed end, where a symmetry may keep it."""
    for i, unknown in enumerate(f.system.unknowns):
        for end, is_closed in zip(
            f.ends[i], (unknown.domain.low_closed, unknown.domain.high_closed), strict=True
        ):
            if is_closed and end is not None:
                yield from (f.middle([*x[:i], acb(end), *x[i + 1 :]]) for x in points)


@lru_cache(maxsize=64)
def _without_denominators(system: System) -> System | None:
    """The numerators alone, on which Newton's method can cross a pole or reach a root next to one."""
    if is_costly(system):
        return None
    tops, bottoms = zip(*(equation.residual.as_numer_denom() for equation in system.equations), strict=True)
    if not sp.Tuple(*bottoms).has(*system.symbols) or sp.count_ops(tops) > MAX_CLEARED_OPERATIONS:
        return None
    jacobian = tuple(tuple(top.diff(symbol) for symbol in system.symbols) for top in tops)
    if any(entry.has(sp.Derivative, sp.DiracDelta) for row in jacobian for entry in row):
        return None
    return System(system.unknowns, tuple(Equation(top, sp.S.Zero) for top in tops), jacobian)


def _from_starts(problem: Problem) -> Iterator[Root | None]:
    f = problem.residual()
    points = list(_spread(f, number_of_starts(problem.system)))
    points += [*iterate(f, points[0], 16 if f.costly else 64), *_on_faces(f, points[: 2 if f.costly else 6])]
    seen, roots = list[Vector](), list[Root]()
    cleared = _without_denominators(problem.system)
    attempts = [(f, point) for point in points]
    if cleared is not None:
        attempts += product([Residual(cleared, f.values)], points[:48])
    most = len(attempts) + 2 * number_of_starts(problem.system)
    for equations, point in attempts:
        x = descend(equations, point, 15 if f.costly else 50, careful=False)
        if x is None or any(relative(minus(x, y), x) < 1e-8 for y in seen):
            continue
        seen.append(x)
        if max(map(size, x)) < power(1000) and (root := problem.root_near(x, ctx.prec)):
            # Between two roots that attract there is often one that repels, which few starts lead to.
            if not any(map(root.overlaps, roots)):
                for other in roots[-6:][: most - len(attempts)]:
                    attempts.append((f, f.middle([(a + b) / 2 for a, b in zip(x, other.balls, strict=True)])))
                roots.append(root)
            yield root


def search(problem: Problem) -> tuple[list[Root], str]:
    """The roots found in the domains, and how they were looked for."""
    if problem.residual().real == [True]:
        return problem.admitted(list(_scan(problem))), SCANNED
    if (reduced := in_one_unknown(problem.system)) is None:
        return problem.admitted(list(_from_starts(problem))), "searched from many starts"
    roots, line = [], Problem(reduced[0], problem.values_at)
    for root in filter(None, _scan(line)):
        with ctx.workprec(root.prec):
            whole = line.residual().enclose_at(root.balls, reduced[1])
        roots.append(problem.root_near(whole, root.prec) if finite(whole) else None)
    return problem.admitted(roots), f"{SCANNED} of {reduced[0].unknowns[0].name}"
