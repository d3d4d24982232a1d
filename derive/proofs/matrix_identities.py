"""Proofs of exact matrix identities, which claim equality where both sides are defined."""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import reduce

import sympy as sp

from resolvent.derive.calculus.matrices.block_forms import with_declared_blocks, with_smaller_determinants
from resolvent.derive.calculus.matrices.chains import chain
from resolvent.derive.calculus.matrices.derivative_steps import with_steps
from resolvent.derive.calculus.matrices.determinants import (
    equal_logarithms,
    equal_products,
    is_mostly_invertible,
)
from resolvent.derive.calculus.matrices.exponents import counted_from, is_at_least_zero
from resolvent.derive.calculus.matrices.normal_form import ROUNDS, pinned_symbols, rewrite_to_zero
from resolvent.derive.calculus.matrices.one_spectrum import equal_eigenvalues
from resolvent.derive.calculus.matrices.positivity import is_invertible, is_nonnegative
from resolvent.derive.calculus.matrices.series import finite_sums, least_in, with_plain_sums
from resolvent.derive.calculus.matrices.tensors.contraction import contracted
from resolvent.derive.calculus.matrices.tensors.forms import contracted_forms
from resolvent.derive.calculus.matrices.variation import DIFFS, differentiated
from resolvent.derive.language import matrices as m
from resolvent.derive.language.claims import Link
from resolvent.derive.language.errors import BeyondMethod
from resolvent.derive.language.matrix_kinds import Orthogonal, PositiveDefinite
from resolvent.derive.language.matrix_operators import Mean, Power
from resolvent.derive.language.operators import Binder
from resolvent.derive.language.printing import text
from resolvent.derive.language.spellings import Form
from resolvent.derive.language.steps import Step, equal
from resolvent.derive.proofs.matrix_draws import GENERIC, counters
from resolvent.derive.proofs.matrix_induction import by_induction
from resolvent.derive.proofs.matrix_trials import MatrixTrials

_SHORT_SEARCH, _MAX_INDUCTIONS = 4, 2
_SCHUR = "Apply Schur's formula, the determinant lemma or exp(logdet) = det."


@dataclass(frozen=True)
class Proof:
    """With `real_part_only`, the sides are sums of logarithms whose imaginary parts may differ."""

    steps: tuple[Step, ...]
    # The matrices that the statement itself inverts. `nonzero` has the scalars that it needs to be so.
    invertible: tuple[str, ...]
    real_part_only: bool = False
    nonzero: tuple[str, ...] = ()


@dataclass
class _Pivots:
    """Holds what the statement inverts, and what is invertible on a dense set. That it notes as assumed."""

    granted: set[sp.Basic]
    pinned: set[sp.Basic]
    assumed: set[sp.Basic] = field(default_factory=set)

    def _follows(self, matrix: object) -> bool:
        if isinstance(matrix, m.Transposed | Power | m.MatrixProduct):
            factors = m.factors(matrix) if isinstance(matrix, m.MatrixProduct) else [matrix.matrix]
            return matrix in self.granted or all(map(self._follows, factors))
        return matrix in self.granted

    def __contains__(self, matrix: object) -> bool:
        if self._follows(matrix):
            return True
        if isinstance(matrix, m.Matrix) and is_mostly_invertible(matrix, self.pinned):
            self.assumed.add(matrix)
        return matrix in self.assumed


def _inverted(statement: sp.Basic) -> set[sp.Basic]:
    found = {node.matrix for node in statement.atoms(m.Inverse, m.LogDeterminant)}
    found |= {node.matrix for node in statement.atoms(Power) if node.exponent.is_negative}
    divisors = {node.base for node in statement.atoms(sp.Pow) if node.exp.is_negative}
    divisors |= {node.args[0] for node in statement.atoms(sp.log)}
    return found | {
        d.matrix if isinstance(d, m.Determinant) else d for d in divisors if d.is_zero is not False
    }


