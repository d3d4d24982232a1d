"""Chains that are deeper than Python's stack, or that no stage can hold."""

import mpmath
import pytest
import sympy as sp
from test_chains import model, solving, value

import resolvent


def test_two_hundred_levels():
    document = model("d200", levels=200)
    assert value(document, x=2) == pytest.approx(2 / 401, rel=1e-13)
    found = resolvent.evaluate(document, x="1/50", digits=20)
    assert found.text("y") == ["0.0040000000000000000000"] and not found.unsigned


def test_a_chain_whose_exact_value_doubles_in_length():
    with mpmath.workdps(60):
        expected = mpmath.sin(2**60 * mpmath.asin(mpmath.sqrt(mpmath.mpf(3) / 10))) ** 2
    found = resolvent.evaluate(model("d60", "4*{a}*(1 - {a})", 60, x="(0, 1)"), x="0.3", digits=15)
    assert float(found.text("y")[0]) == pytest.approx(float(expected), rel=1e-14)


@pytest.mark.slow
def test_a_chain_that_holds_the_unknown():
    # m + m/(1 + 60m) = x at m = 1, where dx/dm = 1 + 1/61².
    document = model("m", levels=60, first="m", **solving("m + d60 = x"))
    document["outputs"]["slope"] = "diff(m, x)"
    found = resolvent.evaluate(document, x="62/61")
    assert [found["y"], found["slope"]] == pytest.approx([1, 1 / (1 + 1 / 61**2)], rel=1e-13)


def test_outputs_are_handed_over_in_the_parameters():
    output = resolvent.derivation(model("d8", levels=8), check=False).outputs["y"]
    assert sp.lambdify(list(output.free_symbols), output)(2.0) == pytest.approx(2 / 17, rel=1e-14)
