"""Rows of points, from Python and from files, are taken as they stand."""

import csv
import io

import numpy as np
import pandas as pd
import pytest

import resolvent
from resolvent import InputError

COLUMNS = {"a": [3, 0.5, 3, 2], "b": [1, 10, 1, -4]}
PRODUCTS = [3, 5, 3, -8]
FRAME = pd.DataFrame(COLUMNS)
MODEL = {
    "parameters": {
        "lambda": "[0, 1]",
        "n": {"domain": "positive integer", "default": 1},
        "top": {"domain": "(lambda, inf)", "default": "lambda + n"},
    },
    "outputs": {"v": "n*lambda + top"},
}


@pytest.fixture
def saved(tmp_path):
    def save(content):
        path = tmp_path / "points.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.mark.parametrize(
    "points",
    [
        COLUMNS,
        FRAME,
        FRAME.to_dict("records"),
        FRAME.to_dict("series"),
        FRAME.set_index("b"),
        FRAME.set_index("b", drop=False),
        FRAME.rename_axis("run"),
        FRAME.astype(str),
        FRAME.convert_dtypes(),
        pd.read_csv(io.StringIO(FRAME.to_csv())),
        {"a": np.float32(COLUMNS["a"]), "b": ("1", 10, "2/2", -4.0)},
    ],
)
def test_rows_keep_their_order_and_their_duplicates(points):
    values = resolvent.evaluate("a*b", points=points)
    assert values["value"].tolist() == PRODUCTS and values.parameters["b"].tolist() == COLUMNS["b"]


@pytest.mark.parametrize(
    "content",
    [
        FRAME.to_csv(index=False),
        FRAME.to_csv(),
        FRAME.to_csv(quoting=csv.QUOTE_ALL, lineterminator="\r\n").encode("utf-8-sig") + b"\r\n",
        FRAME.to_csv(sep=";", decimal=","),
        FRAME.to_csv(sep="\t").encode("utf-16"),
        ' a , "b"\n 3, 1 \n\n1/2, "1e1"\n# again\n+3.,1\n2,-4',
        "a,b,,\n3,1,,\n.5,10\n3,1,\n2,-4,,\n,,,\n",
        "# a b\n3.000000000000000000e+00 1\n5.0e-01   10\n3 1\n2 -4\n",
    ],
)
def test_a_file_as_people_save_it(saved, content):
    assert resolvent.evaluate("a*b", points=str(saved(content)))["value"].tolist() == PRODUCTS


def test_other_values_apply_to_each_row_and_a_list_crosses_with_them():
    values = resolvent.evaluate("a*b + c + d", c=[0, 100], d=1000, points=COLUMNS)
    assert values["value"].tolist() == [x + c + 1000 for x in PRODUCTS for c in (0, 100)]
    assert values.swept == ("a", "b", "c")


@pytest.mark.parametrize("count", [1, 3, 300])
def test_a_default_follows_its_row(count):
    x, n = np.linspace(0, 1, count), np.arange(count, 0, -1)
    found = resolvent.evaluate(MODEL, points={"lambda_": x, "n": n})["v"]
    np.testing.assert_allclose(found, n * x + x + n, rtol=1e-15)
    assert found.shape == (count,)


@pytest.mark.parametrize("digits", [None, 25])
def test_a_cell_is_as_exact_as_on_the_command_line(saved, digits):
    cells = ["0.3000000000000000000001", "0.1", "1/3", "(0.5-2e-3j)", "-0.0", "1e-250"]
    options = {"assume": {"x": "complex"}, "digits": digits}
    found = resolvent.evaluate("1/(x - 0.3)", points=saved("\n".join(["x", *cells])), **options)
    assert found.text("value") == resolvent.evaluate("1/(x - 0.3)", x=",".join(cells), **options).text(
        "value"
    )
    assert complex(found["value"][0]) == pytest.approx(1e22, rel=1e-15)


def test_a_limit_is_taken_in_each_row():
    found = resolvent.evaluate("a*sin(b*h)/h", points=COLUMNS, limit={"h": 0})
    assert found["value"].tolist() == PRODUCTS


def test_a_parameter_may_be_named_points():
    assert resolvent.evaluate("2*points", points=[1, 2])["value"].tolist() == [2, 4]
    assert resolvent.evaluate("2*points", points="1/4")["value"] == 0.5
    assert resolvent.evaluate("2*points", points={"points": [3]})["value"].tolist() == [6]


