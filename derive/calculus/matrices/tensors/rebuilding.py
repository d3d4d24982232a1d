"""A network written back as an expression, in a form that does not depend on how it was first written.

Edges in series become a product, and edges in parallel a Hadamard product. Among the steps of one kind, the
shortest result goes first, so the names of the indices play no part. The sides are then read off.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, reduce
from itertools import combinations, pairwise, permutations, product
from typing import NamedTuple

import sympy as sp

from resolvent.derive.calculus.matrices.chains import chain, turned
from resolvent.derive.calculus.matrices.tensors.diagonals import (
    entrywise_product,
    on_diagonal,
    ones_column,
    spelling,
)
from resolvent.derive.calculus.matrices.tensors.networks import Edge, Group, Index, Network, extent
from resolvent.derive.language import matrices as m
from resolvent.derive.language import work
from resolvent.derive.language.errors import BeyondMethod
from resolvent.derive.language.tensors import AsDiagonal, DiagonalOf, Hadamard, Kronecker, Vectorised

STEP_WORK = 1e-4


class _Step(NamedTuple):
    """The edges at these places give way to a new one, which sums over the indices that are `gone`."""

    places: Sequence[int]
    new: Edge
    gone: Group = ()


@lru_cache(maxsize=8192)
def _transpose(matrix: m.Matrix) -> m.Matrix:
    result = turned(matrix)
    if result.has(Hadamard):
        result = result.replace(Hadamard, lambda *sides: entrywise_product(sides))
    return result


def _turned(edge: Edge) -> Edge:
    return Edge(_transpose(edge.matrix), edge.columns, edge.rows)


def _ways(edge: Edge) -> tuple[Edge, Edge]:
    return edge, _turned(edge)


def _weight(columns: Sequence[m.Matrix], size: sp.Expr) -> m.Matrix:
    """The diagonal matrix of the entrywise product of the columns."""
    return chain([m.Identity(size), *sorted(map(on_diagonal, columns), key=spelling)])


def _column(columns: Sequence[m.Matrix], size: sp.Expr) -> m.Matrix:
    """Their entrywise product. Diagonal matrices stay in front as factors."""
    plain = [column for column in columns if isinstance(on_diagonal(column), AsDiagonal)]
    others = sorted((column for column in columns if column not in plain), key=spelling)
    last = entrywise_product(plain) if plain else others.pop() if others else ones_column(size)
    return chain([_weight(others, size), last])


class _Meeting(NamedTuple):
    """What meets at one index: columns, and edges whose rows it is. Both are by their places."""

    columns: dict[int, m.Matrix]
    edges: list[tuple[int, Edge]]
    # How often it stands in a group of several indices.
    grouped: int


def _meeting(network: Network, index: Index) -> _Meeting:
    columns, edges, grouped = {}, [], 0
    for place, edge in enumerate(network.edges):
        for way in _ways(edge) if index in edge.indices else ():
            if way.rows != (index,):
                grouped += way.rows.count(index)
            elif way.columns:
                edges.append((place, way))
            else:
                columns[place] = way.matrix
    return _Meeting(columns, edges, grouped)


def _loops(network: Network) -> Iterator[_Step]:
    for place, edge in enumerate(network.edges):
        if edge.rows and edge.rows == edge.columns:
            matrix = min(edge.matrix, _transpose(edge.matrix), key=spelling)
            yield _Step([place], Edge(DiagonalOf(matrix), edge.rows, ()))


def _sum_of_entries(columns: list[m.Matrix], size: sp.Expr) -> m.Matrix:
    """Of their entrywise product, as a 1 × 1 matrix or as a matrix whose trace it is."""
    columns = sorted(columns, key=lambda column: (isinstance(column, DiagonalOf), spelling(column)))
    plain = sum(not isinstance(column, DiagonalOf) for column in columns)
    if plain < 2 and columns and isinstance(last := columns[-1], DiagonalOf):
        last = next((c for c in columns[plain:] if isinstance(on_diagonal(c), AsDiagonal)), last)
        columns.remove(last)
        return chain([_weight(columns, size), last.matrix])
    if not columns:
        return m.Identity(size)
    row = columns.pop(0) if plain > 1 else ones_column(size)
    return chain([_transpose(row), _column(columns, size)])


def _series(network: Network) -> Iterator[_Step]:
    for index in network.indices:
        if index in network.rows + network.columns:
            continue
        columns, edges, grouped = _meeting(network, index)
        places, weights = [*columns, *(place for place, _ in edges)], list(columns.values())
        if grouped or len(edges) > 2:
            continue
        if not edges:
            yield _Step(places, Edge(_sum_of_entries(weights, index.size), (), ()), (index,))
        elif len(edges) == 1:
            before = _turned(edges[0][1])
            matrix = chain([before.matrix, _column(weights, index.size)])
            yield _Step(places, Edge(matrix, before.rows, ()), (index,))
        else:
            for (_, a), (_, b) in permutations(edges):
                matrix = chain([_transpose(a.matrix), _weight(weights, index.size), b.matrix])
                yield _Step(places, Edge(matrix, a.columns, b.columns), (index,))


def _parallel(network: Network) -> Iterator[_Step]:
    for (i, first), (j, second) in combinations(enumerate(network.edges), 2):
        if set(first.indices) == set(second.indices) and len(first.indices) > 1:
            for a, b in product(_ways(first), _ways(second)):
                if a[1:] == b[1:]:
                    yield _Step([i, j], a._replace(matrix=entrywise_product([a.matrix, b.matrix])))


def _holds(indices: Group, part: Group) -> bool:
    return any(indices[start : start + len(part)] == part for start in range(len(indices)))


def _vectorised(network: Network) -> Iterator[_Step]:
    """An edge whose two sides lie together in one side of another is a vec."""
    for (place, edge), (_, other) in permutations(enumerate(network.edges), 2):
        for way in _ways(edge) if edge.rows and edge.columns else ():
            if any(_holds(side, way.columns + way.rows) for side in other[1:]):
                yield _Step([place], Edge(Vectorised(way.matrix), way.columns + way.rows, ()))


def _absorbed(network: Network) -> Iterator[_Step]:
    """An edge with several indices on one side takes in what they lead to, as a Kronecker product."""
    for place, way in ((place, way) for place, edge in enumerate(network.edges) for way in _ways(edge)):
        if len(way.columns) < 2:
            continue
        places, pieces, far, gone = [place], [], [], []
        for index in way.columns:
            columns, edges, grouped = _meeting(network, index)
            weights = [column for k, column in columns.items() if k not in places]
            is_own = grouped == 1 and index not in network.rows + network.columns
            is_own &= len(edges) < 2 and all(k not in places for k, _ in edges)
            places += columns
            if not is_own:
                pieces.append(_weight(weights, index.size))
                far.append(index)
                continue
            gone.append(index)
            if edges:
                ((k, edge),) = edges
                places.append(k)
                pieces.append(chain([_weight(weights, index.size), edge.matrix]))
                far += edge.columns
            else:
                pieces.append(_column(weights, index.size))
        if gone or places[1:]:
            matrix = chain([way.matrix, reduce(lambda right, left: Kronecker(left, right), pieces[::-1])])
            yield _Step(places, Edge(matrix, way.rows, tuple(far)), tuple(gone))


def _fused(network: Network) -> Network:
    """Two indices that only ever stand side by side are one."""
    sides = [network.rows, network.columns, *(side for edge in network.edges for side in edge[1:])]
    pairs = [pair for side in sides for pair in pairwise(side)]
    for a, b in pairs:
        counts = (sum(side.count(index) for side in sides) for index in (a, b))
        if a is not b and all(count == pairs.count((a, b)) for count in counts):
            return _fused(network.renamed({a: (Index(extent((a, b))),), b: ()}))
    return network


def _scalar(matrix: m.Matrix) -> sp.Expr:
    if isinstance(matrix, m.Identity):
        return matrix.shape[0]
    forms = [matrix]
    if not matrix.is_scalar:
        words = [m.factors(way) for way in (matrix, _transpose(matrix))]
        turns = range(1 if matrix.shape == (1, 1) else len(words[0]))
        forms = [m.product([*word[k:], *word[:k]]) for word in words for k in turns]
    # A Gram matrix reads best as A.T @ A.
    return m.Trace(min(forms, key=lambda x: (spelling(x)[0], spelling(x)[1].replace(" ", "~"))))


def _reduced(network: Network) -> Network:
    while True:
        network = _fused(network)
        work.spend(STEP_WORK * len(network.edges))
        kinds = (list(kind(network)) for kind in (_loops, _series, _parallel, _vectorised, _absorbed))
        if not (steps := next(filter(None, kinds), None)):
            break
        step = min(steps, key=lambda step: spelling(step.new.matrix))
        edges = (*(edge for k, edge in enumerate(network.edges) if k not in step.places), step.new)
        network = replace(network, edges=edges, summed=tuple(set(network.summed) - set(step.gone)))
    scalar = sp.Mul(*(_scalar(edge.matrix) for edge in network.edges if not edge.indices))
    return replace(network.scaled(scalar), edges=tuple(edge for edge in network.edges if edge.indices))


def _plain(network: Network) -> m.Matrix:
    """Of a reduced network with at most one index on each side."""
    sides = network.rows + network.columns
    if set(network.indices) - set(sides):
        raise BeyondMethod
    meetings = [_meeting(network, index) for index in sides]
    if any(meeting.grouped for meeting in meetings):
        raise BeyondMethod
    weights = [(list(at.columns.values()), index.size) for at, index in zip(meetings, sides, strict=True)]
    if network.rows == network.columns:
        return _weight(*weights[0]) if sides else m.Identity(1)
    if edges := meetings[0].edges:
        ((_, edge),) = edges
        return chain([_weight(*weights[0]), edge.matrix, _weight(*weights[1])])
    column = [_column(*weights[0])] if network.rows else []
    return chain([*column, *([_transpose(_column(*weights[-1]))] if network.columns else [])])


def _grouped(network: Network) -> m.Matrix:
    """Of a reduced network with several indices on a side."""
    rows, columns = network.rows, network.columns
    if rows and columns and (halves := network.cut(len(rows), 0)):
        return chain([rebuilt(half) for half in halves])
    cuts = sorted(product(range(len(rows) + 1), range(len(columns) + 1)), key=lambda c: (0 in c, sum(c)))
    for s, t in cuts:
        if 0 < s + t < len(rows + columns) and (halves := network.cut(s, t)):
            (a, left), (b, right) = (m.unscaled(rebuilt(half)) for half in halves)
            return m.scaled(a * b, Kronecker(left, right))
    if not rows:
        return _transpose(rebuilt(network.facing(columns, ())))
    if rows == columns:
        scalar, column = m.unscaled(rebuilt(network.facing(rows, ())))
        return m.scaled(scalar, on_diagonal(column))
    for s in sorted(range(1, len(rows)), key=lambda s: abs(2 * s - len(rows))) if not columns else ():
        with suppress(BeyondMethod):
            scalar, matrix = m.unscaled(rebuilt(network.facing(rows[s:], rows[:s])))
            return m.scaled(scalar, Vectorised(matrix))
    raise BeyondMethod


def rebuilt(network: Network) -> m.Matrix:
    """Its expression, in which a scalar is a multiple of I(1). Raises BeyondMethod if none is found."""
    network = _reduced(network)
    bare = replace(network, coefficient=sp.S.One)
    is_plain = len(network.rows) < 2 and len(network.columns) < 2
    return m.scaled(network.coefficient, _plain(bare) if is_plain else _grouped(bare))


def summed(networks: Sequence[Network], shape: m.Shape) -> m.Matrix:
    """The expression of their sum, with like terms collected."""
    found: dict[m.Matrix, sp.Expr] = {}
    for c, matrix in (m.unscaled(rebuilt(network)) for network in networks):
        found[matrix] = found.get(matrix, sp.S.Zero) + c
    terms = [m.scaled(c, matrix) for matrix, c in found.items() if c != 0]
    return m.total(terms) if terms else m.Zero(*shape)
