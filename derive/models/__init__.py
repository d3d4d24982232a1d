"""Built-in models, one module each."""

from dataclasses import replace
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from resolvent.derive.language.model import Model

NAMES = ("log-determinant", "two-layer", "least-squares")
# The models that begin with the moments of an activation, and the activations, the default first, whose
# moments have a committed evaluator.
AFTER_MOMENTS = ("two-layer",)
ACTIVATIONS = ("tanh", "linear", "relu", "sigmoid", "erf", "gelu", "softplus", "silu")


@cache
def _stated(name: str) -> "Model":
    model: Model = import_module(f"{__name__}.{name.replace('-', '_')}").model()
    return model


def _copied(model: "Model") -> "Model":
    mappings: dict[str, Any] = {
        key: dict(value) for key, value in vars(model).items() if isinstance(value, dict)
    }
    return replace(model, upstream=model.upstream and _copied(model.upstream), **mappings)


def built_in(name: str) -> "Model":
    """A copy, which its holder may edit."""
    return _copied(_stated(name))


def is_edited(model: "Model") -> bool:
    """Whether it bears the name of a built-in model, and states something else."""
    return not model.origin and model.name in NAMES and model != _stated(model.name)
