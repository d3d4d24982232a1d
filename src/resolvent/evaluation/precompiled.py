"""A built-in model at one plain point, straight from its committed module and without loading SymPy.

This is only a shortcut. It declines whatever is unusual or wrong, and `evaluate` then answers or explains.
"""

import inspect
import re
from collections.abc import Mapping
from fractions import Fraction
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

from resolvent.derive import models
from resolvent.evaluation.results import Values

_DECIMAL = r"(?:(?:0|[1-9][0-9]{0,30})(?:\.[0-9]{0,30})?|\.[0-9]{1,30})(?:e[+-]?[0-9]{1,2})?"
_REAL = re.compile(rf"-?{_DECIMAL}|-?[1-9][0-9]{{0,30}}/[1-9][0-9]{{0,30}}")
_COMPLEX = re.compile(rf"(-?{_DECIMAL}\+)?{_DECIMAL}j")
# A rounded value is also tried this far to each side, since rounding can carry it over a domain's edge.
_NUDGES = np.array([1, 1 - 1e-14, 1 + 1e-14])


def _number(text: str) -> Any:
    """The value and its two neighbours, or None."""
    if text == "inf":
        return np.full(3, np.inf)
    if _COMPLEX.fullmatch(text):
        return np.full(3, complex(text) + 0)
    if not _REAL.fullmatch(text):
        return None
    exact = Fraction(text)
    return float(exact) * (np.ones(3) if float(exact) == exact else _NUDGES)


def _run(module: ModuleType, known: dict[str, Any], outputs: list[str] | None) -> tuple[dict[str, Any], Any]:
    """The arguments, with their defaults, and the result."""
    arguments = {
        name: known[name] if name in known or p.default is p.empty else np.full(3, p.default)
        for name, p in inspect.signature(module.evaluate).parameters.items()
        if name not in ("outputs", "on_error")
    }
    return arguments, module.evaluate(outputs=outputs, **arguments)


def shortcut(name: str, given: Mapping[str, str]) -> Values | None:
    if name not in models.NAMES:
        return None
    texts = dict(given)
    activation = texts.pop("activation", models.ACTIVATIONS[0]) if name in models.AFTER_MOMENTS else None
    known = {key: _number(text) for key, text in texts.items()}
    if any(value is None for value in known.values()) or activation not in (None, *models.ACTIVATIONS):
        return None
    supplied: dict[str, Any] = {}
    scales: dict[str, Any] = {}
    try:
        if activation:
            moments = import_module("resolvent.generated._moments")
            wanted = [key for key in moments.Result.__annotations__ if key.endswith(f"_{activation}")]
            scales, result = _run(moments, known, wanted)
            supplied = {key.removesuffix(f"_{activation}"): getattr(result, key) for key in wanted}
        module = import_module(f"resolvent.generated.{name.replace('-', '_')}")
        arguments, result = _run(module, known | supplied, None)
    except (KeyError, TypeError, ValueError):
        return None
    parameters = {key: value[:1] for key, value in (arguments | scales).items() if key not in supplied}
    if known.keys() - parameters.keys():
        return None
    columns = {key: value[:1] for key, value in (supplied | vars(result)).items() if key != "status"}
    return Values(parameters, (), None, columns)
