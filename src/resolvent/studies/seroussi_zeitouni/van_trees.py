"""resolvent simulate van-trees"""

from collections.abc import Sequence

import numpy as np

from resolvent.derive.language.errors import InputError
from resolvent.numerics.executor import stream
from resolvent.numerics.networks import Architecture, Array
from resolvent.numerics.van_trees import layer_bound
from resolvent.studies.experiment import Experiment, Row, Run
from resolvent.studies.seroussi_zeitouni.networks import (
    ACTIVATION,
    PRIORS,
    architecture,
    estimate,
    limits,
    widths,
)
from resolvent.studies.settings import COUNTS, POSITIVES, Setting, Settings, grid, numbers, one


def _draws(net: Architecture, samples: int, noise_var: float, inner: int, draws: range, seed: int) -> Array:
    def bound(layer: int, draw: int) -> tuple[float, float]:
        return layer_bound(net, layer, samples, noise_var, inner, stream(seed, layer, draw))

    try:
        with np.errstate(over="raise", invalid="raise"):
            return np.array([[bound(layer, k) for layer in range(net.depth)] for k in draws])
    except (FloatingPointError, np.linalg.LinAlgError):
        raise InputError(
            "the network's values overflow float64. Raise alpha or noise_var, or lower sigma_x."
        ) from None


def bounds(
    points: Sequence[tuple[Architecture, int, float]], draws: int, inner: int, run: Run
) -> list[Array]:
    """For each network, number of samples and noise: the estimates by draw, layer and kind."""
    for net, _, _ in points:
        if net.depth > 1 and (cusp := getattr(net.activation, "cusp", None)) is not None:
            raise InputError(
                f"{net.activation} is so steep at x = {cusp:g} that the Fisher information is infinite. "
                "Give a function whose slope has a finite mean square."
            )
    # Ten pieces or so in all, whose ends depend on nothing but the settings.
    size = -(-draws // max(1, 10 // len(points)))
    parts = [{"draws": range(k, min(k + size, draws)), "inner": inner} for k in range(0, draws, size)]
    cases = [{"net": net, "samples": samples, "noise_var": noise_var} for net, samples, noise_var in points]
    found = run.map(_draws, cases, parts, "finite-size bounds", kind="van_trees._draws")
    return [np.concatenate(pieces) for pieces in found]


def rows(settings: Settings, run: Run) -> list[Row]:
    sizes, points = settings["widths"], list(grid(settings, "activation", "samples", "noise_var"))
    # A draw varies less the wider the network is.
    draws = settings["draws"] or int(np.clip(4000 // max(*sizes, *settings["samples"]), 20, 1000))
    posed = [(architecture(at, sizes), at["samples"], at["noise_var"]) for at in points]
    table: list[Row] = []
    for at, found in zip(points, bounds(posed, draws, settings["inner"], run), strict=True):
        ratios = {"beta1": sizes[1] / sizes[0], "gamma0": sizes[0] / at["samples"]}
        limit = limits(at, noise_var=at["noise_var"], **ratios) if len(sizes) == 3 else None
        for layer, (fair, plug_in) in enumerate(found.transpose(1, 2, 0)):
            row = {name: at[name] for name in ("activation", "samples", "noise_var")}
            row |= {"layer": layer + 1, **estimate("bound", fair)}
            row |= {"plug_in": float(plug_in.mean())} if len(sizes) > 3 else {}
            row |= {"limit": limit[f"B{layer + 1}"]} if limit else {}
            table.append({**row, "largest": "yes" if layer == found[..., 0].mean(axis=0).argmax() else "no"})
    run.notes.append(f"Each layer's bound holds by itself. Errors are standard errors over {draws} draws.")
    if len(sizes) > 3:
        run.notes.append(
            "Below the last two layers, bound can only err low and plug_in only high. Raise inner to close "
            "the gap."
        )
    return table


EXPERIMENT = Experiment(
    "The finite-size lower bound of Corollary A.6, layer by layer",
    {
        "widths": Setting("50,50,1", widths, "from the input to the single output"),
        "samples": Setting("50", COUNTS, "training samples, M"),
        "noise_var": Setting("0.1", POSITIVES, "variance of the label noise"),
        "activation": ACTIVATION,
        **PRIORS,
        "draws": Setting(
            None, one(numbers(2, whole=True)), "of the weights and inputs; 20 to 1000 by default"
        ),
        "inner": Setting("128", one(COUNTS), "draws for each inner mean that has no closed form"),
    },
    rows,
)
