"""A generated module answers where `eval` answers, and fails where `eval` refuses."""

import os
import subprocess
import sys
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import sympy as sp
from mpmath import mp

import resolvent
from resolvent.derive.backends.balls.branch import NoRootError, SeveralRootsError
from resolvent.derive.backends.balls.roots import check_branch
from resolvent.derive.backends.numpy.loading import load_module
from resolvent.derive.backends.numpy.module import module_text
from resolvent.derive.backends.systems.uniqueness import proof_of_uniqueness
from resolvent.evaluation.sources import derived
from resolvent.generated import two_layer


def kernel_of(unknowns, *equations, domain="real"):
    model = {"parameters": {"h": domain}, "unknowns": unknowns, "system": {"equations": list(equations)}}
    return derived(resolvent.load(model), {}, 60).kernels[0]


def evaluator(formula, **domains):
    return resolvent.derivation(formula, assume=domains, check=False).evaluator.evaluate


REAL, PAIR = {"m": "real"}, {"a": "real", "b": "real"}
# The number of roots at each value: 2 stands for several.
SYSTEMS = [
    (REAL, ["m = tanh(1.02*m + h - 0.3137)"], {0.313: 2, 0.3155: 2, 0.3157: 1, -1e9: 1}),
    (REAL, ["m = 100 + tanh(1.000001*(m - 100) + h)"], {1e-10: 2, 1e-9: 1}),
    (REAL, ["m = tanh(h*m)"], {0.5: 1, 1: 1, 1 + 1e-9: 2, 1e4: 2}),
    ({"m": "(-1, 1)"}, ["m = tanh(h*m + 0.1)"], {1.2: 1, 50: 2}),
    ({"m": "nonnegative"}, ["m = tanh(h*m)"], {0.5: 1, 1.001: 2}),
    (REAL, ["m = h + 3*exp(-10^6*(m - 2.3)^2)"], {0.5: 2, -1: 1}),
    (REAL, ["m^3 - m = h"], {0.3849001794597: 2, 0.3849001794598: 1}),
    (REAL, ["m = h*sin(m) + 1"], {0.9: 1, 5: 2}),
    ({"m": "positive"}, ["1/(m - 1) + 1/(m - 2) = h"], {-1.3: 1, 1: 2}),
    (REAL, ["m = h + sign(m)/2"], {0.3: 2, 0.7: 1}),
    (REAL, ["m = h - sign(m)/2"], {0.3: 0, 0.7: 1}),
    (REAL, ["sqrt(m - 1) + h = m/2"], {-0.7: 0, 0.3: 2, 0.9: 1}),
    (REAL, ["m*exp(m) = h"], {-0.5: 0, -1e-100: 2, 0.5: 1}),
    ({"m": "(-1, 1)"}, ["m = h*(m*(pi - acos(m)) + sqrt(1 - m^2))/pi + 1 - h"], {0.5: 0}),
    (REAL, ["m = E(tanh(1.2*m + h + z/4), z)"], {0.02: 2, 0.06: 1}),
    (PAIR, ["a = tanh(1.02*b + h)", "b = tanh(a)"], {0.001: 2, 0.003: 1}),
    (PAIR, ["a^3 - a + b^3/10 = h", "b^3 + b = a^3/10"], {0.38: 2, 0.39: 1}),
    (dict.fromkeys("ab", "nonnegative"), ["a = tanh(h*(a + b))", "b = erf(h*(a + b/2))"], {0.3: 1, 0.8: 2}),
    (
        dict.fromkeys("ab", "(-1, 1)"),
        ["a = tanh(30*(a/2 + b/2 + h - 77))", "b = tanh(30*(0.6*a + 0.4*b + h - 77))"],
        {76.3: 2},
    ),
    ({"m": "real"}, ["m = 3 + E(tanh(1.05*(m - 3) + h + z/10), z)"], {0.003: 2, 0.02: 1}),
    ({"m": "upper"}, ["m^4 + h*m^2 + m + 1 = 0"], {-3.6: 0, -2.7: 1, 2: 2}),
]


