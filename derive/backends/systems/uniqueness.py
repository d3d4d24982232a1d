"""What can be said about the number of roots for all values of the parameters."""

from functools import lru_cache

import sympy as sp

from resolvent.derive.backends.systems.elasticity import contracts
from resolvent.derive.backends.systems.searching import is_costly
from resolvent.derive.kernel.stages import System
from resolvent.derive.language import records

MAX_OPERATIONS = 80
MAX_SYMBOLIC_DEGREE = 8


@lru_cache(maxsize=256)
def proof_of_uniqueness(system: System) -> str | None:
    """Why there is at most one root in the domain, whatever the parameters; None if no cheap rule applies.

    It uses only the signs that the symbols carry.
    """
    known = system.uniqueness or _of_one_equation(system)
    return known or ("contraction in log variables" if contracts(system) else None)


def needs_search(system: System) -> bool:
    """Whether the rule looks at more than one root, or at more than the equations, at each point."""
    if system.given or system.select:
        return True
    is_picked = system.has_start or system.spectral is not None or system.regulated is not None
    return not is_picked and proof_of_uniqueness(system) is None


def _of_one_equation(system: System) -> str | None:
    unknown, residual = system.unknowns[0], system.equations[0].residual
    if len(system.unknowns) > 1 or unknown.domain.is_complex or is_costly(system):
        return None
    x, domain = unknown.symbol, unknown.domain
    if sp.count_ops(residual) > MAX_OPERATIONS or not all(s.is_real for s in residual.free_symbols):
        return None
    if any(abs(p.exp) > MAX_SYMBOLIC_DEGREE for p in residual.atoms(sp.Pow) if p.exp.is_Rational):
        return None
    positive = domain.low.is_positive or (domain.low.is_nonnegative and not domain.low_closed)
    if residual.is_rational_function(x) and positive and _one_change_of_sign(residual, x):
        return "Descartes' rule of signs"
    if _is_smooth(residual, x):
        # 1 - tanh² is positive, which SymPy sees only in this form.
        slope = residual.diff(x).replace(
            lambda node: node.is_Pow and isinstance(node.base, sp.tanh) and node.exp == 2,
            lambda node: 1 - sp.Dummy(positive=True) if node.base.args[0].is_real else node,
        )
        if slope.is_positive or slope.is_negative:
            return "monotonicity of the equation"
    return None


def _one_change_of_sign(residual: sp.Expr, x: sp.Symbol) -> bool:
    """Whether the numerator's coefficients, whatever the undecided ones are, change sign at most once."""
    numerator = sp.Poly(sp.fraction(sp.together(residual))[0], x, domain=sp.EX)
    coefficients = [c for c in numerator.all_coeffs() if c != 0]
    if not all(c.is_real for c in coefficients) or not any(c.is_nonzero for c in coefficients):
        return False
    return any(
        all((sign * c).is_nonnegative for c in coefficients[:k])
        and all((sign * c).is_nonpositive for c in coefficients[k + 1 :])
        for k in range(len(coefficients))
        for sign in (1, -1)
    )


def _is_smooth(node: sp.Expr, x: sp.Symbol) -> bool:
    """Real and differentiable wherever x may be: no pole, jump or cut, across which a slope says nothing."""
    if node == x or not node.has(x):
        return bool(node.is_real)
    if node.is_Pow:
        regular = node.base.is_positive or (node.exp.is_Integer and node.exp > 0)
    elif isinstance(node, sp.log):
        regular = node.args[0].is_positive
    else:
        regular = isinstance(node, (sp.Add, sp.Mul, *records.SMOOTH))
    return bool(regular) and all(_is_smooth(arg, x) for arg in node.args)
