"""An activation as NumPy functions, for simulations."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any

import numpy as np
import sympy as sp
from numpy.typing import NDArray

from resolvent.derive.language import records
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.functions import unfold
from resolvent.derive.language.jumps import with_steps
from resolvent.derive.language.operators import carried_out
from resolvent.derive.language.printing import text
from resolvent.derive.language.written import tree_of_formula
from resolvent.evaluation.continuity import continued, holes, roughest
from resolvent.evaluation.scaled_floats import without_overflow
from resolvent.numerics.statements.arrays import Arrays, Formula
from resolvent.numerics.statements.conversion import Converter
from resolvent.numerics.statements.nodes import Node
from resolvent.reading.expressions import read_function
from resolvent.reading.scope import Scope

Array = NDArray[np.float64]
# A function that changes like a lower power of the distance than this counts as jumping.
_LEAST_POWER = 0.02
# Within this distance of a division by zero, float64 would lose the digits of a slope.
_BESIDE_A_HOLE = 1e-3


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


class _OnReals(Arrays):
    """The checkers' formulas, with NumPy's NaN and warning wherever a step is not real."""

    def operation(self, node: Node) -> Callable[..., Any]:
        step = super().operation(node)
        return lambda *u: z.real + np.sqrt(-abs(z.imag)) if np.iscomplexobj(z := step(*u)) else z


@lru_cache(maxsize=64)
def _tree(function: sp.Lambda) -> Node:
    return Converter((), {})(tree_of_formula(function.expr, {function.variables[0]: "x"}))


@lru_cache(maxsize=64)
def _compiled(function: sp.Lambda) -> list[Formula]:
    """The function of x, and then each of its intermediate values."""
    return [_OnReals().formula(node) for node in _tree(function).walk()]


def _in_floats(function: sp.Lambda, q: Array) -> tuple[Array, NDArray[np.bool_] | bool]:
    """The values, and which are in doubt. An error in a case that is not taken is harmless."""
    compiled, *intermediates = _compiled(function)
    errors: list[str] = []
    with np.errstate(all="call", under="ignore", call=lambda kind, _: errors.append(kind)):
        values = np.broadcast_to(np.asarray(compiled({"x": q}), dtype=float), q.shape)
        doubtful = ~np.isfinite(values) if errors else False
        if "overflow" not in errors:
            return values, doubtful
        for part in intermediates:
            doubtful = doubtful | np.isinf(part({"x": q}))
    # Every point is redone, since beside an overflow the inverse of a large step can underflow.
    better = without_overflow(_tree(function), q)
    return np.where(np.isnan(better), values, better), np.isinf(better) | np.isnan(better) & doubtful


def _vectorised(function: sp.Lambda, cancels_at: set[float], q: Array) -> Array:
    """The values in floats, recomputed where they overflow on the way, cancel or have no value."""
    values, doubtful = _in_floats(function, q)
    for point in cancels_at:
        doubtful = doubtful | (np.abs(q - point) < _BESIDE_A_HOLE)
    if not np.any(doubtful):
        return values
    values, doubtful = values.copy(), doubtful & np.isfinite(q)
    values[doubtful] = continued(function.expr, function.variables[0], q[doubtful].tolist())
    # What is still not finite is an error, of which the caller hears as NumPy would tell it.
    _compiled(function)[0]({"x": q[doubtful & ~np.isfinite(values)]})
    return values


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
    cancels_at = holes(body, x)
    gated = (_switched_off(_without_deltas(f)) for f in (body, body.diff(x)))
    value, slope = (partial(_vectorised, sp.Lambda(x, f), cancels_at) for f in gated)
    probes = np.array(sorted(np.linspace(-8, 8, 65), key=abs))
    with np.errstate(all="ignore"):
        for at, found in zip(probes, value(probes), strict=True):
            if not np.isfinite(found):
                cause = "is too large for float64" if np.isinf(found) else "has no value that can be computed"
                raise InputError(f"{name} {cause} at x = {at:g}.")
    cases = _by_cases(body, x)
    formula = None if cases == body and isinstance(source, str) else sp.Lambda(x, cases)
    return Activation(name, value, slope, formula, rough.at if rough and rough.power <= 0.5 else None)
