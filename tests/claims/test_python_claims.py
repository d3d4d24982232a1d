import math
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest

from resolvent import PythonClaim, verify


@pytest.mark.parametrize(
    ("bound", "options", "verdict"),
    [
        (1, {}, "confirmed"),
        (0.5, {}, "refuted"),
        (float("nan"), {}, "undecided"),
        (0.5, {"hypotheses": {"small": lambda x: x < 0.5}}, "confirmed"),
        (0.5, {"probability": 0.2}, "confirmed"),
        (0.5, {"probability": 0.9}, "refuted"),
        (0.8, {"mean": True}, "confirmed"),
        (0.2, {"mean": True}, "refuted"),
    ],
)
def test_verdicts(bound, options, verdict):
    claim = PythonClaim(
        "c", "", sides=lambda x: (x, bound), relation="<=", sample=lambda rng: {"x": rng.random()}, **options
    )
    assert verify(claim)["c"].verdict == verdict


@pytest.mark.slow
def test_pytest_cases(tmp_path):
    (tmp_path / "test_it.py").write_text(
        "from resolvent import PythonClaim, pytest_cases\n"
        "test_it = pytest_cases([PythonClaim(e, '', sides=lambda x: (x, 1), instances=[{'x': 2}], expect=e)"
        " for e in ('holds', 'refuted')])"
    )
    out = subprocess.run(
        [sys.executable, "-m", "pytest"], cwd=tmp_path, capture_output=True, text=True
    ).stdout
    assert "1 failed, 1 passed" in out and "test_it[holds]" in out and "{'x': '2'}" in out


@pytest.mark.parametrize(
    ("gap", "verdict"),
    [
        (lambda d: d**-0.25, "confirmed"),
        (lambda d: 1 / math.log(d), "undecided"),
        (lambda d: 0.01 + 1 / d, "undecided"),
        (lambda d: 1, "refuted"),
    ],
)
def test_limits(gap, verdict):
    claim = PythonClaim(
        "c", "", sides=lambda d: (gap(d), 0), sample=lambda _, d: {"d": d}, sizes=(50, 200, 800)
    )
    assert verify(claim)["c"].verdict == verdict


@pytest.mark.parametrize(
    ("offset", "noise", "verdict"), [(0, 1, "confirmed"), (0.1, 1, "refuted"), (0, 300, "undecided")]
)
def test_extrapolated_limits(offset, noise, verdict):
    claim = PythonClaim(
        "c",
        "",
        sides=lambda x: (x, 1 + offset),
        sample=lambda rng, d: {"x": 1 + (5 + noise * rng.normal()) / d},
        sizes=(20, 40, 80),
        extrapolate=True,
    )
    found = verify(claim)["c"]
    assert found.verdict == verdict and "could go unseen" in found.evidence
    assert bool(found.counterexample) == (verdict == "refuted")


@pytest.mark.parametrize(
    ("sides", "options", "verdict"),
    [
        ((0.1 + 0.2 - 0.3, 0), {}, "undecided"),
        ((0.1 + 0.2 - 0.3, 0), {"absolute": 1e-12}, "confirmed"),
        ((1e-6, 0), {"absolute": 1e-12}, "refuted"),
        ((Fraction(1, 10**40), 0), {}, "refuted"),
        (([[1.0, 1.0]], [[1.0], [1.0]]), {}, "undecided"),
        ((1j, 2), {"relation": "<="}, "undecided"),
        ((1.0, 1.0), {"relation": "<"}, "undecided"),
    ],
)
def test_rounding_decides_nothing(sides, options, verdict):
    assert (
        verify(PythonClaim("c", "", sides=lambda: sides, instances=[{}], **options))["c"].verdict == verdict
    )


def test_a_witness_may_hold_arrays_of_different_shapes():
    layers = [np.ones(2), np.zeros(1)]
    found = verify(PythonClaim("c", "", sides=lambda layers: (1, 2), instances=[{"layers": layers}]))["c"]
    assert (found.verdict, found.counterexample) == ("refuted", {"layers": [["1.0", "1.0"], ["0.0"]]})
