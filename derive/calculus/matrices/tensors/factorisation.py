"""A sum of networks as one Kronecker product, or as a Kronecker sum, where it is one."""

from collections.abc import Iterator, Sequence
from itertools import product

import sympy as sp

from resolvent.derive.calculus.matrices.tensors.networks import Index, Network, extent, quotient
from resolvent.derive.calculus.matrices.tensors.rebuilding import rebuilt
from resolvent.derive.language import matrices as m

# The coefficient of kron(P, Q), for each P and Q.
Table = dict[tuple[m.Matrix, m.Matrix], sp.Expr]


def _opened(network: Network, side: str, size: sp.Expr) -> Network:
    """With an index split, if that makes the first indices of that side come to this size."""
    indices = getattr(network, side)
    for place, index in enumerate(indices):
        part = quotient(size, extent(indices[:place]))
        if part and part != 1 and (rest := quotient(index.size, part)) and rest != 1:
            return network.renamed({index: (Index(part), Index(rest))})
    return network


def _table(networks: Sequence[Network], shape: m.Shape) -> Table | None:
    """The terms as Kronecker products whose first factors have this shape."""
    table: Table = {}
    for network in networks:
        network = _opened(_opened(network, "rows", shape[0]), "columns", shape[1])
        places = [
            next((k for k in range(len(side) + 1) if extent(side[:k]) == size), -1)
            for side, size in zip((network.rows, network.columns), shape, strict=True)
        ]
        if -1 in places or not (halves := network.cut(*places)):
            return None
        (a, left), (b, right) = (m.unscaled(rebuilt(half)) for half in halves)
        table[left, right] = table.get((left, right), sp.S.Zero) + a * b
    return {pair: c for pair, c in table.items() if c != 0}


def _tables(networks: Sequence[Network], square: bool) -> Iterator[Table]:
    shapes = (
        (extent(network.rows[:s]), extent(network.columns[:t]))
        for network in networks
        for s, t in product(range(len(network.rows) + 1), range(len(network.columns) + 1))
        if 0 < s + t < len(network.rows + network.columns)
        # A column times a row is left as the product that it is.
        and (len(network.rows) > 1 or len(network.columns) > 1)
    )
    for shape in dict.fromkeys(shapes):
        if (shape[0] == shape[1] or not square) and (table := _table(networks, shape)):
            yield table


def kronecker_factors(networks: Sequence[Network], square: bool) -> tuple[m.Matrix, m.Matrix] | None:
    """P and Q for which the sum is kron(P, Q). That is so where the table of coefficients has rank one."""
    for table in _tables(networks, square):
        lefts, rights = (list(dict.fromkeys(side)) for side in zip(*table, strict=True))
        if len(table) < len(lefts) * len(rights):
            continue
        for (p, q), pivot in table.items():
            ratios = {y: sp.S.One if y == q else sp.cancel(table[p, y] / pivot) for y in rights}
            if all(sp.denom(ratio).is_zero is False for ratio in ratios.values()) and all(
                y == q or sp.cancel(c - table[x, q] * ratios[y]) == 0 for (x, y), c in table.items()
            ):
                return m.total([x * table[x, q] for x in lefts]), m.total([y * ratios[y] for y in rights])
    return None


def kronecker_summands(networks: Sequence[Network]) -> tuple[m.Matrix, m.Matrix] | None:
    """P and Q for which the sum is kron(P, I) + kron(I, Q)."""
    for table in _tables(networks, square=True):
        left = [p * c for (p, q), c in table.items() if isinstance(q, m.Identity)]
        right = [(p, q * c) for (p, q), c in table.items() if not isinstance(q, m.Identity)]
        if left and right and all(isinstance(p, m.Identity) for p, _ in right):
            return m.total(left), m.total([q for _, q in right])
    return None
