"""resolvent data: reading a matrix, and the risk against gradient descent really run."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import resolvent
from resolvent.reading.designs import files
from resolvent.reading.designs.files import read_design

MATRIX = np.array([[1.5, -2.25, 3.0], [0.125, 4.0, -1.0], [2.0, 0.5, 7.75], [1e-3, 6.5, 2.5]])
ROWS = [[repr(x) for x in row] for row in MATRIX.tolist()]


def text(rows, sep=",", end="\n"):
    return end.join(sep.join(row) for row in rows) + end


def numbered(start=0):
    return [[str(k), *row] for k, row in enumerate(ROWS, start)]


COMMAS = [[cell.replace(".", ",") for cell in row] for row in ROWS]
SAVED = {
    "clean": text(ROWS),
    "header": text([["a", "b", "c"], *ROWS]),
    "pandas": text([["", "0", "1", "2"], *numbered()]),
    "pandas without index": text([["0", "1", "2"], *ROWS]),
    "pandas named": text([["", "a", "b", "c"], *numbered()]),
    "R": text([['"a"', '"b"', '"c"'], *numbered(1)]),
    "id": text([["ID", "x 1", "x 2", "x 3"], *numbered(101)]),
    "labels": text([[f"s{k}", *row] for k, row in enumerate(ROWS)]),
    "title": "Measurements, 2024; run 3\n\n" + text([["a", "b", "c"], *ROWS]),
    "padded title": text([["Table 1", "", ""], ["", "", ""], *ROWS]),
    "semicolons": "Messwerte;;\r\n" + text([["ä", "b", "c"], *COMMAS], ";", "\r\n"),
    "everything": "\ufeffTitel;;;\n;a;b;c\n"
    + text([[str(k), *r] for k, r in enumerate(COMMAS)], ";")
    + ";;;\n",
    "bom": "\ufeff" + text(ROWS),
    "empty rows": "\n" + text(ROWS, end="\n,,\n\n"),
    "tabs": text(ROWS, "\t", "\r"),
    "savetxt": "# a b c\n" + text(ROWS, "   "),
    "quoted commas": text([[f'"{cell}"' for cell in row] for row in COMMAS]),
    "trailing": text(ROWS, ", ", ",\n"),
    "sep": "sep=;\n" + text(ROWS, ";"),
}


@pytest.mark.parametrize("kind", SAVED)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_csv_as_people_save_it(tmp_path, kind, encoding):
    content = SAVED[kind] if encoding == "utf-8" else SAVED[kind].lstrip("\ufeff")
    (tmp_path / "m.csv").write_bytes(content.encode(encoding))
    np.testing.assert_array_equal(read_design(tmp_path / "m.csv").values, MATRIX)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("1.5,2.5\n3.5,\n4.5,5.5\n", "row 2, column 2 is empty"),
        (",2.5,3.5\n1.5,2.5,3.5\n", "row 1, column 1 is empty"),
        ("a,b\n\n1.5,2.5\n3.5,x\n", "row 4, column 2 is 'x'"),
        ("1.5,oops,2\n3.5,1,2\n", "row 1, column 2 is 'oops'"),
        ("oops,1.5,2\n3.5,1,2\n", "row 1, column 1 is 'oops'"),
        ("a,b\nNA,NA\n3.5,1\n", "row 2, column 1 is 'NA'"),
        ("a,b,c\n1.5,2.5,\n3.5,1.5,\n", "row 2, column 3 is empty"),
        ("1.5,2\n3,inf\n", "row 2, column 2"),
        ("1.5,2\n3,1_0\n", "row 2, column 2"),
        ("1.5,2\n3,4,5\n6,7\n", "row 2, column 3 is beyond"),
        ("1.5,2,3\n3,4\n6,7,8\n", "row 2, column 3 is empty"),
        ("1,5;2,5\n1.234,5;2\n", "row 2, column 1"),
        ("1,234\t5\n7\t2,500\n", "row 1, column 1.*thousands"),
        (text(numbered()), "column 1 counts the rows.*index=yes"),
        ("0,1,2\n5,7,1\n3,1,2\n", "row 1, column 1.*header=yes"),
        ("x\n1,5\n2,25\n", "row 2, column 1.*decimal=comma"),
        ("a,b\n", "no row of numbers"),
        ("", "no row of numbers"),
        ("0,0\n0,0\n", "every entry is 0"),
    ],
)
def test_a_fault_is_named_by_row_and_column(tmp_path, content, cause):
    (tmp_path / "m.csv").write_text(content)
    with pytest.raises(resolvent.InputError, match=f"m.csv.*{cause}"):
        resolvent.data(tmp_path / "m.csv")


def test_the_user_settles_what_is_ambiguous(tmp_path):
    (tmp_path / "m.csv").write_text(text(numbered()))
    assert [resolvent.data(tmp_path / "m.csv", index=i).facts["columns"] for i in ("yes", "no")] == [3, 4]


class Bomb:
    def __reduce__(self):
        return Path("exploded").touch, ()


def test_nothing_is_unpickled(cli):
    np.save("a.npy", np.array([Bomb()], dtype=object))
    np.savez("b.npz", x=np.array([[Bomb()]], dtype=object))
    Path("c.npy").write_bytes(pickle.dumps(Bomb()))
    assert [
        (run.status, "pickle" in run.err) for run in (cli("data", n) for n in ("a.npy", "b.npz", "c.npy"))
    ] == [(2, True)] * 3
    assert not Path("exploded").exists()


def test_numpy_files(cli):
    np.save("a.npy", np.asfortranarray(MATRIX.astype(">f8")))
    np.savez_compressed("b.npz", X=MATRIX, y=np.ones(4))
    np.savez("c.npz", X=MATRIX, Z=MATRIX.T)
    want = cli("data", "a.npy", "--json").json["outputs"]
    assert cli("data", "b.npz", "--json").json["outputs"] == want
    assert "array=NAME" in cli("data", "c.npz").err
    assert cli("data", "c.npz", "array=X", "--json").json["outputs"] == want
    Path("a.npy").write_bytes(Path("a.npy").read_bytes()[:-9])
    assert "cut short" in cli("data", "a.npy").err


def by_running(design, covariance, targets, step, steps, noise_var):
    n, d = design.shape
    errors, response = -targets, np.zeros((d, n))
    for _ in range(steps):
        errors = errors - step * design.T @ design @ errors / n
        response = response - step * design.T @ (design @ response - np.eye(n)) / n
    return np.trace(errors.T @ covariance @ errors) / 2, noise_var * np.trace(
        response.T @ covariance @ response
    ) / 2


@pytest.mark.slow
@pytest.mark.parametrize(("n", "d", "rank"), [(40, 5, 5), (5, 9, 5), (30, 6, 3)])
@pytest.mark.parametrize("test", ["isotropic", "identity", "sample", "rows", "covariance"])
@pytest.mark.parametrize("is_directed", [False, True])
def test_risk_equals_gradient_descent_really_run(monkeypatch, n, d, rank, test, is_directed):
    monkeypatch.setattr(files, "BLOCK_CELLS", 50)
    rng = np.random.default_rng(0)
    design, rows, target = (
        rng.normal(size=(n, rank)) @ rng.normal(size=(rank, d)),
        rng.normal(size=(20, d)),
        rng.normal(size=d),
    )
    sample, held_out = design.T @ design / n, rows.T @ rows / 20
    named = {"isotropic": np.trace(sample) / d * np.eye(d), "identity": np.eye(d), "sample": sample}
    options = (
        {"test": test} if test in named else {"test": rows} if test == "rows" else {"covariance": held_out}
    )
    options |= {"target": target} if is_directed else {"distance2": 3}
    step = 1.7 / np.linalg.eigvalsh(sample)[-1]
    found = resolvent.data(design, step=step, steps="0:60:61", noise_var=2, **options)
    targets = target[:, None] if is_directed else np.sqrt(3 / d) * np.eye(d)
    want = np.array([by_running(design, named.get(test, held_out), targets, step, k, 2) for k in range(61)])
    np.testing.assert_allclose(np.transpose([found["bias"], found["variance"]]), want, rtol=1e-9, atol=1e-14)
    assert found.facts["rank"] == rank
    assert found.facts["best_risk"] <= want.sum(axis=1).min() * (1 + 1e-12)
    assert np.isnan(found["bound"]).all() and any("no bound" in note for note in found.notes)


def test_the_svd_sees_what_the_gram_matrix_cannot():
    rng = np.random.default_rng(0)
    left, right = (np.linalg.qr(rng.normal(size=shape))[0] for shape in ((50, 3), (3, 3)))
    facts = resolvent.data(left * [1, 1e-5, 1e-11] @ right).facts
    assert facts["rank"] == 3
    assert facts["condition_number"] == pytest.approx(1e22, rel=1e-3)


def test_rounding_to_float32_adds_no_rank():
    rng = np.random.default_rng(0)
    assert (
        resolvent.data((rng.normal(size=(99, 2)) @ rng.normal(size=(2, 7))).astype("f4")).facts["rank"] == 2
    )


def test_the_example_of_the_notes():
    rows = np.random.default_rng(0).normal(size=(1000, 100))
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    options = {"distance2": 100, "noise_var": 0.25, "steps": 100, "confidence": 1 - np.exp(-3)}
    found = resolvent.data(rows, **options)
    assert [found[name][0] for name in ("risk", "bound", "sharp_bound")] == pytest.approx(
        [0.0138, 4366, 3.6], rel=0.02
    )
    assert not any("fails" in note for note in found.notes)
    scaled = resolvent.data(5 * rows, **options | {"distance2": 4})
    assert any("unit ball fails" in note for note in scaled.notes)
    assert [*scaled["risk"], *scaled["bound"]] == pytest.approx([*found["risk"], *found["bound"]])


@pytest.mark.slow
def test_the_command_draws_and_spares_its_input(cli):
    Path("m.csv").write_text(SAVED["header"])
    run = cli("data", "m.csv", "--out", "risk.png")
    assert run.status == 0 and "best_steps" in run.out and "Assumed" in run.out
    assert Path("risk.csv").read_text().startswith("steps,bias,variance,risk,bound")
    assert cli("data", "m.csv", "--out", "m.png").status == 2
    assert Path("m.csv").read_text() == SAVED["header"]
    assert "must be below" in cli("data", "m.csv", "step=5").err


@pytest.mark.parametrize("settings", [{"step": 1e-310}, {"cutoff": 0}])
def test_more_steps_than_float64_holds_are_refused(settings):
    with pytest.raises(resolvent.InputError, match="steps to converge"):
        resolvent.data(np.diag([1, 1e-200]), **settings)
