"""Logarithms and quotients of Φ, cosh and sums of exponentials, in forms that neither overflow nor cancel.

Each form has a value just where the written one has. Those that hold only for real arguments are used only
where the domains show the arguments to be real.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

import sympy as sp

from resolvent.derive.calculus.cancelling import multiplied_out, shortest
from resolvent.derive.language import records
from resolvent.derive.language.domains import Domain
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.functions import (
    inverse_mills,
    log1p,
    log_cosh,
    log_normal_cdf,
    mills_gap,
    normal_cdf,
    sigmoid,
    softplus,
)

_GAUSSIAN = (normal_cdf, sp.erf, sp.erfc)
_STEEP = (sp.exp, sp.cosh, sp.sinh, *_GAUSSIAN)
_PARTIAL = records.having(lambda record: record.branch_points or record.has_poles)
_MOST_TERMS, _HIGHEST_POWER = 12, 8


class _Signs:
    """What the domains show of a formula, wherever it has a value."""

    def __init__(self, domains: Mapping[sp.Symbol, Domain]) -> None:
        self.domains = {x: domain for x, domain in domains.items() if x.is_real}

    def _inside(self, formula: sp.Expr) -> sp.Expr:
        """In positive symbols that sweep out the interiors of the domains."""
        if formula.has(*records.KINKED, sp.Piecewise, Expectation) or sp.count_ops(formula) > 40:
            return formula
        for x, domain in reversed(self.domains.items()):
            low, high, t = domain.low, domain.high, sp.Dummy(positive=True)
            if formula.has(x) and not (low.is_infinite and high.is_infinite):
                between = high - t if low.is_infinite else (low + high * t) / (1 + t)
                formula = formula.xreplace({x: low + t if high.is_infinite else between})
        return sp.factor(formula, deep=True)

    def is_nonnegative(self, formula: sp.Expr) -> bool:
        if formula.is_nonnegative:
            return True
        if formula.is_Mul and all(map(self.is_nonnegative, formula.args)):
            return True
        if formula.is_Pow and self.is_nonnegative(formula.base) and self.is_real(formula.exp):
            return True
        return bool(self._inside(formula).is_nonnegative)

    def is_positive(self, formula: sp.Expr) -> bool:
        is_open = not any(self.domains[x].closed_ends for x in formula.free_symbols & self.domains.keys())
        return bool(formula.is_positive or (is_open and self._inside(formula).is_positive))

    def is_real(self, formula: sp.Expr) -> bool:
        if formula.is_real or formula.is_Atom:
            return bool(formula.is_real)
        if isinstance(formula, Expectation):
            return self.is_real(formula.integrand)
        if formula.is_Pow or isinstance(formula, sp.log):
            is_whole = formula.is_Pow and formula.exp.is_integer
            return all(map(self.is_real, formula.args)) and (is_whole or self.is_nonnegative(formula.args[0]))
        is_closed = (
            formula.is_Add or formula.is_Mul or isinstance(formula, (*records.SMOOTH, *records.KINKED))
        )
        return is_closed and all(map(self.is_real, formula.args))


def _as_cdf(node: sp.Expr) -> tuple[sp.Expr, sp.Expr] | None:
    """c and u, if the node is c·Φ(u)."""
    calls = [f for term in sp.Add.make_args(node) for f in sp.Mul.make_args(term) if isinstance(f, _GAUSSIAN)]
    if len(calls) != 1 or len(sp.Add.make_args(node)) > 2:
        return None
    (call,), (u,) = calls, calls[0].args
    constant, rest = node.as_independent(call, as_Add=True)
    scale = rest / call
    if not isinstance(call, normal_cdf):
        u = min(sp.sqrt(2) * u, sp.Add(*(sp.sqrt(2) * t for t in sp.Add.make_args(u))), key=sp.count_ops)
        is_erf = isinstance(call, sp.erf)
        constant, scale, u = (constant - scale, 2 * scale, u) if is_erf else (constant, 2 * scale, -u)
    if scale.has(*_STEEP):
        return None
    return (scale, u) if constant == 0 else (constant, -u) if constant + scale == 0 else None


def _split(product: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
    """e and the rest, of a product with the factor exp(e)."""
    ours, rest = sp.sift(sp.Mul.make_args(product), lambda f: isinstance(f, sp.exp), binary=True)
    return sp.Add(*(f.exp for f in ours)), sp.Mul(*rest)


def _hyperbolic(total: sp.Expr) -> sp.Expr:
    """With cosh and sinh for c·exp(u) ± c·exp(-u)."""
    for a, b in combinations(sp.Add.make_args(total), 2):
        (u, c), (v, d) = _split(a), _split(b)
        if u != 0 and c in (d, -d) and not multiplied_out(u + v):
            return _hyperbolic(total - a - b + 2 * c * (sp.cosh if c == d else sp.sinh)(u))
    return total


def _powers(product: sp.Expr) -> list[tuple[sp.Expr, int]]:
    """The steep factors, each as a base and a whole power."""
    powers = (f.args if f.is_Pow else (f, sp.S.One) for f in sp.Mul.make_args(product))
    return [(f, int(k)) for f, k in powers if k.is_Integer and abs(k) <= _HIGHEST_POWER and f.has(*_STEEP)]


def _divisors(product: sp.Expr) -> list[tuple[sp.Expr, int]]:
    return [(base, -k) for base, k in _powers(product) if k < 0]


def _is_steep_sum(node: sp.Expr) -> bool:
    return bool(node.is_Add and node.has(*_STEEP) and not _as_cdf(node))


def _flat(total: sp.Expr) -> list[sp.Expr]:
    """Its terms, with one steep sum in each multiplied out."""
    found = []
    for term in sp.Add.make_args(_hyperbolic(total)):
        sums = [f for f in sp.Mul.make_args(term) if _is_steep_sum(f)]
        found += [term / sums[0] * part for part in _flat(sums[0])] if len(sums) == 1 else [term]
    return found


def _steepness(product: sp.Expr) -> int:
    """How many of its parts can overflow or underflow."""
    exponent, rest = _split(product)
    counts = (abs(k) for f, k in _powers(rest) if isinstance(f, sp.cosh | sp.sinh) or _as_cdf(f))
    return len(multiplied_out(exponent)) + sum(counts)


def _is_calmer(new: sp.Expr, old: sp.Expr) -> bool:
    """Whether it has fewer steep parts, or else a part of the same exponent; and no new divisor."""
    if any(not base.is_Add or _as_cdf(base) for base in dict(_divisors(new)).keys() - dict(_divisors(old))):
        return False
    if _steepness(new) != _steepness(old):
        return _steepness(new) < _steepness(old)
    ours, theirs = (sp.Add(*multiplied_out(_split(x)[0])).as_coefficients_dict() for x in (new, old))
    return ours != theirs and all(theirs.get(key) and 0 < c / theirs[key] <= 1 for key, c in ours.items())


def _times_exp(product: sp.Expr, exponent: sp.Expr) -> sp.Expr:
    own, rest = _split(product)
    return product if exponent == 0 else rest * sp.exp(shortest(own + exponent))


def _domain_marks(formula: sp.Expr) -> set[sp.Expr]:
    """The parts that may lack a value."""
    powers = (x for x in formula.atoms(sp.Pow) if x.exp.is_negative and not x.base.is_nonzero)
    return {sp.factor_terms(x.base).as_coeff_Mul()[1] for x in powers} | set(formula.atoms(*_PARTIAL))


class _Term(NamedTuple):
    """weight·exp(exponent)·factors, where `logarithm` is that of all but the weight."""

    weight: sp.Expr
    exponent: sp.Expr
    factors: sp.Expr
    logarithm: sp.Expr


def _term(product: sp.Expr) -> _Term:
    exponent, rest = _split(product)
    weight, factors, logarithm = sp.S.One, sp.S.One, exponent
    for factor in sp.Mul.make_args(rest):
        base, k = factor.as_base_exp()
        if k.is_Integer and isinstance(base, sp.cosh | sp.sech):
            factors *= factor
            logarithm += (k if isinstance(base, sp.cosh) else -k) * log_cosh(*base.args)
        elif k.is_Integer and (cdf := _as_cdf(base)):
            weight, factors = weight * cdf[0] ** k, factors * factor / cdf[0] ** k
            logarithm += k * log_normal_cdf(cdf[1])
        else:
            weight *= factor
    return _Term(weight, exponent, factors, logarithm)


def _log_sum(logarithms: Sequence[sp.Expr]) -> sp.Expr:
    """log Σ exp(lᵢ), with no kink."""
    first, *rest = logarithms
    return first + softplus(_log_sum([shortest(x - first) for x in rest])) if rest else first


class _Mixture(NamedTuple):
    """Σ weightᵢ·exp(logarithmᵢ), from terms that it may have taken the weights of into the logarithms."""

    terms: list[_Term]
    weights: list[sp.Expr]
    logarithms: list[sp.Expr]

    def share(self, j: int) -> sp.Expr:
        own = self.logarithms[j]
        return sigmoid(-_log_sum([shortest(x - own) for i, x in enumerate(self.logarithms) if i != j]))

    def mean_weight(self) -> sp.Expr:
        if len(set(self.weights)) == 1:
            return self.weights[0]
        return sp.Add(*(weight * self.share(j) for j, weight in enumerate(self.weights)))

    def logarithm(self, may_kink: bool) -> sp.Expr:
        parts = self.logarithms
        if not may_kink or self.terms[0].logarithm == 0:
            return _log_sum(parts) + sp.log(self.mean_weight())
        top = sp.Max(*parts, evaluate=False)
        if len(parts) == 2:
            return top + softplus(-abs(shortest(parts[0] - parts[1]))) + sp.log(self.mean_weight())
        return top + sp.log(sp.Add(*(w * sp.exp(x - top) for w, x in zip(self.weights, parts, strict=True))))

    def divided(self, product: sp.Expr) -> list[sp.Expr]:
        """The quotient, through the share of each term."""
        found = []
        for j, term in enumerate(self.terms):
            scale = self.share(j) * self.weights[j] / term.weight / self.mean_weight()
            found.append(_cancelled(_times_exp(product / term.factors, -term.exponent)) * scale)
        return found


# From a product: forms of its quotient by one divisor.
_Division = Callable[[sp.Expr], list[sp.Expr]]


def _division(divisor: sp.Expr) -> _Division | None:
    """For Φ and cosh. These hold for complex arguments too."""
    if isinstance(divisor, sp.cosh):
        (u,) = divisor.args
        return lambda p: [
            *(_times_exp(2 * p, -side * u) * sigmoid(2 * side * u) for side in (1, -1) if _split(p)[0] != 0),
            *[p / sp.sinh(u) * sp.tanh(u)] * bool(p.as_powers_dict().get(sp.sinh(u), sp.S.Zero).is_positive),
        ]
    if cdf := _as_cdf(divisor):
        scale, v = cdf
        return lambda p: [_times_exp(p, v**2 / 2) * inverse_mills(v) * sp.sqrt(2 * sp.pi) / scale]
    return None


def _absorbed(product: sp.Expr, power: int, divide: _Division, rest: _Division) -> sp.Expr | None:
    """product/divisor^power, if some of the divisor's growth cancels. `rest` divides where none does."""
    left = power
    while left:
        if not (calmer := [form for form in divide(product) if _is_calmer(form, product)]):
            break
        product, left = min(calmer, key=_steepness), left - 1
    sums = [(base, int(k)) for base, k in _powers(product) if _is_steep_sum(base) and k > 0]
    degree = sum(k for _, k in sums)
    for base, k in sums:
        if k > left:
            continue
        # The exponential in front is shared out among the sums.
        each, exponent = left if degree == 1 else 1, _split(product)[0] / degree
        for taken in dict.fromkeys([exponent, sp.S.Zero]):
            terms = [_times_exp(term, taken) for term in sp.Add.make_args(_hyperbolic(base))]
            found = [_absorbed(term, each, divide, rest) for term in terms]
            if any(x is not None for x in found):
                parts = (
                    _repeated(rest, t, each) if x is None else x for t, x in zip(terms, found, strict=True)
                )
                product = _times_exp(product / base**k, -k * taken) * sp.Add(*parts) ** k
                left, degree = left - each * k, degree - k
                break
    return None if left == power else _repeated(rest, product, left)


