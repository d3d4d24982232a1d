"""Passes over statements: dead ones go, shared values are computed once, and outputs are told apart."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import groupby

import sympy as sp
from sympy.core.function import AppliedUndef

from resolvent.derive.backends.statements import (
    Branch,
    Call,
    Routine,
    Selection,
    Shape,
    Statement,
    Temporary,
    Value,
    expressions_of,
    leaves,
    operands,
    symbols_in,
    with_expressions,
)
from resolvent.derive.kernel.stages import Assignment

# Outputs that share a value of at most this many operations each compute it for themselves.
CHEAP = 6
# What more outputs than this need is computed without asking which are wanted.
MOST_TESTS = 6


def live(routine: Routine) -> Routine:
    """Only the statements that the result needs, each just before its first use. Any order may come in."""
    places = {x: k for k, statement in enumerate(routine.statements) for x in statement.symbols}

    def needs(expression: sp.Basic) -> list[int]:
        return sorted(places[x] for x in expression.free_symbols if x in places)

    # A chain of definitions may be too long for recursion.
    stack = [(k, False) for leaf in leaves(routine.returns) for k in needs(leaf)][::-1]
    seen, ordered = set[int](), []
    while stack:
        k, is_ready = stack.pop()
        if is_ready:
            ordered.append(routine.statements[k])
        elif k not in seen:
            seen.add(k)
            before = [(j, False) for leaf in leaves(operands(routine.statements[k])) for j in needs(leaf)]
            stack += [(k, True), *reversed(before)]
    return replace(routine, statements=ordered)


def _renamed(routine: Routine, names: Mapping[sp.Symbol, sp.Symbol]) -> Routine:
    routine = with_expressions(lambda expression: expression.xreplace(names), routine)
    statements = [
        replace(s, symbol=names.get(s.symbol, s.symbol)) if isinstance(s, Assignment) else s
        for s in routine.statements
    ]
    return replace(routine, statements=statements)


def _inlined(routine: Routine, symbols: Collection[sp.Symbol]) -> Routine:
    """With the values of these symbols written out where they are used. The statements must be in order."""
    values: dict[sp.Symbol, sp.Basic] = {}
    for statement in routine.statements:
        if isinstance(statement, Assignment) and statement.symbol in symbols:
            values[statement.symbol] = statement.value.xreplace(values)
    return live(with_expressions(lambda expression: expression.xreplace(values), routine))


def shared(routine: Routine) -> Routine:
    """The live statements, with each common subexpression computed once."""
    routine = live(routine)
    expressions = expressions_of(routine)
    common, reduced = sp.cse(expressions, symbols=sp.numbered_symbols("shared", cls=Temporary))
    routine = with_expressions(dict(zip(expressions, reduced, strict=True)).__getitem__, routine)
    # A value that has a name needs no temporary too.
    names: dict[sp.Symbol, sp.Symbol] = {}
    statements: list[Statement] = [Assignment(*pair) for pair in common]
    for s in routine.statements:
        if isinstance(s, Assignment) and isinstance(s.value, Temporary) and s.value not in names:
            names[s.value] = s.symbol
        else:
            statements.append(s)
    # A sign is not worth a line.
    signs = {x for x, value in common if value.is_Mul and (-value).is_Atom}
    return _inlined(_renamed(replace(routine, statements=statements), names), signs)


def used_once(statements: Sequence[Statement], returns: Value) -> dict[sp.Symbol, sp.Basic]:
    """The temporaries that are read in one place only, and their values."""
    expressions = leaves([returns, *map(operands, statements)])
    uses = Counter(x for e in expressions for x in sp.preorder_traversal(e) if isinstance(x, Temporary))
    return {s.symbol: s.value for s in statements if isinstance(s, Assignment) and uses[s.symbol] == 1}


def _with_whole_products(routine: Routine) -> Routine:
    """A product that is used once joins the formula that uses it. A sum would lose its order of terms."""
    once = used_once(routine.statements, routine.returns)
    return _inlined(routine, {x for x, value in once.items() if value.is_Mul or value.is_Pow})


def _cheap(statements: Sequence[Statement]) -> Collection[sp.Symbol]:
    """The temporaries that take a few arithmetic operations from values that are not cheap."""
    costs: dict[sp.Symbol, int] = {}
    for s in statements:
        if isinstance(s, Assignment) and isinstance(s.symbol, Temporary) and not s.value.has(sp.Function):
            cost = sum(costs.get(x, max(len(x.args) - 1, 0)) for x in sp.preorder_traversal(s.value))
            if cost <= CHEAP:
                costs[s.symbol] = cost
    return costs


def _with_named_outputs(routine: Routine, names: Sequence[str]) -> tuple[Routine, dict[sp.Symbol, str]]:
    """With a statement for each output that takes any work; and the output that each such symbol is."""
    assigned = {s.symbol for s in routine.statements if isinstance(s, Assignment)}
    statements, returns, outputs = [*routine.statements], [], dict[sp.Symbol, str]()
    for name, value in zip(names, routine.returns, strict=True):
        if not value.is_Atom:
            statements.append(Assignment(sp.Dummy(name), value))
            value = statements[-1].symbols[0]
            outputs[value] = name
        elif value in assigned:
            outputs.setdefault(value, name)
        returns.append(value)
    better = {x: sp.Dummy(name) for x, name in outputs.items() if isinstance(x, Temporary)}
    named = _renamed(replace(routine, statements=statements, returns=returns), better)
    return live(named), {better.get(x, x): name for x, name in outputs.items()}


def by_output(
    routine: Routine, names: Sequence[str], kept: Collection[sp.Symbol] = ()
) -> tuple[list[Routine], Routine]:
    """A routine for each named entry of the result, and one that calls them and returns what this does.

    The caller computes the `kept` symbols and the costly values that outputs share, and hands each routine
    only what it uses. An output that is a number, an argument or an earlier output has no routine.
    """
    routine, outputs = _with_named_outputs(routine, names)
    cheap, caller = _cheap(routine.statements), ""
    # The routines that read each symbol, and the statements of each routine.
    readers = defaultdict[sp.Symbol, set[str]](set, {x: {caller} for x in symbols_in(routine.returns)})
    bodies = defaultdict[str, list[Statement]](list)
    for statement in reversed(routine.statements):
        first, homes = statement.symbols[0], set[str]().union(*(readers[x] for x in statement.symbols))
        if first in outputs:
            homes = {outputs[first]}
        elif first in kept or (len(homes) > 1 and first not in cheap):
            homes = {caller}
        for home in homes:
            bodies[home].insert(0, statement)
        for symbol in symbols_in(operands(statement)):
            readers[symbol] |= homes
    known = dict.fromkeys([*kept, *routine.arguments, *(x for s in routine.statements for x in s.symbols)])
    routines, calls = [], [*bodies[caller]]
    for symbol, name in outputs.items():
        # The last statement is the result, and stays only if the author gave it a name of its own.
        *body, last = bodies[name]
        body, result = (body, operands(last)) if symbol.name == name else (bodies[name], symbol)
        own = {x for statement in body for x in statement.symbols}
        arguments = [x for x in known if name in readers[x] and x not in own]
        routines.append(_with_whole_products(Routine(name, arguments, body, result)))
        calls.append(Call((symbol,), name, arguments, Shape.SCALAR))
    handed = {x for part in routines for x in part.arguments if isinstance(x, Temporary)}
    labels: dict[sp.Symbol, sp.Symbol] = {}
    for s in bodies[caller]:
        if isinstance(s, Assignment) and s.symbol in handed:
            label = s.value.name if isinstance(s.value, AppliedUndef) else f"shared{len(labels) + 1}"
            labels[s.symbol] = sp.Dummy(label)
    routines = [
        replace(_renamed(r, labels), arguments=[labels.get(x, x) for x in r.arguments]) for r in routines
    ]
    return routines, _with_whole_products(live(_renamed(replace(routine, statements=calls), labels)))


def selected(routine: Routine, count: int) -> Selection:
    """Only what the wanted outputs need is computed. Entry k belongs to output k mod `count`."""
    entries = [sp.Dummy("entry") for _ in routine.returns]
    uses = Counter(x for expression in expressions_of(routine) for x in expression.free_symbols)
    calls = {s.symbols[0]: s for s in routine.statements if isinstance(s, Call) and s.shape is Shape.SCALAR}
    statements = [*routine.statements]
    for entry, value in zip(entries, routine.returns, strict=True):
        if value in calls and uses[value] == 1:
            statements[statements.index(calls[value])] = replace(calls[value], symbols=(entry,))
        else:
            statements.append(Assignment(entry, value))
    users = defaultdict[sp.Symbol, set[int]](set, {x: {k % count} for k, x in enumerate(entries)})
    needed: list[tuple[tuple[int, ...], Statement]] = []
    for statement in reversed(statements):
        outputs = set[int]().union(*(users[x] for x in statement.symbols))
        needed.insert(0, (tuple(sorted(outputs)), statement))
        for symbol in symbols_in(operands(statement)):
            users[symbol] |= outputs
    # What more outputs need comes first. All that need its users need a statement, so the order holds.
    needed.sort(key=lambda pair: (-len(pair[0]), pair[0]))
    tested = groupby(needed, lambda pair: pair[0] if len(pair[0]) <= min(count - 1, MOST_TESTS) else ())
    branches = [Branch(outputs, [statement for _, statement in group]) for outputs, group in tested]
    return Selection(routine.name, routine.arguments, branches, entries)
