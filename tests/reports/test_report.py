import ctypes
import faulthandler
import functools
import multiprocessing
import os
import shutil
import signal
import subprocess
import time

import pytest

import resolvent
from resolvent.derive.proofs.finding import Convergence
from resolvent.numerics import executor
from resolvent.reports.verdict import Verdict
from resolvent.reports.verification import Verification

TEXT = "<img src=x> a|b"
PLOT = Convergence(TEXT, "n", (50, 100, 200), (1.2, 1.1, 1.05), (0.02, 0.01, 0.01), 1, 1.01, 0.02)
FOUND = {"counterexample": {"A": [["1", "2"], ["3", "4"]]}, "convergence": (PLOT,)}
CLAIM = Verdict(TEXT, TEXT, r"\frac{x^2}{2} < \text{<img src=x>}", "refuted", TEXT, "refuted", TEXT, **FOUND)
RESULT = Verification(TEXT, (CLAIM,), 0, TEXT, {TEXT: TEXT})


def test_page_in_a_browser(tmp_path):
    if not shutil.which("chromium"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not installed")
    RESULT.report(page := tmp_path / "a.html")
    options = ["--headless", "--no-sandbox", "--disable-background-networking", f"--user-data-dir={tmp_path}"]
    command = ["chromium", *options, "--dump-dom", page.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=60).stdout
    assert all(part in dom for part in ("<mfrac>", "<svg", "<td>4</td>", "&lt;img"))
    assert "<img" not in dom


def test_only_a_report_is_overwritten(tmp_path):
    RESULT.report(path := tmp_path / "a.md")
    RESULT.report(path)
    assert r"| As read: \<img src=x\> a\|b | refuted, as expected |" in path.read_text()
    path.write_text("mine")
    with pytest.raises(resolvent.InputError, match="left alone"):
        RESULT.report(path)
    assert path.read_text() == "mine"


def claim_that(name, action):
    return resolvent.PythonClaim(name, "1 = 1", instances=[{"x": 1}], sides=lambda x: (action(), x))


def test_a_hang_or_segfault_costs_one_claim():
    actions = {
        "asleep": lambda: time.sleep(60),
        "deaf": lambda: sum(range(10**18)),
        "segfault": lambda: (faulthandler.disable(), ctypes.string_at(0)),
        "exit": lambda: os._exit(3),
        "sound": lambda: 1,
    }
    result = resolvent.verify([claim_that(*pair) for pair in actions.items()], timeout=1)
    assert [verdict.verdict for verdict in result.verdicts] == [*["undecided"] * 4, "confirmed"]
    assert all("time limit of 1 s" in result[name].evidence for name in ("asleep", "deaf"))
    assert "crashed. The computation ended with status -11" in result["segfault"].evidence
    assert "status 3" in result["exit"].evidence


def test_claims_run_side_by_side(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1})
    both = multiprocessing.get_context("fork").Barrier(2)
    claims = [claim_that(name, functools.cache(lambda: both.wait(20) * 0 + 1)) for name in "ab"]
    assert resolvent.verify(claims).passed


def test_a_claim_prints_to_stderr_and_starts_no_workers(monkeypatch, capfd):
    monkeypatch.setattr(executor, "WORTH_SHARING", 0)
    claim = claim_that("c", lambda: print("said") or len(set(executor.run_all(os.getpid, [{}] * 4))))
    assert resolvent.verify(claim).passed
    out, err = capfd.readouterr()
    assert "said" in err and not out


def passes(source):
    return resolvent.verify(source).passed


def test_a_daemonic_process_can_verify():
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.map(passes, ["1 + 1 = 2", "1 + 1 = 3"]) == [True, False]


def test_the_caller_may_ignore_its_children():
    before = signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    try:
        assert passes("1 + 1 = 2")
    finally:
        signal.signal(signal.SIGCHLD, before)


def test_interrupt_keeps_the_verdicts_so_far(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0})
    claims = {"claims": {"a": "1 + 1 = 2", "b": "2 + 2 = 4"}}
    # A background job starts with this signal ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    result = resolvent.verify(claims, progress=lambda m: "2 of" in m and signal.raise_signal(signal.SIGINT))
    signal.signal(signal.SIGINT, before)
    assert result.interrupted
    assert [claim.passed for claim in result.verdicts] == [True, False]
