"""The block equation of one inversion, reduced to as few unknowns as substitution allows."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import combinations

import sympy as sp

from resolvent.derive.calculus.matrices.inverses import Index, SmallInverse
from resolvent.derive.calculus.matrices.sums import IrreducibleError, Sums, components, is_safe, terms
from resolvent.derive.kernel.pencil import Pencil, Space

# (row, column) of G.
Place = tuple[int, int]

MAX_PLACES = 64
MAX_UNKNOWNS = 14
MAX_NODES = 4000

# What is added to the matrix that is inverted, times the identity.
OFFSET = sp.Dummy("offset")


def constant_rows(space: Space, atom: int, blocks: Iterable[int]) -> dict[Index, dict[Index, sp.Expr]]:
    """The nonzero entries of an atom's constant, within some blocks."""
    order, wanted = space.atoms[atom].order, set(blocks)
    indices = [(block, k) for block in space.blocks for k in range(order)]
    rows: dict[Index, dict[Index, sp.Expr]] = {index: {} for index in indices if index[0] in wanted}
    for (i, j), value in sorted(space.atoms[atom].constant.todok().items()):
        if indices[i] in rows and indices[j] in rows:
            rows[indices[i]][indices[j]] = value
    return rows


def restricted(pencil: Pencil, blocks: Sequence[int]) -> Pencil:
    """The diagonal part of L on these blocks, which are numbered anew in the order given."""
    number = {block: place for place, block in enumerate(blocks)}
    spaces = []
    for space in pencil.spaces:
        if kept := [place for place, block in enumerate(space.blocks) if block in number]:
            atoms = []
            for atom in space.atoms:
                rows = [place * atom.order + k for place in kept for k in range(atom.order)]
                atoms.append(replace(atom, constant=atom.constant.extract(rows, rows)))
            spaces.append(
                replace(space, blocks=tuple(number[space.blocks[k]] for k in kept), atoms=tuple(atoms))
            )
    entries = tuple(
        replace(entry, row=number[entry.row], column=number[entry.column])
        for entry in pencil.entries
        if entry.row in number and entry.column in number
    )
    return Pencil(tuple(spaces), entries, ())


class DysonMap:
    """E[(constant + OFFSET - η(G))⁻¹] at one G, with OFFSET on the blocks `diagonal`.

    Entries are sums of products in G and in symbols for reciprocals, listed by denominator in `reciprocals`.
    """

    def __init__(
        self,
        pencil: Pencil,
        diagonal: Sequence[int],
        values: Mapping[Place, sp.Expr],
        sums: Sums,
        reciprocals: dict[sp.Expr, sp.Symbol],
    ) -> None:
        self._pencil, self._sums, self._reciprocals = pencil, sums, reciprocals
        self._moving = {OFFSET} | sp.Tuple(*values.values()).free_symbols - pencil.free_symbols
        self.eta: dict[Place, sp.Expr] = {}
        for i, j, coefficient, k, n in pencil.self_energy():
            self.eta[i, j] = self.eta.get((i, j), sp.S.Zero) + sums.times(coefficient, values[k, n])
        added = {place: -value for place, value in self.eta.items()}
        added.update({(i, i): added.get((i, i), sp.S.Zero) + OFFSET for i in diagonal})
        self.inverses = {
            space.name: [self._inverse(space, atom, added) for atom in range(len(space.atoms))]
            for space in pencil.spaces
        }

    def _inverse(self, space: Space, atom: int, added: Mapping[Place, sp.Expr]) -> SmallInverse:
        rows = constant_rows(space, atom, space.blocks)
        for (i, j), value in added.items():
            for k in range(space.atoms[atom].order) if i in space.blocks else ():
                rows[i, k][j, k] = rows[i, k].get((j, k), sp.S.Zero) + value
        nonzero = {i: {j: value for j, value in row.items() if value != 0} for i, row in rows.items()}
        return SmallInverse(nonzero, self._sums, self._reciprocal)

    def _reciprocal(self, denominator: sp.Expr) -> sp.Expr:
        if not denominator.free_symbols & self._moving:
            return 1 / denominator
        # The sign is such that OFFSET, or else the constant term, is added.
        leading = sp.Add(*(term for term in terms(denominator) if term.has(OFFSET)))
        leading = leading or denominator.xreplace(dict.fromkeys(self._moving, sp.S.Zero)) or denominator
        if leading.could_extract_minus_sign():
            return -self._symbol(-denominator)
        return self._symbol(denominator)

    def _symbol(self, denominator: sp.Expr) -> sp.Symbol:
        if denominator not in self._reciprocals:
            self._reciprocals[denominator] = sp.Dummy(f"r{len(self._reciprocals)}")
        return self._reciprocals[denominator]

    def trace(self, row: int, column: int) -> sp.Expr:
        space = self._pencil.space_of(row)
        if column not in space.blocks:
            return sp.S.Zero
        return self._sums.dot(
            (atom.weight / atom.order, inverse.entry((row, k), (column, k)))
            for atom, inverse in zip(space.atoms, self.inverses[space.name], strict=True)
            for k in range(atom.order)
        )


