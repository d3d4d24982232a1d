"""A Kernel as a module runs it."""

from collections.abc import Iterable
from dataclasses import replace

import sympy as sp

from resolvent.derive.backends.numpy.defaults import with_switches
from resolvent.derive.backends.numpy.interface import within_rounding
from resolvent.derive.backends.systems.faces import exact_on_faces
from resolvent.derive.calculus.conditions import is_explicit
from resolvent.derive.calculus.positive_roots import with_positive_roots
from resolvent.derive.kernel.stages import Kernel, Recursion, Stage, rewritten
from resolvent.derive.language.forms import defined_where
from resolvent.derive.language.validity import Condition


def _where_met(value: sp.Expr, conditions: Iterable[Condition]) -> sp.Expr:
    for condition in conditions:
        value = defined_where(value, within_rounding(condition))
    return value


def _as_margin(condition: Condition) -> Condition:
    """The same test, as a formula that must be positive, or not negative."""
    if condition.relation is sp.Ne:
        return condition._replace(margin=abs(condition.margin), relation=sp.Gt)
    if condition.relation is sp.Eq:
        size = sp.Add(*map(abs, sp.Add.make_args(condition.margin)))
        return condition._replace(margin=size / 2**51 - abs(condition.margin), relation=sp.Ge)
    return condition


def _with_margins(stage: Stage) -> Stage:
    if not isinstance(stage, Recursion):
        return stage
    conditions, needs = (tuple(map(_as_margin, tests)) for tests in (stage.conditions, stage.needs))
    return replace(stage, conditions=conditions, needs=needs)


def as_computed(kernel: Kernel, has_switches: bool = True, is_inner: bool = False) -> Kernel:
    """With its late conditions, and with switches for its defaults. For an inner kernel, all are late."""
    late = [
        c for c in kernel.conditions if is_inner or c.is_shortcut or not is_explicit(c, kernel.parameters)
    ]
    kernel = with_positive_roots(exact_on_faces(kernel))
    outputs = {name: _where_met(value, late) for name, value in kernel.outputs.items()}
    computed = replace(kernel, stages=tuple(map(_with_margins, kernel.stages)), outputs=outputs)
    computed = with_switches(computed) if has_switches else computed
    # SymPy cannot sort a formula that holds nan, and both print alike.
    return rewritten(computed, lambda formula: formula.xreplace({sp.nan: sp.zoo}))
