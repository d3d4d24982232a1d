"""resolvent simulate linear-estimator, and the estimator itself"""

import math

import numpy as np
from numpy.typing import ArrayLike

from resolvent.derive.language.errors import InputError
from resolvent.derive.language.precision import exclusive
from resolvent.evaluation.activations import read_activation
from resolvent.numerics.executor import stream
from resolvent.numerics.linear_estimator import coefficients, risk
from resolvent.numerics.networks import Architecture, Array
from resolvent.reading.arrays import reals, same_indexes
from resolvent.reading.designs.frames import require_features
from resolvent.reading.names import located
from resolvent.studies.experiment import Experiment, Row, Run
from resolvent.studies.seroussi_zeitouni.networks import PRIORS, architecture, estimate, limits
from resolvent.studies.settings import COUNTS, POSITIVES, Setting, Settings, grid, numbers, one


@exclusive
def linear_estimator(
    inputs: ArrayLike, labels: ArrayLike, *, noise_var: float, alpha: float = 1, alpha2: float = 1
) -> Array:
    """The vector w for which x @ w is the estimator (9) of Seroussi and Zeitouni. Samples are rows."""
    given = {"inputs": inputs, "labels": labels, "noise_var": noise_var, "alpha": alpha, "alpha2": alpha2}
    arrays = []
    for name, value in given.items():
        with located(name):
            arrays.append(reals(value))
    x, y, *scales = arrays
    if x.ndim != 2 or y.shape != x.shape[:1] or not x.size:
        raise InputError(f"Give one row of inputs for each label, not the shapes {x.shape} and {y.shape}.")
    same_indexes(given)
    if not (np.isfinite(x).all() and np.isfinite(y).all()):
        raise InputError("The inputs and the labels must be finite, with no value missing.")
    if not all(scale.size == 1 and 0 < scale < np.inf for scale in scales):
        raise InputError("noise_var, alpha and alpha2 must each be one positive, finite number.")
    with located("inputs"):
        require_features(inputs, x, y, getattr(labels, "name", None))
    return coefficients(x, y, math.prod(scale.item() for scale in scales) * x.shape[1])


def _risks(net: Architecture, samples: int, noise_var: float, draws: int, seed: int) -> list[float]:
    return [risk(net, samples, noise_var, stream(seed, k)) for k in range(draws)]


def rows(settings: Settings, run: Run) -> list[Row]:
    settings = {**settings, "activation": read_activation("linear")}
    d, points = settings["d"], list(grid(settings, "samples", "noise_var"))
    whole = {"net": architecture(settings, (d, settings["width"], 1)), "draws": settings["draws"]}
    swept = [{name: at[name] for name in ("samples", "noise_var")} for at in points]
    found = run.map(_risks, swept, [whole], "linear estimators", kind="linear_estimator._risks")
    run.notes.append("risk is that of (9), with its standard error. limit is (10), for infinite sizes.")
    return [
        {
            **at,
            **estimate("risk", risks),
            "limit": limits(settings, beta1=1, gamma0=d / at["samples"], noise_var=at["noise_var"])["B1"],
        }
        for at, (risks,) in zip(swept, found, strict=True)
    ]


EXPERIMENT = Experiment(
    "The risk of the linear estimator (9), beside its limit (10)",
    {
        "d": Setting("100", one(COUNTS), "inputs"),
        "width": Setting("100", one(COUNTS), "hidden units of the linear teacher"),
        "samples": Setting("50,100,200", COUNTS, "training samples, M"),
        "noise_var": Setting("0.1", POSITIVES, "variance of the label noise"),
        **PRIORS,
        "draws": Setting("200", one(numbers(2, whole=True)), "teachers, each with one data set"),
    },
    rows,
)
