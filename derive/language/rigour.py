"""Whether the radii of the balls just computed were proved. They were not, until each step has said so."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass
class Rigour:
    # Steps that went beyond Arb's own arithmetic, and have not vouched for their radii.
    unproved: int = 0
    # How many of those took a part that only may be 0 to be 0. More digits can settle that.
    guesses: int = 0

    @property
    def certified(self) -> bool:
        return not self.unproved


@dataclass
class Step:
    is_proved: bool = False


_open: ContextVar[tuple[Rigour, ...]] = ContextVar("rigour", default=())


@contextmanager
def rigour() -> Iterator[Rigour]:
    record = Rigour()
    token = _open.set((*_open.get(), record))
    try:
        yield record
    finally:
        _open.reset(token)


@contextmanager
def approximation() -> Iterator[Step]:
    """Every quadrature and stage runs inside one, and is an estimate unless it sets `is_proved`."""
    step = Step()
    yield step
    for record in _open.get():
        record.unproved += not step.is_proved


def guess() -> None:
    for record in _open.get():
        record.unproved, record.guesses = record.unproved + 1, record.guesses + 1
