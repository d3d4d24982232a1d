"""The Python names, arguments and results of the release's manual. More of each may be added."""

import inspect
import math
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import sympy as sp
from release_support import recorded, workspace  # noqa: F401

import resolvent

VALUES = recorded("values.json")
# The arguments that the manual passes by position, and those that it passes by keyword.
CALLS = {
    "evaluate": ("source values", "digits limit assume timeout"),
    "derivation": ("source values", "out check backend assume seed scheduler timeout"),
    "spectrum": ("source matrix values", "timeout"),
    "E": ("f variables", "cov mean law"),
    "expression": ("text symbol another", ""),
    "verify": ("source values", "claims assume seed timeout thorough simulate scheduler"),
    "compare": ("function source output", ""),
    "pytest_cases": ("source", ""),
    "simulate": ("experiment values", "seed scheduler journal"),
    "data": ("source values", ""),
    "linear_estimator": ("inputs labels", "noise_var alpha alpha2"),
    "load": ("source", "assume"),
    "PythonClaim": (
        "name statement",
        "sample hypotheses sides relation draws instances tolerance absolute probability mean sizes "
        "extrapolate expect note latex",
    ),
}
# For each module: the command that recorded its values, the same point as arguments, and its outputs.
GENERATED = {
    "log_determinant": (
        "eval log-determinant t=0.3+0.5j s1=0.2 s2=0.4 xi=0.5 nu=0.1 beta1=2 gamma0=0.5",
        {"t": 0.3 + 0.5j, "s1": 0.2, "s2": 0.4, "xi": 0.5, "nu": 0.1, "beta1": 2, "gamma0": 0.5},
        ["g", "m1", "m2", "dg_ds1", "dg_ds2"],
    ),
    "two_layer": (
        "eval two-layer activation=relu beta1=1 gamma0=2 noise_var=0.1",
        {"xi": 0.25, "nu": 0.25 - 0.5 / math.pi, "beta1": 1, "gamma0": 2, "noise_var": 0.1, "alpha2": 1},
        ["B1", "B2", "bound", "bayes"],
    ),
    "least_squares": (
        "eval least-squares gamma=0.9 step=0.1 steps=100,inf distance2=1 noise_var=0.25",
        {"gamma": 0.9, "step": 0.1, "steps": [100, math.inf], "distance2": 1, "noise_var": 0.25},
        ["bias", "variance", "risk"],
    ),
}
RIDGE_BIAS = 0.5061358820277077


def close(expected):
    return pytest.approx(expected, rel=1e-11, abs=1e-15)


def test_names():
    for name in [*CALLS, "ResolventError", "InputError", "PrecisionError"]:
        assert name in resolvent.__all__
        assert callable(getattr(resolvent, name))


@pytest.mark.parametrize("name", CALLS)
def test_arguments(name):
    positional, keywords = (names.split() for names in CALLS[name])
    bound = inspect.signature(getattr(resolvent, name)).bind(*positional, **{k: k for k in keywords})
    # `**values` binds any keyword, so each must be seen to reach a parameter of its own.
    assert [keyword for keyword in keywords if bound.arguments.get(keyword) != keyword] == []


def test_exceptions():
    assert issubclass(resolvent.InputError, resolvent.ResolventError)
    assert issubclass(resolvent.PrecisionError, resolvent.ResolventError)
    with pytest.raises(resolvent.InputError):
        resolvent.evaluate("examples/ridge.toml", lambda_=-1, phi=2)
    with pytest.raises(resolvent.PrecisionError):
        resolvent.evaluate("sign(sin(x)^2 + cos(x)^2 - 1)", x=1, digits=20)


