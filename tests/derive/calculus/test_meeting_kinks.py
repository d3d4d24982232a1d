"""Derivatives of means where two kinks meet. The references are means worked out by hand for t > 0."""

import math

import pytest

import resolvent

LAPLACE = "x, law=laplace(1)"
PEAK = 1 / math.sqrt(2 * math.pi)


def at_zero(formula: str, domain: str) -> float:
    evaluator = resolvent.derivation(formula, assume={"t": domain}, check=False).evaluator
    return float(evaluator.evaluate(t=0).value)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("diff(E(max(-t, min(t, x))^2, x), t, 2)", 2),
        (f"diff(E(max(-t, min(t, x))^2, {LAPLACE}), t, 2)", 2),
        (f"diff(E(step(x - t), {LAPLACE}), t, 2)", 1 / 2),
        (f"diff(E(relu(x - t), {LAPLACE}), t, 3)", -1 / 2),
        ("diff(E(step(x - t)*step(x + t), x), t)", -PEAK),
        ("diff(E(relu(x - t)*relu(x + t), x), t, 3)", 4 * PEAK),
        ("diff(E(max(-t, min(t, x)), x), t)", 0),
        ("diff(E(max(-t, min(t, x))^2, x, law=student_t(3)), t)", 0),
        ("diff(E((sign(x)*relu(abs(x) - t))^2, x), t)", -4 * PEAK),
    ],
)
def test_at_the_end_of_the_domain_the_derivative_is_one_sided(formula, expected):
    assert at_zero(formula, "nonnegative") == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize(
    "formula", [f"diff(E(abs(x - t), {LAPLACE}), t, 3)", "diff(E(step(x - t)*step(x), x), t)"]
)
def test_sides_that_differ_leave_no_derivative(formula):
    with pytest.raises(ValueError, match="has no derivative in t"):
        at_zero(formula, "real")


def test_a_delta_may_meet_a_kink_of_the_density():
    assert at_zero(f"diff(E(abs(x - t), {LAPLACE}), t, 2)", "real") == pytest.approx(1)


def test_the_derivative_of_a_delta_has_no_mean_on_a_kink_of_the_density():
    formula = f"E(diff(sign(x - t), x, 2), {LAPLACE})"
    evaluator = resolvent.derivation(formula, check=False).evaluator
    assert evaluator.evaluate(t=1).value == pytest.approx(math.exp(-1))
    with pytest.raises(ValueError, match="At t=0"):
        evaluator.evaluate(t=0)
