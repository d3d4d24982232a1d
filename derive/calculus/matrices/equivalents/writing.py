"""Variables get their names and their stages when a formula first needs them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from math import prod

import sympy as sp

from resolvent.derive.calculus.matrices.equivalents import algebra as a
from resolvent.derive.calculus.matrices.equivalents.algebra import Algebra
from resolvent.derive.calculus.matrices.equivalents.compact import Compact, orientation
from resolvent.derive.calculus.matrices.equivalents.scalars import (
    GENERATORS,
    ONE,
    UNIT,
    Polynomial,
    Ratio,
    by_powers,
    factorised,
    single,
    variables,
)
from resolvent.derive.calculus.matrices.intermediates import Intermediates
from resolvent.derive.calculus.matrices.self_consistency import OFFSET
from resolvent.derive.kernel.stages import Assignment, LinearSystem, Stage
from resolvent.derive.language import matrices as m
from resolvent.derive.language import traces
from resolvent.derive.language.matrix_kinds import Arbitrary
from resolvent.derive.language.printing import text
from resolvent.derive.language.steps import Step, equal

# What the definition of a trace adds to the length of a result, and what any other adds to its own length.
TRACE_PRICE, NAME_PRICE = 20, 12
# A longer resolvent, and a divisor with more terms, get a name.
LONGEST_RESOLVENT, LONGEST_DIVISOR = 28, 3
# A formula with more terms keeps its traces as they are.
MAX_RESCALED = 60

LinearEquations = tuple[tuple[int, ...], Sequence[Sequence[Ratio]], Sequence[Ratio]]


class Writer:
    """Appends to `stages`. The definitions to show gather in `shown`, and what they mean in `told`."""

    def __init__(
        self,
        algebra: Algebra,
        stages: list[Stage],
        steps: list[Step],
        names: Intermediates,
        sizes: Mapping[sp.Symbol, sp.Expr],
        proportion: Callable[[sp.Expr], sp.Expr],
    ) -> None:
        self._algebra, self._scalars, self.stages, self.names = algebra, algebra.scalars, stages, names
        self._steps, self._sizes, self.proportion = steps, sizes, proportion
        self.compact = Compact()
        self.written = self.compact.written
        self.shown: list[sp.Basic] = []
        self.told: list[str] = []
        # The variables that a formula defines, each with its meaning; and those that solve linear equations.
        self.auxiliary: dict[int, tuple[Ratio, sp.Expr | None]] = {}
        self.linear: dict[int, LinearEquations] = {}
        # A multiple of a trace, as the trace's variable and the factor.
        self._multiples: dict[int, tuple[int, Ratio]] = {}
        self._symbols: dict[int, sp.Expr] = {}
        self._final: dict[sp.Expr, sp.Expr] = {}
        self._resolvents: dict[m.Matrix, m.Matrix] = {}

    def flush(self, reason: str, ending: str = "") -> None:
        """Make a step of what has gathered, or add that to the last step if it has the same reason."""
        if self.shown and not self.told and self._steps and self._steps[-1].reason.startswith(reason):
            self._steps[-1] = Step(self._steps[-1].reason, (*self._steps[-1].formulas, *self.shown))
        elif self.shown or self.told:
            told = f" Here {'; '.join(self.told)}." * bool(self.told)
            self._steps.append(Step(reason + told + ending, tuple(self.shown)))
        self.shown.clear()
        self.told.clear()

    def declare(self, variable: int, stem: str, numbered: bool = True) -> sp.Symbol:
        record = self._scalars.variables[variable]
        symbol = self._symbols[variable] = self.names.fresh(stem, record.sign, numbered)
        self._final[record.meaning] = symbol
        return symbol

    def is_declared(self, variable: int) -> bool:
        return variable in self._symbols

    def price(self, value: Ratio) -> int:
        """About the length of the definitions that it still needs. A reader expects the Jacobian df2."""
        new = [v for v in value.variables if v not in self._symbols]
        formulas = (self.auxiliary[v][0] for v in new if v in self.auxiliary)
        cost = sum(self.compact.length(x) + NAME_PRICE + self._price_of_traces(x) for x in formulas)
        return cost + self._price_of_traces(value)

    def _price_of_traces(self, value: Ratio) -> int:
        words = (v for v in value.variables if v in self._algebra.words)
        return sum(
            -NAME_PRICE if self._freedom(v) == 2 else TRACE_PRICE * (v not in self._symbols) for v in words
        )

    def _form(self, variable: int) -> sp.Expr:
        return a.form_of(self._algebra.words[variable]).xreplace(self._final)

    def computed(self, variable: int) -> sp.Expr:
        """A scalar of the model, an unknown, or a trace as it is computed. It may hold OFFSET."""
        if variable in self._multiples:
            trace, factor = self._multiples[variable]
            return self.compact.written(factor, self.computed) * self.computed(trace)
        if variable not in self._algebra.words:
            return self._scalars.variables[variable].meaning.xreplace(self._final)
        value = self._algebra.explicit(a.form_of(self._algebra.words[variable]))
        return traces.mean_trace(self._form(variable)) if value is None else value.xreplace(self._final)

    def matrix(self, form: sp.Expr, order: sp.Expr) -> m.Matrix:
        """For display, with a name for each long resolvent."""

        def named(inverse: m.Inverse) -> m.Matrix:
            if len(text(inverse)) > LONGEST_RESOLVENT and inverse not in self._resolvents:
                name = self.names.fresh("Q", "real", numbered=False).name
                self._resolvents[inverse] = Arbitrary(name, *inverse.shape)
                self.shown.append(equal(self._resolvents[inverse], inverse))
            return self._resolvents.get(inverse, inverse)

        whole = traces.as_matrix(form.xreplace(self._final).xreplace({OFFSET: sp.S.Zero}), order)
        result: m.Matrix = whole.replace(lambda node: isinstance(node, m.Inverse), named)
        return result

    def _over_a_size(self, order: sp.Expr, factor: sp.Expr) -> sp.Expr:
        """factor/order, by the size that makes it shortest."""
        options = (factor * share / self.proportion(order) / size for size, share in self._sizes.items())
        return min([factor / order, *options], key=lambda x: len(str(x)))

    def displayed(self, variable: int) -> sp.Expr:
        """As `computed`, but with a trace in the user's matrices."""
        trace, factor = self._multiples.get(variable, (variable, ONE))
        if trace not in self._algebra.words:
            return self.computed(variable)
        matrix = self.matrix(a.form_of(self._algebra.words[trace]), self._order(trace))
        node: m.Functional = m.Trace(matrix)
        if isinstance(matrix, m.Spectral) and matrix.function == traces.LOGARITHM:
            node = m.LogDeterminant(matrix.matrix)
        return self._over_a_size(matrix.shape[0], self.compact.written(factor, self.symbol)) * node

    def _order(self, trace: int) -> sp.Expr:
        return traces.letters(a.form_of(self._algebra.words[trace]))[0].matrix.shape[0]

    def _freedom(self, trace: int) -> int:
        """k, for a trace of (Σ·(Σ + κ)⁻¹)ᵏ. Papers call it the degrees of freedom df_k."""
        match self._algebra.words[trace]:
            case (((letter, k), (resolvent, power)),) if k == power and len(resolvent.inverts or ()) == 2:
                return int(k) if (resolvent.inverts or {}).get((((letter, sp.S.One),),)) == ONE else 0
        return 0

    def _stem(self, variable: int) -> tuple[str, bool]:
        trace, factor = self._multiples.get(variable, (variable, ONE))
        k = self._freedom(trace) * (factor != ONE and factor in self._size_factors(trace))
        return (f"df{k}", False) if k and f"df{k}" not in self.names.taken else ("t", True)

    def _size_factors(self, trace: int) -> list[Ratio]:
        own = self.proportion(self._order(trace))
        return [ONE, *(self._scalars.of(own / share) for share in self._sizes.values())]

    def symbol(self, variable: int) -> sp.Expr:
        """Its name, which is defined if need be."""
        if variable in self._symbols:
            return self._symbols[variable]
        if variable in self.linear:
            self._solve(*self.linear[variable])
        elif variable in self.auxiliary:
            formula, meaning = self.auxiliary[variable]
            value = self.formula(formula)
            self._assign(self.declare(variable, "g" if meaning else "u"), value, value)
            self.told += (
                [f"{self._symbols[variable].name} is the limit of {text(meaning)}"] if meaning else []
            )
        elif variable in self._algebra.words or variable in self._multiples:
            shown, value = self.displayed(variable), self.computed(variable)
            self._assign(self.declare(variable, *self._stem(variable)), value, shown)
        else:
            return self.computed(variable)
        return self._symbols[variable]

    def _assign(self, symbol: sp.Symbol, value: sp.Expr, shown: sp.Expr) -> None:
        self.stages.append(Assignment(symbol, value.xreplace({OFFSET: sp.S.Zero})))
        self.shown.append(equal(symbol, shown))

    def _solve(
        self, unknowns: tuple[int, ...], matrix: Sequence[Sequence[Ratio]], rhs: Sequence[Ratio]
    ) -> None:
        rows, sides = tuple(tuple(map(self.formula, row)) for row in matrix), tuple(map(self.formula, rhs))
        symbols = tuple(self.declare(variable, "y") for variable in unknowns)
        self.stages.append(LinearSystem(symbols, rows, sides))
        self.shown += map(equal, sp.Matrix(rows) * sp.Matrix(symbols), sides)
        self.told.append(f"{', '.join(x.name for x in symbols)} are traces that hold two inverses")

    def _factors_of(self, value: Ratio, trace: int) -> Iterable[Ratio]:
        """What stands beside the trace wherever it is in some sum."""
        for side in (value.top, value.bottom):
            for factor, _ in factorised(side)[1]:
                if len(parts := by_powers(factor, trace)) == 2 and parts[0] != 0:
                    sides = (part.term_content() for part in parts[::-1])
                    plain = [_positive_part(x, self._is_plain) for x in sides]
                    yield Ratio(*plain)

    def _is_plain(self, variable: int) -> bool:
        is_named = (
            variable in self._symbols
            and variable not in self._multiples
            and variable not in self._algebra.words
        )
        record = self._scalars.variables[variable]
        return record.sign == "positive" and (record.is_given or is_named)

    def with_multiples(self, value: Ratio, only_sizes: bool = False) -> Ratio:
        """With each trace over the size, and times the scalars, that make the formula shortest."""
        for trace in [v for v in value.variables if v in self._algebra.words]:
            if not self._scalars.has_room or value.size > MAX_RESCALED:
                break
            known = {factor: v for v, (own, factor) in self._multiples.items() if own == trace}
            prices = {} if only_sizes else {x: self.compact.length(x) for x in self._factors_of(value, trace)}
            prices |= dict.fromkeys(self._size_factors(trace), 0)
            prices |= {
                x: -TRACE_PRICE
                for x, v in {**known, ONE: trace}.items()
                if v in self._symbols and not only_sizes
            }

            def length(factor: Ratio, trace: int = trace, value: Ratio = value) -> int:
                return self.compact.length(value.substituted({trace: single(trace) / factor}))

            if (best := min(prices, key=lambda x: (length(x) + prices[x], x != ONE))) != ONE:
                if best not in known:
                    record = self._scalars.variables[trace]
                    known[best] = self._scalars.fresh(
                        "t", record.sign, record.sample * self._scalars.sample(best)
                    )
                    self._multiples[known[best]] = trace, best
                value = value.substituted({trace: single(known[best]) / best})
        return value

    def formula(self, value: Ratio) -> sp.Expr:
        """In symbols that the stages define."""
        value = self.with_multiples(value)
        for factor, _ in factorised(value.bottom)[1]:
            records = [self._scalars.variables[v] for v in variables(factor)]
            is_long = len(factor) > LONGEST_DIVISOR and not all(record.is_given for record in records)
            if is_long and str(factor) not in self.compact.named:
                sign, is_real = orientation(factor), all(record.sign != "complex" for record in records)
                divisor = self.written(Ratio(sign * factor), self.symbol)
                symbol = self.names.fresh("Delta", "real" if is_real else "complex", numbered=False)
                self._assign(symbol, divisor, divisor)
                self.compact.named[str(factor)] = sign * symbol
        return sp.Add(*(self.written(part, self.symbol) for part in self.compact.split(value)))


def _positive_part(monomial: Polynomial, is_kept: Callable[[int], bool]) -> Polynomial:
    degrees = monomial.degrees()
    powers = (GENERATORS[v] ** int(degrees[v]) for v in variables(monomial) if is_kept(v))
    return prod(powers, start=UNIT * abs(monomial.leading_coefficient()))
