"""The excess risk of gradient descent on least squares, for isotropic inputs as n and d = gamma·n grow."""

import sympy as sp

from resolvent.derive.calculus.expectations.calculus import reduce_expectations
from resolvent.derive.language.domains import NONNEGATIVE, POSITIVE, Domain
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.laws import MarchenkoPastur, Semicircle
from resolvent.derive.language.model import Model, Parameter
from resolvent.derive.language.steps import Step, equal
from resolvent.derive.models import gradient_descent as gd

gamma = POSITIVE.symbol("gamma")
distance2 = NONNEGATIVE.symbol("distance2")
# Not an integer to SymPy, which takes those to be finite.
steps = sp.Symbol("steps", extended_nonnegative=True)
s = sp.Symbol("s", real=True)


def _converged_bulk(f: sp.Expr) -> sp.Expr:
    """The mean of f over s > 0, for gamma ≠ 1. Weighted by s, the law is a semicircle about 1 + gamma."""
    x, y = sp.Dummy(real=True), sp.Dummy(positive=True)

    def side(ratio: sp.Expr) -> sp.Expr:
        eigenvalue = 1 + ratio + sp.sqrt(ratio) * x
        mean = Expectation((f / s).xreplace({s: eigenvalue, gamma: ratio}), x, Semicircle())
        value = reduce_expectations(mean).replace(
            lambda node: node.is_Relational, lambda node: node.func(sp.factor(node.lhs - node.rhs), 0)
        )
        value = value.replace(lambda node: node.is_Add or node.is_Pow, sp.factor)
        return sp.factor(value.xreplace({y: sp.solve(ratio - g, y)[0]})).xreplace({g: gamma})

    g = sp.Dummy()
    return sp.Piecewise((side(1 / (1 + y)), gamma < 1), (side(1 + y), True))


def model() -> Model:
    law, is_finite = MarchenkoPastur(gamma), sp.Ne(steps, sp.oo)
    # Each of the d = gamma·n modes starts with a share 1/d of distance2.
    bias, variance = (f.xreplace({gd.s: s}) for f in gd.mode_risk())
    bias, variance = (f / 2 for f in (bias * distance2 / gd.start**2, variance * gamma * gd.n))
    power = (1 - gd.step * s) ** gd.T
    finite = {gd.T: sp.Piecewise((steps, is_finite), (0, True))}
    at_finite = {
        "bias": Expectation(bias.xreplace(finite), s, law),
        "variance": Expectation(sp.Piecewise((variance.xreplace(finite), s > 0), (0, True)), s, law),
    }
    converged = {
        "bias": bias.xreplace({s: sp.S.Zero}) * sp.Max(gamma - 1, 0) / gamma,
        "variance": _converged_bulk(variance.subs(power, 0)),
    }
    # At gamma = 1 the density goes like 1/√s, and the mean of 1/s diverges.
    diverges = sp.Eq(gamma, 1) & sp.Eq(steps, sp.oo) & (gd.noise_var > 0)
    cases = (sp.oo, diverges), (0, sp.Eq(steps, 0) | sp.Eq(gd.noise_var, 0))
    outputs = {
        "bias": sp.Piecewise((at_finite["bias"], is_finite), (converged["bias"], True)),
        "variance": sp.Piecewise(*cases, (at_finite["variance"], is_finite), *converged["variance"].args),
    }
    outputs["risk"] = sp.Piecewise((sp.oo, diverges), (outputs["bias"] + outputs["variance"], True))
    preamble = (
        Step(
            "With isotropic inputs the eigenvalues follow the Marchenko-Pastur law, and the eigenvectors "
            "share distance2 equally. Sum over the d = gamma·n of them.",
            (equal("bias", Expectation(bias, s, law)), equal("variance", Expectation(variance, s, law))),
        ),
        Step(
            "As T → ∞ the power vanishes for s > 0, provided that step·(1 + √gamma)² < 2.",
            tuple(equal(name, value) for name, value in converged.items()),
        ),
    )
    return Model(
        name="least-squares",
        title="Excess risk of gradient descent on least squares",
        parameters=(
            Parameter(gamma, POSITIVE),
            Parameter(gd.step, Domain(low=sp.S.Zero, high=2 / (1 + sp.sqrt(gamma)) ** 2)),
            Parameter(steps, Domain("integer", sp.S.Zero, sp.oo, low_closed=True, high_closed=True)),
            Parameter(distance2, NONNEGATIVE),
            Parameter(gd.noise_var, NONNEGATIVE),
        ),
        outputs=outputs,
        preamble=preamble,
        lemmas=gd.steps,
    )
