"""Figures 2 to 4: the two bounds against one quantity, with finite-size values. And how tight they are."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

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
from resolvent.studies.seroussi_zeitouni.van_trees import bounds
from resolvent.studies.settings import COUNTS, POSITIVES, Setting, Settings, grid, numbers, one

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MARKED = 7
_FOUR = replace(ACTIVATION, default="linear,sigmoid,tanh,relu")
_MEANINGS = {"beta1": "N/d", "gamma0": "d/M", "noise_var": "variance of the label noise"}
_LABELS = {"snr": "SNR (dB)", "gamma0": "gamma0 = d/M", "beta1": "beta1 = N/d"}


def _place(at: Settings, swept: str, x: float) -> dict[str, float]:
    place = {name: x if name == swept else at.get(name, 0) for name in _MEANINGS}
    if swept == "snr":
        place["noise_var"] = at["sigma_x"] ** 2 / (at["alpha"] * at["alpha2"]) * 10 ** (-x / 10)
    return place


def _figure(number: int, swept: str, values: Setting, choices: str, **fixed: str) -> Experiment:
    def rows(settings: Settings, run: Run) -> list[Row]:
        d, xs, finite = settings["d"], settings[swept], []
        table: list[Row] = []
        marked = sorted({xs[k] for k in np.linspace(0, len(xs) - 1, MARKED).round().astype(int)})
        for at in grid(settings, "activation"):
            places = [_place(at, swept, x) for x in xs]
            columns = {name: list(dict.fromkeys(place[name] for place in places)) for name in _MEANINGS}
            found = limits(at, **columns)
            for x, place in zip(xs, places, strict=True):
                k = max(columns[name].index(place[name]) for name in columns)
                table.append(
                    {"activation": at["activation"], swept: x} | {n: float(found[n][k]) for n in CURVES}
                )
            for x in marked:
                place = _place(at, swept, x)
                width, samples = (max(1, round(d * ratio)) for ratio in (place["beta1"], 1 / place["gamma0"]))
                exact = {"snr": x, "beta1": width / d, "gamma0": d / samples}[swept]
                finite.append((exact, (architecture(at, (d, width, 1)), samples, place["noise_var"])))
        drawn = bounds([posed for _, posed in finite], settings["draws"], 1, run)
        for (x, (net, *_)), found_at in zip(finite, drawn, strict=True):
            both = estimate("finite_B1", found_at[:, 0, 0]) | estimate("finite_B2", found_at[:, 1, 0])
            table.append({"activation": net.activation, swept: x, **both})
        stated = ", ".join(
            f"{name} = {settings[name]:g}"
            for name in (*_MEANINGS, *PRIORS)
            if name in settings and name != swept
        )
        run.notes.append(
            f"{stated}. Curves are limits. Points are (16) and (40) at d = {d}, with one standard error over "
            f"{settings['draws']} draws; they and the Bayes error are not in the paper. {choices}"
        )
        return table

    def draw(figure: "Figure", results: Results) -> None:
        title = f"The two lower bounds (Figure {number} of Seroussi and Zeitouni)"
        labels = (_LABELS[swept], "test error")
        for axes, table in panels(
            figure, results, ("activation",), title, labels, "y" if swept == "snr" else "x"
        ):
            for name, style in CURVES.items():
                curve(axes, table[swept], table[name], **style)
            for name in ("B1", "B2"):
                points(
                    axes, table, swept, f"finite_{name}", label=f"{name}, finite", color=CURVES[name]["color"]
                )

    settings = {
        swept: values,
        "activation": _FOUR,
        **{
            name: Setting(fixed[name], one(POSITIVES), text)
            for name, text in _MEANINGS.items()
            if name in fixed
        },
        **{name: replace(setting, default=fixed.get(name, "1")) for name, setting in PRIORS.items()},
        "d": Setting(fixed["d"], one(COUNTS), "inputs, for the finite-size points"),
        "draws": Setting("40", one(numbers(2, whole=True)), "for each finite-size point"),
    }
    return Experiment(f"Figure {number}: the bounds against {_LABELS[swept]}", settings, rows, draw)


FIGURE_2 = _figure(
    2,
    "snr",
    Setting("-20:40:61", numbers(-200, 200), "10·log10(sigma_x²/(alpha·alpha2·noise_var))"),
    "The range of the SNR is chosen here. In strong noise a finite network cannot learn the mean of the "
    "sigmoid or of ReLU, which lifts (40).",
    beta1="1",
    gamma0="1",
    alpha2="2",
    d="50",
)
FIGURE_3 = _figure(
    3,
    "gamma0",
    Setting("0.1:10:61:log", POSITIVES, "d/M"),
    "The range of gamma0 is chosen here.",
    beta1="1",
    noise_var="0.1",
    d="100",
)
FIGURE_4 = _figure(
    4,
    "beta1",
    Setting("0.1:10:61:log", POSITIVES, "N/d"),
    "The paper's caption fixes N = d, which cannot be meant, and gives no noise. So gamma0, noise_var and "
    "the range of beta1 are chosen here.",
    gamma0="1",
    noise_var="0.1",
    d="50",
)


def _tightness(settings: Settings, run: Run) -> list[Row]:
    table: list[Row] = []
    for at in grid(settings, "activation"):
        swept = ("beta1", "noise_var", "gamma0")
        found = limits(at, **{name: list(at[name]) for name in swept})
        columns = {name: found.parameters[name] for name in swept} | {n: found[n] for n in ("bound", "bayes")}
        for values in zip(*(column.tolist() for column in columns.values()), strict=True):
            row = dict(zip(columns, values, strict=True))
            ratio = row["bound"] / row["bayes"] if row["bayes"] else None
            table.append({"activation": at["activation"], **row, "ratio": ratio})
    run.notes.append(
        "bound is max(B1, B2). bayes is the Bayes error as Cui, Krzakala and Zdeborová propose it. "
        "All values are limits, so there are no error bars."
    )
    return table


def _draw_tightness(figure: "Figure", results: Results) -> None:
    labels = (_LABELS["gamma0"], "bound / Bayes error")
    for axes, table in panels(
        figure, results, ("beta1", "activation"), "How tight the lower bound is", labels, "x"
    ):
        for noise_var in dict.fromkeys(table["noise_var"]):
            own = table["noise_var"] == noise_var
            curve(axes, table["gamma0"][own], table["ratio"][own], label=f"noise_var = {noise_var:g}")
        axes.set_ylim(0, 1.05)


TIGHTNESS = Experiment(
    "The lower bound over the Bayes error",
    {
        "activation": replace(ACTIVATION, default="sigmoid,tanh,relu"),
        "gamma0": Setting("0.05:20:41:log", POSITIVES, "d/M"),
        "noise_var": Setting("0.002,0.02,0.2", POSITIVES, "variance of the label noise"),
        "beta1": Setting("1,10", POSITIVES, "N/d"),
        **PRIORS,
    },
    _tightness,
    _draw_tightness,
)
