"""Conditions, optima and iterations, in modules and in balls, against SciPy and mpmath."""

from functools import cache

import mpmath as mp
import numpy as np
import pytest
import sympy as sp
from scipy.optimize import brentq, fsolve, minimize_scalar
from scipy.special import expit

import resolvent
from resolvent.derive.backends.balls.branch import NoRootError, SeveralRootsError, all_roots
from resolvent.derive.backends.balls.digits import precise_outputs
from resolvent.derive.backends.balls.stages import Evaluation
from resolvent.derive.backends.numpy.loading import load_module
from resolvent.derive.backends.numpy.module import module_text
from resolvent.derive.language.errors import InputError
from resolvent.evaluation.sources import derived, load

NODES = np.arange(-12, 12, 0.02)
WEIGHTS = 0.02 * np.exp(-(NODES**2) / 2) / np.sqrt(2 * np.pi)


def document(unknowns, **system):
    return {"parameters": {"a": "real"}, "unknowns": unknowns, "system": system}


def started(start, domain="real"):
    return {"domain": domain, "start": start}


class Both:
    """A system in the parameter a, as a module and in balls."""

    def __init__(self, unknowns, **system):
        self.kernels, self.names = derived(load(document(unknowns, **system)), {}, 60).kernels, [*unknowns]
        self.module = load_module(module_text(self.kernels[0], guarded=True), "choice")

    def precise(self, a, digits=17):
        return precise_outputs(self.kernels, {"a": sp.Rational(str(a))}, digits)

    def agree(self, a, expected, rel=1e-12):
        result, precise = self.module.evaluate(a=a), self.precise(a)
        assert [getattr(result, x) for x in self.names] == pytest.approx(expected, rel=rel, abs=0)
        assert [float(precise[x].text) for x in self.names] == pytest.approx(expected, rel=rel, abs=0)

    def refuse(self, a, words, error=NoRootError):
        status = "several_roots" if error is SeveralRootsError else "no_convergence"
        assert self.module.evaluate(a=a, on_error="nan").status == status
        with pytest.raises(error, match=words):
            self.precise(a)


def root(f, low, high):
    return brentq(f, low, high, xtol=1e-300, rtol=1e-15)


def test_a_condition_picks_the_root():
    both = Both({"x": "real"}, equations=["x = tanh(2*x + a)"], given=["x > 0.5"])
    both.agree(0.1, [root(lambda x: x - np.tanh(2 * x + 0.1), 0.5, 1)])
    both.refuse(-2, "The condition x > 1/2 excludes -0.999")


def test_a_root_on_the_edge_of_a_strict_condition_is_excluded():
    Both({"x": "real"}, equations=["x^3 = a*x"], given=["x > 0"]).agree(4, [2])
    both = Both({"x": "real"}, equations=["x^3 = a*x"], given=["x >= 0"])
    both.refuse(4, "two real roots that meet the conditions", SeveralRootsError)


def test_a_start_that_leads_to_an_excluded_root_yields_to_the_only_admissible_one():
    both = Both({"x": started(0.1)}, equations=["x = tanh(2*x + a)"], given=["x^2 > 0.9"])
    both.agree(0.1, [root(lambda x: x - np.tanh(2 * x + 0.1), 0.5, 1)])
    both.refuse(0, "does not meet the conditions", SeveralRootsError)


def test_a_condition_may_hold_a_mean():
    both = Both({"x": "real"}, equations=["x^2 = a"], given=["E(tanh(x + z), z) < 0"])
    both.agree(9, [-3])


def test_the_global_minimum_and_a_tie():
    both = Both({"m": "real"}, potential="m^2/2 - log(cosh(2*(m + a)))/2", select="minimum")
    both.agree(-0.01, [root(lambda m: m - np.tanh(2 * m - 0.02), -1, -0.5)])
    both.refuse(0, "tied", SeveralRootsError)
    assert float(both.precise(1e-30)["m"].text) > 0


