"""Printed Python, with the names that it takes from the runtime and its imports."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from resolvent.derive.backends.numpy.layout import function_source


@dataclass(frozen=True)
class Source:
    """Top-level definitions. A function of NumPy is named in full, as "np.exp"."""

    text: str
    uses: frozenset[str] = frozenset()


@dataclass(frozen=True, kw_only=True)
class Deferred(Source):
    """A function with no text yet. `printed()` gives definitions that include it and all that it calls."""

    name: str
    printed: Callable[[], Sequence[Source]]


class Uses(set[str]):
    """Notes each name as it is written into a line, as in `f"x = {use('np.exp')}(y)"`."""

    def __call__(self, name: str) -> str:
        self.add(name)
        return name

    def source(self, *lines: str) -> Source:
        """The lines, with every name noted so far."""
        return Source("\n".join(lines), frozenset(self))

    def function(self, name: str, arrays: Sequence[str], body: Sequence[str]) -> Source:
        """A function from arrays to an array."""
        return self.source(function_source(name, arrays, body, self("Array")))
