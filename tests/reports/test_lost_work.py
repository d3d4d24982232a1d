"""Every writer replaces only what Resolvent wrote, unchanged, and unasked only from the same source."""

import json
import runpy
import shlex
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest

import resolvent
from resolvent.api import regeneration
from resolvent.cli import eval as eval_command
from resolvent.reports import receipts
from resolvent.reports.targets import Target, check, write
from resolvent.studies.journal import Journal, close

MODEL = '[parameters]\nx = "real"\n[outputs]\ny = "{}*x"\n'
RISKS = "simulate linear-estimator d=4 width=4 draws=2"
TIGHTNESS = "tightness activation=relu gamma0=1,2 noise_var=0.2 beta1=1"
# For each file: a command that writes it, and the function that does that command's work.
WRITERS = {
    "evaluators/m.py": ("derive m.toml --no-check", "resolvent.api.deriving.derived"),
    "t.csv": ("eval m.toml x=1,2 --table t.csv", "resolvent.cli.eval._values"),
    "t.json": ("eval m.toml x=1,2 --table t.json", "resolvent.cli.eval._values"),
    "r.md": ("verify 'x + x = 2*x' --report r.md", "resolvent.cli.verify.verify"),
    "r.html": ("verify 'x + x = 2*x' --report r.html", "resolvent.cli.verify.verify"),
    "p.csv": ("plot m.toml x=1,2 --out p.svg", "resolvent.cli.plot.evaluate"),
    **{
        name: (f"plot m.toml x=1,2 --out {name}", "resolvent.cli.plot.evaluate")
        for name in ("p.png", "p.svg", "p.pdf")
    },
    "s.json": (f"{RISKS} samples=3 --table s.json", "resolvent.cli.simulate.simulate"),
    "d.csv": ("data design.csv --out d.svg", "resolvent.cli.data.data"),
}


@pytest.fixture
def run(cli):
    Path("m.toml").write_text(MODEL.format(2))
    Path("design.csv").write_text("0.1,0.2\n0.3,0.1\n0.5,0.7\n")

    def command(line, status=0):
        done = cli(*shlex.split(line))
        assert done.status == status, done.err
        return done

    return command


def snapshot():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture
def refused(run):
    def command(line, cause="--force"):
        before = snapshot()
        assert cause in run(line, 2).err
        assert snapshot() == before

    return command


def slope(module="evaluators/m.py"):
    return runpy.run_path(module)["evaluate"](x=1).y


@pytest.mark.slow
@pytest.mark.parametrize("name", WRITERS)
def test_an_edit_is_refused_before_the_work_and_line_ends_are_no_edit(run, refused, monkeypatch, name):
    command, work = WRITERS[name]
    run(command)
    original = Path(name).read_bytes()
    for path, content in snapshot().items():
        if path.suffix not in (".png", ".pdf"):
            path.write_bytes(content.replace(b"\n", b"\r\n"))
    run(command)
    Path(name).write_bytes(original + b"# mine\n")
    with monkeypatch.context() as patch:
        patch.setattr(work, lambda *_, **__: pytest.fail("the work has started"))
        refused(command)
    run(f"{command} --force")
    assert Path(name).read_bytes() == original
    assert not any(str(Path.cwd()).encode() in content for content in snapshot().values())


