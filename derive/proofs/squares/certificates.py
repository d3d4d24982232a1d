"""A gap as a sum of terms that cannot be negative: weighted squares, and slacks of classical inequalities.

A square is s·Wᵀ·G·W, or under a trace s·tr(H·Wᵀ·G·W), with s nonnegative and G and H semidefinite. W is a
rational combination of pieces of the claim. Floating point finds them, and `deduce` proves the sum.
"""

from itertools import islice

import numpy as np
import sympy as sp

from resolvent.derive.calculus.matrices.positivity import is_real
from resolvent.derive.language import matrices as m
from resolvent.derive.language.errors import BeyondMethod
from resolvent.derive.language.matrix_kinds import Arbitrary, Covariance, PositiveDefinite
from resolvent.derive.language.steps import Step, equal
from resolvent.derive.proofs.matrix_identities import Proof, deduce
from resolvent.derive.proofs.squares.candidates import SCALAR, Block, Search
from resolvent.derive.proofs.squares.gram import Square
from resolvent.derive.proofs.squares.premises import Premises, Steps, has_sign

# The most blocks of squares, and the most entries in all their Gram matrices.
MAX_BLOCKS, MAX_ENTRIES = 400, 8000
_ANY_WIDTH = (
    Arbitrary,
    Covariance,
    PositiveDefinite,
    m.Identity,
    m.Scaled,
    m.Transposed,
    m.Inverse,
    m.MatrixSum,
    m.MatrixProduct,
)


def _is_strict(block: Block, square: Square, premises: Premises) -> bool:
    scalar, piece = block.combined(square)
    weights = [x for x in (block.g, block.h, piece.T @ piece) if x is not None]
    return premises.is_nonnegative(scalar, True) and all(premises.is_semidefinite(x, True) for x in weights)


def _for_any_width(sides: sp.Tuple) -> Proof | None:
    """What holds for matrices of any width holds for vectors, and has no scalar products to rewrite."""
    vectors = [x for x in sides.atoms(m.Named) if 1 in x.shape]
    if not (
        vectors and sides.has(m.Inverse) and all(isinstance(x, _ANY_WIDTH) for x in sides.atoms(m.Matrix))
    ):
        return None
    width = m.Size("_".join(["width", *sorted(x.name for x in sides.atoms(m.Size))]))
    wide = {x: x.func(x.args[0], *(width if k == 1 else k for k in x.shape), *x.args[3:]) for x in vectors}
    return deduce(*sides.xreplace({**wide, SCALAR: m.Identity(width)}))


def _verified(
    gap: sp.Basic, strict: bool, found: list[tuple[Block, Square]], premises: Premises
) -> Steps | None:
    if strict and not any(_is_strict(*pair, premises) for pair in found):
        return None
    terms = [block.term(square) for block, square in found]
    total = m.total(terms) if isinstance(gap, m.Matrix) else sp.Add(*terms)
    proof = (deduce(gap, total) or _for_any_width(sp.Tuple(gap, total))) if is_real(total) else None
    if not proof or proof.real_part_only:
        return None
    reasons = [x for x in dict.fromkeys(block.reason for block, _ in found) if x]
    reason = "The gap is a sum of squares with nonnegative weights"
    if reasons:
        reason = f"The gap is a sum of terms that are nonnegative, since {' and '.join(reasons)}"
    shown = (equal(gap, total),) if gap != total else (has_sign(gap, strict),)
    return Step(reason + ", and one of them is positive" * strict + ".", shown), *proof.steps


def by_squares(gap: sp.Basic, strict: bool, premises: Premises) -> Steps | None:
    """A proof that the scalar is nonnegative, or that the matrix is symmetric and semidefinite."""
    if not is_real(gap):
        return None
    try:
        with np.errstate(all="ignore"):
            search, tried = Search(gap, premises), list[Block]()
            if search.vanishes:
                proof = None if strict else deduce(gap, 0)
                return (
                    (Step("The sides are equal."), *proof.steps)
                    if proof and not proof.real_part_only
                    else None
                )
            for level in range(-bool(search.logarithms), 3):
                blocks = list(islice(search.blocks(level), MAX_BLOCKS))
                if not 0 < sum(len(block.pieces) ** 2 for block in blocks) <= MAX_ENTRIES or blocks == tried:
                    continue
                tried = blocks
                if (found := search.solved(blocks)) and (steps := _verified(gap, strict, found, premises)):
                    return steps
    except (BeyondMethod, np.linalg.LinAlgError):
        pass
    return None
