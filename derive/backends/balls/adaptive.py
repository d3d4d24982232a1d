"""Many integrals on shared nodes, from real point values alone. Nothing here is certified.

The error of a cell is estimated by the gap between Gauss's rule and Lobatto's, whose nodes include the ends.
A cell is cut at a kink, and halved while its error counts or something may hide between its nodes.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from operator import mul
from typing import NamedTuple

from flint import arb, ctx

from resolvent.derive.backends.balls.columns import Column
from resolvent.derive.backends.balls.panels import Unresolved, blurred, gauss
from resolvent.derive.backends.balls.tanh_sinh import NEGLIGIBLE
from resolvent.derive.backends.balls.watching import Sight, is_unseen, sign_change
from resolvent.derive.language import work
from resolvent.derive.language.arithmetic import ZERO, Ball, union

MAX_CELLS = 1200
# A cell that may not matter is sized up at these fractions of its width, roughly and with a wide margin.
_PROBES = (2.0**-30, 0.23, 0.47, 0.74, 1 - 2.0**-30)
ROUGH_BITS, _MARGIN = 16, 2**12


class Sample(NamedTuple):
    """At some nodes: each integrand, the density that multiplies them all, and the watched formulas."""

    columns: list[Column]
    density: Column
    watched: list[tuple[Sight, Column]]


# From increasing nodes, and the bits that the values need.
Sampler = Callable[[list[arb], int], Sample]


class Stuck(Unresolved):
    """The integrand is not resolved near `place`."""

    def __init__(self, cause: str, place: arb) -> None:
        super().__init__(cause)
        self.place = place


class Undecayed(Unresolved):
    """The outermost cell still counts. If it `grows`, it counts as much as the one before it."""

    def __init__(self, grows: bool) -> None:
        super().__init__("its integrand does not die away in the tails")
        self.grows = grows


@dataclass
class _Cell:
    a: arb
    b: arb
    values: list[Ball]
    errors: list[arb]
    # The bits that its rule aimed at, or 0 if it was only sized up.
    bits: int = 0
    # What may hide in it, and the mass of its density, which is about what that would add.
    unseen: Sight | None = None
    mass: arb = ZERO
    # A watch whose sign changes between two nodes.
    kink: tuple[int, arb, arb] | None = None


def _degree(bits: int) -> int:
    """An odd one, from so few that each rule is used again."""
    stride = 1 << max(0, bits.bit_length() - 7)
    return -(-(bits // 10) // stride) * stride * 2 + 7


@lru_cache(maxsize=256)
def _rules(degree: int, precision: int) -> tuple[list[arb], list[tuple[list[int], list[arb]]]]:
    """Increasing nodes in [0, 1], and for each of the two rules which of them it takes, and its weights."""
    work.spend(degree * 3e-4 * (1 + precision / 500) ** 2)
    roots, n = gauss(degree, precision)[0], degree
    # Lobatto's nodes are the extrema of the Legendre polynomial. The ends move in, off any singular point.
    edge = 1 - arb(2) ** (16 - precision)
    lobatto = [(side * edge, arb(2) / (n * (n + 1))) for side in (1, -1)]
    for left, right in pairwise(roots):
        x = ((left.acos() + right.acos()) / 2).cos().mid()
        for _ in range(precision.bit_length() - 1):
            p = x.legendre_p(n)
            x = (x + (x.legendre_p(n - 1) - x * p) / ((n + 1) * p)).mid()
        lobatto.append((x, 2 / (n * (n + 1) * x.legendre_p(n) ** 2)))
    rules = [list(zip(*gauss(degree + degree // 4 | 1, precision), strict=True)), lobatto]
    nodes = sorted((((1 + x) / 2).mid(), r, (w / 2).mid()) for r, rule in enumerate(rules) for x, w in rule)
    return [x for x, _, _ in nodes], [
        ([i for i, node in enumerate(nodes) if node[1] == r], [w for _, rule, w in nodes if rule == r])
        for r in (0, 1)
    ]


@lru_cache(maxsize=1024)
def _nodes(points: tuple[tuple[int, int], ...], degree: int, precision: int) -> list[arb]:
    """In the cells between these points, each a mantissa and an exponent. The degree 0 gives the probes."""
    cells = pairwise(map(arb, points))
    if degree:
        return [a + (b - a) * x for a, b in cells for x in _rules(degree, precision)[0]]
    return [(a + (b - a) * x).mid() for a, b in cells for x in _PROBES]


def _log2(x: arb) -> int:
    mantissa, exponent = x.upper().man_exp()
    return int(exponent + mantissa.bit_length())


def _size(column: Column) -> arb:
    return sum((x.abs_upper() for x in column), ZERO).upper()


class _Integration:
    def __init__(self, f: Sampler, bits: int) -> None:
        self.f, self.bits = f, bits

    def sized(self, points: Sequence[arb]) -> list[_Cell]:
        """The cells between points that lead outwards.

        Far out a value can overflow or lose every digit. It is then taken to be no larger than the last.
        """
        count = len(_PROBES)
        sample = self.f(_nodes(tuple(x.man_exp() for x in points), 0, ctx.prec), ROUGH_BITS)
        sizes = []
        for column in sample.columns:
            first, *rest = map(mul, column, sample.density)
            if not first.is_finite():
                raise Stuck("has no finite value", points[0])
            sizes.append(found := [first.abs_upper()])
            for x in rest:
                size = x.abs_upper() if x.is_finite() else found[-1]
                found.append(min(size, found[-1]) if x.contains(0) else size)
            # However small a tail is, its mass is infinite unless it falls.
            spans = [abs(b - a) for a, b in pairwise(points[-3:])]
            last, before = max(found[-count:]) * spans[1], max(found[-2 * count : -count]) * spans[0]
            if rest[-1].is_finite() and rest[-1] != 0 and last > 0.9 * before:
                raise Undecayed(grows=True)
        cells = []
        for i, (a, b) in enumerate(pairwise(points)):
            part, width = slice(count * i, count * (i + 1)), abs(b - a) * _MARGIN
            errors = [(max(found[part]) * width).upper() for found in sizes]
            cell = _Cell(min(a, b), max(a, b), [ZERO] * len(sizes), errors)
            cell.mass = _size(sample.density[part]) * width
            for sight, column in sample.watched:
                is_cut = sight is Sight.KINK and sign_change(column[part])
                if is_cut or (sight is not Sight.WAVE and is_unseen(sight, column[part])):
                    cell.unseen = sight
                    break
            cells.append(cell)
        return cells

    def integrated(self, a: arb, b: arb, bits: int, is_slight: bool = False) -> _Cell:
        """If the cell `is_slight`, it is only searched for peaks, and a value with no digits counts as 0."""
        width, (_, rules) = b - a, _rules(degree := _degree(bits), ctx.prec)
        sample = self.f(nodes := _nodes((a.man_exp(), b.man_exp()), degree, ctx.prec), bits)
        if is_slight:
            kept = [[x if x.is_finite() and x != 0 else ZERO for x in column] for column in sample.columns]
            sample = sample._replace(columns=kept)
        work.spend(len(nodes) * 4e-7 * (4 + len(sample.columns) + len(sample.watched)))
        weights = [list(map(mul, rule, map(sample.density.__getitem__, taken))) for taken, rule in rules]
        cell = _Cell(a, b, [], [], bits, mass=sum(weights[0], ZERO).abs_upper() * width)
        for column in sample.columns:
            fine, coarse = (
                sum(map(mul, rule, map(column.__getitem__, taken)), ZERO) * width
                for rule, (taken, _) in zip(weights, rules, strict=True)
            )
            if not (fine + coarse).is_finite():
                place = next(
                    x
                    for x, y, z in zip(nodes, column, sample.density, strict=True)
                    if not (y * z).is_finite()
                )
                raise Stuck("has no finite value", place)
            cell.values.append(fine)
            # A coarse rule with fewer digits than the fine one, as beside 0/0, confirms only those.
            doubt = (coarse.rad() - 4 * fine.rad()).max(ZERO)
            cell.errors.append((4 * (fine - coarse).abs_lower() + doubt).upper())
        for index, (sight, column) in enumerate(sample.watched):
            if sight is Sight.KINK and (pair := sign_change(column)):
                cell.unseen, cell.kink = sight, (index, nodes[pair[0]].mid(), nodes[pair[1]].mid())
                break
            if cell.unseen in (None, Sight.WAVE) and is_unseen(sight, column):
                cell.unseen = sight
        if cell.unseen:
            cell.errors = [(_size(list(map(mul, x, sample.density))) * width).upper() for x in sample.columns]
        return cell

    def _crossing(self, index: int, a: arb, b: arb, bits: int) -> arb:
        """The zero of a watch, by false position with the Illinois rule."""

        def g(x: arb) -> arb:
            return self.f([x], bits).watched[index][1][0].real

        at_a, at_b = g(a), g(b)
        if at_a.contains(0):
            return a
        for turn in range(4 * ctx.prec):
            x = (b - at_b * (b - a) / (at_b - at_a) if turn % 4 < 3 else (a + b) / 2).mid()
            if at_b.contains(0) or not abs(b - a) > abs(x).max(arb(2) ** -ctx.prec) * arb(2) ** (
                8 - ctx.prec
            ):
                break
            a, at_a = (b, at_b) if (at_x := g(x)) * at_b < 0 else (a, at_a / 2)
            b, at_b = x, at_x
        return b

    def _cut(self, cell: _Cell, bits: int) -> list[_Cell]:
        """The parts of a cell beside a kink, and the sliver in which the kink may lie."""
        assert cell.kink is not None
        x = self._crossing(*cell.kink, bits)
        reach = (abs(x) + (cell.b - cell.a)) * arb(2) ** (10 - ctx.prec)
        while True:
            a, b = max(cell.a, (x - reach).mid()), min(cell.b, (x + reach).mid())
            sample = self.f([a, x, b], bits)
            left, _, right = (value.real for value in sample.watched[cell.kink[0]][1])
            if all(y != 0 or y.is_zero() or end in (cell.a, cell.b) for end, y in ((a, left), (b, right))):
                break
            reach *= 16
        terms = (list(map(mul, column, sample.density)) for column in sample.columns)
        values = [union(union(low, middle), high) * (b - a) for low, middle, high in terms]
        if not sum(values, ZERO).is_finite():
            raise Stuck("has no finite value", x)
        sides = (self.integrated(low, high, bits) for low, high in ((cell.a, a), (b, cell.b)) if low < high)
        return [_Cell(a, b, values, [ZERO] * len(values), self.bits), *sides]

    def refined(self, cell: _Cell, tolerances: Sequence[arb]) -> list[_Cell]:
        """The cell itself if it will do."""
        hidden = cell.mass if cell.unseen not in (None, Sight.WAVE) else ZERO
        rows = list(zip(cell.values, cell.errors, tolerances, strict=True))
        if all(error + hidden <= tolerance for _, error, tolerance in rows):
            return [cell]
        shares = [(abs(value) + error) / tolerance for value, error, tolerance in rows]
        bits = min(self.bits, max(ROUGH_BITS * (2 if cell.unseen else 1), *map(_log2, shares)))
        if cell.kink:
            return self._cut(cell, max(bits, cell.bits))
        is_slight = all(abs(value) + error <= tolerance for value, error, tolerance in rows)
        if not cell.bits or bits > cell.bits + 16:
            return [self.integrated(cell.a, cell.b, bits, is_slight)]
        middle = ((cell.a + cell.b) / 2).mid()
        if cell.b - cell.a < abs(middle).max(arb(2) ** -ctx.prec) * arb(2) ** (20 - ctx.prec):
            raise Stuck("has a singularity", middle)
        return [self.integrated(a, b, bits, is_slight) for a, b in ((cell.a, middle), (middle, cell.b))]

    def tolerances(self, cells: Sequence[_Cell], floors: Sequence[arb]) -> list[arb]:
        found = []
        for i, floor in enumerate(floors):
            known = sum(((x.values[i].abs_lower() - x.errors[i]).max(ZERO) for x in cells), floor)
            noise = sum((x.values[i].rad() for x in cells if not x.unseen), ZERO)
            found.append((known * arb(2) ** -self.bits + noise / 16 + NEGLIGIBLE).upper())
        work.spend(len(cells) * (len(floors) + 2) * 2e-6)
        return found


def integrate(
    f: Sampler, bulk: Sequence[arb], tails: Sequence[Sequence[arb]], bits: int, floors: Sequence[arb] = ()
) -> list[Ball]:
    """The integrals, each to `bits` bits of that of its modulus, or of its floor.

    They span the cells between the points of `bulk`, and those of the `tails`, which lead outwards from
    it. The last cell of a tail stands for all beyond, so it has to be negligible.
    """
    run = _Integration(f, bits)
    cells = [run.integrated(a, b, bits) for a, b in pairwise(bulk)]
    sides = [run.sized(points) for points in tails]
    floors = floors or [ZERO] * len(cells[0].values)
    cells += (cell for side in sides for cell in side[:-1])

    def require_decay(tolerances: Sequence[arb]) -> None:
        for *_, before, last in sides:
            for error, earlier, tolerance in zip(last.errors, before.errors, tolerances, strict=True):
                if not error <= tolerance:
                    raise Undecayed(bool(error > 0.9 * earlier))

    sizes = (sum((abs(x.values[i]) + x.errors[i] for x in cells), floor) for i, floor in enumerate(floors))
    require_decay([(size * arb(2) ** -ROUGH_BITS + NEGLIGIBLE).upper() for size in sizes])
    settled: list[_Cell] = []
    while cells:
        tolerances = run.tolerances([*settled, *cells], floors)
        pending: list[_Cell] = []
        # A cell waits while another may yet turn out to hold so much that this one does not count.
        small = [max(row) * arb((1, -bits)) for row in zip(*(cell.errors for cell in cells), strict=True)]
        for cell in cells:
            if all(
                abs(x) + error < most for x, error, most in zip(cell.values, cell.errors, small, strict=True)
            ):
                pending.append(cell)
            else:
                parts = run.refined(cell, tolerances)
                (settled if parts[0] is cell else pending).extend(parts)
        if len(settled) + len(cells := pending) > MAX_CELLS and cells:
            is_wave = any(cell.unseen is Sight.WAVE for cell in cells)
            narrowest = min(cells, key=lambda cell: (cell.b - cell.a).mid())
            raise Stuck("oscillates too fast" if is_wave else "has too many kinks or peaks", narrowest.a)
    require_decay(run.tolerances(settled, floors))
    settled += (side[-1] for side in sides)
    return [
        blurred(sum((x.values[i] for x in settled), ZERO), sum((x.errors[i] for x in settled), ZERO))
        for i in range(len(floors))
    ]
