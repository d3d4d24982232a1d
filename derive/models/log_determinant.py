"""g = lim (1/d) log det(A(s) - t), for the block matrix of Seroussi and Zeitouni, Section 5.1.

A(s) = [[s1·I + s2·α·WWᵀ/d, σ(WX/√d)/√d], [its transpose, 0]], with W of size N × d and X of size d × M.
beta1 = N/d and gamma0 = d/M; xi and nu are the linear and the nonlinear part of the variance of σ.
"""

import sympy as sp

from resolvent.derive.language.domains import NONNEGATIVE, POSITIVE, REAL, UPPER
from resolvent.derive.language.model import Model, Parameter, Unknown
from resolvent.derive.language.operators import Total
from resolvent.derive.language.steps import Step

t, m1, m2 = map(UPPER.symbol, ("t", "m1", "m2"))
s1, s2 = map(REAL.symbol, ("s1", "s2"))
xi, nu = map(NONNEGATIVE.symbol, ("xi", "nu"))
beta1, gamma0 = map(POSITIVE.symbol, ("beta1", "gamma0"))


def potential(z1: sp.Expr, z2: sp.Expr) -> sp.Expr:
    """Ξ(t, z1, z2, s). The paper prints ξ in place of t in the term -t(z1 + z2)."""
    return (
        sp.log(1 + s2 * z1 - xi * z1 * z2)
        - nu * z1 * z2
        + s1 * z1
        - beta1 * sp.log(z1 / beta1)
        - sp.log(gamma0 * z2) / gamma0
        - t * (z1 + z2)
        - beta1
        - 1 / gamma0
    )


def lemmas() -> tuple[Step, ...]:
    from resolvent.derive.models import log_determinant_matrix

    return log_determinant_matrix.steps(model().parameters, potential)


def model() -> Model:
    g = potential(m1, m2)
    return Model(
        name="log-determinant",
        title="Limiting log-determinant of the random-features block matrix",
        parameters=(
            Parameter(t, UPPER),
            *(Parameter(source, REAL) for source in (s1, s2)),
            *(Parameter(moment, NONNEGATIVE) for moment in (xi, nu)),
            *(Parameter(ratio, POSITIVE) for ratio in (beta1, gamma0)),
        ),
        unknowns=(Unknown(m1, UPPER), Unknown(m2, UPPER)),
        potential=g,
        outputs={"g": g, "m1": m1, "m2": m2, "dg_ds1": Total(g, s1), "dg_ds2": Total(g, s2)},
        lemmas=lemmas,
    )
