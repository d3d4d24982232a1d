"""Paths to a root that need not be followed, because their end is known."""

from collections.abc import Mapping
from dataclasses import replace

import sympy as sp

from resolvent.derive.calculus.identities import Facts
from resolvent.derive.kernel.stages import Kernel, Stage, System, rewritten
from resolvent.derive.language.domains import POSITIVE
from resolvent.derive.language.model import Unknown


def ends_positive(stage: System, values: Mapping[sp.Symbol, sp.Expr], facts: Facts) -> bool:
    """Whether the path ends at the positive root of a quadratic whose roots have opposite signs.

    A Stieltjes transform u(z) keeps Im u > 0 above the axis, so it cannot end at a root with du/dz < 0.
    """
    path, u, z = stage.regulated, stage.symbols[0], sp.Dummy(real=True)
    if path is None or len(stage.unknowns) != 1 or path.resolvent != u or path.shift != 0:
        return False
    t = sp.Dummy(positive=True)
    if sp.cancel(path.far[0].xreplace(values).subs(path.regulator, 1 / t) / t).subs(t, 0) != sp.I:
        return False
    moved = path.residuals[0].xreplace(values).subs(path.regulator, -sp.I * z)
    curve = sp.cancel(moved).as_numer_denom()[0]
    for f in (curve, -curve):
        end, rate = f.subs(z, 0).as_poly(u), sp.expand(-f.diff(z).subs(z, 0))
        if end is None or end.degree() != 2 or not end.nth(1).is_real or not rate.is_polynomial(u):
            continue
        if facts.above_zero(end.LC()) and facts.above_zero(-end.nth(0)):
            # du/dz = rate/f′, and f′ < 0 at the negative root. The norm has the sign of rate(u₊)·rate(u₋).
            norm = sp.factor(sp.resultant(end.as_expr(), rate, u))
            return facts.above_zero(rate.subs(u, t)) and facts.above_zero(norm)
    return False


def with_positive_roots(kernel: Kernel) -> Kernel:
    """Where the trace of a resolvent is proved to be the positive root of a quadratic, say just that."""
    for index, stage in enumerate(kernel.stages):
        if isinstance(stage, System) and stage.regulated and ends_positive(stage, {}, Facts()):
            (old,) = stage.symbols
            new = sp.Dummy(old.name, positive=True)
            plain = replace(stage, unknowns=(Unknown(new, POSITIVE),), regulated=None)
            stages: tuple[Stage, ...] = (*kernel.stages[:index], plain, *kernel.stages[index + 1 :])
            kernel = rewritten(replace(kernel, stages=stages), lambda f, moved={old: new}: f.xreplace(moved))  # type: ignore[misc]
            return with_positive_roots(kernel)
    return kernel