def _repeated(divide: _Division, product: sp.Expr, count: int) -> sp.Expr:
    return _repeated(divide, divide(product)[0], count - 1) if count else product


def _cancelled(product: sp.Expr) -> sp.Expr:
    """With the Mills ratio for φ/Φ, and tanh for sinh/cosh."""
    for written, power in _divisors(product):
        scale, divisor = _hyperbolic(written).as_independent(sp.cosh, as_Add=False)
        scale, divisor = (scale, divisor) if isinstance(divisor, sp.cosh) else (sp.S.One, written)
        if (divide := _division(divisor)) and (written, power) in _divisors(product):
            found = _absorbed(product * written**power, power, divide, lambda p, d=divisor: [p / d])  # type: ignore[misc]
            product = product if found is None else found / scale**power
    return product


def _in_logarithms(product: sp.Expr) -> sp.Expr:
    """A quotient by Φ whose numerator may underflow along with it."""
    below = [cdf[1] for divisor, _ in _divisors(product) if (cdf := _as_cdf(divisor))]
    if not below:
        return product
    term = _term(product)
    above = sp.Tuple(term.exponent, *(f for f in sp.Mul.make_args(term.factors) if f.as_base_exp()[1] > 0))
    is_shared = any(u.free_symbols & above.free_symbols for u in below)
    return term.weight * sp.exp(term.logarithm) if is_shared and not product.has(sp.cosh) else product


