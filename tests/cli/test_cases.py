"""Values computed independently of Resolvent. Each reported case stands for a kind of fault."""

import json

import numpy as np
import pytest
from mpmath import mp
from places import CASE_FILES

CASES = {
    case["name"]: case
    for file in ("built_in.json", "reported.json")
    for case in json.loads((CASE_FILES / file).read_text())
}
MET = [
    *(name for name, case in CASES.items() if case.get("source") in ("two-layer", "log-determinant")),
    *("greek_names", "capital_names", "unphysical_root", "real_axis", "latex_product", "latex_dropped"),
    *("shifted_erf", "narrow_bump", "delta", "gelu_tail", "tanh_kernel", "atom_at_zero"),
]


@pytest.mark.slow
@pytest.mark.parametrize("precise", [True, False], ids=["digits", "float64"])
@pytest.mark.parametrize("name", MET)
def test_case(cli, toml, name, precise):
    case = CASES[name]
    source = case.get("source") or toml(case["toml"])
    run = cli("eval", source, *case["at"], "--json", *(["--digits", case["digits"]] if precise else []))
    assert run.status == 0, run.err
    with mp.workdps(60):
        tolerance = mp.mpf(10) ** (1 - case["digits"]) if precise else 1e-13
        for output, want in case["want"].items():
            assert abs(mp.mpmathify(run.json["outputs"][output]) / mp.mpmathify(want) - 1) < tolerance


def bump(a, centre):
    return mp.exp(-a * mp.mpf(centre) ** 2 / (1 + 2 * a)) / mp.sqrt(1 + 2 * a)


def gelu_mean(mu, v):
    s = mp.sqrt(1 + v * v)
    return mu * mp.ncdf(mu / s) + v * v * mp.npdf(mu / s) / s


def kernel(f, g, rho):
    """By the trapezoidal rule, in float64."""
    z = np.linspace(-9, 9, 361)
    weights = np.exp(-z * z / 2) / np.exp(-z * z / 2).sum()
    return weights @ (f(z)[:, None] * g(rho * z[:, None] + np.sqrt(1 - rho * rho) * z)) @ weights


def spectral(f, c, cuts=()):
    low, high = (1 - mp.sqrt(c)) ** 2, (1 + mp.sqrt(c)) ** 2
    bulk = mp.quad(lambda s: f(s) * mp.sqrt((high - s) * (s - low)) / (2 * mp.pi * c * s), [low, *cuts, high])
    return bulk + max(0, 1 - mp.one / c) * f(mp.zero)


RELATIVES = {
    "E(erf(1/4 - 3*z), z)": lambda: mp.erf(0.25 / mp.sqrt(19)),
    "E(normal_cdf(z/2 - 20), z)": lambda: mp.ncdf(-20 / mp.sqrt(1.25)),
    "E(z*erf(2*z + 1), z)": lambda: 4 * bump(4, 0.5) / mp.sqrt(mp.pi),
    "E(erf(x), x, law=normal(1, 4))": lambda: mp.erf(mp.one / 3),
    "E(exp(-10^8*(z + 7)^2), z)": lambda: bump(10**8, -7),
    "E(exp(-900*(z - 2)^2) + exp(-10^6*(z + 1)^2), z)": lambda: bump(900, 2) + bump(10**6, -1),
    "E(sech(2000*(z - 3))^2, z)": lambda: (
        mp.quad(lambda t: mp.sech(t) ** 2 * mp.npdf(3 + t / 2000), [-40, -4, 0, 4, 40]) / 2000
    ),
    "E(diff(abs(1 - 3*z), z, z), z)": lambda: 6 * mp.npdf(mp.one / 3),
    "E(diff(hardtanh(2*z), z, z)*z, z)": lambda: -2 * mp.npdf(0.5),
    "E(diff(step(z - 2), z, z), z)": lambda: 2 * mp.npdf(2),
    "E(diff(sign(z - 1), z)*tanh(z), z)": lambda: 2 * mp.npdf(1) * mp.tanh(1),
    "E(gelu(z - 30), z)": lambda: gelu_mean(-30, 1),
    "E(gelu(-z/2 - 9), z)": lambda: gelu_mean(-9, 0.5),
    "E(relu(z - 12), z)": lambda: mp.npdf(12) - 12 * mp.ncdf(-12),
    "E(softplus(z - 60), z)": lambda: mp.exp(-59.5),
    "E(tanh(u)*tanh(w), [u, w], cov=[[1, -9/10], [-9/10, 1]])": lambda: kernel(np.tanh, np.tanh, -0.9),
    "E(tanh(u)*tanh(w), [u, w], cov=[[1, 2], [2, 4]])": lambda: kernel(np.tanh, lambda w: np.tanh(2 * w), 1),
    "E(softplus(u)*tanh(w), [u, w], mean=[0, 1], cov=[[1, 1/4], [1/4, 1]])": lambda: kernel(
        lambda u: np.logaddexp(0, u), lambda w: np.tanh(w + 1), 0.25
    ),
    "E(step(1/10 - s), s, law=marchenko_pastur(4))": lambda: 0.75,
    "E(exp(-s), s, law=marchenko_pastur(3))": lambda: spectral(lambda s: mp.exp(-s), 3),
    "E(relu(2 - s), s, law=marchenko_pastur(2))": lambda: spectral(lambda s: max(2 - s, 0), 2, [2]),
    "E(1/(s + 1/8), s, law=marchenko_pastur(5))": lambda: spectral(lambda s: 1 / (s + 0.125), 5),
}


