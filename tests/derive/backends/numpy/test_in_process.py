"""A module that runs on the imported runtime answers as its text would."""

import numpy as np
import pytest
import sympy as sp
from formula_modules import module_of

from resolvent.derive.backends.numpy import printer
from resolvent.derive.backends.numpy.module import running_module
from resolvent.derive.kernel.stages import Kernel
from resolvent.derive.language.domains import POSITIVE
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.model import Parameter

a, z = sp.Symbol("a", positive=True), sp.Symbol("z", real=True)
MEAN = Expectation(sp.tanh(a * z + 1) ** 2, z)


def running(formula):
    return running_module(Kernel("formula", "", (Parameter(a, POSITIVE),), (), {"value": formula}), True)


def test_the_adaptive_quadrature_is_printed_once_and_only_where_a_grid_fails(monkeypatch):
    points, printed, write = [0.5, 1e7], [], printer.print_expectation
    expected = module_of(MEAN).evaluate(a=points).value
    monkeypatch.setattr(printer, "print_expectation", lambda *given: printed.append(1) or write(*given))
    evaluate = running(MEAN)["evaluate"]
    np.testing.assert_allclose(evaluate(a=0.5).value, expected[0], rtol=1e-14, equal_nan=False)
    assert not printed
    for _ in range(2):
        np.testing.assert_array_equal(evaluate(a=points).value, expected)
    assert len(printed) == 1


@pytest.mark.slow
def test_a_mean_that_needs_decimals_is_left_to_balls():
    formula = Expectation(sp.sqrt(1 + a * z**2), z) - 1
    assert module_of(formula).evaluate(a=1e-30).value == pytest.approx(5e-31, rel=1e-13, abs=0)
    assert running(formula)["evaluate"](a=1e-30, on_error="nan").status == "inaccurate"
