import ctypes
import faulthandler
import os
import shutil
import signal
import subprocess
import time

import pytest

import resolvent
from resolvent.claims.isolation import isolated
from resolvent.derive.proofs.finding import Convergence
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


def test_a_hang_or_segfault_costs_one_job():
    jobs = [lambda: time.sleep(60), lambda: (faulthandler.disable(), ctypes.string_at(0)), lambda: 7]
    results = dict(isolated(jobs, 1, lambda _: None))
    assert "time limit" in results[0].cause
    assert "crashed" in results[1].cause
    assert results[2] == 7


def test_interrupt_keeps_the_verdicts_so_far(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0})
    claims = {"claims": {"a": "1 + 1 = 2", "b": "2 + 2 = 4"}}
    # A background job starts with this signal ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    result = resolvent.verify(claims, progress=lambda m: "2 of" in m and signal.raise_signal(signal.SIGINT))
    signal.signal(signal.SIGINT, before)
    assert result.interrupted
    assert [claim.passed for claim in result.verdicts] == [True, False]
