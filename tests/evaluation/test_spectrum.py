"""Spectra against closed forms, and the figures that `plot` writes."""

import csv
from importlib import import_module
from pathlib import Path
from xml.etree import ElementTree

import mpmath as mp
import numpy as np
import pytest
from places import EXAMPLES

import resolvent
from resolvent.derive.language.errors import PrecisionError
from resolvent.evaluation.spectra.singularities import RealAxis

MODEL = """
title = 'Costs $5 and $\\nonsense{ <b>'
[parameters]
lambda = "positive"
phi = "positive"
[sizes]
d = "1"
n = "1/phi"
[matrices]
X = "gaussian(n, d, variance=1/n)"
W = "wigner(d, variance=1/d)"
S = "diagonal(d, values=[-1, 1], weights=[1/2, 1/2])"
[outputs]
trace = "tr(inv(X.T @ X + lambda*I))/d"
ratio = "lambda/phi"
"""


def layers(depth, share, suffix=""):
    """J·Jᵀ for J = D W ⋯ D W, where D keeps this share of the coordinates."""
    matrices = {f"W{k}": "gaussian(d, d, variance=1/d)" for k in range(depth)}
    product = " @ ".join(f"D @ {name}" for name in matrices)
    kept = f"diagonal(d, values=[1, 0], weights=[{share}, 1 - {share}])" if share != "1" else "I(d)"
    return {"sizes": {"d": "1"}, "matrices": {**matrices, "D": kept, "J": product, "H": f"J @ J.T{suffix}"}}


def top_of_layers(depth, share):
    """By the S-transform z = (1 + y)(share + y)^depth/y, whose critical point y > 0 gives the edge."""
    with mp.workdps(40):
        y = (1 - depth + mp.sqrt((depth - 1) ** 2 + 4 * depth * share)) / (2 * depth)
        return (1 + y) * (share + y) ** depth / y


@pytest.mark.slow
def test_the_atom_beside_a_divergent_density_is_exact_everywhere(cli, toml):
    sections = layers(3, "1/2")
    text = "".join(f"[{k}]\n" + "".join(f'{n} = "{v}"\n' for n, v in s.items()) for k, s in sections.items())
    run = cli("plot", toml(text), "--spectrum", "H", "--out", "a.svg", "--json")
    assert run.json["atoms"] == [{"position": "0.0", "mass": "0.5"}] and run.json["mass"] == "1.0"
    assert run.json["edges"] == [["0.0", repr(float(top_of_layers(3, 0.5)))]]
    assert "atom,0.0,0.5\n" in Path("a.csv").read_text() and "mass 0.5 at 0 " in Path("a.svg").read_text()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("share", "shift", "atoms"), [("9/10", "3/10", [(0.3, 0.1)]), ("1", "1", [])], ids=["atom", "no atom"]
)
def test_a_divergent_density_away_from_zero(share, shift, atoms):
    found = resolvent.spectrum(layers(2, share, f" + {shift}*I"), "H")
    with mp.workdps(40):
        low = mp.mpmathify(shift)
        edges = float(low), float(low + top_of_layers(2, mp.mpmathify(share)))
    assert list(found.atoms) == atoms and found.edges == (edges,) and found.mass == 1
    assert ("atom at 0.3 of mass 0.1\n" in repr(found)) == bool(atoms)


@pytest.mark.slow
def test_a_shift_costs_the_density_no_digits():
    # With y = -z·g - 1 the S-transform gives z·y = (1 + y)(1/2 + y)³.
    found, x = resolvent.spectrum(layers(3, "1/2", " - I/10"), "H"), 1.5
    roots = (np.poly1d([1, 1]) * np.poly1d([1, 0.5]) ** 3 - np.poly1d([x, 0])).roots
    y = roots[roots.real.argmax()]
    assert found.density(x - 0.1) == pytest.approx(abs(y.imag) / (np.pi * x), rel=1e-12)
    assert found.atoms == ((-0.1, 0.5),)


