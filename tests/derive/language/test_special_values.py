"""Gamma and the other special functions through each command, against mpmath."""

import mpmath as mp
import pytest
import sympy as sp
from flint import acb, arb, ctx

import resolvent
from resolvent.derive.backends.balls.evaluation import compile_balls
from resolvent.derive.language.printing import latex, text
from resolvent.derive.language.records import FUNCTIONS

x, y = sp.symbols("x y", real=True)


def owens_t(h, a):
    bell = mp.quad(lambda t: mp.exp(-((h * t) ** 2) / 2) / (1 + t * t), mp.linspace(0, a, 9))
    return mp.exp(-h * h / 2) * bell / (2 * mp.pi)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("formula", "reference", "point"),
    [
        ("Gamma(x)", mp.gamma, "-3.0000000001"),
        ("Gamma(x + 1/2)/Gamma(x)", lambda t: mp.rf(t, 0.5), "1e12"),
        ("diff(Gamma(x), x, 3)", lambda t: mp.diff(mp.gamma, t, 3), "-1.5"),
        ("loggamma(x)", mp.loggamma, "2.000000000001"),
        ("loggamma(x)", mp.loggamma, "-2.5"),
        ("factorial(x)", mp.factorial, "170"),
        ("binomial(x, 7)", lambda t: mp.binomial(t, 7), "-3"),
        ("binomial(x, 5/2)", lambda t: mp.binomial(t, 2.5), "1e20"),
        ("diff(binomial(7, x), x)", lambda t: mp.diff(lambda k: mp.binomial(7, k), t), "2.25"),
        ("atan2(-x, -1)", lambda t: mp.pi, "0"),
        ("diff(atan2(1, x), x, 2)", lambda t: 2 * t / (1 + t * t) ** 2, "-1"),
        ("lambertw(x)", mp.lambertw, "-0.3678794411714423"),
        ("diff(lambertw(x), x)", lambda t: mp.diff(mp.lambertw, t), "-0.25"),
        ("owens_t(30, x)", lambda t: owens_t(mp.mpf(30), t), "1e-9"),
        ("owens_t(x, 7/3)", lambda t: owens_t(t, mp.mpf(7) / 3), "-0.3"),
        ("diff(owens_t(x, x), x)", lambda t: mp.diff(lambda u: owens_t(u, u), t), "0.5"),
    ],
)
def test_values_at_hard_points(formula, reference, point):
    with mp.workdps(75):
        expected = reference(mp.mpf(point))
        assert abs(resolvent.evaluate(formula, x=point, digits=50)["value"] / expected - 1) < 1e-48
        assert abs(complex(resolvent.evaluate(formula, x=point)["value"]) / expected - 1) < 1e-12


@pytest.mark.parametrize("name", ["binomial", "atan2", "owens_t"])
@pytest.mark.parametrize("radius", [1e-6, 0.2])
@pytest.mark.parametrize("centre", [(0.1, 1.0), (2.5, -0.5), (-1.5, 3.3)])
def test_a_box_encloses_its_points(name, radius, centre):
    f = compile_balls([FUNCTIONS[name](x, y)], [x, y])
    with ctx.workprec(100):
        (box,) = f([acb(arb(c, radius)) for c in centre])
        for u, v in [(-0.99, -0.99), (-0.99, 0.99), (0.99, 0.99), (0.99, -0.99), (-0.5, 0.99)]:
            (value,) = f([acb(centre[0] + u * radius), acb(centre[1] + v * radius)])
            assert box.is_finite() and box.contains(value)


@pytest.mark.parametrize(
    ("formula", "point", "message"),
    [
        ("Gamma(x)/Gamma(x)", -1, "undefined"),
        ("atan2(x, x)", 0, "undefined"),
        ("diff(atan2(x, -1), x)", 0, "on its cut"),
        ("polygamma(x, 2)", 1, "order of polygamma"),
        ("owens_t(x, 1j)", 1, "complex argument of owens_t"),
        ("x*factorial(10^9)", 1, "a number beyond"),
        ("E(factorial(z^2/100), z) + x", 1, "diverges"),
        ("E(Gamma(1 + x*z^2), z)", "0.01", "diverges"),
        ("$x!!$", 1, "ambiguous"),
        ("$x!=2$", 1, "ambiguous"),
        (r"$\Gamma^2(x)$", 1, "ambiguous"),
    ],
)
def test_refusals(formula, point, message):
    with pytest.raises(resolvent.InputError, match=message):
        resolvent.evaluate(formula, x=point)


