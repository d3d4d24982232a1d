"""Ball arithmetic against SymPy's own evaluation of the defining formulas."""

import mpmath
import pytest
import sympy as sp
from flint import acb, arb, ctx
from hypothesis import given, settings
from hypothesis import strategies as st

from resolvent.derive.backends.balls.constants import take_signs_from_balls
from resolvent.derive.backends.balls.evaluation import compile_balls, to_ball
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.functions import erfcx, normal_cdf, sigmoid, softplus, unfold
from resolvent.derive.language.records import BY_NAME, FUNCTIONS
from resolvent.derive.language.rigour import rigour

x, y = sp.symbols("x y")
REAL_ONLY = {"relu", "leaky_relu", "hardtanh", "elu", "heaviside", "step"}
UNARY = sorted(name for name, record in BY_NAME.items() if record.arity[0] == 1)
Q = sp.Rational


@pytest.fixture(autouse=True)
def precision():
    take_signs_from_balls()
    with ctx.workprec(120):
        yield


def at(expression, *balls):
    return compile_balls([expression], [x, y][: len(balls)])([acb(ball) for ball in balls])[0]


def assert_close(ball, expected):
    expected = acb(*(arb(str(part)) for part in sp.N(expected, 50).as_real_imag()))
    assert abs(ball - expected) <= abs(expected) * 1e-28, (ball, expected)


@pytest.mark.parametrize("name", UNARY)
def test_principal_branches(name):
    points = [Q(-7, 3), Q(-1, 3), Q(2, 3), Q(5, 2)]
    if name not in REAL_ONLY:
        points += [2 * sp.I, -2 * sp.I, Q(1, 3) + 4 * sp.I, -2 - sp.I / 3]
    for point in points:
        expected = sp.N(unfold(FUNCTIONS[name](point), primitives=True), 50)
        ball = at(FUNCTIONS[name](x), to_ball(point))
        assert_close(ball, expected)
        if point.is_real and expected.is_real:
            assert ball.imag.is_zero()


@pytest.mark.parametrize("name", UNARY)
@settings(derandomize=True, max_examples=15, deadline=None, database=None)
@given(st.floats(-8, 8), st.floats(-8, 8), st.floats(1e-6, 20), st.floats(-1, 1), st.floats(-1, 1))
def test_wide_balls_enclose_their_points(name, real, imaginary, radius, u, v):
    """A ball that holds a pole or a cut may have no finite image, so it is narrowed until it has one."""
    f = FUNCTIONS[name](x) * (x + 3) + x**2
    # Off the round numbers, where the poles and cuts lie.
    real, imaginary = real + 2**0.5 / 100, imaginary + 3**0.5 / 100
    for part in [lambda z: z.real] + [lambda z: z] * (name not in REAL_ONLY):
        for r in (radius / 4**k for k in range(20)):
            enclosure = at(f, part(acb(arb(real, 1.001 * r), arb(imaginary, 1.001 * r))))
            if enclosure.is_finite():
                break
        value = at(f, part(acb(real + u * arb(r), imaginary + v * arb(r))))
        assert enclosure.is_finite() and value.is_finite()
        assert enclosure.overlaps(value)


@pytest.mark.parametrize("point", [-(10**4), -50, 50, 10**4])
def test_far_tails_keep_relative_accuracy(point):
    references = {
        sigmoid: lambda t: 1 / (1 + mpmath.exp(-t)),
        softplus: lambda t: mpmath.log1p(mpmath.exp(t)),
        normal_cdf: mpmath.ncdf,
        erfcx: lambda t: mpmath.exp(t * t) * mpmath.erfc(t),
        sp.sech: mpmath.sech,
    }
    for function, reference in references.items():
        with mpmath.workdps(60):
            expected = arb(str(reference(mpmath.mpf(point))))
        assert abs(at(function(x), point) / expected - 1) < 1e-25, function


@pytest.mark.parametrize("function", [sigmoid, normal_cdf, sp.tanh, sp.sech])
def test_bounded_functions_stay_bounded_on_wide_balls(function):
    assert abs(at(function(x), arb(3, 1000))) < 1.001


def test_branches():
    steps = sp.Piecewise((1, sp.And(x > 0, y <= 1)), (2, sp.Or(x < -1, sp.Eq(y, 5))), (1 / x, True))
    assert [at(steps, *point) for point in [(1, 1), (-2, 0), (0, 5), (4, 2)]] == [1, 2, 2, 0.25]
    undecided = at(steps, arb(-1, 0.25), 0)
    assert undecided.contains(2)
    assert undecided.contains(-1)
    assert at(sp.Heaviside(x), 0) == 0.5
    assert at(sp.Max(x, y, 1) - sp.Min(x, y), -3, 0) == 4
    assert at(sp.DiracDelta(x), 1) == 0
    assert_close(at(sp.atan2(y, x), -1, -1), -3 * sp.pi / 4)
    assert_close(at(x**y, -8, to_ball(Q(1, 3))), 1 + sp.sqrt(3) * sp.I)


@pytest.mark.parametrize(
    "expression",
    [1 / x, sp.log(x), sp.sin(1 / x), sp.tanh(1 / x), sp.DiracDelta(x), sp.nan, sp.Piecewise((1, x > 0))],
)
def test_undefined_values_are_not_finite(expression):
    assert not at(expression, 0).is_finite()


def test_plain_limits_at_infinity():
    infinity = to_ball(sp.oo)
    for expression, limit in [
        (sp.exp(-x / 3), 0),
        (1 / (x + Q(1, 3)), 0),
        (Q(-9, 10) ** x, 0),
        (sp.tanh(x), 1),
    ]:
        assert at(expression, infinity) == limit
    assert not at(x - y, infinity, infinity).is_finite()
    assert not at(sp.sin(x), infinity).is_finite()


def test_one_compilation_serves_every_precision():
    third = compile_balls([sp.pi / 3], [])
    with rigour() as record:
        assert third([])[0].rel_accuracy_bits() < 130
        with ctx.workprec(1000):
            assert third([])[0].rel_accuracy_bits() > 990
    assert record.certified


def test_a_symbol_without_a_value_is_named():
    with pytest.raises(InputError, match="y has no value"):
        compile_balls([x + y], [x])
