"""Formulas that hold means over random matrices, at given sizes, by sampling the matrices as written.

Each outermost mean is sampled in groups of draws, and the jackknife over the groups gives the standard error
of whatever is made of those means. A mean inside another is sampled afresh for each outer draw that it
depends on. A function of such a mean is biased by c/draws, which is removed by comparing with half as many.
Rounding does not average out, so its effect on a few draws is measured and counted in full.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from resolvent.numerics import ensembles
from resolvent.numerics.ensembles import Array
from resolvent.numerics.errors import NoValueError, UnsupportedError
from resolvent.numerics.monte_carlo import BATCHES
from resolvent.numerics.statements.batches import Batch, plain, varies
from resolvent.numerics.statements.heavy_tails import Deviations, Tail, is_polynomial
from resolvent.numerics.statements.integrands import switches
from resolvent.numerics.statements.matrices import ENTRY_WORK, SLOPES, Setting
from resolvent.numerics.statements.nodes import Node, as_node
from resolvent.numerics.statements.proportions import value_of

MOST_DRAWS = 1_000_000
# In one group: the draws that measure the work, the fewest that will do, and the most work that memory holds.
PILOT_DRAWS, LEAST_DRAWS, GROUP_WORK = 2, 4, 0.04
# The draws of an inner mean for each draw of the outer one.
INNER_DRAWS = 32
# So many times the budget may be spent on the fewest draws.
OVERDRAFT = 10
# The entries of one random matrix.
MOST_ENTRIES = 1_000_000
# Rounding is measured on so many draws, with errors of this share, and followed through in so many trials.
ROUNDED_DRAWS, COARSENESS, ROUNDING_TRIALS = 64, 1e-15, 6


@dataclass(frozen=True)
class Estimate:
    """A scalar or a matrix, real or complex, with the standard error of each entry.

    The errors are infinite if the `tail` allows none, and `tail.words` then says why.
    """

    value: Array
    error: Array
    draws: int
    tail: Tail
    # What all the formulas that were sampled together took.
    work: float
    # The part of the error that more draws would not lessen.
    rounding: float = 0.0

    @property
    def has_error(self) -> bool:
        return self.tail <= Tail.UNSTEADY


def _variables(mean: Node) -> dict[str, Node]:
    return {leaf.data[1]: leaf for leaf in mean.parts[1:]}


@lru_cache(4096)
def free_matrices(node: Node) -> frozenset[Node]:
    """The named matrices that no mean in the node is taken over."""
    if node.head == "matrix":
        return frozenset([node])
    inside = frozenset[Node]().union(*(free_matrices(x) for x in node.parts if "matrix" in x.heads))
    bound = _variables(node) if node.head == "average" else {}
    return frozenset(leaf for leaf in inside if leaf.data[1] not in bound)


def _has_kinks(node: Node) -> bool:
    return next(switches(node, steep=False), None) is not None


class _Draws(Batch):
    """Inside a mean. `key` seeds the draws, so that they stay the same when anything else is moved."""

    key: tuple[int, ...] = ()
    count = 1
    # The part of its draws that an inner mean takes.
    part = slice(None)
    # Where the draws of each mean are recorded.
    deviations: dict[Any, Deviations]

    def inside(self, mean: Node, count: int, key: tuple[int, ...], repeats: int = 1) -> "_Draws":
        """`count` draws of the mean's matrices, beside each of the present draws taken `repeats` times."""
        inner, variables = copy(self), _variables(mean)
        wanted = {leaf.data[1] for leaf in free_matrices(mean)}

        def kept(values: Mapping[str, Any]) -> dict[str, Any]:
            own = {name: x for name, x in values.items() if name in wanted}
            return {name: np.repeat(x, repeats, 0) if varies(x) else x for name, x in own.items()}

        inner.given, inner._noise, inner._known = kept(self.given), kept(self._noise), {}
        inner.key, inner.count = key, count
        for name, leaf in variables.items():
            shape = [self._count(side) for side in leaf.parts[:2]]
            if shape[0] * shape[1] > MOST_ENTRIES:
                raise UnsupportedError(f"{name} has more than {MOST_ENTRIES:,} entries, too many to sample")
            rng = np.random.default_rng([len(key), *key, *name.encode()])
            inner._noise[name] = ensembles.kind_named(leaf.data[0]).noise(rng, (count, *shape))
        return inner

    def draws(self, mean: Node) -> Array:
        value = plain(self(mean.parts[0]))
        if not np.isfinite(value).all():
            raise NoValueError("some draws have no finite value")
        return value if varies(value) else np.broadcast_to(value, (self.count, *np.shape(value)))

    def _built(self, node: Node) -> Any:
        return plain(self._mean(node)) if node.head == "average" else super()._built(node)

    def _mean(self, mean: Node) -> Any:
        values = ({**self._noise, **self.given}.get(leaf.data[1]) for leaf in free_matrices(mean))
        is_tied = any(map(varies, values))
        outer, each = (self.count, INNER_DRAWS) if is_tied else (1, self.count + self.count % 2)
        draws = self.inside(mean, outer * each, (*self.key, 0), each).draws(mean)
        if self.part.step is None and not self._moved:
            self.deviations[mean].add(draws)
        found = draws.reshape(outer, each, *draws.shape[1:])[:, self.part].mean(axis=1)
        return found if is_tied else found[0]


