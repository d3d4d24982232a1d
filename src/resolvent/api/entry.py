"""What surrounds each function of the API."""

from collections.abc import Callable
from functools import partial, wraps
from numbers import Integral
from typing import Any

from resolvent.derive.language.precision import exclusive
from resolvent.derive.language.watching import CAN_WATCH, Child
from resolvent.studies.catalogue import refuse_misnamed

# Beyond this many digits one call of flint can take seconds. Below, a child would only cost its caches.
MOST_DIGITS_IN_PLACE = 300


def entry_point(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function with the precisions to itself, and at many digits in a process that can be ended."""
    alone = exclusive(function)

    @wraps(function)
    def call(*arguments: Any, **named: Any) -> Any:
        if function.__name__ in ("load", "evaluate", "spectrum"):
            refuse_misnamed(arguments[0] if arguments else named.get("source"))
        job, digits = partial(alone, *arguments, **named), named.get("digits")
        is_long = function.__name__ == "evaluate" and isinstance(digits, Integral)
        if CAN_WATCH and is_long and named["digits"] > MOST_DIGITS_IN_PLACE:
            return exclusive(Child)(job).result()
        return job()

    call.__module__ = "resolvent"  # where pickle finds it
    return call
