"""Traces and log-determinants of random matrices, replaced by their limits."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import sympy as sp

from resolvent.derive.calculus.implicit import partial
from resolvent.derive.calculus.matrices.intermediates import Constants, Intermediates
from resolvent.derive.calculus.matrices.scaling import LOG_SCALE, Growth, UnboundedError, finite, leading
from resolvent.derive.calculus.matrices.sums import IrreducibleError
from resolvent.derive.calculus.matrices.vectors import Fluctuation, FluctuationError, Vectors
from resolvent.derive.calculus.settled import signs
from resolvent.derive.kernel.pencil import Pencil
from resolvent.derive.kernel.stages import BlockEquation, Stage
from resolvent.derive.language import matrices as m
from resolvent.derive.language.domains import Domain
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.forms import may_be_complex
from resolvent.derive.language.matrix_kinds import Deterministic
from resolvent.derive.language.model import Equation, Model
from resolvent.derive.language.operators import Total
from resolvent.derive.language.printing import text
from resolvent.derive.language.steps import Step, equal
from resolvent.derive.language.traces import LOGARITHM, Applied, invertible, mean_trace
from resolvent.derive.language.validity import Condition

if TYPE_CHECKING:
    from resolvent.derive.calculus.matrices.equivalents.limits import Equivalents
    from resolvent.derive.calculus.matrices.functions.limit import Functions
    from resolvent.derive.calculus.matrices.linearisation import Words
    from resolvent.derive.calculus.matrices.reduction import Reduction
    from resolvent.derive.calculus.matrices.words import Sum


class Limits:
    """Takes limits, and appends to `stages` what computes them. Equal inverses share their equations."""

    def __init__(
        self,
        sizes: Mapping[sp.Symbol, sp.Expr],
        stages: list[Stage],
        steps: list[Step],
        upper: Sequence[sp.Symbol] = (),
        taken: set[str] | None = None,
        domains: Mapping[sp.Symbol, Domain] | None = None,
        model: Model | None = None,
    ) -> None:
        """The symbols `upper` lie in the upper half-plane. New names avoid `taken`, and are added to it."""
        self._sizes, self._stages, self._steps = sizes, stages, steps
        self._upper, self._domains, self.model = upper, domains or {}, model or Model("")
        self._names = Intermediates(set() if taken is None else taken)
        self._names.taken.update(map(str, sizes))
        self._constants = Constants(self._names, stages)
        self._engines: list[Equivalents] = []
        self._known: dict[m.Functional, Growth] = {}
        self._by_blocks: dict[sp.Symbol, tuple[m.Functional, Pencil, sp.Rational]] = {}
        # The parts that lost terms of lower order, and what must hold for that to be right.
        self.dropped: set[sp.Basic] = set()
        self.conditions: list[Condition] = []
        # What keeps the limits off the jumps of the functions that are applied to them.
        self.jumps: list[Condition] = []
        # Whether a random matrix is left in any of them.
        self.is_random = False
        self._vectors = Vectors(self.leading, self.order, steps, self._require)

    def within_regime(self, outer: "Limits") -> "Limits":
        """Take it that the inverses exist, as ranks have shown, and share the outer limit's constants."""
        self._vectors.has_inverses, self._constants = True, outer._constants
        return self

    @property
    def constants(self) -> set[sp.Symbol]:
        return self._constants.free_of(set())

    @cached_property
    def _reduction(self) -> "Reduction":
        """Every model has a Limits, and only one with matrices pays for importing their engine."""
        from resolvent.derive.calculus.matrices.reduction import Reduction

        return Reduction(self._stages, self._steps, self._upper, self._names)

    def _engine(self) -> "Equivalents":
        from resolvent.derive.calculus.matrices.equivalents.limits import Equivalents

        def limit(scalar: sp.Expr) -> sp.Expr:
            return self.leading(scalar).coefficient

        if not self._engines or self._engines[-1].is_crowded:
            engine = Equivalents(
                self._sizes, self._stages, self._steps, self._names, limit, self._is_positive
            )
            self._engines.append(engine)
        return self._engines[-1]

    def _is_positive(self, scalar: sp.Expr) -> bool:
        """By the signs of its symbols, by the domains, or since it is a positive multiple of a size."""
        if scalar.is_positive or not scalar.is_Add:
            return bool(scalar.is_positive)
        shares = self._sizes.values()
        is_share = any((x / scalar).is_positive or (x * scalar).is_positive for x in shares)
        return is_share or signs(scalar, self._domains) == {1}

    def _settled(self, formula: sp.Expr) -> sp.Expr:
        for engine in self._engines:
            formula = engine.settled(formula)
        return formula

    @cached_property
    def _functions(self) -> "Functions":
        from resolvent.derive.calculus.matrices.functions.context import Context
        from resolvent.derive.calculus.matrices.functions.limit import Functions
        from resolvent.derive.calculus.matrices.linearisation import in_words

        outer, sizes = self.model, self._sizes
        model = Model(outer.name, sizes=sizes, covariances=outer.covariances, origin=outer.origin)

        def nested(stages: list[Stage]) -> Limits:
            return Limits(sizes, stages, self._steps, self._upper, self._names.taken, self._domains, model)

        def words(node: m.Functional, dropped: set[sp.Basic]) -> tuple["Sum", sp.Rational]:
            return in_words(node, self.leading, [], dropped)[:2]

        found = self._stages, self._steps, self.conditions, self._names.taken
        return Functions(Context(model, self._domains, *found, self._solved, self.leading, words, nested))

    @property
    def shown(self) -> list[Equation]:
        """Equations that describe a limit whose numbers come from the block equation instead."""
        return self._reduction.shown if self._known else []

    def of(self, expression: sp.Expr) -> sp.Expr:
        """The limit, as a formula in the stages' symbols that holds no matrix and no size."""
        if not expression.has(m.Size, m.Functional):
            return expression
        limit = finite(expression, self.leading(expression))
        return limit.replace(Total, self._envelope) if expression.has(m.LogDeterminant) else limit

    def _envelope(self, expression: sp.Expr, parameter: sp.Symbol) -> sp.Expr:
        """The total derivative, carried out if the parameter acts through nothing but potentials."""
        solved = {symbol for stage in self._stages for symbol in stage.symbols}
        solved -= self._constants.free_of({parameter, *solved})
        used = {s: found for s, found in self._reduction.potentials.items() if expression.has(s)}
        others = [expression.free_symbols - set(used), *(f.free_symbols - own for f, own in used.values())]
        if not used or expression.has(Total) or any(solved & symbols for symbols in others):
            return Total(expression, parameter)
        slopes = {symbol: partial(formula, parameter) for symbol, (formula, _) in used.items()}
        reason = "Envelope theorem: a potential is stationary in its unknowns, which can be held fixed."
        shown = (equal(sp.Derivative(symbol, parameter), slope) for symbol, slope in slopes.items())
        self._steps.append(Step(reason, tuple(shown)))
        return partial(expression, parameter) + sum(partial(expression, s) * v for s, v in slopes.items())

    def leading(self, expression: sp.Expr) -> Growth:
        from resolvent.derive.calculus.matrices.derivatives_in_limits import without_gradients

        expression = self._vectors.averaged(without_gradients(expression))
        start = len(self.jumps)
        growth = leading(expression, self._sizes, self._functional, self.dropped, self.jumps)
        growth = growth._replace(coefficient=self._settled(growth.coefficient))
        self.jumps[start:] = (c._replace(margin=self._settled(c.margin)) for c in self.jumps[start:])
        growth = self._vectors.settled(growth, self.jumps)

        def limit(divisor: sp.Expr) -> sp.Expr:
            return self._settled(leading(divisor, self._sizes, self._functional).coefficient)

        self._vectors.check_divisors(expression, growth, limit)
        return growth

    def _require(self, condition: Condition, is_kept: bool) -> None:
        """Raises if it never holds. One that `is_kept` is tested though it holds wherever it has a value."""
        holds = condition.decided()
        if holds is False:
            raise FluctuationError(f"{condition.breach}.")
        if (not holds or is_kept) and condition not in self.conditions:
            self.conditions.append(condition)

    def order(self, matrix: m.Matrix) -> sp.Rational:
        """The power of the size by which a square matrix exceeds one of order one."""
        from resolvent.derive.calculus.matrices.linearisation import in_words

        plain = self._functions.of_like_order(matrix) if matrix.has(m.Spectral, m.SquareRoot) else matrix
        return in_words(m.Trace(plain), self.leading, []).order

    def _functional(self, node: m.Functional) -> Growth:
        from resolvent.derive.calculus.matrices.linearisation import in_words

        if node in self._known:
            return self._known[node]
        if isinstance(node, Fluctuation):
            return self._vectors.fluctuation(node)
        if isinstance(node, m.Determinant):
            raise UnboundedError(
                f"{text(node)} grows exponentially with the size. Use logdet, divided by a size."
            )
        if node.has(m.Spectral, m.SquareRoot) and (growth := self._functions.growth(node)):
            self.is_random |= m.is_random(node)
            self._known[node] = growth
            return growth
        self._names.taken |= {symbol.name for symbol in node.free_symbols}
        self._names.taken |= {symbol.name for stage in self._stages for symbol in stage.symbols}
        words = in_words(node, self.leading, self._steps, self.dropped, self._constants)
        for part in sp.ordered(node.atoms(m.SquareRoot, m.LogDeterminant)):
            if self._has_lost_an_imaginary_part(part):
                raise InputError(
                    f"in {text(part)}, a term of lower order in the size may choose the side of a branch cut."
                )
        value = self._by_equivalents(node, words)
        value = self._by_pencil(node, words) if value is None else value
        inverted = [inverse.matrix for inverse in sp.ordered(node.atoms(m.Inverse))]
        if words.inverted:
            inverted.append(node.matrix)
            value += words.order * self.leading(node.matrix.shape[0]).coefficient * LOG_SCALE
        self._known[node] = Growth(value, sp.S.One if words.inverted else words.order + 1)
        for matrix in inverted:
            if matrix.has(*self.dropped):
                self._require_inverse(matrix)
        return self._known[node]

    def _by_equivalents(self, node: m.Functional, words: "Words") -> sp.Expr | None:
        """The limit in the user's own matrices. None leaves it to a pencil, which takes no covariance."""
        from resolvent.derive.calculus.matrices import words as w

        needs = [invertible(letter, f"{letter.name} is singular") for letter in words.inverted_letters]
        if words.has_covariance and (form := w.form_of(words.matrix)) is not None:
            self.conditions += needs
            inner = Applied(LOGARITHM, form) if words.inverted else form
            return self.leading(node.matrix.shape[0]).coefficient * mean_trace(inner)
        if not words.has_covariance and not (
            words.matrix.holds(w.Inverted) or (words.inverted and words.matrix.holds(w.Random))
        ):
            self.conditions += needs
            return None
        try:
            value, conditions = self._engine().limit(words, self._vectors.has_inverses)
        except IrreducibleError as reason:
            if words.has_covariance:
                raise InputError(
                    f"{text(node)} is not derived for any covariance, since {reason}. It can be computed "
                    "for one that is declared with diagonal or blocks."
                ) from None
            return None
        self.is_random = True
        is_shortcut = node.has(*self.dropped)
        self.conditions += [
            c._replace(is_shortcut=is_shortcut) for c in (*needs, *conditions) if not c.decided()
        ]
        return value

    def _by_pencil(self, node: m.Functional, words: "Words") -> sp.Expr:
        pencil = words.pencil(self.leading)
        self.is_random |= bool(pencil.entries)
        value = self._potential(node, pencil) if pencil.is_logdet else self._reduction.limit(pencil)
        if value is None:
            name = f"{node.label}{len(self._by_blocks) + 1}"
            value = sp.Dummy(name, **({"real": True} if node.is_real else {"complex": True}))
            self._stages.append(BlockEquation(value, pencil))
            self._by_blocks[value] = node, pencil, words.order
            self._define(value, node, words.order)
        return value

    def _define(self, symbol: sp.Symbol, node: m.Functional, order: sp.Rational) -> None:
        """Say what the value of a block equation is the limit of."""
        size = min(self._sizes, key=lambda size: (self._sizes[size] != 1, str(size)))
        scale = size / self._sizes[size]
        if isinstance(node, m.Trace):
            meaning = node / scale ** (order + 1)
        else:
            meaning = (node - order * node.matrix.shape[0] * sp.log(scale)) / scale
        self._steps.append(
            Step("The block equation of its pencil gives this limit.", (equal(symbol, meaning),))
        )

    def _solved(self, node: m.Functional) -> Growth:
        """As `_functional`, in the symbols of the stages."""
        growth = self._functional(node)
        return growth._replace(coefficient=self._settled(growth.coefficient))

    def _has_lost_an_imaginary_part(self, node: sp.Basic) -> bool:
        """Whether a complex term may have dropped out, or a complex scalar in it only tends to a real one."""
        if any(node.has(part) and may_be_complex(part) for part in self.dropped):
            return True
        scalars = [part.scalar for part in node.atoms(m.Scaled)]
        scalars += [entry for part in node.atoms(Deterministic) for entry in part.entries]
        moving = (x for x in scalars if x.has(m.Functional, *self.dropped) and may_be_complex(x))
        return any(self.leading(x).coefficient.is_real for x in moving)

    def _require_inverse(self, matrix: m.Matrix) -> None:
        """Add the condition that the matrix is invertible without the terms that were dropped from it."""
        inverse = m.Inverse(matrix)
        trace = self._solved(m.Trace(inverse if m.is_random(matrix) else inverse @ inverse.T)).coefficient
        breach = f"{text(matrix)} is singular without its terms of lower order in the size, so they matter"
        solved = {symbol for stage in self._stages for symbol in stage.symbols}
        found = [Condition(sp.factor(sp.denom(sp.together(trace))), sp.Ne, breach, True)]
        if trace.free_symbols & solved:
            # This holds wherever the trace has a value, and keeps the equations that tell.
            found = [Condition(sp.Add(1, sp.Abs(trace), evaluate=False), sp.Ne, breach, True)]
        self.conditions += [c for c in found if c.margin.free_symbols & solved or not c.decided()]

    def _potential(self, node: m.LogDeterminant, pencil: Pencil) -> sp.Expr | None:
        """The limit of a logdet. Its branch is read off the pencil of the inverse, which is symmetric."""
        from resolvent.derive.calculus.matrices.linearisation import linearise
        from resolvent.derive.calculus.matrices.positivity import has_nonnegative_spectrum

        own = pencil.inversions[0]
        if pencil.entries and own.shift is not None and not own.nested:
            inverse, _ = linearise(m.Trace(m.Inverse(node.matrix)), self.leading, [], self._constants)
            pencil = replace(inverse, trace=(), is_logdet=True)
        is_definite = own.shift == 0 and has_nonnegative_spectrum(node.matrix)
        return self._reduction.limit(pencil, is_definite)

    def slope(self, symbol: sp.Symbol, parameter: sp.Symbol) -> sp.Expr:
        """The derivative of a block equation's value, as the limit of the derivative of its matrix."""
        node, pencil, order = self._by_blocks[symbol]
        moving = [space.size for space in pencil.spaces] + [a.weight for s in pencil.spaces for a in s.atoms]
        if sp.Tuple(*moving).has(parameter) or node.matrix.has(m.Functional):
            raise InputError(
                f"{text(node)} is computed from its block equation, which cannot be differentiated in "
                f"{parameter.name} when that sets a proportion or acts through another trace."
            )
        change = m.Slope(parameter, node.matrix)
        is_logdet = isinstance(node, m.LogDeterminant)
        growth = self._solved(m.Trace(m.Inverse(node.matrix) @ change if is_logdet else change))
        return growth.coefficient if growth.order == (1 if is_logdet else order + 1) else sp.S.Zero
