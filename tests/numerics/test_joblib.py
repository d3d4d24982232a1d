"""Simulations inside the caller's own use of joblib."""

import os

import joblib
import pytest

import resolvent
from resolvent.numerics import executor

pytestmark = pytest.mark.filterwarnings("error")


def rows():
    return resolvent.simulate("van-trees", widths="3,3,3,1", samples=4, draws=4, inner=2).rows


def shared_rows():
    before, executor.WORTH_SHARING = executor.WORTH_SHARING, 0
    try:
        return rows()
    finally:
        executor.WORTH_SHARING = before


@pytest.fixture
def expected(monkeypatch):
    alone = rows()
    monkeypatch.setattr(executor, "WORTH_SHARING", 0)
    return alone


@pytest.mark.parametrize(
    "config",
    [
        *({"backend": name} for name in ("multiprocessing", "threading", "loky", "sequential")),
        {"backend": "multiprocessing", "n_jobs": 2},
        {"prefer": "threads"},
        {"require": "sharedmem"},
    ],
    ids=str,
)
def test_the_back_end_changes_no_number(expected, config):
    with joblib.parallel_config(**config):
        assert rows() == expected


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["multiprocessing", "threading", "loky"])
def test_inside_a_worker(expected, backend):
    assert joblib.Parallel(2, backend)(joblib.delayed(shared_rows)() for _ in range(2)) == [expected] * 2


@pytest.mark.parametrize("config", [{"n_jobs": 1}, {"backend": "sequential"}], ids=str)
def test_a_caller_who_wants_no_workers_gets_none(expected, config):
    with joblib.parallel_config(**config):
        assert executor.run_all(os.getpid, [{}] * 4) == [os.getpid()] * 4
