"""The steps of a limit are short, define what they show, and say truly what each unknown is."""

import json
import math
import re
import tomllib

import numpy as np
import pytest
import sympy as sp
from block_equations import by_block_equation
from places import EXAMPLES

import resolvent
from resolvent.derive.backends.balls.digits import precise_outputs
from resolvent.derive.calculus.derivation import derive
from resolvent.derive.calculus.lowering import lower
from resolvent.derive.calculus.presentation import readable
from resolvent.derive.kernel.stages import computing
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.printing import text
from resolvent.reading.files import build_model

VARIANCE = "tr(R @ X.T @ X @ R @ Sigma)/n^2"
MODELS = {
    "ridge": ({}, {"bias": "lambda^2*tr(R @ Sigma @ R @ Theta)/d", "variance": VARIANCE}),
    "estimator": ({"y": "X @ b + sqrt(noise)*e"}, {"risk": "norm(sqrt(Sigma) @ (R @ X.T @ y/n - b))^2"}),
    "two covariances": (
        {"R": "inv(X.T @ X/n + Y.T @ Y/p + lambda*I)"},
        {"bias": "lambda^2*tr(R @ Sigma @ R @ Theta)/d", "variance": VARIANCE},
    ),
    "pooled": ({"P": "stack([[X], [Y]])", "R": "inv(P.T @ P/n + lambda*I)"}, {"variance": VARIANCE}),
    "shift": (
        {},
        {"bias": "lambda^2*tr(R @ Omega @ R @ Theta)/d", "variance": "tr(R @ X.T @ X @ R @ Omega)/n^2"},
    ),
    "kernel": ({"K": "inv(X @ X.T/n + lambda*I)"}, {"gcv": "tr(K^2)/n/(tr(K)/n)^2"}),
    "generalised": ({"R": "inv(X.T @ X/n + lambda*Omega)"}, {"variance": VARIANCE}),
    "projected": (
        {"F": "X @ W", "R": "inv(F.T @ F/n + lambda*I)"},
        {"variance": "tr(W @ R @ F.T @ F @ R @ W.T @ Sigma)/n^2"},
    ),
    "correlated samples": (
        {"X": "sqrt(C) @ Z @ sqrt(Sigma)"},
        {"variance": VARIANCE, "information": "logdet(X.T @ X/n + lambda*I)/d"},
    ),
    "stieltjes": ({}, {"m": "tr(inv(X.T @ X/n - z*I))/d"}),
}
ANY = dict.fromkeys(("Sigma", "Omega", "Theta"), "covariance(d)") | {"C": "covariance(n)"}
EXPLICIT = {
    "Sigma": "diagonal(d, values=[3, 1/2])",
    "Omega": "blocks(d, [[2, 1], [1, 1]])",
    "Theta": "blocks(d, [[1, -1/2], [-1/2, 3]])",
    "C": "diagonal(n, values=[1, 4], weights=[1/3, 2/3])",
}
POINT = {"lambda": "3/7", "phi": "2/5", "psi": "5/3", "noise": "1/4", "z": "1/2 + 3*I/4"}
POINT = {name: sp.S(value) for name, value in POINT.items()}


def document(name, matrices=ANY):
    definitions, outputs = MODELS[name]
    random = {"Z": "gaussian(n, d)", "V": "gaussian(p, d)", "W": "gaussian(d, p, variance=1/d)"}
    vectors = {"b": "gaussian(d, 1, variance=1/d)", "e": "gaussian(n, 1)"}
    usual = {"X": "Z @ sqrt(Sigma)", "Y": "V @ sqrt(Omega)", "R": "inv(X.T @ X/n + lambda*I)"}
    return {
        "parameters": dict.fromkeys(("lambda", "phi", "psi", "noise"), "positive") | {"z": "upper"},
        "sizes": {"d": "1", "n": "1/phi", "p": "1/psi"},
        "matrices": random | vectors | matrices,
        "definitions": usual | definitions,
        "outputs": outputs,
    }


def example(name):
    return tomllib.loads((EXAMPLES / f"{name}.toml").read_text())


def shown(stated):
    found = derive(build_model(stated, "model"))
    return readable(found.steps, found.model)


def formulas(stated):
    return [text(formula) for step in shown(stated) for formula in step.formulas]


def values(kernel, point=POINT):
    return {
        name: complex(x.text.replace(" ", "")) for name, x in precise_outputs([kernel], point, 15).items()
    }


@pytest.mark.parametrize(("name", "most"), [("ridge_variance", 250), ("double_descent", 1500)])
def test_the_length_of_an_example(cli, tmp_path, name, most):
    result = cli("derive", EXAMPLES / f"{name}.toml", "--json", "--no-check", "--out", tmp_path)
    assert (
        sum(len(formula) for step in json.loads(result.out)["steps"] for formula in step["formulas"]) <= most
    )


