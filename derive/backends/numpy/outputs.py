"""One function for each output, and the functions that select among them."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import sympy as sp

from resolvent.derive.backends.numpy.expressions import ONE, PI
from resolvent.derive.backends.numpy.library import public_names
from resolvent.derive.backends.numpy.names import LocalNames
from resolvent.derive.backends.numpy.routines import Body, Dialect, print_routine
from resolvent.derive.backends.numpy.source import Source
from resolvent.derive.backends.passes import by_output, selected, shared
from resolvent.derive.backends.statements import Call, Routine, Shape


def print_selecting(
    routine: Routine, count: int, dialect: Dialect, functions: Collection[str] = ()
) -> Source:
    """The routine, with a first argument that says which of its `count` outputs are wanted."""
    return print_routine(selected(routine, count), dialect, functions)


class OutputFunctions:
    """The first form of each output gets its name. A later one that prints differently is a `variant`."""

    def __init__(self, outputs: Sequence[str], shares_within: bool = False) -> None:
        # Whether common subexpressions are yet to be found, in each function for itself.
        self._shares_within = shares_within
        self.functions: list[Source] = []
        self.variants: list[Source] = []
        names = LocalNames(public_names())
        self._names = {output: names[sp.Dummy(output)] for output in outputs}
        self._first: dict[str, Source] = {}

    def caller(self, routine: Routine, dialect: Dialect, kept: Collection[sp.Symbol] = ()) -> Source:
        """The routine, which returns the outputs, as calls of those wanted. It computes the `kept`."""
        parts, caller = by_output(routine, [*self._names], kept)
        parts = [*map(shared, parts)] if self._shares_within else parts
        defined = {part.name: self._define(part, dialect) for part in parts}
        statements = [*caller.statements]
        for k, call in enumerate(statements):
            if isinstance(call, Call) and call.shape is Shape.SCALAR:
                function, arguments = defined[call.function]
                statements[k] = replace(call, function=function, arguments=arguments)
        functions = [function for function, _ in defined.values()]
        return print_selecting(replace(caller, statements=statements), len(self._names), dialect, functions)

    def _define(self, routine: Routine, dialect: Dialect) -> tuple[str, list[sp.Symbol]]:
        """The name and the arguments of a function that computes it."""
        body, name = Body(routine, dialect), self._names[routine.name]
        arguments = [x for x in routine.arguments if x not in (ONE, PI)]
        arguments += [x for x in (ONE, PI) if x in body.read]
        source = body.source(name, arguments)
        if name not in self._first:
            self._first[name] = source
            self.functions.append(source)
        elif source != self._first[name]:
            name = f"_guarded_form_of_{name}"
            self.variants.append(body.source(name, arguments))
        return name, arguments
