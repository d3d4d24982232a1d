"""Exact trials of a comparison of finite matrices."""

import math
import random
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import sympy as sp
from flint import acb, arb, ctx, fmpq

from resolvent.derive.calculus.matrices.gradients.conditions import needs
from resolvent.derive.calculus.matrices.variation import differentiated
from resolvent.derive.language import matrices as m
from resolvent.derive.language import work
from resolvent.derive.language.claims import Link
from resolvent.derive.language.errors import (
    BeyondMethod,
    NoRuleError,
    PrecisionError,
    ResolventError,
    UndefinedError,
)
from resolvent.derive.language.model import Point
from resolvent.derive.proofs.matrix_draws import (
    GENERIC,
    MAX_OPENED,
    SIGNS,
    MatrixDraws,
    are_related,
    is_generic,
    sign_between,
)
from resolvent.derive.proofs.matrix_order import (
    Direction,
    NotRealError,
    difference,
    failing_direction,
    is_asymmetric,
    relative_slack,
)
from resolvent.derive.proofs.matrix_slopes import Differences, as_polynomial, has_gaps, is_steady, seems_false
from resolvent.derive.proofs.matrix_values import BITS, Evaluation, Instance, Value, entries_of
from resolvent.derive.proofs.matrix_witnesses import (
    with_entry,
    with_matrix,
)


@dataclass(frozen=True)
class Counterexample(Instance):
    """`evaluate_exactly(side, counterexample)` gives `lhs` and `rhs` again."""

    lhs: Value
    rhs: Value
    # In the semidefinite order, a vector at which the quadratic forms of the sides fail the comparison.
    direction: Direction | None = None


