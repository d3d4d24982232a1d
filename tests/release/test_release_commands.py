"""The flags, JSON keys and exit codes of the release's manual. Keys may be added."""

import json
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from release_support import workspace  # noqa: F401

KEYS = {
    "derive": {"file", "equations", "outputs", "steps", "checks"},
    "eval": {"outputs", "parameters", "notes"},
    "verify": {"passed", "interrupted", "unchecked", "claims"},
    "plot": {"files"},
    "simulate": {"settings", "seed", "outputs", "notes", "files"},
    "data": {"settings", "seed", "outputs", "notes", "files"},
}
COMMON = "--assume x=positive --seed 1 --timeout 120"
SMALL = "linear-estimator d=4 width=4 samples=3 draws=2"
# Commands that between them use every flag, and the files that each must write.
FLAGS = {
    f"derive 2*x x=1 --out here --no-check --latex --backend numba {COMMON}": ["here/expression.py"],
    f"eval 2*x x=1,2 --digits 5 --table t.csv {COMMON}": ["t.csv"],
    f"eval x*y y=2 --limit x=1 --table t.json {COMMON}": ["t.json"],
    f"verify 'abs(x) = x' --steps --simulate --thorough --report r.html {COMMON}": ["r.html"],
    "verify docs/identities.toml --claim resolvent --claim slope --report r.md": ["r.md"],
    f"plot 2*x x=1:10:3:log --output value --out p.svg {COMMON}": ["p.svg", "p.csv"],
    "plot tightness activation=relu gamma0=1,2 noise_var=0.2 beta1=1 --out p.pdf": ["p.pdf", "p.csv"],
    f"simulate {SMALL} --seed 1 --timeout 120 --table t.json": ["t.json"],
    "simulate sgd d=4 width=4 student=4 gamma0=1 epochs=1 rate=0.2 tests=5 --out p.svg": ["p.svg"],
    "data examples/design.csv --timeout 120 --table t.csv --out p.png": ["t.csv", "p.png"],
}
EXPERIMENTS = {
    "van-trees": "widths samples",
    "fisher-rank": "widths activation",
    "linear-estimator": "d samples",
    "sgd": "prior gamma0",
    "tightness": "",
    **dict.fromkeys(["figure-2", "figure-3", "figure-4"], ""),
    **dict.fromkeys(["figure-5", "figure-6"], "rate"),
    **dict.fromkeys(["image-width", "image-depth", "image-architectures"], "folder"),
    "data": "noise_var distance2 target test covariance step steps confidence cutoff "
    "array index header decimal",
}


@pytest.fixture
def answer(cli):
    """The JSON of a command, once its exit status and its documented keys are checked."""

    def run(command, status=0):
        words = shlex.split(command)
        done = cli(*words, "--json")
        assert done.status == status, done.err
        assert done.json.keys() >= KEYS[words[0]]
        return done.json

    return run


@pytest.mark.slow
@pytest.mark.parametrize("command", FLAGS)
def test_flags(answer, command):
    answer(command)
    for name in FLAGS[command]:
        assert Path(name).stat().st_size


@pytest.mark.slow
def test_scheduler(answer):
    from distributed import LocalCluster

    options = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=1, **options) as cluster:
        flag = f"--scheduler {cluster.scheduler_address}"
        assert answer(f"simulate {SMALL} {flag}")["outputs"] == answer(f"simulate {SMALL}")["outputs"]
        for command in ("derive 2*x --no-check", "verify 'x + x = 2*x'", "plot 2*x x=1,2 --out p.svg"):
            answer(f"{command} {flag}")


def test_derive(answer):
    found = answer("derive examples/ridge.toml")
    assert Path(found["file"]).samefile("evaluators/ridge.py")
    assert set(found["outputs"]) == {"trace", "bias", "variance"}
    assert len(found["equations"]) == 1 and found["steps"] and found["checks"]
    for check in found["checks"]:
        assert check.keys() >= {"name", "passed", "catches", "detail"}
        assert check["passed"] is True


@pytest.mark.slow
def test_derive_two_layer_writes_the_moments_too(answer):
    answer("derive two-layer activation=relu --no-check")
    assert Path("evaluators/two_layer.py").is_file() and Path("evaluators/activation_moments.py").is_file()


def test_eval_gives_strings_and_grids(answer):
    assert float(answer("eval 2*x x=1")["outputs"]["value"]) == 2
    grid = answer("eval 10*x+y x=1,2 y=3,4")["outputs"]["value"]
    assert [(type(text), float(text)) for text in grid] == [(str, 13), (str, 14), (str, 23), (str, 24)]