def _listed(statement: sp.Basic) -> tuple[str, ...]:
    """What the statement takes to be invertible, less what is so by its kind."""
    matrices = (x for x in _inverted(statement) if isinstance(x, m.Matrix) and x.shape != (1, 1))
    found = {text(x) for x in matrices if not _is_surely_invertible(x)}
    for power in statement.atoms(Power):
        sums = [node for node in finite_sums(statement) if node.has(power)]
        is_natural = is_at_least_zero(reduce(least_in, sums, power.exponent))
        if not (is_natural or text(power.matrix) in found or _is_surely_invertible(power.matrix)):
            found.add(f"{text(power.matrix)} (for a negative power)")
    return tuple(sorted(found))


def _as_written(scalar: sp.Expr) -> sp.Expr:
    """With no tr around a 1 × 1 product."""

    def bare(matrix: m.Matrix) -> sp.Expr:
        terms = (m.unscaled(chain([term])) for term in m.terms(matrix))
        return sp.Add(
            *(
                c * (bare(x) if m.terms(x)[1:] else 1 if isinstance(x, m.Identity) else Form(x))
                for c, x in terms
            )
        )

    return scalar.replace(
        lambda x: isinstance(x, m.Trace) and x.matrix.shape == (1, 1), lambda x: bare(x.matrix)
    )


def _divisors(statement: sp.Basic) -> tuple[str, ...]:
    scalars = (
        _as_written(m.Trace(x) if isinstance(x, m.Matrix) else x)
        for x in _inverted(statement)
        if not isinstance(x, m.Matrix) or x.shape == (1, 1)
    )
    factors = (factor for x in scalars for factor in sp.Mul.make_args(x) if factor.is_zero is not False)
    return tuple(sorted({text(x.base if x.is_Pow and x.exp.is_number else x) for x in factors}))


def _is_surely_invertible(node: sp.Basic) -> bool:
    return isinstance(node, m.Matrix) and is_invertible(node) and node.has(PositiveDefinite, Orthogonal)


def _is_continuous(statement: sp.Basic) -> bool:
    """Wherever it is defined, in the matrices and the free parameters. A logarithm jumps on its cut."""
    cut = (m.PseudoInverse, m.SquareRoot, m.Mapped, m.LogDeterminant, Mean, Binder, sp.Piecewise)
    functions = all(isinstance(f, sp.exp) for f in statement.atoms(sp.Function))
    return functions and not statement.has(*cut) and all(p.exp.is_integer for p in statement.atoms(sp.Pow))


def _by_density(matrices: Iterable[sp.Basic]) -> Step:
    names = " and ".join(sorted(map(text, matrices)))
    return Step(
        f"This took {names} to be invertible, as is true on a dense set. Both sides are continuous, so the "
        "identity holds wherever they are defined."
    )


def _by_algebra(sides: sp.Tuple, rounds: int) -> tuple[list[Step], bool]:
    (lhs, rhs), pinned = sides, pinned_symbols(sides)
    if not isinstance(lhs, m.Matrix) and sides.has(m.Determinant, m.LogDeterminant, sp.log):
        with suppress(BeyondMethod):
            return rewrite_to_zero(lhs, rhs, pinned, rounds=3), False
        with suppress(BeyondMethod):
            if sides.has(m.LogDeterminant, sp.log):
                return equal_logarithms(lhs - rhs, pinned, rounds)
            return equal_products(lhs, rhs, pinned, rounds), False
    try:
        return rewrite_to_zero(lhs, rhs, pinned, rounds), False
    except BeyondMethod:
        return equal_eigenvalues(sides), False


def _forms(sides: sp.Tuple, invertible: set[sp.Basic]) -> dict[sp.Tuple, tuple[list[Step], list[Step]]]:
    """Statements that would prove this one, with the steps before and after their proofs."""
    smaller = with_smaller_determinants(sides, invertible)
    explicit = with_declared_blocks(smaller)
    stages = [(sides, smaller, _SCHUR), (smaller, explicit, "Write the declared matrices as blocks.")]
    to_blocks = [Step(reason, (equal(*after),)) for before, after, reason in stages if after != before]
    forms: dict[sp.Tuple, tuple[list[Step], list[Step]]] = {sides: ([], []), explicit: (to_blocks, [])}
    if sides.has(m.Determinant) and _is_continuous(sides):
        pivots = _Pivots(invertible, pinned_symbols(sides))
        dense = with_smaller_determinants(sides, pivots)
        if pivots.assumed:
            forms.setdefault(dense, ([Step(_SCHUR, (equal(*dense),))], [_by_density(pivots.assumed)]))
    has_roots = any(not power.exp.is_integer for power in sides.atoms(sp.Pow))
    if has_roots and not isinstance(sides[0], m.Matrix) and all(map(is_nonnegative, sides)):
        squares = sp.Tuple(*(side**2 for side in sides))
        forms[squares] = [Step("Neither side is negative, so compare their squares.", (equal(*squares),))], []
    return forms


