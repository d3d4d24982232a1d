"""Small sizes, simple scalars and simple matrices, at which means can be sampled."""

import random
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice
from typing import Any

import numpy as np
import sympy as sp

from resolvent.checks.simulation import moderate_points
from resolvent.claims.effort import Effort
from resolvent.derive.language import matrices as m
from resolvent.derive.language.matrix_kinds import Covariance, Deterministic
from resolvent.derive.language.matrix_operators import Mean
from resolvent.derive.language.model import Model, Parameter, Point
from resolvent.derive.language.points import pins_for
from resolvent.derive.proofs.conclusions import pinned
from resolvent.derive.proofs.finding import Checkpoint
from resolvent.derive.proofs.matrix_sizes import fixed_sizes, meeting, on_sizes, size_units
from resolvent.derive.proofs.matrix_trials import MAX_SIZE
from resolvent.derive.proofs.matrix_values import Instance
from resolvent.derive.proofs.question import needed_part, with_conditions

# The sizes take these values in turn, so that each is the largest somewhere and the smallest elsewhere.
SMALL_SIZES = ((3, 2, 4), (2, 4, 3), (2, 2, 2), (4, 1, 2), (1, 3, 2), (3, 3, 1))
# Tails are lighter where sizes are large or far apart.
ROOMY_SIZES = ((2, 14, 3), (14, 2, 3), (8, 9, 7), (24, 20, 22))


def held_fixed(formula: sp.Basic) -> set[m.Named]:
    """The matrices that stand somewhere under no mean over them."""
    if isinstance(formula, m.Named):
        return {formula}
    inside = set().union(*(held_fixed(part) for part in formula.args if part.has(m.Named)))
    return inside - set(formula.variables) if isinstance(formula, Mean) else inside


def as_witness(at: Checkpoint) -> dict[str, Any]:
    witness: dict[str, Any] = {name: pinned(x) for name, x in {**at.sizes, **at.point}.items()}
    return witness | {name: [list(map(str, row)) for row in x.tolist()] for name, x in at.matrices.items()}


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
        self.leaves = [x for x in sp.ordered(held_fixed(stated)) if not isinstance(x, Deterministic)]
        covariances = (x for x in self.leaves if isinstance(x, Covariance))
        self.valued = {x: value for x in covariances if (value := model.covariances[x.name]).is_given}
        shared = [size for size in model.sizes if stated.has(size)]
        ties = [(x * model.sizes[shared[0]], shared[0] * model.sizes[x]) for x in shared[1:]]
        ties += [(x.shape[0], v.order) for x, v in self.valued.items() if v.data is not None and v.order > 1]
        self.conditions = [*on_sizes(given), *(sp.Eq(*tie, evaluate=False) for tie in ties)]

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
            entries /= 2 ** (seed % 3)
            value = _given_matrix(self.model, leaf, rows) if leaf in self.valued else leaf.example(entries)
            if value is None:
                return None
            matrices[leaf.name] = value
        return Instance(sizes, {**point, **known.scalars}, matrices)

    def instances(self, starts: Sequence[Sequence[int]]) -> Iterator[Instance]:
        """One for each start if they differ, and at least one for each pinned point."""
        pins, seen = pins_for(self.part.parameters, self.effort.pinned), []
        for k in range(max(len(starts), len(pins))):
            found = self.completed(Instance({}, pins[k % len(pins)], {}), starts[k % len(starts)], k)
            if found and found not in seen:
                seen.append(found)
                yield found