def test_eval_bounds_what_it_cannot_tell_from_zero(answer):
    found = answer("eval 'sin(x)^2 + cos(x)^2 - 1' x=1 --digits 20")
    assert float(found["outputs"]["value"]) == 0
    assert found["certified"].keys() == {"value"}
    assert float(found["bounds"]["value"]) < 1e-20


def test_verify_a_false_claim(answer):
    found = answer("verify 'x^2 = x' x=3", status=1)
    assert found["passed"] is False and found["interrupted"] is False
    [claim] = found["claims"]
    assert claim.keys() >= {"name", "verdict", "evidence", "counterexample"}
    assert claim["verdict"] == "refuted" and float(claim["counterexample"]["x"]) == 3


@pytest.mark.slow
def test_plot_a_sweep(answer):
    sweep = "gamma=0.5,2 steps=100,1000 step=0.1 distance2=1 noise_var=0.25"
    found = answer(f"plot least-squares {sweep} --output risk --output bias --out peak.png")
    assert {name: len(column) for name, column in found["outputs"].items()} == {"risk": 4, "bias": 4}
    assert found["parameters"].keys() >= {"gamma", "steps"}
    assert {Path(name).name for name in found["files"]} >= {"peak.png", "peak.csv"}


@pytest.mark.slow
def test_plot_a_spectrum(answer):
    matrix = "--spectrum 'Z1.T @ Z1 - Z2.T @ Z2'"
    found = answer(f"plot examples/two_covariances.toml phi1=4 phi2=3 {matrix} --out spectrum.png")
    assert found["matrix"] and found["passed"] is True
    assert float(found["mass"]) == pytest.approx(1, abs=1e-6)
    [atom] = found["atoms"]
    assert (float(atom["position"]), float(atom["mass"])) == pytest.approx((0, 5 / 12), abs=1e-9)
    bands = [(-6.920973384962746, -0.30550646282756366), (0.6081252057879778, 8.332640356288046)]
    assert [tuple(map(float, band)) for band in found["edges"]] == [pytest.approx(b, rel=1e-9) for b in bands]
    kinds = {line.split(",")[0] for line in Path("spectrum.csv").read_text(encoding="utf-8").splitlines()}
    assert kinds >= {"density", "histogram", "atom"}


def test_list(cli):
    run = cli("list", "--json")
    assert run.status == 0 and run.json
    names = ["log-determinant", "two-layer", "least-squares", *EXPERIMENTS.keys() - {"data"}]
    assert [name for name in names if f'"{name}"' not in run.out] == []


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_list_the_settings(cli, name):
    run = cli("list", name, "--json")
    assert run.status == 0 and run.json
    assert [setting for setting in EXPERIMENTS[name].split() if f'"{setting}"' not in run.out] == []


def test_regenerate_takes_check(cli, capsys):
    """By its help, since the command itself derives every built-in model."""
    with pytest.raises(SystemExit) as stop:
        cli("regenerate", "--help")
    assert stop.value.code == 0
    assert "--check" in capsys.readouterr().out


def test_digits_out_of_reach_exit_with_1(cli):
    assert cli("eval", "sign(sin(x)^2 + cos(x)^2 - 1)", "x=1", "--digits", 20).status == 1


@pytest.mark.parametrize(
    "command",
    [
        "derive missing.toml",
        "eval examples/ridge.toml lambda=-1 phi=2",
        "eval docs/given.toml top=2 step=1",
        "verify docs/claims.toml --claim missing",
        "plot 2*x x=1,2 --out p.unknown",
        "simulate missing",
        "data examples/design.csv step=100",
        "list missing",
    ],
)
def test_bad_input_exits_with_2(cli, command):
    run = cli(*shlex.split(command))
    assert run.status == 2 and run.err


@pytest.mark.slow
def test_an_interrupted_verify_exits_with_130():
    with subprocess.Popen(
        [sys.executable, "-m", "resolvent", "verify", "seroussi-zeitouni", "--json"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        # A shell starts its background jobs with Ctrl-C ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            # The first line of progress shows that the audit, which takes minutes, is under way.
            process.stderr.readline()
            time.sleep(0.5)
            process.send_signal(signal.SIGINT)
            out, _ = process.communicate(timeout=120)
        finally:
            process.kill()
    assert process.returncode == 130
    found = json.loads(out)
    assert found["interrupted"] is True and found["passed"] is False
