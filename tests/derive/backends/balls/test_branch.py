"""The rule that picks a root, against closed forms and scalar root finders."""

import cmath
import math
from itertools import product

import mpmath as mp
import numpy as np
import pytest
import sympy as sp
from kernels_by_hand import at, kernel, system
from scipy.optimize import brentq

from resolvent.derive.backends.balls.roots import check_branch, survey
from resolvent.derive.backends.balls.stages import Evaluation
from resolvent.derive.kernel.stages import Assignment
from resolvent.derive.language.domains import NONNEGATIVE, POSITIVE, REAL, UPPER, Domain
from resolvent.derive.language.errors import RootError

m, q, b, h = sp.symbols("m q b h", real=True)
a1, a2, xi, beta, psi, noise = sp.symbols("a1 a2 xi beta psi noise", positive=True)
z, g, w = sp.symbols("z g w")
HALF, THIRD = sp.S.Half, sp.Rational(1, 3)
COMPLEX = Domain("complex")


def interval(low, high, closed=False):
    return Domain(low=sp.S(low), high=sp.S(high), low_closed=closed, high_closed=closed)


def single(residual, domain=REAL, start=None):
    return kernel([b, h], [system([(residual, 0)], {m: domain}, {m: start})])


def magnet(domain, start=None):
    return kernel([b, h], [system([(m, sp.tanh(b * m + h))], {m: domain}, {m: start})])


def root(model, **point):
    return check_branch([model], at(**{"b": 0, "h": 0, **point})).root["m"]


def method(model, **point):
    return Evaluation([model], at(**point)).choice(0, 0)[1].how


def close(expected):
    return pytest.approx(expected, rel=1e-13, abs=0)


def test_several_roots_are_listed_with_advice():
    with pytest.raises(RootError) as refusal:
        root(magnet(POSITIVE), b="1.5", h="-0.01")
    assert str(refusal.value) == (
        "test.toml, [unknowns] m: two positive roots at b=1.5, h=-0.01 (0.02 and 0.854).\n"
        'Narrow the domain, for example m = "(0.4, inf)", or give a start.'
    )


def test_a_root_outside_the_domain_is_ignored():
    model = kernel([beta], [system([(a1**2, beta)], {a1: POSITIVE})])
    assert check_branch([model], at(beta=4)).root == {"a1": 2}
    assert "Descartes" in survey(model, [at(beta=4)])


@pytest.mark.parametrize(
    ("residual", "domain", "expected"),
    [
        ((m - THIRD) * (m - 2), interval(THIRD, 3), 2),
        ((m - THIRD) * (m + 2), interval(THIRD, 3, closed=True), 1 / 3),
        ((m**2 - 2) * (m - 2), interval(sp.sqrt(2), 3), 2),
        (m * (m + 1), NONNEGATIVE, 0),
        ((m**2 - 2) ** 2, POSITIVE, math.sqrt(2)),
        ((m**2 - 3 * m + 2) / (m - 1), REAL, 2),
        (sp.sqrt(m + 1) - m + 1, REAL, 3),
        (m ** sp.Rational(-3, 2) - 8, POSITIVE, 0.25),
        (sp.Abs(m - 1) - 2 * m, REAL, 1 / 3),
        (sp.Max(m, 0) + sp.Min(m, 1) - 5, REAL, 4),
        (m**2 - sp.pi, POSITIVE, math.sqrt(math.pi)),
        (m**2 - 2 * sp.sqrt(2) * m + 2, REAL, math.sqrt(2)),
    ],
)
def test_algebraic_equations_are_counted(residual, domain, expected):
    model = single(residual, domain)
    assert root(model) == close(expected)
    assert "counted exactly" in method(model, b=0, h=0)
    assert ("rounding" in method(model, b=0, h=0)) == residual.has(sp.pi, sp.sqrt(2))


@pytest.mark.parametrize("residual", [(m - THIRD) ** 2 - b, sp.exp(m - THIRD) - 1 - (m - THIRD) - b])
@pytest.mark.parametrize("gap", ["1e-6", "1e-30", "1e-80"])
def test_a_close_pair_is_neither_missed_nor_invented(residual, gap):
    with pytest.raises(RootError, match="two real roots"):
        root(single(residual), b=gap)
    with pytest.raises(RootError, match="no real root"):
        root(single(residual), b=f"-{gap}")


def test_counting_in_several_unknowns():
    circle = kernel([b], [system([(m**2 + q**2, b), (m + q, 2)], {m: REAL, q: REAL})])
    assert root(circle, b=2) == 1
    with pytest.raises(RootError, match=r"two real roots .*\(\(0, 2\) and \(2, 0\)\)"):
        root(circle, b=4)
    with pytest.raises(RootError, match="no real root"):
        root(circle, b="1.99999999999999999999")
    with pytest.raises(RootError, match="infinitely many"):
        root(kernel([b], [system([(m * q, b), (2 * m * q, 2 * b)], {m: REAL, q: REAL})]), b=1)


