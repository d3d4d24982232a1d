"""Chains that hold an unknown, inside the system. They move with the root, so no stage can compute them."""

from collections.abc import Callable
from functools import lru_cache

import sympy as sp

from resolvent.derive.calculus.implicit import partial
from resolvent.derive.calculus.links import Links
from resolvent.derive.language import records
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.functions import unfold
from resolvent.derive.language.operators import Binder, carried_out
from resolvent.derive.language.shared import (
    PASTED_DEPTH,
    PASTED_SIZE,
    Shared,
    held,
    in_order,
    pasted,
    reached,
)
from resolvent.derive.language.steps import Step, equal

REASON = "Definitions that move with the root. Their derivatives follow by the chain rule."


class Nested(Shared):
    """A smooth closed form that a Kernel keeps under its name. The back ends compute each once."""

    def _eval_derivative(self, symbol: sp.Symbol) -> sp.Expr:
        slopes = _slopes(symbol)
        for node in in_order([self], lambda node: held(node.value), slopes):
            slopes[node] = _kept(f"d{node.name}_d{symbol.name}", partial(node.value, symbol))
        return slopes[self]


@lru_cache(maxsize=32)
def _slopes(_: sp.Symbol) -> dict[Nested, sp.Expr]:
    return {}


def _kept(name: str, value: sp.Expr) -> sp.Expr:
    return value if value.is_Atom else Nested.of(name, value)


def _is_smooth(value: sp.Expr) -> bool:
    """Whether it hides nothing that the solvers and the derivatives look for in an equation."""
    plain = unfold(value)
    is_kinked = any(records.switches(node) for node in sp.preorder_traversal(plain))
    return not (is_kinked or plain.has(Expectation, Binder, sp.I, *records.NOT_HOLOMORPHIC))


def in_system(moving: set[sp.Symbol], links: Links, steps: list[Step]) -> Callable[[sp.Expr], sp.Expr]:
    """Prepares formulas of the system. `moving` are the symbols that change while the root is sought."""
    kept: dict[Shared, sp.Expr] = {}

    def moves(node: Shared) -> bool:
        return not moving.isdisjoint(node.free_symbols)

    def named(formula: sp.Expr) -> sp.Expr:
        return formula.xreplace({x: kept[x] if moves(x) else links.of(x) for x in held(formula)})

    def prepared(formula: sp.Expr) -> sp.Expr:
        chain = [node for node in reached(formula) if moves(node)]
        if all(_is_smooth(node.value) for node in chain):
            new = [node for node in chain if node not in kept]
            for node in new:
                kept[node] = _kept(node.name, unfold(carried_out(named(node.value), links.partial)))
            shown = [equal(x, x.value) for x in map(kept.get, new) if isinstance(x, Nested)]
            steps.extend([Step(REASON, tuple(shown))] if shown else [])
            return named(formula) if formula.has(Shared) else formula
        if (whole := pasted(formula, moves)) is None:
            raise InputError(
                "a chain of definitions that holds an unknown, and also a mean, a kink or a complex part, is "
                f"written out in the system. This one has more than {PASTED_SIZE:,} terms or {PASTED_DEPTH} "
                "levels. Shorten it, or make some of its links unknowns, each with its equation."
            )
        return links.of(whole)

    return prepared
