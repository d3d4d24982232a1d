"""Named intermediate values, of which only those that a result needs become stages."""

from collections import Counter
from collections.abc import Sequence
from itertools import count

import sympy as sp

from resolvent.derive.calculus.matrices.sums import is_real, terms
from resolvent.derive.kernel.stages import Assignment, LinearSystem, Stage, stage_formulas
from resolvent.derive.language.steps import Step, equal

# A value that is used once is written out if it has at most this many symbols.
INLINE_SYMBOLS = 8


def _leaves(*formulas: sp.Expr) -> list[sp.Symbol]:
    return [node for formula in formulas for node in sp.preorder_traversal(formula) if node.is_Symbol]


def factored(value: sp.Expr) -> sp.Expr:
    """A sum with the factors that all its terms share taken out."""
    if not value.is_Add:
        return value
    powers = [term.as_coeff_Mul()[1].as_powers_dict() for term in terms(value)]
    shared = {base: [p.get(base, sp.S.Zero) for p in powers] for base in powers[0]}
    common = sp.Mul(
        *(b ** min(e) for b, e in shared.items() if all(sp.S(k).is_Rational and k > 0 for k in e))
    )
    if all(term.as_coeff_Mul()[0] < 0 for term in terms(value)) and common != 1:
        common = -common
    return common * sp.Add(*(term / common for term in terms(value)))


class Intermediates:
    """Gives equal values one name. Names are provisional until `append_stages` numbers them in order."""

    def __init__(self, taken: set[str]) -> None:
        self.taken = taken
        self._symbols: dict[object, tuple[sp.Symbol, ...]] = {}
        self._pending: list[Assignment | LinearSystem] = []
        self._final: dict[sp.Symbol, sp.Symbol] = {}

    def fresh(self, stem: str, fact: str, numbered: bool = True) -> sp.Symbol:
        """A symbol that is `fact`, such as real or positive."""
        names = (f"{stem}{number or ''}" for number in count(int(numbered)))
        name = next(name for name in names if name not in self.taken)
        self.taken.add(name)
        return sp.Dummy(name, **{fact: True})

    def _provisional(self, number: int, real: bool) -> tuple[sp.Symbol, ...]:
        return tuple(sp.Dummy(f"t{len(self._pending):05}_{k}", real=real or None) for k in range(number))

    def named(self, value: sp.Expr) -> sp.Expr:
        if value.is_Atom:
            return value
        if -value in self._symbols:
            return -self._symbols[-value][0]
        if value not in self._symbols:
            self._symbols[value] = self._provisional(1, is_real(value))
            self._pending.append(Assignment(self._symbols[value][0], value))
        return self._symbols[value][0]

    def solved(self, matrix: Sequence[Sequence[sp.Expr]], rhs: Sequence[sp.Expr]) -> tuple[sp.Symbol, ...]:
        key = tuple(map(tuple, matrix)), tuple(rhs)
        if key not in self._symbols:
            self._symbols[key] = self._provisional(
                len(rhs), is_real(*rhs, *(e for row in matrix for e in row))
            )
            self._pending.append(LinearSystem(self._symbols[key], *key))
        return self._symbols[key]

    def append_stages(self, result: sp.Expr, stages: list[Stage], steps: list[Step]) -> sp.Expr:
        """Append the stages that `result` still lacks, and return it in their symbols."""
        uses = Counter(_leaves(result))
        wanted = []
        for stage in reversed(self._pending):
            if stage.symbols[0] not in self._final and any(uses[symbol] for symbol in stage.symbols):
                wanted.append(stage)
                uses.update(_leaves(*stage_formulas(stage)))
        inlined: dict[sp.Symbol, sp.Expr] = {}
        shown: list[sp.Eq] = []

        def written(formula: sp.Expr) -> sp.Expr:
            return factored(formula).xreplace(self._final | inlined)

        for stage in reversed(wanted):
            if isinstance(stage, Assignment):
                value = written(stage.value)
                if stage.symbol == result or (
                    uses[stage.symbol] == 1 and len(_leaves(value)) <= INLINE_SYMBOLS
                ):
                    inlined[stage.symbol] = value
                    continue
            symbols = tuple(
                self.fresh("u", "real" if symbol.is_real else "complex") for symbol in stage.symbols
            )
            self._final.update(zip(stage.symbols, symbols, strict=True))
            if isinstance(stage, Assignment):
                stages.append(Assignment(symbols[0], value))
                shown.append(equal(symbols[0], value))
            else:
                matrix = tuple(tuple(map(written, row)) for row in stage.matrix)
                rhs = tuple(map(written, stage.rhs))
                stages.append(LinearSystem(symbols, matrix, rhs))
                shown += map(equal, sp.Matrix(matrix) * sp.Matrix(symbols), rhs)
        if shown:
            reason = "The other block traces that are needed are explicit, or solve linear equations."
            steps.append(Step(reason, tuple(shown)))
        return written(result)


class Constants:
    """Names for the constants of Gaussian equivalence, which all the traces of a model share."""

    def __init__(self, names: Intermediates, stages: list[Stage]) -> None:
        self._names, self._stages = names, stages
        self._symbols: dict[tuple[str, sp.Expr], sp.Symbol] = {}

    def __call__(self, stem: str, value: sp.Expr, is_variance: bool = False) -> sp.Expr:
        if all(factor.is_Rational or factor.as_base_exp()[0].is_Symbol for factor in sp.Mul.make_args(value)):
            return value
        if (stem, value) not in self._symbols:
            fact = "positive" if value.is_positive else "nonnegative" if is_variance else "real"
            is_taken = stem in self._names.taken
            self._symbols[stem, value] = self._names.fresh(stem + "_" * is_taken, fact, numbered=is_taken)
            self._stages.append(Assignment(self._symbols[stem, value], value))
        return self._symbols[stem, value]

    def free_of(self, symbols: set[sp.Symbol]) -> set[sp.Symbol]:
        return {name for (_, value), name in self._symbols.items() if symbols.isdisjoint(value.free_symbols)}
