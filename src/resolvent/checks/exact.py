"""An exact output against its statement as written: by differences, by sampling, or by plain products."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from math import lcm
from typing import NamedTuple

import numpy as np
import sympy as sp

from resolvent.checks.check import DERIVATION, Check
from resolvent.checks.statement import Written
from resolvent.derive.language import matrices as m
from resolvent.derive.language.errors import ResolventError
from resolvent.derive.language.matrix_kinds import Deterministic
from resolvent.derive.language.model import Model, Point
from resolvent.derive.language.points import describe, meets, sample_points
from resolvent.numerics.ensembles import Array
from resolvent.numerics.errors import ConvergenceError, NoValueError, UnsupportedError
from resolvent.numerics.statements.averages import Estimate, estimates, free_matrices
from resolvent.numerics.statements.matrices import Setting, on_matrices
from resolvent.numerics.statements.quadratures import to_float

# In standard errors. A larger gap counts only if more draws show it again.
MARGIN = 5
# How far the sizes stay from those at which a mean ceases to exist, so that its draws have a variance.
SLACK = 14
# Given matrices are compared at if they have at most so many entries in all.
MOST_ENTRIES = 600
# Differences cannot tell a smaller slope from 0, as where tanh has levelled off.
FLAT = 1e-10
_NO_OPINION = (UnsupportedError, ConvergenceError, NoValueError)


class Instance(NamedTuple):
    """The sizes are in the point. Each matrix has two axes."""

    point: Point
    matrices: Mapping[str, Array]


class Stated:
    """One output as it was written. The model has a parameter for each size."""

    def __init__(self, model: Model, name: str) -> None:
        self.model, self.name = model, name
        written = Written(model)
        self.statement, self.node = written.statement, written.node(model.output_trees()[name])
        self.is_sampled = "average" in self.node.heads
        self.free = [model.declared[x] for x in sorted(x.data[1] for x in free_matrices(self.node))]

    @property
    def way(self) -> str:
        slopes = not self.node.heads.isdisjoint(("gradient", "jacobian", "diff"))
        ways = ["differences"] * slopes + ["sampling"] * self.is_sampled
        return " and ".join(ways) or "plain arithmetic"

    def _setting(self, point: Point) -> tuple[Setting, dict[str, int]]:
        names = (p.name for p in self.model.parameters if isinstance(p.symbol, m.Size))
        sizes = {name: int(point[name]) for name in names if name in point}
        return Setting(self.statement, point, sizes, self.node), sizes

    def sampled(self, instance: Instance, seed: int, budget: float, span: float | None = None) -> Estimate:
        setting, sizes = self._setting(instance.point)
        return estimates(setting, [self.node], sizes, instance.matrices, seed, budget, span=span)[0]

    def at(self, instance: Instance, seed: int, budget: float) -> tuple[Array, Array]:
        """The entries, row by row, and how far a right formula may be from each."""
        if self.is_sampled:
            if not (found := self.sampled(instance, seed, budget)).has_error:
                raise UnsupportedError(found.tail.words)
            return np.ravel(found.value), MARGIN * np.ravel(found.error)
        setting, sizes = self._setting(instance.point)
        (balls,) = on_matrices(setting, [self.node], sizes, instance.matrices)
        floor = FLAT * ("differences" in self.way)
        return np.array([to_float(x) for x in balls]), np.array([float(x.rad()) + floor for x in balls])


def _drawn(matrix: m.Named, shape: Sequence[int], rng: np.random.Generator, shift: float) -> Array:
    """A square matrix gains `shift` times I, which keeps its eigenvalues off the cut of a logarithm."""
    entries = np.round(rng.standard_normal(shape), 2)
    if matrix.label == "orthogonal":
        return np.asarray(np.linalg.qr(entries)[0] * rng.choice((-1, 1), shape[0]))
    if matrix.semidefinite_if is not None:
        return np.round(entries @ entries.T / shape[0] + np.eye(shape[0]) / 2, 2)
    entries = entries + entries.T if matrix.is_symmetric else entries
    return entries / 4 + shift * np.eye(shape[0]) if shift and shape[0] == shape[1] else entries


def _points(stated: Stated, conditions: Sequence[sp.Rel], pinned: Point, seed: int) -> Iterator[Point]:
    """At small sizes that differ, and then at larger ones, as the conditions and the domains need."""
    model, rng = stated.model, np.random.default_rng(seed)
    sizes = [p.symbol for p in model.parameters if isinstance(p.symbol, m.Size)]
    shares = (w for x in stated.free if isinstance(x, Deterministic) for w in x.weights if w.is_Rational)
    step = lcm(*(w.q for w in shares))
    roomy = [x.gts - x.lts >= SLACK if x.rel_op in "<=>=" and stated.is_sampled else x for x in conditions]
    for attempt in range(600):
        counts = rng.permutation(max(len(sizes), 3))[: len(sizes)] + 2
        counts += rng.integers(0, 2, len(sizes)) * (attempt >= 6) * (SLACK + 4 + attempt // 100 * 10)
        if attempt >= 60 and attempt % 2:
            # The conditions may leave only sizes that are equal, or 1.
            counts = rng.integers(1 + (attempt < 300), 4, len(sizes))
        values = {size: sp.Integer(step * int(k)) for size, k in zip(sizes, counts, strict=True)}
        own = (x for p in model.parameters for x in p.conditions if x.free_symbols <= values.keys())
        if all(meets(x, values) for x in (*roomy, *own) if x.free_symbols <= values.keys()):
            fixed = {**pinned, **{size.name: count for size, count in values.items()}}
            yield from sample_points(model.parameters, 1, seed + attempt, fixed)


def instances(stated: Stated, conditions: Sequence[sp.Rel], pinned: Point, seed: int) -> Iterator[Instance]:
    """Random ones, with sizes of their own. The other parameters keep the values that are `pinned`."""
    rng = np.random.default_rng(seed)
    for k, point in enumerate(_points(stated, conditions, pinned, seed)):
        values = {p.symbol: point[p.name] for p in stated.model.parameters}
        yield Instance(
            point,
            {
                x.name: _drawn(x, [int(side.xreplace(values)) for side in x.shape], rng, 2 * (k % 2))
                for x in stated.free
                if not isinstance(x, Deterministic)
            },
        )


def _disagreement(
    stated: Stated, value: Array, instance: Instance, seed: int, budget: float
) -> tuple[str, float]:
    """What differs, if anything does; and the smallest relative error that would have been seen."""
    for again in range(1 + stated.is_sampled):
        expected, allowed = stated.at(instance, seed + 1000 * again, budget * (1 + 3 * again))
        if value.shape != expected.shape:
            return f"it has {value.size} entries, and the statement as written has {expected.size}", 0
        scale = max(np.abs(expected).max(), np.abs(value).max())
        excess = np.nan_to_num(np.abs(value - expected) - allowed - 1e-10 * scale, nan=np.inf)
        if excess.max() <= 0:
            return "", float(allowed.max() / scale) if np.any(value) else 0.0
    k = int(excess.argmax())
    which = f"entry {k + 1}, counted by rows," if value.size > 1 else "it"
    return f"{which} is {value[k]:.8g}, and as written it is {expected[k]:.8g} ± {allowed[k]:.1g}", 0


def check_exact(
    stated: Stated,
    values: Callable[[Instance], object],
    tried: Iterator[Instance],
    count: int,
    seed: int,
    budget: float,
) -> Check:
    """`values` is what is checked, at `count` of the instances. `budget` is the work of one sampling."""
    name, margins, cause = f"{stated.name} against {stated.way}", list[float](), "no sizes were found to try"
    for k, instance in enumerate(islice(tried, count + 5)):
        try:
            with np.errstate(all="ignore"):
                value = np.ravel(np.asarray(values(instance)))
            failure, margin = _disagreement(stated, value, instance, seed + k, budget)
        except (*_NO_OPINION, ResolventError, ValueError) as error:
            cause = str(error).rstrip(".")
            if isinstance(error, UnsupportedError) and k:
                break
            continue
        if failure:
            failure = f"At {describe(instance.point) or 'random matrices'}, {failure}."
            return Check(name, False, DERIVATION, failure, len(margins) + 1, (failure,))
        if margin > 1:
            cause = "the second route is too noisy"
        elif len(margins := [*margins, margin]) == count:
            break
    if not margins:
        return Check(name, False, DERIVATION, f"Nothing was compared: {cause}.")
    within = f"within {MARGIN} standard errors, or " * stated.is_sampled + f"to {max(*margins, 1e-10):.0e}"
    points = f"{len(margins)} point{'s' * (len(margins) > 1)}"
    return Check(
        name, True, DERIVATION, f"At {points} they agree {within} of the largest entry.", len(margins)
    )