@pytest.mark.parametrize("call", ["heaviside({})", "max({}, 1)", "min(3, {})", "relu({})", "leaky_relu({})"])
def test_a_kink_takes_only_the_real_quantities_of_a_complex_parameter(call, tmp_path):
    def at(argument):
        path = tmp_path / "kink.toml"
        path.write_text(f'[parameters]\nt = "complex"\n[outputs]\ny = "{call.format(argument)}"\n')
        return resolvent.evaluate(str(path), t="1+1j")["y"]

    with pytest.raises(resolvent.InputError, match=f"complex argument of {call.partition('(')[0]}"):
        at("2*t")
    expected = 1 if call.startswith("heaviside") else 2
    assert [at("2*re(t)"), at("t*conjugate(t)")] == pytest.approx([expected] * 2, rel=3e-14, abs=0)


def test_under_a_mean():
    def mean(f):
        return mp.quad(lambda z: f(z) * mp.npdf(z), [-mp.inf, -1, 0, mp.inf])

    with mp.workdps(25):
        found = resolvent.evaluate("E(loggamma(1 + z^2) + lambertw(exp(z)), z)", digits=20)["value"]
        assert abs(found - mean(lambda z: mp.loggamma(1 + z * z) + mp.lambertw(mp.exp(z)))) < 1e-19
        # The jump across the cut carries 2π times the density there.
        slope = 2 * mp.pi * mp.npdf(1) - mean(lambda z: 1 / (1 + (z + 1) ** 2))
    assert resolvent.evaluate("diff(E(atan2(z + x, -1), z), x)", x=1)["value"] == pytest.approx(
        slope, rel=1e-12
    )


def test_in_a_system(tmp_path):
    file = tmp_path / "inverse.toml"
    file.write_text(
        '[parameters]\na = "real"\n[unknowns]\nm = "positive"\n[system]\n'
        'equations = ["polygamma(0, m) = a"]\n[outputs]\nslope = "diff(m, a)"\n'
    )
    root = mp.findroot(mp.digamma, 1.5)
    assert resolvent.evaluate(file, a=0)["slope"] == pytest.approx(1 / mp.psi(1, root), rel=1e-13)


@pytest.mark.parametrize(
    ("claim", "verdict"),
    [
        ("Gamma(x + 2) = x*(x + 1)*Gamma(x)", "proved"),
        ("Gamma(x + 2) = x*Gamma(x)", "refuted"),
        ("limit((x + 2)*Gamma(x), x, -2) = 1/2", "proved"),
        ("limit(Gamma(x), x, -inf) = 0", "undecided"),
        ("loggamma(x) = (x - 1/2)*log(x) - x + log(2*pi)/2 + 1/(12*x) + O(1/x^3, x, inf)", "proved"),
        ("polygamma(1, x) = 1/x + 1/(2*x^2) + 1/(6*x^3) + O(1/x^5, x, inf)", "proved"),
        ("lambertw(x*exp(x)) = x", "refuted"),
        ("atan2(-x, -1) = -atan2(x, -1)", "refuted"),
    ],
)
def test_verdicts(claim, verdict):
    assert [found.verdict for found in resolvent.verify(claim).verdicts] == [verdict]


def test_latex_and_sympy_objects():
    assert (
        resolvent.evaluate(r"$\Gamma(x) + \binom{2x}{x} + 2(x + 1)!^2$", x=3)["value"] == 2 + 20 + 2 * 24**2
    )
    whole = sp.gamma(x) + sp.binomial(2 * x, x) + sp.factorial(x) + sp.LambertW(x * sp.exp(x))
    assert resolvent.evaluate(whole, x=3)["value"] == pytest.approx(2 + 20 + 6 + 3, rel=1e-14)
    call = FUNCTIONS["Gamma"](x)
    assert float(call.subs(x, 0.3).evalf()) == pytest.approx(mp.gamma(0.3), rel=1e-14)
    assert (text(call), latex(call)) == ("Gamma(x)", r"\Gamma\left(x\right)")
    assert r"\operatorname{Gamma}" in latex(call * sp.Symbol("Gamma"))


@pytest.mark.parametrize(
    "formula",
    ["Gamma*(x + factorial)", r"$\Gamma(x + \mathrm{factorial})$", r"$\Gamma^1(x + \mathrm{factorial})$"],
)
def test_a_declared_name_comes_first(formula):
    assert resolvent.evaluate(formula, Gamma=2, x=3, factorial=4)["value"] == 14


def test_numba_leaves_them_to_numpy():
    module = resolvent.derivation("Gamma(x)", assume={"x": "[1, 2]"}, backend="numba", check=False)
    assert "Nothing here is compiled" in module.code
