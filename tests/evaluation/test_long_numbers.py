"""Results and inputs beyond the 4,300 digits at which Python stops converting integers to text."""

import pickle
import sys
from decimal import Decimal

import pytest
from mpmath import mp

from resolvent import InputError, evaluate


@pytest.mark.parametrize("digits", [4301, 10_000])
@pytest.mark.parametrize(
    ("source", "reference"),
    [
        ("sqrt(2)", lambda: mp.sqrt(2)),
        ("-sqrt(2)/1000", lambda: -mp.sqrt(2) / 1000),
        ("sqrt(2)/10^3000", lambda: mp.sqrt(2) / 10**3000),
        ("(sqrt(-2) - 1/3)*10^3000", lambda: mp.mpc(-mp.one / 3, mp.sqrt(2)) * 10**3000),
        ("1/3 - sqrt(-2)", lambda: mp.mpc(mp.one / 3, -mp.sqrt(2))),
    ],
)
def test_every_digit_arrives(source, reference, digits):
    limit = sys.get_int_max_str_digits()
    values = evaluate(source, digits=digits)
    value = pickle.loads(pickle.dumps(values["value"]))
    with mp.workdps(digits + 10):
        assert abs(value / reference() - 1) < mp.mpf(10) ** (1 - digits)
    shown = values["value"]
    assert (str(shown), repr(shown)) == (str(+value), repr(+value))
    assert values.text("value")[0] in repr(values)
    assert sys.get_int_max_str_digits() == limit


def test_a_sweep_and_its_table(cli, tmp_path):
    column = evaluate("sqrt(x)", x=[2, 3], digits=5000)["value"]
    with mp.workdps(5010):
        assert max(abs(column**2 - [2, 3])) < mp.mpf(10) ** -4998
    assert cli("eval", "sqrt(x)", "x=2,3", "--digits", 5000, "--table", "roots.csv").status == 0
    assert len((tmp_path / "roots.csv").read_text().splitlines()[1].split(",")[1]) == 5001


def test_a_result_is_an_input_with_all_its_digits():
    root = evaluate("sqrt(2)", digits=60)["value"]
    assert evaluate("x^2", x=root, digits=50).text("value") == ["2." + "0" * 49]


def test_a_decimal_of_mpmath_stays_that_decimal():
    with mp.workdps(30):
        tenth = mp.mpf("0.1")
    assert evaluate("x", x=[tenth, mp.mpf(0.1)], digits=40).text("value") == ["0.1" + "0" * 39] * 2


@pytest.mark.parametrize(
    "make",
    [
        lambda: "1" * 5000,
        lambda: 10**5000,
        lambda: Decimal("0." + "3" * 5000),
        lambda: evaluate("sqrt(2)", digits=5000)["value"],
    ],
)
def test_too_long_an_input_is_refused(make):
    with pytest.raises(InputError, match=r"more than [14],000 digits"):
        evaluate("x", x=make(), digits=20)


def test_digits_are_a_whole_number():
    with pytest.raises(InputError, match="number of digits"):
        evaluate("1/3", digits=2.5)


def test_digits_take_a_parameter_beyond_the_range_of_float64(cli):
    found = cli("eval", "log(x)/log(10) + y", "x=1e400,1e-400", "y=1/2", "--digits", 5, "--json").json
    assert found["parameters"] == {"x": ["1.0e+400", "1.0e-400"], "y": ["0.5", "0.5"]}
    assert list(map(float, found["outputs"]["value"])) == [400.5, -399.5]


def test_a_limit_refuses_zero_digits():
    with pytest.raises(InputError, match="number of digits"):
        evaluate("limit(sin(x)/x, x, 0)", digits=0)
