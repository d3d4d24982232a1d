"""Further points between those already tried: on thresholds, and where the gap between the sides is least."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

import sympy as sp

from resolvent.derive.language.errors import WorkLimitError
from resolvent.derive.language.model import Point
from resolvent.derive.language.points import short
from resolvent.derive.language.records import PERIODIC
from resolvent.derive.language.time_limit import work_limit
from resolvent.derive.proofs.readings import Reading
from resolvent.derive.proofs.special_points import decimal, is_typeable, to_12_places

# The reading at a point, or None outside the declared domain.
Probe = Callable[[Point], Reading | None]
EDGE_STEPS, NEWTON_STEPS = 80, 120


class Bracket(NamedTuple):
    """Three readings along one parameter, the middle one with the least gap."""

    name: str
    left: Reading
    bottom: Reading
    right: Reading


def _between(a: sp.Expr, b: sp.Expr, digits: int = 15) -> sp.Expr:
    """The midpoint, or the geometric mean if the magnitudes are far apart."""
    if a == b:
        return a
    is_wide = a * b > 0 and not 0.25 < a / b < 4
    return short(sp.sign(a) * sp.sqrt(sp.Float(a * b)) if is_wide else (a + b) / 2, digits)


def across_thresholds(readings: Sequence[Reading], probe: Probe) -> Iterator[Point]:
    """Bisect between points at which a switch, such as the argument of a kink, has opposite signs."""
    plain = [r for r in readings if r.switches and all(v.is_Rational for v in r.point.values())]
    plain.sort(key=lambda r: sum(abs(sp.log(abs(v) or 1).evalf(3)) for v in r.point.values()))
    for i in range(len(plain[0].switches) if plain else 0):
        low, high = (next((r.point for r in plain if r.switches[i] == s), None) for s in (-1, 1))
        for _ in range(48):
            if low is None or high is None:
                break
            middle = {name: _between(value, high[name]) for name, value in low.items()}
            if not (reading := probe(middle)):
                break
            yield middle
            if not reading.switches or not reading.switches[i]:
                break
            low, high = (middle, high) if reading.switches[i] < 0 else (low, middle)


def across_integers(held: Sequence[Reading], name: str, probe: Probe) -> Iterator[Point]:
    """Bisect the three changes of the gap's sign that are nearest 0, along an integer parameter."""
    line = sorted(held, key=lambda r: r.point[name])
    apart = ((a, b) for a, b in pairwise(line) if b.point[name] > a.point[name] + 1)
    changes = [(a, b) for a, b in apart if (a.slack < 0) != (b.slack < 0)]
    for low, high in sorted(changes, key=lambda pair: abs(pair[0].point[name]))[:3]:
        while (b := high.point[name]) > (a := low.point[name]) + 1:
            yield (point := {**low.point, name: (a + b) // 2})
            if not (middle := probe(point)) or middle.status != "holds":
                break
            low, high = (middle, high) if (middle.slack < 0) == (low.slack < 0) else (low, middle)


def toward_the_edge(inside: Reading, outside: Point, probe: Probe) -> Iterator[Reading]:
    """Readings ever nearer to where the claim ceases to be defined, as it does where a root is born."""
    for _ in range(EDGE_STEPS):
        middle = {name: _between(value, outside[name], 30) for name, value in inside.point.items()}
        reading = probe(middle)
        if reading and reading.status in ("holds", "fails"):
            yield (inside := reading)
        elif reading is None or reading.status in ("undefined", "outside"):
            outside = middle
        else:
            return


def complex_zero(best: Reading, name: str, probe: Probe) -> Reading | None:
    """A reading on or next to a zero of the gap in a complex parameter, if damped Newton steps reach one.

    They follow the gradient of |gap|, so the gap need not be holomorphic.
    """

    def moved(step: complex) -> Reading | None:
        shift = decimal(step.real) + sp.I * decimal(step.imag)
        reading = probe({**best.point, name: best.point[name] + shift})
        return reading if reading and reading.status in ("holds", "fails") else None

    # How far the zero seems to be, after each step.
    distances = [1.0]
    for _ in range(NEWTON_STEPS):
        size, h = abs(best.gap), 1e-5 * distances[-1]
        if best.status == "fails":
            return best
        if len(distances) > 12 and distances[-1] > distances[-8] / 2:
            return None
        if distances[-1] < 1e-10 and not all(moved(1e-9 * way) for way in (1, -1, 1j, -1j)):
            return None  # The zero is on the edge of the domain.
        if distances[-1] < 1e-20:
            return best
        if not (across := moved(h)) or not (up := moved(1j * h)):
            return None
        slope = complex(abs(across.gap) - size, abs(up.gap) - size) / h
        if not 0 < abs(slope) < math.inf:
            return None
        trials = (moved(-size / slope.conjugate() / 4**k) for k in range(12))
        if not (better := next((r for r in trials if r and abs(r.gap) < size), None)):
            return None
        best = better
        distances.append(abs(best.gap / slope))
    return None


def local_minima(held: Sequence[Reading], names: Sequence[str]) -> list[Bracket]:
    """Local minima of the gap along each parameter, the deepest first."""
    found = []
    for name in names:
        lines = defaultdict(list)
        for r in held:
            is_measured = 0 < abs(r.gap) < math.inf and abs(r.slack) > 10.0 ** (6 - min(r.digits, 300))
            if r.point[name].is_Rational and is_measured:
                lines[tuple(v for other, v in r.point.items() if other != name)].append(r)
        for line in lines.values():
            line.sort(key=lambda r, name=name: r.point[name])  # type: ignore[misc]
            gaps = [abs(r.gap) for r in line]
            for i in range(1, len(line) - 1):
                if gaps[i - 1] > gaps[i] <= gaps[i + 1]:
                    depth = gaps[i] / min(max(gaps[max(0, i - 6) : i]), max(gaps[i + 1 : i + 7]))
                    found.append((depth, Bracket(name, *line[i - 1 : i + 2])))
    return [bracket for depth, bracket in sorted(found, key=lambda pair: pair[0]) if depth < 0.5]


def golden_section(bracket: Bracket, probe: Probe) -> tuple[Reading, bool]:
    """The reading with the least gap, or one that fails; and whether the gap levelled out away from 0."""
    name, left, bottom, right = bracket
    for _ in range(130):
        if max(abs(left.gap), abs(right.gap)) < 1.01 * abs(bottom.gap):
            return bottom, True
        a, b, c = (r.point[name] for r in (left, bottom, right))
        x = short(b + sp.Rational(382, 1000) * ((a if b - a > c - b else c) - b), 50)
        trial = probe({**bottom.point, name: x})
        if trial is None or trial.status in ("outside", "undefined"):
            return bottom, True
        if trial.status != "holds":
            return trial if trial.status == "fails" else bottom, False
        if abs(trial.gap) < abs(bottom.gap):
            left, bottom, right = (left, trial, bottom) if x < b else (bottom, trial, right)
        else:
            left, right = (trial, right) if x < b else (left, trial)
    return bottom, False


def neighbours(reading: Reading, name: str, probe: Probe) -> list[Reading]:
    """The readings that hold, one per cent away along a parameter."""
    x = reading.point[name]
    step = short(abs(x), 2) / 100 if 1e-20 < abs(x) < sp.oo else sp.S.Zero
    if abs(x) <= 1e-25:  # It stands for 0.
        step = sp.Rational(1, 100)
    near = (probe({**reading.point, name: x + side * step}) for side in (1, -1))
    return [r for r in near if r and r.status == "holds"]


def exact_minimisers(gap: sp.Expr, symbol: sp.Symbol, near: sp.Expr) -> list[sp.Expr]:
    """Short decimals near a minimum, and stationary points of the gap there that a user can type."""
    found = [to_12_places(near), short(near, 12)]
    if gap.free_symbols == {symbol} and not gap.has(*PERIODIC) and sp.count_ops(gap) < 40:
        with suppress(WorkLimitError, NotImplementedError, TypeError), work_limit(1):
            roots = filter(is_typeable, sp.solve(gap.diff(symbol), symbol))
            found += (root for root in roots if abs(root - near) < 1e-9 * abs(near))
    return found
