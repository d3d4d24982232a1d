"""The source that finds the root of one stage, as it is collected."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import sympy as sp

from resolvent.derive.backends.numpy.layout import Item, bracketed
from resolvent.derive.backends.numpy.printer import Printer
from resolvent.derive.backends.numpy.routines import Body
from resolvent.derive.backends.numpy.source import Source, Uses


@dataclass
class RootSource:
    """Functions that state a stage, and lines of `_compute` that set `root<suffix>`, NaN where it fails."""

    printer: Printer
    # The symbols that the stage depends on, and the name of the list that holds their values.
    given: Sequence[sp.Symbol]
    values: str
    suffix: str
    # Notes the names in the lines.
    use: Uses
    functions: dict[str, Source] = field(default_factory=dict)
    lines: list[str] = field(default_factory=list)
    # Python for the status of a point where it fails, if that may be other than no convergence.
    failure: str = ""

    def define(self, name: str, *definition: Any, doc: str = "", printer: Printer | None = None) -> str:
        """Add a function, defined as for `Printer.function`, and return its name with the suffix."""
        name, printer = name + self.suffix, printer or self.printer
        if name in self.functions:
            return name
        routine = printer.routine(name, *definition, doc=doc)
        body, arguments = Body(routine, printer.dialect), routine.arguments
        # A solver hands all its functions the same arguments. The last, which this one ignores, go unnamed.
        count = max((k + 1 for k, x in enumerate(arguments) if x in body.read), default=0)
        self.functions[name] = body.source(name, arguments[:count], takes_more=count < len(arguments))
        return name

    def call(self, targets: str, function: str, *arguments: Item) -> None:
        """Add a line that sets the `targets`, which are separated by spaces and gain the suffix."""
        names = ", ".join(target + self.suffix for target in targets.split())
        self.lines += bracketed(f"{names} = {self.use(function)}(", arguments, ")")
