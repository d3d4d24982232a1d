"""Proofs that a scalar made of traces is nonnegative for all real matrices."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations, product

import sympy as sp
from flint import fmpq

from resolvent.derive.calculus.matrices.positivity import has_nonnegative_spectrum, with_signs
from resolvent.derive.language import matrices as m
from resolvent.derive.language.domains import NONNEGATIVE, POSITIVE, REAL, Domain
from resolvent.derive.language.errors import BeyondMethod, UndefinedError
from resolvent.derive.language.matrix_kinds import Covariance
from resolvent.derive.language.steps import Step, equal
from resolvent.derive.proofs.eigenvalues import with_mean_traces
from resolvent.derive.proofs.matrix_identities import deduce
from resolvent.derive.proofs.matrix_values import Instance, evaluate_exactly
from resolvent.derive.proofs.sign_prover import Goal, Prover
from resolvent.derive.proofs.sign_rules import Region
from resolvent.derive.proofs.sign_tactics import TACTICS

Domains = Mapping[sp.Symbol, Domain]
MAX_PIECES = 14


def _certificates(gap: sp.Expr, strict: bool) -> Iterator[tuple[str, sp.Expr]]:
    """Nonnegative or else positive quantities, built from the pieces of the claim."""
    for inverse in sp.ordered(gap.atoms(m.Inverse)):
        for term in inverse.matrix.args if isinstance(inverse.matrix, m.MatrixSum) else ():
            scalar, bare = m.unscaled(term)
            is_definite = isinstance(bare, m.Identity) and scalar.is_positive
            pair = m.MatrixProduct(inverse, term)
            if has_nonnegative_spectrum(pair) and (is_definite or not strict):
                yield f"the trace of a product of two {'semi' * (not strict)}definite matrices", m.Trace(pair)
    if strict:
        return
    found = [piece for piece in sp.ordered(gap.atoms(m.Named, m.Inverse)) if m.Trace(piece).is_real]
    pieces = [*found, *(piece.T for piece in found)][:MAX_PIECES]
    pieces += [m.Identity(n) for n in dict.fromkeys(p.shape[0] for p in found if p.shape[0] == p.shape[1])]

    def square(matrix: m.Matrix) -> sp.Expr:
        return m.Trace(matrix.T @ matrix)

    for p, q in combinations(pieces, 2):
        if p.shape == q.shape:
            yield "a squared Frobenius norm", square(p - q)
            yield "a squared Frobenius norm", square(p + q)
            yield "the slack of Cauchy-Schwarz", square(p) * square(q) - m.Trace(p.T @ q) ** 2
    for p, q in product(pieces, repeat=2):
        if p.shape[1] == q.shape[0]:
            yield "a squared Frobenius norm", square(p @ q)
            yield "the slack of |PQ| <= |P| |Q| in the Frobenius norm", square(p) * square(q) - square(p @ q)
    for p, q in product([piece for piece in found if isinstance(piece, Covariance)], repeat=2):
        if p.shape == q.shape:
            yield "a squared Frobenius norm", square(p @ q - q @ p)
            slack = m.Trace(p) * m.Trace(q) - m.Trace(p @ q)
            yield "the slack of tr(PQ) <= tr(P) tr(Q) for semidefinite matrices", slack


def _by_eigenvalues(gap: sp.Expr, strict: bool, domains: Domains) -> tuple[Step, ...] | None:
    """For semidefinite matrices. A scalar that has no domain with fixed ends is known by its sign."""
    try:
        gap = with_mean_traces(gap)
    except BeyondMethod:
        return None
    region, prover = Region(), Prover(TACTICS, 2)
    for x in sp.ordered(gap.free_symbols):
        domain = POSITIVE if x.is_positive else NONNEGATIVE if x.is_nonnegative else REAL
        if isinstance(x, m.Size):
            domain = replace(NONNEGATIVE, low=sp.S.One)
        elif (own := domains.get(x)) and own.kind == "real" and own.low.is_number and own.high.is_number:
            domain = own
        region = region.within(x, domain).knowing(*Region().within(x, domain).ends(x))
    for depth in range(4) if prover.is_real(gap, region) else ():
        if steps := prover.prove(Goal(gap, region, strict), depth):
            reason = "The gap has its sign because no eigenvalue of a covariance is negative."
            return (Step(reason), *dict.fromkeys(steps))
    return None


def prove_nonnegative(
    gap: sp.Expr, strict: bool, instances: Sequence[Instance], domains: Domains | None = None
) -> tuple[Step, ...] | None:
    """The instances only suggest which multiple of which certificate the gap is; algebra then proves it."""
    signed = with_signs(gap)
    if signed.is_positive if strict else signed.is_nonnegative:
        reason = "A semidefinite matrix has a nonnegative trace and determinant, which gives the sign."
        return (Step(reason, ((sp.Gt if strict else sp.Ge)(gap, 0, evaluate=False),)),)
    if gap.has(Covariance) and (steps := _by_eigenvalues(gap, strict, domains or {})):
        return steps
    numerator, denominator = gap.as_numer_denom()
    gap = numerator if with_signs(denominator).is_positive else gap
    values = [evaluate_exactly(gap, instance) for instance in instances]
    is_level = not strict and all(value == 0 for value in values)
    if is_level and (proof := deduce(gap, 0)) and not proof.real_part_only:
        return proof.steps
    for name, certificate in _certificates(gap, strict):
        try:
            pairs = [(v, evaluate_exactly(certificate, i)) for v, i in zip(values, instances, strict=True)]
        except UndefinedError:
            continue
        if not all(isinstance(x, fmpq) for pair in pairs for x in pair):
            continue
        ratios = {sp.Rational(str(value / own)) for value, own in pairs if own != 0}
        if len(ratios) != 1 or not (ratio := ratios.pop()) > 0:
            continue
        if (proof := deduce(gap, ratio * certificate)) and not proof.real_part_only:
            reason = f"The gap is a positive multiple of {name}."
            return (Step(reason, (equal(gap, ratio * certificate),)), *proof.steps)
    return None
