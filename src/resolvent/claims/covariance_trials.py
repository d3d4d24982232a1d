"""The covariances at which a claim about every covariance is tried, the plainest first."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from resolvent.derive.language.covariances import CovarianceValue

Values = Mapping[str, CovarianceValue]
# Each row has the values of a first, a second and a third covariance. More of them go round, scaled.
_PLAIN: tuple[tuple[Any, ...], ...] = (
    ([1], [1], [1]),
    ([2], [3], [5]),
    ([1, 2], [2, 1], [1, 3]),
    ([1, 2], [1, 3], [3, 1]),
    ([0, 1], [1, 0], [1, 1]),
    ([0, 1], [0, 2], [0, 1]),
)
_TURNED = (
    ([1, 2], [[2, 1], [1, 1]], [[1, -1], [-1, 3]]),
    ([1, 0], [[1, 1], [1, 1]], [[1, -2], [-2, 4]]),
    ([[1, 1], [1, 1]], [1, 0], [[1, -2], [-2, 4]]),
    ([1, 2, 5], [[2, 1, 0], [1, 3, -1], [0, -1, 1]], [[3, -1, 1], [-1, 1, 0], [1, 0, 2]]),
    ([100, 0.01], [[50, 49], [49, 50]], [[1, -10], [-10, 100]]),
    ([[1, 10], [10, 100]], [100, 0], [[1, -1], [-1, 1]]),
)
_EXTREME = (
    ([1000], [0.001], [1]),
    ([0.001], [1000], [1]),
    ([0.001, 1, 1000], [1000, 1, 0.001], [1, 0.001, 1000]),
    ([0.001, 1, 1000], [0.001, 1, 1000], [1000, 1, 1]),
    ([0] * 9 + [100], [0] * 9 + [100], [1] * 10),
    ([0] + [100] * 9, [100] + [0] * 9, [1] * 10),
    ([0] * 99 + [1], [0] * 99 + [1], [1] * 100),
    ([1] * 99 + [1e6], [1e6] + [1] * 99, [1] * 100),
    ([1e-9, 1], [1, 1e9], [1, 1]),
    ([1e9], [1e9], [1e9]),
    ([1e-9], [1e-9], [1e-9]),
    ([0], [1], [1]),
    ([1], [0], [1]),
    ([0], [0], [0]),
)
# The eigenvalues of a trial that has no symmetry to hide an error.
_GENERIC = ([0.3, 1, 2.5, 4], [1.5, 0.2, 3, 0.7], [2, 5, 0.5, 1.2])
DRAWN = 12
_DIRECTIONS = ((1, 0), (1, 0), (1, 1), (1, -1), (3, 1), (10, 1), (10, -1), (1, 3))
# A dense trial is not made beside a given covariance of a higher order.
MAX_DENSE = 12


class Trial(NamedTuple):
    values: Values
    # Whether it is invertible, has distinct eigenvalues, and commutes with no other covariance of its size.
    is_generic: bool

    @property
    def nullity(self) -> float:
        """The largest share of zeros among the eigenvalues that are listed."""
        lists = (value.data for value in self.values.values() if not value.is_dense)
        return max((float(np.mean(data == 0)) for data in lists), default=0)


def _typed(value: CovarianceValue) -> str:
    """As the command line takes it: its eigenvalues, or its rows."""
    assert value.data is not None

    def listed(numbers: NDArray[np.float64]) -> str:
        return ",".join(repr(float(x)).removesuffix(".0") for x in numbers)

    return f"[{','.join(f'[{listed(row)}]' for row in value.data)}]" if value.is_dense else listed(value.data)


def typed_covariances(bindings: Mapping[str, object]) -> dict[str, str]:
    return {name: _typed(value) for name, value in bindings.items() if isinstance(value, CovarianceValue)}


def _drawn(rng: np.random.Generator, order: int, is_dense: bool) -> NDArray[np.float64]:
    if not is_dense:
        return np.array([float(f"{x:.1g}") for x in 10 ** rng.uniform(-2, 2, order)])
    factor = rng.integers(-3, 4, (order, rng.integers(1, order + 1))) * rng.choice((1, 1, 3), (order, 1))
    return np.asarray(factor @ factor.T, float)


def _fitted(data: NDArray[np.float64], given: Sequence[CovarianceValue]) -> NDArray[np.float64] | None:
    """The data at the order of those given covariances that it may meet, if it can have that order."""
    orders = {other.order for other in given if other.order != 1}
    if not orders or len(data) == 1:
        return data
    if (order := max(orders)) < 2 or (data.ndim == 2 and order > MAX_DENSE):
        return None
    if data.ndim == 1:
        return np.resize(data, order)
    return np.asarray(np.kron(np.eye(-(-order // len(data))), data)[:order, :order], float)


def _of_rank_one(rng: np.random.Generator) -> NDArray[np.float64]:
    """Inequalities that hold for numbers fail where such matrices are large and nearly aligned."""
    direction = np.array(_DIRECTIONS[rng.integers(len(_DIRECTIONS))], float)
    return np.asarray(np.outer(direction, direction) * rng.choice((1, 1, 10, 100)))


def trials(
    free: Sequence[CovarianceValue], given: Sequence[CovarianceValue], seed: int, more: int = 0
) -> Iterator[Trial]:
    """Values for the `free` covariances. Only those that share a size with another are ever dense.

    Those get `more` trials, of rank one.
    """
    rng = np.random.default_rng(seed)
    peers = [[x for x in (*free, *given) if x.size == value.size and x.order != 1] for value in free]
    meets = any(len(own) > 1 for own in peers)

    def listed(row: Sequence[Any]) -> list[NDArray[np.float64]]:
        places = ([x for x in own if not x.is_given].index(v) for v, own in zip(free, peers, strict=True))
        return [np.array(row[k % 3], float) * (1 + k // 3) for k in places]

    generic = [np.asarray(value.sampled(seed=seed).data) for value in free] if meets else listed(_GENERIC)
    rows = [(listed(row), False) for row in (*_PLAIN, *_TURNED[: 4 * meets])]
    rows += [(generic, True), *((listed(row), False) for row in (*_TURNED[4 : 6 * meets], *_EXTREME))]
    rows += [([_drawn(rng, 2 + k % 3, meets and k % 4 > 0) for _ in free], False) for k in range(DRAWN)]
    rows += [([_of_rank_one(rng) for _ in free], False) for _ in range(more * meets)]
    seen = []
    for datas, is_generic in rows:
        fits = [_fitted(data, [x for x in own if x.is_given]) for data, own in zip(datas, peers, strict=True)]
        values = {v.name: v.holding(_plainest(x)) for v, x in zip(free, fits, strict=True) if x is not None}
        if len(values) == len(free) and values not in seen:
            seen.append(values)
            yield Trial(values, is_generic)


def _plainest(data: NDArray[np.float64]) -> NDArray[np.float64]:
    is_diagonal = data.ndim == 2 and np.array_equal(data, np.diag(data.diagonal()))
    return data.diagonal() if is_diagonal else data
