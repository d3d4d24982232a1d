"""The formulas of [recursion] to an Iteration."""

from collections.abc import Callable, Mapping
from contextlib import suppress

import sympy as sp

from resolvent.derive.language.domains import Domain
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.model import Iteration, State
from resolvent.derive.language.operators import Substitution
from resolvent.reading.ambiguities import refuse_idle_derivative
from resolvent.reading.binders import is_whole
from resolvent.reading.declarations import Declarations, Formula
from resolvent.reading.domains import contains
from resolvent.reading.names import located

Symbols = Mapping[str, sp.Symbol]
# Reads a formula, with these symbols for the declared names.
Reader = Callable[[Formula, Symbols], sp.Expr]


def with_signs(found: Declarations, symbols: Symbols, read: Reader) -> dict[str, sp.Symbol]:
    """The symbols, in which a state knows its sign if that follows by induction."""
    signs = {
        name: ["positive", "nonnegative"]
        for name in found.states
        if symbols[name] == sp.Symbol(name, real=True)
    }
    while True:
        tried = {
            **symbols,
            **{name: sp.Symbol(name, **{left[0]: True}) for name, left in signs.items() if left},
        }
        lost = [name for name, left in signs.items() if left]
        with suppress(InputError):
            lost = [
                name
                for name in lost
                if not all(getattr(read(f, tried), f"is_{signs[name][0]}") for f in found.moves[name])
            ]
        if not lost:
            return tried
        for name in lost:
            del signs[name][0]


def read_recursion(
    found: Declarations, symbols: Symbols, domains: Mapping[str, Domain], read: Reader
) -> Iteration | None:
    if found.steps is None:
        return None
    own, states = {symbols[name] for name in found.states}, []
    steps = read(found.steps, symbols)
    if not is_whole(steps) or not {x.name for x in steps.free_symbols} <= set(found.parameters):
        raise InputError(f"{found.steps.place}: give a whole number, or a formula in integer parameters.")
    for name, (first, step) in found.moves.items():
        state = State(symbols[name], domains[name], read(first, symbols), read(step, symbols))
        if held := sorted(x.name for x in state.initial.free_symbols & own):
            raise InputError(f"{first.place}: it uses the state {held[0]}. Write that state's first value.")
        if contains(state.domain, state.initial) is False:
            raise InputError(f"{first.place}: it is outside the domain, {state.domain}.")
        with located(step.place):
            if any(node.args[0].free_symbols & own for node in state.next.atoms(Substitution)):
                raise InputError("subs would run the recursion inside itself. Use it in an output.")
            refuse_idle_derivative(state.next, own, list(symbols.values()), {})
        states.append(state)
    return Iteration(steps, tuple(states))
