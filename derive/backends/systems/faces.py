"""A system on the faces of its domains, where an unknown is held at an end or at 0."""

from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from math import factorial
from typing import NamedTuple

import sympy as sp

from resolvent.derive.backends.systems.searching import is_costly
from resolvent.derive.calculus.expectations.calculus import reduce_expectations
from resolvent.derive.calculus.implicit import jacobian, partial
from resolvent.derive.calculus.stationary import additive_terms
from resolvent.derive.kernel.stages import Assignment, Kernel, System
from resolvent.derive.language import calls, records
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.functions import unfold
from resolvent.derive.language.model import Equation

# The highest power of 1/√(x - end) that a limit is taken through.
MAX_POLE = 3
MAX_OPERATIONS = 60


class Face(NamedTuple):
    """The residuals where an unknown is at this place, which is an end unless `inward` is 0."""

    position: int
    place: sp.Expr
    inward: int
    residuals: tuple[sp.Expr, ...]
    # Whether the formulas of the system are undefined there.
    is_singular: bool


def _substituted(formula: sp.Expr, x: sp.Symbol, value: sp.Expr) -> sp.Expr:
    """nan where the formula, as it stands, has no value."""
    with suppress(InputError, TypeError):  # A law that degenerates, or an order between undefined values.
        found = formula.xreplace({x: value})
        if not found.has(sp.nan, sp.zoo):
            return found
    return sp.nan


def _or_zero(formula: sp.Expr) -> sp.Expr:
    """0 if that is what the formula comes to, once the stable forms of its functions are undone."""
    plain = unfold(formula, primitives=True)
    if plain == formula or formula.has(*calls.COSTLY) or sp.count_ops(formula) > MAX_OPERATIONS:
        return formula
    merged = sp.logcombine(sp.expand_mul(plain), force=True)
    return sp.S.Zero if merged.replace(sp.log, lambda x: sp.log(sp.cancel(x))) == 0 else formula


def on_end(formula: sp.Expr, x: sp.Symbol, end: sp.Expr, inward: int) -> sp.Expr:
    """The value at an end, or the limit where only powers of 1/√(x - end) stand in its way. Else nan."""
    if (direct := _substituted(formula, x, end)) is not sp.nan or not inward:
        return _or_zero(reduce_expectations(direct))
    t, u = sp.Dummy(positive=True), sp.Dummy(real=True)
    moved = formula.xreplace({x: end + inward * t**2})
    poles = {p: u**-p.exp for p in moved.atoms(sp.Pow) if p.base == t and p.exp.is_Integer and p.exp < 0}
    # It is a polynomial in u = 1/t, whose coefficients have Taylor series in t.
    orders, derivative = [sp.S.Zero] * (MAX_POLE + 1), moved.xreplace(poles)
    with suppress(InputError):
        for k in range(MAX_POLE + 1):
            term = _substituted(derivative, u, sp.S.Zero) / factorial(k)
            for j in range(k + 1):
                orders[k - j] += _substituted(term, t, sp.S.Zero) / factorial(j)
                if orders[k - j] is sp.nan:
                    return sp.nan
                term = partial(term, t) if j < k else term
            if (derivative := partial(derivative, u)) == 0:
                limit, *higher = (_or_zero(sp.expand_mul(reduce_expectations(order))) for order in orders)
                return limit if all(order == 0 for order in higher) else sp.nan
    return sp.nan


@lru_cache(maxsize=64)
def faces(system: System) -> tuple[Face, ...]:
    """The faces on which a mean would give 0/0, or rounding for an exact 0. The former come first."""
    if not (is_costly(system) or system.potential is not None) or system.is_complex:
        return ()
    singular, vanishing = [], []
    for position, unknown in enumerate(system.unknowns):
        x, domain = unknown.symbol, unknown.domain
        places = [(end, inward) for end, inward, closed in domain.ends if closed and not end.is_infinite]
        places += [(sp.S.Zero, 0)] * bool(
            domain.low.is_extended_negative and domain.high.is_extended_positive
        )
        for place, inward in places if is_costly(system) else [pair for pair in places if pair[1]]:
            residuals = tuple(on_end(residual, x, place, inward) for residual in system.residuals)
            if sp.nan in residuals:
                continue
            entries = (*system.residuals, *(entry for row in system.jacobian for entry in row))
            if inward and any(_substituted(entry, x, place) is sp.nan for entry in entries):
                singular.append(Face(position, place, inward, residuals, True))
            elif 0 in residuals and system.residuals.has(Expectation):
                vanishing.append(Face(position, place, inward, residuals, False))
    return (*singular, *vanishing)


