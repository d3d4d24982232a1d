"""Masks, imaginary parts, labels and long integers in users' arrays are honoured or refused."""

import datetime
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from places import EXAMPLES

import resolvent
from resolvent import InputError, PythonClaim

RIDGE = EXAMPLES / "ridge.toml"
X = np.random.default_rng(0).normal(size=(3, 2))
MASKED = np.ma.masked_equal([1.0, 999, 2], 999)

BAD = {
    "masked": (MASKED, "masked"),
    "masked in a list": (list(MASKED), "masked"),
    "masked among objects": (pd.Series([1.0, np.ma.masked, 2], dtype=object), "masked"),
    "complex": (np.array([1, 2 + 1j, 3]), "complex|domain|real"),
    "complex in a list": ([1, np.complex64(2 + 1j), Fraction(3)], "complex|domain|real"),
    "NA": (pd.Series([1, pd.NA, 2], dtype="Int64"), "missing|nan"),
    "NA in a list": ([1, pd.NA, 2], "missing"),
    "None": ([1, None, 2], "missing"),
    "dates": (pd.date_range("2024-01-01", periods=3).to_series(), "date"),
    "days": ([datetime.date(2024, 1, k) for k in (1, 2, 3)], "date"),
    "durations": (np.array([1, 2, 3], "m8[ns]"), "duration"),
    "text": (np.array(["a", "b", "c"]), "'a'"),
}
TAKERS = {
    "evaluate": lambda v: resolvent.evaluate(RIDGE, {"lambda": v, "phi": 2}),
    "digits": lambda v: resolvent.evaluate(RIDGE, {"lambda": v, "phi": 2}, digits=20),
    "derivation": lambda v: resolvent.derivation(RIDGE, phi=v),
    "verify": lambda v: resolvent.verify("x > 0", x=v, assume={"x": "positive"}),
    "compare": lambda v: resolvent.compare(lambda x: x, "x", x=v, assume={"x": "positive"}),
    "simulate": lambda v: resolvent.simulate("linear-estimator", noise_var=v),
    "labels": lambda v: resolvent.linear_estimator(X, v, noise_var=1),
    "inputs": lambda v: resolvent.linear_estimator([v, v], [1, 2], noise_var=1),
    "data": lambda v: resolvent.data([v, v]),
    "target": lambda v: resolvent.data(X.T, target=v),
    "test": lambda v: resolvent.data(X.T, test=[v]),
}


@pytest.mark.parametrize("taker", TAKERS)
@pytest.mark.parametrize("kind", BAD)
def test_what_is_no_real_number_is_refused(kind, taker):
    value, cause = BAD[kind]
    with pytest.raises(InputError, match=cause):
        TAKERS[taker](value)


@pytest.mark.parametrize("value", [np.ma.masked, np.ma.array(2.0, mask=True)])
def test_a_masked_scalar_is_not_its_hidden_value(value):
    for call in (
        lambda: resolvent.evaluate("x + 1", x=value),
        lambda: resolvent.spectrum(RIDGE.with_name("marchenko_pastur.toml"), phi=value),
        lambda: resolvent.linear_estimator(X, [1, 2, 3], noise_var=value),
        lambda: resolvent.data(X, noise_var=value),
    ):
        with pytest.raises(InputError, match="masked"):
            call()


def test_a_masked_field_of_a_table():
    table = np.genfromtxt(["a,b", "1.5,2", "3,", "0.5,7"], delimiter=",", names=True, usemask=True)
    with pytest.raises(InputError, match=r"\(b\).*masked"):
        resolvent.data(table)
    assert resolvent.data(table, drop="b").facts["largest_eigenvalue"] == pytest.approx(11.5 / 3)


@pytest.mark.parametrize(
    "labels",
    [
        np.ma.masked_equal([1.0, 2, 3], -999),
        np.array([1, 2, 3], complex),
        pd.Series([1, 2, 3], [7, 5, 9], dtype="Int64"),
        [Fraction(1), Decimal(2), np.float32(3)],
    ],
)
def test_real_numbers_in_any_form_are_taken(labels):
    expected = np.linalg.solve(X.T @ X + 2 * np.eye(2), X.T @ [1, 2, 3])
    np.testing.assert_allclose(resolvent.linear_estimator(X, labels, noise_var=1), expected, rtol=1e-13)
    assert resolvent.evaluate("2*x", x=labels)["value"].tolist() == [2, 4, 6]
    assert resolvent.data(X.T, target=labels).rows == resolvent.data(X.T, target=[1, 2, 3]).rows


