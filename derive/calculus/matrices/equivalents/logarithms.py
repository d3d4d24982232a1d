"""The limit of a log-determinant: Σ size·log det(L₀ - η(G)) + ½·Σ size·tr(G·η(G)), over the blocks.

In a network every pivot is positive, so no branch is to be chosen, and the constant is 0.
"""

import sympy as sp

from resolvent.derive.calculus.matrices.equivalents.fixed_point import Proportion
from resolvent.derive.calculus.matrices.equivalents.roots import Root
from resolvent.derive.calculus.matrices.equivalents.scalars import ONE, Ratio, total
from resolvent.derive.calculus.matrices.sums import IrreducibleError
from resolvent.derive.language import traces


def logarithms(root: Root, proportion: Proportion) -> tuple[Ratio, list[tuple[sp.Expr, Ratio]]]:
    """What is rational in the unknowns and the traces, and the weight and the argument of each logarithm."""
    if not root.is_network:
        raise IrreducibleError("the matrix is not a sum of semidefinite terms, each with its own factors")
    algebra, values = root.raw.map.algebra, root.raw.values
    shares, of = [proportion(size) for size in root.graph.sizes], algebra.scalars.of
    rest = total(
        of(shares[i] / 2) * c * values[reads] * values[j, i] for (i, j), c, reads in root.raw.map.pairings
    )
    weighted = []
    for block, scale, element in root.raw.pivots:
        if len(element) == 1:
            ((word, c),) = element.items()
            scale, element = scale * c, {word: ONE}
        if (form := algebra.form(element)) != 1:
            if not traces.is_symmetric(form):
                raise IrreducibleError("a factor of its determinant is not symmetric")
            rest += of(shares[block]) * algebra.trace(algebra.of(traces.Applied(traces.LOGARITHM, form)))
        scale = scale.substituted(root.change)
        is_plain = algebra.scalars.side(scale.bottom) > 0
        parts = [(1, Ratio(scale.top)), (-1, Ratio(scale.bottom))] if is_plain else [(1, scale)]
        weighted += [(sign * shares[block], part) for sign, part in parts if part != ONE]
    return rest.substituted(root.change), weighted
