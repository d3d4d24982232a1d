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


def _tie(first: Arc, second: Arc, ends: Array) -> float:
    """Where two costs are equal, by secants through ever closer pairs of places."""
    for width in (1e-4, 1e-6, 0):
        low, high = _cost(first, ends) - _cost(second, ends)
        place = float(ends[0] - low * (ends[1] - ends[0]) / (high - low))
        ends = place + np.array([-width, width])
        if not (first.covers(ends) & second.covers(ends)).all():
            break
    return place


def _jumps(diagram: Diagram, arcs: Sequence[Arc], chooser: Chooser, s: Array, depth: int) -> Iterator[Event]:
    by_cost = diagram.family.compiled.subject.cost is not None
    for a, b, first, second in _changes(chooser, s):
        pair, ends = (arcs[first], arcs[second]), np.array([a, b])

        if not all(arc.covers(ends).all() for arc in pair):
            # An arc begins or ends here. If that is a transition, the jump is that transition.
            if any(a <= event.place <= b for event in diagram.events):
                continue
            place = pair[1].nodes[0].y[-1] if pair[0].covers(ends).all() else pair[0].nodes[-1].y[-1]
        elif depth < (1 if by_cost else 9):
            yield from _jumps(diagram, arcs, chooser, np.linspace(a, b, 17), depth + 1)
            continue
        elif by_cost:
            place = _tie(*pair, ends)
        else:
            place = (a + b) / 2
        at = np.array([place])
        if np.isfinite(place) and np.linalg.norm(pair[0].near(at) - pair[1].near(at)) > SAME_ROOT:
            yield Event("crossing", float(place), tuple(arc.unknowns(at)[0] for arc in pair))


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
    jumps = _jumps(diagram, arcs, chooser, grid[(grid > 0) & (grid < LENGTH)], 0)
    return replace(diagram, events=distinct([*diagram.events, *jumps]))
