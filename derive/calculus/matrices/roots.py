"""The System of one inversion, and the entries of its inverse in terms of the root."""

from collections.abc import Mapping, Sequence

import sympy as sp

from resolvent.derive.calculus.matrices.intermediates import Intermediates
from resolvent.derive.calculus.matrices.inverses import Index
from resolvent.derive.calculus.matrices.self_consistency import OFFSET, SelfConsistency
from resolvent.derive.calculus.matrices.sums import IrreducibleError, Sums, terms
from resolvent.derive.kernel.pencil import Inversion
from resolvent.derive.kernel.stages import RegulatorPath, System
from resolvent.derive.language.domains import NAMED_DOMAINS, REAL
from resolvent.derive.language.model import Equation, Unknown


def direction(shift: sp.Expr) -> sp.Expr:
    """The side of the real axis from which P is approached."""
    if shift.is_nonpositive or shift.is_positive:
        return sp.S.One if shift.is_positive else sp.S.NegativeOne
    return sp.Piecewise((1, shift > 0), (-1, True))


def without_offset(value: sp.Expr) -> sp.Expr:
    result = value.xreplace({OFFSET: sp.S.Zero})
    if result.has(sp.zoo, sp.nan):
        raise IrreducibleError("a block of the pencil is singular")
    return result


def system(
    reduced: SelfConsistency,
    unknowns: Mapping[sp.Symbol, sp.Symbol],
    inversion: Inversion,
    regulator: sp.Symbol,
) -> System:
    """The equations of one inversion. `unknowns` gives the symbol for each entry of G that is kept."""
    assert inversion.shift is not None
    sides = [reduced.closed(reduced.formulas[x]) for x in unknowns]
    residuals = [x - side for x, side in zip(unknowns, sides, strict=True)]
    jacobian = [[residual.diff(x) for x in unknowns] for residual in residuals]
    sizes = {block: reduced.pencil.space_of(block).size for block in reduced.diagonal}
    resolvent = sp.Add(*(size * reduced.closed(reduced.trace(b, b)) for b, size in sizes.items()))
    offset = {OFFSET: sp.I * direction(inversion.shift) * regulator}

    def moved(values: Sequence[sp.Expr]) -> tuple[sp.Expr, ...]:
        return tuple(value.xreplace({**unknowns, **offset}) for value in values)

    def exact(values: Sequence[sp.Expr]) -> tuple[sp.Expr, ...]:
        return tuple(without_offset(value).xreplace(unknowns) for value in values)

    path = RegulatorPath(
        regulator,
        moved(residuals),
        tuple(map(moved, jacobian)),
        moved([side.xreplace(reduced.at_infinity) for side in sides]),
        moved([resolvent / sp.Add(*sizes.values())])[0],
        inversion.shift,
        inversion.text,
    )
    return System(
        tuple(Unknown(m, REAL if m.is_real else NAMED_DOMAINS["complex"]) for m in unknowns.values()),
        tuple(map(Equation, unknowns.values(), exact(sides))),
        tuple(map(exact, jacobian)),
        regulated=path,
    )


class Root:
    """The inverse on `blocks`, as sums of products in the unknowns and in named reciprocals."""

    def __init__(
        self,
        reduced: SelfConsistency,
        blocks: Sequence[int],
        unknowns: Sequence[sp.Symbol],
        sums: Sums,
        names: Intermediates,
    ) -> None:
        self.reduced, self.blocks, self._sums, self._names = reduced, blocks, sums, names
        self.unknowns = dict(zip(reduced.kept, unknowns, strict=True))
        self._values: dict[sp.Symbol, sp.Expr] = {OFFSET: sp.S.Zero, **self.unknowns}
        denominators = reduced.denominators
        for x in reduced.kept:
            factor, reciprocal = reduced.formulas[x].as_coeff_Mul()
            if reciprocal in denominators:
                self._values.setdefault(reciprocal, self._values[x] / factor)
        used = sp.Tuple(*reduced.formulas.values()).free_symbols
        self.zeros = [
            sums.times(self.value(r), self.value(denominator)) - 1
            for r, denominator in denominators.items()
            if r in used
        ]
        # A mean over atoms that comes up again is written by its name.
        self.zeros += [
            zero for x, f in reduced.formulas.items() if (zero := self.value(f) - self.value(x)) != 0
        ]

    def value(self, formula: sp.Expr) -> sp.Expr:
        """A formula in the entries of the reduced equation, rewritten in the unknowns of the system."""
        formula, denominators = without_offset(formula), self.reduced.denominators
        for symbol in sorted(formula.free_symbols, key=lambda symbol: symbol.name):
            if symbol in self._values:
                continue
            if symbol in denominators:
                self._values[symbol] = self._names.named(without_offset(1 / self.value(denominators[symbol])))
            elif symbol in self.reduced.formulas:
                value = self.value(self.reduced.formulas[symbol])
                self._values[symbol] = self._names.named(value) if len(terms(value)) > 1 else value
        return self._sums.substituted(formula, self._values)

    def entry(self, atom: int, row: Index, column: Index) -> sp.Expr:
        i, j = self.blocks.index(row[0]), self.blocks.index(column[0])
        space = self.reduced.pencil.space_of(i)
        if len(space.atoms) == space.atoms[0].order == 1:
            return self.trace(row[0], column[0])
        return self.value(self.reduced.map.inverses[space.name][atom].entry((i, row[1]), (j, column[1])))

    def trace(self, row: int, column: int) -> sp.Expr:
        return self.value(self.reduced.trace(self.blocks.index(row), self.blocks.index(column)))