@pytest.mark.slow
def test_an_atom_inside_a_band_opens_no_gap(toml):
    # Half of W is kept, which is a semicircle of variance 1/2.
    found = resolvent.spectrum(toml(MODEL), "(S + I) @ W @ (S + I)/4")
    assert found.atoms == ((0, 0.5),) and found.edges == ((-np.sqrt(2), np.sqrt(2)),)


@pytest.mark.slow
def test_a_fold_of_a_semicircle_diverges_without_an_atom(toml):
    found = resolvent.spectrum(toml(MODEL), "W @ W - 2*W")
    assert found.edges == ((-1, 8),) and not found.atoms and found.passed


@pytest.mark.slow
def test_a_cusp_is_no_edge(toml):
    assert resolvent.spectrum(toml(MODEL), "W + S").edges == ((-np.sqrt(6.75), np.sqrt(6.75)),)


@pytest.mark.slow
def test_a_gap_that_has_just_opened(toml):
    # With s = 1 + e, the edges are the critical values of z = w + w/(w² - s²).
    with mp.workdps(60):
        s = 1 + mp.mpf("1e-10")
        w = mp.sqrt(s**2 + (1 - mp.sqrt(1 + 8 * s**2)) / 2)
        inner = float(abs(w + w / (w**2 - s**2)))
    (_, left), (right, _) = resolvent.spectrum(toml(MODEL), "W + (1 + 1/10^10)*S").edges
    assert (left, right) == (-inner, inner)


def test_atoms_too_close_for_float64_are_not_merged(toml):
    with pytest.raises(PrecisionError, match="too narrow"):
        resolvent.spectrum(toml(MODEL), "I + S/10^14")


@pytest.mark.slow
def test_a_narrow_band_is_a_band(toml):
    found = resolvent.spectrum(toml(MODEL), "W/10^5 + 700*I")
    assert found.edges == ((699.99998, 700.00002),) and not found.atoms and found.passed


@pytest.mark.slow
@pytest.mark.parametrize("width", ["1e-13", "1e-40"])
def test_a_band_too_narrow_for_float64_is_not_taken_for_an_atom(toml, width):
    with pytest.raises(PrecisionError, match="at -1 that is too narrow"):
        resolvent.spectrum(toml(MODEL), "lambda*W + S", {"lambda": width})


@pytest.mark.slow
@pytest.mark.parametrize("phi", ["1e-6", "0.3", "1", "1.000001", "4"])
def test_marchenko_pastur(toml, phi):
    found = resolvent.spectrum(toml(MODEL), phi=phi)
    with mp.workdps(40):
        ratio = mp.mpf(phi)
        low, high, phi = (float(x) for x in ((1 - mp.sqrt(ratio)) ** 2, (1 + mp.sqrt(ratio)) ** 2, ratio))
        assert found.edges == ((low, high),) and found.atoms == ((0, float(1 - 1 / ratio)),) * (phi > 1)
    x = np.linspace(low, high, 7)[1:-1]
    expected = np.sqrt((high - x) * (x - low)) / (2 * np.pi * phi * x)
    np.testing.assert_allclose(found.density([*x, high + 1]), [*expected, 0], rtol=1e-10)
    assert found.passed


@pytest.mark.slow
def test_two_bands(toml):
    # The edges are the critical values of z = w + w/(w² - 4), where (w² - 4)² = w² + 4.
    w = np.sqrt(np.sort(np.roots([1, -9, 12])))
    inner, outer = w + w / (w**2 - 4)
    found = resolvent.spectrum(toml(MODEL), "W + 2*S")
    np.testing.assert_allclose(found.edges, [(-outer, -inner), (inner, outer)], rtol=1e-12)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--spectrum", "S @ W"], "not real symmetric"),
        (["--spectrum", "X", "phi=2"], "square"),
        (["--spectrum", "d*W"], "grow like the size"),
        (["--spectrum", "X.T @ X", "phi=1,2"], "one point"),
        ([], "no value for phi"),
        (["phi=1e10"], "could be missed"),
        (["--spectrum", "inv(X.T @ X)", "phi=2"], "Add a regulariser"),
        (["phi=1,2", "lambda=1", "--output", "trac"], "Did you mean"),
    ],
)
def test_refusals(cli, toml, words, message):
    run = cli("plot", toml(MODEL), "--out", "a.png", *words)
    assert run.status == 2 and message in run.err and not Path("a.png").exists()


