"""How hard to try."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from resolvent.derive.language import work
from resolvent.derive.language.errors import WorkLimitError
from resolvent.derive.language.model import Bindings, Point
from resolvent.derive.language.time_limit import work_limit

_T = TypeVar("_T")


@dataclass(frozen=True)
class Effort:
    seed: int = 0
    # The points that the user named. Each may leave parameters free, and may hold some that a claim lacks.
    pinned: Sequence[Point] = ()
    # The function parameters and the vectors that the user named.
    functions: Bindings = field(default_factory=dict)
    # The name=value words that give those vectors again.
    words: Mapping[str, str] = field(default_factory=dict)
    # Multiplies the points, samples and sizes: 1, or more with --thorough.
    scale: int = 1
    # When to stop and say what has been found, as a value of `work.done`.
    deadline: float = float("inf")
    # Whether to simulate a random-matrix claim even when the engine has decided it.
    simulate: bool = False
    # Whether means over random matrices are to be sampled.
    samples: bool = True

    @property
    def left(self) -> float:
        return self.deadline - work.done()

    def share(self, fraction: float) -> "Effort":
        return replace(self, deadline=work.done() + fraction * self.left)

    def attempt(self, job: Callable[[], _T], fraction: float, most: float) -> _T | None:
        """The result, or None after that fraction of the work left, or `most` times the scale."""
        allowance = min(fraction * self.left, most * self.scale)
        if allowance <= 0:
            return None
        try:
            with work_limit(allowance):
                return job()
        except WorkLimitError:
            return None
