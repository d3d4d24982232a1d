"""Outputs that are exact matrix expressions, in eval, derive, plot and Python."""

import pickle
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import sympy as sp
from places import EXAMPLES
from scipy import integrate, stats

import resolvent
from resolvent import InputError, PrecisionError
from resolvent.evaluation.exact import closing
from resolvent.evaluation.exact.results import measured

RIDGE, RISK = EXAMPLES / "ridge_gradient.toml", EXAMPLES / "least_squares_risk.toml"
MATRICES = {"X": "gaussian(n, d)", "A": "matrix(d, d)", "x": "matrix(d, 1)", "S": "symmetric(d)"}
MATRICES |= {"P": "positive_definite(d)", "Q": "orthogonal(d)", "C": "covariance(d)", "B": "matrix(n, d)"}
WISHART = "E(tr(inv(X.T @ X)), X)"


def problem(formula, **more):
    return {"parameters": {"t": "positive"}, "matrices": MATRICES, "outputs": {"value": formula, **more}}


def value(formula, **values):
    return resolvent.evaluate(problem(formula), **values)["value"]


@pytest.fixture
def faulty(monkeypatch):
    """The shortest form of a matrix is its transpose, and that of a scalar is a fifth too large."""
    closing._closed.cache_clear()
    right = closing.shortest
    monkeypatch.setattr(
        closing, "shortest", lambda f: right(f).T if hasattr(f, "shape") else right(f) * 6 / 5
    )
    yield
    closing._closed.cache_clear()


@pytest.mark.slow
@pytest.mark.parametrize(
    "formula",
    [
        "diff(x.T @ A @ x, x)",
        "diff(logdet(P) + t*tr(A @ P), P)",
        "E(X.T @ X @ A @ X.T @ X, X)",
        "E(inv(X.T @ X), X)",
        "diff(norm(A @ x), A)",
    ],
)
def test_a_formula_reads_back_as_the_same_output(formula):
    found = value(formula)
    assert "diff" not in found and "E(" not in found
    at = {"n": 7, "t": 2, "A": [[1, 2], [3, 5]], "x": [1, -2], "P": [[2, 1], [1, 3]]}
    np.testing.assert_allclose(value(str(found), **at), value(formula, check=False, **at), rtol=1e-15)
    assert pickle.loads(pickle.dumps(found)).expression == found.expression


def test_values_that_were_given_are_put_in(cli):
    found = cli("eval", RISK, "n=12", "sigma=2", "--json").json
    assert sp.sympify(found["outputs"]["risk"]).equals(sp.sympify("4*d/(11 - d)"))
    assert found["conditions"]["risk"] == ["d < 11"]
    assert "for n > d + 1" in cli("eval", RISK).out


def test_a_mean_of_two_forms_reads_back():
    found = value("E(tr(pinv(X.T @ X)), X)", check=False)
    assert len(found.cases) == 2
    for n, d, expected in (9, 4, 1), (2, 7, 1 / 2):
        assert value(str(found), n=n, d=d) == expected


def test_the_convention_of_a_symmetric_gradient_is_stated():
    assert "S is symmetric" in " ".join(resolvent.evaluate(problem("diff(tr(A @ S), S)")).notes)


def test_a_mean_has_no_value_where_it_does_not_exist():
    found = resolvent.evaluate(problem(WISHART), n="4:8:5", d=5, on_error="nan")
    np.testing.assert_array_equal(found["value"], [np.nan, np.nan, np.nan, 5, 2.5])
    assert all("n > d + 1" in found.failures[k] for k in range(3))
    for more in {"n": 4}, {"n": 4, "digits": 20}, {"n": [4, 9]}:
        with pytest.raises(InputError, match=r"n > d \+ 1"):
            value(WISHART, d=5, check=False, **more)
    with pytest.raises(InputError, match="does not exist"):
        value(WISHART, n=5, limit={"d": "inf"}, check=False)
    assert value(f"n*{WISHART}", d=5, limit={"n": "inf"}, check=False) == 5


def test_a_size_is_whole():
    with pytest.raises(InputError, match="outside its domain"):
        value(WISHART, n="10:20:4", d=2)


def test_a_gradient_and_a_hessian_at_given_matrices(cli):
    x, y, w = np.array([[1, 2], [0, 1], [3, 1.5]]), np.array([1, 0, 2]), np.array([0.5, -1])
    np.savetxt("x.csv", x, delimiter=",")
    found = cli("eval", RIDGE, "X=@x.csv", "y=1,0,2", "w=0.5,-1", "lambda=0.1", "--json").json["outputs"]
    np.testing.assert_allclose(np.array(found["hessian"], float), 2 * x.T @ x / 3 + 0.2 * np.eye(2), 1e-15)
    expected = 2 * x.T @ (x @ w - y) / 3 + 0.2 * w
    np.testing.assert_allclose(np.array(found["gradient"], float), expected[:, None], 1e-15)
    swept = resolvent.evaluate(RIDGE, X=x, y=y, w=w, lambda_=[0.1, 1])["gradient"]
    np.testing.assert_allclose(swept, [expected, expected + 1.8 * w], 1e-15)


