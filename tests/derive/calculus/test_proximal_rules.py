"""Proximal points and envelopes, against the minimum of their definition."""

import numpy as np
import pytest
from mpmath import mp

import resolvent
from resolvent import InputError
from resolvent.derive.language.calls import COSTLY
from resolvent.evaluation.sources import derived

POINTS = [-7, -1.3, -0.2, 0.4, 1.1, 2.6, 9]
CLOSED = {
    "abs(x)": abs,
    "relu(1 - x)": lambda p: max(1 - p, 0),
    "relu(1 - x)^2": lambda p: max(1 - p, 0) ** 2,
    "min(abs(x), a)*(abs(x) - min(abs(x), a)/2)": lambda p: (
        p * p / 2 if abs(p) < 0.75 else 0.75 * (abs(p) - 0.375)
    ),
    "a*abs(x) + (x - 1)^2": lambda p: 0.75 * abs(p) + (p - 1) ** 2,
    "max(a*x, (a - 1)*x) + relu(abs(x) - a)": lambda p: max(0.75 * p, -p / 4) + max(abs(p) - 0.75, 0),
}
OPEN = {
    "softplus(-a*x)": lambda p: mp.log1p(mp.exp(-0.75 * p)),
    "abs(x)^(1 + a)": lambda p: abs(p) ** 1.75,
    "abs(x) + exp(x)": lambda p: abs(p) + mp.exp(p),
    "x*log(x)": lambda p: p * mp.log(p) if p > 0 else 1e9 - p,
}


def minimised(f, t, x):
    """By golden sections, with digits enough that the minimiser has 16."""
    objective, low, high = lambda p: f(p) + (p - x) ** 2 / (2 * t), mp.mpf(-20), mp.mpf(20)
    for _ in range(130):
        left, right = low + (high - low) / 3, high - (high - low) / 3
        low, high = (low, right) if objective(left) < objective(right) else (left, high)
    return low, objective(low)


def model(f, **outputs):
    parameters = {"a": "positive", "t": "positive", "y": "real"}
    return {"parameters": parameters, "functions": {"f(x)": f}, "outputs": outputs}


@pytest.mark.slow
@pytest.mark.parametrize("f", [*CLOSED, *OPEN])
def test_the_point_the_minimum_and_their_slopes(f):
    source = model(f, p="prox(f, t, y)", m="moreau(f, t, y)", dm="diff(m, t)", dp="diff(p, y)")
    found = resolvent.evaluate(source, a=0.75, t=0.5, y=POINTS, check=False)
    with mp.workdps(50):
        function, t, h = {**CLOSED, **OPEN}[f], mp.mpf(0.5), mp.mpf(1e-8)
        rows = [
            (
                *minimised(function, t, y),
                (minimised(function, t + h, y)[1] - minimised(function, t - h, y)[1]) / (2 * h),
                (minimised(function, t, y + h)[0] - minimised(function, t, y - h)[0]) / (2 * h),
            )
            for y in map(mp.mpf, POINTS)
        ]
    np.testing.assert_allclose([*found.values()], np.array(rows, float).T, rtol=1e-11, atol=1e-12)


@pytest.mark.parametrize("f", [*CLOSED][:4])
def test_the_mean_of_a_piecewise_quadratic_is_closed(f):
    source = model(f, p="E(prox(f, t, y + z)^2, z)")
    assert not derived(resolvent.load(source), {}, 60).kernels[0].outputs["p"].has(*COSTLY)


@pytest.mark.parametrize(
    "f",
    [
        "sin(x)",
        "-abs(x)",
        "step(x)",
        "sqrt(abs(x))",
        "x^3",
        "gelu(x)",
        "1/x",
        "1/x^2",
        "-log(x^2)",
        "min(x^2, 1)",
        "log(1 + x^2)",
        "log(x^2 - 1)",
    ],
)
def test_a_function_that_is_not_convex_is_refused(f):
    with pytest.raises(InputError, match=r"\[outputs\] p: in prox.* not convex"):
        resolvent.evaluate(model(f, p="prox(f, t, y)"), a=1, t=1, y=1)


@pytest.mark.parametrize("f", ["(1 - a)*abs(x)", "abs(x)^(2 - a)", "x^2/2 + a*cos(x)"])
def test_convexity_that_depends_on_a_parameter_is_decided_at_the_point(f):
    source = resolvent.load(model(f, p="prox(f, t, y)"))
    assert 0 < resolvent.evaluate(source, a=0.5, t=1, y=2, check=False)["p"] < 2
    with pytest.raises(InputError, match="not convex"):
        resolvent.evaluate(source, a=1.5, t=1, y=2)


def test_the_step_must_not_be_negative_anywhere_under_a_mean():
    with pytest.raises(InputError, match="step z must be positive"):
        resolvent.evaluate("E(prox(abs, z, 1), z)")


def test_a_function_parameter():
    source = {"parameters": {"f": "function"}, "outputs": {"p": "prox(f, 2, 5)"}}
    assert [resolvent.evaluate(source, f=f)["p"] for f in ("abs", "x^2")] == [3, 1]
