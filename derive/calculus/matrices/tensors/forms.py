"""The contracted forms of a statement, with the steps that lead to them."""

import sympy as sp

from resolvent.derive.calculus.matrices.block_forms import MAX_BLOCKS
from resolvent.derive.calculus.matrices.tensors.contraction import contracted
from resolvent.derive.language import matrices as m
from resolvent.derive.language.printing import text
from resolvent.derive.language.steps import Step, equal
from resolvent.derive.language.tensors import TENSORS, AsDiagonal, DiagonalOf, Hadamard, Kronecker, Vectorised

_CONTRACT = "Write the products in indices, and contract them. kron and vec only group indices."
_ENTRYWISE = "A sum or product under entrywise is a sum or Hadamard product of matrices."
_BLOCKS = "Take kron, vec, hadamard and diag block by block."


def _blockwise(node: m.Matrix) -> m.Matrix:
    """One operation on a stack, as the stack of that operation on its blocks."""
    stack, other = node.args[0], node.args[-1]
    if isinstance(node, Kronecker) and stack in map(m.Identity, range(2, MAX_BLOCKS + 1)):
        places = range(stack.shape[0])
        return m.stack([[other if i == j else None for j in places] for i in places])
    if not isinstance(stack, m.Stack):
        return node
    rows, places = stack.args, range(len(stack.args))
    match node:
        case Kronecker():
            return m.stack([[_blockwise(Kronecker(block, other)) for block in row] for row in rows])
        case Hadamard() if isinstance(other, m.Stack):
            if (stack.heights, stack.widths) == (other.heights, other.widths):
                return m.stack([list(map(Hadamard, *pair)) for pair in zip(rows, other.args, strict=True)])
        case Vectorised() if len(stack.widths) > 1:
            columns = (m.stack([[block] for block in column]) for column in zip(*rows, strict=True))
            return m.stack([[Vectorised(x if x.args[1:] else x.args[0][0])] for x in columns])
        case DiagonalOf() if stack.heights == stack.widths:
            return m.stack([[DiagonalOf(rows[i][i])] for i in places])
        case AsDiagonal():
            return m.stack([[AsDiagonal(rows[i][0]) if i == j else None for j in places] for i in places])
    return node


def _changes(reason: str, before: sp.Tuple, after: sp.Tuple) -> list[Step]:
    formulas = tuple(equal(old, new) for old, new in zip(before, after, strict=True) if old != new)
    return [Step(reason, formulas)] if formulas else []


def _contraction(sides: sp.Tuple) -> tuple[sp.Tuple, list[Step]]:
    after = contracted(sides, thorough=True)
    reasons = [_ENTRYWISE] * sides.has(m.Entrywise) + [_CONTRACT]
    return after, _changes(" ".join(reasons), sides, after)


def _cleared(sides: sp.Tuple) -> tuple[sp.Tuple, list[Step]] | None:
    """Both sides times M, if one of them begins or ends with the inverse of an M that holds tensors."""
    for place, side in enumerate(sides):
        scalar, bare = m.unscaled(side) if isinstance(side, m.Matrix) else (side, None)
        for end in (0, -1) if bare is not None else ():
            rest = list(m.factors(bare))
            if isinstance(inverse := rest.pop(end), m.Inverse) and inverse.has(*TENSORS):
                matrix, other = inverse.matrix, sides[1 - place]
                kept = m.scaled(scalar, m.product(rest or [m.Identity(matrix.shape[0])]))
                product = other @ matrix if end else matrix @ other
                cleared = sp.Tuple(product, kept) if place else sp.Tuple(kept, product)
                reason = (
                    f"Multiply on the {'right' if end else 'left'} by {text(matrix)}, which is invertible."
                )
                return cleared, [Step(reason, (equal(*cleared),))]
    return None


def contracted_forms(sides: sp.Tuple) -> dict[sp.Tuple, list[Step]]:
    """Pairs of sides that equal these, in the order in which a proof should try them."""
    forms: dict[sp.Tuple, list[Step]] = {} if sides.has(*TENSORS) else {sides: []}
    after, steps = _contraction(sides)
    if after[0] != after[1] and (cleared := _cleared(after)):
        last, ending = _contraction(cleared[0])
        forms[last] = steps + cleared[1] + ending
    forms.setdefault(after, steps)
    blocks = (
        sides.replace(lambda node: isinstance(node, TENSORS), _blockwise) if sides.has(m.Stack) else sides
    )
    if blocks != sides:
        after, steps = _contraction(blocks)
        forms.setdefault(after, _changes(_BLOCKS, sides, blocks) + steps)
    return forms
