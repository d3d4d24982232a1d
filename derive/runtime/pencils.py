"""A linear pencil at one point, and Newton's method on its block equation G = E[inv(constant - eta(G))]."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from resolvent.derive.runtime.arrays import Array


class _Arithmetic(NamedTuple):
    """Numbers of `bits` bits: an array of them, inv(a) @ b or LinAlgError, and log det a."""

    bits: int
    array: Callable[..., Array]
    solve: Callable[..., Array]
    log_determinant: Callable[..., Array]


class _Space(NamedTuple):
    """An atom is (weight, order, constant); each block has `order` consecutive rows of the constant."""

    size: Array
    blocks: list[int]
    atoms: list[tuple[Array, int, Array]]


class _Pencil(NamedTuple):
    """An entry is (row, column, coefficient, matrix, form); form is 1, -1 if transposed, 0 if symmetric."""

    spaces: list[_Space]
    entries: list[tuple[int, int, Array, int, int]]
    numbers: _Arithmetic


def _modulus(x: Array) -> Array:
    return np.abs(np.asarray(x).astype(complex))


def _spanned(positions: Sequence[int], order: int) -> Array:
    return (order * np.array(positions, int)[:, None] + np.arange(order)).ravel()


def _magnitudes(pencil: _Pencil) -> Array:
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


def _reachable(pencil: _Pencil) -> Array:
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
    return _Pencil(spaces, [e for e in pencil.entries if e[0] in kept and e[1] in kept], pencil.numbers)


def _components(pencil: _Pencil) -> list[tuple[int, ...]]:
    """The diagonal blocks of an upper triangular form of L."""
    reach = _reachable(pencil)
    blocks = sorted(b for space in pencil.spaces for b in space.blocks)
    groups = {tuple(b for b in blocks if reach[a, b] and reach[b, a]) for a in blocks}
    return sorted(groups, key=lambda group: (-reach[group[0]].sum(), group))


def _balance(pencil: _Pencil, groups: Sequence[Sequence[int]]) -> tuple[Array, Array]:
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


def _rescaled(pencil: _Pencil, left: Array, right: Array) -> _Pencil:
    spaces = [
        _Space(size, b, [(w, k, c * np.outer(left[b].repeat(k), right[b].repeat(k))) for w, k, c in atoms])
        for size, b, atoms in pencil.spaces
    ]
    entries = [(i, j, c * float(left[i] * right[j]), name, form) for i, j, c, name, form in pencil.entries]
    return _Pencil(spaces, entries, pencil.numbers)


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
    return _Pencil(spaces, entries, pencil.numbers)


class _State(NamedTuple):
    """G for given unknowns; its rounding errors, in roundoffs; and each atom's matrix and inverse."""

    g: Array
    noise: Array
    eta: Array
    matrices: list[Array]
    inverses: list[Array]