def test_an_optimum_on_a_closed_end_is_that_end():
    both = Both({"x": "[0, 1]"}, potential="-(x - a)^2", select="maximum")
    for a in (2, -1, 0.3, 1e-9, 1):
        both.agree(a, [min(max(a, 0), 1)], rel=0)


def test_on_a_face_of_a_box_the_other_unknowns_are_stationary():
    both = Both({"x": "[0, 1]", "y": "real"}, potential="(x - a)^2 + (y - x)^2 + y^4", select="minimum")
    both.agree(3, [1, root(lambda y: y - 1 + 2 * y**3, 0, 1)])


def test_an_optimum_at_a_corner():
    both = Both({"x": "real"}, potential="(x - a)^2/2 + abs(x - 1)", select="minimum")
    both.agree(0.5, [1], rel=0)
    both.agree(3, [2])


@pytest.mark.parametrize(
    ("domain", "potential", "words"),
    [
        ("positive", "(x + a)^2", "open end 0"),
        ("[0, inf)", "x^2*exp(-x) + a*exp(-x/2) + 1", "goes to inf"),
        ("real", "x^2 + a/(x - 3.3)", "near x = 3.3, at a pole"),
        ("real", "x^2 + a*log((x - 3.3)^2)", "near x = 3.3, at a pole"),
    ],
)
def test_an_optimum_that_is_not_attained_is_refused(domain, potential, words):
    Both({"x": domain}, potential=potential, select="minimum").refuse(0.01, f"not attained.*{words}")


@pytest.mark.slow
@pytest.mark.parametrize("noise", [1e-8, 1e8])
def test_the_best_ridge_at_any_scale(noise):
    model = {
        "parameters": {"s": "positive", "t": {"domain": "positive", "minimises": "risk"}},
        "unknowns": {"k": "positive"},
        "system": {"equations": ["k = t + k/(2 + 2*k)"]},
        "outputs": {"risk": "(k^2 + s/2)/((1 + k)^2 - 1/2)"},
    }
    assert resolvent.evaluate(model, s=noise)["t"] == pytest.approx(noise / 2, rel=1e-12, abs=0)


def wigner_potential(q, a, rho=0.05):
    def mean(x):
        field = (a * q * x + np.sqrt(a * q) * NODES) / np.sqrt(rho)
        return WEIGHTS @ np.log(1 - rho + rho * np.exp(-a * q / (2 * rho)) * np.cosh(field))

    return rho * mean(rho**-0.5) + (1 - rho) * mean(0) - a * q**2 / 4


@cache
def wigner(rho):
    inner = f"1 - {rho} + {rho}*exp(-a*q/(2*{rho}))*cosh((a*q*x + sqrt(a*q)*z)/sqrt({rho}))"
    law = f"discrete([-1/sqrt({rho}), 0, 1/sqrt({rho})], [{rho}/2, 1 - {rho}, {rho}/2])"
    model = document({"q": "[0, 1]"}, potential=f"E(E(log({inner}), z), x, law={law}) - a*q^2/4")
    model["system"]["select"], model["parameters"]["a"] = "maximum", "positive"
    return derived(load(model), {}, 60).kernels


@pytest.mark.slow
def test_the_sparse_spiked_wigner_model_has_three_roots_and_jumps():
    kernels = wigner(0.05)
    problem, choice = Evaluation(kernels, {"a": sp.Rational(9, 10)}).choice(0, 0)
    extrema = [
        minimize_scalar(lambda q, s=s: s * wigner_potential(q, 0.9), bounds=ends, options={"xatol": 1e-9}).x
        for s, ends in ((1, (0.02, 0.3)), (-1, (0.5, 1)))
    ]
    roots = all_roots(problem)[0]
    assert [float(r.balls[0].real) for r in roots] == pytest.approx([0, *extrema], rel=1e-5, abs=0)
    assert [*roots[0].exact.values()] == [0]
    assert choice.root.overlaps(roots[2])
    result = load_module(module_text(kernels[0], guarded=True), "wigner").evaluate(a=[0.73, 0.9])
    assert [*result.q] == pytest.approx([0, extrema[1]], rel=1e-5, abs=0)


