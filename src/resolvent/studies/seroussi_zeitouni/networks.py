"""What the experiments on networks share: settings, the limiting bounds, and means with their errors."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from resolvent.derive import models
from resolvent.derive.language.errors import InputError, ResolventError
from resolvent.evaluation.activations import Activation
from resolvent.evaluation.results import Values
from resolvent.evaluation.values import evaluate
from resolvent.numerics.networks import Architecture
from resolvent.studies.settings import COUNTS, POSITIVES, Setting, Settings, activations, one

PRIORS = {
    "alpha": Setting("1", one(POSITIVES), "prior precision of the hidden layers"),
    "alpha2": Setting("1", one(POSITIVES), "prior precision of the last layer"),
    "sigma_x": Setting("1", one(POSITIVES), "standard deviation of an input"),
}
CURVES = {
    "B1": {"label": "B1, (7)", "color": "tab:blue", "linestyle": "--"},
    "B2": {"label": "B2, (8)", "color": "tab:red"},
    "bayes": {"label": "Bayes error (Cui et al.)", "color": "0.35", "linestyle": ":"},
}
ACTIVATION = Setting("tanh", activations, "a name or an expression in x, or a list of them")


def widths(value: object) -> tuple[int, ...]:
    if isinstance(value, str) and re.fullmatch(r"\s*\d+(-\d+)+\s*", value):
        value = value.replace("-", ",")
    found: tuple[int, ...] = COUNTS(value)
    if len(found) < 2 or found[-1] != 1:
        raise InputError("give every width from the input to the single output, as in 50,100,1.")
    return found


def architecture(at: Settings, sizes: Sequence[int]) -> Architecture:
    return Architecture(tuple(sizes), at["activation"], at["alpha"], at["alpha2"], at["sigma_x"])


@lru_cache(maxsize=64)
def _moments(activation: Activation, alpha: float, sigma_x: float) -> dict[str, float]:
    """The moments that the bounds need. The mean square of the slope is harder, and may not exist."""
    stated = {"parameters": {"f": "function", "alpha": "positive", "sigma_x": "positive"}}
    stated["definitions"] = {"v": "sigma_x/sqrt(alpha)", "a": "E(f(v*z), z)", "b": "E(z*f(v*z), z)"}
    given = {"f": activation.formula or activation.name, "alpha": alpha, "sigma_x": sigma_x}
    # Each form has kinks that only it resolves.
    for nu in ("E((f(v*w) - a - b*w)^2, w)", "E(f(v*z)^2, z) - a^2 - b^2"):
        with suppress(ResolventError):
            found = evaluate(stated | {"outputs": {"xi": "b^2", "nu": nu}}, given)
            return {name: float(found[name]) for name in found}
    raise InputError(
        f"The limits of the bounds need the mean and the variance of {activation} at a normal input, "
        "and these could not be computed. Give a function that grows more slowly, or has plainer kinks."
    )


def limits(at: Settings, **values: object) -> Values:
    """The bounds of the model two-layer for this activation and these priors."""
    activation = at["activation"]
    if activation.name in models.ACTIVATIONS:
        return evaluate("two-layer", {"activation": activation.name, **{k: at[k] for k in PRIORS}, **values})
    moments = _moments(activation, at["alpha"], at["sigma_x"])
    model = replace(models.built_in("two-layer"), upstream=None)
    return evaluate(model, {**moments, "alpha2": at["alpha2"], **values})


def estimate(name: str, draws: ArrayLike) -> dict[str, float]:
    """The columns of a mean and of its standard error."""
    values = np.asarray(draws, dtype=float)
    return {name: float(values.mean()), f"{name}_error": float(values.std(ddof=1) / np.sqrt(len(values)))}