def exact_on_faces(kernel: Kernel) -> Kernel:
    """The kernel, with the values on the faces written out in those later formulas that hold a mean."""
    found = [(system.symbols[face.position], face) for system in kernel.systems for face in faces(system)]

    def with_faces(formula: sp.Expr) -> sp.Expr:
        cases = [
            (on_end(formula, x, face.place, face.inward), sp.Eq(x, face.place))
            for x, face in found
            if any(mean.has(x) for mean in formula.atoms(Expectation))
        ]
        cases = [case for case in cases if case[0] is not sp.nan]
        return sp.Piecewise(*cases, (formula, True)) if cases else formula

    stages = (
        replace(s, value=with_faces(s.value)) if isinstance(s, Assignment) else s for s in kernel.stages
    )
    outputs = {name: with_faces(value) for name, value in kernel.outputs.items()}
    return replace(kernel, stages=tuple(stages), outputs=outputs)


def jacobian_on(face: Face, system: System) -> list[list[sp.Expr]]:
    """With a unit column for the held unknown, in the row of an equation that vanishes if one does."""
    rows = [*map(list, jacobian(face.residuals, system.symbols))]
    own = face.position
    if face.residuals[own] != 0 and 0 in face.residuals:
        own = face.residuals.index(0)
    rows[own][face.position] = sp.S.One
    return rows


def _multiple(system: System, i: int) -> sp.Expr | None:
    """The constant that turns residual i back into the potential's slope in unknown i, if that is plain."""
    assert system.potential is not None
    (lhs, rhs), unknowns = system.equations[i], system.symbols
    if rhs == 0:
        return sp.S.One
    plain = (term for term in additive_terms(system.potential, unknowns) if not term.has(*calls.COSTLY))
    terms = additive_terms(partial(sp.Add(*plain), unknowns[i]), unknowns)
    factor = sp.Add(*(term / lhs for term in terms if not (term / lhs).has(*unknowns)))
    return factor if factor.is_nonzero and all((term * lhs).has(*unknowns) for term in terms) else None


@lru_cache(maxsize=64)
def descent(system: System) -> System:
    """For `select`: the potential that is to be least, with its gradient for equations."""
    assert system.potential is not None
    sign, gradient, hessian = -1 if system.select == "maximum" else 1, [], []
    for i, x in enumerate(system.symbols):
        # Differentiating a mean twice more takes long.
        if is_costly(system) and (factor := _multiple(system, i)) is not None:
            slope, row = factor * system.residuals[i], tuple(factor * entry for entry in system.jacobian[i])
        else:
            ((slope,),) = jacobian([system.potential], [x])
            (row,) = jacobian([slope], system.symbols)
        gradient.append(Equation(sign * slope, sp.S.Zero))
        hessian.append(tuple(sign * _between_kinks(entry) for entry in row))
    least = sign * system.potential
    return replace(
        system, equations=tuple(gradient), jacobian=tuple(hessian), select="minimum", potential=least
    )


def _between_kinks(formula: sp.Expr) -> sp.Expr:
    return formula.replace(sp.DiracDelta, lambda *_: sp.S.Zero)


def kinks(system: System) -> list[sp.Expr]:
    """The values of a sole unknown at which the potential may have a corner."""
    assert system.potential is not None
    x, *others = system.symbols
    nodes = sp.ordered(system.potential.atoms(*records.KINKED, sp.Rel))
    found = [s for node in nodes for s in records.switches(node) if s.has(x) and not others]
    linear = [
        s
        for s in found
        if s.free_symbols <= system.potential.free_symbols and s.diff(x) != 0 and not s.diff(x).has(x)
    ]
    return [*dict.fromkeys(-s.xreplace({x: sp.S.Zero}) / s.diff(x) for s in linear)]


def iteration(system: System) -> list[int]:
    """The equation that gives each unknown. Empty unless they all have the form unknown = formula."""
    sides = [equation.lhs for equation in system.equations]
    return [*map(sides.index, system.symbols)] if set(sides) == set(system.symbols) else []
