"""The series of a named function, and of a mean, from the series of what they are applied to."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

import sympy as sp

from resolvent.derive.calculus.asymptotics.ledger import NoExpansionError
from resolvent.derive.calculus.asymptotics.series import Series, constant
from resolvent.derive.calculus.expectations.calculus import reduce_expectations
from resolvent.derive.language import records
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.functions import Defined, erfcx, softplus, unfold
from resolvent.derive.language.laws import StandardNormal

if TYPE_CHECKING:
    from resolvent.derive.calculus.asymptotics.expansion import Expansion

_Y = sp.Dummy(real=True)


@lru_cache(maxsize=256)
def _derivative(f: sp.Expr, y: sp.Symbol, k: int) -> sp.Expr:
    """The k-th, over k!."""
    return sp.expand_mul(_derivative(f, y, k - 1).diff(y) / k) if k else f


def _spelled_out(node: sp.Function) -> sp.Expr:
    if isinstance(node, Defined):
        return node.definition()
    if (record := records.BY_CLASS.get(node.func)) is None or record.elementary is None:
        raise NoExpansionError
    return record.elementary(*node.args)


def _tail(k: int) -> sp.Expr:
    """The coefficient of u⁻ᵏ in erfcx(u), for large u."""
    return sp.factorial2(k - 2) / (-2) ** (k // 2) / sp.sqrt(sp.pi) if k % 2 else sp.S.Zero


def _far_out(node: sp.Function, side: int) -> sp.Expr:
    """For an argument that tends to side·∞: the function with its exponentials in view."""
    (u,) = node.args
    if node.func is sp.atan:
        return side * sp.pi / 2 - sp.atan(1 / u)
    if node.func is softplus and side > 0:
        return u + softplus(-u)
    if node.func in (sp.erf, sp.erfc):
        erf = side - side * sp.exp(-(u**2)) * erfcx(side * u)
        return erf if node.func is sp.erf else 1 - erf
    return _spelled_out(node)


def expanded_function(expansion: "Expansion", node: sp.Function) -> Series:
    f, inner = node.func, expansion(node.args[0])
    if f in records.STEPS:
        return constant(f(expansion.side(inner), *node.args[1:]))
    record = records.BY_CLASS.get(f)
    if record is None or not record.is_holomorphic or (record.has_poles and not record.branch_points):
        return expansion(_spelled_out(node))
    start, rest = expansion.split(inner)
    if record.is_periodic:
        if start.is_infinite:
            return Series({}, sp.S.Zero)
    elif (end := expansion.limit(start)) in (sp.oo, -sp.oo):
        level = record.levels[end is sp.oo]
        if start.is_infinite and level is not None and (small := expansion.negligible()):
            return constant(sp.S(level)) + small
        if f is not erfcx or end is -sp.oo:
            return expansion(_far_out(node, 1 if end is sp.oo else -1))
        if start.is_infinite:
            return expansion(1 / node.args[0]).into(_tail, expansion.depth)
    elif any(expansion.side(constant(bound.gts - bound.lts)) <= 0 for bound in record.real_on.bounds(end)):
        return expansion(_spelled_out(node))
    # SymPy does not know that expm1(0) is 0.
    taylor = unfold(f(_Y), primitives=True) if start == 0 else f(_Y)
    return rest.into(lambda k: _derivative(taylor, _Y, k).xreplace({_Y: start}), expansion.depth)


def _inputs(expansion: "Expansion", node: sp.Basic, variables: Sequence[sp.Symbol]) -> Iterator[sp.Expr]:
    """The moving parts of an integrand, if each derivative in them is bounded by a polynomial."""
    if not node.has(*variables):
        yield from [node] * expansion.moves(node)
        return
    record = records.BY_CLASS.get(type(node))
    is_tame = (
        record and record.growth in ("bounded", "linear") and (record.is_smooth or not expansion.moves(node))
    )
    is_power = node.is_Pow and node.exp.is_Integer and node.exp > 0
    if not (node.is_Symbol or node.is_Add or node.is_Mul or is_power or is_tame):
        raise NoExpansionError
    for part in node.args:
        yield from _inputs(expansion, part, variables)


def expanded_mean(expansion: "Expansion", node: Expectation) -> Series:
    """By Taylor's theorem under the mean, which dominated convergence allows for such an integrand."""
    if not isinstance(node.law, StandardNormal):
        raise NoExpansionError
    names = {part: sp.Dummy(real=True) for part in _inputs(expansion, node.integrand, node.variables)}
    parts = {y: expansion.split(expansion(part)) for part, y in names.items()}
    if any(expansion.limit(start) in (sp.oo, -sp.oo) for start, _ in parts.values()):
        raise NoExpansionError

    def taylor(f: sp.Expr, left: Sequence[sp.Symbol]) -> Series:
        if not left:
            return constant(unfold(reduce_expectations(Expectation(f, node.variables, node.law))))
        y, (start, rest) = left[0], parts[left[0]]
        return rest.into(
            lambda k: taylor(_derivative(f, y, k).xreplace({y: start}), left[1:]), expansion.depth
        )

    return taylor(node.integrand.xreplace(names), list(parts))
