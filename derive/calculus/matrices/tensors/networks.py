"""One term of a matrix expression as a network of indices, which is what an einsum describes.

Entry (rows, columns) of a network is its coefficient times the product of its edges, summed over every
index that is not among those rows and columns. Any number of edges may meet at an index.

    A @ B             A[i, j] B[j, k]     rows (i,)    columns (k,)
    kron(A, B)        A[i, j] B[k, l]     rows (i, k)  columns (j, l)
    vec(A)            A[i, j]             rows (j, i)  columns ()
    hadamard(A, B)    A[i, j] B[i, j]     rows (i,)    columns (j,)
    diag(v)           v[i]                rows (i,)    columns (i,)
    I                 no edge             rows (i,)    columns (i,)

A group of indices counts like the digits of a number, the last fastest. A side of size 1 has no index.
`contraction.networks` reads an expression into networks, and `rebuilding.rebuilt` writes one back.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import sympy as sp

from resolvent.derive.language import matrices as m


@dataclass(frozen=True, eq=False)
class Index:
    """It is equal only to itself."""

    size: sp.Expr


Group = tuple[Index, ...]


def group(size: sp.Expr) -> Group:
    return () if size == 1 else (Index(size),)


def extent(indices: Iterable[Index]) -> sp.Expr:
    size = sp.Mul(*(index.size for index in indices))
    return sp.expand(size) if size.has(sp.Add) else size


@lru_cache(maxsize=1024)
def quotient(size: sp.Expr, part: sp.Expr) -> sp.Expr | None:
    """size/part, if that is a whole number at all sizes."""
    ratio = sp.expand(sp.cancel(size / part)) if sp.Tuple(size, part).has(sp.Add) else size / part
    is_whole = m.dimension(ratio) and all(c.is_Integer for c in ratio.as_coefficients_dict().values())
    return ratio if is_whole else None


def _renamed(indices: Group, names: Mapping[Index, Group]) -> Group:
    return tuple(new for index in indices for new in names.get(index, (index,)))


class Edge(NamedTuple):
    """Entry (rows, columns) of a matrix that the network does not look into."""

    matrix: m.Matrix
    rows: Group
    columns: Group

    @property
    def indices(self) -> Group:
        return self.rows + self.columns


@dataclass(frozen=True)
class Network:
    """`summed` lists at least the inner indices that no edge meets. Each gives its size as a factor."""

    coefficient: sp.Expr
    edges: tuple[Edge, ...]
    rows: Group
    columns: Group
    summed: Group = ()

    @property
    def indices(self) -> Group:
        inner = (index for edge in self.edges for index in edge.indices)
        return tuple(dict.fromkeys((*self.rows, *self.columns, *inner, *self.summed)))

    def renamed(self, names: Mapping[Index, Group]) -> "Network":
        edges = (Edge(e.matrix, _renamed(e.rows, names), _renamed(e.columns, names)) for e in self.edges)
        sides = (_renamed(side, names) for side in (self.rows, self.columns, self.summed))
        return Network(self.coefficient, tuple(edges), *sides)

    def fresh(self) -> "Network":
        """A copy that shares no index with any other network."""
        return self.renamed({index: (Index(index.size),) for index in self.indices})

    def facing(self, rows: Group, columns: Group) -> "Network":
        """With these as its sides, and the other indices summed over."""
        return replace(self, rows=rows, columns=columns, summed=self.indices)

    def scaled(self, scalar: sp.Expr) -> "Network":
        return replace(self, coefficient=scalar * self.coefficient)

    def identified(self, first: Group, second: Group) -> "Network":
        """Times the Kronecker delta of two groups of one extent.

        An index is split where the other group is finer. Where neither is, as in (n, d) and (d, n), an
        identity matrix stands between them as an edge.
        """
        network = replace(self, summed=self.summed + first + second)
        while first:
            a, b = first[0], second[0]
            names: dict[Index, Group]
            if a.size == b.size:
                names, first, second = {b: (a,)}, first[1:], second[1:]
            elif rest := quotient(a.size, b.size):
                names = {a: (Index(b.size), Index(rest))}
            elif rest := quotient(b.size, a.size):
                names = {b: (Index(a.size), Index(rest))}
            else:
                ends = ((s + 1, t + 1) for s in range(len(first)) for t in range(len(second)))
                s, t = next((s, t) for s, t in ends if extent(first[:s]) == extent(second[:t]))
                between = Edge(m.Identity(extent(first[:s])), first[:s], second[:t])
                network = replace(network, edges=(*network.edges, between))
                names, first, second = {}, first[s:], second[t:]
            network, first, second = network.renamed(names), _renamed(first, names), _renamed(second, names)
        return network

    def reached(self, start: Iterable[Index]) -> set[Index]:
        """The indices that edges connect to these."""
        found = set(start)
        while new := {i for e in self.edges if found.intersection(e.indices) for i in e.indices} - found:
            found |= new
        return found

    def cut(self, s: int, t: int) -> tuple["Network", "Network"] | None:
        """Its Kronecker factors, the first of which has s row indices and t column indices, if it has any."""
        far = self.reached(self.rows[s:] + self.columns[t:])
        if far.intersection(self.rows[:s] + self.columns[:t]):
            return None
        left = tuple(edge for edge in self.edges if far.isdisjoint(edge.indices))
        right = tuple(edge for edge in self.edges if not far.isdisjoint(edge.indices))
        near = tuple(index for index in self.summed if index not in far)
        return (
            Network(self.coefficient, left, self.rows[:s], self.columns[:t], near),
            Network(sp.S.One, right, self.rows[s:], self.columns[t:]),
        )


def single(matrix: m.Matrix) -> Network:
    rows, columns = map(group, matrix.shape)
    return Network(sp.S.One, (Edge(matrix, rows, columns),), rows, columns)


def identity(size: sp.Expr) -> Network:
    indices = group(size)
    return Network(sp.S.One, (), indices, indices)


def ones(shape: m.Shape) -> Network:
    return Network(sp.S.One, (), group(shape[0]), group(shape[1]))


def transposed(a: Network) -> Network:
    return a.facing(a.columns, a.rows)


def kronecker(a: Network, b: Network) -> Network:
    """Also the product of two scalars, or of a scalar and a matrix."""
    b = b.fresh()
    sides = a.rows + b.rows, a.columns + b.columns, a.summed + b.summed
    return Network(a.coefficient * b.coefficient, a.edges + b.edges, *sides)


def multiplied(a: Network, b: Network) -> Network:
    both = kronecker(a, b)
    rows, columns = both.rows[len(a.rows) :], both.columns[len(a.columns) :]
    return both.facing(a.rows, columns).identified(a.columns, rows)


def hadamard(a: Network, b: Network) -> Network:
    both = kronecker(a, b)
    rows, columns = both.rows[len(a.rows) :], both.columns[len(a.columns) :]
    # One identification, since that of the rows may split an index of the columns.
    return both.facing(a.rows, a.columns).identified(a.rows + a.columns, rows + columns)


def vectorised(a: Network) -> Network:
    return a.facing(a.columns + a.rows, ())


def as_diagonal(a: Network) -> Network:
    return a.facing(a.rows, a.rows)


def diagonal_of(a: Network) -> Network:
    return a.facing(a.rows, ()).identified(a.rows, a.columns)


def trace(a: Network) -> Network:
    return diagonal_of(a).facing((), ())
