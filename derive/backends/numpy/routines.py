"""Statements as the text of one Python function."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import sympy as sp

from resolvent.derive.backends.numpy.expressions import ExpressionPrinter, grouped
from resolvent.derive.backends.numpy.layout import WIDTH, bracketed, docstring, packed
from resolvent.derive.backends.numpy.names import LocalNames
from resolvent.derive.backends.numpy.source import Source, Uses
from resolvent.derive.backends.passes import used_once
from resolvent.derive.backends.statements import (
    Routine,
    Selection,
    Shape,
    Statement,
    Temporary,
    Value,
    mapped,
    operands,
    shape_of,
    symbols_in,
)
from resolvent.derive.kernel.stages import Assignment

_ANNOTATIONS = {Shape.SCALAR: "Array", Shape.VECTOR: "list[Array]", Shape.MATRIX: "list[list[Array]]"}


@dataclass(frozen=True)
class Dialect:
    """How formulas are spelled."""

    # Inexact constants are built from the symbols ONE and PI, so that they have the working precision.
    guarded: bool = False
    complex_valued: bool = False
    # Constants are float32.
    single: bool = False
    # What to write for a function or a constant of NumPy or the runtime. It may refuse by raising.
    spelling: Callable[[str], str] = str


def _annotation(returns: Value) -> str:
    if not isinstance(returns, tuple):
        return _ANNOTATIONS[shape_of(returns)]
    parts = [*map(_annotation, returns)]
    return "tuple[Array, ...]" if set(parts) == {"Array"} else f"tuple[{', '.join(parts)}]"


def _are_tests(returns: Value) -> bool:
    """Tests give truth values, and compare the real parameters of a complex model. Array suits neither."""
    return any(isinstance(x, sp.Rel | sp.And | sp.Or) for x in sp.flatten([returns]))


class Body:
    """The lines of one function. No variable hides one of the `functions` that it calls."""

    def __init__(
        self, routine: Routine | Selection, dialect: Dialect, functions: Collection[str] = ()
    ) -> None:
        self.lines: list[str] = []
        # The symbols that the lines read, which for a constant only the printer knows.
        self.read: set[sp.Symbol] = set()
        self._routine, self._dialect, self._use, self._indent = routine, dialect, Uses(), 4
        self._names = LocalNames(functions)
        self._variables = {x: self._names[x] for x in routine.arguments}
        if isinstance(routine, Selection):
            statements = [statement for branch in routine.branches for statement in branch.statements]
            self._variables |= {x: f"_values[{k}]" for k, x in enumerate(routine.entries)}
            returns: Value = [*routine.entries]
        else:
            statements, returns = [*routine.statements], routine.returns
        self._needed = symbols_in([returns, *map(operands, statements)])
        self._inline = used_once(statements, returns)
        # Brackets around a name are not worth a line.
        values = (
            (s.symbol, s.value)
            for s in statements
            if isinstance(s, Assignment) and isinstance(s.symbol, Temporary)
        )
        self._inline |= {
            x: value for x, value in values if isinstance(value, grouped) and value.args[0].is_Atom
        }
        named = (x for statement in statements for x in statement.symbols if not isinstance(x, Temporary))
        margin = max((len(self._variable(x)) for x in named if x in self._needed), default=0)
        width = WIDTH - max(margin + 11, 22)
        self._print = ExpressionPrinter(
            self._name,
            self._hoist,
            width,
            dialect.guarded,
            dialect.complex_valued,
            dialect.single,
            self._spell,
            self._inline,
        )
        if isinstance(routine, Selection):
            self._select(routine)
        else:
            self._run(routine)

    def source(self, name: str, arguments: Sequence[sp.Symbol], takes_more: bool = False) -> Source:
        """The function. If it `takes_more`, it ignores any further arguments."""
        values = [*self._routine.entries] if isinstance(self._routine, Selection) else self._routine.returns
        array = self._use("Value" if _are_tests(values) else "Array")
        returns = _annotation(values).replace("Array", array)
        signature = [f"{self._variable(x)}: {array}" for x in arguments] + [f"*_: {array}"] * takes_more
        signature = ["_wanted: list[bool]"] * isinstance(self._routine, Selection) + signature
        return self._use.source(*packed(f"def {name}(", signature, f") -> {returns}:", 0), *self.lines)

    def _run(self, routine: Routine) -> None:
        self.lines += docstring([routine.doc], 4) if routine.doc else []
        for statement in routine.statements:
            self._write(statement)
        items = mapped(self._print, routine.returns)
        if isinstance(items, str):
            self.lines.append(f"    return {items}")
        elif isinstance(items, list):
            self.lines += bracketed("return [", items, "]")
        else:
            single = bracketed("return ", items, "")
            self.lines += single if len(single) == 1 else bracketed("return (", items, ")")

    def _select(self, selection: Selection) -> None:
        self.lines.append(f"    _values: list[Array] = [0.0] * {len(selection.entries)}")
        for branch in selection.branches:
            self._indent = 8 if branch.outputs else 4
            if branch.outputs:
                self.lines.append(f"    if {' or '.join(f'_wanted[{k}]' for k in branch.outputs)}:")
            for statement in branch.statements:
                self._write(statement)
        self.lines.append("    return _values")

    def _write(self, statement: Statement) -> None:
        if statement.symbols[0] in self._inline:
            return
        margin, right = " " * self._indent, mapped(self._print, operands(statement))
        if isinstance(statement, Assignment):
            self.lines.append(f"{margin}{self._variable(statement.symbol)} = {right}")
            return
        targets = [self._variable(x) if x in self._needed else "_" for x in statement.symbols]
        left = (
            ", ".join(targets) if len(targets) > 1 or statement.shape is Shape.SCALAR else f"[{targets[0]}]"
        )
        if len(targets) > 1 and len(left) > WIDTH // 2:
            self.lines += [f"{margin}[", *(f"{margin}    {target}," for target in targets)]
            left = "]"
        self.lines += bracketed(f"{left} = {self._spell(statement.function)}(", right, ")", self._indent)

    def _spell(self, name: str) -> str:
        return self._use(self._dialect.spelling(name))

    def _variable(self, symbol: sp.Symbol) -> str:
        if symbol not in self._variables:
            is_named = not isinstance(symbol, Temporary)
            self._variables[symbol] = self._names[symbol] if is_named else self._names.temporary()
        return self._variables[symbol]

    def _name(self, symbol: sp.Symbol) -> str:
        self.read.add(symbol)
        return self._variable(symbol)

    def _hoist(self, text: str) -> str:
        name = self._names.temporary()
        self.lines.append(f"{' ' * self._indent}{name} = {text}")
        return name


def print_routine(routine: Routine | Selection, dialect: Dialect, functions: Collection[str] = ()) -> Source:
    return Body(routine, dialect, functions).source(routine.name, routine.arguments)