@pytest.mark.slow
def test_an_optimum_too_near_an_end_for_float64():
    """Just past a continuous transition, q is a - 1 to first order."""
    near = precise_outputs(wigner(0.9), {"a": 1 + sp.Rational(1, 10**10)}, 10)
    assert float(near["q"].text) == pytest.approx(1e-10, rel=1e-8)
    assert precise_outputs(wigner(0.9), {"a": sp.S.One}, 10)["q"].text == "0"


def test_the_iteration_of_the_logistic_map():
    both = Both({"x": started(0.3, "[0, 1]")}, equations=["x = a*x*(1 - x)"], select="iteration")
    for a in (0.5, 2.5, 2.99, 1 + 2**-20):
        both.agree(a, [max((a - 1) / a, 0)], rel=1e-9)
    both.refuse(3.2, "cycle")
    both.refuse(4.9, "leaves the domain")


def test_the_iteration_passes_a_bottleneck_only_if_it_is_open():
    both = Both({"x": started(-1)}, equations=["x = x + (x^2 + a)*(2 - x)/10"], select="iteration")
    both.agree(1e-10, [2])
    both.agree(-1e-10, [-1e-5])


def test_a_start_on_a_repelling_point_stays():
    both = Both({"x": started("a")}, equations=["x = tanh(2*x)"], select="iteration")
    both.agree(0, [0])
    both.agree(-1e-20, [root(lambda x: x - np.tanh(2 * x), -1, -0.5)])


def test_an_iteration_that_diverges_or_has_another_form():
    Both({"x": started(1)}, equations=["x = a*x + 1"], select="iteration").refuse(1, "diverges")
    with pytest.raises(InputError, match="unknown = formula"):
        Both({"x": started(1)}, equations=["x^2 = a"], select="iteration")


@pytest.mark.slow
def test_an_iteration_with_means_moves_all_at_once():
    field = "tanh(a*(1.3*m + sqrt(q)*z))"
    unknowns = {"m": started(0.5), "q": started(0.5, "[0, 1]")}
    both = Both(unknowns, equations=[f"m = E({field}, z)", f"q = E({field}^2, z)"], select="iteration")
    m = q = 0.5
    for _ in range(3000):
        spins = np.tanh(2 * (1.3 * m + np.sqrt(q) * NODES))
        m, q = WEIGHTS @ spins, WEIGHTS @ spins**2
    both.agree(2, [m, q])
    both.agree(0.5, [0, 0])


@pytest.mark.slow
def test_a_correlation_is_found_inside_and_on_its_closed_end():
    equations = [
        "q = a*E(tanh(sqrt(q)*z)^2, z) + 0.05",
        "c*q = a*E(tanh(u)*tanh(w), [u, w], cov=[[q, c*q], [c*q, q]]) + 0.05",
    ]
    both = Both({"q": started(1, "positive"), "c": started(0.3, "[0, 1]")}, equations=equations)
    z, weights = NODES[::5], 5 * WEIGHTS[::5]

    def variance(a):
        return root(lambda q: q - a * WEIGHTS @ np.tanh(np.sqrt(q) * NODES) ** 2 - 0.05, 0.01, 5)

    def gap(c):
        other = np.tanh(np.sqrt(q) * (c * z[:, None] + np.sqrt(1 - c * c) * z)) @ weights
        return c * q - 2.68 * weights @ (np.tanh(np.sqrt(q) * z) * other) - 0.05

    q = variance(2.68)
    both.agree(2.68, [q, root(gap, 0, 0.9)])
    both.agree(1, [variance(1), 1])


def test_a_root_on_an_open_end_does_not_count():
    both = Both({"c": started(0.5, "(0, 1)")}, equations=["c = 1 - a*(1 - c)"])
    both.refuse(0.5, "no root")


