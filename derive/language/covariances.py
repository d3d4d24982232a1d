"""The value of a covariance: its eigenvalues, a square matrix, or the law of its eigenvalues."""

from typing import Any, cast

import numpy as np
import sympy as sp
from numpy.typing import NDArray

from resolvent.derive.language.errors import InputError
from resolvent.derive.language.laws import Discrete, Law
from resolvent.derive.language.mixtures import Mixture
from resolvent.derive.language.validity import Condition, open_conditions
from resolvent.derive.language.vectors import Vector

# Of the matrices that stand in for covariances without a value.
SAMPLE_ORDER = 4


class CovarianceValue(Vector):
    """It is passed on as a vector is. `data` is a list of eigenvalues, or a matrix that is not diagonal.

    One eigenvalue is that multiple of I. `size` names its rows, which covariances of one size share.
    """

    size: str
    law: Law | None
    # Whether it was typed with numbers such as 1/3, which `data` holds only to 16 digits.
    is_rounded = False
    # Without the eigenvalues that are only noise, once they have been counted.
    rank: int | None = None

    def __new__(
        cls, name: str, size: str, data: NDArray[np.float64] | None = None, law: Law | None = None
    ) -> "CovarianceValue":
        value = super().__new__(cls, name, "nonnegative", data)
        assert isinstance(value, CovarianceValue)
        value.size, value.law = size, law
        return value

    @property
    def description(self) -> str:
        return "a covariance, as a square matrix or a list of eigenvalues"

    @property
    def is_given(self) -> bool:
        return self.data is not None or self.law is not None

    @property
    def is_dense(self) -> bool:
        return self.data is not None and self.data.ndim == 2

    @property
    def order(self) -> int:
        """0 for a law."""
        return 0 if self.data is None else len(self.data)

    def holding(self, data: NDArray[np.float64]) -> "CovarianceValue":
        return CovarianceValue(self.name, self.size, data)

    def following(self, law: Law) -> "CovarianceValue":
        return CovarianceValue(self.name, self.size, law=law)

    def sampled(self, count: int = SAMPLE_ORDER, seed: int = 0) -> "CovarianceValue":
        """A matrix with short entries and eigenvalues from 0.4 to 2.8, which commutes with no other."""
        stream = np.random.default_rng([seed, *self.name.encode()])
        basis = np.linalg.qr(stream.standard_normal((count, count)))[0]
        matrix = (basis * np.geomspace(0.5, 2.5, count) * stream.uniform(0.9, 1.1, count)) @ basis.T
        return self.holding(np.round((matrix + matrix.T) / 2, 2))

    def beside(self, other: "CovarianceValue") -> "CovarianceValue":
        """A sample that can meet the other in a trace."""
        return cast(CovarianceValue, super().sampled(max(other.order, 1)))

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.name, self.size, self.data, self.law

    def _hashable_content(self) -> tuple[str, ...]:
        return self.name, self.size, f"{self.order} {self._digest}", self._law_text

    @property
    def _law_text(self) -> str:
        return "" if self.law is None else str(sp.srepr(self.law))


def support_conditions(law: Law) -> list[Condition]:
    """What makes it a law of nonnegative numbers. Raises InputError if it never is one."""
    if isinstance(law, Mixture):
        return [*open_conditions(law), *(c for part, _ in law.components for c in support_conditions(part))]
    lows = [place for place, _ in law.point_masses] if isinstance(law, Discrete) else [law.support[0]]
    found = [Condition(low, sp.Ge, f"the law {law} gives negative eigenvalues") for low in lows]
    if any(c.margin.is_infinite or c.decided() is False for c in found):
        raise InputError(f"it is not positive semidefinite: {found[0].breach}.")
    return [*open_conditions(law), *(c for c in found if not c.decided())]