class _Dyson:
    """The unknowns x are the entries of G that eta reads and that can be nonzero."""

    def __init__(self, pencil: _Pencil) -> None:
        self.pencil, self.numbers = pencil, pencil.numbers
        self.sizes = {b: space.size for space in pencil.spaces for b in space.blocks}
        reach = _reachable(pencil)
        terms = [
            (i, j, a * b * self.sizes[p], p, q)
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
        self.factors = self.numbers.array([term[2] for term in terms])

    def state(self, x: Array, shift: Array) -> _State:
        """With `shift`, a number for each block, added to the diagonal of L."""
        shape = self.count, self.count
        g, eta = self.numbers.array(np.zeros(shape)), self.numbers.array(np.zeros(shape))
        noise, spread = np.zeros(shape), np.diag(_modulus(shift))
        np.add.at(eta, self.written, self.factors * x[self.sources])
        np.add.at(spread, self.written, _modulus(self.factors * x[self.sources]))
        moved = np.diag(shift) - eta
        matrices, inverses = [], []
        for _, blocks, atoms in self.pencil.spaces:
            at, k = np.ix_(blocks, blocks), len(blocks)
            for weight, order, constant in atoms:
                matrix, bound = constant.copy(), _modulus(constant)
                for a in range(order):
                    matrix[a::order, a::order] += moved[at]
                    bound[a::order, a::order] += spread[at]
                inverse = self.numbers.solve(matrix, np.eye(k * order))
                bound = _modulus(inverse) @ bound @ _modulus(inverse) * _modulus(weight / order)
                for a in range(order):
                    g[at] += inverse[a::order, a::order] * (weight / order)
                    noise[at] += bound[a::order, a::order]
                matrices.append(matrix)
                inverses.append(inverse)
        return _State(g, noise, eta, matrices, inverses)

    def slopes(self, state: _State, rows: Array, columns: Array, rough: bool = True) -> Array:
        """The derivatives of G[rows, columns] in x; in float64 if `rough`."""
        cast = (lambda a: np.asarray(a).astype(complex)) if rough else self.numbers.array
        result = cast(np.zeros((len(rows), len(self.read[0]))))
        inverses = iter(state.inverses)
        for _, blocks, atoms in self.pencil.spaces:
            local = np.full(self.count, -1)
            local[blocks] = range(len(blocks))
            wanted = np.flatnonzero((local[rows] >= 0) & (local[columns] >= 0))
            terms = np.flatnonzero(local[self.written[0]] >= 0)
            before = np.ix_(local[rows[wanted]], local[self.written[0][terms]])
            after = np.ix_(local[columns[wanted]], local[self.written[1][terms]])
            total = cast(np.zeros((len(wanted), len(terms))))
            for weight, order, _ in atoms:
                r = cast(next(inverses))
                weighted = r * cast([weight / order])
                for a, b in np.ndindex(order, order):
                    total += weighted[a::order, b::order][before] * r[b::order, a::order].T[after]
            np.add.at(result, np.ix_(wanted, self.sources[terms]), total * cast(self.factors[terms]))
        return result

    def scales(self, state: _State) -> Array:
        noise = state.noise[self.read]
        return np.exp2(np.ceil(np.log2(np.where(noise > 1e-200, noise, 1e-200))))

    def newton(
        self, x: Array, shift: Array, bits: float, steps: int, damping: float = 0
    ) -> tuple[Array, _State]:
        """Until the residual is `bits` bits below its noise, then one step more. Raises LinAlgError."""
        settled = False
        # Large systems keep their Jacobian in float64, and then gain some 40 bits a step.
        rough = self.numbers.bits <= 53 or (len(x) > 40 and not damping)
        for _ in range(steps + (self.numbers.bits // 20 if rough or damping else 0)):
            state = self.state(x, shift)
            if settled or not len(x):
                return x, state
            scale = self.scales(state)
            # As plain numbers: a ball around a residual near 0 could not be divided by its own size.
            residual = self.numbers.array((state.g[self.read] - x) / scale)
            # Brought to size 1, since it may lie far below the range of float64.
            size = max(abs(r) for r in residual)
            if not np.isfinite(float(size)):
                break
            if size == 0:
                return x, state
            settled = bool(size * 2 ** int(bits) < 1)
            jacobian = np.eye(len(x)) * (1 + damping) - self.slopes(state, *self.read, rough) * (
                scale / scale[:, None]
            )
            if rough:
                step = np.linalg.solve(jacobian, (residual / size).astype(complex))
            else:
                step = self.numbers.solve(jacobian, (residual / size)[:, None])[:, 0]
            x = self.numbers.array(x + self.numbers.array(step) * size * scale)
        raise np.linalg.LinAlgError

    def potential(self, state: _State) -> tuple[Array, Array]:
        """Two parts of the limit of logdet L: log|det| summed over the atoms, and tr(G eta(G))/2."""
        logs = (
            self.numbers.log_determinant(matrix).real * share
            for matrix, share in zip(state.matrices, self.shares(), strict=True)
        )
        return sum(logs), sum((state.g[b] * state.eta[:, b]).sum() * w for b, w in self.sizes.items()) / 2

    def shares(self) -> list[Array]:
        return [size * weight / order for size, _, atoms in self.pencil.spaces for weight, order, _ in atoms]
