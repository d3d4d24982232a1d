"""A count of the work done, so that a budget gives the same answer on a busy machine as on an idle one.

The unit is about a second on an ordinary core. Ball arithmetic reports its operations, and SymPy's work is
the number of times that it has consulted its caches.
"""

from sympy.core.cache import CACHE

PER_LOOKUP = 1.2e-5

_spent = 0.0


def spend(amount: float) -> None:
    global _spent
    _spent += amount


def done() -> float:
    """The work done so far. Only differences mean anything. A timer may safely call it at any moment."""
    return _spent + PER_LOOKUP * float(sum(sum(cached.cache_info()[:2]) for cached in CACHE))
