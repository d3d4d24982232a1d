"""Lower bounds on the risk of learning a two-layer network: Theorem 3.1 of Seroussi and Zeitouni.

The risk is that of predicting the noiseless output. beta1 = N/d, gamma0 = d/M, and alpha2 is the prior
precision of the second layer.
"""

import sympy as sp

from resolvent.derive.calculus.derivation import derive
from resolvent.derive.calculus.rotation import rotate, rotate_equation
from resolvent.derive.language.domains import NONNEGATIVE, POSITIVE
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.laws import MarchenkoPastur
from resolvent.derive.language.model import Equation, Model, Parameter, Unknown
from resolvent.derive.language.steps import Step, equal
from resolvent.derive.models import activation_moments, log_determinant
from resolvent.derive.models.log_determinant import beta1, gamma0, m1, m2, nu, s1, s2, t, xi

noise_var, alpha2, u, a1, a2 = map(POSITIVE.symbol, ("noise_var", "alpha2", "u", "a1", "a2"))


def first_layer_bound() -> sp.Expr:
    """B1 as the integral (7)."""
    s = sp.Symbol("s", real=True)
    integrand = (1 + xi * (1 - 1 / gamma0) * s / (noise_var * alpha2)) / (xi * s + alpha2 * noise_var)
    return Expectation(noise_var * xi * integrand, s, MarchenkoPastur(1 / gamma0))


def second_layer_bound(dg_ds1: sp.Expr, dg_ds2: sp.Expr) -> sp.Expr:
    """B2 from the derivatives of the log-determinant at t = iu and s = 0, as in (47)."""
    return -sp.I * noise_var / u * (xi * dg_ds2 + nu * dg_ds1)


def bayes_error() -> sp.Expr:
    """The error that Cui, Krzakala and Zdeborová propose: the nonlinear part acts as noise."""
    unlearned = nu / alpha2
    return unlearned + first_layer_bound().xreplace({noise_var: noise_var + unlearned})


def lemmas() -> tuple[Step, ...]:
    from resolvent.derive.models import two_layer_identities

    return two_layer_identities.steps(second_layer_bound, noise_var, u)


def model(source: Model | None = None) -> Model:
    """The bounds that follow from the log-determinant model, or from a variant of it given as `source`."""
    g = derive(source or log_determinant.model())
    no_sources = {s1: sp.S.Zero, s2: sp.S.Zero}
    real_parts = {t: u, m1: a1, m2: a2}
    equations = [
        rotate_equation(Equation(*sp.Tuple(*e).xreplace(no_sources)), real_parts) for e in g.equations
    ]
    b2 = rotate(second_layer_bound(g.outputs["dg_ds1"], g.outputs["dg_ds2"]).xreplace(no_sources), real_parts)
    height = sp.sqrt(noise_var * alpha2 * beta1)
    b1 = first_layer_bound()
    stated = second_layer_bound(sp.Symbol("dg_ds1"), sp.Symbol("dg_ds2"))
    preamble = (
        *g.steps[:-1],
        Step(
            "B2 is a sum of these derivatives at t = i·u and s = 0.", (equal("B2", stated), equal(u, height))
        ),
        Step(
            "Rotate to real positive unknowns: t = i·u, m1 = i·a1, m2 = i·a2.",
            (*(equal(*equation) for equation in equations), equal("B2", b2)),
        ),
        Step("B1 is an integral over the Marchenko-Pastur law.", (equal("B1", b1),)),
        Step(
            "Beyond the paper: the Bayes error that Cui, Krzakala and Zdeborová (2023) propose. The "
            "nonlinear part of the teacher is not learned, and adds to the noise.",
            (equal("bayes", bayes_error()),),
        ),
    )
    b2 = b2.xreplace({u: height})
    return Model(
        name="two-layer",
        title="Lower bounds on the risk of learning a two-layer network",
        parameters=(
            *(Parameter(moment, NONNEGATIVE) for moment in (xi, nu)),
            *(Parameter(symbol, POSITIVE) for symbol in (beta1, gamma0, noise_var)),
            Parameter(alpha2, POSITIVE, sp.S.One),
        ),
        unknowns=(Unknown(a1, POSITIVE), Unknown(a2, POSITIVE)),
        equations=tuple(Equation(lhs, rhs.xreplace({u: height})) for lhs, rhs in equations),
        definitions={"u": height},
        outputs={"B1": b1, "B2": b2, "bound": sp.Max(b1, b2, evaluate=False), "bayes": bayes_error()},
        upstream=activation_moments.model(),
        preamble=preamble,
        lemmas=lemmas,
    )
