"""resolvent data: which columns of a table count as features."""

import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import resolvent
from resolvent.reading.designs.files import read_design

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(12, 3)), 9 * RNG.normal(size=12)
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])
COUNT, NAMES = np.arange(12), [f"s{k}" for k in range(12)]
SHUFFLED = RNG.permutation(100)[:12]


def condition(matrix):
    return pytest.approx(np.linalg.cond(matrix) ** 2, rel=1e-12)


def found(source, **settings):
    return resolvent.data(source, **settings).facts["condition_number"]


def beside(place, frame=FRAME, **columns):
    parts = [frame.iloc[:, :place], pd.DataFrame(columns), frame.iloc[:, place:]]
    return pd.concat(parts, axis=1)


@pytest.fixture(params=["csv", "semicolons", "frame", "records", "npy"])
def given(request, tmp_path):
    """A frame in one of the forms that `data` reads."""

    def convert(frame, stem="m"):
        if request.param == "frame":
            return frame
        if request.param in ("csv", "semicolons"):
            style = {} if request.param == "csv" else {"sep": ";", "decimal": ","}
            frame.to_csv(tmp_path / f"{stem}.csv", index=False, **style)
            return tmp_path / f"{stem}.csv"
        records = np.rec.fromarrays([frame[n].tolist() for n in frame], names=list(map(str, frame)))
        np.save(tmp_path / f"{stem}.npy", records)
        return records if request.param == "records" else tmp_path / f"{stem}.npy"

    return convert


@pytest.mark.slow
@pytest.mark.parametrize("frame", [FRAME, pd.DataFrame(X)], ids=["named", "numbered"])
@pytest.mark.parametrize(
    ("place", "columns"),
    [
        (0, {"Unnamed: 0": COUNT}),
        (0, {"Unnamed: 0.1": COUNT, "Unnamed: 0": SHUFFLED}),
        (0, {"rownames": COUNT + 1}),
        (0, {"Row.names": NAMES}),
        (0, {"level_0": COUNT, "index": SHUFFLED}),
        (0, {"...1": COUNT + 1}),
        (0, {"rownames": COUNT + 1, "X": COUNT + 1}),
        (0, {"sample": NAMES}),
        (2, {"Unnamed: 0": SHUFFLED}),
        (3, {"__index_level_0__": SHUFFLED}),
        (3, {"ID": COUNT}),
    ],
    ids=lambda case: ",".join(case) if isinstance(case, dict) else "",
)
def test_an_index_is_left_out_and_named(given, frame, place, columns):
    result = resolvent.data(given(beside(place, frame, **columns)))
    assert result.facts["condition_number"] == condition(X)
    (note,) = (note for note in result.notes if note.startswith("Left out as an index"))
    assert all(name in note for name in columns)


