"""resolvent simulate sgd, and Figures 5 and 6"""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from resolvent.numerics.executor import stream
from resolvent.numerics.networks import Array
from resolvent.numerics.teacher_student import Training, errors
from resolvent.studies.experiment import Experiment, Results, Row, Run
from resolvent.studies.panels import curve, panels, points
from resolvent.studies.seroussi_zeitouni.networks import (
    ACTIVATION,
    CURVES,
    PRIORS,
    architecture,
    estimate,
    limits,
)
from resolvent.studies.settings import COUNTS, POSITIVES, Setting, Settings, choices, grid, numbers, one

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Teachers that are trained together.
TOGETHER = 4
MEASURED = {
    "sgd": ("SGD", "black"),
    "bias2": ("its squared bias", "tab:green"),
    "mean_label": ("mean label", "magenta"),
}


def _errors(teachers: range, seed: int, **case: Any) -> Array:
    return errors(rngs=[stream(seed, k) for k in teachers], **case)


def _training(at: Settings) -> Training:
    rate = at["rate"] or (0.5 if at["activation"].name in ("sigmoid", "sigmoid(x)") else 0.01)
    return Training(at["student"], at["epochs"], at["batch"], rate)


def _with_limits(at: Settings, ratios: list[float]) -> Iterator[dict[str, object]]:
    found = limits(at, beta1=at["width"] / at["d"], gamma0=ratios, noise_var=at["noise_var"])
    for k, gamma0 in enumerate(ratios):
        place = {"activation": at["activation"], "noise_var": at["noise_var"], "gamma0": gamma0}
        yield place | {name: float(found[name][k]) for name in CURVES}


def rows(settings: Settings, run: Run) -> list[Row]:
    d, count = settings["d"], settings["teachers"]
    sizes = list(dict.fromkeys(max(1, round(d / gamma0)) for gamma0 in settings["gamma0"]))
    groups = [{"teachers": range(k, min(k + TOGETHER, count))} for k in range(0, count, TOGETHER)]
    cases = list(grid(settings, "noise_var", "activation"))
    calls = [
        {"net": architecture(at, (d, at["width"], 1)), "training": _training(at), "samples": samples}
        | {name: at[name] for name in ("prior", "noise_var", "datasets", "tests")}
        for at in cases
        for samples in sizes
    ]
    # First, so that a refusal costs no training.
    limiting = [list(_with_limits(at, [d / samples for samples in sizes])) for at in cases]
    found = iter(run.map(_errors, calls, groups, "SGD runs", kind="sgd._errors"))
    table: list[Row] = []
    for at, bounds in zip(cases, limiting, strict=True):
        for samples, row in zip(sizes, bounds, strict=True):
            measured = dict(zip(MEASURED, np.concatenate(next(found)).T, strict=True))
            if not measured["sgd"].max() < 1e4 * measured["mean_label"].max():
                run.notes.append(f"SGD diverged for {at['activation']} at {samples} samples; lower rate.")
                del measured["sgd"], measured["bias2"]
            row |= {"samples": samples} | {k: None for name in MEASURED for k in (name, f"{name}_error")}
            for name, values in measured.items():
                row |= estimate(name, values)
            table.append(row)
    rate = f"{settings['rate']:g}/M" if settings["rate"] else "0.5/M for the sigmoid and 0.01/M otherwise"
    run.notes.insert(
        0,
        f"Teachers: {settings['prior']} weights, d = {d}, width {settings['width']}. Students: width "
        f"{settings['student']}, {settings['epochs']} epochs, batches of {settings['batch']}, step {rate}. "
        f"Not given in the paper, and chosen here: {count} teachers × {settings['datasets']} data sets, "
        f"{settings['tests']} test points, the values of gamma0, a mean-square loss, and a student w·σ(Wx) "
        "without biases that starts uniform within ±1/√(fan-in). This is a reduced run; raise teachers and "
        "datasets for more. Errors are one standard error over teachers.",
    )
    if settings["prior"] == "uniform":
        run.notes.append("The bounds are proved for Gaussian teachers only.")
    return table


def _experiment(title: str, summary: str, **defaults: str) -> Experiment:
    def draw(figure: "Figure", results: Results) -> None:
        labels = ("gamma0 = d/M", "test error")
        for axes, table in panels(figure, results, ("noise_var", "activation"), title, labels, "xy"):
            for name, style in CURVES.items():
                curve(axes, table["gamma0"], table[name], **style)
            for name, (label, colour) in MEASURED.items():
                points(axes, table, "gamma0", name, label=label, color=colour)

    changed = {name: replace(_SETTINGS[name], default=default) for name, default in defaults.items()}
    return Experiment(summary, _SETTINGS | changed, rows, draw)


_SETTINGS = {
    "activation": ACTIVATION,
    "gamma0": Setting("0.25,0.5,1,2", POSITIVES, "d/M; M is rounded"),
    "noise_var": Setting("0.02", POSITIVES, "variance of the label noise"),
    "prior": Setting("gaussian", one(choices("gaussian", "uniform")), "law of the teacher's weights"),
    "d": Setting("50", one(COUNTS), "inputs"),
    "width": Setting("50", one(COUNTS), "hidden units of the teacher"),
    "student": Setting("100", one(COUNTS), "hidden units of the student"),
    **PRIORS,
    "epochs": Setting("100", one(COUNTS), "passes over the data"),
    "batch": Setting("5", one(COUNTS), "samples in a step"),
    "rate": Setting(None, one(POSITIVES), "step size times M; 0.5 for the sigmoid, else 0.01"),
    "teachers": Setting("8", one(numbers(2, whole=True)), "draws of the teacher"),
    "datasets": Setting("4", one(numbers(2, whole=True)), "training sets for each teacher"),
    "tests": Setting("1000", one(COUNTS), "test inputs for each teacher"),
}
_SWEEP = {"activation": "linear,sigmoid,tanh,relu", "gamma0": "0.1,0.2,0.33,0.5,0.7,1,1.4,2,3.3"}

EXPERIMENT = _experiment("SGD against the lower bounds", "Teacher-student SGD, its bias and the mean label")
FIGURE_5 = _experiment(
    "SGD against the lower bounds (Figure 5 of Seroussi and Zeitouni)",
    "Figure 5: SGD with Gaussian teachers",
    noise_var="0.02,0.2",
    **_SWEEP,
)
FIGURE_6 = _experiment(
    "SGD with uniform teachers (Figure 6 of Seroussi and Zeitouni)",
    "Figure 6: SGD with uniform teachers",
    prior="uniform",
    student="150",
    **_SWEEP,
)
