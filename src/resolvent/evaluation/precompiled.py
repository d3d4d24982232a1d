"""A built-in model at one plain point, straight from its committed module and without loading SymPy.

This is only a shortcut. It declines whatever is unusual or wrong, and `evaluate` then answers or explains.
"""

import inspect
from collections.abc import Mapping
from fractions import Fraction
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

from resolvent.derive.models import ACTIVATIONS, BUILT_IN
from resolvent.evaluation.results import Values
from resolvent.reading import syntax

# A rounded value is also tried this far to each side, since rounding can carry it over a domain's edge.
_NUDGES = np.array([1, 1 - 1e-14, 1 + 1e-14])


def generated_module(name: str) -> ModuleType:
    return import_module(f"resolvent.generated.{name}")


def _fraction(tree: syntax.Node) -> Fraction:
    """The value of a tree such as -1/3. Raises ValueError if it needs more arithmetic."""
    match tree:
        case syntax.Number(value=x, imaginary=False) if not x or 1e-100 < x < 1e100:
            return x
        case syntax.Operation(kind="negate", operands=(a,)):
            return -_fraction(a)
        case syntax.Product(operators=("/",), operands=(a, syntax.Number() as b)):
            return _fraction(a) / _fraction(b)
    raise ValueError(tree)


def _number(text: str) -> Any:
    """The value and its two neighbours."""
    match tree := syntax.parse(text):
        case syntax.Name(name="inf"):
            return np.full(3, np.inf)
        case syntax.Number(value=y, imaginary=True):
            return np.full(3, complex(0, y))
        case syntax.Sum(operators=("+",), operands=(a, syntax.Number(value=y, imaginary=True))):
            return np.full(3, complex(_fraction(a), y))
    exact = _fraction(tree)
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
    if name not in BUILT_IN:
        return None
    record, texts = BUILT_IN[name], dict(given)
    supplied: dict[str, Any] = {}
    scales: dict[str, Any] = {}
    activation = texts.pop("activation", ACTIVATIONS[0]) if record.has_activation else None
    if activation not in (None, *ACTIVATIONS):
        return None
    try:
        known = {key: _number(text) for key, text in texts.items()}
        if activation:
            moments = generated_module("_moments")
            wanted = [key for key in moments.Result.__annotations__ if key.endswith(f"_{activation}")]
            scales, result = _run(moments, known, wanted)
            supplied = {key.removesuffix(f"_{activation}"): getattr(result, key) for key in wanted}
        arguments, result = _run(generated_module(record.module), known | supplied, None)
    except (ArithmeticError, KeyError, TypeError, ValueError):
        return None
    parameters = {key: value[:1] for key, value in (arguments | scales).items() if key not in supplied}
    if known.keys() - parameters.keys():
        return None
    columns = {key: value[:1] for key, value in (supplied | vars(result)).items() if key != "status"}
    return Values(parameters, (), None, columns)