@pytest.mark.parametrize("row", [np.array([2**53 + 1, 1]), [2**53 + 1, 0.5], [10**400, 1], [2**64 + 1, 1]])
def test_an_integer_is_not_rounded(row):
    for call in (
        lambda: resolvent.linear_estimator(X[:2], row, noise_var=1),
        lambda: resolvent.data([row, [1, 2]]),
    ):
        with pytest.raises(InputError, match="cannot hold the integer"):
            call()


def test_an_integer_in_a_frame_is_not_rounded():
    frame = pd.DataFrame({"a": [0.5, 1.5], "b": [2**53 + 1, 7]})
    for call in (resolvent.data, lambda x: resolvent.linear_estimator(x, [1, 2], noise_var=1)):
        with pytest.raises(InputError, match="cannot hold the integer 9007199254740993"):
            call(frame)
    assert resolvent.data([[2**60]]).facts["largest_eigenvalue"] == 2.0**120


def test_indexes_that_differ_are_refused():
    inputs, labels = pd.DataFrame(X), pd.Series([1.0, 2, 3])
    np.testing.assert_allclose(
        resolvent.linear_estimator(inputs[::-1], labels[::-1], noise_var=1),
        resolvent.linear_estimator(X, [1, 2, 3], noise_var=1),
    )
    for call in (
        lambda: resolvent.linear_estimator(inputs, labels[::-1], noise_var=1),
        lambda: resolvent.evaluate("a - b", a=labels, b=labels[::-1]),
        lambda: resolvent.simulate("linear-estimator", samples=labels, noise_var=labels[::-1]),
    ):
        with pytest.raises(InputError, match="different pandas indexes"):
            call()


def test_what_a_compared_function_returns():
    def compared(function):
        return resolvent.compare(function, "x - 1", x=[1, 2])

    assert compared(lambda x: np.ma.array([x - 1])).passed
    assert compared(lambda x: pd.Series({"other": 0, "value": x - 1})).passed
    failures = compared(lambda x: np.ma.masked if x == 1 else x - 1).failures
    assert failures == (({"x": 1.0}, "gave a masked value"),)
    assert not compared(lambda x: 10**400).passed and not compared(lambda x: x - 1 + 1e-3j).passed
    for function in (lambda x: str(x - 1), lambda x: np.timedelta64(int(x - 1)), lambda x: pd.NA):
        with pytest.raises(InputError, match="must return one number"):
            compared(function)


def decided(left, right, **options):
    claim = PythonClaim("c", "c", sides=lambda: (left, right), sample=lambda rng: {}, **options)
    return resolvent.verify(claim).verdicts[0]


@pytest.mark.parametrize(
    ("left", "right", "options", "cause"),
    [
        (MASKED, [1, 5, 2], {}, "masked"),
        (np.ma.masked, 0.0, {}, "masked"),
        (pd.Series([1, 2], [0, 1]), pd.Series([1, 2], [1, 0]), {}, "indexes"),
        (pd.DataFrame({"a": [1], "b": [2]}), pd.DataFrame({"b": [2], "a": [1]}), {}, "columns"),
        (np.complex128(1 + 1j), 1, {"mean": True}, "complex"),
        ("1", 1, {"mean": True}, "text"),
    ],
)
def test_sides_that_would_be_misread_decide_nothing(left, right, options, cause):
    verdict = decided(left, right, **options)
    assert verdict.verdict == "undecided" and cause in verdict.evidence


def test_long_integers_in_a_claim_stay_exact():
    assert decided([2**63 + 1, -1], [2**63, -1]).verdict == "refuted"
    assert decided(np.ma.array([1.0, 2]), pd.Series([1, 2])).verdict == "confirmed"


@pytest.mark.slow
def test_the_points_of_a_density():
    density = resolvent.spectrum(RIDGE.with_name("marchenko_pastur.toml"), phi=0.5).density
    for value, cause in (BAD[kind] for kind in BAD if kind != "NA"):
        with pytest.raises(InputError, match=cause):
            density(value)


def test_a_row_of_a_frame_pins_the_parameters():
    row = pd.Series({"a": 1.0, "b": 2.0})
    assert resolvent.verify("a < b", row).passed
    assert resolvent.compare(lambda a, b: a + b, "a + b", None, row).worst == {"a": 1, "b": 2}
