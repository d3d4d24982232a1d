"""SciPy's functions, for the kinds of number that formulas run on."""

from collections.abc import Callable

from numpy.lib.mixins import NDArrayOperatorsMixin
from scipy import special

from resolvent.derive.runtime.arrays import Array


def _special(name: str) -> Callable[[Array], Array]:
    """With SCIPY_ARRAY_API set, SciPy's own are no ufuncs, and would not hand our numbers back to us."""

    def function(x: Array) -> Array:
        if isinstance(x, NDArrayOperatorsMixin):
            return x.__array_ufunc__(function, "__call__", x)  # type: ignore[arg-type]
        return getattr(special, name)(x)

    function.__name__ = name
    return function


_erf = _special("erf")
_erfc = _special("erfc")
_erfcx = _special("erfcx")
_expit = _special("expit")
_log1p = _special("log1p")
_ndtr = _special("ndtr")
