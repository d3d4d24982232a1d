"""Tables that look like something else: each is read as the user meant it, or refused."""

import numpy as np
import pandas as pd
import pytest

import resolvent
from resolvent import InputError
from resolvent.reading.designs.files import read_design

RNG = np.random.default_rng(0)
X = RNG.normal(size=(12, 4)) * [1, 5, 0.1, 2]
FRAME, Y = pd.DataFrame(X, columns=[*"abcd"]), RNG.normal(size=12)
IDS = RNG.choice(99999, 12, replace=False)


@pytest.fixture
def csv(tmp_path):
    def write(table, stem="m", **style):
        pd.DataFrame(table).to_csv(tmp_path / f"{stem}.csv", **{"index": False, **style})
        return tmp_path / f"{stem}.csv"

    return write


def facts(source, **settings):
    return pytest.approx(resolvent.data(source, **settings).facts, rel=1e-9)


def led_by(name, values):
    return pd.concat([pd.DataFrame({name: values}), FRAME], axis=1)


@pytest.mark.parametrize("order", [[2, 0], [2, 0, 3, 1]])
def test_keep_gives_the_order(csv, tmp_path, order):
    names, target = FRAME.columns[order], [30.0, 1, -2, 7][: len(order)]
    right = resolvent.data(X[:, order], target=target, test=X[:5, order]).facts
    np.save(tmp_path / "m.npy", X)
    for source in (FRAME, csv(FRAME)):
        assert facts(source, keep=",".join(names), target=target, test=FRAME[:5]) == right
    for source in (tmp_path / "m.npy", csv(X, header=False)):
        for vector in (target, [target]):
            assert facts(source, keep=[k + 1 for k in order], target=vector, test=X[:5]) == right
    right = resolvent.data(X[:, order], target=target, covariance=np.cov(X[:, order].T)).facts
    covariance = FRAME[sorted(names)].cov()
    for form in (covariance, csv(covariance), FRAME[names].cov()):
        assert facts(FRAME, keep=names, target=target, covariance=form) == right


@pytest.mark.parametrize("second", [FRAME.iloc[1][::-1], FRAME.iloc[1].set_axis([*"abce"])])
def test_rows_with_different_indexes(second):
    rows = [FRAME.iloc[0], second]
    for call in (
        lambda: resolvent.data(rows),
        lambda: resolvent.data(X, test=tuple(rows)),
        lambda: resolvent.linear_estimator(rows, [1, 2], noise_var=1),
    ):
        with pytest.raises(InputError, match="row 1 and row 2 have different pandas indexes"):
            call()
    assert facts([FRAME.iloc[0], FRAME.iloc[1]]) == resolvent.data(X[:2]).facts


@pytest.mark.parametrize(
    "form",
    [
        *("{}%", "${},200", "{}+2i", "({}-2j)", "{}.5D+00", "{}.5 kg", "{} 200 €", "<{}.5", "{}/7"),
        *("{}.5 ± 0.1", "tensor({}.5)", "USD {}", "{}'200"),
    ],
)
def test_formatted_numbers_are_no_index(csv, form):
    table = led_by("p", [form.format(k) for k in range(1, 13)])
    for source in (table, csv(table), csv(table, "bare", header=False)):
        with pytest.raises(InputError, match=r"column 1 .*holds numbers as text.*drop="):
            resolvent.data(source)


def test_numeric_strings_are_no_index():
    with pytest.raises(InputError, match=r"\(a\) holds numbers as text"):
        resolvent.data(FRAME.astype({"a": str}))


@pytest.mark.slow
@pytest.mark.parametrize(
    "form", ["s{}", "10{}_at", "2024-{:02}", "{}/1/2024", "{}.01.2024", "{}:30", "{}-Mar"]
)
def test_names_and_dates_are_an_index(csv, form):
    table = led_by("p", [form.format(k) for k in range(1, 13)])
    dated = led_by("p", pd.date_range("2024", periods=12, unit="ns"))
    for source in (table, csv(table), dated):
        assert facts(source) == resolvent.data(X).facts


