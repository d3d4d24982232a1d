import pytest

import resolvent

MODEL = """[parameters]
x = "real"
n = "integer [1, inf)"
phi = "positive"
lam = "positive"
[unknowns]
m = "positive"
[system]
equations = ["1/m = lam + 1/(1 + phi*m)"]
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("claim", "verdict"),
    [
        ("limit(sin(x)/x, x, 0) = 1", "proved"),
        ("limit(abs(x)/x, x, 0) = 1", "refuted"),
        ("limit(abs(x)/x, x, 0, side=1) = 1", "proved"),
        ("limit(phi*x/(1 + x), x, inf) = phi", "proved"),
        ("limit((1 + x/n)^n, n, inf) = exp(x)", "proved"),
        ("limit(1/lam, lam, 0) = inf", "proved"),
        ("limit(1/lam, lam, 0) = 3", "refuted"),
        ("exp(x) = 1 + x + O(x^2)", "proved"),
        ("exp(x) = 1 + x + O(x^3)", "refuted"),
        ("lam*log(lam) = O(lam)", "refuted"),
        ("limit(m, lam, 0) = 1/(1 - phi)", "refuted"),
        ("limit(lam*m, lam, 0) = max(0, 1 - 1/phi)", "confirmed"),
        ("limit(lam^2*diff(m, lam), lam, inf) = -1", "proved"),
        ("limit(m, lam, inf) < limit(m, phi, 0)", "proved"),
        ("m = 1/lam - 1/lam^2 + (1 + phi)/lam^3 + O(1/lam^4)", "proved"),
        ("m = 1/lam - 1/lam^2 + (1 + phi + 1e-25)/lam^3 + O(1/lam^4)", "refuted"),
        ("E(tanh(lam*z)^2, z) = lam^2 - 2*lam^4 + O(lam^6)", "proved"),
        ("E(tanh(lam*z)^2, z) = lam^2 - 3*lam^4 + O(lam^6)", "refuted"),
        ("limit(1/log(lam), lam, inf) = 0", "proved"),
        # These fail only on a threshold, far down the approach, or off the round numbers.
        ("limit(x/(x + phi - 1), x, 0) = 0", "refuted"),
        ("limit(tanh(exp(-1000)/lam), lam, 0) = 0", "refuted"),
        ("limit(tanh(exp(-1000)/lam), lam, 0) = 1", "proved"),
        ("limit(sin(pi/x), x, 0) = 0", "undecided"),
        ("limit((-1)^n, n, inf) = 1", "undecided"),
    ],
)
def test_verdict(tmp_path, claim, verdict):
    path = tmp_path / "limits.toml"
    path.write_text(f'{MODEL}[claims]\nc = {{ claim = "{claim}", expect = "refuted" }}\n')
    assert resolvent.verify(path)["c"].verdict == verdict


def test_branch_is_proved_under_its_condition(tmp_path):
    path = tmp_path / "limits.toml"
    path.write_text(
        MODEL + '[claims]\nc = { claim = "limit(m, lam, 0) = 1/(1 - phi)", given = ["phi < 1"] }\n'
    )
    assert resolvent.verify(path)["c"].verdict == "proved"


@pytest.mark.slow
def test_limits_are_evaluated_in_each_regime():
    found = resolvent.evaluate("examples/ridge.toml", phi=[0.5, 1, 4], limit={"lambda": 0})
    # Ridgeless regression, as in Hastie, Montanari, Rosset and Tibshirani.
    assert found["bias"].tolist() == [0, 0, 0.75]
    assert found["variance"].tolist() == pytest.approx([1, float("inf"), 1 / 3], rel=1e-15)
    assert "lambda" not in found.parameters


def test_a_derived_limit_is_certified_and_an_estimated_one_is_not():
    derived = resolvent.evaluate("limit((1 - cos(a*x))/x^2, x, 0)", a=3, digits=30)
    assert derived["value"] == 4.5 and derived.certified["value"]
    estimated = resolvent.evaluate("limit(E(tanh(v*z)^2, z), v, inf)", digits=12)
    assert estimated["value"] == 1 and not estimated.certified["value"]


@pytest.mark.parametrize(
    ("source", "options", "cause"),
    [
        ("limit(abs(x)/x, x, 0)", {}, "does not exist"),
        ("limit(x, x, 0)", {"x": 1}, "takes no value"),
        ("limit(sin(1/x), x, 0)", {}, "do not settle"),
        ("examples/ridge.toml", {"phi": 1, "limit": {"lambda": -1}}, "cannot tend to -1"),
        ("examples/ridge.toml", {"phi": 1, "limit": {"lamda": 0}}, "lambda"),
    ],
)
def test_refusals_name_the_cause(source, options, cause):
    with pytest.raises(resolvent.ResolventError, match=cause):
        resolvent.evaluate(source, **options)