def test_a_receipt_leaves_the_file_well_formed(run):
    run("eval m.toml x=1,2 --table t.json")
    run("plot m.toml x=1,2 --out p.svg")
    assert json.loads(Path("t.json").read_bytes())["outputs"] == {"y": ["2.0", "4.0"]}
    assert ElementTree.parse("p.svg").getroot().tag.endswith("svg")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("eval m.toml x=1,2 --digits 40 --table ridge.csv", "plot m.toml x=1,2 --out ridge.png"),
        ("plot 2*x x=1,2 --out p.svg", "plot 3*x x=1,2 --out p.svg"),
        ("plot m.toml x=1,2 --out p.svg", f"plot {TIGHTNESS} --out p.png"),
        (f"simulate {TIGHTNESS} --table p.csv", f"plot {TIGHTNESS} --out p.png"),
        ("eval m.toml x=1 --table p.csv", "data design.csv --out p.png"),
        ("data design.csv --out p.svg", "data other/design.csv --out p.svg"),
        ("derive m.toml --no-check", "derive other/m.toml --no-check"),
        ("derive 2*x --no-check", "derive 3*x --no-check"),
        ("derive other/least-squares.toml --no-check", "derive least-squares"),
        ("derive other/activation_moments.toml --no-check", "derive two-layer"),
    ],
)
def test_a_file_that_is_not_named_must_come_from_the_same_source(run, refused, first, second):
    Path("other").mkdir()
    for stem in ("m", "least-squares", "activation_moments"):
        Path(f"other/{stem}.toml").write_text(MODEL.format(3))
    Path("other/design.csv").write_text("0.1,0.4\n0.3,0.1\n0.5,0.7\n")
    run(first)
    refused(second, "another command or source")


def test_the_same_source_replaces_its_files(run, monkeypatch):
    Path("project").mkdir()
    Path("m.toml").rename("project/m.toml")
    run("derive project/m.toml --no-check --out project/evaluators")
    run("plot project/m.toml x=1,2 --out project/p.svg")
    monkeypatch.chdir(shutil.copytree("project", "deep/clone"))
    Path("m.toml").write_text(MODEL.format(5))
    run("derive m.toml --no-check")
    run(f"plot {Path('m.toml').absolute()} x=3,4 --out p.png")
    assert slope() == 5 and Path("p.csv").read_text() == "x,y\n3.0,15.0\n4.0,20.0\n"
    Path("models").mkdir()
    Path("m.toml").rename("models/m.toml")
    run("derive models/m.toml --no-check")
    Path("models/m.toml").write_text(MODEL.format(7))
    run("derive models/m.toml --no-check")
    assert slope() == 7
    run("derive 2*x --no-check")
    run("derive '2 * x' --no-check --assume x=positive")


def test_a_named_table_replaces_any_unchanged_one(run):
    run("plot m.toml x=1,2 --out p.svg")
    run("eval 3*x x=1,2 --table p.csv")
    assert json.loads(run(f"simulate {TIGHTNESS} --table p.csv --out p.svg --json").out)["files"] == [
        "p.svg",
        "p.csv",
    ]
    run(f"plot {TIGHTNESS} --out p.svg")


@pytest.mark.parametrize(
    "command",
    [
        "data design.csv --out design.png",
        "data design.csv --table ./design.csv",
        "data design.csv --table link.csv",
        "data design.csv target=w.csv --out w.png",
        "eval m.toml x=1 --table link.json",
        "derive m.toml --out .",
    ],
)
def test_force_spares_the_inputs(refused, command):
    Path("w.csv").write_text("1\n2\n")
    for link, file in {"link.csv": "design.csv", "link.json": "m.toml", "m.py": "m.toml"}.items():
        Path(link).symlink_to(file)
    refused(f"{command} --force", "is an input")


def test_a_link_is_followed_and_shares_the_receipt(run, refused):
    Path("link.csv").symlink_to("store/t.csv")
    for factor, name in enumerate(["link.csv", "store/t.csv", "link.csv"]):
        run(f"eval {factor}+x x=1,2 --table {name}")
    assert Path("link.csv").is_symlink() and Path("store/t.csv").read_text() == "x,value\n1.0,3.0\n2.0,4.0\n"
    Path("link.json").symlink_to("d.csv")
    refused("data design.csv --out d.png --table link.json", "are one file")


def test_a_file_in_the_place_of_a_receipt_is_left_alone(refused):
    Path(".t.csv.resolvent").write_text("mine")
    refused("eval m.toml x=1 --table t.csv")


