"""What could hide between the nodes of a rule, told from the arguments of the integrand's functions.

A step, a peak or a kink lies where such an argument comes near 0. The nodes see it if the argument changes
little between them there.
"""

from collections.abc import Iterator
from enum import Enum, auto
from itertools import pairwise
from typing import NamedTuple

import sympy as sp

from resolvent.derive.backends.balls.columns import Column
from resolvent.derive.backends.balls.integrands import KINKS
from resolvent.derive.language import records
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.shared import Shared

_TINY = 1e-300


class Sight(Enum):
    """What happens where a formula passes 0, or for a wave, as it moves at all."""

    KINK = auto()
    POLE = auto()
    STEP = auto()
    WAVE = auto()


class Watch(NamedTuple):
    sight: Sight
    formula: sp.Expr


def _own(node: sp.Basic) -> Iterator[Watch]:
    if isinstance(node, KINKS):
        yield from (Watch(Sight.KINK, switch) for switch in records.switches(node))
    elif node.is_Pow:
        yield Watch(Sight.STEP, node.exp)
        if not (node.exp.is_Integer and node.exp > 0):
            yield Watch(Sight.POLE, node.base)
    elif not (node.is_Add or node.is_Mul or isinstance(node, sp.Piecewise)) and isinstance(node, sp.Expr):
        sight = Sight.WAVE if isinstance(node, records.PERIODIC) else Sight.STEP
        yield from (Watch(sight, x) for x in node.args if isinstance(x, sp.Expr))
        if isinstance(node, records.ANGLES):
            yield Watch(Sight.KINK, node.args[0] if len(node.args) > 1 else sp.im(node.args[0]))
        if record := records.BY_CLASS.get(type(node)):
            ends = (node.args[0] - point for point in record.branch_points)
            yield from (Watch(Sight.POLE, edge) for edge in (*record.poles(*node.args), *ends))


def moving_nodes(f: sp.Basic, variables: set[sp.Symbol]) -> Iterator[sp.Basic]:
    """The distinct parts of f that hold the variables, each after its own parts. Means are not entered."""
    moves: dict[sp.Basic, bool] = dict.fromkeys(variables, True)

    def visit(node: sp.Basic) -> Iterator[sp.Basic]:
        if node in moves:
            return
        if isinstance(node, Expectation):
            moves[node] = not variables.isdisjoint(node.free_symbols)
        else:
            is_entered = isinstance(node, Shared) and not variables.isdisjoint(node.free_symbols)
            parts = (node.value,) if is_entered else node.args
            for part in parts:
                yield from visit(part)
            moves[node] = any(moves[part] for part in parts)
        if moves[node]:
            yield node

    return visit(f)


def watches(f: sp.Basic, variables: set[sp.Symbol]) -> list[Watch]:
    """Those of f itself. Means inside it are not entered."""
    nodes = (node for node in moving_nodes(f, variables) if not isinstance(node, Expectation | Shared))
    found = dict.fromkeys(watch for node in nodes for watch in _own(node))
    # A power of the variable itself has no scale, so it cannot hide.
    bare = {Watch(Sight.POLE, x) for x in variables} | {Watch(Sight.POLE, abs(x)) for x in variables}
    return [x for x in found if x not in bare and not variables.isdisjoint(x.formula.free_symbols)]


def sign_change(column: Column) -> tuple[int, int] | None:
    """Two neighbours between which a switch changes its sign, or ceases to have a known one."""
    signs = [(i, (x.real > 0) - (x.real < 0)) for i, x in enumerate(column) if not x.is_zero()]
    return next(((i, j) for (i, before), (j, after) in pairwise(signs) if before != after), None)


def is_unseen(sight: Sight, column: Column) -> bool:
    """Whether these values of a watched formula, at increasing nodes, leave room for something between."""
    floor = 2.0 if sight in (Sight.STEP, Sight.WAVE) else _TINY
    values: list[float] | list[complex]
    try:
        values = reals = list(map(float, column))
        low, high = min(reals), max(reals)
        if high - low <= (floor if sight is Sight.WAVE else max(floor, low, -high)):
            return False
    except TypeError:
        values = list(map(complex, column))
    if sight is Sight.WAVE:
        return any(abs(b - a) > 3 for a, b in pairwise(values))
    sizes, last = list(map(abs, values)), len(values) - 1
    for i, size in enumerate(sizes):
        if size <= sizes[i - (i > 0)] and size <= sizes[i + (i < last)]:
            jump = max(abs(x - values[i]) for x in values[max(i - 2, 0) : i + 3])
            is_cut = sight is Sight.KINK and i in (0, last) and size < 1e-9 * jump
            if jump > max(floor, size) and not is_cut and (size > _TINY or sight is Sight.STEP):
                return True
    return False