@pytest.mark.parametrize(
    "write",
    [
        lambda path: beside(0, **{"Unnamed: 0": COUNT}).to_csv(path),
        lambda path: beside(0, pd.DataFrame(X), **{"Unnamed: 0": COUNT}).to_csv(path),
        lambda path: FRAME.set_index([COUNT // 4, COUNT % 4]).to_csv(path),
        lambda path: FRAME.set_index(pd.date_range("2024-01-01", periods=12)).to_csv(path),
        lambda path: FRAME.set_index(SHUFFLED).to_csv(path, index_label=False, sep=" "),
        lambda path: FRAME.set_index(SHUFFLED).to_csv(path, index_label=False, sep="\t"),
        lambda path: np.savetxt(path, np.c_[COUNT, X], header="index a b c"),
    ],
)
def test_indexes_as_they_are_written(tmp_path, write):
    write(tmp_path / "m.csv")
    assert found(tmp_path / "m.csv") == condition(X)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["target", "Label", "y", "Y", "response", "CLASS", "outcome", "y_train"])
@pytest.mark.parametrize("place", [0, 3])
def test_a_response_is_refused_until_the_user_decides(given, name, place):
    table = beside(place, **{name: Y})
    source = given(table)
    with pytest.raises(resolvent.InputError, match=f"names a response.*drop={name}.*keep={name}"):
        resolvent.data(source)
    assert found(source, drop=name) == found(source, keep="a,b,c") == condition(X)
    assert found(source, keep=name) == condition(table)
    assert found(source, drop=[name, "b"]) == found(source, keep=["a", "c"]) == condition(X[:, ::2])


@pytest.mark.parametrize(
    "write",
    [
        lambda path: beside(3, pd.DataFrame(X), target=Y).to_csv(path),
        lambda path: beside(3, pd.DataFrame(X), target=Y).to_csv(path, index=False),
        lambda path: beside(0, pd.DataFrame(X), label=COUNT % 2).to_csv(path, index=False),
        lambda path: beside(3, pd.DataFrame(X), name=NAMES).to_csv(path, index=False),
        lambda path: beside(3, y=Y).to_csv(path, index_label=False, sep=" "),
        lambda path: beside(3, **{"Target (kg, net)": Y}).to_csv(path),
        lambda path: beside(3, y1=Y, y2=-Y).to_csv(path),
        lambda path: beside(3, classLabel=["cat", "dog"] * 6).to_csv(path),
        lambda path: beside(0, treated=["yes", "no"] * 6).to_csv(path, index=False),
        lambda path: beside(0, name=NAMES).to_csv(path),
        lambda path: beside(0, patient_id=SHUFFLED).to_csv(path, index=False),
        lambda path: beside(0, X=SHUFFLED).to_csv(path),
        lambda path: beside(0, index=Y).to_csv(path, index=False),
        lambda path: beside(1, name=NAMES, target=Y).to_csv(path),
        lambda path: beside(3, name=NAMES).to_csv(path, index=False, header=False),
        lambda path: beside(3, y=[np.nan, *Y[1:]]).to_csv(path, index=False),
        lambda path: np.savetxt(path, np.c_[X, Y], header="a,b,c,target", delimiter=","),
        lambda path: np.savetxt(path, np.c_[Y, X], header="y a b c"),
        lambda path: path.write_text(
            "a,b,c,y\nm,m,s,kg\n" + beside(3, y=Y).to_csv(index=False, header=False)
        ),
    ],
)
def test_the_offer_can_be_pasted(cli, write):
    write(Path("m.csv"))
    refusal = cli("data", "m.csv")
    assert refusal.status == 2 and "keep=" in refusal.err
    (offer,) = shlex.split(refusal.err.partition("out with ")[2].partition(", or ")[0])
    assert float(cli("data", "m.csv", offer, "--json").json["outputs"]["condition_number"]) == condition(X)


@pytest.mark.parametrize(
    "names",
    [
        *("x y z", "X Y Z", "acc_x acc_y class_size", "response_time year yield", "y1 y2 y3"),
        *("x1 y1 x2 y2", "output_0 output_1 output_2", "density index no", "humid grid level_1", "X W V"),
    ],
)
def test_ordinary_features_are_not_refused(given, names):
    matrix = np.c_[X, Y][:, : len(names.split())]
    assert found(given(pd.DataFrame(matrix, columns=names.split()))) == condition(matrix)


def test_sample_names_get_the_offer(given):
    source = given(beside(2, who=NAMES))
    with pytest.raises(resolvent.InputError, match=r"\(who\) holds text, such as 's0'.*drop=who.*keep="):
        resolvent.data(source)
    assert found(source, drop="who") == condition(X)
    with pytest.raises(resolvent.InputError, match="'s0'"):
        resolvent.data(source, keep="who")


def test_mistakes_in_drop_and_keep(given):
    source = given(beside(3, target=Y))
    for settings, cause in [
        ({"drop": "targt"}, "no column targt. Did you mean 'target'"),
        ({"drop": "targt,target", "test": X}, "no column targt"),
        ({"drop": "target", "keep": "target"}, "both drop and keep"),
        ({"drop": "a,b,c,target"}, "no column of numbers"),
    ]:
        with pytest.raises(resolvent.InputError, match=cause):
            resolvent.data(source, **settings)


def test_columns_without_names(tmp_path):
    np.save(path := tmp_path / "m.npy", np.c_[Y, X])
    for test in (path, X):
        assert resolvent.data(path, drop=1, test=test).rows == resolvent.data(X, test=X).rows
    with pytest.raises(resolvent.InputError, match="Slice"):
        resolvent.data(np.c_[Y, X], drop=1)


def test_the_other_tables_are_read_alike(given):
    table = beside(0, beside(3, target=Y), rownames=COUNT)
    weights = pd.DataFrame({"rownames": ["a", "b", "c"], "target": [1.5, -2, 0.5]})
    result = resolvent.data(
        given(table), test=given(table[:5], "t"), target=given(weights, "w"), drop="target"
    )
    plain = resolvent.data(X, test=X[:5], target=[1.5, -2, 0.5])
    assert result.facts == pytest.approx(plain.facts, rel=1e-9)
    assert any(note.startswith("test:") and "rownames" in note for note in result.notes)
    with pytest.raises(resolvent.InputError, match=r"test.*names a response"):
        resolvent.data(X, test=given(table))
    for other in ({"test": given(FRAME[["b", "a", "c"]], "t")}, {"target": given(weights[::-1], "w")}):
        with pytest.raises(resolvent.InputError, match="where the features have a"):
            resolvent.data(given(FRAME), **other)


def test_labels_of_pandas_must_agree():
    weights, covariance = pd.Series([1.5, -2, 0.5], FRAME.columns), FRAME.cov()
    plain = resolvent.data(X, target=weights.to_numpy(), covariance=covariance.to_numpy()).facts
    for target in (weights, weights.reset_index(drop=True)):
        assert resolvent.data(FRAME, target=target, covariance=covariance).facts == pytest.approx(plain)
    for other in (
        {"target": weights[::-1]},
        {"target": weights.set_axis([*"pqr"])},
        {"covariance": covariance.iloc[::-1, ::-1]},
        {"covariance": covariance[::-1]},
    ):
        with pytest.raises(resolvent.InputError, match="same order"):
            resolvent.data(FRAME, **other)


def test_a_frame_may_mix_its_types():
    frame = beside(3, flag=COUNT % 2 == 0, count=pd.array(COUNT % 5, "Int64"))
    np.testing.assert_array_equal(read_design(frame).values, np.c_[X, COUNT % 2 == 0, COUNT % 5])


def test_a_short_row_is_not_hidden_by_a_dropped_column(tmp_path):
    (tmp_path / "m.csv").write_text("a,b,y\n1.5,2.5,3\n0.5,7\n2.5,1.5,4\n")
    with pytest.raises(resolvent.InputError, match="row 3, column 3 is missing"):
        resolvent.data(tmp_path / "m.csv", drop="y")


@pytest.mark.parametrize(
    ("content", "settings"),
    [
        ("400,410,class\n5,1,a\n7,2,b\n", {"drop": "class"}),
        ("name,a,b,c,d,e\nu,,,,,5\nv,1,1,1,1,7\n", {"keep": "e"}),
    ],
)
def test_dropping_columns_neither_adds_nor_loses_a_row(tmp_path, content, settings):
    (tmp_path / "m.csv").write_text(content)
    assert resolvent.data(tmp_path / "m.csv", **settings).facts["rows"] == 2


def test_a_stray_word_makes_no_header(tmp_path):
    (tmp_path / "m.csv").write_text("1.5,0,no\n0.2,1,3\n1,1,4\n")
    with pytest.raises(resolvent.InputError, match="row 1, column 3 is 'no'"):
        resolvent.data(tmp_path / "m.csv")
