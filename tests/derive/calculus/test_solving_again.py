"""Recursions, optima and subs, against loops and closed forms in mpmath."""

import numpy as np
import pytest
from mpmath import mp

import resolvent
from resolvent import InputError

pytestmark = pytest.mark.slow

RIDGE = {
    "parameters": {"lambda": "positive", "phi": "positive"},
    "unknowns": {"m": "positive"},
    "system": {"equations": ["1/m = lambda + 1/(1 + phi*m)"]},
}


def m(lam, phi):
    b = lam + 1 - phi
    return (mp.sqrt(b * b + 4 * lam * phi) - b) / (2 * lam * phi)


def assert_both_back_ends_give(source, values, expected):
    """`expected` gives the outputs, by name, at the current precision."""
    module = resolvent.derivation(source, check=False).evaluator.evaluate(**values).as_dict()
    precise = resolvent.evaluate(source, values, digits=25)
    with mp.workdps(120):
        for name, exact in expected().items():
            assert abs(module[name] - exact) <= 1e-12 * abs(exact), name
            assert abs(precise[name] - exact) <= 1e-24 * abs(exact), name


SUBSTITUTIONS = {
    "diff(subs(m, lambda, phi^2), phi)": lambda: mp.diff(lambda phi: m(phi**2, phi), 3),
    "subs(diff(m, lambda), lambda, 2)": lambda: mp.diff(lambda lam: m(lam, 3), 2),
    "subs(subs(m, lambda, phi), phi, 5*lambda)": lambda: m(5, 5),
    "subs(1/(lambda - 1), lambda, 3)": lambda: 0.5,
    "sum(subs(m, lambda, k), k, 1, 20)": lambda: mp.fsum(m(k, 3) for k in range(1, 21)),
    "E(subs(m, lambda, t), t, law=uniform(1, 2))": lambda: mp.quad(lambda t: m(t, 3), [1, 2]),
}


@pytest.mark.parametrize("text", SUBSTITUTIONS)
def test_subs(text):
    source = {**RIDGE, "outputs": {"o": text}}
    assert_both_back_ends_give(source, {"lambda": 1, "phi": 3}, lambda: {"o": SUBSTITUTIONS[text]()})


def test_subs_keeps_to_the_domain():
    source = {**RIDGE, "outputs": {"o": "subs(m, lambda, phi - 4)"}}
    with pytest.raises(InputError, match="breaks the condition lambda > 0"):
        resolvent.evaluate(source, lambda_=1, phi=3)
    with pytest.raises(ValueError, match="lambda > 0"):
        resolvent.derivation(source, check=False).evaluator.evaluate(lambda_=1, phi=3)


def test_a_mean_of_a_root_that_may_jump_is_not_differentiated():
    system = {"potential": "m^4/4 - m^2/2 - h*m", "select": "minimum"}
    source = {"parameters": {"h": "real"}, "unknowns": {"m": "real"}, "system": system}
    with pytest.raises(InputError, match="may jump"):
        resolvent.evaluate({**source, "outputs": {"o": "diff(E(subs(m, h, h + z), z), h)"}}, h=0.5)


def logistic(**outputs):
    state = {"initial": "1/3", "next": "r*x*(1 - x)", "domain": "[0, 1]"}
    parameters = {"r": "positive", "T": "nonnegative integer"}
    return {"parameters": parameters, "recursion": {"steps": "T", "x": state}, "outputs": outputs}


def iterated(r, steps):
    x = mp.mpf(1) / 3
    for _ in range(steps):
        x = r * x * (1 - x)
    return x


@pytest.mark.parametrize(("r", "steps"), [(2.5, 1), (2.5, 1000), (3.875, 60)])
def test_a_recursion_and_its_derivatives(r, steps):
    def expected():
        return {name: mp.diff(lambda r: iterated(r, steps), r, k) for k, name in enumerate(("x", "d", "e"))}

    source = logistic(x="x", d="diff(x, r)", e="diff(x, r, 2) + 1")
    assert_both_back_ends_give(source, {"r": r, "T": steps}, lambda: (v := expected()) | {"e": v["e"] + 1})


def test_each_point_takes_its_own_number_of_steps():
    found = resolvent.derivation(logistic(x="x"), check=False).evaluator.evaluate(
        r=[[2], [3]], T=[5, 0, 2, 5]
    )
    assert found.x.ravel() == pytest.approx([float(iterated(r, t)) for r in (2, 3) for t in (5, 0, 2, 5)])


def test_a_state_that_dies_out_keeps_its_digits():
    def erasures(eps):
        x = eps
        for _ in range(12):
            x = eps * mp.expm1(5 * mp.log1p(-x)) ** 2
        return x

    source = {
        "parameters": {"eps": "[0, 1]", "dc": "positive integer", "L": "positive integer"},
        "recursion": {"steps": "L", "x": {"initial": "eps", "next": "eps*(1 - (1 - x)^(dc - 1))^2"}},
        "outputs": {"x": "x", "d": "diff(x, eps)"},
    }
    values = {"eps": 0.375, "dc": 6, "L": 12}
    assert_both_back_ends_give(source, values, lambda: {"d": mp.diff(erasures, 0.375)})
    assert [*resolvent.evaluate(source, {**values, "eps": [0, 0.4, 1], "L": 100})["d"]] == [0, 0, 1]


