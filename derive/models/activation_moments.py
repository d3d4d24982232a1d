"""Gaussian moments of an activation σ at scale v = sigma_x/√alpha: (4) and (5) of Seroussi and Zeitouni."""

import sympy as sp

from resolvent.derive.language.domains import POSITIVE
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.model import Model, Parameter
from resolvent.derive.language.operators import Total

alpha, sigma_x = map(POSITIVE.symbol, ("alpha", "sigma_x"))
x, z = sp.symbols("x z", real=True)


def model() -> Model:
    v = sigma_x / sp.sqrt(alpha)
    feature = sp.Function("activation")(v * z)
    mean, slope = Expectation(feature, z), Expectation(z * feature, z)
    return Model(
        name="activation-moments",
        title="Gaussian moments of an activation",
        parameters=(Parameter(alpha, POSITIVE, sp.S.One), Parameter(sigma_x, POSITIVE, sp.S.One)),
        functions={"activation": sp.Lambda(x, sp.tanh(x))},
        outputs={
            "xi": slope**2,
            "eta0": Expectation((feature - mean) ** 2, z),
            "eta1": Expectation(Total(feature, z) ** 2, z),
            # eta0 - xi without that subtraction: what the best affine fit leaves over.
            "nu": Expectation((feature - mean - slope * z) ** 2, z),
        },
    )
