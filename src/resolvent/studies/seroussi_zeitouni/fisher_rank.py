"""resolvent simulate fisher-rank"""

from resolvent.derive.language.errors import InputError
from resolvent.numerics.executor import stream
from resolvent.numerics.fisher_rank import CUT, Rank, fisher_rank
from resolvent.numerics.networks import Architecture
from resolvent.studies.experiment import Experiment, Row, Run
from resolvent.studies.seroussi_zeitouni.networks import ACTIVATION, PRIORS, architecture, widths
from resolvent.studies.settings import COUNTS, POSITIVES, Setting, Settings, grid, one

MAX_WEIGHTS = 4000
CLEAR_GAP = 1e4


def _rank(net: Architecture, input_rank: int | None, draw: int, seed: int) -> Rank:
    try:
        return fisher_rank(net, stream(seed, draw), input_rank)
    except FloatingPointError:
        raise InputError("the gradients overflow float64. Raise alpha, or lower sigma_x.") from None


def rows(settings: Settings, run: Run) -> list[Row]:
    sizes, input_rank = settings["widths"], settings["input_rank"]
    nets = [architecture(at, sizes) for at in grid(settings, "activation")]
    if nets[0].size > MAX_WEIGHTS:
        raise InputError(
            f"the network has {nets[0].size:,} weights, and the limit is {MAX_WEIGHTS:,}. Narrow it."
        )
    if input_rank and input_rank > sizes[0]:
        raise InputError(f"input_rank is {input_rank}, but the input has only {sizes[0]} dimensions.")
    parts = [{"draw": draw, "input_rank": input_rank} for draw in range(settings["draws"])]
    found = run.map(_rank, [{"net": net} for net in nets], parts, "Fisher matrices", kind="fisher_rank._rank")
    table: list[Row] = [
        {
            "activation": net.activation,
            "draw": draw,
            "weights": net.size,
            "rank": rank,
            "last_kept": kept,
            "first_dropped": dropped,
            "gap": kept / dropped,
            "clear": "yes" if kept / dropped > CLEAR_GAP and dropped < CUT / 100 else "no",
            "bound": settings["noise_var"] * rank / settings["samples"],
        }
        for net, ranks in zip(nets, found, strict=True)
        for draw, (rank, kept, dropped) in enumerate(ranks, 1)
    ]
    if any(row["clear"] == "no" for row in table):
        run.notes.append("Where there is no clear gap at the cut, the rank and the bound may be too low.")
    run.notes.append(
        f"Singular values are relative to the largest, and cut at {CUT:g}. The bound is "
        "noise_var·rank/samples, and applies to unbiased estimators only."
    )
    return table


EXPERIMENT = Experiment(
    "The rank of the Fisher matrix, and the bound of Theorem 3.8 on unbiased estimators",
    {
        "widths": Setting("10,10,1", widths, "from the input to the single output"),
        "samples": Setting("50", one(COUNTS), "training samples, M"),
        "noise_var": Setting("0.1", one(POSITIVES), "variance of the label noise"),
        "activation": ACTIVATION,
        **PRIORS,
        "input_rank": Setting(None, one(COUNTS), "rank of the inputs' covariance; full by default"),
        "draws": Setting("3", one(COUNTS), "of the weights"),
    },
    rows,
)
