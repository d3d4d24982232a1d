"""Derivatives where a formula leaves the real line or crosses a cut. The references are mpmath's."""

import mpmath as mp
import pytest

import resolvent


def value(formula, x):
    return complex(resolvent.derivation(formula, check=False).evaluator.evaluate(x=x).value)


@pytest.mark.parametrize(
    ("formula", "reference", "inside", "outside"),
    [
        ("abs(loggamma(x))", lambda x: abs(mp.loggamma(x)), 3, -0.5),
        ("abs(log(x))^2", lambda x: mp.log(x) ** 2, 2, -2),
        ("abs(x + sqrt(x^2 - 4))", lambda x: abs(x + mp.sqrt(x * x - 4)), -3, 1),
        ("abs(log(1 + sqrt(x)))", lambda x: mp.log(1 + mp.sqrt(x)), 2, -2),
        ("max(sqrt(x), 1)", mp.sqrt, 4, -4),
    ],
)
def test_a_kink_is_differentiated_only_where_its_argument_is_real(formula, reference, inside, outside):
    assert value(f"diff({formula}, x)", inside) == pytest.approx(complex(mp.diff(reference, inside)))
    with pytest.raises(ValueError, match="no value was found"):
        resolvent.evaluate(f"diff({formula}, x)", x=outside)


@pytest.mark.parametrize(
    ("formula", "reference"),
    [
        ("log(-1/2 + 1j*sin(x))", lambda x: mp.log(-0.5 + 1j * mp.sin(x))),
        ("lambertw(-1 + 1j*x)", lambda x: mp.lambertw(-1 + 1j * x)),
        ("sqrt((1 + 1j*x)^2 - 4)", lambda x: mp.sqrt((1 + 1j * x) ** 2 - 4)),
        ("atan(x + 2j)", lambda x: mp.atan(x + 2j)),
        ("arg(-1 + 1j*x)", lambda x: mp.arg(-1 + 1j * x)),
    ],
)
def test_there_is_no_derivative_across_a_cut(formula, reference):
    assert value(f"diff({formula}, x)", 1) == pytest.approx(complex(mp.diff(reference, 1)))
    with pytest.raises(ValueError, match="no derivative in x on its cut"):
        value(f"diff({formula}, x)", 0)


@pytest.mark.parametrize(
    ("formula", "values", "expected"),
    [
        ("log(1/2 + 1j*x)", {"x": 0}, 2j),
        ("atan(x + 0.5j)", {"x": 0}, 4 / 3),
        ("log(-1 + 1j*x^2)", {"x": 0}, 0),
        ("log(x*(-1 + 1j*y))", {"x": 2, "y": 0}, 1 / 2),
    ],
)
def test_there_is_one_beside_a_cut_and_along_it(formula, values, expected):
    assert resolvent.evaluate(f"diff({formula}, x)", **values)["value"] == pytest.approx(expected)


def test_an_angle_on_the_axis_is_a_step():
    assert value("diff(E(atan2(0, z + x), z), x)", 0.5) == pytest.approx(float(-mp.pi * mp.npdf(0.5)))


def test_a_pole_off_the_axis_leaves_a_gaussian_mean_finite():
    expected = mp.quad(lambda z: mp.npdf(z) / (z - 1 - 1j), [-mp.inf, 1, mp.inf])
    assert value("E(1/(z - x - 1j), z)", 1) == pytest.approx(complex(expected), rel=1e-12)


@pytest.mark.parametrize(
    ("integrand", "jump", "slope"),
    [
        ("atan2(y, z + x)", -mp.pi, lambda z: -1 / (1 + z * z)),
        ("(z + x)/sqrt((z + x)^2 + y^2)", 2, lambda z: (1 + z * z) ** -1.5),
    ],
)
def test_a_jump_that_only_an_atom_brings_out_counts(integrand, jump, slope):
    expected = (jump * mp.npdf(0) + mp.quad(lambda z: slope(z) * mp.npdf(z), [-mp.inf, mp.inf])) / 2
    formula = f"diff(E(E({integrand}, z), y, law=discrete([0, 1])), x)"
    assert value(formula, 0) == pytest.approx(float(expected), rel=1e-12)


def test_such_a_jump_counts_in_any_of_the_inner_means():
    """The innermost mean is 1 + w², which cancels the slope's denominator at y = 1."""
    inner = "E((z + w)^2, z)"
    formula = f"diff(E(E(atan2(y, w + x)*{inner}, w), y, law=discrete([0, 1])), x)"
    assert value(formula, 0) == pytest.approx(float((-1 - mp.pi * mp.npdf(0)) / 2), rel=1e-12)


@pytest.mark.parametrize("ratio", ["1/2", "x + 1/2"])
def test_a_kink_may_be_infinite_on_an_atom_of_no_mass(ratio):
    """The derivative in t is the mass below 1."""
    formula = f"diff(E(max(log(s), t), s, law=marchenko_pastur({ratio})), t)"
    low = (1 - mp.sqrt(0.5)) ** 2
    expected = mp.quad(lambda s: mp.sqrt(2 - (s - 1.5) ** 2) / (mp.pi * s), [low, 1])
    values = {"t": 0, "x": 0} if "x" in ratio else {"t": 0}
    assert resolvent.evaluate(formula, **values)["value"] == pytest.approx(float(expected.real), rel=1e-12)
