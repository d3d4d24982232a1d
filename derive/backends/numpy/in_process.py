"""Printed functions, run on the runtime as it is imported, for modules that never leave this process.

That spares reading, pruning and compiling the runtime. And the adaptive quadrature behind a grid, which takes
longest to print and is seldom called, is printed on its first call.
"""

from collections.abc import Callable, Iterable
from functools import partial, wraps
from typing import Any

from resolvent.derive.backends.numpy.library import runtime_namespace
from resolvent.derive.backends.numpy.source import Deferred, Source
from resolvent.derive.runtime.quadrature import _TAKES_DECIMALS
from resolvent.derive.runtime.sums import _digits, _infinite_sum
from resolvent.derive.runtime.wide import _OutOfReachError


def _without_decimal_means(function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def limited(*arguments: Any, **named: Any) -> Any:
        token = _TAKES_DECIMALS.set(False)
        try:
            return function(*arguments, **named)
        finally:
            _TAKES_DECIMALS.reset(token)

    return limited


def _sum_in_floats(series: Any, low: Any, arguments: list[Any]) -> Any:
    if _digits(arguments):
        raise _OutOfReachError
    return _infinite_sum(series, low, arguments)


class Running:
    """The names that the pieces define. `wrap` is applied to each piece that is a function."""

    def __init__(
        self, pieces: Iterable[Source], wrap: Callable[[Any, Source], Any] = lambda function, _: function
    ) -> None:
        self._names = {**runtime_namespace(), "__name__": __name__, "_infinite_sum": _sum_in_floats}
        self._wrap, self._seen = wrap, set[Source]()
        self._add(pieces)

    def __getitem__(self, name: str) -> Any:
        """The function. A mean that needs decimals fails in it, since balls find that far sooner."""
        return _without_decimal_means(self._names[name])

    def _add(self, pieces: Iterable[Source]) -> None:
        for piece in (piece for piece in pieces if piece not in self._seen):
            if isinstance(piece, Deferred):
                self._names[piece.name] = partial(self._first_call, piece)
            else:
                exec(compile(piece.text, "<generated>", "exec"), self._names)
            if piece.text.startswith("def "):
                name = piece.text[4 : piece.text.index("(")]
                self._names[name] = self._wrap(self._names[name], piece)
            self._seen.add(piece)

    def _first_call(self, piece: Deferred, *arguments: Any) -> Any:
        self._add(piece.printed())
        return self._names[piece.name](*arguments)
