"""Different names print differently, in LaTeX, in MathML and in text."""

import random
import re
from html import unescape

import pytest
import sympy as sp

import resolvent
from resolvent.derive.language import matrices as m
from resolvent.derive.language.functions import expm1, normal_cdf
from resolvent.derive.language.matrix_kinds import Arbitrary
from resolvent.derive.language.naming import among
from resolvent.derive.language.operators import Total
from resolvent.derive.language.printing import latex, text
from resolvent.reports.mathml import formula

x = sp.Symbol("x", real=True)


@pytest.mark.parametrize(
    ("name", "printed"),
    [
        *(
            (name, rf"\mathrm{{{name}}}")
            for name in ("local", "that", "xbar", "qdot", "norm", "sigmag", "Eta")
        ),
        *((name, rf"\mathrm{{{name}}}") for name in ("lamda", "ALPHA", "kprime", "xabs", "sw2", "omicron")),
        *((name, "x_{1}") for name in ("x1", "x_1")),
        *((name, r"\gamma_{0}") for name in ("gamma0", "gamma_0", "γ0")),
        ("q_hat", r"\hat{q}"),
        ("sigma_x", r"\sigma_{x}"),
        ("m_local", r"m_{\mathrm{local}}"),
        ("a_1_2", "a_{1,2}"),
        ("x__1", r"\mathrm{x\_\_1}"),
        ("noise_var", r"\mathrm{noise\_var}"),
        ("alpha_", r"\mathrm{alpha\_}"),
    ],
)
def test_a_name_alone_is_set_as_in_a_paper(name, printed):
    assert latex(sp.Symbol(name)) == printed
    assert latex(sp.Function(name)(x)) == printed + r"{\left(x \right)}"
    assert latex(Arbitrary(sp.core.symbol.Str(name), x, x)) == printed


def test_the_names_of_the_issue(cli):
    run = cli("derive", "x1 - x_1 + local", "--latex", "--json", "--no-check")
    assert run.json["outputs"]["value"] == r"\mathrm{local} + \mathtt{x1} - x_{1}"


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(5))
def test_no_two_names_look_alike(seed):
    rng = random.Random(seed)
    heads = [
        "x",
        "X",
        "A",
        "Α",
        "o",
        "ο",
        "e",
        "lambda",
        "λ",
        "lamda",
        "Lambda",
        "Alpha",
        "pi",
        "π",
        "é",
        "lo",
    ]
    tails = [
        "_",
        "_",
        "1",
        "_1",
        "12",
        "2",
        "_2",
        "hat",
        "_hat",
        "_bar",
        "cal",
        "prime",
        "_x",
        "x",
        "_λ",
        "_lambda",
    ]
    names = {rng.choice(heads) + "".join(rng.choices(tails, k=rng.randrange(4))) for _ in range(1500)}
    with among(names=names):
        printed = [latex(sp.Symbol(name)) for name in names] + [latex(sp.pi), latex(sp.E), latex(sp.I)]
    assert len({re.sub(r"\s", "", tex) for tex in printed}) == len(names) + 3
    pages = [formula(tex, "failed") for tex in printed]
    assert len(set(pages)) == len(pages)
    assert not any("failed" in page or "\\" in unescape(page) for page in pages)


def test_constants_and_functions_give_way_to_names():
    e, i, pi, theta, phi, delta, one = sp.symbols("e i pi theta Phi delta I", real=True)
    assert latex(e * sp.exp(x)) == r"e \, \mathrm{{e}}^{x}" and latex(sp.exp(x)) == "e^{x}"
    assert latex(i + sp.I) == r"i + \mathrm{{i}}"
    assert (latex(pi + sp.pi), text(pi + sp.pi)) == (r"\mathrm{pi} + \pi", "pi + π")
    for name, call in ((theta, sp.Heaviside), (phi, normal_cdf), (delta, sp.DiracDelta)):
        assert latex(name) in latex(call(x)) and latex(name * call(x) ** 2).count(latex(name)) == 1
    assert latex(one * m.Identity(x)) == r"I \, \mathbb{I}" and text(one * m.Identity(x)).count("I") == 1
    assert latex(expm1(x)).startswith(r"\operatorname{expm1}")


def test_an_invented_symbol_takes_another_name():
    z, invented = sp.Symbol("z", real=True), sp.Dummy("z", real=True)
    assert (text(z**invented), latex(z**invented)) == ("z**z_1", "z^{z_{1}}")
    assert text(sp.Lambda(invented, z * invented)).startswith("Lambda(z_1, ")
    assert text(sp.Tuple(z, sp.Lambda(invented, invented**2))) == "(z, Lambda(z, z**2))"
    with among([z, invented]):
        assert (text(z), text(invented)) == ("z", "z_1")


def test_a_claim_as_read_keeps_its_names_apart():
    (verdict,) = resolvent.verify("E(z1^2*z_1^2, [z1, z_1]) + x1 - x_1 + local = 1").verdicts
    assert all(
        name in verdict.latex for name in (r"{\mathtt{z1}, z_{1}}", r"\mathtt{x1} - x_{1} + \mathrm{local}")
    )


def test_a_report_spells_a_name_in_one_way(toml):
    source = toml('[parameters]\nx1 = "positive"\nx_1 = "positive"\n[claims]\na = "x1 > 0"\nb = "x_1 > 0"\n')
    found = resolvent.verify(source)
    assert [verdict.latex for verdict in found.verdicts] == [r"\mathtt{x1} > 0", "x_{1} > 0"]
    domains = [typeset for _, typeset in found.problems[0].sections["Domains"]]
    assert r"\mathtt{x1}" in domains[0] and "x_{1}" in domains[1]


