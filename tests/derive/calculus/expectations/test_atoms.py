"""A removable singularity on an atom of a law takes its limit. A pole or a jump there is refused."""

import math

import pytest
from mpmath import mp

import resolvent
from resolvent import evaluate

MP = "s, law=marchenko_pastur(c)"


def spectral(f, at_zero, c):
    """By the density in √s, which neither route uses."""
    low, high = abs(1 - mp.sqrt(c)), 1 + mp.sqrt(c)
    bulk = mp.quad(
        lambda r: f(r * r) * mp.sqrt(abs((high**2 - r * r) * (r * r - low**2))) / (mp.pi * c * r), [low, high]
    )
    return bulk + max(0, 1 - mp.one / c) * at_zero


def flow(c, t=3):
    return spectral(lambda s: -mp.expm1(-t * s) / s, t, c)


CASES = [
    ("E((1 - exp(-s))/s, s, law=marchenko_pastur(2))", {}, lambda: flow(2, 1)),
    (f"E((1 - exp(-t*s))/s, {MP})", {"c": 2, "t": -1}, lambda: flow(2, -1)),
    (f"E((1 - exp(-t*s))/s, {MP})", {"c": 0.5, "t": 3}, lambda: flow(0.5)),
    (f"diff(E((1 - exp(-3*s))/s, {MP}), c)", {"c": 2}, lambda: mp.diff(flow, 2)),
    (f"E(s*log(s), {MP})", {"c": 2}, lambda: mp.log(2) + 0.25),
    (f"E(sin(s)/s, {MP})", {"c": 4}, lambda: spectral(mp.sinc, 1, 4)),
    (f"E((1 - cos(s))/s^2, {MP})", {"c": 1}, lambda: spectral(lambda s: mp.sinc(s / 2) ** 2 / 2, 0, 1)),
    (f"E((a - exp(-s))/s, {MP})", {"c": 2, "a": 1}, lambda: flow(2, 1)),
    ("E(sin(x)/x, x, law=discrete([a, 1], [1/4, 3/4]))", {"a": 0}, lambda: (1 + 3 * mp.sin(1)) / 4),
    ("E(sin(x)/x, x, law=discrete([a - b, a*b, 1 - a^2]))", {"a": 1, "b": 1}, lambda: (2 + mp.sin(1)) / 3),
    ("E(sin(x - b)/(x - b), x, law=discrete([1, 2]))", {"b": 1}, lambda: (1 + mp.sin(1)) / 2),
    ("E(x*log(x), x, law=discrete([0, a]))", {"a": 2}, lambda: mp.log(2)),
    ("diff(E(sin(x)/x, x, law=discrete([a, 1])), a, 2)", {"a": 0}, lambda: -mp.one / 6),
    ("E(E(sin(x*z)*z/x, x, law=discrete([0, 1])), z)", {}, lambda: (1 + mp.exp(-0.5)) / 2),
    ("E((max(x + a, -3) - max(a, -3))/x, x, law=discrete([0, 1]))", {"a": -2}, lambda: 1),
    ("E(relu(x - 1)/x, x, law=discrete([0, 2]))", {}, lambda: mp.one / 4),
]


@pytest.mark.slow
@pytest.mark.parametrize(("source", "point", "reference"), CASES)
def test_the_limit_is_taken(source, point, reference):
    found = evaluate(source, point, digits=20)
    with mp.workdps(30):
        want = reference()
        assert abs(found["value"] / want - 1) < 1e-19
    assert not found.unsigned
    derived = resolvent.derivation(source, point)
    assert derived.passed
    assert derived.evaluator.evaluate(**point).value == pytest.approx(float(want), rel=1e-13)


@pytest.mark.parametrize("a", [-0.5, 0.5])
def test_a_limit_may_depend_on_the_sign_of_a_mean(a):
    source = "E(abs(sin(x)*E(tanh(z + a), z) + x^2)/abs(x), x, law=discrete([0, 1]))"
    found = evaluate(source, a=a, digits=15)
    with mp.workdps(20):
        mean = mp.quad(lambda z: mp.tanh(z + a) * mp.npdf(z), [-12, -3, 0, 3, 12])
        assert abs(found["value"] - (abs(mean) + abs(mp.sin(1) * mean + 1)) / 2) < 1e-14


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "point"),
    [
        (f"E(exp(s)/s, {MP})", {"c": 2}),
        (f"E(log(s), {MP})", {"c": 2}),
        (f"E(sign(s)*sin(s)/s, {MP})", {"c": 2}),
        (f"E((a - exp(-s))/s, {MP})", {"c": 2, "a": 2}),
        ("E(cos(x)/x, x, law=discrete([a, 1]))", {"a": 0}),
        ("E(abs(x)/x, x, law=discrete([a, 1]))", {"a": 0}),
        ("E(atan(1/x), x, law=discrete([a, 1]))", {"a": 0}),
        # It is 1 as x tends to 0, and 0 as a does.
        ("E(x/(x + a), x, law=discrete([0, 1]))", {"a": 0}),
    ],
)
def test_a_pole_or_a_jump_is_refused(source, point):
    with pytest.raises(resolvent.InputError):
        evaluate(source, point, digits=20)
    module = resolvent.derivation(source, check=False).evaluator
    assert not math.isfinite(module.evaluate(on_error="nan", **point).value)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("claim", "verdicts"),
    [
        ("E(s*log(s), s, law=marchenko_pastur(2)) = log(2) + 1/4", ("proved", "confirmed")),
        ("E((1 - exp(-s))/s, s, law=marchenko_pastur(2)) < 1/2", ("refuted",)),
        ("E(sin(x)/x, x, law=discrete([0, 1])) = (1 + sin(1))/2", ("proved",)),
        ("E(sin(x)/x, x, law=discrete([0, 1])) = sin(1)/2", ("refuted",)),
        ("E(sin(x)/x, x, law=discrete([a, 0])) <= 1", ("proved", "confirmed")),
    ],
)
def test_claims(claim, verdicts):
    (found,) = resolvent.verify(claim).values()
    assert found.verdict in verdicts
