"""A limiting spectrum over a histogram of sampled eigenvalues."""

from textwrap import shorten
from typing import TYPE_CHECKING

import numpy as np

from resolvent.derive.language.points import describe
from resolvent.evaluation.spectra.inversion import Array
from resolvent.evaluation.spectra.spectrum import Spectrum
from resolvent.reports.tables import Columns, float_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CURVE_POINTS = 300
BINS = 50
# Eigenvalues further from the spectrum than this share of its width are counted but not drawn.
FAR = 0.5


def _without_atoms(spectrum: Spectrum, eigenvalues: Array) -> Array:
    near = 1e-9 * np.abs(eigenvalues).max(initial=0)
    for atom in spectrum.atoms:
        eigenvalues = eigenvalues[np.abs(eigenvalues - atom.position) > near]
    return eigenvalues


def _is_far(spectrum: Spectrum, eigenvalues: Array) -> Array:
    """The outliers, such as that of an activation's mean, which would squeeze the rest into a corner."""
    ends = np.array([*np.ravel(spectrum.edges), *(atom.position for atom in spectrum.atoms)])
    width = np.ptp(ends) if ends.size else 0
    if not width:
        return np.zeros(len(eigenvalues), bool)
    return np.asarray(np.abs(eigenvalues - (ends.min() + width / 2)) > (0.5 + FAR) * width)


def _bins(spectrum: Spectrum, eigenvalues: Array) -> Array:
    """Cuts that fall on the edges and cover every eigenvalue, so that one outside the bands shows."""
    ends = np.unique([*np.ravel(spectrum.edges), eigenvalues.min(), eigenvalues.max()])
    width = (ends[-1] - ends[0]) / BINS or 1.0
    cuts = [ends[:1]] if not spectrum.edges else []
    for left, right in spectrum.edges:
        count = int(np.count_nonzero((left <= eigenvalues) & (eigenvalues <= right)))
        cuts.append(np.linspace(left, right, 1 + max(round((right - left) / width), min(count // 40, 12), 1)))
    inner = np.concatenate(cuts)
    below = np.arange(inner[0], ends[0] - width, -width) if ends[0] < inner[0] else ()
    above = np.arange(inner[-1], ends[-1] + width, width) if ends[-1] > inner[-1] or len(inner) == 1 else ()
    return np.unique([*below, *inner, *above, *([inner[0] + width] if len(inner) == 1 else [])])


def draw_spectrum(figure: "Figure", spectrum: Spectrum, eigenvalues: Array) -> Columns:
    """Returns what was drawn, as rows of a kind, a position and a value."""
    axes, rows = figure.subplots(), []
    rest, tallest = _without_atoms(spectrum, eigenvalues), 0.0
    far = _is_far(spectrum, rest)
    outliers, rest = rest[far], rest[~far]
    if outliers.size:
        furthest = outliers[np.abs(outliers).argmax()]
        remark = f"off the axis: {len(outliers)} of the sampled eigenvalues, out to {furthest:.4g}"
        axes.text(0.98, 0.98, remark, transform=axes.transAxes, ha="right", va="top", color="0.4")
        rows += [("outlier", x, 1 / len(eigenvalues)) for x in outliers]
    if rest.size:
        cuts = _bins(spectrum, rest)
        heights = np.histogram(rest, cuts)[0] / (len(eigenvalues) * np.diff(cuts))
        axes.stairs(heights, cuts, fill=True, color="0.8", label=f"{len(eigenvalues):,} sampled eigenvalues")
        rows += [("histogram", x, y) for x, y in zip((cuts[1:] + cuts[:-1]) / 2, heights, strict=True)]
        tallest = heights.max()
    peak = 0.0
    for index, (left, right) in enumerate(spectrum.edges):
        x = left + (right - left) * np.sin(np.linspace(0, np.pi / 2, CURVE_POINTS)[1:-1]) ** 2
        y = spectrum.density(x)
        axes.plot(x, y, color="C0", label=None if index else "limiting density")
        rows += [("density", *pair) for pair in zip(x, y, strict=True)]
        # At a hard edge the density is unbounded, and would flatten the rest.
        peak = max(peak, min(np.nanmax(y), 1.5 * max(tallest, np.nanquantile(y, 0.85))))
    axes.set(xlabel="eigenvalue", ylabel="density", ylim=(0, 1.25 * max(peak, tallest) or 1))
    handles = axes.get_legend_handles_labels()[0]
    if spectrum.atoms:
        positions, masses = zip(*spectrum.atoms, strict=True)
        twin = axes.twinx()
        twin.vlines(positions, 0, masses, color="C3")
        handles += twin.plot(positions, masses, "o", color="C3", label="atom")
        # The heaviest atom stands above the curve, so that its label is clear of it.
        twin.set(ylabel="mass of an atom", ylim=(0, 1.18 * max(masses)))
        middle = np.mean(axes.get_xlim())
        for position, mass in spectrum.atoms:
            side, label = "left" if position < middle else "right", f"mass {mass:.4g} at {position:.4g}"
            twin.annotate(label, (position, mass), (0, 7), textcoords="offset points", color="C3", ha=side)
            rows.append(("atom", position, mass))
    figure.legend(handles=handles, loc="outside lower center", ncols=3)
    where = f"\nat {shorten(describe(spectrum.point), 70)}" * bool(spectrum.point)
    axes.set_title(f"Spectrum of {shorten(spectrum.name, 55)}{where}")
    kinds, positions, values = zip(*rows, strict=True)
    return {"kind": kinds, "x": [*map(float_text, positions)], "value": [*map(float_text, values)]}
