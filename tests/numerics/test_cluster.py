"""Simulations on the local cores and on a real Dask cluster give the same samples."""

import os
import signal
import socket
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from distributed import LocalCluster, Scheduler, Worker
from distributed.versions import get_versions

import resolvent
from resolvent.api.scheduling import scheduled
from resolvent.numerics import cluster, executor, monte_carlo

BOUNDS = {"widths": "4,5,3,1", "samples": 6, "draws": 40, "inner": 8, "seed": 3}


@pytest.fixture(scope="module")
def dask():
    options = {"threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1", "scheduler_port": 0}
    with LocalCluster(n_workers=2, **options) as found:
        yield found


@pytest.mark.slow
def test_the_same_seed_gives_the_same_samples_anywhere(dask, monkeypatch):
    alone = resolvent.simulate("van-trees", **BOUNDS).text()
    assert resolvent.simulate("van-trees", scheduler=dask.scheduler_address, **BOUNDS).text() == alone
    monkeypatch.setattr(executor, "WORTH_SHARING", 0)
    assert resolvent.simulate("van-trees", **BOUNDS).text() == alone
    assert resolvent.simulate("van-trees", **BOUNDS | {"seed": 4}).text() != alone


def test_monte_carlo_runs_on_the_workers(dask):
    def sample(d, rng):
        return rng.normal(), os.getpid()

    here = monte_carlo.draw_all(sample, {4: 21, 8: 5}, 0)
    with scheduled(dask.scheduler_address):
        there = monte_carlo.draw_all(sample, {4: 21, 8: 5}, 0)
    for d in (4, 8):
        np.testing.assert_array_equal(there[d][:, 0], here[d][:, 0])
        assert os.getpid() not in there[d][:, 1]


@pytest.mark.slow
def test_claims_simulate_on_the_cluster(dask):
    claim = resolvent.PythonClaim(
        "mean",
        "E x² = 1",
        sample=lambda rng: {"x": rng.normal()},
        sides=lambda x: (x * x, 1),
        mean=True,
        draws=2000,
    )
    sources = [
        claim,
        resolvent.load(
            {
                "sizes": {"n": "1"},
                "matrices": {"W": "wigner(n, variance=1/n)"},
                "claims": {"c": "tr(W @ W)/n = 1"},
            }
        ),
    ]
    here, there = (
        resolvent.verify(sources, simulate=True, scheduler=s) for s in (None, dask.scheduler_address)
    )
    assert there.passed and there["c"].convergence
    assert [v.evidence for v in here.verdicts] == [v.evidence for v in there.verdicts]


@pytest.mark.slow
def test_a_worker_killed_in_mid_run_loses_and_repeats_nothing(dask, tmp_path):
    def piece(k, mark):
        time.sleep(0.03)
        if k == 17 and not Path(mark).exists():
            Path(mark).touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return executor.stream(0, k).normal()

    calls = [{"k": k, "mark": str(tmp_path / "killed")} for k in range(40)]
    with scheduled(dask.scheduler_address):
        found = list(executor.as_completed(piece, calls))
    assert (tmp_path / "killed").exists()
    assert sorted(found) == [(k, executor.stream(0, k).normal()) for k in range(40)]


def test_an_error_in_a_piece_keeps_its_message(dask):
    with pytest.raises(resolvent.InputError, match="overflow"):
        resolvent.simulate("fisher-rank", activation="exp", sigma_x=1e4, scheduler=dask.scheduler_address)


@pytest.mark.parametrize("command", [["simulate", "van-trees"], ["verify", "1 = 1"]])
def test_an_unreachable_scheduler_is_a_clear_error(cli, monkeypatch, command):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 1)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        run = cli(*command, "--scheduler", f"tcp://127.0.0.1:{closed.getsockname()[1]}")
    assert run.status == 2 and "No Dask scheduler answers" in run.err


@pytest.mark.slow
def test_a_scheduler_without_workers_is_a_clear_error(monkeypatch):
    monkeypatch.setattr(cluster, "WORKER_SECONDS", 1)
    with (
        LocalCluster(n_workers=0, dashboard_address=None, host="127.0.0.1", scheduler_port=0) as empty,
        pytest.raises(resolvent.InputError, match="has no worker"),
    ):
        resolvent.simulate("fisher-rank", scheduler=empty.scheduler_address)


PYTHON = "{}.{}".format(*sys.version_info)


@pytest.fixture
def claiming(monkeypatch):
    """A cluster in this process whose scheduler or workers report other versions."""

    def start(kind, workers=1, **versions):
        report = {"host": {}, "packages": get_versions()["packages"] | versions}
        monkeypatch.setattr(kind, "versions", lambda self, packages=None: report)
        options = {"dashboard_address": None, "host": "127.0.0.1", "scheduler_port": 0, "protocol": "tcp"}
        return LocalCluster(n_workers=workers, threads_per_worker=1, processes=False, **options)

    return start


@pytest.mark.parametrize(("kind", "who"), [(Scheduler, "scheduler"), (Worker, "worker at tcp")])
@pytest.mark.parametrize(
    ("other", "theirs", "ours"),
    [
        ({"python": "3.99.1.final.0"}, "Python 3.99,", f"Python {PYTHON},"),
        ({"distributed": "1999.1"}, "distributed 1999.1", get_versions()["packages"]["distributed"]),
    ],
)
def test_other_versions_are_refused_before_code_is_sent(claiming, kind, who, other, theirs, ours):
    with claiming(kind, **other) as found:
        with pytest.raises(resolvent.InputError, match=f"The {who}.*{theirs}.*this process.*{ours}"):
            resolvent.verify("1 = 1", scheduler=found.scheduler_address)
        assert found.scheduler.n_tasks == 0


def test_a_worker_that_comes_late_is_compared_too(claiming):
    with claiming(Worker, workers=0, python="3.99.1.final.0") as found:
        threading.Timer(1, found.scale, [1]).start()
        with pytest.raises(resolvent.InputError, match=r"Python 3\.99"), scheduled(found.scheduler_address):
            executor.run_all(os.getpid, [{}])
        assert found.scheduler.n_tasks == 0


@pytest.mark.slow
def test_another_patch_release_of_python_will_do(claiming):
    with claiming(Worker, python=f"{PYTHON}.99.final.0") as found, scheduled(found.scheduler_address):
        assert executor.run_all(lambda x: 2 * x, [{"x": 4}]) == [8]
