"""The steps that are shown are short, in the author's names, and say what the derivation's own steps say."""

import ast
import json
import math
import re
import tomllib
from functools import cache

import numpy as np
import pytest
import sympy as sp
from places import ROOT
from scipy import special, stats

from resolvent.derive.calculus.folding import Name
from resolvent.derive.calculus.presentation import readable
from resolvent.derive.calculus.settled import settled
from resolvent.derive.language.domains import Domain
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.functions import normal_cdf, relu
from resolvent.derive.language.naming import among
from resolvent.derive.language.notation import as_latex as tree_as_latex
from resolvent.derive.language.notation import as_text as tree_as_text
from resolvent.derive.language.printing import latex, text
from resolvent.derive.language.steps import as_latex, as_text
from resolvent.derive.language.sums import Counting, Onward
from resolvent.evaluation.sources import derived, load
from resolvent.reports.mathml import formula as mathml

CASES = json.loads((ROOT / "tests/cases/fixed_points.json").read_text())
TEXTS = {case["name"]: case["toml"] for case in CASES}
x, y, z = sp.symbols("x y z", real=True)
a, t, q = sp.symbols("a t q", positive=True)
HUBER = {
    "parameters": {"k": "positive", "b": "positive", "tau": "positive", "eps": "(0, 1)"},
    "functions": {"hinge(u)": "relu(k - u)", "psi(y)": "y - prox(hinge, b, y)"},
    "laws": {"noise": "mixture([normal(0, 1), discrete([3])], [1 - eps, eps])"},
    "definitions": {"power": "E(E(psi(e + tau*g)^2, g), e, law=noise)"},
    "outputs": {"ratio": "power/tau^2"},
}


@cache
def shown(name):
    (derivation,) = derived(load(tomllib.loads(TEXTS[name]) if name in TEXTS else HUBER), {}, 60).derivations
    return derivation, readable(derivation.steps, derivation.model)


def displays(steps, show=text):
    formulas = [formula for step in steps for formula in step.formulas]
    with among(formulas):
        return [show(formula) for formula in formulas]


class Reader(dict):
    """Evaluates the displays as Python, in the order in which a reader meets them."""

    def __init__(self, point):
        nodes, weights = np.polynomial.legendre.leggauss(4)
        cells = np.linspace(-8, 8, 1601)[:-1, None] + (nodes + 1) / 200
        self.z, self.weights = cells.ravel(), (stats.norm.pdf(cells) * weights / 200).ravel()
        known = {name: getattr(np, name) for name in ("exp", "log", "sqrt", "sign", "abs", "sinh", "cosh")}
        known |= {"relu": lambda u: np.maximum(u, 0), "heaviside": lambda u: np.heaviside(u, 0.5)}
        known |= {"normal_cdf": special.ndtr, "normal_pdf": stats.norm.pdf, "discrete": zip, "E": self.mean}
        super().__init__(known | point)

    def mean(self, f, law=None):
        return self.weights @ f(self.z) if law is None else sum(w * f(v) for v, w in law)

    def value(self, source):
        class Means(ast.NodeTransformer):
            def visit_Call(self, node):
                self.generic_visit(node)
                if node.func.id == "E":
                    function = f"lambda {ast.unparse(node.args[1])}: {ast.unparse(node.args[0])}"
                    node.args = [ast.parse(function, mode="eval").body]
                return node

        tree = Means().visit(ast.parse(re.sub(r"\blambda\b(?! \w)", "lam", source)))
        value = eval(ast.unparse(tree), self)
        return list(value) if isinstance(value, zip) else value

    def learn(self, display):
        """Take a definition, or else return both sides."""
        left, right = display.split(" = ")
        if (head := re.fullmatch(r"(\w+)(?:\(([\w, ]+)\))?", left)) and head[1] not in {*self, "lambda"}:
            self[head[1]] = self.value(f"lambda {head[2]}: {right}" if head[2] else right)
            return None
        return self.value(left), self.value(right)


POINT = {"delta": 0.7, "eps": 0.2, "s2": 0.3, "lam": 1.4, "tau": 0.8, "alpha": 1.25, "tau2": 0.64}
POINT |= {"x": 0.4, "rho": 0.3, "q": 0.6, "kappa": 0.5}


def by_quadrature(formula):
    """A formula of the derivation itself, at the point."""
    reader = Reader(POINT)
    reader |= {"pi": math.pi}
    return reader.value(text(formula))


WIGNER = pytest.param("spiked_wigner", marks=pytest.mark.slow)


@pytest.mark.parametrize("name", ["lasso", "gardner", WIGNER])
def test_the_displays_say_what_the_derivation_says(name):
    derivation, steps = shown(name)
    reader, checked = Reader(POINT), 0
    for step in steps:
        sides = [pair for display in displays([step]) if (pair := reader.learn(display))]
        if step.reason.startswith(("The system", "It is", "In fixed")):
            (own,) = (s for s in derivation.steps if s.reason == step.reason)
            expected = [[by_quadrature(side) for side in equation.args] for equation in own.formulas]
            np.testing.assert_allclose(sides, expected, rtol=1e-11)
        else:
            # At this point the kinks lie on the ends of the rule's cells.
            np.testing.assert_allclose([left for left, _ in sides], [right for _, right in sides], rtol=1e-11)
        checked += len(sides)
    assert checked >= {"lasso": 6, "gardner": 1, "spiked_wigner": 5}[name]
    for output, value in derivation.outputs.items():
        assert reader[output] == pytest.approx(by_quadrature(value), rel=1e-11)


