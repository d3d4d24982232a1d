"""The source that finds the root of one stage, as it is collected."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import sympy as sp

from resolvent.derive.backends.numpy.layout import Item, bracketed
from resolvent.derive.backends.numpy.printer import Printer


@dataclass
class RootSource:
    """Functions that state a stage, and lines of `_compute` that set `root<suffix>`, NaN where it fails."""

    printer: Printer
    # The symbols that the stage depends on, and the name of the list that holds their values.
    given: Sequence[sp.Symbol]
    values: str
    suffix: str
    functions: list[str] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)
    # Python for the status of a point where it fails.
    failure: str = "_NO_CONVERGENCE"

    def define(self, name: str, *definition: Any, doc: str = "", printer: Printer | None = None) -> str:
        """Add a function, defined as for `Printer.function`, and return its name with the suffix."""
        name += self.suffix
        self.functions.append((printer or self.printer).function(name, *definition, doc=doc))
        return name

    def call(self, targets: str, function: str, *arguments: Item) -> None:
        """Add a line that sets the `targets`, which are separated by spaces and gain the suffix."""
        names = ", ".join(target + self.suffix for target in targets.split())
        self.lines += bracketed(f"{names} = {function}(", arguments, ")")
