"""What the experiments on networks share: settings, the limiting bounds, and means with their errors."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from resolvent.derive.errors import InputError
from resolvent.evaluation import evaluate
from resolvent.experiments.settings import COUNTS, POSITIVES, Setting, Settings, activations, one
from resolvent.numerics.networks import Architecture
from resolvent.results import Values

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


def limits(at: Settings, **values: object) -> Values:
    """The outputs of the model two-layer for this activation and these priors."""
    priors = {name: at[name] for name in PRIORS}
    activation = at["activation"].formula or at["activation"].name
    return evaluate("two-layer", {"activation": activation, **priors, **values})


def estimate(name: str, draws: ArrayLike) -> dict[str, float]:
    """The columns of a mean and of its standard error."""
    values = np.asarray(draws, dtype=float)
    return {name: float(values.mean()), f"{name}_error": float(values.std(ddof=1) / np.sqrt(len(values)))}


def shares(count: int, pieces: int = 10) -> list[range]:
    """0 to count - 1, in runs that depend on nothing else."""
    size = -(-count // pieces)
    return [range(start, min(start + size, count)) for start in range(0, count, size)]
