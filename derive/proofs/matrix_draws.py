"""Draws of sizes, scalars and matrices for a comparison, over many scales and structures."""

import math
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import sympy as sp
from flint import acb, acb_mat, fmpq, fmpq_mat

from resolvent.derive.calculus.matrices.variation import differentiated
from resolvent.derive.language import matrices as m
from resolvent.derive.language import records, tensors
from resolvent.derive.language.claims import Link
from resolvent.derive.language.errors import (
    PrecisionError,
    UndefinedError,
)
from resolvent.derive.language.matrix_kinds import Deterministic, Orthogonal, PositiveDefinite
from resolvent.derive.language.matrix_operators import MatrixSeries, Power
from resolvent.derive.language.model import Point
from resolvent.derive.proofs.matrix_order import (
    difference,
    failing_direction,
    is_asymmetric,
    ordered_gap,
    require_real,
)
from resolvent.derive.proofs.matrix_sizes import meeting, on_sizes, size_units
from resolvent.derive.proofs.matrix_values import Evaluation, Instance, Value
from resolvent.derive.proofs.matrix_witnesses import (
    towards,
    with_matrix,
)

# The first trials are generic and small, for a witness that is easy to read.
GENERIC = 12
MAX_SIZE = 128
# The most rows or columns of a Kronecker product or a vec, and the most changes to meet the conditions.
MAX_PRODUCT, MAX_MOVES = 36, 12
# The trials at singular matrices, and the largest determinant that is multiplied out for its derivative.
SINGULAR, MAX_OPENED = 24, 4
_REALS = [sign * sp.Rational(p, q) for sign in (1, -1) for p in (1, 2, 3, 5, 7) for q in (1, 2, 3)]
_SCALARS = [*_REALS, *(x + sp.I * y for x in (-1, 2) for y in (1, 3)), sp.I, 2 * sp.I, sp.S.Zero]
# Patterns of entries.
_DENSE, _IDENTITY, _RANK_ONE, _ONE_ENTRY, _ZERO = 0, 1, 3, 8, 9
SIGNS = {"<": {1}, "<=": {0, 1}, ">": {-1}, ">=": {0, -1}, "==": {0}, "!=": {1, -1}}


def admits_value(symbol: sp.Symbol, value: sp.Expr) -> bool:
    return all(getattr(value, f"is_{fact}") == holds for fact, holds in symbol.assumptions0.items())


def shape_at(leaf: m.Named, sizes: Mapping[str, int]) -> list[int]:
    return [int(extent.xreplace({m.Size(name): k for name, k in sizes.items()})) for extent in leaf.shape]


def sign_between(lhs: Value, rhs: Value) -> int | None:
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


def are_related(operator: str, sides: sp.Tuple, evaluation: Evaluation) -> bool:
    if not isinstance(sides[0], m.Matrix):
        return sign_between(*map(evaluation, sides)) in SIGNS[operator]
    gap = evaluation(ordered_gap(sides[0], operator, sides[1]))
    if not isinstance(gap, fmpq_mat):
        # Balls can show only that it is definite.
        gap = difference(acb_mat(gap.nrows(), gap.nrows(), 1) * acb(10) ** -30, gap)
    return not is_asymmetric(gap) and failing_direction(gap, operator in ("<", ">")) is None


def is_generic(trial: int) -> bool:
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


class MatrixDraws:
    """Instances meet `given`, and keep those sizes in proportion that have one. A seed fixes the draws."""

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
        self.operator, self.points, self.units = link.operator, points, size_units(stated)
        scalars = sp.ordered(stated.free_symbols - stated.atoms(m.Size))
        # The values to try for a scalar that the points leave free.
        self.choices = {symbol: [x for x in _SCALARS if admits_value(symbol, x)] for symbol in scalars}
        self.leaves = list(sp.ordered(stated.atoms(m.Named) - stated.atoms(Deterministic)))
        self.given = [(c.rel_op, differentiated(sp.Tuple(*c.args))) for c in given]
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
                if not (
                    unmet := [(op, sides) for op, sides in orders if not are_related(op, sides, evaluation)]
                ):
                    break
                operator, (lhs, rhs) = unmet[0]
                instance = towards(instance, ordered_gap(lhs, operator, rhs), self.leaves, rng)
        return instance

    def draw(
        self, generator: random.Random, trial: int, span: tuple[int, int] | None = None
    ) -> Instance | None:
        generic, large = is_generic(trial), trial > GENERIC and trial % 6 == 4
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

    def _is_in_proportion(self, instance: Instance) -> bool:
        ratios = self._ratios(instance.scalars)
        return len({instance.sizes[name] / ratio for name, ratio in ratios.items()}) < 2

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
                if rng.random() < 0.4 and admits_value(symbol, sp.S.Zero) and self.allows(moved):
                    instance = replace(instance, scalars=moved)
            if self._is_in_proportion(instance) and max(instance.sizes.values(), default=1) <= MAX_OPENED:
                yield instance
