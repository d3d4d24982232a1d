"""A function as statements with shapes, in no language. Passes rewrite it, and a printer spells it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any, TypeAlias

import sympy as sp

from resolvent.derive.kernel.stages import Assignment
from resolvent.derive.language.expectation import Expectation

# An expression, the name of another function, or a list of values: a vector, or a matrix by rows.
Value: TypeAlias = Any


class Shape(IntEnum):
    """What a value holds for each point."""

    SCALAR = 0
    VECTOR = 1
    MATRIX = 2


def shape_of(value: Value) -> Shape:
    if not isinstance(value, list | tuple):
        return Shape.SCALAR
    return Shape(1 + shape_of(value[0])) if value else Shape.VECTOR


class Temporary(sp.Dummy):
    """A value that the author did not name."""

    @classmethod
    def class_key(cls) -> Any:
        """It takes the place of any other dummy among the terms of a sum."""
        return sp.Dummy.class_key()


@dataclass(frozen=True)
class Call:
    """`symbols = function(*arguments)`, where the function returns a scalar or a vector."""

    symbols: tuple[sp.Symbol, ...]
    function: str
    arguments: Sequence[Value]
    shape: Shape = Shape.VECTOR


Statement: TypeAlias = Assignment | Call


@dataclass(frozen=True)
class Routine:
    """Each symbol is set once. It returns a value, or for a tuple several."""

    name: str
    arguments: Sequence[sp.Symbol]
    statements: Sequence[Statement]
    returns: Value
    doc: str = ""


@dataclass(frozen=True)
class Branch:
    """Statements that run only if one of these outputs is wanted. With no outputs, they always run."""

    outputs: tuple[int, ...]
    statements: Sequence[Statement]


@dataclass(frozen=True)
class Selection:
    """A routine that is first told which outputs are wanted. An entry that no branch sets is 0."""

    name: str
    arguments: Sequence[sp.Symbol]
    branches: Sequence[Branch]
    entries: Sequence[sp.Symbol]


def leaves(value: Value) -> Iterator[sp.Basic]:
    """The expressions in a value."""
    if isinstance(value, list | tuple):
        for item in value:
            yield from leaves(item)
    elif not isinstance(value, str):
        yield sp.S(value)


def outer_nodes(formula: sp.Basic, kinds: tuple[type, ...]) -> list[Any]:
    """The nodes of these classes that are inside no other, each once. Sorting them would take far longer."""
    found, seen, waiting = [], set(), [formula]
    while waiting:
        if (node := waiting.pop()) not in seen:
            seen.add(node)
            found += [node] * isinstance(node, kinds)
            waiting += () if isinstance(node, kinds) else reversed(node.args)
    return found


def means_in(formula: sp.Basic) -> list[Expectation]:
    return outer_nodes(formula, (Expectation,))


def mapped(function: Callable[[sp.Basic], Any], value: Value) -> Value:
    """The value in the same shape, with the function applied to each expression."""
    if isinstance(value, list | tuple):
        items = [mapped(function, item) for item in value]
        return tuple(items) if isinstance(value, tuple) else items
    return value if isinstance(value, str) else function(sp.S(value))


def operands(statement: Statement) -> Value:
    return statement.value if isinstance(statement, Assignment) else statement.arguments


def symbols_in(value: Value) -> set[sp.Symbol]:
    return {symbol for leaf in leaves(value) for symbol in leaf.free_symbols}


def with_operands(function: Callable[[sp.Basic], sp.Basic], statement: Statement) -> Statement:
    """The statement with the function applied to each expression that it reads."""
    if isinstance(statement, Assignment):
        return replace(statement, value=function(sp.S(statement.value)))
    return replace(statement, arguments=mapped(function, statement.arguments))


def with_expressions(function: Callable[[sp.Basic], sp.Basic], routine: Routine) -> Routine:
    """The routine with the function applied to each expression that it reads or returns."""
    statements = [with_operands(function, statement) for statement in routine.statements]
    return replace(routine, statements=statements, returns=mapped(function, routine.returns))


def expressions_of(routine: Routine) -> list[sp.Basic]:
    return [*leaves([routine.returns, *map(operands, routine.statements)])]
