"""Small sizes, simple scalars and simple matrices, at which means can be sampled."""

import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import islice
from typing import Any

import numpy as np
import sympy as sp

from resolvent.checks.simulation import moderate_points
from resolvent.claims.effort import Effort
from resolvent.derive.language import matrices as m
from resolvent.derive.language.matrix_kinds import Covariance, Deterministic
from resolvent.derive.language.matrix_operators import Mean, free_matrices
from resolvent.derive.language.model import Model, Parameter, Point
from resolvent.derive.language.points import admits, meets, pins_for
from resolvent.derive.proofs.conclusions import pinned
from resolvent.derive.proofs.finding import Checkpoint
from resolvent.derive.proofs.matrix_draws import MAX_SIZE
from resolvent.derive.proofs.matrix_sizes import fixed_sizes, meeting, on_sizes, size_units
from resolvent.derive.proofs.matrix_values import Instance
from resolvent.derive.proofs.question import needed_part, with_conditions

# The sizes take these values in turn, so that each is the largest somewhere and the smallest elsewhere.
SMALL_SIZES = ((3, 2, 4), (2, 4, 3), (2, 2, 2), (4, 1, 2), (1, 3, 2), (3, 3, 1))
# Tails are lighter where sizes are large or far apart.
ROOMY_SIZES = ((2, 14, 3), (14, 2, 3), (8, 9, 7), (24, 20, 22))
# With those, these put three sizes in every order, one of them far above the others.
LOPSIDED_SIZES = ((3, 2, 14), (2, 3, 14), (3, 14, 2), (14, 3, 2))
# A confirmation tries each size at least this large.
LEAST_REACH = 12


def as_witness(at: Checkpoint) -> dict[str, Any]:
    witness: dict[str, Any] = {name: pinned(x) for name, x in {**at.sizes, **at.point}.items()}
    return witness | {name: [list(map(str, row)) for row in x.tolist()] for name, x in at.matrices.items()}


def _constants(node: sp.Basic, is_inside: bool = False) -> Iterator[sp.Expr]:
    """The numbers under a mean or a function, any of which may be a threshold for a size."""
    if is_inside and isinstance(node, sp.Expr) and node.is_number and not node.has(m.Matrix):
        yield from [abs(node)] if node.is_finite and node else []
    else:
        for part in node.args:
            yield from _constants(part, is_inside or isinstance(node, Mean | sp.Function | sp.Min | sp.Max))


def _deficient(value: sp.ImmutableMatrix) -> sp.ImmutableMatrix:
    """With a last row and column of zeros, where it has others."""
    rows, columns = (max(side - 1, 1) for side in value.shape)
    return sp.ImmutableMatrix(*value.shape, lambda i, j: value[i, j] if i < rows and j < columns else 0)


def _given_matrix(model: Model, leaf: m.Named, order: int) -> sp.ImmutableMatrix | None:
    """The value that the user gave to a covariance, if it is a matrix of this order."""
    value = model.covariances[leaf.name]
    if value.data is None or value.order not in (1, order):
        return None
    data = value.data if value.is_dense else np.eye(order) * value.data
    return sp.ImmutableMatrix(data.tolist()).applyfunc(lambda x: sp.Rational(repr(float(x))))


@lru_cache(64)
def _points(
    parameters: tuple[Parameter, ...],
    sizes: tuple[Any, ...],
    pins: tuple[tuple[str, sp.Expr], ...],
    seed: int,
) -> tuple[Point, ...]:
    model = Model("", parameters=parameters, sizes=dict(sizes))
    return tuple(islice(moderate_points(model, dict(pins), seed), 2 * len(SMALL_SIZES)))