@pytest.mark.parametrize("factor", [m, m + q + 1])
def test_a_family_of_roots_outside_the_domain_does_not_count(factor):
    equations = [(factor * (m - 2 * q), 0), (factor * (q - 3), 0)]
    assert root(kernel([], [system(equations, {m: POSITIVE, q: POSITIVE})])) == 6


def test_counting_complex_roots():
    assert root(single(m**2 + 4, UPPER)) == 2j
    assert root(single((m - 1) * (m - sp.I - 2) * (m + sp.I), UPPER)) == 2 + 1j
    assert root(single((m**2 - 2) * (m - sp.I), POSITIVE)) == close(math.sqrt(2))
    with pytest.raises(RootError, match="three complex roots"):
        root(single(m**3 - 2, COMPLEX))


def test_a_large_system_with_a_proof_of_uniqueness_is_not_searched():
    v = sp.symbols("v:7", positive=True)
    weights = np.array([[1 + (i * j + i + j) ** 3 % 11 for j in range(7)] for i in range(7)])
    equations = [
        (v[i], 1 / (1 + sum(int(c) * s for c, s in zip(weights[i], v, strict=True)))) for i in range(7)
    ]
    model = kernel([], [system(equations, dict.fromkeys(v, POSITIVE))])
    expected = np.ones(7)
    for _ in range(500):
        expected = (expected + 1 / (1 + weights @ expected)) / 2
    assert list(check_branch([model], {}).root.values()) == close(list(expected))
    assert "no other can exist, by contraction" in method(model)


@pytest.mark.parametrize("nu", ["0", "1/10"])
def test_two_layer_system_over_its_range(nu):
    u, weight = sp.sqrt(noise * beta), b + xi / (1 + xi * a1 * a2)
    equations = [(a1, beta / (u + a2 * weight)), (a2, psi / (u + a1 * weight))]
    model = kernel([xi, b, beta, psi, noise], [system(equations, {a1: POSITIVE, a2: POSITIVE})])
    for values in product(["1e-4", "1", "1e4"], ["1e-4", "1", "1e4"], ["1e-12", "0.3", "1e12"]):
        point = at(xi="1/4", b=nu, **dict(zip(["beta", "psi", "noise"], values, strict=True)))
        found = check_branch([model], point).root
        # The product a1·a2 solves one equation, which is monotone while h < min(beta, psi).
        with mp.workdps(40):
            (ratio, other, variance), low, high = map(mp.mpf, values), mp.mpf("1e-40"), mp.mpf("1e40")
            for _ in range(70):
                chi = mp.sqrt(low * high)
                level = mp.mpf(nu) * chi + chi / (4 + chi)
                below = level < min(ratio, other) and variance * ratio * chi < (ratio - level) * (
                    other - level
                )
                low, high = (chi, high) if below else (low, chi)
        assert found["a1"] * found["a2"] == close(float(chi))


@pytest.mark.parametrize("coupling", [500, 10**6])
def test_a_root_next_to_an_open_end_is_inside(coupling):
    assert root(magnet(interval(HALF, 1)), b=coupling) == 1
    with pytest.raises(RootError, match="no root"):
        root(magnet(interval(1, 2, closed=True)), b=coupling)


def test_a_root_on_an_open_end_is_outside():
    assert root(magnet(POSITIVE), b=2) == close(brentq(lambda x: x - math.tanh(2 * x), 0.5, 1, xtol=1e-16))
    assert root(magnet(NONNEGATIVE), b="0.5") == 0
    assert root(magnet(POSITIVE), b=1 + sp.Rational(1, 10**50)) == close(math.sqrt(3e-50))
    for coupling in ("0.5", "1"):
        with pytest.raises(RootError, match="no positive root"):
            root(magnet(POSITIVE), b=coupling)


@pytest.mark.parametrize(
    "residual",
    [
        sp.tanh(m) - 1,
        sp.exp(-(m**2)),
        sp.exp(m) / (m - THIRD),
        sp.Piecewise((m + 1, m > THIRD), (m - 1, True)),
    ],
)
def test_asymptotes_poles_and_jumps_are_not_roots(residual):
    with pytest.raises(RootError, match=r"no real root.*searched"):
        root(single(residual))


def test_the_scan_finds_roots_of_any_size_and_between_poles():
    assert root(single(sp.log(m) + 600, POSITIVE)) == close(math.exp(-600))
    assert root(single(sp.log(m - 7) + 20)) == close(7 + math.exp(-20))
    assert root(single(sp.log(m - 7) - sp.log(7 + HALF - m) - sp.log(4))) == close(7.4)
    with pytest.raises(RootError, match=r"\(0 and 47\)"):
        root(single(sp.sinh(m) - m / (m - 47), interval(-1, 99)))
    with pytest.raises(RootError, match=r"\(4.49, 7.73 and 10.9\)"):
        root(single(sp.tan(m) - m, interval(0, 12)))
    with pytest.raises(RootError, match=r"at least \d+ real roots"):
        root(single(sp.sin(m) - THIRD))


