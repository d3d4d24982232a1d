"""The balls of log Φ, the Mills ratio and log cosh hold their values, and are tight."""

import itertools

import pytest
from flint import acb, arb, ctx

from resolvent.derive.language.functions import inverse_mills, log_cosh, log_normal_cdf, mills_gap


def cdf(x):
    if x.real < -1e6:  # Arb's erfc has no digits there
        return (x * x / 2).hypgeom_u(0.5, 0.5) * (-x * x / 2).exp() / (2 * arb.pi().sqrt())
    return (-x / arb(2).sqrt()).erfc() / 2


def mills(x):
    return (-x * x / 2).exp() / (2 * arb.pi()).sqrt() / cdf(x)


def log_cdf(x):
    return (cdf(x) * (x * x / 2).exp()).log() - x * x / 2 if x.real < 0 else (-cdf(-x)).log1p()


def log_of_cosh(x):
    return log_of_cosh(-x) if x.real < 0 else x + ((1 + (-2 * x).exp()) / 2).log()


EXACT = {
    log_normal_cdf: log_cdf,
    inverse_mills: mills,
    mills_gap: lambda x: x + mills(x),
    log_cosh: log_of_cosh,
}


@pytest.mark.parametrize("kind", EXACT, ids=str)
@pytest.mark.parametrize("x", [-1e30, -1e9, -300, -12, -1.3, -1, -1e-9, 1e-9, 0.5, 7, 300])
def test_a_narrow_ball_keeps_its_digits(kind, x):
    with ctx.workprec(100):
        found = [kind.record.ball(y) for y in (arb(x), arb(x) / 3 * 3)]
    with ctx.workprec(1000):
        assert all(y.contains(EXACT[kind](arb(x))) and y.rel_accuracy_bits() > 75 for y in found)


@pytest.mark.parametrize("kind", EXACT, ids=str)
@pytest.mark.parametrize(
    ("centre", "width", "height"),
    [
        (-100, 50, 30),
        (-20, 10, 5),
        (-3, 1, 1),
        (0, 0.5, 0.5),
        (0, 20, 0.5),
        (3, 1, 1),
        (20, 10, 5),
        (-5, 1e-5, 1e-5),
    ],
)
def test_a_wide_box_is_enclosed_closely(kind, centre, width, height):
    line = arb(centre, width)
    on_box = kind.record.continued(line) if kind.record.continued else kind.record.ball
    found, on_line = on_box(acb(line, arb(0, height))), kind.record.ball(line)
    steps = (-1, -0.5, -0.0625, 0, 0.0625, 0.5, 1)
    with ctx.workprec(300):
        values = [
            EXACT[kind](acb(centre + a * width, b * height)) for a, b in itertools.product(steps, steps)
        ]
    assert all(acb(found).overlaps(value) for value in values)
    assert all(on_line.overlaps(value.real) for value in values[3::7])
    assert abs(found) < 6 * max(value.abs_upper() for value in values)
