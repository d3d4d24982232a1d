"""Given covariances, at the orders that a simulation asks for."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from resolvent.numerics.ensembles import Array
from resolvent.numerics.errors import UnsupportedError

# A law's eigenvalues are evenly spaced among so many times as many draws.
OVERDRAWN = 16


class Given:
    """The value of one covariance: a list of eigenvalues, of which one fits any order, or a matrix."""

    def __init__(self, array: Array) -> None:
        self.array: Array = array
        self.order = len(array)

    @cached_property
    def eigenvalues(self) -> Array:
        if self.array.ndim == 1:
            return self.array
        found = np.linalg.eigvalsh(self.array)
        return np.asarray(np.where(found > (4 + self.order**0.5) * 2.0**-52 * found[-1], found, 0))

    @property
    def matrix(self) -> Array:
        return self.array if self.array.ndim == 2 else np.asarray(np.diag(self.array))


def evenly_spaced(count: int, n: int, shift: float) -> Array:
    """n of so many places. Over a uniform shift in [0, 1), each place is taken n/count times on average."""
    return np.asarray(np.minimum((np.arange(n) + shift) * count // n, count - 1).astype(int))


class Joint:
    """The covariances of one size, which keep how they lie to each other.

    If they commute, their rows of eigenvalues are repeated or thinned evenly, which has no bias. One dense
    matrix counts as its eigenvalues, since the random matrices beside it have no preferred basis. Dense ones
    that meet are repeated along the diagonal, so the order must be a multiple of their `unit`.
    """

    def __init__(self, members: Mapping[str, Given]) -> None:
        self.members = members
        large = [given for given in members.values() if given.order > 1]
        self.order = max((given.order for given in large), default=1)
        self.unit = self.order if len(large) > 1 and any(given.array.ndim == 2 for given in large) else 1

    @cached_property
    def _columns(self) -> dict[str, Array]:
        """Sorted by the one that is furthest from flat, so that every part of its spectrum is taken."""
        columns = {name: np.broadcast_to(x.eigenvalues, self.order) for name, x in self.members.items()}
        rows = np.lexsort(sorted(columns.values(), key=lambda x: x.max() / (x.mean() or 1)))
        return {name: column[rows] for name, column in columns.items()}

    def at(self, name: str, n: int, shift: float) -> Array:
        if n == (given := self.members[name]).order and given.array.ndim == 2:
            return given.matrix
        if self.unit == 1 or given.order == 1:
            return np.diag(self._columns[name][evenly_spaced(self.order, n, shift)])
        if n % self.unit:
            raise UnsupportedError(f"{name} has the order {self.unit}, and fits only multiples of that")
        return np.kron(np.eye(n // self.unit), given.matrix)


def quantiles(
    draw: Callable[[np.random.Generator, tuple[int, int]], Any], n: int, rng: np.random.Generator
) -> Array:
    """Eigenvalues close to the quantiles of a law, whose means have no bias."""
    drawn = np.sort(draw(rng, (1, OVERDRAWN * n))[0])
    return np.asarray(drawn[evenly_spaced(len(drawn), n, rng.random())])
