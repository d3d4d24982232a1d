"""Finite networks: the van Trees bound, the Fisher rank and SGD, each against a slower route."""

import numpy as np
import pytest

import resolvent
from resolvent.evaluation.activations import read_activation
from resolvent.numerics import teacher_student, van_trees
from resolvent.numerics.networks import Architecture, slope_moments

TANH, RELU = map(read_activation, ("tanh", "relu"))
NET = Architecture((2, 3, 3, 1), TANH, alpha=0.7, alpha2=1.6, sigma_x=1.2)


def flat_output(theta, x):
    first, second, third = theta[:6].reshape(3, 2), theta[6:15].reshape(3, 3), theta[15:]
    return np.tanh(np.tanh(x @ first.T / 2**0.5) @ second.T / 3**0.5) @ third / 3**0.5


def by_complex_step(theta, x):
    return np.array([flat_output(theta + 1e-20j * e, x).imag / 1e-20 for e in np.eye(len(theta))]).T


def test_gradients_match_the_complex_step():
    rng = np.random.default_rng(0)
    weights, x = NET.weights(rng), NET.inputs(rng, 4)
    theta = np.concatenate([w.ravel() for w in weights])
    np.testing.assert_allclose(NET.output(weights, x), flat_output(theta, x), rtol=1e-13)
    np.testing.assert_allclose(NET.gradients(weights, x), by_complex_step(theta, x), rtol=1e-11)


def test_slope_moments_match_closed_forms():
    r = np.array([1e-3, 0.3, 1, 7, 300])
    mean_square, variance = slope_moments(read_activation("erf"), r)
    np.testing.assert_allclose(mean_square, 4 / np.pi / (1 + 2 * r**2), rtol=1e-4)
    np.testing.assert_allclose(mean_square + variance, 4 / np.pi / np.sqrt(1 + 4 * r**2), rtol=1e-3)
    np.testing.assert_allclose(slope_moments(RELU, r), 0.25, rtol=1e-9)


def dense_bound(layer, seed, tests):
    """(72) with the whole Fisher matrix, from draws of the layer's own weights."""
    rng = np.random.default_rng(seed)
    weights, train, test = NET.weights(rng), NET.inputs(rng, 3), NET.inputs(rng, tests)
    start, size = sum(w.size for w in weights[:layer]), weights[layer].size
    fisher, mean, draws = np.zeros((size, size)), 0, 6000
    for _ in range(draws):
        weights[layer] = NET.weights(rng)[layer]
        own = NET.gradients(weights, np.vstack([train, test]))[:, start : start + size]
        fisher, mean = fisher + own[:3].T @ own[:3] / draws, mean + own[3:] / draws
    return np.mean(
        np.sum(mean * np.linalg.solve(fisher / 0.1 + NET.precision(layer) * np.eye(size), mean.T).T, axis=1)
    )


@pytest.mark.slow
@pytest.mark.parametrize("layer", [0, 1, 2])
def test_each_layer_matches_the_dense_bound(layer):
    want = dense_bound(layer, 1, van_trees.TESTS if layer else van_trees.SAMPLED_TESTS)
    got, _ = van_trees.layer_bound(NET, layer, 3, 0.1, 4000, np.random.default_rng(1))
    assert got == pytest.approx(want, rel=0.04)


def test_few_inner_draws_bias_the_estimate_down_and_the_plug_in_up():
    rng = np.random.default_rng(2)
    above = NET.weights(rng)[1:]
    train, test = (NET.layer_input([], NET.inputs(rng, 4)) for _ in range(2))
    exact = van_trees.deep_layer(NET, above, train, test, 0.02, 20_000, rng)[0]
    draws = np.array([van_trees.deep_layer(NET, above, train, test, 0.02, 1, rng) for _ in range(400)])
    (fair, plug_in), errors = draws.mean(axis=0), draws.std(axis=0) / 20
    assert fair + 4 * errors[0] < exact < plug_in - 4 * errors[1]


def test_two_layers_match_the_notes():
    # Setting A of the notes at d = 80: the limits times 1 + c/d.
    found = resolvent.simulate(
        "van-trees", widths=[80, 120, 1], samples=40, alpha=1.7, alpha2=0.6, sigma_x=1.3, noise_var=0.15
    )
    np.testing.assert_allclose(found["limit"], [0.389772, 0.353962], rtol=2e-6)
    want = found["limit"] * (1 + np.array([-0.54, -0.49]) / 80)
    assert np.all(abs(found["bound"] - want) < 4 * found["bound_error"])


