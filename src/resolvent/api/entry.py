"""The functions of evaluation/ as the API gives them."""

from collections.abc import Callable
from functools import partial, wraps
from numbers import Integral
from typing import Any, TypeVar, cast

from resolvent.derive.language.precision import exclusive
from resolvent.derive.language.watching import CAN_WATCH, Child
from resolvent.evaluation import sources, values
from resolvent.evaluation.branches import listing, locating
from resolvent.evaluation.spectra import spectrum as spectra
from resolvent.studies.catalogue import refuse_misnamed

_F = TypeVar("_F", bound=Callable[..., Any])

# Beyond this many digits one call of flint can take seconds. Below, a child would only cost its caches.
MOST_DIGITS_IN_PLACE = 300


def _public(function: _F) -> _F:
    """It refuses a misnamed source and is `exclusive`. At many digits it runs in a child process."""

    @wraps(function)
    def call(*arguments: Any, **named: Any) -> Any:
        refuse_misnamed(arguments[0] if arguments else named.get("source"))
        job = partial(exclusive(function), *arguments, **named)
        digits = named.get("digits") if function is values.evaluate else None
        is_long = isinstance(digits, Integral) and int(digits) > MOST_DIGITS_IN_PLACE
        return exclusive(Child)(job).result() if CAN_WATCH and is_long else job()

    call.__module__ = __name__  # where pickle finds it
    return cast("_F", call)


load, evaluate, spectrum = _public(sources.load), _public(values.evaluate), _public(spectra.spectrum)
roots, transitions = _public(listing.roots), _public(locating.transitions)
