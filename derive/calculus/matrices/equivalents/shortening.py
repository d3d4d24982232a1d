"""The shortest of the formulas that are equal where some relations hold.

A relation that is linear in a variable trades that variable for its others, as a pivot does in the simplex
method. The search keeps a few of the shortest results, and trades again. Nothing is ever divided by what
might vanish, so no formula gains a pole.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from resolvent.derive.calculus.matrices.equivalents.compact import Compact
from resolvent.derive.calculus.matrices.equivalents.scalars import (
    Polynomial,
    Ratio,
    Scalars,
    variables,
)
from resolvent.derive.calculus.matrices.sums import IrreducibleError

WIDTH, DEPTH = 3, 8
# The search ends after this many rounds without a gain, or when it has handled this many terms.
PATIENCE, BUDGET = 2, 20_000


class _Chart(NamedTuple):
    value: Ratio
    relations: tuple[Polynomial, ...]
    # The trade that the relations have yet to undergo, and the one that it came from.
    change: dict[int, Ratio]
    source: int = -1


def _after(
    relations: Sequence[Polynomial], change: dict[int, Ratio], source: int, scalars: Scalars
) -> tuple[Polynomial, ...]:
    moved = (
        Ratio(relation).substituted(change).top if k != source else relation
        for k, relation in enumerate(relations)
    )
    return tuple(new if new == old else scalars.core(new) for new, old in zip(moved, relations, strict=True))


def free_chart(
    equations: Sequence[Polynomial], others: Sequence[Polynomial], scalars: Scalars, traces: Collection[int]
) -> tuple[dict[int, Ratio], tuple[Polynomial, ...]]:
    """Each equation solved for a trace, or else a scalar of the model, and all the relations after that.

    No relation then ties the variables that are left, so whatever can cancel does.
    """
    chart: dict[int, Ratio] = {}
    relations = (*equations, *others)

    def cost(option: tuple[int, Ratio]) -> tuple[bool, int, int]:
        return option[0] not in traces, sum(option[0] in variables(r) for r in relations), option[1].size

    for k in range(len(equations)):
        free = (v for v in variables(relations[k]) if v in traces or scalars.variables[v].is_given)
        if options := [(v, x) for v in free if (x := scalars.safe_solution(relations[k], v))]:
            change = dict([min(options, key=cost)])
            chart, relations = chart | change, _after(relations, change, k, scalars)
    return chart, relations


def _trades(chart: _Chart, scalars: Scalars) -> Iterator[_Chart]:
    with suppress(IrreducibleError):
        relations = _after(chart.relations, chart.change, chart.source, scalars)
        present = set(chart.value.variables)
        for k, relation in enumerate(relations):
            for variable in sorted(present.intersection(variables(relation))):
                if (found := scalars.safe_solution(relation, variable)) is not None:
                    with suppress(IrreducibleError):
                        yield _Chart(
                            chart.value.substituted({variable: found}), relations, {variable: found}, k
                        )


def shortened(
    value: Ratio,
    relations: Sequence[Polynomial],
    scalars: Scalars,
    compact: Compact,
    price: Callable[[Ratio], int],
) -> Ratio:
    """`price` is the length of the definitions that a formula needs."""
    best, least = value, compact.length(value) + price(value)
    beam, seen, budget, idle = [_Chart(value, tuple(relations), {})], {value}, BUDGET, 0
    for _ in range(DEPTH):
        found = []
        for chart in (trade for start in beam for trade in _trades(start, scalars)):
            if budget > 0 and chart.value not in seen:
                seen.add(chart.value)
                budget -= len(chart.value.top) + len(chart.value.bottom) + 20
                found.append((compact.length(chart.value, is_quick=True) + price(chart.value), chart))
        found.sort(key=lambda pair: pair[0])
        ranked = [(compact.length(c.value) + price(c.value), c) for _, c in found[: 2 * WIDTH]]
        ranked.sort(key=lambda pair: pair[0])
        beam, idle = [chart for _, chart in ranked[:WIDTH]], idle + 1
        if ranked and ranked[0][0] < least:
            best, least, idle = beam[0].value, ranked[0][0], 0
        if idle > PATIENCE or budget <= 0 or not best:
            break
    return best
