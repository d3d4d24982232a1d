"""The complex roots of a polynomial, in a way that a time limit can stop."""

from typing import Any

from flint import acb, arb, fmpq_poly

from resolvent.derive.language.watching import CAN_WATCH, Child

# Roots can lie within about 2^-(degree × bits) of each other. Beyond this, Arb may take minutes in one call.
MOST_IN_PLACE = 1500


def complex_roots(polynomial: fmpq_poly) -> list[tuple[acb, int]]:
    """The roots and their multiplicities, as Arb gives them at the current precision."""
    size = polynomial.degree() * (polynomial.numer().height_bits() + polynomial.degree())
    if not CAN_WATCH or polynomial.degree() < 5 or size <= MOST_IN_PLACE:
        return list(polynomial.complex_roots())

    def as_integers() -> list[Any]:
        return [
            ([(x.mid().man_exp(), x.rad().man_exp()) for x in (root.real, root.imag)], count)
            for root, count in polynomial.complex_roots()
        ]

    return [(acb(*(arb(*part) for part in parts)), count) for parts, count in Child(as_integers).result()]