def test_evaluate():
    values = resolvent.evaluate("two-layer", beta1=1, gamma0=[0.5, 2], noise_var=0.1)
    assert set(values) >= {"xi", "eta0", "eta1", "nu", "B1", "B2", "bound", "bayes"}
    assert isinstance(values["B2"], np.ndarray) and values["B2"] == close(
        [0.05362906853195882, 0.19159911562318846]
    )
    assert [float(text) for text in values.text("B2")] == list(values["B2"])
    assert resolvent.evaluate("x/3", x=np.array([1, 2]), digits=5).text("value") == ["0.33333", "0.66667"]
    assert resolvent.evaluate("abs(x)/x", limit={"x": 0}, assume={"x": "positive"})["value"] == 1


def test_every_kind_of_source():
    x = sp.Symbol("x")
    model = resolvent.load(Path("examples/ridge.toml"))
    assert resolvent.evaluate(model, {"lambda": 0.1}, phi=2)["bias"] == close(RIDGE_BIAS)
    assert resolvent.evaluate(x**2, x=sp.Rational(3, 2))["value"] == 2.25
    file = {"parameters": {"x": "positive"}, "outputs": {"text": "x^2", "sympy": x**3}}
    assert dict(resolvent.evaluate(file, x=2)) == {"text": 4, "sympy": 8}


def test_derivation():
    result = resolvent.derivation("examples/ridge.toml")
    assert result.passed and result.checks and result.steps and str(result)
    assert len(result.equations) == 1 and set(result.outputs) == {"trace", "bias", "variance"}
    assert result.evaluator.evaluate(lambda_=0.1, phi=2).bias == close(RIDGE_BIAS)
    assert not result.files and not Path("evaluators").exists()


def test_derivation_writes_its_code_and_renames_reserved_words():
    result = resolvent.derivation("status + 2*outputs + 4*on_error", out="here", check=False)
    [file] = result.files
    assert Path(file).parent.samefile("here") and Path(file).read_text(encoding="utf-8") == result.code
    assert result.evaluator.evaluate(status_=1, outputs_=1, on_error_=1).value == 7


def test_expectations():
    v, z, w = sp.symbols("v z w")
    mean = resolvent.E(resolvent.expression("relu(v*z)"), z)
    assert float(mean.doit().subs(v, 2)) == close(math.sqrt(2 / math.pi))
    assert resolvent.evaluate(mean.diff(v), v=2)["value"] == close(1 / math.sqrt(2 * math.pi))
    assert resolvent.E(z * w, [z, w], cov=[[2, 1], [1, 2]], mean=[2, 3]).doit() == 7
    assert resolvent.E(v * z, z, law="normal(v, 1)").doit() == v**2
    positive = sp.Symbol("v", positive=True)
    assert resolvent.expression("v + z", positive) == positive + z


@pytest.mark.slow
def test_spectrum():
    found = resolvent.spectrum("examples/marchenko_pastur.toml", "X.T @ X", phi=2)
    low, high = 3 - math.sqrt(8), 3 + math.sqrt(8)
    assert found.passed and found.mass == pytest.approx(1, abs=1e-6)
    assert [tuple(band) for band in found.edges] == [pytest.approx((low, high), rel=1e-9)]
    assert [(atom.position, atom.mass) for atom in found.atoms] == [pytest.approx((0, 0.5), abs=1e-9)]
    x = np.array([0.5, 1, 2])
    assert found.density([0.5, 1, 2]) == pytest.approx(np.sqrt((high - x) * (x - low)) / (4 * np.pi * x))
    assert np.mean(found.sample(1)) == pytest.approx(1, abs=0.05)


def test_verify():
    result = resolvent.verify("docs/claims.toml", {"lambda": 1}, claims=["slip"], phi=1)
    assert result.passed and {name: found.verdict for name, found in result.items()} == {"slip": "refuted"}
    result.report("report.md")
    assert "slip" in Path("report.md").read_text(encoding="utf-8")


