"""An activation as NumPy functions, for simulations."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import sympy as sp
from numpy.typing import NDArray
from scipy import special

from resolvent.derive.errors import InputError
from resolvent.derive.expectations.expectation import Expectation
from resolvent.derive.functions import unfold
from resolvent.derive.operators import carried_out
from resolvent.derive.printing import text
from resolvent.reading.expressions import Scope, read_function

Array = NDArray[np.float64]
# Forms that do not overflow.
_STABLE = {
    "sigmoid": special.expit,
    "softplus": partial(np.logaddexp, 0),
    "normal_cdf": special.ndtr,
    "erfcx": special.erfcx,
    "step": np.heaviside,
    "sech": lambda x: 2 * np.exp(-np.logaddexp(x, -x)),
}


def vectorised(function: sp.Lambda) -> Callable[[Array], Array]:
    # The only symbol is a Dummy, so none of the user's text reaches lambdify.
    x = sp.Dummy(real=True)
    body = carried_out(unfold(function(x)), sp.diff).replace(sp.DiracDelta, lambda *_: sp.S.Zero)
    body = body.replace(sp.Heaviside, lambda q, at_zero=sp.S.Half: sp.Function("step")(q, at_zero))
    compiled = sp.lambdify(x, body, [_STABLE, "scipy", "numpy"], cse=True)
    return lambda q: np.broadcast_to(np.asarray(compiled(q), dtype=float), q.shape)


def jumps(function: sp.Lambda) -> bool:
    slope = unfold(function.expr).diff(*function.variables)
    return any(
        slope.coeff(delta).subs(*function.variables, root) != 0
        for delta in slope.atoms(sp.DiracDelta)
        for root in sp.solve(delta.args[0], *function.variables)
    )


@dataclass(frozen=True, repr=False)
class Activation:
    """A continuous function and its slope. It prints as it was given, which `evaluate` can read."""

    name: str
    value: Callable[[Array], Array] = field(compare=False)
    slope: Callable[[Array], Array] = field(compare=False)

    def __repr__(self) -> str:
        return self.name


def read_activation(source: object) -> Activation:
    function = read_function(source, Scope())
    name = source.strip() if isinstance(source, str) else text(function.expr)
    if function.has(Expectation):
        raise InputError("a simulated activation cannot hold an expectation.")
    (x,) = function.variables
    body = carried_out(unfold(function.expr), sp.diff)
    if jumps(sp.Lambda(x, body)):
        raise InputError(f"{name} jumps, so a network with it has no gradient. Give a continuous function.")
    value = vectorised(function)
    with np.errstate(all="ignore"):
        if body.has(sp.I) or not np.isfinite(value(np.linspace(-8, 8, 65))).all():
            raise InputError(f"{name} is not a finite real number for every real x.")
    return Activation(name, value, vectorised(sp.Lambda(x, body.diff(x))))
