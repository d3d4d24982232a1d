"""`transitions`, against closed forms, SciPy and mpmath."""

import math

import mpmath
import numpy as np
import pytest
from scipy.optimize import brentq, minimize_scalar

import resolvent
from resolvent import InputError

HOPFIELD = [
    "m = erf(m/sqrt(2*a*r))",
    "C = sqrt(2/(pi*a*r))*exp(-m^2/(2*a*r))",
    "r = 1/(1 - C)^2",
]
# The field at which the magnet at beta = 2 loses its metastable root.
SPINODAL = math.sqrt(0.5) - math.atanh(math.sqrt(0.5)) / 2
REAL, UNIT = {"x": "real"}, {"x": "[0, 1]"}


def model(unknowns, domain="real", **system):
    return {"parameters": {"a": domain}, "unknowns": unknowns, "system": system}


def assert_found(found, expected, tolerance=2e-10):
    assert [x.kind for x in found] == [kind for kind, _ in expected]
    assert [x.at for x in found] == pytest.approx([at for _, at in expected], abs=tolerance)
    assert found.followed


def hopfield_capacity():
    def load(y):
        return (mpmath.erf(y) / y - 2 / mpmath.sqrt(mpmath.pi) * mpmath.exp(-y * y)) ** 2 / 2

    return load(mpmath.findroot(lambda y: mpmath.diff(load, y), 1.5))


@pytest.mark.parametrize(
    ("source", "sweep", "expected"),
    [
        (model(REAL, equations=["x = tanh(a*x)"]), "0.5:2:2", [("bifurcation", 1)]),
        (model({"x": "(0, 1)"}, equations=["x = tanh(a*x)"]), "1:30:2", [("bifurcation", 1)]),
        (model(REAL, equations=["x = tanh(2*(x + a))"]), "1,-1", [("fold", SPINODAL), ("fold", -SPINODAL)]),
        (model(REAL, equations=["x = tanh(2*(x + a))"], given=["x > 0"]), "-1,1", [("fold", -SPINODAL)]),
        (model(UNIT, equations=["x = a*x*(1 - x)"]), "0.5,3.5", [("bifurcation", 1), ("bifurcation", 3)]),
        (
            model(REAL, potential="a*x^2/2 - x^4/4 + x^6/6"),
            "-0.5,0.5",
            [("bifurcation", 0), ("crossing", 3 / 16), ("fold", 1 / 4)],
        ),
        # A closed branch between the only two points, and two folds next to a cusp.
        (model(REAL, equations=["x^2 + a^2 = 1"]), "-3,3", [("fold", -1), ("fold", 1)]),
        (model(REAL, equations=["x^3 - 3*x/10^4 = a"]), "-1,2", [("fold", -2e-6), ("fold", 2e-6)]),
        (model(REAL, equations=["x = 2*abs(x) + a"]), "-1,2", [("fold", 0)]),
        # A slope that changes sign through a pole is no bifurcation.
        (model(REAL, equations=["x = x/a"]), "-0.7,0.6", []),
        # Two eigenvalues at once, and a complex pair.
        (
            model({"x": "real", "y": "real"}, equations=["x = tanh(a*x)", "y = tanh(a*y)"]),
            "0.5,2",
            [("bifurcation", 1)],
        ),
        (
            model({"x": "positive", "y": "positive"}, equations=["x = a*x*(1 - y)", "y = x"]),
            "1.5,2.5",
            [("bifurcation", 2)],
        ),
        # Optima on the ends, where the gradient does not vanish.
        (model(UNIT, potential="-(x - a)^2", select="minimum"), "0.2,0.9", [("crossing", 0.5)]),
        (model(UNIT, potential="(x - a)^2", select="minimum"), "-1,0.5", [("bifurcation", 0)]),
        (model({"x": "positive"}, "positive", equations=["x = a + x/(2 + 2*x)"]), "1e-8:10:3:log", []),
    ],
)
def test_known_transitions(source, sweep, expected):
    assert_found(resolvent.transitions(source, a=sweep), expected)


@pytest.mark.parametrize("ends", ["0.43,1.337", "0.433,1.135", "0.25,1.64"])
def test_a_bifurcation_counts_once_whichever_branches_show_it(ends):
    def gain(x):
        return math.atanh(x) / (math.tanh(x) + x * x / 5)

    source = model({"x": "real", "y": "real"}, equations=["x = tanh(a*y)", "y = tanh(x) + x^2/5"])
    fold = minimize_scalar(gain, (0.01, 0.1, 0.5), tol=1e-10).fun
    assert_found(resolvent.transitions(source, a=ends), [("fold", fold), ("bifurcation", 1)])


def test_a_small_field_turns_the_pitchfork_into_a_fold():
    def field(beta):
        m = math.sqrt(1 - 1 / beta)
        return m - math.atanh(m) / beta - 1e-6

    found = resolvent.transitions(model(REAL, equations=["x = tanh(a*(x + 1/10^6))"]), a="0.5,2")
    assert_found(found, [("fold", brentq(field, 1, 2, xtol=1e-15))], 1e-9)


