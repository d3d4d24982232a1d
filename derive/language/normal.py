"""The normal law of a vector, with any mean and covariance."""

from collections.abc import Sequence

import sympy as sp

from resolvent.derive.language.laws import Law


class Normal(Law):
    """One entry of `mean`, and one row of `covariance`, for each variable of the expectation."""

    def __new__(cls, mean: Sequence[sp.Expr], covariance: Sequence[Sequence[sp.Expr]]) -> "Normal":
        rows = sp.Tuple(*(sp.Tuple(*row) for row in covariance))
        law: Normal = super().__new__(cls, sp.Tuple(*mean), rows)
        return law

    @property
    def mean(self) -> tuple[sp.Expr, ...]:
        return tuple(self.args[0])

    @property
    def covariance(self) -> sp.ImmutableMatrix:
        return sp.ImmutableMatrix([list(row) for row in self.args[1]])

    def marginal(self, kept: Sequence[int]) -> "Normal":
        """The law of the variables at these places, in this order."""
        return Normal([self.mean[i] for i in kept], [[self.args[1][i][j] for j in kept] for i in kept])


def as_normal(law: Law, size: int) -> Normal:
    """A normal law, standard or not, with its mean and covariance written out."""
    return law if isinstance(law, Normal) else Normal([sp.S.Zero] * size, sp.eye(size).tolist())
