"""Sections E to G of Kuzborskij et al.: the least eigenvalue of a network's features, and its test error."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from resolvent.derive.language.errors import InputError
from resolvent.numerics.executor import stream
from resolvent.numerics.image_networks import READOUT_STEPS, trajectory
from resolvent.reading.idx import FASHION, read_images
from resolvent.reports.curves import set_scale
from resolvent.studies.experiment import Experiment, Results, Row, Run
from resolvent.studies.panels import Table, page, points
from resolvent.studies.seroussi_zeitouni.networks import estimate
from resolvent.studies.settings import COUNTS, POSITIVES, Setting, Settings, choices, grid, numbers, one

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

BOTTLENECK = 10
ARCHITECTURES = ("shallow", "plain", "skips", "bottleneck")
SPECTRAL = {
    "lambda_min": "least positive eigenvalue",
    "lambda_max": "largest eigenvalue",
    "condition": "condition number",
}
ERRORS = {
    "least_squares": "test error, least squares",
    "gd_1e6": "test error, readout after 1e6 steps",
    "gd_1e4": "test error, readout after 1e4 steps",
    "network": "test error of the network",
}


def _hidden(at: Settings) -> tuple[int, ...]:
    earlier = {"shallow": (), "bottleneck": (BOTTLENECK,)}.get(at["architecture"], (at["width"],))
    return (*earlier * (at["depth"] - 1), at["width"])


def _trajectory(hidden: Sequence[int], draw: int, seed: int, **training: Any) -> list[dict[str, float]]:
    try:
        return trajectory(hidden=hidden, rng=stream(seed, 1, draw), **training)
    except FloatingPointError:
        raise InputError(
            f"the features of the layers {hidden} are all 0, or overflow. Lower step, or widen them."
        ) from None


def _summary(draws: Sequence[Mapping[str, float]]) -> dict[str, Any]:
    """Eigenvalues vary by orders of magnitude between seeds, so they get a median and a range."""
    row: dict[str, Any] = {"rank": min(draw["rank"] for draw in draws)}
    for name in SPECTRAL:
        values = [draw[name] for draw in draws]
        row |= {name: float(np.median(values)), f"{name}_low": min(values), f"{name}_high": max(values)}
    for name in (*READOUT_STEPS, "network"):
        row |= estimate(name, [draw[name] for draw in draws])
    return row


def rows(settings: Settings, run: Run) -> list[Row]:
    folder, count = Path(settings["folder"]).expanduser(), settings["seeds"]
    stops = tuple(sorted(set(settings["steps"])))
    images = read_images(folder, settings["samples"], settings["tests"], stream(run.seed, 0))
    cases = list(grid(settings, "architecture", "depth", "width"))
    shared = {"images": images, "step": settings["step"], "stops": stops}
    networks = [{"hidden": _hidden(at), "skips": at["architecture"] == "skips", **shared} for at in cases]
    parts = [{"draw": k} for k in range(count)]
    found = run.map(_trajectory, networks, parts, "networks", kind="images._trajectory")
    run.notes.append(
        f"{folder.name}: {len(images.train):,} training and {len(images.test):,} test images, {count} seeds, "
        f"full-batch steps of {settings['step']:g}. Chosen here: ReLU, pixels/255, variance 1/fan-in, "
        "cross-entropy, and uncentred features. Eigenvalues are medians with their range; errors are means "
        "with one standard error. Readouts fit one-hot labels on the last hidden layer."
    )
    return [
        {"architecture": at["architecture"], "depth": 1 if at["architecture"] == "shallow" else at["depth"]}
        | {"width": at["width"], "steps": stop, **_summary(measured)}
        for at, draws in zip(cases, found, strict=True)
        for stop, *measured in zip(stops, *draws, strict=True)
    ]


def _curves(axes: "Axes", table: Table, x: str, y: str) -> None:
    others = [name for name in ("architecture", "depth", "width", "steps") if name != x]
    if len(set(table["architecture"])) > 1:
        others = [name for name in others if name != "depth" or len(set(table[name])) > 2]
    keys = list(zip(*(table[name].tolist() for name in others), strict=True))
    for key in dict.fromkeys(keys):
        own = {name: column[[k == key for k in keys]] for name, column in table.items()}
        told = (
            v if n == "architecture" else f"{n} = {v}"
            for n, v in zip(others, key, strict=True)
            if len(set(table[n])) > 1
        )
        if y in SPECTRAL:
            own[f"{y}_error"] = np.array([own[y] - own[f"{y}_low"], own[f"{y}_high"] - own[y]])
        points(axes, own, x, y, label=", ".join(told) or "all", linestyle="-")


def _experiment(summary: str, x: str, shown: Sequence[str], **defaults: str) -> Experiment:
    def draw(figure: "Figure", results: Results) -> None:
        with page(figure, results, summary, len(shown), 3) as every:
            for axes, name in zip(every, shown, strict=True):
                axes.set(xlabel=x, ylabel=(SPECTRAL | ERRORS)[name])
                set_scale(axes, "y", name in SPECTRAL)
                _curves(axes, dict(results), x, name)

    settings = {
        "folder": Setting(FASHION, str, "of IDX files, such as MNIST's"),
        "samples": Setting("1000", one(numbers(2, whole=True)), "training images"),
        "tests": Setting("4000", one(COUNTS), "test images"),
        "architecture": Setting(defaults["architecture"], choices(*ARCHITECTURES), ", ".join(ARCHITECTURES)),
        "depth": Setting(defaults["depth"], COUNTS, "hidden layers, unless shallow"),
        "width": Setting(
            defaults["width"], COUNTS, "of the hidden layers; only of the last with a bottleneck"
        ),
        "steps": Setting(defaults["steps"], numbers(0, whole=True), "of training, at which to measure"),
        "step": Setting("0.01", one(POSITIVES), "step size"),
        "seeds": Setting("3", one(numbers(2, whole=True)), "draws of the weights"),
    }
    return Experiment(summary, settings, rows, draw)


WIDTH = _experiment(
    "Features against width, before and after training (Figure 4 of Kuzborskij et al.)",
    "width",
    ("lambda_min", "lambda_max", "condition", "least_squares", "gd_1e4", "network"),
    architecture="shallow",
    depth="1",
    width="300,800,950,1000,1050,1200,2000",
    steps="0,100",
)
DEPTH = _experiment(
    "Features against depth (Figure 5 of Kuzborskij et al.)",
    "depth",
    ("lambda_min", "lambda_max", "network"),
    architecture="plain",
    depth="2,4,6,8,10",
    width="500",
    steps="0,100",
)
DESIGNS = _experiment(
    "A bottleneck and skip connections (Figures 6 and 7 of Kuzborskij et al.)",
    "width",
    ("lambda_min", "condition", "least_squares"),
    architecture=",".join(ARCHITECTURES),
    depth="3",
    width="500,800,1000,1200,1500",
    steps="0",
)
