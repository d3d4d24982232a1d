"""A built-in model's outputs against a simulated limit, at the pinned point or as near it as sizes allow."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import sympy as sp

from resolvent.checks.accuracy import as_float, point_text, rounded
from resolvent.checks.check import STATEMENT, Check
from resolvent.derive.language.model import Point
from resolvent.numerics.monte_carlo import Limit

Numbers = Mapping[str, Any]


def exact_point(values: Numbers) -> Point:
    return rounded({name: sp.S(value) for name, value in values.items()})


def asked_point(default: Numbers, pinned: Sequence[Point]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The values that the first pinned point gives, and the default point moved to them."""
    asked = {name: as_float(x) for point in pinned[:1] for name, x in point.items() if name in default}
    return asked, {**default, **asked}


def judge(
    name: str, claimed: Numbers, limit: Limit, repeats: Mapping[int, int], asked: Numbers, at: Numbers
) -> Check:
    """`asked` are the pinned values, and `at` those at which the limit was simulated."""
    admitted, place = limit.admits(list(claimed.values())), point_text(exact_point(at))
    rows = zip(claimed.items(), limit.value, limit.standard_error, strict=True)
    lines = [f"{key} = {value:.5g}, simulated {mean:.5g} ± {error:.1g}" for (key, value), mean, error in rows]
    failures = tuple(f"at {place} {line}" for line, ok in zip(lines, admitted, strict=True) if not ok)
    sizes = ", ".join(map(str, repeats))
    nonzero = np.abs(limit.value) > limit.margin
    shares = limit.margin[nonzero] / np.abs(limit.value[nonzero])
    margin = f"{shares.max():.1%}" if nonzero.any() else f"{limit.margin.max():.1g}"
    others = f", and {len(lines) - 1} more outputs" if len(lines) > 1 else ""
    detail = failures[0] if failures else f"{lines[0]}{others}, from d = {sizes}; margin {margin}"
    if moved := exact_point(
        {key: at[key] for key, x in asked.items() if not np.isclose(at[key], x, 1e-12, 0)}
    ):
        detail += f"; simulated at {point_text(moved)} instead, as the pinned point needs larger matrices"
    return Check(name, not failures, STATEMENT, detail, 1, failures)


def refusal(name: str, at: Numbers, status: str) -> Check:
    failure = f"at {point_text(exact_point(at))} the module refuses ({status})"
    return Check(name, False, STATEMENT, failure, 0, (failure,))