class SelfConsistency:
    """The equations x = `formulas[x]` of the distinct entries x of G in η. `kept` lists the unknowns.

    If `from_infinity`, the root is the one continued from a large OFFSET. There it is the limit of the
    iteration from G = 0, and so has every zero and every proportion that the iteration preserves. Otherwise
    only those are used that hold at every root.
    """

    def __init__(self, pencil: Pencil, diagonal: Sequence[int], sums: Sums, from_infinity: bool) -> None:
        self.pencil, self.diagonal, self._sums = pencil, diagonal, sums
        home = {block for i in diagonal for block in pencil.space_of(i).blocks}

        def preference(place: Place) -> tuple[bool, bool, Place]:
            return not (place[0] == place[1] and place[0] in diagonal), place[0] not in home, place

        places = sorted({(k, n) for *_, k, n in pencil.self_energy()}, key=preference)
        if len(places) > MAX_PLACES:
            raise IrreducibleError("the reduced formulas swell")
        self._symbols = {place: sp.Dummy(f"x{number:02}") for number, place in enumerate(places)}
        self._reciprocals: dict[sp.Expr, sp.Symbol] = {}
        self.values = dict.fromkeys(places, sp.S.Zero) if from_infinity else dict(self._symbols)
        for _ in range(len(places) + 2):
            self.map = DysonMap(pencil, diagonal, self.values, sums, self._reciprocals)
            images = {place: self.map.trace(*place) for place in places}
            previous, self.values = self.values, self._merged(images)
            if previous == self.values:
                break
        else:
            raise IrreducibleError("the pattern of its entries does not settle")
        self.places = {x: place for place, x in self._symbols.items() if self.values[place] == x}
        # An unknown is minus its entry where that makes its formula positive.
        self.signs = {x: -1 if self._is_negative(images[place]) else 1 for x, place in self.places.items()}
        if -1 in self.signs.values():
            signed = {x: sign * x for x, sign in self.signs.items()}
            self.values = {place: value.xreplace(signed) for place, value in self.values.items()}
            self.map = DysonMap(pencil, diagonal, self.values, sums, self._reciprocals)
        self.formulas = {x: self.signs[x] * self.map.trace(*place) for x, place in self.places.items()}
        self.kept = self._fewest_unknowns()

    @property
    def denominators(self) -> dict[sp.Symbol, sp.Expr]:
        return {symbol: denominator for denominator, symbol in self._reciprocals.items()}

    def trace(self, row: int, column: int) -> sp.Expr:
        """G[row, column], as a multiple of an unknown where it is one."""
        if (row, column) in self.values:
            return self.values[row, column]
        image = self.map.trace(row, column)
        moving = {OFFSET, *self.formulas, *self._reciprocals.values()}
        for x, formula in self.formulas.items():
            ratio = _ratio(coefficients(image, moving), coefficients(formula, moving))
            if ratio is not None and is_safe(ratio):
                return ratio * x
        return image

    def _is_negative(self, image: sp.Expr) -> bool:
        return not image.has(*self.places) and all(term.as_coeff_Mul()[0] < 0 for term in terms(image))

    def _merged(self, images: Mapping[Place, sp.Expr]) -> dict[Place, sp.Expr]:
        """Each entry as a multiple of the first one that is proportional to it."""
        moving = {OFFSET, *self._symbols.values(), *self._reciprocals.values()}
        shapes = {place: coefficients(image, moving) for place, image in images.items()}
        classes: list[dict[Place, sp.Expr]] = []
        for place in (place for place, shape in shapes.items() if shape):
            for number, members in enumerate(classes):
                ratio = _ratio(shapes[place], shapes[next(iter(members))])
                if ratio is not None and is_safe(ratio):
                    members[place] = ratio
                    break
                if ratio is not None and is_safe(1 / ratio):
                    classes[number] = {place: sp.S.One} | {p: r / ratio for p, r in members.items()}
                    break
            else:
                classes.append({place: sp.S.One})
        multiples = {p: r * self._symbols[next(iter(c))] for c in classes for p, r in c.items()}
        return {place: multiples.get(place, sp.S.Zero) for place in images}

    def _fewest_unknowns(self) -> tuple[sp.Symbol, ...]:
        """A smallest set of entries from which all the others follow by substitution."""
        if len(self.formulas) > MAX_UNKNOWNS:
            raise IrreducibleError("the reduced formulas swell")
        denominators = self.denominators
        reads = {
            x: {y for s in formula.free_symbols for y in denominators.get(s, s).free_symbols}
            & set(self.formulas)
            for x, formula in self.formulas.items()
        }
        loops = {x for x in reads if x in reads[x]}
        others = [x for x in reads if x not in loops]
        for count in range(len(others)):
            for chosen in combinations(others, count):
                rest = {x: reads[x] - loops - set(chosen) for x in others if x not in chosen}
                if len(components(rest)) == len(rest):
                    return tuple(x for x in reads if x not in rest)
        return tuple(reads)

    def closed(self, value: sp.Expr) -> sp.Expr:
        """The value, written in the kept unknowns and OFFSET alone."""
        denominators = self.denominators
        known: dict[sp.Symbol, tuple[sp.Expr, int]] = {}

        def written(formula: sp.Expr) -> tuple[sp.Expr, int]:
            for symbol in formula.free_symbols - set(known):
                if symbol in denominators:
                    denominator, size = written(denominators[symbol])
                    known[symbol] = 1 / denominator, size
                elif symbol in self.formulas and symbol not in self.kept:
                    known[symbol] = written(self.formulas[symbol])
            gathered = sp.Add(*(c * r for r, c in coefficients(formula, set(denominators)).items()))
            size = sum(known[n][1] if n in known else n.is_Symbol for n in sp.preorder_traversal(gathered))
            if size > MAX_NODES:
                raise IrreducibleError("the reduced formulas swell")
            return gathered.xreplace({symbol: pair[0] for symbol, pair in known.items()}), size

        return written(value)[0]

    @cached_property
    def _links(self) -> list[int]:
        return sorted({b for space in self.pencil.spaces for b in space.blocks} - set(self.diagonal))

    @cached_property
    def _map_at_infinity(self) -> DysonMap:
        rest = restricted(self.pencil, self._links)
        values = {(k, n): sp.S.Zero for *_, k, n in rest.self_energy()}
        previous = None
        while previous != values:
            self._sums.spend(len(values))
            image = DysonMap(rest, (), values, self._sums, {})
            previous, values = values, {place: image.trace(*place) for place in values}
        return image

    def trace_at_infinity(self, row: int, column: int) -> sp.Expr:
        """G[row, column] at an infinite OFFSET, where no entry depends on itself and each is a moment."""
        if row in self.diagonal or column in self.diagonal:
            return sp.S.Zero
        return self._map_at_infinity.trace(self._links.index(row), self._links.index(column))

    @cached_property
    def at_infinity(self) -> dict[sp.Symbol, sp.Expr]:
        return {x: self.signs[x] * self.trace_at_infinity(*place) for x, place in self.places.items()}


def coefficients(value: sp.Expr, symbols: set[sp.Symbol]) -> dict[sp.Expr, sp.Expr]:
    """The coefficient of each monomial in `symbols`."""
    found: dict[sp.Expr, sp.Expr] = {}
    for term in terms(value):
        monomial, rest = sp.sift(sp.Mul.make_args(term), lambda f: f.as_base_exp()[0] in symbols, binary=True)
        key = sp.Mul(*monomial)
        found[key] = found.get(key, sp.S.Zero) + sp.Mul(*rest)
    return found


def _ratio(left: Mapping[sp.Expr, sp.Expr], right: Mapping[sp.Expr, sp.Expr]) -> sp.Expr | None:
    """The single term r with left = r·right, if there is one."""
    if left.keys() != right.keys():
        return None
    first = next(iter(left))
    for ratio in (term / terms(right[first])[0] for term in terms(left[first])):
        if all(left[key] == sp.Add(*(ratio * term for term in terms(right[key]))) for key in left):
            return ratio
    return None
