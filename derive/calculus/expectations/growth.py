"""Whether a Gaussian expectation plainly converges, or plainly diverges."""

from collections.abc import Sequence

import sympy as sp
from sympy.core.function import AppliedUndef

from resolvent.derive.calculus.expectations.cases import Case, Undecided
from resolvent.derive.calculus.expectations.kinks import KINKS, sign_changes
from resolvent.derive.language import records
from resolvent.derive.language.errors import DivergenceError
from resolvent.derive.language.forms import NoClosedForm, coefficients, is_undefined, may_be_complex, tidy
from resolvent.derive.language.functions import Defined, expm1, log1p, sigmoid, softplus
from resolvent.derive.language.proximal import Proximal

FACTORIAL = records.having(lambda r: r.growth == "faster" and r.has_poles and r.is_holomorphic)
LIPSCHITZ = records.having(lambda r: r.growth == "linear")
# Stands for growth that is faster than any power, but slower than exp(ε·z²) for every ε.
EXPONENTIAL = sp.oo


def is_integrable(f: sp.Expr, z: sp.Symbol) -> bool:
    """True if f has no singularity and grows too slowly to matter. An unspecified function is assumed so."""
    return growth(f, z) is not None


def growth(f: sp.Expr, z: sp.Symbol) -> sp.Expr | None:
    """A power of |z| that bounds f, or EXPONENTIAL, or None if nothing is known."""
    if z not in f.free_symbols:
        return sp.S.Zero
    if f == z or isinstance(f, AppliedUndef | sp.Derivative | sp.Subs):
        return sp.S.One
    if f.is_Pow and not f.exp.has(z):
        if f.exp.is_nonnegative:
            if (inner := growth(f.base, z)) in (None, 0, EXPONENTIAL):
                return inner
            return inner * f.exp if f.exp.is_number else EXPONENTIAL
        return sp.S.Zero if f.exp.is_negative and _is_away_from_zero(f.base, z) else None
    if isinstance(f, sp.Function) and any(may_be_complex(arg) for arg in f.args if isinstance(arg, sp.Expr)):
        return None
    if isinstance(f, records.BOUNDED) or (isinstance(f, sp.exp | expm1) and f.args[0].is_nonpositive):
        return sp.S.Zero
    if isinstance(f, records.EXPONENTIALS):
        inner = growth(f.args[0], z)
        return None if inner is None or inner >= 2 else EXPONENTIAL if inner else sp.S.Zero
    if isinstance(f, sp.log | log1p):
        argument = f.args[0] + (1 if isinstance(f, log1p) else 0)
        known = _is_away_from_zero(argument, z) and is_integrable(argument, z)
        return sp.Integer(2) if known else None
    if isinstance(f, Proximal):
        # A proximal point moves no faster than its argument.
        _, t, x, *values = f.args
        return None if sp.Tuple(t, *values).has(z) else growth(x, z)
    if f.is_Add or f.is_Mul or f.is_Piecewise or isinstance(f, LIPSCHITZ):
        parts = [growth(arg.expr if isinstance(f, sp.Piecewise) else arg, z) for arg in f.args]
        return None if None in parts else sp.Add(*parts) if f.is_Mul else sp.Max(*parts)
    return growth(f.definition(), z) if isinstance(f, Defined) else None


def _is_away_from_zero(f: sp.Expr, z: sp.Symbol) -> bool:
    constant, varying = f.as_independent(z, as_Add=True)
    return isinstance(f, sp.cosh) or bool(constant.is_positive and varying.is_nonnegative)


def convergence(f: sp.Expr, z: sp.Symbol) -> sp.Basic:
    """A condition without which E f plainly diverges. Raises UndefinedError if it never holds."""
    if is_integrable(f, z):
        return sp.true
    _refuse_poles(f, z)
    exponentials, others = sp.sift(sp.Mul.make_args(f), lambda x: isinstance(x, sp.exp), binary=True)
    gammas, others = sp.sift(others, lambda x: _is_factorial(x, z), binary=True)
    exponent = sp.Add(*(factor.exp for factor in exponentials))
    if not all(_is_moderate(factor, z) for factor in others) or (gammas and exponent.diff(z, 3) != 0):
        return sp.true
    condition = sp.false if _is_tower(exponent, z) else _bounded_above(exponent - z**2 / 2, z)
    # Unless its argument is linear, a Γ outgrows every Gaussian or meets its poles.
    bends = (c for x in gammas for c in sp.Poly(x.as_base_exp()[0].args[0], z).all_coeffs()[:-2])
    condition = sp.And(condition, *(sp.Eq(c, 0) for c in bends))
    if condition == sp.false:
        raise DivergenceError(
            f"The expectation of {f} diverges: it grows faster than the normal density falls."
        )
    return condition


