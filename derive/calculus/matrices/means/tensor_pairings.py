"""The mean of a polynomial with kron, vec, hadamard, diag or entrywise, by pairing edges of networks."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import sympy as sp

from resolvent.derive.calculus.matrices.means.monomials import TooLargeError, depends
from resolvent.derive.calculus.matrices.tensors import networks as net
from resolvent.derive.calculus.matrices.tensors.contraction import MAX_TERMS, Contraction
from resolvent.derive.calculus.matrices.tensors.networks import Network
from resolvent.derive.calculus.matrices.tensors.rebuilding import summed
from resolvent.derive.language import matrices as m
from resolvent.derive.language.errors import BeyondMethod

MAX_PAIRINGS = 2000


class _Opened(Contraction):
    """Networks in which the random scalars are edges too."""

    def __init__(self, variables: Sequence[m.Named]) -> None:
        super().__init__(thorough=True)
        self.variables = variables

    def _product(self, sums: Sequence[list[Network]]) -> list[Network]:
        if sp.prod(map(len, sums)) > MAX_TERMS:
            raise BeyondMethod
        found = [net.identity(sp.S.One)]
        for terms in sums:
            found = [net.kronecker(a, b) for a in found for b in terms]
        return found

    def scalar(self, node: sp.Expr) -> list[Network]:
        match node:
            case _ if not depends(node, self.variables):
                return [net.identity(sp.S.One).scaled(node)]
            case sp.Add():
                return [term for part in node.args for term in self.scalar(part)]
            case sp.Mul():
                return self._product([self.scalar(part) for part in node.args])
            case sp.Pow() if node.exp.is_Integer and 0 < node.exp < MAX_TERMS:
                return self._product([self.scalar(node.base)] * int(node.exp))
            case m.Trace():
                return [net.trace(term) for term in self(node.matrix)]
        raise BeyondMethod

    def rule(self, node: m.Matrix) -> list[Network]:
        if isinstance(node, m.Scaled):
            return self._product([self.scalar(node.scalar), self(node.matrix)])
        return super().rule(node)


def _paired(network: Network, variables: Sequence[m.Named]) -> Iterator[Network]:
    edges = network.edges
    if (first := next((edge for edge in edges if edge.matrix in variables), None)) is None:
        yield network
        return
    own, *others = (place for place, edge in enumerate(edges) if edge.matrix == first.matrix)
    for place in others:
        kept = tuple(edge for k, edge in enumerate(edges) if k not in (own, place))
        rest = replace(network, edges=kept, summed=network.indices).scaled(first.matrix.variance)
        rows, columns = edges[place][1:]
        for ends in (rows + columns, columns + rows)[: 1 + first.matrix.is_symmetric]:
            yield from _paired(rest.identified(first.indices, ends), variables)


def _count(network: Network, variable: m.Named) -> int:
    degree = sum(edge.matrix == variable for edge in network.edges)
    return 0 if degree % 2 else int(sp.factorial2(degree - 1) * 2 ** (variable.is_symmetric * degree // 2))


def paired_edges(body: sp.Basic, variables: Sequence[m.Named]) -> sp.Basic:
    """Raises BeyondMethod if it is no polynomial, or if its mean has no expression in the language."""
    opened, is_matrix = _Opened(variables), isinstance(body, m.Matrix)
    terms = [term.fresh() for term in (opened(body) if is_matrix else opened.scalar(body))]
    parts = (x for term in terms for x in (term.coefficient, *(edge.matrix for edge in term.edges)))
    if any(part not in variables and depends(part, variables) for part in parts):
        raise BeyondMethod
    counts = [sp.prod(_count(term, x) for x in variables) for term in terms]
    if sum(counts) > MAX_PAIRINGS:
        raise TooLargeError(
            f"this mean has {sum(counts)} pairings, and with kron, vec, hadamard, diag or entrywise the "
            f"limit for an exact mean is {MAX_PAIRINGS}."
        )
    found = [x for term, count in zip(terms, counts, strict=True) if count for x in _paired(term, variables)]
    total = summed(found, body.shape if is_matrix else (sp.S.One, sp.S.One))
    if is_matrix:
        return total
    return sp.S.Zero if isinstance(total, m.Zero) else m.unscaled(total)[0]
