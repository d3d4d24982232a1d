"""Files that the release wrote are still read, and still told from the user's own."""

import csv
import importlib.util
import json
import shlex
import shutil
import sys
from pathlib import Path

import pytest
from release_support import WRITTEN, assert_columns, recorded, workspace  # noqa: F401

import resolvent

JOURNALS = recorded("journals.json")
# Each writes something other than the fixture, since equal content could be replaced without being known.
REPLACING = {
    "table.csv": "eval 3*x x=1,2 --table table.csv",
    "table.json": "eval 3*x x=1,2 --table table.json",
    "report.md": "verify 'x + x = 2*x' --report report.md",
    "report.html": "verify 'x + x = 2*x' --report report.html",
    "figure.png": "plot 3*x x=1,2 --out figure.png",
    "figure.svg": "plot 3*x x=1,2 --out figure.svg",
    "figure.pdf": "plot 3*x x=1,2 --out figure.pdf",
}


@pytest.fixture(autouse=True)
def written(tmp_path):
    shutil.copytree(WRITTEN, tmp_path, dirs_exist_ok=True)
    (tmp_path / "evaluators").mkdir()
    (tmp_path / "semicircle.py.txt").rename(tmp_path / "evaluators/semicircle.py")


def imported(path, monkeypatch):
    spec = importlib.util.spec_from_file_location("stored_evaluator", path)
    module = importlib.util.module_from_spec(spec)
    monkeypatch.setitem(sys.modules, spec.name, module)
    spec.loader.exec_module(module)
    return module


def csv_columns(path):
    rows = csv.reader(Path(path).read_text(encoding="utf-8").splitlines())
    return {name: cells for name, *cells in zip(*rows, strict=True)}


def test_the_module_gives_its_values(monkeypatch):
    result = imported("evaluators/semicircle.py", monkeypatch).evaluate(z=[1 + 1e-9j, 1.5j])
    assert result.m == pytest.approx([-0.49999999971132486 + 0.8660254032844387j, 0.5j], rel=1e-12)
    assert result.density[0] == pytest.approx(0.2756644475517411, rel=1e-12)


def test_derive_replaces_the_module_if_forced(cli, toml, monkeypatch):
    source = toml('[parameters]\nx = "real"\n[outputs]\ntriple = "3*x"', "semicircle.toml")
    assert "--force" in cli("derive", source, "--no-check").err
    assert Path("evaluators/semicircle.py").read_bytes() == (WRITTEN / "semicircle.py.txt").read_bytes()
    assert cli("derive", source, "--no-check", "--force").status == 0
    assert imported("evaluators/semicircle.py", monkeypatch).evaluate(x=2).triple == 6


@pytest.mark.parametrize("name", ["table.csv", "figure.csv"])
@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
def test_a_table_with_a_receipt_is_replaced(cli, name, line_end):
    for path in (Path(name), Path(f".{name}.resolvent")):
        path.write_bytes(path.read_bytes().replace(b"\n", line_end))
    assert cli("eval", "3*x", "x=1,2", "--table", name).status == 0
    assert csv_columns(name)["value"] == ["3.0", "6.0"]


@pytest.mark.parametrize("name", [name for name in REPLACING if name != "table.csv"])
def test_a_file_that_may_have_been_edited_is_replaced_if_forced(cli, name):
    """The release kept a checksum of its CSV files alone."""
    refused = cli(*shlex.split(REPLACING[name]))
    assert refused.status == 2 and "--force" in refused.err
    assert Path(name).read_bytes() == (WRITTEN / name).read_bytes()
    run = cli(*shlex.split(REPLACING[name]), "--force")
    assert run.status == 0, run.err
    assert Path(name).read_bytes() != (WRITTEN / name).read_bytes()


@pytest.mark.parametrize("name", [*REPLACING, "evaluators/semicircle.py"])
def test_a_file_of_the_user_is_left_alone(cli, name):
    Path(name).write_bytes(b"mine\n")
    assert cli(*shlex.split(REPLACING.get(name, "derive examples/semicircle.toml --no-check"))).status == 2
    assert Path(name).read_bytes() == b"mine\n"


def test_an_edited_csv_is_the_users(cli):
    edited = Path("table.csv").read_bytes().replace(b"0.001,", b"0.002,", 1)
    Path("table.csv").write_bytes(edited)
    assert cli(*shlex.split(REPLACING["table.csv"])).status == 2
    assert Path("table.csv").read_bytes() == edited


def test_new_tables_read_like_the_old(cli):
    for name in ("new.csv", "new.json"):
        assert cli("eval", "examples/ridge.toml", "lambda=1e-3:1:4:log", "phi=2", "--table", name).status == 0
    new, old = csv_columns("new.csv"), csv_columns("table.csv")
    assert list(new) == list(old) == ["lambda", "trace", "bias", "variance"]
    assert_columns(new, old)
    assert Path(".new.csv.resolvent").is_file()
    new, old = (json.loads(Path(name).read_bytes()) for name in ("new.json", "table.json"))
    assert next(iter(new.items())) == ("generator", "resolvent")
    assert_columns(new["parameters"], old["parameters"])
    assert_columns(new["outputs"], old["outputs"])


def double_the_results(journal):
    """Only a run that takes its pieces from the journal can show this change."""
    lines = Path(journal).read_text(encoding="utf-8").split("\n")
    for index, line in enumerate(lines):
        if line.startswith("["):
            lines[index] = json.dumps(json.loads(line, parse_float=lambda text: 2 * float(text)))
    Path(journal).write_bytes("\n".join(lines).encode())


@pytest.mark.slow
@pytest.mark.parametrize("journal", JOURNALS)
def test_an_interrupted_run_ends_in_the_same_table(cli, journal):
    run = cli(*shlex.split(JOURNALS[journal]["command"]), "--json")
    assert run.status == 0, run.err
    assert_columns(run.json["outputs"], JOURNALS[journal]["outputs"], 1e-9)


@pytest.mark.parametrize("journal", JOURNALS)
def test_finished_pieces_are_not_run_again(cli, journal):
    expected = JOURNALS[journal]
    assert expected["outputs_if_doubled"] != expected["outputs"]
    double_the_results(journal)
    run = cli(*shlex.split(expected["command"]), "--json")
    assert run.status == 0, run.err
    assert_columns(run.json["outputs"], expected["outputs_if_doubled"], 1e-9)


def test_a_run_with_other_settings_leaves_the_journal(cli):
    assert cli("simulate", "fisher-rank", "widths=2,2,1", "draws=1").status == 0
    assert Path("fisher-rank.partial").read_bytes() == (WRITTEN / "fisher-rank.partial").read_bytes()


def test_python_resumes_from_the_same_journal():
    journal = "risks.csv.partial"
    double_the_results(journal)
    settings = {"d": 20, "width": 20, "samples": [10, 15, 30, 40]}
    table = resolvent.simulate("linear-estimator", settings, seed=3, journal=journal, draws=8)
    expected = [float(text) for text in JOURNALS[journal]["outputs_if_doubled"]["risk"]]
    assert table["risk"] == pytest.approx(expected, rel=1e-9)
