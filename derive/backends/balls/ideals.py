"""The common zeros of polynomials over the rationals, as roots of one polynomial in one variable."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from flint import fmpq, fmpq_mat, fmpq_mpoly, fmpq_poly, fmpz_mpoly, fmpz_mpoly_ctx, fmpz_mpoly_vec

MAX_ZEROS = 64
MAX_DEGREE = 400
# Buchberger's algorithm is stopped after this many reductions, or this many bits of results in all.
MAX_REDUCTIONS = 600
MAX_BITS = 1_000_000
# The coordinates of n zeros take about n³ times the bits of an entry of a multiplication matrix.
MAX_COORDINATE_BITS = 10_000_000

Monomial = tuple[int, ...]


class TooLarge(Exception):
    """The elimination would pass its size budget."""


class InfinitelyMany(Exception):
    """The complex zeros are not isolated."""


@dataclass(frozen=True)
class Zeros:
    """The distinct zeros are (coordinates[0](u), coordinates[1](u), ...) at the roots u of `polynomial`."""

    polynomial: fmpq_poly
    coordinates: list[fmpq_poly]


def substitute(polynomial: fmpq_mpoly, values: Sequence[Any]) -> Any:
    """The polynomial at balls, or at polynomials in one variable."""
    total = 0 * values[0]
    for exponents, coefficient in polynomial.terms():
        for value, exponent in zip(values, exponents, strict=True):
            coefficient = value ** int(exponent) * coefficient if exponent else coefficient
        total = total + coefficient
    return total


def _lead(polynomial: fmpz_mpoly) -> Monomial:
    return tuple(map(int, polynomial.monomial(0)))


def _divides(a: Monomial, b: Monomial) -> bool:
    return all(i <= j for i, j in zip(a, b, strict=True))


def groebner(polynomials: Sequence[fmpq_mpoly]) -> list[fmpq_mpoly]:
    """A Gröbner basis. FLINT's own routine lacks Buchberger's criteria, which spare most reductions."""
    rationals = polynomials[0].context()
    integers = fmpz_mpoly_ctx.get(rationals.names(), rationals.ordering())
    waiting = []
    for polynomial in polynomials:
        scale = fmpq_poly(polynomial.coeffs()).denom()
        waiting.append(integers.from_dict({m: (c * scale).p for m, c in polynomial.terms()}))
    basis: list[fmpz_mpoly] = []
    leads: list[Monomial] = []
    pairs: dict[tuple[int, int], Monomial] = {}
    active: list[int] = []
    bits = reductions = 0
    while waiting or pairs:
        if waiting:
            new = waiting.pop()
        else:
            i, j = min(pairs, key=lambda pair: (sum(pairs[pair]), pair))
            multiple = pairs.pop((i, j))
            if any(
                k not in (i, j)
                and _divides(lead, multiple)
                and (min(i, k), max(i, k)) not in pairs
                and (min(j, k), max(j, k)) not in pairs
                for k, lead in enumerate(leads)
            ):
                continue
            new = basis[i].spoly(basis[j])
        if active and not new.is_zero():
            new = new.reduction_primitive_part(fmpz_mpoly_vec([basis[k] for k in active], integers))
        reductions += 1
        bits += sum(c.bit_length() + 64 for c in new.coeffs())
        if reductions > MAX_REDUCTIONS or bits > MAX_BITS:
            raise TooLarge
        if new.is_zero():
            continue
        lead = _lead(new)
        for k, other in enumerate(leads):
            if any(a and b for a, b in zip(lead, other, strict=True)):
                pairs[k, len(basis)] = tuple(map(max, lead, other))
        active = [*(k for k in active if not _divides(lead, leads[k])), len(basis)]
        basis.append(new)
        leads.append(lead)
    return [rationals.from_dict(basis[k].to_dict()) for k in active]


def _multiplications(basis: Sequence[fmpq_mpoly]) -> list[fmpq_mat]:
    """Multiplication by each variable in the quotient ring, whose first basis vector is 1."""
    context = basis[0].context()
    n, leads = context.nvars(), [_lead(g) for g in basis]
    if not all(any(lead[i] == sum(lead) for lead in leads) for i in range(n)):
        raise InfinitelyMany
    standard = [(0,) * n]
    for monomial in standard:
        for i in range(n):
            raised = tuple(e + (k == i) for k, e in enumerate(monomial))
            if raised not in standard and not any(_divides(lead, raised) for lead in leads):
                standard.append(raised)
        if len(standard) > MAX_ZEROS:
            raise TooLarge
    rows = {monomial: row for row, monomial in enumerate(standard)}
    matrices = []
    for variable in context.gens():
        matrix = fmpq_mat(len(rows), len(rows))
        for monomial, column in rows.items():
            remainder = variable * context.term(exp_vec=monomial)
            while not all(m in rows for m in remainder.monoms()):
                for g in basis:
                    remainder %= g
            for m, coefficient in remainder.terms():
                matrix[rows[m], column] = coefficient
        if len(rows) ** 3 * max(entry.height_bits() for entry in matrix.entries()) > MAX_COORDINATE_BITS:
            raise TooLarge
        matrices.append(matrix)
    return matrices


def squarefree(polynomial: fmpq_poly) -> fmpq_poly:
    return polynomial // polynomial.gcd(polynomial.derivative())


def common_zeros(polynomials: Sequence[fmpq_mpoly]) -> Zeros:
    """Raises InfinitelyMany or TooLarge."""
    context, u = polynomials[0].context(), fmpq_poly([0, 1])
    polynomials = [p for p in polynomials if not p.is_zero()]
    if not polynomials:
        raise InfinitelyMany
    if context.nvars() == 1 and len(polynomials) == 1:
        if polynomials[0].total_degree() > MAX_DEGREE:
            raise TooLarge
        return Zeros(squarefree(substitute(polynomials[0], [u])), [u])
    basis = groebner(polynomials)
    if any(g.is_constant() for g in basis):
        return Zeros(fmpq_poly([1]), [])
    matrices = _multiplications(basis)
    if (zeros := _along(matrices, 1)) is not None:
        return zeros
    # Seidenberg: with the squarefree part of each variable's eliminant, no zero is multiple.
    for variable, matrix in zip(context.gens(), matrices, strict=True):
        basis.append(sum(c * variable**k for k, c in enumerate(squarefree(matrix.charpoly()).coeffs())))
    matrices = _multiplications(groebner(basis))
    base = 2
    while (zeros := _along(matrices, base)) is None:
        base += 1
    return zeros


def _along(matrices: Sequence[fmpq_mat], base: int) -> Zeros | None:
    """The zeros in terms of u = Σ baseⁱ·xᵢ, if the powers of u span the quotient ring and it is reduced."""
    size = matrices[0].nrows()
    form = sum((base**i * matrix for i, matrix in enumerate(matrices)), fmpq_mat(size, size))
    powers = [fmpq_mat(size, 1, [fmpq(k == 0) for k in range(size)])]
    for _ in range(size):
        powers.append(form * powers[-1])
    targets = [powers.pop(), *(matrix * powers[0] for matrix in matrices)]
    krylov, right = (fmpq_mat([v.entries() for v in vectors]).transpose() for vectors in (powers, targets))
    try:
        top, *coordinates = map(fmpq_poly, krylov.solve(right).transpose().tolist())
    except ZeroDivisionError:
        return None
    return Zeros(squarefree(fmpq_poly([0, 1]) ** size - top), coordinates)
