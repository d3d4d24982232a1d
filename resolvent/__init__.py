"""Resolvent derives the fixed-point equations of high-dimensional statistics, codes them, and checks both.

Names are imported when first used, so that the command line starts at once.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from resolvent.claims.python import PythonClaim
    from resolvent.comparison import compare
    from resolvent.derive.errors import InputError, PrecisionError, ResolventError
    from resolvent.deriving import derivation
    from resolvent.designs.analysis import data
    from resolvent.evaluation import evaluate
    from resolvent.experiments.linear_estimator import linear_estimator
    from resolvent.simulating import simulate
    from resolvent.sources import load
    from resolvent.spectra.spectrum import spectrum
    from resolvent.symbolic import E, expression
    from resolvent.testing import pytest_cases
    from resolvent.verification import verify

__version__ = "0.1.0"
__all__ = [
    "E",
    "InputError",
    "PrecisionError",
    "PythonClaim",
    "ResolventError",
    "compare",
    "data",
    "derivation",
    "evaluate",
    "expression",
    "linear_estimator",
    "load",
    "pytest_cases",
    "simulate",
    "spectrum",
    "verify",
]

_HOMES = {
    "E": "symbolic",
    "InputError": "derive.errors",
    "PrecisionError": "derive.errors",
    "ResolventError": "derive.errors",
    "compare": "comparison",
    "data": "designs.analysis",
    "derivation": "deriving",
    "evaluate": "evaluation",
    "expression": "symbolic",
    "linear_estimator": "experiments.linear_estimator",
    "simulate": "simulating",
    "load": "sources",
    "pytest_cases": "testing",
    "PythonClaim": "claims.python",
    "spectrum": "spectra.spectrum",
    "verify": "verification",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'resolvent' has no attribute {name!r}")
    found = getattr(import_module(f"resolvent.{_HOMES[name]}"), name)
    if not isinstance(found, type):
        found = import_module("resolvent.entry").entry_point(found)
    return globals().setdefault(name, found)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
