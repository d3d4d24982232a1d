"""0/0 has no value, although SymPy may not see that its divisor is 0."""

import pytest

import resolvent

ZERO = "(log(6 + x) - log(2) - log(3))"
QUOTIENTS = [
    f"x/{ZERO}",
    f"{ZERO}/(log(6 + 2*x) - log(2) - log(3))",
    "x/(sin(2 + x) - 2*sin(1)*cos(1))",
    pytest.param("diff(lambertw((x - 1)*exp(x - 1)), x)", marks=pytest.mark.slow),
]


@pytest.mark.parametrize("formula", [*QUOTIENTS, f"x*log{ZERO}", "x*tan(atan(2 + x) + atan(1/2))"])
def test_balls_certify_nothing(formula):
    with pytest.raises(ValueError, match="no finite value at x=0"):
        resolvent.evaluate(formula, x=0, digits=10)


@pytest.mark.parametrize("formula", QUOTIENTS)
def test_a_module_refuses_the_point(formula):
    with pytest.raises(ValueError, match="At x=0"):
        resolvent.derivation(formula, check=False).evaluator.evaluate(x=0)


@pytest.mark.parametrize("divisor", ["log(2 + x) - 1", "exp(x + 1e-60) - 1 - 1e-60"])
def test_a_tie_is_still_decided_beside_a_divisor_that_is_not_zero(divisor):
    assert resolvent.evaluate(f"step(x/({divisor}))", x=0, digits=10)["value"] == 0.5
