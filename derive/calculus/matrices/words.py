"""Matrices of order one as sums of noncommutative words, with products of sums left unexpanded."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, TypeAlias

import sympy as sp

from resolvent.derive.language import traces
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.matrices import no_rule

# The sizes of the blocks into which stacks cut a side of a matrix.
Cuts: TypeAlias = tuple[sp.Expr, ...]


@dataclass(frozen=True)
class Random:
    """A random matrix whose entries have variance 1/D, where D is the common scale of the sizes."""

    name: str
    form: Literal["plain", "transposed", "symmetric"]
    rows: Cuts
    columns: Cuts
    # The declared matrix is this multiple of it, times a power of D.
    scale: sp.Expr = field(default=sp.S.One, compare=False)

    @property
    def T(self) -> Random:
        if self.form == "symmetric":
            return self
        form: Literal["plain", "transposed"] = "transposed" if self.form == "plain" else "plain"
        return Random(self.name, form, self.columns, self.rows, self.scale)

    @property
    def key(self) -> str:
        return f"{self.name}:{self.form}"


@dataclass(frozen=True)
class Mean:
    """Stands for the rank-one mean of an entrywise function, until an inversion removes it."""

    key: str
    rows: Cuts
    columns: Cuts

    @property
    def T(self) -> Mean:
        return Mean(self.key, self.columns, self.rows)


@dataclass(frozen=True)
class Fixed:
    """A deterministic matrix, given by its small matrix on each atom of its size (see deterministic.py).

    `form` is the same in the declared letters (see language/traces.py), if they can express it. A size that
    has a covariance has no atoms, so there the form is all.
    """

    values: tuple[sp.ImmutableMatrix, ...]
    rows: Cuts
    form: sp.Expr | None = field(default=None, compare=False)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Fixed) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    @property
    def _identity(self) -> tuple[object, ...]:
        return self.values or self.form, self.rows

    @property
    def columns(self) -> Cuts:
        return self.rows

    @cached_property
    def T(self) -> Fixed:
        form = None if self.form is None else traces.transposed(self.form)
        return Fixed(tuple(value.T for value in self.values), self.rows, form)

    @cached_property
    def key(self) -> str:
        return str([value.tolist() for value in self.values] or self.form)

    def mapped(self, function: Callable[[sp.ImmutableMatrix], sp.ImmutableMatrix]) -> Fixed:
        return Fixed(tuple(map(function, self.values)), self.rows)

    def __matmul__(self, other: Fixed) -> Fixed:
        pairs = zip(self.values, other.values, strict=True)
        form = None if self.form is None or other.form is None else self.form * other.form
        return Fixed(tuple((a * b).expand() if a.rows > 1 else a * b for a, b in pairs), self.rows, form)


@dataclass(frozen=True)
class Inverted:
    """The inverse of a matrix that holds something random. `text` is that matrix as it was written."""

    matrix: Sum
    rows: Cuts
    text: str = field(compare=False)
    # F, if the matrix is FᵀF + P and the mean of F was dropped from it.
    gram: Factor | None = None

    @property
    def columns(self) -> Cuts:
        return self.rows

    @cached_property
    def T(self) -> Inverted:
        return (
            self
            if self.matrix == self.matrix.T
            else Inverted(self.matrix.T, self.rows, f"({self.text}).T", self.gram)
        )

    @property
    def key(self) -> str:
        return f"inv{self.matrix.key}"


@dataclass(frozen=True)
class Grid:
    """A stack. A cell may itself span several cuts."""

    cells: tuple[tuple[Sum, ...], ...]
    heights: tuple[Cuts, ...]
    widths: tuple[Cuts, ...]

    @property
    def rows(self) -> Cuts:
        return sum(self.heights, ())

    @property
    def columns(self) -> Cuts:
        return sum(self.widths, ())

    @cached_property
    def T(self) -> Grid:
        cells = tuple(tuple(cell.T for cell in column) for column in zip(*self.cells, strict=True))
        return Grid(cells, self.widths, self.heights)

    @cached_property
    def key(self) -> str:
        return str([[cell.key for cell in row] for row in self.cells]).replace("'", "")

    def mapped(self, function: Callable[[Sum], Sum]) -> Sum:
        cells = tuple(tuple(map(function, row)) for row in self.cells)
        return (
            single(Grid(cells, self.heights, self.widths)) if any(c.terms for r in cells for c in r) else ZERO
        )

    def placed(self) -> Iterator[tuple[Sum, slice, slice]]:
        """Each cell, with the cuts that it spans."""

        def spans(parts: tuple[Cuts, ...]) -> list[slice]:
            return [slice(n := sum(map(len, parts[:k])), n + len(part)) for k, part in enumerate(parts)]

        for row, down in zip(self.cells, spans(self.heights), strict=True):
            for cell, across in zip(row, spans(self.widths), strict=True):
                yield cell, down, across


@dataclass(frozen=True)
class Sum:
    """Terms (coefficient, word) in a canonical order. The empty word is I. Build one with `added`."""

    terms: tuple[tuple[sp.Expr, Word], ...]

    def __hash__(self) -> int:
        return hash(self.key)

    @cached_property
    def rows(self) -> Cuts:
        """The cuts of the rows. They are empty for a multiple of I, which fits any cuts."""
        return agreed(word[0].rows for _, word in self.terms if word)

    @cached_property
    def columns(self) -> Cuts:
        return agreed(word[-1].columns for _, word in self.terms if word)

    @cached_property
    def T(self) -> Sum:
        return added((c, transposed(word)) for c, word in self.terms)

    @cached_property
    def key(self) -> str:
        return f"({'+'.join(' '.join(factor.key for factor in word) for _, word in self.terms)})"

    @cached_property
    def letters(self) -> frozenset[Random | Mean | Fixed | Inverted]:
        """The factors, without looking inside inverses."""
        found: set[Random | Mean | Fixed | Inverted] = set()
        for factor in (factor for _, word in self.terms for factor in word):
            if isinstance(factor, Grid):
                found.update(*(cell.letters for row in factor.cells for cell in row))
            else:
                found.update(factor.letters if isinstance(factor, Sum) else [factor])
        return frozenset(found)

    def holds(self, *kinds: type) -> bool:
        return any(isinstance(letter, kinds) for letter in self.letters)

    def __add__(self, other: Sum) -> Sum:
        return added(self.terms + other.terms)

    def scaled(self, scalar: sp.Expr) -> Sum:
        return added((scalar * c, word) for c, word in self.terms)


Factor: TypeAlias = Random | Mean | Fixed | Inverted | Grid | Sum
Word: TypeAlias = tuple[Factor, ...]
ZERO = Sum(())
ONE = Sum(((sp.S.One, ()),))


def agreed(cuts: Iterable[Cuts]) -> Cuts:
    """The cuts that several matrices share. Raises if they are cut in different ways."""
    found = list(dict.fromkeys(filter(None, cuts)))
    if len(found) > 1:
        first, second = (", ".join(map(str, each)) for each in found[:2])
        raise InputError(
            f"a matrix in blocks of sizes [{first}] meets one in blocks of sizes [{second}]. "
            "For a limit, write both as stacks with the same blocks."
        )
    return found[0] if found else ()


def transposed(word: Word) -> Word:
    return tuple(factor.T for factor in reversed(word))


def single(factor: Factor) -> Sum:
    if isinstance(factor, Fixed) and factor.form is not None and not factor.form.has(traces.Letter):
        return ONE.scaled(factor.form)
    if isinstance(factor, Fixed) and factor.values:
        corner = factor.values[0][0, 0]
        if all(value == corner * sp.eye(value.rows) for value in factor.values):
            return ONE.scaled(corner)
    return Sum(((sp.S.One, (factor,)),))


def added(terms: Iterable[tuple[sp.Expr, Word]]) -> Sum:
    merged: dict[Word, sp.Expr] = {}
    for coefficient, word in terms:
        merged[word] = merged.get(word, sp.S.Zero) + coefficient
    words = sorted(merged, key=lambda word: (len(word), [factor.key for factor in word]))
    return Sum(tuple((merged[word], word) for word in words if merged[word] != 0))


def on_atom(matrix: Sum, atom: int, order: int) -> sp.ImmutableMatrix:
    """The small matrix of a deterministic sum that holds no stack."""
    total = sp.ImmutableMatrix.zeros(order)
    for c, word in matrix.terms:
        total += c * next((f.values[atom] for f in word if isinstance(f, Fixed)), sp.eye(order))
    return total


def as_fixed(matrix: Sum) -> Fixed | None:
    """The sum as one deterministic matrix. None if it holds anything else, or only multiples of I."""
    factors = [factor for _, word in matrix.terms for factor in word]
    if not factors or not all(isinstance(factor, Fixed) for factor in factors):
        return None
    first = factors[0]
    assert isinstance(first, Fixed)
    values = tuple(on_atom(matrix, k, v.rows) for k, v in enumerate(first.values))
    return Fixed(values, first.rows, form_of(matrix))


def form_of(matrix: Sum) -> sp.Expr | None:
    """The form of a deterministic sum that holds no stack."""
    words = [[f.form if isinstance(f, Fixed) else None for f in word] for _, word in matrix.terms]
    if any(form is None for word in words for form in word):
        return None
    return sp.Add(*(c * sp.Mul(*word) for (c, _), word in zip(matrix.terms, words, strict=True)))


def cells(factor: Factor, rows: Cuts, columns: Cuts) -> list[list[Sum]]:
    """The blocks of a matrix that holds no inverse, with its stacks multiplied out."""
    result = [[ZERO for _ in columns] for _ in rows]
    if isinstance(factor, Grid):
        for cell, down, across in factor.placed():
            for line, part in zip(result[down], cells(cell, rows[down], columns[across]), strict=True):
                line[across] = part
    elif isinstance(factor, Sum):
        for c, word in factor.terms:
            product = [[ONE.scaled(c * int(i == j)) for j in range(len(rows))] for i in range(len(rows))]
            for each in word:
                right = list(zip(*cells(each, each.rows, each.columns), strict=True))
                product = [
                    [sum(map(multiplied, zip(a, b, strict=True)), ZERO) for b in right] for a in product
                ]
            result = [
                [a + b for a, b in zip(*pair, strict=True)] for pair in zip(result, product, strict=True)
            ]
    else:
        result[0][0] = single(factor)
    return result


def multiplied(matrices: Iterable[Sum]) -> Sum:
    """The product, with deterministic neighbours merged."""
    coefficient, word = sp.S.One, list[Factor]()
    for matrix in matrices:
        if len(matrix.terms) > 1:
            matrix = single(as_fixed(matrix) or matrix)
        if not matrix.terms:
            return ZERO
        coefficient *= matrix.terms[0][0]
        for factor in matrix.terms[0][1]:
            if word and isinstance(last := word[-1], Fixed) and isinstance(factor, Fixed):
                merged = single(last @ factor)
                if not merged.terms:
                    return ZERO
                coefficient *= merged.terms[0][0]
                word[-1:] = merged.terms[0][1]
            else:
                agreed([word[-1].columns if word else (), factor.rows])
                word.append(factor)
    if len(word) == 1 and isinstance(word[0], Sum):
        return word[0].scaled(coefficient)
    return added([(coefficient, tuple(word))])


def lifted(factor: Factor) -> Sum:
    return factor if isinstance(factor, Sum) else single(factor)


def without_means(matrix: Sum) -> Sum:
    def stripped(factor: Factor) -> Sum:
        if isinstance(factor, Grid):
            return factor.mapped(without_means)
        if isinstance(factor, Sum):
            return without_means(factor)
        return ZERO if isinstance(factor, Mean) else single(factor)

    if not matrix.holds(Mean):
        return matrix
    return sum((multiplied(map(stripped, word)).scaled(c) for c, word in matrix.terms), ZERO)


def slope(matrix: Sum, symbol: sp.Symbol) -> Sum:
    """The derivative, by the product rule."""

    def of(factor: Factor) -> Sum:
        match factor:
            case Fixed() if not factor.values:
                return single(Fixed((), factor.rows, traces.slope(factor.form, symbol)))
            case Fixed():
                return single(factor.mapped(lambda value: value.applyfunc(lambda entry: entry.diff(symbol))))
            case Inverted():
                return multiplied([single(factor), slope(factor.matrix, symbol), single(factor)]).scaled(-1)
            case Grid():
                return factor.mapped(lambda cell: slope(cell, symbol))
            case Sum():
                return slope(factor, symbol)
            case Random() | Mean():
                return ZERO
        raise no_rule(factor, "the derivative of a pencil")

    terms = [(c.diff(symbol), word) for c, word in matrix.terms]
    for c, word in matrix.terms:
        for k, change in enumerate(map(of, word)):
            if change.terms:
                terms += (
                    multiplied([*map(lifted, word[:k]), change, *map(lifted, word[k + 1 :])]).scaled(c).terms
                )
    return added(terms)


def _real(scalar: sp.Expr) -> bool:
    return bool(scalar.is_extended_real or sp.expand(sp.im(scalar)) == 0)


def is_real(factor: Factor) -> bool:
    match factor:
        case Sum():
            return all(_real(c) and all(map(is_real, word)) for c, word in factor.terms)
        case Fixed() if factor.form is not None and not factor.values:
            return not factor.form.has(sp.I) and all(map(_real, factor.form.free_symbols))
        case Fixed():
            return all(_real(entry) for value in factor.values for entry in value)
        case Grid():
            return all(is_real(cell) for row in factor.cells for cell in row)
        case Inverted():
            return is_real(factor.matrix)
        case Random() | Mean():
            return True
    raise no_rule(factor, "the test for a real pencil")


def letters_within(matrix: Sum) -> set[Factor]:
    """The factors, with those inside inverses."""
    inner = (letters_within(x.matrix) for x in matrix.letters if isinstance(x, Inverted))
    return set[Factor](matrix.letters).union(*inner)
