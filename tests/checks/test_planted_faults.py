"""Each planted fault is caught by the checks that should see it, and by no others."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import sympy as sp

from resolvent.checks.run import run_checks
from resolvent.derive.backends.numpy.loading import load_module
from resolvent.derive.backends.numpy.module import module_text
from resolvent.derive.calculus.derivation import bind_functions, derive, rewritten
from resolvent.derive.calculus.lowering import lower
from resolvent.derive.language.functions import relu
from resolvent.derive.language.laws import MarchenkoPastur
from resolvent.derive.models import built_in, record_of
from resolvent.derive.models.log_determinant import gamma0, m1, m2, s1, t, xi
from resolvent.studies.catalogue import extra_checks
from resolvent.studies.seroussi_zeitouni import checks as built_in_checks


def exact(values):
    return {name: sp.nsimplify(value, rational=True) for name, value in values.items()}


NETWORK, PENCIL = exact(built_in_checks.NETWORK), exact(built_in_checks.PENCIL)
# Words that tell the checks apart.
EVIDENCE = {
    "float64": "float64",
    "statement": "the statement",
    "reference": "differences of g",
    "(16)": "matrices of (16)",
    "(40)": "matrices of (40)",
    "G_d": "matrices of G_d",
    "moments": "moments against quadrature",
}


@pytest.fixture(autouse=True)
def short_simulations(monkeypatch):
    """Gross faults show in a tenth of the work."""
    repeats = {16: 60, 32: 60, 64: 60}
    monkeypatch.setattr(built_in_checks, "BOUND_REPEATS", {"B1": repeats, "B2": repeats})
    monkeypatch.setattr(built_in_checks, "PENCIL_REPEATS", repeats)


def compiled(kernel):
    return kernel, load_module(module_text(kernel), "planted")


def built(model):
    return compiled(lower(derive(model)))


@pytest.fixture(scope="module")
def network():
    x = sp.Symbol("x", real=True)
    model = bind_functions(built_in("two-layer"), {"activation": sp.Lambda(x, relu(x))})
    return SimpleNamespace(model=model, upstream=built(model.upstream), main=built(model))


def checks_of(model, parts, point):
    kernels, modules = zip(*parts, strict=True)
    extras = extra_checks(model.name) if record_of(model) else []
    return run_checks(model, kernels, modules, pinned=[point], progress=print, extras=extras)


def failing(model, parts, point):
    failed = [check.name for check in checks_of(model, parts, point) if not check.passed]
    return {next(key for key, words in EVIDENCE.items() if words in name) for name in failed}


@pytest.mark.slow
def test_without_a_fault_every_check_passes(network):
    checks = checks_of(network.model, [network.upstream, network.main], NETWORK)
    model = built_in("log-determinant")
    checks += checks_of(model, [built(model)], PENCIL)
    assert [(check.passed, check.points) for check in checks] == [(True, 1)] * 14


def planted_in_potential(term):
    model = built_in("log-determinant")
    return rewritten(model, lambda formula: formula.xreplace({model.potential: model.potential + term}))


def test_the_printed_potential():
    model = planted_in_potential((t - xi) * (m1 + m2))
    assert failing(model, [built(model)], PENCIL) >= {"reference", "G_d"}


def test_a_sign_flipped_in_the_potential():
    model = planted_in_potential(-2 * s1 * m1)
    assert failing(model, [built(model)], PENCIL) == {"reference", "G_d"}


@pytest.mark.slow
def test_a_sign_flipped_in_the_derivation():
    model = built_in("log-determinant")
    kernel = lower(derive(model))
    kernel = replace(kernel, outputs={**kernel.outputs, "dg_ds2": -kernel.outputs["dg_ds2"]})
    assert failing(model, [compiled(kernel)], PENCIL) == {"statement", "reference", "G_d"}


@pytest.mark.slow
def test_gamma0_for_its_reciprocal(network):
    model = rewritten(
        network.model, lambda f: f.xreplace({MarchenkoPastur(1 / gamma0): MarchenkoPastur(gamma0)})
    )
    assert failing(model, [network.upstream, built(model)], NETWORK) == {"reference", "(16)"}


@pytest.mark.slow
def test_the_wrong_root(network):
    # The other root with a1·a2 > 0 has both negative: it is the positive root of the mirrored system.
    mirror = {unknown.symbol: -unknown.symbol for unknown in network.model.unknowns}
    wrong = rewritten(network.model, lambda formula: formula.xreplace(mirror))
    assert failing(network.model, [network.upstream, built(wrong)], NETWORK) == {
        "statement",
        "reference",
        "(40)",
    }


@pytest.mark.slow
def test_a_cancelling_formula(network):
    kernel, module = network.main

    def evaluate(*, on_error, **p):
        result = module.evaluate(on_error=on_error, **p)
        r, noise = p["xi"] / p["alpha2"], p["noise_var"]
        b = noise + r * (1 / p["gamma0"] - 1)
        return replace(result, B1=np.asarray((np.sqrt(b**2 + 4 * r * noise) - b) / 2))

    parts = [network.upstream, (kernel, SimpleNamespace(evaluate=evaluate))]
    point = NETWORK | exact({"gamma0": "1/2", "noise_var": "1e-10"})
    assert failing(network.model, parts, point) == {"float64", "reference"}


@pytest.mark.slow
def test_an_extreme_pinned_point_is_simulated_elsewhere(network):
    point = NETWORK | exact({"beta1": 10**4, "gamma0": "1e-4"})
    *_, simulation = checks = checks_of(network.model, [network.upstream, network.main], point)
    assert all(check.passed for check in checks)
    assert "simulated at beta1=2.0 gamma0=0.5 instead" in simulation.detail


def test_a_file_named_like_a_built_in_model_is_not_one(network):
    model = replace(network.model, origin="two-layer.toml", upstream=None)
    assert len(checks_of(model, [network.main], NETWORK | exact({"xi": 1, "nu": 1}))) == 3
