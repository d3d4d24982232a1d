"""A dense scan of a closed form in float64. It only suggests points, at which balls then decide."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import sympy as sp
from numpy.typing import NDArray

from resolvent.derive.backends.numpy.linking import linked
from resolvent.derive.backends.numpy.loading import load_module
from resolvent.derive.backends.numpy.printer import Printer
from resolvent.derive.language import records, work
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.functions import unfold
from resolvent.derive.language.model import Parameter, Point
from resolvent.derive.proofs.special_points import Candidates, decimal

# Points along one parameter, without and with a sine in the formula.
POINTS, WAVE_POINTS = 20_000, 400_000
HINTS = 3


class Scan(NamedTuple):
    hints: list[Point]
    # Whether waves bring the gap so near 0, far out, that a longer scan might find it closed.
    is_tight: bool = False


def _grids(parameter: Parameter, count: int) -> Iterator[NDArray[np.floating]]:
    if parameter.domain.kind == "integer":
        yield np.arange(-count, count, dtype=float)
        return
    wide = np.geomspace(1e-6, 1e6, POINTS // 2)
    yield np.concatenate([-wide, np.linspace(-20, 20, POINTS), wide])
    if count > POINTS:
        yield np.arange(-count, count) * 0.01237


def _slack(sides: sp.Tuple, x: sp.Symbol, grid: NDArray[np.floating]) -> NDArray[np.float64]:
    source = Printer().function("sides", [x], list(sides))
    with np.errstate(all="ignore"):
        lhs, rhs = load_module(linked([source]), "scan").sides(grid)
        work.spend(2e-8 * len(grid) * sp.count_ops(sides))
        # The floor keeps rounding at a common zero from passing for a gap.
        return np.asarray(np.broadcast_to(np.real((rhs - lhs) / (abs(lhs) + abs(rhs) + 1e-3)), grid.shape))


def scan(candidates: Candidates, parameter: Parameter, base: Point, is_equality: bool) -> Scan:
    x, domain = parameter.symbol, parameter.domain
    others = {p.symbol: base[p.name] for p in candidates.parameters if p is not parameter}
    if not candidates.is_explicit(candidates.compared) or not candidates.compared.has(x) or domain.is_complex:
        return Scan([])
    has_waves = any(node.has(x) for node in candidates.compared.atoms(*records.PERIODIC))
    hints: list[Point] = []
    is_tight = False
    for grid in _grids(parameter, WAVE_POINTS if has_waves else POINTS):
        try:
            low, high = (float(end.xreplace(others)) for end in (domain.low, domain.high))
            grid = grid[(low <= grid) & (grid <= high)]
            slack = _slack(unfold(candidates.compared).xreplace(others), x, grid)
        except (InputError, TypeError, ValueError, ArithmeticError):
            return Scan([])  # NumPy lacks a function or a range that the formula needs.
        slack = np.nan_to_num(-abs(slack) if is_equality else slack, nan=1)
        failing = grid[slack < -1e-9]
        for value in [*failing[np.argsort(abs(failing))[:1]], *grid[np.argsort(slack)[:HINTS]]]:
            hints.append({**base, parameter.name: decimal(value, 9)})
        near = slack[abs(grid) < 20].min(initial=1)
        is_tight |= bool(has_waves and 1e-13 < slack.min(initial=1) < min(1e-2, near / 10))
    return Scan(hints, is_tight)