class MatrixTrials(MatrixDraws):
    """Compares the sides exactly at each draw, and keeps the instances at which the comparison held."""

    def __init__(
        self,
        link: Link,
        given: Sequence[sp.Rel],
        sizes: Mapping[sp.Symbol, sp.Expr],
        points: Sequence[Point],
        allows: Callable[[Point], bool] = lambda _: False,
    ) -> None:
        super().__init__(link, given, sizes, points, allows)
        stated = sp.Tuple(*link.sides, *given)
        self.lhs, self.rhs = differentiated(link.sides)
        self.needs = {need: differentiated(sp.Tuple(*need.test.args)) for need in needs(stated)}
        self.link, self.conditions, self.has_gaps = link, given, has_gaps(stated)
        # Where it seems to fail by difference quotients, the chain rule being of no use there.
        self.suspect: Instance | None = None
        self.held: list[Instance] = []
        self.outcomes: Counter[str] = Counter()
        self.slack = math.inf

    def sides(self, evaluation: Evaluation) -> list[Value]:
        try:
            return [evaluation(self.lhs), evaluation(self.rhs)]
        except UndefinedError:
            point = {**evaluation.instance.scalars, **evaluation.instance.sizes}
            stated = self.link.sides
            if not self.has_gaps or (opened := as_polynomial(stated, point, MAX_OPENED)) == stated:
                raise
        return list(map(evaluation, differentiated(opened)))

    def compare(self, instance: Instance) -> Counterexample | None:
        """A counterexample if the comparison certainly fails at the instance."""
        evaluation = Evaluation(instance)
        try:
            is_met = self._is_in_proportion(instance) and all(are_related(*c, evaluation) for c in self.given)
        except NotRealError:
            is_met = False
        if not is_met:
            raise UndefinedError("The conditions are not met.")
        for need, sides in self.needs.items():
            if not (are_related(need.test.rel_op, sides, evaluation) or is_steady(need, evaluation)):
                raise UndefinedError("The chain rule does not hold here.")
        lhs, rhs = self.sides(evaluation)
        found = Counterexample(instance.sizes, instance.scalars, instance.matrices, lhs, rhs)
        if self.operator == "=":
            return found if self._differ(lhs, rhs, evaluation) else None
        if isinstance(self.lhs, m.Matrix):
            return self._out_of_order(found)
        if (sign := sign_between(lhs, rhs)) is not None and sign not in SIGNS[self.operator]:
            return found
        self.slack = (
            float((abs(acb(lhs) - acb(rhs)) / (abs(acb(lhs)) + abs(acb(rhs)))).mid()) if sign else 0.0
        )
        return None

    def _out_of_order(self, found: Counterexample) -> Counterexample | None:
        low, high = (found.lhs, found.rhs)[:: 1 if self.operator[0] == "<" else -1]
        if direction := failing_direction(gap := difference(low, high), self.operator in ("<", ">")):
            return replace(found, direction=direction)
        self.outcomes["asymmetric"] += is_asymmetric(gap)
        self.slack = relative_slack(low, high)
        return None

    def _differ(self, lhs: Value, rhs: Value, evaluation: Evaluation) -> bool:
        gaps = [acb(a - b) for a, b in zip(entries_of(lhs), entries_of(rhs), strict=True)]
        if not all(gap.is_finite() for gap in gaps):
            raise UndefinedError("A side may be undefined.")
        if all(gap.contains(0) for gap in gaps):
            if any(gap.rad() > 1e-40 for gap in gaps):
                raise ResolventError("The balls are too wide to compare.")
            return False
        if evaluation.branched and not self._beyond_branches(gaps[0], evaluation):
            self.outcomes["branch"] += 1
            raise ResolventError("The sides may differ only by a multiple of 2πi.")
        return True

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

    def _nudged(self, instance: Instance, rng: random.Random) -> Instance:
        leaf = rng.choice(self.leaves)
        matrix = instance.matrices[leaf.name]
        step = sp.Rational(rng.choice((1, -1)), 2 ** rng.randint(0, 6))
        if rng.random() < 0.25:
            matrix = leaf.example(matrix * (1 + step))
        else:
            i, j = rng.randrange(matrix.rows), rng.randrange(matrix.cols)
            unit = 2 ** sp.Integer(math.frexp(max(map(abs, matrix)))[1])
            matrix = with_entry(leaf, matrix, i, j, matrix[i, j] + step * unit)
        return with_matrix(instance, leaf, matrix)

    def _tried(self, instance: Instance | None, deadline: float) -> Counterexample | None:
        self.slack = math.inf
        if work.done() > deadline:
            self.outcomes["late"] += 1
        elif instance:
            try:
                if found := self.compare(instance):
                    return found
                self.held.append(instance)
            except NoRuleError:
                raise
            except NotRealError:
                self.outcomes["complex"] += 1
            except ResolventError:
                pass
        return None

    def _seems_to_fail(self, instance: Instance) -> bool:
        quotients = Differences(instance)
        with suppress(ResolventError, BeyondMethod), ctx.workprec(3 * BITS):
            if not all(are_related(c.rel_op, sp.Tuple(*c.args), quotients) for c in self.conditions):
                return False
            return seems_false(self.link, quotients)
        return False

    def _in_the_gaps(self, seed: int, deadline: float) -> Counterexample | None:
        """A derivative may exist where its formula fails, and the claim is about those points too."""
        for instance in self._singular(random.Random(seed)):
            if work.done() > deadline:
                self.outcomes["late"] += 1
                break
            try:
                if found := self.compare(instance):
                    return found
            except (UndefinedError, PrecisionError):
                if not self.suspect and self._seems_to_fail(instance):
                    self.suspect = instance
            except ResolventError:
                pass
        return None

    def hunt(self, seed: int, count: int, deadline: float) -> Counterexample | None:
        """`count` draws and then, for an inequality, a descent of the relative slack from the tightest."""
        rng, starts = random.Random(seed), []
        with ctx.workprec(BITS):
            for trial in range(count):
                instance = self.draw(rng, trial) if work.done() < deadline else None
                if found := self._tried(instance, deadline):
                    return found
                self.outcomes["dense"] += is_generic(trial) and self.held[-1:] == [instance]
                self.outcomes["drawn"] += self.held[-1:] == [instance]
                if instance and 0 < self.slack < math.inf and max(instance.sizes.values(), default=1) <= 6:
                    starts.append((self.slack, instance))
            self.outcomes["drawn complex"] = self.outcomes["complex"]
            if self.has_gaps and (found := self._in_the_gaps(seed + count, deadline)):
                return found
            starts.sort(key=lambda start: start[0])
            # The tightest, and others spread over the rest.
            for slack, best in starts[:: max(1, len(starts) // 5)] if self.leaves and count > GENERIC else ():
                for _ in range(count // 2):
                    if found := self._tried(moved := self._nudged(best, rng), deadline):
                        return found
                    if 0 < self.slack < slack:
                        slack, best = self.slack, moved
        return None
