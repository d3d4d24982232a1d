"""The points of a sweep that have no answer, and why."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from resolvent.derive.backends.balls.branch import NoRootError
from resolvent.derive.backends.balls.regulator_limit import NoLimitError
from resolvent.derive.language.errors import (
    PrecisionError,
    ResolventError,
    RootError,
    TimeLimitError,
    UndefinedError,
)

# The modules' names, and one more. The first class that fits counts.
_STATUS = {
    NoRootError: "no_convergence",
    RootError: "several_roots",
    NoLimitError: "no_limit",
    UndefinedError: "undefined",
    TimeLimitError: "timed_out",
    PrecisionError: "inaccurate",
    ResolventError: "outside_domain",
}


class Failures:
    """A status for each point, and a message for those that were explained. `fatal` errors are raised."""

    def __init__(self, count: int, fatal: tuple[type[Exception], ...]) -> None:
        self.status = np.full(count, "ok", object)
        self.messages: dict[int, str] = {}
        self.fatal = fatal

    @property
    def raises(self) -> bool:
        return ResolventError in self.fatal

    def add(self, index: int, error: ResolventError) -> None:
        if isinstance(error, self.fatal):
            raise error
        self.status[index] = next(name for kind, name in _STATUS.items() if isinstance(error, kind))
        self.messages[index] = str(error)

    @contextmanager
    def at(self, index: int) -> Iterator[None]:
        """An error in the block is that point's failure."""
        try:
            yield
        except ResolventError as error:
            self.add(index, error)