@pytest.mark.parametrize(
    "source",
    [
        model({"m": "[0, 1]", "r": "positive", "C": "nonnegative"}, "positive", equations=HOPFIELD),
        model({"y": "positive"}, "positive", equations=["erf(y) = y*(sqrt(2*a) + 2/sqrt(pi)*exp(-y^2))"]),
    ],
)
def test_the_hopfield_capacity(source):
    assert_found(resolvent.transitions(source, a="0.01:0.2:3"), [("fold", float(hopfield_capacity()))])


@pytest.mark.slow
def test_digits():
    source = model({"m": "[0, 1]", "r": "positive", "C": "nonnegative"}, "positive", equations=HOPFIELD)
    (fold,) = resolvent.transitions(source, a="0.1,0.2", digits=30)
    with mpmath.workdps(50):
        assert abs(fold.at - hopfield_capacity()) < 1e-30
    landau = resolvent.transitions(model(REAL, potential="a*x^2/2 - x^4/4 + x^6/6"), a="-1,1", digits=14)
    assert [x.text for x in landau] == ["0", "0.18750000000000", "0.25000000000000"]
    (met,) = resolvent.transitions(
        model(REAL, equations=["(x - exp(a))*(x - 2 + a) = 0"]), a="0,1", digits=25
    )
    with mpmath.workdps(40):
        assert abs(met.at - (2 - mpmath.lambertw(mpmath.e**2))) < 1e-25


def test_an_iteration_jumps_where_the_unstable_root_passes_its_start():
    source = model(
        {"x": {"domain": "real", "start": 0.3}}, equations=["x = tanh(2*(x + a))"], select="iteration"
    )
    expected = [("fold", -SPINODAL), ("crossing", math.atanh(0.3) / 2 - 0.3), ("fold", SPINODAL)]
    assert_found(resolvent.transitions(source, a="-1,1"), expected)


def test_a_value_follows_the_sweep():
    source = model(REAL, equations=["x = tanh(b*x)"]) | {"parameters": {"a": "positive", "b": "positive"}}
    assert_found(resolvent.transitions(source, a="1,3", b="2/a"), [("bifurcation", 2)])


def test_the_ends_of_branches_are_named():
    found = resolvent.transitions(model(REAL, equations=["x = a*x + 1"]), a="0.5,2")
    assert not found
    assert "A branch runs off to infinity near a=1." in found.notes
    lost = resolvent.transitions(model(REAL, equations=["x = a + sign(x)/2"]), a="-1,1")
    assert not lost.followed


@pytest.mark.slow
def test_the_spin_glass_leaves_a_closed_end():
    source = model(UNIT, "positive", equations=["x = E(tanh(a*sqrt(x)*z)^2, z)"])
    assert_found(resolvent.transitions(source, a="0.5,2"), [("bifurcation", 1)])
    assert [root.stable for root in resolvent.roots(source, a=2)] == [False, True]


@pytest.mark.slow
def test_the_hopfield_network_at_finite_temperature():
    field = "tanh((m + sqrt(r/20)*z)/a)"
    equations = [f"m = E({field}, z)", f"q = E({field}^2, z)", "r = q/(1 - (1 - q)/a)^2"]
    source = model({"m": "[0, 1]", "q": "[0, 1]", "r": "nonnegative"}, "positive", equations=equations)
    found = resolvent.transitions(source, a="0.98,1.4")
    assert_found(found, [("bifurcation", 1), ("bifurcation", 1 + math.sqrt(0.05))], 1e-9)


@pytest.mark.slow
def test_the_sparse_spiked_wigner_model():
    rho, z = 0.05, np.linspace(-12, 12, 1201)
    weights = np.exp(-z * z / 2) / np.exp(-z * z / 2).sum()

    def by_hand(s):
        """The overlap and the free entropy of the scalar channel, at the signal-to-noise ratio s."""
        overlap = entropy = 0
        for x, mass in ((0, 1 - rho), (1 / math.sqrt(rho), rho)):
            field, spike = (s * x + math.sqrt(s) * z) / math.sqrt(rho), rho * math.exp(-s / (2 * rho))
            total = 1 - rho + spike * np.cosh(field)
            overlap += mass * x * weights @ (spike * np.sinh(field) / total) / math.sqrt(rho)
            entropy += mass * weights @ np.log(total)
        return overlap, entropy

    fold = minimize_scalar(lambda s: s / by_hand(s)[0], (0.1, 0.3, 0.6), tol=1e-10).fun
    s = brentq(lambda s: by_hand(s)[1] - s * by_hand(s)[0] / 4, 0.3, 0.7, xtol=1e-14)
    prior = "discrete([-1/sqrt(r), 0, 1/sqrt(r)], [r/2, 1 - r, r/2])"
    inner = "E(log(1 - r + r*exp(-a*q/(2*r))*cosh((a*q*x + sqrt(a*q)*z)/sqrt(r))), z)"
    source = model({"q": "[0, 1]"}, potential=f"E({inner}, x, law={prior}) - a*q^2/4", select="maximum")
    source["parameters"] = {"a": "positive", "r": "(0, 1)"}
    expected = [("fold", fold), ("crossing", s / by_hand(s)[0]), ("bifurcation", 1)]
    assert_found(resolvent.transitions(source, a="0.6,1.002", r=rho), expected)


