"""Total derivatives through a fixed point."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

import sympy as sp

from resolvent.derive.calculus.expectations.calculus import reduce_expectations
from resolvent.derive.calculus.stationary import is_stationary
from resolvent.derive.kernel.stages import Assignment, LinearSystem, Stage, System, inputs
from resolvent.derive.language.calls import COSTLY
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.expectation import Bound
from resolvent.derive.language.jumps import hidden_jumps, with_steps
from resolvent.derive.language.printing import text
from resolvent.derive.language.shared import stand_ins
from resolvent.derive.language.steps import Step, equal

# The parameters of a derivative, sorted by name, with repeats.
Index = tuple[sp.Symbol, ...]


def merged_powers(slope: sp.Expr) -> sp.Expr:
    """With the powers of each base as one. SymPy's n·uⁿ/u has no value at u = 0."""

    def has_both(node: sp.Basic) -> bool:
        powers = [x for x in node.args if x.is_Pow] if node.is_Mul else []
        return any(x.base == y.base for x, y in combinations(powers, 2))

    def merge(product: sp.Expr) -> sp.Expr:
        return sp.powsimp(product, combine="exp")

    has_power = any(not x.exp.is_number for x in slope.atoms(sp.Pow))
    return slope.replace(has_both, merge) if has_power and not slope.has(*COSTLY) else slope


def partial(expression: sp.Expr, symbol: sp.Symbol) -> sp.Expr:
    """∂expression/∂symbol. Expectations are differentiated under the integral, and not reduced."""

    def on_open_sets(node: sp.Piecewise) -> sp.Expr:
        """A value that holds only where an equation does says nothing of the slope there."""
        isolated = [any(e.has(symbol) for e in condition.atoms(sp.Eq)) for _, condition in node.args]
        return sp.Piecewise(*((sp.nan if i else v, c) for i, (v, c) in zip(isolated, node.args, strict=True)))

    def jump(node: sp.Derivative) -> sp.Expr:
        return 2 * sp.DiracDelta(node.expr.args[0]) * node.expr.args[0].diff(symbol)

    if bound := [x for x in expression.free_symbols if isinstance(x, Bound)]:
        expression = with_steps(expression)
        for g in hidden_jumps(expression, bound):
            if g.has(symbol) and g.is_polynomial(*bound) and sp.Poly(g, *bound).total_degree() == 1:
                raise InputError(
                    f"{text(expression)} may jump where {text(g)} = 0, and under a mean its derivative would "
                    "hold a delta there. Write the jump with step or sign, or put diff outside the mean."
                )
    derivative = expression.diff(symbol)
    if expression.has(sp.Eq):
        derivative = derivative.replace(lambda node: isinstance(node, sp.Piecewise), on_open_sets)
    if all(free.is_real for free in expression.free_symbols) and not expression.has(sp.I):
        # SymPy leaves sign(u)′ open unless it can prove u real.
        derivative = derivative.replace(
            lambda n: isinstance(n, sp.Derivative) and n.expr.func == sp.sign, jump
        )
    if derivative.has(sp.Derivative):
        raise InputError(
            f"{text(expression)} has no derivative in {symbol.name}: abs, sign, re, im and conjugate are "
            "not analytic. Declare real and imaginary parts as real names instead."
        )
    return merged_powers(derivative)


_cached_partial = lru_cache(maxsize=1024)(partial)


def partial_alike(expression: sp.Expr, symbol: sp.Symbol) -> sp.Expr:
    """`partial`, worked out once for the formulas that differ only in the links of a chain that they hold."""
    names = stand_ins(expression)
    with suppress(InputError):  # The message is to be in the author's names.
        found = _cached_partial(expression.xreplace(names), names.get(symbol, symbol))
        return found.xreplace({stand_in: x for x, stand_in in names.items()})
    return partial(expression, symbol)


def jacobian(residuals: Sequence[sp.Expr], unknowns: Sequence[sp.Symbol]) -> tuple[tuple[sp.Expr, ...], ...]:
    return tuple(tuple(reduce_expectations(partial(r, unknown)) for unknown in unknowns) for r in residuals)


class _Block(NamedTuple):
    """Symbols that one set of equations determines, and their derivatives so far."""

    symbols: dict[Index, tuple[sp.Symbol, ...]]
    residuals: dict[Index, list[sp.Expr]]
    # Everything that they depend on, through earlier stages too.
    inputs: set[sp.Symbol]