@pytest.mark.slow
@pytest.mark.parametrize(("unknowns", "equations", "counts"), SYSTEMS, ids=[row[1][0] for row in SYSTEMS])
def test_a_root_is_returned_only_where_it_is_the_only_one(unknowns, equations, counts):
    kernel = kernel_of(unknowns, *equations)
    result = load_module(module_text(kernel, guarded=True), "roots").evaluate(h=list(counts), on_error="nan")
    assert result.status.tolist() == [["no_convergence", "ok", "several_roots"][n] for n in counts.values()]
    for i, (h, count) in enumerate(counts.items()):
        if count == 1:
            for name, value in check_branch([kernel], {"h": sp.Rational(h)}).root.items():
                assert getattr(result, name)[i] == pytest.approx(value, rel=1e-12, abs=1e-30)
        else:
            with pytest.raises(SeveralRootsError if count else NoRootError):
                check_branch([kernel], {"h": sp.Rational(h)})


def test_numba_does_not_skip_the_search():
    model = {
        "parameters": {"h": "(0, 10)"},
        "unknowns": {"m": "positive"},
        "system": {"equations": ["m + 1 = 1 + h + 3*exp(-10^6*(m - 2.3 - 9.999)^2)*exp(-10^6*(h - 9.9)^2)"]},
    }
    evaluate = resolvent.derivation(model, check=False, backend="numba").evaluator.evaluate
    assert evaluate(h=[5, 9.9], on_error="nan").status.tolist() == ["ok", "several_roots"]


@pytest.mark.parametrize(
    ("equations", "is_unique"),
    [
        (["a = h*E(tanh(sqrt(a)*z)^2, z)"], True),
        (["a = 1/(h + b/(1 + a*b))", "b = 1/(h + a/(1 + a*b))"], True),
        (["a = h*log(1 + b)", "b = sqrt(a) + 1"], True),
        (["a = h*tanh(a^2) + 1/100"], False),
        (["a = h*E(tanh(a*z)^2, z)"], False),
        (["a = h*b", "b = a/h"], False),
        (["a = h/(1 + b^2)", "b = h/(1 + a^2)"], False),
        (["a = h*tanh(a - 2)^2 + 1/100"], False),
        (["a = h*min(a, 1)"], False),
    ],
)
def test_a_contraction_is_proved_only_where_there_is_one(equations, is_unique):
    unknowns = dict.fromkeys("ab"[: len(equations)], "positive")
    (system,) = kernel_of(unknowns, *equations, domain="positive").stages
    assert bool(proof_of_uniqueness(system)) == is_unique


EVERYWHERE = [5e-324, *10.0 ** np.arange(-320, 309, 17), 27, 150, 400, 710, 746, 800, 12000, 1.7e308]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("formula", "reference"),
    [
        ("x^20/(exp(x) - 1)", lambda x: x**20 / mp.expm1(x)),
        ("x^100*exp(-x)", lambda x: x**100 * mp.exp(-x)),
        ("x^50/cosh(x)", lambda x: x**50 / mp.cosh(x)),
        ("1/log(1 + exp(x))", lambda x: 1 / (x + mp.log1p(mp.exp(-x)))),
        ("log(7^500*x)", lambda x: 500 * mp.log(7) + mp.log(x)),
        ("sqrt(1 + x^2)", lambda x: mp.hypot(1, x)),
        ("(x^2 + x^3)/(x^2 + 2*x^3)", lambda x: (1 + x) / (1 + 2 * x)),
        ("(1e90*x + 1)^5/(1e90*x + 2)^5", lambda x: (1 - 1 / (10**90 * x + 2)) ** 5),
        ("sqrt(x + 1e15) - sqrt(x)", lambda x: 10**15 / (mp.sqrt(x + 10**15) + mp.sqrt(x))),
        ("atan(x^3)/x^2", lambda x: mp.atan(x**3) / x**2),
        ("(x/(x + 1))^x", lambda x: mp.exp(-x * mp.log1p(1 / x))),
        ("asinh(x^2)", lambda x: mp.asinh(x**2)),
    ],
)
def test_the_whole_range_of_float64(formula, reference):
    with mp.workdps(40):
        want = [float(reference(mp.mpf(x))) for x in EVERYWHERE]
    np.testing.assert_allclose(
        evaluator(formula, x="positive")(x=EVERYWHERE).value, want, rtol=1e-13, atol=1e-320
    )


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["numpy", "numba"])
def test_the_whole_range_with_a_root(backend):
    model = {
        "parameters": {"x": "positive"},
        "unknowns": {"m": "positive"},
        "system": {"equations": ["m*(1 + m^2) = 2"]},
        "outputs": {"value": "m*x^3/(1 + x^4)"},
    }
    result = resolvent.derivation(model, check=False, backend=backend)
    assert "_plain_in_range(" in result.code
    want = [float(mp.mpf(x) ** 3 / (1 + mp.mpf(x) ** 4)) for x in EVERYWHERE]
    np.testing.assert_allclose(result.evaluator.evaluate(x=EVERYWHERE).value, want, rtol=1e-13, atol=1e-320)


