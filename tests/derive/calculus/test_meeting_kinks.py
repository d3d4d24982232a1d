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


COIN = "x, law=discrete([0, 1], [1/2, 1/2])"


@pytest.mark.parametrize(
    "formula",
    [
        f"diff(E(E(abs(x - t)*z^2, {COIN}), z), t)",
        f"diff(E(E(tanh(z + abs(x - t)), {COIN}), z), t)",
        f"diff(E(E(relu(z + x - t)*step(z), z), {COIN}), t, 2)",
        f"diff(E(E(step(z + x - t)*step(z)*tanh(z + 1), {COIN}), z), t)",
        f"diff(E(E(abs(x*tanh(z) - t), z), {COIN}), t)",
        f"diff(E(E(abs(t*z + x), z), {COIN}), t)",
        f"diff(E(E(abs(u - t), u, law=normal(0, x)), {COIN}), t)",
        "diff(E(E(abs(s*z - t), s, law=marchenko_pastur(2)), z), t)",
        "diff(E(E(relu(y - t)*tanh(z)^2, y, law=uniform(0, 1)), z), t, 2)",
        "diff(E(abs(u - w - t), [u, w], cov=[[1, 1], [1, 1]]), t)",
    ],
)
def test_a_kink_on_the_mass_of_a_nested_law_leaves_no_derivative(formula):
    with pytest.raises(ValueError, match=r"has no derivative in t|is undefined"):
        at_zero(formula, "real")


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        (f"diff(E(E(abs(x*z - t - 1), z), {COIN}), t)", (1 + math.erf(1 / math.sqrt(2))) / 2),
        ("diff(E(tanh(relu(u + t + 1)), u, law=normal(0, t^2)), t)", 1 / math.cosh(1) ** 2),
    ],
)
def test_a_law_may_collapse_beside_the_kink(formula, expected):
    assert at_zero(formula, "real") == pytest.approx(expected, rel=1e-13)


@pytest.mark.parametrize(
    ("mean", "slope"),
    [
        ("E(abs(m*z), z)", 1 / (1 - PEAK / 2)),
        (f"E(abs(m - x), {COIN}) - 1/2", 1),
        pytest.param("E(1/(1 + (m*x)^2), x, law=student_t(1)) - 1", 25 / 29, marks=pytest.mark.slow),
    ],
)
def test_a_root_has_no_derivative_where_a_mean_in_its_equation_has_none(mean, slope):
    """The last mean is 1/(1 + |m|), and at t = 0.3 its root is 1/4."""
    document = {
        "parameters": {"t": "real"},
        "unknowns": {"m": "real"},
        "system": {"equations": [f"m = t + ({mean})/4"]},
        "outputs": {"slope": "diff(m, t)"},
    }
    found = resolvent.derivation(document, check=False).evaluator.evaluate(t=[0, 0.3], on_error="nan").slope
    assert math.isnan(found[0])
    assert found[1] == pytest.approx(slope, rel=1e-12)
