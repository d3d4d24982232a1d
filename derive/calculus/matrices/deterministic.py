"""Splits one size into shares, called atoms, on which each deterministic matrix is a small matrix ⊗ I."""

import itertools
import math
from collections.abc import Callable, Sequence

import sympy as sp

from resolvent.derive.language.errors import InputError
from resolvent.derive.language.matrix_kinds import Deterministic

MAX_ORDER = 12
MAX_ATOMS = 256

Weights = tuple[sp.Expr, ...]


class Layout:
    """The atoms of one size. Each has a weight, and its small matrices have `order` rows."""

    def __init__(self, matrices: Sequence[Deterministic], limit: Callable[[sp.Expr], sp.Expr]) -> None:
        names = ", ".join(sorted(matrix.name for matrix in matrices))
        self.order = math.lcm(*(len(matrix.weights) for matrix in matrices if not matrix.is_diagonal))
        self._shares = {m: tuple(map(limit, m.weights)) for m in matrices if m.is_diagonal}
        self._partitions = sorted(set(self._shares.values()), key=sp.default_sort_key)
        if self.order > MAX_ORDER:
            raise InputError(f"{names} need {self.order} common blocks, and the most is {MAX_ORDER}.")
        if self.order == 1 and len(self._partitions) == 1:
            atoms = [(weight, [[k]]) for k, weight in enumerate(self._partitions[0])]
        elif all(weight.is_number for partition in self._partitions for weight in partition):
            atoms = _refined(self._partitions, self.order)
        elif self.order > 1:
            raise InputError(
                f"{names} have no exact joint form, as the weights decide which blocks a value falls in. "
                "Give the diagonal matrices numbers as weights."
            )
        elif math.prod(map(len, self._partitions)) > MAX_ATOMS:
            raise InputError(
                f"the weights of {names} overlap in more than {MAX_ATOMS} ways. Give them as numbers."
            )
        else:
            atoms = _overlaps(self._partitions)
        self.weights = [weight for weight, _ in atoms if weight != 0]
        self._choices = [choice for weight, choice in atoms if weight != 0]

    def values(self, matrix: Deterministic, entries: Sequence[sp.Expr]) -> tuple[sp.ImmutableMatrix, ...]:
        """The matrix on each atom, given its values or its entries row by row."""
        if matrix.is_diagonal:
            partition = self._partitions.index(self._shares[matrix])
            return tuple(sp.ImmutableMatrix.diag(*(entries[k] for k in c[partition])) for c in self._choices)
        count = len(matrix.weights)
        value = sp.kronecker_product(sp.Matrix(count, count, entries), sp.eye(self.order // count))
        return (sp.ImmutableMatrix(value),) * len(self.weights)


# The layout of each size. One with no deterministic matrix has a single atom, of order 1.
Layouts = Callable[[sp.Expr], Layout]


def _refined(partitions: list[Weights], order: int) -> list[tuple[sp.Expr, list[list[int]]]]:
    """Each atom's weight, and which value each diagonal matrix takes in each of its rows."""
    # Row j of the atom at t lies at (j + t)/order down the diagonal, so order·end mod 1 ends an atom.
    ends = [list(itertools.accumulate(partition)) for partition in partitions]
    cuts = sorted({sp.S.Zero, sp.S.One, *(order * e - sp.floor(order * e) for each in ends for e in each)})
    return [
        (
            b - a,
            [[sum(bool(e < (j + (a + b) / 2) / order) for e in each) for j in range(order)] for each in ends],
        )
        for a, b in itertools.pairwise(cuts)
    ]


def _overlaps(partitions: list[Weights]) -> list[tuple[sp.Expr, list[list[int]]]]:
    """The atoms for symbolic shares: one for each choice of a value from every diagonal matrix."""
    atoms = []
    for choice in itertools.product(*(range(len(partition)) for partition in partitions)):
        starts = [sp.Add(*partition[:k]) for partition, k in zip(partitions, choice, strict=True) if k]
        ends = [
            sp.Add(*partition[: k + 1])
            for partition, k in zip(partitions, choice, strict=True)
            if k + 1 < len(partition)
        ]
        length = sp.Min(*ends or [1]) - sp.Max(*starts or [0])
        atoms.append((sp.Max(0, length) if starts and ends else length, [[k] for k in choice]))
    return atoms


def inverse(value: sp.ImmutableMatrix, text: str) -> sp.ImmutableMatrix:
    if sp.simplify(value.det()) == 0:
        raise InputError(f"{text} is singular at leading order in the size, so it has no inverse or logdet.")
    return value.applyfunc(lambda entry: 1 / entry) if value.rows == 1 else value.inv().applyfunc(sp.factor)


def pseudoinverse(value: sp.ImmutableMatrix, text: str) -> sp.ImmutableMatrix:
    if value.is_diagonal():
        return value.applyfunc(lambda x: sp.Piecewise((0, sp.Eq(x, 0)), (1 / x, True)) if x != 0 else x)
    left, right = value.rank_decomposition(simplify=True)
    if not all(sp.factor(gram.det()).is_nonzero for gram in (left.T * left, right * right.T)):
        raise InputError(f"the rank of {text} depends on its entries, so its pinv is not derived. Use inv.")
    result = right.T * (left.T * value * right.T).inv() * left.T
    return sp.ImmutableMatrix(result.applyfunc(sp.factor))


def square_root(value: sp.ImmutableMatrix, text: str) -> sp.ImmutableMatrix:
    """The principal root, as the polynomial in the matrix that interpolates √ at its eigenvalues."""
    if value.is_diagonal():
        return value.applyfunc(sp.sqrt)
    groups = value.connected_components()
    if len(groups) > 1:
        result = sp.zeros(value.rows)
        for group in groups:
            root = square_root(value.extract(group, group), text)
            for (a, i), (b, j) in itertools.product(enumerate(group), repeat=2):
                result[i, j] = root[a, b]
        return sp.ImmutableMatrix(result)
    one = sp.ImmutableMatrix.eye(value.rows)
    roots = sp.roots(
        value.charpoly(), cubics=value.is_symmetric() and not value.free_symbols, trig=True, quartics=False
    )
    if sum(roots.values()) == value.rows:
        # Newton's form. Divided differences of √ are entries of the root of a bidiagonal matrix, whose
        # recurrence divides only by sums of roots, so eigenvalues may coincide.
        once = sp.prod((value - root * one for root in roots), one).expand().is_zero_matrix
        nodes = [root for root, count in roots.items() for _ in range(1 if once else count)]
        table = {(i, i): sp.sqrt(node) for i, node in enumerate(nodes)}
        result, basis = table[0, 0] * one, one
        for j in range(1, len(nodes)):
            for i in reversed(range(j)):
                inner = sum(table[i, k] * table[k, j] for k in range(i + 1, j))
                table[i, j] = (int(j == i + 1) - inner) / (table[i, i] + table[j, j])
            basis *= value - nodes[j - 1] * one
            result += table[0, j] * basis
        if not result.has(sp.zoo, sp.nan):
            return result.applyfunc(sp.together)
    raise InputError(f"{text} has no square root in closed form. Declare its root instead, and square that.")
