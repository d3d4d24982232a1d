"""Functions, laws, recursions and optima as a file states them, and what is refused."""

import tomllib

import numpy as np
import pytest
import sympy as sp

import resolvent
from resolvent import InputError

RIDGE = """
[parameters]
lambda = "positive"
phi = "positive"
[unknowns]
m = "positive"
[system]
equations = ["1/m = lambda + 1/(1 + phi*m)"]
"""


def load(text):
    return resolvent.load(tomllib.loads(text))


def value(text, **values):
    return resolvent.evaluate(load(text), values, check=False)["o"]


def test_a_body_sees_its_arguments_before_the_names_of_the_file():
    text = """
    parameters = { x = "real", a = "real" }
    functions = { "f(x)" = "x*a + d", "g(a, y)" = "f(a) - f(y)" }
    definitions = { d = "x^2" }
    outputs = { o = "g(5, 1) + f(0)" }
    """
    assert value(text, x=3, a=7) == 4 * 7 + 9


def test_the_variable_of_a_sum_in_a_body_captures_no_argument():
    text = """
    functions = { "f(x)" = "sum(x*k, k, 1, 3)" }
    outputs = { o = "sum(f(k), k, 1, 4)" }
    """
    assert value(text) == 6 * 10


def test_diff_in_an_argument_leaves_a_parameter_of_its_value_alone():
    text = """
    parameters = { a = "real" }
    functions = { "f(x)" = "a*x^3", "df(x)" = "diff(f(x), x)" }
    outputs = { o = "df(a) + 1000*diff(df(a), a)" }
    """
    assert value(text, a=2) == 24 + 1000 * 36


def test_a_potential_can_hold_a_sum_and_an_envelope():
    text = """
    unknowns = { m = "real" }
    system = { potential = "sum((m - k)^2, k, 1, 3) + moreau(abs, 1, m)" }
    outputs = { o = "m" }
    """
    assert value(text) == pytest.approx(11 / 6, rel=1e-14)


def test_sums_are_equal_if_only_their_variables_differ():
    def read(term, outer, inner):
        return resolvent.expression(f"sum(sum({term}, {inner}, 1, 20), {outer}, 1, 30)")

    assert read("j*k^2", "j", "k") == read("a*b^2", "a", "b") != read("j*k^2", "k", "j")


def test_a_function_hides_a_built_in_one():
    assert value('functions = { "relu(x)" = "2*x" }\noutputs = { o = "relu(-1)" }') == -2


def test_a_mixture_of_named_laws_and_its_derivative_in_a_weight():
    text = """
    parameters = { p = "[0, 1]" }
    [laws]
    inner = "mixture([uniform(0, 3), laplace(2)])"
    outer = "mixture([inner, normal(1, 4)], [p, 1 - p])"
    [outputs]
    o = "E(x^2, x, law=outer) + 100*diff(E(x^2, x, law=outer), p)"
    """
    assert value(text, p=0.5) == pytest.approx((5.5 + 5) / 2 + 100 * (5.5 - 5), rel=1e-14)


def test_a_mixture_of_pairs():
    text = """
    laws = { pair = "mixture([normal([1, 2], [[1, 0], [0, 1]]), normal([0, 0], [[1, 1/2], [1/2, 1]])])" }
    outputs = { o = "E(u*w, [u, w], law=pair)" }
    """
    assert value(text) == 1.25


def state(entry, steps='"3"'):
    return f'[parameters]\na = "real"\n[recursion]\nsteps = {steps}\nx = {entry}'


