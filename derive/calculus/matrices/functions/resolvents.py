"""The limit of a trace of resolvents as a function of their arguments, which a quadrature can call."""

from dataclasses import replace

import sympy as sp

from resolvent.derive.calculus.matrices.functions.context import Context
from resolvent.derive.calculus.substitutions import apart
from resolvent.derive.kernel.stages import (
    Assignment,
    LinearSystem,
    Stage,
    System,
    inputs,
    needs,
    reached_stages,
    stage_formulas,
)
from resolvent.derive.language import matrices as m
from resolvent.derive.language.calls import Solved, Subproblem
from resolvent.derive.language.domains import REAL, Domain
from resolvent.derive.language.model import Inherited, Parameter
from resolvent.derive.language.steps import Step, equal
from resolvent.derive.language.traces import MeanTrace


class Resolvents:
    """The two arguments lie off the real axis, on either side of it."""

    def __init__(self, context: Context) -> None:
        self._context, self._stages = context, list[Stage]()
        self.arguments = [sp.Symbol(context.fresh(stem), complex=True) for stem in "zw"]
        self._limits = context.nested(self._stages)
        self._lifted = 0

    def _domain(self, x: sp.Symbol) -> Domain:
        """The value is tested where it is given, so ends in other parameters can go."""
        domain = self._context.domains.get(x, REAL if x.is_extended_real else Domain("complex"))
        return Domain("complex") if domain.is_complex else apart(domain)

    def _solved(self, formula: sp.Expr, label: sp.Expr) -> sp.Expr:
        """A formula in matrices is derived again, and one in the symbols of the stages takes those along."""
        model, stages = self._context.model, tuple(reached_stages(self._stages, formula.free_symbols))
        # The path to a root is no part of its definition.
        ends = (replace(x, regulated=None) if isinstance(x, System) else x for x in stages)
        inherited = Inherited(stages, tuple(f for stage in ends for f in stage_formulas(stage)))
        laws = model.spectra_in(sp.Tuple(formula, *inherited.formulas))
        used = sp.Tuple(
            formula, *laws, *(self._context.sizes.values() if formula.has(m.Size) else ())
        ).free_symbols
        used = used.union(*map(needs, stages)) - {x for stage in stages for x in stage.symbols}
        symbols = [x for x in sp.ordered(used) if not isinstance(x, m.Size)]
        parameters = tuple(Parameter(x, self._domain(x)) for x in symbols)
        inner = replace(model, parameters=parameters, inherited=inherited)
        return Solved(Subproblem(inner, formula, label), *symbols)

    def _apart(self, formula: sp.Expr) -> sp.Expr | None:
        """The formula with each system solved for its own argument alone. None if one needs both."""
        reach = {x: {x} for x in self.arguments}
        values: dict[sp.Symbol, sp.Expr] = {}
        for stage in reached_stages(self._stages, formula.free_symbols):
            own = set().union(*(reach.get(x, ()) for x in inputs(stage)))
            reach |= dict.fromkeys(stage.symbols, own)
            if isinstance(stage, Assignment) and not (len(own) < 2 and stage.value.has(MeanTrace)):
                values[stage.symbol] = stage.value.xreplace(values)
            elif len(own) < 2:
                values |= {x: self._solved(x, x) for x in stage.symbols}
            elif isinstance(stage, LinearSystem):
                values |= stage.solution(values)
            else:
                return None
        return formula.xreplace(values)

    def trace(self, matrix: m.Matrix) -> tuple[sp.Expr, sp.Expr, sp.Rational]:
        """What the steps call the limit, its formula in the arguments, and the order of the trace."""
        limits, node, size = self._limits, m.Trace(matrix), matrix.shape[0]
        value, order = limits.leading(node / size)
        normalised = node / size * (self._context.proportion(size) / size) ** order
        used = [x for x in self.arguments if matrix.has(x)]
        label = sp.Function(self._context.fresh("g"))(*used)
        reason = "The trace with a resolvent in place of each function."
        self._context.steps.append(Step(reason, (equal(label, normalised), equal(label, value))))
        anywhere = dict.fromkeys(self.arguments, sp.I)
        for condition in limits.conditions[self._lifted :] + limits.jumps:
            self._stages.append(Assignment(symbol := sp.Dummy("margin"), condition.margin))
            margin = self._solved(symbol, symbol).xreplace(anywhere)
            self._context.conditions.append(condition._replace(margin=margin))
        self._lifted = len(limits.conditions)
        apart = self._apart(value) if len(used) > 1 else None
        return label, self._solved(normalised, sp.Symbol(label.name)) if apart is None else apart, order + 1