def test_a_change_during_the_run_costs_neither_side(run, monkeypatch):
    values = eval_command._values
    Path("t_1.csv").write_text("older")
    monkeypatch.setattr(eval_command, "_values", lambda a: Path("t.csv").write_text("mine") and values(a))
    found = run("eval m.toml x=1,2 --table t.csv --json", 2).json
    assert "t_2.csv" in found["error"] and found["outputs"] == {"y": ["2.0", "4.0"]}
    texts = [Path(name).read_text() for name in ("t.csv", "t_1.csv", "t_2.csv")]
    assert texts == ["mine", "older", "x,y\n1.0,2.0\n2.0,4.0\n"]


@pytest.mark.slow
def test_a_closed_pipe_costs_no_table(tmp_path):
    command = [sys.executable, "-m", "resolvent", "eval", "2*x", "x=1:2000:2000", "--table", "t.csv"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as process:
        process.stdout.close()
    assert (tmp_path / "t.csv").read_text().endswith("2000.0,4000.0\n")


def test_writers_at_once_keep_a_table_with_its_receipt(run):
    def save(number):
        check([target := Target(Path("t.csv"))])
        write({target: b"x\n%d\n" % number})

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(save, range(40)))
    run("eval m.toml x=1 --table t.csv")
    assert sorted(path.name for path in Path().glob("*[tk]*.*")) == [".t.csv.resolvent", "t.csv"]


@pytest.mark.parametrize("finished_writes", [0, 1, 2])
def test_a_crash_between_the_writes_parts_nothing(run, monkeypatch, finished_writes):
    run("eval m.toml x=1 --table t.csv")
    replace, done = receipts.replace, []

    def crashing(*arguments):
        if len(done) == finished_writes:
            raise KeyboardInterrupt
        done.append(replace(*arguments))

    with monkeypatch.context() as patch:
        patch.setattr(receipts, "replace", crashing)
        run("eval m.toml x=2 --table t.csv", 130)
    run("eval m.toml x=3 --table t.csv")
    assert Path("t.csv").read_text() == "x,y\n3.0,6.0\n"


def test_a_parted_table_is_mended_by_force(run, refused):
    run("eval m.toml x=1 --table t.csv")
    run("eval m.toml x=2 --table u.csv")
    Path("u.csv").replace("t.csv")
    refused("eval m.toml x=3 --table t.csv")
    run("eval m.toml x=3 --table t.csv --force")
    run("eval m.toml x=4 --table t.csv")


def test_python_writes_by_the_same_rule(run):
    first = resolvent.derivation("m.toml", out="evaluators", check=False)
    assert Path("evaluators/m.py").read_text() == first.code
    Path("evaluators/m.py").write_text(f"{first.code}mine = 1\n")
    Path("r.md").write_text("mine")
    Path("j").write_text("mine")
    for call in (
        lambda **force: resolvent.derivation(Path("m.toml"), out="evaluators", check=False, **force),
        lambda **force: resolvent.verify("x + x = 2*x").report("r.md", **force),
        lambda **force: resolvent.simulate("fisher-rank", widths="2,2,1", journal="j", **force),
    ):
        before = snapshot()
        with pytest.raises(resolvent.InputError, match="force=True"):
            call()
        assert snapshot() == before
        call(force=True)
        call()
    assert not any(b"mine = 1" in content or content == b"mine" for content in snapshot().values())


@pytest.mark.slow
def test_a_loaded_model_is_its_source(run):
    run("derive least-squares --no-check")
    model = resolvent.load("least-squares")
    assert resolvent.derivation(model, out="evaluators", check=False).files
    with pytest.raises(resolvent.InputError, match="another command or source"):
        resolvent.derivation(replace(model, outputs={"risk": model.outputs["bias"]}), out="evaluators")


def test_a_loaded_file_is_that_file(run):
    run("derive m.toml --no-check")
    Path("m.toml").write_text(MODEL.format(5))
    resolvent.derivation(resolvent.load("m.toml"), out="evaluators", check=False)
    assert slope() == 5