def _argument(stated: sp.Tuple, invertible: set[sp.Basic], depth: int = 0) -> tuple[list[Step], bool]:
    """A short search and then a long one, of each form of the statement, with induction between the two."""

    def first_case(case: sp.Tuple) -> list[Step]:
        steps, real_part_only = _argument(case, invertible & _inverted(case), depth + 1)
        if real_part_only:
            raise BeyondMethod
        return steps

    sides = with_plain_sums(stated)
    reason = "Take constant factors out of the sums, and write apart the terms by which their ends differ."
    plain = [Step(reason, (equal(*sides),))] * (sides != stated)
    granted = invertible | {contracted(matrix, thorough=True) for matrix in invertible}
    forms = {
        form: (contraction + opening, closing)
        for start, contraction in contracted_forms(sides).items()
        for form, (opening, closing) in _forms(start, granted).items()
    }
    for rounds in (_SHORT_SEARCH, len(ROUNDS))[: 1 if depth else 2]:
        for form, (opening, closing) in forms.items():
            with suppress(BeyondMethod):
                steps, real_part_only = _by_algebra(form, rounds)
                return plain + opening + steps + closing, real_part_only
        if rounds == _SHORT_SEARCH and depth < _MAX_INDUCTIONS:
            with suppress(BeyondMethod):
                return by_induction(stated, first_case), False
    raise BeyondMethod


def deduce(lhs: sp.Basic | int, rhs: sp.Basic | int, given: Sequence[sp.Rel] = ()) -> Proof | None:
    """The algebra of `prove_identity` alone, which does not ask whether the sides are defined anywhere.

    Of the conditions `given`, it uses the lower bounds on powers and on the ends of sums.
    """
    stated = m.comparable(lhs, rhs)
    if given and (counts := counted_from(given, {k for k in counters(stated) if not isinstance(k, m.Size)})):
        moved = stated.xreplace(counts)
        reason = "By the conditions, with each primed letter a whole number that is not negative:"
        step = Step(reason, tuple(equal(*pair) for pair in counts.items()))
        if proof := deduce(moved[0], moved[1]):
            return replace(proof, steps=(step, *proof.steps))
    invertible = _inverted(stated)
    try:
        sides = differentiated(stated)
        # The derivative of det(M) is written with inv(M), which the statement may not grant.
        pivots = _Pivots(invertible, pinned_symbols(sides))
        if not all(is_invertible(node.matrix) or node.matrix in pivots for node in sides.atoms(m.Inverse)):
            return None
        if pivots.assumed and not (
            _is_continuous(sides) and _is_continuous(stated.replace(m.LogDeterminant, m.Trace))
        ):
            return None
        steps, real_part_only = _argument(sides, invertible | pivots.assumed)
    except BeyondMethod:
        return None
    steps += [_by_density(pivots.assumed)] if pivots.assumed else []
    if stated.has(*DIFFS):
        steps = [*with_steps(stated)[1], *steps]
    return Proof(tuple(steps), _listed(stated), real_part_only, _divisors(stated))


def prove_identity(lhs: sp.Basic | int, rhs: sp.Basic | int) -> Proof | None:
    """A proof for all sizes and matrices, or None if none is found. The symbols are independent."""
    left, right = m.comparable(lhs, rhs)
    # A few trials spare the search for a false claim, and keep one defined nowhere from being proved.
    with suppress(BeyondMethod):
        trials = MatrixTrials(Link(left, "=", right), (), {}, [{}])
        if not trials.hunt(0, GENERIC, math.inf) and trials.held:
            return deduce(left, right)
    return None