def test_a_built_in_module_far_from_where_it_was_tried():
    # B1 is homogeneous of degree 1 in xi and noise_var.
    scale = 10.0 ** np.arange(-280, 281, 40)
    found = two_layer.evaluate(xi=scale, nu=scale, beta1=1, gamma0=2, noise_var=scale, on_error="nan")
    answered = found.status == "ok"
    assert answered.sum() > 7
    np.testing.assert_allclose(found.B1[answered] / scale[answered], found.B1[7], rtol=1e-13)


def test_a_narrow_zone_of_cancellation_beside_a_root():
    model = {
        "parameters": {"x": "positive"},
        "unknowns": {"m": "positive"},
        "system": {"equations": ["m*(1 + m) = 2"]},
        "outputs": {"value": "m*(log(x) - log(31370))/(x - 31370)"},
    }
    evaluate = resolvent.derivation(model, check=False).evaluator.evaluate
    assert evaluate(x=31370 + 1e-10).value == pytest.approx(1 / 31370, rel=1e-13, abs=0)


def test_polishing_keeps_a_root_in_its_domain():
    model = {
        "parameters": {"a": "positive", "phi": "positive"},
        "unknowns": {"k": "positive"},
        "system": {"equations": ["k = a + phi*k/(1 + k)"]},
    }
    a = 10.0 ** -np.arange(30, 120, 7)
    found = resolvent.derivation(model, check=False).evaluator.evaluate(a=a, phi=1, on_error="nan")
    answered = found.status == "ok"
    assert answered.sum() > 8
    np.testing.assert_allclose(found.k[answered], np.sqrt(a[answered]), rtol=1e-13)


def by_laplace(g, peaks, weight, n):
    cuts = sorted(peak + k / mp.sqrt(n) for peak in peaks for k in (-60, -12, -3, 0, 3, 12, 60))
    return mp.quad(lambda x: mp.exp(n * g(x)) * weight(x), cuts)


@pytest.mark.parametrize(
    ("formula", "reference"),
    [
        (
            "E(1 + exp(n*(log(s) - s + 1)), s, law=uniform(0, 3))",
            lambda n: 1 + by_laplace(lambda s: mp.log(s) - s + 1, [1], lambda s: 1, n) / 3,
        ),
        (
            "E(1 + (27/4*s^2*(1 - s))^n, s, law=uniform(0, 1))",
            lambda n: 1 + (mp.mpf(27) / 4) ** n * mp.beta(2 * n + 1, n + 1),
        ),
        (
            "E(exp(-n*(z^3 - 2*z - 1/2)^2), z)",
            lambda n: by_laplace(
                lambda z: -((z**3 - 2 * z - 0.5) ** 2), mp.polyroots([2, 0, -4, -1]), mp.npdf, n
            ),
        ),
    ],
)
def test_a_narrow_peak_where_a_level_turns(formula, reference):
    with mp.workdps(30):
        want = [float(reference(mp.mpf(n))) for n in (10**4, 10**6)]
    np.testing.assert_allclose(evaluator(formula, n="positive")(n=[1e4, 1e6]).value, want, rtol=1e-12)


