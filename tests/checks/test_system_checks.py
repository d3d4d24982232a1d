"""The checks of derive on systems: each passes the right Kernel, and catches a planted fault."""

from dataclasses import replace

import pytest
import sympy as sp

from resolvent.checks.route import check_route
from resolvent.checks.sampling import check_sampling
from resolvent.derive.kernel.stages import Assignment, Kernel
from resolvent.evaluation.sources import load
from resolvent.reading.files import one_liner


def kernel(model, root, **outputs):
    """A Kernel that gives these formulas in the parameters, with no derivation behind it."""
    symbols = {x.name: x for x in (*model.determined, *(p.symbol for p in model.parameters))}

    def read(text):
        formula = one_liner(text, {}).outputs["value"]
        return formula.xreplace({x: symbols[x.name] for x in formula.free_symbols})

    stages = tuple(Assignment(symbols[name], read(text)) for name, text in root.items())
    return Kernel(model.name, "", model.parameters, stages, {n: read(text) for n, text in outputs.items()})


def failures(document, point, root, value, check=check_route):
    model = load(document)
    model = replace(model, outputs={"value": model.outputs["value"]})
    point = {name: sp.S(x) for name, x in point.items()}
    found = check("", model, kernel(model, root, value=value), [point], 1)
    assert found.points, found.detail
    return " ".join(found.failures)


def system(domain, value="m", **rule):
    parameters = {"a": "real"}
    return {"parameters": parameters, "unknowns": {"m": domain}, "system": rule, "outputs": {"value": value}}


# Its minima are -1 and 2, and 2 is the lower.
WELLS = "m^4/4 - m^3/3 - m^2 + a"


def test_a_root_that_breaks_given_is_caught():
    document = system("real", equations=["m^2 = a"], given=["m < 0"])
    assert not failures(document, {"a": 4}, {"m": "-2"}, "m")
    assert "breaks `given`" in failures(document, {"a": 4}, {"m": "2"}, "m")


@pytest.mark.parametrize("wrong", ["-1", "0"])
def test_a_root_that_is_not_the_global_minimum_is_caught(wrong):
    document = system("real", potential=WELLS, select="minimum")
    assert not failures(document, {"a": 0}, {"m": "2"}, "m")
    assert "but 2" in failures(document, {"a": 0}, {"m": wrong}, "m")


def test_given_narrows_the_roots_that_compete():
    document = system("real", potential=WELLS, select="minimum", given=["m < 1"])
    assert not failures(document, {"a": 0}, {"m": "-1"}, "m")
    assert failures(document, {"a": 0}, {"m": "0"}, "m")


def test_an_optimum_on_a_closed_end_stays_there():
    document = system("[0, 1]", "m + diff(m, a)", potential="-(m - a)^2", select="maximum")
    assert not failures(document, {"a": 3}, {"m": "1"}, "1")
    assert failures(document, {"a": 3}, {"m": "1"}, "2")
    assert not failures(document, {"a": "1/2"}, {"m": "a"}, "3/2")
    assert failures(document, {"a": "1/2"}, {"m": "1"}, "1")


@pytest.mark.parametrize(("domain", "penalty"), [("[0, 1]", "m"), ("real", "abs(m)")])
def test_sampling_asks_no_slope_to_vanish_on_an_end_or_a_kink(domain, penalty):
    mean = "E((m - a - z)^2, z)"
    document = system(domain, mean, potential=f"{mean} + 3*{penalty}", select="minimum")
    assert not failures(document, {"a": 1}, {"m": "0"}, "2", check_sampling)
    assert "the slope in m" in failures(document, {"a": 1}, {"m": "1/2"}, "5/4", check_sampling)


def test_an_optimum_that_is_not_attained_is_caught():
    document = system("(-2, 10)", potential="m^2 - m^3/3 + a", select="minimum")
    assert "the potential is lower at m" in failures(document, {"a": 0}, {"m": "0"}, "m")


def test_the_iteration_is_run_from_its_start():
    document = system({"domain": "real", "start": 0.5}, equations=["m = a*m^2"], select="iteration")
    assert not failures(document, {"a": 1}, {"m": "0"}, "m")
    assert failures(document, {"a": 1}, {"m": "1"}, "m")


@pytest.mark.slow
def test_an_optimised_parameter_is_tested_and_moves():
    document = system("real", "diff(p, a) + m", equations=["m = p"])
    document["parameters"]["p"] = {"domain": "real", "minimises": "cost"}
    document["definitions"] = {"cost": WELLS.replace("m", "(m - a)")}
    assert not failures(document, {"a": 1}, {"p": "3", "m": "3"}, "4")
    assert failures(document, {"a": 1}, {"p": "3", "m": "3"}, "3")
    assert failures(document, {"a": 1}, {"p": "0", "m": "0"}, "1")


def test_subs_solves_again():
    document = system(
        "positive", "subs(m, a, 9) + E(subs(m, a, s), s, law=uniform(1, 4))", equations=["m^2 = a"]
    )
    assert not failures(document, {"a": 4}, {"m": "2"}, "3 + 14/9")
    assert failures(document, {"a": 4}, {"m": "2"}, "2*m")


def test_a_recursion_with_a_step_too_many_is_caught():
    steps = {"steps": "3", "u": {"initial": "1", "next": "E((u + a*z)^2, z) - u^2 + u"}}
    document = {"parameters": {"a": "real"}, "recursion": steps, "outputs": {"value": "u + diff(u, a)"}}
    assert not failures(document, {"a": 2}, {}, "1 + 3*a^2 + 6*a")
    assert failures(document, {"a": 2}, {}, "1 + 4*a^2 + 8*a")


@pytest.mark.parametrize("check", [check_route, check_sampling])
@pytest.mark.parametrize(
    ("formula", "closed_form"),
    [
        ("E(abs(prox(abs, a, z)), z)", "2*normal_pdf(a) - 2*a*normal_cdf(-a)"),
        ("E(u^2, u, law=mixture([normal(0, a), uniform(0, 3)], [1/4, 3/4]))", "a/4 + 9/4"),
        ("E(sum((k*z)^2, k, 1, 3), z)*integral(u, u, 0, a)", "7*a^2"),
    ],
)
def test_a_wrong_mean_is_caught(check, formula, closed_form):
    document = {"parameters": {"a": "positive"}, "outputs": {"value": formula}}
    assert not failures(document, {"a": 1}, {}, closed_form, check)
    assert failures(document, {"a": 1}, {}, f"1.2*({closed_form})", check)


def test_a_root_with_a_singular_covariance_is_checked():
    equation = "m = E(tanh(u)*tanh(w), [u, w], cov=[[a/3, m*a/3], [m*a/3, a/3]])/E(tanh(sqrt(a/3)*z)^2, z)"
    assert not failures(system("[0, 1]", equations=[equation]), {"a": "pi"}, {"m": "1"}, "m")
