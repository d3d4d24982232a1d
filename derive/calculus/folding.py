"""Finding a named formula inside another. Matching only proposes; substituting back decides."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice, permutations

import sympy as sp

from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.operators import Binder

# How many ways to fill in a function's arguments are tried at one place.
MAX_TRIALS = 60
_CALLS = (sp.Function, sp.Max, sp.Min)
Values = dict[sp.Symbol, sp.Expr]


@dataclass(frozen=True)
class Name:
    """`head` stands for `body`. Both are formulas in the `arguments`, which may take any value."""

    head: sp.Expr
    body: sp.Expr
    arguments: tuple[sp.Symbol, ...] = ()

    def found_in(
        self, node: sp.Expr
    ) -> tuple[sp.Expr, Callable[[sp.Expr, sp.Expr], sp.Expr], sp.Expr] | None:
        """The head with its arguments, what joins that to the rest of the node, and the rest."""
        found = []
        with suppress(TypeError, ValueError):  # SymPy refuses to order what is not real.
            for values in islice(self._proposals(node), MAX_TRIALS):
                if len(values) == len(self.arguments) and (place := _place(self.body.xreplace(values), node)):
                    found.append((self.head.xreplace(values), *place))
        return min(found, key=lambda x: sp.count_ops(x[0]) + sp.count_ops(x[2]), default=None)

    def _proposals(self, node: sp.Expr) -> Iterator[Values]:
        if not self.arguments:
            return iter([{}])
        if not all(node.has(call.func) for call in self.body.atoms(*_CALLS)):
            return iter([])
        whole = self._matches(self.body, node, {})
        if self.body.func is not node.func or not (node.is_Add or node.is_Mul):
            return whole
        return chain(self._among(_by_size(_cores(self.body)), _cores(node), {}), whole)

    def _is_open(self, pattern: sp.Basic, values: Values) -> bool:
        return any(x not in values for x in pattern.free_symbols.intersection(self.arguments))

    def _among(
        self, patterns: Sequence[sp.Expr], parts: Sequence[sp.Expr], values: Values
    ) -> Iterator[Values]:
        """Each pattern as one of the parts, until every argument has a value."""
        if not (patterns := [p for p in patterns if self._is_open(p, values)]):
            yield values
            return
        for part in parts:
            for more in self._matches(patterns[0], part, values):
                yield from self._among(patterns[1:], parts, more)

    def _in_turn(self, pairs: Sequence[tuple[sp.Basic, sp.Basic]], values: Values) -> Iterator[Values]:
        if not pairs:
            yield values
            return
        for more in self._matches(*pairs[0], values):
            yield from self._in_turn(pairs[1:], more)

    def _matches(self, pattern: sp.Basic, node: sp.Basic, values: Values) -> Iterator[Values]:
        if not self._is_open(pattern, values):
            yield from [values] * (pattern.xreplace(values) == node)
        elif pattern.is_Pow and pattern.exp == -1 and isinstance(node, sp.Expr):
            yield from self._matches(pattern.base, 1 / node, values)
        elif pattern in self.arguments:
            yield from [{**values, pattern: node}] * isinstance(node, sp.Expr)
        elif (pattern.is_Add or pattern.is_Mul) and isinstance(node, sp.Expr):
            yield from self._operands(pattern, node, values)
        elif pattern.func is node.func and len(pattern.args) == len(node.args):
            if isinstance(pattern, Expectation):
                yield from self._in_turn(
                    [(pattern.law, node.law), (pattern.integrand, node.integrand)], values
                )
                return
            if isinstance(pattern, Binder):
                body = pattern.body.xreplace({pattern.variable: node.variable})
                others = zip(pattern.args[1:], node.args[1:], strict=True)
                yield from self._in_turn([*others, (body, node.body)], values)
                return
            is_symmetric = isinstance(node, sp.Max | sp.Min) and len(node.args) < 4
            for parts in permutations(node.args) if is_symmetric else [node.args]:
                pairs = dict(zip(pattern.args, parts, strict=True))
                yield from self._in_turn([(p, pairs[p]) for p in _by_size(list(pairs))], values)

    def _operands(self, pattern: sp.Expr, node: sp.Expr, values: Values) -> Iterator[Values]:
        """Each open operand takes one of the node's, and the last takes all that is left."""

        def without(total: sp.Expr, part: sp.Expr) -> sp.Expr:
            return total - part if pattern.is_Add else total / part

        unknown, known = sp.sift(pattern.args, lambda p: self._is_open(p, values), binary=True)
        unknown, left = _by_size(unknown), without(node, pattern.func(*known).xreplace(values))
        if len(unknown) == 1:
            yield from self._matches(unknown[0], left, values)
            return
        for first in unknown[:1] if unknown[0].has(*_CALLS) else unknown:
            others = pattern.func(*(p for p in unknown if p != first))
            for part in pattern.func.make_args(left):
                for more in self._matches(first, part, values):
                    yield from self._matches(others, without(left, part), more)


def _by_size(patterns: Sequence[sp.Basic]) -> list[sp.Basic]:
    """Calls first, since they match in the fewest ways."""
    return sorted(patterns, key=lambda p: (not p.has(*_CALLS), -sp.count_ops(p)))


def _cores(node: sp.Expr) -> list[sp.Expr]:
    """The terms without their numbers, or the factors without their powers."""
    return [x.as_coeff_Mul()[1] if node.is_Add else x.base if x.is_Pow else x for x in node.args]


def _powers(product: sp.Expr) -> dict[sp.Expr, sp.Expr]:
    """The exponent of each base. A base that stands twice, as in exp(a)·exp(b), counts as two."""
    pairs = [x.as_base_exp() for x in sp.Mul.make_args(product)]
    bases = [base for base, _ in pairs]
    return dict((b, p) if bases.count(b) == 1 else (b**p, sp.S.One) for b, p in pairs)


def _place(body: sp.Expr, node: sp.Expr) -> tuple[Callable[[sp.Expr, sp.Expr], sp.Expr], sp.Expr] | None:
    """The node as c·body + rest, or as bodyᵏ·rest, if every part of the body stands in it."""
    if body == node:
        return lambda head, _: head, sp.S.Zero
    if body.is_Add and node.is_Add:
        own, terms = body.as_coefficients_dict(), node.as_coefficients_dict()
        ratios = {terms.get(term, sp.S.Zero) / number for term, number in own.items()}
        if len(ratios) == 1 and (c := ratios.pop()) != 0:
            return lambda head, rest: c * head + rest, node - c * body
    if body.is_Mul and node.is_Mul:
        (number, product), (scale, others) = body.as_coeff_Mul(), node.as_coeff_Mul()
        powers, factors = _powers(product), _powers(others)
        ratios = {factors.get(base, sp.S.Zero) / power for base, power in powers.items()}
        if len(ratios) == 1 and (k := ratios.pop()).is_Integer and k != 0:
            rest = (base**power for base, power in factors.items() if base not in powers)
            # 3·x is not a multiple of 2·x that anyone would recognise.
            if product.is_Mul or abs(number**k) == abs(scale):
                return lambda head, rest: head**k * rest, sp.Mul(scale / number**k, *rest)
    return None
