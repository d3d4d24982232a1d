"""A linear pencil at one point, and Newton's method on its block equation G = E[inv(constant - eta(G))]."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from resolvent.derive.runtime.arrays import Value
from resolvent.derive.runtime.linear import _inverse, _log_determinant
from resolvent.derive.runtime.newton import _newton
from resolvent.derive.runtime.pairs import _nearest, _Pair, _pair, _pair_sum


class _Space(NamedTuple):
    """An atom is (weight, order, constant); each block has `order` consecutive rows of the constant."""

    size: Value
    blocks: list[int]
    atoms: list[tuple[Value, int, Value]]


class _Pencil(NamedTuple):
    """An entry is (row, column, coefficient, matrix, form); form is 1, -1 if transposed, 0 if symmetric."""

    spaces: list[_Space]
    entries: list[tuple[int, int, Value, int, int]]
    # The precision that it is solved to: 53 in float64, and more in pairs.
    bits: int


def _modulus(x: Value) -> Value:
    return np.abs(_nearest(x))


def _added_up(terms: Value, at: Value, count: int) -> Value:
    """The square matrix of the sums of the terms at each place."""
    if isinstance(terms, _Pair):
        return _pair_sum(terms, lambda x: _added_up(x, at, count), lambda x: x[at])
    np.add.at(total := np.zeros((count, count), terms.dtype), at, terms)
    return total


def _spanned(positions: Sequence[int], order: int) -> Value:
    return (order * np.array(positions, int)[:, None] + np.arange(order)).ravel()


def _magnitudes(pencil: _Pencil) -> Value:
    """The typical size of each block of L."""
    size = {b: float(_modulus(space.size)) for space in pencil.spaces for b in space.blocks}
    table = np.zeros((max(size, default=0) + 1,) * 2)
    for _, blocks, atoms in pencil.spaces:
        for _, order, constant in atoms:
            largest = _modulus(constant).reshape(len(blocks), order, -1, order).max(axis=(1, 3))
            table[np.ix_(blocks, blocks)] += largest / len(atoms)
    for row, column, coefficient, _, _ in pencil.entries:
        table[row, column] += _modulus(coefficient) * (size[row] * size[column]) ** 0.25
    return table


def _reachable(pencil: _Pencil) -> Value:
    """Which blocks of inv(L) can be nonzero."""
    table = _magnitudes(pencil)
    reach = (table != 0) | np.eye(len(table), dtype=bool)
    for k in range(len(table)):
        reach |= reach[:, k, None] & reach[k]
    return reach


def _restricted(pencil: _Pencil, kept: Sequence[int]) -> _Pencil:
    """The pencil on these blocks, in this order."""
    spaces = []
    for size, blocks, atoms in pencil.spaces:
        if at := [blocks.index(b) for b in kept if b in blocks]:
            parts = [(w, k, c[np.ix_(_spanned(at, k), _spanned(at, k))]) for w, k, c in atoms]
            spaces.append(_Space(size, [blocks[i] for i in at], parts))
    return _Pencil(spaces, [e for e in pencil.entries if e[0] in kept and e[1] in kept], pencil.bits)


def _components(pencil: _Pencil) -> list[tuple[int, ...]]:
    """The diagonal blocks of an upper triangular form of L."""
    reach = _reachable(pencil)
    blocks = sorted(b for space in pencil.spaces for b in space.blocks)
    groups = {tuple(b for b in blocks if reach[a, b] and reach[b, a]) for a in blocks}
    return sorted(groups, key=lambda group: (-reach[group[0]].sum(), group))


def _balance(pencil: _Pencil, groups: Sequence[Sequence[int]]) -> tuple[Value, Value]:
    """Powers of two for the rows and columns that bring each group near norm 1, by Sinkhorn iteration."""
    table = _magnitudes(pencil)
    left, right = np.ones(len(table)), np.ones(len(table))
    for group in map(list, groups):
        part = table[np.ix_(group, group)]
        if part.any(axis=0).all() and part.any(axis=1).all():
            for _ in range(60):
                left[group] = 1 / (part @ right[group])
                right[group] = 1 / (left[group] @ part)
    return np.exp2(np.round(np.log2(left))), np.exp2(np.round(np.log2(right)))


def _rescaled(pencil: _Pencil, left: Value, right: Value) -> _Pencil:
    spaces = [
        _Space(size, b, [(w, k, c * np.outer(left[b].repeat(k), right[b].repeat(k))) for w, k, c in atoms])
        for size, b, atoms in pencil.spaces
    ]
    entries = [(i, j, c * float(left[i] * right[j]), name, form) for i, j, c, name, form in pencil.entries]
    return _Pencil(spaces, entries, pencil.bits)


def _doubled(pencil: _Pencil, offset: int) -> _Pencil:
    """[[0, L], [L*, 0]], whose inverse has block (i, j) of inv(L) at (offset + i, j)."""
    spaces = [
        _Space(
            size,
            [*blocks, *(b + offset for b in blocks)],
            [(w, k, np.block([[0 * c, c], [c.conj().T, 0 * c]])) for w, k, c in atoms],
        )
        for size, blocks, atoms in pencil.spaces
    ]
    entries = [(i, j + offset, c, name, form) for i, j, c, name, form in pencil.entries]
    entries += [(j, i, c.conjugate(), name, -form) for i, j, c, name, form in entries]
    return _Pencil(spaces, entries, pencil.bits)


class _State(NamedTuple):
    """G for given unknowns; its rounding errors, in roundoffs; and each atom's matrix and inverse."""

    g: Value
    noise: Value
    # Powers of two near the errors of the unknowns, which are measured in these units.
    scale: Value
    matrices: list[Value]
    inverses: list[Value]
    # G, eta(G) and the matrices before they were rounded to float64.
    sharp: tuple[Value, Value, list[Value]]