@pytest.mark.slow
def test_a_derivation_spells_a_name_in_one_way(cli, toml):
    source = toml(
        '[parameters]\nx1 = "positive"\nx_1 = "positive"\ndm_dx1 = "positive"\n[unknowns]\nm = "positive"\n'
        '[system]\nequations = ["m^3 + m = x1"]\n'
        '[outputs]\na = "x1"\nb = "x_1"\nc = "dm_dx1"\nd = "diff(m, x1)"\n'
    )
    for flags in ([], ["--latex"]):
        outputs = cli("derive", source, "--json", "--no-check", *flags).json["outputs"]
        assert len(set(outputs.values())) == 4
    result = resolvent.derivation(source, check=False)
    assert r"a = \mathtt{x1}" in result.latex() and "b = x_{1}" in result.latex()
    assert "d = dm_dx1_1" in str(result) and "monospace" in result._repr_html_()


def test_the_stieltjes_transform_takes_unused_names():
    result = resolvent.derivation("E(1/(1 + s), s, law=uniform(0, m))", assume={"m": "positive"}, check=False)
    assert "m_1 = log(-(m - z)/z)/m" in str(result)


def features(penalty, output="tau", scale="1", second="relu"):
    gram = " + ".join(f"entrywise({f}, W@X).T @ entrywise({f}, W@X)" for f in ("relu", second))
    return {
        "parameters": {name: "positive" for name in (penalty, scale) if name != "1"},
        "sizes": {"d": "1", "n": "2", "p": "3"},
        "matrices": {"X": "gaussian(d, n)", "W": "gaussian(p, d, variance=1/d)"},
        "outputs": {output: f"{scale}*tr(inv(({gram})/p + {penalty}*I))/n"},
    }


@pytest.mark.slow
@pytest.mark.parametrize(("penalty", "output"), [("nu", "variance"), ("slope", "mean")])
def test_gaussian_equivalence_gives_way_to_names(penalty, output):
    result = resolvent.derivation(features(penalty, output), check=False)
    shown, typeset = str(result), result.latex()
    assert f" {penalty}_1 = " in shown and f" {penalty} = " not in shown
    assert rf"\[ {latex(sp.Symbol(penalty))} = " not in typeset
    assert shown.count(f" {output} = ") == typeset.count(rf"\[ \mathrm{{{output}}} = ") == 1


@pytest.mark.slow
def test_two_activations_have_their_own_labels():
    shown = str(resolvent.derivation(features("a", second="x^3"), check=False))
    assert shown.count(" nu = ") == shown.count(" nu_1 = ") == 1 and re.search(r" nu(_1)? = 6\n", shown)


def test_the_unknowns_of_a_trace_avoid_every_parameter():
    shown = str(resolvent.derivation(features("a", scale="m1"), check=False))
    assert "m1_1" not in shown and " m1 = " not in shown and "m1 is" not in shown


def test_a_transform_gives_way_to_names_outside_its_law():
    source, names = "m + z + E(1/(1 + s), s, law=uniform(0, 2))", {"m": "positive", "z": "positive"}
    assert "m_1 = E(1/(x - z_1), x, " in str(resolvent.derivation(source, assume=names, check=False))


def test_words_in_a_product_stand_apart():
    snr, gain, alpha, noise, local = sp.symbols("snr gain alpha noise_var m_local")
    assert latex(snr * gain) == r"\mathrm{gain} \, \mathrm{snr}"
    assert latex(x / (alpha * noise)) == r"\frac{x}{\alpha \, \mathrm{noise\_var}}"
    assert latex(snr * x * alpha) == r"\alpha \, \mathrm{snr} \, x"
    assert latex(2 * local * x) == r"2 m_{\mathrm{local}} x"
    a, b = (Arbitrary(sp.core.symbol.Str(name), x, x) for name in ("train", "test"))
    assert latex(m.MatrixProduct(a, b)) == r"\mathrm{train} \, \mathrm{test}"


def test_a_derivative_is_told_from_the_name_d():
    d, upright = sp.Symbol("d", real=True), r"\frac{\mathrm{{d}}}{\mathrm{{d}} \, d}"
    assert latex(Total(d**2, d)).startswith(upright) and latex(Total(x**2, x)).startswith(r"\frac{d}{d x}")
    assert latex(sp.Derivative(d**2, d)).startswith(r"\frac{\partial}{\partial d}")
    assert resolvent.verify("diff(d^2, d) = 2*d").verdicts[0].latex.startswith(upright)


def test_latex_is_alone_on_stdout(cli):
    run = cli("derive", "snr*gain", "--latex")
    assert run.out.startswith(r"\begin{enumerate}") and run.out.endswith("\\end{enumerate}\n")
    assert "Wrote" in run.err and "Evidence" in run.err


def test_conditions_are_joined_in_words():
    a, b = sp.symbols("a b", positive=True)
    both, other = (a > 1) & sp.Eq(a * b, 1), (b > 2) & (a < 1)
    assert text(both) == "a > 1 and a*b = 1"
    merged = sp.Piecewise((1, both), (1, other), (0, True)).args[0].cond
    assert text(merged).count(" or ") == 1 and text(merged).count(" and ") == 2
