"""Values, lists and ranges, against fractions and mpmath."""

from dataclasses import replace
from fractions import Fraction

import mpmath
import numpy as np
import pytest
import sympy as sp

from resolvent.derive.language.errors import InputError
from resolvent.reading.files import build_model
from resolvent.reading.values import read_values

R = sp.Rational


def model_of(**parameters):
    return build_model({"parameters": parameters, "outputs": {"y": "1"}}, "a")


def sweep_of(value, domain="real"):
    return read_values(model_of(a=domain), {"a": value})


@pytest.mark.parametrize(
    ("value", "exact"),
    [
        ("0.1", R(1, 10)),
        (0.1, R(1, 10)),
        (np.float32(0.1), R(1, 10)),
        (Fraction(1, 3), R(1, 3)),
        (np.array(3), 3),
        ("−pi/4", -sp.pi / 4),
        ("max(1, 2)", 2),
        (sp.sqrt(2), sp.sqrt(2)),
        ("0.3+0.5j", R(3, 10) + sp.I / 2),
        (0.3 - 0.5j, R(3, 10) - sp.I / 2),
    ],
)
def test_one_value_is_exact(value, exact):
    sweep = sweep_of(value, "complex")
    assert (sweep.swept, len(sweep), sweep.point(0)) == ((), 1, {"a": exact})
    assert sweep.arrays()["a"].dtype == np.complex128
    assert sweep.arrays()["a"].tolist() == [complex(sp.N(exact, 40))]


def test_a_grid_varies_its_first_name_slowest():
    model = model_of(
        **{"a": "real", "lambda": "positive", "c": {"default": "a + lambda"}, "d": {"default": 7}}
    )
    sweep = read_values(model, {"lambda_": "1,2", "a": np.array([0.1, 0.2, 0.3])})
    arrays = sweep.arrays()
    assert sweep.swept == ("lambda", "a")
    assert sweep.point(4) == {"a": R(1, 5), "lambda": 2, "c": R(11, 5), "d": 7}
    assert arrays["c"].tolist() == [1.1, 1.2, 1.3, 2.1, 2.2, 2.3]
    assert arrays["lambda"].tolist() == [1, 1, 1, 2, 2, 2]
    assert arrays["d"].tolist() == [7] * 6


@pytest.mark.parametrize(
    "text",
    [
        "0:1:11",
        "-pi:2*pi:31",
        "1e-30:1/3:50",
        "0.0789:123.456:40:log",
        "-1:-pi:9:log",
        "1j:2+3j:7",
        "1e-6j:1j:9:log",
    ],
)
def test_ranges_are_correctly_rounded(text):
    sweep = sweep_of(text, "complex")
    with mpmath.workdps(80):
        first, last = (sp.N(sweep.point(i)["a"], 80)._to_mpmath(270) for i in (0, -1))
        shares = mpmath.linspace(0, 1, len(sweep))
        values = [
            first * (last / first) ** t if "log" in text else first + (last - first) * t for t in shares
        ]
        expected = [complex(mpmath.chop(value, 1e-60)) for value in values]
    assert sweep.arrays()["a"].tolist() == expected
    assert [complex(sp.N(point["a"], 40)) for point in sweep.points()] == expected


def test_log_ranges_are_exact_at_whole_powers():
    sweep = sweep_of("1e-30:1e30:601:log")
    assert [sweep.point(i)["a"] for i in range(0, 601, 10)] == [R(10) ** k for k in range(-30, 31)]
    assert sweep.arrays()["a"][::10].tolist() == [float(f"1e{k}") for k in range(-30, 31)]


def test_a_million_points_with_a_condition():
    model = model_of(a={"given": "a*b < 2"}, b="positive", c={"domain": "positive", "default": "2*b"})
    assert read_values(model, {"a": "0:1:1000", "b": "1e-3:1:1000:log"}).arrays()["c"][-1] == 2
    with pytest.raises(InputError, match=r"a\*b < 2 on a fails, at a = 1, b = 2"):
        read_values(model, {"a": "0:1:1000", "b": "1e-3:2:1000:log"})


