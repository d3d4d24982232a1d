"""From a Derivation to the Kernel that computes it."""

import sympy as sp

from resolvent.derive.calculus.conditions import restricted
from resolvent.derive.calculus.covariances import spectrum_conditions, valued
from resolvent.derive.calculus.dead_branches import switched_off
from resolvent.derive.calculus.derivation import Derivation
from resolvent.derive.calculus.expectations.calculus import reduce_expectations
from resolvent.derive.calculus.stable_tails import StableTails
from resolvent.derive.kernel.regions import confined
from resolvent.derive.kernel.stages import Kernel, rewritten
from resolvent.derive.language.functions import unfold
from resolvent.derive.language.matrices import Functional, Size
from resolvent.derive.language.operators import Total
from resolvent.derive.language.shared import Shared


def lower(derivation: Derivation, keeps_traces: bool = False) -> Kernel:
    """With `keeps_traces` the covariances stay symbols: such a kernel serves proofs, and has no value."""
    model = derivation.model

    def bound(formula: sp.Expr) -> sp.Expr:
        return formula if keeps_traces else valued(formula, model)

    names = {
        unfold(reduce_expectations(value)): name
        for name, value in model.definitions.items()
        if not value.has(Total, Functional, Size, Shared)
    }
    conditions = (
        *spectrum_conditions(model),
        *(c._replace(margin=bound(c.margin)) for c in derivation.conditions),
    )
    parameters = restricted(model.parameters, conditions)
    kernel = Kernel(
        model.name,
        model.title,
        parameters,
        confined(derivation.stages, derivation.regions),
        derivation.outputs,
        names,
        model.origin,
        conditions,
    )
    unknowns = {unknown.symbol: unknown.domain for system in kernel.systems for unknown in system.unknowns}
    stable = StableTails({p.symbol: p.domain for p in model.parameters} | unknowns, unknowns)
    return rewritten(kernel, lambda formula: switched_off(stable(unfold(bound(formula)))))