@pytest.mark.slow
@pytest.mark.parametrize("precise", [True, False], ids=["digits", "float64"])
@pytest.mark.parametrize("source", RELATIVES)
def test_relative_of_a_reported_expectation(cli, source, precise):
    run = cli("eval", source, "--json", *(["--digits", 15] if precise else []))
    assert run.status == 0, run.err
    with mp.workdps(30):
        assert abs(mp.mpmathify(run.json["outputs"]["value"]) / RELATIVES[source]() - 1) < 1e-13


MATRICES = """[sizes]
d = "1"
n = "10"
p = "1/4"
[matrices]
W = "wigner(d, variance=1/d)"
G = "gaussian(d, d, variance=1/d)"
X = "gaussian(n, d, variance=1/n)"
Y = "gaussian(p, d, variance=1/p)"
S = "diagonal(d, values=[-3, 3])"
[outputs]
"""


def semicircle(f):
    return mp.quad(lambda t: f(2 * mp.cos(t)) * mp.sin(t) ** 2, [0, mp.pi / 2, mp.pi]) * 2 / mp.pi


def in_the_gap(z):
    """For W + S, by iterating g = E 1/(s - z - g), which contracts in the middle of the gap."""
    g = mp.zero
    for _ in range(200):
        g = (1 / (3 - z - g) + 1 / (-3 - z - g)) / 2
    return g


ON_THE_REAL_AXIS = {
    "tr(inv(W - 3*I))/d": lambda: semicircle(lambda s: 1 / (s - 3)),
    "tr(inv(2.01*I + W))/d": lambda: semicircle(lambda s: 1 / (s + mp.mpf("2.01"))),
    "tr(inv(W - 5*I)^2)/d": lambda: semicircle(lambda s: 1 / (s - 5) ** 2),
    "tr(inv(W @ W - 9*I))/d": lambda: semicircle(lambda s: 1 / (s * s - 9)),
    "logdet(W + 3*I)/d": lambda: semicircle(lambda s: mp.log(s + 3)),
    "tr(inv(W + S - I/2))/d": lambda: in_the_gap(0.5),
    "tr(inv(X.T @ X))/d": lambda: mp.mpf(10) / 9,
    "tr(inv(X.T @ X - I/5))/d": lambda: spectral(lambda s: 1 / (s - mp.one / 5), mp.one / 10),
    "tr(inv(X.T @ X - 2*I))/d": lambda: spectral(lambda s: 1 / (s - 2), mp.one / 10),
    "tr(inv(Y.T @ Y - I/2))/d": lambda: spectral(lambda s: 1 / (s - 0.5), 4),
    "tr(inv(G - 2*I))/d": lambda: -0.5,
    "tr(inv(G - I/2))/d": lambda: -0.5,
}


@pytest.mark.slow
@pytest.mark.parametrize("precise", [True, False], ids=["digits", "float64"])
@pytest.mark.parametrize("source", ON_THE_REAL_AXIS)
def test_relative_of_the_real_axis(cli, toml, source, precise):
    run = cli("eval", toml(f'{MATRICES}value = "{source}"'), "--json", *(["--digits", 15] if precise else []))
    assert run.status == 0, run.err
    with mp.workdps(30):
        assert abs(mp.mpmathify(run.json["outputs"]["value"]) / ON_THE_REAL_AXIS[source]() - 1) < 1e-13


@pytest.mark.parametrize("options", [["--digits", 15], []], ids=["digits", "float64"])
@pytest.mark.parametrize("matrix", ["W - I", "W", "X.T @ X - I", "Y.T @ Y", "W + S - 3*I"])
def test_a_real_argument_in_the_spectrum_has_no_limit(cli, toml, matrix, options):
    run = cli("eval", toml(f'{MATRICES}value = "tr(inv({matrix}))/d"'), *options)
    assert run.status == 2, run.out
    assert "spectrum" in run.err or "singular" in run.err
