"""Both back ends, on systems that take their quick routes, against ball arithmetic."""

import itertools
import subprocess
import sys
import tracemalloc
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numba
import numpy as np
import pytest
import sympy as sp
from mpmath import mp
from places import EXAMPLES

import resolvent
from resolvent.checks.accuracy import check_accuracy, kernel_values
from resolvent.derive.backends.numpy.herglotz import contraction
from resolvent.derive.backends.numpy.loading import load_module
from resolvent.derive.backends.numpy.module import module_text
from resolvent.derive.kernel.stages import System
from resolvent.evaluation.generation import generate
from resolvent.evaluation.sources import derived
from resolvent.generated import two_layer

BACKENDS = ("numpy", "numba")


def positive(parameters, unknowns, equations, **outputs):
    return {
        "parameters": dict.fromkeys(parameters, "positive"),
        "unknowns": dict.fromkeys(unknowns, "positive"),
        "system": {"equations": equations},
        "outputs": outputs,
    }


SOURCES = {
    "two-layer": "two-layer",
    "matrices": EXAMPLES / "marchenko_pastur.toml",
    "cancelling output": positive("ab", "m", ["m = 1/(a + 1/(1 + b*m))"], m="m", dof="1 - a*m"),
    "fractional power": positive("ab", "m", ["m = a/(b + m^(3/2))"], m="m", slope="diff(m, b)"),
    "closed form": {"parameters": {"a": "positive", "b": "positive"}, "outputs": {"v": "a - log(1 + a*b)/b"}},
}


@cache
def built(name, backend):
    kernel = derived(resolvent.load(SOURCES[name]), {}, 60).kernels[-1]
    text = generate(kernel, backend=backend).text
    assert ("import numba" in text) == (backend == "numba")
    return kernel, load_module(text, kernel.name)


def cloud(names, count, decades):
    rng = np.random.default_rng(0)
    return {name: 10 ** rng.uniform(-decades, decades, count) for name in names}


@pytest.mark.slow
@pytest.mark.parametrize("name", SOURCES)
def test_both_meet_the_accuracy_rule(name):
    kernel, _ = built(name, "numpy")
    names = [p.name for p in kernel.parameters]
    near, far = cloud(names, 20, 1), cloud(names, 40, 12)
    points = [{n: sp.S(c[n][i]) for n in names} for c in (near, far) for i in range(len(c[names[0]]))]
    for backend in BACKENDS:
        check = check_accuracy(
            name, "", built(name, backend)[1], kernel, partial(kernel_values, kernel), points
        )
        assert check.passed and check.points == 60, (backend, check.failures)
    # A point's answer must not depend on the points around it, nor on the back end.
    many = cloud(["lambda_" if n == "lambda" else n for n in names], 3000, 3)
    plain, compiled = (built(name, backend)[1].evaluate(**many) for backend in BACKENDS)
    for output in kernel.outputs:
        np.testing.assert_allclose(getattr(compiled, output), getattr(plain, output), rtol=1e-12)
    single = built(name, "numba")[1].evaluate(**{n: column[1234] for n, column in many.items()})
    assert getattr(single, output) == pytest.approx(getattr(plain, output)[1234], rel=1e-12, abs=0)


@pytest.mark.slow
@pytest.mark.parametrize("backend", BACKENDS)
def test_thresholds_bad_points_and_chosen_outputs(backend):
    kernel, module = built("two-layer", backend)
    edges = [
        {"xi": 0.37, "nu": nu, "beta1": b, "gamma0": g, "noise_var": s, "alpha2": 1.0}
        for nu in (0.0, 0.03)
        for b, g in ((1.0, 1.0), (0.25, 4.0), (1e4, 1e-4), (1e-4, 1.0))
        for s in (1e-12, 1e12)
    ]
    points = [{key: sp.S(value) for key, value in point.items()} for point in edges]
    assert check_accuracy("", "", module, kernel, partial(kernel_values, kernel), points).passed
    point = {"xi": 0.3, "nu": 0.1, "beta1": [[2], [3]], "gamma0": 1, "noise_var": [1, -1, np.nan]}
    with pytest.raises(ValueError, match=r"noise_var=-1\.0.*noise_var must be positive"):
        module.evaluate(**point)
    whole = module.evaluate(**point, on_error="nan")
    assert whole.status.tolist() == [["ok", "outside_domain", "outside_domain"]] * 2
    for name in kernel.outputs:
        part = module.evaluate(**point, on_error="nan", outputs=[name])
        np.testing.assert_array_equal(getattr(part, name), getattr(whole, name))
        assert all(np.isnan(getattr(part, other)).all() for other in kernel.outputs if other != name)
    with pytest.raises(ValueError, match="outputs must be some of B1, B2"):
        module.evaluate(**point, outputs=["B3"])