@pytest.mark.slow
def test_a_table_plots_itself_by_the_same_rule(run):
    run("data design.csv --out d.svg")
    found = resolvent.data("design.csv", noise_var=2)
    found.plot("d.svg")
    with pytest.raises(resolvent.InputError, match="is an input"):
        found.plot("design.svg", force=True)
    other = resolvent.data([[0.1, 0.2], [0.4, 0.1]])
    with pytest.raises(resolvent.InputError, match="another command or source"):
        other.plot("d.svg")
    other.plot("d.svg", force=True)


def test_a_number_given_as_force_is_the_parameter(run):
    Path("expression.py").write_text("mine")
    with pytest.raises(resolvent.InputError, match="left alone"):
        resolvent.derivation("2*force", force=1, out=".")
    with pytest.raises(resolvent.InputError, match="positive"):
        resolvent.derivation("2*force", assume={"force": "positive"}, force=-1)


@pytest.fixture
def pieces(monkeypatch):
    """The pieces that were computed. A run is interrupted when there are as many as `pieces.stop`."""

    class Pieces(list):
        stop = None

    record, done = Journal.record, Pieces()

    def counted(self, name, result):
        record(self, name, result)
        done.append(name)
        if len(done) == done.stop:
            raise KeyboardInterrupt

    monkeypatch.setattr(Journal, "record", counted)
    return done


@pytest.mark.slow
@pytest.mark.parametrize("other", ["samples=6,7", "samples=3", "samples=3,5 --seed 1"])
@pytest.mark.parametrize("table", ["", "--table t.csv"])
def test_a_finished_run_leaves_the_pieces_of_an_interrupted_one(run, pieces, other, table):
    pieces.stop = 1
    run(f"{RISKS} samples=3,5 {table}", 130)
    [journal] = Path().glob("*.partial")
    left = journal.read_bytes()
    assert "stays" in run(f"{RISKS} {other} {table}").err
    assert journal.read_bytes() == left
    before = len(pieces)
    run(f"{RISKS} samples=3,5 {table}")
    assert len(pieces) == before + 1 and not journal.exists()


def test_runs_at_once_share_a_journal(tmp_path):
    path, first, second = tmp_path / "j", "a" * 16, "b" * 16
    Journal(path, first).record("shared", 1)
    one, two = Journal(path, first), Journal(path, second)
    two.record("theirs", two.finished["shared"] + 1)
    one.record("ours", 3)
    assert not close(path, first)
    two.record("later", 4)
    assert Journal(path, second).finished == {"shared": 1, "theirs": 2, "later": 4}
    assert close(path, second) and not list(tmp_path.iterdir())


def test_a_file_in_the_place_of_the_journal_is_left_alone(refused):
    Path("t.csv.partial").write_text("mine")
    refused(f"{RISKS} samples=3 --table t.csv")


def test_regenerate_repairs_its_own_files_and_keeps_the_rest(run, refused, monkeypatch):
    expected = {"__init__.py": "# ours\n", "_moments.py": "# ours\na = 1\n", "retired.py": "# ours\n"}
    monkeypatch.setattr("resolvent.cli.regenerate.FOLDER", Path("generated"))
    monkeypatch.setattr("resolvent.cli.regenerate.expected_files", lambda: expected)
    assert set(regeneration.differences(Path("generated"), expected).values()) == {"missing"}
    run("regenerate")
    run("regenerate --check")
    run("derive m.toml --no-check --out generated")
    del expected["retired.py"]
    expected["_moments.py"] += "b = 2\n"
    assert run("regenerate --json", 1).json["differences"] == {"m.py": "orphaned"}
    Path("generated/_moments.py").write_bytes(b"\xff broken (")
    refused("regenerate")
    run("regenerate --force", 1)
    assert runpy.run_path("generated/_moments.py")["b"] == 2 and slope("generated/m.py") == 2
