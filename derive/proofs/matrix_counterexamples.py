"""Random exact trials of an identity, and the shrinking of one that fails."""

import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import sympy as sp
from flint import acb, acb_mat, arb, ctx, fmpq, fmpq_mat

from resolvent.derive.language import matrices as m
from resolvent.derive.language.errors import ResolventError, UndefinedError
from resolvent.derive.language.model import Point
from resolvent.derive.proofs.matrix_values import BITS, Evaluation, Instance, Value

MAX_SHRINKS = 300
_SIMPLE = [sp.S(1), sp.S(2), sp.S(-1), sp.S(0), sp.I]
_REALS = [sign * sp.Rational(p, q) for sign in (1, -1) for p in (1, 2, 3, 5, 7) for q in (1, 2, 3)]
_SCALARS = [*_REALS, *(x + sp.I * y for x in (-1, 2) for y in (1, 3)), sp.I, 2 * sp.I, sp.S.Zero]


@dataclass(frozen=True)
class Counterexample(Instance):
    """`evaluate_exactly(side, counterexample)` gives `lhs` and `rhs` again."""

    lhs: Value
    rhs: Value


@dataclass(frozen=True)
class Trials:
    """How many trials agreed, and at how many a side was undefined. Others could not be evaluated."""

    agreed: int
    undefined: int
    counterexample: Counterexample | None


def _admits(symbol: sp.Symbol, value: sp.Expr) -> bool:
    return all(getattr(value, f"is_{fact}") == holds for fact, holds in symbol.assumptions0.items())


class Search:
    """For two sides of one shape that hold no `diff`. `stated` is the claim before it was differentiated."""

    def __init__(self, lhs: sp.Basic, rhs: sp.Basic, stated: sp.Basic, points: Sequence[Point]) -> None:
        self.lhs, self.rhs, self.points = lhs, rhs, points
        symbols = list(sp.ordered(stated.free_symbols))
        self.sizes = [symbol.name for symbol in symbols if isinstance(symbol, m.Size)]
        self.scalars = [symbol for symbol in symbols if not isinstance(symbol, m.Size)]
        self.choices = {symbol: [x for x in _SCALARS if _admits(symbol, x)] for symbol in self.scalars}
        self.leaves = list(sp.ordered(stated.atoms(m.Arbitrary, m.Gaussian, m.Wigner)))
        # A size is a multiple of its unit, so that the blocks and the shares of a diagonal are whole.
        self.units = dict.fromkeys(self.sizes, 1)
        for leaf in stated.atoms(m.Named):
            parts = [len(leaf.rows)] if isinstance(leaf, m.Blocks) else []
            parts += [w.q for w in leaf.weights if w.is_Rational] if isinstance(leaf, m.Diagonal) else []
            for extent in leaf.shape:
                shares = [int(sp.denom(c)) for c in extent.as_coefficients_dict().values()]
                for size in extent.free_symbols:
                    self.units[size.name] = math.lcm(
                        self.units[size.name], math.lcm(*parts) * math.lcm(*shares)
                    )

    def _shape(self, leaf: m.Named, sizes: dict[str, int]) -> list[int]:
        return [int(extent.xreplace({m.Size(name): k for name, k in sizes.items()})) for extent in leaf.shape]

    def draw(self, generator: random.Random, trial: int) -> Instance | None:
        """Unequal sizes above 1 come first. Later trials mix in equal sizes, and 1."""
        count = len(self.sizes)
        multiples = generator.sample(range(2, 3 + count), count)
        if trial % 4 == 3:
            multiples = [2] * count if trial % 8 == 3 else generator.choices((1, 2, 3), k=count)
        sizes = {name: k * self.units[name] for name, k in zip(self.sizes, multiples, strict=True)}
        point = self.points[trial % len(self.points)] if self.points else {}
        if max(sizes.values(), default=0) > 60 or any(
            not self.choices[s] and s.name not in point for s in self.scalars
        ):
            return None
        scalars = {
            s.name: point[s.name] if s.name in point else generator.choice(self.choices[s])
            for s in self.scalars
        }
        matrices, reach = {}, 3 + trial // 2
        for leaf in self.leaves:
            rows, columns = self._shape(leaf, sizes)
            entries = [[generator.randint(-reach, reach) for _ in range(columns)] for _ in range(rows)]
            if isinstance(leaf, m.Wigner):
                entries = [[entries[min(i, j)][max(i, j)] for j in range(rows)] for i in range(rows)]
            matrices[leaf.name] = sp.ImmutableMatrix(entries)
        return Instance(sizes, scalars, matrices)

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
                shapes = {leaf.name: self._shape(leaf, sizes) for leaf in self.leaves}
                yield Instance(
                    sizes, best.scalars, {k: best.matrices[k][:r, :c] for k, (r, c) in shapes.items()}
                )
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
                    changed = matrix.as_mutable()
                    changed[i, j] = value
                    if isinstance(leaf, m.Wigner):
                        changed[j, i] = value
                    yield replace(best, matrices={**best.matrices, leaf.name: changed.as_immutable()})

    def _shrunk(self, best: Counterexample) -> Counterexample:
        candidates = self._simpler(best)
        for _ in range(MAX_SHRINKS):
            if (candidate := next(candidates, None)) is None:
                break
            try:
                if smaller := self.compare(candidate):
                    best, candidates = smaller, self._simpler(smaller)
            except ResolventError:
                continue
        return best

    def run(self, seed: int, trials: int, shrink: bool = True) -> Trials:
        generator, agreed, undefined = random.Random(seed), 0, 0
        with ctx.workprec(BITS):
            for trial in range(trials):
                try:
                    if instance := self.draw(generator, trial):
                        if found := self.compare(instance):
                            return Trials(agreed, undefined, self._shrunk(found) if shrink else found)
                        agreed += 1
                except ResolventError as error:
                    undefined += isinstance(error, UndefinedError)
        return Trials(agreed, undefined, None)