def _with_gap(total: sp.Expr, ratio: sp.Expr) -> sp.Expr:
    """A polynomial in R(u), divided by u + R(u) as far as that makes its coefficients cancel."""
    (u,), groups = ratio.args, sp.sift(total.args, lambda term: term.as_powers_dict().get(ratio, sp.S.Zero))
    if not all(sp.S(k).is_Integer and 0 <= k <= _HIGHEST_POWER for k in groups):
        return total
    written = [sp.Add(*(term / ratio**k for term in groups.get(k, ()))) for k in range(max(groups) + 1)]
    top, quotient, carried = len(written) - 1, sp.S.Zero, written[-1]
    for k in reversed(range(top)):
        quotient, remainder = quotient + carried * ratio**k, written[k] - carried * u
        if written[k] == 0:
            break
        if len(multiplied_out(remainder)) < len(multiplied_out(written[k])):
            lower = sp.Add(*(c * ratio**j for j, c in enumerate(written[:k])))
            return quotient * mills_gap(u) + sp.Add(*multiplied_out(remainder)) * ratio**k + lower
        carried = shortest(remainder)
    return total


def _with_gaps(total: sp.Expr, _: bool) -> sp.Expr:
    for ratio in sp.ordered(total.atoms(inverse_mills) if total.is_Add else ()):
        total = _with_gap(total, ratio) if total.is_Add else total
    return total


