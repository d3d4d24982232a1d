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


def _staying(stage: Stage) -> Stage:
    """A recursion whose states are undefined once a condition fails."""
    if not isinstance(stage, Recursion):
        return stage

    def inside(values: tuple[sp.Expr, ...], needs: Iterable[Condition]) -> tuple[sp.Expr, ...]:
        at = dict(zip(stage.states, values, strict=True))
        tests = [*needs, *(c._replace(margin=c.margin.xreplace(at)) for c in stage.conditions)]
        return tuple(_where_met(value, (c for c in tests if not c.decided())) for value in values)

    first, following = inside(stage.initial, ()), inside(stage.next, stage.needs)
    return replace(stage, initial=first, next=following, conditions=(), needs=())


def as_computed(kernel: Kernel, has_switches: bool = True, is_inner: bool = False) -> Kernel:
    """With its late conditions, and with switches for its defaults. For an inner kernel, all are late."""
    late = [c for c in kernel.conditions if is_inner or not is_explicit(c, kernel.parameters)]
    kernel = with_positive_roots(exact_on_faces(kernel))
    outputs = {name: _where_met(value, late) for name, value in kernel.outputs.items()}
    computed = replace(kernel, stages=tuple(map(_staying, kernel.stages)), outputs=outputs)
    computed = with_switches(computed) if has_switches else computed
    # SymPy cannot sort a formula that holds nan, and both print alike.
    return rewritten(computed, lambda formula: formula.xreplace({sp.nan: sp.zoo}))