REFUSED = {
    'functions = { f = "1" }': r"\[functions\] f: Write a function with its arguments",
    'functions = { "f(x, x)" = "x" }': "same name",
    'functions = { "f(x)" = "g(x)", "g(x)" = "f(x)" }': "circular: f -> g -> f",
    'functions = { "f(x)" = "x + y" }\noutputs = { o = "1" }': r"\[functions\] f\(x\): unknown name 'y'",
    'functions = { "f(x)" = "x" }\noutputs = { o = "f(1, 2)" }': "f takes 1 argument, but is given 2",
    'functions = { "f(x)" = "x" }\noutputs = { o = "f" }': "has no argument",
    'functions = { "sum(x)" = "x" }': "sum is an operation",
    'parameters = { f = "real" }\nfunctions = { "f(x)" = "x" }': "already declared",
    'parameters = { z = "real" }\nfunctions = { "f(x)" = "x*z" }\noutputs.o = "E(f(1), z)"': "two readings",
    'parameters = { k = "real" }\ndefinitions = { d = "k" }\noutputs.o = "sum(d, k, 1, 3)"': "two readings",
    'laws = { p = "normal(0, 1)" }\noutputs = { o = "2*p" }': "p is a law",
    'laws = { p = "mixture([normal(), p])" }': "circular",
    'laws = { p = "mixture([normal(), laplace()], [1/2, 1/3])" }': r"\[laws\] p: .*do not sum to 1",
    'parameters = { v = "vector" }\noutputs = { o = "2*v" }': "v is a vector",
    'parameters = { v = "vector" }\noutputs = { o = "v[0]" }': "whole number from 1",
    'unknowns = { v = "vector" }': "only a parameter can be a vector",
    'parameters = { a = "real" }\noutputs = { o = "sum(k, k, 1, a/2)" }': "whole number",
    'outputs = { o = "prox(tnah, 1, 1)" }': "Did you mean 'tanh'",
    'outputs = { o = "subs(1, 2, 3)" }': "subs needs a numeric parameter",
    RIDGE.replace("1/m =", "1/subs(m, phi, 1) ="): "subs would solve the system inside itself",
    RIDGE + 'select = "maximum"': "there is none",
    RIDGE + 'select = "iteration"': "needs a start for m",
    RIDGE + 'select = "largest"': "write minimum, maximum or iteration",
    RIDGE + 'given = "phi < 1"': "holds no unknown",
    state('{ initial = "1" }'): "needs both keys",
    state('{ initial = "x", next = "a" }'): "uses the state x",
    state('{ initial = "-1", next = "a", domain = "positive" }'): "outside the domain",
    state('{ initial = "1", next = "diff(x, a)" }'): "two readings",
    state('{ initial = "1", next = "x" }', '"a/2"'): "steps: give a whole number",
    '[recursion]\nx = { initial = "1", next = "x" }': "it needs steps",
    'parameters = { a = { minimises = "b" }, b = "real" }': "does not depend on a",
    'parameters = { a = { domain = "integer", minimises = "a^2" } }': "only a finite real parameter",
    'parameters = { a = { default = 1, minimises = "a^2" } }': "keep one of",
    'parameters = { a = { minimises = "a^2" }, b = { maximises = "-b^2" } }': "one optimum of one formula",
}


@pytest.mark.parametrize(("text", "message"), REFUSED.items(), ids=range(len(REFUSED)))
def test_refusals(text, message):
    with pytest.raises(InputError, match=message):
        load(text)


def test_functions_that_double_at_each_level_are_refused_before_they_are_read():
    levels = {f"f{k + 1}(x)": f"f{k}(x) + f{k}(x + 1)" for k in range(18)}
    with pytest.raises(InputError, match="called more than 5,000 times"):
        resolvent.load({"functions": {"f0(x)": "x", **levels}, "outputs": {"o": "f18(1)"}})


def test_a_value_follows_a_sweep_and_adds_no_axis():
    found = resolvent.evaluate("a*b + c", a="1,2,3", b="c/2", c="a^2")
    assert found.swept == ("a",)
    np.testing.assert_array_equal(found["value"], [1.5, 8, 22.5])
    np.testing.assert_array_equal(found.parameters["b"], [0.5, 2, 4.5])


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"lambda": "phi - 2", "phi": "3,1"}, "lambda = -1 is outside its domain"),
        ({"lambda": "phi", "phi": "lambda"}, "circular"),
        ({"lambda": "phi,1", "phi": 1}, "a list or a range cannot use the parameter phi"),
        ({"lambda": "@file.csv", "phi": 1}, "Declare it as a vector"),
    ],
)
def test_bad_following_values(values, message):
    with pytest.raises(InputError, match=message):
        resolvent.evaluate(load(RIDGE), values)


@pytest.mark.parametrize(
    "text",
    ["sum(a/k^2, k, 1, 30)", "integral(tanh(a*x), x, 0, 1)", "prox(softplus, 1, a)", "moreau(abs, 1, a)"],
)
def test_the_operations_come_back_from_sympy(text):
    assert resolvent.evaluate(resolvent.expression(text), a=2) == resolvent.evaluate(text, a=2)


@pytest.mark.parametrize(
    "text", ["sum(a^2/k, k, 1, 30)", "moreau(softplus, a, 1)", "sum(v[k]*a^2, k, 1, len(v))"]
)
def test_so_do_their_derivatives(text):
    values = {"a": 2, **({"v": [1, 2]} if "v[" in text else {})}
    found = resolvent.evaluate(resolvent.expression(f"diff({text}, a)"), values, check=False)["value"]
    assert found == pytest.approx(
        resolvent.evaluate(f"diff({text}, a)", values, check=False)["value"], rel=1e-13
    )


def test_a_mean_over_a_mixture_in_python():
    x, p = sp.symbols("x p")
    mean = resolvent.E(x**2, x, law="mixture([normal(0, 1), discrete([3])], [1 - p, p])")
    assert sp.expand(mean.doit()) == 1 + 8 * p
    assert mean.diff(p).doit() == 8


def test_the_sums_and_integrals_of_sympy_are_sources():
    k, x = sp.symbols("k x")
    found = resolvent.evaluate(sp.Sum(sp.Integral(x**k, (x, 0, 1)), (k, 1, 3)))
    assert found["value"] == pytest.approx(1 / 2 + 1 / 3 + 1 / 4, rel=1e-14)
