"""The values of a model's covariances, which wait beside its derivation until that is lowered."""

import numpy as np
import sympy as sp

from resolvent.derive.calculus.conditions import statement
from resolvent.derive.calculus.expectations.calculus import integrand_at
from resolvent.derive.language.covariances import SAMPLE_ORDER, CovarianceValue, support_conditions
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.functions import unfold
from resolvent.derive.language.matrices import Slope
from resolvent.derive.language.model import Bindings, Model
from resolvent.derive.language.operators import BigO, Limit, Total
from resolvent.derive.language.shared import with_values
from resolvent.derive.language.traces import Applied, Largest, MeanTrace
from resolvent.derive.language.validity import Condition
from resolvent.derive.language.valued_traces import with_covariances
from resolvent.derive.runtime.covariances import _covariance


def bound_covariances(model: Model, bindings: Bindings) -> dict[str, CovarianceValue]:
    """One without a value takes a sample, which fits the others of its size."""
    found: dict[str, CovarianceValue] = {
        name: bindings.get(name, value) for name, value in model.covariances.items()
    }
    given = [value for value in found.values() if value.is_given and value.order != 1]
    for name, value in found.items():
        _refuse_moving_law(model, value)
        if not value.is_given:
            others = [x for x in given if x.size == value.size]
            found[name] = value.beside(others[0]) if others else value.sampled(SAMPLE_ORDER)
        if (bound := found[name]).data is not None and bound.rank is None:
            bound.rank = int(np.count_nonzero(_covariance(name, bound.data).eigenvalues))
    return found


def _refuse_moving_law(model: Model, value: CovarianceValue) -> None:
    """The derivation holds each covariance fixed."""
    if value.law is None:
        return
    whole = with_values(statement(model))
    moved = {node.args[1] for node in whole.atoms(Total, Limit, BigO)} | {
        x.symbol for x in whole.atoms(Slope)
    }
    for x in sp.ordered(moved & value.law.free_symbols):
        raise InputError(
            f"the law of {value.name} holds {x.name}, in which the model takes a derivative or a limit. "
            f"Write {x.name} into the formulas instead, as in {x.name}*{value.name}."
        )


def spectrum_conditions(model: Model) -> list[Condition]:
    """What the laws of its covariances ask of the parameters."""
    laws = (value.law for value in model.needed_covariances if value.law is not None)
    return [c._replace(margin=unfold(c.margin)) for law in laws for c in support_conditions(law)]


def _at_zero_too(function: sp.Lambda, form: sp.Expr) -> sp.Expr:
    """On a null space, a function such as (1 - exp(-t·x))/x has its limit."""
    (x,), f = function.variables, unfold(function.expr)
    if f.subs(x, 0).has(sp.nan):
        limit = integrand_at(f.xreplace({x: (s := sp.Dummy("x", nonnegative=True))}), s, sp.S.Zero)
        f = sp.Piecewise((limit, sp.Eq(x, 0)), (f, True))
    return Applied(sp.Lambda(x, f), form)


def valued(formula: sp.Expr, model: Model) -> sp.Expr:
    """The formula as a Kernel holds it."""
    if not formula.has(MeanTrace, Largest):
        return formula
    return with_covariances(formula.replace(Applied, _at_zero_too), model.covariances)
