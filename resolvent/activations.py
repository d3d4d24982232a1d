"""An activation as NumPy functions, for simulations."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any

import numpy as np
import sympy as sp
from numpy.typing import NDArray
from scipy import special

from resolvent.continuity import roughest
from resolvent.derive import records
from resolvent.derive.errors import InputError
from resolvent.derive.expectations.expectation import Expectation
from resolvent.derive.expectations.jumps import with_steps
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
# A function that changes like a lower power of the distance than this counts as jumping.
_LEAST_POWER = 0.02


def _without_deltas(body: sp.Expr) -> sp.Expr:
    return body.replace(sp.DiracDelta, lambda *_: sp.S.Zero)


def _switched_off(body: sp.Expr) -> sp.Expr:
    """A product with a step is 0 where the step is, even if another factor has no value there."""

    def gated(product: sp.Mul) -> sp.Expr:
        steps = [factor.args[0] for factor in product.args if isinstance(factor, sp.Heaviside)]
        is_partial = product.has(*records.PARTLY_REAL) or any(
            not (power.exp.is_integer and power.exp.is_positive) for power in product.atoms(sp.Pow)
        )
        return sp.Piecewise(*((0, g < 0) for g in steps), (product, True)) if is_partial else product

    return body.replace(lambda node: node.is_Mul, gated)


@lru_cache(maxsize=64)
def _compiled(function: sp.Lambda) -> tuple[Callable[[Array], Array], dict[str, Any]]:
    """The function, and the floating-point errors to ignore: NumPy computes the cases not taken too."""
    # The only symbol is a Dummy, so none of the user's text reaches lambdify.
    x = sp.Dummy(real=True)
    body = _switched_off(_without_deltas(function(x)))
    errors = {"invalid": "ignore", "divide": "ignore"} if body.has(sp.Piecewise) else {}
    body = body.replace(sp.Heaviside, lambda q, at_zero=sp.S.Half: sp.Function("step")(q, at_zero))
    return sp.lambdify(x, body, [_STABLE, "scipy", "numpy"], cse=True), errors


def _vectorised(function: sp.Lambda, q: Array) -> Array:
    compiled, errors = _compiled(function)
    with np.errstate(**errors):
        return np.broadcast_to(np.asarray(compiled(q), dtype=float), q.shape)


@dataclass(frozen=True, repr=False)
class Activation:
    """A continuous function and its slope. It prints as it was given."""

    name: str
    value: Callable[[Array], Array] = field(compare=False)
    slope: Callable[[Array], Array] = field(compare=False)
    # What a model takes for it, if not the name.
    formula: sp.Lambda | None = field(default=None, compare=False)
    # A point near which the square of the slope has no integral.
    cusp: float | None = field(default=None, compare=False)

    def __repr__(self) -> str:
        return self.name


def _by_cases(body: sp.Expr, x: sp.Symbol) -> sp.Expr:
    """Steps at places that may have no closed form, as cases: their slopes hold no deltas."""
    return body.replace(
        lambda node: isinstance(node, records.STEPS) and node.args[0].diff(x).has(x),
        lambda node: sp.Piecewise(
            (1, node.args[0] > 0), (node.func(-1), node.args[0] < 0), (node.func(0), True)
        ),
    )


def read_activation(source: object) -> Activation:
    function = read_function(source, Scope())
    name = source.strip() if isinstance(source, str) else text(function.expr)
    if function.has(Expectation):
        raise InputError("a simulated activation cannot hold an expectation.")
    (x,) = function.variables
    body = carried_out(unfold(function.expr), sp.diff)
    not_real = InputError(f"{name} is not a finite real number for every real x.")
    if body.has(sp.I):
        raise not_real
    # A delta is as singular as a pole, and the same factors cancel it.
    rough = roughest(_switched_off(body.replace(sp.DiracDelta, lambda g, k=0: g ** (-k - 1))), x)
    if rough and not rough.power >= 0:
        raise InputError(f"{not_real} It fails near x = {rough.at:g}.")
    if rough and rough.power < _LEAST_POWER:
        raise InputError(
            f"{name} jumps at x = {rough.at:g}, so a network with it has no gradient. Give a continuous "
            "function."
        )
    body = with_steps(_without_deltas(body))
    value, slope = (partial(_vectorised, sp.Lambda(x, f)) for f in (body, body.diff(x)))
    with np.errstate(all="ignore"):
        if not np.isfinite(value(np.linspace(-8, 8, 65))).all():
            raise not_real
    cases = _by_cases(body, x)
    formula = None if cases == body and isinstance(source, str) else sp.Lambda(x, cases)
    return Activation(name, value, slope, formula, rough.at if rough and rough.power <= 0.5 else None)
