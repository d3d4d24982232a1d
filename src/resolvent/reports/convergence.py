"""A simulated quantity against size, as inline SVG."""

import io

from resolvent.derive.proofs.finding import Convergence


def plot(data: Convergence) -> str:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(5.5, 3), layout="constrained")
    axes = figure.subplots()
    errors = [2 * error for error in data.standard_errors]
    axes.errorbar(data.sizes, data.means, errors, fmt="o-", capsize=3, label="mean ± 2 standard errors")
    if data.claimed is not None:
        axes.axhline(data.claimed, color="black", linestyle="--", label="claimed")
    if data.intercept is not None:
        margin = data.margin or 0
        axes.axhline(data.intercept, color="C1", label="fitted limit")
        axes.axhspan(data.intercept - margin, data.intercept + margin, color="C1", alpha=0.2)
    axes.set_xscale("log")
    axes.minorticks_off()
    axes.set_xticks(data.sizes, [f"{size:g}" for size in data.sizes])
    axes.set_xlabel(data.size_name, parse_math=False)
    axes.legend(fontsize="small")
    buffer = io.StringIO()
    figure.savefig(buffer, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return "<svg" + buffer.getvalue().partition("<svg")[2]