@pytest.mark.slow
def test_a_root_with_a_mean_is_refined_to_many_digits():
    both = Both({"q": "positive"}, equations=["q = 2*E(tanh(sqrt(q)*z)^2, z) + a"])
    found = both.precise(0.05, 28)["q"]
    with mp.workdps(32):
        q = mp.mpf(found.text)
        mean = mp.quad(lambda z: 2 * mp.tanh(mp.sqrt(q) * z) ** 2 * mp.npdf(z), [0, 1, 3, 7, 14])
        assert abs(q - 2 * mean - mp.mpf(1) / 20) < 1e-27
    assert found.certified


@pytest.mark.slow
def test_many_unknowns_are_found_in_float64():
    equations = [f"m{i} = tanh((m{(i - 1) % 9} + m{(i + 1) % 9})*0.7 + a/{i + 1})" for i in range(9)]
    both = Both({f"m{i}": started(0.9) for i in range(9)}, equations=equations)

    def residuals(m):
        return m - np.tanh((np.roll(m, 1) + np.roll(m, -1)) * 0.7 + 0.1 / np.arange(1, 10))

    both.agree(0.1, [*fsolve(residuals, np.ones(9), xtol=1e-13)])


def test_a_sole_root_that_escapes_newtons_method():
    both = Both({"m": "real"}, equations=["m + sinh(10000*(m - a)) = 2*a"])
    both.agree(0.3, [root(lambda m: m + np.sinh(1e4 * (m - 0.3)) - 0.6, 0.3, 0.31)])
    Both({"m": "real"}, equations=["m^3 + m/10^26 = a"]).agree(1e-50, [1e-24])


@pytest.mark.slow
def test_a_repelling_root_is_noted_along_a_sweep():
    model = document({"m": started(0.01)}, equations=["m = tanh(a*m)"])
    notes = resolvent.evaluate(model, a=[0.5, 0.8, 2, 3]).notes
    (note,) = (note for note in notes if "repelling" in note)
    assert "unstable" in note
    assert "spectral radius 2)" in note
    assert "at 2 of the 4 points" in note
    assert not any("repelling" in note for note in resolvent.evaluate(model, a=0.5).notes)


@pytest.mark.slow
def test_logistic_regression_from_a_poor_start_and_past_its_threshold():
    """Newton's method alone stops at a singular Jacobian on the way."""
    s = "sigmoid(prox(softplus, t, -b*sqrt(5)*v + sqrt(a)*c*z))"
    equations = [
        f"a^2*c^2 = E(2*sigmoid(sqrt(5)*v)*(t*{s})^2, [v, z])",
        f"E(sigmoid(sqrt(5)*v)*v*{s}, [v, z]) = 0",
        f"1 - a = E(2*sigmoid(sqrt(5)*v)/(1 + t*{s}*(1 - {s})), [v, z])",
    ]
    unknowns = {name: started(x, "positive") for name, x in {"b": 1.1, "c": 3, "t": 1}.items()}
    model = document(unknowns, equations=equations) | {"parameters": {"a": "(0, 1)"}}
    module = load_module(module_text(derived(load(model), {}, 60).kernels[0], guarded=True), "logistic")
    result = module.evaluate(a=[0.3, 0.8], on_error="nan")
    assert [*result.status] == ["ok", "no_convergence"]
    b, c, t = result.b[0], result.c[0], result.t[0]
    v, weights = NODES[::4, None], 16 * np.outer(WEIGHTS[::4], WEIGHTS[::4])
    x = -b * np.sqrt(5) * v + np.sqrt(0.3) * c * v.T
    low, high = x - t, x
    for _ in range(55):
        p = (low + high) / 2
        low, high = np.where(p + t * expit(p) > x, [low, p], [p, high])
    slope, weights = expit(p), 2 * weights * expit(np.sqrt(5) * v)
    means = [np.sum(weights * f) for f in ((t * slope) ** 2, v * slope, 1 / (1 + t * slope * (1 - slope)))]
    assert means == pytest.approx([(0.3 * c) ** 2, 0, 0.7], rel=1e-11, abs=1e-11)
