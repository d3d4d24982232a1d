"""The block equation of a pencil at one point, and Newton's method on it, on the midpoints of balls.

It shares no code with the solver of the generated modules, so that each is a check on the other.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import sympy as sp
from flint import acb, acb_mat, arb, ctx
from numpy.typing import NDArray

from resolvent.derive.kernel.pencil import Pencil, RandomEntry
from resolvent.derive.language import work

Array = NDArray[Any]
Cell = tuple[int, int]
# What is added to the constant of L, in each of these blocks.
Lift = Mapping[Cell, acb]

# Above this many unknowns the Jacobian is inverted in float64, unless its condition number is too large.
MANY, ILL_CONDITIONED = 16, 1e10
_ADJOINT: dict[str, Any] = {"plain": "transposed", "transposed": "plain", "symmetric": "symmetric"}

middles = np.frompyfunc(lambda x: acb(x).mid(), 1, 1)
moduli = np.frompyfunc(lambda x: abs(x).mid(), 1, 1)
# Near a singular matrix only products of the unknowns are well determined. Steps in logarithms keep those.
_advanced = np.frompyfunc(lambda x, step: x * (step / x).exp() if 2 * abs(step) < abs(x) else x + step, 2, 1)


def two_to(exponent: float) -> arb:
    return (arb(2) ** exponent).mid()


def log2(x: acb | arb) -> float:
    return float(abs(x).mid().log()) / float(np.log(2))


def _matrix(a: Array) -> acb_mat:
    work.spend(2e-5 + 3e-8 * len(a) * a.size)
    return acb_mat(*a.shape, list(a.flat)).mid()


def _solved(a: Array, b: Array) -> Array:
    """Raises ZeroDivisionError."""
    return np.array(_matrix(a).solve(_matrix(b), algorithm="approx").entries(), object).reshape(b.shape)


class Part(NamedTuple):
    """An atom of a space, with numbers for its coefficients."""

    blocks: list[int]
    size: acb
    weight: acb
    order: int
    constant: Array


class Solution(NamedTuple):
    """The unknowns x, their sizes before any cancellation, and the determinant of their Jacobian.

    `shifts` is the lift less η(x). Each part has a matrix, its constant plus the shifts, and an inverse.
    """

    x: Array
    scales: Array
    determinant: acb
    shifts: dict[Cell, acb]
    matrices: list[Array]
    inverses: list[Array]


class BlockSystem:
    """x = G(x), for the entries x of G that η reads and that can differ from 0."""

    def __init__(self, parts: list[Part], entries: list[RandomEntry]) -> None:
        self.parts, self.entries = parts, entries
        self.sizes = {block: part.size for part in parts for block in part.blocks}
        self.count = max(self.sizes) + 1
        linked = np.eye(self.count)
        for part in parts:
            rows, columns = np.nonzero([[not c.is_zero() for c in row] for row in part.constant])
            linked[np.take(part.blocks, rows // part.order), np.take(part.blocks, columns // part.order)] = 1
        for entry in entries:
            linked[entry.row, entry.column] = 1
        for _ in range(self.count.bit_length()):
            linked = np.sign(linked @ linked)
        pairs = [(a, b) for a in entries for b in entries if a.pairs_with(b) and linked[a.column, b.row]]
        self.cells = sorted({(a.column, b.row) for a, b in pairs})
        index = {cell: k for k, cell in enumerate(self.cells)}
        # Each adds factor·x[k] to η[cell].
        self.terms = [
            ((a.row, b.column), a.coefficient * b.coefficient * self.sizes[a.column], index[a.column, b.row])
            for a, b in pairs
        ]

    @classmethod
    def of(cls, pencil: Pencil, values: Mapping[sp.Expr, acb]) -> "BlockSystem":
        """`values` holds a number for each of the pencil's `coefficients`."""
        number = np.frompyfunc(lambda c: values[c].mid() if c != 0 else acb(0), 1, 1)
        parts = [
            Part(list(s.blocks), number(s.size), number(a.weight), a.order, number(np.array(a.constant)))
            for s in pencil.spaces
            for a in s.atoms
            if s.blocks and number(a.weight) != 0
        ]
        entries = [replace(e, coefficient=number(e.coefficient)) for e in pencil.entries]
        return cls(parts, [entry for entry in entries if entry.coefficient != 0])

    def on(self, blocks: Collection[int]) -> "BlockSystem":
        parts = []
        for part in self.parts:
            if kept := [block for block in part.blocks if block in blocks]:
                rows = np.isin(part.blocks, kept).repeat(part.order)
                parts.append(part._replace(blocks=kept, constant=part.constant[rows][:, rows]))
        return BlockSystem(parts, [e for e in self.entries if e.row in blocks and e.column in blocks])

    def hermitised(self, lift: Lift) -> "BlockSystem":
        """That of [[0, L], [L*, 0]]. Block (i, j) of the inverse of L is its block (count + i, j)."""
        n, parts = self.count, []
        for part in self.parts:
            c = _shifted(part, lift)
            constant = np.block([[0 * c, c], [np.conjugate(c.T), 0 * c]])
            parts.append(part._replace(blocks=part.blocks + [b + n for b in part.blocks], constant=constant))
        upper = [replace(e, column=e.column + n) for e in self.entries]
        lower = [
            RandomEntry(e.column, e.row, e.coefficient.conjugate(), e.matrix, _ADJOINT[e.form]) for e in upper
        ]
        return BlockSystem(parts, upper + lower)

    def start(self, known: Mapping[Cell, acb]) -> Array:
        return np.array([known.get(cell, acb(0)) for cell in self.cells], object)

    def read(self, inverses: list[Array], cells: list[Cell]) -> tuple[Array, Array]:
        """G in these cells, and its sizes before the parts cancel."""
        g, scales = np.full(len(cells), acb(0), object), np.full(len(cells), arb(0), object)
        for part, inverse in zip(self.parts, inverses, strict=True):
            at, rows, columns = _located(part, cells)
            for a in range(part.order):
                term = inverse[rows + a, columns + a] * (part.weight / part.order)
                g[at] += term
                scales[at] += moduli(term)
        return middles(g), moduli(scales)

    def at(self, x: Array, lift: Lift) -> Solution:
        """Everything but the Jacobian. Raises ZeroDivisionError."""
        shifts = dict(lift)
        for cell, factor, k in self.terms:
            shifts[cell] = shifts.get(cell, 0) - factor * x[k]
        matrices = [_shifted(part, shifts) for part in self.parts]
        inverses = [_solved(matrix, np.eye(len(matrix), dtype=object)) for matrix in matrices]
        return Solution(x, moduli(x), acb(1), shifts, matrices, inverses)

    def _jacobian(self, inverses: list[Array], kind: type) -> Array:
        """1 - dG/dx, from dR = R·dη·R."""
        jacobian: Array = np.eye(len(self.cells), dtype=kind)
        factors: Array = np.array([factor for _, factor, _ in self.terms], object).astype(kind)
        sources = np.array([k for _, _, k in self.terms])
        for part, inverse in zip(self.parts, inverses, strict=True):
            at, p, q = _located(part, self.cells)
            terms, i, j = _located(part, [cell for cell, _, _ in self.terms])
            r: Array = inverse.astype(kind)
            weights = factors[terms] * np.array([part.weight / part.order], object).astype(kind)
            for a, b in np.ndindex(part.order, part.order):
                slopes = r[p[:, None] + a, i + b] * r[j + b, q[:, None] + a] * weights
                np.subtract.at(jacobian, (at[:, None], sources[terms]), slopes)
                work.spend(1e-6 * slopes.size * (kind is object))
        return jacobian

    @np.errstate(all="ignore")
    def _step(self, inverses: list[Array], residual: Array, scales: Array) -> tuple[Array, acb | Array]:
        """Newton's step, and the Jacobian or its determinant."""
        if len(residual) > MANY and (size := max(moduli(residual / scales))) > 0:
            units = np.where(scales.astype(float) > 1e-100, scales.astype(float), 1e-100)
            jacobian = self._jacobian(inverses, complex) * units / units[:, None]
            if np.isfinite(jacobian).all() and np.linalg.cond(jacobian, 1) < ILL_CONDITIONED:
                step = np.linalg.solve(jacobian, (residual / size / units.astype(object)).astype(complex))
                phase, log = np.linalg.slogdet(jacobian)
                return middles(step * units) * size, complex(phase) * acb(float(log)).exp()
        jacobian = self._jacobian(inverses, object)
        return _solved(jacobian, residual[:, None])[:, 0], jacobian

    def solve(self, x: Array, lift: Lift, bits: float, steps: int, in_logs: bool = False) -> Solution | None:
        """The root to so many bits, if Newton's method reaches it in about so many steps."""
        noise, before = two_to(-0.75 * ctx.prec), arb("inf")
        try:
            while steps > 0:
                here = self.at(x, lift)
                if not self.cells:
                    return here
                g, scales = self.read(here.inverses, self.cells)
                scales = moduli(scales + here.scales + noise)
                step, slopes = self._step(here.inverses, middles(g - x), scales)
                # Next to a pole of G the step is short too, but the residual is not small.
                size = max(moduli(np.concatenate([step, g - x]) / np.tile(scales + noise * two_to(bits), 2)))
                if size < two_to(-bits):
                    determinant = slopes if isinstance(slopes, acb) else determinant_of(slopes)
                    return here._replace(scales=scales, determinant=determinant)
                # Steps that gain many bits are free: a high precision takes many of them.
                steps -= not size < min(before, arb(1)) / 1000
                x, before = middles(_advanced(x, step) if in_logs else x + step), size
        except ZeroDivisionError:
            pass
        return None


def determinant_of(a: Array) -> acb:
    return _matrix(a).det().mid()


def _located(part: Part, cells: list[Cell]) -> tuple[Array, Array, Array]:
    """Which of the cells lie in the part, and the row and the column at which each of those starts."""
    first = {block: k * part.order for k, block in enumerate(part.blocks)}
    found = [(k, first[i], first[j]) for k, (i, j) in enumerate(cells) if i in first]
    at, rows, columns = np.array(found, int).reshape(-1, 3).T
    return at, rows, columns


def _shifted(part: Part, shifts: Lift) -> Array:
    matrix, (at, rows, columns) = part.constant.copy(), _located(part, list(shifts))
    for a in range(part.order):
        matrix[rows + a, columns + a] += np.array(list(shifts.values()), object)[at]
    return matrix