@pytest.mark.slow
def test_the_histogram_follows_the_density(cli, toml):
    run = cli("plot", toml(MODEL), "phi=2", "--out", "a.png", "--json")
    assert run.status == 0 and run.json["files"] == ["a.png", "a.csv"]
    assert float(run.json["atoms"][0]["mass"]) == pytest.approx(0.5)
    rows = list(csv.reader(Path("a.csv").read_text().splitlines()))
    curve, bars = (
        np.array([r[1:] for r in rows if r[0] == kind], float).T for kind in ("density", "histogram")
    )
    assert np.abs(np.interp(bars[0], *curve) - bars[1]).mean() < 0.15 * bars[1].mean()


@pytest.mark.slow
def test_lost_mass_fails(cli, toml, monkeypatch):
    points = RealAxis.points
    monkeypatch.setattr(RealAxis, "points", lambda *given: points(*given)[1:])
    run = cli("plot", toml(MODEL), "phi=2", "--out", "a.png")
    assert run.status == 1 and "FAILED" in run.out


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a.png", "a.svg", "a.pdf"])
def test_only_our_own_figures_are_replaced(cli, name):
    assert cli("plot", "x^3", "x=0:2:3", "--out", name).status == 0
    assert cli("plot", "x^3", "x=0:1:3", "--out", name).status == 0
    assert Path("a.csv").read_text() == "x,value\n0.0,0.0\n0.5,0.125\n1.0,1.0\n"
    Path(name).write_bytes(b"mine")
    assert cli("plot", "x", "x=0:1:3", "--out", name).status == 2
    assert Path(name).read_bytes() == b"mine"


@pytest.mark.slow
@pytest.mark.parametrize("second", ["phi=1,2", "phi=0.1:10:12:log"])
def test_titles_stay_text(cli, toml, second):
    run = cli(
        "plot", toml(MODEL), "lambda=1e-3:1:12:log", second, "--output", "ratio", "--out", "a.svg", "--json"
    )
    assert list(run.json["outputs"]) == ["ratio"]
    ElementTree.parse("a.svg")
    assert "Costs $5 and $\\nonsense{" in Path("a.svg").read_text()


@pytest.mark.slow
def test_an_outlier_is_listed_and_left_off_the_axis(cli):
    # The mean of relu adds 11ᵀ/2π to each of two sampled kernels of side 600.
    source = EXAMPLES / "random_features.toml"
    run = cli("plot", source, "phi=0.5", "psi=0.25", "--out", "a.png", "--json")
    assert run.status == 0 and run.json["matrix"] == "F.T @ F/p"
    rows = list(csv.reader(Path("a.csv").read_text().splitlines()))
    outliers = [float(x) for kind, x, _ in rows if kind == "outlier"]
    assert outliers == pytest.approx([600 / (2 * np.pi)] * 2, rel=0.1)
    assert max(float(x) for kind, x, _ in rows if kind == "histogram") < 3


@pytest.mark.slow
def test_a_transform_that_rounding_spoils_is_not_used_for_the_density(toml, monkeypatch):
    module = import_module("resolvent.evaluation.spectra.spectrum")
    exact = module._transform

    def spoilt(*given, guarded=False):
        g = exact(*given, guarded=guarded)
        return g if guarded else lambda z: g(z) * (1 + 3e-11)

    monkeypatch.setattr(module, "_transform", spoilt)
    assert resolvent.spectrum(toml(MODEL), "W").density(1) == pytest.approx(3**0.5 / (2 * np.pi), abs=1e-14)


def test_a_parameter_that_the_module_renames_keeps_its_value():
    model = {
        "parameters": {"status": "positive", "status_": "positive"},
        "sizes": {"d": "1"},
        "matrices": {"W": "wigner(d, variance=1/d)"},
    }
    found = resolvent.spectrum(model, "(status + 2*status_)*W", status=1, status_=10)
    assert found.passed and np.ravel(found.edges) == pytest.approx([-42, 42], rel=1e-13)