class Places:
    """Instances that meet the conditions on sizes and scalars. Other conditions are left to the caller."""

    def __init__(self, model: Model, formulas: sp.Basic, given: Sequence[sp.Rel], effort: Effort) -> None:
        stated = sp.Tuple(formulas, *given)
        stated = sp.Tuple(stated, *needed_part(model, stated).determining)
        self.model, self.part = model, needed_part(with_conditions(model, given)[0], stated)
        self.effort, self.units = effort, size_units(stated)
        self.leaves = [x for x in sp.ordered(free_matrices(stated)) if not isinstance(x, Deterministic)]
        covariances = (x for x in self.leaves if isinstance(x, Covariance))
        self.valued = {x: value for x in covariances if (value := model.covariances[x.name]).is_given}
        shared = [size for size in model.sizes if stated.has(size)]
        ties = [(x * model.sizes[shared[0]], shared[0] * model.sizes[x]) for x in shared[1:]]
        ties += [(x.shape[0], v.order) for x, v in self.valued.items() if v.data is not None and v.order > 1]
        self.conditions = [*on_sizes(given), *(sp.Eq(*tie, evaluate=False) for tie in ties)]
        magnitudes = (int(sp.ceiling(max(x, 1 / x))) for x in _constants(formulas))
        # Well past the constants of the claim.
        self.reach = max(LEAST_REACH, 2 * max(magnitudes, default=0))

    @property
    def is_one_point(self) -> bool:
        """Whether the pins leave nothing free."""
        pins = pins_for(self.part.parameters, self.effort.pinned)
        fixed = {size.name for size in fixed_sizes(self.conditions)}
        are_pinned = all(len(pin) == len(self.part.parameters) for pin in pins)
        return are_pinned and fixed >= set(self.units) and len(self.valued) == len(self.leaves)

    def completed(self, known: Instance, start: Sequence[int], seed: int = 0) -> Instance | None:
        """With values for what is missing. The sizes begin at `start`, and move to meet the conditions."""
        rng = random.Random(self.effort.seed + seed)
        points = _points(
            self.part.parameters,
            tuple(self.part.sizes.items()),
            tuple(known.scalars.items()),
            self.effort.seed,
        )
        wanted = {name: k * start[i % len(start)] for i, (name, k) in enumerate(self.units.items())}
        for point in (*points[seed % max(len(points), 1) :], *points):
            sizes = meeting(self.conditions, wanted | dict(known.sizes), point, self.units, rng, known.sizes)
            if sizes is not None:
                break
        else:
            return None
        matrices, at = dict(known.matrices), {m.Size(name): sp.S(k) for name, k in sizes.items()}
        for leaf in (x for x in self.leaves if x.name not in matrices):
            rows, columns = (int(side.xreplace(at)) for side in leaf.shape)
            if rows * columns > MAX_SIZE**2:
                return None
            entries = sp.ImmutableMatrix(rows, columns, rng.choices((-2, -1, 1, 2, 3), k=rows * columns))
            # Under an exponential or a wave, only small entries leave a mean that can be seen.
            entries /= (
                2 ** (seed % 3) if max(rows, columns) < LEAST_REACH else 2 * math.isqrt(max(rows, columns))
            )
            value = _given_matrix(self.model, leaf, rows) if leaf in self.valued else leaf.example(entries)
            if value is None:
                return None
            matrices[leaf.name] = value
        return Instance(sizes, {**point, **known.scalars}, matrices)

    def _varied_scalars(self, base: Instance, pin: Point) -> Iterator[tuple[Instance, bool]]:
        for p in (p for p in self.part.parameters if p.name not in pin):
            values = {x.symbol: base.scalars[x.name] for x in self.part.parameters}
            ends = [end.xreplace(values) for end in (p.domain.low, p.domain.high)]
            exact, far = [sp.S.Zero, *ends, sp.S.One, -sp.S.One], sp.S(self.reach)
            units = (1, -1, sp.I) if p.domain.is_complex else (1, -1)
            for value in dict.fromkeys([*exact, *(unit * x for x in (1 / far, far) for unit in units)]):
                if value.is_finite and (value.is_integer or p.domain.kind != "integer"):
                    point = {**base.scalars, p.name: value}
                    at = values | {p.symbol: value} | {m.Size(x): sp.S(k) for x, k in base.sizes.items()}
                    if admits(self.part.parameters, point) and all(meets(c, at) for c in self.conditions):
                        yield replace(base, scalars=point), value in exact

    def special(self, base: Instance, pin: Point) -> Iterator[tuple[Instance, bool]]:
        """With one matrix or scalar changed, and whether to a degenerate value rather than a far one."""
        for leaf in (x for x in self.leaves if x not in self.valued):
            value = base.matrices[leaf.name]
            for k, entries in enumerate((0 * value, _deficient(value), -self.reach * value)):
                if (changed := leaf.example(entries)) != value:
                    yield replace(base, matrices={**base.matrices, leaf.name: changed}), k < 2
        yield from self._varied_scalars(base, pin)

    def large(self, base: Instance) -> Iterator[tuple[str, Instance | None]]:
        """Each size that the conditions leave free, with an instance where it is at the reach, or at most."""
        fixed = {size.name for size in fixed_sizes(self.conditions)}
        for name, unit in ((name, unit) for name, unit in self.units.items() if name not in fixed):
            own = [c for c in self.conditions if c.free_symbols == {m.Size(name)}]
            top = -(-min(self.reach, MAX_SIZE) // unit) * unit
            allowed = (k for k in range(top, 0, -unit) if all(meets(c, {m.Size(name): sp.S(k)}) for c in own))
            if size := next(allowed, 0):
                start = [base.sizes[x] // k for x, k in self.units.items()]
                yield name, self.completed(Instance({name: size}, base.scalars, {}), start)

    def instances(self, starts: Sequence[Sequence[int]]) -> Iterator[Instance]:
        """One for each start if they differ, and at least one for each pinned point."""
        pins, seen = pins_for(self.part.parameters, self.effort.pinned), []
        for k in range(max(len(starts), len(pins))):
            found = self.completed(Instance({}, pins[k % len(pins)], {}), starts[k % len(starts)], k)
            if found and found not in seen:
                seen.append(found)
                yield found