class ImplicitDifferentiation:
    """Total derivatives of formulas in the symbols of `stages`, a list that may grow between calls.

    Each derivative of those symbols gets a symbol of its own, defined in a further stage by a linear equation
    in the Jacobian. Formulas so stay small at any order. `slope` differentiates a block equation's value.
    """

    def __init__(
        self, stages: list[Stage], steps: list[Step], slope: Callable[[sp.Symbol, sp.Symbol], sp.Expr]
    ) -> None:
        self._stages, self._steps, self._slope = stages, steps, slope
        self._places: dict[sp.Symbol, tuple[_Block, Index]] = {}
        self._deferred: set[sp.Symbol] = set()
        self._gradient: tuple[list[sp.Expr], tuple[sp.Symbol, ...]] = [], ()

    def follow(
        self, unknowns: tuple[sp.Symbol, ...], residuals: list[sp.Expr], gradient: list[sp.Expr]
    ) -> None:
        """Differentiate these residuals for these unknowns. The envelope theorem holds for any `gradient`."""
        self._add(unknowns, residuals, sp.Tuple(*residuals).free_symbols)
        self._gradient = gradient, unknowns if gradient else ()

    def defer(self, symbol: sp.Symbol, direct: set[sp.Symbol]) -> None:
        """Leave the derivatives of this symbol, which depends on those, to `slope`."""
        self._add((symbol,), [], direct)
        self._deferred.add(symbol)

    def _add(self, symbols: tuple[sp.Symbol, ...], residuals: list[sp.Expr], direct: set[sp.Symbol]) -> None:
        earlier = [self._place(symbol) for symbol in direct - set(symbols)]
        block = _Block(
            {(): symbols}, {(): residuals}, direct.union(*(place[0].inputs for place in earlier if place))
        )
        self._places.update(dict.fromkeys(symbols, (block, ())))

    def _place(self, symbol: sp.Symbol) -> tuple[_Block, Index] | None:
        if symbol not in self._places:
            for stage in self._stages:
                if symbol in stage.symbols:
                    is_held = isinstance(stage, Assignment) and stage.is_held
                    self._add(stage.symbols, _residuals(stage), set() if is_held else inputs(stage))
        return self._places.get(symbol)

    def depends_indirectly(self, symbols: set[sp.Symbol], unknown: sp.Symbol) -> bool:
        """Whether the unknown acts on any of the symbols through a later stage."""
        own = self._place(unknown)
        places = filter(None, map(self._place, symbols))
        return own is not None and any(block is not own[0] and unknown in block.inputs for block, _ in places)

    def total(self, expression: sp.Expr, parameter: sp.Symbol) -> sp.Expr:
        """d expression / d parameter."""
        gradient, unknowns = self._gradient
        solved = {symbol for symbol in expression.free_symbols if self._place(symbol)}
        if solved and solved <= set(unknowns):
            partials = [partial(expression, unknown) for unknown in unknowns]
            if is_stationary(partials, gradient, unknowns):
                result = partial(expression, parameter)
                reason = (
                    f"Envelope theorem: the potential is stationary in the unknowns, so its total "
                    f"derivative in {parameter.name} is the partial one."
                )
                derivative = sp.Derivative(sp.Symbol("potential"), parameter)
                self._steps.append(Step(reason, (equal(derivative, reduce_expectations(result)),)))
                return result
        return self._chain_rule(expression, parameter)

    def _chain_rule(self, expression: sp.Expr, parameter: sp.Symbol) -> sp.Expr:
        slope_in = partial if self._deferred.isdisjoint(expression.free_symbols) else partial_alike
        terms = [slope_in(expression, parameter)]
        for symbol in sorted(expression.free_symbols, key=sp.default_sort_key):
            block, index = self._place(symbol) or (None, ())
            if block and parameter in block.inputs and parameter not in block.symbols[()]:
                if block.residuals[()]:
                    slope = self._derivatives(block, index, parameter)[block.symbols[index].index(symbol)]
                else:
                    slope = self._slope(symbol, parameter)
                terms.append(slope_in(expression, symbol) * slope)
        return sp.Add(*terms)

    def _derivatives(self, block: _Block, lower: Index, parameter: sp.Symbol) -> tuple[sp.Symbol, ...]:
        index = tuple(sorted((*lower, parameter), key=lambda symbol: symbol.name))
        if index in block.symbols:
            return block.symbols[index]
        unknowns = block.symbols[()]
        order = "d" if len(index) == 1 else f"d{len(index)}"
        suffix = "".join(f"_d{symbol.name}" for symbol in index)
        real = all(symbol.is_real for symbol in {*block.inputs, *unknowns})
        facts = {"real": True} if real else {"complex": True}
        symbols = tuple(sp.Dummy(f"{order}{unknown.name}{suffix}", **facts) for unknown in unknowns)
        block.symbols[index] = symbols
        self._places.update(dict.fromkeys(symbols, (block, index)))
        residuals = block.residuals[index] = [self._chain_rule(r, parameter) for r in block.residuals[lower]]
        matrix = jacobian(block.residuals[()], unknowns)
        rhs = tuple(reduce_expectations(-r.xreplace(dict.fromkeys(symbols, sp.S.Zero))) for r in residuals)
        reason = f"Differentiate the system in {', '.join(symbol.name for symbol in index)}"
        if len(symbols) == 1:
            self._stages.append(Assignment(symbols[0], rhs[0] / matrix[0][0]))
            self._steps.append(Step(f"{reason}, and solve.", (equal(symbols[0], rhs[0] / matrix[0][0]),)))
        else:
            self._stages.append(LinearSystem(symbols, matrix, rhs))
            rows = (sp.Add(*(entry * x for entry, x in zip(row, symbols, strict=True))) for row in matrix)
            self._steps.append(Step(f"{reason}: a linear system.", tuple(map(equal, rows, rhs))))
        return symbols


def _residuals(stage: Stage) -> list[sp.Expr]:
    if isinstance(stage, Assignment):
        return [stage.symbol - stage.value]
    if isinstance(stage, LinearSystem):
        return list(sp.Matrix(stage.matrix) * sp.Matrix(stage.symbols) - sp.Matrix(stage.rhs))
    return [equation.residual for equation in stage.equations] if isinstance(stage, System) else []
