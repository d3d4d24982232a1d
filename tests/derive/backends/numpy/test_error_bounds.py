"""The printed bounds on rounding hold, and come from the rules that tracked numbers follow."""

import numpy as np
import pytest
import sympy as sp
from flint import acb, ctx

import resolvent
from resolvent.derive.backends.balls.evaluation import compile_balls
from resolvent.derive.backends.numpy import error_bounds
from resolvent.derive.backends.numpy.expressions import grouped
from resolvent.derive.backends.numpy.loading import load_module
from resolvent.derive.backends.numpy.module import module_text
from resolvent.derive.backends.numpy.rules import rounding
from resolvent.derive.kernel.stages import Kernel
from resolvent.derive.language.domains import REAL
from resolvent.derive.language.model import Parameter
from resolvent.derive.runtime import functions

x, y = sp.symbols("x y", real=True)


def kernel(formula):
    return Kernel("one", "", (Parameter(x, REAL), Parameter(y, REAL)), (), {"f": formula})


def test_a_bound_follows_the_rule_of_the_runtime(monkeypatch):
    rule = functions._NUMPY["tan"]._replace(slopes=[lambda f, x: 7 * f], roundings=11)
    monkeypatch.setitem(functions._NUMPY, "tan", rule)
    assert rounding(sp.tan(x)) == (7 * sp.tan(x), 11, sp.false)
    assert error_bounds._Bounds()(sp.tan(x)) == 11


@pytest.mark.parametrize("function", error_bounds._SMOOTH, ids=lambda f: f.__name__)
def test_every_smooth_function_has_a_bound_that_holds(function):
    formula, bounds = function(x / 3 - y), error_bounds._Bounds()
    bound = bounds(formula)
    for statement in reversed(bounds.statements):
        bound = bound.xreplace({statement.symbol: statement.value})
    # The argument is rounded as float64 would round it, and is in the domain of each function.
    centre = 1.5 if function is sp.acosh else 0.5
    for far in (1.0, 1e3, 1e7):
        a, b = 3 * (far + centre) + 1e-3, far
        with ctx.workprec(200):
            exact, most = compile_balls([formula, bound], [x, y])([acb(a), acb(b)])
            (moved,) = compile_balls([function(x)], [x])([acb(a / 3 - b)])
            assert abs(moved / exact - 1) < most.real * 2.0**-53 < 1e-13 * far


def test_a_difference_of_exact_numbers_costs_one_rounding():
    assert error_bounds._Bounds()(x - 2 * y) == 1
    assert error_bounds._Bounds()(grouped(1 - x) * y) == 2


@pytest.mark.parametrize(
    "formula",
    [
        1 / (x - y),
        sp.atan(1 / (x - y)),
        sp.log(x - y),
        sp.atanh(x),
        1 / (1 + 1 / sp.log(x) ** 2),
        1 / sp.Max(x - 2, 0),
    ],
    ids=str,
)
def test_a_pole_at_exact_numbers_has_no_value(formula):
    module = load_module(module_text(kernel(formula), guarded=True), "one")
    assert module.evaluate(x=1.0, y=1.0, on_error="nan").status == "undefined"


def test_a_small_exact_difference_does_not_underflow_unseen():
    module = load_module(module_text(kernel((x - y) ** 22 / (x - 1) ** 21), guarded=True), "one")
    found = module.evaluate(x=1 + 2.0**-52, y=1 - 2.0**-52).f
    np.testing.assert_allclose(found, 2.0**-30, rtol=1e-14)


@pytest.mark.slow
def test_powers_of_two_are_written_as_such():
    model = {"parameters": {"a": "positive"}, "unknowns": {"m": "positive"}, "outputs": {"v": "exp(m) - a"}}
    code = resolvent.derivation(model | {"system": {"equations": ["m**3 + m = a"]}}, check=False).code
    assert "2.0**48" in code and str(2**48) not in code and str(2**30) not in code
