"""The means of one program. Those of one kind that are taken from point values share nodes and parts."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import sympy as sp

from resolvent.derive.backends.balls.averages import average
from resolvent.derive.backends.balls.estimates import kind_of
from resolvent.derive.backends.balls.means import Mean, fingerprint, is_steering
from resolvent.derive.language.arithmetic import Ball
from resolvent.derive.language.errors import PrecisionError, UndefinedError
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.rigour import approximation, rigour


class _Group:
    def __init__(self, means: Sequence[Mean], symbols: Sequence[sp.Symbol]) -> None:
        self.nodes = [mean.node for mean in means]
        self.method = means[0].method(self.nodes, symbols, average)
        self.last: tuple[Hashable, list[Ball] | None, bool] = None, None, False

    def __call__(self, node: Expectation, arguments: Sequence[Ball], bits: int) -> Ball | None:
        """None if any of them fails. Each is then taken alone, so that an error names the right one."""
        key = (bits, is_steering(), *map(fingerprint, arguments))
        if self.last[0] != key:
            try:
                with rigour() as record:
                    self.last = key, self.method(arguments, bits), record.certified
            except (PrecisionError, UndefinedError):
                self.last = key, None, True
        with approximation() as step:
            _, values, step.is_proved = self.last
        return None if values is None else values[self.nodes.index(node)]


@dataclass(frozen=True)
class _Member:
    """A mean as an operation on all the arguments of the program."""

    mean: Mean
    symbols: Sequence[sp.Symbol]
    places: Sequence[int]
    shared: Callable[[Sequence[Ball], int], Ball | None]

    def __call__(self, *arguments: Ball) -> Ball:
        return self.mean(*(arguments[i] for i in self.places), shared=partial(self.shared, arguments))

    def tolerant(self) -> "_Member":
        return replace(self, mean=self.mean.tolerant())


class Company:
    """Makes the operations for the means of a program whose arguments are `symbols`."""

    def __init__(self, symbols: Sequence[sp.Symbol]) -> None:
        self.symbols = symbols
        self.means: list[Mean] = []
        self.groups: dict[Hashable, _Group | None] = {}

    def __call__(self, node: Expectation) -> Mean | _Member:
        mean = average(node)
        if not set(mean.symbols) <= set(self.symbols):
            return mean
        self.means.append(mean)
        return _Member(
            mean, self.symbols, list(map(self.symbols.index, mean.symbols)), partial(self._shared, mean)
        )

    def _shared(self, mean: Mean, arguments: Sequence[Ball], bits: int) -> Ball | None:
        key = (kind_of(mean.node), mean.is_sampled)
        if key not in self.groups:
            alike = [x for x in self.means if x.is_sampled == mean.is_sampled and x.node.law == mean.node.law]
            alike = [x for x in alike if kind_of(x.node) == key[0]]
            self.groups[key] = _Group(alike, self.symbols) if len(alike) > 1 else None
        group = self.groups[key]
        return None if group is None else group(mean.node, arguments, bits)
