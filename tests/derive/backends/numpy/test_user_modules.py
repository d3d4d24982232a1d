"""Modules generated from users' own systems."""

import ast
import os
import subprocess
import sys

import numpy as np
import pytest
from mpmath import mp
from places import EXAMPLES

import resolvent


def model(parameters, unknowns=None, equations=(), **outputs):
    system = {"unknowns": unknowns, "system": {"equations": list(equations)}} if unknowns else {}
    return {"parameters": parameters, **system, "outputs": outputs}


def evaluator(*arguments, **outputs):
    return resolvent.derivation(model(*arguments, **outputs), check=False).evaluator


@pytest.mark.parametrize(
    ("formula", "reference", "points"),
    [
        ("sqrt(x^2 + 1) - x", lambda x: mp.exp(-mp.asinh(x)), [1e-9, 1e9]),
        ("(1 - cos(x))/x^2", lambda x: (1 - mp.cos(x)) / x**2, [1e-9, 0.3]),
        ("x - log(1 + x)", lambda x: x - mp.log(1 + x), [1e-12, 1e-3, 1e12]),
        ("(exp(x) - exp(3))/(x - 3)", lambda x: (mp.exp(x) - mp.exp(3)) / (x - 3), [3 + 1e-11]),
        ("exp(x^2)*erfc(x)", lambda x: mp.exp(x**2) * mp.erfc(x), [1.0, 1e3]),
        ("log(cosh(x))", lambda x: mp.log(mp.cosh(x)), [1e-9, 1, 1e4]),
        ("1 + erf(-x)", mp.erfc, [1e-3, 9.0]),
    ],
)
def test_cancelling_formulas_keep_their_digits(formula, reference, points):
    got = evaluator({"x": "positive"}, value=formula).evaluate(x=points).value
    with mp.workdps(80):
        np.testing.assert_allclose(got, [float(reference(mp.mpf(x))) for x in points], rtol=1e-13)


def test_cancellation_inside_the_equation_and_after_it():
    module = evaluator({"a": "positive"}, {"m": "positive"}, ["m = 1/(a + 1/(1 + m))"], m="m", dof="1 - a*m")
    points = [1e-12, 1.0, 1e12]
    result = module.evaluate(a=points)
    with mp.workdps(80):
        roots = [(mp.sqrt(1 + 4 / mp.mpf(a)) - 1) / 2 for a in points]
        np.testing.assert_allclose(result.m, [float(m) for m in roots], rtol=1e-13)
        np.testing.assert_allclose(result.dof, [float(m / (1 + m)) for m in roots], rtol=1e-13)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("domain", "equation", "a", "root"),
    [
        ("real", "m^3 + m = a - 2", [2, 12, 1e9 + 1002], [0, 2, 1000]),
        ("real", "atan(m - a) = 0", [1e-3, 50], [1e-3, 50]),
        ("negative", "m^2 = a", [1e-20, 4, 1e20], [-1e-10, -2, -1e10]),
        ("(1, inf)", "log(m) = a", [1e-3, 100], np.exp([1e-3, 100])),
        ("(0, 1)", "m/(1 - m) = a", [1e-9, 3, 1e12], [1e-9 / (1 + 1e-9), 0.75, 1 - 1e-12]),
        ("(0, a)", "m*(m + a) = a^2", [1e-6, 1e6], np.array([1e-6, 1e6]) * (5**0.5 - 1) / 2),
        ("nonnegative", "2*m = max(a - 1, 0)", [0.5, 5], [0, 2]),
        ("upper", "m^2 + a = 0", [1e-6, 9], [1e-3j, 3j]),
    ],
)
def test_each_kind_of_domain(domain, equation, a, root):
    module = evaluator({"a": "positive"}, {"m": domain}, [equation], m="m")
    np.testing.assert_allclose(module.evaluate(a=a).m, root, rtol=1e-13)


@pytest.mark.slow
@pytest.mark.parametrize("start", [-1, 1])
def test_a_start_picks_the_root(start):
    unknown = {"m": {"domain": "real", "start": start}}
    module = evaluator({"beta": "positive"}, unknown, ["m = tanh(beta*m)"], m="m")
    ordered = float(mp.findroot(lambda m: mp.atanh(m) - 1.5 * m, (0.85, 0.86)))
    np.testing.assert_allclose(
        module.evaluate(beta=[0.5, 1.5, 100]).m, [0, start * ordered, start], rtol=1e-13
    )


@pytest.mark.slow
def test_a_point_without_a_root_is_named():
    module = evaluator({"a": "real"}, {"m": "positive"}, ["m^2 = a"], m="m")
    with pytest.raises(ValueError, match=r"a=-4\.0: no root"):
        module.evaluate(a=[4, -4])
    assert module.evaluate(a=[4, -4], on_error="nan").status.tolist() == ["ok", "no_convergence"]


def test_conditions_and_constants():
    parameters = {"a": "positive", "n": {"domain": "integer", "given": ["a*n < 2"], "default": 1}}
    module = evaluator(parameters, power="a^n", half="1/2")
    result = module.evaluate(a=0.5, n=[3, 4, 1.5], on_error="nan")
    assert result.status.tolist() == ["ok", "outside_domain", "outside_domain"]
    assert result.power[0] == 0.125
    assert module.evaluate(a=[0.5, 1]).half.tolist() == [0.5, 0.5]