def test_threads_agree():
    module, points = (
        built("two-layer", "numba")[1],
        cloud(["xi", "nu", "beta1", "gamma0", "noise_var"], 300_000, 2),
    )
    before = numba.get_num_threads()
    try:
        numba.set_num_threads(1)
        alone = module.evaluate(**points).B2
    finally:
        numba.set_num_threads(before)
    np.testing.assert_allclose(module.evaluate(**points).B2, alone, rtol=1e-14)


def test_a_broadcast_grid_is_never_copied():
    column = np.geomspace(0.01, 100, 1500)
    tracemalloc.start()
    result = two_layer.evaluate(xi=1, nu=1, beta1=column[:, None], gamma0=column, noise_var=1, outputs="B2")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * result.B2.nbytes


@pytest.mark.slow
def test_the_numba_file_stands_alone_and_passes_ruff(cli):
    run = cli("derive", EXAMPLES / "ridge.toml", "--backend", "numba", "--json")
    assert run.status == 0 and run.json["checks"]
    path = Path(run.json["file"])
    script = f"import sys, {path.stem}; assert 'numba' in sys.modules and 'resolvent' not in sys.modules"
    subprocess.run([sys.executable, "-B", "-c", script], cwd=path.parent, check=True)
    subprocess.run([sys.executable, "-m", "ruff", "check", "--isolated", path], check=True)


def test_a_system_that_is_not_compiled_says_so():
    source = positive("a", "m", ["m^2 + a = 0"], m="m") | {"unknowns": {"m": "upper"}}
    found = resolvent.derivation(source, check=False, backend="numba")
    assert "Numba" in found.evaluator.__doc__ and "import numba" not in found.code
    assert found.evaluator.evaluate(a=4).m == pytest.approx(2j)


def spectral(*equations, **parameters):
    source = {
        "parameters": {"z": "upper", "a": "positive", **parameters},
        "unknowns": dict.fromkeys("mn"[: len(equations)], "upper"),
        "system": {"equations": list(equations)},
        "outputs": {"m": "m"},
    }
    kernel = derived(resolvent.load(source), {}, 60).kernels[-1]
    return kernel, next(stage for stage in kernel.stages if isinstance(stage, System))


@pytest.mark.slow
@pytest.mark.parametrize(
    "equations",
    [
        ["m = 1/(-z + 1/(2 + 2*a*m) + 3/(2 + 6*a*m))"],
        ["z = -1/m + 1/(1 + a*m) + 2/(1 + 2*a*m)"],
        ["m = -1/(z + a*m + n)", "n = -a/(z + m + 3*n)"],
    ],
)
def test_a_contraction_gives_the_continued_root(equations):
    kernel, system = spectral(*equations)
    assert contraction(system)
    module = load_module(module_text(kernel, guarded=True), "contraction")
    grid = itertools.product([-2, 0.01, 0.7, 4, 30], [1e-7, 1e-2, 5], [0.1, 1, 7])
    points = [{"z": sp.S(x + 1j * y), "a": sp.S(a)} for x, y, a in grid]
    check = check_accuracy("", "", module, kernel, partial(kernel_values, kernel), points)
    assert check.passed and check.points == 45, check.failures


@pytest.mark.parametrize("rest", ["a*m^3", "-a*m", "b*m", "1/(1 + a*m)", "m/(1 + a*m^2)"])
def test_no_contraction_is_claimed_where_the_sign_can_fail(rest):
    kernel, system = spectral(f"m = -1/(z + {rest})", b="real")
    assert contraction(replace(system, spectral=kernel.parameters[0].symbol)) is None


def test_an_unused_derivative_gets_no_name(tmp_path):
    source = positive("a", "xy", ["x = 1/(a + y)", "y = 2/(a + x)"], slope="diff(x, a)")
    found = resolvent.derivation(source, out=tmp_path, check=False)
    subprocess.run([sys.executable, "-m", "ruff", "check", "--isolated", *found.files], check=True)
    with mp.workdps(30):
        slope = mp.diff(lambda a: mp.findroot(lambda x: x - 1 / (a + 2 / (a + x)), 0.4), 2)
    assert found.evaluator.evaluate(a=2).slope == pytest.approx(float(slope), rel=1e-12)