def test_search_in_several_unknowns():
    def pair(domain):
        return kernel([b], [system([(m, sp.tanh(b * q)), (q, sp.tanh(b * m))], {m: domain, q: domain})])

    assert root(pair(POSITIVE), b=2) == close(brentq(lambda x: x - math.tanh(2 * x), 0.5, 1, xtol=1e-16))
    with pytest.raises(RootError, match="three real roots"):
        root(pair(REAL), b=2)
    with pytest.raises(RootError, match="no positive root"):
        root(pair(POSITIVE), b="0.5")


@pytest.mark.parametrize(("start", "multiple"), [("1.5", 0), ("1.6", 1), ("4.7", 1), ("-7.8", -2)])
def test_a_start_does_not_jump_over_roots(start, multiple):
    model = single(sp.sin(m), interval(-8, 8), start=h)
    branch = check_branch([model], at(b=0, h=start))
    assert branch.root["m"] == close(multiple * math.pi)
    assert sorted(round(other["m"].real / math.pi) for other in branch.others) == [
        k for k in range(-2, 3) if k != multiple
    ]


def test_iteration_takes_over_when_newton_stalls():
    model = magnet(POSITIVE, sp.Rational(1, 10))
    assert root(model, b=2) == close(brentq(lambda x: x - math.tanh(2 * x), 0.5, 1, xtol=1e-16))
    assert "iteration" in method(model, b=2, h=0)
    with pytest.raises(RootError, match="no real root is reached from the start 1"):
        root(single(m**2 + 1, start=1))


@pytest.mark.parametrize("domain", [UPPER, COMPLEX])
@pytest.mark.parametrize("ratio", ["1/4", "1", "4"])
@pytest.mark.parametrize("real", ["-3", "0", "1/4", "0.2500001", "1", "9/4", "4", "9", "1e6"])
def test_the_spectral_root_keeps_its_branch_at_the_edges(real, ratio, domain):
    stages = [Assignment(w, 1 - beta - z), system([(g, 1 / (w - beta * z * g))], {g: domain}, spectral=z)]
    point = at(beta=ratio, z=sp.Rational(real) + sp.I / 10**12)
    with mp.workdps(60):
        c, s = mp.mpf(ratio), mp.mpc(mp.mpf(real), "1e-12")
        radical = mp.sqrt(s - (1 - mp.sqrt(c)) ** 2) * mp.sqrt(s - (1 + mp.sqrt(c)) ** 2)
        expected = complex((1 - c - s + radical) / (2 * c * s))
    assert check_branch([kernel([beta, z], stages)], point).root["g"] == close(expected)


def test_a_spectral_system_with_an_unknown_that_grows():
    equations = [(g, -1 / w), (w, z + g)]
    model = kernel([z], [system(equations, {g: UPPER, w: UPPER}, spectral=z)])
    s = 1 + 1e-9j
    expected = (cmath.sqrt(s - 2) * cmath.sqrt(s + 2) - s) / 2
    assert check_branch([model], at(z=1 + sp.I / 10**9)).root == close({"g": expected, "w": s + expected})


def test_two_decaying_roots_are_refused():
    model = kernel([z], [system([((z * g + 1) * (z * g + 5), g)], {g: UPPER}, spectral=z)])
    with pytest.raises(RootError, match="two roots"):
        check_branch([model], at(z=sp.I))


def test_survey_proves_uniqueness_where_it_can():
    points = [at(beta=k, psi=2) for k in (1, 2, 3)]
    for rhs, proof in [(beta + psi * a1 / (1 + a1), "Descartes"), (beta * sp.exp(-psi * a1), "monotonicity")]:
        assert proof in survey(kernel([beta, psi], [system([(a1, rhs)], {a1: POSITIVE})]), points)


@pytest.mark.parametrize("residual", [m - 1 / m, m - sp.tanh(2 * m), sp.tan(m) + m, m**3 - m + b])
def test_survey_proves_nothing_false(residual):
    with pytest.raises(RootError, match="roots"):
        survey(single(residual), [at(b=0, h=0)])


def test_survey_finds_a_narrow_region_between_its_points_unless_pinned():
    model, points = single(m**3 - m / 10**6 - b + 7), [at(b=10 * k, h=0) for k in range(1, 6)]
    with pytest.raises(RootError, match="three real roots at b=7"):
        survey(model, points)
    assert "Of 5 given points, exactly one was found at 5 (counted exactly)." in survey(
        model, points, pinned=True
    )


def test_survey_reports_the_points_without_a_root():
    text = survey(magnet(POSITIVE), [at(b=k, h=0) for k in ("0.5", "0.7", "2")])
    assert "not proved" in text
    assert "exactly one was found at 1 (searched" in text
    assert "no root was found at 2" in text
    with pytest.raises(RootError, match="None of the 2 points"):
        survey(magnet(POSITIVE), [at(b=k, h=0) for k in ("0.5", "0.7")])
