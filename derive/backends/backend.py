"""What a back end is given, and what it gives back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from resolvent.derive.kernel.stages import Kernel


@dataclass(frozen=True)
class Config:
    """What is asked of a module, beyond its Kernel."""

    # Whether it bounds its rounding errors, and redoes the bad points with more digits.
    guarded: bool = False
    # Sentences for the docstring, on what is known of the branch and the accuracy.
    established: Sequence[str] = ()
    # If not 0, the guard rests while the parameters and the roots lie within this factor of 1.
    reach: float = 0
    # If false, a point fails where a quadrature would need decimal arithmetic.
    decimal_means: bool = True
    # Equal formulas, with the same parameters, systems and outputs, for the first pass in float64. In a
    # module that is not guarded they are the only pass: they have no system, and keep their digits.
    quick: Kernel | None = None
    # Whether `quick` holds a series cut off at float64's precision, so that more digits cannot improve it.
    has_series: bool = False

    def noting(self, sentence: str) -> "Config":
        return replace(self, established=[*self.established, sentence])


@dataclass(frozen=True)
class Backend:
    """A printer of whole modules. If they import an optional `package`, our `extra` installs it."""

    print_module: Callable[[Kernel, Config], str]
    package: str = ""
    extra: str = ""
