"""Reading a domain, and deciding whether an exact value lies in one."""

import re
from dataclasses import dataclass, replace

import sympy as sp

from resolvent.derive.language.domains import COUNT, NAMED_DOMAINS, REAL, Domain
from resolvent.derive.language.errors import InputError
from resolvent.reading import syntax
from resolvent.reading.expressions import scalar
from resolvent.reading.names import quoted, suggestion
from resolvent.reading.objects import kind_of, tree_of
from resolvent.reading.scope import Scope

_NAMED = {
    **NAMED_DOMAINS,
    "positive integer": COUNT,
    "nonnegative integer": Domain("integer", low=sp.S.Zero, low_closed=True),
}
_INTERVAL = re.compile(r"(integer)?\s*([(\[])(.*)([)\]])", re.DOTALL)
_EXAMPLES = f'Write one of {", ".join(NAMED_DOMAINS)}, function, or an interval such as "(0, 1]".'


@dataclass(frozen=True)
class WrittenDomain:
    """A domain whose ends, if it has any to read, wait for the symbols that they mention."""

    shape: Domain
    ends: tuple[syntax.Node, ...] = ()

    def read(self, scope: Scope) -> Domain:
        if not self.ends:
            return self.shape
        low, high = (scalar(end, replace(scope, admits_infinity=True)) for end in self.ends)
        if low.is_extended_real is False or high.is_extended_real is False:
            raise InputError("the ends of an interval must be real.")
        domain = replace(self.shape, low=low, high=high)
        if holds(low, "<=" if domain.low_closed and domain.high_closed else "<", high) is False:
            raise InputError(f"the interval {domain} is empty. Put the lower end first.")
        return domain


def parse_domain(source: object) -> WrittenDomain:
    if isinstance(source, Domain):
        if source.is_complex:
            return WrittenDomain(source)
        shape = replace(source, low=-sp.oo, high=sp.oo)
        return WrittenDomain(shape, (tree_of(source.low), tree_of(source.high)))
    if isinstance(source, list) and len(source) == 2:
        return WrittenDomain(Domain(low_closed=True, high_closed=True), tuple(map(tree_of, source)))
    if not isinstance(source, str):
        raise InputError(f"expected a domain, not {kind_of(source)}. {_EXAMPLES}")
    words = " ".join(source.lower().replace("non-", "non").split())
    if words in _NAMED:
        return WrittenDomain(_NAMED[words])
    match = _INTERVAL.fullmatch(source.strip())
    ends = syntax.split_outside_brackets(match[3], ",") if match else []
    if match is None or len(ends) != 2:
        advice = suggestion(words, [*_NAMED, "function"], _EXAMPLES)
        raise InputError(f"unknown domain {quoted(source)}. {advice}")
    shape = Domain("integer" if match[1] else "real", low_closed=match[2] == "[", high_closed=match[4] == "]")
    return WrittenDomain(shape, tuple(map(tree_of, ends)))


def assumed_domain(symbol: sp.Symbol) -> Domain:
    """The domain that a SymPy symbol's assumptions describe. With none, it is real."""
    if symbol.is_complex and not symbol.is_real:
        return NAMED_DOMAINS["complex"]
    signs = ("positive", "negative", "nonnegative", "nonpositive")
    domain = next((NAMED_DOMAINS[sign] for sign in signs if getattr(symbol, f"is_{sign}")), REAL)
    return replace(domain, kind="integer") if symbol.is_integer else domain


def holds(left: sp.Expr, relation: str, right: sp.Expr) -> bool | None:
    """Whether `left relation right`, or None if that depends on symbols."""
    difference = sp.S.Zero if left == right else left - right
    if difference.is_number and not difference.is_Number:
        real, imaginary = difference.evalf(30, maxn=1000).as_real_imag()
        # SymPy marks a sum that cancels to the last working digit with a precision of one bit.
        real, imaginary = (
            sp.S.Zero if part.is_Float and part._prec == 1 else part for part in (real, imaginary)
        )
        difference = real + sp.I * imaginary
    if difference.is_number and not difference.is_extended_real:
        return relation == "!=" and difference.is_finite is True
    verdict = sp.Rel(difference, 0, relation)
    return bool(verdict) if verdict in (sp.true, sp.false) else None


def contains(domain: Domain, value: sp.Expr) -> bool | None:
    """Whether the value lies in the domain, or None if that depends on symbols."""
    if domain.is_complex:
        if value.is_number and value.is_finite is False:
            return False
        return domain.kind == "complex" or holds(sp.im(value), ">", sp.S.Zero)
    if domain.kind == "integer" and value.is_number and value.is_finite and not value.is_integer:
        return False
    if value.is_extended_real is False:
        return False
    verdicts = [
        holds(value, ">=" if domain.low_closed else ">", domain.low),
        holds(value, "<=" if domain.high_closed else "<", domain.high),
    ]
    return False if False in verdicts else None if None in verdicts else True
