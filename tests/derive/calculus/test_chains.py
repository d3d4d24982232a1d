"""Chains of definitions stay shared. The references iterate them in mpmath, or know them in closed form."""

import pickle

import mpmath
import numpy as np
import pytest
import sympy as sp

import resolvent
from resolvent.derive.calculus.derivation import derive
from resolvent.derive.calculus.lowering import lower
from resolvent.derive.kernel.stages import formulas, has_links

# After k levels this is x/(1 + k·x).
QUOTIENT = "{a}/(1 + {a})"
WIGNER = {"sizes": {"n": "1"}, "matrices": {"X": "wigner(n, variance=1/n)"}}


def chain(link: str, levels: int, first: str = "x") -> dict[str, str]:
    later = {f"d{k}": link.format(a=f"d{k - 1}", b=f"d{max(k - 2, 0)}") for k in range(1, levels + 1)}
    return {"d0": first, **later}


def model(
    output: str = "d12", link: str = QUOTIENT, levels: int = 12, first: str = "x", x="positive", **more
):
    parameters = {"x": x, **more.pop("parameters", {})}
    return {
        "parameters": parameters,
        "definitions": chain(link, levels, first),
        "outputs": {"y": output},
        **more,
    }


def solving(equation: str) -> dict:
    return {"unknowns": {"m": "positive"}, "system": {"equations": [equation]}}


def value(document: dict, **point) -> float:
    return resolvent.evaluate(document, **point)["y"]


def test_twelve_levels():
    assert value(model(), x=2) == pytest.approx(2 / 25, rel=1e-13)
    found = resolvent.evaluate(model(), x=2, digits=30)
    assert found.text("y") == ["0.0800000000000000000000000000000"] and not found.unsigned


def test_short_chains_are_pasted():
    assert not has_links(lower(derive(resolvent.load(model("d3", levels=3)))))


@pytest.mark.parametrize("output", ["d{0}", "diff(d{0}, x, 2)"])
def test_the_kernel_grows_linearly(output):
    def size(levels: int) -> int:
        kernel = lower(derive(resolvent.load(model(output.format(levels), levels=levels))))
        return sum(1 for _ in sp.preorder_traversal(sp.Tuple(*formulas(kernel))))

    assert size(30) - size(20) == size(20) - size(10) < 1000


@pytest.mark.slow
@pytest.mark.parametrize(
    ("document", "expected"),
    [
        (model("diff(d12, x)"), 1 / 13**2),
        (model("diff(d12, x, 2)"), -24 / 13**3),
        (model("E((d12*z)^2, z)"), 1 / 13**2),
        (model("limit(d12*t/x, t, 1)", parameters={"t": "positive"}), 1 / 13),
        (model("d12", first="1/2 + 0*x"), 1 / 14),
        (model("d12 + b", parameters={"b": {"default": "d2"}}), 1 / 13 + 1 / 3),
        (model("d12", first="f(x)", parameters={"f": {"domain": "function", "default": "2*x"}}), 2 / 25),
        # The semicircle's mean of 1/(s² + a) is (√(1 + 4/a) - 1)/2.
        (model("tr(inv(X @ X + d12*I))/n", **WIGNER), (53**0.5 - 1) / 2),
        # m = 1/d12 = 12 + 1/x
        (model("diff(m, x)", **solving("m*d12 = 1")), -1),
        (model("m", **solving("m = diff(d12, x)")), 1 / 13**2),
        (
            model("diff(potential, x)", unknowns={"m": "positive"}, system={"potential": "d12*m - log(m)"}),
            1 / 13,
        ),
        # d12 = u/(1 + 12u) for u = m·x, where m = 2x
        (model("diff(d12, x)", first="m*x", **solving("m = 2*x")), 4 / 25**2),
        (model("diff(d12, m)", first="m*x", **solving("m = 2*x")), 1 / 25**2),
    ],
)
def test_a_chain_in_each_place(document, expected):
    assert value(document, x=1) == pytest.approx(expected, rel=1e-12)


def test_outputs_that_use_earlier_outputs():
    found = resolvent.evaluate({"parameters": {"x": "positive"}, "outputs": chain(QUOTIENT, 15)}, x=3)
    assert [found[f"d{k}"] for k in range(16)] == pytest.approx(
        [3 / (1 + 3 * k) for k in range(16)], rel=1e-13
    )