@pytest.mark.parametrize(
    ("points", "message"),
    [
        ({"a": [1, 2], "b": [1]}, "row 2, column b: there is no value"),
        ({"a": [1, np.nan], "b": [1, 2]}, "row 2, column a: the value is missing"),
        ({"a": [1, 2], "b": [None, 2]}, "row 1, column b: it has a missing value"),
        ({"a": np.ma.array([1, 2], mask=[0, 1]), "b": [1, 2]}, "row 2, column a: the value is missing"),
        (FRAME.convert_dtypes().shift(), "row 1, column a: "),
        ({"a": [1, "two"], "b": [1, 2]}, "row 2, column a: cannot read 'two'"),
        ({"a": [1, [2, 3]], "b": [1, 2]}, "row 2, column a: "),
        ({"a": [1], "b": 2}, "column b must be a list"),
        ({"a": FRAME.a, "b": FRAME.b[::-1]}, "different pandas indexes"),
        ([{"a": 1, "b": 2}, {"a": 1}], "row 2 has no column b"),
        ([{"a": 1, "b": 2}, (1, 2)], "row 2 is no dictionary"),
        (FRAME.assign(label="x"), "column label is not a parameter"),
        (FRAME[["a", "b", "a"]], "two columns are named a"),
        (FRAME[:0], "no rows"),
        (FRAME[["a"]], "no value for b"),
        ([], "no rows"),
        ({}, "no named columns"),
        (np.ones((3, 2)), "this is no table"),
        ("nowhere.csv", "nowhere.csv: cannot read it"),
        ("nowhere", "there is no file 'nowhere'"),
    ],
)
def test_a_bad_table_is_refused_by_row_and_column(points, message):
    with pytest.raises(InputError, match=message):
        resolvent.evaluate("a*b", points=points)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("lambda,n\n0.5,1\n\n,2\n", "row 4, column lambda: the cell is empty"),
        ("lambda,n\n0.5,1\n,\n1,2\n", "row 3, column lambda: the cell is empty"),
        ("lambda\n0.5\n\n1\n", "row 3, column lambda: the cell is empty"),
        ("lambda,n\n0.5,1\n0.5\n", "row 3, column n: the cell is empty"),
        ("lambda,n\n0,5,1\n", "row 2, column 3: the header has no name"),
        ('lambda,n\n"0,5",1\n', "row 2, column lambda: cannot read '0,5'"),
        ("lambda;n\n1;1,000\n", "row 2, column n: cannot read '1,000'"),
        ("lambda,n\n0:1:3,1\n", "row 2, column lambda: cannot read"),
        ("lambda,n\n1,2024-01-02\n", "row 2, column n: .* looks like a date"),
        ("lambda,n\nNA,1\n", "row 2, column lambda: the value is missing"),
        ("lambda\n1\n1.00000000000000000001\n1.0\n", "row 3: lambda = .* is outside its domain"),
        ("lambda,n\n1,1\n1,2.00000000000000000001\n1,3\n", "row 3: n = .* is outside its domain"),
        ("lambda,top\n0.1,0.2\n0.9,1\n0.5,0.4\n", "row 4: top is outside its domain"),
        ("lambda,n\n1,1\n#DIV/0!,1\n", "row 3, column lambda: cannot read"),
        ("My runs\nlambda,n\n1,1\n", "it starts with 'My runs'. The row of parameter names must come first"),
        ("My runs,\nlambda,n\n1,1\n", "column My runs is not a parameter.* must come first"),
        ("lamda\n1\n", "column lamda is not a parameter. Did you mean 'lambda'"),
        ("lambda,lambda_\n1,1\n", "two columns are named lambda"),
        ("0.5,1\n0.5,2\n", "row 1 holds numbers"),
        ("lambda,n\n", "no rows"),
        ("\n", "it is empty"),
        (b"PK\3\4\24\0\0\0", "it is not text"),
    ],
)
def test_a_bad_file_is_refused_by_row_and_column(saved, content, message):
    with pytest.raises(InputError, match=message):
        resolvent.evaluate(MODEL, points=saved(content))


def test_the_command_writes_a_table_that_it_may_replace(cli, saved, tmp_path):
    path = saved("a,b\n0.1,3\n1/3,3\n")
    for _ in range(2):
        run = cli("eval", "a*b + c", "c=1", "--points", path, "--digits", 20, "--table", "out.csv", "--json")
        assert run.status == 0
    assert run.json["outputs"]["value"] == ["1.3" + "0" * 18, "2." + "0" * 19]
    assert pd.read_csv(tmp_path / "out.csv").to_dict("list") == {
        "a": [0.1, 1 / 3],
        "b": [3, 3],
        "value": [1.3, 2],
    }


def test_the_command_refuses_with_status_2(cli, saved):
    path = saved("a,b\n0.1,3\n")
    for words, message in ((["a=1"], "a is given twice"), (["--table", path, "--force"], "is an input")):
        run = cli("eval", "a*b", "--points", path, *words)
        assert run.status == 2 and message in run.err
    assert path.read_text() == "a,b\n0.1,3\n"


def test_a_built_in_model_does_not_pass_over_the_file(cli, saved):
    words = "eval", "two-layer", "beta1=1", "gamma0=2", "--json"
    rows = cli(*words, "--points", saved("noise_var\n0.1\n0.2\n")).json
    assert rows["outputs"] == cli(*words, "noise_var=0.1,0.2").json["outputs"]