def test_python_claims():
    def claim(name, **options):
        return resolvent.PythonClaim(name, "A statement.", **{"sides": lambda x: (x, 0), **options})

    def normal(rng, size=1):
        return {"x": rng.normal() / size}

    def about_one(x):
        return 1 + x / 100, 1

    manual = claim(
        "inverse-norm",
        sample=lambda rng: {"A": rng.normal(size=(3, 3))},
        hypotheses={"A + Aᵀ is positive semidefinite": lambda A: np.linalg.eigvalsh(A + A.T) >= 0},
        sides=lambda A: (np.linalg.norm(np.linalg.inv(A + np.eye(3)), 2), 1),
        relation="<=",
        draws=2000,
    )
    true = [
        manual,
        claim("near", instances=[{"x": 1e-4}], tolerance=0, absolute=1e-3),
        claim("often", sample=normal, relation="<=", probability=0.25),
        claim("mean", sample=normal, sides=about_one, mean=True),
        claim("limit", sample=normal, sides=about_one, sizes=(50, 200, 800), extrapolate=True),
    ]
    false = claim("false", instances=[{"x": 1}], expect="refuted", note="An erratum.", latex="x = 0")
    result = resolvent.verify([*true, false, "x + x = 2*x"])
    assert [found.verdict for found in result.values()] == ["confirmed"] * 5 + ["refuted", "proved"]
    assert result.passed and resolvent.verify(manual)["inverse-norm"].verdict == "confirmed"


def test_compare():
    assert resolvent.compare(lambda x: 3 * x, "3*x", "value")
    assert not resolvent.compare(lambda x: 3.001 * x, "3*x", "value")


@pytest.mark.slow
def test_pytest_cases(toml):
    toml('[parameters]\nx = "real"\n[claims]\nright = "x + x = 2*x"\nwrong = "x + x = 3*x"', "paper.toml")
    toml('import resolvent\ntest_claims = resolvent.pytest_cases("paper.toml", seed=1)', "test_paper.py")
    run = subprocess.run([sys.executable, "-m", "pytest", "-q", "test_paper.py"], capture_output=True)
    assert run.returncode == 1 and b"1 failed, 1 passed" in run.stdout


def test_data():
    expected = VALUES["data examples/design.csv noise_var=0.01"]["outputs"]
    for source in ("examples/design.csv", np.loadtxt("examples/design.csv", delimiter=",", skiprows=1)):
        table = resolvent.data(source, noise_var=0.01)
        assert table["risk"] == close([float(text) for text in expected["risk"]])
        assert table.facts["condition_number"] == close(float(expected["condition_number"]))


def test_linear_estimator():
    weights = resolvent.linear_estimator(
        [[1, 2], [3, 5], [0, 1]], [1, 2, 3], noise_var=0.5, alpha=2, alpha2=3
    )
    assert weights == close([-0.01045296167247381, 0.421602787456446])


@pytest.mark.parametrize("name", GENERATED)
def test_generated_values(name):
    command, parameters, outputs = GENERATED[name]
    module = import_module(f"resolvent.generated.{name}")
    result = module.evaluate(**parameters)
    assert isinstance(result, module.Result)
    for output in outputs:
        assert getattr(result, output) == close(np.array(VALUES[command]["outputs"][output]).astype(complex))
    with pytest.raises(AttributeError):
        setattr(result, outputs[0], 0)


@pytest.mark.parametrize("name", GENERATED)
def test_generated_options(name):
    _, parameters, (first, *others) = GENERATED[name]
    evaluate = import_module(f"resolvent.generated.{name}").evaluate
    only = evaluate(**parameters, outputs=[first])
    assert getattr(only, first) == close(getattr(evaluate(**parameters), first))
    assert all(np.isnan(getattr(only, other)).all() for other in others)

    outside = parameters | {"gamma" if "gamma" in parameters else "gamma0": [[0.5], [-1]]}
    with pytest.raises(ValueError):
        evaluate(**outside)
    result = evaluate(**outside, on_error="nan")
    good, bad = getattr(result, first)
    assert np.isfinite(good).all() and np.isnan(bad).all()
    assert result.status[0, 0] != result.status[1, 0]
