"""Where the selected root jumps from one arc to another."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from resolvent.evaluation.branches.curve import LENGTH
from resolvent.evaluation.branches.diagram import SAME_ROOT, Arc, Diagram, Event, distinct
from resolvent.reading.axes import Array

# The places at which the choice is looked at: without means, and with them.
GRID = (64, 24)
# Costs that differ by this share of their size are equal, as those of symmetric twins are.
TIE = 1e-10
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(12)
# The index of the selected arc at each place of the sweep, or -1 where none is.
Chooser = Callable[[Array], Array]


def _cost(arc: Arc, s: Array) -> Array:
    costs, inside, family = np.full(len(s), np.inf), arc.covers(s), arc.curve.family
    if inside.any():
        x, p = arc.unknowns(s[inside]), arc.curve.span.value(s[inside])
        costs[inside] = family.values(family.compiled.cost, x, p)[:, 0]
    return np.where(np.isnan(costs), np.inf, costs)


def _cheapest(arcs: Sequence[Arc], s: Array) -> Array:
    costs = np.array([_cost(arc, s) for arc in arcs])
    least, size = costs.min(axis=0), np.abs(np.nan_to_num(costs, posinf=0)).max(axis=0)
    return np.where(np.isfinite(least), (costs <= least + TIE * size + 1e-15).argmax(axis=0), -1)


def matching(arcs: Sequence[Arc], x: Array, s: Array) -> Array:
    """The index of the arc on which each root lies, or -1."""
    y = arcs[0].curve.coordinates(x, arcs[0].curve.span.value(s))
    gaps = np.array(
        [np.where(arc.covers(s), np.linalg.norm(arc.near(s) - y, axis=1), np.inf) for arc in arcs]
    )
    return np.where(gaps.min(axis=0) < 1e-2, np.nan_to_num(gaps, nan=np.inf).argmin(axis=0), -1)


def _iterated(diagram: Diagram, arcs: Sequence[Arc], s: Array) -> Array:
    covering = np.array([arc.covers(s) for arc in arcs])
    chosen, is_open = np.where(covering.any(axis=0), covering.argmax(axis=0), -1), covering.sum(axis=0) > 1
    if is_open.any():
        chosen[is_open] = matching(arcs, diagram.family.selected(diagram.span.value(s[is_open])), s[is_open])
    return chosen


def _changes(chooser: Chooser, s: Array) -> Iterator[tuple[float, float, int, int]]:
    chosen = chooser(s)
    for (a, first), (b, second) in pairwise((a, k) for a, k in zip(s, chosen, strict=True) if k >= 0):
        if first != second:
            yield a, b, first, second


def _excess(first: Arc, second: Arc, s: Array) -> Array:
    """The first cost less the second. Between close roots it cancels, so the gradient is integrated."""
    excess, curve = _cost(first, s) - _cost(second, s), first.curve
    family = replace(curve.family, held=())
    if not family.compiled.is_costly and np.abs(first.near(s) - second.near(s)).max() < 1:
        here, there, p = first.unknowns(s), second.unknowns(s), curve.span.value(s)
        x = there + (1 + _NODES[:, None, None]) / 2 * (here - there)
        slopes = family.values(family.compiled.equations, np.concatenate(x), np.tile(p, len(x)))
        integral = _WEIGHTS @ (slopes[:, : x.shape[2]].reshape(x.shape) * (here - there) / 2).sum(axis=2)
        rounding = 1e-15 * (1 + np.abs(_cost(first, s)))
        excess = np.where(np.abs(integral - excess) < rounding, integral, excess)
    return excess


def _tie(first: Arc, second: Arc, ends: Array) -> tuple[float, float]:
    """Where the first cost overtakes the second, and how far that is in doubt. NaN if it does not."""
    low, high = _excess(first, second, ends)
    size = np.abs(_cost(first, ends)).max() + 1
    distance = min(1, np.abs(first.near(ends) - second.near(ends)).max())
    noise = size * (1e-13 if first.curve.family.compiled.is_costly else 1e-16 * distance)
    if not (low <= 0 <= high and high - low > 100 * noise):
        return np.nan, np.nan
    slope, (a, b) = (high - low) / (ends[1] - ends[0]), ends
    place, shift = a - low / slope, np.inf
    for _ in range(8):
        reach = max(1e-4 * (b - a), min(1e-7, (b - a) / 10))
        around = np.clip(place + reach * np.array([-1, 0, 1]), a, b)
        before, here, after = _excess(first, second, around)
        slope = (after - before) / (around[2] - around[0])
        last, shift = abs(shift), here / slope
        place = np.clip(place - shift, a, b)
        if not 1e-12 < abs(shift) < last / 4:
            break
    return float(place), float(abs(shift) + noise / abs(slope))


def _jumps(diagram: Diagram, arcs: Sequence[Arc], chooser: Chooser, s: Array, depth: int) -> Iterator[Event]:
    by_cost = diagram.family.compiled.subject.cost is not None
    for a, b, first, second in _changes(chooser, s):
        pair, ends, blur = (arcs[first], arcs[second]), np.array([a, b]), 0.0
        is_shared = all(arc.covers(ends).all() for arc in pair)
        # Where both arcs run.
        shared = np.clip([pair[1].nodes[0].y[-1], pair[0].nodes[-1].y[-1]], a, b)
        if is_shared and depth < (1 if by_cost else 9):
            yield from _jumps(diagram, arcs, chooser, np.linspace(a, b, 17), depth + 1)
            continue
        place, cause = np.nan, "crossing"
        if by_cost and shared[1] - shared[0] > 1e-12 and _are_apart(pair, shared.mean()):
            place, blur = _tie(*pair, shared)
            if np.isnan(place):
                # The choice took costs that are nearly equal for equal.
                wide = max(arc.nodes[0].y[-1] for arc in pair), min(arc.nodes[-1].y[-1] for arc in pair)
                place, blur = _tie(*pair, np.clip([2 * a - b - 1e-3, 2 * b - a + 1e-3], *wide))
        if np.isnan(place) and is_shared:
            if by_cost and not np.isfinite(_excess(*pair, ends)).all():
                continue
            place, blur, cause = (a + b) / 2, (b - a) / 2, "tie" if by_cost else cause
        elif np.isnan(place):
            # An arc begins or ends here. If that is a transition, the jump is that transition. And where an
            # optimum leaves what is admissible, no other takes its place.
            end = pair[1].nodes[0] if pair[0].covers(ends).all() else pair[0].nodes[-1]
            if by_cost or end.event == "lost" or any(a <= event.place <= b for event in diagram.events):
                continue
            place = end.y[-1]
        if _are_apart(pair, place):
            yield Event(cause, float(place), tuple(arc.unknowns(np.array([place]))[0] for arc in pair), blur)


def _are_apart(pair: tuple[Arc, Arc], place: float) -> bool:
    at = np.array([place])
    return bool(np.linalg.norm(pair[0].near(at) - pair[1].near(at)) > SAME_ROOT)


@np.errstate(all="ignore")
def with_crossings(diagram: Diagram) -> Diagram:
    """A potential selects its best local optimum. A start alone selects nothing that is physical."""
    subject = diagram.family.compiled.subject
    arcs = [arc for arc in diagram.arcs if arc.stable is not False]
    if len(arcs) < 2 or (subject.cost is None and subject.system.select != "iteration"):
        return diagram
    chooser = partial(_iterated, diagram, arcs) if subject.cost is None else partial(_cheapest, arcs)
    ends = np.array([node.y[-1] for arc in arcs for node in arc.ends])
    # Iteration crawls next to a transition.
    clear = 1e-3 if subject.cost is None else 1e-7
    grid = np.concatenate(
        [np.linspace(0, LENGTH, GRID[diagram.family.compiled.is_costly]), ends - clear, ends + clear]
    )
    grid = np.unique(grid[np.abs(grid[:, None] - ends).min(axis=1) > clear / 2])
    jumps = [*_jumps(diagram, arcs, chooser, grid[(grid > 0) & (grid < LENGTH)], 0)]
    return replace(
        diagram,
        events=distinct([*diagram.events, *(x for x in jumps if x.cause == "crossing")]),
        loose_ends=[*diagram.loose_ends, *[x for x in jumps if x.cause == "tie"][:1]],
    )
