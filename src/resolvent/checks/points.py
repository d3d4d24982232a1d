"""A sample of a Kernel's domain at which no sum and no recursion is enormous."""

from itertools import cycle

import sympy as sp

from resolvent.checks.stated import is_moderate
from resolvent.derive.kernel.stages import Kernel, Recursion, formulas, needs, reached_stages
from resolvent.derive.language.calls import Solved
from resolvent.derive.language.model import Point
from resolvent.derive.language.points import admits, sample_points
from resolvent.derive.language.sums import Lattice


def _counting(kernel: Kernel) -> set[str]:
    """The names that set how many terms or steps there are."""
    whole = sp.Tuple(*formulas(kernel))
    steps = (stage.steps for stage in kernel.stages if isinstance(stage, Recursion))
    symbols = sp.Tuple(*steps, *whole.atoms(Lattice)).free_symbols
    symbols |= {x for node in whole.atoms(Solved) for x in node.free_symbols if x.is_integer}
    return {x.name for x in symbols.union(*map(needs, reached_stages(kernel.stages, symbols)))}


def kernel_points(
    kernel: Kernel, count: int, seed: int, pinned: Point | None = None, decades: int = 12
) -> list[Point]:
    """As `sample_points`, but the parameters that count are moderate wherever the domain lets them be."""
    points = sample_points(kernel.parameters, count, seed, pinned, decades)
    names = _counting(kernel).difference(pinned or ())
    counts = [{name: x for name, x in point.items() if name in names} for point in points]
    if not (small := [own for own in counts if is_moderate(own)]):
        return points
    pairs = zip(points, counts, cycle(small), strict=False)
    moved = (point if is_moderate(own) else {**point, **other} for point, own, other in pairs)
    return [point for point in moved if admits(kernel.parameters, point)] if names else points
