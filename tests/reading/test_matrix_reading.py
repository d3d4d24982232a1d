"""Matrices in derivation files: what they mean, and how wrong ones are refused."""

import pytest
import sympy as sp

from resolvent.derive.language import matrices as m
from resolvent.derive.language.errors import InputError
from resolvent.reading.files import read_model


@pytest.fixture
def load(toml):
    def load(definition, sizes=""):
        return read_model(
            toml(f"""[parameters]
phi = "positive"
[sizes]
d = "1"
n = "1/phi"
{sizes}
[matrices]
X = "gaussian(n, d, variance=1/n)"
W = "wigner(d)"
M = "{definition}"
[outputs]
value = "phi"
""")
        )

    return load


@pytest.mark.parametrize(
    ("text", "shape"),
    [
        ("X.T @ X + phi*I", "d d"),
        ("X @ W^-2 @ X.T", "n n"),
        ("I @ X @ I", "n d"),
        ("stack([[1, X], [X.T, 0]])", "d+n d+n"),
        ("stack([[X], [W]])", "d+n d"),
        ("entrywise(x^2 - 1, X).T", "d n"),
        ("diff(inv(W + phi*I), phi)", "d d"),
        ("gaussian(n + d, 2*d)", "d+n 2*d"),
        ("matrix(k, 1)", "k 1"),
    ],
)
def test_shapes(load, text, shape):
    assert [str(side).replace(" ", "") for side in load(text).matrices["M"].shape] == shape.split()


def test_defaults_and_powers(load):
    assert load("diagonal(d, [1, 2, phi])").matrices["M"].weights == (sp.Rational(1, 3),) * 3
    found = load("W^-2").matrices
    assert found["W"].variance == 1
    assert found["M"] == m.inv(found["W"]) @ m.inv(found["W"])


def test_sizes_of_equal_proportion_are_one_size(load):
    rows, columns = load("inv(X.T @ X) @ I(p)", sizes='p = "1"').matrices["M"].shape
    assert rows == columns


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("W @ X", "cannot multiply W (d × d) by X (n × d)"),
        ("inv(X.T @ X) @ X", "cannot multiply inv(X.T @ X) (d × d) by X (n × d)"),
        ("X + W", "cannot add X (n × d) and W (d × d)"),
        ("X + I", "cannot add X (n × d) and I"),
        ("stack([[X, W]])", "cannot stack X (n × d) with W (d × d)"),
        ("stack([[W, W], [W]])", "same number of blocks"),
        ("stack([[W, 0], [0, I]])", "write I(n)"),
        ("inv(X)", "inv needs a square matrix, not X (n × d)"),
        ("tr(X)*W", "tr needs a square matrix"),
        ("X^2", "a power needs a square matrix"),
        ("W^phi", "whole or half number"),
        ("W*W", "Write @"),
        ("W + 1", "multiply it by I"),
        ("W/W", "expected a scalar"),
        ("exp(W)", "expected a scalar"),
        ("tr(phi)*W", "expected a matrix"),
        ("tr(I)*W", "Write I(n)"),
        ("W + wigner(d)", "has no name"),
        ("gaussian(d)", "Write gaussian(rows, columns, variance=)"),
        ("gaussian(d, phi)", "expected a size"),
        ("wigner(d, variance=-1)", "cannot be negative"),
        ("diagonal(d, [1, 2], [1])", "2 values and 1 weights"),
        ("diagonal(d, [1, 2], [1/2, 1/3])", "sum to 1"),
        ("diagonal(d, 1)", "expected a list"),
        ("blocks(d, [[1, 2]])", "must form a square"),
    ],
)
def test_a_wrong_matrix_is_refused_with_its_place_and_cause(load, text, words):
    with pytest.raises(InputError) as caught:
        load(text)
    assert str(caught.value).startswith("model.toml")
    assert "[matrices] M" in str(caught.value)
    assert words in str(caught.value)


def test_a_size_must_be_positive(load):
    with pytest.raises(InputError, match=r"\[sizes\] p.*positive proportion"):
        load("W", sizes='p = "-phi"')


@pytest.mark.parametrize(
    ("text", "cause"),
    [("inv(2)^(10^7)", "exponent beyond"), ("inv(0)", "division by zero"), ("(inv(1) - 1)^-1", "by zero")],
)
def test_scalars_that_pass_through_inv_keep_the_limits_of_arithmetic(load, text, cause):
    with pytest.raises(InputError, match=cause):
        load(text)
