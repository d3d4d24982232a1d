"""Proofs of exact matrix identities, which claim equality where both sides are defined."""

import math
from contextlib import suppress
from dataclasses import dataclass

import sympy as sp

from resolvent.derive.calculus.matrices.block_forms import with_declared_blocks, with_smaller_determinants
from resolvent.derive.calculus.matrices.determinants import equal_logarithms, equal_products
from resolvent.derive.calculus.matrices.gradients.conditions import almost_always_invertible
from resolvent.derive.calculus.matrices.gradients.steps import by_continuity, with_steps
from resolvent.derive.calculus.matrices.normal_form import ROUNDS, pinned_symbols, rewrite_to_zero
from resolvent.derive.calculus.matrices.variation import DIFFS, differentiated
from resolvent.derive.language import matrices as m
from resolvent.derive.language.claims import Link
from resolvent.derive.language.errors import BeyondMethod
from resolvent.derive.language.printing import text
from resolvent.derive.language.steps import Step, equal
from resolvent.derive.proofs.matrix_trials import GENERIC, MatrixTrials

_SHORT_SEARCH = 4


@dataclass(frozen=True)
class Proof:
    """With `real_part_only`, the sides are sums of logarithms whose imaginary parts may differ."""

    steps: tuple[Step, ...]
    # What the statement itself inverts, divides by or takes the logarithm of.
    invertible: tuple[str, ...]
    real_part_only: bool = False


def _inverted(statement: sp.Basic) -> set[sp.Basic]:
    found = {node.matrix for node in statement.atoms(m.Inverse, m.LogDeterminant)}
    divisors = {node.base for node in statement.atoms(sp.Pow) if node.exp.is_negative}
    divisors |= {node.args[0] for node in statement.atoms(sp.log)}
    return found | {
        d.matrix if isinstance(d, m.Determinant) else d for d in divisors if d.is_zero is not False
    }


def _by_algebra(sides: sp.Tuple, rounds: int) -> tuple[list[Step], bool]:
    (lhs, rhs), pinned = sides, pinned_symbols(sides)
    if not isinstance(lhs, m.Matrix) and sides.has(m.Determinant, m.LogDeterminant, sp.log):
        with suppress(BeyondMethod):
            return rewrite_to_zero(lhs, rhs, pinned, rounds=3), False
        with suppress(BeyondMethod):
            if sides.has(m.LogDeterminant, sp.log):
                return equal_logarithms(lhs - rhs, pinned, rounds)
            return equal_products(lhs, rhs, pinned, rounds), False
    return rewrite_to_zero(lhs, rhs, pinned, rounds), False


def _argument(sides: sp.Tuple, invertible: set[sp.Basic]) -> tuple[list[Step], bool]:
    """A short search and then a long one, of the statement as it stands and in its block form."""
    smaller = with_smaller_determinants(sides, invertible)
    explicit = with_declared_blocks(smaller)
    stages = [
        (sides, smaller, "Apply Schur's formula, the determinant lemma or exp(logdet) = det."),
        (smaller, explicit, "Write the declared matrices as blocks."),
    ]
    to_blocks = [Step(reason, (equal(*after),)) for before, after, reason in stages if after != before]
    for rounds in (_SHORT_SEARCH, len(ROUNDS)):
        for form, opening in {sides: [], explicit: to_blocks}.items():
            with suppress(BeyondMethod):
                steps, real_part_only = _by_algebra(form, rounds)
                return opening + steps, real_part_only
    raise BeyondMethod


def deduce(lhs: sp.Basic | int, rhs: sp.Basic | int) -> Proof | None:
    """The algebra of `prove_identity` alone, which does not ask whether the sides are defined anywhere."""
    stated = m.comparable(lhs, rhs)
    invertible = _inverted(stated)
    try:
        sides = differentiated(stated)
        # The derivative of det(M) is written with inv(M), which the statement must grant.
        if any(
            node.matrix not in invertible | almost_always_invertible(stated)
            for node in sides.atoms(m.Inverse)
        ):
            return None
        steps, real_part_only = _argument(sides, invertible)
    except BeyondMethod:
        return None
    if stated.has(*DIFFS):
        steps = [*with_steps(stated)[1], *steps, *by_continuity(sides, invertible)]
    return Proof(tuple(steps), tuple(sorted(map(text, invertible))), real_part_only)


def prove_identity(lhs: sp.Basic | int, rhs: sp.Basic | int) -> Proof | None:
    """A proof for all sizes and matrices, or None if none is found. The symbols are independent."""
    left, right = m.comparable(lhs, rhs)
    # A few trials spare the search for a false claim, and keep one defined nowhere from being proved.
    with suppress(BeyondMethod):
        trials = MatrixTrials(Link(left, "=", right), (), {}, [{}])
        if not trials.hunt(0, GENERIC, math.inf) and trials.held:
            return deduce(left, right)
    return None
