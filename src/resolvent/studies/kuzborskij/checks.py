"""The built-in least-squares model against exact moments, and against gradient descent really run."""

from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np
import sympy as sp
from mpmath import mp

from resolvent.checks.accuracy import module_outputs
from resolvent.checks.check import Check
from resolvent.checks.limits import asked_point, exact_point, judge, refusal
from resolvent.checks.run import Checked, Progress
from resolvent.derive.language.model import Point
from resolvent.numerics.gradient_descent import limit_by_moments, simulated_risk
from resolvent.numerics.monte_carlo import simulate_limit

RUN = {"gamma": 2, "step": 0.13, "steps": 12, "distance2": 1.7, "noise_var": 0.3}
REPEATS = {16: 600, 32: 600, 64: 300}
MOST_STEPS = 30


def _by_moments(point: Point) -> Mapping[str, Any]:
    at = {name: Fraction(int(x.p), int(x.q)) for name, x in point.items()}
    bias, variance = limit_by_moments(at["gamma"], at["step"], int(at["steps"]))
    parts = {"bias": at["distance2"] * bias / 2, "variance": at["noise_var"] * variance / 2}
    parts["risk"] = sum(parts.values(), Fraction())
    return {name: mp.mpf(x.numerator) / x.denominator for name, x in parts.items()}


def least_squares_checks(
    found: Checked, pinned: Sequence[Point], seed: int, progress: Progress
) -> Iterator[Check]:
    progress(name := f"least-squares: against exact moments, for up to {MOST_STEPS} steps")
    short = [{**point, "steps": sp.Min(point["steps"], MOST_STEPS)} for point in found.points[0]]
    yield found.against(name, _by_moments, short)

    progress(name := "least-squares: against gradient descent on finite matrices")
    asked, at = asked_point(RUN, pinned)
    at["gamma"] = 8 / round(8 * np.clip(1 / at["gamma"], 0.25, 4))
    # Small matrices have eigenvalues beyond the limit's edge, on which a long step would diverge.
    at |= {
        "step": min(at["step"], 0.8 / (1 + at["gamma"] ** 0.5) ** 2),
        "steps": min(at["steps"], MOST_STEPS),
    }
    status, claimed = module_outputs(found.modules[0], ("bias", "variance"), exact_point(at))
    if status != "ok":
        yield refusal(name, at, status)
        return
    run = partial(simulated_risk, gamma=at["gamma"], step=at["step"], steps=int(at["steps"]))
    scales = np.array([at["distance2"], at["noise_var"]]) / 2
    limit = simulate_limit(lambda d, rng: scales * run(d, rng), REPEATS, seed)
    yield judge(name, claimed, limit, REPEATS, asked, at)