def test_a_loaded_model_takes_other_values_each_time():
    model = resolvent.load(RISK)
    for sigma in 1, 2:
        assert "d" in resolvent.evaluate(model, n=12, sigma=sigma)["risk"]
        assert resolvent.evaluate(model, n=12, d=1, sigma=sigma)["risk"] == pytest.approx(
            sigma**2 / 10, rel=1e-15
        )
    model = resolvent.load(problem("E(tr(X.T @ X), X)", other="t*n"))
    assert resolvent.evaluate(model, n=2, d=3)["value"] == 6
    assert resolvent.evaluate(model, n=2, t=5)["other"] == 10


def test_a_high_power_is_taken_in_float64():
    source = problem("A^k @ x") | {"parameters": {"k": "positive integer"}}
    found = resolvent.evaluate(source, A=[[1, 0.001], [0, 1]], x=[0, 1], k=5000)
    np.testing.assert_allclose(found["value"], [5, 1], 1e-12)


def test_a_sum_of_traces():
    source = problem("sum(tr(A^j), j, 1, k)") | {"parameters": {"k": "positive integer"}}
    assert resolvent.evaluate(source, A=[[2, 1], [0, 3]], k=[1, 3])["value"].tolist() == [5, 53]


def test_digits_of_a_matrix():
    found = resolvent.evaluate(problem("inv(A)"), A="[[1, 1/3], [2, 3]]", digits=40)
    assert abs(Fraction(found.in_json()["outputs"]["value"][0][1]) + Fraction(1, 7)) < Fraction(1, 10**40)


@pytest.mark.slow
def test_large_matrices_keep_their_digits_or_are_refused():
    rng = np.random.default_rng(0)
    a, x = rng.standard_normal((60, 60)), rng.standard_normal(60)
    np.testing.assert_allclose(a @ value("inv(A) @ x", A=a, x=x), x, atol=1e-11)
    np.testing.assert_allclose(value("norm(A @ x)^2", A=a, x=x), np.sum((a @ x) ** 2), 1e-14)
    a[0] = a[1]
    with pytest.raises(InputError, match="singular"):
        value("inv(A) @ x", A=a, x=x)


@pytest.mark.parametrize(
    ("formula", "values", "words"),
    [
        ("A @ x", {"A": np.eye(2), "x": [1, 2, 3]}, "x is 3 by 1.*A is 2 by 2"),
        ("A @ x", {"A": np.eye(2), "d": 3}, "A is 2 by 2.*d is given as 3"),
        ("A @ x", {"A": np.eye(2), "d": [2, 3]}, "cannot be swept"),
        ("A @ x", {"A": np.ones((2, 3))}, "A must be d by d"),
        ("A @ x", {"A": "1,2"}, "by its rows"),
        ("A @ x", {"A": "a.csv"}, "A=@a.csv"),
        ("A @ x", {"A": np.eye(2), "index": "no"}, "A.index="),
        ("E(tr(inv(A + z*I)), z)", {"A": np.eye(2)}, "variable of an integral"),
        ("A @ x", {"a": 1}, "unknown parameter"),
        ("S", {"S": [[1, 2], [3, 4]]}, "not symmetric"),
        ("P", {"P": [[1, 1], [1, 1]]}, "not positive definite"),
        ("Q", {"Q": [[1, 1], [0, 1]]}, "not orthogonal"),
        ("C", {"C": "[[1, 2], [2, 1]]"}, "not positive semidefinite"),
        ("C", {"C": "uniform(1, 2)"}, "a law gives only a limit"),
        ("Q", {"Q": np.array([[1, 1], [-1, 1]]) / 2**0.5, "digits": 20}, "only to rounding"),
        ("inv(A) @ A", {"A": [[1, 2], [2, 4]]}, "singular"),
        ("diff(tr(pinv(A)), A)", {"A": [[1, 2], [2, 4]]}, "full rank"),
        ("diff(tr(entrywise(relu, A)), A)", {"A": [[0, 2], [2, 4]]}, "no entry of A is 0"),
        ("tr(X.T @ X)", {"n": 3, "d": 2}, r"E\(\.\.\., X\).*\[sizes\]"),
        ("E(tr(inv(X.T @ X + t*I)), X)", {"n": 3, "d": 2, "t": 1, "digits": 9}, "--digits.*sampled"),
        ("A @ x", {"digits": 9}, "no value for"),
        ("A @ x", {"limit": {"t": "0"}}, "--limit"),
    ],
)
def test_refusals(formula, values, words):
    with pytest.raises(InputError, match=words):
        value(formula, check=False, **values)


@pytest.mark.slow
def test_a_mean_with_no_closed_form_is_sampled():
    source = problem("E(tr(inv(X.T @ X + t*I)), X)")
    found, other = (resolvent.evaluate(source, n=5, d=1, t=2, seed=seed) for seed in (0, 1))
    exact = integrate.quad(lambda s: stats.chi2.pdf(s, 5) / (s + 2), 0, np.inf)[0]
    error = found.standard_errors["value"]
    assert abs(found["value"] - exact) < 4 * error < 0.01 * exact and other["value"] != found["value"]
    assert "value_standard_error" in repr(found) and "standard_errors" in found.in_json()


