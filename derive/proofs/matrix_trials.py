"""Exact trials of a comparison of finite matrices, over many sizes, scales and structures."""

import math
import random
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import sympy as sp
from flint import acb, acb_mat, arb, ctx, fmpq, fmpq_mat

from resolvent.derive.calculus.matrices.gradients.conditions import needs
from resolvent.derive.calculus.matrices.variation import differentiated
from resolvent.derive.language import matrices as m
from resolvent.derive.language import records, tensors, work
from resolvent.derive.language.claims import Link
from resolvent.derive.language.errors import (
    BeyondMethod,
    NoRuleError,
    PrecisionError,
    ResolventError,
    UndefinedError,
)
from resolvent.derive.language.matrix_kinds import Deterministic, Orthogonal, PositiveDefinite
from resolvent.derive.language.matrix_operators import MatrixSeries, Power
from resolvent.derive.language.model import Point
from resolvent.derive.proofs.matrix_order import (
    Direction,
    NotRealError,
    difference,
    failing_direction,
    is_asymmetric,
    ordered_gap,
    relative_slack,
    require_real,
)
from resolvent.derive.proofs.matrix_sizes import meeting, on_sizes, size_units
from resolvent.derive.proofs.matrix_slopes import Differences, as_polynomial, has_gaps, is_steady, seems_false
from resolvent.derive.proofs.matrix_values import BITS, Evaluation, Instance, Value, entries_of
from resolvent.derive.proofs.matrix_witnesses import (
    corner,
    rescaled,
    simpler_values,
    towards,
    with_entry,
    with_matrix,
)

# The first trials are generic and small, for a witness that is easy to read.
GENERIC = 12
MAX_SIZE = 128
MAX_SHRINKS = 300
# The most rows or columns of a Kronecker product or a vec, and the most changes to meet the conditions.
MAX_PRODUCT, MAX_MOVES = 36, 12
MAX_SHRUNK_SIZE = 24
# The trials at singular matrices, and the largest determinant that is multiplied out for its derivative.
SINGULAR, MAX_OPENED = 24, 4
# The work after which a witness is simple enough.
SHRINKING_WORK = 1.5
_SIMPLE = [sp.S(1), sp.S(2), sp.S(-1), sp.S(0), sp.I, sp.S.Half, sp.S(3)]
_REALS = [sign * sp.Rational(p, q) for sign in (1, -1) for p in (1, 2, 3, 5, 7) for q in (1, 2, 3)]
_SCALARS = [*_REALS, *(x + sp.I * y for x in (-1, 2) for y in (1, 3)), sp.I, 2 * sp.I, sp.S.Zero]
# Patterns of entries.
_DENSE, _IDENTITY, _RANK_ONE, _ONE_ENTRY, _ZERO = 0, 1, 3, 8, 9
_SIGNS = {"<": {1}, "<=": {0, 1}, ">": {-1}, ">=": {0, -1}, "==": {0}, "!=": {1, -1}}


@dataclass(frozen=True)
class Counterexample(Instance):
    """`evaluate_exactly(side, counterexample)` gives `lhs` and `rhs` again."""

    lhs: Value
    rhs: Value
    # In the semidefinite order, a vector at which the quadratic forms of the sides fail the comparison.
    direction: Direction | None = None


def _admits(symbol: sp.Symbol, value: sp.Expr) -> bool:
    return all(getattr(value, f"is_{fact}") == holds for fact, holds in symbol.assumptions0.items())


def shape_at(leaf: m.Named, sizes: Mapping[str, int]) -> list[int]:
    return [int(extent.xreplace({m.Size(name): k for name, k in sizes.items()})) for extent in leaf.shape]


def _sign(lhs: Value, rhs: Value) -> int | None:
    """The sign of rhs - lhs, or None if balls cannot tell it from 0."""
    if isinstance(lhs, fmpq) and isinstance(rhs, fmpq):
        return int(rhs > lhs) - int(rhs < lhs)
    require_real([acb(lhs), acb(rhs)])
    gap = (acb(rhs) - acb(lhs)).real
    return 1 if gap > 0 else -1 if gap < 0 else 0 if gap == 0 else None


