"""A system in positive unknowns as ratios of positive sides, with their slopes in log variables."""

from dataclasses import dataclass
from functools import lru_cache

import sympy as sp

from resolvent.derive.backends.numpy.stable import balanced, stable_form
from resolvent.derive.kernel.stages import System
from resolvent.derive.language import calls
from resolvent.derive.language.domains import POSITIVE
from resolvent.derive.language.points import digits_of

MAX_OPERATIONS = 400
_SMOOTH = (sp.exp, sp.log, sp.tanh, sp.atan, sp.erf, sp.erfc, sp.sinh, sp.cosh)


@dataclass(frozen=True)
class Linearised:
    """Row i of `jacobian` is weights[i] times the gradient of log ratios[i] in the logs of the unknowns."""

    unknowns: tuple[sp.Symbol, ...]
    # What does not depend on the unknowns, and so is computed once.
    constants: dict[sp.Symbol, sp.Expr]
    ratios: list[sp.Expr]
    weights: list[sp.Expr]
    jacobian: list[list[sp.Expr]]

    @property
    def cost(self) -> int:
        shared, rest = sp.cse(
            [*self.ratios, *self.weights, *(entry for row in self.jacobian for entry in row)]
        )
        return int(sp.count_ops([*(value for _, value in shared), *rest]))


def _hoisted(node: sp.Expr, unknowns: tuple[sp.Symbol, ...], found: dict[sp.Expr, sp.Symbol]) -> sp.Expr:
    if not node.has(*unknowns):
        if node.is_Rational:
            return node
        return found.setdefault(node, sp.Dummy(node.name if node.is_Symbol else f"c{len(found) + 1}"))
    if node.is_Add or node.is_Mul:
        fixed, moving = node.as_independent(*unknowns, as_Add=node.is_Add)
        return node.func(*(_hoisted(part, unknowns, found) for part in (fixed, *node.func.make_args(moving))))
    return node.func(*(_hoisted(part, unknowns, found) for part in node.args)) if node.args else node


def _slope(node: sp.Expr, x: sp.Symbol) -> sp.Expr:
    """x·∂/∂x, as each term times its elasticity, so that the terms themselves are used again."""
    if node.is_Add:
        return sp.Add(*(_slope(term, x) for term in node.args))
    elasticity = sp.S.Zero
    for factor in sp.Mul.make_args(node):
        base, power = factor.args if factor.is_Pow and not factor.exp.has(x) else (factor, 1)
        if base == x:
            elasticity += power
        elif base.is_Add:
            elasticity += power * _slope(base, x) / base
        elif base.has(x):
            return x * node.diff(x)
    return node * elasticity


def _linearised(system: System, sides: list[tuple[sp.Expr, sp.Expr]]) -> Linearised:
    unknowns, found = system.symbols, dict[sp.Expr, sp.Symbol]()
    ratios, weights, jacobian = [], [], []
    for gains, losses in sides:
        if not losses.has(*unknowns):
            top, scale = _hoisted(gains, unknowns, found), _hoisted(1 / losses, unknowns, found)
            ratio, weight, row = top * scale, top, [_slope(top, x) for x in unknowns]
        else:
            top, bottom = (_hoisted(side, unknowns, found) for side in (gains, losses))
            ratio, weight = top / bottom, top
            row = [_slope(top, x) - ratio * _slope(bottom, x) for x in unknowns]
        ratios.append(ratio)
        weights.append(weight)
        jacobian.append(row)
    return Linearised(
        unknowns, {name: stable_form(value) for value, name in found.items()}, ratios, weights, jacobian
    )


@lru_cache(maxsize=64)
def linearised(system: System) -> Linearised | None:
    """The cheaper of two forms. None unless the root is the positive one of a smooth, balanced system."""
    residuals = system.residuals
    moving = [f for f in residuals.atoms(sp.Function, sp.Max, sp.Min) if f.has(*system.symbols)]
    if system.has_start or system.regulated or any(u.domain != POSITIVE for u in system.unknowns):
        return None
    if residuals.has(*calls.COSTLY, sp.I) or not all(isinstance(f, _SMOOTH) for f in moving):
        return None
    if sp.count_ops(residuals) > MAX_OPERATIONS or digits_of(residuals) > 100:
        return None
    sides = []
    for residual in residuals:
        pair = balanced(residual, system.symbols) or balanced(sp.expand_mul(residual), system.symbols)
        if pair is None:
            return None
        # The denominators are cleared, and whatever holds an unknown goes to one side if it can.
        fixed, rest = (pair[0] / pair[1]).as_independent(*system.symbols, as_Add=False)
        powers = sp.Mul.make_args(rest)
        bottom = sp.Mul(*(1 / f for f in powers if f.is_Pow and f.exp.is_negative))
        top = rest * bottom
        sides.append((bottom, fixed) if top == 1 else (top, bottom / fixed))
    forms = (sides, [(sp.expand_mul(gains, deep=False), losses) for gains, losses in sides])
    return min((_linearised(system, form) for form in forms), key=lambda form: form.cost)