@pytest.mark.parametrize("name", ["lasso", "state_evolution", "sur_candes", "gardner", WIGNER])
def test_displays_are_short_and_none_is_idle(name):
    _, steps = shown(name)
    lines, typeset = displays(steps), displays(steps, latex)
    assert max(map(len, lines)) <= 270 and max(map(len, typeset)) <= 320
    assert len(set(lines)) == len(lines)
    assert not any(re.fullmatch(r"(.*) = \1", line) or re.search("Piecewise|pi|erf", line) for line in lines)
    assert all("<math" in mathml(source, "") for source in typeset)


def test_lasso_keeps_its_names():
    _, steps = shown("lasso")
    lines = displays(steps)
    assert "mse = E(E((eta(tau*z + x, alpha*tau) - x)**2, z), x, law=signal)" in lines
    assert "tau**2 = s2 + mse/delta" in lines and "lambda = alpha*tau*(1 - active/delta)" in lines
    assert [as_text(steps).count(word) for word in ("relu", "discrete", "mse = ")] == [1, 1, 2]
    assert r"\varphi" in as_latex(steps) and r"\Phi" in as_latex(steps)


@pytest.mark.slow
def test_a_prox_keeps_its_name_under_a_mixture():
    lines = displays(shown("huber")[1])
    assert "power = E(E(psi(e + g*tau)**2, g), e, law=noise)" in lines and lines[-1] == "ratio = power/tau**2"
    assert [line.split("(")[0] for line in lines if "max(" in line] == ["prox"]


def test_the_density_gives_way_to_a_name_of_the_authors():
    model = load("E(relu(z - phi), z)")
    (derivation,) = derived(model, {}, 60).derivations
    assert r"\operatorname{normal\_pdf}\left(\phi\right)" in as_latex(
        readable(derivation.steps, derivation.model)
    )


def test_cases_with_no_value_can_be_shortened():
    (derivation,) = derived(load("E(1/(z + x), z, law=marchenko_pastur(y))"), {}, 60).derivations
    lines = displays(readable(derivation.steps, derivation.model))
    assert lines[-1].startswith("value = ") and max(map(len, lines)) <= 270
    assert len({line.split(" = ", 1)[1] for line in lines[:-1]}) == len(lines) - 1


def test_only_an_exact_instance_is_folded():
    eta = Name(sp.Function("eta")(x, t), sp.sign(x) * relu(abs(x) - t), (x, t))
    head, join, rest = eta.found_in(3 * q * (sp.sign(y + z) * relu(abs(y + z) - a * q)) ** 2)
    assert join(head, rest) == 3 * q * sp.Function("eta")(y + z, a * q) ** 2
    assert eta.found_in(sp.sign(y) * relu(abs(y + z) - a)) is None
    assert eta.found_in(sp.sign(y) * relu(abs(y) - a) ** 2) is None
    head, join, rest = Name(sp.Symbol("share"), 2 / (a + t)).found_in(-2 * q / (a + t))
    assert join(head, rest) == -q * sp.Symbol("share")
    total = Name(sp.Symbol("total"), a + 2 * t)
    assert total.found_in(a + 3 * t + q) is None and total.found_in(q - 2 * a - 4 * t)[2] == q


def test_a_case_goes_only_if_the_whole_domain_settles_it():
    cases, zero, one = sp.Piecewise((a, q < 1), (t, True)), sp.S.Zero, sp.S.One
    assert settled(cases, {q: Domain("real", zero, one)}) == a
    assert settled(cases, {q: Domain("real", zero, one, high_closed=True)}) == cases
    assert settled(sp.Max(0, 1 - q**2), {q: Domain("real", zero, one, high_closed=True)}) == 1 - q**2
    assert settled(abs(1 - 2 * q), {q: Domain("real", zero, one)}) == abs(1 - 2 * q)
    different = sp.Piecewise((normal_cdf(x), x < 0), (normal_cdf(-x), True))
    assert settled(different, {}) == different


def test_a_lattice_mean_prints_as_its_sum():
    k, n = sp.Symbol("k", integer=True), sp.Symbol("n", integer=True, positive=True)
    mean = Expectation(1 / (a + k**2), k, Counting(1, n))
    assert text(t * n * mean) == "t*sum(1/(a + k**2), k, 1, n)"
    assert text(mean**2) == "sum(1/(a + k**2), k, 1, n)**2/n**2"
    assert str(mean**2) == "(sum(1/(a + k**2), k, 1, n)/n)**2"
    assert latex(Expectation(a**k / Onward(0).weight(k), k, Onward(0))).startswith(r"\sum_{k = 0}^{\infty}")


def test_written_formulas_print_their_new_operations():
    formula = "f(sum(a/j, j, 1, len(v))) + prox(abs, a, v[1]) + integral(u, u, 0, a) + subs(a, a, 2)"
    source = {"parameters": {"a": "positive", "v": "vector"}, "functions": {"f(u)": "u^2"}}
    tree = load(source | {"outputs": {"value": formula}}).output_trees()["value"]
    assert tree_as_text(tree) == formula
    assert r"\sum_{j = 1}" in tree_as_latex(tree) and r"\operatorname{prox}" in tree_as_latex(tree)
