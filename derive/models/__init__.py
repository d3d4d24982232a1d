"""Built-in models: a record for each, and a module whose function `model()` states it.

The records load no SymPy, so that `resolvent eval` can go straight to a generated evaluator.
"""

from dataclasses import dataclass, replace
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from resolvent.derive.kernel.stages import Kernel
    from resolvent.derive.language.model import Model

# The activations whose moments have an evaluator in generated/. The first is the default.
ACTIVATIONS = ("tanh", "linear", "relu", "sigmoid", "erf", "gelu", "softplus", "silu")


@dataclass(frozen=True)
class BuiltIn:
    name: str
    # The built-in model that it is derived from. It is only as good as that one, so `derive` checks both.
    built_on: str | None = None
    # Whether its upstream model is the moments of an activation.
    has_activation: bool = False

    @property
    def module(self) -> str:
        """The name of its module, both here and in generated/."""
        return self.name.replace("-", "_")


BUILT_IN = {
    record.name: record
    for record in (
        BuiltIn("log-determinant"),
        BuiltIn("two-layer", built_on="log-determinant", has_activation=True),
        BuiltIn("least-squares"),
    )
}


def record_of(subject: "Model | Kernel") -> BuiltIn | None:
    """The record of a built-in model or of its kernel. A user's model has an origin, whatever its name."""
    return None if subject.origin else BUILT_IN.get(subject.name)


@cache
def _stated(name: str) -> "Model":
    model: Model = import_module(f"{__name__}.{BUILT_IN[name].module}").model()
    return model


def _copied(model: "Model") -> "Model":
    mappings: dict[str, Any] = {
        key: dict(value) for key, value in vars(model).items() if isinstance(value, dict)
    }
    return replace(model, upstream=model.upstream and _copied(model.upstream), **mappings)


def built_in(name: str) -> "Model":
    """A copy of the model, which its holder may edit."""
    return _copied(_stated(name))


def owned(model: "Model") -> "Model":
    """An edited built-in model gains an origin, and so counts as the user's own."""
    is_edited = record_of(model) and model != _stated(model.name)
    return replace(model, origin=f"the edited {model.name}") if is_edited else model
