"""Simulations that `resolvent simulate` runs and `resolvent plot` draws."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from resolvent.studies.experiment import Experiment

# The module of each, and its name there.
NAMES = {
    "van-trees": ("seroussi_zeitouni.van_trees", "EXPERIMENT"),
    "fisher-rank": ("seroussi_zeitouni.fisher_rank", "EXPERIMENT"),
    "linear-estimator": ("seroussi_zeitouni.linear_estimator", "EXPERIMENT"),
    "sgd": ("seroussi_zeitouni.sgd", "EXPERIMENT"),
    "figure-2": ("seroussi_zeitouni.bound_curves", "FIGURE_2"),
    "figure-3": ("seroussi_zeitouni.bound_curves", "FIGURE_3"),
    "figure-4": ("seroussi_zeitouni.bound_curves", "FIGURE_4"),
    "figure-5": ("seroussi_zeitouni.sgd", "FIGURE_5"),
    "figure-6": ("seroussi_zeitouni.sgd", "FIGURE_6"),
    "tightness": ("seroussi_zeitouni.bound_curves", "TIGHTNESS"),
    "image-width": ("kuzborskij.images", "WIDTH"),
    "image-depth": ("kuzborskij.images", "DEPTH"),
    "image-architectures": ("kuzborskij.images", "DESIGNS"),
}


def named(name: str) -> "Experiment":
    if name not in NAMES:
        from resolvent.derive.language.errors import InputError
        from resolvent.reading.names import shown, suggestion

        advice = suggestion(str(name), NAMES, f"The experiments are {', '.join(NAMES)}.")
        raise InputError(f"There is no experiment {shown(name)}. {advice}")
    module, attribute = NAMES[name]
    experiment: Experiment = getattr(import_module(f"{__package__}.{module}"), attribute)
    return experiment
