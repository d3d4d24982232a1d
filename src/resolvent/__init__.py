"""Resolvent derives the fixed-point equations of high-dimensional statistics, codes them, and checks both.

Names are imported when first used, so that the command line starts at once.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from resolvent.api.comparison import compare
    from resolvent.api.deriving import derivation
    from resolvent.api.simulating import simulate
    from resolvent.api.symbolic import E, expression
    from resolvent.api.testing import pytest_cases
    from resolvent.api.verification import verify
    from resolvent.claims.python import PythonClaim
    from resolvent.derive.language.errors import InputError, PrecisionError, ResolventError
    from resolvent.evaluation.sources import load
    from resolvent.evaluation.spectra.spectrum import spectrum
    from resolvent.evaluation.values import evaluate
    from resolvent.studies.kuzborskij.design_risk import data
    from resolvent.studies.seroussi_zeitouni.linear_estimator import linear_estimator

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
    "E": "api.symbolic",
    "InputError": "derive.language.errors",
    "PrecisionError": "derive.language.errors",
    "ResolventError": "derive.language.errors",
    "compare": "api.comparison",
    "data": "studies.kuzborskij.design_risk",
    "derivation": "api.deriving",
    "evaluate": "evaluation.values",
    "expression": "api.symbolic",
    "linear_estimator": "studies.seroussi_zeitouni.linear_estimator",
    "simulate": "api.simulating",
    "load": "evaluation.sources",
    "pytest_cases": "api.testing",
    "PythonClaim": "claims.python",
    "spectrum": "evaluation.spectra.spectrum",
    "verify": "api.verification",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'resolvent' has no attribute {name!r}")
    found = getattr(import_module(f"resolvent.{_HOMES[name]}"), name)
    if not isinstance(found, type):
        found = import_module("resolvent.api.entry").entry_point(found)
    return globals().setdefault(name, found)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