def _bounded_above(exponent: sp.Expr, z: sp.Symbol) -> sp.Basic:
    """What a real polynomial of degree at most 4 needs, not to rise like z². True for any other formula."""
    if may_be_complex(exponent):
        return sp.true
    try:
        *_, quadratic, cubic, quartic = coefficients(exponent, z, 4)
    except NoClosedForm:
        return sp.true
    if quartic != 0:
        return quartic <= 0
    # On the boundary, the other factors decide.
    return sp.Eq(cubic, 0) & (quadratic <= 0)


def _is_factorial(factor: sp.Expr, z: sp.Symbol) -> bool:
    """Whether it is a positive power of Γ, or of the factorial, of a real polynomial."""
    base, power = factor.as_base_exp()
    u = base.args[0] if isinstance(base, FACTORIAL) else None
    return bool(u is not None and u.is_real and u.is_polynomial(z) and power.is_positive and not power.has(z))


def _is_moderate(f: sp.Expr, z: sp.Symbol) -> bool:
    """True if f cannot fall as fast as a Gaussian in either tail."""
    if f.is_rational_function(z):
        return True
    if f.is_Pow and not f.exp.has(z):
        return _is_moderate(f.base, z)
    if isinstance(f, sp.Abs | sp.sign | sp.tanh | sp.erf | sp.atan | sp.sin | sp.cos | sp.sinh | sp.cosh):
        return _is_moderate(f.args[0], z)
    return isinstance(f, sigmoid | softplus | sp.sech) and not f.args[0].diff(z).has(z)


def _refuse_poles(f: sp.Expr, z: sp.Symbol) -> None:
    numerator, denominator = f.replace(sp.tan, lambda x: sp.sin(x) / sp.cos(x)).as_numer_denom()
    for factor in sp.Mul.make_args(denominator):
        base, power = factor.as_base_exp()
        base = base.args[0] if isinstance(base, sp.Abs) else base
        if not base.has(z) or not (power - 1).is_nonnegative or may_be_complex(base):
            continue
        try:
            is_numeric = base.is_polynomial(z) and base.free_symbols == {z}
            if is_numeric and sp.Poly(base, z, field=True).domain.is_QQ:
                roots = sp.real_roots(base, z)
            elif isinstance(base, sp.sin | sp.cos):
                levels = [k * sp.pi + (sp.pi / 2 if isinstance(base, sp.cos) else 0) for k in (0, 1)]
                roots = [root for x in levels for root in sign_changes(base.args[0] - x, z, Case())[1]]
            else:
                roots = sign_changes(base, z, Case())[1]
        except (NoClosedForm, Undecided):
            continue
        for root in roots:
            value = numerator.subs(z, root)
            settled = not is_undefined(value) and not value.has(*KINKS)
            if settled and (value.is_nonzero if value.is_number else tidy(value) != 0):
                raise DivergenceError(f"The expectation of {f} diverges: it has a pole at {z} = {root}.")


def _is_tower(exponent: sp.Expr, z: sp.Symbol) -> bool:
    """Whether the exponent itself grows exponentially in one tail."""
    if not exponent.has(*records.EXPONENTIALS) or exponent.free_symbols != {z}:
        return False
    for call in exponent.atoms(sp.Function):
        x = call.args[0]
        if not (isinstance(call, sp.exp | sp.sinh | sp.cosh) and x.is_polynomial(z) and x.is_real):
            return False
    return any(sp.limit(exponent.rewrite(sp.exp) / z**2, z, end) == sp.oo for end in (sp.oo, -sp.oo))


def is_jointly_integrable(f: sp.Expr, variables: Sequence[sp.Symbol]) -> bool:
    """Like `is_integrable`, for a normal vector. exp(z·w) is integrable in each variable, but not in both."""
    if not all(is_integrable(f, z) for z in variables):
        return False
    exponents = (node.args[0] for node in f.atoms(*records.EXPONENTIALS))
    mixed = (x for x in exponents if len(x.free_symbols & set(variables)) > 1)
    return not any(x.diff(z).has(*variables) for x in mixed for z in variables)