@pytest.mark.parametrize("name", MODELS)
def test_the_length_for_any_covariance(name):
    assert sum(map(len, formulas(document(name)))) <= (500 if name in ("ridge", "estimator") else 800)


def test_ridge_reads_as_in_print():
    assert formulas(document("ridge")) == [
        "kappa = kappa*tr(Sigma @ inv(Sigma + kappa*I))/n + lambda",
        "t1 = tr(Sigma @ inv(Sigma + kappa*I)**2 @ Theta)/d",
        "df2 = tr(Sigma**2 @ inv(Sigma + kappa*I)**2)/n",
        "bias = kappa**2*t1/(1 - df2)",
        "variance = df2/(1 - df2)",
    ]


@pytest.mark.parametrize(
    "stated", [*map(document, MODELS), example("double_descent")], ids=[*MODELS, "features"]
)
def test_every_symbol_is_defined(stated):
    known = {name for section in stated.values() if isinstance(section, dict) for name in section}
    known |= {
        "tr",
        "inv",
        "I",
        "sqrt",
        "log",
        "logdet",
        "norm",
        "T",
        "E",
        "entrywise",
        "relu",
        "heaviside",
        "pi",
        "x",
        "z",
    }
    for step in shown(stated):
        known |= set(re.findall(r"(\w+) is (?:the limit of|a normalised trace)", step.reason))
        for formula in map(text, step.formulas):
            known |= set(re.findall(r"^(\w+) = ", formula))
            assert set(re.findall(r"[A-Za-z]\w*", formula)) <= known, formula
        assert "pencil" not in step.reason


def test_a_constant_keeps_its_name():
    assert [x.split(" = ")[0] for x in formulas(example("double_descent"))[4:] if "-2 + pi" in x] == ["nu"]


@pytest.mark.parametrize("matrices", [ANY, EXPLICIT])
def test_a_linear_equation_is_solved(matrices):
    stated = document("ridge", matrices) | {"outputs": {"variance": "tr(inv(X.T @ X) @ Sigma)"}}
    found = derive(build_model(stated, "model"))
    assert not found.equations
    assert text(found.outputs["variance"]) == "phi/(1 - phi)"
    assert "1 - phi > 0" in [text(condition.formula) for condition in found.conditions]


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_agrees_with_the_block_equation(name):
    model = build_model(document(name, EXPLICIT), "model")
    kernel = lower(derive(model))
    assert not kernel.has_blocks
    assert values(kernel) == pytest.approx(values(by_block_equation(model)), rel=1e-13)


@pytest.mark.slow
@pytest.mark.parametrize("name", [*MODELS, "double_descent", "random_features"])
def test_each_unknown_is_what_its_step_says(name):
    stated = document(name, EXPLICIT) if name in MODELS else example(name)
    kernel = lower(found := derive(build_model(stated, "model")))
    told = dict(
        pair
        for step in found.steps
        for pair in re.findall(r"(\w+) is the limit of (.*?)(?:;|\.$|\. )", step.reason)
    )
    symbols = {symbol.name: symbol for stage in kernel.stages for symbol in stage.symbols}
    assert {symbol.name for system in kernel.systems for symbol in system.symbols} <= set(told)
    point = POINT | {"features": sp.S(3), "samples": sp.Rational(3, 2)}
    meant = values(by_block_equation(build_model(stated | {"outputs": told}, "meanings")), point)
    assert values(computing(kernel, {x: symbols[x] for x in told}), point) == pytest.approx(meant, rel=1e-13)


@pytest.mark.parametrize(
    ("matrix", "cause"),
    [
        ("Sigma @ Z.T @ Z/n + Omega", "not known to be symmetric"),
        ("R + X.T @ X/n", "one inverse lies inside another"),
    ],
)
def test_what_has_no_equations_for_any_covariance_is_refused(matrix, cause):
    with pytest.raises(InputError, match=cause):
        derive(build_model(document("ridge") | {"outputs": {"v": f"tr(inv({matrix}))/d"}}, "model"))


# Not symmetric, but similar to a matrix that is.
SIMILAR = [
    "tr(inv(Sigma @ Z.T @ Z/n + lambda*I) @ Omega)/d",
    "logdet(lambda*I + Z.T @ Z @ Sigma/n)/d",
    "tr(inv(Omega @ X.T @ X/n + lambda*I) @ Theta)/d",
    "tr(inv(Z.T @ Z @ Sigma/n - z*I))/d",
    "logdet(X.T @ X @ inv(Sigma)/n)/d",
]


