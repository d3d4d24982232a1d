"""By Seroussi and Zeitouni."""

from resolvent.studies.paper import Paper

PAPER = Paper(
    "seroussi-zeitouni",
    "Lower Bounds on the Generalization Error of Nonlinear Learning Models",
    __name__,
    experiments={
        "van-trees": "van_trees:EXPERIMENT",
        "fisher-rank": "fisher_rank:EXPERIMENT",
        "linear-estimator": "linear_estimator:EXPERIMENT",
        "sgd": "sgd:EXPERIMENT",
        "figure-2": "bound_curves:FIGURE_2",
        "figure-3": "bound_curves:FIGURE_3",
        "figure-4": "bound_curves:FIGURE_4",
        "figure-5": "sgd:FIGURE_5",
        "figure-6": "sgd:FIGURE_6",
        "tightness": "bound_curves:TIGHTNESS",
    },
    checks={"two-layer": "checks:two_layer_checks", "log-determinant": "checks:log_determinant_checks"},
)
