"""The limit risk of gradient descent, and the repaired bounds."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mpmath import mp

import resolvent
from resolvent.generated.least_squares import evaluate
from resolvent.numerics.gradient_descent import limit_by_moments
from resolvent.studies.kuzborskij import bounds
from resolvent.studies.kuzborskij.instances import Instance, square


def by_quadrature(gamma, step, steps):
    """Over the density in s, with a panel for each power of 4 from either edge."""
    with mp.workdps(45):
        gamma, step = mp.mpf(gamma), mp.mpf(step)
        low, length = (1 - mp.sqrt(gamma)) ** 2, 4 * mp.sqrt(gamma)
        cuts = [0, *(mp.mpf(4) ** -k for k in range(11, 0, -1)), 0.5, 0.9, 0.99, 1]

        def mean(f):
            def weighted(t):
                s = low + length * mp.sin(mp.pi * t / 2) ** 2
                return f(s) * 2 * mp.sin(mp.pi * t) ** 2 / s

            return mp.quad(weighted, cuts, method="gauss-legendre")

        bias = mean(lambda s: (1 - step * s) ** (2 * steps)) + max(0, 1 - 1 / gamma)
        return float(bias / 2), float(gamma * mean(lambda s: (1 - (1 - step * s) ** steps) ** 2 / s) / 2)


@pytest.mark.slow
@pytest.mark.parametrize(("gamma", "step"), [(1, 0.1), (1, 0.49), (1 + 1e-6, 0.01), (2.5, 0.25)])
@pytest.mark.parametrize("steps", [1, 1000, 10**9])
def test_matches_quadrature(gamma, step, steps):
    found = evaluate(gamma=gamma, step=step, steps=steps, distance2=1, noise_var=1)
    np.testing.assert_allclose([found.bias, found.variance], by_quadrature(gamma, step, steps), rtol=1e-13)


@pytest.mark.parametrize(("gamma", "step"), [(0.25, 0.75), (2.0**-20, 1.0), (0.5, 2.0**-40), (64.0, 2.0**-6)])
@pytest.mark.parametrize("steps", [0, 1, 2, 25])
def test_matches_exact_moments(gamma, step, steps):
    found = evaluate(gamma=gamma, step=step, steps=steps, distance2=2, noise_var=2)
    want = [float(x) for x in limit_by_moments(Fraction(gamma), Fraction(step), steps)]
    np.testing.assert_allclose([found.bias, found.variance, found.risk], [*want, sum(want)], rtol=1e-13)


def test_converged_risk_peaks_at_one():
    found = evaluate(gamma=[0.5, 1, 1, 2], step=0.1, steps=np.inf, distance2=1, noise_var=[1, 1, 0, 1])
    assert found.risk.tolist() == [0.5, np.inf, 0, 0.75]


def test_a_divergent_step_is_refused_with_the_limit(cli):
    run = cli("eval", "least-squares", "gamma=1", "step=0.6", "steps=10", "distance2=1", "noise_var=1")
    assert run.status == 2 and "0.5" in run.err
    with pytest.raises(ValueError, match=r"step must be in \(0, 2/"):
        evaluate(gamma=1, step=0.5, steps=10, distance2=1, noise_var=1)


@pytest.mark.slow
def test_derivation_shows_its_steps_and_passes_its_checks():
    result = resolvent.derivation("least-squares")
    assert [check for check in result.checks if not check.passed] == []
    assert any("finite matrices" in check.name for check in result.checks)
    assert "Proposition 1" in str(result) and "induction" in str(result)


@st.composite
def instances(draw, longest=1):
    rows, d = draw(st.integers(1, 6)), draw(st.integers(1, 4))

    def numbers(*shape):
        entries = st.lists(st.integers(-9, 9), min_size=math.prod(shape), max_size=math.prod(shape))
        return np.reshape(draw(entries), shape) / 9

    atoms = numbers(rows, d)
    atoms[0, 0] += not atoms[0].any()
    atoms *= draw(st.sampled_from([1, 0.5, 0.05])) / np.linalg.norm(atoms, axis=1).max()
    counts = np.array(draw(st.lists(st.integers(1, 9), min_size=rows, max_size=rows)))
    chances = counts + draw(st.sampled_from([0, 1e-3, 1])) * np.abs(numbers(rows))
    counts *= 10 ** draw(st.integers(0, 8))
    rest = {"steps": draw(st.integers(1, 20)), "noise_var": draw(st.sampled_from([0, 0.01, 1])), "x": 3}
    known = atoms, chances / chances.sum(), counts, numbers(d), numbers(d)
    top = Instance(*known, 0, **rest).eigenvalues[0]
    return Instance(*known, longest * draw(st.integers(1, 10)) / 10 / top, **rest)


def at_most(a, b):
    """The floor is the rounding of a quadratic form in vectors of order 1."""
    return a <= b * (1 + 1e-9) + 1e-15


seeded = settings(derandomize=True, max_examples=150, deadline=None, database=None)


@pytest.mark.slow
@seeded
@given(instances())
def test_theorem_2_repaired(p):
    assert at_most(p.risk, p.situation.sharp(p.steps, p.error))
    if p.error <= bounds.radius(p.n, p.x):
        assert at_most(p.risk, p.situation.sharp(p.steps))
        assert at_most(p.risk, p.situation.repaired(p.steps))


@seeded
@given(instances(longest=2))
def test_corollary_1_repaired(p):
    top, least = p.eigenvalues[[0, -1]]
    factor = max(abs(1 - p.step * least), abs(1 - p.step * top)) ** (2 * p.steps)
    assert at_most(square(p.run(p.start) - p.run(p.target), p.sample), top * factor * p.situation.distance2)


@seeded
@given(instances())
def test_lemma_3_repaired(p):
    found, (top, least) = p.noise_error(p.sample), p.eigenvalues[[0, -1]]
    learned = 1 - (1 - p.step * p.eigenvalues) ** p.steps
    assert found == pytest.approx(p.noise_var / p.n * np.sum(learned**2), rel=1e-7, abs=0)
    assert at_most(found, 4 * p.noise_var * top / (p.n * least**2))


@seeded
@given(instances())
def test_proposition_3_repaired(p):
    noise, inverse = np.cos(np.arange(len(p.atoms))), np.linalg.pinv(p.atoms, rtol=1e-10)
    w = np.linalg.lstsq(p.atoms, p.atoms @ p.target + noise, rcond=1e-10)[0]
    seen, gram = inverse @ p.atoms @ p.target, np.linalg.pinv(p.atoms @ p.atoms.T, rtol=1e-12)
    want = seen @ seen + 2 * noise @ p.atoms @ inverse @ inverse.T @ p.target + noise @ gram @ noise
    assert w @ w == pytest.approx(want, rel=1e-6, abs=1e-12)


@seeded
@given(st.integers(1, 3), st.integers(4, 8), st.integers(0, 2**32))
def test_lemma_1_repaired(d, power, seed):
    signs = np.array(np.meshgrid(*[[1.0, -1.0]] * d)).reshape(d, -1).T
    counts = np.random.default_rng(seed).multinomial(10**power, np.full(2**d, 0.5**d))
    assert (
        np.linalg.eigvalsh((signs.T * counts) @ signs / 10**power)[0]
        >= bounds.lemma_1(10**power, d, 20, 1)
        > 0
    )


def test_where_lemma_1_stops_being_vacuous():
    found = resolvent.evaluate("examples/lemma_1.toml", K2="1/2,8/3", d=784, n=1000)
    assert np.ceil(found["samples_needed"]).tolist() == [60_344, 1_716_446]
    assert np.round(found["dimension_needed"]).tolist() == [109_132, 3_104_201]
    x = math.log(20)
    assert [bounds.is_vacuous(n, 784, x) for n in (60_343, 60_344)] == [True, False]
    assert [bounds.is_vacuous(1000, d, x) for d in (109_132, 109_133)] == [True, False]
