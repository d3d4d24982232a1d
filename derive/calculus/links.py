"""Shared formulas as stages: one assignment for each link of a chain, and one for each derivative of it."""

from collections.abc import Callable, Iterable

import sympy as sp

from resolvent.derive.calculus.expansion import expanded
from resolvent.derive.calculus.expectations.calculus import reduce_expectations
from resolvent.derive.calculus.implicit import partial, partial_alike
from resolvent.derive.kernel.stages import Assignment, Stage
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.operators import carried_out
from resolvent.derive.language.shared import Shared, facts_of, in_order, reached, stand_ins
from resolvent.derive.language.steps import Step, equal


class Links:
    """`differentiate` takes the derivative of one link's formula, and `announce` is told of each new link."""

    def __init__(
        self,
        stages: list[Stage],
        steps: list[Step],
        differentiate: Callable[[sp.Expr, sp.Symbol], sp.Expr],
        announce: Callable[[sp.Symbol, set[sp.Symbol]], None],
    ) -> None:
        self._stages, self._steps = stages, steps
        self._differentiate, self._announce = differentiate, announce
        self._symbols: dict[Shared, sp.Expr] = {}
        # For each link, the symbols other than links that it depends on, through earlier ones too.
        self.inputs: dict[sp.Symbol, set[sp.Symbol]] = {}
        # Means are differentiated as they were stated, before any closed form.
        self._stated: dict[sp.Symbol, sp.Expr] = {}
        self._slopes: dict[sp.Symbol, dict[sp.Symbol, sp.Expr]] = {}
        self._forms: dict[sp.Expr, sp.Expr] = {}
        self._origins: dict[sp.Symbol, tuple[str, tuple[str, ...]]] = {}

    def of(self, formula: sp.Expr) -> sp.Expr:
        """The formula with a symbol for each shared formula."""
        for node in reached(formula, self._symbols):
            value = carried_out(self._named(expanded(node.value)), self._differentiate)
            self._symbols[node] = self._link(node.name, (), value, "Definitions that are computed in turn.")
        return self._named(formula)

    def _named(self, formula: sp.Expr) -> sp.Expr:
        names = {node: self._symbols[node] for node in formula.atoms(Shared)}
        return formula.xreplace(names) if names else formula

    def among(self, formula: sp.Basic) -> list[sp.Symbol]:
        return sorted((x for x in formula.free_symbols if x in self.inputs), key=sp.default_sort_key)

    def sources(self, symbols: Iterable[sp.Symbol]) -> set[sp.Symbol]:
        """The symbols, with each link replaced by what it depends on."""
        return set().union(*(self.inputs.get(x, {x}) for x in symbols))

    def _link(self, stem: str, index: tuple[str, ...], value: sp.Expr, reason: str) -> sp.Expr:
        if value.is_Atom:
            return value
        order = "" if not index else "d" if len(index) == 1 else f"d{len(index)}"
        reduced = self._reduced(value)
        symbol = sp.Dummy(order + stem + "".join(f"_d{x}" for x in index), **facts_of(value))
        self._stated[symbol], self._origins[symbol] = value, (stem, index)
        self.inputs[symbol] = self.sources(value.free_symbols)
        self._stages.append(Assignment(symbol, reduced, is_link=True))
        self._announce(symbol, self.inputs[symbol])
        earlier = self._steps.pop().formulas if self._steps and self._steps[-1].reason == reason else ()
        self._steps.append(Step(reason, (*earlier, equal(symbol, reduced))))
        return symbol

    def _reduced(self, value: sp.Expr) -> sp.Expr:
        """Links of one form are reduced alike, so the steps are shown for the first of them."""
        if not value.has(Expectation):
            return value
        names = stand_ins(value)
        if (form := value.xreplace(names)) not in self._forms:
            self._forms[form] = reduce_expectations(value, self._steps).xreplace(names)
        return self._forms[form].xreplace({stand_in: x for x, stand_in in names.items()})

    def slope(self, link: sp.Symbol, x: sp.Symbol) -> sp.Expr:
        """Total in a parameter, and partial in an unknown."""
        slopes = self._slopes.setdefault(x, {})
        for symbol in in_order([link], lambda symbol: self.among(self._stated[symbol]), slopes):
            stem, index = self._origins[symbol]
            value = self._differentiate(self._stated[symbol], x)
            reason = f"Differentiate them in {x.name}, by the chain rule."
            slopes[symbol] = self._link(stem, (*index, x.name), value, reason)
        return slopes[link]

    def partial(self, formula: sp.Expr, x: sp.Symbol) -> sp.Expr:
        """∂formula/∂x through the links. If x is a parameter, none of them may hold an unknown."""
        moving = (link for link in self.among(formula) if x in self.inputs[link])
        return sp.Add(partial(formula, x), *(partial_alike(formula, s) * self.slope(s, x) for s in moving))
