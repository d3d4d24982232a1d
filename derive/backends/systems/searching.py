"""How the domains of a system are searched: along one unknown if possible, and else from many starts."""

from dataclasses import replace
from functools import lru_cache
from itertools import product

import sympy as sp
from sympy.utilities.iterables import strongly_connected_components

from resolvent.derive.kernel.stages import System, stage_formulas
from resolvent.derive.language import calls
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.model import Equation, Unknown
from resolvent.derive.language.records import KINKED

MAX_CLEARED_OPERATIONS = 400
# So many eliminations may come out too long before the system is left as it is.
_MOST_TRIES = 8


@lru_cache(maxsize=256)
def is_costly(system: System) -> bool:
    """Whether each evaluation takes a quadrature or a root."""
    return bool(system.residuals.has(*calls.COSTLY))


@lru_cache(maxsize=256)
def is_real(system: System) -> bool:
    """Whether real arithmetic states it, with domains that do not depend on the unknowns."""
    is_plain = not (system.is_complex or system.regulated or system.ends.has(*system.symbols))
    return is_plain and not sp.Tuple(*stage_formulas(system)).has(sp.I)


def without_rule(system: System) -> System:
    """Only the equations, the domains and the starts."""
    return replace(system, given=(), select="", potential=None)


def blocks(system: System) -> list[System]:
    """The smallest systems that can be solved one after another. Equation i is taken to be for unknown i."""
    count, symbols = len(system.unknowns), system.symbols
    edges = [(i, j) for i, j in product(range(count), repeat=2) if system.residuals[i].has(symbols[j])]
    if not is_real(system) or any((i, i) not in edges for i in range(count)):
        return [system]
    return [
        System(
            tuple(system.unknowns[i] for i in part),
            tuple(system.equations[i] for i in part),
            tuple(tuple(system.jacobian[i][j] for j in part) for i in part),
        )
        for part in map(sorted, strongly_connected_components((range(count), edges)))
    ]


def number_of_starts(system: System, is_alone: bool = False) -> int:
    """For a point that `is_alone`, means in one variable take little longer at many starts than at a few."""
    if not is_costly(system):
        return 16 * min(len(system.unknowns) + 1, 6)
    is_light = all(
        isinstance(call, Expectation) and len(call.variables) == 1 and not call.integrand.has(*calls.COSTLY)
        for call in system.residuals.atoms(*calls.COSTLY)
    )
    return 32 if is_alone and is_light else 8


@lru_cache(maxsize=64)
def in_one_unknown(system: System) -> tuple[System, tuple[sp.Expr, ...]] | None:
    """The one equation that is left when the others are solved for the unknowns in which they are linear.

    With it come all the unknowns, in terms of that one. A scan misses far less than Newton's method does.
    """
    if len(system.unknowns) == 1 and not system.is_complex:
        return system, system.symbols
    if is_costly(system) or system.is_complex:
        return None

    def reduced(residuals: sp.Tuple, left: list[Unknown], values: sp.Tuple) -> tuple[System, sp.Tuple] | None:
        if len(left) == 1:
            slope, ends = residuals[0].diff(left[0].symbol), sp.Tuple(left[0].domain.low, left[0].domain.high)
            if slope == 0 or slope.has(sp.Derivative) or ends.has(*system.symbols):
                return None
            return System(tuple(left), (Equation(residuals[0], sp.S.Zero),), ((slope,),)), values
        too_long = 0
        for (i, residual), unknown in product(enumerate(residuals), left):
            if any(call.has(unknown.symbol) for call in residual.atoms(sp.Function)):
                continue
            slope = residual.diff(unknown.symbol)
            if slope.is_nonzero and not slope.has(unknown.symbol) and not residual.has(*KINKED, sp.Piecewise):
                rule = {unknown.symbol: -residual.xreplace({unknown.symbol: sp.S.Zero}) / slope}
                rest = sp.Tuple(*residuals[:i], *residuals[i + 1 :]).xreplace(rule)
                if sp.count_ops(rest) <= MAX_CLEARED_OPERATIONS:
                    return reduced(rest, [u for u in left if u != unknown], values.xreplace(rule))
                if (too_long := too_long + 1) == _MOST_TRIES:
                    break
        return None

    found = reduced(system.residuals, list(system.unknowns), sp.Tuple(*system.symbols))
    return found and (found[0], tuple(found[1]))