def test_infinity_needs_a_closed_end():
    assert sweep_of("0:2:3,inf", "integer [0, inf]").arrays()["a"].tolist() == [0, 1, 2, np.inf]
    assert sweep_of([1, np.inf], "integer [0, inf]").point(1) == {"a": sp.oo}


@pytest.mark.parametrize(
    ("domain", "value", "cause"),
    [
        ("positive", "0", "a = 0 is outside its domain, positive"),
        ("positive", "inf", "outside"),
        ("positive", "1:-1:1000", "a = -1 is outside"),
        ("positive", np.array([1.0, -2.0, 3.0]), "a = -2 is outside"),
        ("positive", "sin(1)^2 + cos(1)^2 - 1", "outside"),
        ("(0, 1]", "1 + 1e-40", "outside"),
        ("real", "1j", "outside"),
        ("upper", "2", "outside"),
        ("integer", "0:1:3", "1/2 is outside"),
        ("integer", "1:10:3:log", "outside"),
        ("integer", [1, 2.5, 3], "outside"),
        ("real", "0:1", "first:last:count"),
        ("real", "0:1:0.1", "whole number"),
        ("real", "0:1:5:log", "same sign"),
        ("real", "0:inf:5", "finite"),
        ("real", "0:1:1e12", "points"),
        ("real", "1,000", "commas"),
        ("real", "1,,2", "empty"),
        ("real", "b", "unknown name"),
        ("real", "9**9**9", "exponent"),
        ("real", float("nan"), "nan"),
        ("real", [1.0, float("nan")], "nan"),
        ("real", True, "true or false"),
        ("real", [], "from 1 to"),
        ("real", np.ones((2, 2)), "one-dimensional"),
        ("function", "tahn", "mean 'tanh'"),
        ("function", np.tanh, "Python function"),
    ],
)
def test_bad_values(domain, value, cause):
    with pytest.raises(InputError, match=cause):
        sweep_of(value, domain)


def test_a_value_beyond_float64_is_exact_but_has_no_array():
    sweep = sweep_of("1e-400")
    assert sweep.point(0) == {"a": R(1, 10**400)}
    with pytest.raises(InputError, match="--digits"):
        sweep.arrays()


def test_names_and_dependent_domains():
    model = model_of(alpha="(0, beta)", beta="positive", c={"domain": "positive", "default": "3 - beta"})
    for values, cause in [
        ({"alpah": 1}, "mean 'alpha'"),
        ({"y": 1}, "computed"),
        ({"alpha": 1}, "no value for beta"),
        ({"alpha": "1,2", "beta": 2}, "at alpha = 2, beta = 2"),
        ({"alpha": 1, "beta": "2,4"}, "c = -1 is outside"),
        ({"alpha": "0.1:1:10000", "beta": "2:2.5:10000"}, "grid has 100,000,000 points"),
    ]:
        with pytest.raises(InputError, match=cause):
            read_values(model, values)
    assert read_values(model, {"alpha": 5}, complete=False).point(0) == {"alpha": 5}
    with pytest.raises(InputError, match="outside"):
        read_values(model, {"alpha": -1}, complete=False)


def test_an_upstream_model_supplies_its_outputs_and_brings_its_own_parameters():
    upstream = model_of(v={"default": 1}, f={"domain": "function", "default": "tanh"})
    downstream = build_model(
        {"parameters": {"y": "real", "b": "real"}, "outputs": {"w": "y*b"}}, "downstream"
    )
    model = replace(downstream, upstream=upstream)
    assert read_values(model, {"b": 2}).point(0) == {"b": 2, "v": 1}
    assert read_values(model, {"b": 2}).functions["f"](3) == sp.tanh(3)
    t = sp.Symbol("t")
    for function in ("x + tanh(2*x)/10", sp.Lambda(t, t + 0.1 * sp.tanh(2 * t))):
        assert read_values(model, {"b": 2, "f": function}).functions["f"](3) == 3 + sp.tanh(6) / 10
