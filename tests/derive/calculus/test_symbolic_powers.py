"""Slopes of powers with a symbolic exponent, where their base is 0."""

import pytest

import resolvent
from resolvent import ResolventError


@pytest.mark.parametrize("step", ["u^n", "sqrt(u)*u^(n - 1/2)"])
def test_powers_of_one_base_in_a_recursion(step):
    source = {
        "parameters": {"x": "nonnegative", "n": "real"},
        "recursion": {"steps": "2", "u": {"initial": "x", "next": step}},
        "outputs": {"slope": "diff(u, x)"},
    }
    assert resolvent.evaluate(source, x=0, n=[1, 2])["slope"] == pytest.approx([1, 0])


@pytest.mark.parametrize(("formula", "n"), [("x^n", 0.5), ("abs(x)^n", 1), ("relu(x)^n", 1)])
def test_a_cusp_or_a_kink_has_no_slope(formula, n):
    source = {"parameters": {"x": "real", "n": "real"}, "outputs": {"slope": f"diff({formula}, x)"}}
    with pytest.raises(ResolventError, match="undefined"):
        resolvent.evaluate(source, x=0, n=n)
