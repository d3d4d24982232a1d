"""A limit passes through a function only where that is continuous in the arguments that move."""

import math

import pytest

import resolvent

WIGNER = {"sizes": {"d": "1", "n": "2"}, "matrices": {"W": "wigner(d, variance=1/d)"}}


def limit(formula):
    return resolvent.evaluate({**WIGNER, "outputs": {"y": formula}})["y"]


@pytest.mark.parametrize(
    "formula",
    [
        "atan2(tr(W)/d, -1)",
        "atan2(-1/d, -1)",
        "sign(sin(1/d))",
        "heaviside(exp(1/d) - 1)",
        "E(sign(relu(x) + tr(W)/d), x)",
        "binomial(-1 + tr(W)/d, -1 + tr(W@W@W)/d)",
        "abs(tr(W)/d)^(1/log(d))",
        "sign(1/log(d))",
        "sign(atan(1/log(d)))",
        "asin(2 + 1j/log(d))",
        "(-1 - 1j/log(d))^pi",
    ],
)
def test_a_limit_on_a_discontinuity_is_refused(formula):
    with pytest.raises(resolvent.InputError, match="lands on a jump"):
        limit(formula)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("atan2(tr(W@W)/d, -1)", 3 * math.pi / 4),
        ("atan2(tr(W)/d, tr(W@W)/d)", 0),
        ("atan2(0, -tr(W@W)/d)", math.pi),
        ("binomial(3 + tr(W@W)/d, 2 + tr(W)/d)", 6),
        ("binomial(-1 + tr(W)/d, 7)", -1),
        ("sign(cos(1/d))", 1),
        ("sign(-1/d)", -1),
        ("atan2(d/n - 1/2, -1)", math.pi),
        ("logdet(1j*cos(1/d)*I(d))/d", 0.5j * math.pi),
        ("2^(tr(W)/d)", 1),
        ("E(sign(x + 1 + tr(W)/d), x)", math.erf(0.5**0.5)),
    ],
)
def test_a_limit_at_an_ordinary_point_keeps_its_value(formula, expected):
    assert limit(formula) == pytest.approx(expected)


@pytest.mark.parametrize(
    "formula",
    [
        "logdet(-(1 + 1j*sin(1/d))*I(d))/d",
        "tr(sqrt(-(1 + 1j*sin(1/d))*I(d)))/d",
        "logdet(-I(d) - 1j*(n/(n - 1) - 1)*I(d))/d",
        "logdet(-I(d) - 1j*(tr(W)/d)^2*I(d))/d",
    ],
)
def test_a_matrix_that_tends_to_a_branch_cut_is_refused(formula):
    with pytest.raises(resolvent.InputError, match="branch cut"):
        limit(formula)


@pytest.mark.parametrize("claim", ["exp(1/d) = 1", "cos(1/d)*d/n = 1/2"])
def test_a_vanishing_argument_makes_a_claim_one_about_finite_sizes(claim):
    assert "refuted" in str(resolvent.verify({**WIGNER, "claims": {"c": claim}}))


def test_growing_terms_do_not_show_that_there_is_no_limit():
    with pytest.raises(resolvent.InputError, match="no limit is derived"):
        limit("log(binomial(n, d))/n")
