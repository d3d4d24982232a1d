"""What one attempt at a claim found."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import sympy as sp
from flint import acb

from resolvent.derive.language.model import Bindings
from resolvent.derive.language.steps import Step

Outcome = Literal["proved", "confirmed", "refuted", "undecided"]


@dataclass(frozen=True)
class Convergence:
    """A simulated quantity over growing sizes, with its intercept at infinite size where one was fitted."""

    label: str
    size_name: str
    sizes: tuple[float, ...]
    means: tuple[float, ...]
    standard_errors: tuple[float, ...]
    claimed: float | None = None
    intercept: float | None = None
    margin: float | None = None


class End(NamedTuple):
    """A parameter that tends to a point, from above (1) or below (-1)."""

    name: str
    point: sp.Expr
    side: int


@dataclass(frozen=True)
class Checkpoint:
    """A place at which the second route is to evaluate the statement, and what the engine has there."""

    point: Mapping[str, sp.Expr]
    # The left side and the right, each entry by entry. Empty where the engine has no value.
    values: tuple[acb, ...] = ()
    root: Mapping[str, acb] = field(default_factory=dict)
    # Why there is no value, and whether that leaves the claim open rather than undefined.
    cause: str = ""
    is_open: bool = False
    functions: Bindings = field(default_factory=dict)
    # For finite matrices.
    sizes: Mapping[str, int] = field(default_factory=dict)
    matrices: Mapping[str, sp.ImmutableMatrix] = field(default_factory=dict)
    # With an end, the one value is the sign that left - right ends up with on the way there.
    end: End | None = None
    # The side from which the claim's limits are taken, if just one is meant.
    side: int = 0
    # What both sides were divided by, where one grows with the sizes.
    per: sp.Expr = sp.S.One

    @property
    def is_level(self) -> bool:
        return len(self.values) == 2 and self.values[0].overlaps(self.values[1])


@dataclass(frozen=True)
class Finding:
    """`evidence` is a few plain sentences. A proof names what it took to be nonzero or invertible."""

    verdict: Outcome
    evidence: str
    steps: tuple[Step, ...] = ()
    # By name: a number or a function as a user would type it, or a matrix as rows of such numbers.
    counterexample: Mapping[str, Any] | None = None
    # The values of the two sides there.
    sides: tuple[str, str] | None = None
    # The name=value words that make `verify` find the counterexample again.
    pins: Mapping[str, str] = field(default_factory=dict)
    convergence: tuple[Convergence, ...] = ()
    # Whether it is about the limit of large sizes.
    reading: Literal["exact", "limit"] = "exact"
    # The conditions that narrow it, beyond the declared domains.
    where: tuple[str, ...] = ()
    # A refutation has just its witness.
    checkpoints: tuple[Checkpoint, ...] = ()
    # Whether the second route has borne it out.
    signed: bool = False
    # Whether it is undecided only because it has a value at none of the points that were tried.
    is_void: bool = False

    def naming(self, functions: Mapping[str, str]) -> "Finding":
        """The same finding, naming these values of the function parameters or the vectors."""
        words = ", ".join(f"{name} = {function}" for name, function in functions.items())
        finding = replace(self, evidence=f"With {words}: {self.evidence}")
        if self.verdict != "refuted":
            return finding
        witness = {**functions, **(self.counterexample or {})}
        return replace(finding, counterexample=witness, pins={**functions, **self.pins})