class StableTails:
    """Rewrites formulas whose symbols lie in these domains. The `unknowns` may reach their ends too."""

    def __init__(self, domains: Mapping[sp.Symbol, Domain], unknowns: Collection[sp.Symbol] = ()) -> None:
        self._signs, self._unknowns = _Signs(domains), set(unknowns)
        self._known: dict[tuple[object, sp.Basic, bool], sp.Basic] = {}

    def __call__(self, formula: sp.Expr) -> sp.Expr:
        if not formula.has(*_STEEP, sp.sech, inverse_mills):
            return formula
        for rule in (self._logarithm, self._quotient, _with_gaps):
            formula = self._walk(rule, formula, False)
        return formula

    def _walk(self, rule: Callable[[sp.Basic, bool], sp.Basic], node: sp.Basic, in_mean: bool) -> sp.Basic:
        if not node.args:
            return node
        if (key := (rule, node, in_mean)) not in self._known:
            parts = tuple(self._walk(rule, x, in_mean or isinstance(node, Expectation)) for x in node.args)
            options = {"evaluate": False} if isinstance(node, sp.Max | sp.Min | sp.Rel) else {}
            node = node if parts == node.args else node.func(*parts, **options)
            is_finite = not any(x.is_extended_real and not x.is_finite for x in node.free_symbols)
            self._known[key] = rule(node, in_mean) if is_finite else node
        return self._known[key]

    def _mixture(self, total: sp.Expr, in_mean: bool) -> _Mixture | None:
        """The sum, if its terms are real and nonnegative."""
        weights: dict[_Term, sp.Expr] = {}
        for term in map(_term, _flat(total)):
            key = term._replace(weight=sp.S.One)
            weights[key] = weights.get(key, 0) + term.weight
        terms = [key._replace(weight=weight) for key, weight in weights.items()]
        terms.sort(
            key=lambda t: (t.logarithm != 0, sp.count_ops(t.logarithm), sp.default_sort_key(t.logarithm))
        )
        # A constant keeps a sum of Φ from underflow. Outside a mean, back ends see to two exponentials.
        is_bounded = terms[0].logarithm == 0 and not any(
            t.exponent != 0 or t.factors.has(sp.cosh) for t in terms
        )
        is_short = len(terms) == 2 and not in_mean and all(t.factors == 1 for t in terms)
        if is_bounded or is_short or not 1 < len(terms) <= _MOST_TERMS:
            return None
        if not all(
            self._signs.is_real(t.logarithm)
            and self._signs.is_nonnegative(t.weight)
            and not t.weight.has(*_STEEP)
            for t in terms
        ):
            return None
        if all(
            not t.weight.free_symbols & self._unknowns and self._signs.is_positive(t.weight) for t in terms
        ):
            return _Mixture(terms, [sp.S.One] * len(terms), [t.logarithm + sp.log(t.weight) for t in terms])
        return _Mixture(terms, [t.weight for t in terms], [t.logarithm for t in terms])

    def _logarithm(self, node: sp.Basic, in_mean: bool) -> sp.Basic:
        if not isinstance(node, sp.log | log1p) or not node.has(*_STEEP, sp.sech):
            return node
        total = _hyperbolic(node.args[0] + int(isinstance(node, log1p)))
        if _is_steep_sum(total):
            mixture = self._mixture(total, in_mean)
            may_kink = not in_mean and not node.free_symbols & self._unknowns
            return node if mixture is None else mixture.logarithm(may_kink)
        sums, others = sp.sift(sp.Mul.make_args(total), _is_steep_sum, binary=True)
        mixtures = {f: found for f in sums if (found := self._mixture(f, in_mean))}
        term = _term(sp.Mul(*others, *(_hyperbolic(f) for f in sums if f not in mixtures)))
        is_whole = isinstance(term.logarithm, log_cosh | log_normal_cdf) and not mixtures
        if (term.factors == 1 and not mixtures) or not self._signs.is_nonnegative(term.weight):
            return node
        if not (is_whole or self._signs.is_real(term.logarithm)):
            return node
        return sp.Add(sp.log(term.weight), term.logarithm, *(x.logarithm(False) for x in mixtures.values()))

    def _quotient(self, node: sp.Basic, in_mean: bool) -> sp.Basic:
        if not (node.is_Mul or node.is_Pow) or not _divisors(node):
            return node
        product = _cancelled(node)
        for divisor, power in _divisors(product):
            if _is_steep_sum(divisor) and (mixture := self._mixture(divisor, in_mean)):
                found = _absorbed(product * divisor**power, power, mixture.divided, _by_whole(mixture))
                product = product if found is None else found
        product = _in_logarithms(product)
        return product if _domain_marks(node) <= _domain_marks(product) | _steep_marks(node) else node


def _by_whole(mixture: _Mixture) -> _Division:
    def divide(product: sp.Expr) -> list[sp.Expr]:
        exponent, rest = _split(product)
        if exponent == 0 and mixture.terms[0].logarithm == 0:
            return mixture.divided(product)
        return [rest * sp.exp(exponent - _log_sum(mixture.logarithms)) / mixture.mean_weight()]

    return divide


def _steep_marks(node: sp.Expr) -> set[sp.Expr]:
    """The divisors that the new forms stand for."""
    return {mark for mark in _domain_marks(node) if mark.has(*_STEEP)}
