"""A plain module as the checks see it: with a status for each point, and the errors that it states."""

from collections.abc import Sequence
from dataclasses import dataclass
from types import ModuleType, SimpleNamespace
from typing import Any

from resolvent.derive.language.model import Point

# A point is moderate if each number in it is 0 or within this factor of 1.
MODERATE = 100
# From this error on, a module promises nothing.
HOPELESS = 0.1
REFUSES = "ValueError"


def sizes(point: Point) -> list[float]:
    """The magnitudes of the real and imaginary parts, other than 0 and infinity."""
    parts = (part for x in point.values() for part in x.as_real_imag())
    return [abs(float(part)) for part in parts if part and part.is_finite]


def is_moderate(point: Point) -> bool:
    return all(1 / MODERATE <= size <= MODERATE for size in sizes(point))


@dataclass(frozen=True)
class Promise:
    """What a docstring says of the moderate points, or of the others."""

    # It takes the place of 1e-13 in the accuracy rule.
    error: float
    may_refuse: bool = False
    # Where the exact value is 0, the error is absolute.
    may_miss_zeros: bool = False


class Stated(ModuleType):
    """`promises` holds one for the moderate points and one for the others."""

    def __init__(self, module: ModuleType, promises: Sequence[Promise]) -> None:
        super().__init__(module.__name__)
        self.module, self.promises = module, promises

    def promise(self, point: Point) -> Promise:
        return self.promises[not is_moderate(point)]

    def evaluate(self, /, on_error: str, **arguments: Any) -> SimpleNamespace:
        try:
            return SimpleNamespace(**self.module.evaluate(**arguments)._asdict(), status="ok")
        except ValueError as error:
            nothing = dict.fromkeys(self.module.Result._fields, float("nan"))
            return SimpleNamespace(**nothing, status=f"{REFUSES}: {error}")
