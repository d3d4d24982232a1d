"""A built-in model's outputs against a simulated limit, at the pinned point or as near it as sizes allow."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import sympy as sp

from resolvent.checks.accuracy import as_float, located, rounded
from resolvent.checks.check import STATEMENT, Check
from resolvent.derive.language.model import Point
from resolvent.numerics.monte_carlo import Limit


def exact_point(values: Mapping[str, Any]) -> Point:
    return rounded({name: sp.S(value) for name, value in values.items()})


def asked_point(default: Mapping[str, Any], pinned: Sequence[Point]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The values that the first pinned point gives, and the default point moved to them."""
    asked = {name: as_float(x) for point in pinned[:1] for name, x in point.items() if name in default}
    return asked, {**default, **asked}


def moved(asked: Mapping[str, Any], at: Mapping[str, Any]) -> str:
    changed = {name: at[name] for name, value in asked.items() if not np.isclose(at[name], value, 1e-12, 0)}
    if not changed:
        return ""
    return (
        f"; simulated at {located(exact_point(changed))} instead, as the pinned point needs larger matrices"
    )


def judge(
    name: str, claimed: Mapping[str, Any], limit: Limit, repeats: Mapping[int, int], at: Point, place: str
) -> Check:
    admitted = limit.admits(list(claimed.values()))
    rows = zip(claimed.items(), limit.value, limit.standard_error, strict=True)
    lines = [f"{key} = {value:.5g}, simulated {mean:.5g} ± {error:.1g}" for (key, value), mean, error in rows]
    failures = tuple(f"at {located(at)} {line}" for line, ok in zip(lines, admitted, strict=True) if not ok)
    sizes = ", ".join(map(str, repeats))
    nonzero = np.abs(limit.value) > limit.margin
    shares = limit.margin[nonzero] / np.abs(limit.value[nonzero])
    margin = f"{shares.max():.1%}" if nonzero.any() else f"{limit.margin.max():.1g}"
    others = f", and {len(lines) - 1} more outputs" if len(lines) > 1 else ""
    agreement = f"{lines[0]}{others}, from d = {sizes}; margin {margin}"
    return Check(name, not failures, STATEMENT, (failures[0] if failures else agreement) + place, 1, failures)


def refusal(name: str, at: Point, status: str) -> Check:
    failure = f"at {located(at)} the module refuses ({status})"
    return Check(name, False, STATEMENT, failure, 0, (failure,))
