"""Python claims about expectations, at one size or in the limit."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from resolvent.claims.effort import Effort
from resolvent.claims.python import PythonClaim
from resolvent.derive.proofs.finding import Convergence, Finding, Outcome
from resolvent.numerics.executor import run_all
from resolvent.numerics.monte_carlo import PIECES, Array, extrapolate
from resolvent.reading.arrays import reals
from resolvent.reading.names import located

FEWEST_DRAWS = 20
# Agreement counts only if an error of this share of the sides would have shown.
COARSEST = 0.25
# Standard errors allowed on every mean of a trend.
MARGIN = 5


def _pairs(claim: PythonClaim, seed: int, draws: range, size: tuple[int, ...]) -> list[list[float]]:
    assert claim.sample
    instances = (claim.sample(np.random.default_rng([seed, index, *size]), *size) for index in draws)
    admitted = (x for x in instances if all(np.all(test(**x)) for test in claim.hypotheses.values()))
    with located("a side"):
        return [[reals(side).item() for side in claim.sides(**instance)] for instance in admitted]


def _sides(claim: PythonClaim, effort: Effort, *size: int) -> Array:
    """A row (left, right) for each draw that meets the hypotheses."""
    count = claim.draws * effort.scale
    spans = [range(k * count // PIECES, (k + 1) * count // PIECES) for k in range(PIECES)]
    calls = [{"claim": claim, "seed": effort.seed, "draws": span, "size": size} for span in spans]
    pairs = [pair for part in run_all(_pairs, calls) for pair in part]
    if len(pairs) < FEWEST_DRAWS or not np.isfinite(pairs).all():
        raise ValueError(f"{FEWEST_DRAWS} draws are needed, all finite; {len(pairs)} met the hypotheses")
    return np.array(pairs)


def _gap(claim: PythonClaim, sides: Array) -> tuple[float, float]:
    """The mean of left - right, and its standard error with rounding added."""
    gaps = sides[:, 0] - sides[:, 1]
    rounding = claim.tolerance * np.abs(sides).max() + claim.absolute
    return float(gaps.mean()), float(gaps.std(ddof=1) / len(gaps) ** 0.5 + rounding)


def _one_size(claim: PythonClaim, sides: Array) -> tuple[Outcome, str]:
    gap, error = _gap(claim, sides)
    far = -stdtrit(len(sides) - 1, 1e-8) * error
    evidence = f"Over {len(sides)} draws, left - right has the mean {gap:.4g} ± {error:.2g}. "
    evidence += f"An error below {far:.2g} could go unseen."
    excess = {"=": abs(gap), "<": gap, ">": -gap}[claim.relation[0]]
    if excess > far:
        return "refuted", evidence
    if claim.relation != "=":
        return "confirmed" if excess < -far else "undecided", evidence
    is_sharp = far <= COARSEST * np.sqrt(np.mean(sides**2))
    return "confirmed" if excess <= 4 * error and is_sharp else "undecided", evidence


def _vanishes(sizes: ArrayLike, gaps: ArrayLike, errors: ArrayLike) -> Outcome:
    """Whether the gaps fall to 0, by the three largest sizes. Decay like 1/log(size) is never refuted."""
    n, gap, error = (np.abs(np.asarray(x, dtype=float))[-3:] for x in (sizes, gaps, errors))
    low, high = gap - MARGIN * error, gap + MARGIN * error
    # The gap falls by less than a quarter of what 1/log(size) would, on a log scale.
    slow = (np.log(n[:-1]) / np.log(n[1:])) ** 0.25
    if np.all(low > 0) and np.all(low[1:] > slow * high[:-1]):
        return "refuted"
    # A gap that levels off falls at a slowing rate, so the last step must keep the pace of the first.
    if np.all(low > 0) and np.all(high[1:] < low[:-1]):
        rates = -np.diff(np.log(gap)) / np.diff(np.log(n))
        if rates.min() > 0.2 and rates[1] > 0.9 * rates[0]:
            return "confirmed"
    return "undecided"


def _limit(claim: PythonClaim, rows: list[Array]) -> tuple[Outcome, str, Convergence]:
    gaps, errors = zip(*(_gap(claim, sides) for sides in rows), strict=True)
    data = Convergence("left - right", "size", tuple(claim.sizes), gaps, errors, 0.0)
    means = ", ".join(f"{g:.4g} ± {e:.2g} at {n}" for n, g, e in zip(claim.sizes, gaps, errors, strict=True))
    evidence = f"Left - right has the mean {means}, from {min(map(len, rows))} draws of each size."
    if not claim.extrapolate:
        verdict = _vanishes(claim.sizes, gaps, errors)
        remark = {
            "confirmed": f"It falls like a power; a limit below {abs(gaps[-1]):.2g} could go unseen.",
            "refuted": "It does not fall.",
        }
        return verdict, f"{evidence} {remark.get(verdict, 'There is no clear trend.')}", data
    limit = extrapolate({n: sides[:, :1] - sides[:, 1:] for n, sides in zip(claim.sizes, rows, strict=True)})
    scale = np.abs(rows[-1]).mean(axis=0).max()
    value, margin = float(limit.value[0]), float(limit.margin[0] + claim.tolerance * scale + claim.absolute)
    evidence += f" Extrapolated in 1/size it is {value:.3g}; an error below {margin:.2g} could go unseen."
    data = replace(data, intercept=value, margin=margin)
    if abs(value) > 2 * margin:
        return "refuted", evidence, data
    return "confirmed" if abs(value) <= margin <= COARSEST * scale else "undecided", evidence, data


def decide_means(claim: PythonClaim, effort: Effort) -> Finding:
    try:
        rows = [_sides(claim, effort, size) for size in claim.sizes] or [_sides(claim, effort)]
    except Exception as cause:
        return Finding("undecided", f"Sampling stopped with {type(cause).__name__}: {cause}")
    witness = {"seed": str(effort.seed), "draws": str(len(rows[-1]))}
    if claim.sizes:
        verdict, evidence, data = _limit(claim, rows)
        finding = Finding(verdict, evidence, convergence=(data,))
        witness["sizes"] = ",".join(map(str, claim.sizes))
    else:
        finding = Finding(*_one_size(claim, rows[0]))
    if finding.verdict != "refuted":
        return finding
    left, right = rows[-1].mean(axis=0)
    return replace(finding, counterexample=witness, sides=(f"{left:.6g}", f"{right:.6g}"))
