"""Each kind of module, used from pandas and plain Python."""

import json
from decimal import Decimal
from fractions import Fraction
from functools import cache

import numpy as np
import pandas as pd
import pytest

import resolvent

PARAMETERS = {"lambda": "positive", "phi": "real"}
# One formula, several, and one that keeps its guard. In each, `value` is phi/lambda.
KINDS = {
    "formula": {"value": "phi/lambda"},
    "formulas": {"value": "phi/lambda", "in": "phi + 1"},
    "guarded": {"value": "phi/lambda", "in": "phi*erf(phi)"},
}


@cache
def module(kind):
    return resolvent.derivation({"parameters": PARAMETERS, "outputs": KINDS[kind]}, check=False).evaluator


@pytest.fixture(params=KINDS)
def evaluate(request):
    return module(request.param).evaluate


@pytest.mark.parametrize("phi", [1, 1.0, np.float32(1), np.array(1.0), Fraction(1), Decimal(1), True])
def test_scalars_give_scalars(evaluate, phi):
    result = evaluate(lambda_=8, phi=phi)
    assert round(result.value, 2) == 0.12 and result.value.item() == 0.125
    assert json.loads(json.dumps(result.as_dict())).items() >= {"value": 0.125, "status": "ok"}.items()
    failed = evaluate(lambda_=-8, phi=phi, on_error="nan")
    assert isinstance(failed.value, float) and np.isnan(failed.value)
    assert json.dumps(failed.status) == '"outside_domain"'


def test_a_frame_goes_in_and_comes_out(evaluate):
    frame = pd.DataFrame({"lambda": [1.0, 4.0, 0.0], "phi": [2, 1, 3]})
    table = pd.DataFrame(evaluate(**frame, on_error="nan").as_dict())
    assert {*table.columns} - {"in"} == {"value", "status"}
    assert table.value[:2].tolist() == [2, 0.25] and table.status.tolist() == ["ok", "ok", "outside_domain"]
    with pytest.raises(
        ValueError, match=r"At lambda_=0\.0, phi=3\.0: outside the domain; lambda_ must be pos"
    ):
        evaluate(**frame)
    table = pd.DataFrame(evaluate(**frame[:2]).as_dict())
    table.loc[0, ["status", "value"]] = "checked", 3
    assert table.status.tolist() == ["checked", "ok"]
    with pytest.raises(TypeError, match="lambda_"):
        evaluate(**frame, lambda_=1)


def test_shapes(evaluate):
    grid = evaluate(lambda_=np.arange(1, 301)[:, None], phi=np.arange(400.0))
    np.testing.assert_allclose(grid.value, np.arange(400) / np.arange(1, 301)[:, None], rtol=1e-15)
    assert grid.status.shape == (300, 400) and (grid.status == "ok").all()
    assert evaluate(lambda_=[], phi=1).value.shape == (0,)
    assert evaluate(lambda_=[2], phi=1, outputs=["value"]).value.tolist() == [0.5]


def test_the_ends_of_float64(evaluate):
    result = evaluate(lambda_=[1e-300, 1e300, 1, 1], phi=[1e300, 1e-300, np.inf, np.nan], on_error="nan")
    assert result.value[:2].tolist() == [np.inf, 0]
    assert result.status.tolist() == ["ok", "ok", "outside_domain", "outside_domain"]


@pytest.mark.parametrize(
    ("given", "error", "message"),
    [
        ({"phi": 2**53 + 1}, ValueError, "float64"),
        ({"phi": [0.5, 2**53 + 1]}, ValueError, "float64"),
        ({"phi": np.array([2**53 + 1])}, ValueError, "float64"),
        ({"phi": 10**400}, ValueError, "float64"),
        ({"phi": 1 + Fraction(1, 10**30)}, ValueError, "float64"),
        ({"phi": np.ma.masked_equal([1.0, 2.0], 2)}, ValueError, "phi has masked entries"),
        ({"phi": "1"}, TypeError, "phi must hold real numbers"),
        ({"phi": None}, TypeError, "phi must hold real numbers"),
        ({"phi": [1j]}, TypeError, "phi must hold real numbers"),
        ({"phi": np.timedelta64(1, "s")}, TypeError, "phi must hold real numbers"),
        ({"phi": 1, "on_error": "skip"}, ValueError, "on_error must be"),
        ({"phi": 1, "outputs": ["other"]}, ValueError, "outputs must be some of value"),
        ({"phi": 1, "outputs": []}, ValueError, "outputs must be some of value"),
    ],
)
def test_what_would_be_misread(evaluate, given, error, message):
    with pytest.raises(error, match=message):
        evaluate(lambda_=1, **given)


@pytest.mark.parametrize(
    ("domain", "inside", "outside"),
    [
        ("[0, pi)", [0, 3.14], [-1e-300, 3.15, np.nan]),
        ("integer [1, 5]", [1, 5], [0, 2.5, 6]),
        ("(a, 2*a]", [2, 1.5], [1, 2.5, np.inf]),
    ],
)
def test_the_domain_of_one_formula(domain, inside, outside):
    model = {"parameters": {"a": "positive", "x": domain}, "outputs": {"value": "x*a"}}
    result = resolvent.derivation(model, check=False)
    assert len(result.code.splitlines()) <= 80
    assert result.evaluator.evaluate(a=1, x=inside).value.tolist() == inside
    for x in outside:
        status = result.evaluator.evaluate(a=1, x=[*inside, x], on_error="nan").status
        assert status.tolist() == ["ok", "ok", "outside_domain"]
