import subprocess
import sys
import tomllib

import pytest
from places import ROOT

BENCHMARKS = ROOT / "benchmarks"


@pytest.mark.parametrize(
    ("stem", "claim", "expected"),
    [
        ("equalities", "softplus(x) - softplus(-x) = x", True),
        ("equalities", "softplus(x) - softplus(-x) = (1 + 1e-25)*x", False),
        ("equalities", "x/(y - y) = 1", None),
        ("inequalities", "p*(1 - p) <= 1/5", False),
        ("fixed_points", "diff(m, lambda) = -m^2", False),
        ("series", "tanh(phi) = phi - phi^3/3 + O(phi^4, phi, 0)", True),
        ("series", "tanh(phi) = phi - (1 + 1e-25)*phi^3/3 + O(phi^4, phi, 0)", False),
        ("identities", "tr(A @ B) = tr(B @ A)", True),
        ("identities", "tr(A @ B) = tr(A.T @ B)", False),
    ],
)
def test_the_plain_reading_tells_true_from_false(monkeypatch, stem, claim, expected):
    monkeypatch.syspath_prepend(BENCHMARKS)
    from plain_reading import Reading, parse

    file = tomllib.loads((BENCHMARKS / "claims" / f"{stem}.toml").read_text(encoding="utf-8"))
    assert Reading(file).holds(parse(claim), []) is expected


@pytest.mark.slow
def test_a_slice_of_the_benchmark_meets_the_targets():
    command = [sys.executable, BENCHMARKS / "mutations.py", "--every", "8"]
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stdout + run.stderr
    assert run.stdout.count("\nmet: ") == 4
