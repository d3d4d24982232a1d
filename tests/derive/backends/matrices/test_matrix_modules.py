"""The NumPy functions of exact matrix expressions."""

import ast
import random
import subprocess
import sys

import numpy as np
import pytest
import sympy as sp
from flint import acb

from resolvent.derive.backends.matrices.module import function_of, module_text
from resolvent.derive.backends.numpy.loading import load_module
from resolvent.derive.language.errors import NoRuleError, UndefinedError
from resolvent.derive.proofs.matrix_values import Instance, entries_of, evaluate_exactly
from resolvent.reading.files import build_model

SIZES = {"n": 3, "d": 2, "1": 1}
LETTERS = {"A": "nn", "B": "dd", "C": "nd", "x": "n1", "w": "d1", "r": "1n"}
MATRICES = {name: f"matrix({a}, {b})" for name, (a, b) in LETTERS.items()} | {"P": "positive_definite(n)"}


def printed(outputs, matrices=MATRICES, **more):
    document = {"parameters": {"t": "positive", "k": "positive integer"}, "matrices": matrices} | more
    model = build_model(document | {"outputs": outputs}, "exact", "exact.toml").with_sizes()
    return model, module_text(model, model.outputs, dict.fromkeys(model.outputs, ()))


def body(formula, **more):
    text = printed({"value": formula}, **more)[1]
    (function,) = (x for x in ast.parse(text).body if getattr(x, "name", "") == "value")
    return "\n".join(map(ast.unparse, function.body[2:]))


def scalar(rng, depth):
    if depth <= 0:
        return rng.choice(["t", "2", "(1 - t)", "n", "(-1/3)"])
    side = rng.choice("nd1")
    square = matrix(rng, side, side, depth - 1)
    forms = [
        f"tr({square})",
        f"det({square})",
        f"tanh(tr({square}))",
        f"norm({matrix(rng, side, 'n', depth - 1)})",
    ]
    return rng.choice(
        [*forms, "logdet(P)", f"log(abs(det({square})))", f"1/(1 + {scalar(rng, depth - 1)}^2)"]
    )


def matrix(rng, a, b, depth):
    def part(rows=a, columns=b):
        return matrix(rng, rows, columns, depth - 1)

    if depth <= 0:
        names = [x for x, s in LETTERS.items() if s == a + b] + [
            f"{x}.T" for x, s in LETTERS.items() if s == b + a
        ]
        return rng.choice(names or ["(w.T @ w)"])
    c, e = rng.choice("nd1"), rng.choice("nd")
    forms = [
        lambda: f"({part(a, c)} @ {part(c, b)})",
        lambda: f"({part(a, e)} @ inv({part(e, e)} + 7*I) @ {part(e, c)} @ {part(c, b)})",
        lambda: f"({part(a, e)} @ diag({part(e, '1')}) @ {part(e, b)})",
        lambda: f"({part()} {rng.choice('+-')} {scalar(rng, depth - 1)}*{part()})",
        lambda: f"{part(b, a)}.T",
        lambda: f"hadamard({part()}, {part()})",
        lambda: f"entrywise(sin, {part()})",
        lambda: f"pinv({matrix(rng, b, a, 0)})",
    ]
    if a == b != "1":
        forms += [
            lambda: f"inv({part()} + 7*I).T",
            lambda: f"({part()}^k)",
            lambda: f"sum({part()}^j/j, j, 1, k)",
        ]
    if a != "1" == b:
        forms += [lambda: f"diag({part(a, a)})"] * 2
    return rng.choice(forms)()


FIXED = [
    "kron(A, C) @ vec(C.T @ A)",
    "vec(C.T @ A).T @ kron(A, C.T)",
    "kron(x, r) + A",
    "kron(w, x)",
    "kron(A, C) @ kron(C, w.T @ B @ B.T @ B @ w*B)",
    "kron(x, B).T @ kron(A, C.T) @ kron(C, A)",
    "kron(vec(I(d)).T, I(n)) @ kron(I(d), vec(C))",
    "kron(I(n), vec(I(d)).T) @ (kron(kron(C, B), I(d)) - t*kron(kron(C, B.T), I(d))) @ kron(I(d), vec(I(d)))",
    "kron(vec(I(d)).T, I(n)) @ kron(I(d), kron(B, C)) @ kron(vec(I(d)), I(d))",
    "A^(-k)/det(A)^2 + entrywise(abs(x)^t + sqrt(1 + x^2) + min(x, 0) + sign(x) + erf(x) + sinh(x), A)",
    "kron(C, w.T)",
    "sqrt(P) @ x + expm(t*P) @ x",
    "stack([[A, x], [r, t*w.T @ w]])",
    "logdet(A) + log(det(P))",
    "diag(I(n)).T @ x",
    "tr(diag(x) @ A) + tr(inv(A) @ P) + tr(C.T @ C) + tr(A + I)",
]