def test_a_recurrence_of_two_terms():
    chebyshev = model("d20", "2*x*{a} - {b}", 20, x="(-1, 1)")
    chebyshev["definitions"] |= {"d0": "1", "d1": "x"}
    assert value(chebyshev, x=0.3) == pytest.approx(np.cos(20 * np.arccos(0.3)), rel=1e-12)


def test_a_mean_at_each_level():
    nodes, weights = np.polynomial.hermite_e.hermegauss(150)

    def depth(q: complex) -> complex:
        for _ in range(8):
            q = 1.5 * weights @ np.tanh(np.sqrt(q) * nodes) ** 2 / weights.sum() + 0.1
        return q

    document = model("d8", "3/2*E(tanh(sqrt({a})*z)^2, z) + 1/10", 8)
    document["outputs"]["slope"] = "diff(d8, x)"
    found = resolvent.evaluate(document, x=0.3)
    assert found["y"] == pytest.approx(depth(0.3), rel=1e-11)
    assert found["slope"] == pytest.approx(depth(0.3 + 1e-20j).imag * 1e20, rel=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("document", "x", "cause"),
    [
        (model(x="real"), "-1/5", "undefined"),
        (model("d12 - d12 + x", x="real"), "-1/5", "divides by"),
        (model("d12^2/d12", x="real"), "0", "divides by d12"),
        (model("diff(d12, x)", first="abs(x)", x="real"), "0", "undefined"),
        (model("diff(abs(d12), x)", x="real"), "0", "undefined"),
        (model("d6", "E(tanh(u)^2, u, law=normal(0, {a})) + x - 1", 6, x="real"), "1/10", "variance d1"),
    ],
)
def test_no_value_where_a_link_has_none(document, x, cause):
    with pytest.raises(resolvent.InputError, match=cause):
        resolvent.evaluate(document, x=["3", x])


def test_kinks_that_have_a_derivative():
    assert value(model("diff(d12, x)", first="relu(x)", x="nonnegative"), x=0) == 1
    assert value(model("diff(d12, x)", "relu({a}) + relu({a})^2/10", x="real"), x=-1) == 0


def test_the_derivation_is_in_the_authors_names():
    result = resolvent.derivation(model("diff(d12, x)"))
    assert result.passed and "d12 = d11/(d11 + 1)" in str(result) and "\n    dd12_dx = " in result.code
    with mpmath.workdps(40):
        for x in (1e-9, 1.0, 1e9):
            exact = float(1 / (1 + 12 * mpmath.mpf(x)) ** 2)
            assert result.evaluator.evaluate(x=x).y == pytest.approx(exact, rel=2e-13, abs=0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("link", "claim", "verdicts"),
    [
        (QUOTIENT, "d12 = x/(1 + 12*x)", {"proved"}),
        (QUOTIENT, "d12 = x/(1 + 13*x)", {"refuted"}),
        (QUOTIENT, "d12 < d11", {"proved"}),
        # A link that is taken for a constant makes these hold, and one taken as free makes the last fail.
        ("tanh({a}) + {a}/10", "diff(d12, x) = 0", {"refuted"}),
        ("tanh({a}) + {a}/10", "limit(d12, x, 0) = d12", {"refuted", "undecided"}),
        ("tanh({a}) + {a}/10", "d12 = tanh(d11) + d11/10", {"proved", "confirmed"}),
    ],
)
def test_claims(link, claim, verdicts):
    (verdict,) = resolvent.verify(model(link=link, claims={"c": claim})).verdicts
    assert verdict.verdict in verdicts


@pytest.mark.parametrize(
    "document",
    [
        model("diff(tr(inv(X @ X + d12*I))/n, x)", link="sin({a}) + cos({a})", **WIGNER),
        model(first="tr(X @ X)/n", link="sin({a}) + cos({a})", **WIGNER),
        model("b", link="sin({a}) + cos({a})", parameters={"b": {"default": "d12"}}),
        model("m", link="abs({a} - 1) + {a}/2", first="m", **solving("m + d12 = x")),
    ],
)
def test_what_cannot_be_shared_is_refused(document):
    with pytest.raises(resolvent.InputError, match=r"more than [\d,]+ terms"):
        resolvent.evaluate(document, x=1)


def test_a_loaded_chain_can_be_stored():
    loaded = resolvent.load(model())
    assert pickle.loads(pickle.dumps(loaded.outputs)) == loaded.outputs == resolvent.load(model()).outputs
