"""From a counterexample to one with smaller sizes and simpler numbers."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import sympy as sp
from flint import ctx

from resolvent.derive.language import work
from resolvent.derive.language.errors import (
    ResolventError,
)
from resolvent.derive.proofs.matrix_draws import admits_value, shape_at
from resolvent.derive.proofs.matrix_trials import Counterexample, MatrixTrials
from resolvent.derive.proofs.matrix_values import BITS, Instance
from resolvent.derive.proofs.matrix_witnesses import (
    corner,
    rescaled,
    simpler_values,
    with_matrix,
)

MAX_SHRINKS = 300
MAX_SHRUNK_SIZE = 24
# The work after which a witness is simple enough.
SHRINKING_WORK = 1.5
_SIMPLE = [sp.S(1), sp.S(2), sp.S(-1), sp.S(0), sp.I, sp.S.Half, sp.S(3)]


def _corner(trials: MatrixTrials, instance: Instance, name: str, size: int, last: bool) -> Instance:
    sizes = {**instance.sizes, name: size}
    corners = {x.name: corner(x, instance.matrices[x.name], shape_at(x, sizes), last) for x in trials.leaves}
    return Instance(sizes, instance.scalars, corners)


def _failure(trials: MatrixTrials, instance: Instance) -> Counterexample | None:
    with suppress(ResolventError), ctx.workprec(BITS):
        return trials.compare(instance)
    return None


def _bisected(trials: MatrixTrials, best: Counterexample, deadline: float) -> Counterexample:
    for name, unit in trials.units.items():
        low = 0
        while (high := best.sizes[name] // unit) > max(low + 1, 4) and work.done() < deadline:
            middle = (low + high) // 2
            if smaller := _failure(trials, _corner(trials, best, name, middle * unit, False)):
                best = smaller
            else:
                low = middle
    return best


def _simpler(trials: MatrixTrials, best: Counterexample) -> Iterator[Instance]:
    for name, size in best.sizes.items():
        unit = trials.units[name]
        for smaller in dict.fromkeys(k for k in (size - unit, unit, 2 * unit) if 0 < k < size):
            yield from (_corner(trials, best, name, smaller, end) for end in (False, True))
    yield from rescaled(best, trials.leaves)
    for symbol in trials.choices:
        now, is_free = best.scalars[symbol.name], not any(symbol.name in point for point in trials.points)
        for value in _SIMPLE[: _SIMPLE.index(now)] if now in _SIMPLE else _SIMPLE:
            moved = {**best.scalars, symbol.name: value}
            if admits_value(symbol, value) and (is_free or trials.allows(moved)):
                yield replace(best, scalars=moved)
    for leaf in trials.leaves:
        yield from (with_matrix(best, leaf, x) for x in simpler_values(leaf, best.matrices[leaf.name]))


def simplest(trials: MatrixTrials, best: Counterexample) -> Counterexample:
    """A counterexample with smaller sizes and simpler numbers, found by one change at a time."""
    deadline = work.done() + SHRINKING_WORK
    best = _bisected(trials, best, deadline)
    candidates = _simpler(trials, best)
    for _ in range(MAX_SHRINKS if max(best.sizes.values(), default=1) <= MAX_SHRUNK_SIZE else 0):
        if (candidate := next(candidates, None)) is None or work.done() > deadline:
            break
        if smaller := _failure(trials, candidate):
            best, candidates = smaller, _simpler(trials, smaller)
    return best
