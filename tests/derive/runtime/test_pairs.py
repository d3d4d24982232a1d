"""Double-double arithmetic, against mpmath."""

import operator
import re
from importlib.resources import files

import mpmath as mp
import numpy as np
import pytest

from resolvent.derive import runtime
from resolvent.derive.backends import numpy as numpy_backend
from resolvent.derive.runtime import functions, guard
from resolvent.derive.runtime.laws import _normal_mean
from resolvent.derive.runtime.pairs import _PAIR_PI, _PAIR_ROUNDOFF, _Pair, _pair, _pair_matmul
from resolvent.derive.runtime.quadrature import _Integrand
from resolvent.derive.runtime.tracked import _Tracked

ANALYTIC = {
    **{n: (getattr(np, n), getattr(mp, n)) for n in ("sqrt", "exp", "expm1", "log", "log1p", "sign")},
    **{n: (getattr(np, n), getattr(mp, n)) for n in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    "abs": (np.abs, abs),
    "angle": (np.angle, mp.arg),
    **{f"x**{n}": (lambda x, n=n: x**n,) * 2 for n in (0, 2, -3, 7, 1.5, -0.5)},
}
REAL = {
    **{n: (getattr(np, n), getattr(mp, "a" + n[3:])) for n in ("arcsin", "arccos", "arctan")},
    **{n: (getattr(np, n), getattr(mp, "a" + n[3:])) for n in ("arcsinh", "arccosh", "arctanh")},
    "expit": (functions._expit, lambda x: 1 / (1 + mp.exp(-x))),
    "softplus": (lambda x: np.logaddexp(0, x), lambda x: mp.log1p(mp.exp(x))),
    "arctan2": (lambda x: np.arctan2(x, -2), lambda x: mp.atan2(x, -2)),
    "steps": (lambda x: np.minimum(x, 0.5) * np.heaviside(x, 0.5), lambda x: min(x, 0.5) * (x > 0)),
    **{f"x**{n}": (lambda x, n=n: x**n,) * 2 for n in (0.3, -101, 5000)},
    "1.001**x": (lambda x: 1.001**x,) * 2,
}
CASES = [pytest.param(*case, False, id=name) for name, case in (ANALYTIC | REAL).items()]
CASES += [pytest.param(*case, True, id=f"complex {name}") for name, case in ANALYTIC.items()]


@pytest.fixture(autouse=True)
def _many_digits_and_no_warnings():
    with mp.workdps(400), np.errstate(all="ignore"):
        yield


def numbers(seed, is_complex=False, count=40):
    """Pairs over the whole range of float64, of moderate size, beside 1, and beside multiples of π/2."""
    random = np.random.default_rng(seed)
    powers = [random.uniform(*ends, count) for ends in ((-323, 308), (-20, 6), (-2, 3))]
    beside = 1 + 10 ** random.uniform(-17, 0, count) * random.choice([-1, 1], count)
    hi = np.concatenate([*(10**p for p in powers), beside, np.pi / 2 * np.array([1, 2, 29, 58, 10**6])])
    hi = random.permutation(hi * random.choice([-1, 1], len(hi)))
    x = _pair(hi) + hi * random.uniform(-1e-16, 1e-16, len(hi)) * random.choice([0, 1], len(hi))
    if not is_complex:
        return x
    return x + 1j * np.where(random.random(len(hi)) < 0.5, numbers(seed + 1), x * random.normal(size=len(hi)))


def exactly(x):
    return [mp.mpmathify(hi) + mp.mpmathify(lo) for hi, lo in zip(x.hi.ravel(), x.lo.ravel(), strict=True)]


def is_moderate(*values):
    return all(x == 0 or 1e-100 < abs(x) < 1e100 for x in values)


@pytest.mark.parametrize(("function", "reference", "is_complex"), CASES)
def test_a_function_is_within_one_roundoff_or_gives_up(function, reference, is_complex):
    x = numbers(0, is_complex)
    for point, found in zip(exactly(x), exactly(function(x)), strict=True):
        if abs(point) > 1e13 and not mp.isfinite(found):
            continue
        expected = reference(point)
        if mp.im(expected) and not is_complex:
            assert mp.isnan(found), point
        elif mp.isfinite(found) or (is_moderate(expected) and (not is_complex or 1e-290 < abs(point) < 700)):
            assert abs(found - expected) <= _PAIR_ROUNDOFF * abs(expected) + 1e-321, point


@pytest.mark.parametrize("kinds", [(False, False), (True, False), (False, True), (True, True)])
@pytest.mark.parametrize("operation", [operator.add, operator.sub, operator.mul, operator.truediv])
def test_arithmetic_keeps_a_hundred_bits(operation, kinds):
    x, y = numbers(2, kinds[0]), numbers(4, kinds[1])
    for other in (y, x * (1 + 2.0**-40), x * 1e-30 + 1e-310):
        for a, b, found in zip(exactly(x), exactly(other), exactly(operation(x, other)), strict=True):
            expected = operation(a, b)
            if mp.isfinite(found) or is_moderate(a, b, expected):
                assert abs(found - expected) <= 2.0**-100 * abs(expected) + 1e-321, (a, b)


@pytest.mark.parametrize(("function", "reference", "is_complex"), CASES)
def test_the_tracked_bound_covers_the_error_of_pairs(function, reference, is_complex):
    x = numbers(6, is_complex)
    result = function((_Tracked(x) / 3 + 1e3 - 1e3) * 2.75 + _Tracked(x) / 7 * 0.125)
    plain = function(_Tracked(x) / 3 * 2.75)
    for found, factor in ((result, mp.mpf(11) / 12 + mp.mpf(1) / 56), (plain, mp.mpf(11) / 12)):
        errors = np.broadcast_to(found.error, x.hi.shape)
        assert np.isfinite(errors).mean() > 0.15
        for point, value, error in zip(exactly(x), exactly(found.value), errors, strict=True):
            if mp.isfinite(value) and error < 1e-3 * abs(value):
                assert abs(value - reference(point * factor)) <= error, point


def test_comparisons_see_the_low_word():
    x = _pair(np.ones(3)) + np.array([-1e-40, 0, 1e-40])
    assert [list(x < 1), list(x == 1), list(x >= 1)] == [[1, 0, 0], [0, 1, 0], [0, 1, 1]]


def test_constants_keep_their_digits():
    assert abs(exactly(_PAIR_PI)[0] - mp.pi) < 1e-32
    assert exactly(_pair(3**60)) == [3**60]


def test_a_product_of_matrices_survives_cancellation():
    a = np.random.default_rng(0).normal(size=(9, 18)).view(complex)
    b = np.linalg.inv(a)
    expected = mp.matrix(a.tolist()) * mp.matrix(b.tolist())
    found = exactly(_pair_matmul(_pair(a), _pair(b)))
    assert max(abs(x - y) for x, y in zip(found, expected, strict=True)) < 1e-28


def test_a_function_without_a_rule_says_so():
    with pytest.raises(NotImplementedError, match="gamma"):
        functions._gamma(_Pair(np.ones(1), np.zeros(1)))


def test_no_module_can_carry_a_type_that_differs_between_platforms():
    sources = [*files(runtime).iterdir(), *files(numpy_backend).iterdir()]
    texts = {file.name: file.read_text(encoding="utf-8") for file in sources if file.name.endswith(".py")}
    assert {"guard.py", "dyson.py", "printer.py"} <= texts.keys()
    assert not [name for name, text in texts.items() if re.search(r"long ?double|float128|complex256", text)]


@pytest.mark.parametrize("kink", [0.0, 0.3])
def test_a_mean_that_cancels_is_settled_without_decimals(kink, monkeypatch):
    def compute(one, pi, a):
        f = _Integrand(lambda z, one, pi, a: np.abs(z - a / 3), lambda one, pi, a: [[a / 3, 0]])
        return [_normal_mean(f, [one, pi, a]) - 0.8 * one]

    monkeypatch.delattr(guard, "_in_decimals")
    (value,), unsettled = guard._guarded(compute, [np.array([kink])])
    a = mp.mpf(kink) / 3
    expected = 2 * mp.npdf(a) + a * mp.erf(a / mp.sqrt(2)) - 0.8
    assert not unsettled.any() and abs(value[0] / expected - 1) < 1e-15