def test_the_states_move_at_once():
    states = {"a": {"initial": 0, "next": "b"}, "b": {"initial": 1, "next": "a + b"}}
    assert dict(resolvent.evaluate({"recursion": {"steps": 10, **states}})) == {"a": 55, "b": 89}


def test_a_recursion_that_leaves_its_domain_names_the_step():
    with pytest.raises(InputError, match=r"\[recursion\]: x leaves its domain, \[0, 1\].* step 4"):
        resolvent.evaluate(logistic(x="x"), r=4.4, T=30)
    module = resolvent.derivation(logistic(x="x"), check=False).evaluator
    assert [*module.evaluate(r=4.4, T=[3, 4], on_error="nan").status] == ["ok", "undefined"]


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("log(x)", "not real.* step 3"),
        ("1/(x - 2)", "no finite value at step 1"),
        ("E(z^2, z, law=normal(0, x)) - 3/2", "variance x is negative at step 3"),
    ],
)
def test_a_step_that_has_no_value(step, message):
    with pytest.raises(InputError, match=message):
        resolvent.evaluate({"recursion": {"steps": 5, "x": {"initial": 2, "next": step}}})


def test_a_system_that_shoots_through_its_recursion():
    def expected():
        def first(a):
            for _ in range(3):
                a = (mp.sqrt(1 + 4 * a) - 1) / 2
            return a

        return {"u": first(mp.mpf(2)), "d": mp.diff(first, 2)}

    source = {
        "parameters": {"a": "positive"},
        "unknowns": {"u": {"domain": "positive", "start": 1}},
        "recursion": {"steps": 3, "x": {"initial": "u", "next": "x + x^2"}},
        "system": {"equations": ["x = a"]},
        "outputs": {"u": "u", "d": "diff(u, a)"},
    }
    assert_both_back_ends_give(source, {"a": 2}, expected)


def optimal(domain="positive", **outputs):
    return {
        "parameters": {
            "gamma": "positive",
            "s2": "positive",
            "lambda": {"domain": domain, "minimises": "risk"},
        },
        "unknowns": {"k": "positive"},
        "system": {"equations": ["k = lambda + gamma*k/(1 + k)"]},
        "outputs": {"risk": "(k^2 + s2*gamma)/((1 + k)^2 - gamma)", **outputs},
    }


def risk(gamma, s2, lam):
    k = 1 / m(lam, 1) if gamma == 1 else (lam + gamma - 1 + mp.sqrt((lam + gamma - 1) ** 2 + 4 * lam)) / 2
    return (k * k + s2 * gamma) / ((1 + k) ** 2 - gamma)


def test_an_optimum_moves_under_diff_and_subs():
    def expected():
        best = lambda gamma: risk(gamma, 0.25, gamma / 4)  # noqa: E731
        return {"lambda": 0.5, "d": 0.25, "e": mp.diff(best, 2), "s": best(mp.mpf(3)), "f": risk(2, 0.25, 1)}

    outputs = {"d": "diff(lambda, gamma)", "e": "diff(risk, gamma)", "s": "subs(risk, gamma, 3)"}
    source = optimal(**outputs, f="subs(risk, lambda, 1)")
    assert_both_back_ends_give(source, {"gamma": 2, "s2": 0.25}, expected)


def test_an_optimum_on_a_closed_end_stays_there():
    def expected():
        return {"lambda": 1, "e": mp.diff(lambda gamma: risk(gamma, 0.25, 1), 2)}

    assert_both_back_ends_give(optimal("[1, 5]", e="diff(risk, gamma)"), {"gamma": 2, "s2": 0.25}, expected)


def test_an_optimum_has_no_derivative_where_it_reaches_an_end():
    system = {"potential": "(m - a)^2", "select": "minimum"}
    source = {"parameters": {"a": "real"}, "unknowns": {"m": "[0, 1]"}, "system": system}
    module = resolvent.derivation({**source, "outputs": {"d": "diff(m, a)"}}, check=False).evaluator
    np.testing.assert_array_equal(module.evaluate(a=[0.5, 1, 2], on_error="nan").d, [1, np.nan, 0])


def test_an_optimum_that_is_not_attained():
    with pytest.raises(InputError, match=r"lambda.*not attained"):
        resolvent.evaluate(optimal("(1, 5)"), gamma=2, s2=0.25)


def test_a_value_overrides_the_search():
    found = resolvent.evaluate(resolvent.load(optimal()), gamma=2, s2=0.25, lambda_=1)
    assert dict(found) == {"risk": pytest.approx(float(risk(2, 0.25, 1)), rel=1e-14)}
