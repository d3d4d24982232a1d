"""What SOURCE can be, and its way through the symbolic stages."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import sympy as sp

from resolvent.derive import models
from resolvent.derive.calculus.derivation import Derivation, bind_functions, derive
from resolvent.derive.calculus.lowering import lower
from resolvent.derive.kernel.stages import Kernel
from resolvent.derive.language.errors import DivergenceError, InputError
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.matrices import Matrix
from resolvent.derive.language.model import Bindings, Model
from resolvent.derive.language.steps import Step
from resolvent.derive.language.time_limit import time_limit
from resolvent.reading.files import build_model, one_liner, read_model
from resolvent.reading.names import canonical
from resolvent.reading.sweep import Sweep
from resolvent.reading.values import read_values

Source: TypeAlias = str | PathLike[str] | Mapping[str, Any] | sp.Basic | Model


def load(source: Source, assume: Mapping[str, str] | None = None, *, valued: Collection[str] = ()) -> Model:
    """The model that `source` states.

    It is a built-in name, the path of a .toml file, a dictionary with the structure of such a file, or one
    expression as text or in SymPy. `assume` gives the domains of an expression's free names, and LaTeX takes
    the names in `valued` for numbers. A parameter that is among them is not optimised.
    """
    return _stated(source, assume, valued).fixing([canonical(str(name)) for name in valued])


def _stated(source: Source, assume: Mapping[str, str] | None, valued: Collection[str]) -> Model:
    if isinstance(source, str) and source not in models.BUILT_IN and not source.lower().endswith(".toml"):
        if re.fullmatch(r"[\w./\\~-]{1,200}\.[A-Za-z]{2,5}", source):
            raise InputError(f"{source}: a derivation file must end in .toml.")
        return one_liner(source, assume or {}, [str(name) for name in valued])
    if isinstance(source, sp.Basic):
        return one_liner(source, assume or {})
    if assume:
        raise InputError(
            "Assumptions are for a single expression. A model declares its domains in [parameters]."
        )
    if isinstance(source, Model):
        return source
    if isinstance(source, Mapping):
        return build_model(source, "model", "the model")
    if not isinstance(source, str | PathLike):
        raise InputError(
            f"A source is a name, a path, a dictionary or an expression, not {type(source).__name__}."
        )
    return models.built_in(str(source)) if source in models.BUILT_IN else read_model(Path(source))


def posed(
    source: Source,
    values: Mapping[str, object],
    assume: Mapping[str, str] | None,
    timeout: float | None,
    complete: bool = True,
) -> tuple[Model, Sweep]:
    """The model and the points. Reading builds SymPy expressions, so it can run away too."""
    with time_limit(timeout, "Reading the problem"):
        model = load(source, assume, valued=values)
        if model.exact_outputs:
            from resolvent.reading.given_matrices import read_given

            given = read_given(model, values)
            return given.model, given.sweep
        return model, read_values(model, values, complete=complete)


@dataclass(frozen=True)
class Derived:
    """A model with its functions bound, with its derivations and kernels. An upstream model's come first."""

    model: Model
    derivations: tuple[Derivation, ...]
    kernels: tuple[Kernel, ...]
    notes: tuple[str, ...] = ()


def _with_infinities(upstream: Model, needed: set[str]) -> tuple[Model, tuple[str, ...]]:
    """A divergent mean square that the next model does not need is infinite, and stops nothing."""
    outputs, notes = dict(upstream.outputs), []
    for name, value in upstream.outputs.items():
        if name not in needed and isinstance(value, Expectation) and value.integrand.as_base_exp()[1] == 2:
            try:
                derive(replace(upstream, outputs={name: value}))
            except DivergenceError:
                outputs[name] = sp.oo
                notes.append(f"{name} diverges, so it is given as inf. No other output depends on it.")
    return replace(upstream, outputs=outputs, preamble=(*upstream.preamble, *map(Step, notes))), tuple(notes)


def derived(model: Model, functions: Bindings, timeout: float | None) -> Derived:
    with time_limit(timeout, f"Deriving {model.origin or model.name}"):
        model = bind_functions(models.owned(model), functions)
        if not model.outputs and not model.origin:
            raise InputError("A comparison has no value. To decide it, use resolvent verify.")
        if not model.outputs:
            raise InputError(
                f'{model.origin}, [outputs]: there is nothing to compute. Add a line such as value = "...".'
            )
        if any(model.is_exact(x) and x.has(Matrix) for x in model.determining):
            raise InputError(
                f"{model.origin}: an exact matrix expression can stand in an output, but not in a system, a "
                "recursion or an optimum. Write its closed form there, or for a limit declare its [sizes]."
            )
        for name in model.exact_outputs:
            raise InputError(
                f"{model.origin}, [outputs] {name}: only eval, derive and the curves of plot take an exact "
                "matrix expression. Leave that output out."
            )
        notes: tuple[str, ...] = ()
        if model.upstream:
            upstream, notes = _with_infinities(model.upstream, {p.name for p in model.parameters})
            model = replace(model, upstream=upstream)
        derivations = tuple(map(derive, model.parts))
        return Derived(model, derivations, tuple(map(lower, derivations)), notes)
