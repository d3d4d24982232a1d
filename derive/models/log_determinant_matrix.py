"""Ξ derived from the block matrix A(s) of Seroussi and Zeitouni, Section 5.1."""

from collections.abc import Callable

import sympy as sp

from resolvent.derive.calculus.derivation import derive
from resolvent.derive.kernel.stages import Assignment, System
from resolvent.derive.language.domains import POSITIVE
from resolvent.derive.language.errors import ResolventError
from resolvent.derive.language.matrices import Entrywise, Identity, Size, logdet, stack
from resolvent.derive.language.matrix_kinds import Gaussian
from resolvent.derive.language.model import Model, Parameter
from resolvent.derive.language.steps import Step, equal


def _model(parameters: tuple[Parameter, ...]) -> Model:
    """Gaussian equivalence sees only the moments xi and nu, so two Hermite terms stand for any activation."""
    t, s1, s2, xi, nu, beta1, gamma0 = (p.symbol for p in parameters)
    n, d, samples = map(Size, ("N", "d", "M"))
    alpha, x = POSITIVE.symbol("alpha"), sp.Symbol("x", real=True)
    w, inputs = Gaussian("W", n, d, 1 / alpha), Gaussian("X", d, samples, 1)
    activation = sp.Lambda(x, sp.sqrt(xi * alpha) * x + sp.sqrt(nu / 2) * (alpha * x**2 - 1))
    features = Entrywise(activation, w @ inputs / sp.sqrt(d)) / sp.sqrt(d)
    block = stack([[s1 * Identity(n) + s2 * alpha / d * (w @ w.T), features], [features.T, None]])
    return Model(
        name="log-determinant",
        parameters=(*parameters, Parameter(alpha, POSITIVE)),
        outputs={"g": logdet(block - t * Identity(n + samples)) / d},
        sizes={d: sp.S.One, n: beta1, samples: 1 / gamma0},
    )


def steps(
    parameters: tuple[Parameter, ...], claimed: Callable[[sp.Expr, sp.Expr], sp.Expr]
) -> tuple[Step, ...]:
    """Raises unless the potential of the matrix is proved equal to Ξ, which is `claimed`."""
    *_, beta1, gamma0 = (p.symbol for p in parameters)
    derivation = derive(_model(parameters))
    system, potential = derivation.stages
    assert isinstance(system, System)
    assert isinstance(potential, Assignment)
    # The engine divides each block's trace by its own size, and the paper by d.
    z1, z2 = sp.symbols("z1 z2")
    scaled = dict(zip(system.symbols, (z1 / beta1, z2 * gamma0), strict=True))
    stated = claimed(z1, z2)
    # Arguments are expanded and no logarithm is split, so the branches are equal too.
    if sp.expand(potential.value.xreplace(scaled) - stated, log=False) != 0:
        raise ResolventError("The potential of the matrix A(s) could not be proved equal to Ξ.")
    start = "Derive Ξ from A(s). An activation acts through xi and nu alone, so a quadratic stands for any."
    end = (
        "With traces over d as unknowns, this potential is Ξ: their difference expands to 0, with no "
        "logarithm split. Below, m1 and m2 stand for z1 and z2."
    )
    return (
        Step(start, (equal("g", derivation.model.outputs["g"]),)),
        *derivation.steps[:-1],
        Step(end, (*(equal(*pair) for pair in scaled.items()), equal("Xi", stated))),
    )
