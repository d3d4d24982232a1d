"""Builds a pencil from words, with a new row and column of blocks for each factor.

Eliminating a block u with L[u, u] = Q, L[i, u] = A and L[u, j] = B adds -A Q⁻¹ B to block (i, j). So a word
is a chain whose links are its inverses, with Q = I between two other factors.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

import sympy as sp

from resolvent.derive.calculus.matrices import words as w
from resolvent.derive.calculus.matrices.deterministic import Layouts
from resolvent.derive.calculus.matrices.symmetry import shift
from resolvent.derive.kernel.pencil import Atom, Inversion, Pencil, RandomEntry, Space
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.matrices import no_rule

MAX_BLOCKS = 256

Blocks = tuple[int, ...]
_ONE = sp.S.One


class Assembly:
    """A pencil under construction."""

    def __init__(self, layouts: Layouts) -> None:
        self._layouts = layouts
        self._sizes: list[sp.Expr] = []
        self._constant: dict[tuple[int, int], list[tuple[sp.Expr, w.Fixed | None]]] = defaultdict(list)
        self._random: dict[tuple[int, int, w.Random], sp.Expr] = defaultdict(lambda: sp.S.Zero)
        self._inversions: list[Inversion] = []
        self._trace: dict[tuple[int, int], sp.Expr] = defaultdict(lambda: sp.S.Zero)
        self._shifts: dict[w.Sum, sp.Expr | None] = {}
        self._tails: dict[tuple[w.Word, w.Cuts], tuple[Blocks, Blocks]] = {}

    def _new(self, cuts: w.Cuts) -> Blocks:
        self._sizes += cuts
        if len(self._sizes) > MAX_BLOCKS:
            raise InputError(
                f"this expression needs a pencil of more than {MAX_BLOCKS} blocks, about one for each matrix "
                "factor. Split it into several traces, or factor it."
            )
        return tuple(range(len(self._sizes) - len(cuts), len(self._sizes)))

    def _cuts(self, blocks: Blocks) -> w.Cuts:
        return tuple(self._sizes[block] for block in blocks)

    def _edge(
        self, c: sp.Expr, factor: w.Factor | None, rows: Blocks, columns: Blocks, mirrored: bool
    ) -> None:
        """Add c·factor at (rows, columns), and if `mirrored` its transpose at (columns, rows). None is I."""
        w.agreed([self._cuts(rows), factor.rows if factor else self._cuts(columns)])
        w.agreed([self._cuts(columns), factor.columns if factor else ()])
        if isinstance(factor, w.Sum):
            for coefficient, word in factor.terms:
                self._word(c * coefficient, word, rows, columns, mirrored)
        elif isinstance(factor, w.Grid):
            for cell, down, across in factor.placed():
                self._edge(c, cell, rows[down], columns[across], mirrored)
        elif isinstance(factor, w.Random | w.Fixed | None):
            for i, j in zip(rows, columns, strict=True):
                if isinstance(factor, w.Random):
                    self._random[i, j, factor] += c
                else:
                    self._constant[i, j].append((c, factor))
            if mirrored:
                self._edge(c, factor.T if factor else None, columns, rows, False)
        else:
            raise no_rule(factor, "a pencil")

    def _word(self, c: sp.Expr, word: w.Word, rows: Blocks, columns: Blocks, mirrored: bool) -> None:
        pending: w.Factor | None = None
        for factor in word:
            if isinstance(factor, w.Inverted):
                link = self.inversion(factor)
                self._edge(-c, pending, rows, link, False)
                c, pending, rows = _ONE, None, link
                continue
            if pending:
                link = self._new(factor.rows)
                twin = self._new(factor.rows) if mirrored else link
                self._edge(-c, pending, rows, link, mirrored)
                self._edge(_ONE, None, twin, link, mirrored)
                c, rows = _ONE, twin
            pending = factor
        self._edge(c, pending, rows, columns, mirrored)

    def _symmetric(self, matrix: w.Sum, blocks: Blocks) -> None:
        """Add a matrix that equals its transpose term by term, and holds no inverse, keeping L symmetric."""
        done = set()
        for c, word in matrix.terms:
            half, middle = word[: len(word) // 2], word[len(word) // 2 : (len(word) + 1) // 2]
            if word in done:
                continue
            if word != w.transposed(word):
                done.add(w.transposed(word))
                self._word(c, word, blocks, blocks, True)
            elif half and middle:
                # The corner of -[[0, 1], [1, M]]⁻¹ is M.
                link, twin = self._new(middle[0].rows), self._new(middle[0].rows)
                self._word(_ONE, half, blocks, link, True)
                self._edge(_ONE, None, link, twin, True)
                self._symmetric(w.lifted(middle[0]).scaled(c), twin)
            elif half:
                link, sign = self._new(half[-1].columns), -1 if c.is_nonpositive else 1
                self._edge(-sign * _ONE, None, link, link, False)
                if (sign * c).is_nonnegative:
                    self._word(sp.sqrt(sign * c), half, blocks, link, True)
                else:
                    self._word(c, half, blocks, link, False)
                    self._word(_ONE, w.transposed(half), link, blocks, False)
            elif middle and isinstance(middle[0], w.Grid):
                for cell, down, across in middle[0].placed():
                    if down == across:
                        self._symmetric(cell.scaled(c), blocks[down])
                    elif down.start < across.start:
                        self._edge(c, cell, blocks[down], blocks[across], True)
            else:
                self._word(c, word, blocks, blocks, False)

    def inversion(self, inverse: w.Inverted, keep_determinant: bool = False) -> Blocks:
        """Add blocks whose Schur complement is the matrix to invert, and return its diagonal blocks."""
        matrix, place = inverse.matrix, len(self._inversions)
        diagonal, nested = self._new(inverse.rows), matrix.holds(w.Inverted)
        if matrix == matrix.T and not nested and not keep_determinant:
            self._symmetric(matrix, diagonal)
        else:
            self._edge(_ONE, matrix, diagonal, diagonal, False)
        if matrix not in self._shifts:
            self._shifts[matrix] = shift(matrix, inverse.rows, self._layouts)
        blocks = tuple(range(diagonal[0], len(self._sizes)))
        self._inversions.insert(
            place, Inversion(inverse.text, diagonal, blocks, self._shifts[matrix], nested)
        )
        return diagonal

    def _tail(self, word: w.Word, cuts: w.Cuts) -> tuple[Blocks, Blocks]:
        """The rows and columns where L⁻¹ equals the word. Words that end alike share their blocks."""
        if (word, cuts) not in self._tails:
            if word and isinstance(word[0], w.Inverted):
                first, rest = self.inversion(word[0]), word[1:]
            else:
                first, rest = self._new(word[0].rows if word else cuts), word
                self._edge(_ONE, None, first, first, False)
            last = first
            if rest:
                factor = None if isinstance(rest[0], w.Inverted) else rest[0]
                following, last = self._tail(rest[1:] if factor else rest, cuts)
                self._edge(-_ONE, factor, first, following, False)
            self._tails[word, cuts] = first, last
        return self._tails[word, cuts]

    def trace(self, matrix: w.Sum, cuts: w.Cuts) -> None:
        for c, word in matrix.terms or [(sp.S.Zero, ())]:
            if len(word) > MAX_BLOCKS:
                self._new(cuts * len(word))
            if len(word) > 2 and isinstance(word[0], w.Fixed) and isinstance(word[-1], w.Fixed):
                self.trace(w.multiplied(map(w.lifted, (*word[1:], word[0]))).scaled(c), cuts)
                continue
            first, last = self._tail(word, word[-1].columns if word else cuts)
            w.agreed([self._cuts(first), self._cuts(last)])
            for i, j in zip(first, last, strict=True):
                self._trace[i, j] += c

    def pencil(self, proportion: Callable[[sp.Expr], sp.Expr]) -> Pencil:
        spaces = []
        for size in dict.fromkeys(self._sizes):
            blocks = tuple(block for block, each in enumerate(self._sizes) if each == size)
            spaces.append(Space(str(size), proportion(size), blocks, self._atoms(size, blocks)))
        entries = (RandomEntry(i, j, c, x.name, x.form) for (i, j, x), c in self._random.items() if c != 0)
        trace = tuple((c, i, j) for (i, j), c in self._trace.items())
        return Pencil(tuple(spaces), tuple(entries), tuple(self._inversions), trace, is_logdet=not trace)

    def _atoms(self, size: sp.Expr, blocks: Blocks) -> tuple[Atom, ...]:
        """The atoms of one size. Equal ones are merged, and all have order 1 if every matrix is diagonal."""
        index = {block: k for k, block in enumerate(blocks)}
        terms = [(index[i], index[j], *t) for (i, j), ts in self._constant.items() if i in index for t in ts]
        weights, full = self._layouts(size).weights, self._layouts(size).order
        order = 1 if all(v.is_diagonal() for *_, fixed in terms if fixed for v in fixed.values) else full
        atoms: dict[sp.ImmutableMatrix, Atom] = {}
        for k, weight in enumerate(weights):
            for start in range(0, full, order):
                entries: dict[tuple[int, int], sp.Expr] = defaultdict(lambda: sp.S.Zero)
                for i, j, c, fixed in terms:
                    for a, b in ((a, b) for a in range(order) for b in range(order)):
                        value = fixed.values[k][start + a, start + b] if fixed else int(a == b)
                        entries[i * order + a, j * order + b] += c * value
                side = len(blocks) * order
                constant = sp.ImmutableMatrix(sp.SparseMatrix(side, side, dict(entries)))
                atom = atoms.get(constant, Atom(sp.S.Zero, order, constant))
                atoms[constant] = replace(atom, weight=atom.weight + weight * order / full)
        return tuple(atoms.values())
