"""Gradient descent on a user's design: its exact risk against the number of steps, beside the bounds."""

import csv
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import joblib
import numpy as np

from resolvent.derive.language.errors import InputError
from resolvent.derive.language.precision import exclusive
from resolvent.numerics.gradient_descent import Array, Modes
from resolvent.reading.designs.columns import Design, Layout, counts, require_known
from resolvent.reading.designs.files import read_design
from resolvent.reading.names import located, shown
from resolvent.studies.experiment import Results, Row
from resolvent.studies.kuzborskij.bounds import Situation, is_vacuous, radius
from resolvent.studies.kuzborskij.modes import Spectrum, modes, reduced, spectrum_of
from resolvent.studies.panels import curve, panels
from resolvent.studies.settings import POSITIVES, Setting, Settings, choices, numbers, one, read_settings

if TYPE_CHECKING:
    from matplotlib.figure import Figure

COVARIANCES = {
    "isotropic": "a multiple of the identity with the sample's trace",
    "identity": "the identity",
    "sample": "the sample's own, so the risk is measured on the training inputs",
}
BOUNDS = {"bound": "Theorem 2 as printed", "repaired_bound": "repaired", "sharp_bound": "sharp repair"}
_STEPS = numbers(0, 1e300, whole=True, infinite=True)


def _switch(yes: str, no: str, meaning: str) -> Setting:
    def read(value: object) -> bool:
        return value if isinstance(value, bool) else one(choices(yes, no))(value) == yes

    return Setting(None, read, f"{meaning}: {yes} or {no}; found from the file by default")


def _names(value: object) -> tuple[str, ...]:
    if isinstance(value, str):
        value = next(csv.reader([" ".join(value.splitlines())], skipinitialspace=True))
    return tuple(str(name).strip() for name in (value if isinstance(value, Iterable) else [value]))


SETTINGS: Mapping[str, Setting] = {
    "noise_var": Setting("1", one(numbers()), "variance of the label noise"),
    "distance2": Setting(None, one(numbers()), "|w*|², in an unknown direction; 1 by default"),
    "target": Setting(None, lambda value: value, "a file with the vector w*, in place of distance2"),
    "test": Setting(
        None, lambda value: value, "isotropic (the default), identity, sample, or a file of test inputs"
    ),
    "covariance": Setting(None, lambda value: value, "a file with the test covariance, in place of test"),
    "step": Setting(None, one(POSITIVES), "step size; 1/(largest eigenvalue) by default"),
    "steps": Setting(None, _STEPS, "numbers of steps to tabulate; up to convergence by default"),
    "confidence": Setting(
        "0.95", one(numbers(0, 1 - 1e-12, strict=True)), "probability with which the bounds hold"
    ),
    "cutoff": Setting(
        None, one(numbers(0, 0.999)), "singular values below this share of the largest count as 0"
    ),
    "array": Setting(None, str, "which array of an .npz file"),
    "header": _switch("yes", "no", "whether a CSV has a header"),
    "index": _switch("yes", "no", "whether its first column is an index"),
    "decimal": _switch("comma", "point", "its decimal mark"),
    "drop": Setting(None, _names, "columns to leave out, by name or by number from 1"),
    "keep": Setting(None, _names, "the features in order, or columns that count although they were refused"),
}


def _require_order(labels: Sequence[str], names: Sequence[str], what: str, source: object) -> None:
    """Entries are paired by their places, so their labels must not say otherwise."""
    if not labels or len(labels) != len(names) or (counts(labels) and counts(names)):
        return
    is_framed = hasattr(source, "iloc") and not counts(labels) and not counts(names)
    if is_framed or set(labels) & set(names):
        for label, name in zip(labels, names, strict=True):
            if label != name:
                raise InputError(
                    f"it has {shown(label)} where {what} have {shown(name)}. Give the same names in the same "
                    "order, or no names."
                )


def _rows_like_columns(square: Design) -> Design:
    """`keep` may have put the columns in another order."""
    order = np.argsort(np.argsort([column.number for column in square.features]))
    if len(order) != len(square.values):
        return square
    labels = [square.labels[k] for k in order] if square.labels else ()
    return replace(square, values=square.values[order], labels=labels)


def _read(source: Any, at: Settings) -> tuple[Design, dict[str, Design]]:
    """The matrix, and the other tables by their settings."""
    if at["target"] is not None and at["distance2"] is not None:
        raise InputError("Give target or distance2, not both.")
    if at["test"] is not None and at["covariance"] is not None:
        raise InputError("Give test or covariance, not both.")
    given = {key: at[key] for key in ("target", "test", "covariance") if at[key] is not None}
    if isinstance(at["test"], str) and at["test"] in COVARIANCES:
        del given["test"]
    layout = Layout(at["header"], at["index"], at["decimal"], at["drop"] or (), at["keep"] or ())
    design, others = read_design(source, layout, at["array"], is_alone=not given), {}
    names = tuple(column.name or "" for column in design.columns)
    chosen = Layout(drop=layout.drop, keep=layout.keep, main_header=layout.header, main_names=names)
    for key, value in given.items():
        with located(f"test ({', '.join(COVARIANCES)} or a file)" if key == "test" else key):
            others[key] = other = read_design(
                value, chosen, vector=key == "target", is_alone=False, main=design
            )
            _require_order(
                other.labels if key == "target" else other.names, design.names, "the features", value
            )
            if key == "covariance":
                others[key] = other = _rows_like_columns(other)
                _require_order(other.labels, other.names, "its columns", value)
    require_known(layout, design.columns, *(other.columns for other in others.values()))
    return design, others