@pytest.mark.slow
def test_the_gradient_of_a_sampled_mean():
    found = resolvent.evaluate(problem("diff(E(logdet(X.T @ X + P), X), P)"), n=5, P=[[2]])
    exact = integrate.quad(lambda s: stats.chi2.pdf(s, 5) / (s + 2), 0, np.inf)[0]
    assert abs(found["value"] - exact) < 4 * found.standard_errors["value"] < 0.01 * exact


@pytest.mark.parametrize(
    ("pair", "texts"),
    [((0.4178412, 1.53e-4), ("0.41784", "0.00015")), ((123456.7, 996), ("1.235e+05", "1.0e+03"))],
)
def test_a_sampled_value_has_no_more_digits_than_its_error(pair, texts):
    assert measured(*pair) == texts


@pytest.mark.slow
def test_a_limit_beside_an_exact_mean():
    source = {
        "parameters": {"n": "positive integer", "d": "positive integer"},
        "sizes": {"N": "1", "D": "phi"},
        "matrices": {"X": "gaussian(n, d)", "Z": "gaussian(N, D)"},
        "outputs": {"finite": WISHART, "large": "tr(inv(Z.T @ Z))", "gram": "E(X.T @ X, X)"},
    }
    source["parameters"]["phi"] = {"domain": "positive", "default": "d/n"}
    found = resolvent.evaluate(source, n=12, d=2)
    np.testing.assert_allclose(
        [found["finite"], found["large"], *found["gram"][0]], [2 / 9, 0.2, 12, 0], 1e-14
    )
    with pytest.raises(InputError, match="one module cannot hold gram"):
        resolvent.derivation(source)


@pytest.mark.parametrize("formula", ["diff(tr(A @ A @ S), A)", "E(tr(A @ X.T @ X)^2, X)"])
def test_a_planted_fault_is_withheld_and_fails_the_check(faulty, formula):
    with pytest.raises(PrecisionError, match="two routes disagree"):
        value(formula)
    assert value(formula, check=False)
    assert [check.verdict for check in resolvent.derivation(problem(formula)).checks] == ["FAIL"]


def test_a_fault_in_the_printer_fails_the_check(monkeypatch):
    monkeypatch.setattr("resolvent.derive.backends.matrices.expressions.transposed", lambda code, _: code)
    assert not resolvent.derivation(problem("diff(tr(A @ S @ A), A)")).passed


@pytest.mark.slow
def test_derive_writes_functions_of_the_matrices(cli):
    run = cli("derive", RIDGE, "--json", "--appendix", "a.tex")
    assert (
        run.status == 0 and len(run.json["checks"]) == 4 and "Every check passed" in Path("a.tex").read_text()
    )
    code, names = Path(run.json["file"]).read_text("utf-8"), {}
    assert "linalg.inv(_regular" not in code and "import resolvent" not in code
    exec(code, names)
    x, y, w = np.random.default_rng(0).standard_normal((5, 3)), np.arange(5), np.ones(3)
    best = w - names["evaluate"](X=x, y=y, w=w, lambda_=0.3).step
    np.testing.assert_allclose(names["gradient"](x, y, best, 0.3), 0, atol=1e-13)


@pytest.mark.slow
def test_a_module_refuses_sizes_at_which_the_mean_does_not_exist():
    for formula, good in (WISHART, {"d": 5}), ("E(tr(A @ inv(X.T @ X)), X)", {"A": np.eye(5)}):
        evaluate = resolvent.derivation(problem(formula), check=False).evaluator.evaluate
        assert evaluate(n=12, t=1, **good).value == pytest.approx(5 / 6, rel=1e-15)
        with pytest.raises(ValueError, match=r"n > d \+ 1"):
            evaluate(n=4, t=1, **good)


def test_derive_refuses_by_name():
    with pytest.raises(InputError, match="no module that samples"):
        resolvent.derivation(problem("E(inv(X.T @ X + t*I), X)"))
    pytest.importorskip("numba")
    with pytest.raises(InputError, match="--backend numba cannot take value"):
        resolvent.derivation(problem("A @ x"), backend="numba")


@pytest.mark.slow
def test_plot(cli):
    run = cli("plot", RISK, "n=7:9:3", "d=5", "sigma=1", "--out", "a.svg", "--json")
    assert run.json["outputs"]["risk"] == ["5.0", "2.5", "1.6666666666666667"]
    assert "Give values to d" in cli("plot", RISK, "n=7:9:3", "sigma=1", "--out", "b.svg").err
    assert "gradient is a matrix" in cli("plot", RIDGE, "lambda=1:2:3", "--out", "b.svg").err
    for option in ["--simulate"], ["--roots"], ["--spectrum", "X"]:
        run = cli("plot", RISK, "n=7:9:3", "d=5", "sigma=1", "--out", "b.svg", *option)
        assert run.status == 2 and option[0] in run.err