@pytest.mark.parametrize(
    ("source", "values", "message"),
    [
        (model(REAL, equations=["x = a"]), {"a": 1}, "exactly one swept parameter"),
        (model(REAL, equations=["x = a"]), {"a": "1,1"}, "two different ends"),
        (model({"x": "complex"}, equations=["x^2 = a"]), {"a": "1,2"}, "x is complex"),
        (model(REAL, "integer", equations=["x = a"]), {"a": "1,2"}, "a is an integer"),
        (model(REAL, equations=["x = 2*abs(x) + a"]), {"a": "-1,1", "digits": 20}, "lies on a kink"),
    ],
)
def test_refusals(source, values, message):
    with pytest.raises(InputError, match=message):
        resolvent.transitions(source, **values)


MAGNET = "-x^2/2 - {h}*x + {T}*((1 + x)/2*log((1 + x)/2) + (1 - x)/2*log((1 - x)/2))"
POTTS = (
    "-a*({q} - 1)/(2*{q})*x^2 + (1 + ({q} - 1)*x)/{q}*log(1 + ({q} - 1)*x) + (1 - 1/{q})*(1 - x)*log(1 - x)"
)


def test_a_branch_within_rounding_of_an_end_makes_no_transition():
    source = model({"x": "[-1, 1]"}, potential=MAGNET.format(h="a", T="1/50"), select="minimum")
    fold = math.sqrt(0.98) - math.atanh(math.sqrt(0.98)) / 50
    found = resolvent.transitions(source, a="-1,1")
    assert_found(found, [("fold", -fold), ("crossing", 0), ("fold", fold)])
    assert not any("leaves" in note for note in found.notes)


@pytest.mark.parametrize(("q", "sweep"), [(2.001, "1,3"), (2.01, "1,3"), (100, "1,150")])
def test_the_potts_model_however_weak_or_strong_its_jump(q, sweep):
    source = model({"x": "[0, 1)"}, "positive", potential=POTTS.format(q=q), select="minimum")
    found = resolvent.transitions(source, a=sweep)
    assert [x.kind for x in found] == ["fold", "crossing", "bifurcation"]
    assert found[1].at == pytest.approx(2 * (q - 1) * math.log(q - 1) / (q - 2), abs=1e-9)
    assert found.followed


@pytest.mark.slow
def test_symmetric_twins_neither_cross_nor_blur_their_bifurcation():
    potential = "-a/2*(x^2 + y^2 + (1 - x - y)^2) + x*log(x) + y*log(y) + (1 - x - y)*log(1 - x - y)"
    source = model({"x": "(0, 1)", "y": "(0, 1)"}, potential=potential, given=["x + y < 1"], select="minimum")
    _, crossing, bifurcation = resolvent.transitions(source, a="2,60")
    assert [crossing.at, bifurcation.at] == pytest.approx([4 * math.log(2), 3], abs=1e-9)
    assert len(resolvent.roots(source, a=20)) == 7


def test_a_narrow_well_is_followed():
    source = model(REAL, potential="x^2/2 - a*exp(-(x - 3.3)^2*10^5/2)", select="minimum")
    # To second order in the width, the well gains the square of its shift.
    assert_found(resolvent.transitions(source, a="1,10"), [("crossing", 3.3**2 / 2 - 1e-5)], 1e-9)


@pytest.mark.parametrize("sweep", ["0,1", "0,1e-5"])
def test_a_fold_far_smaller_than_the_other_roots(sweep):
    equation = "x = a + (1 - a)*(1 - exp(-1000*x)*(1 + 1000*x))"
    source = model(
        {"x": {"domain": "[0, 1]", "start": 0}}, "[0, 1]", equations=[equation], select="iteration"
    )
    with mpmath.workdps(30):
        y = mpmath.findroot(lambda y: (1000 - y) * y - (1 + y), 1e-3)
        fold = float(1 - (1 - y / 1000) * mpmath.exp(y) / (1 + y))
    assert_found(resolvent.transitions(source, a=sweep), [("fold", fold)], 1e-11 * float(sweep[2:]))


def test_a_tricritical_point_in_a_narrow_sweep():
    potential = "x^2/2 - 0.3333*log(1 + 2*exp(-a/0.3333)*cosh(x/0.3333))"
    found = resolvent.transitions(model(UNIT, potential=potential, select="minimum"), a="0.4621,0.46211")
    assert [x.kind for x in found] == ["bifurcation", "crossing", "fold"]


@pytest.mark.slow
def test_a_curve_of_roots_has_no_bifurcations():
    potential = "-(1 - (1 - m)*q^3)/(4*a) - a/2*((m - 1)/m*log(1 - q) + log(1 - (1 - m)*q)/m)"
    source = model({"q": "[0, 1)", "m": "(0, 1]"}, "positive", potential=potential, select="maximum")
    found = resolvent.transitions(source, a="0.3,0.7")
    assert [x.at for x in found] == pytest.approx([0.586054], abs=1e-6)
    assert not found.followed