def _target(at: Settings, others: Mapping[str, Design], d: int) -> tuple[float | Array, str]:
    if at["target"] is None:
        length = 1.0 if at["distance2"] is None else at["distance2"]
        return length, f"|w*|² = {length:g}, averaged over all directions"
    with located("target"):
        vector = np.asarray(others["target"].values[:, 0], dtype=float)
        if len(vector) != d:
            raise InputError(f"it has {len(vector)} entries, but the matrix has {d} columns.")
    return vector, f"the given w*, with |w*|² = {vector @ vector:.6g}"


def _test(at: Settings, others: Mapping[str, Design], d: int) -> tuple[str | Array, str]:
    key = "test" if at["covariance"] is None else "covariance"
    if key not in others:
        return at[key] or "isotropic", COVARIANCES[at[key] or "isotropic"]
    with located(key):
        values = others[key].values
        if values.shape[1] != d:
            raise InputError(f"it has {values.shape[1]} columns, but the matrix has {d}.")
        if key == "test":
            return reduced(values) / math.sqrt(len(values)), f"that of the {len(values):,} test inputs"
        values = np.asarray(values, dtype=float)
        slack = 1e-6 * np.abs(values).max()
        if len(values) != d or np.abs(values - values.T).max() > slack:
            raise InputError("it must be square and symmetric.")
        eigenvalues, vectors = np.linalg.eigh(values)
        if eigenvalues[0] < -slack:
            raise InputError(f"it has the negative eigenvalue {eigenvalues[0]:.3g}.")
    return (vectors * np.sqrt(np.maximum(eigenvalues, 0))).T, "the given one"


def _horizon(problem: Modes, step: float) -> float:
    """The number of steps after which every mode has converged to rounding."""
    x = step * problem.eigenvalues[[0, -1]]
    if (rate := np.minimum(x, 2 - x).min()) < 1e-305:
        raise InputError("It takes more steps to converge than float64 can count. Raise step or cutoff.")
    return float(max(2, 40 / rate))


def best_steps(problem: Modes, step: float, noise_var: float) -> float:
    """The number of steps with the least risk. Each local minimum on a fine logarithmic grid is searched."""

    def risk(steps: float) -> float:
        return sum(problem.risk(step, steps, noise_var))

    def grid(low: float, high: float, count: int) -> list[float]:
        # A step above 1/λ overshoots, so odd and even counts can differ.
        spread = np.round(np.geomspace(low + 1.0, high + 1.0, count) - 1)
        return sorted({*spread.tolist(), *np.minimum(spread + 1, high).tolist()})

    end = float(math.ceil(_horizon(problem, step)))
    counts = grid(0, end, 40 * math.ceil(math.log10(end) + 1))
    risks = np.array([risk(steps) for steps in counts])
    minima = [k for k in np.argsort(risks) if risks[k] <= risks[max(0, k - 2) : k + 3].min()]
    found = []
    for k in minima[:5]:
        near = counts
        for _ in range(12):
            near = grid(near[max(0, k - 2)], near[min(len(near) - 1, k + 2)], 30)
            k = np.argmin([risk(steps) for steps in near])
        found.append(near[k])
    best = min(found, key=risk)
    return math.inf if risk(math.inf) <= risk(best) * (1 + 1e-13) and risk(0) > risk(math.inf) else best


def _hypotheses(spectrum: Spectrum, problem: Modes, situation: Situation, scale: float) -> list[str]:
    n, d = situation.samples, situation.dimension
    notes = [
        f"The bounds are those of Kuzborskij et al. The repaired ones hold with probability "
        f"{-math.expm1(-situation.x):g} if the rows are independent draws from a law with the test "
        "covariance. The printed one can be false."
    ]
    if scale > 1:
        notes.append(
            f"The hypothesis that the rows lie in the unit ball fails: the longest has the norm {scale:.6g}. "
            "The bounds are for the data divided by that, which leaves the risk as it is. They need every "
            "possible row to be as short."
        )
    if not situation.is_admissible:
        notes.append("The hypothesis step ≤ 1/(largest eigenvalue) fails, so no bound is given.")
    if np.abs(problem.weights - spectrum.eigenvalues).max() > scale**2 * radius(n, situation.x):
        notes.append(
            "The test covariance is too far from the sample's for the rows to be such draws, so the bounds "
            "need not hold for it."
        )
    if is_vacuous(n, d, situation.x):
        notes.append("The repaired Lemma 1 says nothing of the smallest eigenvalue at this size.")
    return notes