@pytest.mark.slow
@pytest.mark.parametrize(
    ("header", "values"),
    [
        ([900.5, 902.5, 904.5, 906.5], X.round(1)),
        ([900.5, 902.5, 904.5, 906.5], (900 + 100 * X).round(1)),
        ([1700, 1698, 1696, 1694], X),
        ([1700, 1650, 1696, 1200], (3 * X).astype(int)),
        ([3, 0, 7, 1], X.round(2)),
        ([3, 0], X[:, :2].round(2)),
        ([0.1, 0.2, 0.5, 1.0], X),
    ],
)
def test_a_header_of_numbers(csv, header, values):
    table = pd.DataFrame(values, columns=header)
    for index in (False, True):
        with pytest.raises(InputError, match="header=yes"):
            resolvent.data(csv(table, index=index))
        for rows in (2, 12):
            found = facts(csv(table, index=index), header="yes", test=csv(table[:rows], "t", index=index))
            assert found == resolvent.data(values, test=values[:rows]).facts
    both = np.r_[[header], values]
    assert facts(csv(table), header="no", test=csv(table)) == resolvent.data(both, test=both).facts


def test_an_empty_corner_names_the_header(csv):
    with pytest.raises(InputError, match=r"row 1, column 1 is empty.*header=yes"):
        resolvent.data(csv(pd.DataFrame(X[:2, :2], columns=[0.5, 0.7]), index=True), index="no")


@pytest.mark.parametrize("shape", [(4, 2), (6, 3), (30, 2), (30, 8), (5, 40)])
def test_ordinary_files_have_no_header(csv, shape):
    rng = np.random.default_rng(1)
    normal = rng.normal(size=shape)
    for values in (
        *(normal, normal.round(1), np.exp(2 * normal), normal + 100 * np.arange(shape[1])),
        *(rng.integers(0, 256, shape), np.eye(*shape), np.r_[0 * normal[:1], normal], normal.cumsum(0)),
        np.arange(normal.size).reshape(shape) + 5,
    ):
        np.testing.assert_array_equal(read_design(csv(values, header=False)).values, values)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "values"),
    [
        *((name, IDS) for name in ("ID_REF", "ENTREZID", "eid", "probe", "gene", "ID_code")),
        ("SEQN", np.arange(83732.0, 83744)),
        ("case", np.sort(IDS) // 100),
        ("case", IDS.argsort()),
    ],
)
def test_numeric_identifiers(csv, name, values):
    table = led_by(name, values)
    for source in (table, csv(table), csv(table, "indexed", index=True)):
        with pytest.raises(InputError, match=f"drop={name}.*keep={name}"):
            resolvent.data(source)
        assert facts(source, drop=name) == resolvent.data(X).facts
        kept = resolvent.data(table.to_numpy(), test=table.to_numpy()[:2]).facts
        assert facts(source, keep=name, test=table[:2]) == kept
    with pytest.raises(InputError, match="drop=1"):
        resolvent.data(csv(table, header=False))


def test_a_whole_feature_is_no_identifier():
    table = led_by("age", [31, 45, 22, 67, 54, 38, 29, 71, 48, 19, 60, 35])
    assert facts(table) == resolvent.data(table.to_numpy()).facts


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        (led_by("Unnamed: 0", range(12)), "is an index"),
        (FRAME.reset_index(), "is an index"),
        ([row for _, row in FRAME.reset_index().iterrows()], "is an index"),
        (led_by("eid", IDS), "identify the samples"),
        (FRAME.assign(price=Y), "the labels themselves"),
        (FRAME.assign(target=np.exp(Y)), "names a response"),
    ],
)
def test_the_estimator_takes_only_features(inputs, cause):
    with pytest.raises(InputError, match=f"inputs.*{cause}.*to_numpy"):
        resolvent.linear_estimator(inputs, Y, noise_var=1)


def test_the_estimator_takes_a_small_frame():
    weights = resolvent.linear_estimator(pd.DataFrame({"a": [1, 2, 3], "b": 0}), [2, 4, 6], noise_var=1)
    assert weights == pytest.approx([28 / 16, 0])


@pytest.mark.parametrize("words", [("False", "True"), ("FALSE", "TRUE")])
@pytest.mark.parametrize("header", [True, False])
def test_true_and_false(csv, words, header):
    table = led_by("flag", np.where(Y > 0, words[1], words[0]))
    np.testing.assert_array_equal(read_design(csv(table, header=header)).values, np.c_[Y > 0, X])
    table.loc[3, "flag"] = ""
    with pytest.raises(InputError, match="column 1 is empty"):
        resolvent.data(csv(table, header=header))
