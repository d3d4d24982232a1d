"""A step of a built-in derivation that is proved as it is shown."""

import sympy as sp

from resolvent.derive.language.errors import ResolventError
from resolvent.derive.language.steps import Step, equal
from resolvent.derive.proofs.matrix_identities import prove_identity


def proved(title: str, lhs: sp.Basic, rhs: sp.Basic) -> Step:
    """The claim as a step. Raises unless it is proved, here and now."""
    proof = prove_identity(lhs, rhs)
    if proof is None or proof.real_part_only:
        raise ResolventError(f"The derivation could not prove this step: {title}")
    return Step(
        f"{title} Proved by noncommutative reduction, wherever its inverses exist.", (equal(lhs, rhs),)
    )
