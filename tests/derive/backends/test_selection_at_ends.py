"""Optima and limits of iterations that lie on an end, or nearer to it than float64 shows."""

import math

import numpy as np
import pytest

import resolvent
from resolvent import ResolventError

MAGNET = "-m^2/2 - h*m + T*((1 + m)/2*log((1 + m)/2) + (1 - m)/2*log((1 - m)/2))"


def model(parameters, unknowns, outputs=None, **system):
    document = {"parameters": dict.fromkeys(parameters, "real"), "unknowns": unknowns, "system": system}
    return document | ({"outputs": outputs} if outputs else {})


def test_a_cold_magnet():
    source = model("Th", {"m": "[-1, 1]"}, {"gap": "log(1 - m)"}, potential=MAGNET, select="minimum")
    temperatures = [0.05, 0.001]
    found = resolvent.evaluate(source, T=temperatures, h=0.01)["gap"]
    assert found == pytest.approx([math.log(2) - 2.02 / t for t in temperatures], rel=1e-14)
    with pytest.raises(ResolventError, match="tied between"):
        resolvent.evaluate(source, T=0.05, h=0)
    with pytest.raises(ResolventError, match="within 1e-9000 of m = 1"):
        resolvent.evaluate(source, T=1e-6, h=0.01)


def test_copies_of_one_optimum_are_no_tie():
    potential = "m^2/2 + x^2/2 - T*log(1 + 2*exp((x - 1)/T)*cosh(m/T))"
    source = model("T", {"m": "[0, 1]", "x": "[0, 1]"}, potential=potential, select="minimum")
    found = resolvent.evaluate(source, T=1, digits=20)
    assert found["m"] == 0
    assert float(found["x"]) == pytest.approx(1 / (1 + math.exp(1 - found["x"]) / 2), rel=1e-14)


def test_an_optimum_next_to_a_flat_face():
    potential = "-(1 - (1 - m)*q^3)/(4*T) - T/2*((m - 1)/m*log(1 - q) + log(1 - (1 - m)*q)/m)"
    source = model("T", {"q": "[0, 1)", "m": "(0, 1]"}, potential=potential, select="maximum")
    found = resolvent.evaluate(source, T=0.586)
    assert [found["q"], found["m"]] == pytest.approx([0.6450525540, 0.9998030355], abs=1e-10)


@pytest.mark.parametrize("domain", ["[-5, 5]", "real"])
def test_a_well_to_which_no_start_leads(domain):
    potential = "(x^2 + y^2)/2 - 10*exp(-((x - 2.3)^2 + (y - 1.7)^2)/(2*w^2))"
    source = model("w", {"x": domain, "y": domain}, potential=potential, select="minimum")
    widths = np.array([0.12, 0.03, 1e-4])
    assert resolvent.evaluate(source, w=widths)["x"] == pytest.approx(2.3 / (1 + widths**2 / 10), abs=1e-5)


def test_an_optimum_with_an_infinite_slope():
    source = model("y", {"x": "real"}, potential="(x - y)^2/2 + sqrt(abs(x))", select="minimum")
    assert resolvent.evaluate(source, y=0.5)["x"] == 0


def test_an_iteration_tends_to_an_end_where_it_has_no_value():
    unknowns = {"q": {"domain": "[0, 1]", "start": 0.5}}
    source = model("a", unknowns, equations=["q = 1 - (1 - q)*a*exp(-1/sqrt(1 - q))*log(1 - q)^2"])
    source["system"]["select"] = "iteration"
    assert resolvent.evaluate(source, a=1)["q"] == 1


@pytest.mark.slow
def test_an_oscillation_that_fades_slowly():
    source = model("r", {"x": {"domain": "[0, 1]", "start": 0.3}}, equations=["x = r*x*(1 - x)"])
    source["system"]["select"] = "iteration"
    assert resolvent.evaluate(source, r=2.99999)["x"] == pytest.approx(1 - 1 / 2.99999, rel=1e-14)
    with pytest.raises(ResolventError, match="ends in a cycle"):
        resolvent.evaluate(source, r=3.00001)


def test_the_refusal_of_an_optimised_parameter_names_its_objective_and_its_end():
    source = {
        "parameters": {"a": {"domain": "nonnegative", "minimises": "M"}},
        "outputs": {"M": "E(prox(abs, a, z)^2, z)"},
    }
    with pytest.raises(ResolventError, match=r"\[parameters\] a: the minimum of M is not .* a goes to inf"):
        resolvent.evaluate(source)


def test_a_sample_quantile_lies_on_a_kink_of_a_sum():
    source = {
        "parameters": {"v": "vector", "t": {"domain": "real", "minimises": "f"}},
        "outputs": {"f": "E(abs(s - t), s, law=empirical(v))"},
    }
    assert resolvent.evaluate(source, v=[1.1, 2.37, 7])["t"] == 2.37
    with pytest.raises(ResolventError, match="no single minimum"):
        resolvent.evaluate(source, v=[1, 2, 7, 9])


def test_the_slope_of_a_symbolic_power_at_an_end():
    """Density evolution on the erasure channel. Below the threshold x is 0, and near eps = 1 it is eps."""
    equations = ["x = eps*(1 - (1 - x)^(r - 1))^(l - 1)"]
    unknowns, outputs = {"x": {"domain": "[0, 1]", "start": 1}}, {"slope": "diff(x, eps)"}
    source = model(["eps", "l", "r"], unknowns, outputs, equations=equations, select="iteration")
    assert resolvent.evaluate(source, eps=[0.4, 1], l=3, r=6)["slope"] == pytest.approx([0, 1], abs=1e-12)
