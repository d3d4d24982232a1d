"""The engine against non-crossing pairings and against simulation, on expressions that it has not seen."""

import random
from fractions import Fraction as F
from math import comb

import numpy as np
import pytest
import second_route
import sympy as sp
from pairings import moment
from random_expressions import (
    COVARIANCES,
    DESIGNS,
    GENERAL,
    HEADER,
    KINDS,
    estimator,
    form,
    letters,
    polynomial,
    rational,
)

import resolvent
from resolvent.derive.calculus.derivation import bind_functions
from resolvent.evaluation.sources import posed
from resolvent.reading.files import read_model


@pytest.mark.parametrize("k", range(1, 7))
def test_pairings_give_the_catalan_and_narayana_numbers(k):
    phi = F(2, 7)
    known = letters(phi)
    catalan = comb(2 * k, k) // (k + 1)
    assert moment([known["W"]] * 2 * k) == catalan
    assert moment([known["W"]] * (2 * k - 1)) == moment([known["G"]] * 2 * k) == 0
    narayana = sum(F(comb(k, r) * comb(k - 1, r), r + 1) * phi**r for r in range(k))
    assert moment([known["X.T"], known["X"]] * k) == narayana


def test_pairings_keep_the_order_of_deterministic_letters():
    known = letters(F(1, 2))
    # With A = diag(1/2, -1) and B = [[1, 1/2], [1/2, 1]], by hand.
    assert moment([known[name] for name in "ABAB"]) == F(1, 2)
    assert moment([known[name] for name in "AABB"]) == F(25, 32)
    assert moment([known[name] for name in "WAWB"]) == F(-1, 4)


def limit(cli, path, point, *options):
    run = cli("eval", path, *point, "--json", *options)
    assert run.status == 0, run.err
    return run.json["outputs"]["value"]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_a_random_polynomial_has_the_moment_of_its_pairings(cli, toml, seed):
    rng = random.Random(seed)
    phi = F(rng.randint(1, 20), 7)
    text, exact = polynomial(rng, phi)
    got = limit(cli, toml(f'{HEADER}value = "{text}"'), [f"phi={phi}", "t=1", "z=1j"], "--digits", 25)
    assert abs(F(got) - exact) <= abs(exact) / 10**24, text


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_a_random_rational_expression_agrees_with_simulation(cli, toml, kind):
    rng = random.Random(kind)
    text, phi, t = rational(rng, kind), rng.choice(["1/2", "2"]), rng.choice(["1/2", "3/2"])
    path = toml(f'{HEADER}value = "{text}"')
    values = [f"phi={phi}", f"t={t}", "z=0.5+1j"]
    got = complex(limit(cli, path, values, "--digits", 20))
    assert complex(limit(cli, path, values)) == pytest.approx(got, rel=1e-11, abs=0), text
    model, point = read_model(path), {"phi": sp.S(phi), "t": sp.S(t), "z": sp.S.Half + sp.I}
    simulated = second_route.simulated(model, point, 0.3)
    assert simulated.admits(got).all(), text
    assert simulated.margin[0] < 0.1 * max(abs(got), 0.1), text


@pytest.mark.slow
@pytest.mark.parametrize(
    "text",
    ["tr(inv(X.T @ X @ S + t*B))/d", "tr(inv(inv(X.T @ X) + S))/d", "tr(inv(X.T @ X + t*I)^2 @ S)/d"],
)
def test_a_real_trace_is_the_same_real_number_at_any_precision(cli, toml, text):
    path, point = toml(f'{HEADER}value = "{text}"'), ["phi=1/2", "t=1/2", "z=1j"]
    rough, sharp, sharper = (
        F(limit(cli, path, point, *options)) for options in ([], ["--digits", 20], ["--digits", 45])
    )
    assert abs(rough / sharper - 1) < 1e-13
    assert abs(sharp / sharper - 1) < 1e-19


def test_inside_the_disc_of_a_square_matrix_the_resolvent_is_not_analytic(cli, toml):
    path = toml(f'{HEADER}value = "tr(inv(G - t*I))/d"')
    # The circular law of radius² 1/2 gives -2t inside and -1/t outside.
    got = limit(cli, path, ["phi=1", "t=0.7071,2", "z=1j"], "--digits", 20)
    assert list(map(F, got)) == [F("-1.4142"), F(-1, 2)]


@pytest.mark.slow
def test_a_regulariser_that_is_too_small_to_count_is_named_as_such(cli, toml):
    run = cli("eval", toml(f'{HEADER}value = "tr(inv(n*X.T @ X + t*I))"'), "phi=2", "t=1", "z=1j")
    assert run.status == 2
    assert "without its terms of lower order in the size is singular" in run.err


def with_covariances(path, phi):
    """The model and its values."""
    model = read_model(path)
    values = {name: np.array(rows, dtype=float) for name, rows in COVARIANCES.items()}
    return model, {"phi": str(phi), "t": "1/2", "z": "1j", **values}


def assert_agrees_with_simulation(toml, phi, text, mean):
    """The limit of the text, against finite matrices in its mean over the vectors, which varies far less."""
    model, values = with_covariances(toml(f'{GENERAL}value = "{text}"'), phi)
    got = complex(resolvent.evaluate(model, values, check=False)["value"])
    model = read_model(toml(f'{GENERAL}value = "{mean}"'))
    bound = bind_functions(model, posed(model, values, None, None)[1].functions)
    for effort in (0.5, 4):
        simulated = second_route.simulated(bound, {"phi": sp.S(phi), "t": sp.S.Half, "z": sp.I}, effort)
        assert simulated.admits(got).all(), text
        if simulated.margin[0] < 0.1 * max(abs(got), 0.1):
            return
    pytest.fail(f"the simulation is too coarse to check {text}")


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("draw", [form, lambda rng, phi: polynomial(rng, phi, True)], ids=["form", "trace"])
def test_covariances_and_vectors_have_the_moments_of_their_pairings(toml, draw, seed):
    rng = random.Random(seed)
    phi = F(rng.randint(1, 20), 7)
    text, exact = draw(rng, phi)
    model, values = with_covariances(toml(f'{GENERAL}value = "{text}"'), phi)
    (got,) = resolvent.evaluate(model, values, digits=25, check=False).text("value")
    assert abs(F(got) - exact) <= abs(exact) / 10**24, text


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["positive", "sum"])
def test_a_random_inverse_with_covariances_agrees_with_simulation(toml, kind):
    text = rational(random.Random(kind), kind, True)
    assert_agrees_with_simulation(toml, "1/2", text, text)


@pytest.mark.slow
@pytest.mark.parametrize("design", DESIGNS)
def test_a_random_estimator_agrees_with_simulation(toml, design):
    rng = random.Random(design)
    assert_agrees_with_simulation(toml, rng.choice(["1/4", "4"]), *estimator(rng, design))
