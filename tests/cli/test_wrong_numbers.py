"""Inputs that once gave a wrong number, a crash or a needless refusal from `eval`, and their relatives."""

import json
import runpy
from dataclasses import replace

import numpy as np
import pytest
from mpmath import mp
from places import CASE_FILES

import resolvent

CASES = json.loads((CASE_FILES / "wrong_numbers.json").read_text())


def assert_meets(got, case):
    with mp.workdps(60):
        for name, want in case["want"].items():
            assert abs(mp.mpf(got[name]) - mp.mpf(want)) <= 10 ** (1 - case["digits"]) * abs(mp.mpf(want))


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_case(cli, toml, case):
    source = case.get("source") or toml(case["toml"])
    for name, text in case.get("texts", {}).items():
        toml(text, name)
    digits = ["--digits", case["digits"]] if case.get("digits", 0) > 13 else []
    run = cli(case.get("command", "eval"), source, *case["at"], "--json", *digits)
    assert run.status == (2 if "refused" in case else 0), run.err
    if "refused" in case:
        assert any(word in run.err for word in case["refused"])
    elif "noted" in case:
        assert any(word in " ".join(run.json["notes"]) for word in case["noted"])
    else:
        assert_meets(run.json["outputs"], case)
    if case.get("module"):
        evaluate = runpy.run_path(cli("derive", source, "--no-check", "--json").json["file"])["evaluate"]
        point = {name: float(value) for name, value in (pair.split("=") for pair in case["at"])}
        if "refused" in case:
            with pytest.raises(ValueError, match="several roots"):
                evaluate(**point)
        else:
            assert_meets({name: float(getattr(evaluate(**point), name)) for name in case["want"]}, case)


def with_default(default, output, **more):
    parameters = {"x": "positive", "g": {"domain": "real", "default": default}, **more}
    return {"parameters": parameters, "outputs": {"value": output}}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "reference"),
    [
        (with_default("x - tanh(x)", "g/x^3"), lambda x: (x - mp.tanh(x)) / x**3),
        (with_default("exp(x)", "(g - 1 - x)/x^2"), lambda x: (mp.exp(x) - 1 - x) / x**2),
        (
            with_default("h - 1", "g/x^2", h={"domain": "real", "default": "cos(x)"}),
            lambda x: (mp.cos(x) - 1) / x**2,
        ),
    ],
)
def test_a_default_keeps_its_digits_in_a_long_sweep(model, reference):
    x = np.roll(np.geomspace(1e-9, 1, 1000), 377)
    with mp.workdps(60):
        want = [float(reference(mp.mpf(value))) for value in x]
    np.testing.assert_allclose(resolvent.evaluate(model, x=x)["value"], want, rtol=1e-13)


def test_a_default_is_reported_with_its_digits_and_reaches_the_module():
    model = with_default("x - tanh(x)", "g/x^3")
    assert resolvent.evaluate(model, x="1e-9:1:300:log").parameters["g"][0] == pytest.approx(
        1e-27 / 3, 1e-13, 0
    )
    evaluate = resolvent.derivation(model, check=False).evaluator.evaluate
    np.testing.assert_allclose(evaluate(x=[[1e-9], [1e-12]]).value, [[1 / 3], [1 / 3]], rtol=1e-13)
    assert evaluate(x=2, g=4).value == 0.5


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["numpy", "numba"])
def test_a_module_does_not_round_a_default(backend):
    model = with_default("1 + x", "log(g)*m") | {
        "unknowns": {"m": "positive"},
        "system": {"equations": ["m*(1 + m) = 2*g"]},
    }
    result = resolvent.derivation(model, backend=backend)
    evaluate = result.evaluator.evaluate
    assert result.passed
    np.testing.assert_allclose(evaluate(x=[1e-20, 2]).value, [1e-20, 2 * np.log(3)], rtol=1e-13)
    assert evaluate(x=1e-20, g=1).value == 0
    with pytest.raises(ValueError, match=r"At x=-1\.0, g=0\.0: outside"):
        evaluate(x=-1)


@pytest.mark.slow
def test_the_rounding_of_a_swept_value_decides_nothing():
    steps = resolvent.evaluate("heaviside(x - 0.337)", x="0:1:10001")["value"]
    assert steps[3369:3372].tolist() == [0, 0.5, 1]
    with pytest.raises(resolvent.InputError, match=r"x=0\.337"):
        resolvent.evaluate("1/(x - 0.337)", x="0:1:10001")
    n = [2**53 + k for k in range(1500)]
    assert resolvent.evaluate("(-1)^n", n=n, assume={"n": "integer"})["value"].tolist() == [1, -1] * 750
    parameters = {"k": "integer", "n": {"domain": "integer", "default": "k + 2"}}
    model = {"parameters": parameters, "outputs": {"value": "(-1)^n"}}
    assert resolvent.evaluate(model, k=n)["value"].tolist() == [1, -1] * 750


