"""The semidefinite order between two matrices that have values, and a direction that shows it to fail."""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np
import sympy as sp
from flint import acb, acb_mat, arb, fmpq, fmpq_mat

from resolvent.derive.language import matrices as m
from resolvent.derive.language import work
from resolvent.derive.language.errors import PrecisionError, UndefinedError
from resolvent.derive.language.matrix_kinds import is_semidefinite
from resolvent.derive.proofs.matrix_values import Value

Direction = tuple[int, ...]
# A ball wider than this, beside the largest entry, tells nothing.
_WIDEST = fmpq(1, 10**40)
# The largest entry that is compared, and the share of the largest below which an entry counts as an error.
_RANGE, _NEGLIGIBLE = arb(2) ** 2000, arb(2) ** -400


class NotRealError(UndefinedError):
    """The sides have values, which no order compares."""


def ordered_gap(lhs: sp.Basic, operator: str, rhs: sp.Basic) -> sp.Basic:
    """The greater side less the smaller."""
    low, high = (lhs, rhs) if operator[0] == "<" else (rhs, lhs)
    return high if isinstance(low, m.Zero) else -low if isinstance(high, m.Zero) else high - low


def difference(low: Value, high: Value) -> Value:
    is_exact = isinstance(low, fmpq_mat) and isinstance(high, fmpq_mat)
    return high - low if is_exact else acb_mat(high) - acb_mat(low)


def is_asymmetric(gap: Value) -> bool:
    """Whether it certainly differs from its transpose."""
    return not all(acb(x).contains(0) for x in (gap - gap.transpose()).entries())


def quadratic_form(matrix: Value, direction: Direction) -> Value:
    v = type(matrix)([[x] for x in direction])
    return (v.transpose() * matrix * v)[0, 0]


def require_real(values: Sequence[acb]) -> None:
    if not all(x.is_finite() for x in values):
        raise UndefinedError("A side may be undefined.")
    if not all(x.imag.contains(0) for x in values):
        raise NotRealError("A side is not real.")


def _centre(gap: Value) -> tuple[fmpq_mat, fmpq]:
    """A rational symmetric matrix, and a bound on its distance from the symmetric part of the gap."""
    if isinstance(gap, fmpq_mat):
        return (gap + gap.transpose()) / 2, fmpq(0)
    require_real(gap.entries())
    # As fractions, exp(10^9) and exp(-10^9) would have a billion digits.
    if (largest := max(x.real.abs_upper() for x in gap.entries())) > _RANGE:
        raise PrecisionError("The entries are too large to compare.")
    least = (largest.max(1 / _RANGE) * _NEGLIGIBLE).upper()
    kept = [
        [x.real if x.real.mid().abs_upper() > least else arb(0, abs(x.real).upper()) for x in row]
        for row in gap.tolist()
    ]
    middle = fmpq_mat([[x.mid().fmpq() for x in row] for row in kept])
    widest = max(x.rad() for row in kept for x in row)
    radius = gap.nrows() * (max(widest, least) if widest > 0 else widest).fmpq()
    if radius > _WIDEST * (1 + max(map(abs, middle.entries()))):
        raise PrecisionError("The balls are too wide to compare.")
    return (middle + middle.transpose()) / 2, radius


def _floats(matrix: fmpq_mat, unit: fmpq) -> np.ndarray:
    return np.array([[float(x / unit) for x in row] for row in matrix.tolist()])


def _by_elimination(matrix: fmpq_mat) -> list[fmpq]:
    """A vector with a negative form if there is one, and otherwise one with the form 0."""
    n = matrix.nrows()
    basis, null = fmpq_mat([[int(i == j) for j in range(n)] for i in range(n)]), []
    for k in range(n):
        form, rows = basis * matrix * basis.transpose(), basis.tolist()
        if (pivot := form[k, k]) < 0:
            return list(rows[k])
        if pivot > 0:
            shares = fmpq_mat([[form[i, k] / pivot if i > k else 0] for i in range(n)])
            basis -= shares * fmpq_mat([rows[k]])
            continue
        for j in (j for j in range(k + 1, n) if form[k, j] != 0):
            step = -(abs(form[j, j]) + 1) / form[k, j]
            return [step * x + y for x, y in zip(rows[k], rows[j], strict=True)]
        null = rows[k]
    return list(null)


def _directions(matrix: fmpq_mat) -> Iterator[Direction]:
    """Simple ones first. The last is sure to serve."""
    n = matrix.nrows()
    yield from (tuple(int(i == k) for i in range(n)) for k in range(n))
    for j, k in combinations(range(min(n, 6)), 2):
        yield from (tuple((i == j) + sign * (i == k) for i in range(n)) for sign in (1, -1))
    lowest = np.linalg.eigh(_floats(matrix, max(map(abs, matrix.entries()))))[1][:, 0]
    for largest in (1, 2, 3, 5, 10, 100):
        yield tuple(round(x) for x in largest * lowest / max(lowest, key=abs))
    exact = _by_elimination(matrix)
    whole = [int(x.p) * math.lcm(*(int(y.q) for y in exact)) // int(x.q) for x in exact]
    yield tuple(x // math.gcd(*whole) for x in whole)


def failing_direction(gap: Value, strict: bool) -> Direction | None:
    """A whole vector v for which vᵀ·gap·v is certainly negative, or with `strict` not positive."""
    centre, radius = _centre(gap)
    n = gap.nrows()
    raised = centre + radius * fmpq_mat([[int(i == j) for j in range(n)] for i in range(n)])
    bits = max(x.height_bits() for x in raised.entries())
    work.spend(1e-4 + 2e-7 * n**3 + 3e-10 * n**4 * bits)
    if is_semidefinite(raised) and (not strict or radius > 0 or raised.det() != 0):
        return None
    forms = ((v, quadratic_form(raised, v)) for v in _directions(raised))
    return next(v for v, form in forms if form < 0 or (strict and form == 0))


def relative_slack(low: Value, high: Value) -> float:
    """The least eigenvalue of the gap that is not 0, beside the sides."""
    a, b = _centre(low)[0], _centre(high)[0]
    if not (unit := max(map(abs, a.entries() + b.entries()))):
        return 0.0
    return float(min((x for x in np.linalg.eigvalsh(_floats(b - a, unit)) if x > 1e-13), default=0.0))