@dataclass(frozen=True)
class _Groups:
    """One outermost mean: the mean of each group, the bias that was taken out, and a draw's rounding."""

    means: Array
    bias: Array
    rounding: Array


class _Statement(_Draws):
    """Outside the means. It takes them from all the groups, or from all but the one `left_out`."""

    def __init__(
        self, setting: Setting, sizes: Mapping[str, int], seed: int, groups: int, count: int
    ) -> None:
        super().__init__(setting, sizes, np.random.default_rng(seed))
        self.key, self.groups, self.count, self.jitter = (seed,), groups, count, 1e-14
        self.left_out: int | None = None
        self.is_biased = False
        # Whether each mean is moved by what its groups cannot show: rounding, and very rare events.
        self.is_moved = False
        self.span: float | None = None
        self.unseen: dict[Node, float] = {}
        self.deviations = defaultdict(Deviations)
        self.sampled: dict[tuple[Any, ...], _Groups] = {}

    def _group(self, mean: Node, group: int, part: slice, **changes: float) -> Array:
        plain_draws = _Draws.__new__(_Draws)
        plain_draws.__dict__.update(self.__dict__, part=part, **changes)
        return plain_draws.inside(mean, plain_draws.count, (*self.key, group)).draws(mean)

    def _rounding(self, mean: Node) -> Array:
        count, whole = min(self.count, ROUNDED_DRAWS), slice(None, None, 1)
        fine, coarse = (
            self._group(mean, 0, whole, count=count, jitter=0, coarseness=x) for x in (0, COARSENESS)
        )
        return np.asarray(np.abs(coarse - fine).mean(axis=0))

    def _tail(self, mean: Node) -> Tail:
        tail = self.deviations[mean].tail(is_polynomial(mean), _has_kinks(mean))
        return tail if self.span is None else min(tail, Tail.NO_VARIANCE)

    def _unseen(self, mean: Node) -> float:
        """What events that no draw met may add to a bounded mean."""
        if self.span is None or self.span == np.inf or self._tail(mean) == Tail.LIGHT:
            return 0.0
        return 3 * self.span / (self.groups * self.count)

    def _sampled(self, mean: Node, is_first: bool) -> _Groups:
        means, biases = [], []
        for group in range(self.groups):
            draws = self._group(mean, group, slice(None))
            self.work[2] += 3 * ENTRY_WORK * draws.size
            if is_first:
                self.deviations[mean].add(draws)
            whole = halves = draws.mean(axis=0)
            if "average" in mean.parts[0].heads:
                halves = sum(self._group(mean, group, slice(k, None, 2)).mean(axis=0) for k in (0, 1)) / 2
            means.append(2 * whole - halves)
            biases.append(halves - whole)
        return _Groups(
            np.array(means),
            np.mean(biases, axis=0),
            self._rounding(mean) if self.groups > 1 else np.zeros(()),
        )

    def _mean(self, mean: Node) -> Any:
        held = sorted(leaf.data[1] for leaf in free_matrices(mean) if leaf.data[1] in self.given)
        key = mean, *self._moved.items(), *(np.asarray(self.given[name]).tobytes() for name in held)
        if key not in self.sampled:
            self.sampled[key] = self._sampled(mean, mean not in self.deviations)
        groups = self.sampled[key]
        if self.is_moved:
            share = self.rng.standard_normal() + self.rng.standard_normal(groups.rounding.shape)
            return groups.means.mean(axis=0) + share * (groups.rounding + self.unseen[mean])
        if self.left_out is None:
            return groups.means.mean(axis=0) + self.is_biased * groups.bias
        return (groups.means.sum(axis=0) - groups.means[self.left_out]) / (self.groups - 1)

    def values(
        self, formulas: Sequence[Node], left_out: int | None = None, is_biased: bool = False
    ) -> list[Any]:
        self.left_out, self.is_biased, self._known = left_out, is_biased, {}
        return [self(formula) for formula in formulas]

    def moved(self, formulas: Sequence[Node], values: Sequence[Any]) -> list[Array]:
        """How far the values move with what the groups cannot show."""
        self.is_moved, self.unseen = True, {mean: self._unseen(mean) for mean in self.deviations}
        trials = [self.values(formulas) for _ in range(ROUNDING_TRIALS)]
        self.is_moved = False
        gaps = (np.abs(np.array(rest) - x) for x, *rest in zip(values, *trials, strict=True))
        return [np.nan_to_num(np.sqrt(np.mean(gap**2, axis=0)), nan=np.inf) for gap in gaps]

    def tail(self, formula: Node) -> Tail:
        if self.span is not None and self.span < np.inf:
            return Tail.LIGHT
        means = (node for node in formula.walk() if node.head == "average" and node in self.deviations)
        return max(map(self._tail, means), default=Tail.LIGHT)


