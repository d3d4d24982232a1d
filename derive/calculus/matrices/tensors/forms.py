"""The contracted forms of a statement, with the steps that lead to them."""

from contextlib import suppress

import sympy as sp

from resolvent.derive.calculus.matrices.block_forms import MAX_BLOCKS
from resolvent.derive.calculus.matrices.tensors.contraction import contracted
from resolvent.derive.calculus.matrices.tensors.diagonals import spelling
from resolvent.derive.calculus.matrices.tensors.entries import entry_by_entry, in_indices
from resolvent.derive.language import matrices as m
from resolvent.derive.language.errors import BeyondMethod
from resolvent.derive.language.matrix_operators import Power
from resolvent.derive.language.printing import text
from resolvent.derive.language.steps import Step, equal
from resolvent.derive.language.tensors import TENSORS, AsDiagonal, DiagonalOf, Hadamard, Kronecker, Vectorised

_INDICES = "Write out the entries, with a sum over each index that is not on the left."
_GROUPS = " In a group of indices, the last runs fastest."
_CONTRACT = "Multiply out, and contract the indices of each term."
_FACTS: dict[tuple[type, ...], str] = {
    (m.Entrywise,): "A sum or product under entrywise is a sum or Hadamard product of matrices.",
    (m.Inverse, m.PseudoInverse, Power): "Inverses and powers go factor by factor, as products do.",
    (m.Determinant, m.LogDeterminant, m.SquareRoot, m.Spectral): (
        "The eigenvalues of a Kronecker product are the products of those of its factors."
    ),
}
_ENTRY_BY_ENTRY = "Entry by entry, this is an identity between numbers."
_EXCHANGE = "One permutation of the rows and columns exchanges the factors, and keeps the eigenvalues."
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
    changed = [old for old, new in zip(sides, after, strict=True) if old != new]
    entries = tuple(entry for side in changed if (entry := in_indices(side, sides)) is not None)
    reasons = [reason for kinds, reason in _FACTS.items() if _meets(sp.Tuple(*changed), kinds)]
    if len(entries) == len(changed):
        reasons = ["Read these as products of matrices."]
    elif not reasons or entries:
        reasons.insert(0, _CONTRACT)
    opening = Step(_INDICES + _GROUPS * sides.has(Kronecker, Vectorised), entries)
    return after, [opening] * bool(entries) + _changes(" ".join(reasons), sides, after)


def _meets(formula: sp.Basic, kinds: tuple[type, ...]) -> bool:
    """Whether contraction takes a node of these kinds apart."""
    return any(not isinstance(contracted(node, thorough=True), type(node)) for node in formula.atoms(*kinds))


def _exchanged(node: m.Functional) -> sp.Expr:
    """With the factors of its Kronecker products exchanged, if one permutation does that to them all."""
    shapes = set()

    def exchanged(matrix: m.Matrix) -> m.Matrix:
        if isinstance(matrix, Kronecker):
            shapes.add((matrix.left.shape, matrix.right.shape))
            return Kronecker(matrix.right, matrix.left)
        if isinstance(matrix, m.MatrixSum | m.MatrixProduct):
            return type(matrix)(*map(exchanged, matrix.args))
        if isinstance(matrix, m.Scaled | m.Transposed | m.Inverse | m.SquareRoot | m.Spectral | Power):
            return type(matrix)(*matrix.args[:-1], exchanged(matrix.matrix))
        if not isinstance(matrix, m.Identity):
            raise BeyondMethod
        return matrix

    with suppress(BeyondMethod):
        other = exchanged(node.matrix)
        if len(shapes) == 1 and all(rows == columns for rows, columns in shapes.pop()):
            return node.func(min(node.matrix, other, key=_factors))
    return node


def _factors(matrix: m.Matrix) -> list[tuple[int, str]]:
    return sorted(map(spelling, matrix.atoms(Kronecker)))


def _cleared(sides: sp.Tuple) -> tuple[sp.Tuple, list[Step]] | None:
    """Both sides times M, if one of them begins or ends with the inverse of an M that holds tensors."""
    for place, side in enumerate(sides if isinstance(sides[0], m.Matrix) else ()):
        scalar, bare = m.unscaled(side)
        for end in (0, -1):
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
    if sides.has(m.Entrywise) and (identity := entry_by_entry(*sides)) is not None:
        return {sp.Tuple(sides[1], sides[1]): [Step(_ENTRY_BY_ENTRY, (identity,))]}
    after, steps = _contraction(sides)
    exchanged = after.xreplace({node: _exchanged(node) for node in after.atoms(m.Functional)})
    if len(exchanged.atoms(m.Functional)) < len(after.atoms(m.Functional)):
        forms[exchanged] = steps + _changes(_EXCHANGE, after, exchanged)
    is_inverted = after[0] != after[1] and any(node.has(*TENSORS) for node in after.atoms(m.Inverse))
    for start, opening in ((sides, []), (after, steps)) if is_inverted else ():
        if cleared := _cleared(start):
            last, ending = _contraction(cleared[0])
            forms.setdefault(last, opening + cleared[1] + ending)
    forms.setdefault(after, steps)
    blocks = (
        sides.replace(lambda node: isinstance(node, TENSORS), _blockwise) if sides.has(m.Stack) else sides
    )
    if blocks != sides:
        after, steps = _contraction(blocks)
        forms.setdefault(after, _changes(_BLOCKS, sides, blocks) + steps)
    return forms