def counters(stated: sp.Basic) -> set[sp.Symbol]:
    """The symbols in the exponents of matrices and the ends of their sums."""
    parts = [x.exponent for x in stated.atoms(Power)] + [
        e for x in stated.atoms(MatrixSeries) for e in x.ends
    ]
    return set(sp.Tuple(*parts).free_symbols & stated.free_symbols)


def _meets(operator: str, sides: sp.Tuple, evaluation: Evaluation) -> bool:
    if not isinstance(sides[0], m.Matrix):
        return _sign(*map(evaluation, sides)) in _SIGNS[operator]
    gap = evaluation(ordered_gap(sides[0], operator, sides[1]))
    if not isinstance(gap, fmpq_mat):
        # Balls can show only that it is definite.
        gap = difference(acb_mat(gap.nrows(), gap.nrows(), 1) * acb(10) ** -30, gap)
    return not is_asymmetric(gap) and failing_direction(gap, operator in ("<", ">")) is None


def _is_generic(trial: int) -> bool:
    return trial < GENERIC or trial % 8 == 0


def _entries(rng: random.Random, rows: int, columns: int, pattern: int | None) -> list[list[int]]:
    """Random entries: dense, or in a pattern that makes inequalities tight. None draws a pattern."""
    u, v = ([rng.randint(-3, 3) for _ in range(k)] for k in (rows, columns))
    side = max(rows, columns)
    a = [rng.choices(range(-4, 5), k=side) for _ in range(side)]
    patterns: list[Callable[[int, int], int]] = [
        lambda i, j: a[i][j],
        lambda i, j: int(i == j),
        lambda i, j: 1,
        lambda i, j: u[i] * v[j],
        lambda i, j: u[i] * (i == j),
        lambda i, j: a[i][j] + a[j][i],
        lambda i, j: a[i][j] - a[j][i],
        lambda i, j: a[i][j] * (i < j),
        lambda i, j: int(i == j == 0),
        lambda i, j: 0,
    ]
    entry = rng.choices(patterns, (4, 4, *[1] * 8))[0] if pattern is None else patterns[pattern]
    return [[entry(i, j) for j in range(columns)] for i in range(rows)]