def _draw(figure: "Figure", results: Results) -> None:
    labels = ("steps", "expected excess risk")
    for axes, table in panels(figure, results, (), f"Gradient descent on {results.name}", labels, "xy"):
        steps, best = table["steps"].astype(float), results.facts["best_steps"]
        drawn = (steps > 0) & np.isfinite(steps)
        styles: dict[str, dict[str, Any]] = {
            "risk": {"color": "black", "linewidth": 2, "label": "exact risk"}
        }
        styles |= {name: {"linestyle": "--", "label": name} for name in ("bias", "variance")}
        styles |= {name: {"linestyle": ":", "label": label} for name, label in BOUNDS.items()}
        styles["bound"] |= {"linestyle": "-", "linewidth": 5, "alpha": 0.3}
        for name, style in styles.items():
            if np.any(table[name][drawn] > 0):
                curve(axes, steps[drawn], table[name][drawn], marker="." if drawn.sum() < 4 else "", **style)
        if 0 < best < math.inf:
            axes.plot(best, results.facts["best_risk"], "o", color="tab:red", label=f"best: {best:g} steps")
        if (least := table["risk"][drawn].min(initial=math.inf)) < math.inf and table["risk"].max() > 0:
            axes.set_ylim(bottom=max(least / 100, table["risk"].max() * 1e-12))


@exclusive
def data(source: Any, values: Mapping[str, object] | None = None, /, **named: object) -> Results:
    """What `resolvent data` does. The source is a path or an array, with a row for each sample."""
    at = read_settings(SETTINGS, {**({} if values is None else values), **named})
    design, others = _read(source, at)
    n, d = design.values.shape
    (target, of_target), (test, of_test) = _target(at, others, d), _test(at, others, d)
    with located(design.name):
        spectrum = spectrum_of(
            design.values, not isinstance(target, float) or not isinstance(test, str), at["cutoff"]
        )
    problem, top, least = modes(spectrum, (n, d), test, target), *map(float, spectrum.eigenvalues[[0, -1]])
    step, noise_var = at["step"] or 1 / top, at["noise_var"]
    if step * top >= 2:
        raise InputError(
            f"step = {step:g} diverges. It must be below 2/(largest eigenvalue) = {2 / top:.6g}."
        )
    best = best_steps(problem, step, noise_var)
    end = _horizon(problem, step)
    usual = [0, *np.round(np.geomspace(1, end, min(40, 4 * math.ceil(math.log10(end)) + 2))), best, math.inf]
    scale = spectrum.largest_row if spectrum.largest_row > 1 + 1e-7 else 1.0
    length = (target if isinstance(target, float) else float(target @ target)) * scale**2
    x = -math.log1p(-at["confidence"])
    situation = Situation(
        n, d, spectrum.eigenvalues / scale**2, step * scale**2, noise_var, 0, length, length, x
    )
    rows: list[Row] = []
    for steps in sorted(set(at["steps"] or usual)):
        bias, variance = problem.risk(step, steps, noise_var)
        bounds = situation.printed(steps), situation.repaired(steps), situation.sharp(steps)
        rows.append(
            {"steps": _count(steps), "bias": bias, "variance": variance, "risk": bias + variance}
            | (dict(zip(BOUNDS, bounds, strict=True)) if situation.is_admissible else dict.fromkeys(BOUNDS))
        )
    facts = {"rows": n, "columns": d, "rank": len(spectrum.eigenvalues)} | {
        "largest_eigenvalue": top,
        "smallest_positive_eigenvalue": least,
        "condition_number": top / least,
        "safe_step": 1 / top,
        "divergent_step": 2 / top,
        "step": step,
        "largest_row_norm": spectrum.largest_row,
        "best_steps": _count(best),
        "best_risk": sum(problem.risk(step, best, noise_var)),
    }
    notes = [
        *design.notes,
        *(f"{key}: {' '.join(other.notes)}" for key, other in others.items() if other.notes),
        f"Assumed: labels x·w* plus independent noise of variance {noise_var:g}; a start at 0; {of_target}; "
        f"and as the test covariance {of_test}. Eigenvalues are those of DᵀD/n, uncentred.",
        *_hypotheses(spectrum, problem, situation, scale),
    ]
    if spectrum.dropped:
        notes.append(
            f"Singular values below {spectrum.cutoff:.2g} of the largest count as 0; the first is "
            f"{spectrum.dropped:.2g}."
        )
    told = {name: value for name, value in at.items() if isinstance(value, str | float | tuple | PathLike)}
    known_by = Path(source).absolute() if isinstance(source, str | PathLike) else joblib.hash(design.values)
    return Results(design.name, told, 0, rows, tuple(notes), _draw, facts, known_by)


def _count(steps: float) -> float:
    return int(steps) if steps < 2**53 else float(steps)
