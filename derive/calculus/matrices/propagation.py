"""The entries of G off the diagonal of a block triangular pencil, from those on it."""

from collections.abc import Mapping, Sequence

import sympy as sp

from resolvent.derive.calculus.matrices.intermediates import Intermediates
from resolvent.derive.calculus.matrices.inverses import Index, SmallInverse
from resolvent.derive.calculus.matrices.roots import Root
from resolvent.derive.calculus.matrices.self_consistency import Place, constant_rows
from resolvent.derive.calculus.matrices.sums import IrreducibleError, Sums, components, terms
from resolvent.derive.kernel.pencil import Pencil

# A longer sum gets a name. Polynomials in the parameters are left longer, to be read as they are.
MAX_TERMS = 3
MAX_POLYNOMIAL_TERMS = 12
MAX_UNIVARIATE_TERMS = 40
# Each block on a path costs a few frames of recursion.
MAX_DEPTH = 160


class Propagation:
    """Back substitution in (constant - η(G))·g = 1 on each atom, where G is the mean of g.

    Between two inversions that share a random matrix, η reads the entries that are being found, and they
    solve a linear system. Everywhere else it reads entries nearer to the diagonal.
    """

    def __init__(self, pencil: Pencil, solved: Sequence[Root], sums: Sums, names: Intermediates) -> None:
        self._sums, self._names = sums, names
        self._parameters = pencil.free_symbols
        self._space = {block: space for space in pencil.spaces for block in space.blocks}
        self._solved = {block: diagonal for diagonal in solved for block in diagonal.blocks}
        self._zeros = list(dict.fromkeys(zero for diagonal in solved for zero in diagonal.zeros))
        self._constants = {
            (space.name, atom): constant_rows(space, atom, space.blocks)
            for space in pencil.spaces
            for atom in range(len(space.atoms))
        }
        self._order(pencil)
        # η[i][j] as pairs of a coefficient and a place.
        self._eta: dict[int, dict[int, list[tuple[sp.Expr, Place]]]] = {block: {} for block in self._space}
        for i, j, coefficient, k, n in pencil.self_energy():
            if n in self._reach[k]:
                self._eta[i].setdefault(j, []).append((coefficient, (k, n)))
        self._traces: dict[Place, sp.Expr] = {}
        self._energies: dict[tuple[int, int, bool], sp.Expr] = {}
        self._entries: dict[tuple[int, Index, Index, bool], sp.Expr] = {}
        self._sources: dict[tuple[int, Index, Index, bool], sp.Expr] = {}
        self._inverses: dict[tuple[str, int, tuple[int, ...]], SmallInverse] = {}
        self._tidied: dict[sp.Expr, sp.Expr] = {}

    def _order(self, pencil: Pencil) -> None:
        """Find the diagonal parts of L, and the blocks that each block leads to."""
        edges = {
            block: set(self._solved[block].blocks if block in self._solved else ()) for block in self._space
        }
        for entry in pencil.entries:
            edges[entry.row].add(entry.column)
        for rows in self._constants.values():
            for (block, _), row in rows.items():
                edges[block].update(other for other, _ in row)
        self._part: dict[int, tuple[int, ...]] = {}
        self._reach: dict[int, set[int]] = {}
        depth: dict[int, int] = {}
        for part in components(edges):
            onward = {other for block in part for other in edges[block]} - set(part)
            self._part.update(dict.fromkeys(part, tuple(part)))
            self._reach.update(dict.fromkeys(part, set(part).union(*(self._reach[b] for b in onward))))
            depth.update(dict.fromkeys(part, 1 + max((depth[block] for block in onward), default=0)))
        if max(depth.values(), default=0) > MAX_DEPTH:
            raise IrreducibleError("the product is too long")

    def _tidy(self, value: sp.Expr) -> sp.Expr:
        if value not in self._tidied:
            short = self._sums.shortened(value, self._zeros)
            symbols = short.free_symbols
            limit = MAX_UNIVARIATE_TERMS if len(symbols) == 1 else MAX_POLYNOMIAL_TERMS
            limit = limit if symbols <= self._parameters else MAX_TERMS
            self._tidied[value] = self._names.named(short) if len(terms(short)) > limit else short
        return self._tidied[value]

    def total(self, trace: Sequence[tuple[sp.Expr, int, int]]) -> sp.Expr:
        pairs = [(c * self._space[row].size, self._trace(row, column)) for c, row, column in trace]
        return self._sums.shortened(self._sums.dot(pairs), self._zeros)

    def _trace(self, row: int, column: int) -> sp.Expr:
        if column not in self._reach[row] or self._space[row] is not self._space[column]:
            return sp.S.Zero
        if (row, column) not in self._traces:
            if row in self._solved and column in self._part[row]:
                self._traces[row, column] = self._solved[row].trace(row, column)
            elif (row, column) in (couplings := self._couplings(row, column)):
                self._solve(couplings)
            else:
                self._traces[row, column] = self._mean(row, column, coupled=True)
        return self._traces[row, column]

    def _mean(self, row: int, column: int, coupled: bool) -> sp.Expr:
        pairs = []
        for number, atom in enumerate(self._space[row].atoms):
            for k in range(atom.order):
                entry = self._entry(number, (row, k), (column, k), coupled)
                pairs.append((atom.weight / atom.order, entry))
        mean = self._tidy(self._sums.dot(pairs))
        is_long = len(pairs) > 1 and mean.is_Add and not mean.free_symbols <= self._parameters
        return self._names.named(mean) if is_long else mean

    def _entry(self, atom: int, row: Index, column: Index, coupled: bool = True) -> sp.Expr:
        """g[row, column]. Unless `coupled`, without the terms of η that read between the same parts."""
        if column[0] not in self._reach[row[0]]:
            return sp.S.Zero
        key = atom, row, column, coupled
        if key not in self._entries:
            if column[0] in self._part[row[0]]:
                value = self._diagonal(atom, row, column)
            else:
                pairs = []
                for inner in self._indices(atom, row[0]):
                    if (factor := self._entry(atom, row, inner)) != 0:
                        pairs.append((factor, self._source(atom, inner, column, coupled)))
                value = self._sums.dot(pairs)
            self._entries[key] = self._tidy(value)
        return self._entries[key]

    def _indices(self, atom: int, block: int) -> list[Index]:
        """The indices of the diagonal part of L that holds the block, within the block's space."""
        space = self._space[block]
        return [
            (b, k) for b in self._part[block] if b in space.blocks for k in range(space.atoms[atom].order)
        ]

    def _diagonal(self, atom: int, row: Index, column: Index) -> sp.Expr:
        if row[0] in self._solved:
            return self._solved[row[0]].entry(atom, row, column)
        name, part = self._space[row[0]].name, self._part[row[0]]
        if (name, atom, part) not in self._inverses:
            rows = self._constants[name, atom]
            own = {i: {j: v for j, v in rows[i].items() if j[0] in part} for i in self._indices(atom, row[0])}
            self._inverses[name, atom, part] = SmallInverse(own, self._sums, lambda value: 1 / value)
        return self._inverses[name, atom, part].entry(row, column)

    def _source(self, atom: int, row: Index, column: Index, coupled: bool) -> sp.Expr:
        """Σ (η - constant)[row, k]·g[k, column] over the k beyond the row's part."""
        key = atom, row, column, coupled
        if key not in self._sources:
            block, part = row[0], self._part[row[0]]
            pairs = []
            for index, value in self._constants[self._space[block].name, atom][row].items():
                if index[0] not in part:
                    pairs.append((-value, self._entry(atom, index, column)))
            for other in self._eta[block]:
                if other not in part and (onward := self._entry(atom, (other, row[1]), column)) != 0:
                    whole = coupled or other not in self._part[column[0]]
                    pairs.append((self._energy(block, other, whole), onward))
            self._sources[key] = self._tidy(self._sums.dot(pairs))
        return self._sources[key]

    def _energy(self, row: int, column: int, coupled: bool) -> sp.Expr:
        if (row, column, coupled) not in self._energies:
            pairs = []
            for coefficient, (k, n) in self._eta[row][column]:
                if coupled or k not in self._part[row] or n not in self._part[column]:
                    pairs.append((coefficient, self._trace(k, n)))
            self._energies[row, column, coupled] = self._tidy(self._sums.dot(pairs))
        return self._energies[row, column, coupled]

    def _couplings(self, row: int, column: int) -> dict[Place, list[tuple[sp.Expr, int, int]]]:
        """The entries of G between two parts that feed η between them, each with its terms (c, i, j)."""
        left, right = self._part[row], self._part[column]
        found: dict[Place, list[tuple[sp.Expr, int, int]]] = {}
        for i in left:
            for j in right:
                for coefficient, (k, n) in self._eta[i].get(j, ()):
                    if k in left and n in right:
                        found.setdefault((k, n), []).append((coefficient, i, j))
        return found

    def _response(self, place: Place, i: int, j: int) -> sp.Expr:
        """∂G[place]/∂η[i, j]."""
        space, times = self._space[i], self._sums.times
        if self._space[place[0]] is not space:
            return sp.S.Zero
        return self._sums.dot(
            (times(atom.weight / atom.order, left), self._entry(number, (j, b), (place[1], a)))
            for number, atom in enumerate(space.atoms)
            for a in range(atom.order)
            for b in range(atom.order)
            if (left := self._entry(number, (place[0], a), (i, b))) != 0
        )

    def _solve(self, couplings: Mapping[Place, list[tuple[sp.Expr, int, int]]]) -> None:
        """Solve x = source + gain·x for the coupled entries, one irreducible group at a time."""
        gain: dict[Place, dict[Place, sp.Expr]] = {place: {} for place in couplings}
        for place in couplings:
            for other, targets in couplings.items():
                value = self._sums.dot((c, self._response(place, i, j)) for c, i, j in targets)
                if value != 0:
                    gain[place][other] = self._tidy(value)
        for group in components(gain):
            source = {}
            for place in group:
                known = [(value, self._traces[p]) for p, value in gain[place].items() if p not in group]
                source[place] = self._tidy(self._mean(*place, coupled=False) + self._sums.dot(known))
            if all(value == 0 for value in source.values()):
                self._traces.update(source)
            else:
                self._eliminate({p: {q: v for q, v in gain[p].items() if q in group} for p in group}, source)

    def _eliminate(self, gain: dict[Place, dict[Place, sp.Expr]], source: dict[Place, sp.Expr]) -> None:
        """Substitute the entries that do not depend on themselves, and solve for the rest."""
        times, substituted = self._sums.times, []
        while free := [place for place in gain if place not in gain[place]]:
            place = min(free, key=lambda p: len(gain[p]) * sum(p in row for row in gain.values()))
            substituted.append((place, own := gain.pop(place)))
            for other, row in gain.items():
                if (factor := row.pop(place, None)) is not None:
                    source[other] = self._tidy(source[other] + times(factor, source[place]))
                    row.update(
                        {p: self._tidy(row.get(p, sp.S.Zero) + times(factor, v)) for p, v in own.items()}
                    )
        matrix = [
            [self._sums.shortened(int(p == q) - gain[p].get(q, sp.S.Zero), self._zeros) for q in gain]
            for p in gain
        ]
        if len(gain) == 1:
            (place,) = gain
            self._traces[place] = times(source[place], self._names.named(1 / matrix[0][0]))
        elif gain:
            self._traces.update(zip(gain, self._names.solved(matrix, [source[p] for p in gain]), strict=True))
        for place, row in reversed(substituted):
            known = self._sums.dot((value, self._traces[other]) for other, value in row.items())
            self._traces[place] = self._tidy(source[place] + known)
