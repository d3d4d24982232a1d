"""Inverses of small sparse matrices of formulas."""

from collections.abc import Callable, Mapping

import sympy as sp

from resolvent.derive.calculus.matrices.sums import IrreducibleError, Sums, components

# A block of the pencil, and a place within the order of an atom.
Index = tuple[int, int]
Rows = Mapping[Index, Mapping[Index, sp.Expr]]

MAX_ORDER = 16


class SmallInverse:
    """An inverse by cofactors. It divides only by the determinants of the irreducible diagonal blocks.

    Only those are sure not to vanish. `reciprocal` gives what stands for one over such a determinant.
    """

    def __init__(self, rows: Rows, sums: Sums, reciprocal: Callable[[sp.Expr], sp.Expr]) -> None:
        self.rows, self._sums, self._reciprocal = rows, sums, reciprocal
        self.groups = [tuple(group) for group in components(rows)]
        if any(len(group) > MAX_ORDER for group in self.groups):
            raise IrreducibleError("the reduced formulas swell")
        self._group = {index: group for group in self.groups for index in group}
        self._minors: dict[tuple[tuple[Index, ...], tuple[Index, ...]], sp.Expr] = {((), ()): sp.S.One}
        self._entries: dict[tuple[Index, Index], sp.Expr] = {}

    def minor(self, rows: tuple[Index, ...], columns: tuple[Index, ...]) -> sp.Expr:
        """The determinant of a submatrix, by Laplace's expansion along its sparsest row."""
        if (rows, columns) not in self._minors:
            self._sums.spend(1)
            i = min(range(len(rows)), key=lambda i: sum(column in self.rows[rows[i]] for column in columns))
            row = self.rows[rows[i]]
            self._minors[rows, columns] = self._sums.dot(
                (row[column], self._cofactor(rows, columns, i, j))
                for j, column in enumerate(columns)
                if column in row
            )
        return self._minors[rows, columns]

    def _cofactor(self, rows: tuple[Index, ...], columns: tuple[Index, ...], i: int, j: int) -> sp.Expr:
        minor = self.minor(rows[:i] + rows[i + 1 :], columns[:j] + columns[j + 1 :])
        return -minor if (i + j) % 2 else minor

    def entry(self, row: Index, column: Index) -> sp.Expr:
        if (row, column) not in self._entries:
            self._entries[row, column] = self._entry(row, column)
        return self._entries[row, column]

    def _entry(self, row: Index, column: Index) -> sp.Expr:
        group = self._group[row]
        if column in group:
            determinant = self.minor(group, group)
            if determinant == 0:
                raise IrreducibleError("a block of the pencil is singular")
            cofactor = self._cofactor(group, group, group.index(column), group.index(row))
            return self._sums.times(cofactor, self._reciprocal(determinant))
        return -self._sums.dot(
            (self._sums.times(self.entry(row, inner), value), onward)
            for inner in group
            for outer, value in self.rows[inner].items()
            if outer not in group and (onward := self.entry(outer, column)) != 0
        )
