"""Small changes to the matrices of a trial: to make a witness simpler, or to meet a condition."""

import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import replace

import sympy as sp
from flint import fmpq_mat

from resolvent.derive.language import matrices as m
from resolvent.derive.language.matrix_kinds import Covariance, Orthogonal
from resolvent.derive.proofs.matrix_values import Evaluation, Instance

# What the largest entry of a matrix is rounded to.
_LARGEST = ("4", "9", "30", "1/2", "1/10", "1/100", "1/1000")


def with_entry(leaf: m.Named, value: sp.Matrix, i: int, j: int, entry: sp.Expr) -> sp.Matrix:
    """A value of `leaf` with one entry changed, and its mirror image too if the kind is symmetric."""
    changed = value.as_mutable()
    changed[i, j] = entry
    if leaf.is_symmetric:
        changed[j, i] = entry
    return leaf.example(changed.as_immutable())


def with_matrix(instance: Instance, leaf: m.Named, value: sp.Matrix) -> Instance:
    return replace(instance, matrices={**instance.matrices, leaf.name: value})


def _height(matrix: sp.ImmutableMatrix) -> float:
    """About the digits that it takes to write."""
    return sum(math.log(1 + abs(x.p) * x.q) + 0.1 * (x.p < 0) for x in matrix)


def _plain_orthogonal(n: int) -> Iterator[sp.ImmutableMatrix]:
    """Signed permutations and Pythagorean turns of the first coordinates, of both determinants."""
    turn, third = sp.Matrix([[3, 4], [-4, 3]]) / 5, sp.Matrix([[1, 2, 2], [2, 1, -2], [2, -2, 1]]) / 3
    for corner in (sp.eye(1), sp.eye(2)[::-1, :], sp.eye(3)[[1, 2, 0], :], turn, third):
        for sign in (1, -1) if corner.rows <= n else ():
            whole = sp.diag(corner, sp.eye(n - corner.rows))
            yield sp.ImmutableMatrix(sp.diag(sign, sp.eye(n - 1)) * whole)


def _plainer(leaf: m.Named, matrix: sp.ImmutableMatrix) -> Iterator[sp.ImmutableMatrix]:
    """Changes of many entries at once, since few single ones keep a matrix of its kind."""
    if isinstance(leaf, Orthogonal):
        yield from _plain_orthogonal(matrix.rows)
    elif leaf.semidefinite_if is not None:
        yield from [] if isinstance(leaf, Covariance) else [sp.ImmutableMatrix.eye(matrix.rows)]
        yield sp.ImmutableMatrix.diag(*matrix.diagonal())
        yield matrix.applyfunc(sp.sign)
    if (largest := max(map(abs, matrix))) > 4 or any(x.q > 1 for x in matrix):
        yield matrix / sp.gcd_list(list(matrix))
        yield from (
            (matrix * most.p / largest).applyfunc(round) / most.q for most in map(sp.Rational, _LARGEST)
        )


def simpler_values(leaf: m.Named, matrix: sp.ImmutableMatrix) -> Iterator[sp.ImmutableMatrix]:
    for plainer in _plainer(leaf, matrix):
        if _height(plainer) < _height(matrix) and leaf.example(plainer) == plainer:
            yield plainer
    for (i, j), now in matrix.todok().items():
        for value in (0, 1, 2, -1)[: {1: 1, 2: 2, -1: 3}.get(now, 4)]:
            changed = with_entry(leaf, matrix, i, j, value)
            # A kind may have had to change other entries too, which makes nothing simpler.
            if changed != matrix and len((changed - matrix).values()) <= 2 and changed[i, j] == value:
                yield changed


def corner(leaf: m.Named, matrix: sp.ImmutableMatrix, shape: Sequence[int], last: bool) -> sp.Matrix:
    rows, columns = shape
    return leaf.example(matrix[-rows:, -columns:] if last else matrix[:rows, :columns])


def rescaled(instance: Instance, leaves: Sequence[m.Named]) -> Iterator[Instance]:
    """With all the matrices scaled alike and rounded, which keeps a homogeneous claim false."""
    values = {x: instance.matrices[x.name] for x in leaves if not isinstance(x, Orthogonal)}
    entries = [abs(x) for value in values.values() for x in value]
    if any(entries) and (max(entries) > 4 or any(x.q > 1 for x in entries)):
        for most in (1, 2, 3, 5, 9, 20, 50, 200):
            whole = {x.name: x.example((v * most / max(entries)).applyfunc(round)) for x, v in values.items()}
            if sum(map(_height, whole.values())) < sum(map(_height, values.values())):
                yield replace(instance, matrices={**instance.matrices, **whole})


def towards(instance: Instance, gap: m.Matrix, leaves: Sequence[m.Named], rng: random.Random) -> Instance:
    """An instance at which the gap is more likely to be semidefinite.

    A matrix that is a term of the gap is solved for, so that the gap is a Gram matrix of any rank. Otherwise
    one of the matrices in it is scaled.
    """
    if not (leaves := [leaf for leaf in leaves if gap.has(leaf)]):
        return instance
    leaf, evaluation = rng.choice(leaves), Evaluation(instance)
    value = instance.matrices[leaf.name]
    sides = [
        (c * k, x) for c, side in map(m.unscaled, m.terms(gap)) for k, x in map(m.unscaled, m.terms(side))
    ]
    slope = sp.Add(*(c for c, term in sides if term == leaf))
    if slope != 0 and rng.random() < 0.6:
        now = evaluation(m.scaled(1 / slope, gap)), evaluation(m.scaled(1 / slope, m.Identity(gap.shape[0])))
        if all(isinstance(x, fmpq_mat) for x in now):
            over, unit = (
                sp.ImmutableMatrix([[sp.Rational(str(x)) for x in r] for r in y.tolist()]) for y in now
            )
            root = sp.ImmutableMatrix(
                value.rows, rng.randint(1, value.rows + 1), lambda *_: rng.randint(-2, 2)
            )
            solved = value - over + unit * root * root.T / rng.choice((1, 1, 4, 32))
            if leaf.example(solved) == solved:
                return with_matrix(instance, leaf, solved)
    largest = max(map(abs, value)) or 1
    factor = rng.choice((sp.S.Half, 4, 1 / (largest * rng.choice((1, 2, value.rows + value.cols)))))
    return with_matrix(instance, leaf, leaf.example(value * factor))