@pytest.mark.parametrize(
    ("activation", "widths", "more", "rank"),
    [
        ("tanh", "5-5-5-1", {}, 55),
        ("relu", "6,4,1", {}, 24),
        ("x^2", "8,8,1", {}, 36),
        ("linear", "5,1,4,1", {}, 5),
        ("linear", "5,3,1", {"input_rank": 2}, 2),
    ],
)
def test_fisher_ranks(activation, widths, more, rank):
    found = resolvent.simulate("fisher-rank", activation=activation, widths=widths, samples=20, **more)
    assert set(found["rank"]) == {rank}
    assert set(found["clear"]) == {"yes"}
    np.testing.assert_allclose(found["bound"], 0.1 * rank / 20)


def test_a_bottleneck_has_no_clear_gap():
    found = resolvent.simulate("fisher-rank", widths="5,1,12,1")
    assert "no" in found["clear"]
    assert any("no clear gap" in note for note in found.notes)


def test_linear_estimator_is_the_printed_formula():
    rng = np.random.default_rng(0)
    x, y, c = rng.normal(size=(4, 7)), rng.normal(size=4), 1 / (2 * 3 * 7)
    printed = c * y @ np.linalg.inv(c * x @ x.T + 0.1 * np.eye(4)) @ x
    np.testing.assert_allclose(resolvent.linear_estimator(x, y, noise_var=0.1, alpha=2, alpha2=3), printed)
    with pytest.raises(resolvent.InputError, match="shapes"):
        resolvent.linear_estimator(x.T, y, noise_var=0.1)


@pytest.mark.slow
def test_linear_risk_nears_its_limit():
    found = resolvent.simulate("linear-estimator", sigma_x=2, alpha=1.5, samples="50,200")
    assert np.all(abs(found["risk"] - found["limit"]) < 4 * found["risk_error"] + 2 * found["limit"] / 100)


def test_a_step_of_sgd_follows_the_gradient():
    rng = np.random.default_rng(0)
    first, second, x, y = (rng.normal(size=shape) for shape in ((2, 3, 4), (2, 4, 1), (2, 5, 3), (2, 5)))
    change = rng.normal(size=first.shape), rng.normal(size=second.shape)
    moved = np.tanh(x @ (first + 1e-20j * change[0])) @ (second + 1e-20j * change[1])
    slope = np.mean((moved[..., 0] - y) ** 2, axis=1).imag / 1e-20
    before = first.copy(), second.copy()
    teacher_student.step(first, second, x, y, 0.1, TANH)
    along = sum(
        np.sum((a - b) * c, axis=(1, 2)) for a, b, c in zip(before, (first, second), change, strict=True)
    )
    np.testing.assert_allclose(along, 0.1 * slope)


def test_runs_trained_together_equal_runs_trained_apart():
    def errors(seeds):
        rngs = [np.random.default_rng(seed) for seed in seeds]
        training = teacher_student.Training(6, 3, 5, 0.5)
        return teacher_student.errors(
            Architecture((4, 4, 1), TANH), "uniform", 12, 0.1, training, 2, 30, rngs
        )

    np.testing.assert_allclose(errors([0, 1]), np.vstack([errors([0]), errors([1])]))


def test_converged_linear_students_have_the_error_of_least_squares():
    found = resolvent.simulate(
        "sgd",
        activation="linear",
        d=5,
        width=5,
        student=20,
        gamma0=0.1,
        batch=50,
        epochs=300,
        rate=4,
        teachers=40,
    )
    assert abs(found["sgd"] - 0.02 * 5 / (50 - 5 - 1)) < 4 * found["sgd_error"]
    assert abs(found["bias2"]) < 4 * found["bias2_error"]
    assert abs(found["mean_label"] - 1.02) < 4 * found["mean_label_error"]


def test_divergence_is_reported():
    found = resolvent.simulate("sgd", activation="linear", d=5, gamma0=0.5, rate=100, epochs=5, teachers=2)
    assert np.isnan(found["sgd"]).all()
    assert any("diverged" in note for note in found.notes)
