"""A search for a witness against an inequality that is nearly sharp, by minimising its slack.

Floating point only proposes matrices, which exact arithmetic then judges.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import cycle
from typing import Any

import numpy as np
import sympy as sp
from flint import ctx

from resolvent.derive.language import matrices as m
from resolvent.derive.language import work
from resolvent.derive.language.errors import BeyondMethod, ResolventError
from resolvent.derive.language.matrix_kinds import Orthogonal
from resolvent.derive.proofs.matrix_draws import shape_at
from resolvent.derive.proofs.matrix_trials import Counterexample, MatrixTrials
from resolvent.derive.proofs.matrix_values import BITS, Instance
from resolvent.derive.proofs.squares.samples import Batch

Array = Any
# For each start, the random points that it is the tightest of.
DRAWS = (200, 1, 200, 1, 20)
ITERATIONS, MAX_ENTRIES, _UNDEFINED = 60, 80, 9.0
# The step of a difference, the least failure that is not rounding, and the room left inside a condition.
_STEP, _FAILURE, _ROOM = 1e-7, 1e-8, 1e-6


def _slack(batch: Batch, operator: str, sides: sp.Tuple) -> Array:
    """The gap beside the size of its terms. For matrices, both are taken in the worst direction."""
    low, high = sides[:: 1 if operator[0] == "<" else -1]
    gap = np.nan_to_num(batch(high) - batch(low))
    spectrum, basis = np.linalg.eigh(gap + gap.mT)
    v = basis[:, :, :1]
    terms = [
        batch(x)
        for side in sides
        for x in (m.terms if isinstance(side, m.Matrix) else sp.Add.make_args)(side)
    ]
    size = sum((v.mT @ x @ v).ravel() ** 2 + 1e-6 * (x**2).max(axis=(1, 2)) for x in terms)
    return spectrum[:, 0] / np.sqrt(size + 1e-18)


class _Descent:
    """An orthogonal matrix moves by Cayley's map, and a semidefinite one as R·Rᵀ."""

    def __init__(
        self, trials: MatrixTrials, sizes: Mapping[str, int], scalars: Mapping[str, sp.Expr]
    ) -> None:
        self.trials, self.sizes, self.scalars = trials, sizes, scalars
        self.shapes = [shape_at(leaf, sizes) for leaf in trials.leaves]
        self.ends = np.cumsum([rows * columns for rows, columns in self.shapes])
        self.conditions = [(op, sides) for op, sides in trials.given if sides.has(m.Named)]
        self.symbols = sp.Tuple(trials.lhs, trials.rhs, *(sides for _, sides in self.conditions)).free_symbols
        self._last: tuple[bytes, Array] = (b"", None)

    def _entries(self, points: Array) -> Iterator[tuple[m.Named, Array]]:
        parts = np.split(points, self.ends[:-1], axis=1)
        for leaf, shape, part in zip(self.trials.leaves, self.shapes, parts, strict=True):
            yield leaf, part.reshape(-1, *shape)

    @staticmethod
    def _value(leaf: m.Named, x: Array) -> Array:
        if isinstance(leaf, Orthogonal):
            skew, one = np.triu(x, 1) - np.triu(x, 1).mT, np.eye(x.shape[1])
            return np.where(x * one < 0, -1, one) @ (one - skew) @ np.linalg.inv(one + skew)
        return x @ x.mT if leaf.semidefinite_if is not None else x + x.mT if leaf.is_symmetric else x

    def _at(self, points: Array) -> Array:
        """A row of slacks for the claim, and one for each condition."""
        values = {**self.scalars, **self.sizes}
        known = {x: np.full((len(points), 1, 1), float(values[x.name])) for x in self.symbols}
        batch = Batch(len(points), known | {leaf: self._value(leaf, x) for leaf, x in self._entries(points)})
        claim = (self.trials.operator, sp.Tuple(self.trials.lhs, self.trials.rhs))
        rows = np.array([_slack(batch, *pair) for pair in (claim, *self.conditions)])
        return np.where(batch.is_regular & np.isfinite(rows), rows, _UNDEFINED)

    def _slacks(self, point: Array) -> Array:
        """In each row the slack, and then its gradient."""
        if self._last[0] != point.tobytes():
            rows = self._at(np.vstack([point, point + _STEP * np.eye(len(point))]))
            self._last = point.tobytes(), np.hstack([rows[:, :1], (rows[:, 1:] - rows[:, :1]) / _STEP])
        return self._last[1]

    def least(self, rng: np.random.Generator, draws: int) -> Array | None:
        """A point at which the claim seems to fail, sought from the tightest of so many random ones."""
        from scipy.optimize import minimize  # noqa: PLC0415  It is slow to import, and few claims need it.

        starts = rng.standard_normal((draws, self.ends[-1]))
        inside = {
            "type": "ineq",
            "fun": lambda x: self._slacks(x)[1:, 0] - _ROOM,
            "jac": lambda x: self._slacks(x)[1:, 1:],
        }
        point = minimize(
            lambda x: (self._slacks(x)[0, 0], self._slacks(x)[0, 1:].copy()),
            starts[self._at(starts)[0].argmin()],
            jac=True,
            method="SLSQP",
            constraints=[inside] * bool(self.conditions),
            options={"maxiter": ITERATIONS, "ftol": 1e-11},
        ).x
        slack, *margins = self._slacks(point)[:, 0]
        return point if slack < -_FAILURE and min(margins, default=0) >= 0 else None

    def rounded(self, point: Array) -> Iterator[Instance]:
        """Ever closer rational matrices."""
        for denominator in (1, 2, 4, 10, 30, 100, 10**3, 10**4, 10**6, 10**9):
            matrices = {}
            for leaf, x in self._entries(point[None]):
                value = (x if isinstance(leaf, Orthogonal) else self._value(leaf, x))[0]
                whole = sp.ImmutableMatrix([[round(denominator * entry) for entry in row] for row in value])
                matrices[leaf.name] = leaf.example(whole / denominator)
            yield Instance(self.sizes, self.scalars, matrices)


def descend(trials: MatrixTrials, seed: int, deadline: float) -> Counterexample | None:
    """With the scalars of trials that have held, at the smallest sizes and at the sizes of the first."""
    is_plain = all(op in ("<", "<=", ">", ">=") for op, sides in trials.given if sides.has(m.Named))
    if trials.operator in ("=", "!=") or not (is_plain and trials.leaves and trials.held):
        return None
    rng, first = np.random.default_rng(seed), trials.held[0]
    free = {} if trials.proportions else trials.units
    small = ({name: k * unit for name, unit in free.items()} for k in (1, 2, 3))
    choices = {tuple({**first.sizes, **sizes, **trials.fixed}.items()): None for sizes in (*small, {})}
    if len(sp.Tuple(trials.lhs, trials.rhs, *(c for _, c in trials.given)).atoms(m.Named)) > len(
        trials.leaves
    ):
        return None
    # A TypeError says that a scalar is complex.
    with (
        suppress(BeyondMethod, TypeError, np.linalg.LinAlgError),
        np.errstate(all="ignore"),
        ctx.workprec(BITS),
    ):
        for sizes in map(dict, choices):
            for start, draws in zip(cycle(trials.held), DRAWS):
                descent = _Descent(trials, sizes, start.scalars if free else first.scalars)
                is_cheap = descent.ends[-1] <= MAX_ENTRIES and work.done() < deadline
                point = descent.least(rng, draws) if is_cheap else None
                for instance in () if point is None else descent.rounded(point):
                    with suppress(ResolventError):
                        if found := trials.compare(instance):
                            return found
    return None