@pytest.mark.slow
@pytest.mark.parametrize("is_redone", [False, True])
def test_random_expressions_agree_with_exact_arithmetic(is_redone):
    rng, compared = random.Random(17), 0
    formulas = [matrix(rng, rng.choice("nd1"), rng.choice("nd1"), 3) for _ in range(70)]
    formulas += [scalar(rng, 3) + "*tr(A)" for _ in range(30)] + FIXED
    model, text = printed({f"f{k}": formula for k, formula in enumerate(formulas)})
    # As if every call had overflowed.
    module = load_module(text.replace("if not flags and", "if flags and") if is_redone else text, "exact")
    assert "if not flags and" in text
    exact = {
        name: sp.ImmutableMatrix(SIZES[a], SIZES[b], lambda *_: sp.Rational(rng.randint(1, 19) - 9, 8) or 1)
        for name, (a, b) in LETTERS.items()
    }
    exact["P"] = exact["A"] * exact["A"].T + sp.eye(3)
    point = {"t": sp.Rational(3, 4), "k": sp.S(3), "n": sp.S(3), "d": sp.S(2)}
    given = {name: np.array(x.tolist(), float) for name, x in exact.items()}
    for formula, (name, value) in zip(formulas, model.outputs.items(), strict=True):
        try:
            entries = entries_of(evaluate_exactly(value, Instance(SIZES, point, exact)))
        except UndefinedError:
            continue
        expected, found = (
            np.array([complex(acb(x)) for x in entries]),
            function_of(module, model, name)(point, given),
        )
        sides = [
            int(side.subs({x: point[x.name] for x in side.free_symbols}))
            for side in getattr(value, "shape", ())
        ]
        assert np.shape(found) == tuple(side for side in sides if side != 1), formula
        np.testing.assert_allclose(
            np.ravel(found), expected, 1e-8, 1e-10 * abs(expected).max(), err_msg=formula
        )
        compared += 1
    assert compared > 90


@pytest.mark.parametrize(
    ("formula", "code"),
    [
        ("A @ P @ x", "return A @ (P @ x)"),
        ("inv(A) @ C @ w", "return np.linalg.solve(_regular(A), C @ w)"),
        ("C.T @ inv(P)", "return np.linalg.solve(_regular(P), C).T"),
        ("diag(x) @ C", "return x[:, None] * C"),
        ("A @ x @ w.T", "return np.outer(A @ x, w)"),
        ("tr(C.T @ C)", "return np.sum(C * C)"),
        ("tr(A @ x @ r)", "return r @ A @ x"),
        ("logdet(P)", "return np.linalg.slogdet(_regular(P))[1]"),
        ("norm(C @ w - x)^2*(C @ w - x)", "t1 = C @ w - x\nreturn t1 @ t1 * t1"),
    ],
)
def test_the_code_takes_the_cheap_way(formula, code):
    assert body(formula) == code


def test_a_kronecker_product_acts_on_a_vector_unformed():
    assert "kron" not in body("kron(A, C) @ vec(C.T @ A)")


def test_definitions_keep_their_names():
    assert body("C.T @ residual", definitions={"residual": "C @ w - x"}).startswith("residual = C @ w - x")


def test_names_that_clash_and_titles_stay_safe():
    matrices = {"np": "matrix(len, len)", "class": "matrix(len, 1)"}
    outputs = {"evaluate": "lambda*np @ class", "Result": "tr(np)*len", "status": "inv(np)"}
    _, text = printed(outputs, matrices, parameters={"lambda": "positive"}, title='""" \\ \nimport os')
    found = (
        load_module(text, "exact").evaluate(**{"np": 2 * np.eye(2), "class": [1, 3], "lambda": 0.5}).as_dict()
    )
    assert found["evaluate"].tolist() == [1, 3] and found["Result"] == 8 and found["status"][0, 0] == 0.5
    command = [sys.executable, "-m", "ruff", "check", "--isolated", "--stdin-filename", "exact.py"]
    lint = subprocess.run(command, input=text, capture_output=True, encoding="utf-8", check=False)
    assert not lint.returncode, lint.stdout


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"x": [1, 2, 3]}, "so n = 2"),
        ({"x": np.eye(2)}, "x must be n by 1"),
        ({"P": [[1, 2], [0, 1]]}, "not symmetric"),
        ({"P": [[1, 2], [2, 1]]}, "not positive definite"),
        ({"t": [1, 2]}, "one number"),
        ({"t": -1}, "positive"),
        ({"n": 3}, "n is given as 3"),
        ({"x": [1, np.nan]}, "finite"),
    ],
)
def test_arguments_are_checked(change, words):
    evaluate = load_module(printed({"value": "t*P @ x"})[1], "exact").evaluate
    good = {"P": np.eye(2), "x": [[1], [2]], "t": 2}
    assert evaluate(**good).value.tolist() == [2, 4]
    with pytest.raises(ValueError, match=words):
        evaluate(**good | change)


def test_a_root_of_a_matrix_that_is_not_symmetric_is_refused_by_name():
    with pytest.raises(NoRuleError, match=r"value.*sqrt"):
        printed({"value": "sqrt(A)"})
