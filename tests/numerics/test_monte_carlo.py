"""The extrapolation is calibrated, and the simulated matrices are those of the paper."""

import copy
import json

import numpy as np
import pytest
from mpmath import mp
from places import CASE_FILES

from resolvent.numerics import two_layer_reference as references
from resolvent.numerics.monte_carlo import draw, extrapolate, simulate_limit
from resolvent.numerics.two_layer_simulation import Network, odd_activation
from resolvent.numerics.van_trees import last_hidden_layer

CASES = {case["name"]: case for case in json.loads((CASE_FILES / "built_in.json").read_text())}


def test_a_sample_depends_only_on_its_seed_size_and_repeat():
    def sample(d, rng):
        return rng.standard_normal()

    forward, backward = (simulate_limit(sample, dict.fromkeys(d, 5), 7) for d in ([8, 16, 32], [32, 16, 8]))
    assert forward.value == backward.value
    assert len({draw(sample, d, k, seed).item() for d in (8, 16) for k in (0, 1) for seed in (0, 1)}) == 8


def test_biased_skewed_samples_raise_no_alarm_yet_two_percent_is_seen():
    rng = np.random.default_rng(0)
    scores, misses = [], []
    for _ in range(1000):
        draws = {d: 1 + 3 / d + 20 / d**2 + (rng.exponential(size=(300, 1)) - 1) / d for d in (24, 48, 96)}
        limit = extrapolate(draws)
        assert limit.admits(1).all()
        misses += [limit.admits(0.98), limit.admits(1.02)]
        scores.append((limit.value - 1) / limit.standard_error)
    assert np.mean(misses) < 0.1
    assert abs(np.mean(scores)) < 0.15
    assert np.std(scores) == pytest.approx(1, abs=0.1)


def test_too_few_sizes_are_refused():
    with pytest.raises(ValueError, match="three sizes"):
        simulate_limit(lambda d, rng: 1.0, {8: 5, 16: 5}, 0)


def test_woodbury_form_equals_the_dense_fisher_matrix():
    rng = np.random.default_rng(0)
    d, hidden, samples = 4, 5, 7
    inputs, w = rng.standard_normal((d, samples)), rng.standard_normal(hidden)
    mean_square, variance = rng.random((2, samples))
    fisher = sum(
        np.kron((t * np.outer(w, w) + c * np.diag(w**2)) / hidden, np.outer(u, u))
        for u, t, c in zip(inputs.T, mean_square, variance, strict=True)
    )
    q = np.kron(np.outer(w, w) / hidden, np.eye(d))
    dense = np.trace(np.linalg.solve(fisher + 0.3 * np.eye(hidden * d), q))
    found = d * last_hidden_layer(inputs.T, np.eye(d), w, mean_square, variance, 0.3)
    assert found == pytest.approx(dense, rel=1e-12)


def test_odd_activation_has_the_moments_asked_for():
    z, weights = np.polynomial.hermite_e.hermegauss(80)
    values = odd_activation(0.35, 0.2)(z)
    assert np.average(z * values, weights=weights) ** 2 == pytest.approx(0.35, rel=1e-12)
    assert np.average(values**2, weights=weights) == pytest.approx(0.55, rel=1e-12)


def test_a_small_mean_leaves_the_bias_that_is_allowed_for():
    at = {"beta1": 1.5, "gamma0": 2, "noise_var": 1, "alpha2": 1}
    repeats = {8: 600, 16: 600, 32: 600}
    centred, shifted = (
        Network(lambda x, mean=mean: np.tanh(x) + mean, alpha=1, sigma_x=1, **at) for mean in (0, 0.2)
    )
    # The limit is free of the mean, and common draws cancel most of the noise.
    gap = simulate_limit(
        lambda d, rng: shifted.second_bound(d, copy.deepcopy(rng)) - centred.second_bound(d, rng), repeats, 0
    )
    assert gap.margin < gap.value < shifted.unlearned_mean(repeats) + gap.margin


def test_sizes_are_never_rounded():
    with pytest.raises(ValueError, match="integers"):
        Network(np.tanh, 1.3, 2, 0.1, 1, 1, 1).second_bound(8, np.random.default_rng(0))


def assert_case_is_met(case, values):
    for name, text in case["want"].items():
        assert abs(values[name] / mp.mpmathify(text) - 1) < 1e-19, name


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case["source"] == "two-layer"][:6])
def test_two_layer_references_meet_the_recorded_values(name):
    at = dict(pair.split("=") for pair in CASES[name]["at"])
    activations = {"tanh": mp.tanh, "relu": lambda x: max(x, 0), "sigmoid": mp.sigmoid, "linear": lambda x: x}
    with mp.workdps(20):
        activation = activations[at.pop("activation")]
        at = {key: mp.mpf(text) for key, text in at.items()}
        moments = references.moments(activation, [], sigma_x=at.pop("sigma_x"), alpha=at.pop("alpha"))
        assert_case_is_met(
            CASES[name], moments | references.bounds(xi=moments["xi"], nu=moments.get("nu", 0), **at)
        )


@pytest.mark.parametrize(
    "name", [name for name, case in CASES.items() if case["source"] == "log-determinant"]
)
def test_log_determinant_reference_meets_the_recorded_values(name):
    with mp.workdps(24):
        at = {key: mp.mpmathify(text) for key, text in (pair.split("=") for pair in CASES[name]["at"])}
        assert_case_is_met(CASES[name], references.log_determinant(**at))
