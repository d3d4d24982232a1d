"""The symbolic engine, against formulas that it was not given."""

import pytest
import sympy as sp
from mpmath import mp

import resolvent
from resolvent.derive.calculus.derivation import derive
from resolvent.derive.calculus.rotation import rotate
from resolvent.derive.models import built_in
from resolvent.derive.models.log_determinant import beta1, gamma0, m1, m2, nu, s1, s2, t, xi
from resolvent.derive.models.two_layer import a1, a2, alpha2, noise_var


def same(a, b):
    return sp.cancel(a - b) == 0


def test_stationarity_gives_44_and_45():
    first, second = derive(built_in("log-determinant")).equations
    determinant = 1 + s2 * m1 - xi * m1 * m2
    assert (first.lhs, second.lhs) == (m1, m2)
    assert same(first.rhs, beta1 / (-t + s1 - nu * m2 + (s2 - xi * m2) / determinant))
    assert same(second.rhs, 1 / gamma0 / (-t - nu * m1 - xi * m1 / determinant))


def test_envelope_theorem_needs_no_derivative_of_the_unknowns():
    derivation = derive(built_in("log-determinant"))
    assert len(derivation.stages) == 1
    assert derivation.outputs["dg_ds1"] == m1
    assert same(derivation.outputs["dg_ds2"].subs(s2, 0), m1 / (1 - xi * m1 * m2))


def test_rotation_gives_8():
    derivation = derive(built_in("two-layer"))
    u = sp.sqrt(noise_var * alpha2 * beta1)
    assert same(derivation.equations[0].rhs, beta1 / (u + nu * a2 + xi * a2 / (xi * a1 * a2 + 1)))
    assert same(
        derivation.outputs["B2"], sp.sqrt(noise_var / (alpha2 * beta1)) * a1 * (xi / (1 + xi * a1 * a2) + nu)
    )


def test_rotation_refuses_what_is_not_real():
    with pytest.raises(resolvent.InputError, match="not real"):
        rotate(1 + m1, {m1: a1})


def lambert(outputs):
    """x·exp(x) = a·b, y = x/b + a, w = x·y: three unknowns with a closed form."""
    return {
        "parameters": {"a": "positive", "b": "positive"},
        "unknowns": {"x": "positive", "y": "positive", "w": "positive"},
        "system": {"equations": ["x = a*b*exp(-x)", "y = x/b + a", "w = x*y"]},
        "outputs": outputs,
    }


@pytest.mark.slow
@pytest.mark.parametrize("orders", [(1, 0), (0, 2), (1, 1), (2, 1), (1, 3)])
def test_total_derivatives_of_any_order(orders):
    model = lambert({"value": f"diff(w, {', '.join('a' * orders[0] + 'b' * orders[1])})"})
    with mp.workdps(40):
        expected = mp.diff(lambda a, b: mp.lambertw(a * b) * (mp.lambertw(a * b) / b + a), (0.5, 3), orders)
        assert mp.almosteq(resolvent.evaluate(model, a=0.5, b=3, digits=30)["value"], expected, 1e-28)


def test_a_function_of_the_potential_is_not_mistaken_for_it():
    model = {
        "parameters": {"a": "positive"},
        "unknowns": {"m": "positive"},
        "system": {"potential": "a*m - log(m)"},
        "outputs": {"scaled": "diff(3*a*potential, a)", "shifted": "diff(potential + m, a)"},
    }
    values = resolvent.evaluate(model, a=2)  # m = 1/a, and the potential is 1 + log a
    assert values["scaled"] == pytest.approx(3 * (2 + float(mp.log(2))), rel=1e-14)
    assert values["shifted"] == pytest.approx(1 / 2 - 1 / 4, rel=1e-14)


def test_conjugate_unknowns_are_solved_for_each_other():
    model = {
        "parameters": {"a": "positive"},
        "unknowns": {"q": "positive", "r": "positive"},
        "system": {"potential": "-q*r + log(1 + r) + a*atan(q)"},
    }
    assert {equation.lhs.name for equation in derive(resolvent.load(model)).equations} == {"q", "r"}


def test_a_closed_form_does_not_hide_the_slope_at_its_special_case():
    assert resolvent.evaluate("diff(E(relu(v*z + 1)*z, z), v)", v=0)["value"] == pytest.approx(1, rel=1e-14)
