"""Whether given matrices refute an identity, and how to make such a counterexample simpler."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import sympy as sp
from flint import acb, acb_mat, arb, ctx, fmpq, fmpq_mat

from resolvent.derive.language import matrices as m
from resolvent.derive.language.errors import ResolventError, UndefinedError
from resolvent.derive.language.matrix_kinds import Deterministic
from resolvent.derive.language.model import Point
from resolvent.derive.proofs.matrix_values import BITS, Evaluation, Instance, Value

MAX_SHRINKS = 300
MAX_SHRUNK_SIZE = 24
_SIMPLE = [sp.S(1), sp.S(2), sp.S(-1), sp.S(0), sp.I]
_REALS = [sign * sp.Rational(p, q) for sign in (1, -1) for p in (1, 2, 3, 5, 7) for q in (1, 2, 3)]
_SCALARS = [*_REALS, *(x + sp.I * y for x in (-1, 2) for y in (1, 3)), sp.I, 2 * sp.I, sp.S.Zero]


@dataclass(frozen=True)
class Counterexample(Instance):
    """`evaluate_exactly(side, counterexample)` gives `lhs` and `rhs` again."""

    lhs: Value
    rhs: Value


def _admits(symbol: sp.Symbol, value: sp.Expr) -> bool:
    return all(getattr(value, f"is_{fact}") == holds for fact, holds in symbol.assumptions0.items())


def with_entry(
    leaf: m.Named, value: sp.ImmutableMatrix, i: int, j: int, entry: sp.Expr
) -> sp.ImmutableMatrix:
    """A value of `leaf` with one entry changed, and its mirror image too if the kind is symmetric."""
    changed = value.as_mutable()
    changed[i, j] = entry
    if leaf.is_symmetric:
        changed[j, i] = entry
    return leaf.example(changed.as_immutable())


class Refuter:
    """For two sides of one shape that hold no `diff`. `stated` is the claim before it was differentiated."""

    def __init__(self, lhs: sp.Basic, rhs: sp.Basic, stated: sp.Basic, points: Sequence[Point]) -> None:
        self.lhs, self.rhs, self.points = lhs, rhs, points
        symbols = list(sp.ordered(stated.free_symbols))
        self.sizes = [symbol.name for symbol in symbols if isinstance(symbol, m.Size)]
        self.scalars = [symbol for symbol in symbols if not isinstance(symbol, m.Size)]
        self.choices = {symbol: [x for x in _SCALARS if _admits(symbol, x)] for symbol in self.scalars}
        self.leaves = list(sp.ordered(stated.atoms(m.Named) - stated.atoms(Deterministic)))
        # A size is a multiple of its unit, so that the blocks and the shares of a diagonal are whole.
        self.units = dict.fromkeys(self.sizes, 1)
        for leaf in stated.atoms(m.Named):
            parts = [w.q for w in leaf.weights if w.is_Rational] if isinstance(leaf, Deterministic) else []
            for extent in leaf.shape:
                shares = [int(sp.denom(c)) for c in extent.as_coefficients_dict().values()]
                for size in extent.free_symbols:
                    self.units[size.name] = math.lcm(
                        self.units[size.name], math.lcm(*parts) * math.lcm(*shares)
                    )

    def _shape(self, leaf: m.Named, sizes: dict[str, int]) -> list[int]:
        return [int(extent.xreplace({m.Size(name): k for name, k in sizes.items()})) for extent in leaf.shape]

    def _beyond_branches(self, difference: acb, evaluation: Evaluation) -> bool:
        """Whether no other choice of the multiples of 2πi in the logarithms would close the gap."""
        if isinstance(self.lhs, m.Matrix):
            return False
        gap = self.lhs - self.rhs
        logarithms = [node for node in gap.atoms(m.LogDeterminant, sp.log) if node.has(m.Functional)]
        symbols = {node: sp.Dummy() for node in logarithms}
        plain = gap.xreplace(symbols)
        slopes = [plain.diff(symbol) for symbol in symbols.values()]
        if sp.Tuple(*slopes).has(*symbols.values()):
            return False
        values = [evaluation(slope) for slope in slopes]
        if all(isinstance(value, fmpq) for value in values):
            turns = difference * math.lcm(*(int(value.q) for value in values)) / acb(0, 2 * arb.pi())
            return not turns.contains_integer()
        return all(acb(value).imag == 0 for value in values) and not difference.real.contains(0)

    def compare(self, instance: Instance) -> Counterexample | None:
        """A counterexample if the sides certainly differ."""
        evaluation = Evaluation(instance)
        lhs, rhs = evaluation(self.lhs), evaluation(self.rhs)
        pairs: Any = (
            zip(lhs.entries(), rhs.entries(), strict=True)
            if isinstance(lhs, fmpq_mat | acb_mat)
            else [(lhs, rhs)]
        )
        gaps = [acb(a - b) for a, b in pairs]
        if not all(gap.is_finite() for gap in gaps):
            raise UndefinedError("A side may be undefined.")
        if all(gap.contains(0) for gap in gaps):
            if any(gap.rad() > 1e-40 for gap in gaps):
                raise ResolventError("The balls are too wide to compare.")
            return None
        if evaluation.branched and not self._beyond_branches(gaps[0], evaluation):
            raise ResolventError("The sides may differ only by a multiple of 2πi.")
        return Counterexample(instance.sizes, instance.scalars, instance.matrices, lhs, rhs)

    def _simpler(self, best: Counterexample) -> Iterator[Instance]:
        for name, size in best.sizes.items():
            if size > self.units[name]:
                sizes = {**best.sizes, name: size - self.units[name]}
                shapes = [(leaf, self._shape(leaf, sizes)) for leaf in self.leaves]
                corners = {x.name: x.example(best.matrices[x.name][:r, :c]) for x, (r, c) in shapes}
                yield Instance(sizes, best.scalars, corners)
        for symbol in self.scalars:
            if not any(symbol.name in point for point in self.points):
                now = best.scalars[symbol.name]
                for value in _SIMPLE[: _SIMPLE.index(now)] if now in _SIMPLE else _SIMPLE:
                    if _admits(symbol, value):
                        yield replace(best, scalars={**best.scalars, symbol.name: value})
        for leaf in self.leaves:
            matrix = best.matrices[leaf.name]
            for (i, j), now in matrix.todok().items():
                for value in (0, 1, 2, -1)[: {1: 1, 2: 2, -1: 3}.get(int(now), 4)]:
                    if (changed := with_entry(leaf, matrix, i, j, value)) != matrix:
                        yield replace(best, matrices={**best.matrices, leaf.name: changed})

    def simplest(self, best: Counterexample) -> Counterexample:
        """A counterexample with smaller sizes and simpler numbers, found by one change at a time."""
        candidates = self._simpler(best)
        for _ in range(MAX_SHRINKS if max(best.sizes.values(), default=1) <= MAX_SHRUNK_SIZE else 0):
            if (candidate := next(candidates, None)) is None:
                break
            with suppress(ResolventError), ctx.workprec(BITS):
                if smaller := self.compare(candidate):
                    best, candidates = smaller, self._simpler(smaller)
        return best
