"""The passes over statements."""

import sympy as sp

from resolvent.derive.backends.passes import by_output, live, selected, shared
from resolvent.derive.backends.statements import Call, Routine, Shape, shape_of
from resolvent.derive.kernel.stages import Assignment

x, y, a, b, c = sp.symbols("x y a b c")


def routine(statements, returns):
    return Routine("f", [x, y], statements, returns)


def test_shapes():
    values = [x, [], [x, y], [[x], [y]]]
    assert [*map(shape_of, values)] == [Shape.SCALAR, Shape.VECTOR, Shape.VECTOR, Shape.MATRIX]


def test_dead_statements_go_and_the_rest_are_put_in_order():
    solve = Call((a, c), "solve", [[[x, 1], [1, y]], [1, 2]])
    statements = [Assignment(b, a + 1), Assignment(sp.Dummy(), x), solve]
    assert live(routine(statements, b)).statements == [solve, statements[0]]


def test_a_chain_longer_than_the_stack():
    links = [x, *sp.symbols("d:3000")]
    statements = [Assignment(links[k + 1], links[k] + 1) for k in range(3000)]
    assert live(routine(statements[::-1], links[-1])).statements == statements


def test_a_shared_value_keeps_its_name():
    found = shared(routine([Assignment(a, sp.exp(x * y))], [a + 1, sp.exp(x * y) + 2]))
    assert found.statements == [Assignment(a, sp.exp(x * y))] and found.returns == [a + 1, a + 2]


def test_outputs_repeat_what_is_cheap_and_are_handed_what_is_not():
    costly = sp.exp(x)
    outputs = [costly / (y + 1), costly ** (y + 1), x, sp.sin(costly / (y + 1))]
    parts, caller = by_output(shared(routine([], outputs)), ["p", "q", "r", "s"])
    arguments = {part.name: [symbol.name for symbol in part.arguments] for part in parts}
    assert arguments == {"p": ["y", "shared1"], "q": ["y", "shared1"], "s": ["p"]}
    assert [s.value for s in caller.statements if isinstance(s, Assignment)] == [costly]


def test_a_statement_runs_only_for_the_outputs_that_need_it():
    statements = [Assignment(a, x + y), Assignment(b, a**2), Assignment(c, 1 / a)]
    selection = selected(routine(statements, [b, b + c, a]), 3)
    tests = {s.symbol: branch.outputs for branch in selection.branches for s in branch.statements}
    assert [tests[symbol] for symbol in (a, b, c, *selection.entries)] == [(), (0, 1), (1,), (0,), (1,), (2,)]
