"""Closed Gaussian means as a paper gives them: one coefficient for each Φ(u) and each exp(-u²/2)."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache

import sympy as sp

from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.forms import factored, is_undefined, multiply_out
from resolvent.derive.language.functions import normal_cdf
from resolvent.derive.language.laws import StandardNormal

_GAUSSIAN = (normal_cdf, sp.erf, sp.exp)


def is_gaussian(value: sp.Expr) -> bool:
    """Whether it is a closed form in the normal law's distribution function or density."""
    has_density = value.has(sp.exp) and value.has(1 / sp.sqrt(sp.pi))
    return bool(has_density or value.has(normal_cdf)) and not value.has(Expectation, sp.DiracDelta, sp.I)


def _shorter(*forms: sp.Expr) -> sp.Expr:
    return min(forms, key=sp.count_ops)


@lru_cache(maxsize=1024)
def argument(u: sp.Expr) -> sp.Expr:
    """One spelling of u, whose negative is that of -u."""
    number, rest = factored(u).as_coeff_Mul()
    if rest.is_Add and rest.could_extract_minus_sign():
        number, rest = -number, -rest
    spread = multiply_out(rest) if sp.count_ops(rest) < 20 else rest
    return number * _shorter(rest, spread)


def score(exponent: sp.Expr) -> sp.Expr | None:
    """A u with exponent = -u²/2, if the exponent holds a square."""
    number, rest = factored(-2 * exponent).as_coeff_Mul()
    if not any((base := x.as_base_exp())[1].is_even and base[1] > 0 for x in sp.Mul.make_args(rest)):
        return None
    powers = [x.as_base_exp() for x in sp.Mul.make_args(rest)]
    odd = [k for k, (base, power) in enumerate(powers) if base.is_Add and power.is_odd]
    if number < 0 and odd:
        number, powers[odd[0]] = -number, (-powers[odd[0]][0], powers[odd[0]][1])
    if number < 0:
        return None
    return argument(sp.sqrt(number) * sp.Mul(*(base ** (power / 2) for base, power in powers)))


def _spelled(factor: sp.Expr) -> sp.Expr:
    if isinstance(factor, normal_cdf):
        return normal_cdf(argument(factor.args[0]))
    if isinstance(factor, sp.exp):
        u = score(factor.exp)
        if u is not None and u.is_Add and u.is_real:
            return sp.exp(-((-u if u.could_extract_minus_sign() else u) ** 2) / 2)
        return sp.exp(factored(factor.exp))
    if isinstance(factor, sp.Piecewise):
        return sp.Piecewise(*((collected(value), condition) for value, condition in factor.args))
    return factor


def _terms(value: sp.Expr) -> Iterator[tuple[sp.Expr, sp.Expr]]:
    """Each product of Gaussian functions in a sum, with its coefficient."""
    for term in sp.Add.make_args(value):
        held, rest = sp.sift(sp.Mul.make_args(term), lambda x: bool(x.has(*_GAUSSIAN)), binary=True)
        if len(held) == 1 and held[0].is_Add:
            yield from ((key, sp.Mul(*rest, c)) for key, c in _terms(held[0]))
        else:
            number, key = sp.Mul(*map(_spelled, held)).as_coeff_Mul()
            yield key, sp.Mul(number, *rest)


def _total(parts: Iterable[sp.Expr]) -> sp.Expr:
    total = sp.Add(*(part if part.has(sp.Function) else factored(part) for part in parts))
    return _shorter(factored(total), total) if total.is_Add and not total.has(sp.Function) else total


@lru_cache(maxsize=1024)
def collected(value: sp.Expr) -> sp.Expr:
    """The same value. For u > 0 the mass inside ±u is an erf and that outside is 2Φ(-u): neither cancels."""
    if not is_gaussian(value):
        return value
    parts: dict[sp.Expr, list[sp.Expr]] = defaultdict(list)
    for key, coefficient in _terms(value):
        parts[key].append(coefficient)
    for key in [key for key in parts if isinstance(key, normal_cdf)]:
        u = key.args[0]
        if key in parts and (mirror := normal_cdf(-u)) in parts:
            own, other = _total(parts[key]), _total(parts[mirror])
            if is_undefined(own + other):
                continue
            if _total([own, -other]) == 0:
                parts[sp.S.One].append(own)
                del parts[key], parts[mirror]
            elif u.is_positive or (not u.is_negative and _total([own, other]) == 0):
                sign, inside = sp.erf(u / sp.sqrt(2)).as_coeff_Mul()
                parts[inside].append(sign * own)
                parts[mirror] += parts.pop(key)
    return sp.Add(*(_total(coefficients) * key for key, coefficients in parts.items()))


def _with_signs_out(f: sp.Expr) -> sp.Expr:
    """f with one sign for each sum that is a factor, and for each integrand."""

    def factor(x: sp.Expr) -> list[sp.Expr]:
        base, power = x.as_base_exp()
        is_turned = base.is_Add and power.is_Integer and base.could_extract_minus_sign()
        return [(-1) ** power, (-base) ** power] if is_turned else [x]

    def turned(node: sp.Expr) -> sp.Expr:
        if isinstance(node, Expectation):
            sign = -1 if node.integrand.could_extract_minus_sign() else 1
            return sign * Expectation(sign * node.integrand, node.variables, node.law)
        return sp.Mul(*(part for x in sp.Mul.make_args(node) for part in factor(x)))

    return f.replace(lambda node: node.is_Mul or node.is_Pow or isinstance(node, Expectation), turned)


def _reflected(f: sp.Expr) -> sp.Expr:
    """The same value, with -z for each standard normal z."""
    return f.replace(
        lambda node: isinstance(node, Expectation) and isinstance(node.law, StandardNormal),
        lambda node: Expectation(node.integrand.xreplace({z: -z for z in node.variables}), node.variables),
    )


def weighted_sum(pairs: Iterable[tuple[sp.Expr, sp.Expr]]) -> sp.Expr:
    """Σ weight·term, in which terms that are mirror images stand once."""
    weights: dict[sp.Expr, sp.Expr] = {}
    images: dict[sp.Expr, sp.Expr] = {}
    for weight, term in pairs:
        term = collected(term)
        if term.has(Expectation):
            term = images.get(_with_signs_out(term), term)
            images.setdefault(_with_signs_out(_reflected(term)), term)
        weights[term] = weights.get(term, sp.S.Zero) + weight
    total = sp.Add(*(weight * term for term, weight in weights.items()))
    calls = [call for term in weights for call in term.atoms(*_GAUSSIAN)]
    return total if len(set(calls)) == len(calls) else collected(total)
