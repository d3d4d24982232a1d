"""Claims whose hypotheses, sampler and sides are Python functions."""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, get_args

from resolvent.derive.language.claims import Expected
from resolvent.derive.language.errors import InputError

RELATIONS = {"=": operator.eq, "<=": operator.le, "<": operator.lt, ">=": operator.ge, ">": operator.gt}


@dataclass(frozen=True)
class PythonClaim:
    """`sample(rng)` draws a dict, which `sides` (returning a pair) and each hypothesis take by keyword.

    `instances` are tried first. With `probability`, the relation is claimed to hold at least that often.
    Floats are compared to the relative `tolerance` plus `absolute`; integers and Fractions exactly. With
    `mean`, the relation is between expectations. With `sizes`, `sample(rng, size)` draws, and
    E[left - right] -> 0; `extrapolate` adds that its finite-size error is a series in 1/size.
    """

    name: str
    statement: str
    _: KW_ONLY
    sides: Callable[..., tuple[Any, Any]]
    relation: str = "="
    sample: Callable[..., Mapping[str, Any]] | None = None
    instances: Sequence[Mapping[str, Any]] = ()
    hypotheses: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    probability: float | None = None
    mean: bool = False
    sizes: Sequence[int] = ()
    extrapolate: bool = False
    draws: int = 200
    tolerance: float = 1e-9
    absolute: float = 0.0
    latex: str = ""
    expect: Expected = "holds"
    note: str = ""

    def __post_init__(self) -> None:
        if self.relation not in RELATIONS:
            raise InputError(f"The relation must be one of {', '.join(RELATIONS)}, not {self.relation!r}.")
        if self.sample is None and not self.instances:
            raise InputError(f"{self.name} has nothing to try. Give sample or instances.")
        if self.probability is not None and (self.instances or not 0 < self.probability < 1):
            raise InputError("A probability lies strictly between 0 and 1, and takes no listed instances.")
        if (self.mean or self.sizes) and (self.instances or self.probability):
            raise InputError("A mean or a limit takes a sampler, and neither instances nor a probability.")
        if self.expect not in get_args(Expected):
            raise InputError(f"expect must be one of {', '.join(get_args(Expected))}, not {self.expect!r}.")
        if self.draws < 1 or not 0 <= self.tolerance < 1 or not self.absolute >= 0:
            raise InputError("draws must be positive, tolerance in [0, 1), and absolute nonnegative.")
        if self.extrapolate and not self.sizes:
            raise InputError("extrapolate needs sizes.")
        n = list(self.sizes)
        if n and (self.relation != "=" or len(n) < 3 or n != sorted(set(n)) or n[0] < 2):
            raise InputError('A limit takes the relation "=" and three or more increasing sizes from 2 up.')