ODD = 2**53 + 1


@pytest.mark.parametrize(
    "n",
    [
        ODD,
        [0.5, ODD],
        np.array([-ODD]),
        np.uint64(2**64 - 1),
        10**30 + 1,
        10**400,
        Fraction(ODD),
        Decimal("1e-400"),
    ],
    ids=lambda n: str(n)[:20],
)
def test_an_input_that_float64_cannot_hold_is_refused(n):
    with pytest.raises(ValueError, match="float64"):
        evaluator("(-1)^n")(n=n, on_error="nan")


def test_large_inputs_that_it_holds():
    evaluate = evaluator("(-1)^(n + 1)", n="integer")
    assert evaluate(n=[2**53 - 1, 2**53, 2**60, 10**20]).value.tolist() == [1, -1, -1, -1]
    assert evaluator("3*x")(x=Fraction(1, 3)).value == 1


def test_arrays_that_would_be_misread_are_refused():
    evaluate, masked = evaluator("x + y"), np.ma.masked_equal([1.0, -999.0], -999)
    for x in (masked, [masked, masked], [1.0, np.ma.masked]):
        with pytest.raises(ValueError, match="x has masked entries"):
            evaluate(x=x, y=1)
    for x in (1j, np.array([1, np.complex128(1j)], object), np.array([1, None]), np.array([1, "2"], object)):
        with pytest.raises(TypeError, match="x must hold real numbers"):
            evaluate(x=x, y=1)
    series = pd.Series([1.0, 2.0], index=["a", "b"])
    with pytest.raises(ValueError, match="x and y have different indexes"):
        evaluate(x=series, y=series[::-1])
    assert evaluate(x=series, y=series).value.tolist() == [2, 4]
    assert evaluate(x=series, y=np.ma.masked_equal([1.0, 2.0], -999)).value.tolist() == [2, 4]


def test_a_reserved_name_beside_its_stand_in():
    model = {
        "parameters": {"status": "real", "status_": "real"},
        "outputs": {"outputs": "status - status_", "outputs_": "status*status_"},
    }
    assert dict(resolvent.evaluate(model, status=5, status_=2)) == {"outputs": 3, "outputs_": 10}
    result = resolvent.derivation(model)
    values = result.evaluator.evaluate(status__=5, status_=2)
    assert result.passed and (values.outputs__, values.outputs_) == (3, 10)


@pytest.mark.slow
def test_with_scipys_array_api():
    command = [sys.executable, "-m", "resolvent", "eval", "erf(x) - erfc(x)", "x=0.3,0.4769362762044699"]
    run = subprocess.run(command, env={**os.environ, "SCIPY_ARRAY_API": "1"}, capture_output=True, text=True)
    assert "-0.34274648108174" in run.stdout, run.stderr


@pytest.mark.slow
@pytest.mark.parametrize("plain", [False, True])
@pytest.mark.parametrize(
    ("equation", "unknown", "sizes"),
    [
        ("(m - b)^3 + m - b = 0.625", "positive", [1e8, 3e9, 1e12]),
        ("m - 0.9*sin(m) = b", {"domain": "positive", "start": "b"}, [1e3, 7e8, 1e9, 3e9]),
    ],
)
def test_a_root_that_is_large_beside_the_bends_of_its_equation(equation, unknown, sizes, plain):
    model = {"parameters": {"b": "positive"}, "unknowns": {"m": unknown}, "system": {"equations": [equation]}}
    evaluate, found = resolvent.derivation(model, check=False, plain=plain).evaluator.evaluate, {}
    for b in sizes:
        with suppress(ValueError):  # A refusal is no wrong answer.
            found[b] = evaluate(b=b).m
    assert found
    with mp.workdps(40):
        for b, m in found.items():
            gap = mp.findroot(lambda d, b=b: d - mp.sin(b + d) * 9 / 10, (-1, 1), solver="anderson")
            assert m == pytest.approx(
                float(b + (gap if "sin" in equation else 0.5)), rel=1e-12 if plain else 1e-13
            )
