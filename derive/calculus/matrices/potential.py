"""The limit of a log-determinant, as the stationary value of a potential.

With M = constant - η(G), the block equation is the stationarity of Σ w·E log det M + ½ Σ w·tr(G η(G)).
The value is continued from P + i∞, where it is Σ w·log(i∞) over the blocks of P. That fixes every constant.
"""

from collections.abc import Mapping, Sequence

import sympy as sp

from resolvent.derive.calculus.matrices.branches import Branches, Logarithm
from resolvent.derive.calculus.matrices.roots import direction, without_offset
from resolvent.derive.calculus.matrices.self_consistency import SelfConsistency
from resolvent.derive.calculus.matrices.sums import IrreducibleError, Sums
from resolvent.derive.kernel.pencil import Space


def potential(
    reduced: SelfConsistency,
    unknowns: Mapping[sp.Symbol, sp.Symbol],
    shift: sp.Expr,
    is_definite: bool,
    sums: Sums,
) -> sp.Expr:
    """The potential, in the symbols of `unknowns`. If `is_definite`, P has no negative eigenvalue."""
    branches = Branches(reduced, is_definite, sums)
    logarithms, rest, scalar = [], sp.S.Zero, set()
    for space in reduced.pencil.spaces:
        for atom, inverse in zip(space.atoms, reduced.map.inverses[space.name], strict=True):
            for group in inverse.groups:
                weight, logarithm = space.size * atom.weight / atom.order, branches.of(inverse, group)
                block = group[0][0]
                if len(group) == 1 and _is_unknown(reduced, space, block):
                    # Here M = 1/G, so log M + G·η = -log G + constant·G - 1.
                    place, entry = space.blocks.index(block), reduced.trace(block, block)
                    scale = inverse.rows[group[0]][group[0]] / logarithm.argument
                    logarithm = logarithm._replace(argument=entry * sp.cancel(scale), power=-1)
                    rest += weight * (atom.constant[place, place] * entry - 1)
                    scalar.add(block)
                logarithms.append((weight, logarithm))
    for i, j, coefficient, k, n in reduced.pencil.self_energy():
        if (own := reduced.values[k, n]) != 0:
            term = reduced.pencil.space_of(i).size * coefficient * own * reduced.trace(j, i) / 2
            # The blocks in `scalar` have counted their terms in full, from both ends.
            rest += term * (1 - (i in scalar) - (k in scalar))
            rest -= branches.at_infinity(reduced.pencil.space_of(i).size * coefficient * own, (j, i)) / 2

    def closed(value: sp.Expr) -> sp.Expr:
        return without_offset(reduced.closed(value)).xreplace(unknowns)

    return closed(rest) + _summed([(w, log.rewritten(closed)) for w, log in logarithms], shift, is_definite)


def _is_unknown(reduced: SelfConsistency, space: Space, block: int) -> bool:
    is_scalar = len(space.atoms) == space.atoms[0].order == 1
    return is_scalar and reduced.values.get((block, block), sp.S.Zero).as_coeff_Mul()[1] in reduced.kept


def _summed(terms: Sequence[tuple[sp.Expr, Logarithm]], shift: sp.Expr, is_definite: bool) -> sp.Expr:
    """The weighted sum of logarithms. A real P is approached from above, which gives the principal branch."""
    turns = sp.Add(*(weight * log.half_turns for weight, log in terms))
    principal = sp.Add(*(weight * log.power * sp.log(log.argument) for weight, log in terms))
    if is_definite:
        return principal
    if shift.is_zero is False:
        return principal + sp.I * sp.pi * turns * direction(shift)
    if shift != 0:
        raise IrreducibleError("the matrix may lie on the real axis or off it")
    # log|x| is written so that it can be differentiated.
    modulus = sp.Add(*(weight * log.power * sp.log(log.argument**2) / 2 for weight, log in terms))
    return modulus + sp.I * sp.pi * (
        turns + sp.Add(*(weight * log.negative_share() for weight, log in terms))
    )