class MatrixTrials:
    """Instances meet `given`, and keep those sizes in proportion that have one. A seed fixes the trials."""

    def __init__(
        self,
        link: Link,
        given: Sequence[sp.Rel],
        sizes: Mapping[sp.Symbol, sp.Expr],
        points: Sequence[Point],
        allows: Callable[[Point], bool] = lambda _: False,
    ) -> None:
        """`allows` says which other points a witness may move to."""
        self.allows = allows
        stated = sp.Tuple(*link.sides, *given)
        self.lhs, self.rhs = differentiated(link.sides)
        self.operator, self.points, self.units = link.operator, points, size_units(stated)
        scalars = sp.ordered(stated.free_symbols - stated.atoms(m.Size))
        # The values to try for a scalar that the points leave free.
        self.choices = {symbol: [x for x in _SCALARS if _admits(symbol, x)] for symbol in scalars}
        self.leaves = list(sp.ordered(stated.atoms(m.Named) - stated.atoms(Deterministic)))
        self.given = [(c.rel_op, differentiated(sp.Tuple(*c.args))) for c in given]
        self.needs = {need: differentiated(sp.Tuple(*need.test.args)) for need in needs(stated)}
        self.link, self.conditions, self.has_gaps = link, given, has_gaps(stated)
        # Where it seems to fail by difference quotients, the chain rule being of no use there.
        self.suspect: Instance | None = None
        self.proportions = {
            size.name: sizes[size] for size in sp.ordered(stated.atoms(m.Size)) if size in sizes
        }
        # An identity of degree k can hold at every size below k, and a constant c can stand in for a size.
        degree = max((len(node.args) for node in stated.atoms(m.MatrixProduct)), default=1)
        constants = [max(abs(x.p), x.q) for x in stated.atoms(sp.Rational)]
        self.reach = min(max(12, degree + 2, 2 * max(constants, default=0)), MAX_SIZE)
        self.farthest = min(4 * self.reach, MAX_SIZE)
        if stated.has(m.LogDeterminant, m.SquareRoot, m.Entrywise, m.Spectral):
            self.reach = min(self.reach, 12)
        elif stated.has(m.Inverse, m.Determinant):
            self.reach = min(self.reach, 32)
        elif stated.has(m.PseudoInverse, Power, MatrixSeries):
            self.reach = min(self.reach, 16)
        elif stated.has(Orthogonal, PositiveDefinite) or (
            isinstance(link.lhs, m.Matrix) and link.operator != "="
        ):
            self.reach = min(self.reach, 24)
        self.products = {
            x for node in stated.atoms(tensors.Kronecker, tensors.Vectorised) for x in node.shape
        }
        self.has_ranks = stated.has(m.PseudoInverse)
        magnitudes = [max(abs(x), 1 / abs(x)) for x in stated.atoms(sp.Rational) if x]
        self.has_threshold = link.operator != "=" or stated.has(
            *records.having(lambda r: r.is_piecewise), sp.Piecewise
        )
        # Whether the claim could first fail at a size that the trials do not reach.
        self.falls_short = self.has_threshold and max(magnitudes, default=0) >= self.reach
        equations = [c.canonical for c in given if c.rel_op == "=="]
        self.fixed = {
            c.lhs.name: int(c.rhs) for c in equations if isinstance(c.lhs, m.Size) and c.rhs.is_Integer
        }
        self.on_sizes = on_sizes(given)
        self.held: list[Instance] = []
        self.outcomes: Counter[str] = Counter()
        self.slack = math.inf

    def _ratios(self, point: Point) -> dict[str, sp.Expr]:
        return {
            name: share.xreplace({s: point[s.name] for s in share.free_symbols})
            for name, share in self.proportions.items()
        }

    def _keep_products_small(self, sizes: dict[str, int], rng: random.Random) -> None:
        for extent in sp.ordered(self.products):
            names = sorted(size.name for size in extent.free_symbols if size.name not in self.fixed)
            while extent.xreplace({m.Size(name): k for name, k in sizes.items()}) > MAX_PRODUCT and (
                large := [name for name in names if sizes[name] > 2 * self.units[name]]
            ):
                name = rng.choice(large)
                sizes[name] = self.units[name] * max(2, sizes[name] // self.units[name] * 3 // 4)

    def _conditioned(self, instance: Instance, rng: random.Random) -> Instance:
        """Few random matrices meet a condition in the semidefinite order, so they are moved towards it."""
        orders = [(op, sides) for op, sides in self.given if isinstance(sides[0], m.Matrix)]
        with suppress(UndefinedError, PrecisionError):
            for _ in range(MAX_MOVES if max(instance.sizes.values(), default=1) <= 8 else 0):
                evaluation = Evaluation(instance)
                if not (unmet := [(op, sides) for op, sides in orders if not _meets(op, sides, evaluation)]):
                    break
                operator, (lhs, rhs) = unmet[0]
                instance = towards(instance, ordered_gap(lhs, operator, rhs), self.leaves, rng)
        return instance

    def draw(
        self, generator: random.Random, trial: int, span: tuple[int, int] | None = None
    ) -> Instance | None:
        generic, large = _is_generic(trial), trial > GENERIC and trial % 6 == 4
        point = self.points[trial % len(self.points)]
        span = span or ((self.reach // 2 + 1, self.reach) if large else (2, 4) if trial < GENERIC else (1, 5))
        pattern = _DENSE if generic else _RANK_ONE if trial % 3 == 2 else None
        # Multiples of the identity stay cheap at any size.
        if is_huge := self.operator != "=" and trial % 24 == 22:
            pattern, span = _IDENTITY, (self.farthest, self.farthest)
        sizes = {name: unit * -(-generator.randint(*span) // unit) for name, unit in self.units.items()}
        if not large:
            sizes = {name: unit * generator.randint(*span) for name, unit in self.units.items()}
        sizes |= {name: size for name, size in self.fixed.items() if 0 < size <= MAX_SIZE}
        self._keep_products_small(sizes, generator)
        if ratios := self._ratios(point):
            first = next(iter(ratios.values()))
            shares = {name: ratio / first / self.units[name] for name, ratio in ratios.items()}
            if not all(share.is_Rational and share > 0 for share in shares.values()):
                return None
            step = math.lcm(*(share.q for share in shares.values()))
            step *= max(1, int(generator.randint(*span) / (step * max(shares.values()))))
            for name in (name for name in self.fixed if name in shares):
                step = sp.Rational(self.fixed[name], self.units[name]) / shares[name]
            if not all((share * step).is_Integer for share in shares.values()):
                return None
            sizes |= {name: int(share * step) * self.units[name] for name, share in shares.items()}
            if max(sizes.values()) > (MAX_SIZE if trial < 2 or is_huge else max(self.reach, 16)):
                return None
        sizes = meeting(self.on_sizes, sizes, point, self.units, generator, self.proportions) or sizes
        if any(math.prod(shape_at(leaf, sizes)) > 4 * MAX_SIZE**2 for leaf in self.leaves):
            return None
        matrices: dict[str, sp.ImmutableMatrix] = {}
        scale = sp.Integer(10) ** generator.choice((0, 0, 0, 0, -1, 1, -3, 3, -9, 9))
        for leaf in self.leaves:
            rows, columns = shape_at(leaf, sizes)
            matrix = sp.ImmutableMatrix(_entries(generator, rows, columns, pattern))
            if pattern in (_IDENTITY, _RANK_ONE):
                matrix *= sp.Integer(10) ** generator.randint(-1, 1)
            elif not generic:
                alike = [x for y in matrices.values() for x in (y, y.T) if x.shape == matrix.shape]
                own = generator.choice((scale, scale, 1, 1 / scale)) * generator.choice((1, 1, -1, 2))
                copies = alike and generator.random() < 0.3
                matrix = generator.choice(alike) * generator.choice((1, -1, 2)) if copies else matrix * own
            if self.has_ranks and trial % 4 == 1 and min(rows, columns) > 1 and generator.random() < 0.7:
                # One short of full rank.
                tall = matrix if rows >= columns else matrix.T
                tall = tall[:, :-1].row_join(tall[:, 0])
                matrix = tall.T * tall if leaf.is_symmetric else tall if rows >= columns else tall.T
            matrices[leaf.name] = leaf.example(matrix)
        free = {s.name: generator.choice(self.choices[s]) for s in self.choices if s.name not in point}
        return self._conditioned(Instance(sizes, {**point, **free}, matrices), generator)

    def sides(self, evaluation: Evaluation) -> list[Value]:
        try:
            return [evaluation(self.lhs), evaluation(self.rhs)]
        except UndefinedError:
            point = {**evaluation.instance.scalars, **evaluation.instance.sizes}
            stated = self.link.sides
            if not self.has_gaps or (opened := as_polynomial(stated, point, MAX_OPENED)) == stated:
                raise
        return list(map(evaluation, differentiated(opened)))

    def _is_in_proportion(self, instance: Instance) -> bool:
        ratios = self._ratios(instance.scalars)
        return len({instance.sizes[name] / ratio for name, ratio in ratios.items()}) < 2

    def compare(self, instance: Instance) -> Counterexample | None:
        """A counterexample if the comparison certainly fails at the instance."""
        evaluation = Evaluation(instance)
        try:
            is_met = self._is_in_proportion(instance) and all(_meets(*c, evaluation) for c in self.given)
        except NotRealError:
            is_met = False
        if not is_met:
            raise UndefinedError("The conditions are not met.")
        for need, sides in self.needs.items():
            if not (_meets(need.test.rel_op, sides, evaluation) or is_steady(need, evaluation)):
                raise UndefinedError("The chain rule does not hold here.")
        lhs, rhs = self.sides(evaluation)
        found = Counterexample(instance.sizes, instance.scalars, instance.matrices, lhs, rhs)
        if self.operator == "=":
            return found if self._differ(lhs, rhs, evaluation) else None
        if isinstance(self.lhs, m.Matrix):
            return self._out_of_order(found)
        if (sign := _sign(lhs, rhs)) is not None and sign not in _SIGNS[self.operator]:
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
            if not all(_meets(c.rel_op, sp.Tuple(*c.args), quotients) for c in self.conditions):
                return False
            return seems_false(self.link, quotients)
        return False

    def _singular(self, rng: random.Random) -> Iterator[Instance]:
        """Small instances with matrices of low rank and scalars that are 0."""
        for trial in range(SINGULAR):
            if not (instance := self.draw(rng, trial % GENERIC, (1, 1 + trial % 3))):
                continue
            for leaf in self.leaves:
                pattern = rng.choice((_ZERO, _ZERO, _RANK_ONE, _ONE_ENTRY, _DENSE, _DENSE))
                rows, columns = shape_at(leaf, instance.sizes)
                entries = sp.ImmutableMatrix(_entries(rng, rows, columns, pattern))
                instance = with_matrix(instance, leaf, leaf.example(entries))
            for symbol in self.choices:
                moved = {**instance.scalars, symbol.name: sp.S.Zero}
                if rng.random() < 0.4 and _admits(symbol, sp.S.Zero) and self.allows(moved):
                    instance = replace(instance, scalars=moved)
            if self._is_in_proportion(instance) and max(instance.sizes.values(), default=1) <= MAX_OPENED:
                yield instance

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
                self.outcomes["dense"] += _is_generic(trial) and self.held[-1:] == [instance]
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

    def _corner(self, instance: Instance, name: str, size: int, last: bool) -> Instance:
        sizes = {**instance.sizes, name: size}
        corners = {
            x.name: corner(x, instance.matrices[x.name], shape_at(x, sizes), last) for x in self.leaves
        }
        return Instance(sizes, instance.scalars, corners)

    def _failure(self, instance: Instance) -> Counterexample | None:
        with suppress(ResolventError), ctx.workprec(BITS):
            return self.compare(instance)
        return None

    def _bisected(self, best: Counterexample, deadline: float) -> Counterexample:
        for name, unit in self.units.items():
            low = 0
            while (high := best.sizes[name] // unit) > max(low + 1, 4) and work.done() < deadline:
                middle = (low + high) // 2
                if smaller := self._failure(self._corner(best, name, middle * unit, False)):
                    best = smaller
                else:
                    low = middle
        return best

    def _simpler(self, best: Counterexample) -> Iterator[Instance]:
        for name, size in best.sizes.items():
            unit = self.units[name]
            for smaller in dict.fromkeys(k for k in (size - unit, unit, 2 * unit) if 0 < k < size):
                yield from (self._corner(best, name, smaller, end) for end in (False, True))
        yield from rescaled(best, self.leaves)
        for symbol in self.choices:
            now, is_free = best.scalars[symbol.name], not any(symbol.name in point for point in self.points)
            for value in _SIMPLE[: _SIMPLE.index(now)] if now in _SIMPLE else _SIMPLE:
                moved = {**best.scalars, symbol.name: value}
                if _admits(symbol, value) and (is_free or self.allows(moved)):
                    yield replace(best, scalars=moved)
        for leaf in self.leaves:
            yield from (with_matrix(best, leaf, x) for x in simpler_values(leaf, best.matrices[leaf.name]))

    def simplest(self, best: Counterexample) -> Counterexample:
        """A counterexample with smaller sizes and simpler numbers, found by one change at a time."""
        deadline = work.done() + SHRINKING_WORK
        best = self._bisected(best, deadline)
        candidates = self._simpler(best)
        for _ in range(MAX_SHRINKS if max(best.sizes.values(), default=1) <= MAX_SHRUNK_SIZE else 0):
            if (candidate := next(candidates, None)) is None or work.done() > deadline:
                break
            if smaller := self._failure(candidate):
                best, candidates = smaller, self._simpler(smaller)
        return best