class _Dyson:
    """The unknowns x are the entries of G that eta reads and that can be nonzero."""

    def __init__(self, pencil: _Pencil) -> None:
        self.pencil, self.bits = pencil, pencil.bits
        self.cast: Callable[[Value], Value] = _pair if pencil.bits > 53 else np.asarray
        self.sizes = {b: space.size for space in pencil.spaces for b in space.blocks}
        reach = _reachable(pencil)
        terms = [
            (i, j, (a, b, self.sizes[p]), p, q)
            for i, p, a, name, form in pencil.entries
            for q, j, b, other, mirror in pencil.entries
            if name == other and form == -mirror and reach[p, q]
        ]
        # The longest spans come first, so that the Jacobian is block upper triangular as L is.
        depth = reach.sum(axis=1)
        read = sorted({term[3:] for term in terms}, key=lambda pq: (depth[pq[1]] - depth[pq[0]], pq))
        place = {pq: k for k, pq in enumerate(read)}
        self.count = len(reach)
        rows, columns = np.array(read, int).reshape(-1, 2).T
        self.read = rows, columns
        self.written = tuple(np.array([term[:2] for term in terms], int).reshape(-1, 2).T)
        self.sources = np.array([place[term[3:]] for term in terms], int)
        a, b, size = np.array([term[2] for term in terms], complex).reshape(-1, 3).T
        self.factors = self.cast(a) * b * size
        self.weights = [
            self.cast(w) / k if k > 1 else w for _, _, atoms in pencil.spaces for w, k, _ in atoms
        ]

    def state(self, x: Value, shift: Value) -> _State:
        """In the kind of number of x, with `shift`, a number for each block, added to the diagonal of L."""
        cast = _pair if isinstance(x, _Pair) else _nearest
        terms, noise = cast(self.factors) * x[self.sources], np.zeros((self.count, self.count))
        eta, g = _added_up(terms, self.written, self.count), cast(noise.astype(complex))
        moved = np.diag(shift) - eta
        spread = np.diag(_modulus(shift)) + _added_up(_modulus(terms), self.written, self.count)
        matrices, inverses, weights = [], [], map(cast, self.weights)
        for _, blocks, atoms in self.pencil.spaces:
            at = np.array(blocks)[:, None], blocks
            for (_, order, constant), weight in zip(atoms, weights, strict=False):
                matrix, bound = cast(constant.copy()), _modulus(constant)
                for a in range(order):
                    matrix[a::order, a::order] += moved[at]
                    bound[a::order, a::order] += spread[at]
                inverse = _inverse(matrix)
                bound = _modulus(inverse) @ bound @ _modulus(inverse) * _modulus(weight)
                for a in range(order):
                    g[at] += inverse[a::order, a::order] * weight
                    noise[at] += bound[a::order, a::order]
                matrices.append(matrix)
                inverses.append(_nearest(inverse))
        scale = np.exp2(np.ceil(np.log2(np.fmax(noise[self.read], 1e-200))))
        return _State(_nearest(g), noise, scale, [*map(_nearest, matrices)], inverses, (g, eta, matrices))

    def slopes(self, state: _State, rows: Value, columns: Value) -> Value:
        """The derivatives of G[rows, columns] in x."""
        result = np.zeros((len(rows), len(self.read[0])), complex)
        inverses = iter(state.inverses)
        for _, blocks, atoms in self.pencil.spaces:
            local = np.full(self.count, -1)
            local[blocks] = range(len(blocks))
            wanted = np.flatnonzero((local[rows] >= 0) & (local[columns] >= 0))
            terms = np.flatnonzero(local[self.written[0]] >= 0)
            before = local[rows[wanted], None], local[self.written[0][terms]]
            after = local[columns[wanted], None], local[self.written[1][terms]]
            total = np.zeros((len(wanted), len(terms)), complex)
            for weight, order, _ in atoms:
                r = next(inverses)
                weighted = r * (weight / order)
                for a, b in np.ndindex(order, order):
                    total += weighted[a::order, b::order][before] * r[b::order, a::order].T[after]
            np.add.at(result, (wanted[:, None], self.sources[terms]), total * _nearest(self.factors)[terms])
        return result

    def jacobian(self, state: _State, damping: float = 0) -> Value:
        """That of x - G(x), in units of the scales."""
        scale = state.scale
        return np.eye(len(scale)) * (1 + damping) - self.slopes(state, *self.read) * (scale / scale[:, None])

    def root(self, x: Value, shift: Value, bits: float, steps: int, damping: float = 0) -> _State:
        """Newton's method from x, until the residual is `bits` bits below its noise. Raises LinAlgError.

        Only the residual needs pairs, and only for the last bits.
        """
        shift, is_paired = shift + np.zeros(self.count, complex), self.bits > 53 and bits > 45
        # A tiny shift or damping would magnify the rounding of even a large residual.
        is_far = is_paired and not damping and not shift.any()

        def step(words: Value, _: list[Value]) -> tuple[Value, Value]:
            nonlocal is_far
            x = joined(words)
            state = self.state(x.hi if is_far else x, shift)
            residual = _nearest(state.sharp[0][self.read] - x) / state.scale
            size = _modulus(residual).max()
            if is_far and size < 2.0**-40:
                is_far = False
                return step(words, _)
            if not 0 < size < np.inf:
                return words, 0 * size  # solved exactly, or lost
            x = x + np.linalg.solve(self.jacobian(state, damping), residual) * state.scale
            return np.concatenate([x.hi, x.lo]) if is_paired else x, size

        def joined(words: Value) -> Value:
            return _Pair(*words.reshape(2, -1)) if is_paired else words

        x = np.concatenate([x, 0 * x]) if is_paired else x
        if len(x):  # A Jacobian in float64 gains only so many bits a step.
            x = _newton(step, x, [], most_steps=steps + self.bits // 20 - 1, settled=2.0 ** -int(bits))
        if np.isnan(x).any():
            raise np.linalg.LinAlgError
        return self.state(joined(x), shift)

    def potential(self, state: _State) -> tuple[Value, Value]:
        """Two parts of the limit of logdet L: log|det| summed over the atoms, and tr(G eta(G))/2."""
        g, eta, matrices = state.sharp
        logs = (np.real(_log_determinant(m)) * w for m, w in zip(matrices, self.shares(), strict=True))
        return sum(logs), sum((g[b] * eta[:, b]).sum() * w for b, w in self.sizes.items()) / 2

    def shares(self) -> list[Value]:
        return [self.cast(size) * w / order for size, _, atoms in self.pencil.spaces for w, order, _ in atoms]