@pytest.mark.slow
@pytest.mark.parametrize("factor", ["1", "E(tanh(z)^2, z)"])
def test_rounding_decides_nothing_in_a_formula_with_no_sum(factor):
    x = np.linspace(0.001, 0.3, 3000)
    x[1237] = 0.337
    signs = resolvent.evaluate(f"sign(log(x/0.337))*{factor}", x=x, assume={"x": "positive"})["value"]
    assert np.sign(signs[1236:1239]).tolist() == [-1, 0, -1]


POINT = {"beta1": 1, "gamma0": 2, "noise_var": 0.1}


@pytest.mark.slow
def test_an_edited_built_in_model_is_evaluated_as_edited():
    before = resolvent.evaluate("two-layer", POINT)["B2"]
    model = resolvent.load("two-layer")
    assert resolvent.evaluate(model, POINT)["B2"] == before
    doubled = replace(model, outputs={**model.outputs, "B2": 2 * model.outputs["B2"]})
    assert resolvent.evaluate(doubled, POINT)["B2"] == pytest.approx(2 * before, rel=1e-13)
    model.outputs["B2"] = 3 * model.outputs["B2"]
    assert resolvent.evaluate(model, POINT)["B2"] == pytest.approx(3 * before, rel=1e-13)
    assert resolvent.evaluate("two-layer", POINT)["B2"] == before


@pytest.mark.slow
def test_an_edited_built_in_model_gets_the_checks_of_a_users_model():
    model = resolvent.load("least-squares")
    result = resolvent.derivation(replace(model, outputs={"twice": 2 * model.parameters[0].symbol}))
    assert result.passed and len(result.checks) == 2


MAGNET = {
    "parameters": {"beta": "positive"},
    "unknowns": {"m": {"domain": "real", "start": 1}},
    "system": {"equations": ["m = tanh(beta*m)"]},
}


@pytest.mark.slow
@pytest.mark.parametrize("digits", [None, 20])
def test_other_roots_are_noted_all_along_a_sweep(digits):
    assert resolvent.evaluate(MAGNET, beta="0.1:0.9:20", digits=digits).notes == ()
    (note,) = resolvent.evaluate(MAGNET, beta=[0.5, 2, 0.7], digits=digits).notes
    assert "beta=2" in note and "-0.957504" in note
    (note,) = resolvent.evaluate(MAGNET, beta=[*np.linspace(0.1, 0.9, 30), 2, 0.5], digits=digits).notes
    assert "beta=2" in note and "-0.957504" in note
    notes = resolvent.evaluate(MAGNET, beta="0.55:2.05:16", digits=digits).notes
    assert "11 of the 16 points, the first at beta=1.05 and the last at beta=2.05" in notes[-1]


DEAD = {
    "heaviside(u)*sqrt(u)": 2,
    "diff(sqrt(max(u, 0)), u)": 1 / 4,
    "diff(relu(u)^(3/2), u, 2)": 3 / 8,
    "relu(u)*log(u/4)": 0,
    "(1 + sign(u))*acosh(u/4)": 0,
    "heaviside(u)*log(relu(u)/4)": 0,
    "(1 - heaviside(-u))/(u + 2)": 1 / 6,
    "(heaviside(u) - heaviside(u - 5))*sqrt(u*(5 - u))": 2,
}


@pytest.mark.slow
@pytest.mark.parametrize("formula", DEAD)
def test_a_branch_that_is_switched_off_is_0(formula):
    want = pytest.approx([0, DEAD[formula]], rel=1e-13, abs=0)
    assert resolvent.evaluate(formula, u=[-2, 4])["value"].tolist() == want
    assert [*map(float, resolvent.evaluate(formula, u=[-2, 4], digits=20)["value"])] == want
    result = resolvent.derivation(formula, u=[-2, 4])
    assert result.passed and result.evaluator.evaluate(u=[-2, 4]).value.tolist() == want


@pytest.mark.parametrize(
    "formula", ["relu(u)/u", "sign(u)*log(abs(u))", "(relu(u + 1) - 1)/u", "1/(1 + 1/u)"]
)
def test_a_factor_that_only_vanishes_at_a_pole_switches_nothing_off(formula):
    with pytest.raises(resolvent.InputError):
        resolvent.evaluate(formula, u=0)
    assert resolvent.derivation(formula, check=False).evaluator.evaluate(u=0, on_error="nan").status != "ok"


@pytest.mark.slow
def test_a_dead_branch_under_a_mean():
    want = float(mp.quad(lambda t: 2 * t * t * mp.npdf(t * t - 1), [0, 1, 6]))
    slope = float(mp.quad(lambda t: mp.npdf(t * t - 1), [0, 1, 6]))
    for formula, value in [
        ("E(heaviside(z + u)*sqrt(z + u), z)", want),
        ("E(diff(sqrt(relu(z + u)), u), z)", slope),
    ]:
        assert resolvent.evaluate(formula, u=1)["value"] == pytest.approx(value, rel=1e-13)
        evaluate = resolvent.derivation(formula, check=False).evaluator.evaluate
        assert evaluate(u=1).value == pytest.approx(value, rel=1e-13)