def _written_out(node: Node, sample: Batch) -> Node:
    """With the sums of means written out, so that each term is one node and is sampled once."""

    def rule(part: Node) -> Node | None:
        if "average" not in part.heads or "terms" not in part.heads:
            return part
        if part.head != "terms":
            return None
        low, high = (round(float(sample(end))) for end in part.parts[1:])
        terms = [part.parts[0].substituted({part.data[0][0]: as_node(k)}) for k in range(low, high + 1)]
        return _written_out(Node("add", None, tuple(terms)), sample) if terms else part

    return node.rewritten(rule)


def _refuse_what_cannot_be_sampled(subject: Node, given: Mapping[str, Array]) -> None:
    for leaf in free_matrices(subject):
        kind = ensembles.kind_named(leaf.data[0])
        is_drawn = not kind.build or kind.noise(np.random.default_rng(0), (1, 1)) is not None
        if is_drawn and leaf.data[1] not in given and not value_of(leaf):
            raise UnsupportedError(f"{leaf.data[1]} needs a value, since no mean is taken over it")
    for node in subject.walk():
        if node.head in SLOPES and any(map(_has_kinks, node.parts[0].outermost("average"))):
            raise UnsupportedError("sampling takes no derivative of a mean that has a kink or a jump")


def estimates(
    setting: Setting,
    formulas: Sequence[Node],
    sizes: Mapping[str, int],
    given: Mapping[str, Array],
    seed: int = 0,
    budget: float = 1.0,
    most_draws: int = MOST_DRAWS,
    span: float | None = None,
) -> list[Estimate]:
    """The formulas at these sizes and fixed matrices, all from the same draws.

    `setting` is `Setting(statement, point, sizes, sum of the formulas)`. To compare two sides, add their
    difference as a formula: its error allows for what they share. `budget` is work, in units of about a
    second, and fixes the number of draws. A 1 × 1 matrix may come back as a scalar.
    A `span` says that the means exist, and that the draws of each lie in an interval of that length.

    Raises UnsupportedError for what cannot be sampled or costs too much, and NoValueError if some draws have
    no value, as when a matrix to be inverted is singular.
    """
    _refuse_what_cannot_be_sampled(Node("add", None, tuple(formulas)), given)

    def started(groups: int, count: int) -> _Statement:
        statement = _Statement(setting, sizes, seed, groups, count)
        statement.given, statement.refuses_singular = given, groups == 1
        statement.span = span
        return statement

    try:
        with threadpool_limits(1), np.errstate(all="ignore"):
            formulas = [_written_out(formula, started(1, 1)) for formula in formulas]
            (pilot := started(1, PILOT_DRAWS)).values(formulas)
            statement = started(*_plan(pilot.work, budget, most_draws))
            values = statement.values(formulas)
            biased = statement.values(formulas, is_biased=True)
            others = [statement.values(formulas, k) for k in range(statement.groups)]
            moved = statement.moved(formulas, values)
            tails = [statement.tail(formula) for formula in formulas]
    except np.linalg.LinAlgError:
        raise NoValueError("a matrix is singular") from None
    draws, work = statement.groups * statement.count, float(statement.work.sum())
    return [
        Estimate(
            np.asarray(value),
            np.asarray(_error(value, rest, shifted, tail, setting) + lost),
            draws,
            tail,
            work,
            0.0 if any(statement.unseen.values()) else float(lost.max()),
        )
        for value, shifted, tail, lost, *rest in zip(values, biased, tails, moved, *others, strict=True)
    ]


def _plan(pilot: Array, budget: float, most_draws: int) -> tuple[int, int]:
    """The number of groups, and of draws in each."""
    each, overhead = max(pilot[1:].sum(), 1e-9) / PILOT_DRAWS, 2 * pilot[0]
    if BATCHES * (LEAST_DRAWS * each + overhead) > OVERDRAFT * max(budget, 1):
        raise UnsupportedError("it is too costly to sample at these sizes")
    draws = min(most_draws, max(budget - BATCHES * overhead, budget / 2) / each)
    groups = max(BATCHES, min(round(draws * each / GROUP_WORK), round(draws / LEAST_DRAWS)))
    return groups, max(LEAST_DRAWS, round(draws / groups))


def _error(value: Any, others: Sequence[Any], biased: Any, tail: Tail, setting: Setting) -> Array:
    """The jackknife's standard error, widened by its estimate of the bias and by that of inner means."""
    if not np.isfinite(value).all():
        raise NoValueError("it has no finite value")
    if tail > Tail.UNSTEADY:
        return np.full(np.shape(value), np.inf)
    shifts = np.array(others) - value
    variance = (len(others) - 1) * np.var(shifts, axis=0)
    bias = (len(others) - 1) * np.abs(shifts.mean(axis=0)) + np.abs(biased - value)
    # The truncation of a difference is the same in every draw, so no spread reveals it.
    rounding = (1e3 * setting.step**2 if setting.has_slopes else 1e-13) * np.abs(value).max()
    return np.asarray(np.nan_to_num(np.sqrt(variance + bias**2), nan=np.inf) + rounding)
