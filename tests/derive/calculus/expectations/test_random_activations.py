"""Composed activations: the calculus, ball arithmetic, generated code, quadrature and sampling agree."""

import numpy as np
import pytest
import sympy as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from mpmath import mp
from second_route import as_written, sampled

import resolvent
from resolvent.checks.accuracy import kernel_values
from resolvent.derive.kernel.stages import Kernel
from resolvent.derive.language.expectation import Expectation
from resolvent.numerics.monte_carlo import standard_errors_allowed

EXAMPLES = 8
PIECEWISE = ["relu", "abs", "hardtanh", "leaky_relu"]
SMOOTH = ["erf", "gelu", "sin", "elu", "tanh", "softplus", "silu"]
slopes = st.sampled_from(["1", "-1", "1/2", "-3/2", "2"])
shifts = st.sampled_from(["0", "3/10", "-1/2", "1/5"])


def applied(names, argument=None):
    argument = st.just("v*z") if argument is None else argument
    return st.builds("{}({}*{} + {})".format, st.sampled_from(names), slopes, argument, shifts)


def agree(integrand, v):
    """Compares every route to the mean, and returns the derived formula."""
    model = resolvent.load(f"E({integrand}, z)")
    derived = resolvent.derivation(model, v=v, check=False)
    with mp.workdps(30):
        precise = mp.mpf(str(resolvent.evaluate(model, v=v, digits=20)["value"]))
        # Ball arithmetic on the integrand as written, without the calculus.
        unreduced = Kernel("unreduced", "", model.parameters, (), model.outputs)
        assert abs(kernel_values(unreduced, {"v": v})["value"] - precise) <= 1e-18 * abs(precise)
    np.testing.assert_allclose(float(as_written(model, 0, v=v)), float(precise), rtol=1e-11)
    mean, error = sampled(model, np.random.default_rng(0), v=float(v))
    np.testing.assert_allclose(derived.evaluator.evaluate(v=float(v)).value, float(precise), rtol=1e-12)
    assert abs(mean - precise) < standard_errors_allowed(2 * EXAMPLES) * error
    return derived.outputs["value"]


scales = st.sampled_from([sp.Rational(7, 10), sp.Rational(-5, 4), sp.Rational(3)])
seeded = settings(max_examples=EXAMPLES, derandomize=True, deadline=None, database=None)


@pytest.mark.slow
@seeded
@given(applied(PIECEWISE), applied(PIECEWISE), applied(["erf", "gelu", "sin", "elu"]), scales)
def test_piecewise_products_have_a_closed_form_that_every_route_confirms(f, g, h, v):
    assert not agree(f"{f}*{g} + {h} + v^2*z^2", v).has(Expectation)


@pytest.mark.slow
@seeded
@given(applied(SMOOTH + PIECEWISE, applied(SMOOTH + PIECEWISE)), applied(SMOOTH), scales)
def test_compositions_agree_with_or_without_a_closed_form(f, g, v):
    agree(f"{f} + {g}^2", v)