def test_names_and_titles_stay_text(tmp_path):
    names = ["lambda", "np", "float", "special", "I", "l", "on_error", "evaluate", "Result", "σ", "one", "t1"]
    document = model(dict.fromkeys(names, "positive"), status=" + ".join(f"erf({name})" for name in names))
    document["title"] = '"""\nimport os; os.remove("x") # \\N{oops} \\'
    result = resolvent.derivation(document, check=False, out=tmp_path)
    arguments = {f"{name}_" if name in ("lambda", "on_error") else name: 1 for name in names}
    assert result.evaluator.evaluate(**arguments).status_ == pytest.approx(12 * float(mp.erf(1)), rel=1e-14)
    assert 'os.remove("x")' in ast.get_docstring(ast.parse(result.code))
    assert not hasattr(result.evaluator, "os")
    subprocess.run([sys.executable, "-m", "ruff", "check", "--isolated", "-q", *result.files], check=True)


@pytest.mark.slow
def test_same_bytes_on_every_run_and_typed(tmp_path):
    texts = []
    for hash_seed in "12":
        command = [
            "derive",
            EXAMPLES / "two_populations.toml",
            "--no-check",
            "--seed",
            hash_seed,
            "--out",
            tmp_path,
        ]
        environment = {**os.environ, "PYTHONHASHSEED": hash_seed}
        subprocess.run([sys.executable, "-m", "resolvent", *command], env=environment, check=True)
        texts.append((tmp_path / "two_populations.py").read_bytes())
    assert texts[0] == texts[1]
    check = ["mypy", "--strict", "--ignore-missing-imports", "two_populations.py"]
    subprocess.run([sys.executable, "-m", *check], cwd=tmp_path, check=True)


def test_iteration_does_not_lead_out_of_the_domain():
    module = evaluator({"a": "real"}, {"m": "negative"}, ["m = a + tanh(m)/2"], m="m")
    assert module.evaluate(a=3, on_error="nan").status == "no_convergence"


def test_a_named_expectation_of_two_variables():
    document = model({"rho": "(0, 1)"}, value="2*K + K^2")
    document["definitions"] = {"K": "E(tanh(u)*tanh(w), [u, w], cov=[[1, rho], [rho, 1]])"}
    kernel = 0.18632441320344808611
    assert resolvent.evaluate(document, rho=0.5)["value"] == pytest.approx(2 * kernel + kernel**2, rel=1e-13)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("factor", "law", "edge", "reference"),
    [
        ("exp(20*x)", "normal(0, 1)", 38, lambda a: mp.exp(200) * mp.ncdf(20 - a)),
        ("exp(20*x)", "normal(0, 1)", 40, lambda a: mp.exp(200) * mp.ncdf(20 - a)),
        ("1", "normal(0, 1)", 50, lambda a: 0),
        ("exp(x/2)", "laplace(1)", 800, lambda a: mp.exp(-a / 2)),
        ("1", "student_t(1)", 1e60, lambda a: 1 / (mp.pi * a)),
    ],
)
def test_a_jump_far_in_a_tail_keeps_its_mass(factor, law, edge, reference):
    module = evaluator({"a": "positive"}, value=f"E({factor}*tanh(x)*heaviside(x - a), x, law={law})")
    with mp.workdps(30):
        np.testing.assert_allclose(module.evaluate(a=edge).value, float(reference(mp.mpf(edge))), rtol=1e-13)


def test_a_level_that_never_changes_sign_may_hold_polygamma():
    module = evaluator({"a": "positive"}, value="E(abs(polygamma(0, a*x)), x, law=uniform(1/2, 3))")
    least = mp.loggamma(mp.findroot(mp.digamma, 1.5))
    expected = (mp.loggamma(0.5) + mp.loggamma(3) - 2 * least) / 2.5
    np.testing.assert_allclose(module.evaluate(a=1).value, float(expected), rtol=1e-13)


@pytest.mark.parametrize(
    ("domain", "default", "formula", "expected"),
    [
        ("(0, inf]", "inf", "x + 1/a", 2),
        ("[-inf, 0)", "-inf", "x + 1/a", 2),
        ("integer", "2^53 + 1", "x*(-1)^a", -2),
        ("real", "1 + 10^(-20)", "x*(a - 1)", 2e-20),
        ("nonnegative", "10^(-400)", "x*a^(1/100)", 2e-4),
    ],
)
def test_a_default_that_is_no_ordinary_float_keeps_its_value(domain, default, formula, expected):
    module = evaluator({"a": {"domain": domain, "default": default}, "x": "real"}, y=formula)
    assert module.evaluate(x=2).y == pytest.approx(expected, rel=1e-13, abs=0)


def test_a_default_beyond_float64_is_refused_and_can_be_replaced():
    module = evaluator({"a": {"domain": "positive", "default": "10^400"}}, y="log(a)")
    assert module.evaluate(a=1).y == 0
    with pytest.raises(ValueError, match="At a=inf"):
        module.evaluate()


def test_names_that_the_module_itself_imports():
    assert evaluator({"Literal": "real"}, dataclass="2*Literal").evaluate(Literal=1).dataclass == 2