@pytest.mark.slow
@pytest.mark.parametrize("name", [*MODELS, "similar"])
def test_covariances_give_what_explicit_matrices_do(name):
    more = {} if name in MODELS else {"outputs": {f"v{k}": x for k, x in enumerate(SIMILAR)}}
    stated = [document(name if name in MODELS else "ridge", matrices) | more for matrices in (ANY, EXPLICIT)]
    given = {"Sigma": [3, 0.5], "Omega": [[2, 1], [1, 1]], "Theta": [[1, -0.5], [-0.5, 3]], "C": [1, 4, 4]}
    point = {key: str(value).replace("I", "1j") for key, value in POINT.items()}
    found = resolvent.evaluate(build_model(stated[0], "any"), point | given)
    expected = values(by_block_equation(build_model(stated[1], "explicit")))
    assert {key: complex(found[key]) for key in expected} == pytest.approx(expected, rel=1e-12)


@pytest.mark.slow
def test_a_missing_root_names_the_singular_matrix():
    stated = document("ridge") | {"outputs": {"v": "tr(inv(X.T @ X + Y.T @ Y))"}}
    point = {"lambda": 1, "phi": 3, "psi": 4, "noise": 1, "z": 1j, "Sigma": [1, 2], "Omega": [2, 1]}
    with pytest.raises(resolvent.ResolventError, match="Add a regulariser, or use pinv"):
        resolvent.evaluate(build_model(stated, "model"), point | {"Theta": 1, "C": 1})


@pytest.mark.slow
@pytest.mark.parametrize(("law", "inverse"), [("uniform(1, 2)", math.log(2)), ("marchenko_pastur(2)", 0.5)])
def test_a_pseudoinverse_under_a_law(law, inverse):
    """With more samples than its rank r, tr(pinv(X)ᵀ·pinv(X)) is tr(pinv(Σ))/(n - r)."""
    stated = document("ridge") | {"outputs": {"v": "tr(pinv(X).T @ pinv(X))", "w": "tr(I - pinv(X) @ X)/d"}}
    point = {
        "lambda": 1,
        "phi": 0.5,
        "psi": 1,
        "noise": 1,
        "z": 1j,
        "Sigma": law,
        "Omega": 1,
        "Theta": 1,
        "C": 1,
    }
    found, rank = resolvent.evaluate(build_model(stated, "model"), point), 1 if "uniform" in law else 0.5
    assert (found["v"], found["w"]) == pytest.approx((inverse / (2 - rank), 1 - rank), rel=1e-12)


@pytest.mark.slow
def test_a_ridgeless_limit_in_several_unknowns_is_short_and_holds_beside_its_threshold():
    """Hastie et al.'s latent space model. Its variance is γ/(1 - γ) for every covariance of the features."""
    stated = {
        "parameters": {"gamma": "positive", "psi": "positive"},
        "sizes": {"p": "1", "n": "1/gamma", "d": "psi"},
        "matrices": {"Z": "gaussian(n, d)", "W": "gaussian(p, d, variance=1/d)", "U": "gaussian(n, p)"},
        "definitions": {"X": "Z @ W.T + U"},
        "outputs": {
            "variance": "tr(pinv(X).T @ (W @ W.T + I) @ pinv(X))",
            "bias": "norm(W.T @ pinv(X) @ Z - I)^2/d",
        },
    }
    assert sum(map(len, formulas(stated))) <= 1000
    evaluate = resolvent.derivation(build_model(stated, "latent"), check=False).evaluator.evaluate
    assert evaluate(gamma=0.9999, psi=0.25).variance == pytest.approx(9999, rel=1e-9)


@pytest.mark.parametrize("activation", ["relu", "tanh"])
def test_features_of_data_with_any_covariance(activation):
    features = f"entrywise({activation}, Z @ sqrt(Sigma) @ P)"
    stated = {
        "parameters": {"phi": "positive"},
        "sizes": {"d": "1", "n": "1/phi"},
        "matrices": {"Z": "gaussian(n, d)", "P": "gaussian(d, d, variance=1/d)", "Sigma": "covariance(d)"},
        "outputs": {"v": f"tr(inv({features}.T @ {features}/n + I))/d"},
    }
    found = resolvent.evaluate(build_model(stated, "model"), phi=0.5, Sigma=[1, 3], check=False)["v"]
    rng, f = np.random.default_rng(0), np.tanh if activation == "tanh" else lambda x: np.maximum(x, 0)
    x = rng.standard_normal((1200, 600)) * np.repeat([1, 3], 300) ** 0.5
    drawn = f(x @ rng.standard_normal((600, 600)) / 600**0.5)
    assert found == pytest.approx(np.mean(1 / (np.linalg.eigvalsh(drawn.T @ drawn / 1200) + 1)), rel=5e-3)


def test_a_long_list_of_eigenvalues_is_sent_to_a_covariance():
    long = EXPLICIT | {"Sigma": f"diagonal(d, values={[*range(1, 801)]})"}
    with pytest.raises(InputError, match=r"Declare it as covariance\(d\)"):
        build_model(document("ridge", long), "model")
