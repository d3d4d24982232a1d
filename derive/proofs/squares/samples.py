"""Values of expressions at many random matrices at once, in floating point. They only suggest a proof."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
import sympy as sp

from resolvent.derive.language import matrices as m
from resolvent.derive.language import tensors, work
from resolvent.derive.language.errors import BeyondMethod
from resolvent.derive.language.matrix_kinds import Orthogonal
from resolvent.derive.language.matrix_operators import MatrixSeries, Power
from resolvent.derive.language.matrix_walker import Walker
from resolvent.derive.proofs.sign_rules import Region

# A stack of matrices, one a sample. A scalar is a stack of 1 × 1 matrices.
Stacked = Any
BATCHES, WORST_CONDITION, MAX_ORDER = 6, 3e3, 130
_FUNCTIONS = {sp.Abs: np.abs, sp.log: np.log, sp.exp: np.exp, sp.tanh: np.tanh}


class Batch(Walker[Stacked]):
    """Samples of one set of sizes. `known` starts with the values of the symbols and declared matrices."""

    task = "the search for a sum of squares"

    def __init__(self, count: int, known: dict[sp.Basic, Stacked]) -> None:
        super().__init__()
        self.count, self.known = count, known
        # Whether every inverse so far was well conditioned, for each sample.
        self.is_regular = np.ones(count, bool)

    def whole(self, scalar: sp.Expr) -> int:
        return round(float(self(scalar).flat[0]))

    def rule(self, node: sp.Basic) -> Stacked:
        work.spend(1e-4)
        value = self._matrix(node) if isinstance(node, m.Matrix) else self._scalar(node)
        return np.broadcast_to(value, (self.count, *value.shape[1:]))

    def _scalar(self, node: sp.Expr) -> Stacked:
        if node.is_number and node.is_real:
            return np.full((1, 1, 1), float(node))
        parts = list(map(self, node.args))
        match node:
            case sp.Add() | sp.Mul() | sp.Pow():
                return reduce(np.add if node.is_Add else np.multiply if node.is_Mul else np.power, parts)
            case m.Trace():
                return np.einsum("sii->s", parts[0])[:, None, None]
            case m.Determinant() | m.LogDeterminant():
                value = np.linalg.det(self._regular(parts[0]))[:, None, None]
                return value if isinstance(node, m.Determinant) else np.log(value)
        if node.func not in _FUNCTIONS:
            raise BeyondMethod
        return _FUNCTIONS[node.func](*parts)

    def _regular(self, value: Stacked) -> Stacked:
        is_regular = np.linalg.cond(np.nan_to_num(value, posinf=0, neginf=0)) < WORST_CONDITION
        self.is_regular &= is_regular
        return np.where(is_regular[:, None, None], value, np.eye(value.shape[1]))

    def _rearranged(self, node: m.Matrix, rows: int, columns: int) -> Stacked:
        a, b = self(node.args[0]), self(node.args[-1])
        match node:
            case tensors.Kronecker():
                return np.einsum("sij,skl->sikjl", a, b).reshape(-1, rows, columns)
            case tensors.Hadamard():
                return a * b
            case tensors.Vectorised():
                return a.mT.reshape(-1, rows, 1)
            case tensors.DiagonalOf():
                return np.einsum("sii->si", a)[:, :, None]
        return a * np.eye(rows)

    def _given(self, symbol: sp.Symbol, value: Stacked) -> "Batch":
        return Batch(self.count, {x: v for x, v in self.known.items() if not x.has(symbol)} | {symbol: value})

    def _matrix(self, node: m.Matrix) -> Stacked:
        rows, columns = map(self.whole, node.shape)
        if max(rows, columns) > MAX_ORDER:
            raise BeyondMethod
        if isinstance(node, tensors.TENSORS):
            return self._rearranged(node, rows, columns)
        match node:
            case m.Identity() | m.Zero():
                return np.eye(rows, columns)[None] * isinstance(node, m.Identity)
            case m.Scaled():
                return self(node.scalar) * self(node.matrix)
            case m.Transposed():
                return self(node.matrix).mT
            case m.Inverse():
                return np.linalg.inv(self._regular(self(node.matrix)))
            case m.PseudoInverse():
                return np.linalg.pinv(np.nan_to_num(self(node.matrix)), 1e-9)
            case Power():
                k = self.whole(node.exponent)
                return np.linalg.matrix_power(self(m.Inverse(node.matrix) if k < 0 else node.matrix), abs(k))
            case MatrixSeries():
                low, high = map(self.whole, node.ends)
                terms = [self(node.term.xreplace({node.variable: sp.S(k)})) for k in range(low, high + 1)]
                return sum(terms, np.zeros((1, rows, columns)))
            case m.SquareRoot() | m.Spectral():
                spectrum, basis = np.linalg.eigh(np.nan_to_num(self(node.matrix)))
                if isinstance(node, m.SquareRoot):
                    return (basis * np.sqrt(np.abs(spectrum))[:, None]) @ basis.mT
                inner = self._given(node.function.variables[0], spectrum[:, None])
                return (basis * inner(node.function.expr)) @ basis.mT
            case m.Entrywise():
                inner = self._given(node.function.variables[0], self(node.matrix))
                return inner(node.function.expr) + np.zeros((rows, columns))
            case m.MatrixSum() | m.MatrixProduct():
                return reduce(np.add if isinstance(node, m.MatrixSum) else np.matmul, map(self, node.args))
            case m.Stack():
                return np.block([list(map(self, row)) for row in node.args])
        return super().rule(node)


def _drawn(
    leaf: m.Named, shape: tuple[int, int, int], may_lose_rank: bool, rng: np.random.Generator
) -> Stacked:
    """With moderate singular values, so that rounding stays small."""
    count, rows, columns = shape
    rank = min(rows, columns)
    left, right = (np.linalg.qr(rng.standard_normal((count, k, rank)))[0] for k in (rows, columns))
    values = rng.choice((1, -1), (count, 1, rank)) * np.exp(rng.uniform(-0.9, 0.9, (count, 1, rank)))
    if may_lose_rank and rank > 1 and not leaf.is_invertible:
        values[rng.random(count) < 0.6, :, 0] = 0
    if isinstance(leaf, Orthogonal):
        return left * np.sign(values)
    if leaf.is_diagonal:
        return np.abs(values) * np.eye(rank)
    values = values if leaf.semidefinite_if is None else np.abs(values)
    return (left * values) @ (left if leaf.is_symmetric else right).mT


def _scalars(x: sp.Symbol, region: Region, count: int, rng: np.random.Generator) -> Stacked:
    if x.is_integer:
        return np.full(
            (count, 1, 1), float(rng.integers(3, 6) if isinstance(x, m.Size) else rng.integers(1, 5))
        )
    ends = (region[x].low, region[x].high)
    low, high = (float(end) if end.is_number else far for end, far in zip(ends, (0, np.inf), strict=True))
    low, high = (
        (low if np.isfinite(low) else min(high, 3) - 3),
        (high if np.isfinite(high) else max(low, 0) + 3),
    )
    return low + (high - low) * rng.uniform(0.1, 0.9, (count, 1, 1))


def batches(formulas: Sequence[sp.Basic], region: Region, count: int) -> list[Batch]:
    """Batches of several sizes, at which the formulas mostly have values. They ignore conditions."""
    stated, rng, found = sp.Tuple(*formulas), np.random.default_rng(0), list[Batch]()
    deficient = sp.Tuple(*stated.atoms(m.PseudoInverse))
    for _ in range(8 * BATCHES):
        batch = Batch(count, {x: _scalars(x, region, count, rng) for x in sp.ordered(stated.free_symbols)})
        for leaf in sp.ordered(stated.atoms(m.Named)):
            rows, columns = map(batch.whole, leaf.shape)
            if max(rows, columns) > MAX_ORDER:
                raise BeyondMethod
            batch.known[leaf] = _drawn(leaf, (count, rows, columns), deficient.has(leaf), rng)
        for formula in formulas:
            batch.is_regular &= np.isfinite(batch(formula)).all(axis=(1, 2))
        found += [batch] * bool(batch.is_regular.mean() > 0.2)
        if len(found) == BATCHES:
            return found
    raise BeyondMethod
