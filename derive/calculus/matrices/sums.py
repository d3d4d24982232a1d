"""Arithmetic on sums of products, kept multiplied out, within a budget of operations.

Only the top level is multiplied out, so roots, quotients and expectations stay whole.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import product
from typing import Any, TypeVar

import sympy as sp

_Node = TypeVar("_Node", bound=Hashable)

# The cost of a product of rationals, against that of a product of monomials.
RATIONAL_COST = 1 / 32
MAX_SHORTENED = 12


class IrreducibleError(Exception):
    """No reduced form is within reach. The message says why, as a clause."""


def terms(value: sp.Expr) -> tuple[sp.Expr, ...]:
    return () if value is sp.S.Zero else tuple(sp.Add.make_args(value))


def is_safe(value: sp.Expr) -> bool:
    """Whether every divisor in the value is known not to vanish."""
    powers = (factor.as_base_exp() for term in terms(value) for factor in sp.Mul.make_args(term))
    return all(base.is_zero is False for base, exponent in powers if exponent.is_negative)


def is_real(*values: sp.Expr) -> bool:
    together = sp.Tuple(*values)
    return not together.has(sp.I) and all(symbol.is_real for symbol in together.free_symbols)


def components(successors: Mapping[_Node, Iterable[_Node]]) -> list[list[_Node]]:
    """The strongly connected components, each after those that it leads to, in the order of the keys."""
    order = {node: place for place, node in enumerate(successors)}
    edges = [
        (node, other) for node in successors for other in sorted(successors[node], key=order.__getitem__)
    ]
    found = sp.utilities.iterables.strongly_connected_components((list(successors), edges))
    return [sorted(component, key=order.__getitem__) for component in found]


class Sums:
    """Multiplies sums out. It raises IrreducibleError once it has formed `budget` products."""

    def __init__(self, budget: float) -> None:
        self._left = budget
        self._splits: dict[sp.Expr, dict[sp.Expr, Any]] = {}
        self._monomials: dict[tuple[sp.Expr, sp.Expr], dict[sp.Expr, Any]] = {}
        self._dots: dict[tuple[tuple[sp.Expr, sp.Expr], ...], sp.Expr] = {}

    def spend(self, operations: float) -> None:
        self._left -= operations
        if self._left < 0:
            raise IrreducibleError("the reduced formulas swell")

    def _split(self, value: sp.Expr) -> dict[sp.Expr, Any]:
        """The rational coefficient of each monomial."""
        if value not in self._splits:
            parts = (term.as_coeff_Mul(rational=True) for term in terms(value))
            self._splits[value] = {monomial: sp.QQ(number.p, number.q) for number, monomial in parts}
        return self._splits[value]

    def _product(self, left: sp.Expr, right: sp.Expr) -> dict[sp.Expr, Any]:
        if (left, right) not in self._monomials:
            self.spend(1)
            self._monomials[left, right] = self._split(left * right)
        return self._monomials[left, right]

    def times(self, left: sp.Expr, right: sp.Expr) -> sp.Expr:
        if left is sp.S.One or right is sp.S.One:
            return right if left is sp.S.One else left
        return self.dot([(left, right)])

    def dot(self, pairs: Iterable[tuple[sp.Expr, sp.Expr]]) -> sp.Expr:
        key = tuple(pair for pair in pairs if pair[0] is not sp.S.Zero and pair[1] is not sp.S.Zero)
        if key not in self._dots:
            found: dict[sp.Expr, Any] = {}
            for left, right in key:
                self.spend(len(self._split(left)) * len(self._split(right)) * RATIONAL_COST)
                for (a, p), (b, q) in product(self._split(left).items(), self._split(right).items()):
                    for monomial, number in self._product(a, b).items():
                        found[monomial] = found.get(monomial, 0) + p * q * number
            self._dots[key] = sp.Add(*(sp.QQ.to_sympy(number) * m for m, number in found.items() if number))
        return self._dots[key]

    def substituted(self, value: sp.Expr, values: Mapping[sp.Symbol, sp.Expr]) -> sp.Expr:
        """The value with symbols replaced, where they stand as factors raised to whole powers."""
        results = []
        for term in terms(value):
            result = sp.S.One
            for factor in sp.Mul.make_args(term):
                base, power = factor.as_base_exp()
                for part in [values[base]] * int(power) if base in values else [factor]:
                    result = self.times(result, part)
            results.append(result)
        return sp.Add(*results)

    def shortened(self, value: sp.Expr, zeros: Sequence[sp.Expr]) -> sp.Expr:
        """Add multiples of `zeros` for as long as that lowers the sum of the absolute coefficients.

        This removes cancellation: with g·(1 + m) - 1 among the zeros, 1 - g·m becomes g.
        """
        for _ in range(MAX_SHORTENED if 1 < len(terms(value)) <= MAX_SHORTENED else 0):
            if (shorter := self._shorter(value, zeros)) is None:
                break
            value = shorter
        return value

    def _shorter(self, value: sp.Expr, zeros: Sequence[sp.Expr]) -> sp.Expr | None:
        own, present = self._split(value), value.free_symbols
        for zero in (zero for zero in zeros if len(terms(zero)) <= len(own) + 1):
            parts = [part for part in terms(zero) if set() < part.free_symbols <= present]
            for part, term in product(parts, terms(value)):
                if part.free_symbols <= term.free_symbols and is_safe(ratio := term / part):
                    change = [item for p in terms(zero) for item in self._split(ratio * p).items()]
                    if sum(abs(own.get(m, 0) - number) - abs(own.get(m, 0)) for m, number in change) < 0:
                        return value - self.times(ratio, zero)
        return None
